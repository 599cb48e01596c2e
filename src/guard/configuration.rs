//! What the configuration on disk declares. Each module is parsed when it is first asked about.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::review::levels::{Level, levels};
use crate::context::Context;
use crate::fs;
use crate::project::modules;
use crate::terraform::module::{self, Declared, Instances};
use crate::terraform::{Flavor, address, hcl};

pub struct Configuration {
    flavor: Flavor,
    /// By key, such as "" or "a.b".
    modules: BTreeMap<String, Module>,
}

struct Module {
    dir: PathBuf,
    /// `None` for one that does not parse.
    declared: OnceCell<Option<Declared>>,
}

impl Configuration {
    pub fn load(ctx: &Context, flavor: Flavor) -> Self {
        let tree = modules::tree(ctx, flavor).into_iter();
        Self { flavor, modules: tree.map(|(key, dir)| (key, Module { dir, declared: OnceCell::new() })).collect() }
    }

    /// Each module's key and directory.
    pub fn dirs(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.modules.iter().map(|(key, module)| (key.as_str(), module.dir.as_path()))
    }

    /// Its resources and module calls, as addresses have them.
    pub fn blocks(&self, key: &str) -> BTreeSet<String> {
        let Some(Declared { resources, modules, .. }) = self.declared(key) else { return BTreeSet::new() };
        resources.iter().cloned().chain(modules.iter().map(|name| format!("module.{name}"))).collect()
    }

    pub fn has_json(&self, key: &str) -> bool {
        self.files(key).iter().any(|file| fs::file_name(file).ends_with(".json"))
    }

    /// The outermost level of the address whose block is gone. `None` too where that cannot be known.
    pub fn undeclared(&self, address: &str) -> Option<usize> {
        let levels = levels(address);
        for (depth, level) in levels.iter().enumerate() {
            if !declares(self.declared(&module_key(&levels[..depth]))?, level) {
                return Some(depth);
            }
        }
        None
    }

    /// Whether nothing in the configuration moves, removes or omits this instance.
    pub fn still_wants(&self, address: &str) -> bool {
        let levels = levels(address);
        for (depth, level) in levels.iter().enumerate() {
            let Some(declared) = self.declared(&module_key(&levels[..depth])) else { return true };
            let relative = &address[level.parent().len()..];
            let is_moved = declared.moved.iter().any(|(from, to)| address::moves(from, to, relative));
            let is_removed = declared.removed.iter().any(|source| address::covers(source, relative));
            // Adding or dropping `count` moves an instance without a block that says so.
            let has_key =
                declared.repeated.get(level.block).map_or(level.key.is_empty(), |keys| keys.may_contain(level.key));
            if is_moved || is_removed || !has_key || !declares(declared, level) {
                return false;
            }
        }
        true
    }

    /// The outermost level at which a `count` or a `for_each` that is written out as a constant leaves this instance out.
    pub fn unlisted(&self, address: &str) -> Option<usize> {
        let levels = levels(address);
        levels.iter().enumerate().position(|(depth, level)| {
            let keys = self.declared(&module_key(&levels[..depth])).and_then(|it| it.repeated.get(level.block));
            keys.is_some_and(|keys| *keys != Instances::Computed && !keys.may_contain(level.key))
        })
    }

    /// Whether it is one of a counted resource's instances, which are all configured alike.
    pub fn is_interchangeable(&self, address: &str) -> bool {
        let levels = levels(address);
        levels.split_last().is_some_and(|(resource, modules)| {
            self.declared(&module_key(modules))
                .is_some_and(|declared| declared.interchangeable.contains(resource.block))
        })
    }

    /// The resources with `prevent_destroy`, as addresses without keys.
    pub fn prevent_destroy(&self) -> BTreeSet<String> {
        // Few modules have it, and a search is much quicker than a parse.
        let mentions_it = |file: &PathBuf| {
            fs::read_text(file, hcl::SIZE_LIMIT).ok().flatten().is_some_and(|text| text.contains("prevent_destroy"))
        };
        let mut protected = BTreeSet::new();
        for key in self.modules.keys().filter(|key| self.files(key).iter().any(mentions_it)) {
            let module: String = key.split_terminator('.').map(|name| format!("module.{name}.")).collect();
            let resources = self.declared(key).into_iter().flat_map(|declared| &declared.prevent_destroy);
            protected.extend(resources.map(|resource| format!("{module}{resource}")));
        }
        protected
    }

    fn files(&self, key: &str) -> Vec<PathBuf> {
        self.modules.get(key).map(|module| module::config_files(&module.dir, self.flavor)).unwrap_or_default()
    }

    fn declared(&self, key: &str) -> Option<&Declared> {
        let module = self.modules.get(key)?;
        module.declared.get_or_init(|| module::declared(&module.dir, self.flavor).ok()).as_ref()
    }
}

/// The key of the module that these calls lead to.
pub fn module_key(calls: &[Level]) -> String {
    calls.iter().filter_map(|level| level.block.strip_prefix("module.")).collect::<Vec<_>>().join(".")
}

fn declares(declared: &Declared, level: &Level) -> bool {
    match level.block.strip_prefix("module.") {
        Some(name) => declared.modules.contains(name),
        None => declared.resources.contains(level.block),
    }
}
