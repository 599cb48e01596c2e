//! One accident after another, each mended by pasting what tfshim printed, from where the user stood.

use regex_lite::Regex;

use super::*;
use crate::support::terminal::Terminal;

const MADE: &str = "resource \"random_id\" \"made\" { byte_length = 12 }\n";

/// A project on the http backend, and a way to run Terraform on it.
struct Desk {
    sandbox: Sandbox,
    http: Http,
    /// Where the user stands.
    dir: &'static str,
    /// What the user types before `plan`.
    runner: &'static str,
    module: &'static str,
}

impl Desk {
    fn everywhere(main_tf: &str) -> impl Iterator<Item = Self> {
        let under_terragrunt = move |(dir, runner)| {
            let sandbox = repository(main_tf);
            Self { http: remote_state(&sandbox), sandbox, dir, runner, module: "modules/app" }
        };
        let after_chdir = move || {
            let sandbox = Sandbox::with_providers(TF_1_15);
            let http = Http::start(&sandbox);
            sandbox.write(format!("{UNIT}/main.tf"), main_tf);
            std::fs::rename(sandbox.project.join("backend.tf"), sandbox.project.join(UNIT).join("backend.tf")).unwrap();
            let desk = Self { sandbox, http, dir: "", runner: "terraform '-chdir=live/my app'", module: UNIT };
            desk.run("init").ok();
            desk
        };
        let places = [(UNIT, "terragrunt run --"), ("live", "terragrunt run --all --")];
        places.into_iter().map(under_terragrunt).chain(std::iter::once_with(after_chdir))
    }

    fn command(&self, arguments: &str) -> Command {
        typed(&self.sandbox, self.dir, &format!("{} {arguments}", self.runner))
    }

    fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).run()
    }

    fn apply(&self) -> Ran {
        self.run("apply -auto-approve")
    }

    /// Runs the printed command that has these words, and answers `yes` to it.
    #[track_caller]
    fn paste(&self, ran: &Ran, words: &str) -> Ran {
        let start = r"(?:: +|^ *)((?:TF_\w+=\S+ )*(?:tfshim|terraform|terragrunt|rm) [^:]*";
        let pattern = Regex::new(&format!("{start}{words}.*)$")).unwrap();
        let found = ran.stderr.lines().chain(ran.stdout.lines()).find_map(|line| pattern.captures(line));
        let found = found.unwrap_or_else(|| panic!("no command with {words:?} in\n{}{}", ran.stdout, ran.stderr));
        typed(&self.sandbox, self.dir, &format!("echo yes | {}", &found[1])).run()
    }

    fn write_in_project(&self, name: &str, text: &str) {
        self.sandbox.write(format!("{UNIT}/{name}"), text);
    }

    fn delete_cache(&self) {
        tfshim::fs::remove(&self.sandbox.project.join(UNIT).join(".terragrunt-cache")).unwrap();
    }

    fn holds(&self, name: &str) -> bool {
        self.http.state().contains(&format!("\"{name}\""))
    }
}

#[test]
fn what_a_killed_apply_created_is_adopted_after_the_cache_is_deleted() {
    for desk in Desk::everywhere(&(MADE.to_owned() + "terraform {\n required_providers { null = {} }\n}\n")) {
        let slow = slow_module(&desk.sandbox).replace("null_resource.first]", "random_id.made]");
        let slow = slow.replace("resource \"null_resource\" \"first\" {}", "");
        desk.sandbox.write(format!("{}/slow.tf", desk.module), slow);
        desk.sandbox.start_slow(desk.command("apply -auto-approve")).kill();
        std::fs::remove_file(desk.sandbox.project.join(desk.module).join("slow.tf")).unwrap();
        desk.delete_cache();

        desk.paste(&desk.run("plan").exits(1), "lock break").ok();
        assert!(!desk.http.is_locked() && !desk.holds("made"));
        let adopted = desk.paste(&desk.run("plan").ok().says("random_id.made"), "recover --adopt").exits(3);
        let id = after(&adopted, "random_id.made");
        desk.paste(&adopted.prints("null_resource.slow: the configuration no longer has it"), "recover --forget").ok();
        desk.apply().ok().prints("0 added");
        assert!(desk.http.state().contains(&id), "{id}");
    }
}

#[test]
fn a_lost_state_and_an_unsaved_one_are_put_back() {
    for desk in Desk::everywhere(&nulls(&["a"])) {
        desk.apply().ok();
        desk.http.held().state.clear();
        desk.delete_cache();
        desk.run("plan").ok().says("is gone or empty");
        desk.paste(&desk.run("plan -out=saved").ok(), "backup restore").ok();
        assert!(desk.holds("a"));

        desk.sandbox.write(format!("{}/main.tf", desk.module), nulls(&["a", "b"]));
        desk.http.held().refuses_writes = true;
        let failed = desk.apply().exits(1).says("errored.tfstate");
        desk.http.held().refuses_writes = false;
        desk.paste(&failed, "backup restore").ok();
        assert!(desk.holds("b"));
    }
}

#[test]
fn advice_on_versions_and_settings_reaches_the_project() {
    for mut desk in Desk::everywhere(&nulls(&["a"])) {
        install_real(&desk.sandbox, TF_1_5);
        desk.write_in_project(".terraform-version", "1.5.7\n");
        desk.apply().ok();
        desk.write_in_project(".terraform-version", "1.15.5\n");
        desk.paste(&desk.apply().ok(), "pin").ok();
        assert_eq!(desk.sandbox.read(format!("{UNIT}/.terraform-version")), "1.5.7\n");

        desk.write_in_project(
            ".tfshim.toml",
            "[[hooks]]\nwhen = \"pre\"\ncommands = [\"apply\"]\nrun = \"echo hooked >&2\"\n",
        );
        desk.paste(&desk.apply().ok().never("hooked"), "trust").ok();
        desk.apply().ok().says("hooked");

        let mirror = Mirror::start(&mut desk.sandbox);
        mirror.offer("terraform", &["1.8.5", "1.10.0"]);
        desk.sandbox.set("TFSHIM_INSTALL_AUTO", "false");
        desk.write_in_project(".terraform-version", "1.8\n");
        desk.paste(&desk.run("plan").exits(1), "install").ok();
        assert!(store(&desk.sandbox).join("versions/1.8.5").exists());
    }
}

#[test]
fn a_vanished_resource_is_named_above_terragrunts_prompt_after_the_cache_is_deleted() {
    let sandbox = repository("");
    let orders = sandbox.project.join("orders");
    let file = format!("resource \"local_file\" \"orders\" {{\n  filename = {orders:?}\n  content = \"x\"\n}}\n");
    sandbox.write("modules/app/main.tf", file);
    let _http = remote_state(&sandbox);
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok().silent();
    std::fs::remove_file(orders).unwrap();
    std::fs::remove_dir_all(sandbox.project.join(UNIT).join(".terragrunt-cache")).unwrap();

    let mut apply = typed(&sandbox, UNIT, "terragrunt apply");
    apply.env_remove("TG_NON_INTERACTIVE");
    let mut terminal = Terminal::start(apply);
    for text in ["Plan:", "1 resource no longer exists", "local_file.orders", "Do you want", "Enter a value"] {
        terminal.expect(text);
    }
    terminal.send("yes\n");
    assert!(terminal.wait().success(), "{}", terminal.screen());
    typed(&sandbox, UNIT, "terragrunt plan").run().ok().silent();
}

#[test]
fn a_deletion_that_has_scrolled_away_is_recapped_above_terragrunts_prompt() {
    let sandbox = repository(&nulls(&["a", "z"]));
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok();
    sandbox.write("modules/app/main.tf", "resource \"null_resource\" \"many\" { count = 15 }\n");
    let mut apply = typed(&sandbox, UNIT, "terragrunt apply");
    apply.env_remove("TG_NON_INTERACTIVE");
    let mut terminal = Terminal::start(apply);
    terminal.expect("Enter a value");
    terminal.send("no\n");
    terminal.wait();
    let screen = terminal.screen();
    assert!(screen.contains("destroy  null_resource.a") && !screen.contains("destroy  null_resource.z"), "{screen}");
}

#[test]
fn a_local_state_that_went_with_the_cache_is_put_back() {
    let sandbox = repository(&nulls(&["a"]));
    let desk = Desk { http: Http::start(&sandbox), sandbox, dir: UNIT, runner: "terragrunt", module: "modules/app" };
    desk.apply().ok();
    desk.delete_cache();
    desk.paste(&desk.run("plan").ok(), "backup restore").ok();
    desk.run("plan -detailed-exitcode").ok().silent();
}

#[test]
fn above_the_units_a_command_names_them_instead_of_answering() {
    let desk = Desk::everywhere(&nulls(&["a"])).nth(1).unwrap();
    desk.apply().ok();
    desk.http.lock_as("someone@elsewhere");
    let id = typed(&desk.sandbox, UNIT, "tfshim backup create").run().ok().stdout;
    let refused = |line: &str| typed(&desk.sandbox, desk.dir, line).run().exits(1).says("is not a Terragrunt unit");
    refused(&format!("tfshim backup restore --yes {id}"));
    desk.paste(&refused("tfshim lock status"), "lock status").exits(3).prints("someone@elsewhere");
    // Before `root.hcl`, the shared file had the name of a unit's.
    desk.sandbox.write("live/terragrunt.hcl", "");
    refused("tfshim lock break --yes");
    assert!(!desk.sandbox.exists("live/terraform.tfstate"));
}
