//! Where tfshim keeps its own files.

use std::path::{Path, PathBuf};

use crate::env::Env;

#[derive(Clone, Debug)]
pub struct Paths {
    /// `TFSHIM_HOME`.
    pub data: PathBuf,
    pub config_file: PathBuf,
    /// The session bus's address on Linux, and the login keychain's file on macOS.
    pub keychain: Option<String>,
    /// Outside the data, and outside the settings, which people commit.
    state: PathBuf,
    /// Whether `TFSHIM_HOME` is set.
    is_data_chosen: bool,
}

impl Paths {
    pub fn new(env: &Env) -> Self {
        Self {
            data: env.path("TFSHIM_HOME").unwrap_or_else(|| xdg_data_home(env).join("tfshim")),
            config_file: xdg_config_home(env).join("tfshim/config.toml"),
            keychain: keychain(env),
            state: xdg(env, "XDG_STATE_HOME", ".local/state").join("tfshim"),
            is_data_chosen: env.get("TFSHIM_HOME").is_some(),
        }
    }

    /// Where a secret key is kept without a keychain, the preferred directory first. Where `TFSHIM_HOME` is set,
    /// as in CI, nothing else may outlive the job.
    pub fn key_dirs(&self) -> [PathBuf; 2] {
        let (inside, outside) = (self.store("keys"), self.state.clone());
        if self.is_data_chosen { [inside, outside] } else { [outside, inside] }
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

fn keychain(env: &Env) -> Option<String> {
    if cfg!(target_os = "macos") {
        return Some(env.home()?.join("Library/Keychains/login.keychain-db").to_str()?.to_owned());
    }
    let default_bus = || {
        let dir =
            percent_encoding::utf8_percent_encode(env.text("XDG_RUNTIME_DIR")?, percent_encoding::NON_ALPHANUMERIC);
        Some(format!("unix:path={dir}/bus"))
    };
    env.text("DBUS_SESSION_BUS_ADDRESS").map(str::to_owned).or_else(default_bus)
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
