//! The lines of `-json`.

use serde::Deserialize;

use super::diagnostic::Error;
use super::parser::{Found, Line};
use super::{Event, Operation, Step, Totals};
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

pub(super) fn read(line: &Line, found: &mut Found) {
    let events = match serde_json::from_str(line.text) {
        Ok(message) => events(message),
        Err(_) if line.is_cut && line.text.starts_with(r#"{"@level":"error""#) => {
            vec![Event::Failed { summary: "an error that is too long to read".to_owned(), address: None }]
        }
        Err(_) => Vec::new(),
    };
    found.extend(events.into_iter().map(|event| (line.start, event)));
}

fn events(message: Message) -> Vec<Event> {
    if let Some(Diagnostic { summary, detail, address, .. }) = message.diagnostic.filter(|it| it.severity == "error") {
        return Error { summary, detail, address }.events();
    }
    if let Some(Summary { import, add, change, remove, forget, operation }) = message.changes {
        let totals = Totals { import, add, change, destroy: remove, forget };
        return vec![if operation == "plan" { Event::PlanEnded(Some(totals)) } else { Event::Completed(totals) }];
    }
    let Some(entry) = message.hook.or(message.change).filter(|entry| entry.resource.is_managed()) else {
        return Vec::new();
    };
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
        let action = match self.action.as_str() {
            "create" => Some(Action::Create),
            "update" => Some(Action::Update),
            "replace" => Some(Action::Replace),
            "delete" => Some(Action::Delete),
            "remove" | "forget" => Some(Action::Forget),
            _ => None,
        };
        let imported = self.importing.map(|_| Event::Imported { address: address.clone() });
        let is_requested = self.reason == "tainted" || self.reason == "requested";
        let is_triggered = self.reason == "replace_triggered_by";
        let planned = action.map(|action| Change { is_requested, is_triggered, ..Change::new(address, action) });
        [moved, imported, planned.map(Event::Planned)].into_iter().flatten().collect()
    }
}
