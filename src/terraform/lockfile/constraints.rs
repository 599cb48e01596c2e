//! Version constraints on providers. They differ from `required_version`'s: `~> 1` stays below 2,
//! and a lock file must spell them in one normal form.

use std::collections::BTreeSet;
use std::fmt;

/// Terms that must all hold, in the order in which a lock file lists them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints(BTreeSet<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    bound: Release,
    operator: Operator,
}

/// In the order of terms that have the same bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Operator {
    Above,
    AtLeast,
    Equal,
    /// `~> 1.2.3`
    SameMinor,
    /// `~> 1.2`
    SameMajor,
    AtMost,
    Below,
    NotEqual,
}

/// A provider's version, in the order of semantic versioning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    numbers: [u64; 3],
    is_final: bool,
    prerelease: Vec<Identifier>,
    /// The prerelease and the build metadata as written, each with its sign.
    suffix: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Text(String),
}

impl Release {
    /// Takes a leading `v` and missing numbers too, which Terraform does not.
    pub fn parse(text: &str) -> Option<Self> {
        Self::with_number_count(text).map(|(release, _)| release)
    }

    fn with_number_count(text: &str) -> Option<(Self, usize)> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let written: Vec<u64> = core.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let mut numbers = [0; 3];
        numbers.get_mut(..written.len())?.copy_from_slice(&written);
        if !super::is_version(text) || suffix.ends_with(['-', '+']) {
            return None;
        }
        let label = suffix.split('+').next().and_then(|label| label.strip_prefix('-'));
        let identifier = |part: &str| part.parse().map_or_else(|_| Identifier::Text(part.into()), Identifier::Number);
        let prerelease = label.into_iter().flat_map(|label| label.split('.')).map(identifier).collect();
        Some((Self { numbers, is_final: label.is_none(), prerelease, suffix: suffix.to_owned() }, written.len()))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}{}", self.suffix)
    }
}

impl Constraints {
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return Some(Self::default());
        }
        text.split(',').map(Term::parse).collect::<Option<_>>().map(Self)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Whether these are `other`'s terms, perhaps with more.
    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// `None` where prereleases or build metadata make it a question for Terraform.
    pub fn allows(&self, version: &str) -> Option<bool> {
        let release = Release::parse(version)?;
        if self.0.iter().all(|term| term.operator == Operator::Equal && term.bound == release) && !self.0.is_empty() {
            return Some(true);
        }
        let is_plain = release.suffix.is_empty() && self.0.iter().all(|term| term.bound.suffix.is_empty());
        is_plain.then(|| self.0.iter().all(|term| term.allows(&release)))
    }

    /// Whether the version is a prerelease that no `=` term names, which Terraform never selects.
    pub fn passes_over(&self, version: &str) -> bool {
        let is_named =
            |release: &Release| self.0.iter().any(|term| term.operator == Operator::Equal && term.bound == *release);
        Release::parse(version).is_some_and(|release| !release.is_final && !is_named(&release))
    }

    /// The version that an `=` term leaves as the only choice.
    pub fn only(&self) -> Option<String> {
        let version = self.0.iter().find(|term| term.operator == Operator::Equal)?.bound.to_string();
        (self.allows(&version) == Some(true)).then_some(version)
    }

    /// As a lock file has them; `None` if there are none.
    pub fn normal_form(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.iter().map(Term::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (sign, bound) = text.split_at(text.find(|c| !"~<>=!".contains(c))?);
        let (bound, number_count) = Release::with_number_count(bound)?;
        let operator = match sign {
            "" | "=" => Operator::Equal,
            "!=" => Operator::NotEqual,
            ">" => Operator::Above,
            ">=" => Operator::AtLeast,
            "<" => Operator::Below,
            "<=" => Operator::AtMost,
            "~>" if number_count == 3 => Operator::SameMinor,
            "~>" => Operator::SameMajor,
            _ => return None,
        };
        Some(Self { bound, operator })
    }

    fn allows(&self, release: &Release) -> bool {
        let (version, bound) = (release.numbers, self.bound.numbers);
        match self.operator {
            Operator::Above => version > bound,
            Operator::AtLeast => version >= bound,
            Operator::Equal => version == bound,
            Operator::SameMinor => version >= bound && version[..2] == bound[..2],
            Operator::SameMajor => version >= bound && version[0] == bound[0],
            Operator::AtMost => version <= bound,
            Operator::Below => version < bound,
            Operator::NotEqual => version != bound,
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Release { numbers: [major, minor, _], suffix, .. } = &self.bound;
        let sign = match self.operator {
            Operator::SameMajor => return write!(f, "~> {major}.{minor}{suffix}"),
            Operator::Above => "> ",
            Operator::AtLeast => ">= ",
            Operator::Equal => "",
            Operator::SameMinor => "~> ",
            Operator::AtMost => "<= ",
            Operator::Below => "< ",
            Operator::NotEqual => "!= ",
        };
        write!(f, "{sign}{}", self.bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constraints_have_one_normal_form() {
        for (written, normal) in [
            (">= 3.0", ">= 3.0.0"),
            ("= 3.2.4", "3.2.4"),
            ("~> 3", "~> 3.0"),
            ("~>3.2.0", "~> 3.2.0"),
            ("< 4, >= 3.1", ">= 3.1.0, < 4.0.0"),
            (">= 3, >= 3.0.0, ~> 3.0, ~> 3.0.0, 3", ">= 3.0.0, 3.0.0, ~> 3.0.0, ~> 3.0"),
            ("!= 3.10.0, != 3.9.0", "!= 3.9.0, != 3.10.0"),
            ("1.0.0, >= 1.0.0-rc.10, > 1.0.0-rc.9", "> 1.0.0-rc.9, >= 1.0.0-rc.10, 1.0.0"),
        ] {
            assert_eq!(Constraints::parse(written).unwrap().normal_form().as_deref(), Some(normal), "{written}");
        }
        for invalid in ["^3", "3.x", ">= 3 < 4", "=> 3", "1.2.3.4", "3,", ">=", "1.0.0-", "latest"] {
            assert_eq!(Constraints::parse(invalid), None, "{invalid}");
        }
    }

    #[test]
    fn constraints_allow_what_terraform_allows_or_give_no_answer() {
        for (constraints, version, answer) in [
            ("", "3.2.4", Some(true)),
            ("~> 3", "3.9.0", Some(true)),
            ("~> 3", "4.0.0", Some(false)),
            ("~> 3.2.0", "3.3.0", Some(false)),
            (">= 3.1, != 3.2.4", "3.2.4", Some(false)),
            ("3.2", "3.2.4", Some(false)),
            ("1.0.0-rc1", "1.0.0-rc1", Some(true)),
            (">= 0.1", "1.0.0-rc1", None),
            ("", "1.0.0-rc1", None),
        ] {
            assert_eq!(Constraints::parse(constraints).unwrap().allows(version), answer, "{constraints} {version}");
        }
        let only = |text| Constraints::parse(text).unwrap().only();
        assert_eq!([only(">= 3, 3.2.4"), only("> 4, 3.2.4"), only("~> 3.2.4")], [Some("3.2.4".into()), None, None]);
    }
}
