//! Decides which binary serves a directory, and keeps the reason.

use std::fmt;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::pin::{self, Pin};
use super::spec::FORMS;
use super::want::Filter;
use super::{Installed, Spec, Store, Want, search};
use crate::context::Context;
use crate::driver::{Binary, Handoff, Nature};
use crate::project::advice;
use crate::project::modules::{self, Cache, Requirement};
use crate::run::Notice;
use crate::terraform::version::{Constraints, FIRST_OPENTOFU};
use crate::terraform::{Flavor, Version};
use crate::ui;

pub struct Resolution {
    pub choice: Choice,
    pub reason: Reason,
    /// The constraints that took part.
    pub requirements: Vec<Requirement>,
}

pub enum Choice {
    Installed(Installed),
    /// One on PATH, or a build of the user's own.
    Other(Binary),
    /// To be installed.
    Missing(Want),
}

#[derive(Clone, Debug)]
pub enum Reason {
    Pinned(Pin),
    Default(Pin),
    NextOnPath,
    NewestInstalled,
    NewestRelease,
}

pub struct Resolver<'a> {
    pub ctx: &'a Context,
    pub flavor: Flavor,
    pub store: Store,
    pub handoff: Handoff,
    /// For news that cannot wait, such as the start of a download.
    pub tell: &'a dyn Fn(Notice),
    may_write: bool,
    counts_downloads: bool,
    waives: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(ctx: &'a Context, flavor: Flavor, tell: &'a dyn Fn(Notice)) -> Self {
        let handoff = Handoff::inherited(ctx);
        Self {
            ctx,
            flavor,
            store: Store::new(ctx, flavor),
            may_write: !handoff.is_for_helper(),
            counts_downloads: true,
            waives: false,
            tell,
            handoff,
        }
    }

    /// One that leaves even the caches alone.
    pub fn read_only(ctx: &'a Context, flavor: Flavor, tell: &'a dyn Fn(Notice)) -> Self {
        Self { may_write: false, ..Self::new(ctx, flavor, tell) }
    }

    /// One that leaves out the constraints of downloaded modules.
    pub fn without_downloaded_modules(self) -> Self {
        Self { counts_downloads: false, ..self }
    }

    /// One that asks for an OpenTofu which ignores the constraints in `.tf` files.
    pub fn waiving_terraforms_constraints(self) -> Self {
        Self { waives: true, ..self }
    }

    pub fn resolve(&self) -> Result<Resolution> {
        // A wrapper that hands the call back to us wants the next binary on PATH to run.
        if let Some(binary) = self.handoff.has_come_back().then(|| self.on_path().next()).flatten() {
            return Ok(Resolution { choice: Choice::Other(binary), reason: Reason::NextOnPath, requirements: vec![] });
        }
        match self.pin()? {
            Some(pin) if !self.yields_to_requirements(&pin)? => self.resolve_pin(pin),
            _ => self.resolve_unpinned(),
        }
    }

    /// tfswitch ranks `required_version` above its own files.
    fn yields_to_requirements(&self, pin: &Pin) -> Result<bool> {
        match &pin.spec {
            Spec::Exact(version) if pin.source.is_tfswitchs_file() => {
                Ok(self.requirements()?.iter().any(|it| !it.allows(version)))
            }
            _ => Ok(false),
        }
    }

    /// The variable or pin file in force.
    pub fn pin(&self) -> Result<Option<Pin>> {
        let Some(request) = pin::in_force(self.ctx, self.flavor)? else { return Ok(None) };
        let pin = request.understood(|text| self.store.spec(text))?;
        Ok(Some(self.agreeing_with_other_managers(&pin).unwrap_or(pin)))
    }

    /// A range in `.terraform-version` leaves a choice. If another manager's pin lies within it, that suits both.
    fn agreeing_with_other_managers(&self, pin: &Pin) -> Option<Pin> {
        let Spec::Range(range, text) = &pin.spec else { return None };
        if text == "latest" || !pin.source.is_tfenvs_file(self.flavor) {
            return None;
        }
        let other = pin::of_other_managers(self.ctx, self.flavor)?.understood(Spec::parse).ok()?;
        match &other.spec {
            Spec::Exact(version) => range.allows(version).then_some(other),
            Spec::Range(theirs, their_text) if their_text != "latest" => {
                let both = range.clone().and(theirs);
                both.floor()?;
                Some(Pin { spec: Spec::Range(both, format!("{text}, {their_text}")), ..other })
            }
            _ => None,
        }
    }

    /// A version on the command line.
    pub fn argument(&self, text: &str) -> Result<Spec> {
        self.store.spec(text).ok_or_else(|| {
            let shown: String = text.chars().take(80).collect();
            anyhow!("{} is not a version; give {FORMS}", ui::quote(shown))
        })
    }

    /// The best that is at hand for a spec, or what to install.
    pub fn choose(&self, spec: &Spec) -> Result<Choice> {
        self.choose_given(spec, &self.requirements_for(spec)?)
    }

    pub fn want(&self, spec: &Spec) -> Result<Want> {
        self.want_given(spec, &self.requirements_for(spec)?)
    }

    /// The next binary on PATH, if it is the very release that would be downloaded.
    pub fn same_on_path(&self, want: &Want) -> Option<Binary> {
        want.named()?;
        // A wrapper is asked in the project, but may choose by the directory before `-chdir`.
        self.substitute(want).filter(|binary| !binary.is_wrapper || self.ctx.dir == self.ctx.env.cwd())
    }

    /// The next binary on PATH, if it is as good as the release that cannot be installed.
    pub fn substitute(&self, want: &Want) -> Option<Binary> {
        let (binary, version) = self.next_with_version()?;
        let is_right = if let Want::Oldest(_) = want { want.named() == Some(version) } else { want.admits(&version) };
        is_right.then_some(binary)
    }

    pub fn binary(&self, installed: Installed) -> Binary {
        if self.may_write {
            installed.record_use();
        }
        Binary::installed(self.flavor, installed.path, installed.version, &self.handoff)
    }

    pub fn version_of(&self, binary: &Binary) -> Option<Version> {
        if self.may_write { binary.version(self.ctx) } else { binary.peek_version(self.ctx) }
    }

    fn resolve_pin(&self, pin: Pin) -> Result<Resolution> {
        let cannot_follow = || format!("{} asks for {}", pin.source, ui::inline(&pin.text));
        let requirements = self.requirements_for(&pin.spec).with_context(cannot_follow)?;
        let choice = self.choose_given(&pin.spec, &requirements);
        Ok(Resolution { choice: choice.with_context(cannot_follow)?, reason: Reason::Pinned(pin), requirements })
    }

    fn resolve_unpinned(&self) -> Result<Resolution> {
        let requirements = self.requirements()?;
        let (choice, reason) = self.first_to_satisfy(&requirements);
        // From 1.12 OpenTofu ignores these constraints. If the user has such a binary, nothing is downloaded.
        if matches!(reason, Reason::NewestRelease) && requirements.iter().any(Requirement::can_be_waived) {
            let requirements: Vec<Requirement> = requirements.iter().cloned().map(Requirement::waived).collect();
            if let (
                choice @ (Choice::Installed(_) | Choice::Other(_)),
                reason @ (Reason::Default(_) | Reason::NextOnPath),
            ) = self.first_to_satisfy(&requirements)
            {
                return Ok(Resolution { choice, reason, requirements });
            }
        }
        Ok(Resolution { choice, reason, requirements })
    }

    fn first_to_satisfy(&self, requirements: &[Requirement]) -> (Choice, Reason) {
        let allowed = filter(requirements);
        for default in self.defaults() {
            if let Spec::System = default.spec {
                break;
            }
            if let Spec::OwnBuild(path) = &default.spec {
                let binary = self.own_build(path);
                if requirements.is_empty() || self.version_of(&binary).is_some_and(|it| allowed.constraints.allows(&it))
                {
                    return (Choice::Other(binary), Reason::Default(default));
                }
            }
            if let Some(want) = self.want_given(&default.spec, requirements).ok().and_then(|it| narrow(it, &allowed)) {
                let choice = self.look_up(want);
                // A pattern may have no release in common with the constraints, and only a listing could tell.
                let is_doubtful = matches!((&choice, &default.spec), (Choice::Missing(_), Spec::Matching(_)));
                if !is_doubtful || requirements.is_empty() {
                    return (choice, Reason::Default(default));
                }
            }
        }
        let on_path = match requirements {
            [] => self.on_path().next(),
            _ => self.next_with_version().filter(|(_, it)| allowed.constraints.allows(it)).map(|(binary, _)| binary),
        };
        if let Some(binary) = on_path {
            return (Choice::Other(binary), Reason::NextOnPath);
        }
        match self.look_up(Want::newest(allowed)) {
            missing @ Choice::Missing(_) => (missing, Reason::NewestRelease),
            installed => (installed, Reason::NewestInstalled),
        }
    }

    /// Our own, and then other managers'.
    fn defaults(&self) -> impl Iterator<Item = Pin> {
        let others = std::iter::once_with(|| pin::defaults(self.ctx, self.flavor)).flatten();
        let others = others.map(|request| request?.understood(|text| self.store.spec(text)));
        self.store.default().transpose().into_iter().chain(others).filter_map(|default| match default {
            Ok(default) => Some(default),
            Err(error) => {
                (self.tell)(Notice::failed("a default version is ignored", &error));
                None
            }
        })
    }

    fn choose_given(&self, spec: &Spec, requirements: &[Requirement]) -> Result<Choice> {
        match spec {
            Spec::System => self.system(),
            Spec::OwnBuild(path) => Ok(Choice::Other(self.own_build(path))),
            _ => Ok(self.look_up(self.want_given(spec, requirements)?)),
        }
    }

    fn own_build(&self, path: &Path) -> Binary {
        Binary::found(self.flavor, path.to_owned(), Nature::of(path), &self.handoff)
    }

    fn want_given(&self, spec: &Spec, requirements: &[Requirement]) -> Result<Want> {
        Ok(match spec {
            Spec::Exact(version) => Want::Exact(version.clone()),
            Spec::Range(constraints, text) => {
                ensure!(constraints.floor().is_some(), "no version can satisfy that; loosen it");
                Want::newest(Filter { constraints: constraints.clone(), pattern: None, written: vec![text.clone()] })
            }
            Spec::Matching(pattern) => {
                let written = vec![format!("latest:{}", pattern.text)];
                Want::Newest(Filter { pattern: Some(pattern.clone()), written, ..Filter::default() })
            }
            Spec::LatestAllowed => Want::newest(filter(requirements)),
            Spec::MinRequired => {
                let dir = ui::path(&self.ctx.dir);
                ensure!(!requirements.is_empty(), "{dir} has no valid required_version; add one, or name a version");
                Want::Oldest(filter(requirements))
            }
            Spec::System => bail!("`system` is the next {} on PATH, not a release", self.flavor.command()),
            Spec::OwnBuild(path) => bail!("{} is a build of your own, not a release", ui::path(path)),
        })
    }

    pub fn look_up(&self, want: Want) -> Choice {
        let installed = match &want {
            Want::Exact(version) => self.store.find(version),
            Want::Newest(_) => self.store.newest(|version| want.admits(version)),
            Want::Oldest(filter) => (filter.constraints.floor().and_then(|floor| self.store.find(&floor)))
                .or_else(|| self.store.find(&want.pick(&self.store.known_releases())?)),
        };
        installed.map_or(Choice::Missing(want), Choice::Installed)
    }

    fn system(&self) -> Result<Choice> {
        let missing = || format!("there is no other {} on PATH; install one, or name a version", self.flavor.command());
        self.on_path().next().map(Choice::Other).with_context(missing)
    }

    fn on_path(&self) -> impl Iterator<Item = Binary> {
        search::candidates(self.ctx, self.flavor, &self.handoff)
    }

    /// Steps over a manager that has no version to offer here.
    fn next_with_version(&self) -> Option<(Binary, Version)> {
        self.on_path().find_map(|binary| self.version_of(&binary).map(|version| (binary, version)))
    }

    fn requirements_for(&self, spec: &Spec) -> Result<Vec<Requirement>> {
        if matches!(spec, Spec::LatestAllowed | Spec::MinRequired) { self.requirements() } else { Ok(Vec::new()) }
    }

    /// Constraints that some version can satisfy.
    fn requirements(&self) -> Result<Vec<Requirement>> {
        let is_satisfiable = |requirements: &[Requirement]| filter(requirements).constraints.floor().is_some();
        let cache = if self.may_write { Cache::Update } else { Cache::ReadOnly };
        let mut requirements = modules::requirements(self.ctx, self.flavor, cache);
        requirements.retain(|requirement| self.counts_downloads || !requirement.is_downloaded);
        if self.flavor == Flavor::Tofu {
            let released = filter(&requirements).constraints.and(&Constraints::at_least(&FIRST_OPENTOFU));
            if self.waives || released.floor().is_none() {
                requirements = requirements.into_iter().map(Requirement::waived).collect();
            }
        }
        if is_satisfiable(&requirements) {
            return Ok(requirements);
        }
        let lines: String = requirements.iter().map(|requirement| format!("\n{requirement}")).collect();
        let conflict = format!("no {} version satisfies every required_version:{lines}", self.flavor.product());
        requirements.retain(|requirement| !requirement.is_downloaded);
        ensure!(is_satisfiable(&requirements), "{conflict}\nchange one of them, so that they overlap");
        // Refusing here would also refuse the `init` that replaces the outdated module.
        (self.tell)(self.blame_downloads(conflict));
        Ok(requirements)
    }

    pub(super) fn blame_downloads(&self, problem: impl fmt::Display) -> Notice {
        let fix = advice::terraform(self.ctx, self.flavor, "init -upgrade");
        Notice::warning(problem).with_remedy(format_args!("if a downloaded module is out of date, run: {fix}"))
    }
}

fn filter(requirements: &[Requirement]) -> Filter {
    let mut written: Vec<String> = requirements.iter().map(Requirement::condition).collect();
    written.sort();
    written.dedup();
    let constraints = requirements.iter().fold(Constraints::default(), |all, one| all.and(&one.constraints));
    Filter { constraints, pattern: None, written }
}

/// What is left of a default once the constraints apply.
fn narrow(want: Want, allowed: &Filter) -> Option<Want> {
    match want {
        Want::Exact(version) => allowed.constraints.allows(&version).then_some(Want::Exact(version)),
        Want::Oldest(_) => Some(want),
        Want::Newest(mut filter) => {
            filter.constraints = filter.constraints.and(&allowed.constraints);
            filter
                .written
                .extend(allowed.written.iter().filter(|it| !filter.written.contains(it)).cloned().collect::<Vec<_>>());
            filter.constraints.floor().map(|_| Want::newest(filter))
        }
    }
}

impl Resolution {
    /// The reason in words, with the constraints that took part.
    pub fn why(&self) -> String {
        let Some((first, others)) = self.requirements.split_first() else {
            return self.reason.to_string();
        };
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("{}, given {} {first}{more}", self.reason, first.name())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pinned(Pin { spec: Spec::Exact(_), source, .. }) => write!(f, "set by {source}"),
            Self::Pinned(Pin { text, source, .. }) => write!(f, "set to \"{}\" by {source}", ui::inline(text)),
            Self::Default(pin) => write!(f, "the default in {}", pin.source),
            Self::NextOnPath => f.write_str("the next on PATH"),
            Self::NewestInstalled => f.write_str("the newest installed"),
            Self::NewestRelease => f.write_str("the newest stable release"),
        }
    }
}
