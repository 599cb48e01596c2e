//! Cuts a stream into lines, and hands each to the reader of its format.

use super::color_words;
use super::event::{Cursor, Event};
use super::expectations::{Expectations, ExpectedPlan, Format};
use super::json::JsonReader;
use super::line::{Line, PlacedEvents};
use super::text::{PlanSource, TextReader};
use crate::terraform::address::Quoting;
use crate::terraform::plain_text::without_colors;
use crate::terraform::plan::Action;

/// Of a longer line, only this much of the start is kept.
const HEAD_LIMIT: usize = 256 * 1024;
/// And this much of the end, where Terraform notes what forces a replacement.
const TAIL_LIMIT: usize = 128;
/// How every line of `-json` starts.
const JSON_START: &str = "{\"@level\":";

/// Turns one stream of Terraform's output into events, however it is cut into chunks.
pub struct Parser {
    format: Format,
    text: TextReader,
    json: JsonReader,
    quoting: Quoting,
    has_only_errors: bool,
    /// The line that has not ended yet.
    unfinished: Vec<u8>,
    /// Places in the stream, counted in bytes.
    line_start: u64,
    chunk_start: u64,
    /// The size of the terminal, which is 0 if there is none.
    columns: usize,
    cursor: Cursor,
    counts_blank_rows: bool,
}

impl Parser {
    pub fn for_run(expected: Expectations) -> Self {
        let mut parser = Self { quoting: expected.quoting, ..Self::new(expected.format) };
        match expected.plan {
            ExpectedPlan::Unknown => {}
            ExpectedPlan::Printed => parser.text.source = PlanSource::Printed,
            ExpectedPlan::Saved(changes) => parser.expect(changes),
        }
        parser
    }

    /// For the output of a current version, of which nothing else is known.
    pub fn new(format: Format) -> Self {
        let cursor = Cursor { row: 0, height: 0 };
        Self {
            format,
            text: TextReader::default(),
            json: JsonReader::default(),
            quoting: Quoting::Hcl,
            has_only_errors: false,
            unfinished: Vec::new(),
            line_start: 0,
            chunk_start: 0,
            columns: 0,
            cursor,
            counts_blank_rows: true,
        }
    }

    /// Tells what the saved plan that is applied will do, since Terraform prints no plan then. Steps in text count
    /// only for these addresses, unless they import or are about a deposed object.
    pub fn expect(&mut self, changes: impl IntoIterator<Item = (String, Action)>) {
        self.text.source = PlanSource::Saved;
        changes.into_iter().for_each(|(address, _)| self.text.steps.allow(&address));
    }

    /// For stderr on its own, where Terraform prints no plan, question or step.
    pub fn expect_only_errors(&mut self) {
        self.has_only_errors = true;
    }

    /// For a stream that goes to a terminal, so that its rows can be counted.
    pub fn resize(&mut self, columns: usize, height: usize) {
        (self.columns, self.cursor.height) = (columns, height);
    }

    pub fn count_no_blank_rows(&mut self) {
        self.counts_blank_rows = false;
    }

    /// The events that this chunk completes, each with the offset in it at which a notice about the event
    /// belongs: 0 if that place has passed. The offsets never decrease.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<(usize, Event)> {
        let (mut found, mut from) = (PlacedEvents::new(), 0);
        for end in memchr::memchr_iter(b'\n', chunk) {
            let piece = &chunk[from..end];
            if self.unfinished.is_empty() && piece.len() <= HEAD_LIMIT {
                self.read(piece, &mut found);
            } else {
                self.keep(piece);
                self.read_unfinished(&mut found);
            }
            from = end + 1;
            self.line_start = self.chunk_start + from as u64;
        }
        self.keep(&chunk[from..]);

        let mut offset = 0;
        let mut events = Vec::with_capacity(found.len());
        for (place, event) in found {
            offset = offset.max(place.saturating_sub(self.chunk_start) as usize);
            events.push((offset, event));
        }
        self.chunk_start += chunk.len() as u64;
        events
    }

    /// The events that only the end of the stream completes.
    pub fn finish(&mut self) -> Vec<Event> {
        let mut found = PlacedEvents::new();
        if !self.unfinished.is_empty() {
            self.read_unfinished(&mut found);
        }
        self.json.finish(0, &mut self.text.steps, &mut found);
        self.text.finish(&mut found);
        let cursor = self.cursor.event().filter(|_| self.format == Format::Text);
        found.into_iter().map(|(_, event)| event).chain(cursor).collect()
    }

    #[cfg(test)]
    pub(super) fn buffered(&self) -> usize {
        self.unfinished.capacity()
    }

    fn keep(&mut self, piece: &[u8]) {
        let (head, rest) = piece.split_at(piece.len().min(HEAD_LIMIT.saturating_sub(self.unfinished.len())));
        self.unfinished.extend_from_slice(head);
        self.unfinished.extend_from_slice(&rest[rest.len().saturating_sub(TAIL_LIMIT)..]);
        if self.unfinished.len() > HEAD_LIMIT + TAIL_LIMIT {
            self.unfinished.drain(HEAD_LIMIT..self.unfinished.len() - TAIL_LIMIT);
        }
    }

    fn read_unfinished(&mut self, found: &mut PlacedEvents) {
        let mut bytes = std::mem::take(&mut self.unfinished);
        self.read(&bytes, found);
        bytes.clear();
        self.unfinished = bytes;
    }

    fn read(&mut self, bytes: &[u8], found: &mut PlacedEvents) {
        let raw = String::from_utf8_lossy(bytes.strip_suffix(b"\r").unwrap_or(bytes));
        let with_whole_keys = color_words::restored(&raw);
        let line = Line {
            text: &without_colors(&with_whole_keys),
            raw: &raw,
            start: self.line_start,
            cursor: self.cursor,
            is_cut: bytes.len() > HEAD_LIMIT,
            quoting: self.quoting,
        };
        if self.has_only_errors {
            return self.text.read_errors_only(&line, found);
        }
        if self.format == Format::Json {
            return self.read_json(&line, found);
        }
        self.text.read(&line, found);
        if self.columns > 0 && line.text.len() > self.columns {
            self.cursor.row += line.text.chars().count().div_ceil(self.columns);
        } else if self.counts_blank_rows || !line.text.is_empty() {
            self.cursor.row += 1;
        }
    }

    fn read_json(&mut self, line: &Line, found: &mut PlacedEvents) {
        // Another program may have left its own line unfinished.
        let start = if line.text.starts_with("{\"") { Some(0) } else { line.text.find(JSON_START) };
        let Some(text) = start.and_then(|start| line.text.get(start..)) else {
            return self.text.read_errors_only(line, found);
        };
        self.text.errors.close(found);
        let known = found.len();
        self.json.read(&Line { text, ..*line }, &mut self.text.steps, found);
        let mut goes_on = false;
        for (_, event) in found.iter_mut().skip(known) {
            self.text.steps.record(event);
            goes_on |= matches!(event, Event::PlanEnded(_) | Event::Done(_) | Event::Completed(_));
        }
        if goes_on {
            self.text.errors.run_goes_on(found);
        }
    }
}
