//! The ledger under strain: crowds, kills, containers, and files that cannot be used.

use std::time::Duration;

use serde_json::Value;

use super::on_http;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Ran, Run, Sandbox};

fn data(names: &[&str]) -> String {
    names.iter().map(|name| format!("resource \"terraform_data\" \"{name}\" {{}}\n")).collect()
}

const WAITS: &str = r#"resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "touch started; while [ -e started ] && [ ! -e go ]; do sleep 0.1; done" }
}
"#;

fn applied_twice() -> Sandbox {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(&data(&["a"]));
    sandbox.apply(&data(&["a", "b"]));
    sandbox
}

fn log(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.tfshim("log --all --json").run().ok().json().as_array().unwrap().clone()
}

/// The apply works, says one thing, and can be undone. Returns that restore.
#[track_caller]
fn assert_harmless(sandbox: &Sandbox, mut apply: std::process::Command, cause: &str) -> Ran {
    sandbox.write("main.tf", data(&["a", "b", "c"]));
    let said = apply.run().ok().prints("1 added").says(cause).stderr;
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_eq!(sandbox.snapshots().len(), 3);
    let restored = sandbox.tfshim("backup restore previous --yes").run().ok();
    assert_eq!(sandbox.addresses(), ["terraform_data.a", "terraform_data.b"]);
    restored
}

#[test]
fn sixty_four_first_applies_at_once_are_all_in_the_log() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(&data(&["a"]));
    sandbox.forget_all_runs();
    std::fs::remove_dir_all(sandbox.data().join("backups")).unwrap();
    let start = |number| {
        sandbox.write(format!("{number}/main.tf"), data(&[&format!("r{number}")]));
        sandbox.start(sandbox.tf(&format!("-chdir={number} {APPLY}")))
    };
    for mut job in (0..64).map(start).collect::<Vec<_>>() {
        assert_eq!(job.child.wait().unwrap().code(), Some(0));
        job.wait().silent();
    }
    let log = log(&sandbox);
    assert_eq!(log.len(), 64);
    assert!(log.iter().all(|run| run["exit_code"] == 0 && run["added_count"] == 1), "{log:#?}");
    assert!(sandbox.open_runs().is_empty() && tfshim::fs::list(&sandbox.data().join("ledger/v1/live")).is_empty());
}

#[test]
fn kills_at_seeded_moments_leave_the_ledger_whole() {
    let sandbox = applied_twice();
    let started = std::time::Instant::now();
    sandbox.tf("plan").run().ok();
    let (length, mut random) = (started.elapsed().as_micros() as u64, fastrand::Rng::with_seed(27388));
    let logged = || log(&sandbox).iter().map(|run| run["id"].to_string()).collect::<Vec<_>>();
    let mut runs = logged();
    assert_eq!(runs.len(), 3);
    for runs_started in 4..24 {
        let mut job = sandbox.start(sandbox.tf("plan"));
        // The ledger is written at either end of a run.
        let edge = random.u64(0..length / 5);
        std::thread::sleep(Duration::from_micros(if random.bool() { edge } else { length - edge }));
        job.kill();
        // One that is killed between taking its lease and writing its row reaches the log with the next.
        let now = logged();
        assert!(now.ends_with(&runs) && now.len() <= runs_started, "from {runs:?} to {now:?}");
        assert_eq!(now.iter().collect::<std::collections::BTreeSet<_>>().len(), now.len(), "{now:?}");
        runs = now;
    }
    sandbox.tf("plan").run().ok().never("ledger");
    let check: String =
        sandbox.ledger_database().pragma_query_value(None, "integrity_check", |row| row.get(0)).unwrap();
    assert_eq!((check.as_str(), sandbox.open_runs().len()), ("ok", 0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_in_another_pid_namespace_is_alive_until_it_is_killed() {
    let sandbox = applied_twice();
    sandbox.write("slow.tf", WAITS);
    let mut contained = sandbox.command("unshare");
    contained.args([
        "--user",
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
        "terraform",
        "apply",
        "-auto-approve",
    ]);
    let mut job = sandbox.start_slow(contained);
    assert_eq!(log(&sandbox)[0]["status"], "running");
    job.kill();
    crate::support::wait_until("its last process has gone", || log(&sandbox)[0]["status"] == "unfinished");
    sandbox.write("terraform.tfstate", "");
    sandbox.tf(APPLY).run().exits(1).says("is empty").says("backup restore");
}

#[test]
#[cfg(target_os = "linux")]
fn a_live_apply_is_not_taken_for_a_dying_one_from_another_pid_namespace() {
    let sandbox = applied_twice();
    sandbox.write("slow.tf", WAITS);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    let mut contained = sandbox.command("unshare");
    contained.args(["--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "tfshim", "status"]);
    contained.run().ok().prints("running").never("recover");
    sandbox.write("go", "");
    job.wait().ok();
}

#[test]
fn a_damaged_ledger_is_set_aside_whole() {
    type Harm = fn(&Sandbox);
    let harms: [Harm; 3] = [
        |sandbox| {
            for file in tfshim::fs::list(&sandbox.data().join("ledger/v1")).iter().filter(|it| it.is_file()) {
                sandbox.write(file, "no database ".repeat(500));
            }
        },
        |sandbox| drop(sandbox.write(sandbox.ledger().path(), "")),
        |sandbox| sandbox.ledger_database().execute_batch("UPDATE runs SET detail = '{\"id'").unwrap(),
    ];
    for harm in harms {
        let sandbox = applied_twice();
        harm(&sandbox);
        let damaged = std::fs::read(sandbox.ledger().path()).unwrap();
        sandbox.tfshim("log").run().exits(1).says("is damaged").never("No runs");
        sandbox.tfshim("doctor").run().exits(3).prints("is damaged");
        assert_harmless(&sandbox, sandbox.tf(APPLY), "it was damaged, and has been moved to");
        let kept = sandbox
            .stored_files()
            .into_iter()
            .filter(|file| file.ends_with("ledger.db") && *file != sandbox.ledger().path());
        assert_eq!(kept.map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>(), [damaged]);
        assert_eq!(log(&sandbox).len(), 2);
    }
}

#[test]
fn a_crash_is_known_even_if_the_database_has_lost_it() {
    let sandbox = applied_twice();
    sandbox.write("slow.tf", WAITS);
    sandbox.crash(APPLY);
    sandbox.write("terraform.tfstate", "");
    // SQLite drops a write-ahead log that is damaged, and says nothing.
    sandbox.write(sandbox.data().join("ledger/v1/ledger.db-wal"), "damaged");
    sandbox.tf(APPLY).run().exits(1).says("is empty");
    sandbox.tfshim("backup restore latest --yes").run().ok();
    sandbox.tf("plan").run().ok().says("did not finish");
    assert!(sandbox.open_runs().is_empty() && log(&sandbox).iter().any(|run| run["status"] == "unfinished"));
}

#[test]
fn one_unreadable_run_hides_no_other() {
    let sandbox = applied_twice();
    sandbox.ledger_database().execute_batch("UPDATE runs SET detail = 'x' WHERE seq = 1").unwrap();
    let listed = sandbox.tfshim("log --json").run().ok().says("1 run cannot be read").json();
    assert_eq!(listed[0]["added"][0], "terraform_data.b");
    sandbox.tfshim("doctor").run().exits(3).prints("1 run cannot be read");
}

#[test]
fn a_locked_ledger_holds_up_no_run_and_previous_is_still_right() {
    let sandbox = applied_twice();
    let holder = sandbox.ledger_database();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_harmless(&sandbox, sandbox.tf(APPLY), "another process holds it").never("elsewhere");
    drop(holder);
    // The two runs that it missed are entered by the next, and are not taken for someone else's.
    sandbox.tf(APPLY).run().ok();
    let log = log(&sandbox);
    assert_eq!((log.len(), &log[2]["added"][0]), (5, &"terraform_data.c".into()));
    assert!(log.iter().all(|run| run["changed_elsewhere"].is_null()), "{log:#?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_or_full_ledger_stops_neither_terraform_nor_a_snapshot() {
    for (mount, cause) in [
        ("mount --bind -o ro $L $L", "ead"),
        (
            "cp -a $L ../kept; mount -t tmpfs -o size=1m none $L; cp -a ../kept/. $L; cat /dev/zero >$L/fill 2>&-",
            "No space left",
        ),
    ] {
        let sandbox = applied_twice();
        let mut apply = sandbox.command("unshare");
        apply.args(["--user", "--map-root-user", "--mount", "sh", "-c", &format!("{mount}; terraform {APPLY}")]);
        apply.env("L", sandbox.data().join("ledger"));
        assert_harmless(&sandbox, apply, cause);
        assert!(sandbox.open_runs().is_empty());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_system_without_shared_memory_keeps_the_whole_ledger() {
    const NO_SHARED_MAPS: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    if (fd >= 0 && (flags & MAP_SHARED)) return errno = ENODEV, MAP_FAILED;
    return (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}
void *mmap64(void *at, size_t size, int protection, int flags, int fd, off_t offset) __attribute__((alias("mmap")));
"#;
    let mut sandbox = applied_twice();
    let library = sandbox.shared_library(NO_SHARED_MAPS);
    sandbox.set("LD_PRELOAD", library);
    sandbox.apply(&data(&["a", "b", "c"])).silent();
    assert_eq!(log(&sandbox).len(), 3);
    let mode: String = sandbox.ledger_database().pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap();
    assert_eq!(mode, "delete");
}

#[test]
fn doctor_changes_no_byte_of_the_ledger() {
    let sandbox = applied_twice();
    let stamps = || {
        let files = sandbox.stored_files().into_iter().filter(|file| file.starts_with(sandbox.data().join("ledger")));
        files
            .map(|file| (file.metadata().unwrap().modified().unwrap(), std::fs::read(&file).unwrap(), file))
            .collect::<Vec<_>>()
    };
    let before = stamps();
    sandbox.tfshim("doctor").run().prints("the state is the one that this machine last saw");
    assert!(before.len() >= 3 && stamps() == before);
}

#[test]
fn two_states_at_one_address_each_have_their_own_inventory() {
    let (mut sandbox, http) = on_http(TF_1_15, "");
    let mut states = [Vec::new(), Vec::new()];
    for round in 0..2 {
        for (tenant, name) in ["dev", "prod"].into_iter().enumerate() {
            sandbox.set("TF_HTTP_USERNAME", "u");
            sandbox.set("TF_HTTP_PASSWORD", name);
            http.held().state = states[tenant].clone();
            sandbox.write("main.tf", data(&["shared", name]));
            // Until each has been read once, nothing tells the second from a state that was lost.
            if round > 0 {
                sandbox.tf("plan").run().ok().silent();
                sandbox.tf(APPLY).run().ok().silent();
                assert!(log(&sandbox)[0]["changed_elsewhere"].is_null());
            } else {
                sandbox.tf(APPLY).run().ok();
            }
            states[tenant] = http.held().state.clone();
        }
    }
}

#[test]
fn the_ledger_knows_what_came_and_went_and_whether_here() {
    let (sandbox, _http) = on_http(TF_1_15, "");
    sandbox.apply(&data(&["mine", "dropped"]));
    sandbox.write("main.tf", data(&["mine", "theirs"]));
    sandbox.bare(APPLY).run().ok();
    for _ in 0..2 {
        sandbox.tf("plan").run().ok();
    }
    let (ledger, journal) = (sandbox.ledger(), sandbox.ledger().journals().remove(0));
    let movement = |name: &str| {
        let movement = journal.last_movement(&format!("terraform_data.{name}")).unwrap();
        (movement.has_come, movement.is_here, movement.run.0)
    };
    assert_eq!(["mine", "theirs", "dropped"].map(movement), [(true, true, 1), (true, false, 2), (false, false, 2)]);
    let applied = journal.last(&tfshim::ledger::Milestone::Applied).unwrap();
    assert_eq!(applied.project, sandbox.project.to_str().unwrap());
    let holders = ledger.holders_of(["terraform_data.theirs", "terraform_data.nobody_s"]);
    assert_eq!(Vec::from_iter(holders), [(journal.state().clone(), ["terraform_data.theirs".to_owned()].into())]);
}
