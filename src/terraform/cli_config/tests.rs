use proptest::prelude::*;

use super::*;
use crate::terraform::samples::{as_people_save, mutated, seeded};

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
    read_by(CliConfig::load, bytes)
}

fn read_by(read: fn(&Env, &Path, Flavor) -> Result<CliConfig>, bytes: impl AsRef<[u8]>) -> Result<CliConfig, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("rc"), bytes).unwrap();
    let env = Env::new(dir.path(), &[("TF_CLI_CONFIG_FILE", "rc"), ("USER", "me")]);
    read(&env, dir.path(), Flavor::Terraform).map_err(|error| format!("{error:#}"))
}

fn address(name: &str) -> Address {
    Address::complete(name, Flavor::Terraform).unwrap()
}

#[test]
fn cli_configuration_reads_the_same_in_every_form() {
    for bytes in [CLI_CONFIG, CLI_CONFIG_JSON].into_iter().flat_map(as_people_save) {
        let config = cli_config(bytes).unwrap();
        assert_eq!(config.cache.as_ref().unwrap().dir.to_str(), Some("/c/me/mex"));
        assert_eq!(config.registry_override("example.test"), Some("http://p/"));
        let mirror = Source::NetworkMirror { url: "https://mirror.example.test/".into(), trusts_all_hashes: false };
        let mirrored = vec![mirror, Source::Origin];
        assert_eq!(
            ["null", "acme/dev", "acme/mirrored", "acme/banned", "example.test/a/b"]
                .map(|it| config.route(&address(it)).0),
            [vec![Source::Origin], vec![Source::Directory("/build".into())], mirrored.clone(), vec![], mirrored]
        );
    }
}

#[test]
fn a_file_that_terraform_misreads_is_named_with_the_cause() {
    let [clean, with_bom, with_crlf, utf16] = as_people_save(CLI_CONFIG);
    for bytes in [clean, with_crlf, "# \u{a0}\n".into(), "a = 1\rb = 2\r".into()] {
        assert!(read_by(CliConfig::in_force, bytes).is_ok());
    }
    for (bytes, cause) in [
        (with_bom, "UTF-8 with a byte order mark"),
        (utf16, "UTF-16LE"),
        (b"# caf\xe9\n".to_vec(), "a byte that is not UTF-8"),
        (CLI_CONFIG.replace('\n', "\r").into(), "CR-only"),
        ("a = 1\n\u{a0}b = 2".into(), "line 2: it has a non-breaking space"),
        ("a = \u{201c}s3cret\u{201d}".into(), "line 1: it has a curly quote"),
    ] {
        let error = read_by(CliConfig::in_force, bytes).unwrap_err();
        assert!(error.contains(cause) && error.contains("rc: ") && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn hashes_come_from_the_origin_unless_only_mirrors_are_left() {
    let mirror = r#"network_mirror { url = "https://m.test/" }"#;
    for (methods, is_served, locks_at_origin) in [
        ("direct {}".to_owned(), true, true),
        (mirror.to_owned(), true, false),
        (format!("{mirror}\n direct {{}}"), true, true),
        (format!("{mirror}\n direct {{ exclude = [\"*/*/*\"] }}"), true, false),
        (format!("dev_overrides {{ \"hashicorp/null\" = \"/build\" }}\n {mirror}"), false, true),
        (r#"oci_mirror { repository_template = "o.test/x" }"#.to_owned(), false, true),
    ] {
        let config = cli_config(format!("provider_installation {{\n {methods}\n}}")).unwrap();
        let null = address("null");
        let found = (config.route(&null).is_download(), config.locking_route(&null).is_origin());
        assert_eq!(found, (is_served, locks_at_origin), "{methods}");
    }
    assert!(!cli_config("").unwrap().route(&address("localterraform.com/a/b")).is_download());
}

#[test]
fn input_past_the_limits_is_refused() {
    let past = |limit: u64| vec![b' '; limit as usize + 1];
    assert!(cli_config(past(SIZE_LIMIT)).unwrap_err().contains("larger than the limit"));
    let nested = |depth| format!("a = {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(cli_config(nested(DEPTH_LIMIT)).is_ok());
    for text in [nested(DEPTH_LIMIT + 1), "a {".repeat(100_000), "a ".repeat(100_000)] {
        assert!(cli_config(text).unwrap_err().contains("nested more than 32"));
    }
}

proptest! {
    #![proptest_config(seeded())]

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
