//! The vendors' own signed files.

use tfshim::install::signature::{HASHICORP_KEY, Keyring, OPENTOFU_FINGERPRINT};

use super::*;
use crate::support::mirror::sums_path;

#[test]
#[ignore = "needs the vendors' signed files in the folder that TFSHIM_TEST_RELEASES names"]
fn real_signed_releases_come_out_as_published() {
    let folder = PathBuf::from(std::env::var_os("TFSHIM_TEST_RELEASES").expect("TFSHIM_TEST_RELEASES is set"));
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    assert_eq!(read("hashicorp.asc").trim_ascii(), HASHICORP_KEY.trim_ascii());
    Keyring::default().add(&read("opentofu.asc"), Some(OPENTOFU_FINGERPRINT)).unwrap();

    // The archives are not at hand, so a good signature shows in the request for one.
    for (version, suffix, is_good) in [
        ("1.6.6", ".sig", true),
        ("1.14.9", ".sig", true),
        ("1.15.8", ".sig", true),
        ("0.13.1", ".72D7468F.sig", true),
        ("0.13.1", ".348FFC4C.sig", false),
    ] {
        let (mut sandbox, mirror) = offering(&[]);
        sandbox.unset("TFSHIM_INSTALL_TRUSTED_KEYS");
        let (name, path) = (format!("terraform_{version}_SHA256SUMS"), sums_path("terraform", version));
        mirror.put(&format!("{path}.sig"), read(&format!("{name}{suffix}")));
        mirror.put(&path, [read(&name), b"\n".to_vec()].concat());
        sandbox.tfshim(&format!("install {version}")).run().exits(1).says("is rejected");
        mirror.put(&path, read(&name));
        let ran = sandbox.tfshim(&format!("install {version}")).run().exits(1);
        ran.says(if is_good { ".zip does not exist" } else { "not trusted (51852D87348FFC4C)" });
    }

    let (mut sandbox, mirror) = offering(&[]);
    sandbox.unset("TFSHIM_INSTALL_TRUSTED_KEYS");
    mirror.offer("tofu", &["1.9.1"]);
    mirror.put("/tofu/opentofu.asc", read("opentofu.asc"));
    sandbox.tfshim("install --tofu 1.9.1").run().exits(1).says("not trusted").never("cannot get OpenTofu's");
}
