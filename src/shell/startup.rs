//! Marked blocks in shells' start-up files. Every other byte of those files is left as it is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use memchr::memmem::find;

use super::Shell;
use crate::context::Context;
use crate::paths::xdg_config_home;
use crate::{fs, ui};

const SIZE_LIMIT: u64 = 16 * fs::MIB;

/// bash reads the first of these that exists, in a login shell.
const BASH_LOGIN: [&str; 3] = [".bash_profile", ".bash_login", ".profile"];

/// Writes the block for the user's shell and any other that has a start-up file.
pub fn write_block(ctx: &Context, name: &str, content: impl Fn(Shell) -> String) -> Result<Vec<PathBuf>> {
    let home = home(ctx)?;
    let login = BASH_LOGIN.iter().map(|name| home.join(name)).find(|path| path.exists());
    let mut files = interactive_files(ctx, &home);
    files.retain(|(shell, path)| *shell == Shell::of_user(ctx) || path.exists());
    if files.iter().any(|(shell, _)| *shell == Shell::Bash) {
        files.push((Shell::Bash, login.unwrap_or(home.join(".profile"))));
    }
    for (shell, path) in &files {
        let (start, end) = markers(name);
        let block = format!("{start}\n{}{end}\n", content(*shell));
        let old = fs::read(path, SIZE_LIMIT)?.unwrap_or_default();
        let mut new = old.clone();
        match locate(&old, name, path)? {
            Some(range) => drop(new.splice(range, block.bytes())),
            None if old.last().is_none_or(|byte| *byte == b'\n') => new.extend(block.bytes()),
            None => new.extend(format!("\n{block}").bytes()),
        }
        if new != old {
            let fix = || format!("add these lines to {} yourself:\n{block}", ui::path(path));
            let is_read_only = path.metadata().is_ok_and(|file| file.permissions().readonly());
            if is_read_only {
                bail!("that file is read-only; {}", fix());
            }
            fs::write_user_file(path, &new).map_err(|error| anyhow::anyhow!("{error:#}; {}", fix()))?;
        }
    }
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

pub fn remove_blocks(ctx: &Context, names: &[String]) -> Result<Vec<PathBuf>> {
    let home = home(ctx)?;
    let interactive = interactive_files(ctx, &home).into_iter().map(|(_, path)| path);
    let mut changed = Vec::new();
    for path in interactive.chain(BASH_LOGIN.map(|name| home.join(name))) {
        let Some(old) = fs::read(&path, SIZE_LIMIT)? else { continue };
        let mut new = old.clone();
        for name in names {
            locate(&new, name, &path)?.map(|range| new.drain(range).count());
        }
        if new == old {
            continue;
        }
        // A file that held nothing else is one that tfshim made.
        if new.is_empty() && !path.is_symlink() {
            fs::remove(&path)?
        } else {
            fs::write_user_file(&path, &new)?
        }
        changed.push(path);
    }
    Ok(changed)
}

fn interactive_files(ctx: &Context, home: &Path) -> Vec<(Shell, PathBuf)> {
    vec![
        (Shell::Bash, home.join(".bashrc")),
        (Shell::Zsh, ctx.env.path("ZDOTDIR").unwrap_or(home.to_owned()).join(".zshrc")),
        (Shell::Fish, xdg_config_home(&ctx.env).join("fish/config.fish")),
    ]
}

fn home(ctx: &Context) -> Result<PathBuf> {
    ctx.env.home().context("HOME is not set, so there is no start-up file to edit")
}

fn markers(name: &str) -> (String, String) {
    (format!("# >>> {name} >>>"), format!("# <<< {name} <<<"))
}

fn locate(text: &[u8], name: &str, path: &Path) -> Result<Option<Range<usize>>> {
    let (start_marker, end_marker) = markers(name);
    let Some(start) = find(text, start_marker.as_bytes()) else { return Ok(None) };
    let Some(end) = find(&text[start..], end_marker.as_bytes()).map(|length| start + length) else {
        bail!("{} has `{start_marker}` without `{end_marker}`; remove that line and run this again", ui::path(path));
    };
    Ok(Some(start..memchr::memchr(b'\n', &text[end..]).map_or(text.len(), |length| end + length + 1)))
}
