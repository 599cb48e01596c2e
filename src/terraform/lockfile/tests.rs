use proptest::prelude::*;

use super::*;
use crate::terraform::samples::{as_people_save, mutated, seeded};

const LOCK_FILE: &str = r#"provider "registry.terraform.io/hashicorp/null" {
  version     = "3.2.4"
  constraints = "~> 3.0"
  hashes = [
    "h1:abc=",
    "zh:0123",
  ]
}
"#;

fn lock_file(bytes: impl AsRef<[u8]>) -> Result<LockFile, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(FILE_NAME), bytes).unwrap();
    LockFile::read(dir.path()).map(Option::unwrap).map_err(|error| format!("{error:#}"))
}

fn entries() -> impl Strategy<Value = BTreeMap<Address, Entry>> {
    let address = "[a-z]{1,5}\\.test(:8443)?/[a-z0-9](-?[a-z0-9]){0,3}/[a-z]{1,6}"
        .prop_map(|text| Address::parse(&text).unwrap());
    let hashes = proptest::collection::btree_set("(h1|zh):[A-Za-z0-9+/=]{1,44}", 0..5);
    let entry =
        ("[0-9]\\.[1-9]?[0-9]\\.[0-9](-rc1)?", proptest::option::of("(~> |>= |!= )?[0-9]\\.[0-9]\\.[0-9]"), hashes);
    let entry = entry.prop_map(|(version, constraints, hashes)| Entry { version, constraints, hashes });
    proptest::collection::btree_map(address, entry, 0..4)
}

#[test]
fn lock_files_read_the_same_in_every_form() {
    let clean = LockFile::parse(LOCK_FILE).unwrap();
    assert!(clean.render(Flavor::Terraform).ends_with(LOCK_FILE));
    for bytes in as_people_save(LOCK_FILE) {
        assert_eq!(lock_file(bytes).unwrap().providers, clean.providers);
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    assert!(lock_file(vec![b' '; SIZE_LIMIT as usize + 1]).unwrap_err().contains("larger than the limit"));
    assert!(lock_file(format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000))).unwrap_err().contains("nest"));
}

#[test]
fn a_fault_with_one_safe_reading_is_named_and_mended() {
    let clean = LockFile::parse(LOCK_FILE).unwrap();
    let with = |from: &str, to: &str| LOCK_FILE.replace(from, to);
    let (h1, zh) = ("    \"h1:abc=\",\n", "    \"zh:0123\",\n");
    for (text, fault) in [
        (with("\n", "\r"), "CR-only line ends"),
        (with("version ", "version\u{a0}"), "line 2 has a non-breaking space"),
        (with("~> 3.0", "~>\u{202f}3.0"), "line 3 has a non-breaking space"),
        (with("h1:abc=", "h1:abc=\u{200b}"), "line 5 has an invisible character"),
        (with("\"3.2.4\"", "\u{201c}3.2.4\u{201d}"), "line 2 has a curly quote"),
        (format!("# \u{a0}\n\u{feff}{LOCK_FILE}"), "line 2 has a byte order mark"),
        (with("~> 3.0", "~>3"), "must be written \"~> 3.0\""),
        (with("3.2.4", "v3.2.4"), "must be written \"3.2.4\""),
        (with("hashicorp", "HashiCorp"), "must be written \"registry.terraform.io/hashicorp/null\""),
        (with(h1, &format!("{h1}    \"abc=\",\n")), "lacks its h1: or zh:"),
        (with(h1, "") + &with(zh, ""), "listed twice"),
        (
            with(&format!("{h1}{zh}"), &format!("<<<<<<< a\n{h1}||||||| b\n\"h1:x\",\n=======\n{zh}>>>>>>> c\n")),
            "merge conflict",
        ),
    ] {
        let file = lock_file(&text).unwrap();
        assert!(matches!(&file.faults[..], [only] if only.contains(fault)), "{text}: {:?}", file.faults);
        assert_eq!(file.providers, clean.providers, "{text}");
    }
    for (text, cause) in [
        (LOCK_FILE.to_owned() + &with("3.2.4", "3.3.0"), "at both 3.2.4 and 3.3.0"),
        (format!("<<<<<<< a\n{LOCK_FILE}"), "merge conflict"),
        (with(&format!("{h1}{zh}"), "\"abc=\""), "`hashes` of"),
        (with("version ", "version\u{fffd}"), "line 2 has a byte that is not UTF-8"),
        (LOCK_FILE.to_owned() + "\0\0\0", "NUL bytes"),
        (with("constraints", "constraint"), "`constraint` does not belong"),
    ] {
        assert!(lock_file(&text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn a_lock_file_cannot_name_a_path_or_carry_hcl() {
    for (from, to) in [
        ("hashicorp/null", "../.."),
        ("registry.terraform.io", ""),
        ("3.2.4", "3/../../x"),
        ("h1:abc=", r#"h1:\"\n}"#),
        ("~> 3.0", "$${x}"),
        ("null\"", "\\u001b[2J\""),
    ] {
        let error = lock_file(LOCK_FILE.replace(from, to)).unwrap_err();
        assert!(error.contains(FILE_NAME) && !error.contains('\x1b'), "{error}");
    }
}

#[test]
fn a_later_terraforms_lock_file_is_read_but_never_rewritten() {
    let dir = tempfile::tempdir().unwrap();
    let file = LockFile::parse(&format!("{LOCK_FILE}module \"m\" {{}}\n")).unwrap();
    assert_eq!(file.providers.len(), 1);
    assert!(file.write(dir.path(), Flavor::Terraform).is_err() && !dir.path().join(FILE_NAME).exists());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn written_lock_files_read_back(entries in entries()) {
        let file = LockFile::from(entries);
        prop_assert_eq!(LockFile::parse(&file.render(Flavor::Terraform)).unwrap(), file);
    }

    #[test]
    fn a_damaged_lock_file_is_refused_or_survives_rewriting(text in mutated(LOCK_FILE)) {
        match lock_file(text) {
            Ok(file) => prop_assert_eq!(LockFile::parse(&file.render(Flavor::Tofu)).unwrap().providers, file.providers),
            Err(error) => prop_assert!(error.contains(FILE_NAME) && !error.contains('\n'), "{}", error),
        }
    }
}
