//! tfshim under the name `tfenv`: the commands and output of tfenv 3.2.

mod change;
mod log;
mod show;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};

use crate::context::Context;
use crate::env::Env;
use crate::run::{Notice, Notices};
use crate::terraform::Flavor;
use crate::version::{Pin, Resolver, Spec};
use crate::{process, ui};
use log::Log;

const VERSION: &str = concat!("tfenv 3.2.0-tfshim.", env!("CARGO_PKG_VERSION"));

const HELP: &str = "\
Usage: tfenv <command> [<options>]

Commands:
   install       Download and verify a Terraform release
   use           Make a version the default
   uninstall     Remove installed versions
   list          Show the installed versions
   list-remote   Show the versions on the mirror
   version-name  Show the version that runs here
   init          Do nothing; accepted for older shell profiles
   pin           Record the version that runs here in ./.terraform-version
";

/// What every command works with.
struct Tfenv<'a> {
    resolver: Resolver<'a>,
    log: Log<'a>,
}

/// A failure whose causes have been logged already.
#[derive(Debug)]
struct Reported;

impl std::fmt::Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("failed")
    }
}

/// Every command but `exec`, which is the shim itself.
pub fn main(env: Env, args: Vec<OsString>) -> ExitCode {
    let (command, args) = match args.split_first() {
        Some((command, args)) => (command.to_string_lossy(), args),
        None => ("".into(), &[][..]),
    };
    ui::init(&if env.is_on("TFENV_DEBUG") { env.clone().with("TFSHIM_LOG", "debug") } else { env.clone() });
    let ctx = Context::load(env, None);
    Notices::of_settings(&ctx.config).print();
    let tfenv =
        Tfenv { resolver: Resolver::new(&ctx, Flavor::Terraform, &Notice::print), log: Log::new(&ctx.env, &command) };
    match tfenv.run(&command, args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<Reported>() {
                tfenv.log.error(format_args!("{error:#}"));
            }
            ExitCode::FAILURE
        }
    }
}

impl Tfenv<'_> {
    fn run(&self, command: &str, raw_args: &[OsString]) -> Result<()> {
        let args: Vec<String> = raw_args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        let no_argument = || {
            ensure!(args.is_empty(), "usage: tfenv {command}");
            Ok(())
        };
        // Scripts pass an empty variable for "no argument".
        let argument = || {
            ensure!(args.len() <= 1, "usage: tfenv {command} [<version>]");
            Ok(args.first().map(String::as_str).filter(|text| !text.is_empty()))
        };
        match command {
            "install" => self.install(argument()?)?,
            "use" => self.set_default(argument()?)?,
            "uninstall" => self.uninstall(&args)?,
            "pin" => no_argument().and_then(|()| self.pin())?,
            "list" => no_argument().and_then(|()| self.list())?,
            "list-remote" => no_argument().and_then(|()| self.list_remote())?,
            "version-name" => ui::print(self.version_name()?),
            "version-file" => ui::print(ui::path(&self.version_file())),
            "min-required" => self.min_required()?,
            "resolve-version" => self.resolve_version(argument()?)?,
            "init" => {}
            "-v" | "--version" => ui::print(VERSION),
            "help" | "-h" | "--help" => ui::print(HELP),
            "" => {
                log::to_stderr(&format!("{VERSION}\n{HELP}"));
                bail!(Reported)
            }
            _ => self.run_plugin(command, raw_args)?,
        }
        Ok(())
    }

    /// tfenv runs any `tfenv-COMMAND` on PATH.
    fn run_plugin(&self, name: &str, args: &[OsString]) -> Result<()> {
        let ctx = self.resolver.ctx;
        let found = which::which_in(format!("tfenv-{name}"), ctx.env.get("PATH"), &ctx.dir);
        let (Ok(program), false) = (found, name.contains('/')) else {
            log::to_stderr(&format!("No such command '{}'\n{HELP}", ui::inline(name)));
            bail!(Reported)
        };
        let mut command = Command::new(program);
        command.args(args).env("TFENV_DIR", &ctx.dir).env("TFENV_CONFIG_DIR", &self.resolver.store.root);
        Err(process::exec(command))
    }

    /// The variable, the pin file or the default.
    fn configured(&self) -> Result<Option<Pin>> {
        match self.resolver.pin()? {
            None => self.resolver.store.default(),
            pin => Ok(pin),
        }
    }

    /// What a command acts on, as written and as understood.
    fn requested(&self, argument: Option<&str>) -> Result<(String, Spec)> {
        Ok(match argument {
            Some(text) => (text.to_owned(), self.resolver.argument(text)?),
            None => {
                self.configured()?.map_or_else(|| ("latest".to_owned(), Spec::latest()), |pin| (pin.text, pin.spec))
            }
        })
    }
}
