//! The list as `recover` prints it, and the commands that go with it.

use std::ffi::OsString;

use serde_json::{Value, json};

use super::killed_run;
use crate::cli::Session;
use crate::env::Env;
use crate::project::{StateRef, advice};
use crate::run::{Gap, Unsaved};
use crate::terraform::Call;
use crate::terraform::state::is_real_id;
use crate::ui;

/// Spells commands for the user to paste.
pub struct Commands<'a> {
    session: &'a Session,
    state: &'a StateRef,
    /// An import evaluates the configuration, so it needs the variables that the apply had.
    variable_options: String,
}

impl<'a> Commands<'a> {
    pub fn new(session: &'a Session, state: &'a StateRef) -> Self {
        let ctx = &session.ctx;
        let recorded = killed_run::variables(ctx, state);
        let files = recorded.files.iter().filter(|file| file.is_file());
        let options =
            files.map(|file| format!("-var-file={} ", ui::quote(file.strip_prefix(&ctx.dir).unwrap_or(file))));
        Self { session, state, variable_options: options.collect() }
    }

    /// Adds the variables that were typed after `--`, without their values.
    pub fn with_variables(mut self, typed: &[OsString]) -> Self {
        let plan = Call::parse([&["plan".into()], typed].concat(), &Env::new(&self.session.ctx.dir, &[]));
        let files = plan.values("var-file").map(|file| format!("-var-file={} ", ui::quote(file)));
        let names = plan.values("var").filter_map(|pair| Some(pair.to_str()?.split_once('=')?.0));
        self.variable_options.extend(files.chain(names.map(|name| format!("-var {}=VALUE ", ui::quote(name)))));
        self
    }

    pub fn recover(&self, option: &str) -> String {
        self.state.tfshim(&self.session.ctx, &format!("recover {option}"))
    }

    /// Without an ID, the command has the word `ID` in its place.
    pub fn import(&self, address: &str, id: Option<&str>) -> String {
        let (address, id) = (ui::quote(address), ui::quote(id.unwrap_or("ID")));
        self.terraform("import", &format!("{}{address} {id}", self.variable_options))
    }

    pub fn terraform(&self, command: &str, arguments: &str) -> String {
        let file = self.session.state_file.as_ref().map(|file| format!("-state={} ", ui::quote(file)));
        let arguments = format!("{command} {}{arguments}", file.unwrap_or_default());
        advice::terraform(&self.session.ctx, self.session.state_flavor(), &arguments)
    }

    /// What to do about applies that are not known in full.
    pub fn for_gaps(&self, unsaved: &Unsaved) -> Option<String> {
        let heading = "Look for each resource that a new plan would create. If it exists, delete it, or import it:";
        listing(heading, (!unsaved.gaps.is_empty()).then(|| self.import("ADDRESS", None)))
    }

    pub fn to_dismiss(&self, unsaved: &Unsaved) -> Option<String> {
        let heading = "An item leaves this list when the state agrees with it. To dismiss the rest:";
        listing(heading, (!unsaved.is_empty()).then(|| self.recover("--forget")))
    }
}

pub fn nothing_to_recover(state: &StateRef) -> String {
    format!("Nothing to recover: {} has all that the applies on this machine reported.", state.name)
}

pub fn to_json(unsaved: &Unsaved) -> Value {
    let created: Vec<Value> = unsaved.objects().map(|(address, id)| json!({ "address": address, "id": id })).collect();
    let [in_flight, destroyed] = [&unsaved.in_flight, &unsaved.destroyed].map(|list| Vec::from_iter(list.keys()));
    let mut json = json!({ "created": created, "in_flight": in_flight, "destroyed": destroyed });
    if !unsaved.gaps.is_empty() {
        json["unknown"] = json!(unsaved.gaps);
    }
    json
}

pub fn gaps(unsaved: &Unsaved) -> Option<String> {
    listing("It cannot be known all that the state lacks:", unsaved.gaps.iter().map(Gap::to_string))
}

pub fn lists(unsaved: &Unsaved) -> Vec<String> {
    let lists = [
        gaps(unsaved),
        listing("Created, but not in the state:", unsaved.objects().map(|(address, id)| with_id(address, id))),
        listing("In flight when the apply stopped, so they may exist:", unsaved.still_in_flight()),
        listing(
            "In flight once and created again since, so look for a duplicate of each, and delete it:",
            &unsaved.created_again,
        ),
        listing("In the state as if finished, although a provisioner was cut short:", &unsaved.half_provisioned),
        listing("Destroyed, but still in the state:", unsaved.destroyed.keys()),
    ];
    lists.into_iter().flatten().collect()
}

pub fn with_id(address: &str, id: Option<&str>) -> String {
    format!("{address}  {}", id.filter(|id| is_real_id(id)).unwrap_or("(no ID was printed)"))
}

/// `None` if there is no item.
pub fn listing(heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let lines: String = items.into_iter().map(|item| format!("\n  {}", ui::inline(item.as_ref()))).collect();
    (!lines.is_empty()).then(|| format!("{heading}{lines}"))
}
