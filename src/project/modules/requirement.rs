//! One constraint on the version that may run.

use std::fmt;
use std::path::PathBuf;

use crate::terraform::Version;
use crate::terraform::version::{Constraints, WAIVED_FROM};
use crate::ui;

#[derive(Clone, Debug)]
pub struct Requirement {
    pub constraints: Constraints,
    pub text: String,
    pub origin: Origin,
    pub file: PathBuf,
    pub line: Option<usize>,
    /// In a module that `init` downloaded, and that the next `init` may replace.
    pub is_downloaded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Module,
    /// In a `.tf` file, as OpenTofu sees it.
    ForTerraform,
    /// The same, when all that it asks for is an OpenTofu that ignores it.
    Waived,
    Terragrunt,
}

impl Requirement {
    pub(super) fn new(text: &str, origin: Origin, file: PathBuf) -> Option<Self> {
        let constraints = Constraints::parse(text)?;
        Some(Self { constraints, text: text.trim().to_owned(), origin, file, line: None, is_downloaded: false })
    }

    /// The setting's name.
    pub fn name(&self) -> &'static str {
        if self.origin == Origin::Terragrunt { "terraform_version_constraint" } else { "required_version" }
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.constraints.allows(version) || (self.can_be_waived() && version.core() >= WAIVED_FROM)
    }

    pub fn can_be_waived(&self) -> bool {
        self.origin == Origin::ForTerraform
    }

    #[must_use]
    pub fn waived(self) -> Self {
        if !self.can_be_waived() {
            return self;
        }
        Self { constraints: Constraints::at_least(&WAIVED_FROM), origin: Origin::Waived, ..self }
    }

    /// What a version has to meet, in words.
    pub fn condition(&self) -> String {
        if self.origin == Origin::Waived { format!(">= {WAIVED_FROM}") } else { self.text.clone() }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\" in {}", ui::inline(&self.text), ui::path(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if self.origin == Origin::Waived {
            write!(f, ", which OpenTofu ignores from {WAIVED_FROM}")?;
        }
        Ok(())
    }
}
