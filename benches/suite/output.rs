//! What watching the output adds on a terminal.
//!
//! Two real plans differ by more than the shim adds. So a real plan is recorded, and a stand-in prints it
//! again, line by line and at once. Whatever the shim adds to that, Terraform could have had to wait for.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::measure::{Report, medians, show};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox};

pub const PROMPT: &str = "Enter a value:";
const MEGABYTE: usize = 1_000_000;

pub fn run(report: &mut Report) {
    let main = |count: usize| format!("resource \"terraform_data\" \"r\" {{\n  count = {count}\n  input = \"x\"\n}}\n");
    let sandbox = Sandbox::project(TF_1_15, &main(1000));
    sandbox.tf(APPLY).run().ok();
    // Half are refreshed, and half are to be created.
    sandbox.write("main.tf", main(2000));
    let real_plan = medians(5, &mut [&mut || on_a_terminal(sandbox.bare("plan"))])[0];
    sandbox.write("../plan", sandbox.bare("plan").run().ok().stdout);
    let asked = sandbox.bash("echo no | ../real/terraform apply").run().exits(1).stdout;
    sandbox.write("../apply", &asked[..asked.find(PROMPT).expect("a prompt") + PROMPT.len()]);

    stand_in(&sandbox, "awk '{ print; fflush() }' \"../$1\"; [ \"$1\" = plan ] || { read -r answer; exit 1; }");
    let direct = |command: &str| sandbox.named("../real/terraform", command);
    let times = medians(41, &mut [&mut || on_a_terminal(direct("plan")), &mut || on_a_terminal(sandbox.tf("plan"))]);
    let own = times[1].saturating_sub(times[0]);
    let percent = own.as_secs_f64() / real_plan.as_secs_f64() * 100.0;
    let (case, added) =
        ("The shim's own time in a plan of 2,000 resources on a terminal", format!("adds {}", show(own)));
    report.row(case, &show(real_plan), &added, &format!("{percent:.1}%"), "at most 2%", percent <= 2.0);

    let times = medians(41, &mut [&mut || until_prompt(direct("apply")), &mut || until_prompt(sandbox.tf("apply"))]);
    let delay = times[1].saturating_sub(times[0]);
    let (case, later) = ("From the first line of that plan to its prompt", format!("{} later", show(delay)));
    report.row(case, &show(times[0]), &show(times[1]), &later, "at most 20 ms", delay <= Duration::from_millis(20));

    large_output(report, &sandbox);
    hidden_question(report);
}

/// The same apply with something at stake, so that tfshim has it ask and answers, and with nothing at stake.
fn hidden_question(report: &mut Report) {
    let main = |count: usize| format!("resource \"terraform_data\" \"r\" {{ count = {count} }}\n");
    let sandbox = Sandbox::project(TF_1_15, &main(100));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("main.tf", main(120));
    let before = sandbox.read("terraform.tfstate");
    sandbox.write("../unasked", sandbox.bare(APPLY).run().ok().stdout);
    sandbox.write("terraform.tfstate", before);
    let asked = sandbox.bash("echo yes | ../real/terraform apply -no-color").run().ok().stdout;
    let (question, rest) = asked.split_at(asked.find(PROMPT).expect("a prompt") + PROMPT.len() + 1);
    sandbox.write("../question", question);
    sandbox.write("../rest", rest);

    // Each branch starts two programs.
    let body = "case $* in *=false) cat ../question; read -r answer; [ \"$answer\" = yes ] && exec cat ../rest;;\n\
                *) cat /dev/null; exec cat ../unasked;; esac";
    stand_in(&sandbox, body);
    let apply = |data: &str| {
        sandbox.user_config(&format!("[guard]\ndata = [\"{data}\"]\n"));
        on_a_terminal(sandbox.tf(APPLY))
    };
    let times = medians(41, &mut [&mut || apply("nothing.*"), &mut || apply("terraform_data.*")]);
    sandbox.tf(APPLY).env("TFSHIM_LOG", "debug").run().ok().says("tfshim answers the question");
    let delay = times[1].saturating_sub(times[0]);
    let (case, added) =
        ("An unattended apply whose question tfshim hides and answers", format!("adds {}", show(delay)));
    report.row(case, &show(times[0]), &show(times[1]), &added, "at most 10 ms", delay <= Duration::from_millis(10));
}

pub fn stand_in(sandbox: &Sandbox, body: &str) {
    std::fs::remove_file(sandbox.root.join("real/terraform")).expect("a binary to replace");
    let version = format!("[ \"$1\" = version ] && exec echo Terraform v{}", TF_1_15.version);
    sandbox.script("../real/terraform", &format!("{version}\n{body}"));
}

fn on_a_terminal(command: Command) -> Duration {
    let started = Instant::now();
    let mut terminal = Terminal::start(command);
    assert!(terminal.read_to_end().success(), "{}", terminal.screen());
    started.elapsed()
}

fn until_prompt(command: Command) -> Duration {
    let mut terminal = Terminal::start(command);
    terminal.expect("Refreshing state");
    let started = Instant::now();
    terminal.expect(PROMPT);
    let elapsed = started.elapsed();
    terminal.send("no\n");
    terminal.read_to_end();
    elapsed
}

fn large_output(report: &mut Report, sandbox: &Sandbox) {
    stand_in(sandbox, "exec cat \"../$2\"");
    let plan = sandbox.read("../plan");
    for megabytes in [10, 100] {
        // The same plan, with more attributes in each resource.
        let attribute = "      + tag = \"0123456789abcdef0123456789abcdef0123456789abcdef\"\n";
        let attributes = attribute.repeat((megabytes * MEGABYTE - plan.len()) / 1000 / attribute.len());
        sandbox.write(format!("../{megabytes}"), plan.replace("\"r\" {\n", &format!("\"r\" {{\n{attributes}")));
    }
    let mut line = std::fs::File::create(sandbox.root.join("line")).expect("a file");
    for _ in 0..100 {
        line.write_all(&vec![b'x'; MEGABYTE]).expect("room on the disk");
    }
    assert!(sandbox.read("../100").len() > 99 * MEGABYTE);

    let times =
        medians(3, &mut [&mut || on_a_terminal(sandbox.tf("plan 10")), &mut || on_a_terminal(sandbox.tf("plan 100"))]);
    let growth = times[1].as_secs_f64() / times[0].as_secs_f64();
    let (case, result) =
        ("A plan of 10 MB, then 100 MB, on a terminal", format!("{growth:.1} times for 10 times the size"));
    report.row(case, &show(times[0]), &show(times[1]), &result, "at most 12", growth <= 12.0);

    if !cfg!(target_os = "linux") {
        return println!(
            "| The shim's peak memory for 100 MB of output | | | not measured: it needs Linux's /proc | |"
        );
    }
    // A post hook's parent is the shim.
    sandbox.user_config("[[hooks]]\nwhen = 'post'\nrun = 'grep VmHWM /proc/$PPID/status > ../peak'");
    for (name, shape) in [("100", "a plan of 100 MB"), ("line", "one line of 100 MB")] {
        on_a_terminal(sandbox.tf(&format!("plan {name}")));
        let kilobytes = sandbox.read("../peak").split_whitespace().nth(1).and_then(|it| it.parse::<f64>().ok());
        let peak = kilobytes.expect("VmHWM") / 1000.0;
        report.row(
            &format!("The shim's peak memory for {shape}"),
            "",
            &format!("{peak:.0} MB"),
            "",
            "under 32 MB",
            peak < 32.0,
        );
    }
}
