//! One stream of Terraform's output on its way to the user: its bytes become events, and what the
//! observers say of those is set in between its lines.

use std::ops::Range;

use super::gate::{Gate, Ruling};
use crate::process::{Destination, Stream};
use crate::run::{Facts, Notices};
use crate::terraform::output::{Event, Parser};
use crate::terraform::question::{Curtain, Imitation, Question, Revealed};
use crate::ui;

/// The observers, as the output sees them.
pub trait Listener {
    fn hear(&self, event: &Event) -> Notices;

    /// Nobody will have looked at the plan whose end is about to be heard.
    fn note_unattended(&self);

    /// Terraform has asked for approval.
    fn rule(&self, gate: &Gate, screen: &Destination) -> Ruling;
}

pub struct Output<'a> {
    parser: Parser,
    gate: Option<&'a Gate>,
    /// On the stdout of a run with a gate.
    curtain: Option<Curtain>,
    /// Notices that wait for the end of a line that has been shown in part.
    held: Notices,
    is_mid_line: bool,
    /// Terraform will ask for approval.
    will_ask: bool,
}

impl<'a> Output<'a> {
    pub fn new(facts: &Facts, stream: Stream, gate: Option<&'a Gate>) -> Self {
        let parser = Parser::for_run(facts.expected_output());
        let curtain = gate.filter(|_| stream != Stream::Stderr).map(|gate| Curtain::new(gate.imitation));
        Self {
            parser,
            gate,
            curtain,
            held: Notices::default(),
            is_mid_line: false,
            will_ask: facts.call.asks_for_approval(),
        }
    }

    pub fn pass_on(&mut self, bytes: &[u8], stream: Stream, destination: &Destination, listener: &impl Listener) {
        // A plan that is not shown cannot scroll away.
        let shows_plan = self.gate.is_none_or(|gate| gate.imitation != Imitation::AutoApproveWithoutPlan);
        if stream == Stream::Stderr {
            self.parser.expect_only_errors();
        } else if shows_plan {
            self.measure_screen(destination);
        }
        // Every event is heard first, because a write may block or be the last thing that this process does.
        let mut due = vec![(0, Notices::default())];
        for (offset, event) in self.parser.feed(bytes) {
            due.push((offset, self.hear(&event, listener)));
        }

        let mut shown = 0;
        for (offset, notices) in due {
            if notices.is_empty() && self.held.is_empty() {
                continue;
            }
            self.held.extend(notices);
            shown = self.show(bytes, shown..offset, stream, destination, listener);
            if self.is_mid_line {
                let Some(line_end) = memchr::memchr(b'\n', &bytes[shown..]) else { continue };
                shown = self.show(bytes, shown..shown + line_end + 1, stream, destination, listener);
            }
            if !self.curtain.as_ref().is_some_and(Curtain::is_holding) {
                self.set_in_held(stream, destination);
            }
        }
        self.show(bytes, shown..bytes.len(), stream, destination, listener);
    }

    /// What the curtain still holds when the stream has ended.
    pub fn show_the_rest(&mut self, destination: &Destination) {
        let rest = self.curtain.as_mut().map(Curtain::finish).unwrap_or_default();
        self.write(&rest, destination);
    }

    pub fn finish(&mut self, listener: &impl Listener) {
        for event in self.parser.finish() {
            let notices = self.hear(&event, listener);
            self.held.extend(notices);
        }
        self.print_held();
    }

    fn hear(&self, event: &Event, listener: &impl Listener) -> Notices {
        match (event, self.gate) {
            (Event::Prompt, Some(gate)) if gate.hides_question() => return Notices::default(),
            (Event::PlanEnded(_), Some(gate)) if gate.is_unattended() => listener.note_unattended(),
            _ => {}
        }
        listener.hear(event)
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

    /// Passes on this part of the chunk, if there is any, and returns how far the chunk has been passed on.
    fn show(
        &mut self,
        bytes: &[u8],
        range: Range<usize>,
        stream: Stream,
        destination: &Destination,
        listener: &impl Listener,
    ) -> usize {
        let Some(mut part) = bytes.get(range.clone()) else { return range.start };
        while let (Some(curtain), Some(gate), [_, ..]) = (&mut self.curtain, self.gate, part) {
            let mut visible = Vec::new();
            let question = curtain.take(&mut part, &mut visible);
            self.write(&visible, destination);
            match question {
                Some(Question::Value) => gate.stdin.pass_a_line(),
                Some(Question::Approval) => self.settle(gate, listener.rule(gate, destination), stream, destination),
                None => {}
            }
        }
        self.write(part, destination);
        range.end
    }

    /// Shows or hides the question for approval, with the notices above it, and has it answered.
    fn settle(&mut self, gate: &Gate, mut ruling: Ruling, stream: Stream, destination: &Destination) {
        let Some(curtain) = &mut self.curtain else { return };
        let Revealed { above, question } = if ruling.shows_question {
            curtain.reveal()
        } else {
            Revealed { above: curtain.hide(ruling.shows_plan), question: Vec::new() }
        };
        self.write(&above, destination);
        self.held.extend(ruling.notices.drain(..));
        self.set_in_held(stream, destination);
        self.write(&question, destination);
        gate.answer(ruling);
    }

    fn write(&mut self, bytes: &[u8], destination: &Destination) {
        if bytes.is_empty() {
            return;
        }
        destination.write(bytes);
        let line_start = memchr::memrchr(b'\n', bytes).map(|end| end + 1);
        // Colour codes often follow the end of a line.
        let has_text = anstream::adapter::strip_bytes(&bytes[line_start.unwrap_or(0)..]).next().is_some();
        self.is_mid_line = has_text || (self.is_mid_line && line_start.is_none());
        if let Some(gate) = self.gate {
            gate.stdin.note_output(self.is_mid_line);
        }
    }

    fn set_in_held(&mut self, stream: Stream, destination: &Destination) {
        if self.held.is_empty() {
            return;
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

    fn print_held(&mut self) {
        if !self.held.is_empty() {
            ui::gap();
            self.held.print();
        }
    }
}
