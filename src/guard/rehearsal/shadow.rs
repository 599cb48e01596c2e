//! A throwaway copy of a project, in which `init` and `plan` can write what they like.
//!
//! The copy stands at the project's own path under a scratch root, among links to its real
//! neighbours at every level, so that `../modules/x` and the pins above it are still found.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::context::Context;
use crate::driver::{Binary, Capability, Scratch};
use crate::project::backend::Backend;
use crate::project::datadir;
use crate::{fs, ui};

/// A larger file is linked instead, as are these directories and everything past the total.
const FILE_LIMIT: u64 = 64 * fs::MIB;
const TOTAL_LIMIT: u64 = 1024 * fs::MIB;
const LINKED: [&str; 5] = [".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules"];
const LOCAL_STATES: [&str; 2] = ["terraform.tfstate", "terraform.tfstate.d"];

pub struct Shadow {
    root: Scratch,
    /// The project's settings, at the copy and with a data directory of its own.
    pub ctx: Context,
}

impl Shadow {
    pub fn of(ctx: &Context) -> Result<Self> {
        let root = Scratch::new(ctx)?;
        let (data, copied_data) = (datadir::path(ctx), root.path().join("data"));
        let dir = fs::stand_in_for(&ctx.dir, usize::MAX, &root.path().join("tree"))?;
        let mut copier = Copier { budget: TOTAL_LIMIT, skipped: [&data, &ctx.paths.data] };
        copier.copy_entries(&ctx.dir, &dir).with_context(|| format!("cannot copy {}", ui::path(&ctx.dir)))?;

        // Installed modules are recorded by paths that start with the data directory's.
        fs::create_private_dir(&copied_data)?;
        for entry in fs::list(&data) {
            match entry.is_dir() {
                true => symlink(&entry, copied_data.join(name(&entry)))?,
                false => drop(fs_err::copy(&entry, copied_data.join(name(&entry)))?),
            }
        }
        if let Ok(inside) = data.strip_prefix(&ctx.dir) {
            let _ = symlink(&data, dir.join(inside));
        }
        let env = ctx.env.clone().with("TF_DATA_DIR", &copied_data);
        Ok(Self { ctx: Context { env, dir, ..ctx.clone() }, root })
    }

    pub fn data_dir(&self) -> PathBuf {
        datadir::path(&self.ctx)
    }

    /// A file beside the copy, out of Terraform's sight.
    pub fn file(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Cuts the links to the project's installed providers and modules, which `init` would write through.
    pub fn detach(&self) -> Result<()> {
        for link in fs::list(&self.data_dir()).into_iter().filter(|entry| entry.is_symlink()) {
            let target = fs_err::read_link(&link)?;
            fs::remove(&link)?;
            if name(&link) == datadir::MODULES {
                Copier { budget: u64::MAX, skipped: [&link, &link] }.copy_entries(&target, &link)?;
            }
        }
        // An earlier `init` here may have linked single packages.
        fs::remove(&super::baseline::providers_dir(&self.ctx))
    }

    /// Sets the root module's `required_version` aside, or brings it back.
    pub fn allow_any_version(&self, allows: bool) -> Result<()> {
        let file = self.ctx.dir.join("zzz_tfshim_override.tf");
        fs::remove(&file)?;
        if allows {
            fs_err::write(file, "terraform {\n  required_version = \">= 0.0.0\"\n}\n")?;
        }
        Ok(())
    }

    /// A file for `-backend-config` with all that the project was initialised with, in its block or beside it.
    pub fn backend_settings(&self, backend: &Backend, binary: &Binary) -> Result<PathBuf> {
        let mut settings = Value::Object(backend.settings.clone());
        drop_unset(&mut settings);
        let mut text = settings.to_string();
        // OpenTofu takes the strings for templates.
        if binary.can(&self.ctx, Capability::BackendVariables) {
            text = text.replace("${", "$${").replace("%{", "%%{");
        }
        let file = self.file("backend.json");
        fs::write_private(&file, text.as_bytes())?;
        Ok(file)
    }

    /// `init` takes a local state that was left lying about for one to copy into the backend.
    pub fn without_local_states<T>(&self, init: impl FnOnce() -> Result<T>) -> Result<T> {
        let names = LOCAL_STATES.into_iter().filter(|name| self.ctx.dir.join(name).symlink_metadata().is_ok());
        let places: Vec<_> = names.map(|name| (self.ctx.dir.join(name), self.file(name))).collect();
        for (place, aside) in &places {
            fs_err::rename(place, aside)?;
        }
        let result = init()?;
        for (place, aside) in &places {
            fs_err::rename(aside, place)?;
        }
        Ok(result)
    }
}

/// A record lists every setting of its version, and another version refuses those that it does not have.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(settings) => {
            settings.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
            settings.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

struct Copier<'a> {
    budget: u64,
    skipped: [&'a Path; 2],
}

impl Copier<'_> {
    fn copy_entries(&mut self, from: &Path, to: &Path) -> Result<()> {
        fs::create_private_dir(to)?;
        let skipped = self.skipped;
        for entry in fs::list(from).into_iter().filter(|entry| !skipped.contains(&entry.as_path())) {
            let copy = to.join(name(&entry));
            // A linked file is copied as its content: a shared lock file must not be written through.
            let size = entry.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            let is_precious = name(&entry) == crate::terraform::lockfile::FILE_NAME;
            match size {
                Some(size) if is_precious || size <= FILE_LIMIT.min(self.budget) => {
                    self.budget = self.budget.saturating_sub(size);
                    fs_err::copy(&entry, &copy)?;
                }
                None if entry.is_dir() && !entry.is_symlink() && !LINKED.contains(&fs::file_name(&entry)) => {
                    self.copy_entries(&entry, &copy)?;
                }
                _ => symlink(&entry, &copy)?,
            }
        }
        Ok(())
    }
}

fn name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}
