//! Through the shim, the real binaries behave as they do bare.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox};

#[test]
fn a_project_s_whole_life_is_silent_on_every_version() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        sandbox.write("main.tf", nulls(&["a"]) + "output \"word\" { value = \"hello\" }\n");
        sandbox.tf("init").run().ok();
        let same = |line: &str| {
            let through_shim = sandbox.tf(line).run();
            assert_eq!(through_shim, sandbox.bare(line).run(), "{real:?} {line}");
            through_shim
        };
        same("plan -detailed-exitcode").exits(2);
        sandbox.tf(APPLY).run().ok().silent().prints("1 added");
        for line in
            ["version", "validate", "output", "show -json", "state list", "-help", "apply -help", "plan -bad", "nope"]
        {
            same(line);
        }
        same("plan -detailed-exitcode").ok();
        sandbox.tf("destroy -auto-approve").run().ok().silent();
        let resources: Vec<_> = sandbox.snapshots().iter().map(|snapshot| snapshot["resources"].clone()).collect();
        assert_eq!(resources, [0, 1], "{real:?}");
    }
}

#[test]
fn stdin_extra_descriptors_and_odd_bytes_pass_untouched() {
    let sandbox = Sandbox::project(TF_1_15, "variable \"v\" {}\noutput \"v\" { value = var.v }\n");
    let script = "terraform apply -auto-approve -var-file=<(echo 'v = \"piped\"') >/dev/null
        printf '[%s]' \"$(terraform output -raw v)\"; printf 'a=1' | terraform fmt -";
    assert_eq!(sandbox.bash(script).run().ok().silent().stdout, "[piped]a = 1\n");
    sandbox.bash("echo typed | terraform apply -auto-approve -no-color").run().ok().prints("v = \"typed\"");

    // macOS refuses a file name that is not UTF-8.
    let odd = OsStr::from_bytes(if cfg!(target_os = "linux") { b"caf\xe9.tfstate" } else { b"caf\xc3\xa9.tfstate" });
    sandbox
        .tf("apply -auto-approve -var v=x")
        .arg([OsStr::new("-state"), odd].join(OsStr::new("=")))
        .run()
        .ok()
        .silent();
    assert!(sandbox.exists(odd));
    assert_eq!(sandbox.tfshim("backup list --all --json").run().json().as_array().unwrap().len(), 3);
}

#[test]
fn pass_through_commands_are_execs_that_write_nothing() {
    let sandbox = Sandbox::project(TF_1_15, "");
    for (line, variables) in [("console", ""), ("apply", "TFSHIM_DISABLE=1")] {
        sandbox.write("main.tf", if line == "apply" { "variable \"v\" {}" } else { "" });
        let mut terminal = Terminal::start(sandbox.bash(&format!("{variables} exec terraform {line}")));
        terminal.expect(if line == "apply" { "Enter a value" } else { ">" });
        let process = sandbox.command("ps").args(["-ww", "-o", "args=", "-p", &terminal.pid().to_string()]).run().ok();
        process.prints(&format!("/real/terraform {line}"));
    }
    assert!(!sandbox.data().join("ledger").exists() && !sandbox.data().join("backups").exists());
}

#[test]
fn a_terminal_is_terraform_s_own() {
    let sandbox = Sandbox::project(TF_1_15, &format!("output \"o\" {{ value = var.{} }}\n", "long_name_".repeat(4)));
    let screen = |command| {
        let mut terminal = Terminal::start(command);
        assert_eq!(terminal.wait().code(), Some(1));
        terminal.screen()
    };
    let through_shim = screen(sandbox.tf("plan -no-color"));
    assert!(through_shim.lines().any(|line| line.len() > 100), "the error was wrapped for a pipe:\n{through_shim}");
    assert_eq!(through_shim, screen(sandbox.bare("plan -no-color")));
}

#[test]
fn one_pipe_for_both_streams_keeps_their_order() {
    let main = nulls(&["a"]) + "resource \"null_resource\" \"b\" { count = length(null_resource.a.id) }";
    let sandbox = Sandbox::project(TF_1_15, &main);
    // A partial plan on stdout and then an error on stderr.
    let run = |program: &str| sandbox.bash(&format!("{program} plan -no-color 2>&1 | cat")).run();
    let bare = run("../real/terraform").prints("will be created").prints("Error");
    (0..5).for_each(|_| assert_eq!(run("terraform"), bare));
}

#[test]
fn a_background_child_that_holds_the_pipe_is_not_waited_for() {
    let sandbox = Sandbox::project(TF_1_15, "");
    // The real binary hides its own stdout from provisioners, so a wrapper leaves the child behind.
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    let child = "[ \"$1\" = apply ] && (while [ -e main.tf ]; do sleep 0.1; done) &";
    sandbox.script("../real/terraform", &format!("{child}\nexec {} \"$@\"", TF_1_15.path().display()));
    let script = "{ terraform apply -auto-approve; touch returned; } | cat";
    let _job = sandbox.start(sandbox.bash(script));
    crate::support::wait_until("the shim returns", || sandbox.exists("returned"));
}

#[test]
fn arguments_are_classified_as_terraform_reads_them() {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    sandbox.write("a dir/main.tf", nulls(&["a"]));
    sandbox.bare("'-chdir=a dir' init").run().ok();
    let count = |sandbox: &Sandbox| sandbox.tfshim("-C 'a dir' log --json").run().json().as_array().unwrap().len();
    sandbox.tf("'-chdir=a dir' apply -auto-approve -v").run().ok().prints("Terraform v1.15.5");
    sandbox.tf("'-chdir=a dir' apply -auto-approve --help").run().ok().prints("Usage");
    assert_eq!(count(&sandbox), 0);

    sandbox.set("TF_CLI_ARGS", "apply -auto-approve");
    sandbox.tf("'-chdir=a dir'").run().ok().prints("1 added");
    assert_eq!(count(&sandbox), 1);

    sandbox.unset("TF_CLI_ARGS");
    sandbox.set("TF_CLI_ARGS_apply", "-auto-approve --state 'other state'");
    sandbox.tf("'-chdir=a dir' apply").run().ok();
    let all = sandbox.tfshim("backup list --all --json").run().json();
    assert!(all[0]["state"].as_str().unwrap().ends_with("a dir/other state") && sandbox.exists("a dir/other state"));
}

#[test]
fn a_provisioner_can_call_terraform() {
    let main = r#"resource "null_resource" "outer" {
      provisioner "local-exec" { command = "terraform -chdir=inner apply -auto-approve" }
    }"#;
    let sandbox = Sandbox::project(TF_1_15, main);
    sandbox.write("inner/main.tf", "output \"o\" { value = 1 }");
    sandbox.tf(APPLY).run().ok().silent();
    assert_eq!(sandbox.tfshim("-C inner backup list --json").run().json().as_array().unwrap().len(), 1);
}

#[test]
fn an_unwritable_home_gets_one_warning_and_terraform_runs() {
    let mut sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.set("TFSHIM_HOME", sandbox.write("../file", "").join("below"));
    for main in [nulls(&["a"]), nulls(&["a", "b"])] {
        let ran = sandbox.apply(&main).prints("1 added").says("file/below");
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    }
    sandbox.tf("version").run().ok().silent();
}

#[test]
fn a_corrupt_file_of_the_shim_s_gets_at_most_one_warning() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    sandbox.apply(&nulls(&["a", "b"]));
    for file in sandbox.stored_files() {
        std::fs::write(file, b"\0\xff{ damaged").unwrap();
    }
    let ran = sandbox.apply(&nulls(&["a", "b", "c"])).prints("1 added");
    assert!(ran.stderr.lines().count() <= 1, "{}", ran.stderr);
    assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"));
    assert!(sandbox.snapshot("previous").contains("\"b\""));
    sandbox.apply(&nulls(&["a"])).silent();
}

#[cfg(target_os = "linux")]
#[test]
fn a_closed_stream_is_not_given_to_the_next_file_that_is_opened() {
    let sandbox = Sandbox::empty();
    sandbox.script("../real/terraform", "for fd in 0 1 2; do [ /dev/fd/$fd -ef /dev/null ] || exit 9; done");
    sandbox.bash("terraform fmt <&- >&- 2>&-").run().ok();
}
