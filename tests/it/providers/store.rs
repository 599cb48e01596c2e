use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use super::*;
use crate::support::wait_until;

#[test]
fn init_equals_an_uncached_init_and_downloads_once() {
    let configuration =
        requiring(&[("null", "< 4, >= 3.1")]) + "resource \"random_id\" \"implied\" { byte_length = 1 }\n";
    for real in ALL {
        let world = World::new(real, &[NULL, RANDOM]);
        let expected = world.reference(&configuration, None, "init");
        for dir in ["first", "unlocked", "locked", "upgraded"] {
            world.project(dir, &configuration);
        }
        let first =
            world.shim("first", "init").ok().never("Incomplete lock file").says("review the change and commit it");
        assert_eq!(first.stderr.lines().count(), 1);
        assert_eq!((world.lock("first"), world.downloads()), (expected.clone(), own(&[NULL, RANDOM])));

        world.shim("unlocked", "init").ok().never("Incomplete lock file");
        world.set_lock("locked", &expected);
        world.shim("locked", "init").ok().silent();
        world.set_lock("upgraded", &expected);
        world.shim("upgraded", "init -upgrade").ok().silent();
        for dir in ["unlocked", "locked", "upgraded"] {
            assert_eq!(world.lock(dir), expected, "{dir}");
            let [ours, first] = [dir, "first"].map(|dir| world.installed(dir).metadata().unwrap());
            let can_clone = reflink_copy::reflink(world.installed(dir), world.root.join(dir)).is_ok();
            assert_eq!((ours.ino() != first.ino(), ours.modified().unwrap()), (can_clone, first.modified().unwrap()));
            world.assert_self_contained(dir);
        }
        assert_eq!(world.downloads(), NOTHING);
        world.shim("unlocked", "apply -auto-approve").ok();
    }
}

#[test]
fn with_platforms_init_equals_providers_lock() {
    for real in ALL {
        let mut world = World::new(real, &[NULL]);
        world.three_platforms();
        let expected = world.reference(&null(), None, &lock_three());
        assert_eq!(hashes(&expected), (3, 5));
        for (dir, downloads) in [("first", packages(&[NULL], &three())), ("second", Vec::new())] {
            world.project(dir, &null());
            world.shim(dir, "init").ok().never("Incomplete lock file");
            assert_eq!((world.lock(dir), world.downloads()), (expected.clone(), downloads));
        }

        // A plain init pins the version, but follows a changed constraint.
        world.registry.publish("null", "3.3.0");
        let loosened = requiring(&[("null", ">= 3.2")]);
        let expected = world.reference(&loosened, Some(&expected), &lock_three());
        world.project("first", &loosened);
        world.shim("first", "init").ok();
        assert_eq!(world.lock("first"), expected);

        let expected = world.reference(&null(), None, &lock_three());
        world.project("first", &null());
        for (dir, downloads) in [("first", packages(&[("null", "3.3.0")], &three())), ("second", Vec::new())] {
            world.shim(dir, "init -upgrade").ok().never("Incomplete lock file").says("null 3.3.0");
            assert_eq!((world.lock(dir), world.downloads()), (expected.clone(), downloads));
        }
    }
}

#[test]
fn a_committed_lock_file_changes_as_terraform_would_change_it() {
    for real in KINDS {
        let world = World::new(real, &[NULL, RANDOM]);
        let complete = world.reference(&null(), None, "init");
        let teammates = world.reference(&null(), None, "providers lock -platform=windows_amd64");
        let both = requiring(&[("null", ">= 3.2"), ("random", "3.8.1")]);
        let larger = world.reference(&both, None, "init");
        let edited = format!("# Reviewed.\n{complete}").replace('\n', "\r\n");
        for (dir, configuration, lock, downloads) in [
            ("teammates", null(), &teammates, own(&[NULL])),
            ("edited", null(), &edited, Vec::new()),
            ("unsigned", null(), &without(&complete, "zh"), Vec::new()),
            ("signed-only", requiring(&[("null", ">= 3")]), &without(&complete, "h1"), Vec::new()),
            ("stale-constraint", requiring(&[("null", ">= 3")]), &complete, Vec::new()),
            ("one-fewer", null(), &larger, Vec::new()),
            ("one-more", both.clone(), &complete, own(&[RANDOM])),
        ] {
            let expected = world.reference(&configuration, Some(lock), "init");
            world.project(dir, &configuration);
            world.set_lock(dir, lock);
            world.shim(dir, "init").ok();
            assert_eq!((world.lock(dir), world.downloads()), (expected, downloads), "{dir}");
        }
        // Terraform leaves the entry of an installed provider alone.
        world.set_lock("unsigned", &without(&complete, "zh"));
        world.shim("unsigned", "init").ok().silent();
        assert_eq!(world.lock("unsigned"), without(&complete, "zh"));
    }
}

#[test]
fn modules_decide_versions_too() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL, ("null", "3.3.0"), RANDOM]);
        world.three_platforms();
        world.project("modules/near", &requiring(&[("null", "< 3.3")]));
        world.project("packed", "resource \"random_id\" \"a\" { byte_length = 1 }\n");
        world.bash("tar -czf packed.tar.gz -C packed main.tf").run().ok();
        let archive = std::fs::read(world.project.join("packed.tar.gz")).unwrap();
        let server = crate::support::http::Server::start(move |request| {
            crate::support::http::reply(request, 200, archive.clone())
        });
        let configuration = format!(
            "{}module \"near\" {{ source = \"../../modules/near\" }}\nmodule \"far\" {{ source = \"{}/m.tar.gz\" }}\n",
            null(),
            server.url()
        );
        for dir in ["live/bare", "live/a b", "live/c"] {
            world.project(dir, &configuration);
        }
        world.real("live/bare", "get").ok();
        world.real("live/bare", &lock_three()).ok();
        world.downloads();

        world.tf("'-chdir=live/a b' init").run().ok();
        assert_eq!(
            (world.lock("live/a b"), world.downloads()),
            (world.lock("live/bare"), packages(&[NULL, RANDOM], &three()))
        );
        world.in_dir(world.tf("init -upgrade"), "live/c").env("TF_DATA_DIR", "../../data").run().ok();
        // An upgrade with no lock file asks the registry again.
        assert_eq!(
            (world.lock("live/c"), world.downloads()),
            (world.lock("live/bare"), packages(&[NULL, RANDOM], &three()))
        );
        assert!(!world.exists("live/c/.terraform"));
    }
}

#[test]
fn a_provider_that_only_the_state_needs_stays_locked() {
    for real in [TF_1_5, TF_1_15] {
        let world = World::new(real, &[NULL]);
        world.project("a", &null());
        world.shim("a", "init").ok();
        world.shim("a", "apply -auto-approve").ok();
        world.downloads();
        world.project("a", "locals {}\n");
        std::fs::remove_dir_all(world.project.join("a/.terraform")).unwrap();
        world.shim("a", "init").ok();
        assert_eq!((hashes(&world.lock("a")), world.downloads().len()), ((1, 5), 0));
        world.shim("a", "apply -auto-approve").ok().prints("1 destroyed");
    }
}

#[test]
fn a_platform_that_a_provider_lacks_is_a_warning() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL]);
        let expected = world.reference(&null(), None, &lock_three());
        // This machine's platform is always added.
        world.set("TFSHIM_PROVIDERS_PLATFORMS", "freebsd_amd64,solaris_amd64,windows_amd64");
        world.project("a", &null());
        world.shim("a", "init").ok().says("warning: hashicorp/null 3.2.4 has no package for solaris_amd64");
        assert_eq!(world.lock("a"), expected);
        world.tfshim("providers check a").run().ok();

        // A machine with an empty store cannot know, unless the project says so.
        world.set("TFSHIM_PROVIDERS_PLATFORMS", three().join(",") + ",solaris_amd64");
        let elsewhere = || world.tfshim("providers check a").env("TFSHIM_HOME", world.root.join("new")).run();
        elsewhere().exits(3);
        world.write(".tfshim.toml", "providers.unsupported = [\"hashicorp/null:solaris_amd64\"]");
        elsewhere().ok();
        world.shim("a", "init").ok().silent();
    }
}

#[test]
fn a_provider_that_only_the_state_needs_loses_its_constraint_as_in_terraform() {
    for real in KINDS {
        let world = World::new(real, &[NULL, RANDOM]);
        for (dir, run) in [("bare", World::real as fn(&World, &str, &str) -> Ran), ("shim", World::shim)] {
            world.project(dir, &null());
            run(&world, dir, "init").ok();
            run(&world, dir, "apply -auto-approve").ok();
            world.project(dir, "resource \"random_id\" \"a\" { byte_length = 1 }\n");
            std::fs::remove_dir_all(world.project.join(dir).join(".terraform")).unwrap();
            run(&world, dir, "init").ok();
        }
        assert_eq!(world.lock("shim"), world.lock("bare"));
    }
}

#[test]
fn the_signing_key_is_shown_whenever_a_version_is_first_locked() {
    let world = World::new(TF_1_15, &[NULL, RANDOM]);
    let key = "hashicorp/null: self-signed, key ID";
    world.project("retried", &null());
    world.shim("retried", "init -backend-config=absent.hcl -lock-timeout=never").exits(1);
    world.shim("retried", "init").ok().says(key);
    world.shim("retried", "init -upgrade").ok().silent();

    // With one provider from a mirror it is Terraform that writes the lock file.
    world.mirror_provider("random", "3.8.1");
    world.project("mixed", &requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]));
    world.shim("mixed", "init").ok().says(key);
}

#[test]
fn eight_cold_inits_share_their_downloads_while_another_project_applies() {
    for real in ALL {
        let mut world = World::new(real, &[NULL, RANDOM]);
        let configuration = requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]);
        let expected = world.reference(&configuration, None, &lock_three());
        let wait =
            "provisioner \"local-exec\" { command = \"touch started; while [ -e started ]; do sleep 0.1; done\" }";
        world.project("busy", &format!("resource \"null_resource\" \"a\" {{\n  {wait}\n}}\n"));
        world.shim("busy", "init").ok();
        assert_eq!(world.downloads(), own(&[NULL]));
        let start = |mut command: Command| command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let apply = start(world.in_dir(world.tf("apply -auto-approve"), "busy"));
        wait_until("the apply has started", || world.exists("busy/started"));

        world.three_platforms();
        let dirs: Vec<String> = (0..8).map(|n| format!("p{n}")).collect();
        dirs.iter().for_each(|dir| world.project(dir, &configuration));
        dirs.iter().step_by(3).for_each(|dir| world.set_lock(dir, &expected));
        let inits: Vec<_> = dirs.iter().map(|dir| start(world.in_dir(world.tf("init"), dir))).collect();
        let ran: Vec<Ran> = inits.into_iter().map(|init| init.wait_with_output().unwrap().into()).collect();
        std::fs::remove_file(world.project.join("busy/started")).unwrap();
        Ran::from(apply.wait_with_output().unwrap()).ok();
        for (dir, ran) in dirs.iter().zip(ran) {
            ran.ok().never("warning");
            assert_eq!(world.lock(dir), expected);
        }
        let mut new = packages(&[NULL, RANDOM], &three());
        new.retain(|package| !own(&[NULL]).contains(package));
        assert_eq!(world.downloads(), new);
    }
}

#[test]
fn the_old_cache_serves_a_matching_lock_file() {
    for (real, has_platforms) in [(TF_1_3, false), (TF_1_15, true), (TOFU, false)] {
        let mut world = World::new(real, &[NULL]);
        let committed = world.reference(&null(), None, &lock_three());
        let cache = world.warm_cache(&null());
        world.registry.serve(&world, "plugin_cache_dir = \"$HOME/../old-cache\"\n");
        if has_platforms {
            world.three_platforms();
        }
        for dir in ["a", "b"] {
            world.project(dir, &null());
            world.set_lock(dir, &committed);
            world.shim(dir, "init").ok().silent();
            assert_eq!((world.lock(dir), world.downloads().len()), (committed.clone(), 0));
            world.assert_self_contained(dir);
            let _ = std::fs::remove_dir_all(&cache);
        }
        // The lock file vouched for that package, and a lock file teaches nothing.
        world.project("unlocked", &null());
        world.shim("unlocked", "init").ok();
        assert!(world.downloads().contains(&own(&[NULL])[0]));
    }
}

#[test]
fn an_initialised_project_costs_nothing() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.real("a", "init").ok();
    world.downloads();
    assert_eq!(world.shim("a", "init"), world.real("a", "init").ok());
    assert_eq!(world.downloads(), NOTHING);
}

#[test]
fn the_data_directory_works_without_the_store() {
    let world = World::new(TF_1_15, &[NULL]);
    for dir in ["bare", "a"] {
        world.project(dir, &null());
    }
    world.real("bare", "init").ok();
    world.shim("a", "init").ok();
    // Another user in a container gets the modes that Terraform would have given.
    let modes = |dir: &str| -> Vec<_> {
        let root = world.project.join(dir);
        let entry = |path: &PathBuf| {
            (path.strip_prefix(&root).unwrap().to_owned(), path.metadata().unwrap().permissions().mode())
        };
        walk(&root).iter().map(entry).collect()
    };
    assert_eq!(modes("a"), modes("bare"));
    assert_eq!(world.data().join("providers").metadata().unwrap().mode() & 0o777, 0o700);

    world.bash("tar -cf a.tar a && rm -r a ~/.local && mkdir elsewhere && tar -xf a.tar -C elsewhere").run().ok();
    world.real("elsewhere/a", "apply -auto-approve").ok();
}

#[cfg(target_os = "linux")]
#[test]
fn a_store_on_another_file_system_gives_copies() {
    let mut world = World::new(TF_1_15, &[NULL]);
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    assert_ne!(elsewhere.path().metadata().unwrap().dev(), world.root.metadata().unwrap().dev());
    world.set("TFSHIM_HOME", elsewhere.path());
    for dir in ["a", "b", "b"] {
        world.project(dir, &null());
        world.shim(dir, "init").ok().never("warning");
        world.assert_self_contained(dir);
    }
    world.tfshim("providers prune").run().ok().prints("removed 1 package");
    world.shim("b", "init").ok().silent();
    assert_eq!(world.downloads(), own(&[NULL]));
    world.shim("a", "validate").ok();
}

#[test]
fn an_unwritable_store_costs_one_warning_and_the_cache_stays_hidden() {
    let mut world = World::new(TF_1_3, &[NULL, RANDOM]);
    let configuration = requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]);
    let cache = world.warm_cache(&configuration);
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.write(world.data().join("providers"), "in the way");
    for (dir, line) in [("a", "init"), ("b", "providers lock")] {
        world.project(dir, &configuration);
        let ran = world.shim(dir, line).ok().says("warning: cannot use the provider store");
        assert_eq!((ran.stderr.lines().count(), hashes(&world.lock(dir))), (1, (2, 10)), "{}", ran.stderr);
    }
}

#[test]
fn a_file_that_can_be_read_once_is_left_for_terraform() {
    let world = World::new(TOFU, &[NULL]);
    world.project("child", &null());
    world.project("a", "variable \"from\" {}\nmodule \"m\" { source = var.from }\n");
    world.bash("cd a && tofu init -var-file=<(echo 'from = \"../child\"')").run().ok();
    assert_eq!((hashes(&world.lock("a")), world.downloads().len()), ((1, 5), 1));

    for (dir, downloads) in [("b", 1), ("c", 0)] {
        world.project(dir, &world.read("a/main.tf"));
        world.shim(dir, "init -var from=../child").ok();
        assert_eq!((world.lock(dir), world.downloads().len()), (world.lock("a"), downloads));
    }
}

#[test]
fn a_configuration_copied_from_a_module_is_locked_too() {
    let mut world = World::new(TF_1_15, &[NULL]);
    world.three_platforms();
    let expected = world.reference(&null(), None, &lock_three());
    world.project("template", &null());
    std::fs::create_dir(world.project.join("a")).unwrap();
    world.shim("a", "init -from-module=../template").ok();
    assert_eq!(world.lock("a"), expected);
}

#[test]
fn a_constraint_in_a_test_s_module_counts() {
    for real in [super::TF_1_9, TF_1_15, TOFU] {
        let mut world = World::new(real, &[NULL, ("null", "3.3.0")]);
        world.three_platforms();
        world.project("a", &null());
        world.project("a/tests/setup", &requiring(&[("null", "3.2.4")]));
        world.write("a/tests/a.tftest.hcl", "run \"setup\" {\n  module {\n    source = \"./tests/setup\"\n  }\n}\n");
        for line in ["init", "init", "init -upgrade"] {
            world.shim("a", line).ok();
            let lock = world.lock("a");
            assert!(lock.contains("constraints = \"~> 3.0, 3.2.4\"") && hashes(&lock).0 == 3, "{line}: {lock}");
        }
    }
}

#[test]
fn variables_that_an_old_init_ignores_do_not_turn_the_store_off() {
    let world = World::new(TF_1_3, &[NULL]);
    for (dir, downloads) in [("a", 1), ("b", 0)] {
        world.project(dir, &null());
        let ran = world.shim(dir, "init -var a=b").ok();
        assert_eq!(world.downloads().len(), downloads);
        ran.says("hashicorp/null: self-signed, key ID");
    }
}

#[test]
fn links_in_a_clone_reach_nothing_outside_it() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    let script = "echo '# shared' > shared.hcl; ln -s ../shared.hcl a/.terraform.lock.hcl
        mkdir a/.terraform; ln -s ~ a/.terraform/plugins; ln -s /unmounted ~/drive";
    world.bash(script).run().ok();
    world.write("a/backend.tf", "terraform {\n  backend \"http\" {}\n}\n");
    world.shim("a", "init -input=false").exits(1);
    assert!(world.project.join("a").join(super::LOCK).is_symlink());
    world.shim("a", "init -backend=false").ok();
    assert_eq!((world.read("shared.hcl").as_str(), hashes(&world.lock("a"))), ("# shared\n", (1, 5)));
    assert!(world.home.join("drive").is_symlink());
}

#[test]
fn a_cached_package_that_cannot_run_is_not_stored() {
    let mut world = World::new(TF_1_15, &[NULL]);
    let (lock, cache) = (world.reference(&null(), None, "init"), world.warm_cache(&null()));
    world.command("find").arg(&cache).args(["-type", "f", "-exec", "chmod", "a-x", "{}", "+"]).run().ok();
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.project("a", &null());
    world.set_lock("a", &lock);
    world.shim("a", "init").ok();
    world.shim("a", "plan").ok();
}
