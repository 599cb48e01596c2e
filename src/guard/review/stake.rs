//! What is at stake when a resource goes: the table of types, and the project's own rules.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use super::levels::{kind_of, without_keys};
use crate::config;
use crate::terraform::address;

const DATA_TYPES: &str = include_str!("data-types.txt");

/// Each listed type with its place in the file, or `None` for one that holds no data whatever its attributes say.
static RANKS: LazyLock<HashMap<&str, Option<usize>>> = LazyLock::new(|| {
    let lines = DATA_TYPES.lines().enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(rank, line)| line.strip_prefix('!').map_or((line, Some(rank)), |kind| (kind, None))).collect()
});

/// From the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stake {
    /// Made to be replaced, or named in `guard.ignore`.
    Routine,
    Ordinary,
    Data,
    Protected,
}

#[derive(Debug, Default)]
pub struct Rules {
    data: Patterns,
    protect: Patterns,
    ignore: Patterns,
    /// The blocks that had `prevent_destroy` at the last apply, as addresses without keys.
    prevent_destroy: BTreeSet<String>,
}

impl Rules {
    pub fn new(settings: &config::Guard, workspace: &str, prevent_destroy: BTreeSet<String>) -> Self {
        let [data, protect, ignore] =
            [&settings.data, &settings.protect, &settings.ignore].map(|patterns| Patterns::new(patterns, workspace));
        Self { data, protect, ignore, prevent_destroy }
    }

    /// Where it stands in a list of what holds data, or `None` if it holds none.
    pub fn data_rank(&self, address: &str, has_data_attribute: bool) -> Option<usize> {
        if self.data.cover(address) {
            return Some(0);
        }
        RANKS.get(kind_of(address)).copied().unwrap_or(has_data_attribute.then_some(0))
    }

    pub fn protects(&self, address: &str) -> bool {
        self.protect.cover(address)
    }

    pub fn ignores(&self, address: &str) -> bool {
        self.ignore.cover(address)
    }

    pub fn had_prevent_destroy(&self, address: &str) -> bool {
        !self.prevent_destroy.is_empty() && self.prevent_destroy.contains(&without_keys(address))
    }

    /// Whether losing this resource could stop an unattended run.
    pub fn is_at_stake(&self, address: &str, has_data_attribute: bool) -> bool {
        let holds_data = self.data_rank(address, has_data_attribute).is_some();
        (holds_data || self.protects(address) || self.had_prevent_destroy(address)) && !self.ignores(address)
    }
}

/// Every type that the table names, the exceptions too.
pub fn listed_types() -> impl Iterator<Item = &'static str> {
    RANKS.keys().copied()
}

/// `*` is the only wildcard, since a key may hold a `?`.
type Pattern = WildMatchPattern<'*', '\0'>;

#[derive(Debug, Default)]
struct Patterns(Vec<Pattern>);

impl Patterns {
    /// Without those that are limited to another workspace.
    fn new(patterns: &[String], workspace: &str) -> Self {
        let for_this_workspace = patterns.iter().filter_map(|text| match text.split_once(':') {
            Some((limit, rest)) if !limit.contains('[') => Pattern::new(limit).matches(workspace).then_some(rest),
            _ => Some(text),
        });
        // As with `-target`, a resource stands for its instances, and a module for all that is in it.
        let widened = for_this_workspace
            .map(address::normalize)
            .flat_map(|text| [text.to_string(), format!("{text}[*"), format!("{text}.*")]);
        Self(widened.map(|text| Pattern::new(&text)).collect())
    }

    fn cover(&self, address: &str) -> bool {
        let matches = |text: &str| self.0.iter().any(|pattern| pattern.matches(text));
        !self.0.is_empty() && (matches(address) || (address.contains('[') && matches(&without_keys(address))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_instances_and_modules_in_its_own_workspace() {
        for (pattern, address, is_covered) in [
            ("t.a", "t.a", true),
            ("t.a", "t.a[\"k\"]", true),
            ("t.a", "t.ab", false),
            ("t.a", "module.m.t.a", false),
            ("t.a*", "t.ab[0]", true),
            ("*.t.a", "module.m[1].t.a[2]", true),
            ("module.db", "module.db[0].t.a", true),
            ("module.db.*", "module.db[\"eu\"].t.a", true),
            ("module.db.*", "module.dbx.t.a", false),
            ("t.a[0]", "t.a[1]", false),
            ("t.a[\"x:y\"]", "t.a[\"x:y\"]", true),
            ("t.a[\"?\"]", "t.a[\"x\"]", false),
            ("prod:*", "t.a", true),
            ("pr*:t.a", "t.a", true),
            ("staging:*", "t.a", false),
        ] {
            assert_eq!(Patterns::new(&[pattern.to_owned()], "prod").cover(address), is_covered, "{pattern} {address}");
        }
    }

    #[test]
    fn data_is_known_by_type_or_attribute_and_a_database_comes_first() {
        let rank = |address, has_attribute| Rules::default().data_rank(address, has_attribute);
        assert!(
            rank("module.m.aws_db_instance.a", false).unwrap() < rank("aws_cloudwatch_log_group.a", false).unwrap()
        );
        assert!(rank("other_database.a", true).is_some() && rank("other_database.a", false).is_none());
        assert_eq!(rank("aws_iam_user.a", true), None);
    }

    #[test]
    fn the_table_has_one_type_on_a_line_and_none_twice() {
        let lines = DATA_TYPES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.count(), RANKS.len());
        for kind in listed_types() {
            assert!(kind.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'), "{kind}");
        }
    }
}
