//! The directory, state and binary that a management command acts on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::backup::History;
use crate::context::Context;
use crate::driver::{Binary, Handoff, Nature};
use crate::ledger::Milestone;
use crate::project::{StateRef, advice, datadir};
use crate::run::{Notice, Notices};
use crate::terraform::Flavor;
use crate::terragrunt::{self, Site};
use crate::version::{Resolver, select};
use crate::{importer, ui};

const UNITS_SHOWN: usize = 5;

/// What the global options select.
pub struct Session {
    /// In a Terragrunt unit, this is its working copy.
    pub ctx: Context,
    pub json: bool,
    pub flavor: Flavor,
    /// The directory after `-C`.
    named_dir: PathBuf,
    site: Site,
    /// As typed, to be repeated in advice.
    args: Vec<OsString>,
    pub(super) state_file: Option<PathBuf>,
}

impl Session {
    pub(super) fn new(
        ctx: Context,
        args: Vec<OsString>,
        json: bool,
        flavor: Flavor,
        state_file: Option<PathBuf>,
    ) -> Self {
        let state_file = state_file.map(|file| ctx.dir.join(file));
        Self { named_dir: ctx.dir.clone(), site: Site::Itself, ctx, args, json, flavor, state_file }
    }

    /// Goes on to the place where Terraform runs, if this is a Terragrunt unit.
    pub(super) fn follow_terragrunt(&mut self) {
        self.site = terragrunt::site(&self.ctx.dir, &self.ctx.paths);
        if let Site::Copy(copy) = &self.site {
            self.ctx = self.ctx.at(copy);
        }
    }

    /// Terragrunt overwrites the lock file in a working copy with the unit's.
    pub(super) fn return_to_unit(&mut self) {
        if let Some(unit) = self.ctx.unit() {
            self.ctx = self.ctx.at(unit);
        }
    }

    /// In a unit whose state and module cannot be told: why, and what to do about it.
    pub(super) fn obstacle(&self) -> Option<(String, String)> {
        let unit = ui::path(&self.named_dir);
        match &self.site {
            Site::Itself | Site::Copy(_) => None,
            Site::NoCopy => Some((
                format!("the Terragrunt unit {unit} has no working copy, so its backend and module are not known"),
                format!("make one with: {}", advice::terraform(&self.ctx, self.flavor, "init")),
            )),
            Site::Several(sites) => {
                let commands: String = sites.iter().map(|site| format!("\n  {}", self.repeated_in(site))).collect();
                Some((
                    format!("the Terragrunt unit {unit} has several working copies, and each can have its own state"),
                    format!("delete those that are out of date, or run one of these (the newest is first):{commands}"),
                ))
            }
        }
    }

    pub(super) fn require_one_site(&self) -> Result<()> {
        match self.obstacle() {
            Some((problem, remedy)) => bail!("{problem}\n{remedy}"),
            None => Ok(()),
        }
    }

    /// This very command for another directory, without the arguments for Terraform, which can hold secrets.
    fn repeated_in(&self, dir: &Path) -> String {
        let mut command = format!("tfshim -C {}{}", ui::quote(dir), if dir == self.named_dir { " --here" } else { "" });
        let mut args = self.args.iter().take_while(|arg| *arg != "--");
        while let Some(arg) = args.next() {
            if arg == "-C" {
                args.next();
            } else if !arg.as_encoded_bytes().starts_with(b"-C") {
                command += &format!(" {}", ui::quote(arg));
            }
        }
        command
    }

    /// A file that the user names: one where they stand, or else one that Terraform wrote in the working copy.
    pub(super) fn file(&self, name: &Path) -> PathBuf {
        let named = self.named_dir.join(name);
        if named.exists() { named } else { self.ctx.dir.join(name) }
    }

    pub(super) fn state(&self) -> Result<StateRef> {
        if let Some(file) = &self.state_file {
            return Ok(StateRef::file(file, &datadir::workspace(&self.ctx)));
        }
        if self.site == Site::NoCopy {
            // A root configuration can have the name of a unit's.
            self.refuse_among_units()?;
        }
        self.require_one_site()?;
        let state = StateRef::initialised(&self.ctx, self.flavor)?;
        if state.path().is_some_and(|file| !file.exists()) && History::of(&self.ctx.paths, &state.id).ids().is_empty() {
            self.refuse_among_units()?;
        }
        Ok(state)
    }

    pub(super) fn import_earlier_data(&self) {
        Notices::printing(|notices| {
            importer::run(&self.ctx, notices);
            if importer::has_imported(&self.ctx)
                && let Ok(state) = self.state()
            {
                importer::claim(&self.ctx, &state, notices);
            }
        });
    }

    /// The Terragrunt units below a directory that has no state of its own.
    pub(super) fn units_below(&self) -> Vec<PathBuf> {
        if self.state_file.is_some() || !matches!(self.site, Site::Itself | Site::NoCopy) {
            return Vec::new();
        }
        terragrunt::units_near(&self.ctx.dir).into_iter().filter(|unit| unit.starts_with(&self.ctx.dir)).collect()
    }

    /// Where `run --all` is typed there is no state, and "the lock is free" would mislead.
    fn refuse_among_units(&self) -> Result<()> {
        let units = terragrunt::units_near(&self.ctx.dir);
        if units.is_empty() {
            if let Some(stack) = terragrunt::ungenerated_stack_near(&self.ctx.dir) {
                let place = if self.ctx.user_stands_in(&stack) {
                    String::new()
                } else {
                    format!(" --working-dir {}", ui::quote(&stack))
                };
                bail!(
                    "the units of the Terragrunt stack in {} are not generated, so their states are not known\n\
                     generate them with: terragrunt stack run{place} init",
                    ui::path(&stack)
                );
            }
            return Ok(());
        }
        let mut commands: Vec<String> = units.iter().take(UNITS_SHOWN).map(|unit| self.repeated_in(unit)).collect();
        if units.len() > UNITS_SHOWN {
            commands.push(format!("and the same for {} more", units.len() - UNITS_SHOWN));
        }
        let dir = ui::path(&self.ctx.dir);
        bail!(
            "{dir} is not a Terragrunt unit, so it has no state\nname the unit that you mean:\n  {}",
            commands.join("\n  ")
        )
    }

    pub(super) fn resolver(&self) -> Resolver<'_> {
        Resolver::new(&self.ctx, self.flavor, &Notice::print)
    }

    pub(super) fn binary(&self) -> Result<Binary> {
        Ok(select::select(&self.ctx, self.state_flavor(), &Notice::print)?.binary)
    }

    /// A local state is read without a binary, so a recovery never waits for an install.
    pub(super) fn binary_for(&self, state: &StateRef) -> Result<Binary> {
        let flavor = self.state_flavor();
        let unused =
            || Ok(Binary::found(flavor, flavor.command().into(), Nature::Real, &Handoff::inherited(&self.ctx)));
        if state.path().is_some() { unused() } else { self.binary() }
    }

    /// In a unit it is Terragrunt that chooses between the two.
    pub(super) fn flavor_here(&self) -> Flavor {
        if self.ctx.working_copy.is_some() { self.state_flavor() } else { self.flavor }
    }

    /// OpenTofu without `--tofu` too, if that is what last ran on this state or wrote the lock file.
    pub(super) fn state_flavor(&self) -> Flavor {
        let journal = StateRef::current(&self.ctx).map(|state| state.journal(&self.ctx));
        match journal.ok().and_then(|journal| journal.last(&Milestone::Ran)) {
            Some(last) if last.binary == Flavor::Tofu.command() => Flavor::Tofu,
            Some(_) => self.flavor,
            None => crate::providers::check::flavor_of(&self.ctx.dir, self.flavor),
        }
    }
}
