mod adopt;
mod backends;
mod contact;
mod crashes;
mod encryption;
mod foreign;
mod guard;
mod history;
mod identity;
#[cfg(target_os = "linux")]
mod keychain;
mod ledger;
mod locks;
mod log;
mod meanwhile;
mod record;
mod recover;
mod rehearse;
mod remote;
mod restore;
mod secrets;
mod status;
mod stress;
mod unattended;

use crate::support::backends::Http;
use crate::support::{Real, Run, Sandbox};

/// An initialised project on the `http` backend.
fn on_http(real: Real, main_tf: &str) -> (Sandbox, Http) {
    let sandbox = Sandbox::with_providers(real);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", main_tf);
    sandbox.bare("init").run().ok();
    (sandbox, http)
}

fn id(snapshot: &serde_json::Value) -> &str {
    snapshot["id"].as_str().unwrap()
}

/// The state of the lock, with the exit status that goes with it.
#[track_caller]
fn lock_status(sandbox: &Sandbox, expected: &str) -> serde_json::Value {
    let ran = sandbox.tfshim("lock status --json").run();
    let status = ran.json();
    assert_eq!(status["state"], expected, "{status:#}");
    ran.exits(if expected == "free" { 0 } else { 3 });
    status
}
