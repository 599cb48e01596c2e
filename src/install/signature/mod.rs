//! Checks a detached OpenPGP signature.
//!
//! The `pgp` crate does the mathematics and leaves the policy to us. A signature is judged at its
//! own date, because old releases were signed by subkeys that have since expired. It is judged by
//! the key's newest self-signatures, because renewing a key replaces the older ones.

use anyhow::{Context, Result, bail, ensure};
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{PublicKey, Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp, VerifyingKey};

pub const HASHICORP_FINGERPRINT: &str = "C874011F0AB405110D02105534365D9472D7468F";
pub const OPENTOFU_FINGERPRINT: &str = "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80";
/// As Terraform 1.15.5 carries it.
pub const HASHICORP_KEY: &[u8] = include_bytes!("hashicorp.asc");

const ARMOR_START: &[u8] = b"-----BEGIN PGP PUBLIC KEY BLOCK-----";

#[derive(Default)]
pub struct Keyring {
    keys: Vec<SignedPublicKey>,
}

impl Keyring {
    /// Adds the keys in a file, binary or with any number of armored blocks. Given a fingerprint,
    /// it adds that key alone.
    pub fn add(&mut self, file: &[u8], only: Option<&str>) -> Result<()> {
        let text = crate::fs::decode(file);
        let starts: Vec<usize> = memchr::memmem::find_iter(text.as_bytes(), ARMOR_START).collect();
        let blocks: Vec<&[u8]> = match starts[..] {
            [] => vec![file],
            _ => starts.iter().map(|start| &text.as_bytes()[*start..]).collect(),
        };
        let keys = blocks.into_iter().filter_map(|block| SignedPublicKey::from_reader_many(block).ok());
        let keys = keys.flat_map(|(keys, _)| keys.map_while(Result::ok));
        let keys: Vec<_> = keys.filter(|key| only.is_none_or(|only| fingerprint(key) == only)).collect();
        match only {
            _ if !keys.is_empty() => {}
            Some(only) => bail!("it does not hold the key with the fingerprint {only}"),
            None => bail!("it holds no OpenPGP public key"),
        }
        keys.into_iter().for_each(|key| self.merge(key));
        Ok(())
    }

    pub fn verify(&self, data: &[u8], signature_file: &[u8]) -> Result<()> {
        let parsed = DetachedSignature::from_reader_many(signature_file).ok();
        let signatures = parsed.into_iter().flat_map(|(signatures, _)| signatures.map_while(Result::ok));
        let verdicts = signatures.take(16).map(|detached| self.judge(data, &detached.signature));
        verdicts.reduce(Result::or).context("it is not an OpenPGP signature")?
    }

    fn judge(&self, data: &[u8], signature: &Signature) -> Result<()> {
        let made = signature.created().context("it has no date")?;
        let is_weak =
            matches!(signature.hash_alg(), Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160));
        ensure!(!is_weak, "it uses a broken hash function");
        let lifetime = signature.signature_expiration_time().and_then(|lifetime| lifetime.as_secs());
        ensure!(is_within(Timestamp::now().max(made), made, lifetime), "it has expired");
        for key in &self.keys {
            if is_issuer(signature, &key.primary_key) {
                ensure!(check_primary(key, made)?.key_flags().sign(), "its key is not meant for signing");
                return check_data(signature, &key.primary_key, data);
            }
            if let Some(subkey) = key.public_subkeys.iter().find(|subkey| is_issuer(signature, &subkey.key)) {
                check_primary(key, made)?;
                check_subkey(&key.primary_key, subkey, made)?;
                return check_data(signature, &subkey.key, data);
            }
        }
        let issuer = signature.issuer_key_id().first().map(|id| hex::encode_upper(id.as_ref()));
        bail!("it was made by a key that is not trusted ({})", issuer.unwrap_or_else(|| "no ID".to_owned()))
    }

    /// Copies of one key count together, so that an old copy hides neither a renewal nor a revocation.
    fn merge(&mut self, copy: SignedPublicKey) {
        let Some(key) = self.keys.iter_mut().find(|key| key.fingerprint() == copy.fingerprint()) else {
            return self.keys.push(copy);
        };
        key.details.revocation_signatures.extend(copy.details.revocation_signatures);
        key.details.direct_signatures.extend(copy.details.direct_signatures);
        key.details.users.extend(copy.details.users);
        for subkey in copy.public_subkeys {
            match key.public_subkeys.iter_mut().find(|known| known.fingerprint() == subkey.fingerprint()) {
                Some(known) => known.signatures.extend(subkey.signatures),
                None => key.public_subkeys.push(subkey),
            }
        }
    }
}

/// Returns the self-signature that counts.
fn check_primary(key: &SignedPublicKey, made: Timestamp) -> Result<&Signature> {
    let primary = &key.primary_key;
    let is_revoked = key.details.revocation_signatures.iter().any(|it| it.verify_key(primary).is_ok());
    ensure!(!is_revoked, "its key has been revoked");
    let on_users = key.details.users.iter().flat_map(|user| {
        let is_genuine = |it: &&Signature| it.verify_certification(primary, Tag::UserId, &user.id).is_ok();
        user.signatures.iter().filter(|it| it.typ() != Some(SignatureType::CertRevocation)).filter(is_genuine)
    });
    let direct = || key.details.direct_signatures.iter().filter(|it| it.verify_key(primary).is_ok());
    let newest = on_users.max_by_key(|it| it.created()).or_else(|| direct().max_by_key(|it| it.created()));
    let newest = newest.context("its key has no valid self-signature")?;
    check_lifetime(primary, newest, made)?;
    Ok(newest)
}

fn check_subkey(primary: &PublicKey, subkey: &SignedPublicSubKey, made: Timestamp) -> Result<()> {
    let genuine = || subkey.signatures.iter().filter(|it| it.verify_subkey_binding(primary, &subkey.key).is_ok());
    ensure!(genuine().all(|it| it.typ() != Some(SignatureType::SubkeyRevocation)), "its subkey has been revoked");
    let binding = genuine().max_by_key(|it| it.created()).context("its subkey does not belong to the trusted key")?;
    let consent = binding.embedded_signature().filter(|it| it.verify_primary_key_binding(&subkey.key, primary).is_ok());
    ensure!(binding.key_flags().sign() && consent.is_some(), "its subkey is not meant for signing");
    check_lifetime(&subkey.key, binding, made)
}

fn check_lifetime(key: &impl KeyDetails, self_signature: &Signature, made: Timestamp) -> Result<()> {
    let lifetime = self_signature.key_expiration_time().and_then(|lifetime| lifetime.as_secs());
    ensure!(is_within(made, key.created_at(), lifetime), "it was made while its key was expired or did not yet exist");
    Ok(())
}

fn check_data(signature: &Signature, key: &impl VerifyingKey, data: &[u8]) -> Result<()> {
    signature.verify(key, data).ok().context("it does not match the checksum list, which may have been tampered with")
}

fn is_within(time: Timestamp, start: Timestamp, lifetime: Option<u32>) -> bool {
    time.as_secs().checked_sub(start.as_secs()).is_some_and(|age| lifetime.is_none_or(|lifetime| age < lifetime))
}

fn is_issuer(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn fingerprint(key: &SignedPublicKey) -> String {
    hex::encode_upper(key.fingerprint().as_bytes())
}

#[cfg(test)]
mod tests;
