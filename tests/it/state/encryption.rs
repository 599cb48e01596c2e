//! The default key where there is no keychain, and the encryption of what was stored in clear.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::secrets::{PLANTED, age_key, holding, write_state};
use super::{id, on_http};
use crate::support::ledger::{RELEASED_STORES, released_store};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox, wait_until};

/// Takes a snapshot of a new version of the local state, and returns its ID and content.
pub(super) fn create(sandbox: &Sandbox, serial: u32) -> (String, String) {
    let state = write_state(sandbox, serial);
    (sandbox.tfshim("backup create").run().ok().stdout.trim().to_owned(), state)
}

/// The level and the message of each finding of one check.
pub(super) fn doctor(sandbox: &Sandbox, check: &str) -> Vec<(String, String)> {
    let report = sandbox.tfshim("doctor --json").run().json();
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == check);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    findings.map(|finding| (text(&finding["level"]), text(&finding["message"]))).collect()
}

pub(super) fn key_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let found = sandbox.command("grep").args(["-rl", "AGE-SECRET-KEY-"]).arg(&sandbox.home).run();
    found.stdout.lines().map(PathBuf::from).collect()
}

fn all_ids(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.tfshim("backup list --all --json").run().ok().json();
    listed.as_array().unwrap().iter().map(|snapshot| id(snapshot).to_owned()).collect()
}

/// Each run does as much as it has time for, which on a loaded machine may be little.
fn plan_until_nothing_is_clear(sandbox: &Sandbox) {
    wait_until("nothing is left in clear", || {
        sandbox.tf("plan").run().ok().never("warning");
        holding(sandbox, "planted").is_empty()
    });
}

#[test]
fn the_first_apply_makes_a_private_key_outside_the_data_and_says_so_in_one_line() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    sandbox.expect_notice_of_copies();
    sandbox.tf("plan").run().ok().silent();
    assert!(key_files(&sandbox).is_empty());
    let said = sandbox.tf(APPLY).run().ok().says("keeping encrypted copies").stderr;
    let [key] = &key_files(&sandbox)[..] else { panic!("one key") };
    assert!(said.lines().count() == 1 && said.trim_end().ends_with(key.to_str().unwrap()), "{said}");
    assert_eq!(
        (key.parent().unwrap(), key.metadata().unwrap().permissions().mode() & 0o777),
        (&*sandbox.key_dir(), 0o600)
    );
    assert!(holding(&sandbox, "planted").is_empty() && sandbox.snapshot("latest").contains("planted"));
    sandbox.tf("destroy -auto-approve").run().ok().silent();
    let [(level, message)] = &doctor(&sandbox, "key")[..] else { panic!("one finding") };
    assert!(level == "ok" && message.contains(key.to_str().unwrap()) && message.ends_with("decrypts"), "{message}");
}

#[test]
fn first_runs_at_once_end_with_one_key_and_one_line() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.expect_notice_of_copies();
    let state = write_state(&sandbox, 1);
    let start = |number: u32| {
        sandbox.write(format!("{number}.tfstate"), &state);
        sandbox.start(sandbox.tfshim(&format!("backup create --state {number}.tfstate")))
    };
    let mut jobs: Vec<_> = (0..8).map(start).collect();
    let said: String = jobs.iter_mut().map(|job| job.wait().ok().stderr).collect();
    assert_eq!((said.lines().count(), key_files(&sandbox).len()), (1, 1), "{said}");
    assert!(doctor(&sandbox, "integrity")[0].1.starts_with("8 snapshots read back whole"));
}

#[test]
fn in_ci_the_key_stays_with_the_data_and_doctor_says_what_that_is_worth() {
    let mut sandbox = Sandbox::new(TF_1_15);
    sandbox.expect_notice_of_copies();
    sandbox.set("TFSHIM_HOME", sandbox.root.join("cache"));
    let (first, state) = create(&sandbox, 1);
    assert!(key_files(&sandbox).is_empty());

    // The next job has another home, and finds the cache in another place.
    std::fs::rename(sandbox.root.join("cache"), sandbox.root.join("restored")).unwrap();
    sandbox.set("TFSHIM_HOME", sandbox.root.join("restored"));
    sandbox.set("HOME", sandbox.root.join("tmp"));
    write_state(&sandbox, 2);
    sandbox.tfshim("backup create").run().ok().silent();
    assert_eq!(sandbox.snapshot(&first), state);
    let [(level, message)] = &doctor(&sandbox, "key")[..] else { panic!("one finding") };
    assert!(level == "note" && message.contains("restored/keys/v1/key-") && message.contains("backups.recipients"));

    // Recipients protect only the snapshots to come.
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", age_key(&sandbox).1);
    sandbox.tfshim("doctor").run().ok().prints("opens earlier snapshots").prints("restored/keys/v1/key-");
}

#[test]
fn a_home_that_takes_no_key_costs_no_backup() {
    let sandbox = Sandbox::new(TF_1_15);
    std::fs::remove_dir_all(sandbox.key_dir()).unwrap();
    sandbox.write(sandbox.key_dir(), "in the way");
    let (id, state) = create(&sandbox, 1);
    assert!(sandbox.snapshot(&id) == state && key_files(&sandbox)[0].starts_with(sandbox.data()));
}

#[test]
fn a_lost_key_is_reported_once_and_its_snapshots_are_kept_until_it_comes_back() {
    let sandbox = Sandbox::new(TF_1_15);
    let old = [1, 2, 3].map(|serial| create(&sandbox, serial));
    let file = key_files(&sandbox).remove(0);
    let saved = sandbox.read(&file);
    std::fs::remove_file(&file).unwrap();

    write_state(&sandbox, 4);
    sandbox.tfshim("backup create").run().ok().says("the key to your earlier snapshots is gone");
    write_state(&sandbox, 5);
    sandbox.tfshim("backup create").run().ok().silent();
    sandbox.tfshim("backup prune --damaged").run().ok().prints("Removed 0");
    let [(_, message)] = &doctor(&sandbox, "integrity")[..] else { panic!("one finding") };
    assert!(message.contains("3 snapshots cannot be read"), "{message}");

    sandbox.write(&file, saved);
    assert_eq!(sandbox.snapshot(&old[0].0), old[0].1);
    assert!(doctor(&sandbox, "integrity")[0].1.starts_with("5 snapshots read back whole"));
    assert_eq!(sandbox.tfshim("backup key").run().ok().stdout.lines().count(), 2);
}

#[test]
fn a_run_with_another_key_takes_no_snapshot_from_the_first() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(PLANTED);
    let (before, hosts_keys) = (sandbox.read("terraform.tfstate"), sandbox.root.join("keys"));
    // A container that mounts the data, and whose own key is thrown away with it.
    std::fs::rename(sandbox.key_dir(), &hosts_keys).unwrap();
    sandbox.tf("destroy -auto-approve").run().ok().says("They are kept");
    assert_eq!(sandbox.snapshot("previous"), before);
    for _ in 0..6 {
        std::fs::remove_dir_all(sandbox.key_dir()).unwrap();
        sandbox.tfshim("backup create").run().ok();
    }
    let is_object = |file: &PathBuf| file.to_string_lossy().contains(".zst.age");
    assert_eq!(sandbox.stored_files().into_iter().filter(is_object).count(), 2 + 4);
    std::fs::remove_dir_all(sandbox.key_dir()).unwrap();
    std::fs::rename(hosts_keys, sandbox.key_dir()).unwrap();
    assert_eq!(sandbox.snapshot("previous"), before);
}

#[test]
fn with_an_identity_on_a_new_machine_no_key_is_made_only_to_be_printed() {
    let mut sandbox = Sandbox::new(TF_1_15);
    let (id, state) = create(&sandbox, 1);
    let saved = sandbox.write("saved.txt", sandbox.tfshim("backup key").run().ok().stdout);
    std::fs::remove_dir_all(sandbox.key_dir()).unwrap();
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", saved);
    sandbox.tfshim("backup key").run().exits(1).says("there is no default key here");
    assert_eq!((key_files(&sandbox).len(), sandbox.snapshot(&id)), (0, state));
}

#[test]
fn default_configured_and_released_keys_each_open_their_own_snapshots() {
    let sandbox = Sandbox::new(TF_1_15);
    let by_default = create(&sandbox, 1);
    // As `backup encrypt` of 0.1.0 left it, and then the settings were lost.
    let (identity, recipient) = age_key(&sandbox);
    sandbox.user_config(&format!("backups.recipients = ['{recipient}']"));
    std::fs::rename(identity, sandbox.home.join(".config/tfshim/key.txt")).unwrap();
    let released = create(&sandbox, 2);
    age_key(&sandbox);
    sandbox.user_config("backups.identity = '~/key.txt'");
    let configured = create(&sandbox, 3);
    for (id, state) in [by_default, released, configured] {
        assert_eq!(sandbox.snapshot(&id), state);
    }
}

#[test]
fn clear_snapshots_of_every_state_are_encrypted_by_a_run_and_keep_their_ids() {
    let mut sandbox = Sandbox::new(TF_1_15);
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", "none");
    let taken = [1, 2, 3].map(|serial| create(&sandbox, serial));
    // One description is lost, and a killed run has left a copy half stored.
    let first = sandbox.snapshots().pop().unwrap();
    let object = PathBuf::from(first["file"].as_str().unwrap());
    std::fs::remove_file(object.parent().unwrap().with_file_name(format!("snapshots/{}.json", id(&first)))).unwrap();
    std::fs::copy(&object, object.with_file_name(".tfshim-tmp-killed")).unwrap();
    // A kill came between setting an old history aside and handing it on.
    let set_aside = sandbox.data().join("released/v1/0123456789abcdef/000000/backups/objects");
    tfshim::fs::write_private(&set_aside.join(object.file_name().unwrap()), &std::fs::read(&object).unwrap()).unwrap();
    std::fs::rename(sandbox.project.join("terraform.tfstate"), sandbox.project.join("other.tfstate")).unwrap();
    sandbox.tfshim("backup create --state other.tfstate").run().ok();
    sandbox.unset("TFSHIM_BACKUPS_RECIPIENTS");

    let before = all_ids(&sandbox);
    let [(level, message)] = &doctor(&sandbox, "copies")[..] else { panic!("one finding") };
    assert!(level == "problem" && message.starts_with("5 snapshots"), "{message}");
    sandbox.write("main.tf", "");
    sandbox.tf("version").run().ok();
    assert_eq!(holding(&sandbox, "planted").len(), 6);
    plan_until_nothing_is_clear(&sandbox);
    assert_eq!((all_ids(&sandbox), doctor(&sandbox, "copies")), (before, vec![]));
    for (id, state) in taken {
        assert_eq!(sandbox.snapshot(&id), state);
    }
}

#[test]
fn what_either_release_stored_is_encrypted_by_a_run_in_any_project_and_opens_as_before() {
    for (store, dir) in RELEASED_STORES.into_iter().flat_map(|store| [(store, "."), (store, "../unrelated")]) {
        let (sandbox, _http) = Sandbox::with_released_store(store);
        let said = |what: &str| sandbox.read(released_store(store).join(format!("said/{what}.json")));
        let is_clear = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "zst");
        assert_eq!(sandbox.stored_files().into_iter().filter(is_clear).count(), 4);
        sandbox.write("../unrelated/main.tf", "");
        let plan = if dir == "." { "plan -var-file=prod.tfvars" } else { "plan" };
        wait_until("nothing is left in clear", || {
            sandbox.tf(&format!("-chdir={dir} {plan}")).run().ok().never("not encrypted");
            !sandbox.stored_files().iter().any(is_clear)
        });

        let listed: Vec<serde_json::Value> = serde_json::from_str(&said("snapshots")).unwrap();
        assert_eq!(all_ids(&sandbox), listed.iter().map(id).collect::<Vec<_>>(), "{store}");
        for snapshot in &listed {
            assert_eq!(tfshim::fs::sha256_hex(sandbox.snapshot(id(snapshot)).as_bytes()), snapshot["sha256"]);
        }
        assert_eq!(sandbox.snapshot("previous"), said("previous"), "{store}");
        assert!(!sandbox.stored_files().iter().any(is_clear));
    }
}

#[test]
fn each_history_is_encrypted_as_its_own_project_says() {
    let mut sandbox = Sandbox::new(TF_1_15);
    let (identity, recipient) = age_key(&sandbox);
    let mut serial = 0;
    let [clear, own] = [("clear", String::new()), ("own", format!("'{recipient}'"))].map(|(dir, keys)| {
        serial += 1;
        sandbox.write(format!("{dir}/terraform.tfstate"), write_state(&sandbox, serial));
        sandbox.write(format!("{dir}/.tfshim.toml"), format!("backups.recipients = [{keys}]"));
        sandbox.tfshim(&format!("-C {dir} trust")).run().ok();
        let mut create = sandbox.tfshim(&format!("-C {dir} backup create"));
        create.env("TFSHIM_BACKUPS_RECIPIENTS", "none").run().ok().stdout
    });
    wait_until("one is encrypted", || {
        create(&sandbox, 9);
        holding(&sandbox, "planted").len() == 1
    });
    assert!(sandbox.snapshot(&clear).contains("planted") && doctor(&sandbox, "copies").is_empty());
    sandbox.tfshim(&format!("backup show {own}")).run().exits(1).says("set backups.identity");
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", identity);
    assert!(sandbox.snapshot(&own).contains("planted"));
}

#[test]
fn a_key_in_one_project_s_variable_does_not_reach_another_project_s_snapshots() {
    let (sandbox, _http) = Sandbox::with_released_store("format-2");
    let (identity, elsewhere) = age_key(&sandbox);
    std::fs::remove_file(identity).unwrap();
    wait_until("nothing is left in clear", || {
        sandbox.write("../other/main.tf", "");
        sandbox.tf("-chdir=../other plan").env("TFSHIM_BACKUPS_RECIPIENTS", &elsewhere).run().ok();
        !sandbox.stored_files().iter().any(|file| file.extension().is_some_and(|extension| extension == "zst"))
    });
    assert!(sandbox.snapshot("latest").contains("planted-password"));
}

#[test]
fn a_key_file_is_found_where_it_was_made_whatever_the_variables_say_now() {
    let mut sandbox = Sandbox::new(TF_1_15);
    sandbox.set("XDG_STATE_HOME", sandbox.home.join("elsewhere"));
    let (first, state) = create(&sandbox, 1);
    sandbox.unset("XDG_STATE_HOME");
    create(&sandbox, 2);
    assert_eq!((key_files(&sandbox).len(), sandbox.snapshot(&first)), (1, state));
}

#[test]
fn doctor_does_not_vouch_for_an_identity_that_is_no_recipient() {
    let mut sandbox = Sandbox::new(TF_1_15);
    create(&sandbox, 1);
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", key_files(&sandbox).remove(0));
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", age_key(&sandbox).1);
    assert_eq!(doctor(&sandbox, "key")[0].0, "problem");
}

#[test]
fn encryption_that_is_killed_again_and_again_loses_nothing() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.user_config("[backups]\nkeep_last = 70 # mine\nrecipients = []\n");
    let taken: Vec<_> = (1..=16).map(|serial| create(&sandbox, serial)).collect();
    let mut random = fastrand::Rng::with_seed(27388);
    let objects = PathBuf::from(sandbox.snapshots()[0]["file"].as_str().unwrap()).with_file_name("");
    let clear =
        || tfshim::fs::list(&objects).iter().filter(|path| path.extension().is_some_and(|it| it == "zst")).count();
    while let left @ 1.. = clear() {
        let mut job = sandbox.start(sandbox.tfshim("backup encrypt"));
        wait_until("one more is encrypted", || clear() < left);
        std::thread::sleep(std::time::Duration::from_micros(random.u64(0..20_000)));
        job.kill();
        assert!(doctor(&sandbox, "integrity")[0].1.starts_with("16 snapshots read back whole"));
    }
    assert!(holding(&sandbox, "planted").is_empty());
    assert_eq!(all_ids(&sandbox), taken.iter().rev().map(|(id, _)| id.clone()).collect::<Vec<_>>());
    assert_eq!(sandbox.read(sandbox.home.join(".config/tfshim/config.toml")), "[backups]\nkeep_last = 70 # mine\n");
}

#[test]
fn doctor_names_the_remote_copies_that_are_left_and_one_command_removes_just_those() {
    let (sandbox, first) = on_http(TF_1_15, PLANTED);
    sandbox.tf(APPLY).run().ok();
    let second = crate::support::backends::Http::start(&sandbox);
    sandbox.bare("init -reconfigure").run().ok();
    sandbox.tf(APPLY).run().ok();
    write_state(&sandbox, 1);
    let local = sandbox.tfshim("backup create --state terraform.tfstate").run().ok().stdout;
    assert_eq!(doctor(&sandbox, "copies"), []);
    sandbox.tfshim("backup purge --remote --yes").run().ok().prints("Removed 0");

    sandbox.user_config("backups.remote = false");
    let ran = sandbox.tfshim("doctor").run().exits(3).prints("fix: tfshim backup purge --remote");
    ran.prints(&first.server.url()).prints(&second.server.url());
    sandbox.tfshim("backup purge --remote --yes").run().ok().prints("Removed 2");
    assert_eq!((all_ids(&sandbox), doctor(&sandbox, "copies")), (vec![local.trim().to_owned()], vec![]));
}

#[test]
fn doctor_changes_nothing_and_minds_no_file_of_a_file_manager() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.apply(PLANTED);
    write_state(&sandbox, 7);
    sandbox.tfshim("backup create").env("TFSHIM_BACKUPS_RECIPIENTS", "none").run().ok();
    // A file that release 0.1.0 trusted.
    let file = sandbox.write(".tfshim.toml", "backups.keep_last = 9");
    let [name, sha256] =
        [file.to_str().unwrap(), "backups.keep_last = 9"].map(|it| tfshim::fs::sha256_hex(it.as_bytes()));
    let record = serde_json::json!({ "path": file, "sha256": sha256 });
    tfshim::fs::write_json(&sandbox.data().join(format!("trust/v1/{name}.json")), &record).unwrap();
    for store in ["providers/v1/slots", "terraform/v1/versions"] {
        tfshim::fs::create_private_dir(&sandbox.data().join(store)).unwrap();
    }

    let problems = || sandbox.tfshim("doctor --json").run().json()["problems"].clone();
    let disk = || {
        let list = "find ~ . -type f -exec ls -i {} + -exec cksum {} + | sort; find ~ . -type d | sort";
        sandbox.bash(list).run().ok().stdout
    };
    let (before, found) = (disk(), problems());
    assert_eq!(disk(), before);
    sandbox.bash("umask 022; for dir in $(find ~/.local -type d); do echo Bud1 >$dir/.DS_Store; done").run().ok();
    assert_eq!(problems(), found, "{}", sandbox.tfshim("doctor").run().stdout);
}
