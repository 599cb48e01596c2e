//! The transcripts about providers in the manual.

use super::*;
use crate::support::manual::assert_shows;

#[track_caller]
fn assert_shown(page: &str, world: &World, script: &str) {
    assert_shows(page, &world.bash(&format!("exec 2>&1; {script}")).run().stdout);
}

#[test]
fn the_first_init_is_as_shown() {
    let world = World::new(TF_1_15, &[NULL]);
    world.write("main.tf", null());
    // HashiCorp signs the real package, so there no key is named.
    assert_shown("providers.md", &world, "terraform init -no-color 2>&1 | sed 's/ (.*key ID.*//'");
}

#[test]
fn a_lock_file_that_fails_in_ci_is_cured_as_shown() {
    let world = World::new(TF_1_15, &[NULL]);
    let teammates = world.reference(&null(), None, "providers lock -platform=windows_amd64");
    world.write("main.tf", null());
    world.write(LOCK, without(&teammates, "zh"));
    assert_shown("teams.md", &world, "terraform init -no-color");

    world.write(".tfshim.toml", format!("[providers]\nplatforms = [\"{}\", \"windows_amd64\"]\n", own_platform()));
    assert_shown("teams.md", &world, "tfshim providers check; tfshim providers fix");
    world.bare("init -lockfile=readonly").run().ok();
    world.bare("validate").run().ok();
}
