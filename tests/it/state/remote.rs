//! Snapshots of remote state, and migrations.

use super::{id, on_http};
use crate::support::backends::{Http, declare};
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

#[test]
fn a_run_adds_two_pulls_and_no_lock_and_pulls_need_only_the_backend() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let (mut sandbox, http) = on_http(real, &nulls(&["a"]));
        sandbox.set("TF_CLI_ARGS", "-input=false");
        sandbox.tf(APPLY).run().ok().silent();
        let cost = |mut command: std::process::Command| {
            let before = {
                let held = http.held();
                (held.reads, held.lock_requests)
            };
            command.run().ok().silent();
            let held = http.held();
            (held.reads - before.0, held.lock_requests - before.1)
        };
        let mut pull = sandbox.bare("state pull");
        pull.env_remove("TF_CLI_ARGS");
        let (bare, pull) = (cost(sandbox.bare(APPLY)), cost(pull));
        assert_eq!(cost(sandbox.tf(APPLY)), (bare.0 + 2 * pull.0, bare.1), "{real:?}");
        assert_eq!(cost(sandbox.tf("plan")), cost(sandbox.bare("plan")), "{real:?}");

        sandbox.write("main.tf", "module \"missing\" { source = \"./nowhere\" }\nsyntax error");
        // Only OpenTofu might have an encryption block in a file that cannot be parsed.
        sandbox.write("other.tf", if real == TOFU { "" } else { "broken encryption" });
        sandbox.tfshim("backup purge --yes").run().ok();
        sandbox.tfshim("backup create").run().ok();
        assert!(sandbox.snapshot("latest").contains("null_resource"));
    }
}

#[test]
fn clones_share_a_history_and_new_credentials_do_not_split_it() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let address = |secret: &str| {
        format!(
            "address = \"{}/state?env=prod&token={secret}\"",
            http.server.url().replace("//", &format!("//me:{secret}@"))
        )
    };
    declare(&sandbox, "http", &address("old"));
    sandbox.bare("init -reconfigure").run().ok();
    sandbox.apply(&nulls(&["a"]));
    declare(&sandbox, "http", &(address("new") + "\npassword = \"other\""));
    sandbox.bash("mkdir -p ../clone/project; cp *.tf ../clone/project").run().ok();
    sandbox.tfshim("-C ../clone/project backup list").run().exits(1).says("is not initialised");
    sandbox.bare("-chdir=../clone/project init").run().ok();
    sandbox.tf("-chdir=../clone/project destroy -auto-approve").run().ok().silent();
    assert_eq!(sandbox.snapshots().len(), 2);

    declare(&sandbox, "http", &address("new").replace("prod", "test"));
    sandbox.bare("init -reconfigure").run().ok();
    assert!(sandbox.snapshots().is_empty());
}

#[test]
fn a_migration_loses_neither_its_source_nor_what_it_replaces() {
    for real in [TF_0_13, TF_1_15] {
        let (sandbox, first) = on_http(real, &nulls(&["a"]));
        sandbox.write("main.tf", nulls(&["overwritten"]));
        sandbox.bare(APPLY).run().ok();
        sandbox.bash("rm -r backend.tf .terraform").run().ok();
        sandbox.write("main.tf", nulls(&["local"]));
        for line in ["init", APPLY] {
            sandbox.bare(line).run().ok();
        }

        first.declare(&sandbox, "");
        sandbox.tf("init -force-copy").run().ok();
        assert!(
            sandbox.snapshot("previous").contains("overwritten") && sandbox.snapshot("latest").contains("\"local\"")
        );
        let all = sandbox.tfshim("backup list --all --json").run().json();
        let source =
            all.as_array().unwrap().iter().find(|snapshot| snapshot["state"].as_str().unwrap().ends_with(".tfstate"));
        assert!(sandbox.snapshot(id(source.unwrap())).contains("\"local\""));

        // From one remote to another, named only on the command line.
        let second = Http::start(&sandbox);
        second.held().state = first.state().replace("\"local\"", "\"second\"").into_bytes();
        declare(&sandbox, "http", "");
        sandbox.write("b.hcl", format!("address = \"{}/state\"", second.server.url()));
        sandbox.tf("init -force-copy -backend-config=b.hcl").run().ok();
        assert!(sandbox.snapshot("previous").contains("\"second\"") && second.state().contains("\"local\""));
    }
}

#[test]
fn a_destination_declared_in_json_is_backed_up_before_a_migration() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["local"]));
    sandbox.bare(APPLY).run().ok();
    let http = Http::start(&sandbox);
    http.held().state = sandbox.read("terraform.tfstate").replace("\"local\"", "\"overwritten\"").into_bytes();
    std::fs::remove_file(sandbox.project.join("backend.tf")).unwrap();
    let settings =
        format!(r#"{{"address": "{}/state", "retry_max": 0, "skip_cert_verification": false}}"#, http.server.url());
    sandbox.write(
        "backend.tf.json",
        format!(
            r#"{{"terraform": [{{"backend": {{"http": {settings}}}}}], "terraform": {{"required_version": ">= 1"}}}}"#
        ),
    );
    sandbox.tf("init -force-copy").run().ok();
    assert!(sandbox.snapshot("previous").contains("overwritten") && http.state().contains("\"local\""));
}

#[test]
fn an_init_that_cannot_migrate_pulls_nothing() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    sandbox.tf("init").run().ok();
    assert!(sandbox.snapshots().is_empty() && http.state().contains("null_resource"));
}

#[test]
fn a_backend_that_does_not_answer_does_not_hang_the_run() {
    let (mut sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.set("TFSHIM_HELPER_TIMEOUT", "1");
    http.held().stalls = true;
    let mut job = sandbox.start(sandbox.tf(APPLY));
    crate::support::wait_until("the pull is given up", || job.output().contains("gave no answer within 1 seconds"));
    http.held().stalls = false;
    job.wait().ok().prints("1 added");
}

#[test]
fn errored_tfstate_is_archived_and_pointed_out_until_it_is_dealt_with() {
    for fix in ["restore", "push", "delete"] {
        let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
        sandbox.apply(&nulls(&["a"]));
        http.held().refuses_writes = true;
        sandbox.write("main.tf", nulls(&["a", "unsaved"]));
        sandbox.tf(APPLY).run().exits(1).says("errored.tfstate holds changes").says("archived as");
        http.held().refuses_writes = false;
        let archive = sandbox.snapshots().remove(0);
        assert_eq!(
            (sandbox.snapshot(id(&archive)), &archive["phase"]),
            (sandbox.read("errored.tfstate"), &"errored".into())
        );
        for _ in 0..2 {
            assert_eq!(
                sandbox.tf("plan").run().ok().stderr.matches(&format!("backup restore {}", id(&archive))).count(),
                1
            );
        }
        match fix {
            "restore" => sandbox.tfshim(&format!("backup restore --yes {}", id(&archive))).run().ok(),
            "push" => sandbox.tf("state push errored.tfstate").run().ok().silent(),
            _ => {
                sandbox
                    .bash("rm errored.tfstate; terraform plan")
                    .run()
                    .ok()
                    .says("null_resource.unsaved  (created as");
                sandbox.tfshim("recover --forget").run().ok()
            }
        };
        sandbox.tf("plan -detailed-exitcode").run().exits(if fix == "delete" { 2 } else { 0 }).silent();
    }
}

#[test]
fn a_saved_plan_is_backed_up_at_the_backend_that_it_was_made_for() {
    for real in [TF_0_13, TF_1_15, TOFU] {
        let (sandbox, dev) = on_http(real, &nulls(&["dev"]));
        for line in [APPLY, "plan -destroy -out=saved"] {
            sandbox.bare(line).run().ok();
        }
        let _prod = Http::start(&sandbox);
        sandbox.bare("init -reconfigure").run().ok();
        sandbox.tf("apply saved").run().ok();
        let all = sandbox.tfshim("backup list --all --json").run().json();
        assert!(all[0]["state"].as_str().unwrap().contains(&dev.server.url()));
        assert_eq!((&all[1]["resources"], &all[0]["resources"]), (&1.into(), &0.into()), "{real:?}");
    }
}

#[test]
fn a_pull_that_is_not_a_state_is_a_failed_backup() {
    let (sandbox, _http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    sandbox.script("../real/terraform", &format!("echo banner; exec {} \"$@\"", TF_1_15.path().display()));
    sandbox.tf(APPLY).run().ok().says("no backup of");
    sandbox.tf(APPLY).env("TFSHIM_BACKUPS_REQUIRED", "1").run().exits(1).says("not a whole state");
}

#[test]
fn a_linked_local_state_is_backed_up_before_it_is_migrated() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    sandbox.bash("mv terraform.tfstate ../kept; ln -s ../kept terraform.tfstate").run().ok();
    let _http = Http::start(&sandbox);
    sandbox.tf("init -force-copy").run().ok();
    sandbox.tfshim("backup show latest --state ../kept").run().ok().prints("null_resource");
}

#[test]
fn another_workspace_s_errored_tfstate_is_not_offered_for_this_one() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.write("errored.tfstate", sandbox.read("terraform.tfstate").replace("\"a\"", "\"b\""));
    sandbox.tf("plan").run().ok().says("backup restore");
    sandbox.tf("workspace new staging").run().ok().silent();
    sandbox.tf("plan").run().ok().says("another state than this one").never("backup restore");
    assert!(sandbox.snapshots().is_empty());
}

#[test]
fn after_queued_applies_previous_undoes_only_the_last() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.write("main.tf", nulls(&["a", "b", "c", "d", "e", "f", "g"]));
    http.lock_as("teammate@desk");
    // Each is let in by hand, once all have taken their first snapshot.
    let mut jobs = ["b", "c", "d", "e", "f", "g"].map(|name| {
        let asked = http.held().lock_requests;
        let mut job = sandbox.start(sandbox.tf(&format!("{APPLY} -lock-timeout=5m -target=null_resource.{name}")));
        crate::support::wait_until("it has asked for the lock", || http.held().lock_requests > asked);
        let terraform = job.members().into_iter().find(|(_, line)| line.contains("real/terraform")).unwrap().0;
        nix::sys::signal::kill(terraform, nix::sys::signal::SIGSTOP).unwrap();
        assert!(job.child.try_wait().unwrap().is_none());
        job
    });
    http.held().lock = None;
    for job in &mut jobs {
        job.signal_group(nix::sys::signal::SIGCONT);
        job.wait().ok().prints("1 added");
    }
    let log = sandbox.tfshim("log --json").run().ok().json();
    assert_eq!(log[0]["added"], serde_json::json!(["null_resource.g"]));
    assert_eq!(log[0]["before"], log[1]["after"]);
    sandbox.tfshim("backup restore previous --yes").run().ok();
    assert_eq!(sandbox.addresses(), ["a", "b", "c", "d", "e", "f"].map(|name| format!("null_resource.{name}")));
}

#[test]
fn a_state_that_reads_as_missing_after_a_run_is_not_logged_as_removed() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    http.held().hides_what_is_written = true;
    sandbox.apply(&nulls(&["a", "b"])).says("reads as missing now").never("left the state");
    assert_eq!(sandbox.tfshim("log --json").run().ok().json()[0]["removed_count"], 0);
    assert!(sandbox.snapshot("previous").contains("null_resource"));
}
