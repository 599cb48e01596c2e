//! The lines of `-json`.

use foldhash::HashSet;
use serde::Deserialize;

use super::diagnostic::Error;
use super::event::{Event, Operation, Step};
use super::line::{Line, PlacedEvents};
use super::step_history::StepHistory;
use super::totals::Totals;
use crate::terraform::plan::{Action, Change};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    r#type: String,
    hook: Option<Entry>,
    change: Option<Entry>,
    changes: Option<Summary>,
    diagnostic: Option<Diagnostic>,
}

#[derive(Deserialize)]
struct Entry {
    resource: Resource,
    previous_resource: Option<Resource>,
    #[serde(default)]
    action: String,
    #[serde(default)]
    reason: String,
    id_value: Option<String>,
    importing: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Resource {
    addr: String,
    /// The address within its module.
    resource: String,
}

#[derive(Deserialize)]
struct Summary {
    add: usize,
    change: usize,
    remove: usize,
    #[serde(default)]
    import: usize,
    #[serde(default)]
    forget: usize,
    operation: String,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    address: Option<String>,
}

#[derive(Default)]
pub(super) struct JsonReader {
    /// The plan's changes, counted as if every replacement destroyed its old object.
    counted: Totals,
    /// They wait for the totals, which alone tell whether Terraform keeps their old objects.
    replacements: Vec<Change>,
    /// They wait for the rest of the plan, since a deposed object's is listed like that of the resource itself.
    deletions: Vec<Change>,
    /// The addresses of the plan's changes that have been reported.
    reported: HashSet<String>,
}

impl JsonReader {
    pub fn read(&mut self, line: &Line, steps: &mut StepHistory, found: &mut PlacedEvents) {
        let events = match serde_json::from_str(line.text) {
            Ok(message) => events(message, line),
            Err(_) if line.is_cut && line.text.starts_with(r#"{"@level":"error""#) => {
                vec![Event::Failed { summary: "an error that is too long to read".to_owned(), address: None }]
            }
            Err(_) => Vec::new(),
        };
        for mut event in events {
            if let Event::Planned(change) = &event {
                self.counted.count(change);
            }
            match event {
                Event::Planned(change) if change.action == Action::Replace && !change.keeps_old => {
                    self.replacements.push(change);
                    continue;
                }
                Event::Planned(change) if change.action == Action::Delete => {
                    self.deletions.push(change);
                    continue;
                }
                Event::Planned(ref change) => drop(self.reported.insert(change.address.clone())),
                Event::Moved { .. } | Event::Imported { .. } => {}
                Event::PlanEnded(Some(ref mut totals)) => {
                    self.find_kept_objects(totals);
                    totals.destroy = totals.destroy.saturating_sub(self.finish(line.start, steps, found));
                }
                // The apply of a saved plan lists its changes with no totals.
                _ => drop(self.finish(line.start, steps, found)),
            }
            found.push((line.start, event));
        }
    }

    /// Reports the changes that have waited. Returns how many deletions were of deposed objects, which it leaves out:
    /// those at an address that has another change.
    pub fn finish(&mut self, place: u64, steps: &mut StepHistory, found: &mut PlacedEvents) -> usize {
        let mut deposed = 0;
        for change in self.replacements.drain(..).chain(self.deletions.drain(..)) {
            let is_first = self.reported.insert(change.address.clone());
            if change.action == Action::Delete && !is_first {
                steps.expect_deposed(&change.address);
                deposed += 1;
            } else {
                found.push((place, Event::Planned(change)));
            }
        }
        deposed
    }

    /// Terraform lists a replacement under `destroy = false` like any other, but counts it as neither added nor
    /// destroyed. If only some replacements are such, nothing tells which, and all are taken to destroy.
    fn find_kept_objects(&mut self, totals: &mut Totals) {
        let kept = self.counted.add.saturating_sub(totals.add);
        if kept <= self.replacements.len() && kept == self.counted.destroy.saturating_sub(totals.destroy) {
            totals.add += kept;
            if kept == self.replacements.len() {
                self.replacements.iter_mut().for_each(|change| change.keeps_old = true);
            }
        }
    }
}

fn events(message: Message, line: &Line) -> Vec<Event> {
    if let Some(Diagnostic { summary, detail, address, .. }) = message.diagnostic.filter(|it| it.severity == "error") {
        return Error { summary, detail, address: address.map(|it| line.address(&it)) }.events();
    }
    if let Some(Summary { import, add, change, remove, forget, operation }) = message.changes {
        let totals = Totals { import, add, change, destroy: remove, forget };
        return vec![if operation == "plan" { Event::PlanEnded(Some(totals)) } else { Event::Completed(totals) }];
    }
    let Some(mut entry) = message.hook.or(message.change).filter(|entry| entry.resource.is_managed()) else {
        return Vec::new();
    };
    for resource in std::iter::once(&mut entry.resource).chain(&mut entry.previous_resource) {
        resource.addr = line.address(&resource.addr);
    }
    match message.r#type.as_str() {
        "refresh_start" => vec![Event::Refreshed { address: entry.resource.addr, id: entry.id_value }],
        "resource_drift" if entry.action == "delete" => vec![Event::Gone { address: entry.resource.addr }],
        "planned_change" => entry.planned(),
        "apply_start" => entry.step().map(Event::Began).into_iter().collect(),
        "provision_start" => vec![Event::Provisioning { address: entry.resource.addr }],
        "apply_complete" => entry.step().map(Event::Done).into_iter().collect(),
        _ => Vec::new(),
    }
}

impl Resource {
    fn is_managed(&self) -> bool {
        !self.resource.starts_with("data.") && !self.resource.starts_with("ephemeral.")
    }
}

impl Entry {
    fn step(self) -> Option<Step> {
        let operation = match self.action.as_str() {
            "create" => Operation::Create,
            "update" => Operation::Update,
            "delete" => Operation::Destroy,
            "import" => Operation::Import,
            _ => return None,
        };
        Some(Step { address: self.resource.addr, operation, id: self.id_value, is_deposed: false })
    }

    fn planned(self) -> Vec<Event> {
        let address = self.resource.addr;
        let moved = self.previous_resource.map(|from| Event::Moved { from: from.addr, to: address.clone() });
        // OpenTofu has no word for a replacement under `destroy = false`, but still gives the reason for it.
        let keeps_old = self.action == "noop" && !self.reason.is_empty();
        let action = match self.action.as_str() {
            _ if keeps_old => Some(Action::Replace),
            "create" => Some(Action::Create),
            "update" => Some(Action::Update),
            "replace" => Some(Action::Replace),
            "delete" => Some(Action::Delete),
            "remove" | "forget" => Some(Action::Forget),
            _ => None,
        };
        let imported = self.importing.map(|_| Event::Imported { address: address.clone() });
        let is_tainted = self.reason == "tainted";
        let is_requested = is_tainted || self.reason == "requested";
        let is_triggered = self.reason == "replace_triggered_by";
        let planned = action.map(|action| Change {
            is_requested,
            is_tainted,
            is_triggered,
            keeps_old,
            ..Change::new(address, action)
        });
        [moved, imported, planned.map(Event::Planned)].into_iter().flatten().collect()
    }
}
