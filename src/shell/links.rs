//! The directory of links to this executable. It is tfshim's own, so no real binary is ever replaced.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::paths::Paths;
use crate::{fs, ui};

const NAMES: [&str; 4] = ["terraform", "tofu", "tfenv", "tfshim"];

pub fn linked_names(paths: &Paths) -> Vec<&'static str> {
    NAMES.into_iter().filter(|name| paths.shims().join(name).is_symlink()).collect()
}

/// Points a name at this executable, without a moment at which it is missing.
pub fn link(paths: &Paths, name: &str) -> Result<PathBuf> {
    let path = paths.shims().join(name);
    ensure!(
        path.is_symlink() || !path.exists(),
        "{} is not a link that tfshim made; move it away and run this again",
        ui::path(&path)
    );
    fs::link(&lasting_path(fs::resolve(&std::env::current_exe()?)), &path)?;
    Ok(path)
}

/// Homebrew keeps each version in `Cellar/NAME/VERSION` and deletes it after an upgrade. A link into that would
/// dangle, and the shell would silently run the next `terraform` on PATH. `opt/NAME` follows upgrades.
fn lasting_path(executable: PathBuf) -> PathBuf {
    if let Some(formula) = executable.ancestors().nth(3)
        && let (Some(name), Some(cellar)) = (formula.file_name(), formula.parent())
        && cellar.ends_with("Cellar")
    {
        let current = cellar.with_file_name("opt").join(name).join("bin/tfshim");
        if fs::resolve(&current) == executable {
            return current;
        }
    }
    executable
}

pub fn unlink_all(paths: &Paths) -> Result<()> {
    linked_names(paths).into_iter().try_for_each(|name| fs::remove(&paths.shims().join(name)))?;
    // It stays if the user keeps something else in it.
    let _ = std::fs::remove_dir(paths.shims());
    Ok(())
}
