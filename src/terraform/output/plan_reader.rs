//! The text of a plan: its resources, its end, and the question below it.
//!
//! No single line is taken at its word. A heading counts once the `resource` line of the same name follows it, the
//! totals once they match the resources that were read, and the question once its instructions follow. Every
//! other line is skipped, and changes nothing.

use super::block::Block;
use super::event::{Cursor, Event};
use super::heading::{Heading, Opening};
use super::line::{Line, PlacedEvents};
use super::step_history::StepHistory;
use super::totals::Totals;
use crate::terraform::question::{INSTRUCTIONS, QUESTIONS};

const REFRESH_ONLY_QUESTION: &str = "Would you like to update the ";
/// Every line within a resource starts with this, and no other line of a plan's own does.
const ATTRIBUTE_INDENT: &str = "     ";
const CLOSING_BRACE: &str = "    }";
/// Terraform's own heading is the last or nearly so; older ones are dropped.
const HEADING_LIMIT: usize = 16;

#[derive(Default)]
pub(super) struct PlanReader {
    /// They wait for their `resource` line.
    headings: Vec<Heading>,
    block: Option<Block>,
    /// The resources that were read, counted as Terraform does.
    counted: Totals,
    deposed_deletions: usize,
    has_plain_heading: bool,
    has_introduction: bool,
    end: End,
    /// Totals matched the resources at some point, so the plan is known in full.
    is_confirmed: bool,
    /// The apply has begun, so any further plan is another program's.
    is_closed: bool,
    /// Where a notice above the question belongs, while its instructions are awaited.
    question: Option<(u64, Cursor)>,
    has_asked: bool,
    /// Where the last line starts, if it was blank.
    blank_start: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum End {
    #[default]
    NotSeen,
    /// "No changes", or totals that cannot be checked or do not match. Any program could have printed that, so it
    /// is reported only when the question, a step or the end of the stream follows.
    Unconfirmed(Option<Totals>),
    /// The totals match. It is reported after the changes to outputs, which may still follow.
    Confirmed(Totals),
    Reported(Option<Totals>),
}

/// How well the plan is known, which decides what a step is checked against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Completeness {
    /// No end of a plan has been seen.
    Pending,
    /// The plan has no step that was not read, or seems to have no steps at all.
    Whole,
    /// Terraform counts more than was read, or asks about a plan that was not read.
    Partial,
}

impl PlanReader {
    pub fn read(&mut self, line: &Line, steps: &mut StepHistory, found: &mut PlacedEvents) {
        if line.text.starts_with(ATTRIBUTE_INDENT) {
            if let Some(block) = &mut self.block {
                block.read(line);
            }
        } else {
            self.read_question(line, found);
            if !self.is_closed {
                self.read_outline(line, steps, found);
            }
        }
        self.blank_start = line.text.is_empty().then_some(line.start);
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    /// Whether the plan was printed in colour, so that Terraform's own steps will be too.
    pub fn is_colored(&self) -> bool {
        self.is_confirmed && !self.has_plain_heading
    }

    pub fn completeness(&self) -> Completeness {
        match self.end {
            _ if self.is_confirmed => Completeness::Whole,
            End::NotSeen if self.has_asked => Completeness::Partial,
            End::Unconfirmed(Some(totals)) | End::Reported(Some(totals)) if !totals.matches(self.counted) => {
                Completeness::Partial
            }
            End::NotSeen => Completeness::Pending,
            _ => Completeness::Whole,
        }
    }

    /// A step or an action has begun at this line.
    pub fn begin_apply(&mut self, line: &Line, found: &mut PlacedEvents) {
        // "No changes" was not Terraform's word, if a step follows.
        if self.end == End::Unconfirmed(None) {
            self.end = End::NotSeen;
        }
        self.report_end(self.gap_above(line), Some(line.cursor), found);
        self.is_closed |= self.is_confirmed;
    }

    pub fn finish(&mut self, found: &mut PlacedEvents) {
        self.close_block(found);
        self.report_end(0, None, found);
    }

    fn read_outline(&mut self, line: &Line, steps: &mut StepHistory, found: &mut PlacedEvents) {
        let text = line.text;
        if let Some(comment) = text.strip_prefix("  # ").or_else(|| text.strip_prefix(" # ")) {
            self.read_comment(comment, line);
        } else if let Some(opening) = Opening::parse(text) {
            self.open(&opening, steps, found);
        } else if text == CLOSING_BRACE {
            self.close_block(found);
        } else if let Some(totals) = Totals::of_plan(text) {
            self.read_totals(totals, found);
        } else if text == "Changes to Outputs:" || text.starts_with("No changes. ") {
            if self.end == End::NotSeen {
                self.end = End::Unconfirmed(None);
            }
        } else if line.is_at_left_edge() {
            self.has_introduction |= text.ends_with(" will perform the following actions:");
            if matches!(self.end, End::Confirmed(_)) {
                self.report_end(self.gap_above(line), Some(line.cursor), found);
            }
        }
    }

    fn read_comment(&mut self, comment: &str, line: &Line) {
        let Some(heading) = Heading::parse(comment, line) else {
            self.headings.iter_mut().for_each(|heading| heading.add_note(comment, line));
            return;
        };
        if self.headings.len() == HEADING_LIMIT {
            self.headings.remove(0);
        }
        self.headings.push(heading);
    }

    fn open(&mut self, opening: &Opening, steps: &mut StepHistory, found: &mut PlacedEvents) {
        let Some(at) = self.headings.iter().rposition(|it| it.is_about(opening.kind, opening.name)) else { return };
        let heading = self.headings.swap_remove(at);
        self.headings.clear();
        self.close_block(found);
        found.extend(heading.events().map(|event| (heading.start, event)));
        if heading.change.is_some() || heading.is_imported {
            steps.allow(&heading.address);
            self.has_plain_heading |= !heading.is_bold;
            // The plan goes on, so what looked like its end was not.
            self.end = End::NotSeen;
        }
        let Some(mut change) = heading.change else { return };
        let destroyed = self.counted.destroy;
        self.counted.count(&change);
        if heading.is_deposed {
            self.deposed_deletions += self.counted.destroy - destroyed;
            return;
        }
        change.creates_first = opening.creates_first;
        self.block = Some(Block::new(heading.start, change));
        if opening.is_empty {
            self.close_block(found);
        }
    }

    fn close_block(&mut self, found: &mut PlacedEvents) {
        found.extend(self.block.take().map(|block| (block.start, Event::Planned(block.change))));
    }

    fn read_totals(&mut self, totals: Totals, found: &mut PlacedEvents) {
        if matches!(self.end, End::Confirmed(_)) || (self.is_confirmed && matches!(self.end, End::Reported(_))) {
            return;
        }
        let is_in_plan = self.has_introduction || self.counted.has_steps();
        if totals.has_steps() && totals.matches(self.counted) {
            self.close_block(found);
            (self.end, self.is_confirmed) = (End::Confirmed(totals), true);
        } else if is_in_plan && self.block.is_none() && !self.has_matching_totals() {
            self.end = End::Unconfirmed(Some(totals));
        }
    }

    fn has_matching_totals(&self) -> bool {
        matches!(self.end, End::Unconfirmed(Some(it)) | End::Reported(Some(it)) if it.matches(self.counted))
    }

    fn report_end(&mut self, place: u64, cursor: Option<Cursor>, found: &mut PlacedEvents) {
        let totals = match self.end {
            End::NotSeen | End::Reported(_) => return,
            End::Unconfirmed(totals) => totals,
            End::Confirmed(totals) => Some(totals),
        };
        self.end = End::Reported(totals);
        let totals = totals.map(|it| Totals { destroy: it.destroy.saturating_sub(self.deposed_deletions), ..it });
        found.extend(cursor.and_then(Cursor::event).map(|event| (place, event)));
        found.push((place, Event::PlanEnded(totals)));
    }

    fn read_question(&mut self, line: &Line, found: &mut PlacedEvents) {
        if QUESTIONS.iter().chain([&REFRESH_ONLY_QUESTION]).any(|question| line.text.starts_with(question)) {
            self.question = Some((self.gap_above(line), line.cursor));
        } else if let Some((place, cursor)) = self.question.take_if(|_| line.text.contains(INSTRUCTIONS)) {
            self.has_asked = true;
            self.close_block(found);
            self.report_end(place, Some(cursor), found);
            found.extend(cursor.event().map(|event| (place, event)));
            found.push((place, Event::Prompt));
        }
    }

    /// A notice belongs before the blank line that Terraform puts above a new paragraph.
    fn gap_above(&self, line: &Line) -> u64 {
        self.blank_start.unwrap_or(line.start)
    }
}
