//! A run that is not stopped prints what bare `-auto-approve` does, byte for byte.

use super::*;
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::nulls;
use crate::support::terminal::Terminal;

#[derive(Clone, Copy, Debug)]
enum Place {
    Terminal,
    Pipe,
    File,
}

/// Runs the line through the shim and bare, each from the state as it is now, and leaves that as it was.
#[track_caller]
fn assert_same(sandbox: &Sandbox, line: &str, place: Place) -> String {
    let (name, before) = (sandbox.real.unwrap().name, sandbox.read("terraform.tfstate"));
    let [through_shim, bare] = [name.to_owned(), format!("../real/{name}")].map(|program| {
        std::fs::remove_dir_all(sandbox.data()).ok();
        let script = sandbox.bash(&format!("TFSHIM_LOG=debug {program} {line} 2>err; echo status $?"));
        let shown = match place {
            Place::Terminal => {
                let mut terminal = Terminal::start(script);
                terminal.wait();
                terminal.raw()
            }
            Place::Pipe => { script }.run().stdout,
            Place::File => sandbox.start(script).wait().stdout,
        };
        assert_eq!(sandbox.read("err").contains(STEPS_IN), program == name, "{}", sandbox.read("err"));
        sandbox.write("terraform.tfstate", &before);
        steady(&shown)
    });
    assert_eq!(through_shim, bare, "{:?}: {line} into a {place:?}", sandbox.real);
    bare
}

#[test]
fn every_version_prints_the_same_bytes() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let sandbox = with_database(real);
        assert_same(&sandbox, "destroy -auto-approve", Place::Pipe);
        sandbox.write("main.tf", database("orders") + &nulls(&["a"]) + "output \"o\" { value = 1 }\n");
        assert!(assert_same(&sandbox, "apply -auto-approve", Place::Terminal).contains("1 added"));
        // With a warning of the plan's, and one of the apply's.
        assert_same(&sandbox, "apply -auto-approve -no-color -target=null_resource.a", Place::File);
    }
}

#[test]
fn warnings_outputs_failures_and_empty_plans_print_the_same_bytes() {
    let check = "check \"c\" {\n assert {\n condition = null_resource.db.id == \"\"\n error_message = \"No.\"\n }\n}\n";
    let fails = "resource \"null_resource\" \"a\" {\n provisioner \"local-exec\" { command = \"false\" }\n}\n";
    let sandbox = with_database(TF_1_15);
    for (more, options, shown) in [
        (String::new(), "", "No changes"),
        ("output \"o\" { value = 1 }\n".to_owned(), "", "Changes to Outputs"),
        (nulls(&["a"]), "-target=null_resource.a", "targeting is in effect"),
        (nulls(&["a"]) + check, "", "assertion failed"),
        (fails.to_owned(), "-target=null_resource.a", "status 1"),
    ] {
        sandbox.write("main.tf", database("orders") + &more);
        let line = format!("apply -auto-approve {options}");
        assert!(assert_same(&sandbox, &line, Place::Pipe).contains(shown), "{shown}");
    }
}

#[test]
fn a_warning_of_both_the_plan_and_the_apply_prints_the_same_bytes() {
    let deprecated = "resource \"local_file\" \"a\" {\n filename = \"a\"\n sensitive_content = \"x\"\n}\n";
    for real in [TF_0_13, TF_1_5, TF_1_15, TOFU] {
        let sandbox = with_database(real);
        sandbox.write("main.tf", database("orders") + deprecated);
        sandbox.bare("init").run().ok();
        for options in ["", "-no-color -target=local_file.a"] {
            assert!(
                assert_same(&sandbox, &format!("apply -auto-approve {options}"), Place::Pipe).contains("Deprecated")
            );
        }
    }
}

#[test]
fn with_nothing_at_stake_a_run_keeps_its_arguments_and_its_stdin() {
    let main = r#"resource "null_resource" "a" {
      provisioner "local-exec" { command = "ps -ww -o args= -p $PPID" }
    }"#;
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["b"]));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", nulls(&["b"]) + main);
    sandbox.tf(APPLY).env("TFSHIM_LOG", "debug").run().ok().prints(&format!("terraform {APPLY}\n")).never(STEPS_IN);
}

#[test]
fn a_plan_that_cannot_be_read_goes_on_even_if_the_question_has_other_words() {
    let sandbox = before_an_accident(TF_1_15);
    // As if a later release printed other words. Unlike `sed`, this passes on an unfinished line.
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    let real = TF_1_15.path();
    let translated = format!(
        "[ $1 = apply ] || exec {0} \"$@\"\n{0} \"$@\" | perl -e '$| = 1; while (sysread STDIN, $_, 65536) {{ tr/#PD/%pd/; print }}'",
        real.display()
    );
    sandbox.script("../real/terraform", &translated);
    let ran = sandbox.start(sandbox.tf(APPLY)).wait().ok().prints("Apply complete");
    ran.says("not checked").never("TFSHIM_ACCEPT");
}
