//! Accidents that only show, or must not show, because of what ran before them.

use super::*;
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
        sandbox.tf("plan").run().says("this machine saw 3 resources").says("backup restore");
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
fn a_forgotten_workspace_select_is_named() {
    let sandbox = Sandbox::project(TF_1_15, BY_ENVIRONMENT);
    write_environments(&sandbox);
    for line in ["workspace new prod", "apply -auto-approve -var-file=prod.tfvars", "workspace select default"] {
        sandbox.tf(line).run().ok().silent();
    }
    Screen::of(&sandbox, "apply -var-file=prod.tfvars", "no").warns(&["prod.tfvars was last applied to", "/prod/"]);
}

#[test]
fn a_forgotten_var_file_is_named_until_an_apply_does_without_it() {
    let main = BY_ENVIRONMENT.replace("\"names\" {}", "\"names\" { default = [\"x\", \"y\", \"z\"] }");
    for (sandbox, _http) in everywhere(&main) {
        write_environments(&sandbox);
        sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
        Screen::of(&sandbox, "apply", "yes").warns(&["uses no -var-file", "prod.tfvars", "destroys or replaces 2"]);
        Screen::of(&sandbox, "plan", "").silent();
    }
}

#[test]
fn the_place_that_a_state_migrated_from_is_not_another_environment() {
    let sandbox = Sandbox::project(TF_1_15, BY_ENVIRONMENT);
    sandbox.skip_notice_of_copies();
    write_environments(&sandbox);
    declare(&sandbox, "local", "path = \"prod/terraform.tfstate\"");
    sandbox.bare("init").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
    let _http = Http::start(&sandbox);
    sandbox.tf("init -force-copy").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
}
