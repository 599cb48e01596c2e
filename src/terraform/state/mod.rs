//! The state file.

pub mod diff;
pub mod edit;
mod flaw;
mod legacy;
mod summary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::value::RawValue;

pub use flaw::Flaw;
pub use summary::{Content, DATA_ATTRIBUTES, Instance, Summary};

/// Where Terraform leaves a state that it could not save.
pub const ERRORED_FILE: &str = "errored.tfstate";

/// The most that is read into memory, to compare or restore. Snapshots are streamed and have no limit.
pub const SIZE_LIMIT: u64 = 1024 * crate::fs::MIB;

/// The same bytes with another serial.
pub fn with_serial(state: &[u8], serial: u64) -> Result<Vec<u8>> {
    // The parser's own message could quote a value.
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(state).ok().context("the state is unreadable")?;
    let Some(old) = fields.get("serial").map(|old| old.get()) else {
        let rest = state.trim_ascii_start().strip_prefix(b"{").context("the state is unreadable")?;
        return Ok([format!("{{\"serial\": {serial},").as_bytes(), rest].concat());
    };
    let start = old.as_ptr() as usize - state.as_ptr() as usize;
    Ok([&state[..start], serial.to_string().as_bytes(), &state[start + old.len()..]].concat())
}

/// `random_password` has the ID "none", and importing that would make it the password.
pub fn is_real_id(id: &str) -> bool {
    id != "none"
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

    #[test]
    fn a_state_without_a_serial_gets_one() {
        assert_eq!(with_serial(br#" {"version": 1}"#, 2).unwrap(), br#"{"serial": 2,"version": 1}"#);
    }
}
