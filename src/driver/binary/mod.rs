//! A Terraform or OpenTofu executable, and how to call it.

mod handoff;
mod nature;
mod probe;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use handoff::Handoff;
pub use nature::Nature;

use crate::context::Context;
use crate::env::GIT_REPOSITORY_VARIABLES;
use crate::terraform::args::is_args_variable;
use crate::terraform::version::Capability;
use crate::terraform::{Flavor, Version};

#[derive(Clone, Debug)]
pub struct Binary {
    pub flavor: Flavor,
    pub path: PathBuf,
    /// A script or another manager's shim: what it runs may depend on the directory.
    pub is_wrapper: bool,
    nature: Nature,
    handoff: Handoff,
    version: OnceLock<Option<Version>>,
}

impl Binary {
    /// A release in a version store.
    pub fn installed(flavor: Flavor, path: PathBuf, version: Version, handoff: &Handoff) -> Self {
        Self { version: Some(version).into(), ..Self::found(flavor, path, Nature::Real, handoff) }
    }

    /// An executable on PATH.
    pub fn found(flavor: Flavor, path: PathBuf, nature: Nature, handoff: &Handoff) -> Self {
        let is_wrapper = nature != Nature::Real;
        Self { flavor, path, is_wrapper, nature, handoff: handoff.clone(), version: OnceLock::new() }
    }

    /// Free for an installed release, and remembered between runs for a real binary on PATH. A
    /// wrapper is asked once in each run.
    pub fn version(&self, ctx: &Context) -> Option<Version> {
        self.version.get_or_init(|| probe::version(self, ctx, !self.handoff.is_for_helper())).clone()
    }

    pub fn can(&self, ctx: &Context, capability: Capability) -> bool {
        capability.is_in(self.flavor, || self.version(ctx))
    }

    /// As `version`, but writes nothing down.
    pub fn peek_version(&self, ctx: &Context) -> Option<Version> {
        self.version.get_or_init(|| probe::version(self, ctx, false)).clone()
    }

    /// The user's own call: everything is inherited.
    pub fn command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(args);
        self.handoff.mark(&mut command, self.wrapper(), Some(args));
        command
    }

    /// A call of our own in `dir`, without the user's extra arguments, logging and git repository.
    pub fn helper(&self, ctx: &Context, dir: &Path) -> Command {
        let mut command = Command::new(&self.path);
        for name in ctx.env.names() {
            if is_args_variable(name) || name.as_encoded_bytes().starts_with(b"TF_LOG") {
                command.env_remove(name);
            }
        }
        for name in GIT_REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.current_dir(dir).env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0").env_remove("COMP_LINE");
        self.handoff.mark(&mut command, self.wrapper(), None);
        command
    }

    fn wrapper(&self) -> Option<&Path> {
        self.is_wrapper.then_some(&self.path)
    }
}
