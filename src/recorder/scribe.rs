//! What the scribe does with an apply's output: it parses it, and appends each step to the record.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use super::record::Writer;
use super::saves::Start;
use super::steps::Steps;
use super::tally::Id;
use crate::process::scribe::{self, Reader, Shim};
use crate::terraform::output::{Event, Expectations, ExpectedPlan, Parser};

/// In finished steps.
const LARGE_APPLY: usize = 50;

/// What the shim knows of the run, and the scribe needs.
#[derive(Serialize, Deserialize)]
pub struct Instructions {
    pub expected: Expectations,
    /// The IDs in the state before the run.
    pub held: BTreeMap<String, Id>,
    pub start: Start,
    /// The record's directory, as bytes, because a path need not be UTF-8.
    pub dir: OsString,
    /// If not, the state needs the disk, and the steps wait in memory until Terraform has ended.
    pub has_room: bool,
}

struct Recording {
    parser: Parser,
    steps: Steps,
    writer: Writer,
}

/// The whole life of a scribe. It has no stderr: the shim tells of one that does not start.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let served = scribe::serve(arguments, |instructions, record| {
        let Instructions { expected, held, start, dir, has_room } = serde_json::from_slice(instructions)?;
        let writer = Writer::new(record, PathBuf::from(dir), has_room)?;
        writer.reserve(if let ExpectedPlan::Saved(changes) = &expected.plan { changes.len() } else { 0 });
        let parser = Parser::for_run(expected);
        Ok(Recording { parser, steps: Steps::new(held, start), writer })
    });
    if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

impl Recording {
    fn record(&mut self, events: impl IntoIterator<Item = Event>) {
        let mut entries = Vec::new();
        for event in events {
            if let Event::PlanEnded(Some(totals)) = &event {
                self.writer.reserve(totals.add.saturating_add(totals.destroy));
            }
            entries.extend(self.steps.observe(&event));
        }
        self.writer.append(&entries);
    }
}

impl Reader for Recording {
    fn read(&mut self, bytes: &[u8]) {
        let events = self.parser.feed(bytes);
        self.record(events.into_iter().map(|(_, event)| event));
    }

    fn is_in_a_large_apply(&self) -> bool {
        self.steps.done.len() > LARGE_APPLY
    }

    fn finish(mut self, shim: Shim) {
        let events = self.parser.finish();
        self.record(events);
        self.writer.seal();
        if shim == Shim::Dead {
            self.writer.release();
        }
    }
}
