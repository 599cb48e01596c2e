//! Changes the user's settings file, keeping its comments and its order.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use toml_edit::{Array, DocumentMut};

use super::layer;
use crate::paths::Paths;
use crate::{fs, ui};

pub struct UserFile<'a> {
    path: &'a Path,
    document: DocumentMut,
}

impl<'a> UserFile<'a> {
    /// Fails for a file that could not be written back whole.
    pub fn open(paths: &'a Paths) -> Result<Self> {
        let path = &paths.config_file;
        let bytes = layer::of_user(paths).map(|layer| layer.content).transpose().map_err(|problem| anyhow!(problem))?;
        // The parser's message quotes the line, and the list of problems has said what is wrong with it.
        let document = fs::decode(&bytes.unwrap_or_default()).parse::<DocumentMut>().ok();
        let document = document.filter(|document| document.get("backups").is_none_or(|item| item.is_table_like()));
        Ok(Self { path, document: document.with_context(|| format!("mend {} first", ui::path(path)))? })
    }

    pub fn set_recipients(&mut self, recipients: &[String]) {
        self.set_backups("recipients", Array::from_iter(recipients).into());
    }

    pub fn remove_recipients(&mut self) {
        if let Some(backups) = self.document.get_mut("backups").and_then(|item| item.as_table_like_mut()) {
            backups.remove("recipients");
        }
    }

    pub fn save(&self) -> Result<()> {
        fs::write_user_file(self.path, self.document.to_string().as_bytes())
    }

    fn set_backups(&mut self, key: &str, mut value: toml_edit::Value) {
        let item = &mut self.document.entry("backups").or_insert(toml_edit::table())[key];
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = toml_edit::value(value);
    }
}
