//! Downloads a release, verifies it, and puts it in place in one rename.

mod archive;
pub mod credentials;
pub mod http;
pub mod listing;
mod mirror;
pub mod platform;
mod proxy;
pub mod signature;

use std::fmt;
use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

pub use mirror::Mirror;

use crate::config::Verify;
use crate::context::Context;
use crate::terraform::{Flavor, Version};
use crate::{fs, ui};
use signature::Keyring;

const ARCHIVE_LIMIT: u64 = 512 * fs::MIB;
/// For checksum lists, signatures and keys.
const SMALL_FILE_LIMIT: u64 = fs::MIB;

/// Where a release goes.
pub struct Target<'a> {
    /// Holds the locks and whatever is being staged.
    pub root: &'a Path,
    /// The executable, in a directory of its own somewhere under the root.
    pub executable: &'a Path,
    /// Readable by other accounts.
    pub is_shared: bool,
}

/// Progress, for the caller to put into words. URLs come without credentials.
pub enum Step<'a> {
    Waiting,
    Starting,
    Checksums(&'a str),
    Signature(&'a str),
    Archive(&'a str),
    Verified,
}

/// The mirror does not have the release.
#[derive(Debug)]
pub struct NotOffered(pub String);

impl fmt::Display for NotOffered {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotOffered {}

/// Returns false if another process installed the release first.
pub fn install(
    ctx: &Context,
    mirror: &Mirror,
    version: &Version,
    target: &Target,
    tell: &dyn Fn(Step),
) -> Result<bool> {
    let flavor = mirror.flavor;
    let _lock = lock(target, version, tell).with_context(|| {
        let variable = if target.is_shared { "TFENV_CONFIG_DIR" } else { "TFSHIM_HOME" };
        format!("{} is not writable (fix that, or point {variable} elsewhere)", ui::path(target.root))
    })?;
    if target.executable.is_file() {
        return Ok(false);
    }
    fs::sweep_staged(target.root, Duration::from_secs(3600));
    tell(Step::Starting);
    let sums = checksums(ctx, mirror, version, tell)?;
    let (name, expected) = find_archive(&sums, flavor, version, &platform::for_release(&ctx.env, flavor, version)?)?;
    let url = mirror.file(version, &name);
    tell(Step::Archive(&url));
    // It has no name, so a kill leaves nothing of it.
    let mut zip =
        tempfile::tempfile_in(target.root).with_context(|| format!("cannot write in {}", ui::path(target.root)))?;
    mirror.client.download(&url, ARCHIVE_LIMIT, &mut zip)?.or_else(|absent| bail!(NotOffered(absent.to_string())))?;
    check_hash(&mut zip, &url, &expected)?;
    tell(Step::Verified);
    archive::unpack(zip, target).with_context(|| format!("cannot unpack {name}"))?;
    Ok(true)
}

/// Fails with `NotOffered` if the mirror lacks the release, and otherwise if it cannot be installed here.
pub fn ensure_offered(ctx: &Context, mirror: &Mirror, version: &Version) -> Result<()> {
    let sums = fs::decode(&unverified_checksums(ctx, mirror, &checksums_url(mirror, version))?);
    let platform = platform::for_release(&ctx.env, mirror.flavor, version)?;
    find_archive(&sums, mirror.flavor, version, &platform).map(drop)
}

fn lock(target: &Target, version: &Version, tell: &dyn Fn(Step)) -> Result<fs::Lock> {
    if target.is_shared {
        fs_err::create_dir_all(target.root)?;
    }
    fs::Lock::exclusive(&target.root.join(format!(".install-{version}.lock")), || tell(Step::Waiting))
}

/// The release's SHA256SUMS, once its signature has been checked.
fn checksums(ctx: &Context, mirror: &Mirror, version: &Version, tell: &dyn Fn(Step)) -> Result<String> {
    let url = checksums_url(mirror, version);
    tell(Step::Checksums(&url));
    let sums = unverified_checksums(ctx, mirror, &url)?;
    if ctx.config.install.verify == Verify::Signature {
        check_signature(ctx, mirror, &url, &sums, tell)?;
    }
    Ok(fs::decode(&sums))
}

fn checksums_url(mirror: &Mirror, version: &Version) -> String {
    mirror.file(version, &format!("{}_{version}_SHA256SUMS", mirror.flavor.command()))
}

fn unverified_checksums(ctx: &Context, mirror: &Mirror, url: &str) -> Result<Vec<u8>> {
    Ok(mirror.client.get(url, SMALL_FILE_LIMIT)?.map_err(|absent| {
        let fix = ctx.tfshim(&format!("list-remote{}", mirror.flavor.flag()));
        NotOffered(format!("{absent}; see what the mirror has with: {fix}"))
    })?)
}

fn check_signature(ctx: &Context, mirror: &Mirror, sums_url: &str, sums: &[u8], tell: &dyn Fn(Step)) -> Result<()> {
    let mut keys = Keyring::default();
    for path in &ctx.config.install.trusted_keys {
        let problem = || format!("cannot use {}, named in install.trusted_keys", ui::path(path));
        let bytes = fs::read(path, SMALL_FILE_LIMIT)?.context("there is no such file").with_context(problem)?;
        keys.add(&bytes, None).with_context(problem)?;
    }
    let mut has_vendor_key = false;
    let mut rejection = None;
    for suffix in mirror.signature_suffixes() {
        let url = format!("{sums_url}{suffix}");
        tell(Step::Signature(&url));
        let Ok(signature) = mirror.client.get(&url, SMALL_FILE_LIMIT)? else { continue };
        // The vendor's key may have to be downloaded, which a mirror with its own key can do without.
        if !has_vendor_key && keys.verify(sums, &signature).is_err() {
            mirror.add_vendor_key(&mut keys, SMALL_FILE_LIMIT)?;
            has_vendor_key = true;
        }
        match keys.verify(sums, &signature) {
            Ok(()) => return Ok(()),
            Err(error) => rejection = rejection.or(Some(format!("the signature {url} is rejected: {error:#}"))),
        }
    }
    match rejection {
        Some(rejection) => {
            bail!("{rejection}\nif this mirror signs its own builds, add its public key file to install.trusted_keys")
        }
        None => bail!(
            "{sums_url} has no signature\nto trust this mirror on checksums alone, set verify = \"checksum\" under \
             [install] in {}, or TFSHIM_INSTALL_VERIFY=checksum",
            ui::path(&ctx.paths.config_file)
        ),
    }
}

/// The archive's name and hash. The name holds the version, so a signed list for one release cannot
/// vouch for another.
fn find_archive(sums: &str, flavor: Flavor, version: &Version, platform: &str) -> Result<(String, String)> {
    let stem = format!("{}_{version}", flavor.command());
    // The alphas of Terraform 0.12 have the stem twice.
    let names = [format!("{stem}_{platform}.zip"), format!("{stem}_{stem}_{platform}.zip")];
    let entry = sums.lines().find_map(|line| {
        let (hash, name) = line.trim().split_once(char::is_whitespace)?;
        let name = name.trim_start().trim_start_matches(['*', '.', '/']);
        names.iter().any(|wanted| wanted == name).then(|| (name.to_owned(), hash.to_ascii_lowercase()))
    });
    entry.with_context(|| {
        let variable = platform::arch_variable(flavor);
        format!("{stem}_SHA256SUMS lists no build for {platform}; choose another version, or set {variable}")
    })
}

fn check_hash(zip: &mut File, url: &str, expected: &str) -> Result<()> {
    zip.rewind()?;
    let actual = hex::encode(fs::sha256_of(zip)?);
    ensure!(
        actual == expected,
        "{url} does not match its checksum\nexpected {}\nreceived {actual}\ntry again; if it persists, the mirror's copy \
         is damaged or has been tampered with",
        ui::inline(expected)
    );
    Ok(())
}
