//! The shim's own calls change nothing that the user's command would leave alone.

use std::os::unix::fs::symlink;

use super::*;

/// A project `a` that calls a module in a git repository, and has a change staged in its own.
fn with_git_module() -> World {
    let world = World::new(TF_1_15, &[NULL]);
    world.write(world.home.join(".gitconfig"), "[user]\nname = t\nemail = t@example.test\n");
    world.project("module", &null());
    world.project(
        "a",
        &format!("module \"m\" {{ source = \"git::file://{}/module?ref=v1\" }}\n", world.project.display()),
    );
    let script = "set -e; cd module; git init -q; git add .; git commit -qm m; git tag v1
        cd ../a; git init -q; git add .; git commit -qm a; echo staged >staged; git add staged";
    world.bash(script).run().ok();
    world
}

#[test]
fn installing_modules_in_a_git_hook_leaves_the_repository_alone() {
    for variables in ["GIT_INDEX_FILE=$PWD/.git/index", "GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD"] {
        let world = with_git_module();
        let repository = || world.bash("cd a; git ls-files --stage; git symbolic-ref HEAD; git tag").run().ok();
        let before = repository();
        for command in ["terraform providers lock", "tfshim providers fix --upgrade"] {
            world.bash(&format!("cd a; rm -rf .terraform; {variables} {command}")).run().ok();
            assert_eq!((repository(), hashes(&world.lock("a"))), (before.clone(), (1, 5)), "{variables} {command}");
        }
    }
}

#[test]
fn providers_lock_installs_no_module_through_a_link() {
    let world = with_git_module();
    let kept = world.write(world.home.join("elsewhere/m/kept"), "mine");
    std::fs::create_dir(world.project.join("a/.terraform")).unwrap();
    symlink(world.home.join("elsewhere"), world.project.join("a/.terraform/modules")).unwrap();
    assert_eq!(world.shim("a", "providers lock"), world.real("a", "providers lock").exits(1));
    assert_eq!(world.read(kept), "mine");
}

#[test]
fn init_deletes_nothing_through_a_link_at_any_level() {
    for real in KINDS {
        let world = World::new(real, &[NULL, RANDOM]);
        // From `VERSION` up to `providers`. Below that, `random` comes from the store beside it.
        for level in [2, 3, 6] {
            let mut left = Vec::new();
            for (name, run) in [("bare", World::real as fn(&World, &str, &str) -> Ran), ("shim", World::shim)] {
                let dir = format!("{name}{level}");
                world.project(&dir, &requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]));
                let (executable, elsewhere) = (world.installed(&dir), world.home.join(&dir));
                let link = executable.ancestors().nth(level).unwrap();
                let kept = elsewhere.join(executable.strip_prefix(link).unwrap()).with_file_name("kept");
                world.write(&kept, "mine");
                std::fs::create_dir_all(link.parent().unwrap()).unwrap();
                symlink(&elsewhere, link).unwrap();
                run(&world, &dir, "init");
                left.push(kept.exists());
            }
            assert_eq!(left, [true, true], "level {level}");
        }
    }
}

#[test]
fn a_package_behind_a_link_outlives_the_private_cache() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL]);
        let (cache, elsewhere) = (world.warm_cache(&null()), world.home.join("elsewhere"));
        world.set("TF_PLUGIN_CACHE_DIR", cache);
        world.set("TFSHIM_PROVIDERS_CACHE", "hide");
        world.project("a", &null());
        let kept = world.write(elsewhere.join("kept"), "mine");
        let executable = world.installed("a");
        let link = executable.ancestors().nth(2).unwrap();
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(&elsewhere, link).unwrap();
        // Newer releases install there, and then fail because they do not look behind the link.
        world.shim("a", "init");
        assert!(executable.is_file() && world.read(kept) == "mine");
    }
}

#[test]
fn nothing_is_downloaded_ahead_of_a_policy() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    // This release refuses the flag, which leaves the shim as the only one that could ask the registry.
    world.shim("a", "init -policies=rules").exits(1).silent();
    assert_eq!(world.registry.requests(), 0);
}
