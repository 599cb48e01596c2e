//! Tells a real binary from a shim without running it.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use crate::fs;

/// Terraform has been larger than this since 0.7; the managers that are written in Go are smaller.
const REAL_SIZE: u64 = 30 * fs::MIB;
/// The build ID note of an ELF file, and a section of a Mach-O file.
const GO_MARKS: [&[u8]; 2] = [b"\x04\0\0\0Go\0\0", b"__gopclntab"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Nature {
    /// tfshim: a link to any build, or a copy of this one.
    Ours,
    /// Terraform or OpenTofu itself.
    Real,
    /// A script or another manager's shim.
    Manager,
    /// A compiled program that bears the name, and may be either.
    Unknown,
}

impl Nature {
    pub fn of(path: &Path) -> Self {
        // One link is enough to tell our own shims, which every call has to step over.
        if path.read_link().is_ok_and(|target| fs::file_name(&target) == "tfshim") {
            return Self::Ours;
        }
        let target = fs::resolve(path);
        let name = fs::file_name(&target);
        let Some(start) = Start::read(&target) else {
            return Self::Unknown;
        };
        let has_the_name =
            ["terraform", "tofu", "opentofu"].iter().any(|it| name.trim_start_matches('.').starts_with(it));
        let is_go = || GO_MARKS.iter().any(|mark| memchr::memmem::find(&start.bytes, mark).is_some());
        if has_the_name && start.size >= REAL_SIZE && is_go() {
            return Self::Real;
        }
        if name == "tfshim" || std::env::current_exe().is_ok_and(|this| Start::read(&this).as_ref() == Some(&start)) {
            return Self::Ours;
        }
        let is_among_shims = path.parent().is_some_and(|dir| fs::file_name(dir) == "shims");
        if start.bytes.starts_with(b"#!") || !has_the_name || is_among_shims || target.with_file_name("tenv").exists() {
            return Self::Manager;
        }
        Self::Unknown
    }
}

/// A file's size and headers, which hold its build ID.
#[derive(PartialEq)]
struct Start {
    size: u64,
    bytes: Vec<u8>,
}

impl Start {
    fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.size();
        let mut bytes = Vec::with_capacity(8192);
        file.take(8192).read_to_end(&mut bytes).ok()?;
        Some(Self { size, bytes })
    }
}
