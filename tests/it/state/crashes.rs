//! Kills and full disks on local state.

use crate::support::manual::assert_shows;
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::{Run, Sandbox, wait_until};

/// A snapshot is listed a moment before it is described, so its phase is waited for too.
fn wait_for_checkpoint(sandbox: &Sandbox, resources: usize) {
    let is_it = |newest: &serde_json::Value| newest["resources"] == resources && newest["phase"] == "checkpoint";
    wait_until("a checkpoint is taken", || sandbox.snapshots().first().is_some_and(is_it));
}

fn killed_after_a_checkpoint() -> Sandbox {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    wait_for_checkpoint(&sandbox, 2);
    job.kill();
    sandbox.write("go", "");
    sandbox
}

#[test]
fn a_kill_that_empties_or_tears_the_state_is_refused_until_it_is_restored() {
    for remains in ["", "{\"version\": 4, \"resour"] {
        let sandbox = killed_after_a_checkpoint();
        // Where in a write the kill lands is chance; the stress test leaves it to that.
        sandbox.write("terraform.tfstate", remains);
        let checkpoint = sandbox.snapshots().remove(0);
        assert_eq!(checkpoint["phase"], "checkpoint");
        let restore = format!("backup restore {}", super::id(&checkpoint));
        sandbox.tf("plan").run().says("warning").says(&restore);
        let refused = sandbox.tf(APPLY).run().exits(1).says(&restore);
        assert_eq!((refused.stdout.as_str(), sandbox.read("terraform.tfstate").as_str()), ("", remains));
        assert!(!sandbox.snapshot("previous").contains("\"first\""));
        if remains.is_empty() {
            assert_shows("recovery.md", &refused.stderr);
        }

        sandbox.tfshim(&format!("{restore} --yes")).run().ok();
        sandbox.tf(APPLY).run().ok().prints("1 added").says("resources may exist that the state lacks");
        sandbox.tf(APPLY).run().ok().silent();
        let log = sandbox.tfshim("log").run().ok();
        assert_eq!(log.stdout.matches("unfinished").count(), 1, "{}", log.stdout);
    }
}

#[test]
fn the_refusal_can_be_turned_off() {
    let mut sandbox = killed_after_a_checkpoint();
    sandbox.write("terraform.tfstate", "");
    sandbox.set("TFSHIM_GUARD_MODE", "off");
    sandbox.tf(APPLY).run().ok().prints("3 added");
}

#[test]
fn an_apply_that_ends_leaves_no_checkpoint() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    wait_for_checkpoint(&sandbox, 1);
    sandbox.write("go", "");
    job.wait().ok().silent();
    assert_eq!(sandbox.snapshots().iter().map(|snapshot| snapshot["phase"].clone()).collect::<Vec<_>>(), ["after"]);
}

/// A small file system needs a mount namespace, which macOS lacks.
#[cfg_attr(not(target_os = "linux"), ignore = "needs unshare")]
#[test]
fn on_a_full_disk_there_is_one_warning_and_every_snapshot_stays_whole() {
    let mut sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    std::fs::create_dir(sandbox.root.join("small")).unwrap();
    sandbox.set("TFSHIM_HOME", sandbox.root.join("small/tfshim"));
    let script = r#"set -e
        mount -t tmpfs -o size=512k none ../small
        terraform apply -auto-approve >/dev/null
        cp terraform.tfstate first
        cat /dev/zero > ../small/filler 2>/dev/null || true
        for name in b c; do
          echo "resource \"null_resource\" \"$name\" {}" >> main.tf
          terraform apply -auto-approve >/dev/null 2>> said
        done
        tfshim backup show latest | cmp - first
        tfshim backup list --json
        rm ../small/filler
        terraform destroy -auto-approve >/dev/null 2>> said
        tfshim backup show previous | grep -q '"c"'"#;
    let ran =
        sandbox.command("unshare").args(["--user", "--map-root-user", "--mount", "bash", "-c", script]).run().ok();
    assert_eq!(ran.json().as_array().unwrap().len(), 1);
    let said = sandbox.read("said");
    assert!(said.lines().count() == 2 && said.lines().all(|line| line.contains("No space left")), "{said}");
}

#[test]
fn the_printed_restore_command_reaches_the_state_that_was_damaged() {
    for (apply, file) in [
        ("TF_WORKSPACE=prod terraform apply -auto-approve", "terraform.tfstate.d/prod/terraform.tfstate"),
        ("terraform apply -auto-approve -state='other state'", "other state"),
    ] {
        let sandbox = Sandbox::project(TF_1_15, &nulls(&["first"]));
        sandbox.bash(apply).run().ok();
        sandbox.write("main.tf", SLOW);
        sandbox.start_slow(sandbox.bash(apply)).kill();
        sandbox.write(file, "");
        let said = sandbox.bash(apply).run().exits(1).stderr;
        let restore = said.split_once("whole state with: ").unwrap().1.lines().next().unwrap();
        let id = restore.split_once("restore ").unwrap().1.split(' ').next().unwrap();
        sandbox.tfshim(&format!("backup restore {id} --yes")).run().exits(1).says("select that workspace");
        sandbox.bash(&format!("{restore} --yes")).run().ok();
        assert!(sandbox.read(file).contains("\"first\"") && !sandbox.exists("terraform.tfstate"));
    }
}

#[test]
fn a_snapshot_taken_on_request_during_an_apply_outlives_its_checkpoints() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    wait_for_checkpoint(&sandbox, 1);
    let id = sandbox.tfshim("backup create").run().ok().stdout;
    sandbox.write("go", "");
    job.wait().ok();
    assert!(!sandbox.snapshot(&id).contains("\"slow\""));
}

#[test]
fn previous_is_the_state_before_a_killed_run_until_another_command_changes_it() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["older"]));
    sandbox.apply(&nulls(&["older", "old"]));
    let before = sandbox.read("terraform.tfstate");
    sandbox.write("main.tf", nulls(&["older", "old"]) + SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    wait_for_checkpoint(&sandbox, 3);
    job.kill();
    sandbox.write("terraform.tfstate", sandbox.snapshot("latest"));

    for line in ["tfshim backup create", "terraform plan", "terraform plan"] {
        sandbox.bash(line).run().ok();
        assert_eq!(sandbox.snapshot("previous"), before, "after {line}");
    }
    assert!(sandbox.open_runs().is_empty());
    sandbox.tf("state rm null_resource.old").run().ok();
    assert!(sandbox.snapshot("previous").contains("\"first\""));
}

#[test]
fn an_emptied_state_is_refused_without_a_snapshot_too() {
    let mut sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.set("TFSHIM_BACKUPS_ENABLED", "false");
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + SLOW);
    sandbox.crash(APPLY);
    sandbox.write("terraform.tfstate", "");
    let said = sandbox.tf(APPLY).run().exits(1).says("there is no snapshot").stderr;
    sandbox.bash(said.split_once("copy with: ").unwrap().1.lines().next().unwrap()).run().ok();
    assert_eq!(sandbox.addresses(), ["null_resource.old"]);
    sandbox.tf(APPLY).run().ok();
}

#[test]
fn an_emptied_state_is_not_left_behind_by_a_migration() {
    let sandbox = killed_after_a_checkpoint();
    let died = sandbox.open_runs()[0].last_seen.try_into().unwrap();
    std::fs::File::create(sandbox.project.join("terraform.tfstate")).unwrap().set_modified(died).unwrap();
    sandbox.tf("init").run().ok();
    let http = crate::support::backends::Http::start(&sandbox);
    sandbox
        .tf("init -migrate-state -force-copy")
        .env("TFSHIM_BACKUPS_ENABLED", "false")
        .run()
        .exits(1)
        .says("is empty");
    let said = sandbox.tf("init -migrate-state -force-copy").run().exits(1).stderr;
    let restore = said.split_once("whole state with: ").unwrap().1.lines().next().unwrap();
    sandbox.bash(&format!("{restore} --yes")).run().ok();
    sandbox.tf("init -migrate-state -force-copy").run().ok();
    assert!(http.state().contains("\"old\""));
}

/// The state is whole and unchanged afterwards.
fn killed_at_the_prompt() -> Sandbox {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.apply(&nulls(&["a", "b"]));
    sandbox.write("main.tf", nulls(&["a", "b", "c"]));
    let mut job = sandbox.start(sandbox.bash("sleep 600 | terraform apply"));
    wait_until("it asks", || job.output().contains("Enter a value"));
    job.kill();
    sandbox
}

#[test]
fn a_source_that_a_migration_emptied_is_not_taken_for_the_work_of_an_earlier_crash() {
    for through_shim in [true, false] {
        let sandbox = killed_at_the_prompt();
        let _http = crate::support::backends::Http::start(&sandbox);
        if through_shim {
            sandbox.tf("init -force-copy").run().ok().says("did not finish");
        } else {
            sandbox.bare("init -force-copy").run().ok();
            let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
            std::fs::File::open(sandbox.project.join("terraform.tfstate")).unwrap().set_modified(later).unwrap();
        }
        assert_eq!(sandbox.read("terraform.tfstate"), "");
        sandbox.bash("terraform init -reconfigure && rm -r .terraform && terraform init").run().ok().silent();
    }
}

#[test]
fn a_killed_run_that_changed_nothing_leaves_previous_as_it_was() {
    let sandbox = killed_at_the_prompt();
    for line in ["true", "terraform plan"] {
        sandbox.bash(line).run().ok();
        assert!(!sandbox.snapshot("previous").contains("\"b\""), "after {line}");
    }
}
