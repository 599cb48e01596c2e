//! Configurations and variables that are not simply those of the state.

use serde_json::json;

use super::super::on_http;
use super::super::recover::slow_after;
use super::{ADOPT, kill, not_adopted};
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox, wait_until};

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

#[test]
fn a_replacement_with_the_id_of_its_predecessor_is_not_taken_for_saved() {
    let main = r#"resource "random_password" "db" { length = 12 }
        resource "random_id" "hash" {
          byte_length = 4
          keepers     = { of = sha1(random_password.db.result) }
        }
        resource "local_file" "tainted" {
          filename = "file"
          content  = "same"
        }
        "#;
    let (sandbox, http) = on_http(TF_1_15, &(main.to_owned() + &slow_after("")));
    sandbox.apply(main);
    sandbox.bare("taint local_file.tainted").run().ok();
    sandbox.write("main.tf", main.to_owned() + &slow_after("random_id.hash, local_file.tainted"));
    kill(&sandbox, "terraform apply -auto-approve -replace=random_password.db");
    http.held().lock = None;
    sandbox.tf("plan").run().ok();
    sandbox
        .tfshim("recover")
        .run()
        .exits(3)
        .prints("random_password.db")
        .prints("local_file.tainted")
        .never("Delete the one");

    let result = sandbox.tfshim(ADOPT).run().json();
    assert!(not_adopted(&result).contains(&"random_password.db"), "{result}");
    // The old password is not left to pass for the new one, and no old object is left to be destroyed.
    sandbox.tf("plan -no-color").run().ok().prints("random_password.db will be created").prints("0 to destroy");
}

#[test]
fn no_null_is_stored_that_ignore_changes_would_keep_for_good() {
    let main = r#"resource "terraform_data" "born" {
          input = timestamp()
          lifecycle { ignore_changes = [input] }
        }
        resource "null_resource" "user" { triggers = { born = terraform_data.born.output } }
        "#;
    let (sandbox, _http) = on_http(TF_1_15, &(main.to_owned() + &slow_after("null_resource.user")));
    kill(&sandbox, "terraform apply -auto-approve");
    assert_eq!(sandbox.tfshim(ADOPT).run().ok().json()["adopted"], json!([]));
}

#[test]
fn what_was_made_from_an_object_that_the_state_does_not_have_is_not_adopted() {
    let main = r#"resource "random_pet" "server" {}
        resource "null_resource" "configured" { triggers = { server = random_pet.server.id } }
        resource "null_resource" "unrelated" {}
        "#;
    let slow = slow_after("null_resource.configured, null_resource.unrelated");
    let (sandbox, http) = on_http(TF_1_15, &(main.to_owned() + &slow));
    kill(&sandbox, "terraform apply -auto-approve");
    http.held().lock = None;
    // A teammate makes a second server.
    sandbox.bare(&format!("{APPLY} -target=random_pet.server")).run().ok();
    assert_eq!(sandbox.tfshim(ADOPT).run().exits(3).json()["adopted"], json!(["null_resource.unrelated"]));
}

#[test]
fn a_project_that_plans_only_with_a_target_is_told_so() {
    let main = r#"variable "name" {}
        resource "random_pet" "first" {}
        resource "null_resource" "each" { for_each = toset([random_pet.first.id]) }
        "#;
    let (sandbox, _http) = on_http(TF_1_15, &(main.to_owned() + &slow_after("random_pet.first")));
    kill(&sandbox, "terraform apply -auto-approve -var name=x -target=null_resource.slow");
    let adopt = "recover --adopt --yes -- -var name=x";
    sandbox.tfshim(adopt).run().exits(1).says("Invalid for_each").says("-target=ADDRESS");
    sandbox.tfshim(&format!("{adopt} -target=null_resource.slow")).run().ok().prints("Adopted 1 resource");
}

#[test]
fn no_import_is_advised_that_must_fail() {
    let main = r#"variable "name" {}
        resource "tls_private_key" "slow" {
          count     = var.name == "new" ? 2 : 1
          algorithm = var.name == "new" ? "ED25519" : "ECDSA"
          lifecycle { create_before_destroy = true }
          provisioner "local-exec" { command = "while [ ${var.name} = new ] && [ -e main.tf ]; do sleep 0.1; done" }
        }
        "#;
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.mirror_provider("tls", "4.1.0");
    let _http = Http::start(&sandbox);
    sandbox.write("main.tf", main);
    sandbox.bare("init").run().ok();
    sandbox.tf(&format!("{APPLY} -var name=old")).run().ok();
    let mut job = sandbox.start(sandbox.tf(&format!("{APPLY} -var name=new")));
    wait_until("both are being provisioned", || job.output().matches("Provisioning with").count() == 2);
    job.kill();

    let ran = sandbox.tfshim("recover --adopt --yes -- -var name=new").run().exits(3);
    let ran = ran.prints("Look for a second, and delete it:\n  tls_private_key.slow[0]");
    let imports: Vec<&str> = ran.stdout.lines().filter(|line| line.contains("terraform import")).collect();
    assert!(matches!(imports[..], [one] if one.contains("-var name=VALUE 'tls_private_key.slow[1]'")), "{imports:?}");
}

fn kill_at_the_question(sandbox: &Sandbox) {
    let mut job = sandbox.start(sandbox.bash("mkfifo answer; exec terraform apply <> answer"));
    wait_until("it asks", || job.output().contains("Enter a value"));
    job.kill();
}
