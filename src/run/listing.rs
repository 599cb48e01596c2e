//! Cuts a long list short for a message.

/// More lines than this are counted, not listed.
pub const LINE_LIMIT: usize = 10;
/// The same for names within one line.
const NAME_LIMIT: usize = 3;

/// The first few lines, and then how many more there are. `command` lists them all.
pub fn first_few(lines: impl ExactSizeIterator<Item = String>, command: Option<&str>) -> Vec<String> {
    at_most(LINE_LIMIT, lines, || command.map(str::to_owned))
}

/// As `first_few`, for items that take more or less room.
pub fn at_most(
    limit: usize,
    items: impl IntoIterator<Item = String>,
    command: impl FnOnce() -> Option<String>,
) -> Vec<String> {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(limit).collect();
    let rest = items.count();
    if rest > 0 {
        let hint = command().map(|command| format!("; to see all, run: {command}")).unwrap_or_default();
        shown.push(format!("and {rest} more{hint}"));
    }
    shown
}

/// Such as "a, b, c and 2 more".
pub fn first_few_in_a_line(names: &[String]) -> String {
    let (first, rest) = names.split_at(names.len().min(NAME_LIMIT));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{}{more}", crate::ui::inline(&first.join(", ")))
}
