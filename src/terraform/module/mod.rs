//! Configuration files: which ones a module loads, and what they say.

mod backend;
mod declared;
mod header;
mod json;
mod providers;
mod variables;

use std::path::{Path, PathBuf};

pub use backend::{BackendBlock, Extract, backend_block, backend_context, may_hide_backend};
pub use declared::{Declared, Instances, declared, encrypts_state};
pub use header::{Header, Source};
pub use providers::ProviderUse;
pub use variables::variable_names;

use super::Flavor;
use crate::fs;

/// Whether a test file may call a module, whose provider requirements `init` counts too.
pub fn has_test_modules(dir: &Path, test_dir: &Path) -> bool {
    let is_test = |file: &PathBuf| [".tftest.", ".tofutest."].iter().any(|kind| fs::file_name(file).contains(kind));
    let calls_module = |file: PathBuf| {
        let text = fs::read_text(&file, super::hcl::SIZE_LIMIT).ok().flatten();
        text.is_none_or(|text| text.contains("module") && text.contains("source"))
    };
    [dir, &dir.join(test_dir)].into_iter().flat_map(fs::list).filter(is_test).any(calls_module)
}

pub fn has_tofu_files(dir: &Path) -> bool {
    fs::list(dir)
        .iter()
        .any(|file| split_name(fs::file_name(file)).is_some_and(|(_, extension, _)| extension == "tofu"))
}

/// The files that Terraform would load, in its order: by name, with override files last.
pub fn config_files(dir: &Path, flavor: Flavor) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
    let mut names: Vec<String> = files.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    let is_loaded = |name: &&String| match split_name(name) {
        _ if name.starts_with('.') => false,
        Some((_, "tofu", _)) => flavor == Flavor::Tofu,
        Some((stem, _, json)) => {
            flavor == Flavor::Terraform || names.binary_search(&format!("{stem}.tofu{json}")).is_err()
        }
        None => false,
    };
    let (overrides, primary): (Vec<_>, Vec<_>) = names.iter().filter(is_loaded).partition(|name| is_override(name));
    primary.into_iter().chain(overrides).map(|name| dir.join(name)).collect()
}

/// `main.tf.json` is `("main", "tf", ".json")`.
fn split_name(name: &str) -> Option<(&str, &str, &str)> {
    let (native, json) = name.strip_suffix(".json").map_or((name, ""), |native| (native, ".json"));
    let (stem, extension) = native.rsplit_once('.')?;
    matches!(extension, "tf" | "tofu").then_some((stem, extension, json))
}

fn is_override(name: &str) -> bool {
    split_name(name).is_some_and(|(stem, ..)| stem == "override" || stem.ends_with("_override"))
}

fn is_json(file: &Path) -> bool {
    fs::file_name(file).ends_with(".json")
}
