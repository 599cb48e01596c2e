//! What every step needs to know about the call it serves.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::env::Env;
use crate::paths::Paths;
use crate::ui;

#[derive(Clone, Debug)]
pub struct Context {
    pub env: Env,
    /// The project directory: the working directory after `-chdir` or `-C`. Absolute.
    pub dir: PathBuf,
    pub paths: Paths,
    pub config: Config,
}

impl Context {
    pub fn load(env: Env, chdir: Option<&Path>) -> Self {
        let dir = match chdir {
            Some(dir) => crate::fs::resolve(&env.cwd().join(dir)),
            None => env.cwd().to_owned(),
        };
        let paths = Paths::new(&env);
        let config = Config::load(&env, &paths, &dir);
        Self { env, dir, paths, config }
    }

    /// A `tfshim` command for the user to paste where they are.
    pub fn tfshim(&self, arguments: &str) -> String {
        let dir = if self.dir == self.env.cwd() { String::new() } else { format!(" -C {}", ui::quote(&self.dir)) };
        format!("tfshim{dir} {arguments}")
    }

    /// The same call as seen from another directory, with that directory's settings.
    pub fn at(&self, dir: &Path) -> Self {
        Self::load(self.env.clone(), Some(&self.dir.join(dir)))
    }
}
