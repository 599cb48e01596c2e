//! The guard's findings in format 2, which had a list of its own in each kind of finding, and knew no stakes.

use serde_json::{Value, json};

use crate::guard::review::{Loss, LossAction, Stake, Verdict};

pub fn upgraded(mut finding: Value) -> Value {
    use LossAction::{Create, Destroy, Replace};
    if !finding.is_object() {
        return finding;
    }
    let lists = [
        ("destroyed", Destroy),
        ("renames", Destroy),
        ("replaced", Replace),
        ("resources", Create),
        ("addresses", Create),
    ];
    let mut losses = Vec::new();
    for (list, action) in lists.into_iter().filter(|_| finding["kind"] != "unsaved") {
        for item in finding[list].as_array().into_iter().flatten() {
            let address = [item, &item["address"], &item["from"]].into_iter().find_map(Value::as_str);
            losses.extend(address.map(|address| Loss {
                verdict: Verdict::Warning,
                forced_by: serde_json::from_value(item["forced_by"].clone()).unwrap_or_default(),
                ..Loss::new(address, action, Stake::Ordinary)
            }));
        }
    }
    finding["blocks"] = finding["renames"].clone();
    finding["losses"] = json!(losses);
    finding["is_destroy"] = json!(false);
    finding
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::review::Finding;

    #[test]
    fn the_findings_that_0_1_0_stored_still_name_their_resources() {
        let seen = json!({"time": "2026-12-01T00:00:00Z", "snapshot": null, "may_go": false});
        let files = json!({"given": "a.tfvars", "expected": null, "is_from_history": false, "owner": null});
        let upgrade = json!({"changes": ["Terraform 1.5.7 -> 1.9.8"], "since": "apply"});
        for (old, expected) in [
            (json!({"kind": "lost_state", "loss": "gone", "resources": 3, "last_seen": seen}), ""),
            (json!({"kind": "wrong_var_files", "files": files, "destroyed": ["t.a"]}), "t.a"),
            (json!({"kind": "unsaved", "addresses": ["t.a"]}), "t.a"),
            (json!({"kind": "vanished", "resources": [{"address": "t.a"}], "out_of": null}), "t.a"),
            (json!({"kind": "missing", "addresses": ["t.a"], "last_seen": seen}), "t.a"),
            (
                json!({"kind": "upgrade", "upgrade": upgrade, "replaced": [{"address": "t.a", "forced_by": ["x"]}]}),
                "t.a",
            ),
            (json!({"kind": "renamed", "renames": [{"from": "t.a", "to": "t.b"}]}), "t.a t.b"),
            (json!({"kind": "recap", "destroyed": ["t.a"], "replaced": ["t.b"]}), "t.a t.b"),
        ] {
            let finding: Finding = serde_json::from_value(upgraded(old.clone())).unwrap();
            assert_eq!(finding.kind.name(), old["kind"]);
            assert_eq!(finding.addresses(), Vec::from_iter(expected.split_whitespace()));
        }
    }
}
