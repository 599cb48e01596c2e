//! Kills at seeded moments of a fast apply.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::id;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

#[test]
fn a_few_kills_lose_nothing() {
    kill_applies(4);
}

#[test]
#[ignore = "takes minutes; run it with tests/stress.sh"]
fn two_hundred_kills_lose_nothing() {
    kill_applies(200);
}

fn kill_applies(rounds: u32) {
    let main = "variable \"n\" {}\nresource \"terraform_data\" \"r\" {\n  count = 60\n  input = var.n\n}\n";
    let sandbox = Sandbox::project(TF_1_15, main);
    let apply = |round: u32| sandbox.tf(&format!("{APPLY} -var n={round}"));
    apply(0).run().ok();
    let started = Instant::now();
    apply(u32::MAX).run().ok();
    let (whole_run, mut random) = (started.elapsed(), fastrand::Rng::with_seed(33264));
    let (mut checked, mut damaged) = (Vec::new(), 0);
    for round in 1..=rounds {
        let before = sandbox.read("terraform.tfstate");
        let mut job = sandbox.start(apply(round));
        // One kill in five aims at the shim's own first steps.
        let span = if random.u8(..5) == 0 { Duration::from_millis(60) } else { whole_run };
        std::thread::sleep(span.mul_f64(random.f64()));
        match random.u8(..4) {
            0 => job.signal(Signal::SIGKILL),
            1 => {
                let terraform = job.members().into_iter().find(|(_, line)| line.contains("/real/terraform"));
                // It may have ended, or not begun.
                let _ = terraform.map(|(pid, _)| kill(pid, Signal::SIGKILL));
            }
            _ => job.kill(),
        }
        job.wait_for_group();

        let snapshots = sandbox.snapshots();
        for snapshot in snapshots.iter().filter(|snapshot| !checked.contains(&snapshot["id"])) {
            let state: Value = serde_json::from_str(&sandbox.snapshot(id(snapshot))).unwrap();
            assert_eq!(state["resources"][0]["instances"].as_array().unwrap().len(), 60, "round {round}");
        }
        checked = snapshots.iter().map(|snapshot| snapshot["id"].clone()).collect();
        let (now, hash) = (sandbox.read("terraform.tfstate"), tfshim::fs::sha256_hex(before.as_bytes()));
        assert!(
            now == before || snapshots.iter().any(|snapshot| snapshot["sha256"] == hash),
            "round {round} lost its state"
        );
        if serde_json::from_str::<Value>(&now).is_err() {
            damaged += 1;
            apply(round).run().exits(1).says("backup restore");
            sandbox.tfshim("backup restore latest --yes").run().ok();
        }
    }
    for snapshot in sandbox.snapshots() {
        assert_eq!(snapshot["sha256"], tfshim::fs::sha256_hex(sandbox.snapshot(id(&snapshot)).as_bytes()));
    }
    apply(0).run().ok();
    println!("{rounds} kills, of which {damaged} left the file empty or torn; {} snapshots, all whole", checked.len());
}
