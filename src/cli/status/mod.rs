//! `tfshim status`: where things stand, from this machine's files alone. It says what it could not check.

mod all;
mod one;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{Session, Status};
use crate::context::Context;
use crate::guard::stored;
use crate::ledger::{Hold, Journal, Run};
use crate::run::Unsaved;
use crate::ui::{self, Span, Style};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// One row for each state on this machine
    #[arg(long)]
    all: bool,
}

/// Something to know, and what to type about it.
#[derive(Debug, Serialize)]
struct Item {
    check: &'static str,
    message: String,
    fix: Option<String>,
}

#[derive(Debug, Serialize)]
struct LastRun {
    id: String,
    command: String,
    started: Timestamp,
    finished: Option<Timestamp>,
    exit_code: Option<u8>,
    status: &'static str,
    #[serde(skip)]
    hold: Option<Hold>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let units = if options.all { Vec::new() } else { session.units_below() };
    let needs_attention =
        if options.all || !units.is_empty() { all::show(session, &units) } else { one::show(session) }?;
    Ok(if needs_attention { Status::FoundSomething } else { Status::Fine })
}

/// The guard's warnings about a plan stand until it is applied, or another run follows.
fn open_warnings(journal: &Journal, last: &Run) -> Option<String> {
    let is_unapplied = match last.command.as_str() {
        "plan" => true,
        "apply" | "destroy" => last.exit_code.is_some_and(|code| code != 0),
        _ => false,
    };
    // What a killed apply left has a check of its own.
    let findings = is_unapplied.then(|| stored::last_findings(journal, &Unsaved::default()))??;
    let count = findings.iter().filter(|finding| finding.is_warning()).count();
    (count > 0).then(|| format!("the last plan got {} from the guard", ui::count(count, "warning")))
}

impl Item {
    fn new(check: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, message: message.into(), fix: Some(fix.into()) }
    }
}

impl LastRun {
    fn of(ctx: &Context, run: &Run) -> Self {
        let Run { started, finished, exit_code, hold, .. } = *run;
        let (id, command, status) = (run.id.clone(), run.command.clone(), ctx.ledger.progress(run));
        Self { id, command, started, finished, exit_code, status, hold }
    }

    fn result(&self) -> Span {
        match self.exit_code {
            Some(0) => Style::Good.of("succeeded"),
            Some(_) if self.hold == Some(Hold::Stopped) => Style::Bad.of("stopped by the guard"),
            // Under -detailed-exitcode.
            Some(2) if self.command == "plan" => Style::Warn.of("exited 2"),
            Some(code) => Style::Bad.of(format!("exited {code}")),
            None if self.status == "running" => Style::Warn.of("is running"),
            None => Style::Bad.of("did not finish"),
        }
    }
}

fn print_items(title: Span, items: &[&Item]) {
    if items.is_empty() {
        return;
    }
    ui::print_spans(&["\n".into(), title]);
    for item in items {
        ui::print_wrapped("  ", &item.message);
        for line in item.fix.iter().flat_map(|fix| fix.lines()) {
            ui::print_spans(&["    ".into(), Style::Command.of(line)]);
        }
    }
}

fn print_verdict(problems: &[&Item], notes: &[&Item], unchecked: &[&Item]) {
    print_items(Style::Bad.of("Needs attention"), problems);
    if problems.is_empty() {
        let scope = if notes.is_empty() && unchecked.is_empty() { "" } else { " that was checked" };
        ui::print_spans(&[Style::Good.of(format!("\nNothing{scope} needs attention"))]);
    }
    print_items(Style::Warn.of("Good to know"), notes);
    print_items(Style::Strong.of("Not checked"), unchecked);
}
