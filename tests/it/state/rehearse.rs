use serde_json::json;

use super::guard::SERVER;
use super::on_http;
use crate::support::parts::{TF_0_13, TF_1_5, TF_1_15};
use crate::support::project::{APPLY, nulls};
use crate::support::{Real, Run, Sandbox, wait_until};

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
    sandbox.tfshim("rehearse --upgrade-providers").run().ok().prints("no version would change");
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
fn an_interrupted_rehearsal_leaves_nothing_behind() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    http.held().stalls = true;
    let mut job = sandbox.start(sandbox.tfshim("rehearse --upgrade-providers"));
    wait_until("it is planning", || job.members().iter().any(|(_, line)| line.contains("terraform plan")));
    job.signal_group(nix::sys::signal::SIGINT);
    http.held().stalls = false;
    job.wait().exits(1).says("interrupted");
    assert_no_scratch(&sandbox);
}

#[test]
fn an_interrupt_while_the_plan_is_read_leaves_nothing_behind() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.write("main.tf", "resource \"terraform_data\" \"a\" {}");
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    // It would go on for longer than any test waits.
    for target in ["0", "$PPID"] {
        let show = format!("if [ \"$1\" = show ]; then kill -INT {target}; exec sleep 500; fi");
        sandbox.script("../real/terraform", &format!("{show}\nexec {} \"$@\"", TF_1_15.path().display()));
        sandbox.start(sandbox.tfshim("rehearse --upgrade-providers")).wait().exits(1).says("interrupted");
    }
    assert_no_scratch(&sandbox);
}

#[test]
fn variables_from_a_pipe_reach_both_plans() {
    let sandbox = Sandbox::new(TF_1_15);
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
