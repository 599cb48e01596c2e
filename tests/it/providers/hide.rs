use std::os::unix::fs::symlink;

use super::*;
use crate::support::parts::TF_0_13;

fn hiding(real: Real) -> World {
    let mut world = World::new(real, &[NULL]);
    world.set("TFSHIM_PROVIDERS_CACHE", "hide");
    world
}

#[test]
fn a_warm_cache_spoils_the_lock_file_unless_it_is_hidden() {
    let mut world = World::new(TF_1_3, &[NULL]);
    let complete = world.reference(&null(), None, "init");
    let cache = world.warm_cache(&null());
    world.set("TF_PLUGIN_CACHE_DIR", &cache);
    for dir in ["bare", "off", "hide", "store"] {
        world.project(dir, &null());
    }
    world.real("bare", "init").ok();
    assert_eq!(hashes(&world.lock("bare")), (1, 0));

    world.set("TFSHIM_PROVIDERS_CACHE", "off");
    world.shim("off", "init").ok().silent();
    assert_eq!((world.lock("off"), world.downloads().len()), (world.lock("bare"), 0));
    assert!(world.installed("off").canonicalize().unwrap().starts_with(&cache));

    for mode in ["hide", "store"] {
        world.set("TFSHIM_PROVIDERS_CACHE", mode);
        world.shim(mode, "init").ok().never("Incomplete lock file");
        assert_eq!((world.lock(mode), world.downloads()), (complete.clone(), own(&[NULL])));
        world.assert_self_contained(mode);
    }
    assert_eq!(hashes(&complete), (1, 5));
}

#[test]
fn the_cache_is_hidden_wherever_it_is_set() {
    for (real, file) in [
        (TF_1_3, ".terraformrc"),
        (TF_1_5, ".terraform.d/cache.tfrc"),
        (TF_1_9, ".terraform.d/cache.tfrc.json"),
        (TF_1_15, "named.tfrc"),
        (TOFU, ".tofurc"),
        (TOFU, "xdg/opentofu/cache.tfrc"),
    ] {
        let mut world = hiding(real);
        world.warm_cache(&null());
        let _ = std::fs::remove_dir_all(world.home.join(".terraform.d"));
        let text = if file.ends_with(".json") {
            r#"{"plugin_cache_dir": "$HOME/../old-cache", "plugin_cache_may_break_dependency_lock_file": true}"#
                .to_owned()
        } else {
            let settings =
                "plugin_cache_dir = \"${HOME}/../old-cache\"\nplugin_cache_may_break_dependency_lock_file = true\n";
            world.registry.cli_config() + settings
        };
        let (path, xdg) = (world.write(world.home.join(file), text), world.home.join("xdg"));
        world.set("XDG_CONFIG_HOME", xdg);
        if file == "named.tfrc" {
            world.set("TF_CLI_CONFIG_FILE", path);
        }
        world.project("bare", &null());
        world.real("bare", "init").ok();
        assert_eq!(hashes(&world.lock("bare")), (1, 0), "{file} is in force");

        world.project("a", &null());
        world.tf("-chdir=a init").run().ok().silent();
        assert_eq!((hashes(&world.lock("a")), world.downloads()), ((1, 5), own(&[NULL])), "{file}");
        world.assert_self_contained("a");
        world.shim("a", "validate").ok();
    }
}

#[test]
fn credentials_still_work() {
    for (real, mode) in [(TF_1_3, "hide"), (TF_1_3, "store"), (TF_1_15, "store"), (TOFU, "store")] {
        let mut world = World::new(real, &[NULL]);
        world.set("TFSHIM_PROVIDERS_CACHE", mode);
        world.set("TFSHIM_LOG", "debug");
        world.three_platforms();
        let more = format!("{}plugin_cache_dir = \"$HOME\"\n", world.registry.host_block("private.example.test"));
        world.registry.serve(&world, &more);
        world.registry.require_token("s3cret-token");
        world.project("a", &null().replace("hashicorp/", "private.example.test/acme/"));
        world.shim("a", "init").exits(1);

        let credentials = r#"{"credentials": {"private.example.test": {"token": "s3cret-token"}}}"#;
        let file = world.write(world.home.join(".terraform.d/credentials.tfrc.json"), credentials);
        world.shim("a", "init").ok().never("s3cret");
        assert_eq!((hashes(&world.lock("a")), world.downloads()), ((3, 5), packages(&[NULL], &three())));
        for path in walk(&world.data()).iter().filter(|path| path.extension().is_some_and(|end| end == "json")) {
            assert!(!world.read(path).contains("s3cret"));
        }
        // The store is no way around a login.
        std::fs::remove_file(file).unwrap();
        world.shim("a", "init").exits(1);
    }
}

#[test]
fn without_a_cache_terraform_is_left_alone() {
    for real in [TF_1_15, TOFU] {
        let world = hiding(real);
        world.project("bare", &null());
        world.project("a", &null());
        assert_eq!(world.shim("a", "init"), world.real("bare", "init").ok());
        assert!(!world.data().join("providers").exists());
    }
}

#[test]
fn providers_lock_does_not_see_the_cache_either() {
    let mut world = hiding(TF_1_15);
    let cache = world.warm_cache(&null());
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.set("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", "1");
    for dir in ["bare", "a"] {
        world.project(dir, &null());
    }
    world.real("bare", "providers lock -enable-plugin-cache").ok();
    world.shim("a", "providers lock -enable-plugin-cache").ok().prints("Success!").silent();
    assert_eq!((hashes(&world.lock("bare")), hashes(&world.lock("a"))), ((1, 0), (1, 5)));
    assert!(!world.exists("a/.terraform"));
}

#[test]
fn a_dangling_link_is_repaired() {
    for (real, mode) in [(TF_1_3, "hide"), (TF_1_15, "hide"), (TF_1_15, "store")] {
        let mut world = World::new(real, &[NULL]);
        world.set("TFSHIM_PROVIDERS_CACHE", mode);
        world.project("a", &null());
        let package = world.installed("a").parent().unwrap().to_owned();
        std::fs::create_dir_all(package.parent().unwrap()).unwrap();
        symlink(world.root.join("deleted-cache/package"), package).unwrap();
        world.real("a", "init").exits(1);
        world.shim("a", "init").ok();
        world.assert_self_contained("a");
    }
}

#[test]
fn a_mirrors_link_survives_the_hiding() {
    let mut world = hiding(TF_1_15);
    world.mirror_provider("null", "3.2.4");
    let home = world.home.clone();
    world.set("TF_PLUGIN_CACHE_DIR", &home);
    world.project("a", &null());
    world.shim("a", "init").ok().silent();
    let package = world.installed("a").parent().unwrap().read_link().unwrap();
    assert!(package.starts_with(home.join(".terraform.d/plugins")), "{}", package.display());
    world.shim("a", "validate").ok();
}

#[test]
#[cfg_attr(all(target_os = "macos", target_arch = "aarch64"), ignore = "0.13 has no build for Apple silicon")]
fn releases_without_lock_files_keep_their_cache_unless_told_to_hide_it() {
    let mut world = World::new(TF_0_13, &[NULL]);
    let cache = world.warm_cache(&null());
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.project("a", &null());
    world.shim("a", "init").ok().silent();
    assert_eq!(world.downloads(), NOTHING);

    world.set("TFSHIM_PROVIDERS_CACHE", "hide");
    world.project("b", &null());
    world.shim("b", "init").ok().silent();
    assert_eq!(world.downloads(), own(&[NULL]));
    world.assert_self_contained("b");
    world.shim("b", "validate").ok();
}

#[test]
fn nothing_is_made_where_terraform_makes_nothing() {
    let world = World::new(TF_1_15, &[]);
    assert_eq!(world.shim(".", "init"), world.real(".", "init").ok());
    assert_eq!(world.shim(".", "-chdir=absent init"), world.real(".", "-chdir=absent init").exits(1));
    assert_eq!(walk(&world.project), Vec::<PathBuf>::new());
}
