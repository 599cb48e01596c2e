//! Lock files and the provider store, against real binaries and a signed registry on loopback.

mod clients;
mod commands;
mod damaged;
mod failed;
mod harm;
mod hide;
mod lock;
mod manual;
// Only there can Go be told to trust a private certificate authority.
#[cfg(target_os = "linux")]
mod mirrors;
mod republished;
mod starts;
mod store;
mod trust;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::parts::{TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::registry::{Registry, own_platform};
use crate::support::{Ran, Real, Run, Sandbox};

const ALL: [Real; 5] = [TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU];
/// The three ways of treating a cache.
const KINDS: [Real; 3] = [TF_1_3, TF_1_15, TOFU];
const LOCK: &str = ".terraform.lock.hcl";
const NULL: (&str, &str) = ("null", "3.2.4");
const RANDOM: (&str, &str) = ("random", "3.8.1");
const NOTHING: [&str; 0] = [];

/// A machine and a registry. Projects are directories under the sandbox's own.
struct World {
    sandbox: Sandbox,
    registry: Registry,
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl World {
    fn new(real: Real, releases: &[(&str, &str)]) -> Self {
        // Shown if the test fails.
        eprintln!("with {} {}", real.name, real.version);
        let world = Self { sandbox: Sandbox::new(real), registry: Registry::start(releases) };
        world.registry.serve(&world, "");
        world
    }

    /// Configures this machine's platform and two more.
    fn three_platforms(&mut self) {
        self.set("TFSHIM_PROVIDERS_PLATFORMS", three().join(","));
    }

    fn project(&self, dir: &str, configuration: &str) {
        self.write(format!("{dir}/main.tf"), configuration);
    }

    fn in_dir(&self, mut command: Command, dir: &str) -> Command {
        command.current_dir(self.project.join(dir));
        command
    }

    fn shim(&self, dir: &str, line: &str) -> Ran {
        self.in_dir(self.tf(line), dir).run()
    }

    fn real(&self, dir: &str, line: &str) -> Ran {
        self.in_dir(self.bare(line), dir).run()
    }

    #[track_caller]
    fn lock(&self, dir: &str) -> String {
        self.read(format!("{dir}/{LOCK}"))
    }

    fn set_lock(&self, dir: &str, text: &str) {
        self.write(format!("{dir}/{LOCK}"), text);
    }

    /// The lock file that the bare binary, with no cache, makes of `lock`. Its downloads are not counted.
    fn reference(&self, configuration: &str, lock: Option<&str>, line: &str) -> String {
        assert_eq!(self.downloads(), NOTHING, "downloads that the test has not looked at");
        self.project("reference", configuration);
        lock.into_iter().for_each(|text| self.set_lock("reference", text));
        let mut command = self.in_dir(self.bare(line), "reference");
        let plain = self.write(self.root.join("plain.tfrc"), self.registry.cli_config());
        command.env_remove("TF_PLUGIN_CACHE_DIR").env("TF_CLI_CONFIG_FILE", plain).run().ok();
        let text = self.lock("reference");
        std::fs::remove_dir_all(self.project.join("reference")).unwrap();
        self.downloads();
        text
    }

    /// A plugin cache that the bare binary has filled.
    fn warm_cache(&self, configuration: &str) -> PathBuf {
        let cache = self.root.join("old-cache");
        std::fs::create_dir(&cache).unwrap();
        self.project("warming", configuration);
        self.in_dir(self.bare("init"), "warming").env("TF_PLUGIN_CACHE_DIR", &cache).run().ok();
        std::fs::remove_dir_all(self.project.join("warming")).unwrap();
        self.downloads();
        cache
    }

    fn downloads(&self) -> Vec<String> {
        self.registry.take_downloads()
    }

    fn host(&self) -> &str {
        if self.real == Some(TOFU) { "registry.opentofu.org" } else { "registry.terraform.io" }
    }

    /// The executable of null 3.2.4 in a project.
    fn installed(&self, dir: &str) -> PathBuf {
        let package = format!("{dir}/.terraform/providers/{}/hashicorp/null/3.2.4/{}", self.host(), own_platform());
        self.project.join(package).join("terraform-provider-null_v3.2.4")
    }

    /// Files in the store with this name.
    fn stored(&self, name: &str) -> Vec<PathBuf> {
        walk(&self.data()).into_iter().filter(|path| path.ends_with(name)).collect()
    }

    /// Nothing in the project's data directory is a link or a leftover.
    #[track_caller]
    fn assert_self_contained(&self, dir: &str) {
        let paths = walk(&self.project.join(dir).join(".terraform"));
        assert!(paths.iter().any(|path| path.to_string_lossy().contains("terraform-provider-")));
        for path in paths {
            assert!(!path.is_symlink() && !is_leftover(&path), "{}", path.display());
        }
    }
}

fn is_leftover(path: &Path) -> bool {
    [".tfshim-tmp", "tfshim-scratch"].iter().any(|name| path.to_string_lossy().contains(name))
}

/// Requires each `hashicorp/NAME` at its constraint, and has one resource of the null provider.
fn requiring(providers: &[(&str, &str)]) -> String {
    let line = |(name, constraint): &(&str, &str)| {
        format!("    {name} = {{ source = \"hashicorp/{name}\", version = \"{constraint}\" }}\n")
    };
    let lines: String = providers.iter().map(line).collect();
    format!("terraform {{\n  required_providers {{\n{lines}  }}\n}}\nresource \"null_resource\" \"a\" {{}}\n")
}

fn null() -> String {
    requiring(&[("null", "~> 3.0")])
}

fn three() -> [String; 3] {
    ["freebsd_amd64".to_owned(), own_platform(), "windows_amd64".to_owned()]
}

fn lock_three() -> String {
    format!("providers lock -platform={}", three().join(" -platform="))
}

/// How the registry counts these packages.
fn packages(releases: &[(&str, &str)], platforms: &[String]) -> Vec<String> {
    let of = |(name, version): &(&str, &str)| -> Vec<_> {
        platforms.iter().map(|p| format!("{name} {version} {p}")).collect()
    };
    let mut all: Vec<String> = releases.iter().flat_map(of).collect();
    all.sort();
    all
}

fn own(releases: &[(&str, &str)]) -> Vec<String> {
    packages(releases, &[own_platform()])
}

/// The numbers of `h1` and `zh` hashes.
fn hashes(lock: &str) -> (usize, usize) {
    (lock.matches("\"h1:").count(), lock.matches("\"zh:").count())
}

fn without(lock: &str, scheme: &str) -> String {
    lock.lines().filter(|line| !line.contains(&format!("\"{scheme}:"))).map(|line| format!("{line}\n")).collect()
}

/// Everything under a directory; links are not followed.
fn walk(dir: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| {
        let children = if path.is_symlink() { Vec::new() } else { walk(&path) };
        std::iter::once(path).chain(children)
    };
    tfshim::fs::list(dir).into_iter().flat_map(below).collect()
}
