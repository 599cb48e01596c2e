//! Where tfshim keeps its own files.

use std::path::{Path, PathBuf};

use crate::env::Env;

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

    /// Where `driver::Scratch` makes its directories.
    pub fn scratch(&self) -> PathBuf {
        self.data.join("scratch")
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
