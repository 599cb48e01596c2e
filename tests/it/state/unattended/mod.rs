//! An unattended apply stops before it destroys data by accident, and otherwise cannot be told from bare Terraform's.

mod input;
mod stops;
mod unnoticed;

use regex_lite::Regex;

use crate::support::project::APPLY;
use crate::support::{Ran, Real, Run, Sandbox, without_slow_locking};

const HOLDS_DATA: &str = "[guard]\ndata = [\"null_resource.db\"]\n";
const PROMPT: &str = "Enter a value:";
/// The debug log says this of a run whose question tfshim answers.
const STEPS_IN: &str = "tfshim answers the question";

/// Another name replaces it.
fn database(name: &str) -> String {
    format!("resource \"null_resource\" \"db\" {{\n  triggers = {{ name = \"{name}\" }}\n}}\n")
}

/// A project whose state holds something at stake.
fn with_database(real: Real) -> Sandbox {
    let sandbox = Sandbox::project(real, &database("orders"));
    sandbox.user_config(HOLDS_DATA);
    sandbox.tf(APPLY).run().ok().silent();
    sandbox
}

/// The same, with a change that replaces it.
fn before_an_accident(real: Real) -> Sandbox {
    let sandbox = with_database(real);
    sandbox.write("main.tf", database("sales"));
    sandbox
}

#[track_caller]
fn code_in(text: &str) -> String {
    let found = Regex::new(r"TFSHIM_ACCEPT=(\w+)").unwrap().captures(text);
    found.unwrap_or_else(|| panic!("no code in:\n{text}"))[1].to_owned()
}

/// Returns the code.
#[track_caller]
fn assert_stopped(ran: Ran) -> String {
    code_in(&ran.exits(1).says("A person should decide").never("Destroying").stderr)
}

/// What the log says of the last run's stop.
#[track_caller]
fn last_hold(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.tfshim("log --json").run().ok().json()[0]["held"].clone()
}

/// Without what differs between two runs: new IDs and durations.
fn steady(text: &str) -> String {
    Regex::new(r"\d{12,}|after \d+s").unwrap().replace_all(&without_slow_locking(text), "#").into_owned()
}
