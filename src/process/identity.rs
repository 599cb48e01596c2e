//! Tells whether a process is the one that was recorded, across pid reuse and reboots.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::env::Env;

/// A reused pid could lead the walk over the callers in a circle.
const CALLER_LIMIT: usize = 256;

/// Where pids have their meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The host name, a space, and a digest of the machine's ID.
    pub host: String,
    pub boot: String,
    /// A container has pids of its own.
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// In the system's own units, which only grow during one boot.
    pub started: u64,
}

pub struct Process {
    pub id: ProcessId,
    pub name: String,
    pub(super) parent: u32,
}

impl Machine {
    pub fn this() -> Self {
        static THIS: LazyLock<Machine> = LazyLock::new(Machine::look_up);
        THIS.clone()
    }

    fn look_up() -> Self {
        let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        // Linux only. On macOS a start time is a date, which no reboot repeats.
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self {
            host: format!("{} {}", host_name(), digest(&system::machine_id())),
            boot: boot.trim().to_owned(),
            namespace: namespace.to_string_lossy().into_owned(),
        }
    }

    /// By its ID, because macOS changes the host name with the network. The name counts only without one.
    pub fn is_same_computer(&self, other: &Self) -> bool {
        match (self.name_and_id(), other.name_and_id()) {
            _ if !self.boot.is_empty() && self.boot == other.boot => true,
            ((_, Some(ours)), (_, Some(theirs))) => ours == theirs,
            ((ours, _), (theirs, _)) => ours == theirs,
        }
    }

    pub fn shares_pids_with(&self, other: &Self) -> bool {
        self.is_same_computer(other) && self.boot == other.boot && self.namespace == other.namespace
    }

    fn name_and_id(&self) -> (&str, Option<&str>) {
        match self.host.rsplit_once(' ') {
            Some((name, id)) => (name, (id != digest("")).then_some(id)),
            None => (&self.host, None),
        }
    }
}

/// The machine ID itself is not to be stored.
fn digest(machine_id: &str) -> String {
    crate::fs::sha256_hex(machine_id.trim().as_bytes())[..16].to_owned()
}

impl ProcessId {
    /// `None` if no such process is running.
    pub fn of(pid: u32) -> Option<Self> {
        Some(system::inspect(pid)?.id)
    }

    pub fn is_running(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

impl Process {
    pub fn all() -> Vec<Self> {
        system::pids().into_iter().filter_map(system::inspect).collect()
    }

    /// The process that started this one, and then the one that started that, as far as they can be seen.
    pub fn callers() -> impl Iterator<Item = Self> {
        let parent = system::inspect(std::os::unix::process::parent_id());
        std::iter::successors(parent, |process| system::inspect(process.parent)).take(CALLER_LIMIT)
    }

    pub fn executable(&self) -> Option<PathBuf> {
        system::executable(self.id.pid)
    }

    /// Its working directory; `None` for another user's process.
    pub fn dir(&self) -> Option<PathBuf> {
        system::dir(self.id.pid)
    }

    /// Without the program's name. Empty where the system does not tell.
    pub fn arguments(&self) -> Vec<OsString> {
        system::arguments(self.id.pid)
    }

    /// Its working directory and variables; `None` for another user's process.
    pub fn env(&self, fallback: &Env) -> Option<Env> {
        system::env(self.id.pid, fallback)
    }
}

/// `user@host`, as Terraform signs a lock.
pub fn who(env: &Env) -> String {
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
    format!("{}@{}", account.as_deref().or(env.text("USER")).unwrap_or_default(), host_name())
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::ffi::OsStringExt;

    use super::{Env, OsString, PathBuf, Process, ProcessId};
    use crate::fs;

    pub fn machine_id() -> String {
        std::fs::read_to_string("/etc/machine-id").unwrap_or_default()
    }

    pub fn pids() -> Vec<u32> {
        fs::list("/proc".as_ref()).iter().filter_map(|path| fs::file_name(path).parse().ok()).collect()
    }

    pub fn inspect(pid: u32) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name is in parentheses and may hold anything.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let id = ProcessId { pid, started: rest.split(' ').nth(19)?.parse().ok()? };
        let parent = rest.split(' ').nth(1)?.parse().ok()?;
        (!rest.starts_with(['Z', 'X'])).then(|| Process { id, name: name.to_owned(), parent })
    }

    pub fn executable(pid: u32) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{pid}/exe")).ok()
    }

    pub fn dir(pid: u32) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
    }

    pub fn arguments(pid: u32) -> Vec<OsString> {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|byte| *byte == 0);
        words.skip(1).map(|word| OsString::from_vec(word.to_vec())).collect()
    }

    pub fn env(pid: u32, _fallback: &Env) -> Option<Env> {
        let cwd = dir(pid)?;
        let variables = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
        let variables = String::from_utf8_lossy(&variables);
        Some(Env::new(cwd, &variables.split('\0').filter_map(|pair| pair.split_once('=')).collect::<Vec<_>>()))
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;

    use nix::libc;

    use super::{Env, OsString, PathBuf, Process, ProcessId};

    pub fn machine_id() -> String {
        let (mut uuid, limit) = ([0u8; 16], libc::timespec { tv_sec: 1, tv_nsec: 0 });
        // SAFETY: the call writes the 16 bytes of a UUID, and only reads the time limit.
        let result = unsafe { libc::gethostuuid(uuid.as_mut_ptr(), &limit) };
        if result == 0 { hex::encode(uuid) } else { String::new() }
    }

    pub fn pids() -> Vec<u32> {
        let mut pids = vec![0u32; 100_000];
        // SAFETY: the buffer is live, and its size in bytes is passed with it.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
        pids.truncate(count.max(0) as usize);
        pids
    }

    pub fn inspect(pid: u32) -> Option<Process> {
        let info: libc::proc_bsdinfo = info(pid, libc::PROC_PIDTBSDINFO)?;
        let id = ProcessId { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec };
        let name = String::from_utf8_lossy(&bytes(&info.pbi_comm)).into_owned();
        (info.pbi_status != libc::SZOMB).then_some(Process { id, name, parent: info.pbi_ppid })
    }

    pub fn executable(pid: u32) -> Option<PathBuf> {
        let mut path = [0; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the buffer is live, and its size is passed with it.
        let length = unsafe { libc::proc_pidpath(pid as i32, path.as_mut_ptr().cast(), path.len() as u32) };
        (length > 0).then(|| OsStr::from_bytes(&bytes(&path)).into())
    }

    pub fn dir(pid: u32) -> Option<PathBuf> {
        let info: libc::proc_vnodepathinfo = info(pid, libc::PROC_PIDVNODEPATHINFO)?;
        Some(OsStr::from_bytes(&bytes(info.pvi_cdir.vip_path.as_flattened())).into())
    }

    /// Another process's arguments are not read here.
    pub fn arguments(_pid: u32) -> Vec<OsString> {
        Vec::new()
    }

    /// Another process's variables are not read here, so ours stand in for them.
    pub fn env(pid: u32, fallback: &Env) -> Option<Env> {
        Some(fallback.clone().started_in(dir(pid)?))
    }

    fn info<T>(pid: u32, flavor: libc::c_int) -> Option<T> {
        let mut info = MaybeUninit::<T>::zeroed();
        let size = size_of::<T>() as i32;
        // SAFETY: the kernel writes at most `size` bytes, and `T` is the plain C struct of this flavor.
        unsafe {
            (libc::proc_pidinfo(pid as i32, flavor, 0, info.as_mut_ptr().cast(), size) == size)
                .then(|| info.assume_init())
        }
    }

    fn bytes(text: &[libc::c_char]) -> Vec<u8> {
        text.iter().map(|c| *c as u8).take_while(|byte| *byte != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(name: &str, id: &str, boot: &str) -> Machine {
        Machine { host: format!("{name} {}", digest(id)), boot: boot.to_owned(), namespace: String::new() }
    }

    #[test]
    fn a_computer_is_known_by_its_id_and_not_by_its_name() {
        for (recorded, now, is_same, shares_pids) in [
            (machine("home", "mac", ""), machine("office", "mac", ""), true, true),
            (machine("laptop", "mac", ""), machine("laptop", "other mac", ""), false, false),
            // The first release read no ID on macOS.
            (machine("home", "", ""), machine("home", "mac", ""), true, true),
            (machine("home", "", ""), machine("office", "mac", ""), false, false),
            (machine("a", "linux", "1"), machine("b", "linux", "2"), true, false),
            (machine("a", "", "1"), machine("b", "", "1"), true, true),
            (machine("a", "", "1"), machine("b", "", "2"), false, false),
        ] {
            let found = (recorded.is_same_computer(&now), recorded.shares_pids_with(&now));
            assert_eq!(found, (is_same, shares_pids), "{recorded:?} {now:?}");
        }
    }
}
