//! The little of a module that choosing a version needs: its constraints and its module calls.
//!
//! This runs before every unpinned call, and never fails: a broken file is Terraform's to report.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::json::Json;
use super::{is_json, is_override, split_name};
use crate::terraform::{Flavor, hcl};
use crate::{fs, ui};

const WANTED: [(&str, &str); 3] =
    [("terraform", "required_version"), ("module", "source"), ("language", "compatible_with")];

#[derive(Default, Deserialize, Serialize)]
pub struct Header {
    /// Every file could be read.
    pub is_complete: bool,
    required: Vec<Setting>,
    /// OpenTofu's `language { compatible_with { opentofu = … } }`.
    compatible: Vec<Setting>,
    /// By the name of the call.
    pub calls: BTreeMap<String, Source>,
}

#[derive(Deserialize, Serialize)]
pub enum Source {
    Local(String),
    /// Only the directory after `//`, which may be empty: the rest may hold a token.
    Remote {
        subdir: String,
    },
}

#[derive(Deserialize, Serialize)]
pub struct Setting {
    pub file: PathBuf,
    /// Unknown in JSON.
    pub line: Option<usize>,
    /// `None` for null, or for a value that is not a constant.
    pub text: Option<String>,
    is_required_version: bool,
}

impl Setting {
    /// Whether it is a `required_version` in a file that Terraform reads too.
    pub fn is_for_terraform(&self) -> bool {
        self.is_required_version && split_name(fs::file_name(&self.file)).is_some_and(|(_, kind, _)| kind == "tf")
    }
}

impl Header {
    pub fn read(files: &[PathBuf], flavor: Flavor) -> Self {
        let mut header = Self { is_complete: true, ..Self::default() };
        for file in files {
            match fs::read_text(file, hcl::SIZE_LIMIT) {
                Ok(Some(text)) if is_json(file) => header.merge(file, Self::from_json(file, &text)),
                Ok(Some(text)) => header.merge(file, Self::from_native(file, &text)),
                Ok(None) => {}
                Err(error) => {
                    header.is_complete = false;
                    ui::debug(|| format!("not searched for required_version: {error:#}"));
                }
            }
        }
        if flavor == Flavor::Terraform {
            header.compatible.clear();
        }
        header
    }

    pub fn constraints(&self) -> Vec<(&Setting, String)> {
        let mut found = Vec::new();
        // No release before 1.12 can read a `language` block, and none since heeds what is for Terraform.
        for setting in self.required.iter().filter(|it| self.compatible.is_empty() || !it.is_for_terraform()) {
            found.extend(setting.text.clone().map(|text| (setting, text)));
        }
        for setting in &self.compatible {
            found.extend(setting.text.as_ref().map(|text| (setting, format!("{}, >= 1.12", text.trim()))));
        }
        found
    }

    fn merge(&mut self, file: &Path, other: Self) {
        for (settings, more) in [(&mut self.required, other.required), (&mut self.compatible, other.compatible)] {
            if !more.is_empty() && is_override(fs::file_name(file)) {
                settings.clear();
            }
            settings.extend(more);
        }
        self.calls.extend(other.calls);
    }

    fn from_native(file: &Path, text: &str) -> Self {
        let mut header = Self::default();
        if !WANTED.iter().any(|(outer, inner)| mentions(text, inner) && mentions(text, outer)) {
            return header;
        }
        for hcl::Excerpt { block, line } in hcl::excerpts(text, &WANTED) {
            let value = |body: &hcl_edit::structure::Body, name| Some(hcl::constant(&body.get_attribute(name)?.value));
            let is_required_version = block.has_ident("terraform");
            let setting = |text| Setting { file: file.to_owned(), line: Some(line), text, is_required_version };
            header.required.extend(value(&block.body, "required_version").map(setting));
            header.compatible.extend(block.body.blocks().filter_map(|it| value(&it.body, "opentofu")).map(setting));
            if let ([name], Some(source)) = (block.labels.as_slice(), value(&block.body, "source")) {
                header.calls.insert(name.as_str().to_owned(), Source::new(source));
            }
        }
        header
    }

    fn from_json(file: &Path, text: &str) -> Self {
        let is_relevant = WANTED.iter().any(|(outer, _)| mentions(text, &format!("\"{outer}\"")));
        let Some(Ok(json)) = is_relevant.then(|| Json::parse(text)) else {
            return Self::default();
        };
        let settings = |keys: &[&str]| {
            let is_required_version = keys.first() == Some(&"terraform");
            let setting =
                |value: &Json| Setting { file: file.to_owned(), line: None, text: value.text(), is_required_version };
            json.find(keys).into_iter().map(setting).collect()
        };
        let calls = json.find(&["module"]).into_iter().flat_map(Json::members);
        Self {
            is_complete: true,
            required: settings(&["terraform", "required_version"]),
            compatible: settings(&["language", "compatible_with", "opentofu"]),
            calls: calls
                .filter_map(|(name, call)| Some((name.into(), Source::new(call.find(&["source"]).pop()?.text()))))
                .collect(),
        }
    }
}

impl Source {
    fn new(text: Option<String>) -> Self {
        let text = text.unwrap_or_default();
        let path = text.replace('\\', "/");
        if path.starts_with("./") || path.starts_with("../") {
            Self::Local(path)
        } else {
            Self::Remote { subdir: subdir(&text).unwrap_or_default().to_owned() }
        }
    }
}

fn subdir(source: &str) -> Option<&str> {
    let address = source.split('?').next()?;
    let (_, subdir) = address.split_once("://").map_or(address, |(_, rest)| rest).split_once("//")?;
    // An `@` would mean that the slashes were in a password.
    Some(subdir.trim_start_matches('/')).filter(|subdir| !subdir.contains('@'))
}

fn mentions(text: &str, word: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some()
}
