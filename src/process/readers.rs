//! Finds out whether a program that Terraform has started, such as a sign-in program, waits to read stdin.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use super::identity::{Process, ProcessId};

/// A sign-in that takes longer than this is waiting for something.
const SLOW_SIGN_IN: Duration = Duration::from_secs(2);

/// From the weakest sign that a program wants input to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    None,
    /// A program that could read it is running.
    Running,
    /// One that Terraform itself waits for has been running for a while.
    Slow,
    /// The system says that one is blocked on it. Only Linux tells.
    Reading,
}

pub struct Readers {
    terraform: u32,
    first_seen: HashMap<u32, Instant>,
}

impl Readers {
    pub fn of(terraform: u32) -> Self {
        Self { terraform, first_seen: HashMap::new() }
    }

    /// `stdin` is the same file as Terraform's.
    pub fn look(&mut self, stdin: &File) -> Sign {
        let (all, mut sign, mut seen) = (Process::all(), Sign::None, HashMap::new());
        // A module can read `/dev/stdin` as a file.
        if system::has_opened_again(self.terraform, stdin) {
            return Sign::Reading;
        }
        // Each with whether a provider has started it. A list of pids is no snapshot, so none is visited twice.
        let mut parents = vec![(self.terraform, false)];
        while let Some((parent, is_under_provider)) = parents.pop() {
            for child in all.iter().filter(|process| process.parent == parent) {
                let ProcessId { pid, .. } = child.id;
                let since = self.first_seen.get(&pid).copied().unwrap_or_else(Instant::now);
                if seen.insert(pid, since).is_some() {
                    continue;
                }
                // The system cuts a name to 15 characters.
                parents.push((pid, is_under_provider || child.name.starts_with("terraform-provi")));
                // Terraform's own questions are known by their text.
                if child.name.starts_with("terraform") || child.name.starts_with("tofu") {
                    continue;
                }
                sign = sign.max(match system::usage(pid, stdin) {
                    Usage::None => Sign::None,
                    Usage::Reading => Sign::Reading,
                    Usage::Unknown if !is_under_provider && since.elapsed() > SLOW_SIGN_IN => Sign::Slow,
                    Usage::Unknown => Sign::Running,
                });
            }
        }
        self.first_seen = seen;
        sign
    }
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux tells"))]
enum Usage {
    /// It has another stdin, or is known to wait for something else.
    None,
    Reading,
    Unknown,
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::fs::MetadataExt;

    use nix::libc;

    use super::{File, Usage};
    use crate::fs;

    fn is_open_as(pid: u32, fd: u64, stdin: &File) -> Option<bool> {
        let (open, stdin) = (std::fs::metadata(format!("/proc/{pid}/fd/{fd}")).ok()?, stdin.metadata().ok()?);
        Some((open.dev(), open.ino()) == (stdin.dev(), stdin.ino()))
    }

    pub fn has_opened_again(pid: u32, stdin: &File) -> bool {
        let open = fs::list(format!("/proc/{pid}/fd").as_ref());
        let mut fds = open.iter().filter_map(|path| fs::file_name(path).parse().ok());
        fds.any(|fd| fd != 0 && is_open_as(pid, fd, stdin) == Some(true))
    }

    pub fn usage(pid: u32, stdin: &File) -> Usage {
        let is_stdin = |fd: u64| is_open_as(pid, fd, stdin);
        let mut usage = Usage::None;
        for thread in fs::list(format!("/proc/{pid}/task").as_ref()) {
            // The number of the call that the thread is blocked in, and then its arguments.
            let call = std::fs::read_to_string(thread.join("syscall")).unwrap_or_default();
            let mut words = call.split(' ');
            let number = words.next().and_then(|number| number.parse::<libc::c_long>().ok());
            let fd = words.next().and_then(|fd| u64::from_str_radix(fd.strip_prefix("0x")?, 16).ok());
            match number {
                Some(libc::SYS_read | libc::SYS_readv) if fd.and_then(is_stdin) == Some(true) => return Usage::Reading,
                Some(libc::SYS_read | libc::SYS_readv | libc::SYS_wait4 | libc::SYS_waitid) => {}
                // A thread that is at work, or that waits for a page of memory, is in no call and so reads nothing.
                _ if call.starts_with("running") || number == Some(-1) => {}
                Some(libc::SYS_futex | libc::SYS_nanosleep | libc::SYS_clock_nanosleep) => {}
                _ if is_stdin(0) == Some(false) => {}
                _ => usage = Usage::Unknown,
            }
        }
        usage
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, Usage};

    pub fn has_opened_again(_pid: u32, _stdin: &File) -> bool {
        false
    }

    pub fn usage(_pid: u32, _stdin: &File) -> Usage {
        Usage::Unknown
    }
}
