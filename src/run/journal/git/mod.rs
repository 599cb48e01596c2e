//! What is checked out, read from git's own files. Running `git` in a cloned repository could run
//! whatever its configuration names, and on macOS can open an installer.

mod index;
mod objects;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::fs;
use index::Index;

pub struct Checkout {
    /// The project's directory, at or under `top`.
    project: PathBuf,
    top: PathBuf,
    /// Has `HEAD` and the index.
    own: PathBuf,
    /// Has the references and the objects, which linked worktrees share.
    common: PathBuf,
}

impl Checkout {
    pub fn containing(dir: &Path) -> Option<Self> {
        let project = dir.to_owned();
        let top = project.ancestors().find(|dir| dir.join(".git").exists())?.to_owned();
        let own = match text(&top.join(".git")) {
            Some(link) => top.join(link.strip_prefix("gitdir: ")?),
            None => top.join(".git"),
        };
        let common = own.join(text(&own.join("commondir")).unwrap_or_default());
        Some(Self { project, top, own, common })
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
        ([40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
    }

    /// `None` on a detached head.
    pub fn branch(&self) -> Option<String> {
        let head = text(&self.own.join("HEAD"))?;
        let name = head.strip_prefix("ref: refs/heads/")?;
        // A repository that keeps its references in a table has `.invalid` here.
        (name.len() <= 255 && !name.starts_with('.')).then(|| name.to_owned())
    }

    /// Whether a tracked file differs from the commit, or the project has configuration that git does
    /// not track. `None` if git's files do not tell. It takes about as long as `git status`.
    pub fn is_dirty(&self) -> Option<bool> {
        let commit = hex::decode(self.commit()?).ok()?;
        let index = Index::read(&self.own.join("index"), commit.len())?;
        if self.has_untracked_configuration(&index) || index.differs_from_files(&self.top) {
            return Some(true);
        }
        Some(index.tree()? != objects::tree_of(&self.common.join("objects"), &commit)?)
    }

    fn has_untracked_configuration(&self, index: &Index) -> bool {
        fs::list(&self.project).iter().any(|file| {
            let name = fs::file_name(file);
            let is_read = [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|end| name.ends_with(end));
            let path = file.strip_prefix(&self.top).unwrap_or(file);
            is_read && !name.starts_with('.') && !index.has(path.as_os_str().as_bytes())
        })
    }
}

/// `Checkout::is_dirty` on a thread of its own, so that a large repository holds up no run.
pub struct DirtyCheck(Receiver<Option<bool>>);

impl DirtyCheck {
    pub fn start(dir: &Path) -> Self {
        let (answer, answered) = mpsc::channel();
        if let Some(checkout) = Checkout::containing(dir) {
            // Without a thread there is no answer, which reads as unknown.
            let _ = std::thread::Builder::new().spawn(move || answer.send(checkout.is_dirty()));
        }
        Self(answered)
    }

    /// `None` if it is not known after `patience`. The answer is given once.
    pub fn answer(&self, patience: Duration) -> Option<bool> {
        self.0.recv_timeout(patience).ok()?
    }
}

fn text(path: &Path) -> Option<String> {
    Some(fs::read_text(path, 64 * fs::MIB).ok()??.trim().to_owned())
}
