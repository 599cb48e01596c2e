//! What killed and failed applies leave unsaved, and `tfshim recover`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use super::on_http;
use crate::support::backends::{Http, declare};
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_12, TF_1_3, TF_1_15, TOFU};
use crate::support::project::{APPLY, Job, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Real, Run, Sandbox, wait_until};

/// The last resource of an apply, which waits for a file named `go`.
pub fn slow_after(address: &str) -> String {
    format!(
        r#"resource "null_resource" "slow" {{
          depends_on = [{address}]
          provisioner "local-exec" {{ command = "while [ -e main.tf ] && [ ! -e go ]; do sleep 0.1; done" }}
        }}
        "#
    )
}

/// It has an ID that Terraform can import.
pub const MADE: &str = "resource \"random_id\" \"made\" { byte_length = 12 }\n";

pub fn start_until_slow(sandbox: &Sandbox, line: &str) -> Job {
    let job = sandbox.start(sandbox.bash(line));
    wait_until("the slow resource is in flight", || job.output().contains("null_resource.slow: Provisioning"));
    job
}

pub fn printed_id(output: &str, address: &str) -> String {
    let line = output.split_once(&format!("{address}: Creation complete")).unwrap().1;
    line.split_once("[id=").unwrap().1.split_once(']').unwrap().0.to_owned()
}

/// Returns the ID of `random_id.made`, which is in no state.
pub fn killed_on_http(real: Real, options: &str) -> (Sandbox, Http, String) {
    let (sandbox, http) = on_http(real, &(MADE.to_owned() + &slow_after("random_id.made")));
    let mut job = start_until_slow(&sandbox, &format!("{} apply -auto-approve {options}", real.name));
    job.kill();
    http.held().lock = None;
    sandbox.write("go", "");
    let id = printed_id(&job.output(), "random_id.made");
    (sandbox, http, id)
}

#[track_caller]
pub fn list(sandbox: &Sandbox) -> Value {
    sandbox.tfshim("recover --json").run().exits(3).json()
}

fn records(sandbox: &Sandbox) -> Vec<PathBuf> {
    let is_bookkeeping = |path: &PathBuf| path.ends_with("lock") || path.ends_with("lineage.json");
    let is_record = |path: &PathBuf| path.starts_with(sandbox.data().join("records")) && !is_bookkeeping(path);
    sandbox.stored_files().into_iter().filter(is_record).collect()
}

#[test]
fn a_kill_loses_nothing_that_was_printed() {
    for (real, options) in [(TF_0_12, ""), (TF_1_15, "-no-color"), (TF_1_15, "-json"), (TOFU, "")] {
        let (sandbox, _http, id) = killed_on_http(real, options);
        let created = json!([{ "address": "random_id.made", "id": id }]);
        assert_eq!(list(&sandbox), json!({ "created": created, "in_flight": ["null_resource.slow"], "destroyed": [] }));
        let run = &sandbox.tfshim("log --json").run().ok().json()[0];
        assert_eq!((&run["status"], &run["added"]), (&json!("unfinished"), &json!(["random_id.made"])));

        let holding = sandbox
            .stored_files()
            .into_iter()
            .filter(|path| std::fs::read_to_string(path).is_ok_and(|text| text.contains(&id)));
        assert_eq!(holding.collect::<Vec<_>>(), records(&sandbox));
        assert_eq!(records(&sandbox)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
        sandbox.tfshim("recover --forget").run().ok().prints("1 created, 1 in flight");
        sandbox.tfshim("recover").run().ok().prints("Nothing to recover");
        assert!(records(&sandbox).is_empty());
    }
}

#[test]
fn the_next_apply_warns_above_its_prompt_and_adopts_what_was_written() {
    let (sandbox, http, id) = killed_on_http(TF_1_15, "");
    let mut terminal = Terminal::start(sandbox.tf("apply"));
    for text in
        ["Plan:", &format!("random_id.made  (created as {id})"), "tfshim recover", "Do you want", "Enter a value"]
    {
        terminal.expect(text);
    }
    terminal.send("no\n");
    terminal.wait();
    assert_shows("recovery.md", &sandbox.tf("plan").run().ok().says("null_resource.slow  (was in flight").stderr);
    sandbox.tfshim("recover").run().exits(3).prints(&format!("random_id.made  {id}")).prints("tfshim recover --adopt");
    sandbox.tfshim("doctor").run().exits(3).prints("1 created, 1 in flight").prints("fix: tfshim recover");

    sandbox.write("tfshim-recover.tf", "# mine\n");
    let said = sandbox.tfshim("recover --write").run().exits(3).prints("tfshim-recover-2.tf");
    said.prints("Delete the file after that apply").prints("cannot be imported by their printed ID");
    sandbox.tfshim("recover --write").run().exits(3).prints("Wrote nothing");
    assert_eq!(sandbox.read("tfshim-recover.tf"), "# mine\n");
    // A plan refreshes what it would import, which does not put that in the state.
    sandbox.tf("plan").run().ok().prints("1 to import").never("created as");
    assert_eq!(list(&sandbox)["created"][0]["id"], id);

    let said = sandbox.tf(APPLY).run().ok().prints("1 imported, 1 added").stderr;
    assert!(http.state().contains(&id));
    assert!(said.contains("the import blocks from `tfshim recover` are no longer needed"), "{said}");
    sandbox.bash(said.split_once("Delete them with: ").unwrap().1.lines().next().unwrap()).run().ok();
    assert!(sandbox.exists("tfshim-recover.tf") && !sandbox.exists("tfshim-recover-2.tf"));
    sandbox.tf("plan -detailed-exitcode").run().ok().silent();
    sandbox
        .tfshim("recover")
        .run()
        .exits(3)
        .prints("look for a duplicate")
        .prints("null_resource.slow")
        .never("random_id");
    sandbox.tfshim("recover --forget").run().ok().prints("1 possible duplicate");
    assert!(records(&sandbox).is_empty());
}

#[test]
fn strict_mode_refuses_a_plan_that_creates_it_again() {
    let (mut sandbox, _http, _) = killed_on_http(TF_1_15, "");
    sandbox.set("TFSHIM_GUARD_MODE", "strict");
    sandbox.tf("plan -out=saved").run().ok();
    sandbox.tf("apply saved").run().exits(1).says("tfshim recover").says("guard accept");
    sandbox.tfshim("recover --forget").run().ok();
    sandbox.tf("apply saved").run().ok();
}

#[test]
fn what_was_created_twice_stays_on_the_list_even_without_copies_of_the_state() {
    let (mut sandbox, _http, id) = killed_on_http(TF_1_15, "");
    sandbox.set("TFSHIM_BACKUPS_REMOTE", "false");
    sandbox.tf(APPLY).run().ok().says("tfshim recover");
    sandbox.tf("plan").run().ok().silent();
    assert_eq!(
        list(&sandbox),
        json!({ "created": [{ "address": "random_id.made", "id": id }], "in_flight": ["null_resource.slow"], "destroyed": [] })
    );
    sandbox.tfshim("recover --write").run().exits(3).prints("The state has another object at each of these addresses");
    assert!(!sandbox.exists("tfshim-recover.tf"));
}

#[test]
fn a_password_is_not_imported_by_the_id_none() {
    let main = "resource \"random_password\" \"db\" { length = 16 }\n".to_owned() + &slow_after("random_password.db");
    let (sandbox, http) = on_http(TF_1_15, &main);
    start_until_slow(&sandbox, "terraform apply -auto-approve").kill();
    http.held().lock = None;
    sandbox.tfshim("recover --write").run().exits(3).prints("random_password.db  (no ID was printed)");
    assert!(!sandbox.exists("tfshim-recover.tf"));
}

#[test]
fn the_list_of_one_state_is_not_offered_to_another_at_the_same_address() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let change_tenant = |token: &str, state: Vec<u8>| {
        let left = std::mem::replace(&mut http.held().state, state);
        declare(&sandbox, "http", &format!("address = \"{}/state?token={token}\"", http.server.url()));
        sandbox.bare("init -reconfigure").run().ok();
        left
    };
    change_tenant("prod", Vec::new());
    sandbox.apply(&nulls(&["a"]));
    let prod = change_tenant("dev", Vec::new());
    sandbox.apply(&nulls(&["a"]));
    sandbox.write("main.tf", nulls(&["a"]) + MADE + &slow_after("random_id.made"));
    sandbox.bare("init").run().ok();
    start_until_slow(&sandbox, "terraform apply -auto-approve").kill();
    let unsaved = list(&sandbox);
    sandbox.write("go", "");

    let dev = change_tenant("prod", prod);
    sandbox.tfshim("recover --write").run().ok().prints("Nothing to recover");
    sandbox.tf("plan").run().ok().never("tfshim recover");
    std::fs::remove_file(sandbox.project.join("go")).unwrap();
    start_until_slow(&sandbox, "terraform apply -auto-approve").kill();
    let unsaved_in_prod = list(&sandbox);
    assert_ne!(unsaved_in_prod, unsaved);

    let prod = change_tenant("dev", dev);
    assert_eq!(list(&sandbox), unsaved);
    let dev = change_tenant("prod-rotated", prod);
    assert_eq!(list(&sandbox), unsaved_in_prod);

    let prod = change_tenant("dev-rotated", dev);
    assert_eq!(sandbox.tfshim("recover --forget --json").run().ok().silent().json(), unsaved);
    change_tenant("prod-rotated-again", prod);
    assert_eq!(list(&sandbox), unsaved_in_prod);
}

#[test]
fn a_list_that_may_be_of_another_state_is_printed_before_it_is_dismissed() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.write("main.tf", nulls(&["a"]) + MADE + &slow_after("random_id.made"));
    sandbox.bare("init").run().ok();
    start_until_slow(&sandbox, "terraform apply -auto-approve").kill();
    let reads = |command: &str| {
        let before = http.held().reads;
        sandbox.bash(command).run();
        http.held().reads - before
    };
    let unsaved = list(&sandbox);

    http.held().state.clear();
    declare(&sandbox, "http", &format!("address = \"{}/state?token=new\"", http.server.url()));
    sandbox.bare("init -reconfigure").run().ok();
    assert_eq!(reads("tfshim recover"), reads("../real/terraform state pull"));
    let dismissed = sandbox.tfshim("recover --forget").run().ok().says("it may be another state's");
    dismissed.prints(unsaved["created"][0]["id"].as_str().unwrap()).prints("Dismissed the list");
}

#[test]
fn before_1_5_the_printed_import_commands_work() {
    let made =
        "variable \"key\" {}\nresource \"random_id\" \"made\" {\n for_each = toset([var.key])\n byte_length = 12\n}\n";
    let (sandbox, http) = on_http(TF_1_3, &(made.to_owned() + &slow_after("random_id.made")));
    sandbox.write("my vars.tfvars", r#"key = "it's \"$(touch pwned)\"""#);
    start_until_slow(&sandbox, "terraform apply -auto-approve -var-file='my vars.tfvars'").kill();
    http.held().lock = None;
    let written = sandbox.tfshim("recover --write --json").run().exits(3).json();
    sandbox.bash(written["commands"][0].as_str().unwrap()).run().ok();
    assert!(written["file"].is_null() && !sandbox.exists("pwned"));
    assert!(http.state().contains(written["created"][0]["id"].as_str().unwrap()));
    assert_eq!(list(&sandbox)["created"], json!([]));
}

#[test]
fn a_replacement_and_a_deletion_that_were_not_saved_are_mended_by_the_printed_commands() {
    let (sandbox, http) = on_http(TF_1_15, &(nulls(&["gone"]) + MADE));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", MADE.replace("12", "13") + &slow_after("random_id.made"));
    let mut job = start_until_slow(&sandbox, "terraform apply -auto-approve");
    wait_until("the deletion is done", || job.output().contains("null_resource.gone: Destruction complete"));
    job.kill();
    http.held().lock = None;
    sandbox.write("go", "");
    assert_eq!(list(&sandbox)["destroyed"], json!(["null_resource.gone", "random_id.made"]));
    let run = &sandbox.tfshim("log --json").run().ok().json()[0];
    assert_eq!((&run["removed"], &run["replaced"]), (&json!(["null_resource.gone"]), &json!(["random_id.made"])));

    let said = sandbox.tfshim("recover --write").run().exits(3).prints("Before any import").stdout;
    sandbox.bash(said.lines().find(|line| line.contains("terraform state rm")).unwrap()).run().ok();
    sandbox.tf(APPLY).run().ok().prints("1 imported, 1 added, 0 changed, 0 destroyed");
    assert!(http.state().contains(&printed_id(&job.output(), "random_id.made")));
    assert_eq!(list(&sandbox), json!({ "created": [], "in_flight": ["null_resource.slow"], "destroyed": [] }));
}

#[test]
fn a_second_interrupt_and_a_provider_crash_name_what_was_in_flight() {
    let stuck = "resource \"local_file\" \"stuck\" {\n depends_on = [random_id.made]\n filename = \"copy\"\n source = \"fifo\"\n}\n";
    for is_interrupted in [true, false] {
        let (sandbox, _http) = on_http(TF_1_15, &format!("{MADE}{stuck}"));
        sandbox.bash("mkfifo fifo").run().ok();
        let mut job = sandbox.start(sandbox.tf(APPLY));
        let _held_open = sandbox.wait_for_reader("fifo");
        if is_interrupted {
            job.signal_group(Signal::SIGINT);
            wait_until("the first interrupt is taken", || job.output().contains("Interrupt received"));
            job.signal_group(Signal::SIGINT);
        } else {
            let (provider, _) = job.members().into_iter().find(|(_, line)| line.contains("provider-local")).unwrap();
            kill(provider, Signal::SIGKILL).unwrap();
        }
        job.wait().exits(1).says("local_file.stuck  (was in flight, and may exist)").says("tfshim recover");
        let list = list(&sandbox);
        assert_eq!(list["in_flight"], json!(["local_file.stuck"]));
        assert!(list["created"] != json!([]) || sandbox.addresses() == ["random_id.made"]);
    }
}

#[test]
fn an_ordinary_failure_leaves_nothing_to_recover() {
    let bad = "resource \"local_file\" \"bad\" {\n depends_on = [random_id.made]\n filename = \"main.tf/x\"\n content = \"x\"\n}\n";
    for keeps_copies in ["true", "false"] {
        let (mut sandbox, _http) = on_http(TF_1_15, &format!("{MADE}{bad}"));
        sandbox.set("TFSHIM_BACKUPS_REMOTE", keeps_copies);
        sandbox
            .tf(APPLY)
            .run()
            .exits(1)
            .says("in flight when the apply failed: local_file.bad")
            .never("tfshim recover");
        assert!(records(&sandbox).is_empty());
        sandbox.tf("plan").run().ok().silent();
    }
}

#[test]
fn a_backend_that_went_away_loses_nothing_and_an_empty_errored_file_is_not_offered() {
    let (sandbox, http) = on_http(TF_1_15, &(MADE.to_owned() + &slow_after("random_id.made")));
    let mut job = start_until_slow(&sandbox, "terraform apply -auto-approve");
    sandbox.tfshim("recover").run().ok().says("an apply is running");
    http.held().fails = true;
    sandbox.write("go", "");
    job.wait().exits(1).says("(2 created)").says("tfshim recover");
    sandbox.tfshim("recover").run().exits(3).says("was not read").prints("random_id.made");
    (http.held().fails, http.held().lock) = (false, None);

    let whole = sandbox.read("errored.tfstate");
    for remains in ["", &whole[..100]] {
        sandbox.write("errored.tfstate", remains);
        sandbox.tf("plan").run().ok().says("The file is of no use").never("state push").never("backup restore");
        sandbox.tfshim("doctor").run().exits(3).prints("could not save are not in it").never("state push");
    }
    sandbox.write("errored.tfstate", whole);
    sandbox.tfshim("recover").run().exits(3).says("errored.tfstate holds changes");
    sandbox.tf("state push errored.tfstate").run().ok();
    assert!(records(&sandbox).is_empty());
}

#[test]
fn a_restore_of_an_older_checkpoint_puts_what_it_drops_on_the_list() {
    let sandbox = Sandbox::project(TF_1_15, &(nulls(&["old"]) + MADE));
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + MADE + &slow_after("random_id.made"));
    let mut job = start_until_slow(&sandbox, "terraform apply -auto-approve");
    job.kill();
    assert_eq!(list(&sandbox)["created"], json!([]));
    sandbox.tfshim("backup restore previous --yes").run().ok().says("tfshim recover").never("elsewhere");
    let id = printed_id(&job.output(), "random_id.made");
    assert_eq!(list(&sandbox)["created"], json!([{ "address": "random_id.made", "id": id }]));
}

#[test]
fn a_state_that_opentofu_encrypts_is_compared_too() {
    let encryption = r#"terraform {
      encryption {
        key_provider "pbkdf2" "k" {
          passphrase = "sixteen letters or more"
          iterations = 200000
        }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        state { method = method.aes_gcm.m }
      }
    }
    "#;
    let sandbox = Sandbox::project(TOFU, &format!("{encryption}{MADE}{}", slow_after("random_id.made")));
    start_until_slow(&sandbox, "tofu apply -auto-approve").kill();
    let id = list(&sandbox)["created"][0]["id"].as_str().unwrap().to_owned();
    sandbox.bare(&format!("import random_id.made {id}")).run().ok();
    assert_eq!(list(&sandbox)["created"], json!([]));
}

/// A small file system needs a mount namespace, which macOS lacks.
#[cfg_attr(not(target_os = "linux"), ignore = "needs unshare")]
#[test]
fn a_disk_that_fills_up_during_the_apply_loses_nothing() {
    let main = r#"resource "null_resource" "filler" {
          provisioner "local-exec" { command = "cat /dev/zero > filler; true" }
        }
        resource "random_id" "made" {
          count       = 60
          byte_length = 12
          depends_on  = [null_resource.filler]
        }"#;
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", main);
    sandbox.bare("init").run().ok();
    http.held().refuses_writes = true;
    std::fs::create_dir(sandbox.root.join("small")).unwrap();
    sandbox.set("TFSHIM_HOME", sandbox.root.join("small/tfshim"));
    let script = "mount -t tmpfs -o size=512k none ../small && cp -a . ../small/project && cd ../small/project || exit
        terraform apply -auto-approve > /dev/null
        test -e errored.tfstate -a ! -s errored.tfstate && rm filler && tfshim recover --json";
    let ran = sandbox.command("unshare").args(["--user", "--map-root-user", "--mount", "bash", "-c", script]).run();
    let ran = ran.exits(3).says("errored.tfstate is empty").never("save them with");
    assert_eq!(ran.json()["created"].as_array().unwrap().len(), 61);
}

#[test]
fn under_terragrunt_the_list_and_the_import_blocks_outlive_the_cache() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("../module/main.tf", MADE.to_owned() + &slow_after("random_id.made"));
    sandbox.write("terragrunt.hcl", "terraform { source = \"../module\" }\n");
    let terragrunt = format!("TG_TF_PATH=terraform {}", crate::support::parts::tool("terragrunt").display());
    let mut job = start_until_slow(&sandbox, &format!("{terragrunt} apply -auto-approve -no-color"));
    job.kill();
    http.held().lock = None;
    sandbox.write("go", "");
    sandbox.bash(&format!("rm -r .terragrunt-cache && {terragrunt} plan")).run().ok().says("recover");
    sandbox.tfshim("recover --write").run().exits(3);
    assert!(sandbox.exists("tfshim-recover.tf"));
    sandbox.bash(&format!("rm -r .terragrunt-cache && {terragrunt} apply -auto-approve")).run().ok();
    assert!(http.state().contains(&printed_id(&job.output(), "random_id.made")));
    assert_eq!(list(&sandbox), json!({ "created": [], "in_flight": ["null_resource.slow"], "destroyed": [] }));
}
