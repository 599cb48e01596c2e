//! Which plugin cache the user's own command sees.
//!
//! The variable outranks every CLI config file, so pointing it at an empty directory hides a cache
//! wherever it was set, and leaves credentials alone. `WorkingSpace` then moves what Terraform put
//! there into the project.

use std::process::Command;

use super::installed;
use super::project::Project;
use crate::terraform::cli_config::{CACHE_VARIABLE, MAY_BREAK_VARIABLE};
use crate::{fs, ui};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// The user's, or none.
    Untouched,
    /// An empty one for this run.
    Private,
}

#[derive(Clone, Copy, Debug)]
pub struct CacheSituation {
    /// `None` if the CLI configuration cannot be read.
    pub user_has_cache: Option<bool>,
    /// It would save downloads, and cost the lock file nothing.
    pub is_worth_keeping: bool,
    /// Packages in the project come from the store, or are hard links. With a cache, Terraform replaces a package
    /// that it rejects, and we can tell. Without one it rewrites the files in place, through any link.
    pub shares_files: bool,
    /// A link leads from the project's packages to a directory that may be anybody's, where
    /// replacing a package would delete files.
    pub leads_elsewhere: bool,
}

impl CacheSituation {
    pub fn gather(project: &Project) -> Self {
        Self {
            user_has_cache: project.cli.as_ref().map(|cli| cli.cache.is_some()),
            is_worth_keeping: false,
            shares_files: installed::has_shared_files(&project.data_dir),
            leads_elsewhere: installed::has_links_above_packages(&project.data_dir),
        }
    }

    pub fn decide(self) -> Cache {
        let is_private = match self.user_has_cache {
            Some(true) => !self.is_worth_keeping,
            Some(false) => self.shares_files && !self.leads_elsewhere,
            None => (self.shares_files || !self.is_worth_keeping) && !self.leads_elsewhere,
        };
        if is_private { Cache::Private } else { Cache::Untouched }
    }
}

/// The user's command, for a run in which the store has no part.
pub fn prepare(project: &Project, command: Command) -> Command {
    prepare_in(CacheSituation::gather(project), project, command)
}

/// The user's command, with the cache that it is to see.
pub fn prepare_in(situation: CacheSituation, project: &Project, mut command: Command) -> Command {
    if situation.decide() == Cache::Private {
        let empty = installed::private_cache(project.space.path());
        command.env_remove(CACHE_VARIABLE).env_remove(MAY_BREAK_VARIABLE);
        if project.tolerate("cannot hide the plugin cache", fs::create_private_dir(&empty)).is_some() {
            ui::debug(|| format!("plugin cache hidden behind {}", ui::path(&empty)));
            command.env(CACHE_VARIABLE, empty);
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use super::Cache::{Private, Untouched};
    use super::*;

    #[test]
    fn a_private_cache_is_used_only_where_it_protects_something() {
        for (user_has_cache, is_worth_keeping, shares_files, leads_elsewhere, expected) in [
            (Some(true), false, false, false, Private),
            (Some(true), true, true, false, Untouched),
            (Some(false), false, false, false, Untouched),
            (Some(false), true, true, false, Private),
            (Some(false), false, true, true, Untouched),
            (None, false, false, false, Private),
            (None, true, false, false, Untouched),
            (None, true, true, false, Private),
            (None, false, false, true, Untouched),
        ] {
            let situation = CacheSituation { user_has_cache, is_worth_keeping, shares_files, leads_elsewhere };
            assert_eq!(situation.decide(), expected, "{situation:?}");
        }
    }
}
