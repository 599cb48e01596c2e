//! What an adoption must leave as it was.

use std::io::Write;

use nix::sys::signal::Signal;

use super::super::on_http;
use super::super::recover::{MADE, killed_on_http, list, slow_after};
use super::{ADOPT, kill};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, wait_until};

/// While `gate` is a pipe, a plan waits for it.
const GATED: &str = r#"
resource "random_password" "old" {
  length  = 24
  special = false
}
data "local_file" "gate" { filename = "gate" }
"#;

#[test]
fn an_interrupt_a_kill_or_another_writer_leaves_the_state_as_it_was_and_no_copy_in_clear() {
    let (mut sandbox, http) = on_http(TF_1_15, &format!("{GATED}{MADE}{}", slow_after("random_id.made")));
    sandbox.write("gate", "");
    sandbox.bare(&format!("{APPLY} -target=random_password.old")).run().ok();
    // So that a snapshot cannot be what the search finds.
    sandbox.set("TFSHIM_BACKUPS_REMOTE", "false");
    kill(&sandbox, "terraform apply -auto-approve");
    http.held().lock = None;
    let (before, unsaved) = (http.state(), list(&sandbox));
    let state: serde_json::Value = serde_json::from_str(&before).unwrap();
    let secret = state["resources"][0]["instances"][0]["attributes"]["result"].as_str().unwrap();
    let is_on_disk =
        || sandbox.command("grep").args(["-rqF", "-D", "skip", secret]).arg(&sandbox.root).run().status.success();

    sandbox.bash("rm gate && mkfifo gate").run().ok();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut job = sandbox.start(sandbox.tfshim(ADOPT));
        let gate = sandbox.wait_for_reader("gate");
        assert_eq!(is_on_disk(), !cfg!(target_os = "linux"));
        job.signal_group(signal);
        drop(gate);
        assert!(!job.wait().status.success());
        job.kill();
        wait_until("no copy is left", || !is_on_disk());
        assert!(http.state() == before && !http.is_locked() && list(&sandbox) == unsaved);
    }

    let mut job = sandbox.start(sandbox.tfshim(ADOPT));
    let mut gate = sandbox.wait_for_reader("gate");
    let theirs = String::from_utf8(tfshim::terraform::state::with_serial(before.as_bytes(), 50).unwrap()).unwrap();
    http.held().state = theirs.clone().into();
    sandbox.bash("rm gate && touch gate").run().ok();
    gate.write_all(b"open").unwrap();
    drop(gate);
    job.wait().exits(1).says("changed meanwhile, so nothing was written");
    assert!(http.state() == theirs && !is_on_disk());
}

#[test]
fn someone_else_s_lock_is_not_broken() {
    let (sandbox, http, _) = killed_on_http(TF_1_15, "");
    http.lock_as("them@their-laptop");
    sandbox.tfshim(ADOPT).run().exits(1).says("nothing was changed").says("them@their-laptop");
    assert!(http.is_locked() && http.state().is_empty());
}
