//! Seeded property tests for the parsers behind version selection.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::install::credentials::{self, Netrc};
use crate::install::listing;
use crate::install::signature::{HASHICORP_KEY, Keyring};
use crate::terraform::version::Constraints;
use crate::terraform::{Flavor, Version, hcl};
use crate::version::{Spec, pin};

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(27388),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Text made of a format's own pieces, which gets further into a parser than random characters do.
fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(prop_oneof![9 => select(pieces).prop_map(str::to_owned), 1 => ".{0,2}"], 0..24).prop_map(|parts| parts.concat())
}

fn version() -> impl Strategy<Value = Version> {
    r"[0-2]\.[0-3]\.[0-3](-(rc|beta)[0-9]{1,2})?".prop_map(|text| Version::parse(&text).unwrap())
}

fn constraints() -> impl Strategy<Value = String> {
    vec(r"(~>|>=|<=|!=|>|<|=|) ?[0-2](\.[0-3]){0,3}", 1..4).prop_map(|terms| terms.join(","))
}

/// Valid HCL that is full of look-alikes.
fn document() -> impl Strategy<Value = String> {
    let value = select(
        &[
            r#""1.0""#,
            r#""} # \" $${ %%{ \\""#,
            r#""${ { a = "}" }.a } /* ""#,
            r#""%{ if a < b }é{%{ endif }""#,
            "<<-EOT\n  }\nterraform {\n  required_version = \"9\"\n EOT_ \"\n  EOT",
            "[\n  1, # ]\n  /* \" */ 2 / 3, // {\n]",
            "{\n  required_version = \"9\"\n}",
            "f(\n<<A\n)\nA\n)",
        ][..],
    );
    let name =
        select(&["required_version", "required_version_2", "/* c */ required_version", "# required_version\n x"][..]);
    let kind = select(&["terraform", "terraform-x", "/*\n*/ terraform", "resource \"terraform\" \"{\""][..]);
    let block = (kind, name, value.clone(), value).prop_map(|(kind, name, first, second)| {
        format!("{kind} {{\n a = {first}\n b {{ c = 1 }}\n {name} = {second}\n}}\n")
    });
    vec(block, 0..5).prop_map(|blocks| blocks.concat())
}

const HCL_PIECES: &[&str] = &[
    "terraform",
    "required_version",
    "{",
    "}",
    "[",
    "(",
    "\"",
    "${",
    "\\",
    "<<A\n",
    "A",
    "\n",
    "#",
    "/*",
    "*/",
    "=",
    " ",
    "é",
];
const PIN_PIECES: &[&str] = &[
    "terraform",
    " ",
    "\n",
    "\r",
    "#",
    "1",
    ".",
    "9",
    "-",
    "+",
    "/",
    "..",
    "v",
    "latest",
    ":",
    "~>",
    ",",
    "\\",
    "[",
    "(",
    "[tools]",
    "version",
    "=",
    "\"",
    "9223372036854775807",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_version_prints_as_a_safe_name_that_reads_back(text in r"v?[0-9]{1,20}\.[0-9]\.[0-9][-+]?[a-c0-9./\\ +-]{0,5}") {
        if let Some(version) = Version::parse(&text) {
            let name = version.to_string();
            prop_assert!(name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-".contains(&b)) && !name.contains(".."));
            prop_assert_eq!(Version::parse(&name), Some(version));
        }
    }

    #[test]
    fn the_floor_is_the_lowest_solution(text in constraints()) {
        let constraints = Constraints::parse(&text).unwrap();
        let mut all = (0..125).map(|n| Version::new(n / 25, n / 5 % 5, n % 5));
        prop_assert_eq!(constraints.floor(), all.find(|version| constraints.allows(version)));
    }

    #[test]
    fn constraints_combine_with_and_and_judge_a_prerelease_by_its_core(a in constraints(), b in constraints(), version in version()) {
        let parse = |text: &str| Constraints::parse(text).unwrap();
        let expected = parse(&a).allows(&version.core()) && parse(&b).allows(&version.core());
        prop_assert_eq!(parse(&a).and(&parse(&b)).allows(&version), expected);
        prop_assert_eq!(parse(&format!("{a}, {b}")).allows(&version), expected);
    }

    #[test]
    fn any_pin_file_gives_a_pin_or_an_error_that_names_it(text in soup(PIN_PIECES)) {
        let dir = tempfile::tempdir().unwrap();
        for name in [".terraform-version", ".tool-versions", "mise.toml", ".tfswitch.toml"] {
            std::fs::write(dir.path().join(name), &text).unwrap();
            match pin::read(&dir.path().join(name), Flavor::Terraform) {
                Ok(pin) => prop_assert!(pin.is_none_or(|pin| Spec::parse(&pin.text).is_some())),
                Err(error) => prop_assert!(error.to_string().contains(name)),
            }
        }
    }

    #[test]
    fn excerpts_agree_with_a_full_parse(text in document()) {
        let value = |block: &hcl_edit::structure::Block| {
            Some(hcl::constant(&block.body.get_attribute("required_version")?.value))
        };
        let expected: Vec<_> = hcl::parse(&text).unwrap().get_blocks("terraform").filter_map(value).collect();
        let excerpts = hcl::excerpts(&text, &[("terraform", "required_version")]);
        prop_assert_eq!(excerpts.iter().filter_map(|it| value(&it.block)).collect::<Vec<_>>(), expected);
        prop_assert!(excerpts.iter().all(|it| text.lines().nth(it.line - 1).unwrap().contains("required_version")));
    }

    #[test]
    fn what_follows_a_block_cannot_hide_it(junk in soup(HCL_PIECES), inside in soup(HCL_PIECES)) {
        let text = format!("terraform {{\n required_version = \"1\"\n{inside}}}\n{junk}");
        prop_assert_eq!(hcl::excerpts(&text, &[("terraform", "required_version")])[0].line, 2);
    }

    #[test]
    fn a_listing_yields_its_links_in_order(versions in vec(version(), 0..8), footer in soup(PIN_PIECES)) {
        let links: String = versions.iter().map(|version| format!("<a href=\"{version}/\">{version}</a>\n")).collect();
        let expected = std::collections::BTreeSet::from_iter(versions).into_iter().rev().collect::<Vec<_>>();
        prop_assert_eq!(listing::parse(&format!("{links}<p>{footer} 7.38.7"), Flavor::Terraform), expected);
    }

    #[test]
    fn no_password_stays_in_a_url_and_netrc_reads_the_same_login(password in "[a-z][!-$&-~]{0,12}", junk in soup(HCL_PIECES)) {
        prop_assume!(!password.contains('@') || !password.contains('/'));
        let (url, login) = credentials::split_url(&format!("https://me:{password}@host.test:8443/path"));
        prop_assert_eq!(url, "https://host.test:8443/path");
        let netrc = Netrc::parse(&format!("machine host.test login me password {password:?}\nmachine other {junk}"));
        prop_assert_eq!(netrc.for_host("host.test").unwrap().header(), login.unwrap().header());
    }

    #[test]
    fn arbitrary_bytes_are_neither_a_key_nor_a_signature(bytes in vec(any::<u8>(), 0..200), tag in select(&[0x89, 0x99, 0xc2, 0xc6][..])) {
        static KEYS: std::sync::LazyLock<Keyring> = std::sync::LazyLock::new(|| {
            let mut keys = Keyring::default();
            keys.add(HASHICORP_KEY, None).unwrap();
            keys
        });
        let packet = [&[tag], &bytes[..]].concat();
        prop_assert!(KEYS.verify(b"data", &packet).is_err() && Keyring::default().add(&packet, None).is_err());
    }
}

#[test]
fn text_past_the_limits_is_refused() {
    assert!(Version::parse(&format!("1.0.0-{}", "a".repeat(58))).is_some());
    assert!(Version::parse(&format!("1.0.0-{}", "a".repeat(59))).is_none());
    assert!(Constraints::parse(&format!("{:>1024}", "1")).is_some());
    assert!(Constraints::parse(&format!("{:>1025}", "1")).is_none());
    for regex in ["1".repeat(250), r"\(".repeat(40) + "1" + &r"\)".repeat(40), r"\(1\{999\}\)\{999\}".to_owned()] {
        assert!(Spec::parse(&format!("latest:{regex}")).is_none(), "{regex}");
    }
}
