//! Behind a mirror. Here `World::registry` is the mirror, and no origin can be reached.

use super::*;

fn both() -> String {
    requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")])
}

fn install_from(world: &World, origin: Option<&Registry>, methods: &str) {
    let hosts = origin.map(Registry::cli_config).unwrap_or_default();
    world.write(world.home.join(".terraformrc"), format!("{hosts}provider_installation {{\n{methods}\n}}\n"));
}

/// Also returns the mirror's URL.
fn mirrored(real: Real, releases: &[(&str, &str)]) -> (World, String) {
    let mut world = World::new(real, releases);
    let block = world.registry.as_mirror(&mut world.sandbox);
    install_from(&world, None, &block);
    let url = block.split('"').nth(1).unwrap().to_owned();
    (world, url)
}

/// The lock file that the bare binary writes with no cache, under the present CLI configuration.
fn uncached(world: &World, configuration: &str, lock: Option<&str>, line: &str) -> String {
    world.project("uncached", configuration);
    if let Some(lock) = lock {
        world.set_lock("uncached", lock);
    }
    world.in_dir(world.bare(line), "uncached").env_remove("TF_PLUGIN_CACHE_DIR").run().ok();
    let text = world.lock("uncached");
    std::fs::remove_dir_all(world.project.join("uncached")).unwrap();
    world.downloads();
    text
}

#[test]
fn a_network_mirror_s_package_is_downloaded_once_with_any_lock_file_or_none() {
    for real in KINDS {
        let (world, _) = mirrored(real, &[NULL, RANDOM]);
        let from_mirror = uncached(&world, &both(), None, "init");
        let complete = world.reference(&both(), None, "init");
        let teammates = world.reference(&both(), None, "providers lock -platform=windows_amd64");
        for (dir, lock, downloads) in [
            ("first", None, own(&[NULL, RANDOM])),
            ("mirrored", Some(&from_mirror), vec![]),
            ("complete", Some(&complete), vec![]),
            ("teammates", Some(&teammates), vec![]),
        ] {
            let expected = uncached(&world, &both(), lock.map(String::as_str), "init");
            world.project(dir, &both());
            if let Some(lock) = lock {
                world.set_lock(dir, lock);
            }
            world.shim(dir, "init").ok().never("tfshim: warning");
            assert_eq!((world.lock(dir), world.downloads()), (expected, downloads), "{dir}");
            world.assert_self_contained(dir);
        }
        // Of a configuration in JSON, Terraform is asked everything.
        world.write("json/main.tf.json", r#"{"resource": {"null_resource": {"a": {}}}}"#);
        world.shim("json", "init").ok();
        assert_eq!(world.downloads(), NOTHING);
        world.shim("json", "validate").ok();
    }
}

#[test]
fn the_old_cache_serves_a_mirror_s_lock_file() {
    let (mut world, _) = mirrored(TF_1_15, &[NULL]);
    let (lock, cache) = (uncached(&world, &null(), None, "init"), world.warm_cache(&null()));
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.project("a", &null());
    world.set_lock("a", &lock);
    world.shim("a", "init").ok().silent();
    assert_eq!((world.lock("a"), world.downloads().len()), (lock, 0));
}

#[test]
fn a_mirror_s_word_counts_for_no_other_source() {
    let mut world = World::new(TF_1_15, &[NULL]);
    let mirrors = ["patched", "forked"].map(|build| {
        let mirror = Registry::start(&[]);
        mirror.publish_build("null", "3.2.4", build);
        (build, mirror.as_mirror(&mut world), mirror)
    });
    let signed = world.reference(&null(), None, "providers lock -platform=windows_amd64");
    for round in ["cold", "warm"] {
        let sources = mirrors.iter().map(|(build, block, mirror)| (*build, block.as_str(), mirror));
        for (build, method, server) in sources.chain([("official", "direct {}", &world.registry)]) {
            install_from(&world, Some(&world.registry), method);
            let dir = format!("{round}-{build}");
            world.project(&dir, &null());
            world.shim(&dir, "init").ok();
            assert!(world.read(world.installed(&dir).with_file_name("LICENSE.txt")).starts_with(build));
            assert_eq!(hashes(&world.lock(&dir)), (1, if build == "official" { 5 } else { 0 }));
            assert_eq!(server.take_downloads().len(), usize::from(round == "cold"), "{dir}");
        }
    }

    // Nor does it get past the origin's signed hashes.
    install_from(&world, None, &mirrors[0].1);
    world.project("signed", &null());
    world.set_lock("signed", &signed);
    world.shim("signed", "init").exits(1).says("checksums");
    world.tfshim("providers fix signed").run().exits(1).says("is not the one whose signed checksum");
    assert_eq!(world.lock("signed"), signed);
}

#[test]
fn of_a_mirror_and_the_origin_the_newest_version_wins() {
    let (mut world, _) = mirrored(TF_1_15, &[NULL]);
    let origin = Registry::start(&[NULL, RANDOM]);
    let block = world.registry.as_mirror(&mut world.sandbox);
    // Terraform fails if it asks a mirror for a provider that the mirror lacks.
    let block = block.replace("{ url", "{\ninclude = [\"hashicorp/null\"]\nurl").replace(" }", "\n}");
    install_from(&world, Some(&origin), &format!("{block}\ndirect {{}}"));
    let init = |dir: &str, from_mirror: Vec<String>, from_origin: Vec<String>| {
        let expected = uncached(&world, &both(), None, "init");
        origin.take_downloads();
        world.project(dir, &both());
        world.shim(dir, "init").ok();
        assert_eq!((world.lock(dir), world.downloads(), origin.take_downloads()), (expected, from_mirror, from_origin));
    };
    init("cold", own(&[NULL]), own(&[RANDOM]));
    init("warm", vec![], vec![]);
    world.registry.publish("null", "3.3.0");
    init("newer", own(&[("null", "3.3.0")]), vec![]);
}

#[test]
fn platforms_are_locked_from_the_mirror_and_judged_by_what_it_has() {
    for real in [TF_1_5, TOFU] {
        let (mut world, url) = mirrored(real, &[NULL]);
        let one = uncached(&world, &null(), None, "init");
        let expected = uncached(&world, &null(), None, &format!("{} -net-mirror={url}", lock_three()));
        world.project("old", &null());
        world.set_lock("old", &one);
        world.tfshim("providers check old").run().ok();
        assert!(world.tfshim("doctor").run().stdout.contains("providers come from a mirror"));

        world.three_platforms();
        world.tfshim("providers check old").run().exits(3).never("zh:");
        world.tfshim("providers fix old").run().ok();
        world.tfshim("providers check old").run().ok();
        assert_eq!((world.lock("old"), world.downloads()), (expected.clone(), packages(&[NULL], &three())));
        world.project("new", &null());
        world.shim("new", "init").ok();
        assert_eq!((world.lock("new"), world.downloads()), (expected, vec![]));

        world.registry.publish("null", "3.3.0");
        world.set("TFSHIM_PROVIDERS_PLATFORMS", "windows_amd64,solaris_amd64");
        world
            .tfshim("providers fix --upgrade old")
            .run()
            .ok()
            .says("3.3.0 has no package for solaris_amd64 in the mirror");
        world.tfshim("providers check old").run().ok();
    }
}

#[test]
fn fix_names_the_source_that_it_cannot_reach() {
    let (mut world, _) = mirrored(TF_1_15, &[NULL]);
    world.set_lock("a", &uncached(&world, &null(), None, "init"));
    world.three_platforms();
    world.unset("SSL_CERT_FILE");
    world.tfshim("providers fix a").run().exits(1).says("from the mirror: its certificate is not trusted");
    install_from(&world, None, "direct {}");
    world.tfshim("providers fix a").run().exits(1).says("from registry.terraform.io: it cannot be reached");
}

#[test]
fn a_teammate_s_lock_file_is_completed_by_the_printed_command() {
    let (world, url) = mirrored(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.set_lock(
        "a",
        &uncached(&world, &null(), None, &format!("providers lock -platform=windows_amd64 -net-mirror={url}")),
    );
    let ran = world.tf("-chdir=a init").run().exits(1);
    world.bash(ran.stderr.trim_end().rsplit_once("Add the mirror's checksums with: ").unwrap().1).run().ok();
    world.shim("a", "init").ok();
}

#[test]
fn a_filesystem_mirror_is_locked_from_too_and_keeps_the_users_cache() {
    let mut world = World::new(TF_1_15, &[NULL]);
    let (mirror, cache) = (world.root.join("mirror"), world.root.join("cache"));
    world.project("a", &null());
    world.real("a", &format!("{} {}", lock_three().replace("lock", "mirror"), mirror.display())).ok();
    install_from(&world, None, &format!("filesystem_mirror {{ path = {mirror:?} }}"));
    std::fs::create_dir(&cache).unwrap();
    world.set("TF_PLUGIN_CACHE_DIR", &cache);
    world.shim("a", "init").ok().silent();
    assert!(world.installed("a").canonicalize().unwrap().starts_with(&cache));

    world.three_platforms();
    world.tfshim("providers check a").run().exits(3);
    world.tfshim("providers fix a").run().ok();
    world.tfshim("providers check a").run().ok();
    assert_eq!(hashes(&world.lock("a")), (3, 0));
}

#[test]
fn the_old_cache_serves_a_mirror_that_comes_before_the_origin() {
    let (mut world, url) = mirrored(TF_1_15, &[NULL]);
    let (lock, cache) = (uncached(&world, &null(), None, "init"), world.warm_cache(&null()));
    let origin = Registry::start(&[NULL]);
    install_from(&world, Some(&origin), &format!("network_mirror {{ url = \"{url}\" }}\ndirect {{}}"));
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.project("a", &null());
    world.set_lock("a", &lock);
    world.shim("a", "init").ok().silent();
    assert_eq!((world.lock("a"), world.downloads().len(), origin.take_downloads().len()), (lock, 0, 0));
}

#[test]
fn a_cli_configuration_that_terraform_ignores_is_named_with_the_cause() {
    let (world, _) = mirrored(TF_1_15, &[NULL]);
    world.project("warm", &null());
    world.shim("warm", "init").ok();
    let (path, clean) = (world.home.join(".terraformrc"), world.read(world.home.join(".terraformrc")));
    world.project("a", &null());
    for (text, cause) in [
        (format!("\u{feff}{clean}"), "with a byte order mark"),
        (format!("# Our mirror\n{clean}").replace('\n', "\r"), "CR-only line ends"),
        (clean.replace("url ", "url\u{a0}"), "line 2: it has a non-breaking space"),
    ] {
        world.write(&path, text);
        // Terraform goes past the mirror to the registry, which is out of reach.
        world.shim("a", "init").exits(1).says("registry.terraform.io").says(cause);
        assert!(!world.installed("a").exists());
        world.tfshim("doctor").run().exits(3).prints(cause);
        world.tfshim("providers fix warm").run().exits(1).says(cause);
    }
}
