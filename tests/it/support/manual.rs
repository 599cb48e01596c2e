//! Keeps the manual's transcripts true.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

/// What differs from run to run: paths, `user@host`, and any word with a digit in it.
static VARYING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[ ('\x22=])[/~][^\s,)'\x22]*|\S+@\S+|[\w.:/+-]*\d[\w.:/+-]*").unwrap());

/// Finds the `text` block of a page under docs/ that is most like the output, and requires the output
/// to have each of its lines, in order. Commands (`$ …`) and the mark for a cut (`…`) are passed over.
#[track_caller]
pub fn assert_shows(page: &str, output: &str) {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    let printed = comparable_lines(output);
    let blocks = text.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let found_in = |block: &str| comparable_lines(block).iter().filter(|line| printed.contains(line)).count();
    let best = blocks.clone().map(found_in).max().unwrap_or(0);
    assert!(best > 0, "{page} has no transcript like this:\n{output}");

    let is_shown = |block: &str| {
        let mut rest = printed.iter();
        comparable_lines(block).iter().all(|line| rest.any(|it| it == line))
    };
    let closest: Vec<&str> = blocks.filter(|block| found_in(block) == best).collect();
    assert!(
        closest.iter().any(|block| is_shown(block)),
        "{page} shows:\n{}\nbut the run printed:\n{output}",
        closest[0]
    );
}

fn comparable_lines(text: &str) -> Vec<String> {
    let plain = anstream::adapter::strip_str(text).to_string().replace(" second ", " seconds ");
    let lines = plain.lines().map(str::trim).filter(|line| !["", "…"].contains(line) && !line.starts_with("$ "));
    lines.map(|line| VARYING.replace_all(line, "$1#").split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}
