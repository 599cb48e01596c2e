//! Configurations and variables that are not simply those of the state.

use serde_json::json;

use super::super::on_http;
use super::super::recover::slow_after;
use super::{ADOPT, kill};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

#[test]
fn a_move_that_was_not_saved_still_destroys_nothing() {
    let main = |name: &str, count: u8| format!("resource \"terraform_data\" \"{name}\" {{ count = {count} }}\n");
    let (sandbox, _http) = on_http(TF_1_15, &(main("old", 2) + &slow_after("")));
    sandbox.write("main.tf", main("old", 2));
    sandbox.bare(APPLY).run().ok();
    let moved = "moved {\n from = terraform_data.old\n to = terraform_data.new\n}\n";
    sandbox.write("main.tf", main("new", 3) + moved + &slow_after("terraform_data.new"));
    kill(&sandbox, "terraform apply -auto-approve");

    assert_eq!(sandbox.tfshim(ADOPT).run().ok().never("warning").json()["adopted"], json!(["terraform_data.new[2]"]));
    sandbox.tf("plan").run().ok().prints("1 to add, 0 to change, 0 to destroy");
}

#[test]
fn the_run_whose_work_is_lost_gives_the_variables_and_a_later_edit_is_named() {
    let main = |version: u8| {
        let made = format!("resource \"terraform_data\" \"made\" {{ input = \"${{var.env}}-{version}\" }}\n");
        let other = "resource \"terraform_data\" \"other\" {}\nvariable \"env\" { default = \"dev\" }\n";
        made + other + &slow_after("terraform_data.made, terraform_data.other")
    };
    let (sandbox, http) = on_http(TF_1_15, &main(1));
    sandbox.tf("plan -var env=prod -out=saved").run().ok();
    kill(&sandbox, "terraform apply saved");
    http.held().lock = None;
    kill_at_the_question(&sandbox);
    http.held().lock = None;
    sandbox.tfshim(ADOPT).run().exits(1).says("-var env=VALUE");

    sandbox.write("main.tf", main(2));
    let ran = sandbox.tfshim("recover --adopt --yes -- -var env=prod -target=terraform_data.made").run().exits(3);
    let ran = ran.says("main.tf has changed since the killed apply").says("-replace=terraform_data.made");
    ran.prints("the targeted plan does not include it").never("delete them");
}

fn kill_at_the_question(sandbox: &Sandbox) {
    let mut job = sandbox.start(sandbox.bash("mkfifo answer; exec terraform apply <> answer"));
    crate::support::wait_until("it asks", || job.output().contains("Enter a value"));
    job.kill();
}
