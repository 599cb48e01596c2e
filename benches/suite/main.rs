//! Every published figure, each beside its baseline in the same run: `benches/run.sh [GROUP...]`.

mod adoption;
mod checkout;
mod encryption;
mod ledger;
mod measure;
mod output;
mod providers;
mod recorder;
mod review;
mod state;
mod status;
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod versions;

use std::process::ExitCode;

use measure::Report;

type Group = (&'static str, fn(&mut Report));

const GROUPS: &[Group] = &[
    ("versions", versions::run),
    ("providers", providers::run),
    ("init", providers::run_warm),
    ("state", state::run),
    ("ledger", ledger::run),
    ("encryption", encryption::run),
    ("status", status::run),
    ("output", output::run),
    ("review", review::run),
    ("checkout", checkout::run),
    ("recorder", recorder::run),
    ("adoption", adoption::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| !GROUPS.iter().any(|(group, _)| group == name)) {
        eprintln!(
            "unknown group {unknown}; choose from {}",
            GROUPS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        );
        return ExitCode::FAILURE;
    }
    let mut report = Report::start();
    for &(name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run(&mut report);
        }
    }
    report.finish()
}
