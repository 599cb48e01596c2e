//! Data directories that the released binaries really wrote.

use serde_json::{Value, json};

use crate::support::ledger::{RELEASED_STORES, released_store};
use crate::support::{Run, Sandbox};

/// What that release printed about the same data.
fn said(store: &str, what: &str) -> String {
    std::fs::read_to_string(released_store(store).join(format!("said/{what}.json"))).unwrap()
}

#[track_caller]
fn assert_whole(sandbox: &Sandbox, store: &str) {
    let log = sandbox.tfshim("log --all --json").run().ok().json();
    let old_log: Value = said(store, "log").parse().unwrap();
    assert_eq!(log.as_array().unwrap().len(), old_log.as_array().unwrap().len(), "{store}: {log:#}");
    for (run, old) in log.as_array().unwrap().iter().zip(old_log.as_array().unwrap()) {
        for (field, value) in old.as_object().unwrap() {
            // Format 1 cut this list at a hundred, and it has been made whole from the snapshots.
            if field == "added" && old["added_count"] == 111 {
                assert_eq!(run["added"].as_array().unwrap().len(), 111);
            } else {
                assert_eq!(&run[field], value, "{store}: {field} of {}", old["id"]);
            }
        }
    }
    let ids = |list: Value| {
        let mut ids: Vec<String> = list.as_array().unwrap().iter().map(|it| it["id"].to_string()).collect();
        ids.sort();
        ids
    };
    assert_eq!(
        ids(sandbox.tfshim("backup list --all --json").run().ok().json()),
        ids(said(store, "snapshots").parse().unwrap())
    );
    assert_eq!(sandbox.snapshot("previous"), said(store, "previous"), "{store}");
    assert!(!sandbox.data().join("journal/v1").exists());
}

#[test]
fn all_that_a_release_stored_opens_whole() {
    for store in RELEASED_STORES {
        let (sandbox, http) = Sandbox::with_released_store(store);
        assert_whole(&sandbox, store);
        assert_eq!(sandbox.tfshim("config --json").run().ok().json()["settings"]["backups.keep_last"]["value"], 77);
        let touched = sandbox.tfshim("log 'terraform_data.many[99]' --json").run().ok().json();
        assert_eq!((touched.as_array().unwrap().len(), &touched[0]["touched"][0]["what"]), (1, &json!("added")));

        if store == "format-2" {
            let unsaved = sandbox.tfshim("recover --json").run().exits(3).json();
            assert_eq!(unsaved["in_flight"], json!(["terraform_data.slow"]));
            assert!(unsaved["created"].to_string().contains("terraform_data.first"));
        }
        let plan = sandbox.tf("plan -var-file=staging.tfvars").run().ok().says("did not finish");
        if store == "format-2" {
            plan.says("was last applied with prod.tfvars");
        }
        assert!(sandbox.open_runs().is_empty());

        // With the state gone the saved plan is risky, so that only its acceptance gets it as far as Terraform.
        sandbox.write("slow.tf", "resource \"terraform_data\" \"first\" {}");
        sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok();
        http.held().state.clear();
        let apply = || sandbox.tf("apply saved").env("TFSHIM_GUARD_MODE", "strict").run().exits(1);
        apply().says("Saved plan").never("guard accept");
        std::fs::remove_dir_all(sandbox.data().join("accepted-plans")).unwrap();
        apply().says("guard accept").never("Saved plan");
    }
}

#[test]
fn doctor_imports_nothing_and_does_not_take_a_killed_run_for_none() {
    for store in RELEASED_STORES {
        let (sandbox, _http) = Sandbox::with_released_store(store);
        let before = sandbox.stored_files();
        sandbox.tfshim("doctor").run().exits(3).prints("left a run that did not finish");
        let new: Vec<_> = sandbox.stored_files().into_iter().filter(|file| !before.contains(file)).collect();
        assert!(before.iter().all(|file| file.exists()) && new.is_empty(), "{store}: {new:?}");
    }
}

#[test]
fn a_log_that_cannot_be_opened_is_named_and_imported_once_it_can() {
    let (sandbox, _http) = Sandbox::with_released_store("format-2");
    let log = tfshim::fs::list(&sandbox.data().join("journal/v1"))[0].join("runs.jsonl");
    let kept = sandbox.root.join("kept");
    std::fs::rename(&log, &kept).unwrap();
    // Unlike a mode, this stops root too.
    std::os::unix::fs::symlink(&log, &log).unwrap();
    sandbox.tfshim("log --all").run().says("runs.jsonl").says("make it readable");
    std::fs::rename(&kept, &log).unwrap();
    assert_whole(&sandbox, "format-2");
}

/// Kills the process at its Nth rename, which is how the import takes each step outside the ledger.
#[cfg(target_os = "linux")]
const KILLER: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
int rename(const char *from, const char *to) {
    static int count;
    if (++count == atoi(getenv("KILL_AT"))) raise(SIGKILL);
    return ((int (*)(const char *, const char *))dlsym(RTLD_NEXT, "rename"))(from, to);
}
"#;

#[test]
#[cfg(target_os = "linux")]
fn an_import_that_is_killed_at_any_step_is_finished_by_the_next_command() {
    for store in RELEASED_STORES {
        let (sandbox, _http) = Sandbox::with_released_store(store);
        let killer = sandbox.shared_library(KILLER);
        sandbox.command("cp").arg("-Rp").arg(sandbox.data()).arg("../as-it-was").run().ok();
        let mut kills = 0;
        while !sandbox
            .tfshim("log")
            .env("LD_PRELOAD", &killer)
            .env("KILL_AT", (kills + 1).to_string())
            .run()
            .status
            .success()
        {
            kills += 1;
            assert_whole(&sandbox, store);
            std::fs::remove_dir_all(sandbox.data()).unwrap();
            sandbox.command("cp").args(["-Rp", "../as-it-was"]).arg(sandbox.data()).run().ok();
            assert!(kills < 50, "the command fails without a kill");
        }
        assert!(kills >= 5, "{store}: {kills}");
    }
}
