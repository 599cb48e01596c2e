//! While tfshim waits to answer, stdin works as it does bare.

use nix::sys::signal::Signal;

use super::*;
use crate::state::on_http;
use crate::support::backends;
use crate::support::parts::{TF_0_13, TF_1_15, TOFU};
use crate::support::project::{SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::wait_until;

const ASKS: &str = "variable \"v\" {}\noutput \"v\" { value = var.v }\n";

#[test]
fn what_terraform_would_not_read_stays_for_the_next_command() {
    let sandbox = with_database(TF_1_15);
    sandbox.write("lines", "one\ntwo\n");
    let loops = ["cat lines | while read -r n; do RUN; done", "while read -r n; do RUN; done < lines"];
    sandbox.write("main.tf", database("orders") + ASKS);
    for script in loops {
        let ran = sandbox.bash(&script.replace("RUN", &format!("terraform {APPLY} -var v=$n"))).run().ok();
        ran.prints("v = \"one\"").prints("v = \"two\"");
    }
    let mut terminal =
        Terminal::start(sandbox.bash(&format!("terraform {APPLY} -var v=x; read -r next; echo got $next")));
    terminal.send("typed ahead\n");
    terminal.expect("Apply complete");
    terminal.expect("got typed ahead");
}

#[test]
fn a_variable_is_read_from_a_pipe_and_fails_at_its_end() {
    for real in [TF_0_13, TF_1_15, TOFU] {
        let sandbox = with_database(real);
        sandbox.write("main.tf", database("orders") + &nulls(&["a"]) + ASKS);
        let before = sandbox.read("terraform.tfstate");
        for input in ["echo typed |", "true |", "</dev/null"] {
            let [through_shim, bare] = ["", "../real/"].map(|dir| {
                std::fs::remove_dir_all(sandbox.data()).ok();
                sandbox.write("terraform.tfstate", &before);
                let ran = sandbox.start(sandbox.bash(&format!("{input} {dir}{} {APPLY}", real.name))).wait();
                (ran.status, steady(&ran.stdout))
            });
            assert_eq!(through_shim, bare, "{real:?} {input}");
        }
    }
}

#[test]
fn a_log_between_the_lines_of_a_question_gets_no_variable_a_yes() {
    let sandbox = with_database(TF_0_13);
    sandbox.write("main.tf", database("orders") + ASKS);
    for round in 0..5 {
        let script = format!("echo value-{round} | TF_LOG=debug terraform {APPLY} 2>&1");
        sandbox.start(sandbox.bash(&script)).wait().ok().prints(&format!("v = value-{round}"));
    }
}

#[test]
fn a_configuration_can_read_stdin_as_a_file() {
    let sandbox = with_database(TF_1_15);
    let reads = "output \"text\" { value = file(\"/dev/stdin\") }\n";
    sandbox.write("main.tf", database("orders") + reads);
    sandbox.start(sandbox.bash(&format!("echo hi | terraform {APPLY}"))).wait().ok();
    if cfg!(target_os = "linux") {
        // In a module it is noticed only as it happens, and must not hang.
        sandbox.write("child/main.tf", reads);
        sandbox.write("main.tf", database("orders") + "module \"child\" { source = \"./child\" }\n");
        sandbox.bare("init").run().ok();
        sandbox.start(sandbox.bash(&format!("echo hi | terraform {APPLY}"))).wait().prints("Refreshing state");
    }
}

#[test]
fn questions_at_a_terminal_are_echoed_or_hidden_as_they_are_bare() {
    let sandbox = with_database(TF_1_15);
    let secret = "variable \"w\" { sensitive = true }\noutput \"w\" { value = nonsensitive(length(var.w)) }\n";
    sandbox.write("main.tf", database("orders") + ASKS + secret);
    let before = sandbox.read("terraform.tfstate");
    let [through_shim, bare] = [sandbox.tf(APPLY), sandbox.bare(APPLY)].map(|command| {
        sandbox.write("terraform.tfstate", &before);
        let mut terminal = Terminal::start(command);
        terminal.expect(PROMPT);
        terminal.send("opem\x7fn\n");
        terminal.expect(PROMPT);
        wait_until("the terminal hides what is typed", || !terminal.shows_what_is_typed());
        terminal.send("hunter2\n");
        assert!(terminal.wait().success() && terminal.shows_what_is_typed(), "{}", terminal.screen());
        terminal.raw()
    });
    assert_eq!(through_shim, bare);
    assert!(bare.contains("v = \"open\"") && bare.contains("w = 7") && !bare.contains("hunter2"), "{bare}");
}

#[test]
fn a_sign_in_program_gets_its_line_and_no_more() {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let _server = backends::s3(&sandbox, "use_lockfile = true");
    sandbox.write("backend.tf", sandbox.read("backend.tf").replace("access_key", "#").replace("secret_key", "#"));
    let credentials = r#"echo '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}'"#;
    let program = sandbox.script("../sign-in", &format!("bash \"$HOME/ask\" >&2\n{credentials}"));
    sandbox.write("../home/.aws/config", format!("[default]\ncredential_process = {}\n", program.display()));
    sandbox.write("../home/ask", "");
    sandbox.write("main.tf", "");
    sandbox.bare("init").run().ok();
    // The state is then not read, so tfshim steps in, and only Terraform signs in.
    sandbox.set("TFSHIM_BACKUPS_REMOTE", "false");
    sandbox.write("lines", "123\nrest\n");
    let mut changes = 0..;
    let mut prepare = |asking: &str| {
        sandbox.write("main.tf", format!("output \"o\" {{ value = {} }}\n", changes.next().unwrap()));
        sandbox.write("../home/ask", format!("{asking}; echo \"code is [$code]\""));
    };

    for (asking, input, got, left) in [
        ("printf 'MFA code: '; read -r code", "cat lines |", "123", "rest\n"),
        ("read -r code", "exec < lines;", "123", "rest\n"),
        ("read -r code", "", "", ""),
        ("sleep 3", "cat lines |", "", "123\nrest\n"),
    ] {
        prepare(asking);
        let script = format!("{input} {{ terraform {APPLY} && cat > left; }}");
        sandbox.start(sandbox.bash(&script)).wait().ok().says(&format!("code is [{got}]")).never(PROMPT);
        assert_eq!(sandbox.read("left"), left, "{asking} {input}");
    }
    for (asking, is_hidden) in [
        ("read -r -s -p 'MFA code: ' code", true),
        ("echo 'MFA code: '; read -r -t 100 code", false),
        ("printf 'MFA code: '; read -r code < /dev/tty", false),
        ("printf 'MFA code: ' > $(tty); read -r code", false),
    ] {
        prepare(asking);
        let mut terminal = Terminal::start(sandbox.tf(APPLY));
        terminal.expect("MFA code: ");
        wait_until("the terminal hides what is typed", || terminal.shows_what_is_typed() != is_hidden);
        terminal.send("q7q\n");
        let (status, screen) = (terminal.wait(), terminal.screen());
        assert!(status.success() && screen.contains("code is [q7q]") && !screen.contains(PROMPT), "{screen}");
        assert_eq!(screen.matches("q7q").count(), if is_hidden { 1 } else { 2 }, "{screen}");
    }
}

#[test]
fn ctrl_c_after_the_hidden_answer_stops_cleanly() {
    let sandbox = with_database(TF_1_15);
    sandbox.write("main.tf", database("orders") + SLOW);
    let mut terminal = Terminal::start(sandbox.tf(APPLY));
    terminal.expect("(local-exec): waiting");
    terminal.send("\x03");
    let (code, screen) = (terminal.wait().code(), terminal.screen());
    assert!(code == Some(1) && screen.contains("Interrupt received") && !screen.contains("Two interrupts"), "{screen}");
    assert!(sandbox.addresses().contains(&"null_resource.first".to_owned()));
}

#[test]
fn ctrl_c_around_the_hidden_question_never_hangs_or_strands_the_lock() {
    let (sandbox, http) = on_http(TF_1_15, &database("orders"));
    sandbox.user_config(HOLDS_DATA);
    sandbox.tf(APPLY).run().ok();
    let before = http.state();
    for (main, stops) in [(database("orders") + &nulls(&["a"]), false), (database("sales"), true)] {
        sandbox.write("main.tf", &main);
        for moment in ["Refreshing state", "will perform", "Plan:"] {
            http.held().state = before.clone().into_bytes();
            let mut terminal = Terminal::start(sandbox.tf(APPLY));
            terminal.expect(moment);
            // As Ctrl-C sends it. The key itself could be dropped with what is typed just before a stop's question.
            nix::sys::signal::killpg(terminal.pid(), nix::sys::signal::SIGINT).unwrap();
            let (code, screen) = (terminal.wait().code(), terminal.screen());
            assert!(!http.is_locked() && !screen.contains("Two interrupts"), "{screen}");
            // Bare Terraform too may carry out a plan if the interrupt comes just as it starts to.
            let is_as_expected =
                if stops { code == Some(1) && http.state() == before } else { !screen.contains(PROMPT) };
            assert!(is_as_expected, "{screen}");
        }
    }
}

#[test]
fn an_interrupt_at_a_variable_s_question_changes_nothing() {
    let sandbox = with_database(TF_1_15);
    sandbox.write("main.tf", database("orders") + &nulls(&["a"]) + ASKS);
    let mut command = sandbox.tf(APPLY);
    command.stdin(std::process::Stdio::piped());
    let mut job = sandbox.start(command);
    wait_until("it asks", || job.output().contains(PROMPT));
    job.signal(Signal::SIGINT);
    job.wait().exits(1);
    assert_eq!(sandbox.addresses(), ["null_resource.db"]);
}
