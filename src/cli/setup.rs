//! `setup` and `env`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Session, Status};
use crate::backup::{History, default_key};
use crate::shell::{self, Shell};
use crate::terraform::Flavor;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Setup {
    /// Link `tfenv` too, even if none is on PATH (and with --tofu, `tofu`)
    #[arg(long)]
    tfenv: bool,
    /// Leave the shells' start-up files alone
    #[arg(long)]
    no_modify_path: bool,
    /// Remove the links and the lines in start-up files; keep all data
    #[arg(long, conflicts_with = "tfenv")]
    remove: bool,
}

pub fn setup(session: &Session, options: &Setup) -> Result<Status> {
    if options.remove {
        return remove(session, options);
    }
    let ctx = &session.ctx;
    let linked = shell::linked_names(&ctx.paths);
    // Terragrunt switches to OpenTofu as soon as it finds a `tofu`, so none is added unasked.
    let is_in_use =
        |name: &str| linked.contains(&name) || which::which_in(name, ctx.env.get("PATH"), ctx.env.cwd()).is_ok();
    let names = [
        ("terraform", true),
        ("tofu", session.flavor == Flavor::Tofu || is_in_use("tofu")),
        ("tfenv", options.tfenv || is_in_use("tfenv")),
        ("tfshim", true),
    ];
    let names: Vec<&str> = names.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name)).collect();
    let links: Vec<PathBuf> = names.iter().map(|name| shell::link(&ctx.paths, name)).collect::<Result<_>>()?;
    let files = if options.no_modify_path { Vec::new() } else { shell::modify_path(ctx)? };
    let activate = shell::activation(ctx, Shell::of_user(ctx))?;
    if session.json {
        let shims = ui::path(&ctx.paths.shims());
        ui::print_json(
            &json!({ "shims": shims, "links": shown(&links), "startup_files": shown(&files), "activate": activate }),
        )?;
        return Ok(Status::Fine);
    }
    ui::print(format_args!("Linked {} in {}", names.join(", "), ui::path(&ctx.paths.shims())));
    if files.is_empty() {
        ui::print(format_args!("To put it first on PATH, add this to your shell's start-up file:\n  {activate}"));
    } else {
        ui::print(format_args!("Put it first on PATH in {}", shown(&files).join(", ")));
        ui::print(format_args!("Open a new terminal, or run:\n  {activate}"));
    }
    Ok(Status::Fine)
}

fn remove(session: &Session, options: &Setup) -> Result<Status> {
    let ctx = &session.ctx;
    let files = if options.no_modify_path { Vec::new() } else { shell::restore_startup_files(ctx)? };
    shell::unlink_all(&ctx.paths)?;
    let backups = ctx.paths.store("backups");
    if session.json {
        ui::print_json(&json!({ "startup_files": shown(&files), "backups": ui::path(&backups) }))?;
        return Ok(Status::Fine);
    }
    ui::print(format_args!("Removed the links in {}", ui::path(&ctx.paths.shims())));
    shown(&files).iter().for_each(|file| ui::print(format_args!("Removed tfshim's lines from {file}")));
    let count = History::all(&ctx.paths).iter().map(|history| history.ids().len()).sum();
    ui::print(format_args!(
        "Your state backups ({}) are kept in {}\nInstalled versions and providers are beside them, in {}",
        ui::count(count, "snapshot"),
        ui::path(&backups),
        ui::path(&ctx.paths.data)
    ));
    if let Some(key) = default_key::all(&ctx.paths).first() {
        ui::print(format_args!("The key that opens the backups is kept in {}", key.place(&ctx.paths)));
    }
    Ok(Status::Fine)
}

pub fn env(session: &Session, shell: Shell) -> Result<Status> {
    ui::print(shell::environment(&session.ctx, shell)?.trim_end());
    Ok(Status::Fine)
}

fn shown(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| ui::path(path)).collect()
}
