//! One stream of Terraform's output on its way to the user: its bytes become events, and what the
//! observers say of those is set in between its lines.

use crate::process::{Destination, Stream};
use crate::run::{Facts, Notices};
use crate::terraform::output::{Event, Parser};
use crate::ui;

pub struct Output {
    parser: Parser,
    /// Notices that wait for the end of a line that has been shown in part.
    held: Notices,
    is_mid_line: bool,
    /// Terraform will ask for approval.
    will_ask: bool,
}

impl Output {
    pub fn new(facts: &Facts) -> Self {
        let parser = Parser::for_run(facts.expected_output());
        Self { parser, held: Notices::default(), is_mid_line: false, will_ask: facts.call.asks_for_approval() }
    }

    pub fn pass_on(
        &mut self,
        bytes: &[u8],
        stream: Stream,
        destination: &Destination,
        hear: impl Fn(&Event) -> Notices,
    ) {
        if stream == Stream::Stderr {
            self.parser.expect_only_errors();
        } else {
            self.measure_screen(destination);
        }
        // Every event is heard first, because a write may block or be the last thing that this process does.
        let mut due = vec![(0, std::mem::take(&mut self.held))];
        due.extend(self.parser.feed(bytes).iter().map(|(offset, event)| (*offset, hear(event))));

        let mut shown = 0;
        for (offset, notices) in due.into_iter().filter(|(_, notices)| !notices.is_empty()) {
            self.held.extend(notices);
            shown = self.show(bytes, shown, offset, destination);
            if self.is_mid_line {
                let Some(line_end) = memchr::memchr(b'\n', &bytes[shown..]) else { continue };
                shown = self.show(bytes, shown, shown + line_end + 1, destination);
            }
            // Terragrunt and `tee` put the two streams on one screen, in the order in which they get to them.
            if stream == Stream::Stdout {
                destination.let_reader_catch_up();
            }
            self.print_held();
            if stream == Stream::Stdout
                && let Some(stderr) = Destination::stderr()
            {
                stderr.let_reader_catch_up();
            }
        }
        self.show(bytes, shown, bytes.len(), destination);
    }

    pub fn finish(&mut self, hear: impl Fn(&Event) -> Notices) {
        for event in self.parser.finish() {
            self.held.extend(hear(&event));
        }
        self.print_held();
    }

    /// Someone who answers at a terminal reads the plan there too, also through Terragrunt or `tee`.
    fn measure_screen(&mut self, destination: &Destination) {
        if let Some((columns, rows)) = destination.size() {
            self.parser.resize(columns, rows);
        } else if self.will_ask
            && destination.is_pipe()
            && let Some((columns, rows)) = Destination::size_at_keyboard()
        {
            self.parser.resize(columns, rows);
            // Terragrunt drops them, and what is still on the screen must not be called scrolled off.
            self.parser.count_no_blank_rows();
        }
    }

    /// Writes `bytes[from..to]`, if there is any, and returns how far the chunk has been shown.
    fn show(&mut self, bytes: &[u8], from: usize, to: usize, destination: &Destination) -> usize {
        let Some(part) = bytes.get(from..to) else { return from };
        destination.write(part);
        let line_start = memchr::memrchr(b'\n', part).map(|end| end + 1);
        // Colour codes often follow the end of a line.
        let has_text = anstream::adapter::strip_bytes(&part[line_start.unwrap_or(0)..]).next().is_some();
        self.is_mid_line = has_text || (self.is_mid_line && line_start.is_none());
        to
    }

    fn print_held(&mut self) {
        if !self.held.is_empty() {
            ui::gap();
            self.held.print();
        }
    }
}
