//! The one name of a state.

use std::fmt;
use std::path::Path;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;

use crate::fs;

/// The same from every clone, and across changes of credentials. It also names the state's directories.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct StateId(String);

impl StateId {
    const LENGTH: usize = 16;

    /// From a backend's address with the workspace, or from a file's resolved path.
    pub fn of_address(address: &[u8]) -> Self {
        Self(fs::sha256_hex(address)[..Self::LENGTH].to_owned())
    }

    /// The state that one of tfshim's own directories is named after.
    pub fn of_dir(dir: &Path) -> Self {
        Self(fs::file_name(dir).to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StateId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl AsRef<Path> for StateId {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl ToSql for StateId {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for StateId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}
