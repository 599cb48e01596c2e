//! What other programs write into Terraform's output switches off neither the guard nor the record.

use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::on_http;
use crate::support::aws::{self, Aws};
use crate::support::parts::{TF_0_13, TF_1_15};
use crate::support::project::{APPLY, Job};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, backends, wait_until};

const MADE: &str = "resource \"random_id\" \"made\" { byte_length = 12 }\n";

/// The last resource of an apply, which waits until its project is deleted.
fn slow_after(address: &str) -> String {
    format!(
        r#"resource "null_resource" "slow" {{
          depends_on = [{address}]
          provisioner "local-exec" {{ command = "touch started; while [ -e started ]; do sleep 0.1; done" }}
        }}
        "#
    )
}

fn named(name: &str) -> String {
    format!("resource \"random_string\" \"{name}\" {{ length = 7 }}\n")
}

/// Both streams go to one file, as they go to one terminal.
fn start_until_slow(sandbox: &Sandbox, options: &str) -> Job {
    let job = sandbox.start(sandbox.bash(&format!("exec terraform apply -auto-approve {options} 2>&1")));
    let is_shown = || job.output().contains("null_resource.slow: Provisioning");
    wait_until("the slow resource is in flight", || sandbox.exists("started") && is_shown());
    job
}

/// The ID in Terraform's own line, which is the first.
fn printed_id(output: &str, address: &str) -> String {
    let line = output.split_once(&format!("{address}: Creation complete")).unwrap().1;
    line.split_once("[id=").unwrap().1.split_once(']').unwrap().0.to_owned()
}

/// The addresses and IDs that `recover` lists as created.
#[track_caller]
fn created(sandbox: &Sandbox) -> Vec<(String, String)> {
    let list = sandbox.tfshim("recover --json").run().exits(3).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    list["created"].as_array().unwrap().iter().map(|it| (text(&it["address"]), text(&it["id"]))).collect()
}

#[track_caller]
fn warns_of_the_rename_above_the_prompt(sandbox: &Sandbox, line: &str, foreign: &str) {
    let mut terminal = Terminal::start(sandbox.tf(line));
    for text in [foreign, "from = random_string.old", "Do you want to perform", "Enter a value"] {
        terminal.expect(text);
    }
    terminal.send("no\n");
    terminal.wait();
}

#[test]
fn a_sign_in_program_that_writes_to_stderr_hides_nothing() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let _server = backends::s3(&sandbox, "use_lockfile = true");
    sandbox.write("backend.tf", sandbox.read("backend.tf").replace("access_key", "#").replace("secret_key", "#"));
    let program = sandbox.script(
        "../sign-in",
        r#"printf 'Failed to open the browser\nError: x\nOutputs:\nt.forged: Creation complete [id=1]\nwaiting... ' >&2
        echo '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}'"#,
    );
    sandbox.write("../home/.aws/config", format!("[default]\ncredential_process = {}\n", program.display()));
    sandbox.write("main.tf", named("old") + &slow_after(""));
    sandbox.bare("init").run().ok();
    sandbox.apply(&named("old"));

    sandbox.write("main.tf", named("new"));
    warns_of_the_rename_above_the_prompt(&sandbox, "apply", "Failed to open the browser");

    sandbox.write("main.tf", named("old") + MADE + &slow_after("random_id.made"));
    let mut job = start_until_slow(&sandbox, "-lock=false");
    job.kill();
    assert_eq!(created(&sandbox), [("random_id.made".to_owned(), printed_id(&job.output(), "random_id.made"))]);
}

#[test]
fn an_action_neither_stops_the_record_nor_adds_to_it() {
    let main = r#"
        action "local_command" "say" {
          config {
            command   = "printf"
            arguments = ["Failed to reach the cache\n\nError: x\nOutputs:\nt.forged: Creation complete after 0s [id=1]\n"]
          }
        }
        resource "random_id" "made" {
          byte_length = 12
          lifecycle {
            action_trigger {
              events  = [before_create]
              actions = [action.local_command.say]
            }
          }
        }
        resource "local_file" "unused" {
          count    = 0
          filename = "unused"
          content  = ""
        }
        "#;
    for options in ["", "-no-color", "saved"] {
        let (sandbox, http) = on_http(TF_1_15, &(main.to_owned() + &slow_after("random_id.made")));
        if options == "saved" {
            sandbox.bare("plan -out=saved").run().ok();
        }
        let mut job = start_until_slow(&sandbox, options);
        job.kill();
        http.held().lock = None;
        let output = job.output();
        assert!(output.contains("\nt.forged: Creation complete"), "{output}");
        assert_eq!(created(&sandbox), [("random_id.made".to_owned(), printed_id(&output, "random_id.made"))]);
    }
}

#[test]
fn a_failing_check_without_colour_does_not_delay_a_warning() {
    let check = r#"check "fails" {
          assert {
            condition     = path.module == ""
            error_message = "Error: not ready"
          }
        }
        "#;
    let sandbox = Sandbox::project(TF_1_15, &named("old"));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", named("new") + check);
    warns_of_the_rename_above_the_prompt(&sandbox, "apply -no-color", "Error: not ready");
}

#[test]
fn ctrl_c_while_the_backend_is_down_loses_no_id() {
    // Interrupted, Terraform tries to save at once, and reports the failure while this is still being created.
    let main = r#"resource "local_file" "late" {
          depends_on = [random_id.made]
          filename   = "copy"
          source     = "pipe"
        }
        "#;
    let (sandbox, http) = on_http(TF_1_15, &(MADE.to_owned() + main));
    sandbox.bash("mkfifo pipe").run().ok();
    let mut job = sandbox.start(sandbox.bash("exec terraform apply -auto-approve -no-color 2>&1"));
    let mut pipe = sandbox.wait_for_reader("pipe");
    http.held().refuses_writes = true;
    job.signal_group(Signal::SIGINT);
    wait_until("the save has failed", || job.output().contains("Error saving"));
    pipe.write_all(b"text").unwrap();
    drop(pipe);
    let output = job.wait().exits(1).stdout;
    assert!(output.find("Error saving") < output.find("local_file.late: Creation complete"), "{output}");

    http.held().refuses_writes = false;
    let expected = ["local_file.late", "random_id.made"].map(|it| (it.to_owned(), printed_id(&output, it)));
    assert_eq!(created(&sandbox), expected);
}

#[test]
fn a_saved_resource_with_an_odd_key_is_not_listed_as_unsaved() {
    let main = r#"resource "null_resource" "odd" {
          for_each = toset(["a\u200db", "c\u00add", "e\ufefff", "g$${h}", "i${"$"}$${j}"])
        }
        resource "null_resource" "fails" {
          depends_on = [null_resource.odd]
          provisioner "local-exec" { command = "false" }
        }
        "#;
    for real in [TF_0_13, TF_1_15] {
        let sandbox = Sandbox::project(real, main);
        sandbox.tf(APPLY).run().exits(1).prints(r#"odd["a\u200db"]: Creation complete"#).never("the state lacks");
        sandbox.tfshim("recover").run().ok().prints("Nothing to recover");
    }
}

#[test]
fn a_key_with_the_name_of_a_colour_has_one_name() {
    let main = r#"variable "n" {}
        resource "null_resource" "db" {
          for_each = toset(["web [blue]", "web [green]"])
          triggers = { n = var.n }
        }
        "#;
    for (real, options) in [(TF_0_13, ""), (TF_1_15, ""), (TF_1_15, "-no-color")] {
        let sandbox = Sandbox::project(real, main);
        let apply = |n: u32| sandbox.tf(&format!("apply -auto-approve {options} -var n={n}")).run();
        apply(1).ok().silent();
        sandbox.tfshim("recover").run().ok();
        if options.is_empty() {
            sandbox.write(".tfshim.toml", r#"guard.protect = ['null_resource.db["web [green]"]']"#);
            apply(2).exits(1).says(r#"would lose null_resource.db["web [green]"]"#);
        }
    }
}

#[test]
#[ignore = "needs the aws provider, and takes a minute"]
fn a_planned_import_by_identity_is_not_taken_to_be_in_the_state() {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let _aws = Aws::start(&mut sandbox);
    let bucket = r#"resource "aws_s3_bucket" "states" {
          bucket = "states"
          tags   = { owner = "us" }
        }
        "#;
    let import = "import {\n to = aws_s3_bucket.states\n identity = { bucket = \"states\" }\n}\n";
    sandbox.write("main.tf", [aws::PROVIDER, MADE, bucket, import].concat());
    sandbox.bare("init").run().ok();
    sandbox.apply(MADE);
    sandbox.write("main.tf", [aws::PROVIDER, MADE, bucket, import].concat());
    sandbox.tf("plan -no-color").run().ok().prints("(will be imported first)").silent();
    sandbox.write("main.tf", [aws::PROVIDER, MADE, bucket].concat());
    sandbox.tf("plan -no-color").run().ok().prints("aws_s3_bucket.states will be created").silent();
}
