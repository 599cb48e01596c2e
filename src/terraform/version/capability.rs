//! Every difference between releases that tfshim acts on, and the release that brought it.

use super::Version;
use crate::terraform::Flavor;

pub const FIRST_OPENTOFU: Version = Version::new(1, 6, 0);
/// OpenTofu takes `required_version` in a `.tf` file to be about Terraform from this release on.
pub const WAIVED_FROM: Version = Version::new(1, 12, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Names a provider by its source address, in plans, states and schemas.
    ProviderSources,
    /// Keeps `.terraform.lock.hcl`, and installs providers under `.terraform/providers`.
    LockFile,
    /// Opens a state that a later release wrote.
    ReadsLaterStates,
    /// Takes another directory through `-chdir` only. Earlier, `plan` and others took one as an argument.
    ChdirOnly,
    /// `init` migrates a state only when a flag asks it to.
    ExplicitMigration,
    /// Prints the plan with `-auto-approve` too.
    PlanAlwaysPrinted,
    /// Runs as one process. Earlier, a parent passed SIGTERM on to the working child, but swallowed SIGINT.
    SingleProcess,
    MovedBlocks,
    /// Writes the keys in addresses as HCL strings. Earlier, it wrote them as Go strings.
    HclKeys,
    /// Takes a package from the plugin cache only if the lock file has its checksum.
    CheckedPluginCache,
    ImportBlocks,
    /// The kubernetes backend finds a state's secret by its labels, not by its name.
    KubernetesSecretByLabel,
    /// The backend and encryption blocks may refer to variables.
    BackendVariables,
    /// Takes the `h1` hash of every platform from the registry.
    HashesOfAllPlatforms,
    /// Commands other than `init` read the modules that tests call.
    TestModulesOutsideInit,
    /// A module's source may refer to variables, so the commands that load modules take `-var`.
    ModuleSourceVariables,
}

enum Since {
    Always,
    Release(u64, u64),
    Never,
}

impl Capability {
    /// `version` is called only if the answer depends on it. An unknown version is taken for a current one.
    pub fn is_in(self, flavor: Flavor, version: impl FnOnce() -> Option<Version>) -> bool {
        match self.since(flavor) {
            Since::Always => true,
            Since::Release(major, minor) => version().is_none_or(|it| (it.major, it.minor) >= (major, minor)),
            Since::Never => false,
        }
    }

    fn since(self, flavor: Flavor) -> Since {
        use Since::{Always, Never, Release};
        let (terraform, tofu) = match self {
            Self::ProviderSources => (Release(0, 13), Always),
            Self::LockFile => (Release(0, 14), Always),
            Self::ReadsLaterStates => (Release(0, 14), Always),
            Self::ChdirOnly => (Release(0, 15), Always),
            Self::ExplicitMigration => (Release(0, 15), Always),
            Self::PlanAlwaysPrinted => (Release(0, 15), Always),
            Self::SingleProcess => (Release(1, 1), Always),
            Self::MovedBlocks => (Release(1, 1), Always),
            Self::HclKeys => (Release(1, 3), Always),
            Self::CheckedPluginCache => (Release(1, 4), Always),
            Self::ImportBlocks => (Release(1, 5), Always),
            Self::KubernetesSecretByLabel => (Release(1, 6), Never),
            Self::BackendVariables => (Never, Release(1, 8)),
            Self::HashesOfAllPlatforms => (Never, Release(1, 12)),
            Self::TestModulesOutsideInit => (Release(1, 14), Never),
            Self::ModuleSourceVariables => (Release(1, 15), Always),
        };
        match flavor {
            Flavor::Terraform => terraform,
            Flavor::Tofu => tofu,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capability_starts_with_the_prereleases_of_its_release() {
        for (version, expected) in
            [("0.15.5", false), ("1.4.7", false), ("1.5.0-rc1", true), ("2.0.0", true), ("", true)]
        {
            assert_eq!(
                Capability::ImportBlocks.is_in(Flavor::Terraform, || Version::parse(version)),
                expected,
                "{version}"
            );
        }
    }

    #[test]
    fn a_binary_is_not_asked_for_a_version_that_cannot_matter() {
        assert!(Capability::LockFile.is_in(Flavor::Tofu, || unreachable!()));
        assert!(!Capability::BackendVariables.is_in(Flavor::Terraform, || unreachable!()));
    }
}
