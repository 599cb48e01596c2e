//! `tfshim doctor`. It uses no network and writes nothing.

mod installation;
mod ledger;
mod lost_state;
mod project;
mod snapshots;
mod storage;

use anyhow::Result;
use serde::Serialize;

use super::{Session, Status};
use crate::ui;

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Good to know, but nothing is wrong.
    Note,
    Problem,
}

type Check = (&'static str, fn(&Session, &mut Report));

const CHECKS: [Check; 14] = [
    ("path", installation::path),
    ("binary", installation::binary),
    ("settings", installation::settings),
    ("managers", installation::managers),
    ("cache", installation::cache),
    ("lock-file", project::lock_file),
    ("runs", project::runs),
    ("state", lost_state::check),
    ("permissions", storage::permissions),
    ("key", snapshots::key),
    ("integrity", snapshots::integrity),
    ("copies", snapshots::copies),
    ("ledger", ledger::check),
    ("disk", storage::disk),
];

#[derive(Default)]
struct Report {
    check: &'static str,
    findings: Vec<Finding>,
}

impl Report {
    fn ok(&mut self, message: impl Into<String>) {
        self.findings.push(Finding { check: self.check, level: Level::Ok, message: message.into(), fix: None });
    }

    fn add(&mut self, level: Level, message: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding { check: self.check, level, message: message.into(), fix: Some(fix.into()) });
    }

    /// Says this if the present check has found nothing else to say.
    fn otherwise(&mut self, message: impl Into<String>) {
        if self.findings.last().is_none_or(|finding| finding.check != self.check) {
            self.ok(message);
        }
    }
}

pub fn run(session: &Session) -> Result<Status> {
    session.ctx.ledger.forbid_writes();
    let mut report = Report::default();
    for (name, check) in CHECKS {
        report.check = name;
        check(session, &mut report);
    }
    let problems = report.findings.iter().filter(|finding| finding.level == Level::Problem).count();
    if session.json {
        ui::print_json(&serde_json::json!({ "problems": problems, "findings": report.findings }))?;
    } else {
        report.findings.iter().for_each(print);
        ui::print(if problems == 0 {
            "\nNo problems".to_owned()
        } else {
            format!("\n{}", ui::count(problems, "problem"))
        });
    }
    Ok(if problems == 0 { Status::Fine } else { Status::FoundSomething })
}

fn print(finding: &Finding) {
    const INDENT: &str = "\n         ";
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Note => "note",
        Level::Problem => "PROBLEM",
    };
    let fix = finding.fix.as_ref().map(|fix| format!("{INDENT}fix: {}", fix.replace('\n', INDENT))).unwrap_or_default();
    ui::print(format_args!("{level:8} {}{fix}", finding.message.replace('\n', INDENT)));
}
