//! `tfshim providers`: lock files and the provider store.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Session, Status};
use crate::config::PROJECT_FILE;
use crate::providers::check::{self, Kind, LockFinding};
use crate::providers::search;
use crate::providers::store::{Listing, Prune, Store};
use crate::run::{Notice, Notices};
use crate::terraform::lockfile::{self, LockFile};
use crate::version::select::select;
use crate::{fs, providers, ui};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Find lock files that are invalid, or lack signed hashes or a configured platform (exits 3 if any)
    Check {
        #[command(flatten)]
        scope: Scope,
        /// Exit 1 instead of 3 if all that is wrong is that a hash could not be fetched
        #[arg(long)]
        verify: bool,
    },
    /// Mend and complete lock files for the configured platforms
    Fix {
        #[command(flatten)]
        scope: Scope,
        /// Also move providers to the newest versions that their constraints allow
        #[arg(long)]
        upgrade: bool,
    },
    /// Show the stored packages, with their sizes and last use
    List,
    /// Remove stored packages that no project uses; initialised projects keep working
    Prune {
        /// Keep packages that an init has used in the last DAYS days
        #[arg(long, value_name = "DAYS", conflicts_with = "all")]
        older_than: Option<u32>,
        /// Remove every package and every recorded hash
        #[arg(long)]
        all: bool,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct Scope {
    /// Include all directories below, except hidden ones and those that git ignores
    #[arg(long, short)]
    recursive: bool,
    /// A directory, a lock file, or a .tfshim.toml for the directory that holds it [default: the current directory]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Repair {
    file: String,
    /// `fixed`, `unchanged` or `failed`.
    status: &'static str,
    warnings: Vec<String>,
    error: Option<String>,
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    match command {
        Command::Check { scope, verify } => check(session, &scope, verify),
        Command::Fix { scope, upgrade } => fix(session, &scope, upgrade),
        Command::List => list(session),
        Command::Prune { older_than, all, dry_run } => {
            let unused_for = Duration::from_secs(u64::from(older_than.unwrap_or(0)) * 86_400);
            prune(session, Prune { unused_for, all, dry_run })
        }
    }
}

impl Scope {
    fn dirs(&self, session: &Session) -> Result<Vec<PathBuf>> {
        let here = [PathBuf::from(".")];
        let mut dirs = Vec::new();
        for path in if self.paths.is_empty() { &here } else { &self.paths[..] } {
            let path = session.ctx.dir.join(path);
            let parent = fs::resolve(path.parent().unwrap_or(&path));
            match fs::file_name(&path) {
                _ if path.is_dir() => dirs.extend(self.search(&fs::resolve(&path))),
                lockfile::FILE_NAME if path.exists() => dirs.push(parent),
                PROJECT_FILE if path.exists() => {
                    // This is how the pre-commit hook calls, and what git ignores is in no commit.
                    let ignored = search::ignored_by_git(&parent);
                    dirs.extend(self.search(&parent).into_iter().filter(|dir| !ignored.contains(&LockFile::path(dir))));
                }
                _ => bail!("{} is not a directory; name the one that holds the lock file", ui::path(&path)),
            }
        }
        dirs.sort();
        dirs.dedup();
        Ok(dirs)
    }

    fn search(&self, root: &Path) -> Vec<PathBuf> {
        let dirs = search::lock_file_dirs(root, self.recursive);
        if dirs.is_empty() {
            let (place, hint) = if self.recursive { ("under", "") } else { ("in", "; look below it with --recursive") };
            ui::note(format_args!("no {} {place} {}{hint}", lockfile::FILE_NAME, ui::path(root)));
        }
        dirs
    }
}

/// The store's records judge what they can, and the rest is fetched. What could not be fetched for the
/// `earlier` directories is not tried again, or a machine without a network would wait for each in turn.
fn findings(session: &Session, dir: &Path, earlier: &[LockFinding]) -> Vec<LockFinding> {
    let ctx = session.ctx.at(dir);
    let mut findings = check::with_unchecked(&ctx, session.flavor);
    let is_unchecked = |finding: &LockFinding| finding.kind == Kind::Unchecked;
    for finding in findings.iter_mut().filter(|finding| is_unchecked(finding)) {
        let same = earlier.iter().find(|it| it.message == finding.message && it.mirrored == finding.mirrored);
        finding.cause = same.and_then(|it| it.cause.clone());
    }
    if findings.iter().all(|finding| !is_unchecked(finding) || finding.cause.is_some()) {
        return findings;
    }
    let verified = select(&ctx, check::flavor_of(dir, session.flavor), &Notice::print)
        .and_then(|it| Notices::printing(|notices| check::verified(&ctx, &it.binary, &Notice::print, notices)));
    verified.unwrap_or_else(|error| {
        let unchecked = findings.iter_mut().filter(|finding| is_unchecked(finding));
        unchecked.for_each(|finding| finding.cause = Some(format!("{error:#}")));
        findings
    })
}

fn check(session: &Session, scope: &Scope, verify: bool) -> Result<Status> {
    let dirs = scope.dirs(session)?;
    let mut findings = Vec::new();
    for dir in &dirs {
        findings.extend(self::findings(session, dir, &findings));
    }
    if session.json {
        ui::print_json(&findings)?;
    } else if findings.is_empty() {
        ui::print(format_args!("{} checked, nothing missing", ui::count(dirs.len(), "lock file")));
    } else {
        for group in findings.chunk_by(|a, b| a.file == b.file) {
            ui::print(shown(session, Path::new(&group[0].file)));
            for finding in group {
                ui::print(format_args!("  {}", ui::inline(&finding.message)));
                finding.cause.iter().for_each(|cause| ui::print(format_args!("    {}", ui::inline(cause))));
            }
            // An upgrade mends the rest too.
            let fixes = group.iter().filter(|it| it.is_mendable && it.cause.is_none()).map(|finding| &finding.fix);
            if let Some(fix) = fixes.max_by_key(|fix| fix.len()) {
                ui::print(format_args!("  fix: {fix}"));
            }
        }
    }
    Ok(match findings.iter().all(|finding| finding.cause.is_some()) {
        true if findings.is_empty() => Status::Fine,
        true if verify => Status::Failed,
        _ => Status::FoundSomething,
    })
}

fn fix(session: &Session, scope: &Scope, upgrade: bool) -> Result<Status> {
    let dirs = scope.dirs(session)?;
    let mut repairs = Vec::new();
    for (number, dir) in (1..).zip(&dirs) {
        let (ctx, file) = (session.ctx.at(dir), LockFile::path(dir));
        let (shown, mut notices) = (shown(session, &file), Notices::default());
        // Selecting may install a version, which has a progress bar of its own.
        let fixed = select(&ctx, check::flavor_of(dir, session.flavor), &Notice::print).and_then(|selected| {
            let progress = ui::Progress::start(&ctx.env);
            progress.set(&format!("{number}/{} {shown}", dirs.len()));
            providers::fix(&ctx, &selected.binary, upgrade, &Notice::print, &mut notices)
        });
        let (status, warnings, error) = match fixed {
            Ok(fixed) => (if fixed.has_changed { "fixed" } else { "unchanged" }, fixed.warnings, None),
            Err(error) => ("failed", Vec::new(), Some(format!("{error:#}"))),
        };
        notices.print();
        for warning in &warnings {
            ui::note(format_args!("warning: {shown}: {warning}"));
        }
        if let Some(error) = &error {
            ui::note(format_args!("error: {shown}: {error}"));
        }
        if status == "fixed" && !session.json {
            ui::print(format_args!("fixed {shown}"));
        }
        repairs.push(Repair { file: file.to_string_lossy().into_owned(), status, warnings, error });
    }
    let count = |status| repairs.iter().filter(|repair| repair.status == status).count();
    if session.json {
        ui::print_json(&repairs)?;
    } else {
        let total = ui::count(repairs.len(), "lock file");
        ui::print(format_args!(
            "{total}: {} fixed, {} unchanged, {} failed",
            count("fixed"),
            count("unchanged"),
            count("failed")
        ));
    }
    Ok(if count("failed") == 0 { Status::Fine } else { Status::Failed })
}

fn list(session: &Session) -> Result<Status> {
    let store = Store::open(&session.ctx);
    let packages = store.list();
    if session.json {
        ui::print_json(&packages)?;
    } else {
        print_packages(&packages);
        let total = ui::size(packages.iter().map(|package| package.size).sum());
        ui::print(format_args!("{}, {total}, in {}", ui::count(packages.len(), "package"), ui::path(store.path())));
    }
    Ok(Status::Fine)
}

fn prune(session: &Session, prune: Prune) -> Result<Status> {
    let removed = Store::open(&session.ctx).prune(prune)?;
    if session.json {
        ui::print_json(&removed)?;
    } else {
        print_packages(&removed);
        let freed = ui::size(removed.iter().filter(|package| !package.in_use).map(|package| package.size).sum());
        let verb = if prune.dry_run { "would remove" } else { "removed" };
        ui::print(format_args!("{verb} {}, freeing {freed}", ui::count(removed.len(), "package")));
    }
    Ok(Status::Fine)
}

fn print_packages(packages: &[Listing]) {
    if packages.is_empty() {
        return;
    }
    let row = |package: &Listing| {
        let state = match package {
            Listing { damaged: true, .. } => "damaged",
            Listing { in_use: true, .. } => "in use",
            _ => "unused",
        };
        let last_used = package.last_used.map(ui::ago).unwrap_or_default();
        let Listing { provider, version, platform, .. } = package;
        vec![provider.clone(), version.clone(), platform.clone(), ui::size(package.size), last_used, state.to_owned()]
    };
    let mut table = ui::Table::new(&["PROVIDER", "VERSION", "PLATFORM", "SIZE", "LAST USED", "STATE"]);
    packages.iter().for_each(|package| table.push(row(package)));
    table.print();
}

fn shown(session: &Session, path: &Path) -> String {
    ui::path(path.strip_prefix(&session.ctx.dir).unwrap_or(path))
}
