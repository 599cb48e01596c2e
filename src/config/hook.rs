//! A `[[hooks]]` table.

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml::Spanned;
use toml::de::DeValue;

use super::settings::{locate, string_list};

#[derive(Clone, Debug, Serialize)]
pub struct Hook {
    pub when: When,
    /// Empty means every command.
    pub commands: Vec<String>,
    /// The program and its arguments.
    pub run: Vec<String>,
    pub file: PathBuf,
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    Pre,
    Post,
    Error,
}

impl When {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pre => "pre",
            Self::Post => "post",
            Self::Error => "error",
        }
    }
}

impl Hook {
    /// An error carries the byte offset of what is wrong.
    pub(super) fn parse(table: &Spanned<DeValue>, file: &Path, line: usize) -> Result<Self, (usize, String)> {
        let whole = |message: &str| (table.span().start, message.to_owned());
        let fields = table.get_ref().as_table().ok_or_else(|| whole("write each hook as a [[hooks]] table"))?;
        let (mut when, mut commands, mut run) = (None, Vec::new(), None);
        for (key, value) in fields {
            let wrong = |message: &str| (key.span().start, message.to_owned());
            let value = value.get_ref();
            match key.get_ref().as_ref() {
                "when" => {
                    let mut moments = [When::Pre, When::Post, When::Error].into_iter();
                    let found = moments.find(|when| value.as_str() == Some(when.name()));
                    when = Some(found.ok_or_else(|| wrong(r#"a hook's `when` must be "pre", "post" or "error""#))?);
                }
                "commands" => {
                    commands = string_list(value)
                        .ok_or_else(|| wrong(r#"a hook's `commands` must be a list, such as ["apply"]"#))?;
                }
                "run" => {
                    let words = match value.as_str() {
                        Some(script) => Some(vec!["sh".to_owned(), "-c".to_owned(), script.to_owned()]),
                        None => string_list(value).filter(|words| !words.is_empty()),
                    };
                    run = Some(words.ok_or_else(|| wrong("a hook's `run` must be a string or a list of strings"))?);
                }
                other => return Err(wrong(&format!("unknown hook key `{other}`; use when, commands and run"))),
            }
        }
        Ok(Self {
            when: when.ok_or_else(|| whole(r#"this hook lacks `when`; add when = "pre", "post" or "error""#))?,
            commands,
            run: run.ok_or_else(|| whole("this hook lacks `run`; add the command to run"))?,
            file: file.to_owned(),
            line,
        })
    }

    /// A bare name is looked up on PATH; a relative path is relative to the file that names it.
    pub fn program(&self, home: Option<&Path>) -> PathBuf {
        let program = self.run.first().map_or("", String::as_str);
        match self.file.parent() {
            Some(dir) if program.contains('/') => locate(program, dir, home),
            _ => program.into(),
        }
    }
}
