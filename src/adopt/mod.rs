//! Puts what a killed apply created back into the state, with no import IDs and no table of types.
//!
//! The ID that Terraform prints is the one that a provider's refresh reads. So an object made of that ID and of the
//! planned values is enough for the provider to fill in the rest. Each plan of a private copy of the state reads the
//! objects that were last put in, and so works out the values of those that depend on them.

mod private;
mod schema;
mod search;
mod seed;
mod variables;

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;

pub use private::Failure;
pub use variables::{Recorded, Variables};

use crate::context::Context;
use crate::driver::Binary;
use crate::project::StateRef;
use crate::terraform::address::Address;
use crate::terraform::plan::Action;
use crate::terraform::state::edit::State;
use private::PrivateState;
use search::Search;

/// What applies did that the state does not show.
#[derive(Debug, Default)]
pub struct Losses {
    /// Oldest first, where an address has several.
    pub created: Vec<Lost>,
    pub in_flight: Vec<InFlight>,
    pub destroyed: Vec<Destroyed>,
    /// The state has them as if they were finished, but their provisioners were cut short.
    pub half_provisioned: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Lost {
    pub address: String,
    pub id: Option<String>,
    /// It was created to take the place of the object that the state has at this address.
    pub is_successor: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InFlight {
    pub address: String,
    /// `InFlight`, `Provisioning` or `CreatedAgain`.
    pub reason: Reason,
}

#[derive(Clone, Debug)]
pub struct Destroyed {
    pub address: String,
    /// Nobody has written the state since, so what it has there is the very object that was destroyed.
    pub is_certain: bool,
}

/// The state as it could be, and how it differs from the real one.
pub struct Adoption {
    pub state: State,
    pub adopted: Vec<Adopted>,
    pub left: Vec<Left>,
    /// Destroyed objects that are taken out.
    pub removed: Vec<String>,
    /// Reported as destroyed, but what the state has there may be alive. It stays, for Terraform to judge.
    pub kept: Vec<String>,
    /// Old objects whose replacements were created first. The next apply destroys them.
    pub deposed: Vec<String>,
    pub tainted: Vec<String>,
    pub next_plan: Vec<(Action, String)>,
}

#[derive(Clone, Debug)]
pub struct Adopted {
    pub address: String,
    pub id: Option<String>,
    /// Secrets that a provider hands out only once, at the creation.
    pub unread_secrets: Vec<String>,
    /// Its provider has nothing to read, so its settings are taken to be those of today's configuration.
    pub is_from_configuration: bool,
}

#[derive(Clone, Debug)]
pub struct Left {
    pub address: String,
    pub id: Option<String>,
    pub reason: Reason,
    /// An import by `id` has not been tried, and may work.
    pub is_id_untried: bool,
    /// No service could hold it twice, and what was made from its values can follow a new one.
    pub is_safe_to_repeat: bool,
    /// The state has an object there, so Terraform would refuse an import.
    pub is_address_taken: bool,
    /// Its provider has said that nothing of this type can be imported.
    pub has_no_import: bool,
}

/// Why something was not adopted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    InFlight,
    /// So it does exist.
    Provisioning,
    CreatedAgain,
    NoBlock,
    NotTargeted,
    AddressTaken,
    NoId,
    NotRead,
    /// The configuration gives its settings, and they may have come from another object than the state has.
    MadeFromDuplicate,
    NotFound,
    BreaksPlan,
    /// With the attributes that force it.
    Replaced(BTreeSet<String>),
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.created.is_empty()
            && self.in_flight.is_empty()
            && self.destroyed.is_empty()
            && self.half_provisioned.is_empty()
    }
}

impl Reason {
    /// The state has, or is to have, another object in its place.
    pub fn is_duplicate(&self) -> bool {
        matches!(self, Self::AddressTaken | Self::CreatedAgain)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::InFlight => "it was in flight, and may exist",
            Self::Provisioning => "its provisioner did not finish, and no ID was printed",
            Self::CreatedAgain => "it was in flight, and has been created again since",
            Self::NoBlock => "the configuration no longer has it",
            Self::NotTargeted => "the targeted plan does not include it",
            Self::AddressTaken => "another object has its address",
            Self::NoId => "no ID was printed",
            Self::NotRead => "its provider can neither read it back nor import it by this ID",
            Self::MadeFromDuplicate => "what it depends on was created twice",
            Self::NotFound => "its provider did not find it by this ID",
            Self::BreaksPlan => "a plan fails with it in the state",
            Self::Replaced(_) => "the next plan would replace it",
        })?;
        match self {
            Self::Replaced(causes) if !causes.is_empty() => {
                write!(f, " (forced by {})", Vec::from_iter(causes.iter().map(String::as_str)).join(", "))
            }
            _ => Ok(()),
        }
    }
}

/// What is about to take time.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// `on_trial` objects are new in this plan.
    Plan {
        number: usize,
        on_trial: usize,
        adopted: usize,
    },
    Import {
        address: &'a str,
    },
}

/// Where, and with what, to plan.
#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
    pub variables: &'a Variables,
}

impl Adoption {
    /// Changes no infrastructure, and no state but the one that it returns. If the project does not plan even
    /// without the lost objects, the error is a `Failure`.
    pub fn work_out(project: Project, state: State, losses: &Losses, report: &dyn Fn(Progress)) -> Result<Self> {
        let private = PrivateState::new(project.ctx, project.binary, project.state, project.variables)?;
        let mut adoption = Search::run(&private, state, losses, report)?;
        // Such a plan says nothing of what it leaves out.
        if project.variables.is_targeted {
            adoption.kept.clear();
            for left in adoption.left.iter_mut().filter(|left| left.reason == Reason::NoBlock) {
                left.reason = Reason::NotTargeted;
            }
        }
        Ok(adoption)
    }

    pub fn changes_state(&self) -> bool {
        !self.adopted.is_empty() || !self.removed.is_empty() || !self.tainted.is_empty()
    }
}

fn kind_of(address: &str) -> &str {
    Address::parse(address).map_or("", |address| address.kind)
}
