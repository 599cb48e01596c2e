//! A configuration being worked on, and the helper calls made on its behalf.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::installed;
use super::scratch::Scratch;
use super::store::{Slot, Store, Terms};
use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::process::helper;
use crate::project::datadir;
use crate::terraform::cli_config::{CACHE_VARIABLE, CliConfig, FILE_VARIABLES, Source};
use crate::terraform::lockfile::Address;
use crate::terraform::{Call, Flavor, output, platform};
use crate::{fs, ui};

pub struct Project<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub data_dir: PathBuf,
    pub scratch: Scratch,
    /// `None` if it cannot be read; then no provider's source is known.
    pub cli: Option<CliConfig>,
    /// The platform whose packages the binary runs.
    pub platform: String,
    /// The user's flags that bear on which modules are loaded; `None` if one cannot be used twice.
    pub module_flags: Option<Vec<OsString>>,
    pub may_get_modules: bool,
    /// Whether downloads get a spinner; the management commands have a progress bar of their own.
    pub shows_progress: bool,
    store: Store,
}

impl<'a> Project<'a> {
    pub fn open(ctx: &'a Context, binary: &'a Binary, call: Option<&Call>) -> Result<Self> {
        let data_dir = datadir::path(ctx);
        let scratch = Scratch::create(&data_dir)?;
        let store = match ctx.config.providers.cache {
            CacheMode::Store => Store::open(ctx),
            CacheMode::Hide | CacheMode::Off => Store::at(scratch.path().join("store")),
        };
        Ok(Self {
            ctx,
            binary,
            data_dir,
            scratch,
            cli: ui::tolerate("not using the provider store", CliConfig::load(&ctx.env, &ctx.dir, binary.flavor)),
            platform: platform::of_executable(&binary.path).unwrap_or_else(platform::native),
            module_flags: call.map_or(Some(Vec::new()), |call| module_flags(ctx, binary, call)),
            may_get_modules: call.is_none_or(|call| call.switch("get") != Some(false)),
            shows_progress: call.is_some(),
            store,
        })
    }

    pub fn comes_from_origin(&self, address: &Address) -> bool {
        self.cli.as_ref().is_some_and(|cli| cli.source(address) == Source::Origin)
    }

    pub fn slot(&self, address: &Address, version: &str, platform: &str) -> Slot {
        let terms = Terms { env: &self.ctx.env, flavor: self.binary.flavor, cli: self.cli.as_ref() };
        self.store.slot(terms, address, version, platform)
    }

    pub fn installed_path(&self, address: &Address, version: &str) -> PathBuf {
        installed::package_path(&installed::root(&self.data_dir), address, version, &self.platform)
    }

    /// The plugin cache that the user's own command sees.
    pub fn private_cache(&self) -> PathBuf {
        self.scratch.path().join("cache")
    }

    /// A helper call in `dir`. It starts where the user's call does, since Terraform reads its
    /// CLI configuration before it changes directory.
    pub fn command(&self, dir: &Path) -> Command {
        let start = if self.binary.is_wrapper { &self.ctx.dir } else { self.ctx.env.cwd() };
        let mut command = self.binary.helper(self.ctx, start);
        command.envs(FILE_VARIABLES.into_iter().filter_map(|name| Some((name, self.ctx.env.path(name)?))));
        command.arg(flag("chdir", dir));
        command
    }

    /// As `command`, with a data directory, an empty cache and temporary files of its own in `own`.
    pub fn isolated(&self, dir: &Path, own: &Own) -> Result<Command> {
        for dir in [own.data(), own.cache(), own.temporary()] {
            fs::create_private_dir(&dir)?;
        }
        let mut command = self.command(dir);
        command.env("TF_DATA_DIR", own.data()).env(CACHE_VARIABLE, own.cache()).env("TMPDIR", own.temporary());
        command.env_remove("TF_WORKSPACE");
        Ok(command)
    }
}

/// The directories of one isolated call. They go when it is dropped.
pub struct Own(tempfile::TempDir);

impl Own {
    pub fn new(project: &Project) -> Result<Self> {
        project.scratch.subdir().map(Self)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.join("data")
    }

    pub fn cache(&self) -> PathBuf {
        self.join("cache")
    }

    fn temporary(&self) -> PathBuf {
        self.join("tmp")
    }
}

/// What a helper call printed. Details can hold signed URLs, so only `headline` is ever shown.
pub struct Answer {
    pub succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Answer {
    pub fn of(command: &mut Command, limit: Duration) -> Result<Self> {
        let output = helper::run(command, limit)?;
        let (stdout, stderr) = (fs::decode(&output.stdout), fs::decode(&output.stderr));
        Ok(Self { succeeded: output.status.success(), stdout, stderr })
    }

    /// All that it printed, with the wrapping undone.
    pub fn words(&self) -> String {
        output::unwrapped(&format!("{}\n{}", self.stdout, self.stderr))
    }

    pub fn headline(&self) -> String {
        let errors = output::errors(&self.stderr);
        // A title has no colon; what follows one is detail.
        ui::inline(errors.first().and_then(|title| title.split(':').next()).unwrap_or("it failed")).into_owned()
    }
}

pub fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut flag = OsString::from(format!("-{name}="));
    flag.push(value);
    flag
}

fn module_flags(ctx: &Context, binary: &Binary, call: &Call) -> Option<Vec<OsString>> {
    // An older `init` accepts variables and ignores them, and its other commands reject them.
    let takes_variables = binary.flavor == Flavor::Tofu || !binary.predates(ctx, 1, 15);
    let mut flags = Vec::new();
    for (name, value) in &call.flags {
        match (name.as_str(), value) {
            ("var" | "var-file", _) if !takes_variables => {}
            ("test-directory", _) if !takes_variables && binary.predates(ctx, 1, 14) => {}
            ("var" | "test-directory", Some(value)) => flags.push(flag(name, value)),
            ("var-file", Some(value)) => {
                // A pipe or a descriptor can be read only once, and that is for the user's command.
                let path = ctx.dir.join(value);
                let is_plain = path.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc");
                flags.push(is_plain.then(|| flag(name, &path))?);
            }
            _ => {}
        }
    }
    Some(flags)
}
