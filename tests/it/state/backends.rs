//! History and locks on real servers, with really killed applies.

use std::sync::atomic::Ordering;

use super::lock_status;
use crate::support::backends::{self, Azure};
use crate::support::parts::{self, TF_1_3, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::{Run, Sandbox};

/// Ends in the workspace `dev`.
fn snapshots_and_restore_work(sandbox: &Sandbox) {
    sandbox.write("main.tf", nulls(&["a", "b"]));
    sandbox.tf("init").run().ok();
    sandbox.tfshim("backup create").env("TF_WORKSPACE", "typo").run().exits(1).says("does not exist yet");
    sandbox.tfshim("lock status").env("TF_WORKSPACE", "typo").run().ok().prints("does not exist");
    sandbox.bare("workspace list").run().ok().never("typo");

    sandbox.tf("workspace new dev").run().ok();
    sandbox.tf(APPLY).env("TFSHIM_LOG", "debug").run().ok().says("pulling").never("does not serve");
    sandbox.tf("state rm null_resource.b").run().ok().silent();
    sandbox.tfshim("backup restore previous --yes").run().ok().prints("+ null_resource.b");
    assert_eq!(sandbox.addresses(), ["null_resource.a", "null_resource.b"]);
    sandbox.write("main.tf", SLOW);
}

fn a_killed_apply_s_lock_is_stale_and_breaks(sandbox: &Sandbox) {
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    assert!(lock_status(sandbox, "held")["holder"]["pid"].is_u64());
    job.kill();
    sandbox.tf("plan").run().exits(1).says("is stale").says("tfshim lock break");
    sandbox.tfshim("lock break --yes").run().ok().prints("is broken");
    sandbox.tf("plan").run().ok().says("null_resource.slow  (was in flight");
    sandbox.tfshim("recover --forget").run().ok();
}

#[test]
fn s3_with_a_lock_file() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let _server = backends::s3(&sandbox, "use_lockfile = true");
    snapshots_and_restore_work(&sandbox);
    a_killed_apply_s_lock_is_stale_and_breaks(&sandbox);

    sandbox.bare("workspace select default").run().ok();
    sandbox.tfshim("backup purge --all --yes").run().ok();
    sandbox.tf("workspace delete -force dev").run().ok();
    sandbox.tf("workspace new dev").run().ok();
    sandbox.tfshim("backup list").run().ok().prints("before workspace delete");
    let deleted = sandbox.snapshots().pop().unwrap();
    sandbox.tfshim(&format!("backup restore --yes {}", super::id(&deleted))).run().ok();
    assert!(!sandbox.addresses().is_empty());
}

#[test]
fn s3_with_dynamodb() {
    for real in [TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        let _server = backends::s3(&sandbox, "dynamodb_table = \"locks\"");
        snapshots_and_restore_work(&sandbox);
        a_killed_apply_s_lock_is_stale_and_breaks(&sandbox);
    }
}

#[test]
fn pg() {
    for real in [TF_1_3, TF_1_15] {
        let sandbox = Sandbox::with_providers(real);
        let _server = backends::pg(&sandbox);
        snapshots_and_restore_work(&sandbox);

        // A holder that this machine has no record of, as a teammate's would be.
        let teammate = Sandbox::with_providers(real);
        teammate.write("backend.tf", sandbox.read("backend.tf").replace("127.0.0.1", "localhost"));
        teammate.write("main.tf", SLOW);
        for line in ["init", "workspace select dev"] {
            teammate.bare(line).run().ok();
        }
        let mut job = teammate.start_slow(teammate.bare(APPLY));
        sandbox.tf("plan").run().exits(1).says("held by an unknown holder").says("your own identity");
        assert!(lock_status(&sandbox, "held")["holder"]["who"].is_null());
        sandbox.tfshim("lock break --id unknown").run().exits(1).says("force-unlock does nothing").never("pg-password");
        job.kill();

        crate::support::wait_until("the session has ended", || sandbox.tfshim("lock status").run().status.success());
        sandbox.crash(APPLY);
        sandbox.tf("plan -lock-timeout=1m").run().ok().says("resources may exist that the state lacks");
        lock_status(&sandbox, "free");
    }
}

#[test]
fn consul() {
    for real in [TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        let _server = backends::consul(&sandbox);
        snapshots_and_restore_work(&sandbox);

        // Terraform's own pull of a named workspace needs the lock.
        let _job = sandbox.start_slow(sandbox.bare(APPLY));
        sandbox.bare("state pull").run().exits(1).says("lock");
        sandbox.tfshim("backup create").run().ok();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn kubernetes() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let _cluster = backends::Kubernetes::start(&sandbox, &["only"]);
    snapshots_and_restore_work(&sandbox);
    a_killed_apply_s_lock_is_stale_and_breaks(&sandbox);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only on Linux can Go be told to trust a private authority")]
fn azurerm() {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let azure = Azure::start(&mut sandbox);
    snapshots_and_restore_work(&sandbox);
    a_killed_apply_s_lock_is_stale_and_breaks(&sandbox);

    // A lease without Terraform's metadata, as a kill between the two leaves it.
    let blob = "--container-name states --blob-name app.tfstateenv:dev";
    Azure::az(&sandbox, &format!("storage blob lease acquire {blob} --lease-duration -1")).run().ok();
    let ran = sandbox.tf("plan -no-color").run().exits(1).says("state blob is already locked").says("was empty");
    ran.says("no lock metadata").says("tfshim lock break --id=unknown");
    sandbox.tfshim("lock break --yes").run().exits(1).says("--yes covers only");
    let by_hand = sandbox.tfshim("lock break --id=unknown").run().exits(1).never(Azure::KEY);
    by_hand.says(&format!("az storage blob lease break --account-name acct {blob}\n"));

    sandbox.script("../real/az", &format!("echo \"$@\" >> az.log; exec {} \"$@\"", parts::tool("az").display()));
    sandbox.tfshim("lock break --id=unknown").run().ok().prints("is broken");
    assert_eq!(sandbox.read("az.log"), format!("storage blob lease break --account-name acct {blob}\n"));
    sandbox.tf("plan").run().ok().silent();

    // Terraform's own read puts an empty state in place of a deleted one, and the restore must get past that.
    sandbox.tf("workspace select default").run().ok();
    sandbox.apply(&nulls(&["a"]));
    Azure::az(&sandbox, "storage blob delete --container-name states --name app.tfstate").run().ok();
    sandbox.tfshim("backup restore latest --yes").run().ok().prints("+ null_resource.a");
    assert_eq!(sandbox.addresses(), ["null_resource.a"]);

    azure.claims_locked.store(true, Ordering::SeqCst);
    sandbox.tfshim("lock break --id=unknown").run().exits(1).says("hierarchical namespace").says("init -reconfigure");
}
