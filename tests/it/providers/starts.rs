//! What a warm `init` costs, counted in starts of Terraform and of git.

use super::*;

const CALL: &str = "module \"part\" { source = \"acme/part/null\" }\n";

/// Puts a script before the real binary that notes each command.
fn count_starts(world: &World) {
    let real = world.real.unwrap();
    let link = world.root.join("real").join(real.name);
    std::fs::remove_file(&link).unwrap();
    let note = "for word; do case $word in -*) ;; *) echo $word >>$HOME/starts; break;; esac; done";
    world.script(link, &format!("{note}\nexec {:?} \"$@\"", real.path()));
}

/// Sorted. Only a script is asked for its version in every run.
fn take_starts(world: &World) -> String {
    let text = world.read(world.home.join("starts"));
    world.write(world.home.join("starts"), "");
    let mut starts: Vec<&str> = text.lines().filter(|command| *command != "version").collect();
    starts.sort_unstable();
    starts.join(" ")
}

#[test]
fn a_warm_init_starts_terraform_only_for_what_the_files_cannot_tell() {
    for real in KINDS {
        let world = World::new(real, &[NULL]);
        world.registry.publish_module("part", &requiring(&[("null", ">= 3.1")]));
        world.project("warming", &null());
        world.shim("warming", "init").ok();
        world.downloads();
        count_starts(&world);
        for (dir, configuration, unlocked) in [
            ("plain", null(), "init providers"),
            ("exact", requiring(&[("null", "3.2.4")]), "init"),
            ("module", null() + CALL, "get init providers"),
        ] {
            let expected = world.reference(&configuration, None, "init");
            world.project(dir, &configuration);
            for starts in [unlocked, "init"] {
                world.shim(dir, "init").ok();
                assert_eq!((world.lock(dir), take_starts(&world).as_str()), (expected.clone(), starts), "{dir}");
                std::fs::remove_dir_all(world.project.join(dir).join(".terraform")).unwrap();
            }
            assert_eq!(world.downloads(), NOTHING);
        }
    }
}

#[test]
fn a_module_overrules_what_was_assumed_before_it_came() {
    for real in KINDS {
        let world = World::new(real, &[NULL, ("null", "3.3.0"), RANDOM]);
        world.registry.publish_module("part", &requiring(&[("null", "< 3.3"), ("random", ">= 3")]));
        let configuration = null() + CALL;
        let teammates = world.reference(&configuration, None, "init");
        let stale = world.reference(&requiring(&[("null", "3.2.4")]), None, "providers lock -platform=windows_amd64");
        for (dir, lock, downloads) in [
            ("unlocked", None, own(&[NULL, RANDOM])),
            ("signed-only", Some(without(&teammates, "h1")), vec![]),
            // Only the module tells of `random`, and this lock file is taken at its word.
            ("stale", Some(stale), own(&[RANDOM])),
        ] {
            let expected = world.reference(&configuration, lock.as_deref(), "init");
            world.project(dir, &configuration);
            if let Some(lock) = lock {
                world.set_lock(dir, &lock);
            }
            world.shim(dir, "init").ok();
            assert_eq!((world.lock(dir), world.downloads()), (expected, downloads), "{dir}");
        }
    }
}

#[test]
fn constraints_are_read_as_terraform_reads_them() {
    for real in KINDS {
        let world = World::new(real, &[NULL, ("null", "3.3.0"), RANDOM]);
        world.project("child", &requiring(&[("null", "~> 3, != 3.3.0, >= 3.0")]));
        let configuration = r#"
            terraform {
              required_providers {
                other = { source = "HashiCorp/null", version = "<=3.9,>=3" }
                random = "~> 3.8.0"
              }
            }
            provider "other" { version = "> 2.1" }
            resource "null_resource" "a" { provider = other }
            module "child" { source = "../child" }"#;
        let expected = world.reference(configuration, None, "init");
        world.project("a", configuration);
        world.shim("a", "init").ok().says("locked hashicorp/null 3.2.4, hashicorp/random 3.8.1");
        assert_eq!(world.lock("a"), expected);
    }
}

#[test]
fn a_failing_clone_runs_once() {
    for real in KINDS {
        let world = World::new(real, &[NULL]);
        world.project("warming", &null());
        world.shim("warming", "init").ok();
        let git = world.bash("command -v git").run().ok().stdout;
        world.script(world.root.join("real/git"), &format!("echo $1 >>$HOME/git\nexec {} \"$@\"", git.trim()));
        let source = format!("git::file://{}", world.root.join("absent").display());
        for dir in ["bare", "unlocked", "locked"] {
            world.project(dir, &format!("{}module \"m\" {{ source = \"{source}\" }}\n", null()));
        }
        world.set_lock("locked", &world.lock("warming"));
        for (dir, run) in
            [("bare", World::real as fn(&World, &str, &str) -> Ran), ("unlocked", World::shim), ("locked", World::shim)]
        {
            world.write(world.home.join("git"), "");
            run(&world, dir, "init -no-color").exits(1).says("Error: Failed to download module").says("fatal:");
            assert_eq!(world.read(world.home.join("git")).matches("clone").count(), 1, "{dir}");
        }
        assert!(!world.exists(format!("unlocked/{LOCK}")));
    }
}

#[test]
fn without_the_store_a_complete_lock_file_keeps_the_users_cache() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL]);
        let complete = world.reference(&null(), None, "init");
        let cache = world.root.join("cache");
        std::fs::create_dir(&cache).unwrap();
        world.set("TF_PLUGIN_CACHE_DIR", cache);
        world.write(world.data().join("providers"), "in the way");
        for dir in ["a", "b", "c"] {
            world.project(dir, &null());
            world.set_lock(dir, &complete);
            world.shim(dir, "init").ok();
            assert_eq!(world.lock(dir), complete);
        }
        assert_eq!(world.downloads(), own(&[NULL]));
    }
}
