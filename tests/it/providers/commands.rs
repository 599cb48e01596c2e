use std::time::{Duration, SystemTime};

use serde_json::json;
use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::providers::health;
use tfshim::terraform::Flavor;

use super::*;

fn platforms_file(world: &World) {
    world.write(".tfshim.toml", format!("[providers]\nplatforms = {:?}\n", three()));
}

#[test]
fn check_finds_incomplete_files_and_fix_repairs_a_repository() {
    for real in [TF_1_5, TOFU] {
        let world = World::new(real, &[NULL]);
        let complete = world.reference(&null(), None, &lock_three());
        let one = world.reference(&null(), None, "init");
        platforms_file(&world);
        // No configuration is needed: Terragrunt keeps lock files in directories that have none.
        world.set_lock("good", &complete);
        world.set_lock("live/one platform", &one);
        world.set_lock("live/unsigned", &without(&complete, "zh"));
        world.set_lock("good/.terraform/modules/m", "not even a lock file");

        let files = walk(&world.project);
        world.tfshim("providers check good").run().ok().prints("1 lock file checked");
        world.tfshim("providers check").run().ok().says("--recursive");
        world.tfshim("providers check absent").run().exits(1).says("absent is not a directory");
        let ran = world.tfshim("providers check --recursive").run().exits(3);
        ran.prints("has no h1: hash for freebsd_amd64, windows_amd64")
            .prints("no zh: hashes")
            .prints("fix: tfshim providers fix './live/one platform'");
        let found = world.tfshim("providers check -r --json").run().exits(3).json();
        let kinds: Vec<_> = found.as_array().unwrap().iter().map(|finding| &finding["kind"]).collect();
        assert_eq!(kinds, ["missing_platforms", "no_zh_hashes"]);
        assert_eq!((world.downloads(), walk(&world.project)), (packages(&[NULL], &three()), files));

        world.tfshim("providers fix --recursive").run().ok().prints("3 lock files: 2 fixed, 1 unchanged, 0 failed");
        assert_eq!(world.downloads(), NOTHING);
        assert_eq!([world.lock("live/one platform"), world.lock("live/unsigned")], [complete.as_str(); 2]);
        assert!(!world.exists("live/unsigned/.terraform"));
        world.tfshim("providers check -r").run().ok();

        // With records, it knows which platform each h1 stands for.
        let wrong =
            format!("providers lock -platform=openbsd_amd64 -platform=windows_amd64 -platform={}", own_platform());
        world.set_lock("good", &world.reference(&null(), None, &wrong));
        let found = world.tfshim("-C good providers check --json").run().exits(3).json();
        assert_eq!(found[0]["platforms"], json!(["freebsd_amd64"]));
    }
}

#[test]
fn check_finds_out_what_a_count_cannot_tell_or_says_that_it_could_not() {
    let world = World::new(TF_1_15, &[NULL]);
    let locked = format!("providers lock -platform=windows_amd64 -platform={}", own_platform());
    let lock = world.reference(&null(), None, &locked);
    world.write(".tfshim.toml", format!("providers.platforms = [\"freebsd_amd64\", \"{}\"]", own_platform()));
    for dir in ["a", "b"] {
        world.set_lock(dir, &lock);
    }
    let unchecked = "hashicorp/null 3.2.4 could not be checked for freebsd_amd64";
    world.tfshim("-C a doctor").run().prints(unchecked).never("complete");

    world.write(world.home.join(".terraformrc"), "");
    let offline = world.tfshim("providers check -r").run().exits(3).never("nothing missing").stdout;
    assert_eq!([unchecked, "cannot fetch"].map(|text| offline.matches(text).count()), [2, 2], "{offline}");
    assert_eq!(world.tfshim("providers check a --verify --json").run().exits(1).json()[0]["kind"], "unchecked");

    world.registry.serve(&world, "");
    world.tfshim("providers check -r").run().exits(3).prints("has no h1: hash for freebsd_amd64").never("could not");
    assert_eq!(world.downloads().len(), 2);
    world.tfshim("providers fix a").run().ok();
    world.tfshim("-C a doctor").run().prints("the lock file is complete");
}

#[test]
fn a_download_s_progress_is_counted_in_bytes() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.registry.limit_speed(500_000);
    let mut command = world.in_dir(world.tf("init"), "a");
    command.env("TERM", "xterm");
    let mut terminal = crate::support::terminal::Terminal::start(command);
    terminal.expect("iB downloaded");
    world.registry.limit_speed(u64::MAX);
    assert!(terminal.wait().success(), "{}", terminal.screen());
}

#[test]
fn fix_upgrades_and_goes_on_after_a_failure() {
    let world = World::new(TF_1_15, &[NULL]);
    let old = world.reference(&null(), None, "init");
    world.registry.publish("null", "3.3.0");
    let new = world.reference(&null(), None, &lock_three());
    platforms_file(&world);
    let conflict = format!("<<<<<<< ours\n{old}=======\n{new}>>>>>>> theirs\n");
    for (dir, lock) in [("a", &conflict), ("b", &old), ("c", &old)] {
        world.project(dir, &null());
        world.set_lock(dir, lock);
    }
    world.tfshim("providers check a").run().exits(3).prints("unresolved merge conflict");
    let repairs = world.tfshim("providers fix -r --upgrade --json").run().exits(1).says("merge conflict").json();
    let statuses: Vec<_> = repairs.as_array().unwrap().iter().map(|repair| &repair["status"]).collect();
    assert_eq!(statuses, ["failed", "fixed", "fixed"]);
    assert_eq!([world.lock("a"), world.lock("b"), world.lock("c")], [conflict, new.clone(), new]);
    assert_eq!(world.downloads(), packages(&[("null", "3.3.0")], &three()));
}

#[test]
fn a_terminal_sees_progress() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    for (line, progress) in [("terraform init", "providers: 0 B downloaded"), ("tfshim providers fix", "1/1")] {
        world.registry.pause_downloads(true);
        let mut command = world.in_dir(world.bash(&format!("{line} >/dev/null")), "a");
        command.env("TERM", "xterm").env("NO_COLOR", "1");
        let mut terminal = crate::support::terminal::Terminal::start(command);
        terminal.expect(progress);
        world.registry.pause_downloads(false);
        assert!(terminal.wait().success(), "{}", terminal.screen());
        assert_eq!(terminal.screen().matches("fetching hashicorp/null 3.2.4").count(), 1, "{}", terminal.screen());
        platforms_file(&world);
    }
}

#[test]
fn after_a_change_of_branch_the_store_s_cure_is_named() {
    for real in [TF_1_5, TF_1_15, TOFU] {
        let world = World::new(real, &[NULL]);
        world.project("a", &null());
        world.shim("a", "init").ok();
        let (old, on_old_branch) = (world.lock("a"), world.installed("a"));
        world.registry.publish("null", "3.3.0");
        world.shim("a", "init -upgrade").ok();
        world.downloads();
        std::fs::remove_dir_all(on_old_branch.ancestors().nth(2).unwrap()).unwrap();
        world.shim("a", "plan -var undeclared=1").exits(1).silent();

        world.set_lock("a", &old);
        let ran = world.tf("-chdir=a plan").run().exits(1).says("Required plugins are not installed");
        let (_, advice) = ran.stderr.trim_end().rsplit_once("without a download: ").unwrap();
        world.bash(advice).run().ok();
        world.shim("a", "plan").ok();
        assert_eq!(world.downloads(), NOTHING);

        world.set_lock("a", &old.replace("3.2.4", "3.1.0"));
        world.shim("a", "plan").exits(1).silent();
    }
}

#[test]
fn a_teammates_one_platform_lock_file_is_explained() {
    for (real, mode) in [(TF_1_3, "store"), (TF_1_15, "store"), (TOFU, "store"), (TF_1_15, "hide")] {
        let mut world = World::new(real, &[NULL]);
        world.set("TFSHIM_PROVIDERS_CACHE", mode);
        let teammates = without(&world.reference(&null(), None, "providers lock -platform=windows_amd64"), "zh");
        world.project("a", &null());
        world.set_lock("a", &teammates);
        let ran = world.tf("-chdir=a init").run().exits(1).says("has no checksum of hashicorp/null 3.2.4");
        assert_eq!(world.lock("a"), teammates);
        let (_, advice) = ran.stderr.trim_end().rsplit_once("with: ").unwrap();
        world.bash(advice).run().ok();
        world.shim("a", "init").ok();
        assert_eq!(hashes(&world.lock("a")), (2, 5));
    }
}

#[test]
fn prune_frees_space_and_breaks_no_project() {
    let world = World::new(TF_1_15, &[NULL, RANDOM]);
    world.tfshim("providers list").run().ok().prints("0 packages");
    world.project("kept", &null());
    world.project("gone", &requiring(&[("random", "~> 3.0")]));
    for dir in ["kept", "gone"] {
        world.shim(dir, "init").ok();
    }
    std::fs::remove_dir_all(world.project.join("gone")).unwrap();
    for manifest in world.stored("manifest.json") {
        std::fs::File::open(manifest)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(10 * 86_400))
            .unwrap();
    }
    world.shim("kept", "init").ok();

    let table = world.tfshim("providers list").run().ok().prints("2 packages").stdout;
    let rows: Vec<&str> = table.lines().collect();
    assert!(rows[1].contains("hashicorp/null") && rows[1].contains(" MiB") && !rows[1].contains("days"), "{table}");
    assert!(rows[2].contains("10 days ago") && rows[2].ends_with("unused"), "{table}");
    let listed = world.tfshim("providers list --json").run().ok().json();
    let size = listed[1]["size"].as_u64().unwrap();
    assert!(size > crate::support::parts::provider("random", "3.8.1").metadata().unwrap().len());
    assert_eq!((&listed[0]["in_use"], &listed[0]["version"]), (&json!(true), &json!("3.2.4")));

    let used = || tfshim::fs::disk_use(&world.data());
    let before = used();
    world.tfshim("providers prune --older-than 11").run().ok().prints("removed 0 packages");
    world.tfshim("providers prune --dry-run").run().ok().prints("would remove 1 package");
    assert_eq!(used(), before);
    assert_eq!(world.tfshim("providers prune --json").run().ok().json(), json!([listed[1]]));
    assert!(used() <= before - size);

    world.tfshim("providers prune --all").run().ok().prints("removed 1 package, freeing 0 B");
    assert_eq!(world.stored("record.json").len(), 0);
    world.shim("kept", "apply -auto-approve").ok();
}

#[test]
fn health_reports_damage_and_conflicting_settings() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.shim("a", "init").ok();
    let home = world.home.to_str().unwrap();
    let ctx =
        |more: &[(&str, &str)]| Context::load(Env::new(&world.project, &[&[("HOME", home)], more].concat()), None);
    let healthy = health::store(&ctx(&[]));
    assert!(healthy.packages == 1 && healthy.bytes > 10_000_000 && healthy.damaged.is_empty(), "{healthy:?}");
    world.write(&world.stored("LICENSE.txt")[0], "cut");
    world.write(&world.stored("record.json")[0], "{");
    assert_eq!(health::store(&ctx(&[])).damaged.len(), 2);
    world.tfshim("providers prune").run().ok();
    assert_eq!(health::store(&ctx(&[])).damaged, NOTHING);

    let problems = |vars: &[(&str, &str)]| -> Vec<bool> {
        health::cache_notes(&ctx(vars), Flavor::Terraform).iter().map(|note| note.is_problem).collect()
    };
    let risky = [("TF_PLUGIN_CACHE_DIR", home), ("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", "1")];
    assert!(problems(&[]).is_empty());
    assert_eq!(problems(&risky), [false]);
    assert_eq!(problems(&[risky[0], risky[1], ("TFSHIM_PROVIDERS_CACHE", "off")]), [false, true]);
}
