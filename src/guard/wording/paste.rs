//! The findings whose fix is a block to paste or a command to run.

use anyhow::Result;

use super::state::kept_snapshot;
use super::{Wording, effect, with_stakes};
use crate::backup::NoKey;
use crate::driver::Capability;
use crate::guard::inventory;
use crate::guard::review::levels::kind_of;
use crate::guard::review::{Finding, Kind, Loss, Move};
use crate::ledger::Sighting;
use crate::project::advice;
use crate::run::{LINE_LIMIT, Notice};
use crate::terraform::address::{self, Address};
use crate::terraform::state::{self, Summary};
use crate::ui;

/// The ID of these, or what `import` takes for one, is the very value that they were made to generate.
const SECRET_IDS: [&str; 3] = ["random_string", "random_password", "random_bytes"];
/// A block to paste takes four lines, so fewer are shown than of other items.
pub const BLOCK_LIMIT: usize = 3;
const UNKNOWN_ID: &str = "ITS_ID";

impl Wording<'_> {
    /// The blocks that end this finding when they are pasted into the root module. None has a gap to fill in.
    pub fn blocks(&self, finding: &Finding) -> Vec<String> {
        match &finding.kind {
            Kind::Renamed { blocks, .. } if self.can(Capability::MovedBlocks) => {
                blocks.iter().map(moved_block).collect()
            }
            Kind::Missing { last_seen } if self.can(Capability::ImportBlocks) => {
                let old = self.old_state(last_seen).unwrap_or_default();
                let block = |loss: &Loss| Some(import_block(&loss.address, import_id(&old, &loss.address)?));
                finding.losses.iter().filter_map(block).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn renamed(&self, renames: &[Move], blocks: &[Move], losses: &[Loss]) -> Notice {
        let (how, fixes): (_, Vec<String>) = match self.can(Capability::MovedBlocks) {
            true => ("add", blocks.iter().map(moved_block).collect()),
            false => ("run", blocks.iter().map(|block| self.state_mv(block)).collect()),
        };
        let fixes = self.cut(fixes, BLOCK_LIMIT);
        let (problem, condition) = match renames {
            [Move { from, to }] if losses.len() == 1 => {
                (format!("{from} is destroyed and {to} is created"), "If this is a rename")
            }
            _ if losses.len() == 1 => ("1 resource is destroyed and created again under a new key".to_owned(), ""),
            _ => (
                format!("{} resources are destroyed and created again under new addresses", losses.len()),
                "If they were renamed",
            ),
        };
        let (problem, at_stake) = (ui::inline(&problem), losses.iter().take_while(|loss| loss.is_at_stake()).count());
        if at_stake == 0 {
            return Notice::warning(format!("{problem}. {condition}, {how}:"))
                .with_evidence(fixes.iter().flat_map(|it| it.lines()));
        }
        let mut notice = Notice::warning(format!("{problem}:")).with_evidence(self.losses(&losses[..at_stake]));
        if !fixes.is_empty() {
            notice = notice.with_remedy(format_args!("{condition}, {how}:")).with_remedy(set_in(&fixes.join("\n")));
        }
        if renames.len() < losses.len() {
            let means = if self.can(Capability::MovedBlocks) { "a `moved` block" } else { "`state mv`" };
            notice = notice.with_remedy(format_args!(
                "Nothing shows which old instance gets which new key. Move each one yourself, with {means}."
            ));
        }
        notice
    }

    pub(super) fn shifted(&self, moves: &[Move], losses: &[Loss]) -> Notice {
        let problem = format!("a list under `count` has shifted, so this plan {}:", effect(losses, "resource"));
        let notice = Notice::warning(problem).with_evidence(self.losses(losses));
        // A part of the sequence would leave the state worse off than none of it.
        if moves.len() > LINE_LIMIT && !self.is_in_full {
            let (count, show) = (moves.len(), self.state.tfshim(self.ctx, "guard show"));
            return notice.with_remedy(format_args!("For the {count} `state mv` commands that end it, run: {show}"));
        }
        let commands: Vec<String> = moves.iter().map(|it| self.state_mv(it)).collect();
        notice
            .with_remedy("To keep what is still in the list, run all of these in order, and plan again:")
            .with_remedy(set_in(&commands.join("\n")))
    }

    pub(super) fn missing(&self, losses: &[Loss], last_seen: &Sighting) -> Notice {
        let (they, them, exist) = if losses.len() == 1 { ("it", "it", "exists") } else { ("they", "them", "exist") };
        let (count, when) = (ui::count(losses.len(), "resource"), ui::ago(last_seen.time));
        let snapshot = kept_snapshot(self.ctx, self.state, last_seen);
        let kept = snapshot.map(|snapshot| format!(" Snapshot {snapshot} has {them}.")).unwrap_or_default();
        let mut notice =
            Notice::warning(format!("this plan creates {count} that this machine saw in the state {when}:"))
                .with_evidence(self.list(losses, |loss| with_stakes(loss.address.clone(), loss)))
                .with_remedy(format_args!("Nobody here asked to remove {them}.{kept}"));

        let (old, has_blocks) = (self.old_state(last_seen), self.can(Capability::ImportBlocks));
        let no_key = old.as_ref().err().and_then(|error| error.downcast_ref::<NoKey>()).map(ToString::to_string);
        let old = old.unwrap_or_default();
        let addresses = losses.iter().map(|loss| loss.address.as_str()).filter(|it| Address::parse(it).is_some());
        let (secret, plain): (Vec<&str>, Vec<&str>) = addresses.partition(|address| has_secret_id(address));
        let import = |address: &&str| {
            let id = import_id(&old, address).unwrap_or(UNKNOWN_ID);
            if has_blocks { import_block(address, id) } else { self.command("import", address, id) }
        };
        if !plain.is_empty() {
            notice = notice
                .with_remedy(format_args!("If {they} still {exist}, {}:", if has_blocks { "add" } else { "run" }))
                .with_remedy(set_in(&self.cut(plain.iter().map(import), BLOCK_LIMIT).join("\n")));
            if let Some(reason) = no_key {
                notice = notice.with_remedy(format_args!("No ID is filled in, because {reason}."));
            }
        }
        if let Some(snapshot) = snapshot.filter(|_| !secret.is_empty()) {
            let show = self.state.tfshim(self.ctx, &format!("backup show {snapshot}"));
            notice = notice
                .with_remedy(format_args!("A random value is imported by that value. To look it up, run: {show}"));
        }
        notice
    }

    fn old_state(&self, last_seen: &Sighting) -> Result<Summary> {
        let snapshot = kept_snapshot(self.ctx, self.state, last_seen);
        snapshot.map_or(Ok(Summary::default()), |id| inventory::read_snapshot(self.ctx, self.state, id))
    }

    fn can(&self, capability: Capability) -> bool {
        self.binary.can(self.ctx, capability)
    }

    fn state_mv(&self, Move { from, to }: &Move) -> String {
        self.command("state mv", from, to)
    }

    fn command(&self, name: &str, first: &str, second: &str) -> String {
        advice::terraform(self.ctx, self.binary.flavor, &format!("{name} {} {}", ui::quote(first), ui::quote(second)))
    }
}

fn has_secret_id(address: &str) -> bool {
    SECRET_IDS.contains(&kind_of(address))
}

pub fn with_id(address: &str, id: Option<&str>) -> String {
    id.filter(|_| !has_secret_id(address)).map_or_else(|| address.to_owned(), |id| format!("{address} (old ID {id})"))
}

/// `None` too for an address that could be more than text when it is pasted into HCL.
pub fn import_id<'a>(state: &'a Summary, address: &str) -> Option<&'a str> {
    let is_safe = Address::parse(address).is_some() && !has_secret_id(address);
    state.instances.get(address)?.id.as_deref().filter(|id| is_safe && state::is_real_id(id))
}

pub fn import_block(address: &str, id: &str) -> String {
    format!("import {{\n  to = {address}\n  id = {}\n}}", address::quote(id))
}

fn moved_block(Move { from, to }: &Move) -> String {
    format!("moved {{\n  from = {from}\n  to   = {to}\n}}")
}

/// Indents the lines under the line of a remedy that leads up to them.
pub fn set_in(lines: &str) -> String {
    format!("  {}", lines.replace('\n', "\n  "))
}
