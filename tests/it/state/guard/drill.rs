//! Each accident as a person would meet it, with a plain `apply` on a terminal, beside the ordinary runs that
//! must get no word.

mod sequels;

use super::SERVER;
use crate::state::{id, on_http};
use crate::support::backends::Http;
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Real, Run, Sandbox};

/// The SHA-1 of `orders`.
pub const ORDERS_ID: &str = "9658403816409e66eba2175f8eff8b53a9681573";

pub fn files(names: &[&str]) -> String {
    let file = |name: &&str| {
        format!("resource \"local_file\" \"{name}\" {{\n  filename = \"store/{name}\"\n  content = \"{name}\"\n}}\n")
    };
    names.iter().map(file).collect()
}

/// A project on local state, and one on the http backend.
fn everywhere(main: &str) -> [(Sandbox, Option<Http>); 2] {
    let (remote, http) = on_http(TF_1_15, main);
    [(Sandbox::project(TF_1_15, main), None), (remote, Some(http))]
}

pub fn applied(real: Real, main: &str) -> Sandbox {
    let sandbox = Sandbox::project(real, main);
    sandbox.apply(main).silent();
    sandbox
}

/// What stands on the screen, without colours.
struct Screen(String);

impl Screen {
    /// Runs the line on a terminal, and answers its question if `answer` is not empty.
    fn of(sandbox: &Sandbox, line: &str, answer: &str) -> Self {
        let mut terminal = Terminal::start(sandbox.tf(line));
        if !answer.is_empty() {
            terminal.expect("Enter a value");
            terminal.send(&format!("{answer}\n"));
        }
        let status = terminal.wait();
        assert_eq!(status.success(), answer != "no", "{}", terminal.screen());
        Self(anstream::adapter::strip_str(&terminal.screen()).to_string())
    }

    /// What tfshim said after the plan, and before the question if there was one.
    #[track_caller]
    fn block(&self) -> &str {
        let after_plan = self.0.split_once("\nPlan: ").map_or("", |(_, rest)| rest);
        let before_question = after_plan.split("\nDo you want").next().unwrap_or_default();
        &before_question[before_question.find("tfshim:").unwrap_or_else(|| panic!("no block in:\n{}", self.0))..]
    }

    /// The block is one warning, with nothing of Terraform's below it.
    #[track_caller]
    fn warns(&self, texts: &[&str]) -> &Self {
        let is_one = self.block().lines().skip(1).all(|line| line.starts_with("  "));
        assert!(is_one && texts.iter().all(|text| self.block().contains(text)), "expected {texts:?} in:\n{}", self.0);
        self
    }

    #[track_caller]
    fn is_in_the_manual(&self) -> &Self {
        assert_shows("guard.md", &self.0);
        self
    }

    #[track_caller]
    fn silent(&self) {
        assert!(!self.0.contains("tfshim"), "{}", self.0);
    }

    #[track_caller]
    fn command(&self) -> &str {
        self.block().rsplit_once("run: ").unwrap().1.lines().next().unwrap()
    }

    /// The blocks to paste.
    #[track_caller]
    fn hcl(&self) -> &str {
        self.block().split_once("add:\n").unwrap().1
    }
}

fn declined(sandbox: &Sandbox) -> Screen {
    Screen::of(sandbox, "apply", "no")
}

fn lose_state(sandbox: &Sandbox, http: Option<&Http>) {
    match http {
        Some(http) => http.held().state = Default::default(),
        None => std::fs::remove_file(sandbox.project.join("terraform.tfstate")).unwrap(),
    }
}

#[test]
fn a_vanished_resource_is_named_above_the_prompt_on_every_version() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let sandbox = applied(real, &files(&["orders", "users"]));
        std::fs::remove_file(sandbox.project.join("store/orders")).unwrap();
        let named = ["1 resource no longer exists", &format!("local_file.orders (old ID {ORDERS_ID})")];
        Screen::of(&sandbox, "plan", "").warns(&named);
        assert!(!Screen::of(&sandbox, "apply", "yes").warns(&named).is_in_the_manual().block().contains("users"));
        Screen::of(&sandbox, "plan", "").silent();
    }
}

#[test]
fn when_most_vanish_they_are_counted_and_a_long_list_is_cut() {
    let names: Vec<String> = (10..22).map(|n| format!("f{n}")).collect();
    let main = files(&names.iter().map(String::as_str).collect::<Vec<_>>()) + &nulls(&["stays"]);
    for (sandbox, _http) in everywhere(&main) {
        sandbox.tf(APPLY).run().ok();
        std::fs::remove_dir_all(sandbox.project.join("store")).unwrap();
        let screen = declined(&sandbox);
        screen.warns(&["12 of 13 resources", "check the directory", "and 2 more"]);
        assert!(!screen.block().contains("f21") && !screen.block().contains("account"));
        sandbox.bash(screen.command()).run().exits(3).prints("local_file.f10").prints("local_file.f21");
    }
}

#[test]
fn a_resource_that_someone_else_took_out_of_the_state_can_be_imported_again() {
    let main = nulls(&["other", "mine"]) + "resource \"random_id\" \"db\" { byte_length = 8 }\n";
    for (sandbox, _http) in everywhere(&main) {
        sandbox.tf(APPLY).run().ok();
        let snapshot = id(&sandbox.snapshots()[0]).to_owned();
        sandbox.bare("state rm random_id.db").run().ok();
        sandbox.tf("state rm null_resource.mine").run().ok().silent();
        sandbox.tf("plan").run().ok().says("random_id.db");
        let screen = declined(&sandbox);
        screen.warns(&["creates 1 resource that this machine saw", " ago", "random_id.db", &snapshot]);
        // A random ID need not have a digit in it, by which the manual's check would know it to vary.
        assert_shows("guard.md", &screen.0.replace("id = \"", "id = \"0"));
        sandbox.write("import.tf", screen.hcl());
        sandbox.tf(APPLY).run().ok().prints("1 imported, 1 added").silent();
    }
}

#[test]
fn a_lost_state_is_named_by_every_plan_and_by_doctor_until_it_is_restored() {
    for (sandbox, http) in everywhere(&nulls(&["a", "b", "c"])) {
        sandbox.tf(APPLY).run().ok();
        lose_state(&sandbox, http.as_ref());
        let said = ["this machine saw 3 resources in it", " ago", "backup restore"];
        if http.is_none() {
            sandbox.tfshim("doctor").run().exits(3).prints(said[0]);
            assert_shows("guard.md", &declined(&sandbox).0);
        }
        // Only an apply reads a remote state, and so can tell a lost one from one that was destroyed.
        Screen::of(&sandbox, "plan", "").warns(&[said[0], if http.is_none() { said[2] } else { "cannot tell" }]);
        declined(&sandbox).warns(&said);
        sandbox.tfshim("doctor").run().exits(3).prints(said[0]).prints(said[2]);
        sandbox.bash(&format!("{} --yes", declined(&sandbox).warns(&said).command())).run().ok();
        sandbox.tfshim("doctor").run().never(said[0]);
        sandbox.tf("plan -detailed-exitcode").run().ok().silent();

        // Someone else has started again from nothing.
        lose_state(&sandbox, http.as_ref());
        sandbox.bare("apply -auto-approve -target=null_resource.a").run().ok();
        let screen = declined(&sandbox);
        sandbox.bash(&format!("{} --yes", screen.warns(&["another lineage"]).command())).run().ok();
        sandbox.tf("plan -detailed-exitcode").run().ok().silent();

        lose_state(&sandbox, http.as_ref());
        Screen::of(&sandbox, "apply", "yes").warns(&said);
        sandbox.apply(&nulls(&["a", "b", "c", "d"])).silent();
    }
}

#[test]
fn the_review_needs_no_snapshot_that_it_can_read_and_a_plan_reads_the_backend_no_more_than_bare() {
    let key = std::process::Command::new(crate::support::parts::tool("age-keygen")).run().ok().stdout;
    let recipient = key.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    for settings in ["remote = false".to_owned(), format!("recipients = ['{recipient}']")] {
        let (sandbox, http) = on_http(TF_1_15, &nulls(&["a", "b", "c"]));
        sandbox.user_config(&format!("[backups]\n{settings}"));
        sandbox.apply(&nulls(&["a", "b", "c", "d"])).silent();
        sandbox.apply(&nulls(&["a", "b", "c"])).silent();
        sandbox.tf("state rm null_resource.c").run().ok().silent();
        sandbox.apply(&nulls(&["a", "b", "c", "d"])).silent();
        sandbox.bare("state rm null_resource.b").run().ok();
        declined(&sandbox).warns(&["1 resource that this machine saw", "to = null_resource.b"]);

        lose_state(&sandbox, Some(&http));
        let reads = |mut command: std::process::Command| {
            let before = http.held().reads;
            (command.run().ok(), http.held().reads - before)
        };
        let (ran, through_shim) = reads(sandbox.tf("plan"));
        ran.says("this machine saw 4 resources");
        assert_eq!(through_shim, reads(sandbox.bare("plan")).1);
        for line in [APPLY, "destroy -auto-approve"] {
            sandbox.tf(line).run().ok();
        }
        sandbox.tf(APPLY).run().ok().silent();
    }
}

#[test]
fn the_snapshots_of_an_older_tfshim_are_enough_to_miss_a_state() {
    let sandbox = applied(TF_1_15, &nulls(&["a", "b"]));
    sandbox.forget_all_runs();
    lose_state(&sandbox, None);
    sandbox.tf("plan").run().ok().says("is gone, but this machine saw 2 resources");
}

const BY_ENVIRONMENT: &str = r#"variable "names" { type = list(string) }
resource "random_id" "server" {
  for_each    = toset(var.names)
  byte_length = 4
}
"#;

fn write_environments(sandbox: &Sandbox) {
    sandbox.write("prod.tfvars", "names = [\"web\", \"worker\"]");
    sandbox.write("staging.tfvars", "names = [\"c\"]");
}

#[test]
fn another_workspace_s_variables_are_named_before_the_run_and_above_the_prompt() {
    let mut sandbox = Sandbox::project(TF_1_15, BY_ENVIRONMENT);
    write_environments(&sandbox);
    sandbox.tf("workspace new prod").run().ok();
    sandbox.tf("plan -var-file=staging.tfvars").run().ok().says("on workspace prod, although prod.tfvars exists");
    sandbox.tf("apply -auto-approve -var-file=./prod.tfvars").run().ok().silent();
    let screen = Screen::of(&sandbox, "apply -var-file=staging.tfvars", "no");
    let names = "uses staging.tfvars, but workspace prod was last applied with prod.tfvars";
    screen.warns(&[names, "destroys 2 resources"]).is_in_the_manual();
    assert!(screen.0.starts_with(&format!("tfshim: warning: this run {names}")), "{}", screen.0);

    sandbox.set("TFSHIM_GUARD_MODE", "strict");
    sandbox.tf("plan -var-file=staging.tfvars -out=saved").run().ok();
    sandbox.tf("apply saved").run().exits(1).says(names).says("guard accept");
    let accepted = sandbox.tfshim("guard accept saved --json").run().ok().json();
    assert_eq!(accepted["findings"][0]["kind"], "wrong_var_files");
    sandbox.tf("apply saved").run().ok();
    sandbox.tf("plan -var-file=staging.tfvars").run().ok().silent();
    sandbox.tf("plan -var-file=prod.tfvars").run().ok().silent();
}

#[test]
fn another_backend_key_s_variables_are_known_from_what_each_was_applied_with() {
    let (sandbox, _first) = on_http(TF_1_15, BY_ENVIRONMENT);
    write_environments(&sandbox);
    sandbox.tf("apply -auto-approve -var-file=staging.tfvars").run().ok().silent();
    let _second = Http::start(&sandbox);
    sandbox.tf("init -reconfigure").run().ok();
    sandbox.tf("apply -auto-approve -var-file=prod.tfvars").run().ok().silent();
    let screen = Screen::of(&sandbox, "apply -var-file=staging.tfvars", "no");
    screen.warns(&["was last applied with prod.tfvars", "staging.tfvars was last applied to http"]);
    let mut kept = sandbox.applied_var_files();
    kept.sort();
    assert_eq!(kept, [["prod.tfvars"], ["staging.tfvars"]]);
}

#[test]
fn a_replacement_after_an_upgrade_is_named_with_its_cause_until_a_whole_apply() {
    let main = nulls(&["other"]) + SERVER;
    let (remote, _http) = on_http(TF_1_5, &main);
    for mut sandbox in [Sandbox::project(TF_1_5, &main), remote] {
        sandbox.tf(APPLY).run().ok();
        sandbox.use_real(TF_1_15);
        sandbox.bare("init -reconfigure").run().ok();
        let said = ["on this machine: Terraform 1.5.7 -> 1.15.5", "null_resource.server (forced by triggers)"];
        declined(&sandbox).warns(&said).is_in_the_manual();
        for line in ["plan -refresh-only -out=saved", "apply saved"] {
            sandbox.tf(line).run().ok();
        }
        Screen::of(&sandbox, "apply", "yes").warns(&said);
        sandbox.apply(&main.replace("image", "flavor")).silent();
    }
}

#[test]
fn pasting_the_moved_blocks_ends_the_deletions() {
    let password = |name: &str| format!("resource \"random_password\" \"{name}\" {{ length = 16 }}\n");
    let users = |repeater: &str, name: &str| {
        format!("resource \"random_pet\" \"user\" {{\n  {repeater}\n  prefix = {name}\n}}\n")
    };
    let counted = users("count = 2", "[\"ann\", \"bo\"][count.index]");
    let keyed = users("for_each = toset([\"ann\", \"bo\"])", "each.key");
    let module = "module \"db\" { source = \"./db\" }\n";
    for (sandbox, _http) in everywhere("") {
        sandbox.write("db/main.tf", "");
        sandbox.write("main.tf", password("db") + &counted + module);
        for line in ["init", APPLY] {
            sandbox.tf(line).run().ok();
        }
        let steps = [
            (password("main") + &counted, String::new(), "random_password.db is destroyed and random_password.main is"),
            (counted.clone(), password("main"), "to   = module.db.random_password.main"),
            (keyed.clone(), password("main"), "from = random_pet.user[1]\n      to   = random_pet.user[\"bo\"]"),
        ];
        for (root, child, expected) in steps {
            sandbox.write("main.tf", root + module);
            sandbox.write("db/main.tf", child);
            let screen = declined(&sandbox);
            if expected.ends_with(" is") {
                screen.is_in_the_manual();
            }
            sandbox.write("moved.tf", screen.warns(&[expected]).hcl());
            sandbox.tf(APPLY).run().ok().prints("0 added, 0 changed, 0 destroyed").silent();
        }
    }
}

#[test]
fn before_moved_blocks_the_advice_is_state_mv() {
    let sandbox = applied(TF_0_13, "resource \"random_id\" \"old\" { byte_length = 4 }");
    sandbox.write("main.tf", "resource \"random_id\" \"new\" { byte_length = 4 }");
    sandbox.bash(declined(&sandbox).block().split_once("run:\n").unwrap().1).run().ok().silent();
    sandbox.tf("plan -detailed-exitcode").run().ok().silent();
}

#[test]
fn only_the_deletions_that_have_scrolled_away_are_recapped() {
    let trigger = |round: u32| format!("resource \"null_resource\" \"b\" {{ triggers = {{ n = {round} }} }}\n");
    let last = "resource \"random_id\" \"last\" { byte_length = 1 }\n";
    for (sandbox, _http) in everywhere(&(nulls(&["a"]) + &trigger(1) + last)) {
        sandbox.tf(APPLY).run().ok();
        sandbox.write("main.tf", trigger(2) + "resource \"null_resource\" \"many\" { count = 12 }");
        for screen in [declined(&sandbox), Screen::of(&sandbox, "plan", "")] {
            screen.warns(&["scrolled off", "destroy  null_resource.a", "replace  null_resource.b"]).is_in_the_manual();
            assert!(!screen.block().contains("random_id.last"), "{}", screen.0);
        }
        sandbox.tf("plan -out=saved").run().ok().silent();
        sandbox.tf("apply saved").env("TFSHIM_GUARD_MODE", "strict").run().ok().silent();
        Screen::of(&sandbox, "destroy", "yes").silent();
    }
}

#[test]
fn strict_mode_refuses_a_lost_state_and_a_rename_until_they_are_accepted() {
    let main = |name: &str| format!("resource \"random_id\" \"{name}\" {{ byte_length = 4 }}");
    for (mut sandbox, http) in everywhere(&main("old")) {
        sandbox.tf(APPLY).run().ok();
        sandbox.set("TFSHIM_GUARD_MODE", "strict");
        for kind in ["lost_state", "renamed"] {
            match kind {
                "renamed" => drop(sandbox.write("main.tf", main("new"))),
                _ => lose_state(&sandbox, http.as_ref()),
            }
            sandbox.tf("plan -out=saved").run().ok().says("warning");
            let refused = sandbox.tf("apply saved").run().exits(1).says("guard accept");
            assert_eq!(refused.stdout, "");
            if kind == "renamed" {
                assert_shows("guard.md", &refused.stderr);
            }
            let findings = sandbox.tfshim("guard accept saved --json").run().ok().json()["findings"].take();
            assert!(findings[0]["kind"] == kind && findings[1].is_null(), "{findings}");
            sandbox.tf("apply saved").run().ok();
        }
    }
}

#[test]
fn ordinary_runs_get_no_word() {
    let number = "resource \"random_integer\" \"n\" {\n  min = 1\n  max = 9\n}\n";
    let import = format!("{number}import {{\n  to = random_integer.n\n  id = \"5,1,9\"\n}}\n");
    let moved = "moved {\n  from = null_resource.b\n  to = null_resource.c\n}\n";
    let removed = "removed {\n  from = null_resource.c\n  lifecycle { destroy = false }\n}\n";
    let member = |name: &str| {
        format!("resource \"random_id\" \"key\" {{\n for_each = toset([\"{name}\"])\n byte_length = 1\n}}\n")
    };
    let steps = [
        (nulls(&["a"]), "apply"),
        (nulls(&["a", "b", "z"]), "apply -target=null_resource.b"),
        (nulls(&["a", "b", "z"]), "apply -replace=null_resource.a"),
        (nulls(&["a", "b", "z"]), "taint null_resource.a"),
        (nulls(&["a", "b"]), "apply"),
        (nulls(&["a", "c", "z"]) + moved, "apply"),
        (nulls(&["a", "b", "z"]) + removed, "apply"),
        (nulls(&["a", "b", "z"]) + &import, "plan"),
        (nulls(&["a", "b", "c", "z"]) + number, "plan"),
        (nulls(&["a", "b", "c", "z"]) + &import + &member("alice"), "apply"),
        (nulls(&["a", "b", "c", "z"]) + number + &member("bob"), "apply"),
        (nulls(&["a", "b"]), "destroy"),
        (nulls(&["a", "b"]), "apply"),
    ];
    for (sandbox, _http) in everywhere(&(nulls(&["a"]) + number)) {
        for (main, line) in &steps {
            sandbox.write("main.tf", main.clone() + "terraform {\n required_providers { random = {} }\n}\n");
            let asks = line.starts_with("apply") || *line == "destroy";
            Screen::of(&sandbox, line, if asks { "yes" } else { "" }).silent();
        }
    }
}
