//! Version constraints, with the meaning that Terraform gives `required_version`.

use std::cmp::Ordering;

use super::{Version, Written};

/// The longest constraint that is read, in bytes.
const LENGTH_LIMIT: usize = 1024;

/// Terms that must all hold. With none, every version is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    operator: Operator,
    bound: Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    /// `~>`: only the last number written may grow.
    Pessimistic,
}

const OPERATORS: [(&str, Operator); 7] = [
    ("~>", Operator::Pessimistic),
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("!=", Operator::NotEqual),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
];

impl Constraints {
    /// `None` for text that Terraform rejects.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LENGTH_LIMIT {
            return None;
        }
        Some(Self { terms: text.split(',').map(Term::parse).collect::<Option<_>>()? })
    }

    pub fn at_least(version: &Version) -> Self {
        let numbers = vec![version.major, version.minor, version.patch];
        let bound = Written { numbers, prerelease: version.prerelease.clone() };
        Self { terms: vec![Term { operator: Operator::AtLeast, bound }] }
    }

    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        for term in &other.terms {
            if !self.terms.contains(term) {
                self.terms.push(term.clone());
            }
        }
        self
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.terms.iter().all(|term| term.allows(version))
    }

    /// Whether a term spells out this very version.
    pub fn names(&self, version: &Version) -> bool {
        self.terms.iter().any(|term| term.bound.version() == *version)
    }

    /// The version that an `=` term leaves as the only choice.
    pub fn only(&self) -> Option<Version> {
        let term = self.terms.iter().find(|term| term.operator == Operator::Equal)?;
        Some(term.bound.version()).filter(|version| self.allows(version))
    }

    /// The lowest number allowed, released or not. `None` if the terms contradict each other.
    pub fn floor(&self) -> Option<Version> {
        // The lowest solution is on a bound or right after one.
        let around = |term: &Term| {
            let bound = term.bound.version();
            [Version::new(bound.major, bound.minor, bound.patch + 1), bound.core(), bound]
        };
        let mut candidates: Vec<Version> = self.terms.iter().flat_map(around).chain([Version::new(0, 0, 0)]).collect();
        candidates.sort();
        candidates.into_iter().find(|version| self.allows(version))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let split = OPERATORS.iter().find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?)));
        let (operator, bound) = split.unwrap_or((Operator::Equal, text));
        Some(Self { operator, bound: Written::parse(bound.trim_ascii())? })
    }

    fn allows(&self, version: &Version) -> bool {
        let order = self.compare(version);
        match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Below => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Pessimistic => {
                let fixed = self.bound.numbers.split_last().map_or(&[][..], |(_, fixed)| fixed);
                order.is_ge() && [version.major, version.minor].starts_with(fixed)
            }
        }
    }

    /// A prerelease counts as its core version, unless the bound is a prerelease too.
    fn compare(&self, version: &Version) -> Ordering {
        let bound = self.bound.version();
        let order = if bound.is_prerelease() { version.cmp(&bound) } else { version.core().cmp(&bound) };
        let goes_further = self.bound.numbers.iter().skip(3).any(|number| *number > 0);
        order.then(if goes_further { Ordering::Less } else { Ordering::Equal })
    }
}
