//! What is known of a run's output before it starts.

use serde::{Deserialize, Serialize};

use crate::terraform::address::Quoting;
use crate::terraform::plan::Action;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectations {
    pub format: Format,
    pub quoting: Quoting,
    pub plan: ExpectedPlan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Text,
    /// `-json`. Panics and some early errors are text even then.
    Json,
}

/// Where the plan is known from, that the steps of an apply are checked against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExpectedPlan {
    /// Terraform may print one, or not.
    Unknown,
    /// Terraform prints it first, so what looks like a step above it is not one.
    Printed,
    /// The changes of a saved plan, which Terraform applies without printing it.
    Saved(Vec<(String, Action)>),
}
