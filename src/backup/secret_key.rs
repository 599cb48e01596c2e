//! The secret half of a default key, and the file that holds it where there is no keychain.

#![expect(deprecated, reason = "every release of age opens X25519, and its public key fits on a line")]

use std::path::{Path, PathBuf};

use age::secrecy::ExposeSecret;
use anyhow::{Context, Result, ensure};

use super::keys::{Identity, Recipient};
use crate::{fs, ui};

#[derive(Clone)]
pub struct SecretKey(age::x25519::Identity);

impl SecretKey {
    pub fn generate() -> Self {
        Self(age::x25519::Identity::generate())
    }

    /// From a bare key, or from an identity file with comments.
    pub fn parse(text: &str) -> Option<Self> {
        text.lines().find_map(|line| line.trim().parse().ok()).map(Self)
    }

    /// The keys in the `.txt` files of these directories.
    pub fn in_dirs(dirs: &[PathBuf]) -> Vec<(PathBuf, Self)> {
        let files = dirs.iter().flat_map(|dir| fs::list(dir)).filter(|path| fs::file_name(path).ends_with(".txt"));
        files.filter_map(|path| Self::read(&path).map(|key| (path, key))).collect()
    }

    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(&fs::read_text(path, fs::MIB).ok()??)
    }

    pub fn public_key(&self) -> String {
        self.0.to_public().to_string()
    }

    pub fn expose(&self) -> String {
        self.0.to_string().expose_secret().to_owned()
    }

    pub fn recipient(&self) -> Recipient {
        Box::new(self.0.to_public())
    }

    pub fn identity(&self) -> Identity {
        Box::new(self.0.clone())
    }

    /// Each key has a name of its own, so that an old one that is put back overwrites no other.
    pub fn save_in(&self, dir: &Path) -> Result<PathBuf> {
        let public_key = self.public_key();
        let path = dir.join(format!("key-{}.txt", &public_key[4..12]));
        let text = format!(
            "# Opens tfshim's snapshots. Without it they cannot be read.\n# public key: {public_key}\n{}\n",
            self.expose()
        );
        fs::write_private(&path, text.as_bytes())
            .with_context(|| format!("cannot write the key {}", ui::path(&path)))?;
        let reads_back = Self::read(&path).is_some_and(|saved| saved.public_key() == public_key);
        ensure!(reads_back, "the key in {} does not read back", ui::path(&path));
        Ok(path)
    }
}
