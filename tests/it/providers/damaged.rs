//! Damaged lock files, judged by the real `init` and by `providers check`.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Accepted,
    Mended,
    /// There is no one safe answer.
    Refused,
}

fn table(good: &str, host: &str) -> Vec<(&'static str, Vec<u8>, Verdict)> {
    use Verdict::{Accepted, Mended, Refused};
    let with = |from: &str, to: &str| {
        assert!(good.contains(from), "{from}");
        good.replacen(from, to, 1).into_bytes()
    };
    let block = &good[good.find("provider ").unwrap()..];
    let plus = |more: &str| format!("{good}{more}").into_bytes();
    let conflict = |theirs: &str| with(block, &format!("<<<<<<< HEAD\n{block}=======\n{theirs}>>>>>>> other\n"));
    let utf16 = format!("\u{feff}{good}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let no_hashes = without(&without(good, "h1"), "zh");
    vec![
        ("CRLF", good.replace('\n', "\r\n").into_bytes(), Accepted),
        ("BOM", format!("\u{feff}{good}").into_bytes(), Accepted),
        ("Latin-1 in a comment", [b"# caf\xe9\n", good.as_bytes()].concat(), Accepted),
        ("non-breaking space in a comment", with("# This", "#\u{a0}This"), Accepted),
        ("empty constraints", with("~> 3.0", ""), Accepted),
        ("stale constraints", with("~> 3.0", ">= 2.0.0, < 3.0.0"), Accepted),
        ("a later hash scheme", with("[\n", "[\n\"h9:x\",\n"), Accepted),
        ("a module block", plus("module \"m\" {}\n"), Accepted),
        ("UTF-16", utf16, Mended),
        ("CR-only", block.replace('\n', "\r").into_bytes(), Mended),
        ("non-breaking space", with("  version", "\u{a0} version"), Mended),
        ("non-breaking space in a string", with("~> 3.0", "~>\u{a0}3.0"), Mended),
        ("zero-width space", with("  version", "\u{200b}  version"), Mended),
        ("curly quotes", with("\"3.2.4\"", "\u{201c}3.2.4\u{201d}"), Mended),
        ("BOM after a header", with("provider ", "\u{feff}provider "), Mended),
        ("line ends converted twice", good.replace('\n', "\r\r\n").into_bytes(), Mended),
        ("short constraint", with("~> 3.0", ">= 3.0"), Mended),
        ("constraint with =", with("~> 3.0", "= 3.2.4"), Mended),
        ("constraint without space", with("~> 3.0", "~>3.0"), Mended),
        ("constraints out of order", with("~> 3.0", "< 4.0.0, >= 3.0.0"), Mended),
        ("constraint twice", with("~> 3.0", "~> 3.0, ~> 3.0"), Mended),
        ("npm's constraint", with("~> 3.0", "^3.0.0"), Mended),
        ("version with v", with("3.2.4", "v3.2.4"), Mended),
        ("capitals", with("hashicorp/null", "HashiCorp/null"), Mended),
        ("default port", with(host, &format!("{host}:443")), Mended),
        ("no host", with(&format!("{host}/"), ""), Mended),
        ("built in", plus("provider \"terraform.io/builtin/terraform\" {\n  version = \"1.0.0\"\n}\n"), Mended),
        ("block twice", plus(block), Mended),
        ("empty list", no_hashes.into_bytes(), Mended),
        ("hash without scheme", with("[\n", "[\n\"abc\",\n"), Mended),
        ("conflict over hashes", conflict(&without(block, "h1")), Mended),
        ("conflict over versions", conflict(&block.replace("3.2.4", "3.3.0")), Refused),
        ("two versions", plus(&block.replace("3.2.4", "3.3.0")), Refused),
        ("cut short", good.as_bytes()[..good.len() - 20].to_vec(), Refused),
        ("zeros after a crash", plus("\0\0\0\0"), Refused),
        ("no version", with("  version     = \"3.2.4\"\n", ""), Refused),
        ("version twice", with("  version", "  version = \"3.2.4\"\n  version"), Refused),
        ("version as a constraint", with("3.2.4", "~> 3.2"), Refused),
        ("four numbers", with("3.2.4", "3.2.4.1"), Refused),
        ("unknown argument", with("constraints", "constraint"), Refused),
        ("unknown block", plus("terraform {}\n"), Refused),
        ("legacy namespace", with("hashicorp/null", "-/null"), Refused),
        ("repository's name", with("/null", "/terraform-provider-null"), Refused),
        ("hashes not a list", with(&good[good.find('[').unwrap()..=good.find(']').unwrap()], "\"h1:x\""), Refused),
    ]
}

#[test]
fn check_finds_what_init_rejects_and_fix_mends_what_has_one_answer() {
    for real in [TF_1_15, TOFU] {
        let world = World::new(real, &[NULL]);
        world.project("a", &null());
        world.shim("a", "init").ok();
        let (path, mut wrong) = (world.project.join("a").join(LOCK), Vec::new());
        let tfshim = |command: &str| {
            world.tfshim(&format!("providers {command} a{}", if real == TOFU { " --tofu" } else { "" })).run()
        };
        for (name, bytes, expected) in table(&world.lock("a"), world.host()) {
            world.write(&path, &bytes);
            let check = tfshim("check");
            let init = world.real("a", "init -no-color");
            world.write(&path, &bytes);
            let found = match (init.status.success(), check.status.code()) {
                (true, Some(0)) => Some(Verdict::Accepted),
                (false, Some(3)) if tfshim("fix").status.success() => {
                    world.real("a", "init -lockfile=readonly").ok();
                    assert_eq!(hashes(&world.lock("a")), (1, 5), "{name}");
                    Some(Verdict::Mended)
                }
                (false, Some(3)) => (std::fs::read(&path).unwrap() == bytes).then_some(Verdict::Refused),
                _ => None,
            };
            if found != Some(expected) {
                wrong.push(format!("{name}: {found:?}\n{}{}", check.stdout, init.stderr));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

#[test]
fn init_leaves_a_faulty_file_to_terraform_and_names_the_cure() {
    let world = World::new(TF_1_15, &[NULL]);
    let good = world.reference(&null(), None, "init");
    let faulty = good.replace("~> 3.0", ">= 3.0");
    world.project("a", &null());
    world.set_lock("a", &faulty);
    assert_eq!(world.shim("a", "providers lock"), world.real("a", "providers lock").exits(1));
    let ran = world.tf("-chdir=a init").run().exits(1).says("normalized form");
    assert_eq!(world.lock("a"), faulty);
    world.bash(ran.stderr.trim_end().rsplit_once("Mend it with: ").unwrap().1).run().ok();
    world.shim("a", "init").ok().silent();

    // To Terraform this whole file is its first comment.
    world.set_lock("a", &good.replace('\n', "\r"));
    world.tfshim("providers check a").run().exits(3).prints("CR-only line ends");
    world.shim("a", "init").ok().prints("Finding hashicorp/null").says("did not keep to the versions");
}

#[test]
fn a_version_that_the_configuration_refuses_is_found() {
    let world = World::new(TF_1_15, &[NULL]);
    world.set_lock("a", &world.reference(&null(), None, "init"));
    world.registry.publish("null", "3.3.0");
    world.project("a", &requiring(&[("null", ">= 3.3")]));
    world.real("a", "init").exits(1).says("does not match");
    let ran = world.tfshim("providers check a").run().exits(3).prints("does not fit the configuration's \">= 3.3.0\"");
    world.tfshim("providers fix a").run().ok().says("fix --upgrade");
    world.bash(ran.stdout.rsplit_once("fix: ").unwrap().1).run().ok();
    world.real("a", "init -lockfile=readonly").ok();
}

#[test]
fn a_prerelease_that_nothing_asks_for_is_found() {
    let world = World::new(TF_1_15, &[NULL]);
    world.set_lock("a", &world.reference(&null(), None, "init").replace("3.2.4", "3.2.4-beta1"));
    world.project("a", &null());
    world.real("a", "init").exits(1).says("does not match");
    world.tfshim("providers check a").run().exits(3).prints("3.2.4-beta1 does not fit the configuration's");
}

#[test]
fn a_terragrunt_unit_s_own_files_are_not_taken_for_its_whole_configuration() {
    let world = World::new(TF_1_15, &[NULL, RANDOM]);
    let lock = world.reference(&requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]), None, "init");
    world.set_lock("unit", &lock);
    world.write("unit/terragrunt.hcl", "terraform { source = \"../module\" }\n");
    // The module's `required_providers` says which provider this is.
    world.project("unit", "resource \"alias_thing\" \"extra\" {}\n");
    world.tfshim("providers check unit").run().ok();
    world.tfshim("providers fix --upgrade unit").run().exits(1).says("the module that Terragrunt downloads");
    assert_eq!(world.lock("unit"), lock);
}

#[test]
fn a_provider_that_the_file_lacks_is_found_and_added() {
    for real in [TF_1_5, TOFU] {
        let world = World::new(real, &[NULL, RANDOM]);
        let both = requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]);
        let (short, whole) = (world.reference(&null(), None, "init"), world.reference(&both, None, "init"));
        world.registry.publish("null", "3.3.0");
        world.project("a", &both);
        world.tfshim("providers check a").run().ok();
        world.set_lock("a", &short);
        world.real("a", "init -lockfile=readonly").exits(1).says("dependency changes detected");
        let found = world.tfshim("providers check a --json").run().exits(3).json();
        assert_eq!(found[0]["kind"], "missing_provider");
        world.bash(found[0]["fix"].as_str().unwrap()).run().ok().prints("1 fixed");
        assert_eq!(world.lock("a"), whole);

        world.project("a", &requiring(&[("null", "~> 3.0"), ("absent", "~> 3.0")]));
        world.tfshim("providers fix a").run().ok().says("hashicorp/absent is needed by the configuration");
        let overrides = "provider_installation {\n dev_overrides { \"hashicorp/absent\" = \"/tmp\" }\n direct {}\n}";
        world.registry.serve(&world, overrides);
        world.tfshim("providers check a").run().ok();
    }
}
