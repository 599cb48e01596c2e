//! The root module and the modules that it calls, local and installed.

mod memo;
mod requirement;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;

pub use memo::Cache;
pub use requirement::{Origin, Requirement};

use crate::context::Context;
use crate::project::datadir;
use crate::terraform::Flavor;
use crate::terraform::module::{Header, Source};
use crate::{fs, terragrunt};

/// Calls past this count are not followed.
const CALL_LIMIT: usize = 10_000;
/// Constraints past this count are left for Terraform to enforce.
const REQUIREMENT_LIMIT: usize = 1000;

/// Each module's key, such as "" or "a.b", and its directory. Parents come before their children.
pub fn tree(ctx: &Context, flavor: Flavor) -> Vec<(String, PathBuf)> {
    walk(ctx, flavor, Cache::ReadOnly).0.into_iter().map(|module| (module.key, module.dir)).collect()
}

/// The constraints of the whole tree and of its Terragrunt unit, without those that will be rejected as malformed.
pub fn requirements(ctx: &Context, flavor: Flavor, cache: Cache) -> Vec<Requirement> {
    let (modules, headers) = walk(ctx, flavor, cache);
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    if let Some((text, file)) = terragrunt::version_constraint(ctx.project_dir()) {
        found.extend(Requirement::new(&text, Origin::Terragrunt, file));
    }
    for module in modules.iter().filter(|module| seen.insert(module.dir.as_os_str())) {
        for (setting, text) in headers.get(&module.dir).into_iter().flat_map(Header::constraints) {
            let origin = if flavor == Flavor::Tofu && setting.is_for_terraform() {
                Origin::ForTerraform
            } else {
                Origin::Module
            };
            let (line, is_downloaded) = (setting.line, module.is_downloaded);
            let requirement = Requirement::new(&text, origin, setting.file.clone());
            found.extend(requirement.map(|requirement| Requirement { line, is_downloaded, ..requirement }));
        }
    }
    found.truncate(REQUIREMENT_LIMIT);
    found
}

struct Module {
    key: String,
    dir: PathBuf,
    parent: Option<usize>,
    is_downloaded: bool,
}

fn walk(ctx: &Context, flavor: Flavor, cache: Cache) -> (Vec<Module>, BTreeMap<PathBuf, Header>) {
    let installed = LazyCell::new(|| installed_dirs(ctx));
    let mut headers = BTreeMap::new();
    let mut resolved: BTreeMap<OsString, Option<PathBuf>> = BTreeMap::new();
    let mut modules: Vec<Module> = Vec::new();
    let mut queue =
        VecDeque::from([Module { key: String::new(), dir: ctx.dir.clone(), parent: None, is_downloaded: false }]);
    while let Some(module) = queue.pop_front() {
        let mut callers = std::iter::successors(module.parent, |index| modules[*index].parent);
        if callers.any(|index| modules[index].dir == module.dir) {
            continue;
        }
        let header = headers.entry(module.dir.clone()).or_insert_with(|| memo::header(ctx, &module.dir, flavor, cache));
        for (name, source) in header.calls.iter().take(CALL_LIMIT.saturating_sub(modules.len() + queue.len())) {
            let key = if module.key.is_empty() { name.clone() } else { format!("{}.{name}", module.key) };
            let is_downloaded = module.is_downloaded || matches!(source, Source::Remote { .. });
            let dir = match source {
                Source::Local(path) => module.dir.join(path),
                Source::Remote { subdir } => match installed.get(&key) {
                    Some(dir) => ctx.dir.join(dir),
                    // Terraform 1.15 keeps a module whose `required_version` it fails, but writes no record of it.
                    None => datadir::path(ctx).join(datadir::MODULES).join(&key).join(subdir),
                },
            };
            let dir = resolved.entry(dir.into()).or_insert_with_key(|dir| std::fs::canonicalize(dir).ok());
            if let Some(dir) = dir.clone() {
                queue.push_back(Module { key, dir, parent: Some(modules.len()), is_downloaded });
            }
        }
        modules.push(module);
    }
    (modules, headers)
}

/// The version of each downloaded module by its key, or else the git reference that its source names.
pub fn versions(ctx: &Context) -> BTreeMap<String, String> {
    // The rest of a source may hold a credential.
    let reference = |source: &str| {
        let mut parameters = source.split_once('?')?.1.split('&');
        parameters.find_map(|parameter| parameter.strip_prefix("ref=")).map(str::to_owned)
    };
    installed(ctx).filter_map(|it| Some((it.key, it.version.or_else(|| reference(&it.source))?))).collect()
}

fn installed_dirs(ctx: &Context) -> BTreeMap<String, PathBuf> {
    installed(ctx).map(|module| (module.key, module.dir)).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    key: String,
    dir: PathBuf,
    #[serde(default)]
    source: String,
    version: Option<String>,
}

/// What `init` has installed. It keeps records of calls that have since been removed.
fn installed(ctx: &Context) -> impl Iterator<Item = Installed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Manifest {
        modules: Vec<Installed>,
    }
    let manifest =
        fs::read_json::<Manifest>(&datadir::path(ctx).join(datadir::MODULES).join("modules.json")).ok().flatten();
    manifest.into_iter().flat_map(|manifest| manifest.modules)
}
