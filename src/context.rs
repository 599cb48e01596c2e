//! What every step needs to know about the call it serves.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::env::Env;
use crate::ledger::Ledger;
use crate::paths::Paths;
use crate::terragrunt::{self, Site, WorkingCopy};
use crate::{fs, ui};

#[derive(Clone, Debug)]
pub struct Context {
    pub env: Env,
    /// Where Terraform runs: the working directory after `-chdir` or `-C`. Absolute.
    pub dir: PathBuf,
    /// Set if Terragrunt made `dir`, and may delete it.
    pub working_copy: Option<WorkingCopy>,
    pub paths: Paths,
    pub config: Config,
    pub ledger: Ledger,
}

impl Context {
    pub fn load(env: Env, chdir: Option<&Path>) -> Self {
        let dir = match chdir {
            Some(dir) => fs::resolve(&env.cwd().join(dir)),
            None => env.cwd().to_owned(),
        };
        let paths = Paths::new(&env);
        let working_copy = WorkingCopy::containing(&dir, &env, &paths);
        let unit = working_copy.as_ref().and_then(|copy| copy.unit.as_deref());
        let config = Config::load(&env, &paths, unit.unwrap_or(&dir));
        Self { env, dir, working_copy, ledger: Ledger::new(&paths), paths, config }
    }

    /// The same call as seen from another directory, with that directory's settings.
    pub fn at(&self, dir: &Path) -> Self {
        Self { ledger: self.ledger.clone(), ..Self::load(self.env.clone(), Some(&self.dir.join(dir))) }
    }

    /// The Terragrunt unit that `dir` is a working copy of.
    pub fn unit(&self) -> Option<&Path> {
        self.working_copy.as_ref()?.unit.as_deref()
    }

    /// Where the user keeps this project's files: the unit for a working copy, and otherwise `dir`.
    pub fn project_dir(&self) -> &Path {
        self.unit().unwrap_or(&self.dir)
    }

    /// Whether a pasted command starts in this directory. A program between the user's shell and us,
    /// such as Terragrunt, changes directory and leaves `PWD` behind.
    pub fn user_stands_in(&self, dir: &Path) -> bool {
        self.env.cwd() == dir
            && !terragrunt::is_working_copy(dir)
            && self.env.path("PWD").is_none_or(|shown| fs::resolve(&shown) == dir)
    }

    /// A `tfshim` command for the user to paste where they are.
    pub fn tfshim(&self, arguments: &str) -> String {
        let leads_here = |unit: &&Path| terragrunt::site(unit, &self.paths) == Site::Copy(self.dir.clone());
        let target = self.unit().filter(leads_here).unwrap_or(&self.dir);
        let dir = if self.user_stands_in(target) { String::new() } else { format!(" -C {}", ui::quote(target)) };
        let is_one_of_several =
            matches!(terragrunt::site(&self.dir, &self.paths), Site::Several(sites) if sites.contains(&self.dir));
        format!("tfshim{dir}{} {arguments}", if is_one_of_several { " --here" } else { "" })
    }
}
