//! Finds the places where two values of an attribute differ, so that one new tag is not shown as two whole maps.

use std::collections::BTreeSet;

use serde_json::Value;

/// `None` is a key or an element that is not there.
#[derive(Debug, PartialEq)]
pub struct Change {
    /// As in `tags.Name` or `ingress[0].to_port`.
    pub path: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub fn changes(attribute: &str, before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(attribute.to_owned(), Some(before), Some(after), &mut found);
    found
}

fn compare(path: String, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Change>) {
    if before == after {
        return;
    }
    let count = found.len();
    match (before, after) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            // A dynamically typed value is stored with its type.
            if [old, new].iter().all(|fields| fields.keys().eq(["type", "value"])) && old["value"] != new["value"] {
                return compare(path, old.get("value"), new.get("value"), found);
            }
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(format!("{path}{}", step(key)), old.get(key), new.get(key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => compare_lists(&path, old, new, found),
        (Some(Value::String(old)), Some(Value::String(new))) => {
            // Policies and container definitions are JSON in a string.
            if let (Some(old), Some(new)) = (document(old), document(new)) {
                compare(path.clone(), Some(&old), Some(&new), found);
            }
        }
        _ => {}
    }
    if found.len() == count {
        found.push(Change { path, before: before.cloned(), after: after.cloned() });
    }
}

/// An element that is inserted or removed does not make those after it differ.
fn compare_lists(path: &str, old: &[Value], new: &[Value], found: &mut Vec<Change>) {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    for at in 0..old.len().max(new.len()) {
        compare(format!("{path}[{}]", start + at), old.get(at), new.get(at), found);
    }
}

fn document(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

fn step(key: &str) -> String {
    let is_name = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_name { format!(".{key}") } else { format!("[{}]", Value::from(key)) }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let show = |value: &Option<Value>| value.as_ref().map_or_else(|| "(none)".to_owned(), Value::to_string);
        write!(f, "{}: {} -> {}", self.path, show(&self.before), show(&self.after))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_named() {
        let typed = |value: Value| json!({ "type": ["map", "string"], "value": value });
        let table: [(Value, Value, &[&str]); 9] = [
            (json!(1), json!(2), &["a: 1 -> 2"]),
            (json!(null), json!({ "k": 1 }), &[r#"a: null -> {"k":1}"#]),
            (json!({ "k": 1, "same": 0 }), json!({ "k": 2, "same": 0 }), &["a.k: 1 -> 2"]),
            (json!({ "old": 1 }), json!({ "x.io/y": 1 }), &["a.old: 1 -> (none)", r#"a["x.io/y"]: (none) -> 1"#]),
            (json!([1, 3, 4]), json!([1, 2, 3, 4]), &["a[1]: (none) -> 2"]),
            (json!([{ "port": 80, "to": 1 }]), json!([{ "port": 443, "to": 1 }]), &["a[0].port: 80 -> 443"]),
            (typed(json!({ "k": "x", "same": "" })), typed(json!({ "k": "y", "same": "" })), &[r#"a.k: "x" -> "y""#]),
            (
                json!(r#"{"Effect":"Allow","V":1}"#),
                json!(r#"{"V":1,"Effect":"Deny"}"#),
                &[r#"a.Effect: "Allow" -> "Deny""#],
            ),
            (json!("[1]"), json!("[ 1 ]"), &[r#"a: "[1]" -> "[ 1 ]""#]),
        ];
        for (before, after, expected) in table {
            let found: Vec<String> = changes("a", &before, &after).iter().map(Change::to_string).collect();
            assert_eq!(found, expected);
        }
    }
}
