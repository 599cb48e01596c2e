//! What a module declares, from a full parse of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey, TraversalOperator};
use hcl_edit::structure::{Block, Body};

use super::json::Json;
use super::{config_files, is_json};
use crate::terraform::{Flavor, address, hcl};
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
    /// Each `type.name` or `module.name` that has `count` or `for_each`. One that is disabled has a count of 0.
    pub repeated: BTreeMap<String, Instances>,
    /// The resources that have `prevent_destroy = true`.
    pub prevent_destroy: BTreeSet<String>,
    /// The resources that have `count` and make no use of `count.index`.
    pub interchangeable: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instances {
    Count(u64),
    /// As addresses have them, in brackets.
    Keys(BTreeSet<String>),
    /// Not written out as a constant, in the block or in a local value.
    Computed,
}

impl Instances {
    pub fn may_contain(&self, key: &str) -> bool {
        match self {
            Self::Count(count) => key.trim_matches(['[', ']']).parse().is_ok_and(|index: u64| index < *count),
            Self::Keys(keys) => keys.contains(key),
            Self::Computed => !key.is_empty(),
        }
    }

    fn of(block: &Block, locals: &Locals) -> Option<Self> {
        if let Some(count) = block.body.get_attribute("count") {
            return through(locals, &count.value).as_number()?.as_u64().map(Self::Count);
        }
        let keys: Option<Vec<&str>> = match through(locals, &block.body.get_attribute("for_each")?.value) {
            Expression::Object(object) => {
                let keys = object.iter().map(|(key, _)| match key {
                    ObjectKey::Ident(name) => Some(name.as_str()),
                    ObjectKey::Expression(text) => text.as_str(),
                });
                keys.collect()
            }
            Expression::FuncCall(call) if call.name.name.as_str() == "toset" => {
                through(locals, call.args.iter().next()?).as_array()?.iter().map(Expression::as_str).collect()
            }
            _ => None,
        };
        keys.map(Self::with_keys)
    }

    fn of_json(body: &Json) -> Option<Self> {
        if let Some(count) = body.find(&["count"]).pop() {
            return count.text()?.parse().ok().map(Self::Count);
        }
        let Json::Object(members) = body.find(&["for_each"]).pop()? else { return None };
        let keys: Vec<&str> = members.iter().map(|(key, _)| key.as_str()).collect();
        (!keys.iter().any(|key| key.contains('{'))).then(|| Self::with_keys(keys))
    }

    fn with_keys(keys: Vec<&str>) -> Self {
        Self::Keys(keys.into_iter().map(|key| format!("[{}]", address::quote(key))).collect())
    }
}

type Locals<'a> = BTreeMap<&'a str, &'a Expression>;

/// The expression that `local.NAME` stands for, and any other as it is.
fn through<'a>(locals: &Locals<'a>, expression: &'a Expression) -> &'a Expression {
    let local = || {
        let traversal =
            expression.as_traversal().filter(|it| it.expr.as_variable().is_some_and(|it| it.as_str() == "local"))?;
        let [only] = &traversal.operators[..] else { return None };
        let TraversalOperator::GetAttr(name) = only.value() else { return None };
        locals.get(name.as_str()).copied()
    };
    local().unwrap_or(expression)
}

enum File {
    Native { body: Body, text: String },
    Json(Json),
}

pub fn declared(dir: &Path, flavor: Flavor) -> Result<Declared> {
    let parse = |file: &PathBuf| {
        let text = fs::read_text(file, hcl::SIZE_LIMIT)?.unwrap_or_default();
        let cannot_parse = || format!("cannot parse {}", ui::path(file));
        Ok(match is_json(file) {
            true => File::Json(Json::parse(&text).with_context(cannot_parse)?),
            false => File::Native { body: hcl::parse(&text).with_context(cannot_parse)?, text },
        })
    };
    let files = config_files(dir, flavor).iter().map(parse).collect::<Result<Vec<File>>>()?;
    let mut locals = Locals::new();
    for file in &files {
        match file {
            File::Native { body, .. } => {
                let attributes = body.get_blocks("locals").flat_map(|block| block.body.attributes());
                locals.extend(attributes.map(|local| (local.key.as_str(), &local.value)));
            }
            // It may override one.
            File::Json(json) => locals.retain(|name, _| json.find(&["locals", name]).is_empty()),
        }
    }
    let mut declared = Declared::default();
    for file in &files {
        match file {
            File::Native { body, text } => body.blocks().for_each(|block| declared.add_block(block, text, &locals)),
            File::Json(json) => declared.add_json(json),
        }
    }
    Ok(declared)
}

/// Whether `terraform { encryption { … } }` is here. For OpenTofu, true when in doubt.
pub fn encrypts_state(dir: &Path, flavor: Flavor) -> bool {
    let in_doubt = flavor == Flavor::Tofu;
    config_files(dir, Flavor::Tofu).iter().any(|file| match fs::read_text(file, hcl::SIZE_LIMIT) {
        Ok(Some(text)) if is_json(file) => match Json::parse(&text) {
            Ok(json) => !json.find(&["terraform", "encryption"]).is_empty(),
            Err(_) => in_doubt && text.contains("encryption"),
        },
        Ok(Some(text)) if text.contains("encryption") => hcl::parse(&text)
            .map_or(in_doubt, |body| body.get_blocks("terraform").any(|block| block.body.has_blocks("encryption"))),
        Ok(_) => false,
        Err(_) => in_doubt,
    })
}

const INDEX: &str = "count.index";
const REPEATERS: [&str; 2] = ["count", "for_each"];

impl Declared {
    fn add_block(&mut self, block: &Block, text: &str, locals: &Locals) {
        let repetition = REPEATERS
            .iter()
            .any(|name| block.body.has_attribute(name))
            .then(|| Instances::of(block, locals).unwrap_or(Instances::Computed))
            .or_else(|| (lifecycle_switch(block, "enabled") == Some(false)).then_some(Instances::Count(0)));
        let address = |name| {
            let value = &block.body.get_attribute(name)?.value;
            Some(squeeze(value.as_str().or_else(|| text.get(value.span()?))?))
        };
        match (block.ident.as_str(), block.labels.as_slice()) {
            ("resource", [kind, name]) => {
                self.add_resource(kind.as_str(), name.as_str(), repetition, lifecycle_switch(block, "prevent_destroy"));
                let source = block.span().and_then(|span| text.get(span));
                if block.body.has_attribute("count") && source.is_some_and(|source| !source.contains(INDEX)) {
                    self.interchangeable.insert(format!("{}.{}", kind.as_str(), name.as_str()));
                }
            }
            ("module", [name]) => self.add_module(name.as_str(), repetition),
            ("moved", []) => self.moved.extend(address("from").zip(address("to"))),
            ("removed", []) => self.removed.extend(address("from")),
            _ => {}
        }
    }

    fn add_json(&mut self, json: &Json) {
        let is_repeated = |body: &Json| REPEATERS.iter().any(|name| !body.find(&[name]).is_empty());
        let switch = |body: &Json, name| match body.find(&["lifecycle", name]).pop()? {
            Json::Scalar(value) => value.as_bool(),
            _ => None,
        };
        let repetition = |body: &Json| {
            if switch(body, "enabled") == Some(false) {
                return Some(Instances::Count(0));
            }
            is_repeated(body).then(|| Instances::of_json(body).unwrap_or(Instances::Computed))
        };
        let address = |body: &Json, name| Some(squeeze(&body.find(&[name]).pop()?.text()?));
        for (block, content) in json.members() {
            match block {
                "resource" => {
                    for (kind, names) in content.members() {
                        for (name, body) in names.members() {
                            self.add_resource(kind, name, repetition(body), switch(body, "prevent_destroy"));
                            let ignores_index = || serde_json::to_string(body).is_ok_and(|it| !it.contains(INDEX));
                            if !body.find(&["count"]).is_empty() && ignores_index() {
                                self.interchangeable.insert(format!("{kind}.{name}"));
                            }
                        }
                    }
                }
                "module" => content.members().iter().for_each(|(name, body)| self.add_module(name, repetition(body))),
                "moved" => {
                    let moves = content.bodies().iter().filter_map(|it| address(it, "from").zip(address(it, "to")));
                    self.moved.extend(moves);
                }
                "removed" => self.removed.extend(content.bodies().iter().filter_map(|body| address(body, "from"))),
                _ => {}
            }
        }
    }

    fn add_resource(&mut self, kind: &str, name: &str, repetition: Option<Instances>, prevents_destroy: Option<bool>) {
        let address = format!("{kind}.{name}");
        // An override file comes last, and may turn it off.
        match prevents_destroy {
            Some(true) => drop(self.prevent_destroy.insert(address.clone())),
            Some(false) => drop(self.prevent_destroy.remove(&address)),
            None => {}
        }
        self.repeated.extend(repetition.map(|instances| (address.clone(), instances)));
        self.resources.insert(address);
    }

    fn add_module(&mut self, name: &str, repetition: Option<Instances>) {
        self.repeated.extend(repetition.map(|instances| (format!("module.{name}"), instances)));
        self.modules.insert(name.to_owned());
    }
}

/// `prevent_destroy`, or OpenTofu's `enabled`, if it is set to a constant.
fn lifecycle_switch(block: &Block, name: &str) -> Option<bool> {
    block.body.get_blocks("lifecycle").find_map(|it| it.body.get_attribute(name))?.value.as_bool()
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
