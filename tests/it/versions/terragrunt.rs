//! Units of the real Terragrunt. What a message says to type is run as it was printed.

mod guard;
mod pasted;

use std::os::unix::fs::symlink;
use std::process::Command;

use super::*;
use crate::support::Ran;
use crate::support::backends::Http;
use crate::support::manual::assert_shows;
use crate::support::parts::{self, TF_1_5, TF_1_9, TF_1_15};
use crate::support::project::{SLOW, nulls};

const UNIT: &str = "live/my app";
const CONFIG: &str = r#"
include "root" {
  path = find_in_parent_folders("root.hcl")
}
terraform {
  source = "../../modules//app"
}
"#;

/// A repository with one unit, whose module needs an input that only Terragrunt supplies.
fn repository(main_tf: &str) -> Sandbox {
    let sandbox = Sandbox::with_providers(TF_1_15);
    symlink(parts::tool("terragrunt"), sandbox.root.join("real/terragrunt")).unwrap();
    // Terragrunt switches to OpenTofu as soon as it finds one.
    std::fs::remove_file(sandbox.root.join("shims/tofu")).unwrap();
    sandbox.write(".git/HEAD", "");
    sandbox.write("live/root.hcl", "inputs = { name = \"app\" }\n");
    sandbox.write(format!("{UNIT}/terragrunt.hcl"), CONFIG);
    sandbox.write("modules/app/variables.tf", "variable \"name\" {}\n");
    sandbox.write("modules/app/main.tf", main_tf);
    sandbox
}

/// Terragrunt generates the backend, so no file in the unit or the module names it.
fn remote_state(sandbox: &Sandbox) -> Http {
    let http = Http::start(sandbox);
    let generate = format!(
        "generate \"backend\" {{\n  path = \"backend.tf\"\n  if_exists = \"overwrite\"\n  contents = <<EOT\n{}EOT\n}}\n",
        sandbox.read("backend.tf")
    );
    std::fs::remove_file(sandbox.project.join("backend.tf")).unwrap();
    sandbox.write("live/root.hcl", sandbox.read("live/root.hcl") + &generate);
    http
}

/// A line typed into a shell that stands in `dir`.
fn typed(sandbox: &Sandbox, dir: &str, line: &str) -> Command {
    let mut shell = sandbox.bash(line);
    shell.current_dir(sandbox.project.join(dir)).env("TG_NO_COLOR", "true").env("TG_NON_INTERACTIVE", "true");
    shell
}

/// The rest of the first line that holds `lead`.
#[track_caller]
fn after(ran: &Ran, lead: &str) -> String {
    let mut lines = ran.stderr.lines().chain(ran.stdout.lines());
    let found = lines.find_map(|line| line.split_once(lead));
    found.unwrap_or_else(|| panic!("no {lead:?} in\n{}{}", ran.stdout, ran.stderr)).1.trim().to_owned()
}

/// Kills an apply whose module is `slow_module`.
fn kill_an_apply(sandbox: &Sandbox, dir: &str, line: &str) {
    sandbox.start_slow(typed(sandbox, dir, line)).kill();
    sandbox.write("go", "");
}

fn slow_module(sandbox: &Sandbox) -> String {
    SLOW.replace("touch started", &format!("cd {}; touch started", sandbox.project.display()))
}

/// The version of the binary that last wrote a state.
fn writer(http: &Http) -> String {
    serde_json::from_str::<serde_json::Value>(&http.state()).unwrap()["terraform_version"].as_str().unwrap().to_owned()
}

fn install_real(sandbox: &Sandbox, real: parts::Real) {
    let dir = store(sandbox).join("versions").join(real.version);
    std::fs::create_dir_all(&dir).unwrap();
    symlink(real.path(), dir.join("terraform")).unwrap();
}

#[test]
fn commands_in_a_unit_act_on_its_real_state() {
    let sandbox = repository(&nulls(&["a", "b"]));
    let http = remote_state(&sandbox);
    let run = |line: &str| typed(&sandbox, UNIT, line).run();
    run("terragrunt apply -auto-approve").ok();
    let id = run("tfshim backup create").ok().stdout;
    run("terragrunt state rm null_resource.b").ok();
    assert!(!http.state().contains("\"b\""));
    run("tfshim log").ok().prints("state rm");
    run("tfshim backup diff latest").ok();

    let restored = run(&format!("tfshim backup restore --yes {}", id.trim())).ok();
    assert!(http.state().contains("\"b\""));
    run(&(after(&restored, "To undo this, run: ") + " --yes")).ok();
    assert!(!http.state().contains("\"b\""));
    assert!(!sandbox.exists(format!("{UNIT}/terraform.tfstate")));

    http.lock_as("someone@elsewhere");
    run("tfshim lock status").exits(3).prints("someone@elsewhere");
    http.held().lock = None;
    run("terragrunt plan -out=tfplan").ok();
    run("tfshim guard accept tfplan").ok().prints("Accepted");
    run("tfshim pin").ok();
    assert_eq!(sandbox.read(format!("{UNIT}/.terraform-version")), "1.15.5\n");
    let lock_file = sandbox.project.join(UNIT).join(".terraform.lock.hcl");
    std::fs::write(&lock_file, "provider {").unwrap();
    run("tfshim providers check").exits(3);
    run("tfshim doctor").exits(3).prints(lock_file.to_str().unwrap());
}

#[test]
fn a_rehearsal_says_how_to_get_the_units_inputs() {
    let sandbox = repository(&nulls(&["a"]));
    let _http = remote_state(&sandbox);
    install_real(&sandbox, TF_1_9);
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok();
    for (dir, options) in [(UNIT, String::new()), (".", format!("-C '{UNIT}'"))] {
        let failed = typed(&sandbox, dir, &format!("tfshim {options} rehearse 1.9.8")).run().exits(1);
        typed(&sandbox, dir, &after(&failed, "inputs, run: ")).run().ok().prints("would add nothing");
    }
}

#[test]
fn the_advice_after_a_kill_clears_the_lock_wherever_the_user_stands() {
    let sandbox = repository("");
    sandbox.write("modules/app/main.tf", slow_module(&sandbox));
    let http = remote_state(&sandbox);
    for (dir, terragrunt) in [
        (UNIT, "terragrunt run --"),
        ("live", "terragrunt run --all --"),
        // Now the unit has two working copies.
        ("", "terragrunt run --all --working-dir live --download-dir ../../downloads --"),
    ] {
        kill_an_apply(&sandbox, dir, &format!("{terragrunt} apply -auto-approve"));
        assert!(http.is_locked());
        let plan = typed(&sandbox, dir, &format!("{terragrunt} plan")).run().exits(1);
        typed(&sandbox, dir, &format!("echo yes | {}", after(&plan, "clear it with: "))).run().ok();
        assert!(!http.is_locked(), "{terragrunt}");
    }
}

#[test]
fn strict_modes_advice_works_under_terragrunt_and_after_chdir() {
    let sandbox = repository(&nulls(&["a"]));
    sandbox.write("live/.tfshim.toml", "[guard]\nmode = \"strict\"\n");
    let http = remote_state(&sandbox);
    let downloads = sandbox.root.join("downloads");
    sandbox.script("../real/tofu", "exit 1");
    let line = format!("terragrunt run --all --tf-path terraform --download-dir {} -- apply", downloads.display());
    let refused = typed(&sandbox, "live", &line).run().exits(1).says("strict");
    let commands = refused.stderr.lines().filter_map(|line| line.find("terragrunt run ").map(|at| &line[at..]));
    for command in commands.take(2) {
        typed(&sandbox, "live", command).run().ok();
    }
    assert!(http.state().contains("null_resource"));

    sandbox.write("live/plain dir/main.tf", nulls(&["a"]));
    typed(&sandbox, "", "terraform '-chdir=live/plain dir' init").run().ok();
    let refused = typed(&sandbox, "", "terraform '-chdir=live/plain dir' apply -auto-approve").run().exits(1);
    for command in refused.stderr.lines().filter_map(|line| line.find("terraform -chdir").map(|at| &line[at..])) {
        typed(&sandbox, "", command).run().ok();
    }
    assert!(sandbox.read("live/plain dir/terraform.tfstate").contains("null_resource"));
}

#[test]
fn with_no_working_copy_or_several_commands_refuse_and_say_what_to_run() {
    let sandbox = repository(&nulls(&["a"]));
    let http = remote_state(&sandbox);
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok();
    let id = typed(&sandbox, UNIT, "tfshim backup create").run().ok().stdout;
    std::fs::remove_dir_all(sandbox.project.join(UNIT).join(".terragrunt-cache")).unwrap();
    let restore = format!("backup restore --yes {}", id.trim());
    for command in ["lock status", "lock break --yes", "log", "backup list", "backup create", "which", &restore] {
        typed(&sandbox, UNIT, &format!("tfshim {command}")).run().exits(1).says("make one with: terragrunt init");
    }
    let refused = typed(&sandbox, UNIT, "tfshim lock status").run().stderr;
    assert_shows("terragrunt.md", &refused.replace("my app", "app"));
    typed(&sandbox, UNIT, "tfshim doctor").run().exits(3).prints("has no working copy");
    typed(&sandbox, UNIT, "tfshim backup list --all").run().ok().prints(id.trim());
    assert_eq!(files_under(&sandbox.project.join(UNIT)).len(), 2, "only its configuration and its lock file");

    let list = "tfshim -C 'live/my app' backup list";
    let refused = typed(&sandbox, "", list).run().exits(1);
    typed(&sandbox, "", &after(&refused, "make one with: ")).run().ok();
    typed(&sandbox, "", list).run().ok().prints(id.trim());

    // Another source leaves the first one's copy behind.
    sandbox.write("other/main.tf", nulls(&["a"]));
    sandbox.write(format!("{UNIT}/terragrunt.hcl"), CONFIG.replace("modules//app", "other"));
    typed(&sandbox, UNIT, "terragrunt init").run().ok();
    http.lock_as("someone@elsewhere");
    let refused =
        typed(&sandbox, "", "tfshim -C 'live/my app' lock status").run().exits(1).says("several working copies");
    let choices: Vec<&str> = refused.stderr.lines().filter(|line| line.trim().starts_with("tfshim -C")).collect();
    assert_eq!(choices.len(), 2);
    for choice in choices {
        typed(&sandbox, "", choice).run().exits(3).prints("someone@elsewhere");
    }
}

#[test]
fn a_unit_where_terraform_also_ran_by_itself_is_reached_with_here() {
    let sandbox = repository("");
    sandbox.write("unit/terragrunt.hcl", "");
    sandbox.write("unit/main.tf", nulls(&["a"]));
    let run = |line: &str| typed(&sandbox, "unit", line).run();
    run("terraform init && terraform apply -auto-approve").ok();
    run("tfshim log").ok().prints("apply");
    run("terragrunt plan").ok();
    let refused = run("tfshim log").exits(1);
    run(refused.stderr.lines().find(|line| line.contains("--here")).unwrap()).ok().prints("apply");
}

#[test]
fn the_units_pin_holds_in_a_download_directory_outside_the_repository() {
    let sandbox = repository(&nulls(&["a"]));
    let http = remote_state(&sandbox);
    install_real(&sandbox, TF_1_5);
    sandbox.write("live/.terraform-version", "1.5.7");
    for (number, (dir, options)) in
        [(UNIT, ""), ("live", "--all"), ("..", "--working-dir 'project/live/my app'")].iter().enumerate()
    {
        let downloads = sandbox.root.join(format!("downloads-{number}"));
        let apply = "apply -auto-approve -replace=null_resource.a";
        let line = format!("terragrunt run {options} --download-dir {} -- {apply}", downloads.display());
        typed(&sandbox, dir, &line).run().ok().silent();
        assert_eq!(writer(&http), "1.5.7", "{line}");
        typed(&sandbox, UNIT, "tfshim log").run().ok().prints("apply");
        std::fs::remove_dir_all(downloads).unwrap();
    }
}

#[test]
fn a_unit_that_cannot_be_found_is_reported_until_terragrunt_runs_in_it() {
    let sandbox = repository(&nulls(&["a"]));
    install_real(&sandbox, TF_1_5);
    sandbox.write(format!("{UNIT}/.terraform-version"), "1.5.7");
    let downloads = sandbox.root.join("downloads");
    let init = format!("terragrunt init --download-dir {}", downloads.display());
    typed(&sandbox, UNIT, &format!("TG_TF_PATH={} {init}", TF_1_5.path().display())).run().ok();
    let copy = files_under(&downloads).into_iter().find(|file| file.ends_with("main.tf")).unwrap();
    let stranger = sandbox.write(sandbox.root.join("far/away/file"), "");
    // `exit` keeps the shell there as the caller.
    let line = format!("terraform -chdir={} version; exit", copy.parent().unwrap().display());
    let from_afar = || typed(&sandbox, stranger.parent().unwrap().to_str().unwrap(), &line).run().ok();
    from_afar().says("cannot find the Terragrunt unit").prints("v1.15.5");
    typed(&sandbox, UNIT, &init).run().ok();
    from_afar().silent().prints("v1.5.7");
}

#[test]
fn a_literal_version_constraint_chooses_the_version() {
    let sandbox = repository(&nulls(&["a"]));
    let http = remote_state(&sandbox);
    install_real(&sandbox, TF_1_5);
    sandbox.write("live/root.hcl", sandbox.read("live/root.hcl") + "terraform_version_constraint = \"~> 1.5.0\"\n");
    let which = typed(&sandbox, UNIT, "tfshim which").run().ok().says("no working copy");
    which.prints("1.5.7, the newest installed, given terraform_version_constraint \"~> 1.5.0\" in").prints("root.hcl");
    for (dir, line) in [(UNIT, "terragrunt apply -auto-approve"), ("live", "terragrunt run --all apply")] {
        http.held().state.clear();
        typed(&sandbox, dir, line).run().ok();
        assert_eq!(writer(&http), "1.5.7", "{line}");
    }
    install_real(&sandbox, TF_1_9);
    let rehearsed = typed(&sandbox, UNIT, "tfshim rehearse 1.9.8 -- -var name=a").run().exits(3);
    rehearsed.prints("error: terraform_version_constraint in").never("would add nothing");
    require(&sandbox, "modules/app/versions.tf", ">= 1.9");
    typed(&sandbox, UNIT, "terragrunt plan").run().exits(1).says("no Terraform version satisfies").says("root.hcl");
}

#[test]
fn the_units_constraint_holds_wherever_run_all_is_started() {
    let sandbox = repository("");
    install_real(&sandbox, TF_1_5);
    std::fs::remove_dir_all(sandbox.project.join(UNIT)).unwrap();
    std::fs::remove_file(sandbox.project.join("live/root.hcl")).unwrap();
    sandbox.write("live/prod/app/main.tf", "");
    for (root, dir) in [("common.hcl", "live/prod"), ("root.hcl", "live/prod"), ("root.hcl", "")] {
        sandbox.write(format!("live/{root}"), "terraform_version_constraint = \"~> 1.5.0\"\n");
        let include = format!("include \"root\" {{\n  path = find_in_parent_folders(\"{root}\")\n}}\n");
        sandbox.write("live/prod/app/terragrunt.hcl", include);
        typed(&sandbox, dir, "terragrunt run --all -- version").run().ok().prints("v1.5.7");
    }
    typed(&sandbox, "live/prod", "tfshim which").run().ok().prints("1.5.7");
}

#[test]
fn a_stack_that_is_not_generated_is_never_called_free() {
    let sandbox = repository("");
    sandbox.write("catalog/app/terragrunt.hcl", "");
    sandbox.write("catalog/app/main.tf", "");
    let stack = "unit \"app\" {\n  source = \"../../catalog/app\"\n  path = \"app\"\n}\n";
    sandbox.write("stacks/prod/terragrunt.stack.hcl", stack);
    for dir in ["stacks/prod", "stacks"] {
        for command in ["lock status", "recover", "log"] {
            typed(&sandbox, dir, &format!("tfshim {command}")).run().exits(1).says("are not generated");
        }
    }
    let refused = typed(&sandbox, "stacks", "tfshim lock status").run();
    typed(&sandbox, "stacks", &after(&refused, "generate them with: ")).run().ok();
    let refused = typed(&sandbox, "stacks", "tfshim lock status").run().exits(1).says("name the unit");
    typed(&sandbox, "stacks", refused.stderr.lines().last().unwrap()).run().ok().prints("free");
}

#[test]
fn status_names_units_and_gives_a_row_for_each() {
    let sandbox = repository(&nulls(&["a"]));
    sandbox.write("live/db/terragrunt.hcl", CONFIG);
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok();
    let in_unit = typed(&sandbox, UNIT, "tfshim status").run().ok().never(".terragrunt-cache");
    in_unit.prints("live/my app, in Terragrunt's working copy").prints("succeeded, 1 added");
    let above = typed(&sandbox, "live", "tfshim status").run().ok();
    above.prints("\ndb      -       none here\nmy app  -       apply").prints("Not checked");

    std::fs::remove_dir_all(sandbox.project.join(UNIT).join(".terragrunt-cache")).unwrap();
    let above = typed(&sandbox, "live", "tfshim status").run().exits(3).prints("my app: the state is gone");
    let command = above.stdout.lines().find(|line| line.contains("app' status")).unwrap();
    typed(&sandbox, "live", command).run().exits(3).prints("has no working copy").prints("terragrunt");
}
