//! What stops, and the ways on.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::*;
use crate::state::on_http;
use crate::support::manual::assert_shows;
use crate::support::parts::{self, TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::nulls;
use crate::support::terminal::Terminal;
use crate::support::wait_until;

#[test]
fn every_version_stops_and_goes_on_with_the_code() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let sandbox = before_an_accident(real);
        let before = sandbox.read("terraform.tfstate");
        let stopped = sandbox.tf(APPLY).run().prints("must be replaced").says("null_resource.db").never(PROMPT);
        let code = assert_stopped(stopped);
        assert_eq!(sandbox.read("terraform.tfstate"), before, "{real:?}");
        assert_eq!(last_hold(&sandbox), "stopped");

        sandbox.tf(APPLY).env("TFSHIM_ACCEPT", code).run().ok().prints("1 added, 0 changed, 1 destroyed").never(PROMPT);
        assert_eq!(last_hold(&sandbox), "accepted");
        sandbox.tfshim("log").run().ok().prints("stopped").prints("accepted");
    }
}

#[test]
fn every_way_of_being_unattended_stops_and_releases_the_lock() {
    let (sandbox, http) = on_http(TF_1_15, &database("orders"));
    sandbox.user_config(HOLDS_DATA);
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", database("sales"));
    sandbox.write("answer", "yes\n");
    let before = http.state();
    let first = sandbox.tf(APPLY).run();
    assert_shows("guard.md", &first.stderr[first.stderr.find("tfshim: stopped").unwrap()..]);
    let code = assert_stopped(first);
    for script in [
        "TF_CLI_ARGS_apply=-auto-approve terraform apply",
        "terraform apply --auto-approve=true -input=false -target=null_resource.db",
        "{ echo yes; touch fed; exec yes yes; } | { until [ -e fed ]; do sleep 0.01; done; terraform apply; }",
        "terraform apply < answer",
        "TFSHIM_BACKUPS_REMOTE=true TFSHIM_ACCEPT=0123456789 terraform apply -auto-approve",
    ] {
        assert_eq!(assert_stopped(sandbox.bash(script).run()), code, "{script}");
        assert!(!http.is_locked() && http.state() == before, "{script}");
    }
    assert_stopped(sandbox.tf(APPLY).env("TFSHIM_BACKUPS_REMOTE", "false").run());
    sandbox.bash("echo no | terraform apply").run().exits(1).prints("Apply cancelled").never("TFSHIM_ACCEPT");
    sandbox.tf("plan").run().ok().says("null_resource.db").never("TFSHIM_ACCEPT");
    sandbox.tfshim("recover").run().ok();

    // A fresh runner has the same code, and a second accident has another.
    std::fs::remove_dir_all(sandbox.data()).unwrap();
    sandbox.bash(&format!("echo yes | TFSHIM_ACCEPT=other,{code} terraform apply")).run().ok().prints("1 destroyed");
    sandbox.write("main.tf", database("stock"));
    assert_ne!(assert_stopped(sandbox.tf(APPLY).env("TFSHIM_ACCEPT", &code).run()), code);
}

#[test]
fn a_deletion_with_a_sign_of_an_accident_stops_again_on_a_retry() {
    let sandbox = with_database(TF_1_15);
    sandbox.write("main.tf", database("orders").replace("\"db\"", "\"main\""));
    let code = assert_stopped(sandbox.tf(APPLY).run().says("moved {"));
    assert_eq!(assert_stopped(sandbox.tf(APPLY).run()), code);

    // A copy of the directory, with the same state.
    sandbox.write("../copy/main.tf", nulls(&["other"]));
    sandbox.bare("-chdir=../copy init").run().ok();
    for _ in 0..2 {
        assert_stopped(sandbox.tf(&format!("-chdir=../copy {APPLY} -state=../project/terraform.tfstate")).run());
    }
}

#[test]
fn what_is_meant_goes_on() {
    let sandbox = before_an_accident(TF_1_15);
    let before = sandbox.read("terraform.tfstate");
    sandbox.tf("plan -out=saved").run().ok();
    for script in [
        "terraform apply saved",
        "terraform apply -auto-approve -replace=null_resource.db",
        "terraform destroy -auto-approve",
        "TFSHIM_GUARD_MODE=off terraform apply -auto-approve",
        "echo 'ignore = [\"null_resource.*\"]' >> ~/.config/tfshim/config.toml; terraform apply -auto-approve",
    ] {
        std::fs::remove_dir_all(sandbox.data()).unwrap();
        sandbox.write("terraform.tfstate", &before);
        sandbox.bash(script).run().ok().prints("1 destroyed").never("TFSHIM_ACCEPT");
        assert!(last_hold(&sandbox).is_null(), "{script}");
    }
}

#[test]
fn an_answer_that_comes_after_the_plan_is_a_person_s() {
    let sandbox = before_an_accident(TF_1_15);
    let mut command = sandbox.tf("apply -no-color");
    command.stdin(Stdio::piped());
    let mut job = sandbox.start(command);
    wait_until("it asks", || job.output().contains(PROMPT));
    job.child.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    job.wait().ok().prints("1 destroyed").never("TFSHIM_ACCEPT");
}

#[test]
fn what_is_protected_stops_destroy_and_a_saved_plan_too() {
    let sandbox = with_database(TF_1_15);
    sandbox.user_config("[guard]\nprotect = [\"null_resource.db\"]\n");
    let code = assert_stopped(sandbox.tf("destroy -auto-approve").run());
    sandbox.tf("plan -destroy -out=saved").run().ok().never("TFSHIM_ACCEPT");
    assert_eq!(assert_stopped(sandbox.tf("apply saved").run()), code);
    assert_eq!(last_hold(&sandbox), "stopped");
    sandbox.tf("apply saved").env("TFSHIM_ACCEPT", code).run().ok().prints("1 destroyed");
    assert_eq!(last_hold(&sandbox), "accepted");
}

#[test]
fn the_same_code_passes_strict_mode_but_a_plan_that_cannot_be_read_has_none() {
    let mut sandbox = before_an_accident(TF_1_15);
    let code = assert_stopped(sandbox.tf(APPLY).run());
    sandbox.set("TFSHIM_GUARD_MODE", "strict");
    sandbox.write("junk", "not a plan");
    sandbox.tf("apply junk").run().exits(1).says("cannot be checked").never("TFSHIM_ACCEPT");
    sandbox.tf("plan -out=saved").run().ok();
    assert_eq!(code_in(&sandbox.tf("apply saved").run().exits(1).says("guard accept").stderr), code);
    sandbox.tf("apply saved").env("TFSHIM_ACCEPT", code).run().ok().prints("1 destroyed");
}

#[test]
fn at_a_terminal_the_stop_is_terraform_s_own_question() {
    for real in [TF_0_13, TF_1_15] {
        let sandbox = before_an_accident(real);
        for (keys, code, hold) in [("no\n", 1, "stopped"), ("\x03", 1, "stopped"), ("yes\n", 0, "accepted")] {
            let mut terminal = Terminal::start(sandbox.bash(&format!("read -r; exec terraform {APPLY}")));
            // Typed before the plan was shown, so it is nobody's decision.
            terminal.send("\nyes\n");
            for text in ["must be replaced", "tfshim: warning", "TFSHIM_ACCEPT=", "Do you want", PROMPT] {
                terminal.expect(text);
            }
            terminal.send(keys);
            assert_eq!(terminal.wait().code(), Some(code), "{}", terminal.screen());
            assert_eq!(terminal.screen().contains("Destroying"), code == 0, "{}", terminal.screen());
            assert_eq!(last_hold(&sandbox), hold);
        }
    }
}

#[test]
fn a_question_that_a_pipe_swallows_is_announced_on_the_terminal() {
    let sandbox = before_an_accident(TF_1_15);
    let mut terminal = Terminal::start(sandbox.bash("output=$(terraform apply -auto-approve 2>&1)"));
    terminal.expect("waits for a yes or no, because this run would lose null_resource.db");
    terminal.send("no\n");
    assert_eq!(terminal.wait().code(), Some(1));
}

#[test]
fn a_terminal_with_nobody_at_it_is_not_asked() {
    let sandbox = before_an_accident(TF_1_15);
    for script in [
        "CI=true terraform apply -auto-approve",
        "TF_IN_AUTOMATION=1 terraform apply -auto-approve",
        "terraform apply -auto-approve -input=false",
        "terraform apply -auto-approve > log 2>&1; status=$?; cat log; exit $status",
        "set -m; terraform apply -auto-approve & wait $!",
    ] {
        let mut terminal = Terminal::start(sandbox.bash(script));
        let (code, screen) = (terminal.wait().code(), terminal.screen());
        assert!(code == Some(1) && screen.contains("A person should decide") && !screen.contains(PROMPT), "{screen}");
    }
}

#[test]
#[ignore = "waits for five minutes"]
fn a_question_that_nobody_answers_is_a_stop() {
    let sandbox = before_an_accident(TF_1_15);
    let mut terminal = Terminal::start(sandbox.tf(APPLY));
    terminal.expect(PROMPT);
    let asked = Instant::now();
    std::thread::sleep(Duration::from_secs(240));
    terminal.expect("nobody answered");
    assert!(asked.elapsed() > Duration::from_secs(290));
    assert_eq!(terminal.wait().code(), Some(1));
    assert_eq!(last_hold(&sandbox), "stopped");
}

#[test]
fn a_dead_shim_leaves_no_question_waiting() {
    // This program holds the plan back until the shim is dead.
    let gate = "data \"local_file\" \"gate\" { filename = \"gate\" }\n";
    let (sandbox, http) = on_http(TF_1_15, &(database("orders") + gate));
    sandbox.user_config(HOLDS_DATA);
    sandbox.write("gate", "");
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", database("sales") + gate);
    let before = http.state();

    let mut terminal =
        Terminal::start(sandbox.bash("sh -c 'echo $$ > pid; exec terraform apply -auto-approve'; sleep 600"));
    terminal.expect(PROMPT);
    kill(nix::unistd::Pid::from_raw(sandbox.read("pid").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    wait_until("the lock is released", || !http.is_locked());

    sandbox.bash("rm gate; mkfifo gate").run().ok();
    let mut job = sandbox.start(sandbox.tf(APPLY));
    wait_until("it is planning", || job.output().contains("data.local_file.gate: Reading"));
    job.signal(Signal::SIGKILL);
    let _writer = sandbox.start(sandbox.bash("echo > gate"));
    job.wait_for_group();
    assert!(!http.is_locked() && http.state() == before, "{}", job.output());
}

#[test]
fn a_run_that_cannot_be_held_back_says_so() {
    let sandbox = before_an_accident(TF_1_15);
    let before = sandbox.read("terraform.tfstate");
    for (script, reason) in [
        ("terraform apply -auto-approve -json", "-json"),
        ("echo | terraform apply -auto-approve -var-file=/dev/stdin", "stdin"),
        ("TFSHIM_OUTPUT_WATCH=false terraform apply -auto-approve", "output.watch"),
    ] {
        std::fs::remove_dir_all(sandbox.data()).unwrap();
        sandbox.write("terraform.tfstate", &before);
        let ran = sandbox.bash(script).run().ok().prints("1 destroyed").never("TFSHIM_ACCEPT");
        ran.says("could not be held back").says(reason);
    }
}

#[test]
fn terragrunt_run_all_stops_the_one_unit_and_takes_its_code() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    sandbox.user_config(HOLDS_DATA);
    for unit in ["a", "b"] {
        sandbox.write(format!("{unit}/terragrunt.hcl"), "");
        sandbox.write(format!("{unit}/main.tf"), database("orders"));
    }
    let mut terragrunt = sandbox.command(parts::tool("terragrunt"));
    terragrunt.args(["run", "--all", "--non-interactive", "--no-color", "--tf-path", "terraform", "apply"]);
    terragrunt.run().ok().silent();

    sandbox.write("a/main.tf", database("sales"));
    sandbox.write("b/main.tf", database("orders") + &nulls(&["cache"]));
    let code = assert_stopped(terragrunt.run().prints("null_resource.cache: Creation complete").never(PROMPT));

    let mut one_unit = sandbox.command(parts::tool("terragrunt"));
    one_unit.current_dir(sandbox.project.join("a")).env("TG_TF_PATH", "terraform").args(["apply", "-auto-approve"]);
    let mut terminal = Terminal::start(one_unit);
    for text in ["forces replacement", "Do you want", PROMPT] {
        terminal.expect(text);
    }
    terminal.send("no\n");
    assert_eq!(terminal.wait().code(), Some(1));
    // Its place above the question is up to Terragrunt's timing, and is tested with the advice to paste.
    assert!(terminal.screen().contains(&format!("TFSHIM_ACCEPT={code}")), "{}", terminal.screen());

    terragrunt.env("TFSHIM_ACCEPT", code).run().ok().prints("1 destroyed").never(PROMPT);
}

#[test]
fn make_fails_at_a_stop_and_takes_the_code() {
    let sandbox = before_an_accident(TOFU);
    sandbox.write("Makefile", "deploy:\n\ttofu apply -auto-approve\n\ttouch deployed\n");
    let make = || sandbox.command(parts::tool("make"));
    let code = code_in(&make().run().exits(2).stderr);
    assert!(!sandbox.exists("deployed"));
    make().arg(format!("TFSHIM_ACCEPT={code}")).run().ok();
    assert!(sandbox.exists("deployed"));
}
