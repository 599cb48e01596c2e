use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::*;
use crate::support::http::{self, Server};
use crate::support::wait_until;

const EXECUTABLE: &str = "terraform-provider-null_v3.2.4";
const PLANTED: &str = "    \"h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\",\n    \"zh:0000000000000000000000000000000000000000000000000000000000000000\",\n";

/// With null in the store, and its lock file.
fn warm(real: Real) -> (World, String) {
    let world = World::new(real, &[NULL]);
    world.project("first", &null());
    world.shim("first", "init").ok();
    assert_eq!(world.downloads(), own(&[NULL]));
    let lock = world.lock("first");
    (world, lock)
}

#[test]
fn no_hash_is_learned_from_a_lock_file() {
    for real in KINDS {
        let world = World::new(real, &[NULL]);
        let honest = world.reference(&null(), None, "init");
        world.project("cloned", &null());
        world.set_lock("cloned", &honest.replace("  ]\n", &format!("{PLANTED}  ]\n")));
        world.shim("cloned", "init").ok();
        world.project("next", &null());
        world.shim("next", "init").ok();
        assert_eq!((world.lock("next"), world.downloads()), (honest, own(&[NULL])));
    }
}

#[test]
fn a_lock_file_that_disagrees_with_the_origin_fails_untouched() {
    for real in KINDS {
        let (mut world, honest) = warm(real);
        world.three_platforms();
        let forged = without(&without(&honest, "zh"), "h1").replace("  ]\n", &format!("{PLANTED}  ]\n"));
        // Right for every platform but this one.
        let own_zip =
            tfshim::fs::sha256_hex(&std::fs::read(world.registry.zip("null", "3.2.4", &own_platform())).unwrap());
        let partly = without(&honest, "h1").replace(&own_zip, &"1".repeat(64));
        for (dir, lock) in [("forged", &forged), ("partly", &partly)] {
            world.project(dir, &null());
            world.set_lock(dir, lock);
            let bare = world.real(dir, "init -no-color").exits(1).says("checksums");
            assert_eq!(world.shim(dir, "init -no-color").exits(1).stderr, bare.stderr);
            assert_eq!(&world.lock(dir), lock);
            assert!(!world.installed(dir).exists());
        }
        world.tfshim("providers fix forged").run().exits(1).says("are not those of its registry");
        assert_eq!(world.lock("forged"), forged);
    }
}

#[test]
fn a_read_only_lock_file_with_signed_hashes_alone_costs_one_download() {
    let world = World::new(TF_1_15, &[NULL]);
    world.set_lock("a", &without(&world.reference(&null(), None, "init"), "h1"));
    world.project("a", &null());
    world.shim("a", "init -lockfile=readonly").ok();
    assert_eq!(world.downloads(), own(&[NULL]));
}

#[test]
fn a_read_only_lock_file_is_never_written() {
    for real in KINDS {
        let (mut world, complete) = warm(real);
        world.three_platforms();
        world.set("TF_CLI_ARGS_init", "-lockfile=readonly");
        for (dir, lock, downloads) in [("complete", &complete, 0), ("signed-only", &without(&complete, "h1"), 1)] {
            world.project(dir, &null());
            world.set_lock(dir, lock);
            let modified = || world.project.join(dir).join(LOCK).metadata().unwrap().modified().unwrap();
            let before = modified();
            world.shim(dir, "init").ok().silent();
            assert_eq!((&world.lock(dir), modified(), world.downloads().len()), (lock, before, downloads));
        }
        world.project("none", &null());
        world.shim("none", "init").exits(1);
        assert!(!world.exists(format!("none/{LOCK}")));
    }
}

#[test]
fn a_damaged_package_is_evicted_and_fetched_again() {
    fn overwrite(path: &Path) {
        OpenOptions::new().write(true).open(path).unwrap().write_all_at(b"rot", 4096).unwrap();
    }
    fn rot(path: &Path) {
        let modified = path.metadata().unwrap().modified().unwrap();
        overwrite(path);
        File::open(path).unwrap().set_modified(modified).unwrap();
    }
    let damages: [fn(&Path); 3] = [overwrite, rot, |path| std::fs::remove_file(path).unwrap()];
    for real in KINDS {
        let (world, complete) = warm(real);
        for (n, damage) in damages.into_iter().enumerate() {
            damage(&world.stored(EXECUTABLE)[0]);
            let dir = format!("p{n}");
            world.project(&dir, &null());
            world.shim(&dir, "init").ok().says("was damaged");
            assert_eq!((world.lock(&dir), world.downloads()), (complete.clone(), own(&[NULL])), "damage {n}");
            world.assert_self_contained(&dir);
            // The project that shared the damaged file is healed from the store.
            world.shim("first", "init").ok().silent();
            assert_eq!(world.downloads(), NOTHING);
        }
        world.shim("first", "validate").ok();
    }
}

#[test]
fn a_touched_package_is_kept_and_a_damaged_record_is_not_believed() {
    let (world, complete) = warm(TF_1_15);
    File::open(&world.stored(EXECUTABLE)[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    world.shim("first", "init").ok().silent();
    assert_eq!(world.downloads(), NOTHING);

    let record = &world.stored("record.json")[0];
    for (dir, text) in [("altered", world.read(record).replace("zh:", "zh:f")), ("cut", "{".to_owned())] {
        world.write(record, text);
        world.project(dir, &null());
        world.shim(dir, "init").ok();
        assert_eq!((world.lock(dir), world.downloads()), (complete.clone(), own(&[NULL])));
    }
}

#[test]
fn a_package_stays_with_its_registry() {
    let (world, official) = warm(TF_1_15);
    let other = Registry::start(&[]);
    other.publish_build("null", "3.2.4", "patched");
    other.serve(&world, "");
    world.project("other", &null());
    world.shim("other", "init").ok();
    assert_eq!(other.take_downloads(), own(&[NULL]));
    assert!(world.read(world.installed("other").with_file_name("LICENSE.txt")).starts_with("patched"));

    world.registry.serve(&world, "");
    world.project("back", &null());
    world.shim("back", "init").ok();
    assert_eq!((world.lock("back"), world.downloads().len()), (official, 0));
}

#[test]
fn mirrors_neither_teach_the_store_nor_are_served_from_it() {
    for real in KINDS {
        let (world, official) = warm(real);
        world.registry.publish("random", "3.8.1");
        let mirror = world.root.join("mirror");
        world.write(
            mirror.join(format!("{}/hashicorp/null/3.2.4/{}/{EXECUTABLE}", world.host(), own_platform())),
            "a fork",
        );
        let block = |direct: &str| {
            format!(
                "provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n direct {{ {direct} }}\n}}\n"
            )
        };
        let both = requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]);
        for (dir, more, configuration, line, downloads) in [
            ("excluded", block("exclude = [\"hashicorp/null\"]"), &both, "init".to_owned(), own(&[RANDOM])),
            ("first-match", block(""), &both, "init".to_owned(), Vec::new()),
            ("plugin-dir", String::new(), &null(), format!("init -plugin-dir={}", mirror.display()), Vec::new()),
            ("implied", String::new(), &both, "init".to_owned(), Vec::new()),
        ] {
            world.registry.serve(&world, &more);
            world.project(dir, configuration);
            if dir == "implied" {
                world.bash("mkdir implied/terraform.d && cp -R ../mirror implied/terraform.d/plugins").run().ok();
            }
            world.shim(dir, &line).ok();
            assert_eq!((world.read(world.installed(dir)).as_str(), world.downloads()), ("a fork", downloads), "{dir}");
            let through_the_shim = world.lock(dir);
            world.bash(&format!("rm -r {dir}/.terraform {dir}/{LOCK}")).run().ok();
            world.real(dir, &line).ok();
            world.downloads();
            assert_eq!(through_the_shim, world.lock(dir), "{dir}");
        }
        world.project("direct", &null());
        world.shim("direct", "init").ok();
        assert_eq!((world.lock("direct"), world.downloads().len()), (official, 0));
    }
}

#[test]
fn dev_overrides_keep_their_provider() {
    for real in KINDS {
        let mut world = World::new(real, &[NULL, RANDOM]);
        world.three_platforms();
        let local = crate::support::parts::provider("null", "3.3.0");
        let block = format!("dev_overrides {{\n \"hashicorp/null\" = {:?}\n}}", local.parent().unwrap());
        world.registry.serve(&world, &format!("provider_installation {{\n {block}\n direct {{}}\n}}\n"));
        world.project("a", &requiring(&[("null", "~> 3.0"), ("random", "~> 3.0")]));
        world.shim("a", "init").ok();
        world.shim("a", "validate").ok().prints("development overrides");
        assert_eq!((world.stored(EXECUTABLE).len(), world.stored("terraform-provider-random_v3.8.1").len()), (0, 1));
    }
}

#[test]
fn a_poisoned_old_cache_is_not_used() {
    let mut world = World::new(TF_1_3, &[NULL]);
    let committed = world.reference(&null(), None, "init");
    let cache = world.warm_cache(&null());
    let license = walk(&cache).into_iter().find(|path| path.ends_with("LICENSE.txt")).unwrap();
    world.write(&license, "changed");
    world.set("TF_PLUGIN_CACHE_DIR", cache);
    world.project("a", &null());
    world.set_lock("a", &committed);
    world.shim("a", "init").ok();
    assert_eq!((world.lock("a"), world.downloads()), (committed, own(&[NULL])));
    assert_eq!(world.read(license), "changed");
}

#[test]
fn unpacking_never_writes_through_to_other_projects() {
    let (mut world, _) = warm(TF_1_5);
    world.project("a", &null());
    world.shim("a", "init").ok();
    world.registry.publish_build("null", "3.2.4", "patched");
    std::fs::remove_file(world.project.join("a").join(LOCK)).unwrap();
    world.set("TFSHIM_PROVIDERS_CACHE", "hide");
    world.shim("a", "init").ok();
    let license = |dir| world.read(world.installed(dir).with_file_name("LICENSE.txt"));
    assert!(license("a").starts_with("patched") && license("first").starts_with("official"));
}

#[test]
fn a_failed_init_pins_nothing() {
    for real in KINDS {
        let (mut world, complete) = warm(real);
        world.three_platforms();
        world.registry.publish("null", "3.3.0");
        let edited = format!("# Reviewed.\n{complete}");
        world.project("a", &null());
        world.project("b", &null());
        world.set_lock("b", &edited);
        world.shim("a", "init -no-such-flag").exits(1).silent();
        world.shim("b", "init -upgrade -no-such-flag").exits(1).silent();
        assert!(!world.exists(format!("a/{LOCK}")));
        assert_eq!(world.lock("b"), edited);
        world.shim("b", "init").ok();
        world.shim("b", "validate").ok();
    }
}

#[test]
fn a_killed_init_leaves_a_valid_lock_file_and_the_next_one_works() {
    let kill_when = |world: &World, what: &str, reached: &dyn Fn() -> bool| {
        let mut init = world.in_dir(world.tf("init"), "a");
        let mut init = init.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until(what, reached);
        killpg(Pid::from_raw(init.id() as i32), Signal::SIGKILL).unwrap();
        init.wait().unwrap();
    };
    for real in KINDS {
        let mut world = World::new(real, &[NULL]);
        let expected = world.reference(&null(), None, &lock_three());
        world.three_platforms();
        let held = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
        let requests = held.clone();
        let backend = Server::start(move |request| requests.lock().unwrap().push(request));
        let with_backend = |url| format!("{}terraform {{\n backend \"http\" {{ address = \"{url}\" }}\n}}\n", null());
        world.project("a", &with_backend(backend.url()));

        world.registry.pause_downloads(true);
        kill_when(&world, "a download has begun", &|| !world.downloads().is_empty());
        world.registry.pause_downloads(false);
        assert!(!world.exists(format!("a/{LOCK}")));

        kill_when(&world, "Terraform asks for the state", &|| !held.lock().unwrap().is_empty());
        assert_eq!(world.lock("a"), expected);

        let backend = Server::start(|request| http::reply(request, 404, ""));
        world.project("a", &with_backend(backend.url()));
        world.shim("a", "init -reconfigure").ok();
        assert_eq!((world.lock("a"), world.downloads()), (expected, packages(&[NULL], &three())));
        world.assert_self_contained("a");
        assert!(
            walk(&world.data().join("providers")).iter().all(|path| !path.to_string_lossy().contains(".tfshim-tmp"))
        );
    }
}

#[test]
fn links_into_a_killed_runs_cache_are_made_good() {
    let mut world = World::new(TF_1_15, &[NULL]);
    world.set("TFSHIM_PROVIDERS_CACHE", "hide");
    let home = world.home.clone();
    world.set("TF_PLUGIN_CACHE_DIR", home);
    let real = world.root.join("real/terraform");
    std::fs::remove_file(&real).unwrap();
    let dies_after_init = format!("{:?} \"$@\"\n[ \"$1\" != init ] || kill -KILL $PPID", TF_1_15.path());
    world.script(real, &dies_after_init);
    world.project("a", &null());
    assert_eq!(world.shim("a", "init").status.code(), None);
    assert!(world.installed("a").parent().unwrap().is_symlink());
    world.real("a", "validate").ok();

    world.use_real(TF_1_15);
    world.shim("a", "init").ok().silent();
    world.assert_self_contained("a");
    assert_eq!(world.downloads(), own(&[NULL]));
}

#[test]
fn links_in_a_cloned_data_directory_move_nothing_else() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    let kept = world.write(world.home.join("notes/kept"), "mine");
    let leftover = world.write("a/.terraform/tfshim-scratch-x/file", "").with_file_name("../../../../home/notes");
    std::fs::create_dir(world.project.join("a/.terraform/providers")).unwrap();
    std::os::unix::fs::symlink(leftover, world.project.join("a/.terraform/providers/link")).unwrap();
    world.shim("a", "init").ok();
    assert_eq!(world.read(kept), "mine");
}

#[test]
fn broken_files_are_terraforms_to_report() {
    let (world, complete) = warm(TF_1_15);
    let broken = complete.replace("]", "");
    world.set_lock("first", &broken);
    for line in ["init", "providers lock"] {
        assert_eq!(world.shim("first", line), world.real("first", line).exits(1));
        assert_eq!(world.lock("first"), broken);
    }

    // Without its CLI configuration, nobody knows where a provider should come from.
    world.write(world.home.join(".terraform.d/broken.tfrc"), "token = \"s3cret");
    world.project("a", &null());
    world.shim("a", "init").ok().says("not using the provider store").says("broken.tfrc: line 1").never("s3cret");
    assert_eq!((world.lock("a"), world.downloads()), (complete, own(&[NULL])));
}

#[test]
fn what_opentofu_verified_laxly_is_not_served_under_stricter_rules() {
    let mut world = World::new(TOFU, &[NULL]);
    for (dir, enforced, downloads) in
        [("lax", "", own(&[NULL])), ("strict", "true", own(&[NULL])), ("again", "true", vec![])]
    {
        world.set("OPENTOFU_ENFORCE_GPG_VALIDATION", enforced);
        world.project(dir, &null());
        world.shim(dir, "init").ok();
        assert_eq!(world.downloads(), downloads, "{dir}");
    }
    // `check` looks where `init` has recorded.
    world.set("TFSHIM_PROVIDERS_PLATFORMS", format!("{},solaris_amd64", own_platform()));
    world.shim("again", "init").ok();
    world.tfshim("providers check again").run().ok();
}
