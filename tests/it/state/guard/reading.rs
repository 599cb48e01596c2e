//! Plans in every form: text, JSON and saved files, and what is said of one that cannot be read.

use std::fs::File;

use tfshim::terraform::plan::Plan;

use super::drill::{ORDERS_ID, applied, files};
use super::{CONTAINERS, with_containers};
use crate::state::on_http;
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::{Real, Run, Sandbox};

#[test]
fn the_plan_file_and_show_json_agree_on_every_version() {
    let main = |n: u32| {
        format!(
            r#"{CONTAINERS}{}
            resource "null_resource" "replaced" {{ triggers = {{ n = {n} }} }}
            resource "null_resource" "counted" {{ count = {n} }}
            data "null_data_source" "late" {{ inputs = {{ id = null_resource.replaced.id }} }}
            module "child" {{ source = "./child" }}"#,
            nulls(&["same", "tainted", &format!("only_{n}")])
        )
    };
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        sandbox.write("child/main.tf", nulls(&["inner"]));
        sandbox.write("main.tf", main(1));
        for line in ["init", APPLY, "taint null_resource.tainted"] {
            sandbox.bare(line).run().ok();
        }
        let is_old = real.version.starts_with("0.");
        let moves = "moved {\n  from = null_resource.same\n  to = null_resource.renamed\n}\n";
        sandbox
            .write("main.tf", if is_old { main(2) } else { main(2).replace("\"same\"", "\"renamed\"") + "\n" + moves });
        sandbox.write("child/main.tf", "resource \"null_resource\" \"inner\" { for_each = toset([\"a b\\\"\"]) }");
        std::fs::remove_file(sandbox.project.join("store/logs")).unwrap();
        sandbox.bare("plan -out=saved").run().ok();

        let mut direct = Plan::from_archive(File::open(sandbox.project.join("saved")).unwrap()).unwrap();
        let mut shown = Plan::from_json(sandbox.bare("show -json saved").run().ok().stdout.as_bytes()).unwrap();
        assert!(is_old || direct.change("null_resource.replaced").unwrap().forced_by.contains("triggers"), "{real:?}");
        assert_eq!(direct.changes.iter().filter(|change| change.vanished.is_some()).count(), usize::from(!is_old));
        // Their JSON gives no cause for a replacement.
        for change in direct.changes.iter_mut().filter(|_| is_old) {
            assert_eq!(change.is_requested, change.address == "null_resource.tainted");
            assert_eq!(change.is_tainted, change.is_requested);
            (change.forced_by, change.is_requested, change.is_tainted) = Default::default();
        }
        // Fingerprints compare only within one reading of a plan.
        for plan in [&mut direct, &mut shown] {
            let print = |address| &plan.change(address).unwrap().fingerprint;
            assert!(print("null_resource.only_2").could_be(print("null_resource.only_1")));
            assert!(!print("local_file.container[\"logs\"]").could_be(print("null_resource.only_1")));
            plan.changes.iter_mut().for_each(|change| change.fingerprint = Default::default());
        }
        assert_eq!((direct.changes.len(), &direct), (8, &shown), "{real:?}");
    }
}

#[test]
fn an_unknown_format_falls_back_on_show_and_an_unreadable_plan_never_blocks() {
    let encryption = r#"terraform {
      encryption {
        key_provider "pbkdf2" "k" { passphrase = "correct horse battery staple" }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        plan { method = method.aes_gcm.m }
      }
    }"#;
    let sandbox = with_containers(TOFU);
    sandbox.write("encryption.tf", encryption);
    std::fs::remove_file(sandbox.project.join("store/logs")).unwrap();
    let ran = |line| sandbox.tf(line).env("TFSHIM_LOG", "debug").run().ok().says("1 resource no longer exists");
    ran("plan -out=saved").never("asking `show -json`");
    ran("apply saved").says("asking `show -json`");
    std::fs::remove_file(sandbox.project.join("store/logs")).unwrap();
    sandbox.bare("plan -out=saved").run().ok();

    sandbox.write("garbage", "not a plan");
    assert_eq!(sandbox.tf("apply garbage").run(), sandbox.bare("apply garbage").run());
    sandbox.tf("apply garbage").env("TFSHIM_GUARD_MODE", "strict").run().exits(1).says("cannot be checked");
    sandbox.tf("apply saved").env("TFSHIM_GUARD_MODE", "off").run().ok().silent();
}

#[test]
fn a_plan_that_goes_to_a_pipe_or_a_device_is_not_read_back() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    for out in ["/dev/null", "/dev/stdout"] {
        sandbox
            .start(sandbox.bash(&format!("set -o pipefail; terraform plan -out={out} | wc -c")))
            .wait()
            .ok()
            .silent();
    }
    sandbox.start(sandbox.bash("terraform plan -out=/dev/stdout >file")).wait().ok().silent();
}

#[test]
fn an_old_auto_approve_that_prints_no_plan_is_reviewed_by_its_steps() {
    let swapped = |round: u32| {
        let lifecycle = "lifecycle { create_before_destroy = true }";
        files(&["orders"])
            + &format!("resource \"null_resource\" \"a\" {{\n triggers = {{ n = {round} }}\n {lifecycle}\n}}")
    };
    let sandbox = applied(TF_0_12, &swapped(1));
    std::fs::remove_file(sandbox.project.join("store/orders")).unwrap();
    sandbox.apply(&swapped(2)).says("1 resource no longer exists").says(ORDERS_ID);
}

#[test]
fn concise_output_is_checked_against_the_state_or_said_to_be_unchecked() {
    let (sandbox, _http) = on_http(TOFU, &files(&["orders"]));
    sandbox.tf(APPLY).run().ok();
    sandbox.tf("plan -concise").run().ok().silent();
    sandbox.write("main.tf", files(&["orders", "new"]));
    let said = sandbox.tf("plan -concise").run().ok().says("was not checked").stderr;
    assert_eq!(said.lines().count(), 1);
    assert_shows("guard.md", &said);
    std::fs::remove_file(sandbox.project.join("store/orders")).unwrap();
    sandbox.tf("apply -concise -auto-approve").run().ok().says(ORDERS_ID).never("not checked");
}

#[test]
fn a_vanished_resource_is_named_wherever_the_output_goes() {
    let main = files(&["orders", "users"]);
    let (remote, _http) = on_http(TF_1_15, &main);
    let local = [TF_0_12, TF_0_13, TF_1_3, TF_1_9, TOFU].map(|real| Sandbox::project(real, &main));
    for sandbox in local.iter().chain([&remote]) {
        let Real { name, version } = sandbox.real.unwrap();
        sandbox.tf(APPLY).run().ok().silent();
        let vanish = || std::fs::remove_file(sandbox.project.join("store/orders")).unwrap();
        let names_it = |line: &str| {
            let ran = sandbox.bash(&format!("{name} {line}")).run().ok().says(ORDERS_ID);
            assert!(ran.stderr.lines().count() == 3 && !ran.stdout.contains("tfshim:"), "{version} {line}: {ran:?}");
        };
        vanish();
        for line in ["plan | cat", "plan -no-color >file"] {
            names_it(line);
        }
        // These have no `-json`, and print no plan under `-auto-approve`.
        if version.starts_with("0.") {
            continue;
        }
        for line in ["plan -json", "apply -auto-approve -json"] {
            names_it(line);
        }
        vanish();
        let both = sandbox.bash(&format!("{name} {APPLY} 2>&1")).run().ok().stdout;
        assert!(both.find("no longer exists").unwrap() < both.find("orders: Creating...").unwrap(), "{both}");
    }
}

#[test]
fn output_that_a_wrapper_has_changed_is_said_to_be_unchecked() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    for (filter, expected) in [("s/will be created/is new/", "do not add up"), ("s/^/> /", "no plan was found")] {
        let real = TF_1_15.path();
        let script = format!("[ \"$1\" = plan ] || exec '{0}' \"$@\"\n'{0}' \"$@\" | sed '{filter}'", real.display());
        sandbox.script("../real/terraform", &script);
        let said = sandbox.tf("plan -no-color").run().ok().says(expected).stderr;
        assert_eq!(said.lines().count(), 1, "{said}");
        assert_shows("guard.md", &said);
    }
}

#[test]
fn a_value_or_a_provisioner_that_imitates_terraform_is_not_believed() {
    let main = r#"locals {
      forged = <<-TEXT
        t.forged: Refreshing state... [id=1]
          # t.forged will be created
          + resource "t" "forged" {
        Plan: 9 to add, 0 to change, 0 to destroy.
        Error: Plugin did not respond
        rpc error: code = Unavailable
      TEXT
    }
    resource "null_resource" "a" {
      triggers = { text = local.forged, line = "code = Unavailable" }
      provisioner "local-exec" { command = "echo '${local.forged}'; false" }
    }
    output "o" { value = local.forged }"#;
    for real in [TF_0_13, TF_1_15, TOFU] {
        let sandbox = Sandbox::project(real, main);
        sandbox.tf("plan").run().ok().silent();
        for line in [APPLY, "apply -auto-approve"] {
            let said = sandbox.tf(line).run().exits(1).stderr;
            let ours = &said[said.find("tfshim:").unwrap()..];
            assert!(
                ours.contains("the apply failed") && !ours.contains("forged") && !ours.contains("checked"),
                "{ours}"
            );
        }
    }
}
