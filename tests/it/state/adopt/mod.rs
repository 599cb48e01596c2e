//! `tfshim recover --adopt`.

mod aws;
mod changes;
mod list;
mod safety;

use serde_json::{Value, json};

use super::on_http;
use super::recover::{MADE, killed_on_http, list, printed_id, slow_after, start_until_slow};
use crate::support::backends::{Http, declare};
use crate::support::manual::assert_shows;
use crate::support::parts::{self, TF_0_13, TF_1_15, TOFU};
use crate::support::project::{APPLY, layers, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

const ADOPT: &str = "recover --adopt --yes --json";

/// Each is adopted in another way, or cannot be.
const KINDS: &str = r#"
resource "random_pet" "only_an_id" {}
resource "random_id" "imported" { byte_length = 12 }
resource "random_string" "with_settings" {
  length  = 9
  special = false
}
resource "random_password" "lost" { length = 16 }
module "inner" {
  source   = "./inner"
  for_each = toset(["a \"b\""])
  name     = "${random_id.imported.hex}-${random_pet.only_an_id.id}-${random_string.with_settings.result}"
}
resource "null_resource" "of_the_password" { triggers = { hash = sha1(random_password.lost.result) } }
"#;
const INNER: &str = r#"
variable "name" {}
resource "null_resource" "named" {
  count    = 1
  triggers = { name = var.name }
}
"#;

/// Kills an apply once `null_resource.slow` is being provisioned, and returns what it printed.
fn kill(sandbox: &Sandbox, line: &str) -> String {
    let _ = std::fs::remove_file(sandbox.project.join("go"));
    let mut job = start_until_slow(sandbox, line);
    job.kill();
    sandbox.write("go", "");
    job.output()
}

fn not_adopted(result: &Value) -> Vec<&str> {
    result["not_adopted"].as_array().unwrap().iter().map(|left| left["address"].as_str().unwrap()).collect()
}

#[cfg_attr(all(target_os = "macos", target_arch = "aarch64"), ignore = "0.13 has no build for Apple silicon")]
#[test]
fn an_empty_state_gets_what_can_be_read_back_and_no_nulls() {
    for real in [TF_0_13, TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        let http = Http::start(&sandbox);
        sandbox.write("main.tf", KINDS.to_owned() + &slow_after("module.inner, null_resource.of_the_password"));
        sandbox.write("inner/main.tf", INNER);
        sandbox.bare("init").run().ok();
        let screen = kill(&sandbox, &format!("{} {APPLY}", real.name));
        http.held().lock = None;

        let result = sandbox.tfshim(ADOPT).run().ok().says("plan 2: ").json();
        let inner = r#"module.inner["a \"b\""].null_resource.named[0]"#;
        let adopted = [inner, "random_id.imported", "random_pet.only_an_id", "random_string.with_settings"];
        assert_eq!(result["adopted"], json!(adopted), "{real:?}");
        assert_eq!(
            not_adopted(&result),
            ["null_resource.of_the_password", "null_resource.slow", "random_password.lost"]
        );
        assert!(!http.state().contains("random_password"));

        sandbox.tf(APPLY).run().ok().prints("3 added, 0 changed, 0 destroyed").silent();
        assert!(adopted.iter().all(|address| http.state().contains(&printed_id(&screen, address))));
        sandbox.tfshim("recover").run().ok().prints("Nothing to recover");
    }
}

#[test]
fn a_refresh_that_does_nothing_is_found_out_also_where_its_nulls_break_the_plan() {
    let main = r#"
        resource "tls_private_key" "unused" { algorithm = "ED25519" }
        resource "tls_private_key" "used" { algorithm = "ED25519" }
        resource "null_resource" "beside" {}
        output "key" { value = "key: ${tls_private_key.used.public_key_openssh}" }
    "#;
    let sandbox = Sandbox::with_providers(TF_1_15);
    sandbox.mirror_provider("tls", "4.1.0");
    let http = Http::start(&sandbox);
    sandbox.write(
        "main.tf",
        main.to_owned() + &slow_after("tls_private_key.unused, tls_private_key.used, null_resource.beside"),
    );
    sandbox.bare("init").run().ok();
    kill(&sandbox, "terraform apply -auto-approve");

    let ran = sandbox.tfshim("recover --adopt --yes").run().exits(3).prints("Adopted 1 resource");
    let ran = ran.prints("tls_private_key.used  ").prints("These cannot be imported").never("terraform import");
    ran.prints("can neither read it back nor import it").prints("a plan fails with it in the state");
    assert!(http.state().contains("beside") && !http.state().contains("tls_private_key"));
}

#[test]
fn one_question_covers_the_lock_and_the_write_and_a_restore_undoes_it() {
    let (sandbox, http) = on_http(TF_1_15, &(MADE.to_owned() + &slow_after("random_id.made")));
    let id = printed_id(&kill(&sandbox, "terraform apply -auto-approve"), "random_id.made");
    sandbox.tf("plan").run().exits(1).says("tfshim recover --adopt");

    let mut terminal = Terminal::start(sandbox.tfshim("recover --adopt"));
    for text in [&format!("random_id.made  {id}"), "1 to add", "To be broken first", "Write the state?"] {
        terminal.expect(text);
    }
    terminal.send("no\n");
    terminal.wait();
    assert!(http.is_locked() && http.state().is_empty());

    let ran = sandbox.bash("echo yes | tfshim recover --adopt 2>&1").run().ok();
    assert_shows("recovery.md", &ran.stdout.replace("go on: \n", "go on: yes\n"));
    assert!(!http.is_locked() && http.state().contains(&id));
    let run = &sandbox.tfshim("log --json").run().ok().json()[0];
    assert_eq!((&run["command"], &run["added"]), (&json!("recover --adopt"), &json!(["random_id.made"])));
    sandbox.tf("plan").run().ok().prints("1 to add").silent();

    sandbox.tfshim("backup restore previous --yes").run().ok().says("tfshim recover --adopt");
    assert!(!http.state().contains(&id));
    assert_eq!(list(&sandbox)["created"], json!([{ "address": "random_id.made", "id": id }]));
}

#[test]
fn it_plans_with_the_variables_of_the_killed_run_and_asks_for_those_that_it_cannot_have() {
    let main = r#"
        variable "from_file" {}
        variable "typed" { default = "wrong" }
        resource "terraform_data" "a" { input = [var.from_file, sensitive(var.typed)] }
        resource "terraform_data" "b" { triggers_replace = terraform_data.a.output[0] }
    "#;
    let (sandbox, http) = on_http(TF_1_15, &(main.to_owned() + &slow_after("terraform_data.b")));
    // The backend's settings are given to `init`, as Terragrunt gives them.
    declare(&sandbox, "http", "");
    let settings = ["address", "lock_address", "unlock_address"]
        .map(|name| format!("-backend-config={name}={}/state", http.server.url()));
    sandbox.bare("init -reconfigure").args(settings).run().ok();
    sandbox.write("prod.tfvars", "from_file = \"prod\"");
    let variables = "-var-file=prod.tfvars -var typed=hunter2";
    sandbox.tf(&format!("plan -out=saved {variables}")).run().ok();
    kill(&sandbox, "terraform apply saved");

    sandbox.tfshim(ADOPT).run().exits(1).says("tfshim recover --adopt -- -var typed=VALUE");
    sandbox.tfshim(&format!("{ADOPT} -- -destroy")).run().exits(1).says("-destroy cannot be given");
    assert!(http.is_locked() && http.state().is_empty());
    let piped = format!("tfshim {ADOPT} -- -var-file=<(echo 'typed = \"hunter2\"')");
    let result = sandbox.bash(&piped).run().ok().never("hunter2").json();
    assert_eq!(result["adopted"], json!(["terraform_data.a", "terraform_data.b"]));
    sandbox.tf(&format!("plan {variables}")).run().ok().prints("1 to add, 0 to change, 0 to destroy");
}

#[test]
fn replacements_and_deletions_are_finished_and_what_has_lost_its_block_is_listed() {
    let main = |version: u8| {
        format!(
            r#"resource "null_resource" "destroyed_first" {{ triggers = {{ v = "{version}${{terraform.workspace}}" }} }}
            resource "null_resource" "created_first" {{
              triggers = {{ v = {version} }}
              lifecycle {{ create_before_destroy = true }}
            }}
            "#
        )
    };
    // OpenTofu does not save a local state at each step.
    let sandbox = Sandbox::project(TOFU, &(main(1) + &nulls(&["gone"])));
    sandbox.bare("workspace new blue").run().ok();
    let old = printed_id(&sandbox.tf(APPLY).run().ok().stdout, "null_resource.created_first");
    // The old object goes only after all that depends on the new one.
    let slow = slow_after("null_resource.destroyed_first, null_resource.created_first, null_resource.dropped");
    sandbox.write("main.tf", main(2) + &nulls(&["dropped"]) + &slow);
    let mut job = start_until_slow(&sandbox, "tofu apply -auto-approve");
    wait_until("the deletion is done", || job.output().contains("null_resource.gone: Destruction complete"));
    job.kill();
    sandbox.write("main.tf", main(2));

    let result = sandbox.tfshim(ADOPT).run().exits(3).says("null_resource.created_first (the old object)").json();
    assert_eq!(result["adopted"], json!(["null_resource.created_first", "null_resource.destroyed_first"]));
    assert_eq!(
        result["not_adopted"][0],
        json!({ "address": "null_resource.dropped", "reason": "the configuration no longer has it" })
    );
    assert_eq!(result["destroyed"], json!([]));
    sandbox.tf(APPLY).run().ok().prints("0 added, 0 changed, 1 destroyed").prints(&format!("Destroying... [id={old}]"));
    assert_eq!(list(&sandbox)["created"][0]["address"], "null_resource.dropped");
}

#[test]
fn a_torn_local_state_is_restored_and_a_provisioner_that_was_cut_short_runs_again() {
    // When `later` is saved, so is `slow`, as if it were finished.
    let later = r#"resource "null_resource" "later" {
      provisioner "local-exec" { command = "while [ -e main.tf ] && [ ! -e now ]; do sleep 0.1; done" }
    }
    "#;
    let sandbox = Sandbox::project(TF_1_15, &format!("{MADE}{later}{}", slow_after("random_id.made")));
    let mut job = start_until_slow(&sandbox, "terraform apply -auto-approve");
    sandbox.write("now", "");
    let has_both =
        |state: &str| state.contains("\"slow\"") && job.output().contains("null_resource.later: Creation complete");
    wait_until("there is a checkpoint with both", || has_both(&sandbox.tfshim("backup show latest").run().stdout));
    job.kill();
    sandbox.write("go", "");
    sandbox.write("terraform.tfstate", &sandbox.read("terraform.tfstate")[..200]);
    sandbox.tf(APPLY).run().exits(1).says("tfshim recover --adopt");

    sandbox.tfshim("recover --adopt --yes").run().ok().prints("Restored.").prints("replace  null_resource.slow");
    sandbox.tf(APPLY).run().ok().prints("1 added, 0 changed, 1 destroyed").prints("null_resource.slow: Provisioning");
    sandbox.tfshim("recover").run().ok();
}

#[test]
fn it_takes_one_plan_for_each_layer_and_one_more() {
    let (sandbox, _http) = on_http(TF_1_15, &layers(12));
    sandbox.start_slow(sandbox.tf(APPLY)).kill();
    let ran = sandbox.tfshim(ADOPT).run().ok().never("plan 5: ");
    assert_eq!(ran.json()["adopted"].as_array().unwrap().len(), 12);
    sandbox.tf("plan").run().ok().prints("1 to add, 0 to change, 0 to destroy");
}

#[test]
fn in_a_unit_it_gets_the_inputs_from_terragrunt() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let http = Http::start(&sandbox);
    let named = "variable \"name\" { default = \"wrong\" }\nresource \"random_pet\" \"made\" { prefix = var.name }\n";
    sandbox.write("../module/main.tf", named.to_owned() + &slow_after("random_pet.made"));
    sandbox.write("terragrunt.hcl", "terraform { source = \"../module\" }\ninputs = { name = \"unit\" }\n");
    let terragrunt = parts::tool("terragrunt");
    let screen = kill(&sandbox, &format!("{} {APPLY}", terragrunt.display()));

    sandbox.tfshim(ADOPT).run().exits(1).says("terragrunt exec -- tfshim recover --adopt");
    std::os::unix::fs::symlink(terragrunt, sandbox.root.join("real/terragrunt")).unwrap();
    assert_eq!(sandbox.tfshim(ADOPT).run().ok().json()["adopted"], json!(["random_pet.made"]));
    assert!(http.state().contains(&printed_id(&screen, "random_pet.made")));
    sandbox.bash("terragrunt plan -no-color").run().ok().prints("1 to add, 0 to change, 0 to destroy");
}

#[test]
fn without_copies_of_the_state_it_says_that_there_is_no_undoing() {
    let (mut sandbox, http, id) = killed_on_http(TF_1_15, "");
    sandbox.set("TFSHIM_BACKUPS_REMOTE", "false");
    sandbox.tfshim("recover --adopt --yes").run().ok().says("no restore can undo this").never("To undo");
    assert!(http.state().contains(&id) && sandbox.snapshots().is_empty());
}
