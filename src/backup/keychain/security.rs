//! The login keychain of macOS, through `/usr/bin/security`.
//!
//! The keychain grants an item to the program that stored it. If that were tfshim itself, which has no stable
//! signature, the user would be asked for permission again after each upgrade.

// On Linux only the tests below use this module.
#![cfg_attr(target_os = "linux", allow(dead_code))]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::{LABEL, SERVICE, Unavailable};

const PROGRAM: &str = "/usr/bin/security";
/// The exit codes for `errSecItemNotFound` and `errSecInteractionNotAllowed`.
const NOT_FOUND: i32 = 44;
const NEEDS_DIALOG: i32 = 36;

pub struct Keychain {
    file: String,
}

impl Keychain {
    pub fn open(file: &str) -> Result<Self, Unavailable> {
        if Path::new(file).is_file() { Ok(Self { file: file.to_owned() }) } else { Err(Unavailable::Absent) }
    }

    pub fn holds(&self, public_key: &str) -> Result<bool, Unavailable> {
        self.ensure_unlocked()?;
        Ok(self.find(&["-a", public_key])?.is_some())
    }

    pub fn secrets(&self, known: &[String]) -> Result<Vec<String>, Unavailable> {
        self.ensure_unlocked()?;
        let mut secrets = Vec::new();
        for public_key in known {
            secrets.extend(self.find(&["-a", public_key, "-w"])?);
        }
        // Without an account, it gives the first item of the service.
        if secrets.is_empty() {
            secrets.extend(self.find(&["-w"])?);
        }
        Ok(secrets)
    }

    /// The command goes to stdin, because every user can read an argument list.
    pub fn store(&self, public_key: &str, secret: &str) -> Result<(), Unavailable> {
        self.ensure_unlocked()?;
        let words = ["-U", "-s", SERVICE, "-a", public_key, "-l", LABEL, "-w", secret, &self.file];
        let mut command = Command::new(PROGRAM);
        command.arg("-i").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failed)?;
        let line = interactive_line("add-generic-password", &words);
        let written = child.stdin.take().map(|mut stdin| stdin.write_all(line.as_bytes()));
        // The caller reads the item back, which says more than the exit status does.
        child.wait().map_err(failed)?;
        written.transpose().map(drop).map_err(failed)
    }

    /// It asks for the password on the terminal, so it also works over SSH.
    pub fn unlock(&self) -> Result<(), Unavailable> {
        let status = Command::new(PROGRAM).args(["unlock-keychain", &self.file]).stdout(std::io::stderr()).status();
        if status.map_err(failed)?.success() { Ok(()) } else { Err(Unavailable::Locked) }
    }

    fn find(&self, options: &[&str]) -> Result<Option<String>, Unavailable> {
        let mut command = Command::new(PROGRAM);
        command.args(["find-generic-password", "-s", SERVICE]).args(options).arg(&self.file).stdin(Stdio::null());
        answer(&command.output().map_err(failed)?)
    }

    /// `security` opens a dialog for a locked keychain, and has no command that only asks whether it is locked.
    fn ensure_unlocked(&self) -> Result<(), Unavailable> {
        if is_unlocked(&self.file) { Ok(()) } else { Err(Unavailable::Locked) }
    }
}

/// With dialogs forbidden, unlocking without a password succeeds only if there is nothing to do.
#[cfg(target_os = "macos")]
fn is_unlocked(file: &str) -> bool {
    use security_framework::os::macos::keychain::SecKeychain;
    // The ban on dialogs is the whole process's, so one thread must not lift it while another relies on it.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let Ok(_no_dialogs) = SecKeychain::disable_user_interaction() else { return false };
    SecKeychain::open(file).and_then(|mut keychain| keychain.unlock(None)).is_ok()
}

#[cfg(not(target_os = "macos"))]
fn is_unlocked(_file: &str) -> bool {
    false
}

fn answer(output: &Output) -> Result<Option<String>, Unavailable> {
    match output.status.code() {
        Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
        Some(NOT_FOUND) => Ok(None),
        Some(NEEDS_DIALOG) => Err(Unavailable::Locked),
        _ => Err(Unavailable::Failed(format!("{PROGRAM} ended with {}", output.status))),
    }
}

/// `security -i` splits a line at spaces, and knows double quotes and the backslash.
fn interactive_line(command: &str, words: &[&str]) -> String {
    let quoted = words.iter().map(|word| format!(" \"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")));
    format!("{command}{}\n", quoted.collect::<String>())
}

fn failed(error: std::io::Error) -> Unavailable {
    Unavailable::Failed(format!("cannot run {PROGRAM}: {error}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn only_the_code_for_not_found_means_that_a_key_is_gone() {
        let exit = |code: i32| {
            answer(&Output { status: ExitStatus::from_raw(code << 8), stdout: b"KEY\n".to_vec(), stderr: Vec::new() })
        };
        assert_eq!([0, 44, 36].map(exit), [Ok(Some("KEY".to_owned())), Ok(None), Err(Unavailable::Locked)]);
        assert!([1, 51, 128].map(exit).iter().all(|answer| matches!(answer, Err(Unavailable::Failed(_)))));
    }

    #[test]
    fn a_path_stays_one_word() {
        let line = interactive_line("add", &["-w", r#"/Users/a "b\c'/login"#]);
        assert_eq!(line, "add \"-w\" \"/Users/a \\\"b\\\\c'/login\"\n");
    }
}
