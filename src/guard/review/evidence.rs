//! What is known apart from the plan.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::levels::{kind_of, without_keys};
use super::{Rules, WrongState};
use crate::guard::checkout::Explanation;
use crate::guard::var_files::Mismatch;
use crate::guard::versions::Upgrade;
use crate::ledger::Inventory;
use crate::run::Unsaved;

/// Known before the run starts.
#[derive(Debug, Default)]
pub struct Knowledge {
    pub rules: Rules,
    pub inventory: Inventory,
    pub unsaved: Unsaved,
    /// The run has another environment's variable files.
    pub wrong_var_files: Option<Mismatch>,
    /// The run lacks a variable file that the last apply had.
    pub forgotten_var_file: Option<Mismatch>,
    pub upgrade: Option<Upgrade>,
}

/// Looked up for the changes of one plan.
#[derive(Debug, Default)]
pub struct Evidence {
    pub wrong_state: Option<WrongState>,
    /// For each deletion whose block is gone, the outermost level of its address that is no longer declared.
    pub undeclared: HashMap<String, usize>,
    /// The deleted instances of counted resources whose instances are all configured alike.
    pub interchangeable: BTreeSet<String>,
    /// What this checkout's history says of a change.
    pub explanations: BTreeMap<String, Explanation>,
    /// Local files that the provider does not find, and that this checkout did not write.
    pub files_of_others: BTreeSet<String>,
}

/// What has a version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Versioned {
    #[default]
    Terraform,
    /// By its type, such as `aws`.
    Provider(String),
    /// By its address without keys, such as `module.a.module.b`.
    Module(String),
}

impl Versioned {
    /// Whether a new version of it can change what happens to this resource.
    pub(super) fn bears_on(&self, address: &str) -> bool {
        match self {
            Self::Terraform => true,
            // `google-beta` has the types of `google`.
            Self::Provider(name) => kind_of(address).split('_').next() == name.split('-').next(),
            Self::Module(call) => without_keys(address).strip_prefix(call).is_some_and(|rest| rest.starts_with('.')),
        }
    }
}
