//! A sealed machine for one test: an empty environment, a private HOME, and a proxy that refuses all.
//!
//! ```text
//! home/      HOME            shims/   terraform, tofu, tfenv, tfshim: first on PATH
//! project/   the directory   real/    the real binary: next on PATH
//! ```

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::{LazyLock, Once};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::http::{self, Server};
use super::parts::{self, Real};

pub const TFSHIM: &str = env!("CARGO_BIN_EXE_tfshim");

static REFUSING_PROXY: LazyLock<Server> =
    LazyLock::new(|| Server::start(|request| http::reply(request, 403, "tests reach no other host")));

pub struct Sandbox {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub real: Option<Real>,
    vars: BTreeMap<String, OsString>,
}

impl Sandbox {
    /// With no real binary on PATH.
    pub fn empty() -> Self {
        static SIGNALS: Once = Once::new();
        SIGNALS.call_once(pass_on_default_signals);
        // Under /tmp whatever TMPDIR says: providers listen on sockets, whose paths must be short.
        let dir = tempfile::Builder::new().prefix("tfshim-").tempdir_in("/tmp").unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in [
            ".terraform-version",
            ".opentofu-version",
            ".tfswitchrc",
            ".tool-versions",
            "mise.toml",
            ".mise.toml",
            ".tfshim.toml",
        ] {
            let stray = root.ancestors().map(|dir| dir.join(name)).find(|path| path.exists());
            assert_eq!(stray, None, "this file would apply to every test; move it away");
        }
        for name in ["home", "project", "shims", "real", "tmp"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        for name in ["terraform", "tofu", "tfenv", "tfshim"] {
            symlink(TFSHIM, root.join("shims").join(name)).unwrap();
        }
        let (home, project) = (root.join("home"), root.join("project"));
        let mut sandbox =
            Self { _dir: dir, root: root.clone(), home: home.clone(), project, real: None, vars: BTreeMap::new() };
        sandbox.set("HOME", home);
        sandbox.set("TMPDIR", root.join("tmp"));
        sandbox.set("PATH", format!("{0}/shims:{0}/real:{1}", root.display(), system_path().display()));
        sandbox.set("TZ", "UTC");
        sandbox.set("CHECKPOINT_DISABLE", "1");
        sandbox.set("AWS_EC2_METADATA_DISABLED", "true");
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            sandbox.set(name, REFUSING_PROXY.url());
        }
        sandbox.set("NO_PROXY", "127.0.0.1,localhost");
        sandbox.set("no_proxy", "127.0.0.1,localhost");
        // The line about encrypted copies comes once on a machine, and most tests are about what comes later.
        tfshim::fs::write_unsynced(&sandbox.key_dir().join("told"), b"").unwrap();
        sandbox
    }

    pub fn new(real: Real) -> Self {
        let mut sandbox = Self::empty();
        sandbox.use_real(real);
        sandbox
    }

    /// Puts this binary next on PATH, in place of any other of its name.
    pub fn use_real(&mut self, real: Real) {
        let link = self.root.join("real").join(real.name);
        let _ = std::fs::remove_file(&link);
        symlink(real.path(), link).unwrap();
        self.real = Some(real);
    }

    /// Offers real providers through the filesystem mirror that Terraform looks for in HOME.
    pub fn mirror_provider(&self, name: &str, version: &str) {
        self.mirror_provider_as(name, version, &super::registry::own_platform());
        // 0.12 and 0.13 are older than Apple silicon, and run through Rosetta.
        if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
            self.mirror_provider_as(name, version, "darwin_amd64");
        }
    }

    fn mirror_provider_as(&self, name: &str, version: &str, platform: &str) {
        let binary = parts::provider(name, version);
        let plugins = self.home.join(".terraform.d/plugins");
        let hosts = ["registry.terraform.io", "registry.opentofu.org"];
        let dirs = hosts.map(|host| plugins.join(format!("{host}/hashicorp/{name}/{version}/{platform}")));
        // 0.12 knows only the flat layout.
        let flat = (self.real == Some(parts::TF_0_12)).then(|| plugins.join(platform));
        for dir in dirs.into_iter().chain(flat) {
            std::fs::create_dir_all(&dir).unwrap();
            symlink(&binary, dir.join(binary.file_name().unwrap())).unwrap();
        }
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.vars.insert(name.to_owned(), value.as_ref().to_owned());
    }

    pub fn unset(&mut self, name: &str) {
        self.vars.remove(name);
    }

    pub fn var(&self, name: &str) -> &str {
        self.vars[name].to_str().unwrap()
    }

    /// The default `TFSHIM_HOME`.
    pub fn data(&self) -> PathBuf {
        self.home.join(".local/share/tfshim")
    }

    /// Where the default key goes without a keychain.
    pub fn key_dir(&self) -> PathBuf {
        self.home.join(".local/state/tfshim")
    }

    /// As on a machine that has not been told yet that encrypted copies are kept.
    pub fn expect_notice_of_copies(&self) {
        std::fs::remove_file(self.key_dir().join("told")).unwrap();
    }

    /// Paths are relative to the project, unless absolute.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        // Written by another process: a descriptor of ours could leak into another test's fork,
        // and running the script would then fail with "text file busy".
        let text = self.write(self.root.join("tmp/script"), format!("#!/bin/sh\n{body}\n"));
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        self.command("install").args(["-m", "755"]).arg(text).arg(&path).run().ok();
        path
    }

    /// Compiles C, for `LD_PRELOAD`.
    pub fn shared_library(&self, source: &str) -> PathBuf {
        let (source, library) = (self.write(self.root.join("tmp/library.c"), source), self.root.join("library.so"));
        self.command("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).run().ok();
        library
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).exists()
    }

    pub fn user_config(&self, toml: &str) {
        self.write(self.home.join(".config/tfshim/config.toml"), toml);
    }

    /// Any program, sealed, in the project directory, with no stdin.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// The shim under the real binary's name. The line is split as a shell would, without expansion.
    pub fn tf(&self, line: &str) -> Command {
        self.named(self.real.map_or("terraform", |real| real.name), line)
    }

    pub fn tfshim(&self, line: &str) -> Command {
        self.named("tfshim", line)
    }

    pub fn named(&self, name: &str, line: &str) -> Command {
        let mut command = self.command(self.root.join("shims").join(name));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// The real binary, without the shim.
    pub fn bare(&self, line: &str) -> Command {
        assert!(!line.contains("install-autocomplete"), "a real binary would edit the account's shell files");
        let mut command = self.command(self.real.unwrap().path());
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn bash(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["--norc", "-c", script]);
        command
    }
}

/// `nohup` and a script's `&` start the tests with signals ignored, which every child would inherit.
/// A handler that does nothing has the same effect here, and is not inherited.
fn pass_on_default_signals() {
    extern "C" fn do_nothing(_: std::ffi::c_int) {}
    let handled = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGTSTP] {
        // SAFETY: the handler does nothing.
        let before = unsafe { sigaction(signal, &handled) }.unwrap();
        if !matches!(before.handler(), SigHandler::SigIgn) {
            // SAFETY: this is the action that was in place.
            unsafe { sigaction(signal, &before) }.unwrap();
        }
    }
}

/// The system's programs without any Terraform, version manager or `az` that the machine has.
fn system_path() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("system-bin");
        std::fs::create_dir_all(&dir).unwrap();
        let hidden = ["terraform", "tofu", "tfenv", "tfshim", "terragrunt", "mise", "asdf", "az", "cargo"];
        for entry in ["/usr/bin", "/bin"].into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
            if !hidden.iter().any(|name| entry.file_name() == *name) {
                let _ = symlink(entry.path(), dir.join(entry.file_name()));
            }
        }
        dir
    });
    &DIR
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Ran {
        self.output().unwrap().into()
    }
}

#[derive(Clone, Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl PartialEq for Ran {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|ran| (ran.status, super::without_slow_locking(&ran.stdout), &ran.stderr));
        ours == theirs
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        self.check(self.status.code() == Some(code), &format!("exit {code}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        self.check(self.stdout.contains(text), &format!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.check(self.stderr.contains(text), &format!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn never(self, text: &str) -> Self {
        self.check(!self.stdout.contains(text) && !self.stderr.contains(text), &format!("no {text:?}"))
    }

    /// The shim said nothing.
    #[track_caller]
    pub fn silent(self) -> Self {
        self.never("tfshim:")
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) -> Self {
        assert!(
            holds,
            "expected {expected}; got {}\n--- stdout\n{}--- stderr\n{}",
            self.status, self.stdout, self.stderr
        );
        self.clone()
    }
}
