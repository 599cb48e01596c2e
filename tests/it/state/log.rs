//! `tfshim log`, and what else the ledger tells.

use serde_json::{Value, json};

use super::{id, on_http};
use crate::support::manual::assert_shows;
use crate::support::parts::{self, TF_0_13, TF_1_15};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

#[track_caller]
fn log(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    sandbox.tfshim(&format!("log --json {arguments}")).run().ok().json().as_array().unwrap().clone()
}

#[test]
fn replaced_and_recreated_resources_are_logged_and_shown_in_the_diff() {
    // A file's ID is the checksum of its content, so neither of them gets a new one.
    let main = |n: u32| {
        format!(
            "resource \"null_resource\" \"new_id\" {{ triggers = {{ n = {n} }} }}
            resource \"local_file\" \"same_id\" {{\n filename = \"f{n}\"\n content = \"x\"\n}}
            resource \"local_file\" \"vanished\" {{\n filename = \"v\"\n content = \"y\"\n}}
            resource \"null_resource\" \"only_{n}\" {{}}\n"
        )
    };
    let replaced = json!(["local_file.same_id", "local_file.vanished", "null_resource.new_id"]);
    for (real, keeps_copies) in [(TF_1_15, true), (TF_0_13, true), (TF_1_15, false)] {
        let (mut sandbox, _http) = on_http(real, &main(1));
        sandbox.set("TFSHIM_BACKUPS_REMOTE", keeps_copies.to_string());
        sandbox.apply(&main(1));
        std::fs::remove_file(sandbox.project.join("v")).unwrap();
        sandbox.apply(&main(2)).prints("4 added, 0 changed, 3 destroyed");
        let run = log(&sandbox, "").remove(0);
        assert_eq!((&run["replaced"], &run["replaced_count"]), (&replaced, &json!(3)), "{real:?}");
        assert_eq!(
            (&run["added"], &run["removed"]),
            (&json!(["null_resource.only_2"]), &json!(["null_resource.only_1"]))
        );
        sandbox.tfshim("log local_file.vanished").run().ok().prints("re-created  local_file.vanished").never("same_id");
        if keeps_copies {
            assert_eq!(sandbox.tfshim("backup diff previous --json").run().ok().json()["replaced"], replaced);
            let diff = sandbox.tfshim("backup diff previous").run().ok().prints("-/+ local_file.vanished (replaced)");
            diff.prints("-/+ null_resource.new_id (replaced): id, triggers").prints("0 changed, 3 replaced");
        }
    }
}

#[test]
fn an_address_is_found_in_a_run_that_touched_thousands() {
    let sandbox = Sandbox::project(TF_1_15, "");
    let instances: Vec<Value> = (0..3000)
        .map(|index| json!({ "index_key": index, "schema_version": 0, "attributes": { "id": "x" } }))
        .collect();
    let resource = |module: &str| {
        let provider = "provider[\"terraform.io/builtin/terraform\"]";
        json!({ "module": module, "mode": "managed", "type": "terraform_data", "name": "r", "provider": provider, "instances": instances })
    };
    let state = json!({ "version": 4, "terraform_version": "1.15.5", "serial": 1, "lineage": "l", "resources": [resource("module.big")] });
    sandbox.write("terraform.tfstate", state.to_string());
    sandbox.tf("state rm module.big").run().ok();
    sandbox.tf(APPLY).run().ok();

    let found = log(&sandbox, "'module.big.terraform_data.r[999]'");
    let touched = json!([{ "address": "module.big.terraform_data.r[999]", "what": "removed", "elsewhere": false }]);
    assert_eq!((found.len(), &found[0]["command"], &found[0]["touched"]), (1, &json!("state rm"), &touched));
    let before = found[0]["before"].as_str().unwrap();
    assert_eq!(sandbox.snapshot(before), state.to_string());
    assert_eq!(sandbox.tfshim("log module.big").run().ok().stdout.matches(before).count(), 3000);
    sandbox.tfshim("log module.bi").run().ok().prints("No run on record touched module.bi");
    sandbox.tfshim("log 'a.b[key]'").run().exits(1).says("single quotes");
}

const GIT: &str = "git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }; set -e";

/// No run waits long for git, so on a busy machine a short one can end without the answer. Returns the run's entry.
fn run_until_git_is_in_time(sandbox: &Sandbox, line: &str) -> Value {
    wait_until("git answers in time", || {
        sandbox.tf(line).run().ok().silent();
        !log(sandbox, "--all")[0]["git_dirty"].is_null()
    });
    log(sandbox, "--all").remove(0)
}

#[test]
fn a_run_has_its_user_branch_and_variable_files_even_if_it_is_killed() {
    let sandbox = Sandbox::project(TF_1_15, "variable \"v\" {}\n");
    for file in ["env/prod.tfvars", "a.auto.tfvars", "env/unused.tfvars"] {
        sandbox.write(file, "v = \"planted\"\n");
    }
    sandbox.bash(&format!("{GIT}; git init -q -b feature/x; git add *.tf env; git commit -qm x")).run().ok();
    let run = run_until_git_is_in_time(&sandbox, &format!("{APPLY} -var-file env/prod.tfvars"));
    assert_eq!((&run["git_branch"], &run["git_dirty"]), (&json!("feature/x"), &json!(false)));
    assert_eq!(run["var_files"], json!(["a.auto.tfvars", "env/prod.tfvars"]));
    assert!(run["who"].as_str().unwrap().contains('@') && !run.to_string().contains("planted"));

    sandbox.write("slow.tf", SLOW);
    sandbox.bare("init").run().ok();
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    wait_until("git has answered", || log(&sandbox, "")[0]["git_dirty"] == true);
    job.kill();
    sandbox.tfshim("log -n 1").run().ok().prints("-dirty feature/x  unfinished");

    sandbox.write("go", "");
    let without_git = format!("{0}/shims:{0}/real", sandbox.root.display());
    sandbox.tf("plan").env("PATH", without_git).run().ok();
    let later = log(&sandbox, "").remove(0);
    assert_eq!((&later["git_commit"], &later["git_branch"]), (&run["git_commit"], &run["git_branch"]));
    assert!(later["git_commit"].is_string() && later["git_dirty"].is_null());
}

#[test]
fn asking_git_runs_nothing_that_the_repository_names() {
    let stale = "touch -t 203001010000";
    let filter = format!("echo '* filter=x' > .gitattributes; git config filter.x.required true; {stale} main.tf");
    let submodule = "git init -q sub; echo 1 > sub/f; git -C sub add f; git -C sub commit -qm x; git add sub 2>&1";
    let bare = "mkdir -p in/objects in/refs; echo 'ref: refs/heads/x' > in/HEAD; echo > in/main.tf; \
                git config -f in/config core.repositoryformatversion 0; git config -f in/config core.worktree .";
    for (trap, dir, is_dirty) in [
        ("git config core.fsmonitor \"$MARK\"".to_owned(), ".", json!(false)),
        (format!("{filter}; git config filter.x.clean \"$MARK\""), ".", json!(false)),
        (format!("{filter}; git config filter.x.process \"$MARK\""), ".", json!(false)),
        (
            format!("{filter}; echo '* filter=a=b' > .gitattributes; git config filter.a=b.clean \"$MARK\""),
            ".",
            json!(null),
        ),
        (format!("ln -s \"$MARK\" .git/hooks/post-index-change; {stale} main.tf"), ".", json!(false)),
        (format!("{submodule}; git commit -qm y; git -C sub config core.fsmonitor \"$MARK\""), ".", json!(false)),
        (format!("{bare}; git config -f in/config core.fsmonitor \"$MARK\""), "in", json!(true)),
        ("ln -s \"$MARK\" git".to_owned(), ".", json!(false)),
    ] {
        let mut sandbox = Sandbox::new(TF_1_15);
        let (ran, mark) = (sandbox.root.join("ran"), sandbox.root.join("mark"));
        sandbox.script(&mark, &format!("touch {}; exit 1", ran.display()));
        sandbox.set("MARK", mark);
        let init = "git init -q; mkdir -p .git/hooks; echo > main.tf; git add -A; git commit -qm x";
        sandbox.bash(&format!("{GIT}; {init}; {trap}")).run().ok();
        sandbox.set("PATH", format!(".:{}", sandbox.var("PATH")));

        let plan = format!("-chdir={dir} plan");
        if is_dirty.is_null() {
            sandbox.tf(&plan).run().ok().silent();
        } else {
            run_until_git_is_in_time(&sandbox, &plan);
        }
        assert_eq!(log(&sandbox, "--all")[0]["git_dirty"], is_dirty, "{trap}");
        assert!(!ran.exists(), "{trap}");
        sandbox.bash(&format!("git -C {dir} status")).run();
        assert!(ran.exists(), "plain git runs nothing here, so this case tests nothing: {trap}");
    }
}

#[test]
fn a_change_made_elsewhere_is_logged_and_a_restore_over_it_says_so_before_it_asks() {
    let (sandbox, _http) = on_http(TF_1_15, &nulls(&["a", "b"]));
    sandbox.tf(APPLY).run().ok();
    let ours = id(&sandbox.snapshots()[0]).to_owned();
    sandbox.write("main.tf", nulls(&["a", "theirs"]));
    sandbox.bare(APPLY).run().ok();
    // Before a run here has seen the change, and after.
    for _ in 0..2 {
        let said = sandbox.tfshim(&format!("backup restore {ours}")).run().exits(1).stderr;
        let (warning, _) = said.split_once("Restore it?").unwrap();
        assert!(warning.contains("changed elsewhere") && warning.contains("null_resource.theirs  (added"), "{said}");
        assert_shows("recovery.md", &said);
        sandbox.apply(&nulls(&["a", "theirs", "c"]));
    }
    let runs = log(&sandbox, "");
    let change = &runs[1]["changed_elsewhere"];
    assert_eq!((&change["added"], &change["removed"]), (&json!(["null_resource.theirs"]), &json!(["null_resource.b"])));
    assert!(runs[0]["changed_elsewhere"].is_null() && runs[2]["changed_elsewhere"].is_null());
    assert_eq!(runs[1]["added"], json!(["null_resource.c"]));
    let all = sandbox.tfshim("log").run().ok().prints("changed elsewhere").prints("removed null_resource.b");
    assert_shows("recovery.md", &all.stdout);
    assert_shows("recovery.md", &sandbox.tfshim("log null_resource.b").run().ok().stdout);
    sandbox.tfshim("log null_resource.b -n 1").run().ok().prints("changed elsewhere").prints(&ours).never("added");

    sandbox.tfshim("backup restore previous --yes").run().ok().never("elsewhere");
    sandbox.tf("state rm null_resource.a").run().ok();
    assert!(log(&sandbox, "-n 2").iter().all(|run| run["changed_elsewhere"].is_null()));
}

#[test]
fn a_change_made_elsewhere_is_still_seen_after_a_run_that_could_not_reach_the_backend() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.tf(APPLY).run().ok();
    sandbox.bare("apply -auto-approve -replace=null_resource.a").run().ok();
    http.held().fails = true;
    sandbox.tf(APPLY).run().exits(1);
    http.held().fails = false;
    sandbox.tf(APPLY).run().ok();
    sandbox.tfshim("log").run().ok().prints("Changed elsewhere before").prints("no address came or went");
}

#[test]
fn what_a_teammate_did_while_an_apply_waited_for_the_lock_was_changed_elsewhere() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a", "b", "old_name"]));
    sandbox.tf(APPLY).run().ok();
    let ours = http.held().state.clone();
    sandbox.write("main.tf", nulls(&["a", "old_name", "theirs"]));
    sandbox.bare(APPLY).run().ok();
    let theirs = std::mem::replace(&mut http.held().state, ours);
    http.held().racer = Some(("OperationTypeApply", theirs));

    let moved = "moved {\n from = null_resource.old_name\n to = null_resource.new_name\n}\n";
    sandbox.write("main.tf", nulls(&["a", "new_name", "theirs", "ours"]) + moved);
    sandbox.tf(&format!("{APPLY} -lock-timeout=1m")).run().ok();
    let run = log(&sandbox, "").remove(0);
    assert_eq!(run["added"], json!(["null_resource.new_name", "null_resource.ours"]));
    assert_eq!(run["removed"], json!(["null_resource.old_name"]));
    let change = &run["changed_elsewhere"];
    assert_eq!((&change["added"], &change["removed"]), (&json!(["null_resource.theirs"]), &json!(["null_resource.b"])));
    sandbox.tfshim("backup restore previous").run().exits(1).says("null_resource.theirs  (added elsewhere)");
}

#[test]
fn what_a_killed_run_or_a_migration_saved_was_not_changed_elsewhere() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", nulls(&["old"]) + SLOW);
    sandbox.crash(APPLY);
    for line in ["plan", APPLY] {
        sandbox.tf(line).run().ok();
    }
    let _http = crate::support::backends::Http::start(&sandbox);
    for line in ["init -force-copy", "state rm null_resource.old"] {
        sandbox.tf(line).run().ok();
    }
    std::fs::remove_file(sandbox.project.join("backend.tf")).unwrap();
    for line in ["init -migrate-state -force-copy", APPLY] {
        sandbox.tf(line).run().ok();
    }
    sandbox.tfshim("log --all").run().ok().never("elsewhere");
}

#[test]
fn answering_y_says_to_type_yes() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    for command in ["backup restore latest", "backup purge"] {
        sandbox.bash(&format!("echo y | tfshim {command}")).run().exits(1).says("again and type 'yes'").never("--yes");
        sandbox.bash(&format!("echo no | tfshim {command}")).run().exits(1).says("nothing was").never("--yes");
        sandbox.tfshim(command).run().exits(1).says("add --yes");
    }
    assert_eq!(sandbox.snapshots().len(), 1);
}

#[test]
fn each_shell_completes_snapshot_ids() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    let snapshot = id(&sandbox.snapshots()[0]).to_owned();
    let typed = "tfshim -C '../project' backup diff latest 2";

    let fish = format!("tfshim completions fish | source; cd ../home; complete --do-complete \"{typed}\"");
    sandbox.command(parts::tool("fish")).args(["-c", &fish]).run().ok().prints(&snapshot);
    sandbox.bash("mkdir ../functions; tfshim completions zsh > ../functions/_tfshim").run().ok();
    for (shell, load) in [
        ("bash".into(), "eval \"$(tfshim completions bash)\""),
        (parts::tool("zsh"), "autoload compinit; compinit -u; eval \"$(tfshim completions zsh)\""),
        (parts::tool("zsh"), "fpath=($PWD/../functions $fpath); autoload compinit; compinit -uD"),
    ] {
        let mut command = sandbox.command(&shell);
        command.args([if shell.ends_with("zsh") { "-f" } else { "--norc" }, "-i"]).env("TERM", "xterm");
        let mut terminal = Terminal::start(command);
        terminal.send(&format!("{load}; cd ../home; printf 'loaded-%s\\n' up\n"));
        terminal.expect("loaded-up");
        terminal.send(&format!("{typed}\t"));
        terminal.expect(&snapshot[1..]);
        terminal.send("--val\t");
        terminal.expect("ues");
    }
}

#[test]
fn an_init_that_ends_before_terraform_starts_is_logged_as_finished() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply("resource \"terraform_data\" \"a\" {}");
    sandbox.write(
        "more.tf",
        "terraform {\n backend \"local\" { path = \"new\" }\n}\nmodule \"m\" { source = \"git::file:///nowhere\" }\n",
    );
    sandbox.tf("init -migrate-state -force-copy").run().exits(1).says("so init stopped");
    let run = &sandbox.tfshim("log --all --json").run().ok().json()[0];
    assert_eq!((&run["command"], &run["status"], &run["exit_code"]), (&"init".into(), &"finished".into(), &1.into()));
}
