//! Makes an unattended apply ask for approval after all, and answers for it. See "Unattended runs" in docs/guard.md.

use std::ffi::OsString;

use crate::driver::Capability;
use crate::guard::hold::{self, Stop};
use crate::ledger::Hold;
use crate::process::{Destination, Relays, Stdin, StdinRelay};
use crate::run::{Facts, Notice};
use crate::terraform::args::parse_switch;
use crate::terraform::question::Imitation;
use crate::ui;

const YES: &[u8] = b"yes\n";
const NO: &[u8] = b"no\n";

pub struct Gate {
    /// With which Terraform asks.
    pub args: Vec<OsString>,
    pub imitation: Imitation,
    pub stdin: StdinRelay,
    /// Nothing says that a program is at the terminal.
    may_have_a_person: bool,
}

/// What tfshim does about an apply.
pub enum Stance {
    /// A person answers, or nothing is at stake.
    StaysOut,
    /// It is unattended, and cannot be held back for this reason.
    Powerless(String),
    StepsIn(Gate),
}

/// What becomes of Terraform's question.
pub struct Ruling {
    pub notices: Vec<Notice>,
    pub shows_plan: bool,
    pub shows_question: bool,
    /// What the log is to say, unless a person goes on.
    pub hold: Option<Hold>,
    reply: Reply,
}

enum Reply {
    Line(Vec<u8>),
    /// Whatever the real stdin gives, whenever it does.
    FromStdin,
    FromPerson,
}

impl Stance {
    pub fn take(facts: &Facts, relays: &Relays, has_stakes: impl FnOnce() -> bool) -> Self {
        let Facts { ctx, call, binary, .. } = facts;
        if !call.applies() || call.only_refreshes() || facts.saved_plan.is_some() {
            return Self::StaysOut;
        }
        let stdin = match Stdin::get() {
            Ok(stdin) => stdin,
            Err(error) => return Self::Powerless(format!("its stdin cannot be relayed: {error}")),
        };
        // A pipe's writer may not have written yet.
        let may_have_an_answer = if stdin.is_terminal() { stdin.has_input() } else { !stdin.is_at_end() };
        if !(call.approves_itself() || may_have_an_answer) || !has_stakes() {
            return Self::StaysOut;
        }
        let unseen = (!relays.has_stdout()).then_some("its output cannot be watched");
        if let Some(obstacle) = hold::obstacle(facts).or(unseen) {
            return if call.approves_itself() || stdin.has_input() {
                Self::Powerless(obstacle.into())
            } else {
                Self::StaysOut
            };
        }
        let Some(args) = call.args_that_ask(binary.flavor, &ctx.env) else {
            return Self::Powerless("its options are incomplete".to_owned());
        };
        let stdin = match StdinRelay::open(stdin) {
            Ok(stdin) => stdin,
            Err(error) => return Self::Powerless(format!("its stdin cannot be relayed: {error}")),
        };
        let imitation = match call.approves_itself() {
            false => Imitation::None,
            true if binary.can(ctx, Capability::PlanAlwaysPrinted) => Imitation::AutoApprove,
            true => Imitation::AutoApproveWithoutPlan,
        };
        let takes_input = call.switch("input").or_else(|| parse_switch(ctx.env.get("TF_INPUT")?)) != Some(false);
        ui::debug(|| "tfshim answers the question for approval".to_owned());
        Self::StepsIn(Gate { args, imitation, stdin, may_have_a_person: takes_input && !ctx.env.is_automated() })
    }
}

impl Gate {
    /// Whether the user's own command would not have asked.
    pub fn hides_question(&self) -> bool {
        self.imitation != Imitation::None
    }

    /// To be asked before the plan's end is shown.
    pub fn is_unattended(&self) -> bool {
        self.hides_question() || self.stdin.real().has_input()
    }

    /// `stop` is what an unattended run would stop for; `None` also if the run has turned out to be attended.
    pub fn rule(&self, stop: Option<Stop>, screen: &Destination) -> Ruling {
        let shows = !self.hides_question();
        let as_bare =
            |reply| Ruling { notices: Vec::new(), shows_plan: shows, shows_question: shows, hold: None, reply };
        let Some(stop) = stop else {
            return as_bare(if self.hides_question() { Reply::Line(YES.into()) } else { Reply::FromStdin });
        };
        let waiting = if self.hides_question() { YES.into() } else { self.stdin.take_waiting() };
        // A line with no end may yet become a yes.
        if waiting.split_inclusive(|byte| *byte == b'\n').next().is_some_and(is_refusal) {
            return as_bare(Reply::Line(waiting));
        }
        if stop.is_accepted() {
            return Ruling {
                notices: vec![stop.acceptance()],
                hold: Some(Hold::Accepted),
                ..as_bare(Reply::Line(waiting))
            };
        }
        let (notice, shows_question, reply) = if self.reaches_a_person(&stop, screen) {
            (stop.question(), true, Reply::FromPerson)
        } else {
            (stop.refusal(), shows, Reply::Line(NO.into()))
        };
        Ruling { notices: vec![notice], shows_plan: true, shows_question, hold: Some(Hold::Stopped), reply }
    }

    /// Once the question has been shown or hidden.
    pub fn answer(&self, ruling: Ruling) {
        match ruling.reply {
            Reply::Line(line) => self.stdin.answer(&line),
            Reply::FromStdin => self.stdin.answer(&[]),
            Reply::FromPerson => {
                self.stdin.answer(&[]);
                let stdin = self.stdin.clone();
                let give_up = move || {
                    std::thread::sleep(hold::ANSWER_LIMIT);
                    if stdin.is_unanswered() {
                        stdin.discard_typed();
                        ui::gap();
                        hold::unanswered().print();
                        stdin.answer(NO);
                    }
                };
                if std::thread::Builder::new().spawn(give_up).is_err() {
                    self.stdin.answer(NO);
                }
            }
        }
    }

    /// A pipe may show the question, as Terragrunt and `tee` do, or swallow it. So then the terminal is told too.
    fn reaches_a_person(&self, stop: &Stop, screen: &Destination) -> bool {
        let (keyboard, stderr) = (self.stdin.real(), Destination::stderr());
        let any_output = |is: fn(&Destination) -> bool| is(screen) || stderr.as_ref().is_some_and(is);
        let is_shown = any_output(Destination::is_terminal);
        if !(self.may_have_a_person
            && keyboard.is_terminal_in_foreground()
            && (is_shown || any_output(Destination::is_pipe)))
        {
            return false;
        }
        // What was typed before the plan was shown is nobody's decision.
        self.stdin.discard_typed();
        is_shown || keyboard.show(&stop.call_for_attention())
    }
}

fn is_refusal(line: &[u8]) -> bool {
    line.ends_with(b"\n") && line.trim_ascii() != b"yes"
}
