//! On a terminal, the screen is byte for byte bare Terraform's, but for our notices.

use crate::support::parts::{TF_0_13, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

const PROMPT: &str = "Enter a value:";
/// A plan on stdout, and then a long error on stderr.
const FAILS_HALFWAY: &str = r#"
resource "null_resource" "a" {}
resource "null_resource" "b" { count = length(null_resource.a.id) }
"#;
const FILE: &str = "resource \"local_file\" \"note\" {\n  filename = \"note.txt\"\n  content = \"hello\"\n}\n";

/// Runs a shell script on a terminal, and returns what it showed and its exit status.
fn session(sandbox: &Sandbox, has_shim: bool, script: &str, columns: u16, user: &dyn Fn(&mut Terminal)) -> String {
    let mut command = sandbox.bash(script);
    if !has_shim {
        command.env("PATH", sandbox.var("PATH").split_once(':').unwrap().1);
    }
    let mut terminal = Terminal::with_width(command, columns);
    user(&mut terminal);
    let status = terminal.wait();
    format!("{}{status}", terminal.raw())
}

#[track_caller]
fn same_screen(sandbox: &Sandbox, script: &str, columns: u16, user: &dyn Fn(&mut Terminal)) -> String {
    let through_shim = session(sandbox, true, script, columns, user);
    assert_eq!(through_shim, session(sandbox, false, script, columns, user), "{script} at {columns} columns");
    through_shim
}

fn decline(terminal: &mut Terminal) {
    terminal.expect(PROMPT);
    terminal.send("no\n");
}

fn without_its_file() -> Sandbox {
    let sandbox = Sandbox::project(TF_1_15, FILE);
    sandbox.tf(APPLY).run().ok();
    std::fs::remove_file(sandbox.project.join("note.txt")).unwrap();
    sandbox
}

#[test]
fn a_plan_and_its_prompt_are_the_same_at_every_width() {
    for real in [TF_0_13, TF_1_15, TOFU] {
        let sandbox = Sandbox::project(real, &nulls(&["a"]));
        // 0 is a terminal that has no size.
        let screens =
            [0, 40, 200].map(|columns| same_screen(&sandbox, &format!("{} apply", real.name), columns, &decline));
        assert!(screens[1].contains("will be created") && screens[1].contains("cancelled"), "{}", screens[1]);
        // 0.13 does not wrap a plan.
        assert_eq!(screens[1] == screens[2], real == TF_0_13);
    }
}

#[test]
fn a_resize_reaches_terraform() {
    let sandbox = Sandbox::project(TF_1_15, &(nulls(&["a"]) + "variable \"v\" {}"));
    let screen = same_screen(&sandbox, "terraform plan", 160, &|terminal| {
        terminal.expect(PROMPT);
        terminal.resize(60);
        terminal.send("value\n");
    });
    assert!(screen.contains(&"─".repeat(59)) && !screen.contains(&"─".repeat(60)), "{screen}");
}

#[test]
fn ctrl_c_at_the_prompt_gives_terraform_s_own_lines() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let [through_shim, bare] = [true, false].map(|has_shim| {
        let screen = session(&sandbox, has_shim, "exec terraform apply -no-color", 100, &|terminal| {
            terminal.expect(PROMPT);
            terminal.send("\x03");
        });
        // Terraform races this note against its own exit: it comes before the error, after it, or not at all.
        let note = "Interrupt received.\r\nPlease wait for Terraform to exit or data loss may occur.\r\n\
            Gracefully shutting down...\r\n";
        // Its prompt also hears of the one signal in two ways, and names whichever came first.
        let screen = screen.replace("approval: context canceled", "approval: interrupted");
        screen.replace(note, "").lines().filter(|line| !line.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    });
    assert_eq!(through_shim, bare);
    assert!(bare.iter().any(|line| line == "Error: error asking for approval: interrupted"), "{bare:#?}");
}

#[test]
fn ctrl_z_at_the_prompt_and_fg_change_nothing() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let screen = same_screen(&sandbox, "PS1='prompt> ' exec bash --norc --noediting -i", 100, &|terminal| {
        terminal.expect("prompt> ");
        terminal.send("terraform apply\n");
        terminal.expect(PROMPT);
        terminal.suspend();
        for (awaited, typed) in [("prompt> ", "fg\n"), ("terraform apply\r\n", "no\n"), ("prompt> ", "exit\n")] {
            terminal.expect(awaited);
            terminal.send(typed);
        }
    });
    assert!(screen.contains("Stopped") && screen.contains("Apply cancelled"), "{screen}");
}

#[test]
fn each_stream_goes_where_it_was_sent_and_at_that_place_s_width() {
    let sandbox = Sandbox::project(TF_1_15, FAILS_HALFWAY);
    for redirection in ["", "2>log", ">log", ">log 2>&1", "2>/dev/null | tee log", "2>&1 | tee log"] {
        let script = format!(": >log; terraform plan {redirection}; echo \"status $?\"; cat log");
        let screen = same_screen(&sandbox, &script, 120, &|_| {});
        assert!(screen.contains("will be created"), "{screen}");
        assert_eq!(screen.contains("Invalid count argument"), !redirection.contains("/dev/null"), "{screen}");
    }
}

#[test]
fn a_sensitive_variable_is_typed_unseen() {
    let main = "variable \"v\" { sensitive = true }\noutput \"o\" { value = nonsensitive(length(var.v)) }";
    let sandbox = Sandbox::project(TF_1_15, main);
    let screen = same_screen(&sandbox, "terraform plan -no-color", 100, &|terminal| {
        terminal.expect(PROMPT);
        wait_until("the terminal hides what is typed", || !terminal.shows_what_is_typed());
        terminal.send("hunter2\n");
    });
    assert!(screen.contains("o = 7") && !screen.contains("hunter2"), "{screen}");
}

#[test]
fn a_notice_is_set_in_whole_between_terraform_s_lines() {
    let sandbox = without_its_file();
    let [through_shim, bare] =
        [true, false].map(|has_shim| session(&sandbox, has_shim, "terraform apply", 100, &decline));
    let same_start = through_shim.bytes().zip(bare.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let rest = &bare[same_start..];
    let inserted = through_shim[same_start..].strip_suffix(rest).unwrap_or_else(|| panic!("{through_shim}\n{bare}"));
    assert!(inserted.contains("tfshim:") && inserted.contains("local_file.note"), "{inserted}");
    assert!(bare[..same_start].contains("to destroy.") && rest.contains("Do you want"), "{through_shim}");
}

#[test]
fn with_watching_off_only_a_pipe_is_relayed() {
    let sandbox = without_its_file();
    sandbox.user_config("[output]\nwatch = false\n");
    same_screen(&sandbox, "terraform apply", 100, &decline);
    sandbox.start(sandbox.tf("plan")).wait().ok().silent();
    sandbox.tf("plan").run().ok().says("local_file.note");
}

/// Taking the pseudo-terminals away needs a mount namespace, which macOS lacks.
#[cfg(target_os = "linux")]
#[test]
fn without_a_pty_the_run_goes_on() {
    let sandbox = without_its_file();
    let script = "unshare --user --map-root-user --mount bash -c 'mount --bind /dev/null /dev/ptmx && terraform apply'";
    assert!(same_screen(&sandbox, script, 100, &decline).contains("Apply cancelled"));
}

#[test]
fn a_killed_shim_leaves_terraform_its_screen() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let script = format!("sh -c 'echo $$ > pid; exec terraform {APPLY}'; read -r");
    let mut terminal = Terminal::start(sandbox.bash(&script));
    terminal.expect("(local-exec): waiting");
    sandbox.bash("kill -9 $(cat pid)").run().ok();
    terminal.expect("Interrupt received");
    wait_until("the lock is released", || !sandbox.exists(".terraform.tfstate.lock.info"));
    assert!(sandbox.read("terraform.tfstate").contains("\"first\""));
}
