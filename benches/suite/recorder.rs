//! What recording adds to a large apply.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::measure::{Report, show};
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

const RESOURCES: usize = 2000;
const ROUNDS: u32 = 3;
/// Linux gives processor time in these.
const TICK: Duration = Duration::from_millis(10);

/// Two applies of this size differ by more than 1% by chance, so the shim's own processor time is
/// counted instead, as if Terraform had to wait for all of it. That includes the relay and the parser.
pub fn run(report: &mut Report) {
    if !cfg!(target_os = "linux") {
        return println!("| Recording an apply | | | not measured: it needs Linux's /proc | |");
    }
    let mut sandbox = Sandbox::new(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", format!("resource \"terraform_data\" \"r\" {{ count = {RESOURCES} }}\n"));
    sandbox.bare("init").run().ok();
    sandbox.set("TFSHIM_GUARD_MODE", "off");
    // A post hook's parent is the shim.
    sandbox.user_config("[[hooks]]\nwhen = 'post'\nrun = 'cat /proc/$PPID/stat > used'");

    let apply = |is_recorded: bool| {
        http.held().state.clear();
        let (mut command, output) = (sandbox.tf(APPLY), File::create(sandbox.root.join("output")).unwrap());
        command.env("TFSHIM_OUTPUT_WATCH", is_recorded.to_string()).stderr(output.try_clone().unwrap()).stdout(output);
        let started = Instant::now();
        command.run().ok();
        let stat = sandbox.read("used");
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        (started.elapsed(), TICK * ticks.map(|ticks| ticks.parse::<u32>().unwrap()).sum())
    };
    let (mut whole, mut without, mut with) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    for _ in 0..ROUNDS {
        let (elapsed, used) = apply(false);
        (whole, without, with) = (whole + elapsed / ROUNDS, without + used / ROUNDS, with + apply(true).1 / ROUNDS);
    }
    let added = with.saturating_sub(without);
    let percent = added.as_secs_f64() / whole.as_secs_f64() * 100.0;
    let (case, added) = ("Recording an apply of 2,000 resources", format!("{} more processor time", show(added)));
    report.row(case, &show(whole), &added, &format!("{percent:+.2}%"), "at most 1%", percent <= 1.0);
}
