//! Runs Terraform in the project's own directory, on a state that nobody else sees.
//!
//! `-state` names that state, but only the local backend heeds it. So for a remote one Terraform gets a data directory
//! of links to the project's, around a record that says "local" and keeps the hash of the project's backend block.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::Variables;
use super::schema::Schemas;
use crate::context::Context;
use crate::driver::{Binary, Capability, HelperDir, MemoryFile};
use crate::process::{self, helper};
use crate::project::backend::RECORD_FILE;
use crate::project::{StateRef, datadir};
use crate::terraform::output::{self, Obstacles};
use crate::terraform::plan::objects::Objects;
use crate::terraform::state::edit::{Object, State};
use crate::terraform::{Flavor, address};
use crate::{fs, ui};

/// A plan of a large project takes as long as it takes, and Ctrl-C ends it.
const LIMIT: Duration = Duration::from_hours(4);

pub struct PrivateState<'a> {
    ctx: &'a Context,
    binary: &'a Binary,
    state: &'a StateRef,
    variables: &'a Variables,
    dir: HelperDir,
}

/// What a call that failed wrote to stderr.
#[derive(Debug)]
pub struct Failure(String);

impl<'a> PrivateState<'a> {
    pub fn new(ctx: &'a Context, binary: &'a Binary, state: &'a StateRef, variables: &'a Variables) -> Result<Self> {
        let record = fs::read(&datadir::path(ctx).join(RECORD_FILE), 16 * fs::MIB)?;
        let dir = HelperDir::in_project(ctx, record.as_deref().unwrap_or_default())?;
        match (state.backend(), record) {
            (Some(_), Some(record)) => {
                let workspaces = dir.file("workspaces");
                fs::create_private_dir(&workspaces.join(&state.workspace))?;
                let mut record: Value = serde_json::from_slice(&record).ok().unwrap_or_default();
                let backend = record.get_mut("backend").and_then(Value::as_object_mut);
                let backend = backend.with_context(|| format!("{} has no backend to stand in for", state.name))?;
                let (path, workspaces) = (dir.file("unused"), workspaces.to_string_lossy());
                backend.insert("type".to_owned(), json!("local"));
                backend.insert(
                    "config".to_owned(),
                    json!({ "path": path.to_string_lossy(), "workspace_dir": workspaces }),
                );
                dir.record_backend(record.to_string())?;
            }
            (None, Some(_)) => {}
            (_, None) => fs::remove(&dir.data_dir().join(RECORD_FILE))?,
        }
        Ok(Self { ctx, binary, state, variables, dir })
    }

    pub fn schemas(&self, kinds: &BTreeSet<&str>) -> Result<Schemas> {
        let mut command = self.command(&["providers", "schema", "-json"]);
        let takes_variables = match self.binary.flavor {
            Flavor::Terraform => Capability::ModuleSourceVariables,
            Flavor::Tofu => Capability::BackendVariables,
        };
        if self.binary.can(self.ctx, takes_variables) {
            command.args(&self.variables.flags);
        }
        let output = run(&mut command)?.map_err(|failure| anyhow::anyhow!("`providers schema` failed: {failure}"))?;
        Schemas::parse(&output.stdout, kinds)
    }

    pub fn plan(&self, state: &State) -> Result<Result<Objects, Failure>> {
        let (state, plan) = (self.file("state", &state.to_bytes()?)?, self.file("plan", b"")?);
        let mut command = self.on(&state, "plan");
        command.args(&self.variables.plan_flags).arg("-refresh=true").arg(flag("-out=", &plan));
        if let Err(failure) = run(&mut command)? {
            return Ok(Err(failure));
        }
        let objects = Objects::read(fs_err::File::open(plan.path())?).context("the plan cannot be read")?;
        // This comes before any import, which would otherwise write to the real state.
        ensure!(objects.backend == "local", "this version of Terraform did not plan on the private copy of the state");
        Ok(Ok(objects))
    }

    /// The object as its provider imports it. The state is only there for the configuration to be evaluated with.
    pub fn import(&self, state: &[u8], address: &str, id: &str) -> Result<Result<Option<Object>, Failure>> {
        let state = self.file(&fs::sha256_hex(address.as_bytes()), state)?;
        if let Err(failure) = run(self.on(&state, "import").args(["-backup=-", "--", address, id]))? {
            return Ok(Err(failure));
        }
        Ok(Ok(State::parse(&fs_err::read(state.path())?)?.remove(address)))
    }

    fn file(&self, name: &str, bytes: &[u8]) -> Result<MemoryFile> {
        MemoryFile::new(&self.dir.file(name), bytes)
    }

    fn on(&self, state: &MemoryFile, subcommand: &str) -> Command {
        let mut command = self.command(&[subcommand, "-input=false", "-lock=false", "-no-color"]);
        command.arg(flag("-state=", state)).args(&self.variables.flags);
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.dir.command(self.binary);
        command.envs(self.variables.env.iter().cloned()).env("TF_WORKSPACE", &self.state.workspace).args(args);
        command
    }
}

impl Failure {
    /// The resources that its errors are about. Before 0.15 they name none.
    pub fn addresses(&self) -> BTreeSet<String> {
        let (mut addresses, mut is_error) = (BTreeSet::new(), false);
        for line in output::plain(&self.0).lines().map(str::trim) {
            is_error = line.starts_with("Error: ") || (is_error && !line.starts_with("Warning: "));
            let named = line.strip_prefix("with ").and_then(|rest| rest.strip_suffix(',')).filter(|_| is_error);
            addresses.extend(named.map(|named| address::normalize(named).into_owned()));
        }
        addresses
    }

    pub fn obstacles(&self) -> Obstacles {
        Obstacles::read(&self.0)
    }

    /// No object of this type can be imported, whatever its ID.
    pub fn is_import_unsupported(&self) -> bool {
        let text = output::unwrapped(&output::plain(&self.0));
        ["Resource Import Not Implemented", "doesn't support import"].iter().any(|sign| text.contains(sign))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut errors = output::errors(&self.0);
        errors.dedup();
        errors.truncate(3);
        f.write_str(&if errors.is_empty() {
            "no error was printed".into()
        } else {
            ui::inline(&errors.join("; ")).into_owned()
        })
    }
}

impl std::error::Error for Failure {}

fn run(command: &mut Command) -> Result<Result<Output, Failure>> {
    let output = helper::start_attended(command, LIMIT)?.output()?;
    // Ctrl-C reaches Terraform too, whose failure is then no fault of any resource.
    process::check_interrupt()?;
    Ok(if output.status.success() { Ok(output) } else { Err(Failure(String::from_utf8_lossy(&output.stderr).into())) })
}

fn flag(name: &str, file: &MemoryFile) -> OsString {
    [name.as_ref(), file.path().as_os_str()].into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_resources_of_its_errors_and_not_of_its_warnings() {
        let said = "\nWarning: Deprecated\n\n  with t.old,\n  on main.tf line 1\n\n\
                    Error: reading\n\n  with module.m[\"a, b\"].t.bad[0],\n  on main.tf line 9\n";
        assert_eq!(Failure(said.to_owned()).addresses(), ["module.m[\"a, b\"].t.bad[0]".to_owned()].into());
    }
}
