//! Removes a directory that holds a state or a plan in clear, even if this process is killed.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A process that removes the directory once its stdin is closed: when this is dropped, or by our death.
pub struct Remover(Child);

impl Remover {
    pub fn of(dir: &Path) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$0""#]).arg(dir);
        command.env_clear().env("PATH", "/bin:/usr/bin").process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self(child.context("cannot run /bin/sh")?))
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.0.wait();
    }
}
