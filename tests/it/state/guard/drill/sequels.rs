//! Accidents that only show, or must not show, because of what ran before them.

use super::*;
use crate::support::Real;
use crate::support::backends::declare;
use crate::support::project::SLOW;

#[test]
fn a_state_that_is_lost_after_a_killed_apply_is_still_missed() {
    for (sandbox, http) in everywhere(&nulls(&["a", "b", "c"])) {
        sandbox.tf(APPLY).run().ok();
        sandbox.write("main.tf", nulls(&["a", "b", "c"]) + SLOW);
        sandbox.crash(APPLY);
        http.iter().for_each(|http| http.held().lock = None);
        lose_state(&sandbox, http.as_ref());
        sandbox.bash("echo no | terraform apply").run().says("this machine saw 3 resources").says("backup restore");
    }
}

#[test]
fn what_a_restored_snapshot_lacks_is_said_before_the_restore_and_after_it() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a", "b"]));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", nulls(&["a", "b", "theirs"]));
    sandbox.bare(APPLY).run().ok();
    Screen::of(&sandbox, "plan", "").silent();
    lose_state(&sandbox, Some(&http));
    let screen = declined(&sandbox);
    screen.warns(&["this machine saw 3 resources", "The last snapshot here has only 2"]);
    sandbox.bash(&format!("{} --yes", screen.command())).run().ok();
    declined(&sandbox).warns(&["creates 1 resource that this machine saw", "null_resource.theirs"]);
}

#[test]
fn a_declined_deletion_is_no_request_to_remove_it() {
    for (sandbox, _http) in everywhere(&nulls(&["a", "b", "c"])) {
        sandbox.tf(APPLY).run().ok();
        sandbox.write("main.tf", nulls(&["a", "b"]));
        declined(&sandbox).silent();
        sandbox.write("main.tf", nulls(&["a", "b", "c"]));
        sandbox.bare("state rm null_resource.c").run().ok();
        declined(&sandbox).warns(&["creates 1 resource that this machine saw", "null_resource.c"]);
    }
}

#[test]
fn a_forgotten_workspace_select_is_named_until_that_workspace_is_deleted() {
    let sandbox = Sandbox::project(TF_1_15, BY_ENVIRONMENT);
    write_environments(&sandbox);
    for line in ["workspace new prod", "apply -auto-approve -var-file=prod.tfvars", "workspace select default"] {
        sandbox.tf(line).run().ok().silent();
    }
    Screen::of(&sandbox, "apply -var-file=prod.tfvars", "no").warns(&["prod.tfvars was last applied to", "/prod/"]);
    sandbox.tf("workspace delete -force prod").run().ok();
    sandbox.tf("plan -var-file=prod.tfvars").run().ok().silent();
}

#[test]
fn values_that_come_another_way_get_no_word_and_leave_the_history_alone() {
    for (sandbox, _http) in everywhere(BY_ENVIRONMENT) {
        write_environments(&sandbox);
        sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
        sandbox.tf(APPLY).env("TF_VAR_names", r#"["web", "worker"]"#).run().ok().silent();
        sandbox.tf("init -migrate-state").run().ok();
        sandbox.tf("plan -var-file=staging.tfvars").run().ok().says("was last applied with prod.tfvars");
    }
}

#[test]
fn an_init_that_migrates_nothing_forgets_no_workspace_s_variables() {
    let sandbox = Sandbox::with_providers(TF_0_13);
    declare(&sandbox, "local", "");
    sandbox.write("main.tf", BY_ENVIRONMENT);
    write_environments(&sandbox);
    for line in ["init", "workspace new blue", "apply -auto-approve -var-file=prod.tfvars", "init"] {
        sandbox.tf(line).run().ok();
    }
    sandbox.tf("plan -var-file=staging.tfvars").run().ok().says("was last applied with prod.tfvars");
}

#[test]
fn the_place_that_a_state_migrated_from_is_not_another_environment() {
    let sandbox = Sandbox::project(TF_1_15, BY_ENVIRONMENT);
    write_environments(&sandbox);
    declare(&sandbox, "local", "path = \"prod/terraform.tfstate\"");
    sandbox.bare("init").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
    let _http = Http::start(&sandbox);
    sandbox.tf("init -force-copy").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
}

fn with_prod_in_state_one(real: Real) -> Sandbox {
    let sandbox = Sandbox::project(real, BY_ENVIRONMENT);
    write_environments(&sandbox);
    declare(&sandbox, "local", "");
    sandbox.tf("init -backend-config=path=one.tfstate").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok();
    sandbox
}

#[test]
fn a_migration_that_was_declined_forgets_no_variables() {
    let sandbox = with_prod_in_state_one(TF_1_15);
    sandbox.bash("echo no | terraform init -migrate-state -backend-config=path=two.tfstate").run().ok();
    sandbox.tf("init -reconfigure -backend-config=path=one.tfstate").run().ok();
    sandbox.tf("plan -var-file=staging.tfvars").run().ok().says("was last applied with prod.tfvars");
}

#[test]
fn a_migration_into_an_encrypted_state_is_told_from_one_that_was_declined() {
    let sandbox = with_prod_in_state_one(TOFU);
    let remembers = || !sandbox.applied_var_files().is_empty();
    assert!(remembers());
    let encryption = r#"terraform {
      encryption {
        key_provider "pbkdf2" "key" { passphrase = "sixteen letters or more" }
        method "aes_gcm" "new" { keys = key_provider.pbkdf2.key }
        method "unencrypted" "old" {}
        state {
          method = method.aes_gcm.new
          fallback { method = method.unencrypted.old }
        }
      }
    }"#;
    sandbox.write("encryption.tf", encryption);
    sandbox.bare("init -reconfigure -backend-config=path=two.tfstate").run().ok();
    sandbox.bare("apply -auto-approve -var-file=staging.tfvars").run().ok();
    assert!(sandbox.read("two.tfstate").contains("encrypted_data"));
    let back = || drop(sandbox.bare("init -reconfigure -backend-config=path=one.tfstate").run().ok());
    back();
    sandbox.bash("echo no | tofu init -migrate-state -backend-config=path=two.tfstate").run().ok();
    assert!(remembers());
    back();
    sandbox.tf("init -force-copy -backend-config=path=two.tfstate").run().ok();
    assert!(!remembers());
}
