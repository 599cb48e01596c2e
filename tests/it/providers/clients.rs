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
    terragrunt.args(["run", "--all", "--non-interactive", "--no-color", "apply"]).run().ok();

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
fn the_pre_commit_hook_stops_an_incomplete_lock_file() {
    let definition = include_str!("../../../.pre-commit-hooks.yaml");
    let field = |name: &str| definition.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
    let files = regex_lite::Regex::new(field("files: ")).unwrap();
    assert!(files.is_match(LOCK) && files.is_match(&format!("live/a/{LOCK}")) && !files.is_match("live/a/main.tf"));

    let world = World::new(TF_1_15, &[NULL]);
    let complete = world.reference(&null(), None, "init");
    world.set_lock("live/a", &complete);
    world.bash(field("entry: ")).run().ok();
    world.set_lock("live/a", &without(&complete, "zh"));
    world.bash(field("entry: ")).run().exits(3).prints("tfshim providers fix ./live/a");
}
