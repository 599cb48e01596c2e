//! What the guard's questions to git add before the prompt, in a repository with a long history.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::measure::{Report, medians, show};
use crate::output::{PROMPT, stand_in};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

const COMMITS: usize = 10_000;
const INCOMING: usize = 50;
const DIRECTORIES: usize = 100;

pub fn run(report: &mut Report) {
    let block = |name: &str| format!("resource \"terraform_data\" \"{name}\" {{\n  input = \"{name}\"\n}}\n");
    let sandbox = Sandbox::project(TF_1_15, &(block("stays") + &block("goes")));
    sandbox.tf(APPLY).run().ok();
    sandbox.write("../history", history(&sandbox.read("main.tf")));
    let import =
        "git init -q -b main; git fast-import --quiet <../history; git reset -q; git remote add origin nowhere";
    sandbox.bash(&format!("set -e; {import}; git branch -q -u origin/main")).run().ok();

    sandbox.write("main.tf", block("stays"));
    let asked = sandbox.bash("echo no | ../real/terraform apply").run().exits(1).stdout;
    sandbox.write("../apply", &asked[..asked.find(PROMPT).expect("a prompt") + PROMPT.len()]);
    stand_in(&sandbox, "cat ../apply; read -r answer; exit 1");
    sandbox.bash("echo no | TFSHIM_LOG=debug terraform apply").run().says("asking git").never("git gave no answer");

    // What is ignored is no loss, and a plan that loses nothing asks git nothing.
    let timed = |settings: &str| {
        sandbox.user_config(settings);
        // The whole run, since the stand-in prints its plan and its prompt at once.
        let started = Instant::now();
        sandbox.tf("apply").run().exits(1);
        started.elapsed()
    };
    let times = medians(21, &mut [&mut || timed("guard.ignore = ['*']"), &mut || timed("")]);
    let delay = times[1].saturating_sub(times[0]);
    let (case, later) =
        ("The prompt after a deletion, in a repository of 10,000 commits", format!("{} later", show(delay)));
    report.row(case, &show(times[0]), &show(times[1]), &later, "at most 200 ms", delay <= Duration::from_millis(200));
}

/// For `git fast-import`. Each commit edits one of many modules, the newest have only been fetched, and a branch
/// that was never merged forks off near the start.
fn history(main_tf: &str) -> String {
    let mut stream = String::new();
    let mut commit = |branch: &str, number: usize, parent: Option<usize>, path: &str, content: &str| {
        let (time, size) = (1_700_000_000 + 600 * number, content.len());
        let from = parent.map(|parent| format!("from :{parent}\n")).unwrap_or_default();
        let _ = write!(stream, "commit {branch}\nmark :{number}\ncommitter a <a@b> {time} +0000\ndata 4\nedit\n{from}");
        let _ = write!(stream, "M 644 inline {path}\ndata {size}\n{content}\n");
    };
    let module = |number: usize| -> String {
        let block =
            |at: usize| format!("resource \"t\" \"r{at}\" {{\n  size = {}\n}}\n", if at < 3 { number } else { at });
        (0..20).map(block).collect()
    };
    commit("refs/heads/main", 1, None, "main.tf", main_tf);
    for number in 2..=COMMITS + INCOMING {
        let branch = if number <= COMMITS { "refs/heads/main" } else { "refs/remotes/origin/main" };
        commit(branch, number, Some(number - 1), &format!("modules/{}/main.tf", number % DIRECTORIES), &module(number));
    }
    commit("refs/remotes/origin/old", COMMITS + INCOMING + 1, Some(10), "old.tf", &module(0));
    stream
}
