//! Resource instance addresses, such as `module.a["k"].aws_instance.web[0]`.

use serde_json::Value;

pub(super) use super::quoting::quoted_length;
pub use super::quoting::{Quoting, normalize, quote};

/// An address taken apart. Keys keep their brackets, and are empty where there is none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub modules: Vec<Step<'a>>,
    pub kind: &'a str,
    pub resource: Step<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    pub name: &'a str,
    pub key: &'a str,
}

impl<'a> Address<'a> {
    /// Accepts only a managed resource's address that is safe to write into HCL as it stands.
    pub fn parse(text: &'a str) -> Option<Self> {
        let steps = steps(text)?;
        let (path, [kind, resource]) = steps.split_last_chunk()?;
        let is_module = |pair: &[Step]| pair.len() == 2 && pair[0] == Step { name: "module", key: "" };
        (path.chunks(2).all(is_module) && kind.key.is_empty() && kind.name != "module").then(|| Self {
            modules: path.chunks(2).map(|pair| pair[1]).collect(),
            kind: kind.name,
            resource: *resource,
        })
    }
}

/// Whether `target`, as written in a `moved` or `removed` block, covers `address`. Both are relative
/// to the same module, and a step without a key covers every instance.
pub fn covers(target: &str, address: &str) -> bool {
    let (Some(target), Some(address)) = (steps(target), steps(address)) else {
        return false;
    };
    let matches = |(wide, narrow): (&Step, &Step)| wide.name == narrow.name && ["", narrow.key].contains(&wide.key);
    target.len() <= address.len() && target.iter().zip(&address).all(matches)
}

/// Whether a `moved` block takes `address` away. With a key in `to`, a `from` without one means only the
/// instance that has none, as when `count` is added.
pub fn moves(from: &str, to: &str, address: &str) -> bool {
    let is_other_instance = to.ends_with(']') && address.strip_prefix(from).is_some_and(|rest| rest.starts_with('['));
    covers(from, address) && !is_other_instance
}

pub fn is_data(address: &str) -> bool {
    steps(address).is_some_and(|steps| steps.len() % 2 == 1)
}

/// Whether the resource, or a module that it is in, has `count`.
pub fn has_index(address: &str) -> bool {
    let is_index = |step: &Step| !step.key.is_empty() && !step.key.starts_with("[\"");
    steps(address).is_some_and(|steps| steps.iter().any(is_index))
}

/// Writes an address as Terraform does, from the fields that states and old plans store.
pub fn compose(module: &str, kind: &str, name: &str, key: &Value) -> String {
    let module = normalize(module);
    let dot = if module.is_empty() { "" } else { "." };
    match key {
        Value::Null => format!("{module}{dot}{kind}.{name}"),
        Value::String(key) => format!("{module}{dot}{kind}.{name}[{}]", quote(key)),
        index => format!("{module}{dot}{kind}.{name}[{index}]"),
    }
}

fn steps(mut text: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    loop {
        let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let (name, rest) = text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()));
        let (key, rest) = rest.split_at(key_length(rest)?);
        if name.is_empty() {
            return None;
        }
        steps.push(Step { name, key });
        if rest.is_empty() {
            return Some(steps);
        }
        text = rest.strip_prefix('.')?;
    }
}

fn key_length(text: &str) -> Option<usize> {
    let Some(inner) = text.strip_prefix('[') else { return Some(0) };
    let bytes = inner.as_bytes();
    let mut end = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if end == 0 {
        inner.strip_prefix('"')?;
        end = 1;
        loop {
            end += match bytes.get(end..)? {
                [b'"', ..] => break,
                [b'\\', ..] => 2,
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
                [b'$' | b'%', b'{', ..] | [b'\n', ..] => return None,
                _ => 1,
            };
        }
        end += 1;
    }
    (bytes.get(end) == Some(&b']')).then_some(end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_may_hold_anything() {
        let text = compose("module.a[\"x.y]\"]", "t", "n", &"q\"].${b}\n".into());
        assert_eq!(text, r#"module.a["x.y]"].t.n["q\"].$${b}\n"]"#);
        let address = Address::parse(&text).unwrap();
        assert_eq!((address.modules[0].name, address.kind, address.resource.name), ("a", "t", "n"));
    }

    #[test]
    fn what_is_not_an_address_is_refused() {
        for text in ["", "t", "module.a", "data.t.n", "t.n[", "t.n[\"${x}\"]", "t.n\n}", "t.n[0]x", "t..n", "t.n[\"\\"]
        {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_step_without_a_key_covers_every_instance() {
        assert!(covers("module.a", "module.a[0].t.n") && covers("t.n", "t.n[\"k\"]"));
        assert!(!covers("t.n[0]", "t.n[1]") && !covers("t.n", "t.name"));
    }
}
