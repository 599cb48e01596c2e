//! Real programs. `tests/parts.sh` fetches each one when a test first asks for it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A real binary: its command name and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Real {
    pub name: &'static str,
    pub version: &'static str,
}

pub const TF_0_12: Real = Real { name: "terraform", version: "0.12.31" };
pub const TF_0_13: Real = Real { name: "terraform", version: "0.13.7" };
pub const TF_1_3: Real = Real { name: "terraform", version: "1.3.9" };
pub const TF_1_5: Real = Real { name: "terraform", version: "1.5.7" };
pub const TF_1_9: Real = Real { name: "terraform", version: "1.9.8" };
pub const TF_1_15: Real = Real { name: "terraform", version: "1.15.5" };
pub const TOFU: Real = Real { name: "tofu", version: "1.11.5" };

impl Real {
    pub fn path(self) -> PathBuf {
        let name = format!("{}-{}", self.name, self.version);
        part(&name, &format!("{name}/{}", self.name))
    }
}

pub fn provider(name: &str, version: &str) -> PathBuf {
    let dir = format!("provider-{name}-{version}");
    part(&dir, &format!("{dir}/terraform-provider-{name}_v{version}"))
}

pub fn tool(name: &str) -> PathBuf {
    part(name, &format!("bin/{name}"))
}

pub fn root() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("TFSHIM_TEST_PARTS").unwrap_or_else(|| {
        let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
        cache.join("tfshim-tests")
    })
}

fn part(name: &str, path: &str) -> PathBuf {
    let path = std::path::absolute(root().join(path)).unwrap();
    if !path.exists() {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/parts.sh");
        let fetch = Command::new(script).arg(name).stdin(Stdio::null()).output().unwrap();
        assert!(path.exists(), "cannot fetch {name}:\n{}", String::from_utf8_lossy(&fetch.stderr));
    }
    path
}
