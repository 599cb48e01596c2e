//! A configuration being worked on, and the helper calls made on its behalf.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;

use super::space::WorkingSpace;
use super::store::{FetchSettings, Slot, Store};
use super::{SayNow, installed};
use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::{Binary, Capability, HelperDir, Scratch};
use crate::process::helper;
use crate::project::datadir;
use crate::run::{Notice, Notices};
use crate::terraform::cli_config::{CACHE_VARIABLE, CliConfig, FILE_VARIABLES, Route};
use crate::terraform::lockfile::{Address, Entries, LockFile};
use crate::terraform::{Call, output, platform};
use crate::{fs, terragrunt, ui};

/// An isolated call's plugin cache and its temporary files, as names for `HelperDir::file`.
pub const CACHE: &str = "cache";
pub const TEMPORARY: &str = "tmp";

pub struct Project<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub data_dir: PathBuf,
    pub space: WorkingSpace,
    /// `None` if it cannot be read; then no provider's source is known.
    pub cli: Option<CliConfig>,
    /// The platform whose packages the binary runs.
    pub platform: String,
    /// The user's flags that bear on which modules are loaded; `None` if one cannot be used twice.
    pub module_flags: Option<Vec<OsString>>,
    pub may_get_modules: bool,
    /// Terragrunt shows every line on stderr as an error, so there only problems are told.
    pub is_under_terragrunt: bool,
    pub say_now: SayNow<'a>,
    /// The run's own. Downloads report from several threads.
    notices: Mutex<&'a mut Notices>,
    store: Store,
}

impl<'a> Project<'a> {
    pub fn open(
        ctx: &'a Context,
        binary: &'a Binary,
        space: WorkingSpace,
        call: Option<&Call>,
        say_now: SayNow<'a>,
        notices: &'a mut Notices,
    ) -> Self {
        let store = match ctx.config.providers.cache {
            CacheMode::Store => Store::open(ctx),
            CacheMode::Hide | CacheMode::Off => Store::at(space.path().join("store")),
        };
        let is_in_unit = ctx.working_copy.is_some() || terragrunt::is_unit(&ctx.dir);
        Self {
            ctx,
            binary,
            data_dir: datadir::path(ctx),
            space,
            cli: notices
                .tolerate("not using the provider store", CliConfig::in_force(&ctx.env, &ctx.dir, binary.flavor)),
            platform: platform_of(binary),
            module_flags: call.map_or(Some(Vec::new()), |call| module_flags(ctx, binary, call)),
            may_get_modules: call.is_none_or(|call| call.switch("get") != Some(false)),
            is_under_terragrunt: is_in_unit && !std::io::stderr().is_terminal(),
            say_now,
            notices: Mutex::new(notices),
            store,
        }
    }

    /// For the end of the run, and once however often it arises.
    pub fn tell(&self, notice: Notice) {
        if let Ok(mut notices) = self.notices.lock() {
            notices.push_once(notice);
        }
    }

    pub fn tolerate<T>(&self, what_failed: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.tell(Notice::failed(what_failed, &error))).ok()
    }

    /// Where `init` looks for the provider; nowhere that we know of if the CLI configuration is unreadable.
    pub fn route(&self, address: &Address) -> Route {
        self.cli.as_ref().map(|cli| cli.route(address)).unwrap_or_default()
    }

    /// The route, if the store can stand in for it.
    pub fn served_route(&self, address: &Address) -> Option<Route> {
        Some(self.route(address)).filter(Route::is_download)
    }

    /// The slot that `init` is served from.
    pub fn own_slot(&self, address: &Address, version: &str) -> Slot {
        self.slot(self.route(address), address, version, &self.platform)
    }

    pub fn slot(&self, route: Route, address: &Address, version: &str, platform: &str) -> Slot {
        self.store.slot(fetch_settings(self.ctx, self.binary, self.cli.as_ref()), route, address, version, platform)
    }

    pub fn installed_path(&self, address: &Address, version: &str) -> PathBuf {
        installed::package_path(&installed::root(&self.data_dir), address, version, &self.platform)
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

    /// As `command`, with the directory's own data, an empty plugin cache and its own temporary files.
    pub fn isolated(&self, dir: &HelperDir) -> Result<Command> {
        let mut command = self.command(dir.path());
        for (variable, name) in [(CACHE_VARIABLE, CACHE), ("TMPDIR", TEMPORARY)] {
            fs::create_private_dir(&dir.file(name))?;
            command.env(variable, dir.file(name));
        }
        command.env("TF_DATA_DIR", dir.data_dir()).env_remove("TF_WORKSPACE");
        Ok(command)
    }

    /// A configuration that needs these providers under these constraints, and nothing else.
    pub fn requiring(&self, providers: &[(&Address, Option<String>)]) -> Result<HelperDir> {
        let mut required = serde_json::Map::new();
        for (index, (address, constraints)) in providers.iter().enumerate() {
            let mut requirement = serde_json::json!({ "source": address.to_string() });
            if let Some(constraints) = constraints {
                requirement["version"] = constraints.as_str().into();
            }
            required.insert(format!("p{index}"), requirement);
        }
        let configuration = serde_json::json!({ "terraform": { "required_providers": required } });
        let dir = HelperDir::empty(self.ctx, Scratch::inside(self.space.path())?)?;
        fs_err::write(dir.path().join("main.tf.json"), configuration.to_string())?;
        Ok(dir)
    }

    /// The project's configuration with another lock file, for `providers lock` to run on.
    pub fn with_lock_file(&self, locked: &Entries) -> Result<HelperDir> {
        let dir = HelperDir::linked(self.ctx, Scratch::inside(self.space.path())?, self.binary.flavor)?;
        if !locked.is_empty() {
            fs_err::write(LockFile::path(dir.path()), LockFile::from(locked.clone()).render(self.binary.flavor))?;
        }
        Ok(dir)
    }
}

impl Drop for Project<'_> {
    fn drop(&mut self) {
        let removed = self.space.remove();
        self.tolerate("cannot tidy up after installing providers", removed);
    }
}

/// The platform whose packages the binary runs.
pub fn platform_of(binary: &Binary) -> String {
    platform::of_executable(&binary.path).unwrap_or_else(platform::native)
}

pub fn fetch_settings<'a>(ctx: &'a Context, binary: &Binary, cli: Option<&'a CliConfig>) -> FetchSettings<'a> {
    let locks_all_platforms = binary.can(ctx, Capability::HashesOfAllPlatforms);
    FetchSettings { env: &ctx.env, flavor: binary.flavor, cli, locks_all_platforms }
}

/// What a helper call printed. Of a download only `headline` is shown, since the details can hold signed URLs.
pub struct Answer {
    pub succeeded: bool,
    stdout: String,
    pub stderr: String,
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
    let takes_variables = binary.can(ctx, Capability::ModuleSourceVariables);
    let mut flags = Vec::new();
    for (name, value) in &call.flags {
        match (name.as_str(), value) {
            ("var" | "var-file", _) if !takes_variables => {}
            ("test-directory", _) if !takes_variables && !binary.can(ctx, Capability::TestModulesOutsideInit) => {}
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
