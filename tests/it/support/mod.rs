//! What the tests and the benchmarks share.

// Each of those binaries uses only a part of it.
#![allow(dead_code, unused_imports)]

pub mod aws;
pub mod backends;
pub mod http;
#[cfg(target_os = "linux")]
pub mod keyring;
pub mod ledger;
pub mod manual;
pub mod mirror;
pub mod parts;
pub mod project;
pub mod registry;
mod sandbox;
pub mod signer;
pub mod stalled;
pub mod terminal;
pub mod tls;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal, signal};

pub use parts::Real;
pub use sandbox::{Ran, Run, Sandbox, TFSHIM};

/// Polls until the condition holds. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Terraform prints these lines whenever a busy machine holds it up for 400 ms, so no comparison can count them.
pub fn without_slow_locking(output: &str) -> String {
    let lines = regex_lite::Regex::new(r"(Acquiring|Releasing) state lock\. This may take a few moments\.\.\.\r?\n");
    lines.unwrap().replace_all(output, "").into_owned()
}

/// Property tests are seeded and quick, and write no files.
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 256,
        rng_seed: proptest::test_runner::RngSeed::Fixed(27388),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Undoes a `nohup` or a background job around the test run, which would make signals do nothing.
fn with_default_signals(command: &mut Command) -> &mut Command {
    let reset = || {
        for ignorable in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP] {
            // SAFETY: no handler is installed.
            unsafe { signal(ignorable, SigHandler::SigDfl) }?;
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(reset) }
}
