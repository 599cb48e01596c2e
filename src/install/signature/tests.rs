//! Which OpenPGP signatures count.

use pgp::composed::{
    ArmorOptions, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedPublicKey, SignedSecretKey,
    SubkeyParamsBuilder,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, Signature, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::ser::Serialize;
use pgp::types::{ExpirationDuration, KeyDetails, Password, Timestamp};

use super::{HASHICORP_FINGERPRINT, HASHICORP_KEY, Keyring, OPENTOFU_FINGERPRINT};

const DATA: &[u8] = b"checksums";

/// A key with a signing subkey, both made at second 1000.
struct Vendor(SignedSecretKey);

impl Vendor {
    fn new() -> Self {
        let created = Timestamp::from_secs(1000);
        let mut subkey = SubkeyParamsBuilder::default();
        subkey.key_type(KeyType::Ed25519).can_sign(true).created_at(created);
        let mut params = SecretKeyParamsBuilder::default();
        params.key_type(KeyType::Ed25519).can_certify(true).created_at(created).primary_user_id("vendor".into());
        Self(params.subkey(subkey.build().unwrap()).build().unwrap().generate(rand::thread_rng()).unwrap())
    }

    fn config(key: &impl KeyDetails, kind: SignatureType, at: u32, more: Vec<SubpacketData>) -> SignatureConfig {
        let mut config = SignatureConfig::v4(kind, key.algorithm(), HashAlgorithm::Sha256);
        let basics = [
            SubpacketData::SignatureCreationTime(Timestamp::from_secs(at)),
            SubpacketData::IssuerFingerprint(key.fingerprint()),
        ];
        config.hashed_subpackets =
            basics.into_iter().chain(more).map(|data| Subpacket::regular(data).unwrap()).collect();
        config
    }

    fn sign(&self, at: u32) -> Vec<u8> {
        let key = &self.0.secret_subkeys[0].key;
        let signature = Self::config(key, SignatureType::Binary, at, vec![]).sign(key, &Password::empty(), DATA);
        DetachedSignature::new(signature.unwrap()).to_bytes().unwrap()
    }

    fn about_subkey(&self, kind: SignatureType, at: u32, more: Vec<SubpacketData>) -> Signature {
        let (primary, subkey) = (&self.0.primary_key, self.0.secret_subkeys[0].key.public_key());
        let config = Self::config(primary, kind, at, more);
        config.sign_subkey_binding(primary, primary.public_key(), &Password::empty(), subkey).unwrap()
    }

    /// The public key as published at a time, with its subkey good for `lifetime` seconds.
    fn published(&self, at: u32, lifetime: u32, may_sign: bool) -> SignedPublicKey {
        let mut public = SignedPublicKey::from(self.0.clone());
        let consent = public.public_subkeys[0].signatures[0].embedded_signature().unwrap().clone();
        let mut flags = KeyFlags::default();
        flags.set_sign(may_sign);
        let more = vec![
            SubpacketData::KeyFlags(flags),
            SubpacketData::KeyExpirationTime(ExpirationDuration::from_secs(lifetime.try_into().unwrap())),
            SubpacketData::EmbeddedSignature(consent.into()),
        ];
        public.public_subkeys[0].signatures = vec![self.about_subkey(SignatureType::SubkeyBinding, at, more)];
        public
    }
}

/// Judges a signature by one file that holds an armored block for each key.
fn verdict(keys: &[&SignedPublicKey], signature: &[u8]) -> String {
    let file: String = keys.iter().map(|key| key.to_armored_string(ArmorOptions::default()).unwrap()).collect();
    let mut keyring = Keyring::default();
    keyring.add(file.replace('\n', "\r\n").as_bytes(), None).unwrap();
    keyring.verify(DATA, signature).map_or_else(|error| error.to_string(), |()| "good".to_owned())
}

#[test]
fn a_signature_is_judged_at_its_own_date_by_the_newest_copy_of_the_key() {
    let vendor = Vendor::new();
    let (expired, renewed) = (vendor.published(1000, 100, true), vendor.published(5000, 9000, true));
    assert_eq!(verdict(&[&expired], &vendor.sign(1050)), "good");
    assert!(verdict(&[&expired], &vendor.sign(2000)).contains("expired"));
    assert!(verdict(&[&renewed], &vendor.sign(900)).contains("did not yet exist"));
    assert_eq!(verdict(&[&expired, &renewed], &vendor.sign(2000)), "good");
    assert_eq!(verdict(&[&renewed, &expired], &vendor.sign(2000)), "good");
}

#[test]
fn revoked_unsuitable_and_grafted_keys_are_rejected() {
    let vendor = Vendor::new();
    let (good, signature) = (vendor.published(1000, 9000, true), vendor.sign(1050));
    assert!(verdict(&[&vendor.published(1000, 9000, false)], &signature).contains("not meant for signing"));

    let mut revoked = good.clone();
    revoked.public_subkeys[0].signatures.push(vendor.about_subkey(SignatureType::SubkeyRevocation, 2000, vec![]));
    assert!(verdict(&[&good, &revoked], &signature).contains("subkey has been revoked"));

    let (mut revoked, primary) = (good.clone(), &vendor.0.primary_key);
    let revocation = Vendor::config(primary, SignatureType::KeyRevocation, 2000, vec![]);
    revoked
        .details
        .revocation_signatures
        .push(revocation.sign_key(primary, &Password::empty(), primary.public_key()).unwrap());
    assert!(verdict(&[&good, &revoked], &signature).contains("its key has been revoked"));

    // A downloaded key keeps its fingerprint whatever subkeys are added to it.
    let (mut grafted, stranger) = (good, Vendor::new());
    grafted.public_subkeys.extend(stranger.published(1000, 9000, true).public_subkeys);
    assert!(verdict(&[&grafted], &stranger.sign(1050)).contains("does not belong"));
}

#[test]
fn the_embedded_key_has_hashicorps_fingerprint() {
    Keyring::default().add(HASHICORP_KEY, Some(HASHICORP_FINGERPRINT)).unwrap();
    assert!(Keyring::default().add(HASHICORP_KEY, Some(OPENTOFU_FINGERPRINT)).is_err());
}
