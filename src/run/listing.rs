//! Cuts a long list short for a message.

/// More lines than this are counted, not listed.
const LINE_LIMIT: usize = 10;
/// The same for names within one line.
const NAME_LIMIT: usize = 3;

/// The first few lines, and then how many more there are. `command` lists them all.
pub fn first_few(lines: impl ExactSizeIterator<Item = String>, command: Option<&str>) -> Vec<String> {
    let rest = lines.len().saturating_sub(LINE_LIMIT);
    let hint = command.map(|command| format!("; to see all, run: {command}")).unwrap_or_default();
    lines.take(LINE_LIMIT).chain((rest > 0).then(|| format!("and {rest} more{hint}"))).collect()
}

/// Such as "a, b, c and 2 more".
pub fn first_few_in_a_line(names: &[String]) -> String {
    let (first, rest) = names.split_at(names.len().min(NAME_LIMIT));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{}{more}", crate::ui::inline(&first.join(", ")))
}
