//! A pager that has filled its screen: a full pipe that nobody reads.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use nix::libc;
use nix::sys::stat::Mode;

use super::Sandbox;

/// Dropping it quits the pager.
pub struct StalledReader(File);

impl StalledReader {
    /// For a shell command in the project directory. Descriptor 3 keeps the shell from waiting if the reader has gone.
    pub const REDIRECT: &str = "3<>../stalled >../stalled 3<&-";

    pub fn new(sandbox: &Sandbox) -> Self {
        let path = sandbox.root.join("stalled");
        tfshim::fs::remove(&path).unwrap();
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        let mut pipe = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
        while pipe.write(&[0; 512]).is_ok() {}
        Self(pipe)
    }

    /// What the program has written since the last call.
    pub fn catch_up(&mut self) -> String {
        let mut bytes = Vec::new();
        // It ends in "would block".
        let _ = self.0.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).replace('\0', "")
    }
}
