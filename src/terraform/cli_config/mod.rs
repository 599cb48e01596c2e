//! The CLI configuration (`.terraformrc` and its kin): where the plugin cache is, and where each
//! provider is installed from. Credentials are passed over and never kept.

mod route;
mod syntax;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

pub use route::{Route, Source};
pub use syntax::DEPTH_LIMIT;
use syntax::Node;

use super::Flavor;
use super::lockfile::{Address, BACKEND_ALIAS};
use crate::env::Env;
use crate::{fs, paths, ui};

pub const SIZE_LIMIT: u64 = fs::MIB;
pub const CACHE_VARIABLE: &str = "TF_PLUGIN_CACHE_DIR";
pub const MAY_BREAK_VARIABLE: &str = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE";
pub const FILE_VARIABLES: [&str; 2] = ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CliConfig {
    pub cache: Option<Cache>,
    /// The variable or file that lets the cache break lock files.
    pub may_break: Option<String>,
    /// Host to the `providers.v1` URL that a `host` block gives it.
    registries: BTreeMap<String, String>,
    /// `None` without a `provider_installation` block.
    methods: Option<Vec<Method>>,
    dev_overrides: BTreeMap<Address, PathBuf>,
    implied_mirrors: Vec<PathBuf>,
    /// Why Terraform does not read one of the files as its author meant it.
    misread: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    pub dir: PathBuf,
    /// The variable or file that names it.
    pub set_by: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Method {
    location: Location,
    include: Vec<Address>,
    exclude: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Location {
    Remote(Source),
    /// A relative path has two readings, before and after `-chdir`.
    Directories([PathBuf; 2]),
}

impl CliConfig {
    /// The configuration that Terraform goes by. It is an error if Terraform passes over a file, since
    /// that file's mirror is then not where packages come from.
    pub fn in_force(env: &Env, project: &Path, flavor: Flavor) -> Result<Self> {
        let config = Self::load(env, project, flavor)?;
        match &config.misread {
            Some(cause) => bail!("{cause}"),
            None => Ok(config),
        }
    }

    /// The configuration as it was meant, however its files were saved.
    pub fn load(env: &Env, project: &Path, flavor: Flavor) -> Result<Self> {
        let mut config = Self {
            cache: env.get(CACHE_VARIABLE).map(|dir| Cache { dir: project.join(dir), set_by: CACHE_VARIABLE.into() }),
            may_break: env.get(MAY_BREAK_VARIABLE).filter(|value| *value != "0").map(|_| MAY_BREAK_VARIABLE.into()),
            implied_mirrors: implied_mirrors(env, project, flavor),
            ..Self::default()
        };
        for path in files(env, flavor) {
            // /dev/null is the usual way to say "no configuration".
            if !path.is_file() && path.starts_with("/dev/null") {
                continue;
            }
            let (bytes, file) = (fs::read(&path, SIZE_LIMIT)?.unwrap_or_default(), ui::path(&path));
            let text = fs::decode(&bytes);
            let root =
                syntax::parse(&text.replace('\r', "\n")).map_err(|cause| anyhow!("cannot read {file}: {cause}"))?;
            if let Some(cause) = why_misread(&bytes, &text, &root) {
                config.misread.get_or_insert(format!("{} ignores settings in {file}: {cause}", flavor.command()));
            }
            config.merge(&root, &file, env, project, flavor);
        }
        Ok(config)
    }

    fn merge(&mut self, root: &Node, file: &str, env: &Env, project: &Path, flavor: Flavor) {
        if let Some(dir) = root.text("plugin_cache_dir").map(|dir| expand(dir, env)).filter(|dir| !dir.is_empty()) {
            self.cache.get_or_insert(Cache { dir: project.join(dir), set_by: file.to_owned() });
        }
        if matches!(root.text("plugin_cache_may_break_dependency_lock_file"), Some("true" | "1")) {
            self.may_break.get_or_insert(file.to_owned());
        }
        for (host, block) in root.all("host").flat_map(Node::entries) {
            let url = block.all("services").filter_map(|services| services.text("providers.v1")).last();
            self.registries.insert(normal_host(host), url.unwrap_or_default().to_owned());
        }
        if let (None, Some(installation)) = (&self.methods, root.all("provider_installation").next()) {
            let mut methods = Vec::new();
            for (kind, blocks) in installation.entries() {
                for block in blocks.items() {
                    if kind == "dev_overrides" {
                        for (name, dir) in block.entries() {
                            let dir = PathBuf::from(dir.as_text().unwrap_or_default());
                            self.dev_overrides.extend(Address::complete(name, flavor).map(|address| (address, dir)));
                        }
                    } else {
                        methods.push(Method::new(kind, block, env, project, flavor));
                    }
                }
            }
            self.methods = Some(methods);
        }
    }

    /// The URL that stands in for a host's own registry. It may hold a credential.
    pub fn registry_override(&self, host: &str) -> Option<&str> {
        self.registries.get(host).map(String::as_str)
    }

    /// Where `init` looks for a provider.
    pub fn route(&self, address: &Address) -> Route {
        let on_disk = |dirs: &[PathBuf]| dirs.iter().find(|dir| holds(dir, address)).cloned().map(Source::Directory);
        if let Some(dir) = self.dev_overrides.get(address) {
            return Route(vec![Source::Directory(dir.clone())]);
        }
        if self.has_cache_server() || address.host == BACKEND_ALIAS {
            return Route(vec![Source::Other]);
        }
        let Some(methods) = &self.methods else {
            return Route(vec![on_disk(&self.implied_mirrors).unwrap_or(Source::Origin)]);
        };
        let source = |method: &Method| match &method.location {
            Location::Remote(source) => Some(source.clone()),
            Location::Directories(dirs) => on_disk(dirs),
        };
        Route(methods.iter().filter(|method| method.covers(address)).filter_map(source).collect())
    }

    /// Where to get the hashes that complete a lock file: from the origin, which signs them, unless
    /// the configuration leaves only mirrors, and so the origin may be out of reach.
    pub fn locking_route(&self, address: &Address) -> Route {
        let route = self.route(address);
        let is_chosen = self.methods.is_some() && !self.is_overridden(address);
        if is_chosen && route.has_only_mirrors() { route } else { Route::origin() }
    }

    /// Whether `dev_overrides` names the provider, which then needs no lock.
    pub fn is_overridden(&self, address: &Address) -> bool {
        self.dev_overrides.contains_key(address)
    }

    /// Whether there is no mirror and no override.
    pub fn has_only_origins(&self) -> bool {
        self.methods.is_none() && !self.implied_mirrors.iter().any(|dir| dir.exists())
    }

    /// Whether a network mirror is configured for any provider.
    pub fn has_network_mirror(&self) -> bool {
        let is_mirror = |method: &Method| matches!(method.location, Location::Remote(Source::NetworkMirror { .. }));
        self.methods.iter().flatten().any(is_mirror)
    }

    /// Whether any provider at all can come from its origin.
    pub fn reaches_origins(&self) -> bool {
        let is_direct = |method: &Method| method.location == Location::Remote(Source::Origin);
        self.methods.as_ref().is_none_or(|methods| methods.iter().any(is_direct)) && !self.has_cache_server()
    }

    /// Whether Terragrunt's provider cache server stands in for the registries. It downloads whatever
    /// it is asked about, and fails the whole run if that does not exist.
    pub fn has_cache_server(&self) -> bool {
        self.registries.iter().any(|(host, url)| {
            let request = url.strip_suffix(&format!("/{host}/")).and_then(|rest| rest.rsplit_once('/'));
            request.is_some_and(|(server, _)| server.ends_with("/v1/providers"))
        })
    }
}

impl Method {
    fn new(kind: &str, block: &Node, env: &Env, project: &Path, flavor: Flavor) -> Self {
        let location = match (kind, block.text("path"), block.text("url")) {
            ("direct", ..) => Location::Remote(Source::Origin),
            ("network_mirror", _, Some(url)) => Location::Remote(Source::NetworkMirror {
                url: url.to_owned(),
                trusts_all_hashes: matches!(block.text("trust_all_hashes"), Some("true" | "1")),
            }),
            ("filesystem_mirror", Some(path), _) => Location::Directories([env.cwd().join(path), project.join(path)]),
            _ => Location::Remote(Source::Other),
        };
        let patterns = |key| {
            let texts = block.all(key).flat_map(Node::items).filter_map(Node::as_text);
            texts.map(|text| pattern(text, flavor)).collect()
        };
        Self { location, include: patterns("include"), exclude: patterns("exclude") }
    }

    fn covers(&self, address: &Address) -> bool {
        let matches = |pattern: &Address| {
            [(&pattern.host, &address.host), (&pattern.namespace, &address.namespace), (&pattern.name, &address.name)]
                .into_iter()
                .all(|(wanted, part)| wanted == "*" || wanted == part)
        };
        !self.exclude.iter().any(matches) && (self.include.is_empty() || self.include.iter().any(matches))
    }
}

/// The cause and the fix. Terraform itself says "illegal char", or nothing.
fn why_misread(bytes: &[u8], text: &str, meant: &Node) -> Option<String> {
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return Some(format!("it is saved as {} with a byte order mark; save it as plain UTF-8", encoding.name()));
    }
    if str::from_utf8(bytes).is_err() {
        return Some("it has a byte that is not UTF-8; save it as UTF-8".to_owned());
    }
    // A comment runs on to the next LF.
    if text.contains('\r') && syntax::parse(text).ok().as_ref() != Some(meant) {
        return Some("it has CR-only line ends; save it with LF line ends".to_owned());
    }
    None
}

/// `[HOST/]NAMESPACE/NAME`, where a part may be `*`.
fn pattern(text: &str, flavor: Flavor) -> Address {
    let mut parts = text.rsplitn(3, '/').map(str::to_lowercase);
    let (name, namespace) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let host = parts.next().map_or_else(|| super::lockfile::default_host(flavor).to_owned(), |host| normal_host(&host));
    Address { host, namespace, name }
}

fn normal_host(host: &str) -> String {
    host.strip_suffix(":443").unwrap_or(host).to_lowercase()
}

/// Whether a filesystem mirror has a directory for this provider, in any letter case.
fn holds(mirror: &Path, address: &Address) -> bool {
    let descend = |dirs: Vec<PathBuf>, part: &String| {
        let children = dirs.iter().flat_map(|dir| fs::list(dir));
        children.filter(|child| normal_host(fs::file_name(child)) == *part).collect::<Vec<_>>()
    };
    let found = [&address.host, &address.namespace, &address.name].into_iter().fold(vec![mirror.to_owned()], descend);
    found.iter().any(|dir| !fs::list(dir).is_empty())
}

/// In the order in which they are merged.
fn files(env: &Env, flavor: Flavor) -> Vec<PathBuf> {
    if let Some(path) = FILE_VARIABLES.into_iter().find_map(|name| env.path(name)) {
        return vec![path];
    }
    let Some(home) = env.home() else {
        return Vec::new();
    };
    let (mut main, mut dir) = (vec![home.join(".terraformrc")], vec![home.join(".terraform.d")]);
    if flavor == Flavor::Tofu {
        main.insert(0, home.join(".tofurc"));
        main.extend(env.path("XDG_CONFIG_HOME").map(|xdg| xdg.join("opentofu/tofurc")));
        dir.extend(env.path("XDG_CONFIG_HOME").map(|xdg| xdg.join("opentofu")));
    }
    let first = |paths: Vec<PathBuf>| paths.into_iter().find(|path| path.exists());
    let is_config = |path: &PathBuf| [".tfrc", ".tfrc.json"].iter().any(|end| fs::file_name(path).ends_with(end));
    let more = first(dir).map(|dir| fs::list(&dir)).unwrap_or_default();
    first(main).into_iter().chain(more.into_iter().filter(is_config)).collect()
}

/// Searched when there is no `provider_installation` block.
fn implied_mirrors(env: &Env, project: &Path, flavor: Flavor) -> Vec<PathBuf> {
    let mut bases = vec![env.cwd().join("terraform.d"), project.join("terraform.d")];
    bases.extend(env.home().map(|home| home.join(".terraform.d")));
    if flavor == Flavor::Tofu {
        bases.extend(env.path("XDG_DATA_HOME").map(|xdg| xdg.join("opentofu")));
    }
    if cfg!(target_os = "macos") {
        let roots = env.home().into_iter().chain([PathBuf::from("/")]);
        bases.extend(roots.map(|root| root.join("Library/Application Support/io.terraform")));
    } else {
        let shared = env.get("XDG_DATA_DIRS").unwrap_or("/usr/local/share:/usr/share".as_ref());
        let roots = std::env::split_paths(shared).chain([paths::xdg_data_home(env)]);
        bases.extend(roots.map(|root| root.join("terraform")));
    }
    bases.into_iter().map(|base| base.join("plugins")).collect()
}

/// Replaces `$NAME` and `${NAME}`.
fn expand(text: &str, env: &Env) -> String {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            || piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|piece| piece.split_once('}')).unwrap_or_else(bare);
        expanded.push_str(if name.is_empty() { "$" } else { env.text(name).unwrap_or_default() });
        expanded.push_str(rest);
    }
    expanded
}

#[cfg(test)]
mod tests;
