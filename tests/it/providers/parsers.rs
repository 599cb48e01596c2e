use std::collections::BTreeMap;

use proptest::prelude::*;
use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::terraform::Flavor;
use tfshim::terraform::cli_config::{self, CliConfig, Source};
use tfshim::terraform::lockfile::{self, Address, Entry, LockFile};

use super::LOCK;
use crate::support::seeded;

const LOCK_FILE: &str = r#"provider "registry.terraform.io/hashicorp/null" {
  version     = "3.2.4"
  constraints = "~> 3.0"
  hashes = [
    "h1:abc=",
    "zh:0123",
  ]
}
"#;

const CLI_CONFIG: &str = r#"
# plugin_cache_dir = "/commented"
plugin_cache_dir = "/c/$USER/${USER}x" // trailing
/* block
   comment */
credentials "app.example.test" { token = "s3cret \" ${"x"}" }
credentials_helper "x" { args = ["a", "b",] }
note = <<-EOT
  plugin_cache_dir = "/heredoc"
  EOT
host "Example.TEST:443" {
  services = { "modules.v1" = "http://m/", "providers.v1" = "http://p/" }
}
provider_installation {
  dev_overrides { "acme/dev" = "/build" }
  network_mirror {
    url = "https://mirror.example.test/"
    include = ["example.test/*/*", "acme/mirrored"]
  }
  direct { exclude = ["acme/banned"] }
}
"#;

const CLI_CONFIG_JSON: &str = r#"{
  "plugin_cache_dir": "\/c\/\u0024USER/${USER}x",
  "host": {"example.test": {"services": {"providers.v1": "http://p/"}}},
  "provider_installation": [{
    "dev_overrides": {"acme/dev": "/build"},
    "network_mirror": [{"url": "https://mirror.example.test/", "include": ["example.test/*/*", "acme/mirrored"]}],
    "direct": [{"exclude": ["acme/banned"]}]
  }]
}"#;

fn cli_config(bytes: impl AsRef<[u8]>) -> Result<CliConfig, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("rc"), bytes).unwrap();
    let ctx = Context::load(Env::new(dir.path(), &[("TF_CLI_CONFIG_FILE", "rc"), ("USER", "me")]), None);
    CliConfig::load(&ctx.env, &ctx.dir, Flavor::Terraform).map_err(|error| format!("{error:#}"))
}

fn lock_file(bytes: impl AsRef<[u8]>) -> Result<LockFile, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(LOCK), bytes).unwrap();
    LockFile::read(dir.path()).map(Option::unwrap).map_err(|error| format!("{error:#}"))
}

fn as_people_save(text: &str) -> [Vec<u8>; 4] {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), format!("\u{feff}{text}").into(), text.replace('\n', " \t\r\n").into(), utf16]
}

/// A valid text with some of it cut out and something else put in.
fn mutated(text: &'static str) -> impl Strategy<Value = String> {
    (0..text.len(), 0..12usize, r#"[\[\]{}"\\$=:,#/*<\n a-z.é-]{0,6}"#)
        .prop_map(move |(at, cut, new)| format!("{}{new}{}", &text[..at], &text[(at + cut).min(text.len())..]))
}

fn entries() -> impl Strategy<Value = BTreeMap<Address, Entry>> {
    let address = "[a-z]{1,5}\\.test(:8443)?/[a-z0-9-]{1,6}/[a-z]{1,6}".prop_map(|text| Address::parse(&text).unwrap());
    let hashes = proptest::collection::btree_set("(h1|zh):[A-Za-z0-9+/=]{1,44}", 0..5);
    let entry = ("[0-9]\\.[0-9]{1,2}\\.[0-9](-rc1)?", proptest::option::of("[~<>=!, 0-9.]{1,20}"), hashes);
    let entry = entry.prop_map(|(version, constraints, hashes)| Entry { version, constraints, hashes });
    proptest::collection::btree_map(address, entry, 0..4)
}

#[test]
fn cli_configuration_reads_the_same_in_every_form() {
    for bytes in [CLI_CONFIG, CLI_CONFIG_JSON].into_iter().flat_map(as_people_save) {
        let config = cli_config(bytes).unwrap();
        assert_eq!(config.cache.as_ref().unwrap().dir.to_str(), Some("/c/me/mex"));
        assert_eq!(config.registry_override("example.test"), Some("http://p/"));
        let source = |name| config.source(&Address::complete(name, Flavor::Terraform).unwrap());
        assert_eq!(
            ["null", "acme/dev", "acme/mirrored", "acme/banned", "example.test/a/b"].map(source),
            [Source::Origin, Source::Local, Source::Elsewhere, Source::Elsewhere, Source::Elsewhere]
        );
    }
}

#[test]
fn lock_files_read_the_same_in_every_form() {
    let clean = LockFile::parse(LOCK_FILE).unwrap();
    assert!(clean.render(Flavor::Terraform).ends_with(LOCK_FILE));
    for bytes in as_people_save(LOCK_FILE) {
        assert_eq!(lock_file(bytes).unwrap(), clean);
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let past = |limit: u64| vec![b' '; limit as usize + 1];
    assert!(cli_config(past(cli_config::SIZE_LIMIT)).unwrap_err().contains("larger than the limit"));
    assert!(lock_file(past(lockfile::SIZE_LIMIT)).unwrap_err().contains("larger than the limit"));
    let nested = |depth| format!("a = {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(cli_config(nested(cli_config::DEPTH_LIMIT)).is_ok());
    for text in [nested(cli_config::DEPTH_LIMIT + 1), "a {".repeat(100_000), "a ".repeat(100_000)] {
        assert!(cli_config(text).unwrap_err().contains("nested more than 32"));
    }
    assert!(lock_file(nested(100_000)).unwrap_err().contains("nest"));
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
        assert!(error.contains(LOCK) && !error.contains('\x1b'), "{error}");
    }
}

#[test]
fn a_later_terraforms_lock_file_is_read_but_never_rewritten() {
    let dir = tempfile::tempdir().unwrap();
    let file = LockFile::parse(&format!("{LOCK_FILE}module \"m\" {{}}\n")).unwrap();
    assert_eq!(file.providers.len(), 1);
    assert!(file.write(dir.path(), Flavor::Terraform).is_err() && !dir.path().join(LOCK).exists());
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
            Err(error) => prop_assert!(error.contains(LOCK) && !error.contains('\n'), "{}", error),
        }
    }

    #[test]
    fn a_damaged_cli_configuration_never_shows_its_tokens(text in prop_oneof![mutated(CLI_CONFIG), mutated(CLI_CONFIG_JSON)]) {
        if let Err(error) = cli_config(text) {
            prop_assert!(error.contains("rc: line ") && !error.contains("s3cret"), "{}", error);
        }
    }

    #[test]
    fn any_cache_path_reads_back(path in "/[^$\\p{C}]{0,30}", filler in "( |\t|\n|# x\n|/\\* } \\*/){0,4}") {
        let config = cli_config(format!("{filler}plugin_cache_dir{filler}={filler}{}{filler}", serde_json::json!(path))).unwrap();
        prop_assert_eq!(config.cache.unwrap().dir, std::path::PathBuf::from(path));
    }
}
