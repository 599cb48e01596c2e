use serde_json::json;

use super::guard::SERVER;
use super::on_http;
use crate::support::manual::assert_shows;
use crate::support::parts::{self, TF_0_13, TF_1_5, TF_1_9, TF_1_15};
use crate::support::project::{APPLY, nulls};
use crate::support::{Real, Run, Sandbox, backends, wait_until};

/// Puts a release where tfenv would have installed it.
fn offer(sandbox: &Sandbox, real: Real) {
    let dir = sandbox.home.join(".tfenv/versions").join(real.version);
    std::fs::create_dir_all(&dir).unwrap();
    std::os::unix::fs::symlink(real.path(), dir.join("terraform")).unwrap();
}

fn fingerprint(sandbox: &Sandbox) -> String {
    sandbox.bash("find . ../modules | sort; find . ../modules -type f -exec cksum {} + | sort").run().stdout
}

#[track_caller]
fn assert_no_scratch(sandbox: &Sandbox) {
    assert!(tfshim::fs::list(&sandbox.data().join("scratch")).is_empty());
}

#[test]
fn only_the_difference_is_reported_and_nothing_is_touched() {
    let sandbox = Sandbox::with_providers(TF_1_5);
    offer(&sandbox, TF_1_15);
    sandbox.write("../modules/web/main.tf", SERVER);
    let main = r#"variable "v" {}
        module "web" { source = "../modules/web" }
        resource "terraform_data" "updated" { input = try(issensitive(var.v), "old") }
        "#;
    sandbox.write("main.tf", main);
    for line in ["init", "apply -auto-approve -var v=1"] {
        sandbox.bare(line).run().ok();
    }
    sandbox.write("main.tf", nulls(&["pending"]) + main);
    let before = fingerprint(&sandbox);

    let ran = sandbox
        .tfshim("rehearse 1.15.5 -- -var v=1")
        .run()
        .exits(3)
        .never("pending")
        .prints("Terraform 1.5.7 -> 1.15.5");
    ran.prints("replace module.web.null_resource.server (because of triggers)")
        .prints("update terraform_data.updated (because of input");
    sandbox.tfshim("rehearse 1.15.5 -- -var v=1 -target=null_resource.pending").run().ok().prints("would add nothing");
    sandbox.tfshim("rehearse 1.15.5").run().exits(1).says("today's plan fails");
    assert_eq!(fingerprint(&sandbox), before);
    assert_no_scratch(&sandbox);
}

#[test]
fn new_errors_are_reported_with_what_lies_behind_required_version() {
    let (sandbox, http) = on_http(TF_1_5, &format!("terraform {{ required_version = \"~> 1.5.0\" }}\n{SERVER}"));
    offer(&sandbox, TF_1_15);
    sandbox.bare(APPLY).run().ok();
    let (state, requests) = (http.state(), http.held().lock_requests);
    let report = sandbox.tfshim("rehearse 1.15 --json").run().exits(3).json();
    assert_eq!(report["errors"], json!(["required_version does not allow the candidate"]));
    assert_eq!(
        report["changes"],
        json!([{"address": "null_resource.server", "action": "replace", "attributes": ["triggers"], "vanished": false}])
    );
    assert_eq!((http.state(), http.held().lock_requests), (state, requests));

    let sandbox = Sandbox::project(TF_0_13, &(nulls(&["a"]) + "output \"o\" { value = list(1) }"));
    offer(&sandbox, TF_1_15);
    sandbox.bare(APPLY).run().ok();
    sandbox.tfshim("rehearse 1.15.5").run().exits(3).prints("error: Error in function call");
}

#[test]
fn provider_upgrades_are_tried_without_touching_the_lock_file() {
    let main = "resource \"null_resource\" \"a\" { triggers = { lock = filemd5(\".terraform.lock.hcl\") } }";
    let sandbox = Sandbox::project(TF_1_5, main);
    sandbox.bare(APPLY).run().ok();
    offer(&sandbox, TF_1_5);
    for line in ["rehearse --upgrade-providers", "rehearse 1.5.7", "rehearse"] {
        sandbox.tfshim(line).run().ok().prints("no version would change").never("planning");
    }
    sandbox.mirror_provider("null", "3.3.0");
    let before = fingerprint(&sandbox);
    sandbox
        .tfshim("rehearse --upgrade-providers")
        .run()
        .exits(3)
        .prints("hashicorp/null 3.2.4 -> 3.3.0")
        .prints("replace null_resource.a");
    assert_eq!(fingerprint(&sandbox), before);
}

#[test]
fn a_slow_plan_shows_progress_on_a_terminal() {
    let (sandbox, http) = on_http(TF_1_5, &nulls(&["a"]));
    offer(&sandbox, TF_1_15);
    http.held().stalls = true;
    let mut command = sandbox.tfshim("rehearse 1.15.5");
    command.env("TERM", "xterm");
    let mut terminal = crate::support::terminal::Terminal::start(command);
    terminal.expect("s planning");
    http.held().stalls = false;
    assert!(terminal.wait().success(), "{}", terminal.screen());
}

#[test]
fn an_interrupted_rehearsal_leaves_nothing_behind() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    offer(&sandbox, TF_1_5);
    http.held().stalls = true;
    let mut job = sandbox.start(sandbox.tfshim("rehearse 1.5.7"));
    wait_until("it is planning", || job.members().iter().any(|(_, line)| line.contains("terraform plan")));
    job.signal_group(nix::sys::signal::SIGINT);
    http.held().stalls = false;
    job.wait().exits(1).says("interrupted");
    assert_no_scratch(&sandbox);
}

#[test]
fn a_killed_rehearsal_leaves_no_state_in_clear() {
    let sandbox = Sandbox::new(TF_1_15);
    offer(&sandbox, TF_1_5);
    sandbox.apply("resource \"terraform_data\" \"a\" {}");
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    // By then the copy of the state and the saved plan both exist.
    let show = "if [ \"$1\" = show ]; then kill -KILL 0; fi";
    sandbox.script("../real/terraform", &format!("{show}\nexec {} \"$@\"", TF_1_15.path().display()));
    assert_eq!(sandbox.start(sandbox.tfshim("rehearse 1.5.7")).wait().status.code(), None);
    wait_until("the copy is gone", || tfshim::fs::list(&sandbox.data().join("scratch")).is_empty());
}

#[test]
fn an_interrupt_while_the_plan_is_read_leaves_nothing_behind() {
    let sandbox = Sandbox::new(TF_1_15);
    offer(&sandbox, TF_1_5);
    sandbox.write("main.tf", "resource \"terraform_data\" \"a\" {}");
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    // It would go on for longer than any test waits.
    for target in ["0", "$PPID"] {
        let show = format!("if [ \"$1\" = show ]; then kill -INT {target}; exec sleep 500; fi");
        sandbox.script("../real/terraform", &format!("{show}\nexec {} \"$@\"", TF_1_15.path().display()));
        sandbox.start(sandbox.tfshim("rehearse 1.5.7")).wait().exits(1).says("interrupted");
    }
    assert_no_scratch(&sandbox);
}

#[test]
fn variables_from_a_pipe_reach_both_plans() {
    let sandbox = Sandbox::new(TF_1_5);
    offer(&sandbox, TF_1_15);
    let main = "variable \"n\" { default = \"dev\" }\nresource \"terraform_data\" \"a\" { triggers_replace = var.n }";
    sandbox.write("main.tf", main);
    sandbox.bare("apply -auto-approve -var n=prod").run().ok();
    for flag in ["-var-file=", "--var-file "] {
        sandbox
            .bash(&format!("tfshim rehearse 1.15.5 -- {flag}<(echo 'n = \"prod\"')"))
            .run()
            .ok()
            .prints("add nothing");
    }
}

#[test]
fn a_backend_that_needs_reconfiguring_is_reconfigured_in_the_copy_with_its_partial_settings() {
    let mut sandbox = Sandbox::with_providers(TF_1_9);
    let _s3 = backends::s3(&sandbox, "");
    let block = sandbox.read("backend.tf");
    let (partial, whole): (Vec<&str>, Vec<&str>) = block.lines().partition(|line| line.contains("key = "));
    sandbox.write("backend.tf", whole.join("\n"));
    sandbox.write("../settings.hcl", partial.join("\n"));
    // This trigger changes with the first version that has `ephemeralasnull`, 1.10.
    let main = nulls(&["stays"]) + &SERVER.replace("issensitive", "ephemeralasnull");
    sandbox.write("main.tf", main);
    for line in ["init -backend-config=../settings.hcl", "workspace new prod", APPLY] {
        sandbox.bare(line).run().ok();
    }
    sandbox
        .bash("mkdir -p terraform.tfstate.d/left; terraform state pull > terraform.tfstate.d/left/terraform.tfstate")
        .run()
        .ok();
    // Nothing may be downloaded for it.
    std::fs::rename(sandbox.home.join(".terraform.d/plugins"), sandbox.home.join("plugins")).unwrap();
    sandbox
        .bash(
            "cd .terraform/providers/*/*/null/*; p=$(readlink *); n=$(ls); rm $n; cp -RL ~/plugins/${p#*/plugins/} $n",
        )
        .run()
        .ok();
    offer(&sandbox, TF_1_15);
    offer(&sandbox, TF_1_9);
    let before = fingerprint(&sandbox);

    let ran = sandbox.tfshim("rehearse 1.15").run().exits(3).never("error").never("stays").never("s3-secret-key");
    assert_shows("upgrades.md", &(ran.stderr + &ran.stdout));
    assert_eq!(fingerprint(&sandbox), before);
    assert_eq!(sandbox.bare("workspace list").run().ok().stdout.split_whitespace().count(), 3);
    assert_no_scratch(&sandbox);

    // An update bot has changed the pin, and then the user has taken the step that was advised.
    sandbox.tf("plan -detailed-exitcode").run().ok();
    sandbox.use_real(TF_1_15);
    let report = sandbox.tfshim("rehearse --json").run().exits(3).json();
    assert_eq!((&report["upgrades"], &report["errors"]), (&json!(["Terraform 1.9.8 -> 1.15.5"]), &json!([])));
    assert_eq!(report["init"], "terraform init -reconfigure");
    std::fs::remove_dir_all(sandbox.project.join("terraform.tfstate.d")).unwrap();
    std::fs::rename(sandbox.home.join("plugins"), sandbox.home.join(".terraform.d/plugins")).unwrap();
    sandbox.bare("init -reconfigure -backend-config=../settings.hcl").run().ok();
    sandbox.tfshim("rehearse").run().exits(3).prints("replace null_resource.server").never("-reconfigure");
}

/// Offers a 2.9.1 of the `local` provider that looks for its files in the wrong place.
fn offer_faulty_provider(sandbox: &Sandbox) {
    let platform = crate::support::registry::own_platform();
    let dir = sandbox.home.join(format!(".terraform.d/plugins/registry.terraform.io/hashicorp/local/2.9.1/{platform}"));
    let real = parts::provider("local", "2.9.0");
    sandbox.script(dir.join("terraform-provider-local_v2.9.1"), &format!("cd \"$TMPDIR\"\nexec '{}'", real.display()));
}

#[test]
fn an_update_bot_s_provider_pin_is_compared_with_what_is_locked_or_was_last_applied() {
    let pin = |version: &str| format!("terraform {{\n required_providers {{\n local = \"{version}\"\n }}\n}}\n");
    let sandbox = Sandbox::with_providers(TF_1_15);
    sandbox.write(
        "../modules/store/main.tf",
        "resource \"local_file\" \"orders\" {\n filename = \"f\"\n content = \"\"\n}",
    );
    sandbox.write("../modules/store/versions.tf", pin("2.9.0"));
    sandbox.write("main.tf", nulls(&["a"]) + "module \"store\" { source = \"../modules/store\" }");
    for line in ["init", APPLY] {
        sandbox.bare(line).run().ok();
    }
    offer_faulty_provider(&sandbox);
    sandbox.mirror_provider("null", "3.3.0");
    let rehearsed = |line: &str| {
        let before = fingerprint(&sandbox);
        let ran = sandbox.tfshim(line).run().exits(3).prints("hashicorp/local 2.9.0 -> 2.9.1");
        assert_eq!(fingerprint(&sandbox), before);
        ran.prints("create module.store.local_file.orders (it vanishes during the refresh)")
    };

    // The pin alone has changed.
    sandbox.write("../modules/store/versions.tf", pin("2.9.1"));
    let ran = rehearsed("rehearse").never("hashicorp/null").prints("terraform init -upgrade");
    assert_shows("upgrades.md", &(ran.stderr + &ran.stdout));
    rehearsed("rehearse --upgrade-providers").prints("hashicorp/null 3.2.4 -> 3.3.0");

    // So has the lock file, but the old package is still the one that is installed.
    let old_lock = sandbox.read(".terraform.lock.hcl");
    sandbox.bash("TF_DATA_DIR=../bot ../real/terraform init -upgrade").run().ok();
    let new_lock = sandbox.read(".terraform.lock.hcl");
    rehearsed("rehearse").never("init -upgrade");

    // Only the last apply tells of it.
    sandbox.write(".terraform.lock.hcl", old_lock);
    sandbox.write("../modules/store/versions.tf", pin("2.9.0"));
    sandbox.tf(APPLY).run().ok();
    sandbox.write(".terraform.lock.hcl", new_lock);
    sandbox.write("../modules/store/versions.tf", pin("2.9.1"));
    sandbox.bash("rm -r .terraform; ../real/terraform init").run().ok();
    rehearsed("rehearse");
    assert_no_scratch(&sandbox);
}

#[test]
fn missing_variables_and_missing_dashes_get_the_command_to_type() {
    let sandbox = Sandbox::new(TF_1_5);
    offer(&sandbox, TF_1_15);
    sandbox.write("main.tf", "variable \"env\" {}\nresource \"terraform_data\" \"a\" { input = var.env }");
    sandbox.tfshim("rehearse 1.15").run().exits(1).says("tfshim rehearse 1.15 -- -var env=VALUE");
    sandbox.bare("workspace new prod").run().ok();
    for name in ["prod", "staging"] {
        sandbox.write(format!("{name}.tfvars"), format!("env = \"{name}\""));
    }
    for (line, code) in
        [("rehearse 1.15", 1), ("rehearse 1.15 -var-file=prod.tfvars", 2), ("rehearse --var-file prod.tfvars 1.15", 2)]
    {
        let said = sandbox.tfshim(line).run().exits(code).stderr;
        let command = said.trim_end().rsplit_once(": ").unwrap().1;
        assert_eq!(command, "tfshim rehearse 1.15 -- -var-file=prod.tfvars");
        assert_shows("upgrades.md", &said);
    }
    sandbox.tfshim("rehearse 1.15 -- -var-file=prod.tfvars").run().ok();
    let mistyped = sandbox.tfshim("rehearse -var env=planted --upgrade-providers").run().exits(2).never("planted");
    mistyped.says("tfshim rehearse --upgrade-providers -- -var=NAME=VALUE");
}
