//! Asks an executable on PATH for its version, and remembers the answer where it cannot change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Binary, Nature};
use crate::context::Context;
use crate::process::helper;
use crate::terraform::Version;
use crate::{fs, ui};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A question must not set off a download, by us or by another manager.
const AUTO_INSTALL_SWITCHES: [&str; 5] = [
    "TFSHIM_INSTALL_AUTO",
    "TFENV_AUTO_INSTALL",
    "TOFUENV_AUTO_INSTALL",
    "TENV_AUTO_INSTALL",
    "MISE_NOT_FOUND_AUTO_INSTALL",
];

pub fn version(binary: &Binary, ctx: &Context, may_write: bool) -> Option<Version> {
    let memo = Memo::locate(binary, ctx);
    if let Some(version) = memo.as_ref().and_then(Memo::read) {
        return Some(version);
    }
    let version = ask(binary, ctx)?;
    if may_write && let Some(memo) = memo {
        memo.write(&version);
    }
    Some(version)
}

fn ask(binary: &Binary, ctx: &Context) -> Option<Version> {
    ui::debug(|| format!("asking {} for its version", ui::path(&binary.path)));
    let mut command = binary.helper(ctx, if binary.is_wrapper { &ctx.dir } else { Path::new("/") });
    command.arg("version").envs(AUTO_INSTALL_SWITCHES.map(|name| (name, "false")));
    let output = helper::run(&mut command, TIME_LIMIT).ok()?;
    fs::decode(&output.stdout).lines().find_map(|line| {
        let rest = line.strip_prefix("Terraform v").or_else(|| line.strip_prefix("OpenTofu v"))?;
        Version::parse(rest.split_whitespace().next()?)
    })
}

/// A remembered answer. It is only a cache, so nothing about it is worth a warning.
struct Memo {
    file: PathBuf,
    /// Changes whenever the executable is replaced or rewritten.
    stamp: String,
}

impl Memo {
    fn locate(binary: &Binary, ctx: &Context) -> Option<Self> {
        let mut key = binary.path.clone().into_os_string();
        match binary.nature {
            Nature::Real => {}
            Nature::Unknown => key.extend(["\0".as_ref(), ctx.dir.as_os_str()]),
            // A manager's answer depends on files and variables that we do not know, so it is not remembered.
            Nature::Manager | Nature::Ours => return None,
        }
        let it = binary.path.metadata().ok()?;
        Some(Self {
            file: ctx.paths.store("probes").join(&fs::sha256_hex(key.as_encoded_bytes())[..32]),
            stamp: format!("{} {} {} {}.{} ", it.ino(), it.size(), it.mtime(), it.ctime(), it.ctime_nsec()),
        })
    }

    fn read(&self) -> Option<Version> {
        Version::parse(fs::read_text(&self.file, 1024).ok()??.strip_prefix(&self.stamp)?.strip_suffix('\n')?)
    }

    fn write(&self, version: &Version) {
        if let Err(error) = fs::write_unsynced(&self.file, format!("{}{version}\n", self.stamp).as_bytes()) {
            ui::debug(|| format!("version not remembered: {error:#}"));
        }
    }
}
