//! Answers "what would this upgrade do?" by planning twice in a copy of the project.

mod shadow;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::context::Context;
use crate::driver::{self, Binary};
use crate::process::{self, Deferral, Outcome, Protection, helper};
use crate::terraform::args::{self, is_args_variable};
use crate::terraform::plan::{Action, Change, Plan};
use crate::terraform::{hcl, output};
use crate::{fs, ui};
use shadow::Shadow;

pub struct Rehearsal {
    shadow: Shadow,
    plan_args: Vec<OsString>,
    /// Last, so that it outlasts the copy, which holds a plan and a state.
    _interrupts: Deferral,
}

/// What one version makes of the project.
#[derive(Default)]
pub struct Trial {
    pub plan: Option<Plan>,
    pub errors: Vec<String>,
}

/// What the candidate does that today's versions do not.
#[derive(Debug, Default, Serialize)]
pub struct Difference {
    pub changes: Vec<NewChange>,
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct NewChange {
    pub address: String,
    pub action: Action,
    /// The attributes that force a replacement, or that an update changes.
    pub attributes: Vec<String>,
    pub vanished: bool,
}

impl Rehearsal {
    pub fn prepare(ctx: &Context, plan_args: &[OsString]) -> Result<Self> {
        // The first plan would drain a pipe, and leave the second without those variables.
        let mut piped = Vec::new();
        for (at, name) in args::var_files(plan_args) {
            let path = ctx.dir.join(name);
            if path.exists() && !path.is_file() && !path.is_dir() {
                piped.push((at, read_pipe(&path)?));
            }
        }
        let interrupts = Deferral::start()?;
        let (shadow, mut plan_args) = (Shadow::of(ctx)?, plan_args.to_vec());
        for (at, variables) in piped {
            let copy = shadow.file(&format!("variables-{at}"));
            fs::write_private(&copy, &variables)?;
            plan_args[at] = if plan_args[at].as_encoded_bytes().starts_with(b"-") { "-var-file=" } else { "" }.into();
            plan_args[at].push(copy);
        }
        Ok(Self { shadow, plan_args, _interrupts: interrupts })
    }

    pub fn ctx(&self) -> &Context {
        &self.shadow.ctx
    }

    pub fn plan(&self, binary: &Binary) -> Result<Trial> {
        let file = self.shadow.file("plan");
        fs::remove(&file)?;
        let mut out = OsString::from("-out=");
        out.push(&file);
        // Ours come last, and so win. Nothing is written, so no lock is needed and none can be stranded.
        let ours = ["-input=false".into(), "-lock=false".into(), "-no-color".into(), out];
        let mut command = binary.command(&[&["plan".into()], &self.plan_args[..], &ours].concat());
        // `TF_CLI_ARGS_plan` belongs to the user's way of planning, so it stays.
        command.env("TF_DATA_DIR", self.shadow.data_dir());
        let (outcome, errors) = self.run(command)?;
        if !matches!(outcome.status.code(), Some(0 | 2)) || !file.exists() {
            return Ok(Trial { plan: None, errors });
        }
        let mut show = binary.helper(self.ctx(), &self.ctx().dir);
        show.env("TF_DATA_DIR", self.shadow.data_dir()).args(["show", "-json"]).arg(&file);
        let plan = driver::plan::from_show(helper::start(&mut show, Duration::from_secs(600))?);
        process::check_interrupt()?;
        fs::remove(&file)?;
        Ok(Trial { plan: Some(plan?), errors: Vec::new() })
    }

    /// Prepares for an `init`, which `launch` then runs.
    pub fn detach(&self) -> Result<()> {
        self.shadow.detach()
    }

    /// Runs a step of `init` in the copy, and adds its errors to the list.
    pub fn launch(&self, mut command: Command, errors: &mut Vec<String>) -> Result<Outcome> {
        for name in self.ctx().env.names().filter(|name| is_args_variable(name)) {
            command.env_remove(name);
        }
        command.env("TF_DATA_DIR", self.shadow.data_dir());
        let (outcome, found) = self.run(command)?;
        *errors = found;
        Ok(outcome)
    }

    /// Lets any version past the root module's `required_version`.
    pub fn lift_required_version(&self) -> Result<()> {
        let text = "terraform {\n  required_version = \">= 0.0.0\"\n}\n";
        Ok(fs_err::write(self.ctx().dir.join("zzz_tfshim_override.tf"), text)?)
    }

    fn run(&self, mut command: Command) -> Result<(Outcome, Vec<String>)> {
        process::check_interrupt()?;
        let log = self.shadow.file("errors");
        command.current_dir(&self.ctx().dir).stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let outcome = process::supervise(command, Protection::None, |_| ())?;
        ensure!(outcome.interrupts == 0, "the rehearsal was interrupted");
        let mut errors = output::errors(&fs::read_text(&log, 256 * fs::MIB)?.unwrap_or_default());
        if errors.is_empty() && !matches!(outcome.status.code(), Some(0 | 2)) {
            errors.push(format!("it ended with {}", outcome.status));
        }
        Ok((outcome, errors.iter().map(|error| ui::inline(error).into_owned()).collect()))
    }
}

fn read_pipe(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), hcl::SIZE_LIMIT);
    fs_err::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "{} holds more than {}; pass a file instead", ui::path(path), ui::size(limit));
    Ok(bytes)
}

impl Difference {
    pub fn between(today: &Trial, candidate: &Trial) -> Self {
        let mut errors = candidate.errors.clone();
        errors.retain(|error| !today.errors.contains(error));
        errors.dedup();
        let attributes = |change: &Change| change.forced_by.union(&change.updated).cloned().collect::<Vec<_>>();
        let new_part = |change: &Change| {
            let known = today.plan.as_ref()?.change(&change.address).filter(|known| known.action == change.action);
            let mut attributes = attributes(change);
            if let Some(known) = known {
                // Before 0.15.4 a plan does not say what forces a replacement.
                let says_nothing = known.forced_by.is_empty() && known.updated.is_empty();
                attributes
                    .retain(|name| !says_nothing && !known.forced_by.contains(name) && !known.updated.contains(name));
            }
            (known.is_none() || !attributes.is_empty()).then(|| NewChange {
                address: change.address.clone(),
                action: change.action,
                attributes,
                vanished: change.vanished.is_some(),
            })
        };
        Self { changes: candidate.plan.iter().flat_map(|plan| &plan.changes).filter_map(new_part).collect(), errors }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.errors.is_empty()
    }
}
