//! What Terraform says about a state lock: in a lock error, and in the file beside a local state.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::plain_text;
use crate::fs;

/// Terraform's own fields are shorter. The rest of a longer one is dropped.
const FIELD_LIMIT: usize = 200;

/// A command that takes the lock, changes nothing and releases it.
pub const PROBE: [&str; 5] = ["state", "rm", "-no-color", "-dry-run", "tfshim_probe.absent"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockInfo {
    #[serde(alias = "ID")]
    pub id: Option<String>,
    #[serde(alias = "Who")]
    pub who: Option<String>,
    #[serde(alias = "Operation")]
    pub operation: Option<String>,
    #[serde(alias = "Version")]
    pub version: Option<String>,
    #[serde(alias = "Created")]
    pub created: Option<Timestamp>,
}

/// Terraform's report that someone holds the lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockError {
    /// Only what is known to be the holder's.
    pub holder: LockInfo,
    /// Azure has a lease on the blob but no lock metadata, so `force-unlock` cannot work.
    pub is_bare_lease: bool,
}

impl LockInfo {
    /// The file that Terraform writes while it holds a local lock, and leaves when it is killed.
    pub fn path_for(state: &Path) -> PathBuf {
        let name = fs::file_name(state);
        state.with_file_name(format!(".{}.lock.info", name.strip_prefix('.').unwrap_or(name)))
    }

    pub fn beside(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(&Self::path_for(state), 64 * 1024).ok()??).ok()
    }

    /// The operation as people would say it.
    pub fn action(&self) -> Option<String> {
        Some(self.operation.as_deref()?.trim_start_matches("OperationType").to_lowercase())
    }

    /// Whether this command takes a lock with this operation.
    pub fn is_taken_by(&self, command: &str) -> bool {
        let Some(action) = self.action() else { return false };
        match command {
            // Many backends lock a workspace that has no state yet, to create one, whatever the command is.
            _ if action == "init" => true,
            "destroy" => action == "apply",
            "workspace delete" => ["state-replace-provider", "workspace_delete"].contains(&action.as_str()),
            "import" => ["import", "invalid"].contains(&action.as_str()),
            "init" => ["migration", "backend"].iter().any(|word| action.starts_with(word)),
            _ => action.replace(['-', '_'], " ") == command.replace('-', " "),
        }
    }
}

impl LockError {
    pub fn parse(output: &str) -> Option<Self> {
        let plain = plain_text::plain(output);
        let text = plain_text::unwrapped(&plain);
        let headings = ["Error acquiring the state lock", "Error locking state", "failed to lock"];
        let text = &text[headings.iter().filter_map(|heading| text.find(heading)).min()?..];
        let printed = plain.rsplit_once("Lock Info:").map(|(_, fields)| parse_fields(fields));
        let signs = ["already locked", "Workspace is already", "temporarily unavailable", "ConditionalCheckFailed"];
        let is_taken =
            signs.iter().chain(&["PreconditionFailed", "LeaseAlreadyPresent"]).any(|sign| text.contains(sign));
        // The http backend prints the caller's information even when the server was not reached, and azurerm
        // adds what the blob's metadata says, or that it is empty, to an error of any kind.
        let failures = ["HTTP", "unexpected status", "StatusCode=", "RESPONSE "];
        let is_other_failure = failures.iter().any(|sign| text.contains(sign));
        if !is_taken && (is_other_failure || printed.is_none()) {
            return None;
        }
        // "LeaseAlreadyPresent" does not count here: that run lost a race, and the winner has yet to write the
        // metadata.
        let is_bare_lease = text.contains("state blob is already locked")
            && text.contains(r#"blob metadata "terraformlockid" was empty"#);
        let named = text.split_once("already locked: ID=").and_then(|(_, rest)| rest.split(' ').next());
        let holder = match (printed, named) {
            // Before 1.15, http names the holder's ID and then prints the caller's own information.
            (printed, Some(id)) if printed.as_ref().is_none_or(|info| info.id.as_deref() != Some(id)) => {
                LockInfo { id: field(id).filter(|id| id != "Lock"), ..LockInfo::default() }
            }
            // pg, and an http server that names no holder, print only the caller's own information.
            _ if ["Workspace is already locked", "Cannot lock workspace", "failed to unmarshal body"]
                .iter()
                .any(|sign| text.contains(sign)) =>
            {
                LockInfo::default()
            }
            (printed, _) => printed.unwrap_or_default(),
        };
        Some(Self { holder, is_bare_lease })
    }
}

/// Whether `PROBE` got the lock, although it failed on what it found behind it.
pub fn probe_got_through(output: &str) -> bool {
    let text = plain_text::unwrapped(&plain_text::plain(output));
    ["No state file was found", "No matching objects found", "Would have removed nothing"]
        .iter()
        .any(|sign| text.contains(sign))
}

fn parse_fields(text: &str) -> LockInfo {
    // The first of each name counts: the free-form `Info` field comes last and could imitate them.
    let value = |name: &str| text.lines().take(12).find_map(|line| line.trim().strip_prefix(name)).and_then(field);
    LockInfo {
        id: value("ID:"),
        who: value("Who:"),
        operation: value("Operation:"),
        version: value("Version:"),
        created: value("Created:").and_then(|time| parse_go_time(&time)),
    }
}

fn field(text: &str) -> Option<String> {
    Some(text.trim().chars().take(FIELD_LIMIT).collect::<String>()).filter(|text| !text.is_empty())
}

/// `2020-08-12 17:20:24.123 +0000 UTC`
fn parse_go_time(text: &str) -> Option<Timestamp> {
    let mut words = text.split(' ');
    let time: Timestamp = format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()?;
    // Go's zero time stands for "not set".
    (time.as_second() > 0).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn azure_is_locked_only_when_it_says_so() {
        let (empty, info) = (r#"blob metadata "terraformlockid" was empty"#, "Lock Info:\n  ID: 7\n  Who: a@b");
        let forbidden = "executing request: unexpected status 403 (403 Forbidden) with AuthorizationPermissionMismatch";
        for (cause, metadata, is_bare_lease) in [
            ("state blob is already locked", empty, Some(true)),
            ("state blob is already locked", info, Some(false)),
            ("unexpected status 409 (409 Conflict) with LeaseAlreadyPresent", empty, Some(false)),
            (forbidden, empty, None),
            (forbidden, info, None),
            ("blobs.Client#AcquireLease: Failure responding to request: StatusCode=403", info, None),
            ("PUT https://a.test/b\nRESPONSE 403: 403 Forbidden\nERROR CODE: AuthorizationFailure", info, None),
            ("executing request: unexpected status 503 (503 Server Busy)", empty, None),
            ("context deadline exceeded", empty, None),
        ] {
            let output = format!("Error: Error acquiring the state lock\n\nError message: {cause}\n{metadata}\n");
            assert_eq!(LockError::parse(&output).map(|error| error.is_bare_lease), is_bare_lease, "{output}");
        }
    }

    #[test]
    fn operations_are_matched_to_the_commands_that_sign_with_them() {
        for (operation, command, expected) in [
            ("OperationTypeApply", "destroy", true),
            ("OperationTypeApply", "plan", false),
            ("OperationTypeInvalid", "import", true),
            ("state-replace-provider", "workspace delete", true),
            ("workspace_delete", "workspace delete", true),
            ("state-replace-provider", "state replace-provider", true),
            ("state-replace-provider", "workspace new", false),
            ("workspace-new", "workspace new", true),
            ("init", "workspace select", true),
            ("init", "apply", true),
            ("migration source state", "init", true),
            ("migration source state", "apply", false),
        ] {
            let info = LockInfo { operation: Some(operation.to_owned()), ..LockInfo::default() };
            assert_eq!(info.is_taken_by(command), expected, "{operation} by {command}");
        }
    }
}
