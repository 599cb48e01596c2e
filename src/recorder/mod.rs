//! The flight recorder: notes each step of an apply as it happens, and keeps what the state does not show.
//!
//! ```text
//! records/v1/STATE/RUN.steps.jsonl  the steps of one apply, while it runs or after it was killed
//! records/v1/STATE/unsettled.jsonl  what is left of earlier ones
//! ```
//!
//! These files hold IDs, which can be secrets, so an entry goes as soon as the state has it.

mod import_check;
pub mod imports;
mod observer;
mod open_steps;
mod record;
mod saves;
pub mod scribe;
mod steps;
mod tally;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use import_check::ImportCheck;
pub use observer::Recorder;

use crate::adopt::{Adoption, Losses};
use crate::context::Context;
use crate::fs;
use crate::ledger::{Changes, Journal, StateId};
use crate::paths::Paths;
use crate::project::StateRef;
use crate::run::{Gap, GapCause, Transcript, Unsaved, effects};
use crate::terraform::state::Summary;
use tally::{RecordEntry, Tally};

const UNSETTLED: &str = "unsettled.jsonl";
const LINEAGE: &str = "lineage.json";
/// A killed run's scribe needs only a moment, unless Terraform has survived and is shutting down.
const SCRIBE_PATIENCE: Duration = Duration::from_secs(2);

/// The records of one state.
pub struct Records {
    dir: PathBuf,
    journal: Journal,
}

/// What was left when the records were last compared with the state. It starts nothing and writes nothing.
pub fn unsaved(ctx: &Context, state: &StateRef) -> Unsaved {
    // A record that cannot be read is reported by the run's recorder.
    Records::of(ctx, state).compare(None).unwrap_or_default()
}

impl Records {
    /// Two states can share an address; see `ledger::Lineages`. While its records are the other one's, this state
    /// has a directory of its own.
    pub fn of(ctx: &Context, state: &StateRef) -> Self {
        let (shared, lineages) = (Self::at(ctx, &state.id), state.journal(ctx).lineages());
        let Some(fingerprint) = &state.fingerprint else { return shared };
        let (own, others): (Vec<Self>, Vec<Self>) = shared.set_aside().partition(|it| it.dir.ends_with(fingerprint));
        // Credentials change, and then only the lineage leads to the directory.
        let by_lineage = others.into_iter().filter(|it| it.lineage().is_some_and(|lineage| lineages.is_own(&lineage)));
        let is_taken = !shared.is_empty() && shared.lineage().is_some_and(|lineage| lineages.is_foreign(&lineage));
        match own.into_iter().chain(by_lineage).next() {
            Some(own) => own,
            None if is_taken => Self { dir: shared.dir.join(fingerprint), ..shared },
            None => shared,
        }
    }

    /// Whether there are records at this state's address, and only reading it can tell whose they are.
    pub fn need_lineage(ctx: &Context, state: &StateRef) -> bool {
        let shared = Self::at(ctx, &state.id);
        (!shared.is_empty() || shared.set_aside().next().is_some()) && !state.journal(ctx).lineages().is_any_known()
    }

    /// Whether these were made on a state that the present credentials are not known to reach.
    pub fn may_be_foreign(&self, ctx: &Context, state: &StateRef) -> bool {
        self.lineage().is_some_and(|lineage| !state.journal(ctx).lineages().is_own(&lineage))
    }

    /// Gives the log what killed runs did, on any state at this address.
    pub fn settle_all(ctx: &Context, state: &StateId) -> Result<()> {
        let shared = Self::at(ctx, state);
        shared.set_aside().try_for_each(|records| records.settle(None))?;
        shared.settle(None)
    }

    /// The states that may have a record, by the names of their files alone.
    pub fn states_with_any(paths: &Paths) -> BTreeSet<StateId> {
        let entries = |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten();
        let has_any =
            |dir: &PathBuf| entries(dir).any(|file| file.file_name() != "lock" && file.file_name() != LINEAGE);
        entries(&paths.store("records"))
            .map(|dir| dir.path())
            .filter(has_any)
            .map(|dir| StateId::of_dir(&dir))
            .collect()
    }

    /// Whether something was left when the records of any state at this address were last compared, or cannot be read.
    pub fn any_is_unsettled(ctx: &Context, state: &StateId) -> bool {
        let shared = Self::at(ctx, state);
        let is_unsettled = |records: &Self| !records.compare(None).is_ok_and(|unsaved| unsaved.is_empty());
        is_unsettled(&shared) || shared.set_aside().any(|records| is_unsettled(&records))
    }

    fn at(ctx: &Context, state: &StateId) -> Self {
        let records = Self { dir: ctx.paths.store("records").join(state), journal: ctx.ledger.journal(state, None) };
        let files: Vec<PathBuf> = records.set_aside().flat_map(|it| it.files()).chain(records.files()).collect();
        let started = Instant::now();
        while files.iter().any(|path| record::is_ending(path, &records.journal)) && started.elapsed() < SCRIBE_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        records
    }

    fn set_aside(&self) -> impl Iterator<Item = Self> {
        let dirs = fs::list(&self.dir).into_iter().filter(|path| path.is_dir());
        dirs.map(|dir| Self { dir, journal: self.journal.clone() }).filter(|records| !records.is_empty())
    }

    /// Of the state that the first record was made on. `None` if that had none, or was not read.
    fn lineage(&self) -> Option<String> {
        fs::read_json(&self.dir.join(LINEAGE)).ok()??
    }

    fn note_lineage(&self, lineage: Option<&str>) -> Result<()> {
        if !self.is_empty() || self.lineage().as_deref() == lineage {
            return Ok(());
        }
        // A lineage that a power cut loses is only unknown.
        fs::write_json_unsynced(&self.dir.join(LINEAGE), &lineage)
    }

    pub fn is_empty(&self) -> bool {
        self.files().is_empty()
    }

    /// Whether an apply is under way. Its steps count for nothing until it is over.
    pub fn has_live_run(&self) -> bool {
        self.files().iter().any(|path| record::is_live(path))
    }

    /// What the state does not show; with no state, what it did not show the last time.
    pub fn compare(&self, state: Option<&Summary>) -> Result<Unsaved> {
        Ok(self.tally(state)?.unsaved())
    }

    /// The same, with what an adoption needs to know.
    pub fn losses(&self, state: &Summary) -> Result<Losses> {
        Ok(self.tally(Some(state))?.losses(state))
    }

    fn tally(&self, state: Option<&Summary>) -> Result<Tally> {
        let mut tally = Tally::default();
        for path in self.files() {
            // Asked first: a run that ends between the two questions must not fall through both.
            let is_ending = record::is_ending(&path, &self.journal);
            let gap = Gap { run: Some(record::run_of(&path).to_owned()), cause: GapCause::StillStopping };
            tally.extend(
                record::read(&path)?.unwrap_or_else(|| Vec::from_iter(is_ending.then_some(RecordEntry::Unknown(gap)))),
            );
        }
        if let Some(state) = state {
            tally.settle(state);
        }
        Ok(tally)
    }

    /// Drops for good what the state shows, and gives the log what killed runs did.
    pub fn settle(&self, state: Option<&Summary>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.rewrite(None, |tally| {
            if let Some(state) = state {
                tally.settle(state);
            }
        })
    }

    pub fn forget(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.rewrite(None, |tally| *tally = Tally::default()) }
    }

    /// As `settle`, for a state that tfshim itself has just written.
    pub fn note_write(&self, written: &Summary) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.note_restore(written, written) }
    }

    /// A restore that follows a failure may go back past steps that were saved, and so have left the records.
    pub fn note_restore(&self, replaced: &Summary, restored: &Summary) -> Result<()> {
        self.rewrite(None, |tally| {
            tally.note_dropped(replaced, restored);
            tally.note_arrivals(arrivals(replaced, restored));
            tally.add(RecordEntry::Serial { expected: Some(restored.serial) });
            tally.settle(restored);
        })
    }

    pub fn note_adoption(&self, adoption: &Adoption) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.rewrite(None, |tally| tally.note_adoption(adoption)) }
    }

    /// Makes one file of the records whose runs are over. `own` is this run's, whose steps `change` adds.
    fn rewrite(&self, own: Option<&Path>, change: impl FnOnce(&mut Tally)) -> Result<()> {
        let _lock = fs::Lock::wait(&self.dir.join("lock"), crate::process::check_interrupt)?;
        let (mut tally, mut spent) = (Tally::default(), Vec::from_iter(own.map(Path::to_owned)));
        let (unsettled, mut kept) = (self.dir.join(UNSETTLED), Vec::new());
        for path in self.files().into_iter().filter(|path| Some(path.as_path()) != own) {
            let Some(entries) = record::read(&path)? else { continue };
            if path == unsettled {
                kept.clone_from(&entries);
            } else {
                self.journal.amend(record::run_of(&path), &changes(&entries));
                spent.push(path);
            }
            tally.extend(entries);
        }
        change(&mut tally);
        let left = tally.entries();
        if left.is_empty() {
            fs::remove(&unsettled)?;
        } else if left != kept {
            fs::write_private(&unsettled, &left.iter().map(record::to_line).collect::<Result<Vec<_>>>()?.concat())?;
        }
        fs::sweep_staged(&self.dir, Duration::from_secs(60));
        spent.iter().try_for_each(|path| fs::remove(path))
    }

    /// Oldest first.
    fn files(&self) -> Vec<PathBuf> {
        let mut files = fs::list(&self.dir);
        files.retain(|path| fs::file_name(path).ends_with(".jsonl"));
        files.sort_by_key(|path| fs::file_name(path) != UNSETTLED);
        files
    }
}

/// The address and ID of each instance that only the later state has.
fn arrivals<'a>(earlier: &'a Summary, later: &'a Summary) -> impl Iterator<Item = (&'a str, &'a str)> {
    later
        .missing_from(earlier)
        .filter_map(|address| Some((address.as_str(), later.instances.get(address)?.id.as_deref()?)))
}

/// What a killed run did, by its record.
fn changes(entries: &[RecordEntry]) -> Changes {
    let mut transcript = Transcript::default();
    for entry in entries {
        match entry {
            RecordEntry::Creating { address, over: Some(_), .. } => {
                drop(transcript.refreshed.insert(address.clone(), None))
            }
            RecordEntry::Created { address, .. } => drop(transcript.done.created.insert(address.clone())),
            RecordEntry::Destroyed { address, .. } => drop(transcript.done.destroyed.insert(address.clone())),
            _ => {}
        }
    }
    effects::changes(&transcript, None)
}
