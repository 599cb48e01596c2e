//! An OpenPGP key that signs test releases and provider packages.

use std::path::Path;
use std::sync::LazyLock;

use pgp::composed::{
    ArmorOptions, Deserializable, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedPublicKey, SignedSecretKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::ser::Serialize;
use pgp::types::{KeyDetails, Password};

pub struct Signer {
    key: SignedSecretKey,
}

impl Signer {
    /// Kept between runs, since each test is a process of its own, and making a key is slow.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Signer> = LazyLock::new(|| {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("signer.key");
            if !path.exists() {
                tfshim::fs::write_private(&path, &Signer::generate().key.to_bytes().unwrap()).unwrap();
            }
            Signer { key: SignedSecretKey::from_bytes(&std::fs::read(path).unwrap()[..]).unwrap() }
        });
        &SHARED
    }

    /// A new key, unrelated to any other. RSA, because older Terraform releases verify nothing else.
    pub fn generate() -> Self {
        let mut params = SecretKeyParamsBuilder::default();
        params.key_type(KeyType::Rsa(2048)).can_certify(true).can_sign(true).primary_user_id("tfshim tests".into());
        Self { key: params.build().unwrap().generate(rand::thread_rng()).unwrap() }
    }

    pub fn armored_public_key(&self) -> String {
        SignedPublicKey::from(self.key.clone()).to_armored_string(ArmorOptions::default()).unwrap()
    }

    /// Sixteen upper-case hex digits.
    pub fn key_id(&self) -> String {
        hex::encode_upper(self.key.legacy_key_id())
    }

    /// A detached signature, in binary.
    pub fn sign(&self, data: &[u8]) -> Vec<u8> {
        let (key, password) = (&self.key.primary_key, Password::empty());
        let signature =
            DetachedSignature::sign_binary_data(rand::thread_rng(), key, &password, HashAlgorithm::Sha256, data);
        signature.unwrap().to_bytes().unwrap()
    }
}
