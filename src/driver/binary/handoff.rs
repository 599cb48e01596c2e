//! The loop guard.
//!
//! A wrapper on PATH may hand a call straight back to us, so it is started with a note in
//! `TFSHIM_HANDOFF` that says which call this is and which wrappers have had it. If the wrapper
//! runs Terraform instead, a provisioner inherits that note too, and its own call to `terraform`
//! is a new one. The call is the same (a bounce) when no real Terraform stands between the note's
//! writer and us, and it is still the same process, or still has the same directory and arguments.
//! A real binary is started without the note.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::Nature;
use crate::context::Context;
use crate::fs;
use crate::process::identity::Process;

const VARIABLE: &str = "TFSHIM_HANDOFF";
/// Ends a loop through a wrapper that rewrites its arguments beyond recognition.
const HOP_LIMIT: u32 = 6;
const ARGS_COMPARED: usize = 16;

/// Other builds of tfshim read this, so fields can be added but not changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Note {
    pid: u32,
    /// Digests, because an argument may be a secret.
    dir: String,
    args: Vec<String>,
    is_helper: bool,
    hops: u32,
    /// Each wrapper's device and inode.
    tried: Vec<(u64, u64)>,
}

#[derive(Clone, Debug)]
pub struct Handoff {
    dir: PathBuf,
    has_variable: bool,
    hops: u32,
    bounced: Option<Note>,
}

impl Handoff {
    pub fn inherited(ctx: &Context) -> Self {
        let note = ctx.env.text(VARIABLE).and_then(|text| serde_json::from_str::<Note>(text).ok());
        let note = note.filter(|note| !is_under_terraform(note.pid));
        Self {
            dir: ctx.dir.clone(),
            has_variable: ctx.env.get(VARIABLE).is_some(),
            hops: note.as_ref().map_or(0, |note| note.hops),
            bounced: note.filter(|note| note.is_for_this_call(&ctx.dir)),
        }
    }

    pub fn has_come_back(&self) -> bool {
        self.bounced.is_some()
    }

    pub fn has_tried(&self, wrapper: &Path) -> bool {
        self.bounced.as_ref().is_some_and(|note| identity(wrapper).is_some_and(|id| note.tried.contains(&id)))
    }

    /// One of our own helper calls has come back.
    pub fn is_for_helper(&self) -> bool {
        self.bounced.as_ref().is_some_and(|note| note.is_helper)
    }

    /// `args` is `None` for a helper call.
    pub(super) fn mark(&self, command: &mut Command, wrapper: Option<&Path>, args: Option<&[OsString]>) {
        let Some(wrapper) = wrapper else {
            if self.has_variable {
                command.env_remove(VARIABLE);
            }
            return;
        };
        let note = Note {
            pid: std::process::id(),
            dir: digest(self.dir.as_os_str()),
            args: args.unwrap_or_default().iter().take(ARGS_COMPARED).map(|arg| digest(arg)).collect(),
            is_helper: args.is_none() || self.is_for_helper(),
            hops: self.hops.saturating_add(1),
            tried: self.bounced.iter().flat_map(|note| note.tried.clone()).chain(identity(wrapper)).collect(),
        };
        command.env(VARIABLE, serde_json::to_string(&note).unwrap_or_default());
    }
}

impl Note {
    fn is_for_this_call(&self, dir: &Path) -> bool {
        let is_same_process = self.pid == std::process::id();
        let mut args = std::env::args_os().skip(1).map(|arg| digest(&arg));
        let has_same_args = self.args.iter().all(|wanted| args.any(|arg| arg == *wanted));
        let is_alike = self.dir == digest(dir.as_os_str()) && has_same_args;
        is_same_process || self.is_helper || is_alike || self.hops >= HOP_LIMIT
    }
}

/// Whether one of our callers, up to and including `origin`, is a real Terraform.
fn is_under_terraform(origin: u32) -> bool {
    if origin == std::process::id() {
        return false;
    }
    for caller in Process::callers() {
        if caller.executable().is_some_and(|program| Nature::of(&program) == Nature::Real) {
            return true;
        }
        if caller.id.pid == origin {
            break;
        }
    }
    false
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn digest(text: &OsStr) -> String {
    fs::sha256_hex(text.as_encoded_bytes())[..6].to_owned()
}
