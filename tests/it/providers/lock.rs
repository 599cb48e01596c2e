use super::*;

#[test]
fn providers_lock_installs_modules_and_downloads_once() {
    for real in ALL {
        let world = World::new(real, &[NULL]);
        let expected = world.reference(&null(), None, &lock_three());
        world.project("child", &null());
        for (dir, downloads) in [("a", packages(&[NULL], &three())), ("b", Vec::new())] {
            world.project(dir, "module \"m\" { source = \"../child\" }\n");
            world.real(dir, &lock_three()).exits(1).says("Module not installed");
            world.shim(dir, &lock_three()).ok().says("locked hashicorp/null 3.2.4");
            assert_eq!((world.lock(dir), world.downloads()), (expected.clone(), downloads));
        }
        world.shim("b", &lock_three()).ok().says("needs no changes");
        world.shim("b", "init").ok().silent();
        assert_eq!((world.lock("b"), world.downloads().len()), (expected, 0));
    }
}

#[test]
fn providers_lock_changes_what_terraform_would() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL, RANDOM]);
        let both = requiring(&[("null", ">= 3"), ("random", "~> 3.8")]);
        let teammates = without(&world.reference(&null(), None, "providers lock -platform=openbsd_amd64"), "zh");
        let larger = world.reference(&both, None, "providers lock -platform=openbsd_amd64");
        for (dir, configuration, lock, line) in [
            ("foreign", &both, None, "providers lock -platform windows_amd64"),
            ("default", &both, Some(&teammates), "providers lock"),
            ("named", &both, Some(&teammates), "providers lock -platform=windows_amd64 hashicorp/random"),
            ("unused", &null(), Some(&larger), "providers lock -platform=windows_amd64"),
        ] {
            let expected = world.reference(configuration, lock.map(String::as_str), line);
            world.project(dir, configuration);
            lock.into_iter().for_each(|lock| world.set_lock(dir, lock));
            world.shim(dir, line).ok();
            assert_eq!(world.lock(dir), expected, "{dir}");
            world.downloads();
        }
        world.three_platforms();
        let expected = world.reference(&null(), None, &lock_three());
        world.project("configured", &null());
        world.shim("configured", "providers lock").ok();
        assert_eq!(world.lock("configured"), expected);
    }
}

#[test]
fn providers_lock_upgrades_on_request() {
    for (real, mode) in [(TF_1_3, "store"), (TF_1_15, "store"), (TOFU, "store"), (TF_1_9, "hide")] {
        let mut world = World::new(real, &[NULL, RANDOM]);
        world.set("TFSHIM_PROVIDERS_CACHE", mode);
        let both = requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]);
        world.project("a", &both);
        world.set_lock("a", &world.reference(&both, None, "providers lock -platform=openbsd_amd64"));
        world.registry.publish("null", "3.3.0");
        world.registry.publish("random", "3.9.0");
        let expected = world.reference(&both, None, "providers lock -platform=windows_amd64");

        world.shim("a", "providers lock -upgrade -platform=windows_amd64 hashicorp/null").ok();
        assert!(world.lock("a").contains("\"3.3.0\"") && world.lock("a").contains("\"3.8.1\""));
        world.shim("a", "providers lock -platform=windows_amd64 -upgrade").ok();
        assert_eq!(world.lock("a"), expected);
        // A version that stays keeps the hashes of other platforms.
        world.shim("a", "providers lock -upgrade -platform=freebsd_amd64").ok();
        assert_eq!(hashes(&world.lock("a")), (4, 10));
    }
}

#[test]
fn providers_lock_fails_where_terraform_does_and_changes_nothing() {
    let world = World::new(TF_1_15, &[NULL]);
    let lock = world.reference(&null(), None, "init");
    world.set_lock("a", &lock);
    for (configuration, line) in [
        (requiring(&[("null", "> 4")]), "providers lock"),
        (null() + "resource {", "providers lock"),
        (null(), "providers lock hashicorp/random"),
        (null(), "providers lock -platform=nonsense"),
        (null(), "providers lock -frobnicate"),
    ] {
        world.project("a", &configuration);
        assert_eq!(world.shim("a", line), world.real("a", line).exits(1), "{line}");
    }
    world
        .shim("a", "providers lock -platform=windows_amd64 -platform=linux_amd46")
        .exits(1)
        .says("no package for linux_amd46");
    world.project("a", &requiring(&[("null", "> 4")]));
    world.shim("a", "providers lock -upgrade").exits(1).says("no available releases");
    assert_eq!(world.lock("a"), lock);
}

#[test]
fn providers_lock_asks_the_origin_unless_given_a_mirror() {
    let world = World::new(TF_1_15, &[NULL]);
    let official = world.reference(&null(), None, "providers lock");
    world.mirror_provider("null", "3.2.4");
    world.project("a", &null());
    world.shim("a", "providers lock -upgrade -fs-mirror=../../home/.terraform.d/plugins").ok();
    assert_eq!((hashes(&world.lock("a")), world.stored("record.json").len()), ((1, 0), 0));
    world.shim("a", "providers lock").ok();
    assert_eq!(hashes(&world.lock("a")), (2, 5));

    world.project("b", &null());
    world.shim("b", "providers lock").ok();
    assert_eq!(world.lock("b"), official);
}

#[test]
fn upgrade_names_a_broken_lock_file() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.set_lock("a", "<<<<<<< ours\n");
    world.shim("a", "providers lock -upgrade").exits(1).says(LOCK).never("flag provided but not defined");
    assert_eq!(world.lock("a"), "<<<<<<< ours\n");
}
