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
use crate::ui::{self, Progress, Style};

#[derive(Debug, Serialize)]
pub struct CheckResult {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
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
    findings: Vec<CheckResult>,
}

impl Report {
    fn ok(&mut self, message: impl Into<String>) {
        self.findings.push(CheckResult { check: self.check, level: Level::Ok, message: message.into(), fix: None });
    }

    fn add(&mut self, level: Level, message: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(CheckResult { check: self.check, level, message: message.into(), fix: Some(fix.into()) });
    }

    /// Says this if the present check has found nothing else to say.
    fn otherwise(&mut self, message: impl Into<String>) {
        if self.findings.last().is_none_or(|finding| finding.check != self.check) {
            self.ok(message);
        }
    }
}

/// The findings of some of the checks.
pub fn findings(session: &Session, names: &[&str]) -> Vec<CheckResult> {
    let (mut report, progress) = (Report::default(), Progress::start(&session.ctx.env));
    for (name, check) in CHECKS.into_iter().filter(|(name, _)| names.contains(name)) {
        progress.set(&if name == "integrity" {
            "reading every snapshot".to_owned()
        } else {
            format!("checking: {name}")
        });
        report.check = name;
        check(session, &mut report);
    }
    report.findings
}

pub fn run(session: &Session) -> Result<Status> {
    session.ctx.ledger.forbid_writes();
    let findings = findings(session, &CHECKS.map(|(name, _)| name));
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    if session.json {
        ui::print_json(&serde_json::json!({ "problems": problems, "findings": findings }))?;
    } else {
        findings.iter().for_each(print);
        let total =
            if problems == 0 { Style::Good.of("No problems") } else { Style::Bad.of(ui::count(problems, "problem")) };
        ui::print_spans(&["\n".into(), total]);
    }
    Ok(if problems == 0 { Status::Fine } else { Status::FoundSomething })
}

fn print(finding: &CheckResult) {
    const INDENT: &str = "\n         ";
    let (style, level) = match finding.level {
        Level::Ok => (Style::Good, "ok"),
        Level::Note => (Style::Warn, "note"),
        Level::Problem => (Style::Bad, "PROBLEM"),
    };
    let mut line =
        vec![style.of(format!("{level:8} ")), ui::wrapped(INDENT.len() - 1, &finding.message).join(INDENT).into()];
    if let Some(fix) = &finding.fix {
        line.extend([format!("{INDENT}fix: ").into(), Style::Command.of(fix.replace('\n', INDENT))]);
    }
    ui::print_spans(&line);
}
