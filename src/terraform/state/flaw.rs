//! Why some bytes are not a whole state.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use serde_json::error::Category;

use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It ends too early, as when its writer was killed.
    CutShort,
    /// It starts with this encoding's byte order mark. PowerShell's `>` writes one.
    Marked(&'static Encoding),
    NotJson {
        line: usize,
    },
    /// Terraform may still read it: it is more lenient about repeated keys and broken text.
    UnexpectedValue {
        line: usize,
    },
    NotAState,
}

impl Flaw {
    /// Only the place is kept, because the parser's own message could quote a value.
    pub(super) fn of(error: &serde_json::Error) -> Self {
        match error.classify() {
            Category::Eof | Category::Io => Self::CutShort,
            Category::Syntax => Self::NotJson { line: error.line() },
            Category::Data => Self::UnexpectedValue { line: error.line() },
        }
    }

    /// Words that follow the state's name.
    pub fn cause(self) -> String {
        match self {
            Self::CutShort => "is torn: it ends in the middle".to_owned(),
            Self::Marked(encoding) if encoding == UTF_8 => {
                "starts with a UTF-8 byte order mark (BOM), which Terraform cannot read".to_owned()
            }
            Self::Marked(encoding) => format!("is saved as {}, which Terraform cannot read", encoding.name()),
            Self::NotJson { line } => format!("is not valid JSON at line {line}"),
            Self::UnexpectedValue { line } => {
                format!("has a key or value at line {line} that does not belong in a state")
            }
            Self::NotAState => "is JSON, but not a state".to_owned(),
        }
    }

    /// The shell command that mends the file, where nothing but its encoding is wrong.
    pub fn conversion(self, path: &Path) -> Option<String> {
        let Self::Marked(encoding) = self else { return None };
        let convert = if encoding == UTF_8 { "tail -c +4" } else { "iconv -f UTF-16 -t UTF-8" };
        let (file, converted) = (ui::quote(path), ui::quote(path.with_added_extension("utf8")));
        Some(format!("{convert} {file} > {converted} && mv {converted} {file}"))
    }

    /// The cause, and the conversion if there is one.
    pub fn explain(self, path: &Path) -> String {
        match self.conversion(path) {
            Some(command) => format!("{}; convert it with: {command}", self.cause()),
            None => self.cause(),
        }
    }
}
