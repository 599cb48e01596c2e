//! What a person meets on the command line: guesses, `config set`, and reports on a terminal.

use crate::support::parts::TF_1_15;
use crate::support::terminal::{Terminal, on_terminal, plain};
use crate::support::{Run, Sandbox};

#[test]
fn a_guessed_command_is_a_usage_error_that_names_the_right_one() {
    let sandbox = Sandbox::empty();
    sandbox.tfshim("restore").run().exits(2).says("run: tfshim backup restore previous").never("recover");
    sandbox.tfshim("docter").run().exits(2).says("doctor");
    sandbox.tfshim("env bash --json --tofu --here --state x -C .").run().ok();
}

#[test]
fn config_set_edits_the_user_s_file_and_says_what_overrides_it() {
    let sandbox = Sandbox::empty();
    let file = sandbox.home.join(".config/tfshim/config.toml");
    sandbox.tfshim("config set backups.keep_last 7").run().ok().prints("Set backups.keep_last = 7 in").silent();
    assert_eq!(sandbox.tfshim("config --json").run().ok().json()["settings"]["backups.keep_last"]["value"], 7);

    sandbox.user_config("# mine\n[guard]\nmode = 'warn' # for now\n");
    sandbox.write(".tfshim.toml", "guard.mode = 'strict'");
    sandbox
        .tfshim("config set guard.mode off")
        .run()
        .ok()
        .says("here it is \"strict\", because of")
        .says(".tfshim.toml:1");
    let edited = "# mine\n[guard]\nmode = \"off\" # for now\n";
    assert_eq!(sandbox.read(&file), edited);

    sandbox.tfshim("config set guard.mode loud").run().exits(1).says("must be");
    sandbox.tfshim("config set backups.recipients AGE-SECRET-KEY-1X").run().exits(1).never("KEY-1X");
    assert_eq!(sandbox.read(&file), edited);
    sandbox.tfshim("config set install.tofu_mirror https://me:hunter2@example.com").run().ok().never("hunter2");

    sandbox.user_config("[guard");
    sandbox.tfshim("config set guard.mode off").run().exits(1).says("nothing was changed");
    assert_eq!(sandbox.read(&file), "[guard");
}

#[test]
fn reports_have_colour_and_fit_on_a_terminal_only() {
    let tagged =
        |team: &str| format!("resource \"terraform_data\" \"a\" {{ input = {{ team = \"{team}\", env = \"prod\" }} }}");
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(&tagged("red"));
    sandbox.apply(&tagged("blue"));

    let piped = sandbox.tfshim("backup diff --values").run().ok().never("\x1b").prints("\"env\":\"prod\"");
    assert_eq!(piped, sandbox.tfshim("backup diff previous --values").run());
    let screen = on_terminal(sandbox.tfshim("backup diff --values"), 80);
    assert!(screen.starts_with("\x1b[33m~ terraform_data.a"), "{screen:?}");
    snapbox::assert_data_eq!(
        plain(&screen),
        "~ terraform_data.a: input, output\n    input.team: \"red\" -> \"blue\"\n    output.team: \"red\" -> \"blue\"\n\
         0 added, 0 removed, 1 changed\n"
    );

    let mut without_color = sandbox.tfshim("backup diff");
    without_color.env("NO_COLOR", "1");
    assert_eq!(on_terminal(without_color, 80), sandbox.tfshim("backup diff").run().stdout);

    let id = sandbox.snapshots()[1]["id"].as_str().unwrap().to_owned();
    for (line, columns) in [("log", 80), ("log", 50), ("log terraform_data.a", 80), ("backup list", 60)] {
        let screen = plain(&on_terminal(sandbox.tfshim(line), columns));
        assert!(screen.contains(&id) && screen.lines().all(|line| line.len() <= columns.into()), "{screen}");
    }
}

#[test]
fn a_slow_doctor_says_what_it_is_doing() {
    let mut sandbox = Sandbox::empty();
    sandbox.set("TERM", "xterm");
    let go = sandbox.project.join("go");
    sandbox.script("../real/terraform", &format!("until [ -e {go:?} ]; do sleep 0.05; done; echo Terraform v1.9.8"));
    let mut terminal = Terminal::start(sandbox.tfshim("doctor"));
    terminal.expect("checking: binary");
    sandbox.write("go", "");
    terminal.expect("Terraform 1.9.8");
    terminal.wait();
    sandbox.tfshim("doctor").run().never("checking:");
}
