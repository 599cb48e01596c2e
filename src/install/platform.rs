//! Which build of a release suits this machine.

use anyhow::{Result, ensure};

use crate::env::Env;
use crate::terraform::platform::{native_arch, native_os};
use crate::terraform::{Flavor, Version};

pub fn arch_variable(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Terraform => "TFENV_ARCH",
        Flavor::Tofu => "TOFUENV_ARCH",
    }
}

/// Such as `linux_amd64`.
pub fn for_release(env: &Env, flavor: Flavor, version: &Version) -> Result<String> {
    let os = native_os();
    let variable = arch_variable(flavor);
    let arch = env.text(variable).map_or_else(|| default_arch(os, native_arch(), version), str::trim);
    ensure!(arch.bytes().all(|b| b.is_ascii_alphanumeric()), "{variable} must be an architecture, such as amd64");
    Ok(format!("{os}_{arch}"))
}

/// Releases from before ARM builds existed run under emulation.
fn default_arch<'a>(os: &str, machine: &'a str, version: &Version) -> &'a str {
    let has_arm64 = match (os, version.major, version.minor) {
        ("darwin", ..) => *version >= Version::new(1, 0, 2),
        (_, 0, ..=10) => false,
        (_, 0, 11) => version.patch >= 15,
        (_, 0, 12) => version.patch >= 30,
        (_, 0, 13) => version.patch >= 5,
        _ => true,
    };
    if machine == "arm64" && !has_arm64 { "amd64" } else { machine }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm_machines_get_amd64_builds_of_releases_that_have_no_other() {
        for (os, version, arch) in [
            ("darwin", "0.15.5", "amd64"),
            ("darwin", "1.0.1", "amd64"),
            ("darwin", "1.0.2", "arm64"),
            ("linux", "0.11.14", "amd64"),
            ("linux", "0.12.30", "arm64"),
            ("linux", "0.13.4", "amd64"),
            ("linux", "0.14.0", "arm64"),
        ] {
            assert_eq!(default_arch(os, "arm64", &Version::parse(version).unwrap()), arch, "{os} {version}");
        }
    }
}
