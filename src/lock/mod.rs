//! State locks: who holds one, whether that run is dead, and how to clear it.

mod azure;
pub mod breaking;
mod evidence;
mod judge;
mod local;
mod observer;
mod sighting;

use anyhow::Result;
use serde::Serialize;

pub use observer::LockWatch;

use crate::context::Context;
use crate::driver::{BackendAccess, Binary, helper_limit};
use crate::process::helper;
use crate::project::{Backend, Place, StateRef, advice};
use crate::terraform::lock_info::{self, LockError, LockInfo};
use crate::ui;

/// The lock of one state.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
}

#[derive(Clone, Debug, Serialize)]
pub struct LockStatus {
    pub state: LockState,
    pub holder: Option<Holder>,
    pub evidence: Vec<String>,
    pub fix: Option<String>,
    #[serde(skip)]
    pub is_bare_lease: bool,
    /// A live run on this machine holds it, or may.
    #[serde(skip)]
    pub is_held_here: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LockState {
    Free,
    Held,
    Stale,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub info: LockInfo,
    /// Set when a live process on this machine holds the lock, or may.
    pub pid: Option<u32>,
}

impl Lock<'_> {
    /// On a remote backend this takes the lock for a moment, if it is free.
    pub fn status(&self) -> LockStatus {
        let found = match &self.state.place {
            Place::File(path) => local::status(self, path),
            Place::Remote(backend) => self.probe(backend),
        };
        found.unwrap_or_else(|error| LockStatus::without_holder(LockState::Unknown, format!("{error:#}")))
    }

    /// Who holds a remote lock, by Terraform's error and by what is known here.
    fn explain(&self, backend: &Backend, error: LockError) -> LockStatus {
        let mut finding = judge::judge(&evidence::gather(self, backend, error));
        let is_of_an_apply = || self.journal().dead_runs().iter().any(|open| open.run.command == "apply");
        if finding.state == LockState::Stale && is_of_an_apply() {
            let adopt = self.state.tfshim(self.ctx, "recover --adopt");
            finding.evidence.push(format!("to clear it and adopt what the dead apply did not save, run: {adopt}"));
        }
        finding
    }

    fn probe(&self, backend: &Backend) -> Result<LockStatus> {
        let free = |evidence: &str| LockStatus::without_holder(LockState::Free, evidence.to_owned());
        if backend.is_hosted() {
            anyhow::bail!(
                "the service behind the {} backend manages this lock; look at the workspace there",
                backend.kind
            );
        }
        if !backend.locks(&self.ctx.env) {
            return Ok(free("this backend is not configured to lock"));
        }
        let found = BackendAccess::attempt(self.ctx, self.binary, backend, |access| {
            match access.has_workspace(&self.state.workspace)? {
                Some(true) => {}
                Some(false) => return Ok(Some(free("this workspace does not exist"))),
                None => return Ok(None),
            }
            ui::debug(|| format!("probing the lock of {}", self.state.label));
            let mut command = access.command(&self.state.workspace, &lock_info::PROBE);
            let result = helper::run_uninterruptible(&mut command, helper_limit(self.ctx))?;
            let output = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
            Ok(match LockError::parse(&output) {
                Some(error) => Some(self.explain(backend, error)),
                None => (result.status.success() || lock_info::probe_got_through(&output))
                    .then(|| free("the lock was taken and released just now")),
            })
        })?;
        Ok(found.unwrap_or_else(|| LockStatus {
            fix: Some(format!("to see why, run: {}", advice::terraform(self.ctx, self.binary.flavor, "state list"))),
            ..LockStatus::without_holder(LockState::Unknown, "the backend could not be asked".to_owned())
        }))
    }
}

impl LockStatus {
    fn without_holder(state: LockState, evidence: String) -> Self {
        Self { state, holder: None, evidence: vec![evidence], fix: None, is_bare_lease: false, is_held_here: false }
    }

    pub fn is_locked(&self) -> bool {
        matches!(self.state, LockState::Held | LockState::Stale)
    }

    pub fn headline(&self, state: &StateRef) -> String {
        let (label, holder) = (&state.name, self.holder.clone().unwrap_or_default());
        match self.state {
            LockState::Free => format!("the lock on {label} is free"),
            LockState::Unknown => format!("whether {label} is locked is unknown"),
            LockState::Held => format!("the lock on {label} is held by {}", holder.describe()),
            LockState::Stale => format!("the lock on {label} is stale, left by {}", holder.describe()),
        }
    }

    /// The headline, the evidence and the next step, a line each.
    pub fn describe(&self, state: &StateRef) -> String {
        let details = self.evidence.iter().chain(&self.fix).map(|line| ui::inline(line).into_owned());
        std::iter::once(self.headline(state)).chain(details).collect::<Vec<_>>().join("\n")
    }
}

impl Holder {
    fn describe(&self) -> String {
        let details = [
            self.pid.map(|pid| format!("pid {pid}")),
            self.info.action(),
            self.info.created.map(|time| format!("since {}, {}", ui::local_time(time), ui::ago(time))),
            self.info.id.as_ref().map(|id| format!("ID {id}")),
        ];
        let details: Vec<String> = details.into_iter().flatten().collect();
        let who = self.info.who.as_deref().unwrap_or("an unknown holder");
        let text = if details.is_empty() { who.to_owned() } else { format!("{who} ({})", details.join(", ")) };
        ui::inline(&text).into_owned()
    }
}
