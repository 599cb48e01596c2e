//! What a run did, decided once from its command line, its exit and its transcript.

use super::Transcript;
use crate::process::Exit;
use crate::terraform::args::Kind;
use crate::terraform::output::is_panic;
use crate::terraform::{Call, Subcommand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub end: End,
    pub wrote: Wrote,
    pub authors: Authors,
    /// It succeeded with no interrupt. Terraform 0.13 exits 0 when it is interrupted.
    pub is_complete: bool,
    /// Any step that it took is in the transcript.
    pub shows_steps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Succeeded,
    /// Another run held the lock.
    LockedOut,
    /// The question was answered with no, or with Ctrl-C.
    Declined,
    /// With an error or at one interrupt. Terraform had the chance to save and unlock.
    Failed,
    /// By a signal, a panic or a second interrupt, so it may have neither saved nor unlocked.
    Killed,
}

/// What the run did to the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrote {
    /// It only reads, or it stopped at the lock or at the question.
    Nothing,
    /// It failed before it changed any resource. It may have saved what its refresh found.
    NoStep,
    /// It failed, and its output would not have shown a step.
    Unseen,
    /// It succeeded, or began to change resources.
    Yes,
}

/// Whose work the difference between the two snapshots is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authors {
    ThisRun,
    /// It may have waited for a run on another machine. Its plan shows what it found once it had the lock.
    ThisRunAfterAWait,
    /// It succeeded behind other runs on this machine, and what the last of them left is where it started.
    ThisRunAfterOthers,
    /// Another run on this machine was at work, so only the transcript tells what this one did.
    Several,
}

impl Outcome {
    /// `is_shared` says that another run on this machine was at work on the state when this one started.
    pub fn decide(call: &Call, exit: &Exit, transcript: &Transcript, is_shared: bool) -> Self {
        let succeeded = call.succeeded(exit.status);
        let shows_steps = exit.is_watched && !call.is_on("concise");
        let is_locked_out = transcript.lock_error.is_some() && !succeeded && !transcript.has_begun();
        // Under `-concise` nothing shows that the answer was yes.
        let is_cut_off = transcript.has_asked && exit.interrupts > 0 && shows_steps;
        let is_declined = (transcript.was_declined || is_cut_off) && !transcript.has_begun();
        let end = if succeeded {
            End::Succeeded
        } else if exit.status.code().is_none() || exit.interrupts >= 2 || is_panic(exit.status) {
            End::Killed
        } else if is_locked_out {
            End::LockedOut
        } else if is_declined {
            End::Declined
        } else {
            End::Failed
        };

        // A migration locks one state after another, and may have written the first when it fails on the second.
        let has_stopped_in_time = (is_locked_out || is_declined) && call.command != Subcommand::Init;
        let wrote = if call.kind() == Kind::Plan || has_stopped_in_time {
            Wrote::Nothing
        } else if succeeded || transcript.has_begun() {
            Wrote::Yes
        } else if shows_steps {
            Wrote::NoStep
        } else {
            Wrote::Unseen
        };

        let has_events = call.applies() && exit.is_watched;
        let authors = match is_shared {
            true if succeeded && !has_events => Authors::ThisRunAfterOthers,
            true => Authors::Several,
            false if has_events && transcript.has_plan && call.waits_for_lock() => Authors::ThisRunAfterAWait,
            false => Authors::ThisRun,
        };
        Self { end, wrote, authors, is_complete: succeeded && exit.interrupts == 0, shows_steps }
    }

    pub fn succeeded(self) -> bool {
        self.end == End::Succeeded
    }

    pub fn may_have_changed_resources(self) -> bool {
        matches!(self.wrote, Wrote::Yes | Wrote::Unseen)
    }

    /// No other run on this machine was at work on the state.
    pub fn was_alone(self) -> bool {
        matches!(self.authors, Authors::ThisRun | Authors::ThisRunAfterAWait)
    }

    /// Whether the second snapshot shows the state as this run left it, and not half-way through another's work.
    pub fn had_the_last_word(self) -> bool {
        self.succeeded() || self.was_alone()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::Authors::*;
    use super::End::*;
    use super::Wrote::*;
    use super::*;
    use crate::env::Env;
    use crate::terraform::Flavor;
    use crate::terraform::lock_info::{LockError, LockInfo};
    use crate::terraform::output::{Event, Operation, Step};

    /// `story` is what happened, a word for each thing. Without a word for its exit, that was 1.
    fn decide(line: &str, story: &str) -> Outcome {
        let call = Call::parse_for(Flavor::Tofu, line.split(' ').map(Into::into).collect(), &Env::new("/", &[]));
        let mut exit = Exit { status: ExitStatus::from_raw(1 << 8), interrupts: 0, is_watched: true };
        let mut transcript = Transcript::of(&call);
        let step = Step { address: "t.a".into(), operation: Operation::Create, id: None, is_deposed: false };
        for word in story.split_whitespace() {
            match word {
                "planned" => transcript.add(&Event::PlanEnded(None)),
                "asked" => transcript.add(&Event::Prompt),
                "no" => transcript.add(&Event::Declined),
                "began" => transcript.add(&Event::Began(step.clone())),
                "locked" => {
                    transcript.add(&Event::LockError(LockError { holder: LockInfo::default(), is_bare_lease: false }))
                }
                "ctrl-c" => exit.interrupts += 1,
                "unwatched" => exit.is_watched = false,
                "sigkill" => exit.status = ExitStatus::from_raw(9),
                "shared" => {}
                code => exit.status = ExitStatus::from_raw(code.parse::<i32>().unwrap() << 8),
            }
        }
        Outcome::decide(&call, &exit, &transcript, story.contains("shared"))
    }

    #[test]
    fn each_story_has_one_outcome() {
        for (line, story, end, wrote, authors) in [
            ("plan", "planned 0", Succeeded, Nothing, ThisRun),
            ("plan -detailed-exitcode", "planned 2", Succeeded, Nothing, ThisRun),
            ("plan", "locked", LockedOut, Nothing, ThisRun),
            ("plan", "sigkill", Killed, Nothing, ThisRun),
            ("apply", "planned asked began 0", Succeeded, Yes, ThisRun),
            ("apply", "planned 0", Succeeded, Yes, ThisRun),
            ("apply", "planned asked no", Declined, Nothing, ThisRun),
            ("apply", "planned asked ctrl-c", Declined, Nothing, ThisRun),
            ("apply", "planned asked ctrl-c ctrl-c", Killed, Nothing, ThisRun),
            ("apply -concise", "planned asked ctrl-c", Failed, Unseen, ThisRun),
            // Terraform 0.13 exits 0 when it is interrupted.
            ("apply", "planned asked ctrl-c 0", Succeeded, Nothing, ThisRun),
            ("apply", "planned asked began ctrl-c", Failed, Yes, ThisRun),
            ("apply", "planned asked began ctrl-c ctrl-c", Killed, Yes, ThisRun),
            ("apply", "planned asked began", Failed, Yes, ThisRun),
            ("apply", "planned asked began 11", Killed, Yes, ThisRun),
            ("apply", "planned asked sigkill", Killed, NoStep, ThisRun),
            ("apply", "", Failed, NoStep, ThisRun),
            ("apply", "unwatched", Failed, Unseen, ThisRun),
            ("apply", "locked", LockedOut, Nothing, ThisRun),
            // A provisioner that runs Terraform can print a lock error, or a refusal.
            ("apply", "planned began locked", Failed, Yes, ThisRun),
            ("apply", "planned began no 0", Succeeded, Yes, ThisRun),
            ("state rm t.a", "locked", LockedOut, Nothing, ThisRun),
            ("init -migrate-state", "locked", LockedOut, NoStep, ThisRun),
            ("apply -lock-timeout=1m", "planned began 0", Succeeded, Yes, ThisRunAfterAWait),
            ("apply -lock-timeout=1m tfplan", "began 0", Succeeded, Yes, ThisRun),
            ("apply -lock-timeout=1m", "shared planned began 0", Succeeded, Yes, Several),
            ("apply -lock-timeout=1m", "shared unwatched 0", Succeeded, Yes, ThisRunAfterOthers),
            ("state rm -lock-timeout=1m t.a", "shared 0", Succeeded, Yes, ThisRunAfterOthers),
            ("state rm t.a", "shared", Failed, NoStep, Several),
            ("apply", "shared locked", LockedOut, Nothing, Several),
        ] {
            let outcome = decide(line, story);
            assert_eq!((outcome.end, outcome.wrote, outcome.authors), (end, wrote, authors), "{line}: {story}");
        }
    }

    #[test]
    fn success_is_not_always_complete_nor_always_seen() {
        for (line, story, is_complete, shows_steps) in [
            ("apply", "planned began 0", true, true),
            ("apply", "planned began ctrl-c 0", false, true),
            ("apply", "unwatched 0", true, false),
            ("apply -concise", "planned", false, false),
        ] {
            let outcome = decide(line, story);
            assert_eq!((outcome.is_complete, outcome.shows_steps), (is_complete, shows_steps), "{line}: {story}");
        }
    }
}
