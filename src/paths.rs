//! Where tfshim keeps its own files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::env::Env;
use crate::fs;

#[derive(Clone, Debug)]
pub struct Paths {
    /// `TFSHIM_HOME`.
    pub data: PathBuf,
    pub config_file: PathBuf,
}

impl Paths {
    pub fn new(env: &Env) -> Self {
        Self {
            data: env.path("TFSHIM_HOME").unwrap_or_else(|| xdg_data_home(env).join("tfshim")),
            config_file: xdg_config_home(env).join("tfshim/config.toml"),
        }
    }

    /// One of the stores in `TFSHIM_HOME`. The last component is its format version, so a release
    /// never misreads what a later one wrote.
    pub fn store(&self, name: &str) -> PathBuf {
        self.data.join(name).join("v1")
    }

    /// A private directory that disappears when dropped, or a day after a kill.
    pub fn scratch_dir(&self) -> Result<TempDir> {
        let parent = self.data.join("scratch");
        fs::sweep_staged(&parent, Duration::from_hours(24));
        fs::stage_dir(&parent).or_else(|error| fs::stage_dir(&std::env::temp_dir()).map_err(|_| error))
    }

    /// The directory of links that goes on PATH.
    pub fn shims(&self) -> PathBuf {
        self.data.join("shims")
    }
}

pub fn xdg_config_home(env: &Env) -> PathBuf {
    xdg(env, "XDG_CONFIG_HOME", ".config")
}

pub fn xdg_data_home(env: &Env) -> PathBuf {
    xdg(env, "XDG_DATA_HOME", ".local/share")
}

fn xdg(env: &Env, variable: &str, default: &str) -> PathBuf {
    match env.get(variable).map(Path::new) {
        Some(path) if path.is_absolute() => path.to_owned(),
        // Without a home, a path that cannot exist turns each write into a warning, instead of
        // leaving state copies in some shared directory.
        _ => env.home().unwrap_or_else(|| "/dev/null/no-home".into()).join(default),
    }
}
