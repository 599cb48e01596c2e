//! Everything tfshim says. Nothing passes through here with a terminal escape in it, and a closed
//! stream is never an error.

mod progress;
mod style;
mod table;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Serialize;

use crate::env::Env;
pub use progress::Progress;
pub use style::{Span, Style, print_spans};
pub use table::{Table, print_table};

static DEBUG: AtomicBool = AtomicBool::new(false);
static IS_FOR_A_PROGRAM: AtomicBool = AtomicBool::new(false);
static COLOR_ALLOWED: AtomicBool = AtomicBool::new(false);

pub fn init(env: &Env) {
    DEBUG.store(env.text("TFSHIM_LOG") == Some("debug"), Ordering::Relaxed);
    let color = env.get("NO_COLOR").is_none() && env.text("TERM") != Some("dumb");
    COLOR_ALLOWED.store(color, Ordering::Relaxed);
}

pub fn forbid_color() {
    COLOR_ALLOWED.store(false, Ordering::Relaxed);
}

pub fn color() -> bool {
    COLOR_ALLOWED.load(Ordering::Relaxed) && io::stderr().is_terminal()
}

fn stdout_color() -> bool {
    COLOR_ALLOWED.load(Ordering::Relaxed) && io::stdout().is_terminal()
}

/// Whether a person reads the report. What goes into a pipe keeps its form, for scripts.
pub fn is_for_a_person() -> bool {
    !IS_FOR_A_PROGRAM.load(Ordering::Relaxed) && io::stdout().is_terminal() && io::stderr().is_terminal()
}

/// For `--json`, which is the same on a terminal and in a pipe.
pub fn report_to_a_program() {
    IS_FOR_A_PROGRAM.store(true, Ordering::Relaxed);
}

fn stdout_width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// A message on stderr. Lines after the first are indented under it.
pub fn note(message: impl Display) {
    let prefix = if color() { "\x1b[1;33mtfshim:\x1b[0m" } else { "tfshim:" };
    let text = escape(message.to_string().trim_end(), true).replace('\n', "\n  ");
    progress::suspend(|| drop(io::stderr().write_all(format!("{prefix} {text}\n").as_bytes())));
}

/// Sets a message apart from Terraform's lines on a terminal. In a log an empty line would be noise.
pub fn gap() {
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(b"\n");
    }
}

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {error:#}"));
}

/// Explains a decision under `TFSHIM_LOG=debug`. Never pass argument values or backend settings.
pub fn debug(message: impl FnOnce() -> String) {
    if DEBUG.load(Ordering::Relaxed) {
        note(format_args!("debug: {}", message()));
    }
}

/// A line of a report, on stdout. The shim itself never calls this.
pub fn print(line: impl Display) {
    let _ = writeln!(io::stdout(), "{}", escape(&line.to_string(), true));
}

/// Indented prose, on stdout. On a terminal its lines are broken between words, to fit.
pub fn print_wrapped(indent: &str, text: &str) {
    wrapped(indent.len(), text).iter().for_each(|line| print(format_args!("{indent}{line}")));
}

/// The lines of a text, broken between words where stdout is a terminal that has no room for them after `indent`.
pub fn wrapped(indent: usize, text: &str) -> Vec<String> {
    let room = stdout_width().unwrap_or(usize::MAX).saturating_sub(indent);
    text.lines().flat_map(|line| wrap(line, room)).collect()
}

fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= room => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    // JSON escapes the C0 controls itself; C1 and bidirectional controls are left to us.
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c != '\n' && is_unsafe(c) {
            text.push_str(&format!("\\u{:04x}", c as u32));
        } else {
            text.push(c);
        }
    }
    print(text);
    Ok(())
}

/// Asks on stderr and reads one line; `None` at the end of input.
pub fn ask(question: &str) -> Option<String> {
    let _ = write!(io::stderr(), "{} ", escape(question, true));
    let mut answer = String::new();
    let answered = io::stdin().lock().read_line(&mut answer).is_ok_and(|count| count > 0);
    if !answered || !io::stdin().is_terminal() {
        let _ = writeln!(io::stderr());
    }
    answered.then(|| answer.trim().to_owned())
}

/// Fails unless the answer is "yes". `untouched` starts the error, as in "nothing was deleted".
pub fn confirm(question: &str, untouched: &str) -> Result<()> {
    match ask(&format!("{question} Type 'yes' to go on:")) {
        Some(answer) if answer == "yes" => Ok(()),
        Some(answer) if answer.starts_with(['y', 'Y']) => {
            bail!("{untouched}: only the whole word counts; run the command again and type 'yes'")
        }
        Some(_) => bail!("{untouched}"),
        None => bail!("{untouched}: there was no answer; to go on without a question, add --yes"),
    }
}

/// Someone else's text, kept to one line so that it cannot pose as a message of ours.
pub fn inline(text: &str) -> Cow<'_, str> {
    escape(text, false)
}

pub fn path(path: &Path) -> String {
    inline(&path.to_string_lossy()).into_owned()
}

/// One word of a command that the user may paste into a shell.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let word = inline(&word);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into_owned();
    }
    shlex::try_quote(&word).map_or_else(|_| "''".to_owned(), Cow::into_owned)
}

/// A URL without its user, password, query and fragment, any of which may be a credential.
pub fn redact_url(url: &str) -> String {
    crate::url::Url::parse(url).map_or_else(|| "(a malformed URL)".to_owned(), |url| url.place())
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub fn ago(time: Timestamp) -> String {
    let seconds = (Timestamp::now().as_second() - time.as_second()).max(0) as usize;
    let amount = match seconds {
        0..120 => count(seconds, "second"),
        120..7200 => count(seconds / 60, "minute"),
        7200..172_800 => count(seconds / 3600, "hour"),
        _ => count(seconds / 86_400, "day"),
    };
    format!("{amount} ago")
}

pub fn local_time(time: Timestamp) -> String {
    let zoned = time.to_zoned_datetime(jiff::tz::TimeZone::system());
    zoned.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// For a column. A terminal has no room for the seconds.
pub fn time_in_a_table(time: Timestamp) -> String {
    let text = local_time(time);
    text.rsplit_once(':').filter(|_| is_for_a_person()).map_or(text.as_str(), |(minutes, _)| minutes).to_owned()
}

/// "1 resource", "2 resources".
pub fn count(amount: usize, noun: &str) -> String {
    format!("{amount} {noun}{}", if amount == 1 { "" } else { "s" })
}

/// Whether a terminal would act on the character rather than show it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep_newlines: bool) -> Cow<'_, str> {
    let must_escape = |c: char| is_unsafe(c) && !(keep_newlines && c == '\n');
    if !text.contains(must_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if must_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_loses_its_escapes() {
        assert_eq!(inline("a\x1b[2J\nb\u{9b}\u{202e}"), r"a\u{1b}[2J\nb\u{9b}\u{202e}");
    }

    #[test]
    fn prose_is_broken_between_words_only() {
        assert_eq!(
            wrap("  see 20270105T140211204-9f8e7d6c or not", 12),
            ["  see", "20270105T140211204-9f8e7d6c", "or not"]
        );
    }

    #[test]
    fn quoted_words_stay_one_word() {
        for word in ["a b", "$(id)", "it's", "a[\"k\"]", "`x`;y", "", "-out=x"] {
            assert_eq!(shlex::split(&quote(word)), Some(vec![word.to_owned()]));
        }
    }

    #[test]
    fn urls_lose_their_credentials() {
        for (url, shown) in [
            ("https://u:p@h:1/a@b?token=x", "https://h:1/a@b"),
            ("https://u:p/q@h/a", "https://h/a"),
            ("https://u:p@q@h", "https://h"),
            ("http://[::1]/a@b", "http://[::1]/a@b"),
        ] {
            assert_eq!(redact_url(url), shown);
        }
    }
}
