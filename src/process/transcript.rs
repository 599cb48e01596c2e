//! Reads back what Terraform wrote to a log file, so that a failure can be explained without standing
//! in the way of the output.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::RawFd;

use super::relay::TAIL;

pub struct Transcript {
    file: File,
    start: u64,
}

impl Transcript {
    /// `None` unless the descriptor is a regular file that can be opened again for reading, as on Linux.
    pub fn of(fd: RawFd) -> Option<Self> {
        let path = format!("/proc/self/fd/{fd}");
        let start = std::fs::metadata(&path).ok().filter(|file| file.is_file())?.len();
        Some(Self { file: File::open(path).ok()?, start })
    }

    /// The end of what has been added since.
    pub fn tail(mut self) -> Vec<u8> {
        let end = self.file.metadata().map_or(0, |file| file.len());
        let mut tail = Vec::new();
        if self.file.seek(SeekFrom::Start(self.start.max(end.saturating_sub(TAIL as u64)))).is_ok() {
            let _ = self.file.take(TAIL as u64).read_to_end(&mut tail);
        }
        tail
    }
}
