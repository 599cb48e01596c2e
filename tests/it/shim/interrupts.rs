//! Each interrupt arrives exactly once, and no way of losing the user strands a lock.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill, killpg};

use crate::support::backends::Http;
use crate::support::parts::{TF_0_13, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW};
use crate::support::terminal::Terminal;
use crate::support::{Real, Run, Sandbox, wait_until};

/// What the debug log says when the shim signals Terraform.
const SENDING: &str = "sending SIG";

fn counter() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("main.tf", "");
    let source = sandbox.write("counter.c", include_str!("counter.c"));
    std::process::Command::new("cc").arg(source).arg("-o").arg(sandbox.root.join("real/terraform")).run().ok();
    sandbox
}

fn remote(real: Real) -> (Sandbox, Http) {
    let sandbox = Sandbox::with_providers(real);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", SLOW);
    sandbox.bare("init").run().ok();
    (sandbox, http)
}

#[track_caller]
fn assert_stopped_cleanly(http: &Http) {
    wait_until("the lock is released", || !http.is_locked());
    assert!(http.state().contains("\"first\""), "progress was not saved");
}

#[test]
fn every_interrupt_arrives_exactly_once_however_it_is_sent() {
    let sandbox = counter();
    let mut terminal = Terminal::start(sandbox.tf("apply"));
    terminal.expect("ready");
    let (shim, mut random) = (terminal.pid(), fastrand::Rng::with_seed(2120));
    for round in 1..=100 {
        let signal = if random.bool() { Signal::SIGINT } else { Signal::SIGTERM };
        let way = random.u8(..3);
        match way {
            0 => terminal.send("\x03"),
            1 => kill(shim, signal).unwrap(),
            _ => killpg(shim, signal).unwrap(),
        }
        terminal.expect("signal");
        // Twice through the shim: any duplicate of the interrupt is out before the second comes back.
        for _ in 0..2 {
            kill(shim, Signal::SIGUSR1).unwrap();
            terminal.expect("marker");
        }
        assert_eq!(terminal.screen().matches("signal").count(), round, "{signal} sent in way {way}");
    }
    sandbox.write("stop", "");
    assert!(terminal.wait().success());
}

#[test]
fn a_signal_to_the_pid_and_then_the_group_is_one_interrupt() {
    let sandbox = counter();
    let mut terminal = Terminal::start(sandbox.tf("apply"));
    terminal.expect("ready");
    // As `timeout` does it. The shim is held still, so that load cannot stretch the gap between the two.
    kill(terminal.pid(), Signal::SIGSTOP).unwrap();
    kill(terminal.pid(), Signal::SIGTERM).unwrap();
    killpg(terminal.pid(), Signal::SIGTERM).unwrap();
    wait_until("it is interrupted", || sandbox.exists("interrupted"));
    for signal in [Signal::SIGCONT, Signal::SIGUSR1] {
        kill(terminal.pid(), signal).unwrap();
    }
    terminal.expect("marker");
    sandbox.write("stop", "");
    terminal.wait();
    assert_eq!(terminal.screen().matches("signal").count(), 1);
}

#[test]
fn no_interrupt_is_added_to_one_that_was_delivered() {
    for (first, to_group) in [(Signal::SIGINT, true), (Signal::SIGTERM, false)] {
        for second in [Signal::SIGHUP, Signal::SIGKILL] {
            let mut sandbox = counter();
            // With nothing to relay the witness leaves once it has decided, which shows that it has.
            sandbox.set("TFSHIM_OUTPUT_WATCH", (second != Signal::SIGKILL).to_string());
            let mut job = sandbox.start(sandbox.tf("apply"));
            wait_until("it is ready", || job.output().contains("ready"));
            if to_group {
                job.signal_group(first)
            } else {
                job.signal(first)
            }
            wait_until("it is interrupted", || job.output().contains("signal"));
            job.signal(second);
            if second == Signal::SIGKILL {
                wait_until("the witness has gone", || job.members().len() == 1);
            } else {
                job.signal(Signal::SIGUSR1);
                wait_until("the shim has acted", || job.output().contains("marker"));
            }
            sandbox.write("stop", "");
            job.wait_for_group();
            assert_eq!(job.output().matches("signal").count(), 1, "{first} then {second}");
        }
    }
}

#[test]
fn ctrl_c_stops_a_real_apply_cleanly() {
    for real in [TF_0_13, TF_1_15, TOFU] {
        let (sandbox, http) = remote(real);
        let mut terminal = Terminal::start(sandbox.tf(APPLY));
        terminal.expect("(local-exec): waiting");
        terminal.send("\x03");
        let (code, screen) = (terminal.wait().code(), terminal.screen());
        // 0.13 races with its dying provisioner, with or without the shim, and calls the apply complete if it wins.
        let is_called_complete = real == TF_0_13 && screen.contains("Apply complete!");
        assert_eq!(code, Some(if is_called_complete { 0 } else { 1 }), "{screen}");
        assert!(screen.contains("Interrupt received") && !screen.contains("Two interrupts"), "{screen}");
        assert_stopped_cleanly(&http);
    }
}

#[test]
fn a_closed_terminal_strands_the_bare_binary_s_lock_and_not_ours() {
    for through_shim in [true, false] {
        let (sandbox, http) = remote(TF_1_15);
        let mut terminal = Terminal::start(if through_shim { sandbox.tf(APPLY) } else { sandbox.bare(APPLY) });
        terminal.expect("(local-exec): waiting");
        terminal.hang_up();
        // A descriptor that another test's child has inherited could keep the terminal open.
        killpg(terminal.pid(), Signal::SIGHUP).unwrap();
        terminal.wait();
        assert_eq!(http.is_locked(), !through_shim);
        if through_shim {
            assert_stopped_cleanly(&http);
            assert!(sandbox.snapshot("latest").contains("\"first\""));
        }
    }
}

#[test]
fn a_closed_pipe_becomes_one_clean_interrupt() {
    for real in [TF_0_13, TF_1_15] {
        for redirect in ["", "2>&1"] {
            let (sandbox, http) = remote(real);
            let script = format!("terraform {APPLY} {redirect} | grep -m1 'local-exec.: waiting'");
            sandbox.start(sandbox.bash(&script)).wait().ok().never("Two interrupts");
            assert_stopped_cleanly(&http);
        }
    }
    let (sandbox, http) = remote(TF_1_15);
    let mut job = sandbox.start(sandbox.bash(&format!("TFSHIM_LOG=debug terraform {APPLY} | head -1")));
    wait_until("it is interrupted", || job.output().contains(SENDING));
    // Terraform may carry out a plan if the interrupt comes just as it starts to.
    sandbox.write("go", "");
    job.wait().ok();
    assert!(!http.is_locked());
}

#[test]
fn ctrl_c_that_kills_tee_is_still_one_interrupt() {
    for _ in 0..3 {
        let (sandbox, http) = remote(TF_1_15);
        let mut terminal =
            Terminal::start(sandbox.bash(&format!("trap : INT; TFSHIM_LOG=debug terraform {APPLY} | tee log")));
        terminal.expect("(local-exec): waiting");
        terminal.send("\x03");
        terminal.wait();
        assert!(!terminal.screen().contains(SENDING), "{}", terminal.screen());
        assert_stopped_cleanly(&http);
    }
}

#[test]
fn killing_the_shim_interrupts_terraform_and_keeps_its_pipe_alive() {
    let (sandbox, http) = remote(TF_1_15);
    let script = format!("sh -c 'echo $$ > pid; exec terraform {APPLY}' 2>&1 | cat");
    let mut job = sandbox.start_slow(sandbox.bash(&script));
    kill(nix::unistd::Pid::from_raw(sandbox.read("pid").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    job.wait().prints("Interrupt received").never("Two interrupts");
    assert_stopped_cleanly(&http);
}

#[test]
fn nohup_still_works() {
    let (sandbox, http) = remote(TF_1_15);
    let mut job = sandbox.start_slow(sandbox.bash(&format!("exec nohup terraform {APPLY}")));
    job.signal_group(Signal::SIGHUP);
    let lines = job.output().len();
    wait_until("it has gone on for a while", || job.output()[lines..].matches("waiting").count() > 3);
    sandbox.write("go", "");
    job.wait().ok().prints("2 added");
    assert!(!http.is_locked());
}

#[test]
fn death_by_signal_is_passed_on() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    let (terraform, _) = job.members().into_iter().find(|(_, line)| line.contains("/real/terraform")).unwrap();
    kill(terraform, Signal::SIGKILL).unwrap();
    assert_eq!(job.wait().status.signal(), Some(9));
}

#[test]
fn ctrl_z_prompts_and_a_pager_work_in_an_interactive_shell() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let mut shell = sandbox.command("bash");
    shell.args(["--norc", "-i"]).env("PS1", "prompt> ").env("TERM", "xterm");
    let mut terminal = Terminal::start(shell);
    terminal.send("terraform apply -no-color\n");
    terminal.expect("Enter a value:");
    terminal.send("yes\n");
    terminal.expect("(local-exec): waiting");
    terminal.send("\x1a");
    terminal.expect("Stopped");
    terminal.expect("prompt> ");
    terminal.send("touch go; fg; echo status $?\n");
    terminal.expect("Apply complete! Resources: 2 added");
    terminal.expect("status 0");

    // A pager reads the keyboard while the run goes on, which only the foreground group may do.
    let pager = sandbox.script("pager", "echo pager-$((1 + 1)); read -r key </dev/tty; echo \"got $key\"; cat");
    terminal.send(&format!("terraform plan -no-color | {}; echo status $?\n", pager.display()));
    terminal.expect("pager-2");
    terminal.send("q\n");
    terminal.expect("got q");
    terminal.expect("No changes");
    terminal.expect("status 0");
}

#[test]
fn the_first_interrupt_after_the_shim_s_own_is_not_a_second() {
    let sandbox = counter();
    let mut job = sandbox.start(sandbox.tf("apply"));
    wait_until("it is ready", || job.output().contains("ready"));
    for (round, (signal, total)) in
        [(Signal::SIGHUP, 1), (Signal::SIGTERM, 1), (Signal::SIGTERM, 2)].into_iter().enumerate()
    {
        job.signal(signal);
        for marker in 1..=2 {
            job.signal(Signal::SIGUSR1);
            wait_until("the shim has acted", || job.output().matches("marker").count() == 2 * round + marker);
        }
        assert_eq!(job.output().matches("signal").count(), total, "round {round}");
    }
    sandbox.write("stop", "");
    job.wait().ok();
}

#[test]
fn an_interrupt_after_terraform_has_finished_keeps_its_status() {
    let (sandbox, http) = remote(TF_1_15);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    http.held().stalls_others = true;
    sandbox.write("go", "");
    wait_until("the shim is pulling", || job.members().iter().any(|(_, line)| line.ends_with("state pull")));
    job.signal_group(Signal::SIGINT);
    job.wait().ok();
    http.held().stalls_others = false;
    sandbox.tf("plan").run().ok().silent();
}

#[test]
fn an_interrupted_apply_that_exits_0_is_not_the_last_successful_one() {
    let sandbox = counter();
    let is_on_record = || sandbox.ledger().journals()[0].last(&tfshim::ledger::Milestone::Applied).is_some();
    let mut job = sandbox.start(sandbox.tf("apply"));
    wait_until("it is ready", || job.output().contains("ready"));
    job.signal(Signal::SIGINT);
    wait_until("it is interrupted", || job.output().contains("signal"));
    sandbox.write("stop", "");
    job.wait().ok();
    assert!(!is_on_record());
    sandbox.tf("apply").run().ok();
    assert!(is_on_record());
}

#[test]
fn a_closed_terminal_strands_no_console_s_lock() {
    for (real, locks) in [(TF_0_13, true), (TOFU, true), (TF_1_15, false)] {
        let (sandbox, http) = remote(real);
        let mut terminal = Terminal::start(sandbox.tf("console"));
        terminal.send("40 + 2\n");
        terminal.expect("42");
        assert_eq!(http.is_locked(), locks);
        terminal.hang_up();
        terminal.wait();
        assert!(!http.is_locked());
    }
}
