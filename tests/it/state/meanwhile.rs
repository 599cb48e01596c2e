//! What was true before a run may have changed by the time that Terraform acts.

use super::on_http;
use crate::support::parts::{TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

fn with_pre_hook(sandbox: &Sandbox, script: &str, is_backup_required: bool) {
    let hook = format!("[[hooks]]\nwhen = 'pre'\ncommands = ['apply']\nrun = '{script}'\n");
    sandbox.user_config(&format!("[backups]\nrequired = {is_backup_required}\n{hook}"));
}

#[test]
fn the_workspace_that_a_hook_selects_is_the_one_that_is_backed_up() {
    for is_backup_required in [false, true] {
        let sandbox = Sandbox::project(TF_1_15, &nulls(&["precious"]));
        for line in ["workspace new prod", APPLY, "workspace select default"] {
            sandbox.bare(line).run().ok();
        }
        with_pre_hook(&sandbox, "terraform workspace select prod", is_backup_required);
        sandbox.apply(&nulls(&["other"])).prints("1 destroyed");
        assert!(sandbox.snapshot("previous").contains("precious"));
        assert_eq!(sandbox.tfshim("log --json").run().json()[0]["removed"][0], "null_resource.precious");
    }
}

#[test]
fn the_backend_that_a_hook_initialises_is_backed_up_or_nothing_runs() {
    for is_backup_required in [false, true] {
        let (sandbox, _http) = on_http(TF_1_15, &nulls(&["precious"]));
        sandbox.bare(APPLY).run().ok();
        std::fs::remove_dir_all(sandbox.project.join(".terraform")).unwrap();
        with_pre_hook(&sandbox, "terraform init", is_backup_required);
        sandbox.apply(&nulls(&["other"])).prints("1 destroyed").never("not backed up");
        assert!(sandbox.snapshot("previous").contains("precious"));
    }

    let (sandbox, http) = on_http(TF_1_15, &nulls(&["precious"]));
    sandbox.bare(APPLY).run().ok();
    std::fs::remove_dir_all(sandbox.project.join(".terraform")).unwrap();
    let no_room = sandbox.data().join("backups");
    with_pre_hook(&sandbox, &format!("terraform init && rm -rf {0} && touch {0}", no_room.display()), true);
    std::fs::create_dir_all(sandbox.data()).unwrap();
    sandbox.write("main.tf", nulls(&["other"]));
    sandbox.tf(APPLY).run().exits(1).says("backups.required");
    assert!(http.state().contains("precious"));
}

#[test]
fn an_apply_that_waits_for_a_run_which_dies_does_not_create_everything_again() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + SLOW);
    let mut holder = sandbox.start_slow(sandbox.tf(APPLY));
    let mut waiter = sandbox.start(sandbox.tf(&format!("{APPLY} -lock-timeout=2m")));
    wait_until("it waits for the lock", || waiter.output().contains("Acquiring state lock"));
    // Another process's descriptor, so the holder keeps its lock: as a kill in the middle of a write leaves it.
    sandbox.write("terraform.tfstate", "");
    holder.kill();
    sandbox.write("go", "");
    waiter.wait().exits(1).says("this run was stopped").says("backup restore").never("Creating...");
    assert_eq!(sandbox.read("terraform.tfstate"), "");
}

#[test]
fn a_required_backup_holds_what_a_hook_wrote_with_the_real_binary() {
    let (sandbox, _http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    with_pre_hook(&sandbox, "\"$TFSHIM_HOOK_BINARY\" taint null_resource.a", true);
    sandbox.apply(&nulls(&["b"]));
    assert!(sandbox.snapshot("previous").contains("tainted"));
}

#[test]
fn a_required_backup_is_not_taken_under_a_bare_terraform_that_may_still_write() {
    let mut sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.set("TFSHIM_BACKUPS_REQUIRED", "true");
    let mut holder = sandbox.start_slow(sandbox.bare(APPLY));
    sandbox.tf("destroy -auto-approve -lock-timeout=5s").run().exits(1).says("another Terraform holds its lock");
    sandbox.write("go", "");
    holder.wait().ok();
    sandbox.tf("destroy -auto-approve").run().ok().silent();
}

#[test]
fn a_run_in_the_queue_keeps_no_checkpoint_of_the_work_ahead_of_it() {
    let later = r#"resource "null_resource" "later" {
      depends_on = [null_resource.slow]
      provisioner "local-exec" { command = "touch late; while [ -e late ]; do sleep 0.1; done" }
    }"#;
    let sandbox = Sandbox::project(TF_1_15, &format!("{SLOW}{later}"));
    // The holder has a home of its own, and its checkpoints show when the waiter would have made one.
    let as_holder = |mut command: std::process::Command| {
        command.env("TFSHIM_HOME", sandbox.root.join("holder"));
        command
    };
    let mut holder = sandbox.start_slow(as_holder(sandbox.tf(APPLY)));
    let mut waiter = sandbox.start(sandbox.tf(&format!("{APPLY} -lock-timeout=2m")));
    wait_until("it waits for the lock", || waiter.output().contains("Acquiring state lock"));
    sandbox.write("go", "");
    wait_until("the holder has a checkpoint of its last write", || {
        let newest = &as_holder(sandbox.tfshim("backup list --json")).run().json()[0];
        sandbox.exists("late") && newest["phase"] == "checkpoint" && newest["resources"].as_u64() >= Some(2)
    });
    assert!(sandbox.snapshots().iter().all(|snapshot| snapshot["phase"] != "checkpoint"));
    std::fs::remove_file(sandbox.project.join("late")).unwrap();
    holder.wait().ok();
    waiter.wait().ok().prints("No changes");
}

#[test]
fn an_interrupted_apply_that_showed_no_step_is_backed_up_afterwards() {
    let (sandbox, http) = on_http(TOFU, SLOW);
    let mut terminal = Terminal::start(sandbox.tf("apply -concise"));
    terminal.expect("Enter a value");
    terminal.send("yes\n");
    wait_until("the slow resource is being created", || sandbox.exists("started"));
    terminal.send("\x03");
    terminal.wait();
    assert!(http.state().contains("first") && sandbox.snapshot("latest").contains("first"));
}

/// Changing the host name needs a namespace, which macOS lacks.
#[cfg(target_os = "linux")]
#[test]
fn a_dead_run_is_still_known_after_the_host_name_has_changed() {
    let renamed = |sandbox: &Sandbox, line: &str| {
        let script = format!("hostname on-another-network && {line}");
        sandbox.command("unshare").args(["--user", "--map-root-user", "--uts", "bash", "-c", &script]).run()
    };
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + SLOW);
    sandbox.crash(APPLY);
    sandbox.write("terraform.tfstate", "");
    renamed(&sandbox, &format!("terraform {APPLY}")).exits(1).says("backup restore").never("Creating...");

    let (sandbox, _http) = on_http(TF_1_15, SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    renamed(&sandbox, "tfshim lock status").exits(3).prints("a live run on this machine");
    job.kill();
    renamed(&sandbox, "tfshim lock status").exits(3).prints("is stale");
}
