//! One lost object: what has been tried for it, and what to try next.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::json;

use crate::adopt::schema::{Schema, Schemas};
use crate::adopt::seed::{self, BUILT_IN, Gaps, Seed};
use crate::adopt::{Adopted, Reason, kind_of};
use crate::terraform::plan::Action;
use crate::terraform::plan::objects::{ObjectChange, Objects};
use crate::terraform::state::edit::{Object, State};
use crate::terraform::state::is_real_id;

pub struct Candidate {
    pub id: Option<String>,
    pub was_provisioning: bool,
    /// Known only of one that was read and then given up.
    pub depends_on: Vec<String>,
    status: Status,
    /// The seed that was tried last, unless an import has been tried since.
    seed: Option<Seed>,
    /// Of the best seed so far.
    gaps: Option<Gaps>,
    pub has_tried_import: bool,
    /// The attributes that were filled in after its provider had read it.
    amended: BTreeSet<String>,
    provider: String,
}

enum Status {
    /// Not in the private state, for this reason so far.
    Out(Reason),
    In,
    GivenUp(Reason),
}

pub enum Attempt {
    Put(Object),
    /// With this ID.
    Import(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    WaitForInputs,
    None,
}

impl Candidate {
    pub fn created(id: Option<String>) -> Self {
        Self {
            id: id.filter(|id| is_real_id(id)),
            was_provisioning: false,
            depends_on: Vec::new(),
            // Until a plan would create it.
            status: Status::Out(Reason::NoBlock),
            seed: None,
            gaps: None,
            has_tried_import: false,
            amended: BTreeSet::new(),
            provider: String::new(),
        }
    }

    /// Terraform prints an ID only after the provisioners.
    pub fn half_provisioned() -> Self {
        Self { was_provisioning: true, ..Self::created(None) }
    }

    pub fn is_in(&self) -> bool {
        matches!(self.status, Status::In)
    }

    pub fn lacked_an_input(&self) -> bool {
        self.seed.as_ref().is_some_and(|seed| !seed.is_ready)
    }

    /// As opposed to an import.
    pub fn is_from_seed(&self) -> bool {
        self.seed.is_some()
    }

    pub fn was_amended(&self) -> bool {
        !self.amended.is_empty()
    }

    /// `None` if it is adopted.
    pub fn reason(&self) -> Option<Reason> {
        match &self.status {
            Status::In => None,
            _ if self.was_provisioning => Some(Reason::Provisioning),
            Status::Out(reason) | Status::GivenUp(reason) => Some(reason.clone()),
        }
    }

    pub fn next_attempt(
        &mut self,
        address: &str,
        state: &State,
        plan: &Objects,
        schemas: &Schemas,
        patience: Patience,
    ) -> Result<Option<Attempt>> {
        if matches!(self.status, Status::Out(_))
            && plan.action(address) != Some(Action::Create)
            && state.get(address).is_none()
            && let Some(other) = plan.refreshed.get(address)
        {
            // A `moved` or an `import` block gives the address an object, which may be this very one.
            if self.id.is_some() && other.id() == self.id && !std::mem::replace(&mut self.has_tried_import, true) {
                return Ok(Some(Attempt::Put(other.clone())));
            }
            self.status = Status::GivenUp(Reason::AddressTaken);
        }
        let Some(change) = plan.changes.get(address).filter(|_| !matches!(self.status, Status::GivenUp(_))) else {
            return Ok(None);
        };
        change.provider_source().clone_into(&mut self.provider);
        let schema = schemas.get(&self.provider, kind_of(address));
        let schema = schema.with_context(|| format!("`providers schema` does not describe {}", kind_of(address)))?;
        match (&self.status, change.action, state.get(address)) {
            (Status::Out(_), Action::Create, _) => self.first_attempt(address, change, schema, patience),
            (Status::In, Action::Update | Action::Replace, Some(held)) => self.amendment(address, held, change, schema),
            _ => Ok(None),
        }
    }

    fn first_attempt(
        &mut self,
        address: &str,
        change: &ObjectChange,
        schema: &Schema,
        patience: Patience,
    ) -> Result<Option<Attempt>> {
        let Some(mut seed) = Seed::new(change.after()?, schema, self.id.as_deref()) else {
            self.status = Status::Out(Reason::NoId);
            return Ok(None);
        };
        if !seed.is_ready && patience == Patience::WaitForInputs {
            return Ok(None);
        }
        let is_built_in = kind_of(address) == BUILT_IN;
        // A local provider would hand the nulls back, and they could break the plan of whatever uses them.
        if schema.is_local && !is_built_in && seed.needs_reading {
            if !self.has_tried_import {
                self.status = Status::Out(Reason::NotRead);
            }
        } else if self.gaps.is_none_or(|tried| seed.gaps() < tried) {
            let mut object =
                Object::new(address, &change.provider).context("the plan holds an unknown kind of address")?;
            object.set("schema_version", &json!(schema.version));
            object.set("attributes", &seed.attributes.clone().into());
            let sensitive = change.sensitive_paths()?;
            if !sensitive.is_empty() {
                object.set("sensitive_attributes", &sensitive.into());
            }
            if is_built_in {
                seed::complete_built_in(&mut object);
                seed.needs_reading = false;
            }
            (self.gaps, self.seed) = (Some(seed.gaps()), Some(seed));
            return Ok(Some(Attempt::Put(object)));
        }
        let id = self.id.clone().filter(|_| !self.has_tried_import);
        (self.has_tried_import, self.seed) = (true, None);
        Ok(id.map(Attempt::Import))
    }

    /// The object with the values that neither its seed nor its provider had, if the plan now knows some.
    fn amendment(
        &mut self,
        address: &str,
        held: &Object,
        change: &ObjectChange,
        schema: &Schema,
    ) -> Result<Option<Attempt>> {
        let (attributes, planned) = (held.attributes(), change.after()?);
        let mut values = match &self.seed {
            Some(seed) => seed::late_values(&seed.unknown, &attributes, &planned),
            None if schema.is_local && change.action == Action::Replace => {
                seed::planned_settings(&attributes, &planned, schema, &change.forced_by).unwrap_or_default()
            }
            None => return Ok(None),
        };
        values.retain(|name, _| self.amended.insert(name.clone()));
        if values.is_empty() {
            return Ok(None);
        }
        let mut object = held.clone();
        values.iter().for_each(|(name, value)| object.set_attribute(name, value));
        let sensitive = change.sensitive_paths()?;
        if !sensitive.is_empty() {
            object.set("sensitive_attributes", &sensitive.into());
        }
        if kind_of(address) == BUILT_IN {
            seed::complete_built_in(&mut object);
        }
        Ok(Some(Attempt::Put(object)))
    }

    /// Takes in what the refresh made of the attempt, and returns whether the object stays in the state.
    pub fn confirm(&mut self, refreshed: &Object) -> bool {
        // A provider that looks an object up by its settings can come upon another one.
        let is_other = self.id.is_some() && refreshed.id().is_some_and(|id| Some(id) != self.id);
        let is_read =
            self.is_in() || self.seed.as_ref().is_none_or(|seed| seed.is_confirmed_by(&refreshed.attributes()));
        self.status = match (is_other, is_read) {
            (true, _) => Status::Out(Reason::NotFound),
            (false, false) => Status::Out(Reason::NotRead),
            (false, true) => Status::In,
        };
        self.is_in()
    }

    pub fn allow_another_reading(&mut self) {
        if matches!(self.status, Status::Out(Reason::NotFound | Reason::BreaksPlan)) {
            self.gaps = None;
        }
    }

    pub fn was_not_found(&mut self) {
        self.status = Status::Out(Reason::NotFound);
    }

    /// After an amendment it stays in the state as it was.
    pub fn broke_the_plan(&mut self) {
        if !self.is_in() {
            self.status = Status::Out(Reason::BreaksPlan);
        }
    }

    pub fn give_up(&mut self, reason: Reason, held: Option<Object>) {
        self.status = Status::GivenUp(reason);
        self.depends_on = held.map(|object| object.dependencies()).unwrap_or_default();
    }

    pub fn as_adopted(&self, address: &str, state: &State, schemas: &Schemas) -> Adopted {
        let unread_secrets = match (&self.seed, state.get(address), schemas.get(&self.provider, kind_of(address))) {
            (Some(seed), Some(held), Some(schema)) => seed::unread_secrets(&held.attributes(), &seed.unknown, schema),
            _ => Vec::new(),
        };
        let is_from_configuration = schemas.is_local(kind_of(address));
        Adopted { address: address.to_owned(), id: self.id.clone(), unread_secrets, is_from_configuration }
    }
}
