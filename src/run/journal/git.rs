//! The checked-out commit, read from git's files: running `git` in a cloned repository could run
//! whatever its configuration names, and on macOS can open an installer.

use std::path::Path;

use crate::fs;

pub fn commit(dir: &Path) -> Option<String> {
    let text = |path: &Path| Some(fs::read_text(path, 64 * fs::MIB).ok()??.trim().to_owned());
    let top = dir.ancestors().find(|dir| dir.join(".git").exists())?;
    let git = match text(&top.join(".git")) {
        Some(link) => top.join(link.strip_prefix("gitdir: ")?),
        None => top.join(".git"),
    };
    let common = git.join(text(&git.join("commondir")).unwrap_or_default());
    let head = text(&git.join("HEAD"))?;
    let commit = match head.strip_prefix("ref: ") {
        None => head,
        Some(name) => text(&common.join(name)).or_else(|| {
            let packed = text(&common.join("packed-refs"))?;
            packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
        })?,
    };
    ([40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
}
