//! A registry publishes a version again, with other contents than the store has.

use super::*;

/// With the first build of null in the store and in project `a`. Returns the lock file of the second.
fn republished(real: Real) -> (World, String) {
    let mut world = World::new(real, &[NULL]);
    world.three_platforms();
    world.project("a", &null());
    world.shim("a", "init").ok();
    world.downloads();
    world.registry.publish_build("null", "3.2.4", "patched");
    let today = world.reference(&null(), None, &lock_three());
    assert_ne!(world.lock("a"), today);
    (world, today)
}

fn has_second_build(world: &World, dir: &str) -> bool {
    world.read(world.installed(dir).with_file_name("LICENSE.txt")).starts_with("patched")
}

#[test]
fn an_upgrade_without_a_lock_file_locks_what_a_teammate_downloads_today() {
    for (real, line) in [(TF_1_15, "init -upgrade"), (TOFU, "init -upgrade"), (TF_1_5, "providers lock -upgrade")] {
        let (world, today) = republished(real);
        std::fs::remove_file(world.project.join("a").join(LOCK)).unwrap();
        world.shim("a", line).ok();
        assert_eq!((world.lock("a"), world.downloads()), (today.clone(), packages(&[NULL], &three())));

        world.project("b", &null());
        for dir in ["a", "b"] {
            world.shim(dir, "init").ok();
            assert!(world.lock(dir) == today && has_second_build(&world, dir), "{line}: {dir}");
        }
        assert_eq!(world.downloads(), NOTHING);
    }
}

#[test]
fn a_store_that_disagrees_with_a_lock_file_asks_the_registry() {
    for command in ["terraform init", "terraform providers lock", "tfshim providers check", "tfshim providers fix"] {
        let (world, today) = republished(TF_1_15);
        world.project("b", &null());
        world.set_lock("b", &today);
        world.in_dir(world.bash(command), "b").run().ok().never("warning");
        world.shim("b", "init").ok().silent();
        assert!(has_second_build(&world, "b"), "{command}");
        assert_eq!((world.lock("b"), world.downloads()), (today, packages(&[NULL], &three())), "{command}");

        // A project that has the first build installed keeps working, as it does without tfshim.
        world.shim("a", "init").ok().silent();
        assert_eq!((has_second_build(&world, "a"), world.downloads().len()), (false, 0));
    }
}
