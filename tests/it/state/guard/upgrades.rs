//! What is said when the versions change.

use super::SERVER;
use super::drill::{applied, files};
use crate::state::on_http;
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_13, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

#[test]
fn an_upgrade_and_the_replacements_it_forces_are_named() {
    let (mut sandbox, _http) = on_http(TF_1_5, SERVER);
    sandbox.apply(&(nulls(&["tainted"]) + SERVER));
    sandbox.bare("taint null_resource.tainted").run().ok();
    sandbox.use_real(TF_1_15);
    sandbox.mirror_provider("null", "3.3.0");
    sandbox.bare("init -upgrade").run().ok();
    let changed = "Terraform 1.5.7 -> 1.15.5, hashicorp/null 3.2.4 -> 3.3.0";
    sandbox.tf("plan").run().ok().says(changed).says("null_resource.server (forced by triggers)");
    let planned = sandbox.tf("plan -out=saved").run().ok().says("replaces 1 resource");
    assert!(!planned.says("null_resource.server (forced by triggers)").stderr.contains("planted"));
    sandbox.tf("apply -auto-approve -target=null_resource.tainted").run().ok().says("a state that 1.5.7 last wrote");
    sandbox.tf("plan -out=saved").run().ok();
    sandbox.tf("apply saved").run().ok().says(changed).says("forced by triggers");
    sandbox.tf("plan -replace=null_resource.server -out=saved").run().ok().silent();
    sandbox.tf("apply saved").run().ok().silent();
}

#[test]
fn a_newer_terraform_is_warned_before_its_first_write_only() {
    let mut sandbox = Sandbox::project(TF_1_5, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    sandbox.use_real(TF_1_9);
    for line in ["plan", "workspace select -or-create default"] {
        sandbox.tf(line).run().ok().silent();
    }
    sandbox.tf("refresh").run().ok().says("Terraform 1.9.8 is about to write a state that 1.5.7 last wrote");
    sandbox.tf(APPLY).run().ok().silent();
}

#[test]
fn a_move_to_opentofu_gets_no_advice_to_pin_a_terraform_version() {
    let mut sandbox = Sandbox::new(TF_1_5);
    sandbox.apply("output \"o\" { value = 1 }");
    sandbox.use_real(TOFU);
    sandbox.apply("output \"o\" { value = 2 }").says("a state that 1.5.7 last wrote").never("tfshim pin");
}

#[test]
fn opentofu_s_exclude_is_no_whole_apply_and_enabled_false_is_a_removal_that_was_asked_for() {
    let mut sandbox = applied(TF_1_5, &(files(&["orders"]) + SERVER));
    sandbox.use_real(TOFU);
    sandbox.bare("init").run().ok();
    for line in ["plan -exclude=null_resource.server -out=saved", "apply saved"] {
        sandbox.tf(line).run().ok();
    }
    sandbox.tf(APPLY).run().ok().says("null_resource.server (forced by triggers)");

    std::fs::remove_file(sandbox.project.join("store/orders")).unwrap();
    sandbox.write("main.tf", files(&["orders"]).replace("}\n", "lifecycle { enabled = false }\n}\n") + SERVER);
    sandbox.tf("refresh").run().ok().silent();
    assert_eq!(sandbox.addresses(), ["null_resource.server"]);
}

#[test]
fn a_remote_state_that_leaves_0_13_is_said_to_have_no_way_back() {
    let (remote, _http) = on_http(TF_0_13, "");
    for (mut sandbox, is_remote) in [(remote, true), (Sandbox::project(TF_0_13, ""), false)] {
        sandbox.apply("output \"o\" { value = 1 }");
        sandbox.use_real(TF_1_5);
        sandbox.bare("init -reconfigure").run().ok();
        let said = sandbox.apply("output \"o\" { value = 2 }").says("a state that 0.13.7 last wrote").stderr;
        assert_eq!(said.contains("cannot give a remote state back to 0.13"), is_remote, "{said}");
        if is_remote {
            assert_shows("upgrades.md", &said);
        }
    }
}

#[test]
fn a_plan_without_changes_vouches_for_its_versions_where_only_others_apply() {
    let main = |round: u32| format!("resource \"null_resource\" \"a\" {{ triggers = {{ n = {round} }} }}");
    let (mut sandbox, _http) = on_http(TF_1_5, &main(1));
    sandbox.bare(APPLY).run().ok();
    sandbox.tf("plan").run().ok().silent();
    sandbox.use_real(TF_1_15);
    sandbox.bare("init -reconfigure").run().ok();
    sandbox.write("main.tf", main(2));
    sandbox.tf("plan").run().ok().says("1.5.7 -> 1.15.5").says("null_resource.a (forced by triggers)");

    sandbox.write("main.tf", main(1));
    sandbox.tf("plan -refresh=false").run().ok().says("versions changed");
    assert_shows("upgrades.md", &sandbox.tf("plan").run().ok().stderr);
    sandbox.write("main.tf", main(2));
    sandbox.tf("plan").run().ok().silent();
}
