//! Finds the resources that left the state although nobody asked for that.

use super::configuration::Configuration;
use super::review::is_local_file;
use super::wording::{BLOCK_LIMIT, import_block, import_id, set_in, with_id};
use crate::context::Context;
use crate::ledger::SnapshotId;
use crate::process::Exit;
use crate::project::StateRef;
use crate::run::{LINE_LIMIT, Notice, Transcript, at_most, first_few};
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
    pub shows_steps: bool,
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
        if self.call.command == Subcommand::StatePush {
            let kept = self.snapshot.map(|id| format!("; the old one is snapshot {id}")).unwrap_or_default();
            let notice = Notice::note(format!("the pushed state lacks what is still configured{kept}:"));
            return Some(notice.with_evidence(first_few(vanished.iter().cloned(), Some(&self.see_all()))));
        }
        // Without a plan or the output, a replacement that stopped half-way looks just the same.
        let is_unsure = self.plan.is_none() && self.could_destroy_unseen();
        let mut notice = Notice::warning(format!(
            "{} left the state without being asked to{}:",
            ui::count(vanished.len(), "resource"),
            if is_unsure { " (unless the output above shows them being destroyed)" } else { "" },
        ))
        .with_evidence(self.list_with_ids(vanished));
        let imports =
            vanished.iter().filter_map(|address| Some(import_block(address, import_id(self.before, address)?)));
        let imports: Vec<String> = imports.take(BLOCK_LIMIT).collect();
        if !imports.is_empty() {
            notice = notice.with_remedy("If they still exist, add these blocks, and check the plan:");
            notice = notice.with_remedy(set_in(&imports.join("\n")));
        }
        Some(self.with_way_back(notice))
    }

    /// What a `destroy` took out of the state without destroying it, because the provider did not find it.
    pub fn forgotten(&self) -> Vec<String> {
        let is_destroy = self.call.destroys() || self.plan.is_some_and(|plan| plan.is_destroy);
        let Some(plan) = self.plan.filter(|_| is_destroy && self.transcript.adds_up()) else { return Vec::new() };
        let is_unasked =
            |address: &&String| plan.change(address).is_none() && !self.transcript.destroying.contains(*address);
        let mut gone: Vec<String> = self.before.missing_from(self.after).filter(is_unasked).cloned().collect();
        // A destroy does not show the moves that it makes first.
        if !gone.is_empty() && plan.changes.iter().any(|change| !self.before.instances.contains_key(&change.address)) {
            let configuration = Configuration::load(self.ctx, self.flavor);
            gone.retain(|address| configuration.still_wants(address));
        }
        gone
    }

    pub fn report_forgotten(&self, forgotten: &[String]) -> Option<Notice> {
        let (count, them) = (ui::count(forgotten.len(), "resource"), if forgotten.len() == 1 { "it" } else { "them" });
        let place = if forgotten.iter().all(|it| is_local_file(it)) { "directory" } else { "account or region" };
        let notice = Notice::warning(format!("this destroy forgot {count} without destroying {them}:"))
            .with_evidence(self.list_with_ids(forgotten))
            .with_remedy(format_args!(
                "The provider did not find {them}. If the {place} was wrong, nothing tracks {them} now."
            ));
        (!forgotten.is_empty()).then(|| self.with_way_back(notice))
    }

    fn list_with_ids(&self, addresses: &[String]) -> Vec<String> {
        let id = |address: &str| self.before.instances.get(address)?.id.as_deref();
        at_most(LINE_LIMIT, addresses.iter().map(|address| with_id(address, id(address))), || Some(self.see_all()))
    }

    fn see_all(&self) -> String {
        self.state.tfshim(self.ctx, &self.snapshot.map_or("log".to_owned(), |id| format!("backup diff {id}")))
    }

    fn with_way_back(&self, notice: Notice) -> Notice {
        let Some(snapshot) = self.snapshot else { return notice };
        let restore = self.state.tfshim(self.ctx, &format!("backup restore {snapshot}"));
        notice.with_remedy(format_args!("To put the state from before back, run: {restore}"))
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
        self.could_destroy() && !self.shows_steps
    }
}
