use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

fn hook(when: &str, commands: &str, run: &str) -> String {
    format!("[[hooks]]\nwhen = \"{when}\"\ncommands = [{commands}]\nrun = {run}\n")
}

#[test]
fn hooks_get_their_variables_no_stdin_and_no_stdout() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    let show = "'echo \"$TFSHIM_HOOK_COMMAND|$TFSHIM_HOOK_DIR|$TFSHIM_HOOK_WORKSPACE|$TFSHIM_HOOK_BINARY|$TFSHIM_HOOK_BACKUP|$TFSHIM_HOOK_EXIT_CODE|$PWD|$(cat)\"'";
    sandbox.user_config(
        &(hook("pre", "\"apply\"", show) + &hook("post", "\"apply\"", show) + &hook("error", "", "'echo failed'")),
    );
    sandbox.write("main.tf", nulls(&["a", "b"]));
    let ran = sandbox.bash("cd ..; echo yes | terraform -chdir=project apply").run().ok();
    let (project, backup) = (sandbox.project.display(), sandbox.snapshots()[1]["id"].as_str().unwrap().to_owned());
    let line = |code| {
        format!("apply|{project}|default|{}/real/terraform|{backup}|{code}|{project}|\n", sandbox.root.display())
    };
    assert_eq!(ran.stderr, line("") + &line("0"));
    assert!(!ran.stdout.contains("apply|"));
}

#[test]
fn a_failing_pre_hook_stops_the_run_and_a_failing_post_hook_does_not_change_its_status() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.user_config(&hook("pre", "\"apply\"", "'exit 2'"));
    sandbox.tf(APPLY).run().exits(1).says("config.toml:1 failed").says("did not run");
    assert!(!sandbox.exists("terraform.tfstate"));

    sandbox.user_config(
        &(hook("post", "\"plan\"", "[\"no-such-program\"]")
            + &hook("error", "", "'echo error $TFSHIM_HOOK_EXIT_CODE'")),
    );
    sandbox.tf("plan -detailed-exitcode").run().exits(2).says("warning: the post hook").never("error 2\n");
    sandbox.tf("output -bad").run().exits(1).says("error 1");
}

#[test]
fn commands_match_by_word_and_a_hook_s_own_call_triggers_none() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.user_config(
        &(hook("pre", "\"destroy\"", "'echo destroying'")
            + &hook("pre", "\"state rm\"", "'echo removing'")
            + &hook("post", "\"version\"", "'terraform version'")),
    );
    sandbox.tf(APPLY).run().ok().never("destroying");
    sandbox.tf("state list").run().ok().never("removing");
    sandbox.tf("state rm null_resource.a").run().ok().says("removing");
    sandbox.tf("apply -destroy -auto-approve").run().ok().says("destroying");
    assert_eq!(sandbox.tf("version").run().ok().stderr.matches("Terraform v").count(), 1);
}

#[test]
fn a_project_s_hooks_need_trust_in_its_path_and_content() {
    let sandbox = Sandbox::project(TF_1_15, "");
    sandbox.script("check it.sh", "echo \"checked $1\"");
    let file = hook("pre", "", r#"["./check it.sh", "$(not expanded)"]"#);
    sandbox.write(".tfshim.toml", &file);
    sandbox.write("sub/main.tf", "");
    let apply = || sandbox.tf("-chdir=sub apply -auto-approve").run().ok();
    assert_eq!(apply().says("not trusted").says("/sub trust").never("checked").stderr.lines().count(), 1);
    sandbox.tf("plan").run().ok().silent();

    sandbox.tfshim("trust").run().ok().prints("pre hook for every command");
    apply().says("checked $(not expanded)");

    std::fs::create_dir(sandbox.root.join("clone")).unwrap();
    std::os::unix::fs::symlink(sandbox.project.join(".tfshim.toml"), sandbox.root.join("clone/.tfshim.toml")).unwrap();
    sandbox.tf("-chdir=../clone apply").run().says("not trusted");

    sandbox.write(".tfshim.toml", file.clone() + "# edited\n");
    apply().never("checked");
    sandbox.write(".tfshim.toml", &file);
    apply().says("checked");
    sandbox.tfshim("untrust").run().ok();
    apply().never("checked");
}

#[test]
fn a_misspelt_command_name_is_pointed_out() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.user_config(&hook("pre", r#""aply", "state", "state  rm", "providers lock", "*""#, "'true'"));
    let said = sandbox.apply("locals {}").says("config.toml:1 is for `aply`").stderr;
    assert_eq!(said.lines().count(), 1, "{said}");
}
