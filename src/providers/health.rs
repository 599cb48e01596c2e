//! What `tfshim doctor` reports about providers, besides `check::findings`. Nothing here writes,
//! hashes a package or uses the network.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::store::Store;
use crate::config::CacheMode;
use crate::context::Context;
use crate::terraform::Flavor;
use crate::terraform::cli_config::CliConfig;
use crate::{fs, ui};

#[derive(Clone, Debug)]
pub struct Note {
    /// Otherwise it is only good to know.
    pub is_problem: bool,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Debug)]
pub struct StoreHealth {
    pub path: PathBuf,
    pub packages: usize,
    pub bytes: u64,
    /// Packages and records that are visibly damaged, by name. `tfshim providers prune` removes them.
    pub damaged: Vec<String>,
}

pub fn store(ctx: &Context) -> StoreHealth {
    let store = Store::open(ctx);
    let packages = store.list();
    let broken = packages.iter().filter(|package| package.damaged);
    let mut damaged: Vec<String> = broken.map(|package| format!("{} {}", package.provider, package.version)).collect();
    let slots = store.slots().into_iter().filter(|slot| slot.has_damaged_record());
    damaged.extend(slots.map(|slot| format!("the hashes of {} for {}", slot.label(), slot.platform)));
    StoreHealth { path: store.path().to_owned(), packages: packages.len(), bytes: fs::disk_use(store.path()), damaged }
}

/// Terraform's cache settings, where they conflict with the shim's or no longer do anything.
pub fn cache_notes(ctx: &Context, flavor: Flavor) -> Vec<Note> {
    let note = |is_problem, message: String, fix: String| Note { is_problem, message, fix };
    let cli = match CliConfig::in_force(&ctx.env, &ctx.dir, flavor) {
        Ok(cli) => cli,
        Err(error) => return vec![note(true, format!("{error:#}"), "correct the CLI configuration file".to_owned())],
    };
    let mode = ctx.config.providers.cache;
    let mut notes = Vec::new();
    if let Some(cache) = &cli.cache {
        let (dir, set_by) = (ui::path(&cache.dir), &cache.set_by);
        let (message, fix) = match mode {
            _ if !cache.dir.is_dir() => (
                format!("the plugin cache {dir}, set by {set_by}, does not exist"),
                format!("remove the setting: {set_by}"),
            ),
            CacheMode::Off => (
                format!("the plugin cache {dir}, set by {set_by}, is in use, and parallel inits can corrupt it"),
                "set providers.cache = \"store\"".to_owned(),
            ),
            CacheMode::Store if !cli.reaches_origins() && !cli.has_network_mirror() => (
                format!("the plugin cache {dir}, set by {set_by}, is in use, since the store cannot serve your mirror"),
                "keep the setting, but run one init at a time while the cache fills".to_owned(),
            ),
            _ => (
                format!("the plugin cache {dir}, set by {set_by}, is hidden from init"),
                format!("once every project has been initialised again, remove the setting: {set_by}"),
            ),
        };
        notes.push(note(false, message, fix));
        if let (Some(set_by), CacheMode::Off) = (&cli.may_break, mode) {
            let message = format!("{set_by} lets the plugin cache leave lock files incomplete");
            notes.push(note(true, message, "remove that setting, or set providers.cache = \"store\"".to_owned()));
        }
    }
    if !cli.reaches_origins() && !cli.has_cache_server() && ctx.config.providers.platforms.is_empty() {
        let message = "providers come from a mirror, so a new lock file works on this platform only".to_owned();
        let fix =
            format!("name your team's platforms in providers.platforms, then run: {}", ctx.tfshim("providers fix"));
        notes.push(note(false, message, fix));
    }
    if mode == CacheMode::Off && !ctx.config.providers.platforms.is_empty() {
        let message = "init ignores providers.platforms while providers.cache is \"off\"".to_owned();
        notes.push(note(false, message, "set providers.cache = \"store\"".to_owned()));
    }
    if mode == CacheMode::Store && device(&ctx.dir) != device(&ctx.paths.data) {
        let message =
            "the provider store is on another file system, so this project gets copies of its packages".to_owned();
        notes.push(note(false, message, "set TFSHIM_HOME to a directory on the same file system".to_owned()));
    }
    notes
}

fn device(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|path| path.metadata().ok()).map(|metadata| metadata.dev())
}
