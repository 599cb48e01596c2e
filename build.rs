//! Finds the commit for `--version`, and trims the start-up of release builds on Linux.

use std::path::Path;
use std::process::Command;

/// What the program is built from.
const SOURCES: [&str; 7] = ["build.rs", ".cargo", "start-up.ld", "Cargo.toml", "Cargo.lock", "src", "shell"];

fn main() {
    let is_release = variable("PROFILE") == "release";
    for path in watched(is_release).iter().filter(|path| Path::new(path).exists()) {
        println!("cargo::rerun-if-changed={path}");
    }
    let commit = packaged_commit().or_else(checked_out_commit).map(|commit| format!(" ({commit})"));
    println!("cargo::rustc-env=VERSION_AND_COMMIT={}{}", env!("CARGO_PKG_VERSION"), commit.unwrap_or_default());
    if is_release {
        trim_start_up();
    }
}

/// Cargo rebuilds the library whenever this script runs. So a debug build looks for the commit only when
/// it has to be rebuilt anyway, and a release build after every commit too.
fn watched(is_release: bool) -> Vec<String> {
    if !is_release {
        return vec!["build.rs".to_owned(), "src".to_owned()];
    }
    let moved_by_commits = ["HEAD", "logs/HEAD"].iter().filter_map(|name| git(&["rev-parse", "--git-path", name]));
    SOURCES.map(String::from).into_iter().chain(moved_by_commits).collect()
}

/// `cargo package` writes it into the crate.
fn packaged_commit() -> Option<String> {
    let info = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let hash = info.split('"').skip_while(|word| *word != "sha1").nth(2)?;
    describe(hash, info.contains("\"dirty\": true"))
}

fn checked_out_commit() -> Option<String> {
    let changes = git(&[&["status", "--porcelain", "--"], &SOURCES[..]].concat())?;
    describe(&git(&["rev-parse", "HEAD"])?, !changes.is_empty())
}

fn describe(hash: &str, is_modified: bool) -> Option<String> {
    Some(format!("{}{}", hash.get(..7)?, if is_modified { ", modified" } else { "" }))
}

/// The repository is named, so that a source archive which lies inside another one does not take its commit.
fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(["--git-dir=.git", "--no-optional-locks"]).args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Every call to `terraform` pays for start-up. The C library stays dynamic, because a static one cannot
/// safely load the system's name-resolution modules.
fn trim_start_up() {
    let target = |name: &str| variable(&format!("CARGO_CFG_TARGET_{name}"));
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        // No relocations to apply at load time, as in Terraform's own builds.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // Full protection of the symbol table, which .cargo/config.toml has lowered for the compiler's sake.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,now");
        // The unwinder, in place of one more shared library.
        println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
        // Fewer page faults. gold and mold do not take such a script.
        let script = format!("-Wl,-T,{}/start-up.ld", variable("CARGO_MANIFEST_DIR"));
        if linker_takes(&script) {
            println!("cargo::rustc-link-arg-bins={script}");
        }
    }
}

/// Links an empty program in the way that this build will.
fn linker_takes(argument: &str) -> bool {
    let (dir, flags, linker) = (variable("OUT_DIR"), variable("CARGO_ENCODED_RUSTFLAGS"), variable("RUSTC_LINKER"));
    let source = Path::new(&dir).join("probe.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &dir, "--target", &variable("TARGET"), &format!("-Clink-arg={argument}")]);
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args((!linker.is_empty()).then(|| format!("-Clinker={linker}")));
    std::fs::write(&source, "fn main() {}").is_ok() && rustc.output().is_ok_and(|output| output.status.success())
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}
