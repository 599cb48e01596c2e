//! An address as the blocks that lead to it: each module call, and then the resource.

use crate::terraform::address::Address;

/// For `module.a[0].t.n["k"]`, the second level is the block `t.n`, with the key `["k"]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level<'a> {
    /// As `module.a` or `t.n`.
    pub block: &'a str,
    /// With its brackets, or empty.
    pub key: &'a str,
    /// The address up to the block's name.
    pub call: &'a str,
    /// The address up to the end of the key.
    pub instance: &'a str,
}

impl<'a> Level<'a> {
    pub fn index(&self) -> Option<usize> {
        self.key.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
    }

    /// A `for_each` key, without its quotes.
    pub fn word(&self) -> Option<&'a str> {
        self.key.strip_prefix("[\"")?.strip_suffix("\"]")
    }

    /// The module instance that holds the block, with a dot at the end. Empty for the root.
    pub fn parent(&self) -> &'a str {
        &self.call[..self.call.len() - self.block.len()]
    }
}

/// Outermost first. None for an address that is not safe to write into HCL.
pub fn levels(text: &str) -> Vec<Level<'_>> {
    let Some(address) = Address::parse(text) else { return Vec::new() };
    let steps = address.modules.iter().map(|step| ("module", step)).chain([(address.kind, &address.resource)]);
    let mut start = 0;
    let mut levels = Vec::new();
    for (kind, step) in steps {
        let name_end = start + kind.len() + ".".len() + step.name.len();
        let key_end = name_end + step.key.len();
        let (block, call, instance) = (&text[start..name_end], &text[..name_end], &text[..key_end]);
        levels.push(Level { block, key: step.key, call, instance });
        start = key_end + ".".len();
    }
    levels
}

/// The last level that has a key or an index.
pub fn innermost_keyed<'a>(levels: &[Level<'a>]) -> Option<Level<'a>> {
    levels.iter().rfind(|level| !level.key.is_empty()).copied()
}

pub fn without_keys(address: &str) -> String {
    levels(address).iter().map(|level| level.block).collect::<Vec<_>>().join(".")
}

/// The resource's type.
pub fn kind_of(address: &str) -> &str {
    Address::parse(address).map_or("", |address| address.kind)
}
