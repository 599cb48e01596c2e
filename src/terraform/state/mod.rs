//! The state file.

pub mod diff;
mod summary;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

pub use summary::{Content, Instance, Summary};

/// Where Terraform leaves a state that it could not save.
pub const ERRORED_FILE: &str = "errored.tfstate";

/// The most that is read into memory, to compare or restore. Snapshots are streamed and have no limit.
pub const SIZE_LIMIT: u64 = 1024 * crate::fs::MIB;

/// The same bytes with another serial.
pub fn with_serial(state: &[u8], serial: u64) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Header<'a> {
        #[serde(borrow)]
        serial: &'a RawValue,
    }
    let header: Header = serde_json::from_slice(state).ok().context("the state has no serial")?;
    let old = header.serial.get();
    let start = old.as_ptr() as usize - state.as_ptr() as usize;
    Ok([&state[..start], serial.to_string().as_bytes(), &state[start + old.len()..]].concat())
}

/// Where Terraform copies a local state before it first rewrites it.
pub fn backup_path(state: &Path) -> PathBuf {
    state.with_added_extension("backup")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_top_level_serial_changes() {
        let changed = with_serial(br#"{"outputs": {"serial": 7},  "serial": 7 }"#, 100).unwrap();
        assert_eq!(changed, br#"{"outputs": {"serial": 7},  "serial": 100 }"#);
    }
}
