//! `errored.tfstate`: the only copy of a state that Terraform could not save. The next failure
//! overwrites it, and Terraform never mentions it again.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{History, Keeper, Phase, hash_of};
use crate::context::Context;
use crate::terraform::StateRef;
use crate::terraform::state::{Content, ERRORED_FILE};
use crate::{fs, ui};

#[derive(PartialEq, Eq)]
pub struct Errored {
    pub path: PathBuf,
    sha256: String,
}

impl Errored {
    /// `None` once the file is deleted, or its content has been pushed or restored.
    pub fn find(ctx: &Context) -> Option<Self> {
        let path = ctx.dir.join(ERRORED_FILE);
        let file = path.is_file().then(|| File::open(&path).ok())??;
        let sha256 = hex::encode(fs::sha256_of(file).ok()?);
        let is_settled = History::all(&ctx.paths).iter().any(|history| history.has_mark(&mark(&sha256)));
        (!is_settled).then_some(Self { path, sha256 })
    }

    /// Archives a file that this run has just left, unless that is not allowed, and points it out.
    pub fn report_new(&self, keeper: &Keeper) {
        let (kept, fix) = match self.archive(keeper) {
            Some(id) => {
                (format!(" (archived as {id})"), keeper.state.tfshim(keeper.ctx, &format!("backup restore {id}")))
            }
            None => (String::new(), keeper.binary.flavor.advice(keeper.ctx, &format!("state push {ERRORED_FILE}"))),
        };
        ui::note(format_args!(
            "{} holds changes that could not be saved to the state{kept}; a plan made without them is wrong\n\
             delete the file if they are dealt with, or save them with: {fix}",
            ui::path(&self.path)
        ));
    }

    /// The same for one that was lying there, which may be of another workspace or backend.
    pub fn report_found(&self, keeper: &Keeper) {
        let (ctx, own) = (keeper.ctx, keeper.history());
        let lineage = own.ids().last().and_then(|id| own.describe(id, &ctx.config).lineage);
        let differs = |ours| {
            Content::of_file(&self.path).is_ok_and(|file| file.summary().is_some_and(|file| file.lineage != ours))
        };
        let id = match History::all(&ctx.paths).iter().find_map(|history| self.archived_in(history)) {
            _ if self.archived_in(&own).is_some() => return self.report_new(keeper),
            Some(id) => Some(id),
            None if lineage.is_some_and(differs) => {
                let itself = StateRef::file(&self.path, &keeper.state.workspace);
                keeper.objection().is_none().then(|| self.archive(&Keeper { state: &itself, ..*keeper })).flatten()
            }
            None => return self.report_new(keeper),
        };
        ui::note(format_args!(
            "{} holds changes that could not be saved to another state than this one{}; \
             push it in its own workspace, or delete it",
            ui::path(&self.path),
            id.map(|id| format!(" (archived as {id})")).unwrap_or_default()
        ));
    }

    pub fn is_at(&self, path: &Path) -> bool {
        fs::resolve(path) == fs::resolve(&self.path)
    }

    pub fn is_snapshot(&self, id: &str) -> bool {
        self.sha256.starts_with(hash_of(id))
    }

    pub fn settle(&self, history: &History) -> Result<()> {
        history.mark(&mark(&self.sha256))
    }

    fn archived_in(&self, history: &History) -> Option<String> {
        history.ids().into_iter().find(|id| self.is_snapshot(id))
    }

    fn archive(&self, keeper: &Keeper) -> Option<String> {
        let store = || -> Result<Option<String>> {
            let taken = keeper.store(Some(keeper.capture(&mut fs_err::File::open(&self.path)?)?), Phase::Errored);
            taken.stored.map(|()| taken.seen.id)
        };
        self.archived_in(&keeper.history()).or_else(|| {
            let is_allowed = keeper.ctx.config.backups.enabled && keeper.objection().is_none();
            ui::tolerate(&format!("{ERRORED_FILE} was not archived"), is_allowed.then(store)?)?
        })
    }
}

fn mark(sha256: &str) -> String {
    format!("settled-{sha256}")
}
