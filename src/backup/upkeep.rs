//! Encrypts the clear snapshots of earlier releases on a thread, while Terraform runs. What is not done when the
//! run ends is left to the next one.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::encrypt::{self, KEYCHAIN_GRACE, KeyUnavailable, MayGoOn};
use super::{Encryption, History, default_key};
use crate::config::trust;
use crate::context::Context;
use crate::paths::Paths;
use crate::run::Notices;
use crate::{fs, ui};

/// How long the work may go on after Terraform has ended, and then how long it has to clear up.
const OVERTIME: Duration = Duration::from_millis(600);
const WIND_DOWN: Duration = Duration::from_millis(150);

/// With less room than this, a second copy could take what Terraform needs to save its state.
const SPARE_ROOM: u64 = 64 * fs::MIB;

pub struct Upkeep<'a> {
    ctx: &'a Context,
    must_stop: Arc<AtomicBool>,
    outcome: Option<mpsc::Receiver<Result<()>>>,
}

impl<'a> Upkeep<'a> {
    /// Once nothing is left in clear, this costs one look at a file.
    pub fn start(ctx: &'a Context) -> Self {
        let mut upkeep = Self { ctx, must_stop: Arc::default(), outcome: None };
        let has_snapshots = || ["backups", "released"].iter().any(|store| ctx.paths.store(store).is_dir());
        if done_mark(&ctx.paths).exists() || !has_snapshots() || Encryption::of(&ctx.config) == Encryption::Off {
            return upkeep;
        }
        let (ctx, must_stop, (sender, outcome)) = (ctx.clone(), upkeep.must_stop.clone(), mpsc::channel());
        let work = move || {
            let may_go_on =
                || if must_stop.load(Ordering::Relaxed) { Err(io::Error::other("no time")) } else { Ok(()) };
            sender.send(encrypt_all(&ctx, &may_go_on)).ok()
        };
        upkeep.outcome = std::thread::Builder::new().spawn(work).ok().map(|_| outcome);
        upkeep
    }

    pub fn finish(self, notices: &mut Notices) {
        let (ctx, ended) = (self.ctx, Instant::now());
        encrypt::confirm_key(&ctx.paths, KEYCHAIN_GRACE, notices);
        trust::complete_old_record(&ctx.env, &ctx.paths, &ctx.config);
        let Some(outcome) = &self.outcome else { return };
        match outcome.recv_timeout(OVERTIME.saturating_sub(ended.elapsed())) {
            Ok(Err(error)) if error.is::<KeyUnavailable>() => ui::debug(|| error.to_string()),
            Ok(result) => drop(notices.tolerate("earlier snapshots were not encrypted", result)),
            Err(_) => {
                self.must_stop.store(true, Ordering::Relaxed);
                let _ = outcome.recv_timeout(WIND_DOWN);
            }
        }
        if let Some(key) = default_key::in_use() {
            notices.extend(default_key::news(&ctx.paths, &key));
        }
    }
}

/// Makes the next run look for clear snapshots again.
pub(super) fn note_clear_copy(paths: &Paths) {
    // `doctor` still finds them if this fails.
    let _ = fs::remove(&done_mark(paths));
}

/// Each history follows the settings of the directory where it was last used, which may ask for clear copies.
fn encrypt_all(ctx: &Context, may_go_on: MayGoOn) -> Result<()> {
    let paths = &ctx.paths;
    let Ok(Some(_turn)) = fs::Lock::try_exclusive(&paths.store("keys").join("encrypting.lock")) else { return Ok(()) };
    let with_clear_copies = || History::all_with_released(paths).into_iter().filter(History::has_clear_copy);
    let mut result = Ok(());
    for history in with_clear_copies() {
        may_go_on()?;
        let largest = history.clear_objects().iter().map(|object| fs::disk_use(object)).max().unwrap_or(0);
        let has_room = fs2::available_space(history.dir()).is_ok_and(|free| free > largest + SPARE_ROOM);
        let config = history.settings(ctx);
        if has_room && !config.has_empty_recipients() {
            let encryption = Encryption::of(&config);
            fs::sweep_staged(&history.objects(), Duration::from_hours(1));
            result = result.and(encrypt::clear_snapshots(&history, &encryption, may_go_on).map(drop));
        }
    }
    if with_clear_copies().next().is_none() {
        // Without the mark, the next run only looks again.
        let _ = fs::write_unsynced(&done_mark(paths), b"");
    }
    result
}

fn done_mark(paths: &Paths) -> PathBuf {
    paths.store("keys").join("nothing-in-clear")
}
