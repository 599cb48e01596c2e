//! Finds the resources that left the state although nobody asked for that.

use std::collections::{BTreeMap, BTreeSet};

use super::wording::{BLOCK_LIMIT, import_block, import_id, set_in};
use super::{listed, with_id};
use crate::context::Context;
use crate::process::Exit;
use crate::project::{StateRef, modules};
use crate::run::{Notice, SnapshotId, Transcript};
use crate::terraform::address::{self, Address};
use crate::terraform::module::{self, Declared};
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::Summary;
use crate::terraform::{Call, Flavor, Subcommand};
use crate::ui;

/// One run that wrote a state.
pub struct Transition<'a> {
    pub ctx: &'a Context,
    pub state: &'a StateRef,
    pub flavor: Flavor,
    pub call: &'a Call,
    pub exit: &'a Exit,
    pub transcript: &'a Transcript,
    /// Saved or printed.
    pub plan: Option<&'a Plan>,
    pub before: &'a Summary,
    pub after: &'a Summary,
    /// The snapshot that holds `before`.
    pub snapshot: Option<&'a SnapshotId>,
}

impl Transition<'_> {
    pub fn report_vanished(&self, vanished: &[String]) -> Option<Notice> {
        if vanished.is_empty() {
            return None;
        }
        let log =
            self.state.tfshim(self.ctx, &self.snapshot.map_or("log".to_owned(), |id| format!("backup diff {id}")));
        if self.call.command == Subcommand::StatePush {
            let kept = self.snapshot.map(|id| format!("; the old one is snapshot {id}")).unwrap_or_default();
            let notice = Notice::note(format!("the pushed state lacks what is still configured{kept}:"));
            return Some(notice.with_evidence(listed(vanished.iter().cloned(), &log)));
        }
        let id = |address: &str| self.before.instances.get(address)?.id.as_deref();
        // Without a plan or the output, a replacement that stopped half-way looks just the same.
        let is_unsure = self.plan.is_none() && self.could_destroy_unseen();
        let mut notice = Notice::warning(format!(
            "{} left the state without being asked to{}:",
            ui::count(vanished.len(), "resource"),
            if is_unsure { " (unless the output above shows them being destroyed)" } else { "" },
        ))
        .with_evidence(listed(vanished.iter().map(|address| with_id(address, id(address))), &log));
        // A suggestion is pasted into HCL, so it is made only of what cannot be anything but text.
        let safe = vanished.iter().filter(|address| Address::parse(address).is_some());
        let imports: Vec<String> = safe
            .filter_map(|address| Some(import_block(address, import_id(self.before.instances.get(address)?)?)))
            .take(BLOCK_LIMIT)
            .collect();
        if !imports.is_empty() {
            notice = notice.with_remedy("If they still exist, add these blocks, and check the plan:");
            notice = notice.with_remedy(set_in(&imports.join("\n")));
        }
        if let Some(snapshot) = self.snapshot {
            let restore = self.state.tfshim(self.ctx, &format!("backup restore {snapshot}"));
            notice = notice.with_remedy(format_args!("To put the state from before back, run: {restore}"));
        }
        Some(notice)
    }

    pub fn vanished(&self) -> Vec<String> {
        let removes_on_request = self.call.destroys()
            || self.plan.is_some_and(|plan| plan.is_destroy)
            || matches!(self.call.command, Subcommand::StateRm | Subcommand::StateMv | Subcommand::Init)
            || self.call.command.is_about_a_workspace();
        // A whole apply creates again whatever is configured, so what it leaves out was meant to go.
        let is_complete = self.could_destroy() && self.call.positionals.is_empty() && self.exit.status.success();
        let mut gone: Vec<&String> = self.before.missing_from(self.after).collect();
        if gone.is_empty() || removes_on_request || is_complete || self.after.is_encrypted {
            return Vec::new();
        }
        if let Some(plan) = self.plan {
            let is_planned = |address: &str| plan.change(address).is_some_and(|change| change.action != Action::Create);
            gone.retain(|address| !is_planned(address) && !plan.moved.contains(*address));
        }
        let may_be_unseen = self.could_destroy_unseen();
        let configuration = Configuration::load(self.ctx, self.flavor);
        gone.retain(|address| {
            let was_tainted = self.before.instances.get(*address).is_some_and(|instance| instance.is_tainted);
            let was_destroyed =
                self.transcript.destroying.contains(*address) || (was_tainted && may_be_unseen && self.plan.is_none());
            !was_destroyed && configuration.still_wants(address)
        });
        gone.into_iter().cloned().collect()
    }

    fn could_destroy(&self) -> bool {
        self.call.applies() && !self.call.only_refreshes()
    }

    fn could_destroy_unseen(&self) -> bool {
        self.could_destroy() && (!self.exit.is_watched || self.call.is_on("concise"))
    }
}

/// What each module declares, by its key. `None` for one that does not parse.
struct Configuration(BTreeMap<String, Option<Declared>>);

impl Configuration {
    fn load(ctx: &Context, flavor: Flavor) -> Self {
        Self(
            modules::tree(ctx, flavor)
                .into_iter()
                .map(|(key, dir)| (key, module::declared(&dir, flavor).ok()))
                .collect(),
        )
    }

    /// Whether nothing in the configuration moves, removes or omits this instance.
    fn still_wants(&self, text: &str) -> bool {
        let Some(address) = Address::parse(text) else { return true };
        let (mut key, mut relative) = (String::new(), text);
        for depth in 0..=address.modules.len() {
            let Some(Some(declared)) = self.0.get(&key) else { return true };
            let is_moved = declared.moved.iter().any(|(from, to)| address::moves(from, to, relative));
            if is_moved || declared.removed.iter().any(|source| address::covers(source, relative)) {
                return false;
            }
            let (names, name, block, step): (&BTreeSet<String>, _, _, _) = match address.modules.get(depth) {
                Some(step) => (&declared.modules, step.name.to_owned(), format!("module.{}", step.name), *step),
                None => {
                    let name = format!("{}.{}", address.kind, address.resource.name);
                    (&declared.resources, name.clone(), name, address.resource)
                }
            };
            // Adding or dropping `count` moves an instance without a block that says so.
            let has_key = declared.repeated.get(&block).map_or(step.key.is_empty(), |keys| keys.may_contain(step.key));
            if !names.contains(&name) || !has_key {
                return false;
            }
            key = if key.is_empty() { name } else { format!("{key}.{name}") };
            relative = relative.get(block.len() + step.key.len() + 1..).unwrap_or_default();
        }
        true
    }
}
