//! Cuts a stream into lines, and hands each to the reader of its format.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::BuildHasher;

use super::text::TextReader;
use super::{Cursor, Event, Operation, json};
use crate::terraform::plan::Action;

/// Of a longer line, only this much of the start is kept.
const HEAD_LIMIT: usize = 256 * 1024;
/// And this much of the end, where Terraform notes what forces a replacement.
const TAIL_LIMIT: usize = 128;
/// More created instances than this are not remembered.
const SUPERSEDED_LIMIT: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// `-json`. Panics and some early errors are text even then.
    Json,
}

/// Turns one stream of Terraform's output into events, however it is cut into chunks.
pub struct Parser {
    format: Format,
    text: TextReader,
    /// Hashes of the addresses whose next destruction is that of a deposed object.
    superseded: HashSet<u64>,
    /// The addresses in the saved plan that is applied.
    expected: Option<HashSet<String>>,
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

/// A line without its colours and its ending.
pub(super) struct Line<'a> {
    pub text: &'a str,
    pub start: u64,
    pub row: usize,
    /// Its middle was dropped.
    pub is_cut: bool,
    pub starts_bold: bool,
    pub ends_with_reset: bool,
}

/// Events, each with its place in the stream.
pub(super) type Found = Vec<(u64, Event)>;

impl Parser {
    pub fn new(format: Format) -> Self {
        let (text, superseded) = Default::default();
        let cursor = Cursor { row: 0, height: 0 };
        Self {
            format,
            text,
            superseded,
            expected: None,
            unfinished: Vec::new(),
            line_start: 0,
            chunk_start: 0,
            columns: 0,
            cursor,
            counts_blank_rows: true,
        }
    }

    /// Tells what the saved plan that is applied will do, since Terraform prints no plan then.
    pub fn expect(&mut self, changes: impl IntoIterator<Item = (String, Action)>) {
        self.expected = Some(changes.into_iter().map(|(address, _)| address).collect());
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
        let (mut found, mut from) = (Found::new(), 0);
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
            let event = self.mark_deposed(event);
            if self.is_expected(&event) {
                events.push((offset, event));
            }
        }
        self.chunk_start += chunk.len() as u64;
        events
    }

    /// The events that only the end of the stream completes.
    pub fn finish(&mut self) -> Vec<Event> {
        let mut found = Found::new();
        if !self.unfinished.is_empty() {
            self.read_unfinished(&mut found);
        }
        self.text.finish(&mut found);
        found.extend(self.position().map(|event| (0, event)));
        found.into_iter().map(|(_, event)| self.mark_deposed(event)).collect()
    }

    /// Only the first line about a deposed object says that it is one, and only in text from 0.15 on. But nothing
    /// else is destroyed after its address was created.
    fn mark_deposed(&mut self, mut event: Event) -> Event {
        let is_done = matches!(event, Event::Done(_));
        if let Event::Began(step) | Event::Done(step) = &mut event {
            let hash = self.superseded.hasher().hash_one(&step.address);
            if (step.operation == Operation::Create || step.is_deposed) && self.superseded.len() < SUPERSEDED_LIMIT {
                self.superseded.insert(hash);
            }
            if step.operation == Operation::Destroy {
                step.is_deposed |=
                    if is_done { self.superseded.remove(&hash) } else { self.superseded.contains(&hash) };
            }
        }
        event
    }

    fn is_expected(&self, event: &Event) -> bool {
        let (Some(expected), Event::Began(step) | Event::Done(step)) = (&self.expected, event) else { return true };
        step.is_deposed || step.operation == Operation::Import || expected.contains(&step.address)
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

    fn read_unfinished(&mut self, found: &mut Found) {
        let mut bytes = std::mem::take(&mut self.unfinished);
        self.read(&bytes, found);
        bytes.clear();
        self.unfinished = bytes;
    }

    fn read(&mut self, bytes: &[u8], found: &mut Found) {
        let is_cut = bytes.len() > HEAD_LIMIT;
        let raw = String::from_utf8_lossy(bytes.strip_suffix(b"\r").unwrap_or(bytes));
        let line = Line {
            text: &without_colors(&raw),
            start: self.line_start,
            row: self.cursor.row,
            is_cut,
            starts_bold: raw.starts_with("\x1b[0m\x1b[1m"),
            ends_with_reset: raw.ends_with("\x1b[0m"),
        };
        if self.format == Format::Json && line.text.starts_with("{\"") {
            self.text.finish(found);
            json::read(&line, found);
            return;
        }
        let known = found.len();
        self.text.read(&line, found);
        let pause = found.iter().skip(known).position(|(_, it)| matches!(it, Event::PlanEnded(_) | Event::Prompt));
        if let Some((pause, event)) = pause.zip(self.position()) {
            found.insert(known + pause, (found[known + pause].0, event));
        }
        if self.columns > 0 && line.text.len() > self.columns {
            self.cursor.row += line.text.chars().count().div_ceil(self.columns);
        } else if self.counts_blank_rows || !line.text.is_empty() {
            self.cursor.row += 1;
        }
    }

    fn position(&self) -> Option<Event> {
        (self.cursor.height > 0 && self.format == Format::Text).then_some(Event::Cursor(self.cursor))
    }
}

pub(super) fn without_colors(line: &str) -> Cow<'_, str> {
    if memchr::memchr(0x1b, line.as_bytes()).is_none() {
        return Cow::Borrowed(line);
    }
    let mut text = String::with_capacity(line.len());
    text.extend(anstream::adapter::strip_str(line));
    Cow::Owned(text)
}
