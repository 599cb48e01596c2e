//! Finds the settings files for a directory, and how far each is believed.

use std::path::{Path, PathBuf};

use super::{PROJECT_FILE, SIZE_LIMIT, trust};
use crate::env::Env;
use crate::paths::Paths;
use crate::{fs, ui};

pub struct Layer {
    pub path: PathBuf,
    /// The error names the file, and why it cannot be read.
    pub content: Result<Vec<u8>, String>,
    pub trust_level: TrustLevel,
    /// Empty for the user's own file.
    pub trust_command: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TrustLevel {
    User,
    Trusted,
    /// It has changed since it was trusted. `secrecy` lists which of `recipients` and `remote = false` it set then.
    Edited {
        secrecy: Vec<&'static str>,
    },
    Untrusted,
    /// A trusted file below it takes its place.
    Replaced {
        by: PathBuf,
    },
}

impl TrustLevel {
    pub fn applies_whole(&self) -> bool {
        matches!(self, Self::User | Self::Trusted)
    }
}

/// The user's file, and then the project's from the outermost to the nearest.
pub fn all(env: &Env, paths: &Paths, dir: &Path) -> Vec<Layer> {
    let mut layers: Vec<Layer> = Vec::new();
    let mut trusted: Option<PathBuf> = None;
    for holder in dir.ancestors() {
        let path = holder.join(PROJECT_FILE);
        if path.symlink_metadata().is_err() {
            continue;
        }
        let content = read(&path).unwrap_or_else(|| Err(leads_nowhere(&path)));
        let trust_level = match (&trusted, &content) {
            (Some(by), _) => TrustLevel::Replaced { by: by.clone() },
            (None, Ok(bytes)) if trust::is_trusted(paths, &path, bytes) => TrustLevel::Trusted,
            (None, _) if trust::was_trusted(paths, &path) => {
                TrustLevel::Edited { secrecy: trust::secrecy_once_trusted(paths, &path) }
            }
            (None, _) => TrustLevel::Untrusted,
        };
        if trust_level == TrustLevel::Trusted {
            trusted = Some(path.clone());
        }
        // `trust` acts on the nearest file.
        let from = if layers.is_empty() { dir } else { holder };
        layers.push(Layer { path, content, trust_level, trust_command: trust_command(env, from) });
    }
    layers.extend(of_user(paths));
    layers.reverse();
    layers
}

pub fn of_user(paths: &Paths) -> Option<Layer> {
    let path = &paths.config_file;
    let content = read(path).or_else(|| Some(Err(leads_nowhere(dangling_link(path)?))))?;
    Some(Layer { path: path.clone(), content, trust_level: TrustLevel::User, trust_command: String::new() })
}

fn trust_command(env: &Env, dir: &Path) -> String {
    // A program between the user's shell and us, such as Terragrunt, changes directory and leaves `PWD` behind.
    if dir == env.cwd() && env.path("PWD").is_none_or(|shown| fs::resolve(&shown) == dir) {
        "tfshim trust".to_owned()
    } else {
        format!("tfshim -C {} trust", ui::quote(dir))
    }
}

fn read(path: &Path) -> Option<Result<Vec<u8>, String>> {
    fs::read(path, SIZE_LIMIT).map_err(|error| format!("{error:#}")).transpose()
}

/// A broken link at this path or above it, as a dotfile manager leaves when its checkout has moved.
fn dangling_link(absent: &Path) -> Option<&Path> {
    let (nearest, metadata) = absent.ancestors().find_map(|path| Some((path, path.symlink_metadata().ok()?)))?;
    (metadata.is_symlink() && !nearest.exists()).then_some(nearest)
}

fn leads_nowhere(link: &Path) -> String {
    format!("{} is a link that leads nowhere; mend or remove it", ui::path(link))
}
