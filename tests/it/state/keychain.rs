//! The default key in a real Secret Service.

use nix::sys::signal::Signal;

use super::encryption::{create, doctor, key_files};
use super::id;
use super::secrets::{PLANTED, holding, write_state};
use crate::support::keyring::Keyring;
use crate::support::manual::assert_shows;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox};

fn with_keyring() -> (Sandbox, Keyring) {
    let mut sandbox = Sandbox::new(TF_1_15);
    let keyring = Keyring::start(&mut sandbox);
    (sandbox, keyring)
}

#[test]
fn the_key_goes_into_the_keychain_and_nowhere_else() {
    let (mut sandbox, keyring) = with_keyring();
    // As under systemd, where the address need not be set.
    sandbox.unset("DBUS_SESSION_BUS_ADDRESS");
    sandbox.set("TFSHIM_HOME", sandbox.data());
    sandbox.expect_notice_of_copies();
    let ran = sandbox.apply(PLANTED).says("the key is in the system's keychain");
    assert_shows("encryption.md", &ran.stderr);
    let key = sandbox.tfshim("backup key").run().ok().stdout;
    assert_eq!(keyring.secrets(&sandbox), [key.trim()]);
    assert!(key_files(&sandbox).is_empty() && holding(&sandbox, key.trim()).is_empty());
    assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"));
    let [(level, message)] = &doctor(&sandbox, "key")[..] else { panic!("one finding") };
    assert!(level == "ok" && message.contains("keychain") && message.ends_with("decrypts"), "{message}");

    // The list of public keys is not needed to read, and its loss makes no second key.
    std::fs::remove_dir_all(sandbox.data().join("keys")).unwrap();
    assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"));
    create(&sandbox, 9);
    assert_eq!(keyring.secrets(&sandbox), [key.trim()]);
}

#[test]
fn first_runs_at_once_put_one_key_into_the_keychain() {
    let (sandbox, keyring) = with_keyring();
    write_state(&sandbox, 1);
    let mut jobs: Vec<_> = (0..4).map(|_| sandbox.start(sandbox.tfshim("backup create"))).collect();
    jobs.iter_mut().for_each(|job| drop(job.wait().ok().silent()));
    assert_eq!((keyring.secrets(&sandbox).len(), key_files(&sandbox).len()), (1, 0));
}

#[test]
fn a_keychain_that_is_locked_hung_or_out_of_reach_costs_no_backup_and_no_key() {
    let (sandbox, mut keyring) = with_keyring();
    let main = |value: u32| format!("resource \"terraform_data\" \"a\" {{ input = {value} }}\n");
    sandbox.apply(&main(1));
    let key = keyring.secrets(&sandbox);

    keyring.lock(&sandbox);
    sandbox.apply(&main(2)).silent();
    sandbox.tfshim("backup show latest").run().exits(1).says("the keychain is locked; unlock");
    sandbox.tfshim("backup key").run().exits(1).says("the keychain is locked");
    let locked = ("note".to_owned(), "2 snapshots could not be checked: the keychain is locked".to_owned());
    assert_eq!(doctor(&sandbox, "integrity"), [locked]);
    sandbox.tfshim("backup prune --damaged").run().ok().prints("Removed 0");
    // The summary compares this run's two snapshots.
    let failing = "resource \"terraform_data\" \"b\" {\n  input = terraform_data.a.output\n  \
                   provisioner \"local-exec\" { command = \"false\" }\n}";
    sandbox.write("main.tf", main(3) + failing);
    sandbox.tf(APPLY).run().exits(1).says("1 added, 1 changed");

    keyring.daemon.as_ref().unwrap().signal(Signal::SIGSTOP);
    sandbox.apply(&main(4)).silent();
    sandbox.tfshim("backup show latest").run().exits(1).says("the keychain does not answer");

    keyring.daemon = None;
    sandbox.apply(&main(5)).silent();
    sandbox.write("main.tf", main(6));
    let over_ssh = sandbox.tf(APPLY).env_remove("DBUS_SESSION_BUS_ADDRESS").env_remove("XDG_RUNTIME_DIR").run();
    over_ssh.ok().silent();
    let [(level, message)] = &doctor(&sandbox, "key")[..] else { panic!("one finding") };
    assert!(level == "note" && message.ends_with("this session has no keychain"), "{message}");

    assert!(!keyring.has_started_anything());
    keyring.log_in(&sandbox);
    assert_eq!((keyring.secrets(&sandbox), key_files(&sandbox).len()), (key, 0));
    assert!(doctor(&sandbox, "integrity")[0].1.starts_with("6 snapshots read back whole"));
}

#[test]
fn without_a_usable_keychain_the_first_key_goes_into_a_file() {
    for trouble in ["no service", "locked", "hung"] {
        let mut sandbox = Sandbox::new(TF_1_15);
        let mut keyring = Keyring::bus_alone(&mut sandbox);
        if trouble != "no service" {
            keyring.log_in(&sandbox);
            keyring.lock(&sandbox);
        }
        if trouble == "hung" {
            keyring.daemon.as_ref().unwrap().signal(Signal::SIGSTOP);
        }
        let (id, state) = create(&sandbox, 1);
        assert_eq!((key_files(&sandbox).len(), sandbox.snapshot(&id)), (1, state), "{trouble}");
        assert!(!keyring.has_started_anything(), "{trouble}");
    }
}

#[test]
fn a_key_that_was_deleted_is_replaced_in_time_for_the_run_that_finds_out() {
    let (mut sandbox, keyring) = with_keyring();
    sandbox.apply("output \"o\" { value = 1 }");
    sandbox.apply("output \"o\" { value = 2 }");
    let saved = sandbox.write("saved.txt", sandbox.tfshim("backup key").run().ok().stdout);
    keyring.delete_keys(&sandbox);
    let [(level, message)] = &doctor(&sandbox, "integrity")[..] else { panic!("one finding") };
    assert!(level == "problem" && message.contains("2 snapshots cannot be read"), "{message}");

    let before = sandbox.read("terraform.tfstate");
    // No run waits for the keychain for long, so this one has to last until it has answered.
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    sandbox.script(
        "../real/terraform",
        &format!("[ \"$1\" != apply ] || sleep 2\nexec {} \"$@\"", TF_1_15.path().display()),
    );
    let ran = sandbox.apply("output \"o\" { value = 3 }");
    assert_eq!(ran.stderr.matches("tfshim:").count(), 1, "{}", ran.stderr);
    assert_shows("encryption.md", &ran.stderr);
    assert_eq!((sandbox.snapshot("previous"), sandbox.snapshot("latest")), (before, sandbox.read("terraform.tfstate")));
    sandbox.apply("output \"o\" { value = 4 }").silent();
    assert_eq!(keyring.secrets(&sandbox).len(), 1);

    let show_oldest = format!("backup show {}", id(sandbox.snapshots().last().unwrap()));
    sandbox.tfshim(&show_oldest).run().exits(1).says("set backups.identity");
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", saved);
    assert!(doctor(&sandbox, "integrity")[0].1.starts_with("4 snapshots read back whole"));
}

#[test]
fn clear_snapshots_wait_until_the_keychain_shows_their_key() {
    let (sandbox, mut keyring) = with_keyring();
    create(&sandbox, 1);
    write_state(&sandbox, 2);
    sandbox.tfshim("backup create").env("TFSHIM_BACKUPS_RECIPIENTS", "none").run().ok();
    keyring.lock(&sandbox);
    // The same content, stored again, does not replace the clear copy either.
    create(&sandbox, 2);
    create(&sandbox, 3);
    sandbox.tfshim("backup encrypt").run().exits(1).says("the keychain is locked");
    assert_eq!(holding(&sandbox, "planted").len(), 1);
    keyring.log_in(&sandbox);
    sandbox.tfshim("backup encrypt").run().ok().prints("Encrypted 1 snapshot;");
    assert_eq!(holding(&sandbox, "planted").len(), 0);
}

#[test]
fn a_key_that_the_list_has_lost_is_still_named_and_printed() {
    let (sandbox, mut keyring) = with_keyring();
    let (first, _) = create(&sandbox, 1);
    std::fs::remove_dir_all(sandbox.data().join("keys")).unwrap();
    keyring.lock(&sandbox);
    create(&sandbox, 2);
    sandbox.tfshim(&format!("backup show {first}")).run().exits(1).says("the keychain is locked");
    keyring.log_in(&sandbox);
    sandbox.tfshim("backup key").run().ok().prints(&keyring.secrets(&sandbox)[0]);
}

#[test]
fn the_guard_says_why_an_import_block_has_no_id() {
    let (sandbox, keyring) = with_keyring();
    sandbox.apply("resource \"terraform_data\" \"a\" { count = 2 }");
    sandbox.bare("state rm terraform_data.a[0]").run().ok();
    sandbox.tf("plan").run().ok().says("import {").never("ITS_ID");
    keyring.lock(&sandbox);
    sandbox.tf("plan").run().ok().says("No ID is filled in").says("the keychain is locked; unlock");
}

#[test]
fn only_a_command_that_takes_or_reads_a_snapshot_contacts_the_bus() {
    let (mut sandbox, _keyring) = with_keyring();
    sandbox.apply("resource \"terraform_data\" \"a\" {}\n");
    let socket = sandbox.root.join("run/watched");
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    sandbox.set("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", socket.display()));
    for line in ["version", "fmt", "validate", "output", "state list", "plan"] {
        sandbox.tf(line).run().ok();
        assert!(listener.accept().is_err(), "{line}");
    }
    sandbox.tfshim("backup show latest").run().exits(1).says("does not answer");
    assert!(listener.accept().is_ok());
}

#[test]
fn on_a_terminal_only_a_command_that_reads_a_snapshot_asks_to_unlock() {
    let (sandbox, keyring) = with_keyring();
    sandbox.apply(PLANTED);
    keyring.lock(&sandbox);
    for command in [sandbox.tf(APPLY), sandbox.tfshim("backup create"), sandbox.tfshim("doctor")] {
        Terminal::start(command).read_to_end();
    }
    assert!(!keyring.has_started_anything());
    // This bus's dialog fails at once, as if it had been dismissed.
    let mut terminal = Terminal::start(sandbox.tfshim("backup show latest"));
    terminal.expect("the keychain is locked");
    assert!(keyring.has_started_anything() && terminal.read_to_end().code() == Some(1));
}
