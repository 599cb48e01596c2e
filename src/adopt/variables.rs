//! The variables to plan with: they must be those of the killed run, or its objects would get other values.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::context::Context;
use crate::driver::{Binary, MemoryFile, Scratch, helper_limit};
use crate::env::Env;
use crate::process::helper;
use crate::terraform::{Call, hcl, module};
use crate::ui;

const ENV_PREFIX: &str = "TF_VAR_";

/// The options of a plan that change neither what it is about nor where it writes.
const PLAN_OPTIONS: [&str; 5] = ["target", "target-file", "exclude", "exclude-file", "parallelism"];

/// What is on record of a run's variables. Values never are.
#[derive(Debug, Default)]
pub struct Recorded {
    /// From `-var-file`, in order.
    pub files: Vec<PathBuf>,
    /// Files such as `<(…)`, which cannot be read again.
    pub pipes: Vec<PathBuf>,
    /// Of those that `-var` or the environment set.
    pub names: BTreeSet<String>,
}

#[derive(Default)]
pub struct Variables {
    /// `-var` and `-var-file`.
    pub flags: Vec<OsString>,
    /// Those that an import does not take.
    pub plan_flags: Vec<OsString>,
    pub is_targeted: bool,
    /// What Terragrunt would add to the environment.
    pub env: Vec<(OsString, OsString)>,
    /// The killed run had these, and nothing here gives them.
    pub missing_names: Vec<String>,
    pub missing_files: Vec<PathBuf>,
    /// What was read from pipes, which only the first plan could read itself.
    piped: Vec<(MemoryFile, Scratch)>,
}

impl Variables {
    /// `given` is what the user typed after `--`. It comes last, and so wins.
    pub fn gather(ctx: &Context, binary: &Binary, recorded: &Recorded, given: &[OsString]) -> Result<Self> {
        let typed = Call::parse([&["plan".into()], given].concat(), &Env::new(&ctx.dir, &[]));
        let is_allowed = |name: &str| ["var", "var-file"].contains(&name) || PLAN_OPTIONS.contains(&name);
        if let Some((name, _)) = typed.flags.iter().find(|(name, value)| !is_allowed(name) || value.is_none()) {
            bail!(
                "-{} cannot be given after `--`; give -var NAME=VALUE, -var-file=FILE or -target=ADDRESS",
                ui::inline(name)
            );
        }
        ensure!(typed.positionals.is_empty(), "only options go after `--`, such as -var NAME=VALUE or -var-file=FILE");

        let mut variables = Self::default();
        let (present, mut absent): (Vec<_>, Vec<_>) = recorded.files.iter().cloned().partition(|file| file.is_file());
        absent.extend(recorded.pipes.iter().cloned());
        variables.flags.extend(present.iter().map(|file| flag("var-file", file.as_os_str())));
        // `TF_CLI_ARGS_apply` is part of the user's way of applying. Its files are on record already.
        let inherited = Call::parse(vec!["apply".into()], &ctx.env);
        let pairs: Vec<&OsStr> = inherited.values("var").chain(typed.values("var")).collect();
        variables.flags.extend(inherited.values("var").map(|pair| flag("var", pair)));
        for (name, value) in &typed.flags {
            variables.add(ctx, name, value.as_deref().unwrap_or_default())?;
        }
        // Nobody but Terraform knows what a file of the user's gives, so it is taken to give what is missing.
        if typed.values("var-file").all(|file| present.contains(&ctx.dir.join(file))) {
            variables.missing_files = if typed.value("var").is_none() { absent } else { Vec::new() };
            variables.missing_names = missing_names(ctx, binary, recorded, &pairs);
        }
        if !variables.missing_names.is_empty() {
            variables.env = unit_environment(ctx, binary)?;
            let is_input = |name: &String| variables.env.iter().any(|(key, _)| *key == *format!("{ENV_PREFIX}{name}"));
            variables.missing_names.retain(|name| !is_input(name));
        }
        Ok(variables)
    }

    fn add(&mut self, ctx: &Context, name: &str, value: &OsStr) -> Result<()> {
        let path = ctx.dir.join(value);
        if PLAN_OPTIONS.contains(&name) {
            self.is_targeted |= name != "parallelism";
            self.plan_flags.push(flag(name, value));
        } else if name == "var-file" && path.exists() && !path.is_file() && !path.is_dir() {
            let mut bytes = Vec::new();
            std::io::copy(&mut std::io::Read::take(fs_err::File::open(path)?, hcl::SIZE_LIMIT), &mut bytes)?;
            let scratch = Scratch::new(ctx)?;
            let copy = MemoryFile::new(&scratch.path().join("variables"), &bytes)?;
            self.flags.push(flag(name, copy.path().as_os_str()));
            self.piped.push((copy, scratch));
        } else if name == "var-file" && !path.exists() {
            // In a unit the user stands beside terragrunt.hcl, and Terraform runs in a copy.
            self.flags.push(flag(name, ctx.project_dir().join(value).as_os_str()));
        } else {
            self.flags.push(flag(name, value));
        }
        Ok(())
    }
}

fn missing_names(ctx: &Context, binary: &Binary, recorded: &Recorded, pairs: &[&OsStr]) -> Vec<String> {
    let declared = module::variable_names(&ctx.dir, binary.flavor);
    let is_given = |name: &str| {
        pairs.iter().any(|pair| pair.as_bytes().starts_with(format!("{name}=").as_bytes()))
            || ctx.env.names().any(|key| *key == *format!("{ENV_PREFIX}{name}"))
    };
    let needed = recorded.names.iter().filter(|name| declared.as_ref().is_none_or(|all| all.contains(*name)));
    needed.filter(|name| !is_given(name)).cloned().collect()
}

/// In a unit, the environment that Terragrunt gives Terraform: its inputs, and the credentials of its role.
/// Empty if Terragrunt cannot be asked.
fn unit_environment(ctx: &Context, binary: &Binary) -> Result<Vec<(OsString, OsString)>> {
    let (unit, path) = (ctx.project_dir(), ctx.env.get("PATH"));
    let terragrunt = crate::terragrunt::is_unit(unit).then(|| which::which_in("terragrunt", path, unit).ok());
    let Some(terragrunt) = terragrunt.flatten() else { return Ok(Vec::new()) };
    let scratch = Scratch::new(ctx)?;
    let listing = MemoryFile::new(&scratch.path().join("environment"), b"")?;
    let mut command = std::process::Command::new(terragrunt);
    command.current_dir(unit).args(["exec", "--non-interactive"]);
    if ctx.env.get("TG_TF_PATH").is_none() {
        command.args(["--tf-path", binary.flavor.command()]);
    }
    if let Some(dir) = ctx.working_copy.as_ref().and_then(|copy| copy.download_dir()) {
        command.arg("--download-dir").arg(dir);
    }
    command.args(["--", "sh", "-c", r#"env -0 > "$0""#]).arg(listing.path());
    helper::start_attended(&mut command, helper_limit(ctx) * 10)?.output()?;

    let listing = fs_err::read(listing.path())?;
    let pairs = listing.split(|byte| *byte == 0).filter_map(|pair| {
        let (name, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
    });
    let is_wanted = |name: &OsStr| [ENV_PREFIX, "AWS_"].iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
    Ok(pairs.filter(|(name, _)| is_wanted(name)).collect())
}

fn flag(name: &str, value: &OsStr) -> OsString {
    [format!("-{name}=").as_ref(), value].into_iter().collect()
}
