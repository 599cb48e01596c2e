//! Replays what the real binaries printed (see `tests/record-output.py`), and what is hard to make them print.

mod changes;
mod foreign;
mod replay;

use std::path::{Path, PathBuf};

use super::{Event, Expectations, ExpectedPlan, Format, Parser};
use crate::terraform::address::Quoting;
use crate::terraform::plan::{Change, Plan};

struct Recording {
    path: PathBuf,
    tool: String,
    scene: String,
    style: String,
    bytes: Vec<u8>,
    events: Vec<Event>,
}

impl Recording {
    /// Every recording of a scene, or with an empty name of every scene.
    fn all(scene: &str) -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/output");
        let mut all = Vec::new();
        for path in crate::fs::list(&root).iter().flat_map(|tool| crate::fs::list(tool)) {
            let (name, style) = crate::fs::file_name(&path).split_once('.').unwrap();
            if !["zip", "tfstate"].contains(&style) && (scene.is_empty() || name == scene) {
                let (tool, style) = (crate::fs::file_name(path.parent().unwrap()).to_owned(), style.to_owned());
                let (scene, bytes) = (name.to_owned(), std::fs::read(&path).unwrap());
                let recording = Self { events: Vec::new(), path, tool, scene, style, bytes };
                all.push(Self { events: read(recording.parser(), [&recording.bytes[..]]), ..recording });
            }
        }
        assert!(all.len() >= if scene == "foreign" { 3 } else { 5 }, "too few recordings of {scene}");
        all
    }

    /// A parser that is told as much as the shim tells it.
    fn parser(&self) -> Parser {
        Parser::for_run(Expectations {
            format: if self.style == "json" { Format::Json } else { Format::Text },
            quoting: Quoting::of(self.tool.split_once('-').unwrap().1),
            plan: match self.scene.as_str() {
                "saved" => ExpectedPlan::Saved(self.saved_plan("keys").steps().collect()),
                _ if self.prints_plan() => ExpectedPlan::Printed,
                _ => ExpectedPlan::Unknown,
            },
        })
    }

    /// Old versions print none with `-auto-approve`.
    fn prints_plan(&self) -> bool {
        !(self.is_before_1_0() && ["fails", "crash"].contains(&self.scene.as_str()))
    }

    fn saved_plan(&self, scene: &str) -> Plan {
        Plan::from_archive(std::fs::File::open(self.path.with_file_name(format!("{scene}.zip"))).unwrap()).unwrap()
    }

    fn is_before_1_0(&self) -> bool {
        self.tool.starts_with("terraform-0.")
    }

    /// Sorted, because Terraform works on several resources at once.
    #[track_caller]
    fn has(&self, prefixes: &[&str], expected: &[&str]) {
        let mut said: Vec<String> = self.events.iter().map(brief).collect();
        said.retain(|event| prefixes.iter().any(|prefix| event.starts_with(prefix)));
        said.sort();
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(said, expected, "{}", self.path.display());
    }

    fn planned(&self) -> Vec<&Change> {
        let planned = self.events.iter().filter_map(|event| match event {
            Event::Planned(change) => Some(change),
            _ => None,
        });
        planned.collect()
    }
}

fn parse<'a>(format: Format, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
    read(Parser::new(format), chunks)
}

fn read<'a>(mut parser: Parser, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
    let mut events = Vec::new();
    for chunk in chunks {
        let found = parser.feed(chunk);
        assert!(found.is_sorted_by_key(|(offset, _)| *offset) && found.iter().all(|(at, _)| *at <= chunk.len()));
        events.extend(found.into_iter().map(|(_, event)| event));
    }
    events.extend(parser.finish());
    events
}

fn said(format: Format, text: &str) -> Vec<String> {
    parse(format, [text.as_bytes()]).iter().map(brief).collect()
}

fn brief(event: &Event) -> String {
    let deposed = |is_deposed| if is_deposed { " deposed" } else { "" };
    match event {
        Event::Refreshed { address, .. } => format!("refreshed {address}"),
        Event::Gone { address } => format!("gone {address}"),
        Event::Moved { from, to } => format!("plan move {from} {to}"),
        Event::Imported { address } => format!("plan import {address}"),
        Event::Cursor(cursor) => format!("row {}", cursor.row),
        Event::Planned(change) => {
            let requested = if change.is_requested { " requested" } else { "" };
            let triggered = if change.is_triggered { " triggered" } else { "" };
            format!("plan {} {}{requested}{triggered}", change.action.verb(), change.address)
        }
        Event::PlanEnded(Some(totals)) => format!("totals {} {} {}", totals.add, totals.change, totals.destroy),
        Event::PlanEnded(None) => "totals none".to_owned(),
        Event::Began(step) => format!("began {:?} {}{}", step.operation, step.address, deposed(step.is_deposed)),
        Event::Done(step) => format!("done {:?} {}{}", step.operation, step.address, deposed(step.is_deposed)),
        Event::Provisioning { address } => format!("provisioning {address}"),
        Event::Completed(it) => format!("completed {} {} {} {}", it.import, it.add, it.change, it.destroy),
        Event::Failed { .. } => "failed".to_owned(),
        Event::LockError(_) => "locked".to_owned(),
        Event::Crash(crash) => format!("crash {crash:?}"),
        Event::Prompt => "prompt".to_owned(),
        Event::Declined => "declined".to_owned(),
    }
}
