//! The last plan's findings, which the ledger keeps for `tfshim guard show`.

use serde_json::Value;

use super::review::{Finding, Kind};
use crate::ledger::{Journal, Note};
use crate::run::Unsaved;

/// `None` for a plan that was not reviewed, which must not pass for one without findings.
pub fn note(findings: Option<&[Finding]>) -> Note {
    Note::Review(serde_json::to_value(findings).unwrap_or_default())
}

/// Without what has been recovered since: `unsaved` is what is unsaved now.
pub fn last_findings(journal: &Journal, unsaved: &Unsaved) -> Option<Vec<Finding>> {
    let stored: Vec<Value> = journal.review()?;
    let mut findings: Vec<Finding> = stored.into_iter().filter_map(|it| serde_json::from_value(it).ok()).collect();
    let still_unsaved: std::collections::BTreeSet<&String> = unsaved.addresses().into_iter().collect();
    findings.retain_mut(|finding| match &mut finding.kind {
        Kind::Unsaved { addresses } => {
            addresses.retain(|address| still_unsaved.contains(address));
            !addresses.is_empty()
        }
        _ => true,
    });
    Some(findings)
}
