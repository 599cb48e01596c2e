//! `errored.tfstate`: the only copy of a state that Terraform could not save. The next failure
//! overwrites it, and Terraform never mentions it again.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{History, Keeper, Phase, hash_of};
use crate::context::Context;
use crate::terraform::state::ERRORED_FILE;
use crate::{fs, ui};

#[derive(PartialEq, Eq)]
pub struct Errored {
    pub path: PathBuf,
    sha256: String,
}

impl Errored {
    /// `None` once the file is deleted, or its content has been pushed or restored.
    pub fn find(ctx: &Context, history: &History) -> Option<Self> {
        let path = ctx.dir.join(ERRORED_FILE);
        let file = path.is_file().then(|| File::open(&path).ok())??;
        let sha256 = hex::encode(fs::sha256_of(file).ok()?);
        (!history.has_mark(&mark(&sha256))).then_some(Self { path, sha256 })
    }

    /// Archives it, unless that is done or not allowed, and points it out.
    pub fn report(&self, keeper: &Keeper) {
        let archive = ui::tolerate(&format!("{ERRORED_FILE} was not archived"), self.archive(keeper)).flatten();
        let (kept, fix) = match archive {
            Some(id) => (format!(" (archived as {id})"), keeper.ctx.tfshim(&format!("backup restore {id}"))),
            None => (String::new(), keeper.binary.flavor.advice(keeper.ctx, &format!("state push {ERRORED_FILE}"))),
        };
        ui::note(format_args!(
            "{} holds changes that could not be saved to the state{kept}; a plan made without them is wrong\n\
             delete the file if they are dealt with, or save them with: {fix}",
            ui::path(&self.path)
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

    fn archive(&self, keeper: &Keeper) -> Result<Option<String>> {
        if let Some(id) = keeper.history().ids().into_iter().find(|id| self.is_snapshot(id)) {
            return Ok(Some(id));
        }
        if !keeper.ctx.config.backups.enabled || keeper.objection().is_some() {
            return Ok(None);
        }
        let taken = keeper.store(Some(keeper.capture(&mut fs_err::File::open(&self.path)?)?), Phase::Errored);
        taken.stored.map(|()| taken.seen.id)
    }
}

fn mark(sha256: &str) -> String {
    format!("settled-{sha256}")
}
