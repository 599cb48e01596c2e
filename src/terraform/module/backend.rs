//! The `backend` or `cloud` block in a module, which `init` has perhaps not recorded yet.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};

use super::json::Json;
use super::{config_files, is_json};
use crate::fs;
use crate::terraform::{Flavor, hcl};

/// `state_store` is an experiment's name for a backend that a provider implements.
const BLOCK_NAMES: [&str; 3] = ["backend", "cloud", "state_store"];

/// A configuration file, cut down to what matters for reaching the state.
#[derive(Clone, Debug, PartialEq)]
pub struct Extract {
    pub file_name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct BackendBlock {
    /// `cloud` for a `cloud` block.
    pub kind: String,
    pub extract: Extract,
    /// The settings that are not null, if all of them are plain strings.
    pub strings: Option<BTreeMap<String, String>>,
}

/// The one that counts: an override file's replaces any other. A mistake elsewhere in its file does not hide it.
pub fn backend_block(dir: &Path, flavor: Flavor) -> Option<BackendBlock> {
    config_files(dir, flavor).iter().rev().find_map(|path| {
        let text = fs::read_text(path, hcl::SIZE_LIMIT).ok()??;
        if !text.contains("terraform") || !BLOCK_NAMES.iter().any(|name| text.contains(name)) {
            return None;
        }
        if is_json(path) { in_json(path, &text) } else { in_hcl(path, &text) }
    })
}

/// Whether a file that cannot be read or parsed might hold a backend block that Terraform would find.
pub fn may_hide_backend(dir: &Path, flavor: Flavor) -> bool {
    config_files(dir, flavor).iter().any(|path| match fs::read_text(path, hcl::SIZE_LIMIT) {
        Ok(Some(text)) if !BLOCK_NAMES.iter().any(|name| text.contains(name)) => false,
        Ok(Some(text)) if is_json(path) => Json::parse(&text).is_err(),
        Ok(Some(text)) => hcl::parse(&text).is_err(),
        Ok(None) => false,
        Err(_) => true,
    })
}

/// What OpenTofu needs beside a backend block to open it: variables, locals and the `encryption` block.
pub fn backend_context(dir: &Path) -> Vec<Extract> {
    let extract = |path: &Path| {
        let text = fs::read_text(path, hcl::SIZE_LIMIT).ok()??;
        let text = if is_json(path) { context_in_json(&text)? } else { context_in_hcl(&text)? };
        Some(Extract { file_name: fs::file_name(path).to_owned(), text })
    };
    config_files(dir, Flavor::Tofu).iter().filter_map(|path| extract(path)).collect()
}

impl BackendBlock {
    /// Whether a setting may be an expression with a variable or a local, which OpenTofu allows.
    pub fn may_refer(&self) -> bool {
        ["var.", "var[", "local.", "local["].iter().any(|start| self.extract.text.contains(start))
    }
}

fn in_hcl(path: &Path, text: &str) -> Option<BackendBlock> {
    let outer = BLOCK_NAMES.iter().find_map(|name| hcl::excerpts(text, &[("terraform", name)]).pop())?.block;
    let block = outer.body.blocks().next()?;
    let kind = match block.labels.first() {
        Some(label) if block.has_ident("backend") => label.as_str(),
        _ => block.ident.as_str(),
    };
    let given = block.body.attributes().filter(|attribute| !matches!(attribute.value, Expression::Null(_)));
    let strings = given.map(|attribute| Some((attribute.key.to_string(), hcl::constant(&attribute.value)?))).collect();
    let text = Body::builder().block(outer.clone()).build().to_string();
    Some(BackendBlock {
        kind: kind.to_owned(),
        extract: Extract { file_name: fs::file_name(path).into(), text },
        strings,
    })
}

fn in_json(path: &Path, text: &str) -> Option<BackendBlock> {
    let root = Json::parse(text).ok()?;
    let (name, block) = BLOCK_NAMES.iter().find_map(|name| Some((*name, *root.find(&["terraform", name]).first()?)))?;
    let (kind, body) = match name {
        "backend" => block.members().into_iter().find(|(key, _)| *key != "//")?,
        _ => (name, block),
    };
    let given = body.members().into_iter().filter(|(key, _)| *key != "//");
    let given = given.filter(|(_, value)| !matches!(value, Json::Scalar(serde_json::Value::Null)));
    let plain = |value: &Json| value.text().filter(|text| !text.contains("${"));
    let strings = given.map(|(key, value)| Some((key.to_owned(), plain(value)?))).collect();
    let text = format!(r#"{{"terraform": {{"{name}": {}}}}}"#, serde_json::to_string(block).ok()?);
    Some(BackendBlock {
        kind: kind.to_owned(),
        extract: Extract { file_name: fs::file_name(path).into(), text },
        strings,
    })
}

fn context_in_hcl(text: &str) -> Option<String> {
    let is_wanted = |block: &Block| block.has_ident("variable") || block.has_ident("locals");
    let encryption = hcl::excerpts(text, &[("terraform", "encryption")]).into_iter().map(|excerpt| excerpt.block);
    let blocks = hcl::parse(text).ok()?.into_blocks().filter(is_wanted).chain(encryption);
    Some(blocks.map(|block| format!("{}\n", Body::builder().block(block).build())).collect())
}

fn context_in_json(text: &str) -> Option<String> {
    let root = Json::parse(text).ok()?;
    let mut members = Vec::new();
    for name in ["variable", "locals"] {
        for block in root.find(&[name]) {
            members.push(format!(r#""{name}": {}"#, serde_json::to_string(block).ok()?));
        }
    }
    for block in root.find(&["terraform", "encryption"]) {
        members.push(format!(r#""terraform": {{"encryption": {}}}"#, serde_json::to_string(block).ok()?));
    }
    Some(format!("{{{}}}", members.join(", ")))
}
