//! The list stays true whatever happens between the kill and the recovery.

use serde_json::json;

use super::super::on_http;
use super::super::recover::{MADE, killed_on_http, list, slow_after, start_until_slow};
use super::{ADOPT, kill};
use crate::support::Run;
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, nulls};
use crate::support::wait_until;

#[test]
fn a_replacement_that_a_teammate_finishes_with_the_same_id_is_settled() {
    // Its ID is the hash of its content.
    let file = |name: &str| format!("resource \"local_file\" \"f\" {{\n filename = \"{name}\"\n content = \"x\"\n}}\n");
    let (sandbox, http) = on_http(TF_1_15, &file("old"));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", file("new"));
    sandbox.bash("mkfifo new").run().ok();
    let mut job = sandbox.start(sandbox.tf(APPLY));
    wait_until("the second half has begun", || job.output().contains("local_file.f: Creating..."));
    job.kill();
    http.held().lock = None;
    assert_eq!(list(&sandbox), json!({ "created": [], "in_flight": ["local_file.f"], "destroyed": ["local_file.f"] }));
    sandbox.tfshim("recover").run().exits(3).never("state rm");

    sandbox.bash("rm new").run().ok();
    sandbox.bare(APPLY).run().ok();
    sandbox.tfshim("recover --write").run().ok().prints("Nothing to recover");
}

#[test]
fn a_second_object_with_the_same_id_stays_listed_until_it_is_dismissed() {
    let same = "resource \"random_integer\" \"same\" {\n min = 7\n max = 7\n}\n";
    let (sandbox, http) = on_http(TF_1_15, &(same.to_owned() + &slow_after("random_integer.same")));
    kill(&sandbox, "terraform apply -auto-approve");
    http.held().lock = None;
    sandbox.tf(APPLY).run().ok();
    let result = sandbox.tfshim(ADOPT).run().exits(3).json();
    assert_eq!(result["created"], json!([{ "address": "random_integer.same", "id": "7" }]));
    assert_eq!((&result["in_flight"], &result["adopted"]), (&json!(["null_resource.slow"]), &json!([])));
    sandbox.tfshim("recover --forget").run().ok();
    sandbox.tfshim("recover --adopt").run().ok().prints("Nothing to recover");
}

#[test]
fn the_import_blocks_of_one_state_are_not_applied_to_another() {
    let (sandbox, _production, id) = killed_on_http(TF_1_15, "");
    sandbox.tfshim("recover --write").run().exits(3);
    let staging = Http::start(&sandbox);
    sandbox.bare("init -reconfigure").run().ok();
    sandbox.tf("plan").run().ok().says("tfshim-recover.tf was written for");
    sandbox.tf(APPLY).run().exits(1).says("It would import that state's resources into this one");
    assert!(!staging.state().contains(&id));
}

#[test]
fn import_blocks_that_fail_do_not_stand_in_the_way() {
    let (sandbox, http) = on_http(
        TF_1_15,
        &format!("{MADE}{}{}", nulls(&["no_import"]), slow_after("random_id.made, null_resource.no_import")),
    );
    kill(&sandbox, "terraform apply -auto-approve");
    http.held().lock = None;
    sandbox.tfshim("recover --write").run().exits(3);
    sandbox.tf("plan").run().exits(1).says("tfshim recover --adopt");
    sandbox.tfshim("recover --adopt").run().exits(1).says("nothing was changed");
    assert!(sandbox.exists("tfshim-recover.tf"));

    // One of the user's own is no obstacle either.
    let id = &list(&sandbox)["created"][1]["id"];
    sandbox.write("mine.tf", format!("import {{\n to = random_id.made\n id = {id}\n}}\n"));
    let result = sandbox.tfshim(ADOPT).run().ok().says("no longer needed").json();
    assert_eq!(result["adopted"], json!(["null_resource.no_import", "random_id.made"]));
    sandbox.tf("plan").run().ok().prints("Plan:").prints("1 to add, 0 to change").silent();
}

#[test]
fn a_provisioner_that_fails_while_the_backend_is_down_is_listed_and_what_terraform_left_is_restored() {
    let failing = slow_after("random_id.made").replace("done\"", "done; false\"");
    let (sandbox, http) = on_http(TF_1_15, &format!("{MADE}{failing}"));
    let mut job = start_until_slow(&sandbox, "terraform apply -auto-approve");
    http.held().fails = true;
    sandbox.write("go", "");
    job.wait().exits(1).says("(1 created, 1 in flight)");
    http.held().fails = false;
    http.held().lock = None;
    assert_eq!(list(&sandbox)["in_flight"], json!(["null_resource.slow"]));

    sandbox.tfshim("recover --adopt --yes").run().ok().prints("errored.tfstate");
    sandbox.tf("plan -no-color").run().ok().prints("null_resource.slow is tainted").prints("1 to add").silent();
}
