//! Tells of earlier runs that died, and keeps Terraform from writing over a local state that one of
//! them left empty or torn.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::backup::{Crashes, Unfinished};
use crate::context::Context;
use crate::ledger::RunEntry;
use crate::process;
use crate::project::StateRef;
use crate::run::{Background, Backup, Ending, Facts, Notice, Notices, Observer, Pace, Reading, Stage};
use crate::terraform::state::Content;
use crate::terraform::{Subcommand, local_lock};

/// Far less than Terraform needs between getting the lock and changing anything.
const LOOKOUT_PAUSE: Duration = Duration::from_millis(10);
const WAY_PAST: &str = "(to run all the same, set TFSHIM_GUARD_MODE=off)";

pub struct DamageCheck<'a> {
    facts: &'a Facts<'a>,
    /// Watches the run that is ahead of this one, which may yet die and leave the state damaged.
    lookout: Option<Background<Option<String>>>,
    /// The damage for which this run was stopped.
    stopped_for: Option<String>,
}

impl<'a> DamageCheck<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self { facts, lookout: None, stopped_for: None }
    }

    fn refuses_damage(&self) -> bool {
        // A push is itself a repair.
        self.facts.is_guarded() && self.facts.writes_state() && self.facts.call.command != Subcommand::StatePush
    }

    fn check_state(&self, state: &StateRef, before: &Backup, notices: &mut Notices) -> Result<()> {
        match damage(self.facts.ctx, state, before.content()) {
            Some(damage) if self.refuses_damage() => bail!("{damage}\n{WAY_PAST}"),
            Some(damage) => notices.push(Notice::warning(damage)),
            None => {
                if let Some(Unfinished { text, advice, .. }) = Crashes::of(self.facts.ctx, state).unfinished() {
                    let remedies = advice.iter().map(|(purpose, command)| format!("{purpose}, run: {command}"));
                    notices.push(remedies.fold(Notice::warning(text), Notice::with_remedy));
                }
            }
        }
        Ok(())
    }

    /// A later run that ends well shows the lock free and the state whole.
    fn settle_crashes(&self, ending: &Ending, entry: &mut RunEntry) {
        let facts = self.facts;
        let mut settle = |state: &StateRef, now: Option<&Reading>| {
            let crashes = Crashes::of(facts.ctx, state);
            if crashes.any() {
                crashes.settlement(now).into_iter().for_each(|note| entry.note_on(&state.id, note));
            }
        };
        if facts.call.command == Subcommand::Init {
            // A migration empties its local sources, and no later run will use them.
            let sources = facts.states().filter(|(state, before)| state.path().is_some() && before.summary().is_some());
            sources.for_each(|(state, before)| settle(state, before.reading()));
        }
        let has_shown_it = facts.surely_uses_state() && (facts.call.takes_lock() || facts.state.path().is_some());
        if has_shown_it && Crashes::of(facts.ctx, &facts.state).any() && !ending.is_state_damaged(facts) {
            settle(&facts.state, ending.after.reading());
        }
    }
}

impl Observer for DamageCheck<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        let mut states = self.facts.states().skip(usize::from(self.facts.is_shared));
        states.try_for_each(|(state, before)| self.check_state(state, before, notices))
    }

    fn follow(&mut self, stage: Stage, _: &mut Notices) {
        let facts = self.facts;
        match stage {
            Stage::Running { pid } if self.refuses_damage() && facts.may_wait() => {
                let (ctx, state) = (facts.ctx.clone(), facts.state.clone());
                self.lookout = Background::start(move |pace| look_out(&ctx, &state, pid, pace));
            }
            Stage::Exited(_) => self.stopped_for = self.lookout.take().and_then(Background::finish).flatten(),
            _ => {}
        }
    }

    fn verdict(&mut self, ending: &Ending, entry: &mut RunEntry, notices: &mut Notices) {
        let facts = self.facts;
        if let Some(damage) = self.stopped_for.take() {
            notices.push(Notice::warning(format!("this run was stopped, because {damage}")).with_remedy(WAY_PAST));
        } else if ending.is_unclean {
            let crashes = Crashes::of(facts.ctx, &facts.state).including(&entry.run);
            let damage =
                facts.state.path().and(ending.after.content()).and_then(|content| crashes.damage_report(content));
            notices.extend(damage.map(Notice::warning));
        } else if ending.outcome.succeeded() {
            self.settle_crashes(ending, entry);
        }
    }
}

/// What a dead run did to a local state, and how to mend it. `content` saves reading the file again.
fn damage(ctx: &Context, state: &StateRef, content: Option<&Content>) -> Option<String> {
    let (path, crashes) = (state.path()?, Crashes::of(ctx, state));
    match content {
        _ if !crashes.any() => None,
        Some(content) => crashes.damage_report(content),
        None => crashes.damage_report(&Content::of_file(path).ok()?),
    }
}

/// Until Terraform has the local lock, stops it if the run ahead dies and leaves the state damaged.
fn look_out(ctx: &Context, state: &StateRef, terraform: u32, pace: &Pace) -> Option<String> {
    loop {
        let holder = local_lock::holder(state.path()?).ok()?;
        let is_ours = holder.is_some_and(|holder| holder.pid == Some(terraform));
        // A live holder empties the file at each write, which is no damage.
        if (holder.is_none() || is_ours)
            && let Some(damage) = damage(ctx, state, None)
        {
            process::request_stop();
            return Some(damage);
        }
        if is_ours || !pace.goes_on_after(LOOKOUT_PAUSE) {
            return None;
        }
    }
}
