//! Which unit owns a slot in a download directory. The next run rebuilds a lost record, so nothing
//! about one is worth a warning.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::paths::Paths;
use crate::{fs, ui};

/// A record this old is dropped once its slot is gone.
const LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Deserialize, Serialize)]
struct Owner {
    slot: PathBuf,
    unit: PathBuf,
}

pub fn unit_of(paths: &Paths, slot: &Path) -> Option<PathBuf> {
    read(&file(paths, slot)).map(|owner| owner.unit).filter(|unit| unit.is_dir())
}

pub fn slots_of(paths: &Paths, unit: &Path) -> Vec<PathBuf> {
    let records = fs::list(&dir(paths)).into_iter().filter_map(|file| read(&file));
    records.filter(|owner| owner.unit == unit).map(|owner| owner.slot).collect()
}

pub fn write(paths: &Paths, slot: &Path, unit: &Path) {
    if unit_of(paths, slot).as_deref() == Some(unit) {
        return;
    }
    for file in fs::list(&dir(paths)) {
        if fs::is_idle(&file, LIFETIME) && read(&file).is_none_or(|owner| !owner.slot.exists()) {
            let _ = fs::remove(&file);
        }
    }
    if let Err(error) =
        fs::write_json_unsynced(&file(paths, slot), &Owner { slot: slot.to_owned(), unit: unit.to_owned() })
    {
        ui::debug(|| format!("the working copy is not remembered: {error:#}"));
    }
}

fn read(file: &Path) -> Option<Owner> {
    fs::read_json(file).ok()?
}

fn dir(paths: &Paths) -> PathBuf {
    paths.store("terragrunt")
}

fn file(paths: &Paths, slot: &Path) -> PathBuf {
    dir(paths).join(&fs::sha256_hex(slot.as_os_str().as_encoded_bytes())[..32])
}
