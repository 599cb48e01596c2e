//! The `backend` or `cloud` block in a module, which `init` has perhaps not recorded yet.

use std::path::{Path, PathBuf};

use hcl_edit::structure::Block;

use super::json::Json;
use super::{config_files, is_json, is_override};
use crate::fs;
use crate::terraform::{Flavor, hcl};

pub struct BackendBlock {
    /// `cloud` for a `cloud` block.
    pub kind: String,
    /// Each file that has the block, with everything else left out.
    pub files: Vec<(PathBuf, String)>,
}

pub fn backend_block(dir: &Path, flavor: Flavor) -> Option<BackendBlock> {
    let mut found: Vec<(PathBuf, String, String)> = Vec::new();
    for path in config_files(dir, flavor) {
        let text = fs::read_text(&path, hcl::SIZE_LIMIT).ok().flatten();
        let Some(text) = text.filter(|text| text.contains("backend") || text.contains("cloud")) else { continue };
        let block = if is_json(&path) { in_json(&text) } else { in_hcl(&text) };
        found.extend(block.map(|(kind, text)| (path, kind, text)));
    }
    let (_, kind, _) = found.iter().max_by_key(|(path, ..)| is_override(fs::file_name(path)))?;
    Some(BackendBlock { kind: kind.clone(), files: found.into_iter().map(|(path, _, text)| (path, text)).collect() })
}

fn in_hcl(text: &str) -> Option<(String, String)> {
    let body = hcl::parse(text).ok()?;
    let is_backend = |block: &&Block| block.has_ident("backend") || block.has_ident("cloud");
    let block = body.get_blocks("terraform").flat_map(|block| block.body.blocks()).find(is_backend)?;
    let kind = block.labels.first().map_or("cloud", |label| label.as_str()).to_owned();
    let outer = Block::builder(hcl_edit::Ident::new("terraform")).block(block.clone()).build();
    Some((kind, hcl_edit::structure::Body::builder().block(outer).build().to_string()))
}

fn in_json(text: &str) -> Option<(String, String)> {
    let root = Json::parse(text).ok()?;
    if !root.find(&["terraform", "cloud"]).is_empty() {
        return Some(("cloud".to_owned(), String::new()));
    }
    let backend = *root.find(&["terraform", "backend"]).first()?;
    let (kind, _) = *backend.members().first()?;
    Some((kind.to_owned(), format!(r#"{{"terraform": {{"backend": {}}}}}"#, serde_json::to_string(backend).ok()?)))
}
