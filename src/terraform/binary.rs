//! A real Terraform or OpenTofu executable, and how to call it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::Version;
use super::args::is_args_variable;
use crate::context::Context;
use crate::process::helper;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Terraform,
    Tofu,
}

impl Flavor {
    /// The executable's name.
    pub fn command(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }

    pub fn product(self) -> &'static str {
        match self {
            Self::Terraform => "Terraform",
            Self::Tofu => "OpenTofu",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Binary {
    pub flavor: Flavor,
    pub path: PathBuf,
    /// A script or another manager's shim: what it runs may depend on the directory.
    pub is_wrapper: bool,
}

impl Binary {
    pub fn version(&self, ctx: &Context) -> Option<Version> {
        let output = helper::run(self.helper(ctx, &ctx.dir).arg("version"), Duration::from_secs(20)).ok()?;
        Version::parse(String::from_utf8_lossy(&output.stdout).split_whitespace().nth(1)?)
    }

    /// The user's own call: everything is inherited.
    pub fn command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(args);
        command
    }

    /// A call of our own in `dir`, without the user's extra arguments and logging.
    pub fn helper(&self, ctx: &Context, dir: &Path) -> Command {
        let mut command = Command::new(&self.path);
        for name in ctx.env.names() {
            if is_args_variable(name) || name.as_encoded_bytes().starts_with(b"TF_LOG") {
                command.env_remove(name);
            }
        }
        command.current_dir(dir).env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0");
        command
    }
}
