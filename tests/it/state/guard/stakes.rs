//! Data, the project's own rules and wrong targets, in the forms and places that the week does not reach.

use std::collections::BTreeSet;

use serde_json::json;
use tfshim::guard::review::listed_types;
use tfshim::terraform::plan::DATA_ATTRIBUTES;

use super::drill::{applied, files};
use crate::state::on_http;
use crate::support::backends::{Http, declare};
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::{Run, Sandbox, aws};

fn ledger(key: u32) -> String {
    format!("resource \"terraform_data\" \"ledger\" {{ triggers_replace = {key} }}\n")
}

#[test]
fn data_is_named_in_text_json_and_saved_plans_and_strict_mode_refuses_it() {
    for real in [TF_1_15, TOFU] {
        let sandbox = applied(real, &ledger(1));
        sandbox.write(".tfshim.toml", "[guard]\ndata = ['terraform_data.ledger']\nignore = ['*']");
        sandbox.write("main.tf", ledger(2));
        let named = "this plan destroys data:\n    replace  terraform_data.ledger";
        sandbox.tf("plan -json").run().ok().says(named);
        sandbox.tf("plan -out=saved").run().ok().says(&format!("{named}  (forced by triggers_replace)"));

        let finding = sandbox.tfshim("guard show --json").run().exits(3).json()["findings"][0].take();
        let fields = [&finding["kind"], &finding["addresses"], &finding["stops"]];
        assert_eq!(fields, [&json!("data"), &json!(["terraform_data.ledger"]), &json!(true)]);
        let markdown = "### Plan review by tfshim\n\n**Warning (stops an unattended apply):** this plan destroys data:\n\n\
            ```text\nreplace  terraform_data.ledger  (forced by triggers_replace)\n```\n\n\
            The new one starts empty. If you mean it, add: `-replace=terraform_data.ledger`\n";
        assert_eq!(sandbox.tfshim("guard show --markdown").run().exits(3).stdout, markdown);
        assert_eq!(sandbox.tfshim("guard show --hcl").run().ok().stdout, "");

        let strict = |line| sandbox.tf(line).env("TFSHIM_GUARD_MODE", "strict").run();
        strict("apply saved").exits(1).says(named).says("guard accept");
        sandbox.tf("plan -replace=terraform_data.ledger -out=saved").run().ok().never("destroys");
        strict("apply saved").ok().never("destroys");
        sandbox.tf("plan -destroy -target=terraform_data.ledger -out=saved").run().ok();
        strict("apply saved").ok().never("destroys");
    }
}

#[test]
fn a_plan_that_was_not_reviewed_gets_no_all_clear() {
    let sandbox = Sandbox::new(TF_1_15);
    let markdown = || sandbox.tfshim("guard show --markdown").run();
    sandbox.write("main.tf", ledger(1));
    assert_eq!(markdown().exits(1).says("no review").stdout, "");
    for (variable, value, options) in
        [("TFSHIM_OUTPUT_WATCH", "false", ">out"), ("TFSHIM_GUARD_MODE", "off", ""), ("UNUSED", "", "-var=none=1")]
    {
        sandbox.tf("plan").run().ok();
        markdown().ok().prints("No findings");
        sandbox.bash(&format!("terraform plan {options}")).env(variable, value).run();
        markdown().exits(1).says("no review");
        sandbox.tfshim("guard show").run().ok().says("no plan was reviewed");
    }
    sandbox.bash("terraform plan -out=saved >out").env("TFSHIM_OUTPUT_WATCH", "false").run().ok();
    markdown().ok().prints("No findings");
}

#[test]
fn a_copied_directory_does_not_come_to_own_the_state_by_applying_it() {
    let (sandbox, _http) = on_http(TF_1_15, "");
    sandbox.write("main.tf", ledger(1));
    sandbox.write(".tfshim.toml", "[guard]\ndata = ['terraform_data.ledger']");
    sandbox.bash("git init -q; mkdir a b; cp *.tf a; mv *.tf b").run().ok();
    let run = |dir: &str, line: &str| sandbox.tf(&format!("-chdir={dir} {line}")).run();
    for dir in ["a", "b"] {
        run(dir, "init").ok();
    }
    run("a", APPLY).ok().silent();
    run("b", APPLY).ok().says("was last applied from");
    run("b", "destroy -auto-approve").exits(1).says("was also applied from").says("has moved here").says("stopped");
    // Once the first directory has a state of its own, this one is the copy's.
    sandbox.bash("rm -r a/*.tf a/.terraform; cp b/main.tf a").run().ok();
    run("a", "plan").ok();
    run("b", "plan").ok().silent();
}

#[test]
fn a_forgotten_variable_file_stops_a_machine_that_has_never_applied() {
    let config = "variable \"n\" { default = 1 }\nresource \"terraform_data\" \"db\" { count = var.n }\n";
    for (file, has_planned) in [("prod.tfvars", false), ("large.tfvars", true)] {
        let sandbox = Sandbox::new(TF_1_15);
        sandbox.write("main.tf", config);
        sandbox.write(file, "n = 2");
        sandbox.write(".tfshim.toml", "[guard]\ndata = ['terraform_data.db*']");
        sandbox.bare("workspace new prod").run().ok();
        sandbox.bare(&format!("{APPLY} -var-file={file}")).run().ok();
        if has_planned {
            sandbox.tf(&format!("plan -var-file={file}")).run().ok().silent();
        }
        sandbox.tf(APPLY).run().exits(1).says(&format!("lacks {file}, which seems to go with workspace prod"));
    }
}

#[test]
fn a_key_that_git_never_had_is_a_teammate_s_only_where_the_keys_are_written_out() {
    let config = |keys: &str| {
        format!("locals {{ keys = {keys} }}\nresource \"terraform_data\" \"db\" {{ for_each = toset(local.keys) }}\n")
    };
    let share = "git init -q; git add *.tf; git -c user.name=a -c user.email=a@b commit -qm a
        git update-ref refs/remotes/origin/main HEAD";
    for (keys, is_behind) in [(r#"["a"]"#, true), (r#"concat(["a"], tolist(fileset("site", "*")))"#, false)] {
        let (sandbox, _http) = on_http(TF_1_15, &config(r#"["a", "b"]"#));
        sandbox.bare(APPLY).run().ok();
        sandbox.write("main.tf", config(keys));
        sandbox.bash(share).run().ok();
        let said = sandbox.tf("plan").run().ok().prints("1 to destroy").stderr;
        assert_eq!(said.contains("your checkout has never had"), is_behind, "{keys}: {said}");
    }
}

#[test]
fn the_last_plan_without_changes_says_which_variable_files_are_usual() {
    let sandbox = Sandbox::new(TF_1_15);
    let config = |count: usize| {
        format!("variable \"v\" {{ default = 1 }}\nresource \"terraform_data\" \"a\" {{ count = {count} }}\n")
    };
    sandbox.write("main.tf", config(2));
    sandbox.write("debug.tfvars", "v = 2");
    sandbox.write("prod.tfvars", "v = 3");
    sandbox.bash("ln -s prod.tfvars terraform.tfvars").run().ok();
    sandbox.bare("workspace new prod").run().ok();
    sandbox.bare(APPLY).run().ok();
    for (options, is_named) in
        [(None, false), (Some(""), false), (Some("-var-file=debug.tfvars"), true), (Some(""), false)]
    {
        sandbox.write("main.tf", config(2));
        if let Some(options) = options {
            sandbox.tf(&format!("plan {options}")).run().ok();
        }
        sandbox.write("main.tf", config(1));
        assert_eq!(sandbox.tf("plan").run().ok().stderr.contains("this run lacks"), is_named, "{options:?}");
    }
}

#[test]
fn the_advice_to_add_replace_is_for_one_unit_alone() {
    let sandbox = applied(TF_1_15, &ledger(1));
    sandbox.write(".tfshim.toml", "[guard]\ndata = ['terraform_data.ledger']");
    sandbox.write("terragrunt.hcl", "");
    sandbox.write("main.tf", ledger(2));
    sandbox.tf("plan").run().ok().says("add for this unit alone, never with --all: -replace=terraform_data.ledger");
}

#[test]
fn prevent_destroy_is_remembered_until_an_apply_without_it() {
    let block = |lifecycle: &str| format!("resource \"terraform_data\" \"a\" {{\n  {lifecycle}\n}}\n");
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.write("child/main.tf", block("lifecycle { prevent_destroy = true }"));
    sandbox.write("main.tf", "module \"m\" {\n  source = \"./child\"\n  count = 1\n}\n");
    sandbox.bash(&format!("terraform init && terraform {APPLY}")).run().ok().silent();
    sandbox.write("child/main.tf", "");
    for line in ["plan", "plan -destroy"] {
        sandbox.tf(line).run().ok().says("destroy  module.m[0].terraform_data.a  (protected by prevent_destroy)");
    }
    sandbox.write("child/main.tf", block(""));
    sandbox.tf(APPLY).run().ok().silent();
    sandbox.write("child/main.tf", "");
    sandbox.tf(APPLY).run().ok().silent();
}

#[test]
fn a_destroy_that_only_forgets_says_so_with_the_way_back() {
    let sandbox = applied(TF_1_15, &files(&["orders", "users"]));
    sandbox.bash("mv store elsewhere").run().ok();
    let said = sandbox.tf("destroy -auto-approve").run().ok().says("this destroy forgot 2 resources").stderr;
    sandbox.bash(&format!("mv elsewhere store; {} --yes", said.rsplit_once("run: ").unwrap().1.trim())).run().ok();
    sandbox.tf("plan -detailed-exitcode").run().ok().silent();
    sandbox.tf("destroy -auto-approve").run().ok().silent();
}

#[test]
fn a_migration_over_other_resources_is_named_above_the_question_and_can_be_undone() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    declare(&sandbox, "local", "");
    for name in ["prod", "staging"] {
        sandbox.bare(&format!("init -reconfigure -backend-config=path={name}.tfstate")).run().ok();
        sandbox.bare(APPLY).run().ok();
    }
    let id = || serde_json::from_str::<serde_json::Value>(&sandbox.read("prod.tfstate")).unwrap()["resources"].take();
    let prod = id();
    let migrate = "terraform init -migrate-state -backend-config=path=prod.tfstate 2>&1";
    let screen = sandbox.bash(&format!("echo no | {migrate}")).run().ok().never("has replaced").stdout;
    assert!(screen.find("which holds 1 other resource").unwrap() < screen.find("Do you want").unwrap(), "{screen}");
    assert_shows("guard.md", &screen);

    sandbox.bare("init -reconfigure -backend-config=path=staging.tfstate").run().ok();
    let said =
        sandbox.tf("init -force-copy -backend-config=path=prod.tfstate").run().ok().says("init has replaced").stderr;
    assert_ne!(id(), prod);
    sandbox.bash(&format!("{} --yes", said.rsplit_once("run: ").unwrap().1.trim())).run().ok();
    assert_eq!(id(), prod);
    sandbox.tf("init -force-copy -backend-config=path=new.tfstate").run().ok().silent();
}

#[test]
fn a_local_state_that_was_not_copied_to_a_new_backend_is_pointed_out() {
    let sandbox = applied(TF_1_15, &nulls(&["a", "b"]));
    let _http = Http::start(&sandbox);
    sandbox.bash("echo no | terraform init").run().ok();
    let said = sandbox.tf("plan").run().ok().says("creates 2 resources that another state already holds").stderr;
    sandbox.bash(said.rsplit_once("run: ").unwrap().1).run().ok();
    sandbox.tf("plan -detailed-exitcode").run().ok().silent();
}

#[test]
fn without_git_the_ledger_alone_tells_a_teammate_s_resource_from_one_that_ci_applied_for_me() {
    let (sandbox, _http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.write("main.tf", nulls(&["a", "mine"]));
    sandbox.tf("plan").run().ok().silent();
    sandbox.write("main.tf", nulls(&["a", "mine", "theirs"]));
    sandbox.bare(APPLY).run().ok();
    sandbox.write("main.tf", nulls(&["a"]));
    for _ in 0..2 {
        let ran = sandbox.tf("plan").run().ok().says("1 resource that your checkout has never had").says("theirs");
        assert!(!ran.stderr.contains("mine") && !ran.stderr.contains("git"), "{}", ran.stderr);
    }
    for names in [&["a", "theirs"][..], &["a"]] {
        sandbox.write("main.tf", nulls(names));
        sandbox.tf("plan").run().ok().silent();
    }
}

#[test]
fn git_is_asked_only_about_a_plan_that_loses_something() {
    let sandbox = applied(TF_1_15, &nulls(&["a", "b"]));
    sandbox.bash("git init -q; git add main.tf; git -c user.name=a -c user.email=a@b commit -qm a").run().ok();
    let plan = |names| {
        sandbox.write("main.tf", nulls(names));
        sandbox.tf("plan").env("TFSHIM_LOG", "debug").run().ok()
    };
    plan(&["a", "b", "c"]).never("asking git");
    plan(&["a"]).says("asking git").never("git gave no answer");
}

#[test]
fn a_random_string_s_value_is_never_shown() {
    let sandbox =
        applied(TF_1_15, &(nulls(&["a"]) + "resource \"random_string\" \"s\" {\n length = 20\n special = false\n}\n"));
    let state: serde_json::Value = serde_json::from_str(&sandbox.read("terraform.tfstate")).unwrap();
    let value = state["resources"][1]["instances"][0]["attributes"]["result"].as_str().unwrap();
    sandbox.bare("state rm random_string.s").run().ok();
    let said = sandbox.tf("plan").run().ok().says("random_string.s").never(value).never("import {").stderr;
    for options in ["", "--json", "--hcl", "--markdown"] {
        sandbox.tfshim(&format!("guard show {options}")).run().never(value).never("import {");
    }
    sandbox.bash(said.rsplit_once("run: ").unwrap().1).run().ok().prints(value);
}

#[test]
fn guard_show_is_silent_once_a_recovery_is_finished() {
    let (sandbox, http) = on_http(TF_1_15, SLOW);
    sandbox.crash(APPLY);
    http.held().lock = None;
    sandbox.tf("plan").run().ok().says("did not save");
    sandbox.tfshim("guard show").run().exits(3).prints("null_resource.first");
    sandbox.tfshim("recover --forget").run().ok();
    sandbox.tfshim("guard show").run().ok().prints("No findings");
}

#[test]
fn the_table_of_data_types_agrees_with_the_aws_provider_s_schema() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.mirror_provider("aws", aws::VERSION);
    sandbox.write("main.tf", aws::PROVIDER);
    sandbox.bare("init").run().ok();
    let schema = sandbox.bare("providers schema -json").run().ok().json();
    let types =
        schema["provider_schemas"]["registry.terraform.io/hashicorp/aws"]["resource_schemas"].as_object().unwrap();
    let listed: BTreeSet<&str> = listed_types().filter(|kind| kind.starts_with("aws_")).collect();
    let unknown: Vec<&&str> = listed.iter().filter(|kind| !types.contains_key(**kind)).collect();
    // Each type with a telltale attribute has been looked at, and either holds data or is an exception.
    let has_telltale = |block: &serde_json::Value| {
        DATA_ATTRIBUTES.iter().any(|name| !block["attributes"][name].is_null() || !block["block_types"][name].is_null())
    };
    let unlisted =
        types.iter().filter(|(kind, schema)| has_telltale(&schema["block"]) && !listed.contains(kind.as_str()));
    let unlisted: Vec<&String> = unlisted.map(|(kind, _)| kind).collect();
    assert!(
        listed.len() > 50 && unknown.is_empty() && unlisted.is_empty(),
        "unknown: {unknown:?}\nunlisted: {unlisted:?}"
    );
}
