//! `errored.tfstate`: the only copy of a state that Terraform could not save. The next failure
//! overwrites it, and Terraform never mentions it again.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{History, Phase, StateBackup};
use crate::context::Context;
use crate::ledger::SnapshotId;
use crate::project::{StateRef, advice};
use crate::run::{Notice, Notices};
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
    pub fn report_new(&self, backup: &StateBackup, notices: &mut Notices) {
        if !self.is_whole() {
            let (problem, fix) = self.damage(backup.ctx, backup.state);
            return notices.push(Notice::warning(problem).with_remedy(format_args!(
                "The file is of no use; delete it. To adopt what the state lacks, run: {fix}"
            )));
        }
        let (kept, fix) = match self.archive(backup, notices) {
            Some(id) => {
                (format!(" (archived as {id})"), backup.state.tfshim(backup.ctx, &format!("backup restore {id}")))
            }
            None => (
                String::new(),
                advice::terraform(backup.ctx, backup.binary.flavor, &format!("state push {ERRORED_FILE}")),
            ),
        };
        notices.push(Notice::note(format!(
            "{} holds changes that could not be saved to the state{kept}\na plan made without them is wrong\n\
             delete the file if they are dealt with, or save them with: {fix}",
            ui::path(&self.path)
        )));
    }

    /// As `report_new`, for a file that was there before this run. It may belong to another workspace or backend.
    pub fn report_found(&self, backup: &StateBackup, notices: &mut Notices) {
        let (ctx, own) = (backup.ctx, backup.history());
        let lineage = own.ids().last().and_then(|id| own.describe(id, &ctx.config).lineage);
        let differs = |ours| {
            Content::of_file(&self.path).is_ok_and(|file| file.summary().is_some_and(|file| file.lineage != ours))
        };
        let id = match History::all(&ctx.paths).iter().find_map(|history| self.archived_in(history)) {
            _ if self.archived_in(&own).is_some() => return self.report_new(backup, notices),
            Some(id) => Some(id),
            None if lineage.is_some_and(differs) => {
                let itself = StateRef::file(&self.path, &backup.state.workspace);
                backup
                    .why_no_copy()
                    .is_none()
                    .then(|| self.archive(&StateBackup { state: &itself, ..*backup }, notices))
                    .flatten()
            }
            None => return self.report_new(backup, notices),
        };
        notices.push(Notice::note(format!(
            "{} holds changes that could not be saved to another state than this one{}\n\
             push it in its own workspace, or delete it",
            ui::path(&self.path),
            id.map(|id| format!(" (archived as {id})")).unwrap_or_default()
        )));
    }

    /// On a full disk Terraform leaves the file empty or torn.
    pub fn is_whole(&self) -> bool {
        !Content::of_file(&self.path).is_ok_and(|content| content.summary().is_none())
    }

    /// What is wrong with a file that is not whole, and the command to go on with.
    pub fn damage(&self, ctx: &Context, state: &StateRef) -> (String, String) {
        let flaw =
            if self.path.metadata().is_ok_and(|file| file.len() == 0) { "is empty" } else { "is not a whole state" };
        let problem =
            format!("{} {flaw}, so the changes that Terraform could not save are not in it", ui::path(&self.path));
        (problem, state.tfshim(ctx, "recover --adopt"))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        fs::resolve(path) == fs::resolve(&self.path)
    }

    pub fn is_snapshot(&self, id: &SnapshotId) -> bool {
        id.holds(&self.sha256)
    }

    pub fn settle(&self, history: &History) -> Result<()> {
        history.mark(&mark(&self.sha256))
    }

    fn archived_in(&self, history: &History) -> Option<SnapshotId> {
        history.ids().into_iter().find(|id| self.is_snapshot(id))
    }

    fn archive(&self, backup: &StateBackup, notices: &mut Notices) -> Option<SnapshotId> {
        if let Some(id) = self.archived_in(&backup.history()) {
            return Some(id);
        }
        if !backup.ctx.config.backups.enabled || backup.why_no_copy().is_some() {
            return None;
        }
        let file = fs_err::File::open(&self.path).map_err(Into::into);
        let stored = file.and_then(|mut file| backup.keep(&mut file, Phase::Errored, notices));
        notices.tolerate(&format!("{ERRORED_FILE} was not archived"), stored)?
    }
}

fn mark(sha256: &str) -> String {
    format!("settled-{sha256}")
}
