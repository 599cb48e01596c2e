//! Puts the shim in the user's shell: the links, PATH, and tab completion.

mod links;
mod startup;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

pub use links::{link, linked_names, unlink_all};

use crate::context::Context;
use crate::run::Notice;
use crate::terraform::Flavor;
use crate::ui;

/// The marked block that `tfshim setup` writes.
const SETUP_BLOCK: &str = "tfshim";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    /// Any POSIX shell: PATH only
    Sh,
}

impl Shell {
    /// One word that stays text in this shell.
    fn quote(self, text: &str) -> String {
        match self {
            Self::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
            _ => format!("'{}'", text.replace('\'', r"'\''")),
        }
    }

    fn completion(self, name: &str, program: &str) -> String {
        let template = match self {
            Self::Bash => include_str!("../../shell/complete.bash"),
            Self::Zsh => include_str!("../../shell/complete.zsh"),
            Self::Fish => include_str!("../../shell/complete.fish"),
            Self::Sh => "",
        };
        let program = self.quote(program);
        // bash evaluates the command of `complete -C`, so it is quoted twice.
        let (hole, filling) =
            if self == Self::Bash { ("@COMMAND@", self.quote(&program)) } else { ("@PROGRAM@", program) };
        fill(&template.replace("@NAME@", name), hole, &filling)
    }

    /// The line that loads what `tfshim ARGUMENTS` prints, as long as tfshim is installed.
    fn load(self, tfshim: &str, arguments: &str) -> String {
        let tfshim = self.quote(tfshim);
        match self {
            Self::Fish => format!("if test -x {tfshim}; {tfshim} {arguments} | source; end\n"),
            _ => format!("if [ -x {tfshim} ]; then eval \"$({tfshim} {arguments})\"; fi\n"),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
            Self::Sh => "sh",
        }
    }

    pub fn of_user(ctx: &Context) -> Self {
        let path = ctx.env.path("SHELL").unwrap_or_default();
        [Self::Zsh, Self::Fish]
            .into_iter()
            .find(|shell| crate::fs::file_name(&path) == shell.name())
            .unwrap_or(Self::Bash)
    }
}

/// What `tfshim env` prints: PATH, and completion for each linked name and for tfshim.
pub fn environment(ctx: &Context, shell: Shell) -> Result<String> {
    let dir = text(&ctx.paths.shims())?;
    ensure!(!dir.contains(':'), "{dir} holds a colon and so cannot be on PATH; set TFSHIM_HOME to another directory");
    let template =
        if shell == Shell::Fish { include_str!("../../shell/path.fish") } else { include_str!("../../shell/path.sh") };
    let mut script = fill(template, "@DIR@", &shell.quote(&dir));
    for name in linked_names(&ctx.paths).into_iter().filter(|name| ["terraform", "tofu"].contains(name)) {
        script += &shell.completion(name, &format!("{dir}/{name}"));
    }
    let own = shell.load(&format!("{dir}/tfshim"), &format!("completions {}", shell.name()));
    Ok(match shell {
        // `~/.profile` may be read by a plain sh, or by bash in its POSIX mode.
        Shell::Bash => format!("{script}if [ -n \"${{BASH_VERSION-}}\" ] && ! shopt -qo posix; then\n  {own}fi\n"),
        Shell::Zsh => format!("{script}if [[ -o interactive ]]; then\n  {own}fi\n"),
        Shell::Fish => script + &own,
        Shell::Sh => script,
    })
}

/// The line that activates the shim, in a start-up file or at a prompt.
pub fn activation(ctx: &Context, shell: Shell) -> Result<String> {
    let tfshim = shell.quote(&text(&ctx.paths.shims().join("tfshim"))?);
    Ok(match shell {
        Shell::Fish => format!("{tfshim} env fish | source"),
        _ => format!("eval \"$({tfshim} env {})\"", shell.name()),
    })
}

/// Adds the activation to the start-up files of the shells in use, and returns those files.
pub fn modify_path(ctx: &Context) -> Result<Vec<PathBuf>> {
    let tfshim = text(&ctx.paths.shims().join("tfshim"))?;
    let block = |shell: Shell| {
        let load = shell.load(&tfshim, &format!("env {}", shell.name()));
        // A new shell has to find the same directory, and may read this before it sets the variable.
        match (ctx.env.get("TFSHIM_HOME").or(ctx.env.get("XDG_DATA_HOME")), text(&ctx.paths.data)) {
            (Some(_), Ok(data)) if shell == Shell::Fish => {
                format!("set -gx TFSHIM_HOME {}\n{load}", shell.quote(&data))
            }
            (Some(_), Ok(data)) => format!("export TFSHIM_HOME={}\n{load}", shell.quote(&data)),
            _ => load,
        }
    };
    startup::write_block(ctx, SETUP_BLOCK, block)
}

/// Removes every block that tfshim wrote, and returns the files that had one.
pub fn restore_startup_files(ctx: &Context) -> Result<Vec<PathBuf>> {
    let blocks = [SETUP_BLOCK.to_owned(), completion_block(Flavor::Terraform), completion_block(Flavor::Tofu)];
    startup::remove_blocks(ctx, &blocks)
}

/// `-install-autocomplete` and its opposite. The real binary would register its own path, which
/// would pin one version and bypass the shim.
pub fn autocomplete(ctx: &Context, flavor: Flavor, install: bool) -> Result<Vec<Notice>> {
    let (name, block) = (flavor.command(), completion_block(flavor));
    let files = if install {
        let this = crate::fs::resolve(&std::env::current_exe()?);
        let mut found = which::which_in_all(name, ctx.env.get("PATH"), ctx.env.cwd()).into_iter().flatten();
        let program = found.find(|path| crate::fs::resolve(path) == this).unwrap_or(name.into());
        let program = text(&program)?;
        startup::write_block(ctx, &block, |shell| shell.completion(name, &program))?
    } else {
        startup::remove_blocks(ctx, &[block])?
    };
    let done = if install { "is set up in" } else { "is removed from" };
    let notice = |file: &PathBuf| {
        Notice::note(format_args!("completion for {name} {done} {}, from the next shell on", ui::path(file)))
    };
    Ok(files.iter().map(notice).collect())
}

fn completion_block(flavor: Flavor) -> String {
    format!("tfshim {} completion", flavor.command())
}

/// A template without its comments, and with one hole filled.
fn fill(template: &str, hole: &str, filling: &str) -> String {
    let lines = template.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.replace(hole, filling) + "\n").collect()
}

fn text(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(ui::is_unsafe)).map(str::to_owned);
    text.with_context(|| {
        format!("{} is not plain text, so it cannot go in a shell file; use another directory", ui::path(path))
    })
}
