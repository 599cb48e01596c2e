//! `tfshim status`, for one state and for all.

use serde_json::json;

use super::on_http;
use crate::support::manual::assert_shows;
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::{on_terminal, plain};
use crate::support::{Ran, Run, Sandbox};

const TWO: &str = "resource \"terraform_data\" \"a\" { count = 2 }";

/// Runs the first command that is printed under "Needs attention".
#[track_caller]
fn follow_advice(sandbox: &Sandbox, status: &Ran) -> Ran {
    let (_, rest) = status.stdout.split_once("Needs attention").unwrap();
    sandbox.bash(rest.lines().find(|line| line.starts_with("    ") && line.contains("tfshim ")).unwrap()).run()
}

#[test]
fn a_healthy_project_is_shown_on_one_screen() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.tfshim("status").run().ok().prints("has no Terraform files").prints("Nothing that was checked");
    sandbox.tfshim("status --all").run().ok().prints("No state has been used");
    sandbox.apply(TWO);
    let expected = "\
Version    Terraform 1.15.5, [..]
Workspace  default
State      /[..]/project/terraform.tfstate
Last run   apply, [..] ago: succeeded, 2 added
Snapshot   2[..]-[..], [..] ago (1 kept)

Nothing needs attention
";
    let ran = sandbox.tfshim("status").run().ok().silent();
    assert_shows("getting-started.md", &ran.stdout);
    snapbox::assert_data_eq!(ran.stdout, expected);

    let (one, all) =
        (sandbox.tfshim("status --json").run().ok().json(), sandbox.tfshim("status --all --json").run().ok().json());
    let logged = &sandbox.tfshim("log --json").run().json()[0];
    for status in [&one, &all[0]] {
        for field in ["binary", "version", "workspace", "state"] {
            assert_eq!(status[field], logged[field], "{field}");
        }
        assert_eq!((&status["last_run"]["id"], &status["last_run"]["exit_code"]), (&logged["id"], &json!(0)));
        assert_eq!((&status["snapshots"], &status["problems"]), (&json!(1), &json!([])));
    }
}

#[test]
fn whatever_needs_attention_exits_3_with_its_command() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(TWO);
    for (file, content, words, is_in_all) in [
        (".tfshim.toml", "guard.mode = 'off'", "tfshim trust", false),
        (".tfshim.toml", "guard.mood = 1", "unknown setting", false),
        (".terraform-version", "nonsense here", "no version can be chosen", false),
        (".terraform.lock.hcl", "provider {", ".terraform.lock.hcl", false),
        ("errored.tfstate", &sandbox.read("terraform.tfstate"), "terraform state push errored.tfstate", true),
    ] {
        let path = sandbox.write(file, content);
        sandbox.tfshim("status").run().exits(3).prints(words).never("Nothing");
        let all = sandbox.tfshim("status --all").run().exits(if is_in_all { 3 } else { 0 });
        all.prints("Not checked\n  each project's version, settings and lock file");
        std::fs::remove_file(path).unwrap();
    }

    // The row's command leads to the state, although another workspace is selected by now.
    sandbox.tf("workspace new other").run().ok();
    std::fs::remove_file(sandbox.project.join("terraform.tfstate")).unwrap();
    let all = sandbox.tfshim("status --all").run().exits(3).prints("project: the state is gone");
    let one = follow_advice(&sandbox, &all.prints("project (other)")).exits(3).prints("saw 2 resources");
    let restore = one.stdout.lines().find(|line| line.contains("backup restore")).unwrap();
    sandbox.bash(&format!("{restore} --yes")).run().ok();
    sandbox.tfshim("status --all").run().ok();

    std::fs::write(sandbox.data().join("ledger/v1/ledger.db"), "not a database, and long enough to be read as none")
        .unwrap();
    sandbox.tfshim("status").run().exits(3).prints("earlier runs are not known");
    sandbox.tfshim("status --all").run().exits(1).says("is damaged").never("Nothing");
}

#[test]
fn a_dead_run_on_a_remote_state_is_found_without_the_network() {
    let (sandbox, http) = on_http(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    let healthy = sandbox.tfshim("status").run().ok().prints("project, in the http backend").never("http:");
    healthy.prints("Nothing that was checked needs attention").prints("Not checked\n  the lock");

    sandbox.write("main.tf", SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    sandbox.tfshim("status").run().ok().prints("is running");
    sandbox.tfshim("status --all").run().ok().prints("is running");
    job.kill();

    let requests = || {
        let held = http.held();
        (held.reads, held.lock_requests)
    };
    let before = requests();
    let status = sandbox.tfshim("status").run().exits(3).prints("did not finish").prints("tfshim recover");
    let all = sandbox.tfshim("status --all").run().exits(3).prints("apply did not finish; an apply's work may be");
    follow_advice(&sandbox, &all.never("http:")).exits(3);
    assert_eq!(requests(), before);
    follow_advice(&sandbox, &status).prints("is stale");

    for (line, colored) in [
        ("status", "\x1b[31mNeeds attention"),
        ("status --all", "\x1b[31mattention"),
        ("doctor", "\x1b[31mPROBLEM"),
        ("log --all", "\x1b[31munfinished"),
        ("lock status", "\x1b[31mthe lock on"),
        ("backup list", "\x1b[1mID"),
    ] {
        let screen = on_terminal(sandbox.tfshim(line), 80);
        assert!(screen.contains(colored) && !screen.contains("http:http"), "{screen}");
        sandbox.tfshim(line).run().never("\x1b");
    }
    // The terminal itself would break a long line anywhere, even in the lock's ID.
    let lock = sandbox.tfshim("lock status --json").run().json();
    for (line, words) in [("doctor", "PROBLEM"), ("lock status", lock["holder"]["id"].as_str().unwrap())] {
        let screen = plain(&on_terminal(sandbox.tfshim(line), 60));
        assert!(screen.lines().find(|line| line.contains(words)).is_some_and(|line| line.len() <= 60), "{screen}");
    }
    assert!(on_terminal(sandbox.tfshim("log --all"), 200).contains(sandbox.project.to_str().unwrap()));
    // Scripts still get the address.
    sandbox.tfshim("lock status").run().prints("the lock on http:http://");
}

#[test]
fn both_forms_agree_on_whether_a_remote_state_is_lost() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let both_exit = |code| ["status", "status --all"].map(|line| sandbox.tfshim(line).run().exits(code));
    sandbox.tf(APPLY).run().ok();
    http.held().state.clear();
    // With nobody to say yes, it ends at the question.
    sandbox.tf("apply").run().exits(1);
    both_exit(3);
    sandbox.tfshim("backup restore latest --yes").run().ok();
    both_exit(0);

    sandbox.bare("destroy -auto-approve").run().ok();
    sandbox.tf("apply").run().exits(1);
    both_exit(0);
}

#[test]
fn both_forms_tell_a_stopped_run_and_a_plan_with_changes_from_a_failure() {
    let sandbox = Sandbox::new(TF_1_15);
    let named = |name: &str| format!("resource \"terraform_data\" \"db\" {{ triggers_replace = \"{name}\" }}");
    sandbox.write(".tfshim.toml", "guard.data = ['terraform_data.db']");
    sandbox.apply(&named("orders"));
    sandbox.write("main.tf", named("sales"));
    sandbox.tf(APPLY).run().exits(1);
    for line in ["status", "status --all"] {
        sandbox.tfshim(line).run().exits(3).prints("stopped by the guard");
    }
    sandbox.tf("plan -detailed-exitcode").run().exits(2);
    for line in ["status", "status --all"] {
        let screen = on_terminal(sandbox.tfshim(line), 100);
        assert!(screen.contains("\x1b[33mexited 2"), "{screen}");
    }
}

#[test]
fn a_warning_about_the_last_plan_stands_until_it_is_applied_or_planned_away() {
    let sandbox = Sandbox::new(TF_1_15);
    let both_exit = |code| ["status", "status --all"].map(|line| sandbox.tfshim(line).run().exits(code));
    let named = |name: &str| format!("resource \"terraform_data\" \"db\" {{ triggers_replace = \"{name}\" }}");
    sandbox.write(".tfshim.toml", "guard.data = ['terraform_data.db']");
    sandbox.apply(&named("orders"));
    sandbox.write("main.tf", named("sales"));
    for line in ["plan", "apply"] {
        sandbox.tf(line).run().says("destroys data");
        let [one, _] = both_exit(3).map(|ran| ran.prints("the last plan got 1 warning"));
        follow_advice(&sandbox, &one).exits(3).prints("terraform_data.db");
    }
    sandbox.write("main.tf", named("orders"));
    sandbox.tf("plan").run().ok().silent();
    both_exit(0);

    sandbox.write("main.tf", "");
    sandbox.tf(APPLY).run().ok().says("destroys data");
    both_exit(0);
}
