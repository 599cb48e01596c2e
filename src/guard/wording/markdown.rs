//! A review as a comment for a pull request. An address may hold any text, and none of it may become markup.

use std::fmt::Write;

use crate::run::{Level, Notice};

/// Each notice comes with whether an unattended run stops at it.
pub fn markdown(notices: &[(Notice, bool)]) -> String {
    let mut text = String::from("### Plan review by tfshim\n");
    if notices.is_empty() {
        text.push_str("\nNo findings in the last plan.\n");
    }
    for (notice, stops) in notices {
        let label = match notice.level {
            Level::Warning if *stops => "Warning (stops an unattended apply)",
            Level::Warning => "Warning",
            Level::Note => "Note",
        };
        let _ = write!(text, "\n**{label}:** {}\n", prose(&notice.problem));
        text.push_str(&fenced(&notice.evidence));
        // What is set in under a line of advice is there to be pasted.
        let remedy: Vec<&str> = notice.remedy.iter().flat_map(|lines| lines.lines()).collect();
        for run in remedy.chunk_by(|one, next| one.starts_with(' ') == next.starts_with(' ')) {
            match run.iter().map(|line| line.strip_prefix("  ")).collect::<Option<Vec<&str>>>() {
                Some(code) => text.push_str(&fenced(&code)),
                None => text.push_str(&format!("\n{}\n", prose(&run.join("\n")))),
            }
        }
    }
    text
}

/// Every word that is not plainly one goes into a code span, where no link, mention or tag is live.
fn prose(text: &str) -> String {
    let word = |word: &str| {
        let bare = word.trim_end_matches([',', '.', ':', ';']);
        let is_plain = bare.chars().all(|c| c.is_alphanumeric() || c == '\'' || c == '-');
        if is_plain { word.to_owned() } else { span(bare) + &word[bare.len()..] }
    };
    let words = |text: &str| text.split(' ').map(word).collect::<Vec<_>>().join(" ");
    let line = |line: &str| {
        // A message sets a command off with backticks. Whatever stands between two is safe in a span too.
        let pieces = line.split('`').enumerate();
        let is_balanced = line.matches('`').count().is_multiple_of(2) && !line.contains('[');
        if is_balanced {
            pieces.map(|(at, it)| if at % 2 == 1 { span(it) } else { words(it) }).collect()
        } else {
            words(line)
        }
    };
    text.lines().map(line).collect::<Vec<String>>().join("\\\n")
}

fn span(text: &str) -> String {
    let (ticks, pad) = (ticks_around(text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn fenced(lines: &[impl AsRef<str>]) -> String {
    let code = lines.iter().map(AsRef::as_ref).collect::<Vec<_>>().join("\n");
    let fence = ticks_around(&code, 3);
    if lines.is_empty() { String::new() } else { format!("\n{fence}text\n{code}\n{fence}\n") }
}

/// More backticks than the text has in a row, so that it cannot end its own span or fence.
fn ticks_around(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_cannot_become_markup() {
        let address = "t.a[\"``` <img src=x> @team `\"]";
        let notice = Notice::warning(format!("{address} is destroyed:"))
            .with_evidence([format!("destroy  {address}")])
            .with_remedy("Run `git pull`, or add:")
            .with_remedy("  moved {\n  }");
        let expected = r#"### Plan review by tfshim

**Warning (stops an unattended apply):** ```` t.a["``` ```` `<img` `src=x>` `@team` `` `"] `` is destroyed:

````text
destroy  t.a["``` <img src=x> @team `"]
````

Run `git pull`, or add:

```text
moved {
}
```
"#;
        assert_eq!(markdown(&[(notice, true)]), expected);
    }
}
