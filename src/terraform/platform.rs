//! Platforms under Go's names, such as `darwin_arm64`.

use std::io::Read;
use std::path::Path;

pub fn native() -> String {
    format!("{}_{}", native_os(), native_arch())
}

pub fn native_os() -> &'static str {
    if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS }
}

pub fn native_arch() -> &'static str {
    match std::env::consts::ARCH {
        "aarch64" => "arm64",
        "x86_64" => "amd64",
        "x86" => "386",
        other => other,
    }
}

/// From an ELF or Mach-O header, because an Intel build may be running on an ARM machine.
pub fn of_executable(path: &Path) -> Option<String> {
    let mut header = [0; 20];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    let platform = match header {
        [0x7f, b'E', b'L', b'F', .., 0x3e, 0] => "linux_amd64",
        [0x7f, b'E', b'L', b'F', .., 0xb7, 0] => "linux_arm64",
        [0x7f, b'E', b'L', b'F', .., 0x03, 0] => "linux_386",
        [0x7f, b'E', b'L', b'F', .., 0x28, 0] => "linux_arm",
        [0xcf, 0xfa, 0xed, 0xfe, 0x07, ..] => "darwin_amd64",
        [0xcf, 0xfa, 0xed, 0xfe, 0x0c, ..] => "darwin_arm64",
        _ => return None,
    };
    Some(platform.to_owned())
}
