//! What the ledger adds to a run, when it is empty and when it is large.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::measure::{Report, medians, show, time};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

const STATES: usize = 2000;
const RUNS: usize = 100_000;

/// Writes one byte to a file for each sync. Terraform makes its system calls itself, so it is not counted.
const SYNC_COUNTER: &str = r#"
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
static int count(long call, int fd) {
    int log = open(getenv("SYNCS"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(log, "x", 1) != 1) abort();
    close(log);
    return syscall(call, fd);
}
int fsync(int fd) { return count(SYS_fsync, fd); }
int fdatasync(int fd) { return count(SYS_fdatasync, fd); }
"#;

pub fn run(report: &mut Report) {
    if cfg!(target_os = "linux") {
        syncs(report);
    }
    let sandbox = applied();
    let times = medians(101, &mut [&mut || time(&mut sandbox.bare("plan")), &mut || time(&mut sandbox.tf("plan"))]);
    report.ratio("Plan of 20 resources, bare and through the shim", &times, 1.08);
    large_ledger(report);
}

fn twenty(input: usize) -> String {
    format!("resource \"terraform_data\" \"r\" {{\n  count = 20\n  input = {input}\n}}\n")
}

fn applied() -> Sandbox {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(&twenty(0));
    sandbox
}

fn syncs(report: &mut Report) {
    let sandbox = applied();
    let counter = sandbox.shared_library(SYNC_COUNTER);
    let count = |line: &str| {
        let log = sandbox.write("../syncs", "");
        sandbox.tf(line).env("LD_PRELOAD", &counter).env("SYNCS", &log).run().ok();
        sandbox.read(log).len()
    };
    let (mut plans, mut applies) = (Vec::new(), Vec::new());
    for round in 1..=60 {
        sandbox.write("main.tf", twenty(round));
        plans.push(count("plan"));
        applies.push(count(APPLY));
    }
    for (case, mut counts, limit) in [("Syncs in a plan", plans, 2), ("Syncs in an apply of 20 changes", applies, 12)] {
        counts.sort_unstable();
        let (median, most) = (counts[counts.len() / 2], counts[counts.len() - 1]);
        let result = format!("{median} as a rule, and {most} at most");
        report.row(case, "", "", &result, &format!("at most {limit}"), most <= limit);
    }
}

/// The runs are written as format 2 did, half of them on the project's own state, and then imported.
fn large_ledger(report: &mut Report) {
    let (small, large) = (applied(), applied());
    let journal = large.ledger().journals().remove(0);
    let (own, sample) = (journal.state().to_string(), json!(journal.runs()[0]));
    let mut logs = vec![String::new(); STATES];
    for number in 0..RUNS {
        let started = jiff::Timestamp::from_second(1_767_225_600 + 60 * number as i64).expect("a time in 2026");
        let mut run = sample.clone();
        (run["id"], run["started"]) = (json!(format!("{}-1", started.strftime("%Y%m%dT%H%M%S%6f"))), json!(started));
        run["added"] = json!({ "count": 1, "addresses": [format!("aws_instance.web_{}", number / 10)] });
        logs[if number % 2 == 0 { 0 } else { number / 2 % STATES }] += &format!("{run}\n");
    }
    let old_home = large.root.join("format-2");
    for (number, log) in logs.iter().enumerate() {
        let state = if number == 0 { own.clone() } else { format!("{number:016x}") };
        for home in [&large.data(), &old_home] {
            large.write(home.join(format!("journal/v1/{state}/runs.jsonl")), log);
        }
    }
    let import = time(&mut large.tfshim("log -n 1"));
    report.row("Import of 100,000 runs on 2,000 states, once", "", &show(import), "", "", true);

    for line in ["plan", APPLY] {
        let times = medians(61, &mut [&mut || time(&mut small.tf(line)), &mut || time(&mut large.tf(line))]);
        report.ratio(&format!("`{line}` with an empty ledger, and with 100,000 runs"), &times, 1.05);
    }
    for line in ["log aws_instance.web_7777", "log --all aws_instance.web_7777"] {
        large.tfshim(line).run().ok().prints("web_7777");
        let mut now = || time(&mut large.tfshim(line));
        match std::env::var_os("TFSHIM_BENCH_RELEASED").map(PathBuf::from) {
            Some(released) => {
                let old = || -> Command {
                    let mut command = large.command(&released);
                    command.args(line.split(' ')).env("TFSHIM_HOME", &old_home);
                    command
                };
                let times = medians(7, &mut [&mut || time(&mut old()), &mut now]);
                report.ratio(&format!("`{line}` in 100,000 runs, from files and from the ledger"), &times, 0.1);
            }
            None => report.row(
                &format!("`{line}` in 100,000 runs"),
                "not run",
                &show(medians(7, &mut [&mut now])[0]),
                "",
                "",
                true,
            ),
        }
    }
}
