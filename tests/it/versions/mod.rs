//! Choosing, finding and installing versions.

mod commands;
mod install;
mod managers;
mod modules;
mod network;
mod path;
mod patterns;
mod pins;
mod required;
mod signatures;
mod terragrunt;
mod tfenv;

use std::path::{Path, PathBuf};

use crate::support::mirror::{self, Mirror};
use crate::support::{Run, Sandbox};

/// A sandbox whose mirror offers these stand-ins, with nothing installed.
fn offering(versions: &[&str]) -> (Sandbox, Mirror) {
    let mut sandbox = Sandbox::empty();
    let mirror = Mirror::start(&mut sandbox);
    mirror.offer("terraform", versions);
    (sandbox, mirror)
}

/// A sandbox with these stand-ins installed, and no mirror.
fn having(versions: &[&str]) -> Sandbox {
    let sandbox = Sandbox::empty();
    for version in versions {
        place(&sandbox, &store(&sandbox), "terraform", version);
    }
    sandbox
}

fn store(sandbox: &Sandbox) -> PathBuf {
    sandbox.data().join("terraform/v1")
}

fn place(sandbox: &Sandbox, root: &Path, name: &str, version: &str) {
    sandbox.script(root.join("versions").join(version).join(name), &mirror::stand_in(name, version));
}

fn require(sandbox: &Sandbox, file: &str, constraint: &str) {
    sandbox.write(file, format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n"));
}

/// The version that `terraform` runs.
#[track_caller]
fn running(sandbox: &Sandbox) -> String {
    version_from(&mut sandbox.tf("version"))
}

#[track_caller]
fn version_from(command: &mut std::process::Command) -> String {
    let stdout = command.run().ok().stdout;
    stdout.lines().next().and_then(|line| line.split_once(" v")).expect("a version line").1.to_owned()
}

/// Every file under a directory, without the locks, which are empty and permanent.
fn files_under(dir: &Path) -> Vec<PathBuf> {
    let expand = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    let files = tfshim::fs::list(dir).into_iter().flat_map(expand);
    files.filter(|file| file.extension().is_none_or(|extension| extension != "lock")).collect()
}
