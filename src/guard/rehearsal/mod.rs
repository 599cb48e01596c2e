//! Answers "what would this upgrade do?" by planning twice in a copy of the project.

mod baseline;
mod difference;
mod edits;
mod stand_ins;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

pub use baseline::Baseline;
pub use difference::Difference;

use crate::context::Context;
use crate::driver::{self, Binary, Capability, HelperDir, MemoryFile};
use crate::env::{Env, GIT_REPOSITORY_VARIABLES};
use crate::process::{self, Deferral, Exit, Protection, helper};
use crate::project::backend::{Backend, variable_flags};
use crate::providers::{Installation, Next, SayNow};
use crate::run::Notices;
use crate::terraform::args::{self, is_args_variable};
use crate::terraform::lockfile::{Address, LockFile};
use crate::terraform::output::{self, Obstacles};
use crate::terraform::plan::Plan;
use crate::terraform::{Call, hcl};
use crate::{fs, ui};
use baseline::Providers;
use stand_ins::StandIns;

pub struct Rehearsal<'a> {
    project: &'a Context,
    /// `None` for a local state.
    backend: Option<&'a Backend>,
    copy: HelperDir,
    plan_args: Vec<OsString>,
    say_now: SayNow<'a>,
    /// Last, so that it outlasts the copy, which holds a plan and a state.
    _interrupts: Deferral,
}

/// The versions for one of the two plans.
pub struct Side<'a> {
    pub binary: &'a Binary,
    /// These plan in the place of whatever versions the configuration asks for.
    pub providers: &'a Providers,
    pub installs: Install,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Install {
    /// Unless the plan asks for it.
    #[default]
    Nothing,
    /// Links to the project's own packages, for an `init` that is run only for the backend's sake.
    Borrowed,
    Locked,
    Newest,
}

/// What had to be done to the copy before it could plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preparation {
    pub lifts_required_version: bool,
    pub reconfigures: bool,
    pub unlocks: Vec<Address>,
    installs: Install,
}

/// What one side makes of the project.
#[derive(Default)]
pub struct Trial {
    pub plan: Option<Plan>,
    pub errors: Vec<String>,
    pub obstacles: Obstacles,
    pub preparation: Preparation,
}

impl<'a> Rehearsal<'a> {
    pub fn prepare(
        project: &'a Context,
        backend: Option<&'a Backend>,
        plan_args: &[OsString],
        say_now: SayNow<'a>,
    ) -> Result<Self> {
        // The first plan would drain a pipe, and leave the second without those variables.
        let mut piped = Vec::new();
        for (at, name) in args::var_files(plan_args) {
            let path = project.dir.join(name);
            if path.exists() && !path.is_file() && !path.is_dir() {
                piped.push((at, read_pipe(&path)?));
            }
        }
        let interrupts = Deferral::start()?;
        let (copy, mut plan_args) = (HelperDir::copied(project)?, plan_args.to_vec());
        for (at, variables) in piped {
            let file = copy.file(&format!("variables-{at}"));
            fs::write_unsynced(&file, &variables)?;
            plan_args[at] = if plan_args[at].as_encoded_bytes().starts_with(b"-") { "-var-file=" } else { "" }.into();
            plan_args[at].push(file);
        }
        Ok(Self { project, backend, copy, plan_args, say_now, _interrupts: interrupts })
    }

    pub fn ctx(&self) -> &Context {
        &self.copy.ctx
    }

    /// The providers that `init -upgrade` selects, or `None` if it fails. It runs in a copy of its own.
    pub fn newest_providers(&self, binary: &Binary) -> Result<Option<Providers>> {
        let copy = HelperDir::copied(self.project)?;
        let failed = self.init(&copy, binary, &Preparation { installs: Install::Newest, ..Preparation::default() })?;
        Ok(if failed.is_some() { None } else { Some(Baseline::locked(&copy.ctx)?.providers) })
    }

    /// Plans, and while Terraform asks for something that can be done in the copy, does it and tries again.
    pub fn trial(&self, side: &Side) -> Result<Trial> {
        let mut preparation = Preparation { installs: side.installs, ..Preparation::default() };
        loop {
            let trial = self.attempt(side, &preparation)?;
            let next = preparation.overcoming(&trial.obstacles, self.backend.is_some());
            if trial.plan.is_some() || next == preparation {
                edits::allow_any_version(&self.copy, false)?;
                return Ok(Trial { preparation, ..trial });
            }
            preparation = next;
        }
    }

    fn attempt(&self, side: &Side, preparation: &Preparation) -> Result<Trial> {
        edits::allow_any_version(&self.copy, preparation.lifts_required_version)?;
        if preparation.installs != Install::Nothing
            && let Some(failed) = self.init(&self.copy, side.binary, preparation)?
        {
            return Ok(failed);
        }
        let Some(stand_ins) = StandIns::needed(self, side.providers)? else { return self.plan(side.binary) };
        if preparation.installs == Install::Nothing {
            // The copy's providers are still the project's own, which must not be moved.
            return Ok(Trial {
                obstacles: Obstacles { needs_providers: true, ..Obstacles::default() },
                ..Trial::default()
            });
        }
        match stand_ins.install(side.binary)? {
            Some(failed) => Ok(Trial { errors: failed.errors, ..Trial::default() }),
            None => stand_ins.during(side.binary, || self.plan(side.binary)),
        }
    }

    fn plan(&self, binary: &Binary) -> Result<Trial> {
        let file = MemoryFile::new(&self.copy.file("plan"), b"")?;
        // Ours come last, and so win. Nothing is written, so no lock is needed and none can be stranded.
        let ours = ["-input=false".into(), "-lock=false".into(), "-no-color".into(), flag("-out=", file.path())];
        // `TF_CLI_ARGS_plan` belongs to the user's way of planning, so it stays.
        let command = binary.command(&[&["plan".into()], &self.plan_args[..], &ours].concat());
        let (exit, failed) = self.run(self.ctx(), command)?;
        if !matches!(exit.status.code(), Some(0 | 2)) || file.path().metadata()?.len() == 0 {
            return Ok(failed);
        }
        let mut show = self.copy.command(binary);
        show.args(["show", "-json"]).arg(file.path());
        let plan = driver::plan::from_show(helper::start(&mut show, Duration::from_secs(600))?);
        process::check_interrupt()?;
        Ok(Trial { plan: Some(plan?), ..Trial::default() })
    }

    /// Returns the failure, if it fails.
    fn init(&self, copy: &HelperDir, binary: &Binary, preparation: &Preparation) -> Result<Option<Trial>> {
        let ctx = &copy.ctx;
        copy.detach()?;
        if !preparation.unlocks.is_empty()
            && let Some(mut lock) = LockFile::read(&ctx.dir)?
        {
            lock.providers.retain(|address, _| !preparation.unlocks.contains(address));
            lock.write(&ctx.dir, binary.flavor)?;
        }
        let plan = Call::parse([&["plan".into()], &self.plan_args[..]].concat(), &ctx.env);
        let mut options = [vec!["-get=false".into()], variable_flags(ctx, &plan)].concat();
        match preparation.installs {
            Install::Borrowed => options.extend(self.borrowing(binary)),
            Install::Newest => options.push("-upgrade".into()),
            Install::Nothing | Install::Locked => {}
        }
        match self.backend {
            Some(backend) if preparation.reconfigures => {
                let settings = edits::backend_settings(copy, backend, binary)?;
                options.extend(["-reconfigure".into(), flag("-backend-config=", &settings)]);
                edits::without_local_states(copy, || self.run_init(ctx, binary, options))
            }
            _ => self.run_init(ctx, binary, [options, vec!["-backend=false".into()]].concat()),
        }
    }

    /// The option with which `init` links to the project's packages, and downloads nothing.
    fn borrowing(&self, binary: &Binary) -> Option<OsString> {
        let installed = baseline::providers_dir(self.project);
        (installed.is_dir() && binary.can(self.project, Capability::LockFile)).then(|| flag("-plugin-dir=", &installed))
    }

    /// Returns the failure, if it fails.
    fn run_init(&self, ctx: &Context, binary: &Binary, options: Vec<OsString>) -> Result<Option<Trial>> {
        let words = ["init", "-input=false", "-no-color"].into_iter().map(OsString::from).chain(options);
        let init = Call::parse(words.collect(), &Env::new(&ctx.dir, &[]));
        // What the store has to say of a lock file is not news when that file is a copy.
        let mut ignored = Notices::default();
        let (next, installation) = Installation::prepare(ctx, binary, &init, self.say_now, &mut ignored)?;
        let Next::Run(mut command) = next else {
            return Ok(Some(Trial { errors: vec!["a module cannot be downloaded".to_owned()], ..Trial::default() }));
        };
        for name in ctx.env.names().filter(|name| is_args_variable(name)) {
            command.env_remove(name);
        }
        // This `init` is ours, and may clone modules.
        for name in GIT_REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let (exit, failed) = self.run(ctx, *command)?;
        installation.finish(Some(&exit))?;
        Ok((!exit.status.success()).then_some(failed))
    }

    /// Also returns what it complained of.
    fn run(&self, ctx: &Context, mut command: Command) -> Result<(Exit, Trial)> {
        process::check_interrupt()?;
        let log = self.copy.file("errors");
        command.current_dir(&ctx.dir).env("TF_DATA_DIR", crate::project::datadir::path(ctx));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let exit = process::supervise(command, Protection::None, |_| ())?;
        ensure!(exit.interrupts == 0, "the rehearsal was interrupted");
        let said = fs::read_text(&log, 256 * fs::MIB)?.unwrap_or_default();
        let mut errors: Vec<String> = output::errors(&said).iter().map(|it| ui::inline(it).into_owned()).collect();
        if errors.is_empty() && !matches!(exit.status.code(), Some(0 | 2)) {
            errors.push(format!("it ended with {}", exit.status));
        }
        Ok((exit, Trial { errors, obstacles: Obstacles::read(&said), ..Trial::default() }))
    }
}

impl Preparation {
    /// Steps are only ever added, so `trial` cannot loop for ever.
    fn overcoming(&self, obstacles: &Obstacles, has_backend: bool) -> Self {
        let mut next = self.clone();
        next.lifts_required_version |= obstacles.rejects_version;
        if obstacles.needs_reconfigure && has_backend {
            (next.reconfigures, next.installs) = (true, next.installs.max(Install::Borrowed));
        }
        if obstacles.needs_providers {
            next.installs = next.installs.max(Install::Locked);
        }
        next.unlocks.extend(obstacles.outdated_locks.iter().filter(|it| !self.unlocks.contains(it)).cloned());
        next
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

fn read_pipe(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), hcl::SIZE_LIMIT);
    fs_err::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "{} holds more than {}; pass a file instead", ui::path(path), ui::size(limit));
    Ok(bytes)
}
