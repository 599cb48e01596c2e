use std::collections::BTreeSet;

use super::*;
use crate::support::parts;

#[test]
fn terragrunt_applies_several_units() {
    let world = World::new(TF_1_15, &[NULL, RANDOM]);
    // Terragrunt switches to OpenTofu as soon as it finds one.
    std::fs::remove_file(world.root.join("shims/tofu")).unwrap();
    world.project("module", &requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]));
    let units = ["a", "b", "c", "d"];
    for unit in units {
        world.write(format!("live/{unit}/terragrunt.hcl"), "terraform {\n  source = \"../../module\"\n}\n");
    }
    let expected = world.reference(&world.read("module/main.tf"), None, "init");
    let mut terragrunt = world.in_dir(world.command(parts::tool("terragrunt")), "live");
    terragrunt.args(["run", "--all", "--non-interactive", "--no-color", "apply"]).run().ok().silent().never("ERROR");

    assert_eq!(world.downloads(), own(&[NULL, RANDOM]));
    for unit in units {
        assert_eq!(world.lock(&format!("live/{unit}")), expected);
    }
    world.tfshim("providers check --recursive").run().ok().prints("4 lock files");
    let snapshots = world.tfshim("backup list --all --json").run().ok().json();
    let distinct = |keys: &[&str]| {
        let values =
            |snapshot: &serde_json::Value| keys.iter().map(|key| snapshot[key].as_str().unwrap().to_owned()).collect();
        snapshots.as_array().unwrap().iter().map(values).collect::<BTreeSet<Vec<String>>>().len()
    };
    assert_eq!([distinct(&["history"]), distinct(&["lineage"]), distinct(&["history", "lineage"])], [units.len(); 3]);
}

#[test]
fn terragrunt_s_own_provider_cache_server_is_left_to_work() {
    let mut world = World::new(TF_1_15, &[NULL]);
    std::fs::remove_file(world.root.join("shims/tofu")).unwrap();
    world.three_platforms();
    world.project("unit", &null());
    world.write("unit/terragrunt.hcl", "");
    // Not `providers lock`: for that the server would go to the public registry.
    for line in ["init", "apply -auto-approve"] {
        let mut terragrunt = world.in_dir(world.command(parts::tool("terragrunt")), "unit");
        terragrunt.args(["run", "--provider-cache", "--provider-cache-hostname", "127.0.0.1", "--"]);
        terragrunt.args(line.split(' ')).run().ok().silent().never("unreachable");
    }
    assert_eq!(world.stored("record.json"), [] as [PathBuf; 0]);
}

#[test]
fn a_makefile_upgrades_and_locks_every_project() {
    for real in KINDS {
        let world = World::new(real, &[NULL]);
        let two = ["windows_amd64".to_owned(), own_platform()];
        let lock = format!("providers lock -platform={}", two.join(" -platform="));
        let old = world.reference(&null(), None, &lock);
        world.registry.publish("null", "3.3.0");
        let expected = world.reference(&null(), None, &lock);
        for dir in ["a", "b", "c"] {
            world.project(dir, &null());
            world.set_lock(dir, &old);
        }
        let recipe = format!("\tcd $@ && {0} init -upgrade\n\t{0} -chdir=$@ {lock}\n", real.name);
        world.write("Makefile", format!(".PHONY: all a b c\nall: a b c\na b c:\n{recipe}"));
        world.command(parts::tool("make")).arg("-j2").run().ok();
        assert_eq!([world.lock("a"), world.lock("b"), world.lock("c")], [expected.as_str(); 3]);
        assert_eq!(world.downloads(), packages(&[("null", "3.3.0")], &two));
    }
}

#[test]
fn the_pre_commit_hook_stops_what_fix_would_change_and_nothing_else() {
    let world = World::new(TF_1_15, &[NULL]);
    let complete = world.reference(&null(), None, &lock_three());
    let three_others = world.reference(&null(), None, &lock_three().replace("freebsd", "openbsd"));
    world.write(world.home.join(".gitconfig"), "[user]\nname = t\nemail = t@example.test\n");
    let hooks = world.root.join("hooks");
    world.write(hooks.join(".pre-commit-hooks.yaml"), include_str!("../../../.pre-commit-hooks.yaml"));
    let revision =
        world.bash("cd ../hooks && git init -q && git add . && git commit -qm a && git rev-parse HEAD").run().ok();
    let (hooks, revision) = (hooks.display(), revision.stdout.trim());
    let config = format!("repos:\n- repo: {hooks}\n  rev: '{revision}'\n  hooks:\n  - id: tfshim-providers-check\n");
    world.write(".pre-commit-config.yaml", config);
    world.write(".tfshim.toml", format!("providers.platforms = {:?}\n", three()));
    world.write(".gitignore", "build/\n/scratch/.terraform.lock.hcl\n");
    world.project("scratch", &null());
    world.set_lock("scratch", &without(&complete, "zh"));
    world.set_lock("build/copy", &without(&complete, "zh"));
    world.bash("git init -q").run().ok();
    world.command(parts::tool("pre-commit")).arg("install").run().ok();
    let commit = || world.bash("git add . && git commit -qm a").run();

    // It has as many hashes as there are platforms, and the store is empty.
    world.set_lock("live/a b", &three_others);
    let refused = commit().exits(1).says("has no h1: hash for freebsd_amd64").never("build/copy").never("scratch");
    let (_, advice) = refused.stderr.trim_end().rsplit_once("fix: ").unwrap();
    world.bash(advice).run().ok().prints("1 fixed");
    commit().ok();

    world.set_lock("live/c", &without(&complete, "zh"));
    commit().exits(1).says("no zh: hashes").never("live/a b");
    world.set_lock("live/c", &complete);
    commit().ok();
    assert_eq!(world.downloads(), packages(&[NULL], &three()));

    // A new platform concerns lock files that the commit does not touch.
    world.write(".tfshim.toml", "providers.platforms = [\"openbsd_amd64\"]\n");
    commit().exits(1).says("live/c").never("live/a b");
}
