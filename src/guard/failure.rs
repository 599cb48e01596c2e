//! What a failed apply saved, what it left to do, and whether Terraform itself crashed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use super::vanished::Transition;
use crate::process::Exit;
use crate::project::advice;
use crate::run::{Notice, Notices, first_few, first_few_in_a_line};
use crate::terraform::Flavor;
use crate::terraform::output::{CRASH_LOG, is_panic};
use crate::terraform::plan::{Action, Change, Plan};
use crate::ui;

impl Transition<'_> {
    /// Silent for an apply that stopped at an error in the plan or at a declined prompt. `rewrote` says
    /// whether the state was written, where that can be seen. `updated` gives the addresses whose
    /// attributes changed, where those can be compared.
    pub fn report_failure(
        &self,
        rewrote: Option<bool>,
        updated: impl FnOnce() -> Option<BTreeSet<String>>,
        notices: &mut Notices,
    ) {
        let asked_nothing = !self.call.positionals.is_empty() || self.call.is_on("auto-approve");
        if rewrote == Some(true) || self.transcript.has_begun() || (asked_nothing && self.provider_crashed()) {
            notices.push(self.progress(updated().as_ref()));
        } else if asked_nothing && rewrote.is_none() && !self.exit.is_watched {
            notices.push(Notice::note(
                "the state is unchanged\nif the output above shows a create that had begun, it may exist untracked",
            ));
        }
    }

    fn progress(&self, updated: Option<&BTreeSet<String>>) -> Notice {
        let added = self.after.missing_from(self.before).count();
        let removed = self.before.missing_from(self.after).count();
        let changed =
            updated.map_or(0, |updated| updated.iter().filter(|a| self.after.instances.contains_key(*a)).count());
        let counts = [(added, "added"), (changed, "changed"), (removed, "removed")];
        let saved: Vec<String> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        let saved = match (saved.is_empty(), updated) {
            (false, _) => format!("saved in the state: {}", saved.join(", ")),
            (true, Some(_)) => "no change was saved in the state".to_owned(),
            (true, None) => "no resource was added to or removed from the state".to_owned(),
        };
        let cause = match self.exit.interrupts {
            _ if self.provider_crashed() => "a provider crashed",
            0 => "the apply failed",
            _ => "the apply was interrupted",
        };
        let before = self.snapshot.map(|id| format!("; the state from before is snapshot {id}")).unwrap_or_default();
        // The recorder names what was in flight, but only from the output.
        let in_flight = if self.shows_steps { "" } else { ". A create that was in flight may exist untracked" };
        let mut notice = Notice::note(format!("{cause}; {saved}{in_flight}{before}"));
        let pending = self.plan.map(|plan| self.pending(plan, updated)).unwrap_or_default();
        if self.provider_crashed() && !pending.is_empty() {
            notice.problem += "\nthe plan still had to:";
            let plan = advice::terraform(self.ctx, self.flavor, "plan");
            notice = notice.with_evidence(first_few(pending.into_iter(), Some(&plan)));
        } else if !pending.is_empty() {
            notice = notice.with_remedy(format_args!("the plan still had to {}", first_few_in_a_line(&pending)));
        }
        notice
    }

    fn provider_crashed(&self) -> bool {
        self.transcript.has_provider_crashed(self.exit.interrupts > 0)
    }

    fn pending(&self, plan: &Plan, updated: Option<&BTreeSet<String>>) -> Vec<String> {
        let is_done = |change: &Change| {
            let (old, new) = (self.before.instances.get(&change.address), self.after.instances.get(&change.address));
            let is_different = old != new
                || self.transcript.done.created.contains(&change.address)
                || updated.is_some_and(|updated| updated.contains(&change.address));
            match change.action {
                Action::Delete | Action::Forget => new.is_none(),
                Action::Create => new.is_some_and(|new| !new.is_tainted),
                Action::Replace | Action::Update => new.is_some_and(|new| !new.is_tainted) && is_different,
            }
        };
        let pending = plan.changes.iter().filter(|change| !is_done(change));
        pending.map(|change| format!("{} {}", change.action.verb(), change.address)).collect()
    }
}

/// When `crash.log` was last written.
pub fn crash_log_stamp(dir: &Path) -> Option<SystemTime> {
    dir.join(CRASH_LOG).metadata().and_then(|file| file.modified()).ok()
}

pub fn report_panic(
    dir: &Path,
    flavor: Flavor,
    failure: &Exit,
    stamp_before: Option<SystemTime>,
    notices: &mut Notices,
) {
    let has_new_log = crash_log_stamp(dir).is_some_and(|stamp| Some(stamp) != stamp_before);
    if has_new_log || is_panic(failure.status) {
        let log = if has_new_log { ui::path(&dir.join(CRASH_LOG)) } else { "the crash output".to_owned() };
        notices.push(Notice::note(format!(
            "{} or a provider crashed with a panic\n{log} may hold secrets, so read it before you share or commit it",
            flavor.product()
        )));
    }
}
