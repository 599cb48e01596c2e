//! Puts findings into words.

use std::collections::BTreeSet;

use super::inventory;
use super::review::{Finding, Forced, Lost, Rename};
use super::var_files::Mismatch;
use super::versions::Upgrade;
use super::{LIST_LIMIT, with_id};
use crate::backup::History;
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::{Loss, Sighting};
use crate::project::{StateRef, advice, datadir};
use crate::run::{Notice, SnapshotId, Unsaved};
use crate::terraform::address::{self, Address};
use crate::terraform::state::{self, Instance};
use crate::ui;

/// A block to paste takes four lines, so fewer are shown than of other items.
pub const BLOCK_LIMIT: usize = 3;

#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
    pub unsaved: &'a Unsaved,
    /// No list is cut short.
    pub is_in_full: bool,
}

/// A lost state, and how to get it back.
pub struct LossReport {
    pub problem: String,
    pub restore: Option<String>,
}

impl Wording<'_> {
    pub fn notice(&self, finding: &Finding) -> Notice {
        match finding {
            Finding::LostState { loss, resources, last_seen } => self.lost_state(*loss, *resources, last_seen),
            Finding::WrongVarFiles { files, destroyed } => self.wrong_var_files(files, destroyed),
            Finding::Unsaved { addresses } => {
                self.unsaved.warning(addresses, &self.state.tfshim(self.ctx, "recover --adopt"))
            }
            Finding::Vanished { resources, out_of } => self.vanished(resources, *out_of),
            Finding::Missing { addresses, last_seen } => self.missing(addresses, last_seen),
            Finding::Upgrade { upgrade, replaced } => self.upgrade(upgrade, replaced),
            Finding::Renamed { renames } => self.renamed(renames),
            Finding::Recap { destroyed, replaced } => {
                let lines = destroyed.iter().map(|address| format!("destroy  {address}"));
                let lines = lines.chain(replaced.iter().map(|address| format!("replace  {address}")));
                Notice::warning("these changes have scrolled off the screen:").with_evidence(self.list(lines))
            }
        }
    }

    fn lost_state(&self, loss: Loss, resources: usize, last_seen: &Sighting) -> Notice {
        let LossReport { problem, restore } = LossReport::new(self.ctx, self.state, loss, resources, last_seen);
        let consequence = match loss {
            Loss::OtherLineage => "This plan is for that other state. Check the backend and the workspace.",
            _ => "This plan creates them again. Unless someone ran destroy, they still exist.",
        };
        let mut notice = Notice::warning(problem).with_remedy(consequence);
        let Some(restore) = restore else {
            return notice.with_remedy("There is no snapshot of it here. Look for an older version in your backend.");
        };
        // A plan sees what teammates have added, and takes no snapshot.
        let history = History::of(&self.ctx.paths, &self.state.id);
        let kept = last_seen.snapshot.as_ref().and_then(|id| history.describe(id, &self.ctx.config).resources);
        if let Some(kept) = kept.filter(|kept| *kept < resources) {
            notice = notice.with_remedy(format_args!(
                "The last snapshot here has only {kept}. Your backend may keep a later version."
            ));
        }
        notice.with_remedy(format_args!("To put the old state back, run: {restore}"))
    }

    pub fn wrong_var_files(&self, files: &Mismatch, destroyed: &[String]) -> Notice {
        let place = match self.state.workspace.as_str() {
            datadir::DEFAULT_WORKSPACE => self.state.label.clone(),
            workspace => format!("workspace {}", ui::inline(workspace)),
        };
        let given = ui::inline(&files.given);
        let mut notice = Notice::warning(match files.expected.as_deref().map(ui::inline) {
            Some(expected) if files.is_from_history => {
                format!("this run uses {given}, but {place} was last applied with {expected}")
            }
            Some(expected) => format!("this run uses {given} on {place}, although {expected} exists"),
            None => format!("this run uses {given} on {place}"),
        });
        if !destroyed.is_empty() {
            notice.problem += &format!(". It destroys or replaces {}:", ui::count(destroyed.len(), "resource"));
            notice = notice.with_evidence(self.list(destroyed.iter().cloned()));
        }
        if let Some(owner) = &files.owner {
            notice = notice.with_remedy(format_args!("{given} was last applied to {}.", ui::inline(owner)));
        }
        notice.with_remedy(match &files.expected {
            Some(expected) => format!("Check the workspace and the backend, or use -var-file={}", ui::quote(expected)),
            None => "Check the workspace, the backend and -var-file.".to_owned(),
        })
    }

    fn vanished(&self, resources: &[Lost], out_of: Option<usize>) -> Notice {
        let count = resources.len();
        let (problem, remedy) = match out_of {
            Some(size) => (
                format!("{count} of {size} resources no longer exist, and this plan creates them again, empty:"),
                "The account, region or credentials are probably wrong. Check them before you go on.",
            ),
            None if count == 1 => (
                "1 resource no longer exists, and this plan creates it again, empty:".to_owned(),
                "If nobody deleted it, check your account and region before you go on.",
            ),
            None => (
                format!("{count} resources no longer exist, and this plan creates them again, empty:"),
                "If nobody deleted them, check your account and region before you go on.",
            ),
        };
        let lines = resources.iter().map(|lost| with_id(&lost.address, lost.id.as_deref()));
        Notice::warning(problem).with_evidence(self.list(lines)).with_remedy(remedy)
    }

    fn missing(&self, addresses: &[String], last_seen: &Sighting) -> Notice {
        let (they, them, exist) = if addresses.len() == 1 { ("it", "it", "exists") } else { ("they", "them", "exist") };
        let problem = format!(
            "this plan creates {} that this machine saw in the state {}:",
            ui::count(addresses.len(), "resource"),
            ui::ago(last_seen.time)
        );
        let notice = Notice::warning(problem).with_evidence(self.list(addresses.iter().cloned()));
        let snapshot = kept_snapshot(self.ctx, self.state, last_seen);
        let kept = snapshot.map(|snapshot| format!(" Snapshot {snapshot} has {them}.")).unwrap_or_default();
        let notice = notice.with_remedy(format_args!("Nobody here asked to remove {them}.{kept}"));
        let old = snapshot.and_then(|id| inventory::read_snapshot(self.ctx, self.state, id)).unwrap_or_default();
        let has_blocks = !self.binary.predates(self.ctx, 1, 5);
        // What is pasted into HCL is made only of what cannot be anything but text.
        let imports = addresses.iter().filter(|address| Address::parse(address).is_some()).map(|address| {
            let id = old.instances.get(address).and_then(import_id).unwrap_or("ITS_ID");
            if has_blocks { import_block(address, id) } else { self.command("import", address, id) }
        });
        let how = if has_blocks { "add" } else { "run" };
        let notice = notice.with_remedy(format_args!("If {they} still {exist}, {how}:"));
        self.cut(imports, BLOCK_LIMIT).iter().fold(notice, |notice, import| notice.with_remedy(set_in(import)))
    }

    fn upgrade(&self, upgrade: &Upgrade, replaced: &[Forced]) -> Notice {
        let problem = format!("{upgrade}\nThis plan replaces {}:", ui::count(replaced.len(), "resource"));
        Notice::warning(problem)
            .with_evidence(self.list(replaced.iter().map(|it| with_cause(&it.address, &it.forced_by))))
            .with_remedy(
                "If you did not change those attributes, the new version is the cause. Go back to the old one.",
            )
    }

    fn renamed(&self, renames: &[Rename]) -> Notice {
        let has_blocks = !self.binary.predates(self.ctx, 1, 1);
        let how = if has_blocks { "add" } else { "run" };
        let problem = match renames {
            [Rename { from, to }] => format!("{from} is destroyed and {to} is created. If this is a rename, {how}:"),
            _ => format!(
                "{} resources are destroyed and created again under new addresses. If they were renamed, {how}:",
                renames.len()
            ),
        };
        let moves = renames.iter().map(|Rename { from, to }| match has_blocks {
            true => format!("moved {{\n  from = {from}\n  to   = {to}\n}}"),
            false => self.command("state mv", from, to),
        });
        Notice::warning(ui::inline(&problem))
            .with_evidence(self.cut(moves, BLOCK_LIMIT).iter().flat_map(|it| it.lines()))
    }

    fn command(&self, name: &str, first: &str, second: &str) -> String {
        advice::terraform(self.ctx, self.binary.flavor, &format!("{name} {} {}", ui::quote(first), ui::quote(second)))
    }

    fn list(&self, items: impl Iterator<Item = String>) -> Vec<String> {
        self.cut(items, LIST_LIMIT)
    }

    fn cut(&self, mut items: impl Iterator<Item = String>, limit: usize) -> Vec<String> {
        let mut shown: Vec<String> = items.by_ref().take(if self.is_in_full { usize::MAX } else { limit }).collect();
        match items.count() {
            0 => {}
            rest => shown.push(format!("and {rest} more; {SEE_ALL}{}", self.state.tfshim(self.ctx, "guard show"))),
        }
        shown
    }
}

const SEE_ALL: &str = "to see all, run: ";

/// Whether the notice sends its reader to `tfshim guard show`.
pub fn is_cut(notice: &Notice) -> bool {
    notice.evidence.iter().chain(&notice.remedy).any(|line| line.contains(SEE_ALL))
}

impl LossReport {
    pub fn new(ctx: &Context, state: &StateRef, loss: Loss, resources: usize, last_seen: &Sighting) -> Self {
        let (what, force) = match loss {
            Loss::Gone => ("is gone", ""),
            Loss::Empty => ("is empty", ""),
            Loss::GoneOrEmpty => ("is gone or empty", ""),
            Loss::OtherLineage => ("has been replaced by one of another lineage", " --force"),
        };
        let (resources, when) = (ui::count(resources, "resource"), ui::ago(last_seen.time));
        let snapshot = kept_snapshot(ctx, state, last_seen);
        Self {
            problem: format!("the state {} {what}, but this machine saw {resources} in it {when}", state.label),
            restore: snapshot.map(|id| state.tfshim(ctx, &format!("backup restore {id}{force}"))),
        }
    }
}

pub fn import_id(instance: &Instance) -> Option<&str> {
    instance.id.as_deref().filter(|id| state::is_real_id(id))
}

pub fn import_block(address: &str, id: &str) -> String {
    format!("import {{\n  to = {address}\n  id = {}\n}}", address::quote(id))
}

pub fn with_cause(address: &str, forced_by: &BTreeSet<String>) -> String {
    let attributes: Vec<&str> = forced_by.iter().map(String::as_str).collect();
    if attributes.is_empty() { address.to_owned() } else { format!("{address} (forced by {})", attributes.join(", ")) }
}

/// Indents the lines under the line of a remedy that leads up to them.
pub fn set_in(lines: &str) -> String {
    format!("  {}", lines.replace('\n', "\n  "))
}

fn kept_snapshot<'a>(ctx: &Context, state: &StateRef, sighting: &'a Sighting) -> Option<&'a SnapshotId> {
    sighting.snapshot.as_ref().filter(|id| History::of(&ctx.paths, &state.id).ids().contains(id))
}
