//! What git has checked out. The commit and the branch are in two small files, so they are known at once and
//! where git is not installed. Whether anything has changed since is asked of git itself.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::env::{Env, GIT_REPOSITORY_VARIABLES};
use crate::fs;
use crate::process::helper;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const CONFIGURATION: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

pub struct Checkout {
    /// Has `HEAD`.
    own: PathBuf,
    /// Has the references, which linked worktrees share.
    common: PathBuf,
}

impl Checkout {
    pub fn containing(dir: &Path) -> Option<Self> {
        let top = top_of(dir)?;
        let own = match text(&top.join(".git")) {
            Some(link) => top.join(link.strip_prefix("gitdir: ")?),
            None => top.join(".git"),
        };
        let common = own.join(text(&own.join("commondir")).unwrap_or_default());
        Some(Self { own, common })
    }

    pub fn commit(&self) -> Option<String> {
        let head = text(&self.own.join("HEAD"))?;
        let commit = match head.strip_prefix("ref: ") {
            None => head,
            Some(name) => text(&self.common.join(name)).or_else(|| {
                let packed = text(&self.common.join("packed-refs"))?;
                packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
            })?,
        };
        is_commit(&commit).then_some(commit)
    }

    /// `None` on a detached head.
    pub fn branch(&self) -> Option<String> {
        let head = text(&self.own.join("HEAD"))?;
        let name = head.strip_prefix("ref: refs/heads/")?;
        // A repository that keeps its references in a table has `.invalid` here.
        (name.len() <= 255 && !name.starts_with('.')).then(|| name.to_owned())
    }
}

/// What `git status` says.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// A tracked file differs from the commit, or there is configuration that git does not track.
    pub is_dirty: bool,
}

impl Status {
    /// `project` is relative to the top of the checkout.
    fn parse(porcelain: &str, project: &Path) -> Self {
        let mut status = Self::default();
        for entry in porcelain.split_terminator('\0') {
            if let Some(commit) = entry.strip_prefix("# branch.oid ") {
                status.commit = is_commit(commit).then(|| commit.to_owned());
            } else if let Some(branch) = entry.strip_prefix("# branch.head ") {
                status.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else if let Some(untracked) = entry.strip_prefix("? ") {
                let is_configuration = CONFIGURATION.iter().any(|end| untracked.ends_with(end));
                status.is_dirty |= is_configuration || project.starts_with(untracked);
            } else if !entry.starts_with("# ") {
                status.is_dirty = true;
            }
        }
        status
    }
}

/// `git status` on a thread of its own, so that a large repository holds up no run.
pub struct StatusCheck(Receiver<Option<Status>>);

impl StatusCheck {
    pub fn start(env: &Env, project: &Path) -> Self {
        let (answer, answered) = mpsc::channel();
        let (env, project) = (env.clone(), project.to_owned());
        // Without a thread there is no answer, which reads as unknown.
        let _ = std::thread::Builder::new().spawn(move || answer.send(status(&env, &project)));
        Self(answered)
    }

    /// `None` if it is not known after `patience`. The answer is given once.
    pub fn answer(&self, patience: Duration) -> Option<Status> {
        self.0.recv_timeout(patience).ok()?
    }
}

/// Asks a repository questions. It never fetches, and starts no file monitor.
pub struct Git {
    program: PathBuf,
    top: PathBuf,
}

impl Git {
    /// `None` outside a repository, and where git is not installed.
    pub fn containing(env: &Env, dir: &Path) -> Option<Self> {
        Some(Self { top: top_of(dir)?.to_owned(), program: find_git(env)? })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Run it through `process::helper`. A subcommand that would run a filter or a diff driver needs its own options.
    pub fn command(&self) -> Command {
        let mut git = Command::new(&self.program);
        // From the top, because below it git would take a directory that a clone brought along for the repository.
        git.arg("-C").arg(&self.top).args(["--no-optional-locks", "-c", "core.fsmonitor="]);
        for name in GIT_REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        git
    }
}

/// Left to itself, `git status` runs the repository's filters and index hook, and the same in each submodule.
/// Each of those is turned off here.
fn status(env: &Env, project: &Path) -> Option<Status> {
    let repository = Git::containing(env, project)?;
    let git = |blanked: &[&[u8]], arguments: &[&str]| -> Option<Output> {
        let mut git = repository.command();
        for key in blanked {
            git.arg("-c").arg(OsStr::from_bytes(&[key, &b"="[..]].concat()));
        }
        helper::run(git.args(arguments), TIME_LIMIT).ok()
    };
    let filters = git(&[], &["config", "-z", "--name-only", "--get-regexp", r"^filter\."])?;
    // Exit 1 means that there is none. `-c` cannot name a key that holds `=`.
    if !matches!(filters.status.code(), Some(0 | 1)) || filters.stdout.contains(&b'=') {
        return None;
    }
    let filters: Vec<&[u8]> = filters.stdout.split(|byte| *byte == 0).filter(|key| !key.is_empty()).collect();
    let options = ["--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty", "-unormal"];
    let listed = git(&filters, &[&["status", "--porcelain=v2", "-z"][..], &options].concat())?;
    let project = project.strip_prefix(repository.top()).ok()?;
    listed.status.success().then(|| Status::parse(&String::from_utf8_lossy(&listed.stdout), project))
}

/// Never through a relative entry of `PATH`, which would lead into the clone.
fn find_git(env: &Env) -> Option<PathBuf> {
    let dirs = std::env::split_paths(env.get("PATH")?).filter(|dir| dir.is_absolute());
    let git = which::which_in("git", std::env::join_paths(dirs).ok(), "/").ok()?;
    // Without Apple's developer tools, this one opens their installer.
    let tools = ["/Library/Developer/CommandLineTools/usr/bin/git", "/Applications/Xcode.app"];
    let is_stub = cfg!(target_os = "macos")
        && git == Path::new("/usr/bin/git")
        && !tools.iter().any(|path| Path::new(path).exists());
    (!is_stub).then_some(git)
}

pub fn top_of(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|dir| dir.join(".git").exists())
}

fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn text(path: &Path) -> Option<String> {
    Some(fs::read_text(path, 64 * fs::MIB).ok()??.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_the_untracked_files_only_configuration_counts() {
        for (entries, is_dirty) in [
            ("", false),
            ("? envs/prod/terraform.tfstate\0? envs/prod/.terraform/\0? envs/pro/\0", false),
            ("? envs/prod/new.tf\0", true),
            ("? envs/\0", true),
            ("1 .M N... 100644 100644 100644 1a 1a README.md\0", true),
        ] {
            let porcelain = format!("# branch.oid (initial)\0# branch.head (detached)\0{entries}");
            let expected = Status { commit: None, branch: None, is_dirty };
            assert_eq!(Status::parse(&porcelain, Path::new("envs/prod")), expected, "{entries:?}");
        }
    }
}
