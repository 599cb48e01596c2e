//! What a module declares, from a full parse of its files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use hcl_edit::Span;
use hcl_edit::structure::Block;

use super::json::Json;
use super::{config_files, is_json};
use crate::terraform::{Flavor, hcl};
use crate::{fs, ui};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    /// Managed resources, as `type.name`.
    pub resources: BTreeSet<String>,
    /// The names of module calls.
    pub modules: BTreeSet<String>,
    /// `from` and `to` as written, without spaces outside quotes.
    pub moved: Vec<(String, String)>,
    pub removed: Vec<String>,
    /// Each `type.name` or `module.name` that has `count` or `for_each`.
    pub repeated: BTreeSet<String>,
}

pub fn declared(dir: &Path, flavor: Flavor) -> Result<Declared> {
    let mut declared = Declared::default();
    for file in config_files(dir, flavor) {
        let text = fs::read_text(&file, hcl::SIZE_LIMIT)?.unwrap_or_default();
        let cannot_parse = || format!("cannot parse {}", ui::path(&file));
        if is_json(&file) {
            declared.add_json(&Json::parse(&text).with_context(cannot_parse)?);
        } else {
            hcl::parse(&text).with_context(cannot_parse)?.blocks().for_each(|block| declared.add_block(block, &text));
        }
    }
    Ok(declared)
}

/// Whether OpenTofu finds `terraform { encryption { … } }` here. True when in doubt.
pub fn encrypts_state(dir: &Path) -> bool {
    config_files(dir, Flavor::Tofu).iter().any(|file| match fs::read_text(file, hcl::SIZE_LIMIT) {
        Ok(Some(text)) if is_json(file) => match Json::parse(&text) {
            Ok(json) => !json.find(&["terraform", "encryption"]).is_empty(),
            Err(_) => text.contains("encryption"),
        },
        Ok(Some(text)) if text.contains("encryption") => hcl::parse(&text)
            .map_or(true, |body| body.get_blocks("terraform").any(|block| block.body.has_blocks("encryption"))),
        Ok(_) => false,
        Err(_) => true,
    })
}

const REPEATERS: [&str; 2] = ["count", "for_each"];

impl Declared {
    fn add_block(&mut self, block: &Block, text: &str) {
        let is_repeated = REPEATERS.iter().any(|name| block.body.has_attribute(name));
        let address = |name| {
            let value = &block.body.get_attribute(name)?.value;
            Some(squeeze(value.as_str().or_else(|| text.get(value.span()?))?))
        };
        match (block.ident.as_str(), block.labels.as_slice()) {
            ("resource", [kind, name]) => self.add_resource(kind.as_str(), name.as_str(), is_repeated),
            ("module", [name]) => self.add_module(name.as_str(), is_repeated),
            ("moved", []) => self.moved.extend(address("from").zip(address("to"))),
            ("removed", []) => self.removed.extend(address("from")),
            _ => {}
        }
    }

    fn add_json(&mut self, json: &Json) {
        let is_repeated = |body: &Json| REPEATERS.iter().any(|name| !body.find(&[name]).is_empty());
        let address = |body: &Json, name| Some(squeeze(&body.find(&[name]).pop()?.text()?));
        for (block, content) in json.members() {
            match block {
                "resource" => {
                    for (kind, names) in content.members() {
                        for (name, body) in names.members() {
                            self.add_resource(kind, name, is_repeated(body));
                        }
                    }
                }
                "module" => content.members().iter().for_each(|(name, body)| self.add_module(name, is_repeated(body))),
                "moved" => {
                    let moves = content.bodies().iter().filter_map(|it| address(it, "from").zip(address(it, "to")));
                    self.moved.extend(moves);
                }
                "removed" => self.removed.extend(content.bodies().iter().filter_map(|body| address(body, "from"))),
                _ => {}
            }
        }
    }

    fn add_resource(&mut self, kind: &str, name: &str, is_repeated: bool) {
        let address = format!("{kind}.{name}");
        self.repeated.extend(is_repeated.then(|| address.clone()));
        self.resources.insert(address);
    }

    fn add_module(&mut self, name: &str, is_repeated: bool) {
        self.repeated.extend(is_repeated.then(|| format!("module.{name}")));
        self.modules.insert(name.to_owned());
    }
}

/// Drops white space, except inside a quoted instance key.
fn squeeze(address: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let keep = |c: &char| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_whitespace()
    };
    address.chars().filter(keep).collect()
}
