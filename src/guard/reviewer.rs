//! Gathers what a review needs to know of one state, and keeps the last findings for `tfshim guard show`.

use std::path::Path;

use super::inventory;
use super::review::{self, Finding, Knowledge, Subject};
use super::var_files::VarFiles;
use super::versions::Versions;
use super::wording::Wording;
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::{Journal, Note};
use crate::project::StateRef;
use crate::terraform::plan::{self, Plan};
use crate::terraform::state::Content;

pub struct Reviewer<'a> {
    ctx: &'a Context,
    binary: &'a Binary,
    state: &'a StateRef,
    pub known: Knowledge,
}

impl<'a> Reviewer<'a> {
    /// `content` is the state as it is now, if that has been read. Nothing is started.
    pub fn gather(
        ctx: &'a Context,
        binary: &'a Binary,
        state: &'a StateRef,
        content: Option<&Content>,
        versions: &Versions,
        var_files: &VarFiles,
    ) -> Self {
        let inventory = inventory::load(ctx, state);
        let summary = content.and_then(Content::summary);
        let has_resources = summary.map_or(inventory.expects_any(), |summary| !summary.instances.is_empty());
        let known = Knowledge {
            wrong_var_files: var_files.mismatch(ctx, state, has_resources),
            upgrade: versions.upgrade(&state.journal(ctx), state.path().and(summary)),
            unsaved: crate::recorder::unsaved(ctx, state),
            inventory,
        };
        Self { ctx, binary, state, known }
    }

    /// A saved plan is judged by the state inside it where the real one has not been read.
    pub fn review_saved(&self, path: &Path, subject: Subject) -> Vec<Finding> {
        let inside = || plan::prior_state(fs_err::File::open(path).ok()?).ok().map(Content::Whole);
        let inside = if subject.state.is_none() && self.known.inventory.expects_any() { inside() } else { None };
        review::review(Subject { state: subject.state.or(inside.as_ref()), ..subject }, &self.known)
    }

    pub fn wording(&self) -> Wording<'_> {
        let Self { ctx, binary, state, .. } = *self;
        Wording { ctx, binary, state, unsaved: &self.known.unsaved, is_in_full: false }
    }
}

impl<'a> Subject<'a> {
    /// For a plan whose output has not been seen.
    pub fn unseen(plan: &'a Plan, state: Option<&'a Content>) -> Self {
        Self { plan, refreshed: None, refreshes_all: false, state, replacing: &[] }
    }
}

pub fn review_note(findings: &[Finding]) -> Note {
    Note::Review(serde_json::to_value(findings).unwrap_or_default())
}

pub fn last_findings(journal: &Journal) -> Vec<Finding> {
    journal.review().unwrap_or_default()
}
