//! Joins the warnings of a plan and of its apply, as Terraform does when it has not shown the first before a question.

use std::ops::Range;

use memchr::memmem;

/// The very first bytes of a warning, in each style. A reset before them belongs to the line above.
const STARTS: [&str; 5] =
    ["\x1b[33m╷", "\x1b[33m\n\x1b[1m\x1b[33mWarning", "\n\x1b[1m\x1b[33mWarnings:", "\nWarnings:", "\nWarning: "];
const BOX_SIDE: &str = "\x1b[33m│\x1b[0m \x1b[0m";
const BOX_END: &str = "\x1b[33m╵";

pub struct Warning(String);

/// The text before the first warning, and the warnings.
pub fn split(text: &[u8]) -> (&[u8], Vec<Warning>) {
    let of_each_style = STARTS.iter().map(|start| memmem::find_iter(text, start).collect::<Vec<_>>());
    let starts = of_each_style.into_iter().find(|starts| !starts.is_empty()).unwrap_or_default();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let warnings =
        starts.iter().zip(ends).map(|(start, end)| Warning(String::from_utf8_lossy(&text[*start..end]).into()));
    (&text[..starts.first().copied().unwrap_or(text.len())], warnings.collect())
}

/// Those that point into the configuration come last, and are shown once for each heading.
pub fn join(mut all: Vec<Warning>, of_apply: Vec<Warning>) -> Vec<u8> {
    for warning in of_apply {
        let is_similar =
            |it: &&mut Warning| it.has_source() && warning.has_source() && it.heading() == warning.heading();
        match all.iter_mut().find(is_similar) {
            Some(first) => first.set_others(first.others().saturating_add(warning.others()).saturating_add(1)),
            None => all.push(warning),
        }
    }
    all.sort_by_cached_key(Warning::has_source);
    all.into_iter().flat_map(|warning| warning.0.into_bytes()).collect()
}

impl Warning {
    /// Under `-auto-approve` these are dropped from the plan's, since the apply checks again.
    pub fn is_of_a_check(&self) -> bool {
        self.heading().is_some_and(|heading| heading.contains("Check block assertion"))
    }

    fn heading(&self) -> Option<&str> {
        self.0.lines().find(|line| line.contains("Warning: "))
    }

    fn has_source(&self) -> bool {
        self.0.lines().any(|line| line.contains("  on ") && line.contains(" line "))
    }

    /// Where it says how many similar ones there are.
    fn count(&self) -> Option<Range<usize>> {
        let end = self.0.rfind(" elsewhere)")?;
        Some(self.0[..end].rfind("(and ")? + "(and ".len()..end)
    }

    fn others(&self) -> usize {
        self.count().map_or(0, |count| self.0[count].split(' ').next().and_then(|it| it.parse().ok()).unwrap_or(1))
    }

    fn set_others(&mut self, others: usize) {
        let words = match others {
            1 => "one more similar warning".to_owned(),
            others => format!("{others} more similar warnings"),
        };
        match (self.count(), self.0.rfind(BOX_END)) {
            (Some(count), _) => self.0.replace_range(count, &words),
            (None, Some(end)) => self.0.insert_str(end, &format!("{BOX_SIDE}\n{BOX_SIDE}(and {words} elsewhere)\n")),
            (None, None) => self.0 += &format!("\n(and {words} elsewhere)\n"),
        }
    }
}
