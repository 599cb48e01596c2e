//! An `init` that would copy one state over another which holds other resources.

use super::review::Rules;
use crate::project::StateRef;
use crate::run::{Backup, Ending, Facts, Notice, first_few};
use crate::terraform::Subcommand;
use crate::terraform::state::Summary;
use crate::ui;

/// The two states of one workspace.
struct Migration<'a> {
    source: &'a StateRef,
    destination: &'a StateRef,
    destination_before: &'a Backup,
    /// What the destination tracks and the source does not, with what holds data first.
    displaced: Vec<&'a String>,
}

/// For before `init` starts, so that it stands above `init`'s own question.
pub fn warnings(facts: &Facts) -> Vec<Notice> {
    let warning = |migration: Migration| {
        let Migration { source, destination, displaced, .. } = &migration;
        let count = ui::count(displaced.len(), "other resource");
        let problem = format!("this init would copy {} over {}, which holds {count}:", source.label, destination.label);
        let show = migration.command(facts, "backup show", "");
        let answer = if facts.call.is_on("force-copy") { "To switch" } else { "Answer no. To switch" };
        Notice::warning(problem)
            .with_evidence(first_few(displaced.iter().map(|address| (*address).clone()), show.as_deref()))
            .with_remedy(format_args!("No state would track them. {answer} states without copying, use -reconfigure."))
    };
    migrations(facts).into_iter().map(warning).collect()
}

/// After the `init`: how to undo each such copy that it made.
pub fn ways_back(facts: &Facts, ending: &Ending) -> Vec<Notice> {
    let migrations = migrations(facts);
    // Only the selected workspace's state is read again. `init` copies all workspaces or none.
    let was_copied = match ending.after.summary() {
        Some(after) => facts.before.summary() != Some(after),
        None => ending.outcome.succeeded() && facts.call.is_on("force-copy"),
    };
    let way_back = |migration: &Migration| {
        let count = ui::count(migration.displaced.len(), "resource");
        let notice = Notice::warning(format!(
            "init has replaced {}, which held {count} of its own",
            migration.destination.label
        ));
        notice.with_remedy(match migration.command(facts, "backup restore", " --force") {
            Some(restore) => format!("To undo that, run: {restore}"),
            None => "There is no snapshot of it here. Look for an older version in your backend.".to_owned(),
        })
    };
    migrations.iter().filter(|_| was_copied).map(way_back).collect()
}

impl Migration<'_> {
    /// For the snapshot of the destination.
    fn command(&self, facts: &Facts, name: &str, options: &str) -> Option<String> {
        Some(self.destination.tfshim(facts.ctx, &format!("{name} {}{options}", self.destination_before.id()?)))
    }
}

/// Of each workspace, the run's states have the destination first and the source later.
fn migrations<'a>(facts: &'a Facts) -> Vec<Migration<'a>> {
    let states: Vec<(&StateRef, &Backup)> = facts.states().filter(|_| facts.call.command == Subcommand::Init).collect();
    let migration = |(at, (destination, destination_before)): (usize, &(&'a StateRef, &'a Backup))| {
        let (source, source_before) = states[at + 1..].iter().find(|(it, _)| it.workspace == destination.workspace)?;
        let mut displaced = displaced(source_before.summary()?, destination_before.summary()?);
        let rules = Rules::new(&facts.ctx.config.guard, &destination.workspace, Default::default());
        displaced.sort_by_cached_key(|address| rules.data_rank(address, false).unwrap_or(usize::MAX));
        (!displaced.is_empty()).then_some(Migration { source, destination, destination_before, displaced })
    };
    states.iter().enumerate().filter_map(migration).collect()
}

/// Two environments have the same addresses, so the IDs must tell. `init` copies no empty state, and a later version
/// of the same state displaces nothing.
fn displaced<'a>(source: &Summary, destination: &'a Summary) -> Vec<&'a String> {
    if source.instances.is_empty() || (source.lineage == destination.lineage && source.serial >= destination.serial) {
        return Vec::new();
    }
    let others = destination
        .instances
        .iter()
        .filter(|(address, old)| source.instances.get(*address).is_none_or(|new| new.id != old.id));
    others.map(|(address, _)| address).collect()
}
