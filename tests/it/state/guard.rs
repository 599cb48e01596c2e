//! The three accidents: a resource vanishes, an upgrade replaces, a provider crashes.

mod drill;
mod reading;
mod stakes;
mod upgrades;
mod week;

use nix::sys::signal::{Signal, kill};

use super::{id, on_http};
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_13, TF_1_3, TF_1_5, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

const CONTAINERS: &str = r#"resource "local_file" "container" {
  for_each = toset(["logs", "data"])
  filename = "store/${each.key}"
  content  = "planted ${each.key}"
}
"#;

/// `issensitive` came with 1.8, so this trigger changes with the upgrade and with nothing else.
pub const SERVER: &str = r#"resource "null_resource" "server" {
  triggers = { image = try(issensitive("x"), "planted") }
}
"#;

fn with_containers(real: crate::support::Real) -> Sandbox {
    let sandbox = Sandbox::project(real, CONTAINERS);
    sandbox.apply(CONTAINERS);
    sandbox
}

/// The provider now reports the containers as gone, and cannot create them because the name exists.
fn hide_containers(sandbox: &Sandbox) {
    sandbox.bash("mv store hidden; ln -s nowhere store").run().ok();
}

fn logs_id(sandbox: &Sandbox) -> String {
    let state: serde_json::Value = serde_json::from_str(&sandbox.read("terraform.tfstate")).unwrap();
    state["resources"][0]["instances"][1]["attributes"]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_saved_plan_names_what_vanished_when_written_and_when_applied() {
    for real in [TF_0_13, TF_1_3, TF_1_15, TOFU] {
        let sandbox = with_containers(real);
        sandbox.tf("plan -out=saved").run().ok().silent();
        let named = format!("local_file.container[\"logs\"] (old ID {})", logs_id(&sandbox));
        std::fs::remove_file(sandbox.project.join("store/logs")).unwrap();
        for line in ["plan -out=saved", "apply saved"] {
            let ran = sandbox.tf(line).run().ok().says("1 resource no longer exists").says(&named);
            assert!(!ran.stderr.contains("planted") && !ran.stderr.contains("\"data\""), "{}", ran.stderr);
        }
    }
}

#[test]
fn resources_that_leave_the_state_unasked_are_named_with_the_way_back() {
    for (line, code) in [(APPLY, 1), ("refresh", 0), ("apply -refresh-only -auto-approve", 0), ("apply saved", 1)] {
        let sandbox = with_containers(TF_1_15);
        let (old_id, snapshot) = (logs_id(&sandbox), id(&sandbox.snapshots()[0]).to_owned());
        hide_containers(&sandbox);
        sandbox.bare("plan -out=saved").run().ok();
        let ran = sandbox.tf(line).run().exits(code).says("2 resources left the state without being asked to:");
        let ran = ran.says(&format!("to = local_file.container[\"logs\"]\n      id = \"{old_id}\""));
        let said = ran.says(&format!("tfshim backup restore {snapshot}")).stderr;
        assert_shows("guard.md", &said);

        sandbox.bash("rm store; mv hidden store").run().ok();
        sandbox.tfshim(&format!("backup restore --yes {snapshot}")).run().ok();
        sandbox.tf("plan -detailed-exitcode").run().ok().silent();
    }
}

#[test]
fn what_was_asked_for_is_not_reported_even_when_the_apply_fails() {
    let failing = "resource \"null_resource\" \"fails\" {\n  provisioner \"local-exec\" { command = \"false\" }\n}\n";
    let sized = |count: u32, keys: &str| {
        format!(
            "resource \"null_resource\" \"counted\" {{ count = {count} }}\nresource \"null_resource\" \"keyed\" {{ for_each = toset([{keys}]) }}\n"
        )
    };
    let modules = |name: &str| format!("module \"{name}\" {{ source = \"./child\" }}\n");
    let before = nulls(&["deleted", "moved", "forgotten", "indexed"])
        + &sized(3, "\"a\", \"b\"")
        + &modules("gone")
        + &modules("old");
    let after = nulls(&["arrived"])
        + &sized(1, "\"a\"")
        + &modules("new")
        + failing
        + r#"resource "null_resource" "indexed" { count = 1 }
        moved {
          from = null_resource.moved
          to   = null_resource.arrived
        }
        moved {
          from = module.old
          to   = module.new
        }
        removed {
          from = null_resource.forgotten
          lifecycle { destroy = false }
        }"#;
    for way in ["piped", "terminal", "saved"] {
        let sandbox = Sandbox::with_providers(TF_1_15);
        sandbox.write("child/main.tf", nulls(&["inner"]));
        for (main, line) in [(&before, "init"), (&before, APPLY), (&after, "init"), (&after, "plan -out=saved")] {
            sandbox.write("main.tf", main);
            sandbox.bare(line).run().ok();
        }
        let said = if way == "terminal" {
            // Tall enough for no deletion to scroll away.
            let mut terminal = Terminal::with_size(sandbox.tf(APPLY), 160, 100);
            terminal.wait();
            terminal.screen()
        } else {
            sandbox.tf(if way == "saved" { "apply saved" } else { APPLY }).run().exits(1).stderr
        };
        let ours = &said[said.find("tfshim:").unwrap()..];
        assert!(ours.contains("the apply failed; saved in the state") && ours.lines().count() <= 2, "{way}: {ours}");
    }
}

#[test]
fn hostile_names_stay_text_and_a_sensitive_id_is_not_printed() {
    let key = r#"a\u001b[2J\"]\n$${file(\"x\")}"#;
    let main = format!(
        "resource \"local_file\" \"f\" {{\n  for_each = toset([\"{key}\"])\n  filename = \"f\"\n  content = \"\"\n}}\n"
    );
    let sandbox = Sandbox::project(TF_1_15, &main);
    sandbox.apply(&main);
    std::fs::remove_file(sandbox.project.join("f")).unwrap();
    let state = sandbox.read("terraform.tfstate");
    sandbox.tf("plan -out=saved").run().ok().says("no longer exists");
    let said = sandbox.tf("refresh").run().ok().stderr;
    assert!(!said.contains('\x1b'), "{said}");
    let block = &said[said.find("    import {").unwrap()..said.find("  To put ").unwrap()];
    sandbox.write("import.tf", block);
    sandbox.bare("plan -no-color").run().exits(1).says("Import Not Implemented");

    std::fs::remove_file(sandbox.project.join("import.tf")).unwrap();
    let marked = r#""sensitive_attributes": [[{"type": "get_attr", "value": "id"}],"#;
    sandbox.write("terraform.tfstate", state.replace("\"sensitive_attributes\": [", marked));
    for line in ["plan -out=saved", "refresh"] {
        assert!(!sandbox.tf(line).run().ok().says("local_file.f").stderr.contains("da39a3ee"));
    }
}

#[test]
fn a_killed_provider_is_reported_with_what_was_saved_and_what_is_left() {
    let main = nulls(&["old", "first"])
        + r#"resource "local_file" "stuck" {
          depends_on = [null_resource.first]
          filename   = "fifo"
          content    = "x"
        }
        resource "null_resource" "last" { depends_on = [local_file.stuck] }"#;
    let sandbox = Sandbox::project(TF_1_15, &main);
    sandbox.apply(&nulls(&["old"]));
    let before = id(&sandbox.snapshots()[0]).to_owned();
    sandbox.write("main.tf", main);
    sandbox.bash("mkfifo fifo; terraform plan -out=saved").run().ok();
    let mut job = sandbox.start(sandbox.bash("set -o pipefail; terraform apply -no-color saved 2>&1 | cat"));
    wait_until("the provider is at work", || job.output().contains("local_file.stuck: Creating..."));
    let (provider, _) = job.members().into_iter().find(|(_, line)| line.contains("terraform-provider-local")).unwrap();
    kill(provider, Signal::SIGKILL).unwrap();
    let ran = job.wait().exits(1).prints("a provider crashed; saved in the state: 1 added");
    assert_shows("guard.md", &ran.stdout);
    ran.prints(&format!("snapshot {before}"))
        .prints("had to:\n    create local_file.stuck\n    create null_resource.last\n");
}

#[test]
fn a_declined_prompt_and_an_error_in_the_plan_get_no_word() {
    let (remote, _http) = on_http(TF_1_15, &nulls(&["a"]));
    for sandbox in [Sandbox::project(TF_1_15, &nulls(&["a"])), remote] {
        sandbox.apply(&nulls(&["a"]));
        sandbox.write("main.tf", nulls(&["b"]));
        let mut terminal = Terminal::start(sandbox.tf("apply"));
        terminal.expect("Enter a value");
        terminal.send("no\n");
        assert!(terminal.wait().code() == Some(1) && !terminal.screen().contains("tfshim"), "{}", terminal.screen());
        sandbox.write("main.tf", "output \"o\" { value = var.missing }");
        sandbox.tf(APPLY).run().exits(1).silent();
    }
}

#[test]
fn a_panic_and_a_new_crash_log_are_recognised() {
    let sandbox = Sandbox::project(TF_0_13, "");
    sandbox.write("terraform.tfstate", r#"{"version": 3, "terraform_version": "0.11.0", "modules": [null]}"#);
    sandbox.tf(APPLY).run().says("crash.log may hold secrets");
    std::fs::remove_file(sandbox.project.join("terraform.tfstate")).unwrap();
    sandbox.tf("taint a.b").run().exits(1).never("crash.log");

    let sandbox = Sandbox::project(TF_1_15, "");
    sandbox.write("main.tf", "module \"a\" { source = true ? null : \"a\" }");
    sandbox.tf(APPLY).run().exits(11).says("the crash output may hold secrets");
}

#[test]
fn strict_mode_applies_only_saved_plans_and_risky_ones_only_once_accepted() {
    let mut sandbox = Sandbox::project(TF_1_5, &format!("{CONTAINERS}{SERVER}"));
    sandbox.write(".tfshim.toml", "guard.mode = 'strict'");
    let refused =
        sandbox.tf("destroy -auto-approve -target 'a.b[\"c\"]' -var x=planted").run().exits(1).never("planted");
    let mistyped = sandbox.tf("apply -vars=password=planted -refresh=false").run().exits(1).never("planted");
    mistyped.says("terraform plan -vars=VALUE -refresh=false -out=tfplan");
    refused.says("terraform plan -destroy -target='a.b[\"c\"]' -out=tfplan\n  terraform apply tfplan");
    for line in ["plan -out=saved", "apply saved"] {
        sandbox.tf(line).run().ok().silent();
    }
    for risk in ["no longer exists", "forced by"] {
        match risk {
            "no longer exists" => std::fs::remove_file(sandbox.project.join("store/logs")).unwrap(),
            _ => sandbox.use_real(TF_1_15),
        }
        sandbox.tf("plan -out=saved").run().ok();
        sandbox.tfshim("guard accept saved").run().ok().says(risk);
        sandbox.tf("plan -out=saved -var-file=/dev/null -replace=null_resource.none").run().ok();
        assert_eq!(sandbox.tf("apply saved").run().exits(1).says(risk).says("tfshim guard accept").stdout, "");
        sandbox.tfshim("guard accept saved").run().ok();
        sandbox.tf("apply saved").run().ok();
    }
}

#[test]
fn the_commands_that_strict_mode_suggests_do_what_was_asked_and_no_more() {
    let sandbox = Sandbox::project(TOFU, &nulls(&["a", "db"]));
    sandbox.bash("tofu workspace new dev && tofu workspace select default; echo null_resource.a > targets").run().ok();
    let left = |workspace: &str, flag: &str| {
        sandbox.bare(&format!("state list {flag}")).env("TF_WORKSPACE", workspace).run().ok().stdout
    };
    sandbox.tf(APPLY).run().ok();
    for (flag, state) in
        [("-exclude=null_resource.db", ""), ("-target-file targets", ""), ("-target=null_resource.a", "-state=o")]
    {
        sandbox.bash(&format!("TF_WORKSPACE=dev tofu {APPLY} {state}")).run().ok();
        let destroy = format!("TFSHIM_GUARD_MODE=strict TF_WORKSPACE=dev tofu destroy -auto-approve {flag} {state}");
        let said = sandbox.bash(&destroy).run().exits(1).stderr;
        sandbox.bash(&format!("set -e\n{}", said.split_once('\n').unwrap().1)).run().ok();
        assert_eq!(
            [left("dev", state), left("default", "")],
            ["null_resource.db\n", "null_resource.a\nnull_resource.db\n"]
        );
    }
}

#[test]
fn a_moved_block_that_was_kept_hides_no_later_loss() {
    let file =
        |more: &str| format!("resource \"local_file\" \"a\" {{\n filename = \"f\"\n content = \"x\"\n{more}}}\n");
    let sandbox = Sandbox::project(TF_1_15, &file(""));
    sandbox.apply(&file(""));
    sandbox.apply(&(file(" count = 1\n") + "moved {\n from = local_file.a\n to = local_file.a[0]\n}\n")).silent();
    std::fs::remove_file(sandbox.project.join("f")).unwrap();
    sandbox.tf("refresh").run().ok().says("without being asked to").says("local_file.a[0]");
}

#[test]
fn a_destruction_is_no_loss_however_long_the_output_and_is_not_flatly_called_one_unwatched() {
    let main = |n: u32| {
        format!(
            r#"resource "null_resource" "noisy" {{
              triggers = {{ n = {n} }}
              provisioner "local-exec" {{ command = "test {n} = 1 || yes $(printf %0999d 0) | head -700" }}
            }}
            resource "null_resource" "failing" {{
              triggers = {{ n = {n}, after = null_resource.noisy.id }}
              provisioner "local-exec" {{ command = "test {n} = 1" }}
            }}
            resource "null_resource" "app" {{ triggers = {{ after = null_resource.failing.id }} }}"#
        )
    };
    let sandbox = Sandbox::project(TF_1_15, &main(1));
    sandbox.apply(&main(1));
    sandbox.write("main.tf", main(2));
    let state = sandbox.read("terraform.tfstate");
    sandbox.tf(APPLY).run().exits(1).says("the apply failed").never("left the state");

    sandbox.write("terraform.tfstate", state);
    sandbox.user_config("output.watch = false");
    let unwatched = sandbox.bash(&format!("terraform {APPLY} >log 2>&1; tail -30 log")).run();
    unwatched.prints("(unless the output above shows them being destroyed)");
}
