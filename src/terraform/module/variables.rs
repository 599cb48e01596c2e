//! Which input variables a module has.

use std::collections::BTreeSet;
use std::path::Path;

use super::json::Json;
use super::{config_files, is_json};
use crate::fs;
use crate::terraform::{Flavor, hcl};

/// `None` if a file cannot be parsed.
pub fn variable_names(dir: &Path, flavor: Flavor) -> Option<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for file in config_files(dir, flavor) {
        let text = fs::read_text(&file, hcl::SIZE_LIMIT).ok()??;
        if is_json(&file) {
            let json = Json::parse(&text).ok()?;
            let blocks = json.find(&["variable"]).into_iter().flat_map(Json::members);
            names.extend(blocks.map(|(name, _)| name.to_owned()));
        } else {
            let body = hcl::parse(&text).ok()?;
            names.extend(
                body.get_blocks("variable").filter_map(|block| Some(block.labels.first()?.as_str().to_owned())),
            );
        }
    }
    Some(names)
}
