//! What recording adds to a large apply.
//!
//! Two applies of this size differ by more than 1% by chance. So the processor time of the shim and
//! its scribe is counted, and set against Terraform's.

use std::fs::File;
use std::time::Duration;

use crate::measure::{Report, show};
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

const RESOURCES: usize = 2000;
const ROUNDS: u32 = 15;
/// Linux gives processor time in these.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Unwatched,
    /// The output is read, but a file stands where the record's directory belongs.
    Unrecorded,
    Recorded,
}

#[derive(Clone, Copy, Default)]
struct ProcessorTime {
    shim: Duration,
    terraform: Duration,
}

pub fn run(report: &mut Report) {
    if !cfg!(target_os = "linux") {
        return println!("| Recording an apply | | | not measured: it needs Linux's /proc | |");
    }
    let mut sandbox = Sandbox::new(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", format!("resource \"terraform_data\" \"r\" {{ count = {RESOURCES} }}\n"));
    sandbox.bare("init").run().ok();
    sandbox.set("TFSHIM_GUARD_MODE", "off");
    // The scribe is the shim's child too, so a wrapper tells which part of the children's time is Terraform's.
    std::fs::remove_file(sandbox.root.join("real/terraform")).expect("a binary to replace");
    let (real, used) = (TF_1_15.path(), sandbox.root.join("real/used"));
    let wrapper =
        format!("{} \"$@\"; status=$?; cat /proc/$$/stat >> {}; exit $status", real.display(), used.display());
    sandbox.script("../real/terraform", &wrapper);
    // A post hook's parent is the shim.
    sandbox.user_config("[[hooks]]\nwhen = 'post'\nrun = 'cat /proc/$PPID/stat > used'");

    let mut means = [ProcessorTime::default(); 3];
    for _ in 0..ROUNDS {
        for (mode, mean) in [Mode::Unwatched, Mode::Unrecorded, Mode::Recorded].into_iter().zip(&mut means) {
            http.held().state.clear();
            let used = apply(&sandbox, mode);
            mean.shim += used.shim / ROUNDS;
            mean.terraform += used.terraform / ROUNDS;
        }
    }
    let [unwatched, unrecorded, recorded] = means;
    for (case, without, limit) in [
        ("Writing the record of an apply of 2,000 resources", unrecorded, Some(1.0)),
        ("Relaying, reading and recording that apply, all together", unwatched, None),
    ] {
        let added = recorded.shim.saturating_sub(without.shim);
        let percent = added.div_duration_f64(without.terraform) * 100.0;
        report.row(
            case,
            &format!("{} of processor time", show(without.terraform)),
            &format!("adds {}", show(added)),
            &format!("{percent:+.1}%"),
            &limit.map_or_else(|| "none".to_owned(), |limit| format!("at most {limit}%")),
            limit.is_none_or(|limit| percent <= limit),
        );
    }
}

fn apply(sandbox: &Sandbox, mode: Mode) -> ProcessorTime {
    let records = sandbox.home.join(".local/share/tfshim/records");
    tfshim::fs::remove(&records).unwrap();
    sandbox.write("../real/used", "");
    if mode == Mode::Unrecorded {
        sandbox.write(&records, "");
    }
    let (mut command, output) = (sandbox.tf(APPLY), File::create(sandbox.root.join("output")).unwrap());
    command.env("TFSHIM_OUTPUT_WATCH", (mode != Mode::Unwatched).to_string());
    command.stderr(output.try_clone().unwrap()).stdout(output).run().ok();
    assert_eq!(sandbox.read("../output").contains("is not recorded"), mode == Mode::Unrecorded);

    let terraform = sandbox.read("../real/used").lines().map(processor_time).sum();
    ProcessorTime { shim: processor_time(&sandbox.read("used")).saturating_sub(terraform), terraform }
}

/// User and system time, of a process and of its children.
fn processor_time(stat: &str) -> Duration {
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    TICK * fields.map(|ticks| ticks.parse::<u32>().unwrap()).sum()
}
