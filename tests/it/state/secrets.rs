//! Secrets reach the snapshots and nothing else, and those only as the settings allow.

use std::path::PathBuf;

use super::{id, on_http};
use crate::support::backends::declare;
use crate::support::parts::{self, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

const ENCRYPTION: &str = r#"terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "correct horse battery staple"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}
resource "terraform_data" "a" { input = "planted-in-state" }
"#;

/// Returns the identity file and its public key.
pub(super) fn age_key(sandbox: &Sandbox) -> (PathBuf, String) {
    let identity = sandbox.home.join("key.txt");
    sandbox.command(parts::tool("age-keygen")).arg("-o").arg(&identity).run().ok();
    let recipient = sandbox.command(parts::tool("age-keygen")).arg("-y").arg(&identity).run().ok().stdout;
    (identity, recipient.trim().to_owned())
}

/// The stored files whose name or content, unpacked if it is zstd, has this text.
pub(super) fn holding(sandbox: &Sandbox, text: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| {
        let bytes = std::fs::read(path).unwrap();
        let bytes = zstd::decode_all(&bytes[..]).unwrap_or(bytes);
        path.to_str().unwrap().contains(text) || String::from_utf8_lossy(&bytes).contains(text)
    };
    sandbox.stored_files().into_iter().filter(holds).collect()
}

#[test]
fn planted_secrets_reach_no_message_log_or_journal() {
    let main = "variable \"v\" { sensitive = true }\nresource \"terraform_data\" \"a\" { triggers_replace = [var.v, file(\"f\")] }";
    let (mut sandbox, http) = on_http(TF_1_15, main);
    let url = http.server.url().replace("//", "//me:planted-url@") + "/state?token=planted-query";
    let settings = ["address", "lock_address", "unlock_address"].map(|name| format!("{name} = \"{url}\"\n")).concat();
    declare(&sandbox, "http", &(settings + "username = \"u\"\nretry_max = 0"));
    sandbox.write("f", "planted-state");
    sandbox.set("TFSHIM_LOG", "debug");
    sandbox.set("TF_CLI_ARGS_apply", "-var v=planted-env");
    let mut said = String::new();
    let mut run = |mut command: std::process::Command, is_ours: bool| {
        let ran = command.run();
        assert_ne!(ran.status.code(), Some(2), "a usage error tests nothing: {}", ran.stderr);
        let ours = ran.stderr.lines().filter(|line| is_ours || line.starts_with("tfshim:") || line.starts_with("  "));
        said.extend(ours.chain(is_ours.then_some(ran.stdout.as_str())).map(|line| format!("{line}\n")));
    };
    for line in [
        "init -migrate-state -backend-config=password=planted-password",
        "apply -auto-approve",
        "plan -out=saved -var v=planted-var",
        "destroy -auto-approve -var=v=planted-var",
        "planted-typo",
        "state planted-typo",
    ] {
        run(sandbox.tf(line), false);
    }
    http.lock_as("teammate@desk");
    run(sandbox.tf(APPLY), false);
    let candidate = sandbox.write(sandbox.data().join("terraform/v1/versions/1.9.8/LICENSE.txt"), "");
    std::os::unix::fs::symlink(parts::TF_1_9.path(), candidate.with_file_name("terraform")).unwrap();
    for line in [
        "lock status",
        "lock break --id their-id",
        "backup list --all --json",
        "backup diff previous --values",
        "backup restore previous --yes",
        "log --json",
        "config",
        "doctor",
        "rehearse 1.9.8",
    ] {
        run(sandbox.tfshim(line), true);
    }
    http.held().stalls = true;
    for line in ["backup create", "lock status"] {
        let mut command = sandbox.tfshim(line);
        command.env("TFSHIM_HELPER_TIMEOUT", "2");
        run(command, true);
    }
    // An error from the backend quotes its address.
    http.held().stalls = false;
    http.held().fails = true;
    for line in ["backup create", "lock status"] {
        run(sandbox.tfshim(line), true);
    }
    assert!(said.contains("debug: pulling") && said.contains("teammate@desk") && said.contains("Restored"), "{said}");
    assert!(!said.contains("planted"), "{said}");
    assert_eq!(holding(&sandbox, "planted"), [] as [PathBuf; 0]);
    assert!(sandbox.snapshot(id(&sandbox.snapshots()[0])).contains("planted"));
}

#[test]
fn remote_copies_can_be_turned_off() {
    let (mut sandbox, _http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.set("TFSHIM_BACKUPS_REMOTE", "false");
    sandbox.apply(&nulls(&["a"])).silent();
    sandbox.tfshim("backup create").run().exits(1).says("backups.remote");
    assert!(sandbox.snapshots().is_empty());
}

#[test]
fn snapshots_are_encrypted_to_age_recipients() {
    let mut sandbox = Sandbox::project(TF_1_15, "");
    let (identity, recipient) = age_key(&sandbox);
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", recipient);
    sandbox.apply("output \"o\" { value = \"planted\" }").silent();
    assert!(holding(&sandbox, "planted").is_empty());
    sandbox.tfshim("backup show latest").run().exits(1).says("set backups.identity");

    let (age, zstd, file) = (parts::tool("age"), parts::tool("zstd"), sandbox.snapshots()[0]["file"].clone());
    let by_hand = sandbox.bash(&format!("{age:?} -d -i {identity:?} {file} | {zstd:?} -d")).run().ok().stdout;
    assert_eq!(by_hand, sandbox.read("terraform.tfstate"));
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", "~/key.txt");
    assert_eq!(sandbox.snapshot("latest"), by_hand);
    sandbox.write("terraform.tfstate", "");
    sandbox.tfshim("backup restore latest --yes").run().ok();
    sandbox.bare("output").run().prints("planted");
}

#[test]
fn a_mistake_in_the_keys_falls_back_on_the_default_key() {
    let sandbox = Sandbox::project(TF_1_15, "");
    let mixed = format!("recipients = ['{}', '{}']", age_key(&sandbox).1, age::pq::Identity::generate().to_public());
    for (setting, says) in [
        ("recipients = ['AGE-SECRET-KEY-1X']", "entry 1 of backups.recipients"),
        ("recipients = 'age1x'", "must be a list"),
        ("recipients: age1x", "config.toml:2"),
        ("recipients = []\nrecipient = ['x']", "unknown setting"),
        ("identity = 'moved.txt'", "moved.txt does not exist"),
        (&mixed, "mixes post-quantum keys"),
    ] {
        sandbox.tfshim("backup purge --yes").run().ok();
        sandbox.user_config(&format!("[backups]\n{setting}"));
        let ran = sandbox.apply(PLANTED).says(says).never("no backup").never("SECRET-KEY");
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
        assert!(holding(&sandbox, "planted").is_empty() && sandbox.snapshot("latest").contains("planted"));
    }
}

#[test]
fn state_that_opentofu_encrypts_is_never_stored_in_clear() {
    let sandbox = Sandbox::project(TOFU, ENCRYPTION);
    sandbox.tf(APPLY).run().ok().silent();
    let first = id(&sandbox.snapshots()[0]).to_owned();
    sandbox.tf("plan -destroy -out=saved").run().ok().silent();
    sandbox.tf("apply saved").run().ok().silent();
    sandbox.tfshim(&format!("backup restore --yes {first}")).run().ok();
    assert_eq!(sandbox.addresses(), ["terraform_data.a"]);
    assert!(holding(&sandbox, "planted").is_empty());

    let (mut sandbox, http) = on_http(TOFU, ENCRYPTION);
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", "none");
    sandbox.tf(APPLY).run().ok().says("a copy would be in clear");
    sandbox.tf(APPLY).run().ok().silent();
    assert!(sandbox.snapshots().is_empty());
    sandbox.unset("TFSHIM_BACKUPS_RECIPIENTS");
    sandbox.tf("destroy -auto-approve").run().ok();
    sandbox.tfshim("backup restore previous --yes").run().ok();
    assert_eq!(sandbox.addresses(), ["terraform_data.a"]);
    assert!(holding(&sandbox, "planted").is_empty() && !http.state().contains("planted"));
}

#[test]
fn editing_a_trusted_file_does_not_end_its_encryption() {
    let sandbox = Sandbox::project(TF_1_15, "");
    sandbox.user_config("backups.recipients = []");
    let file = format!("backups.recipients = ['{}']\n", age_key(&sandbox).1);
    sandbox.write(".tfshim.toml", &file);
    sandbox.tfshim("trust").run().ok();
    sandbox.write(".tfshim.toml", file + "# a comment");
    sandbox.apply(PLANTED).says("has changed since it was trusted");
    assert!(holding(&sandbox, "planted").is_empty() && sandbox.snapshot("latest").contains("planted"));
}

#[test]
fn an_edit_that_drops_the_wish_for_secrecy_counts_only_once_it_is_trusted() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    sandbox.write(".tfshim.toml", "backups.remote = false");
    sandbox.tfshim("trust").run().ok();
    sandbox.write(".tfshim.toml", "# nothing is left\n");
    assert_one_line_and_no_copy(&sandbox, "when it was trusted, and has changed");
    sandbox.tfshim("trust").run().ok();
    sandbox.apply(PLANTED).never("no backup");
    assert!(sandbox.snapshot("latest").contains("planted"));
}

#[test]
fn the_same_holds_for_a_file_that_release_0_1_0_trusted() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    let wish = "backups.remote = false";
    let file = sandbox.write(".tfshim.toml", wish);
    let [name, sha256] = [file.to_str().unwrap(), wish].map(|text| tfshim::fs::sha256_hex(text.as_bytes()));
    let record = serde_json::json!({ "path": file, "sha256": sha256 });
    sandbox.write(sandbox.data().join(format!("trust/v1/{name}.json")), record.to_string());
    sandbox.apply(PLANTED).silent();
    sandbox.write(".tfshim.toml", "");
    assert_one_line_and_no_copy(&sandbox, "when it was trusted, and has changed");
}

pub(super) const PLANTED: &str = "output \"o\" { value = \"planted\" }";

/// Another version of a local state with a secret in it, without running Terraform.
pub(super) fn write_state(sandbox: &Sandbox, serial: u32) -> String {
    let state =
        format!(r#"{{"version": 4, "serial": {serial}, "lineage": "l", "outputs": {{"o": {{"value": "planted"}}}}}}"#);
    sandbox.write("terraform.tfstate", &state);
    state
}

#[track_caller]
fn assert_one_line_and_no_copy(sandbox: &Sandbox, says: &str) {
    let ran = sandbox.apply(PLANTED).says("no backup of").says(says);
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    assert_eq!(sandbox.snapshots().len(), 0);
}

#[test]
fn a_mistake_that_may_concern_remote_means_no_copy_and_one_line() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    let key = age_key(&sandbox).1;
    for (text, says) in [
        ("[backups]\nremot = false", "config.toml:2: unknown setting"),
        ("[backup]\nremote = false", "config.toml:1: unexpected `backup`"),
    ] {
        sandbox.user_config(text);
        assert_one_line_and_no_copy(&sandbox, says);
    }
    let (dir, file) = (sandbox.home.join(".config/tfshim"), sandbox.home.join(".config/tfshim/config.toml"));
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    assert_one_line_and_no_copy(&sandbox, "is not a regular file");
    for link in [&file, &dir] {
        std::fs::remove_dir_all(link).unwrap();
        std::os::unix::fs::symlink("moved-dotfiles", link).unwrap();
        assert_one_line_and_no_copy(&sandbox, "is a link that leads nowhere");
    }
    std::fs::remove_file(&dir).unwrap();

    sandbox.write(".tfshim.toml", "backups.remote = false");
    assert_one_line_and_no_copy(&sandbox, "is not trusted; read it, then run: tfshim trust");
    sandbox.tfshim("doctor").run().prints("no backup of remote state can be taken");

    sandbox.write(".tfshim.toml", format!("backups.recipients = ['{key}']"));
    sandbox.apply(PLANTED).says("default key instead").says("is not trusted; read it, then run: tfshim trust");
    assert!(sandbox.snapshot("latest").contains("planted"));
    sandbox.tfshim("trust").run().ok();
    sandbox.apply("output \"o\" { value = 2 }").silent();
    sandbox.tfshim("backup show latest").run().exits(1).says("set backups.identity");
}

#[test]
fn a_history_goes_on_when_its_keys_change_and_is_clear_only_when_encryption_is_turned_off() {
    let sandbox = Sandbox::new(TF_1_15);
    let key = age_key(&sandbox).1;
    sandbox.user_config(&format!("backups.recipients = ['{key}']"));
    sandbox.apply(PLANTED).silent();
    sandbox.user_config("");
    sandbox.apply(PLANTED).silent();
    assert!(sandbox.snapshot("latest").contains("planted"));
    sandbox.write(".tfshim.toml", "backups.recipients = []");
    write_state(&sandbox, 6);
    assert_eq!(sandbox.tfshim("backup create --json").run().ok().json()["encrypted"], true);

    // The identity alone, as when restoring on a machine whose settings are lost.
    sandbox.user_config("backups.identity = '~/key.txt'");
    let state = write_state(&sandbox, 7);
    assert_eq!(sandbox.tfshim("backup create --json").run().ok().json()["encrypted"], true);
    assert_eq!(sandbox.snapshot("latest"), state);

    sandbox.user_config("backups = { identity = '~/key.txt', recipients = [] }");
    write_state(&sandbox, 8);
    assert_eq!(sandbox.tfshim("backup create --json").run().ok().json()["encrypted"], false);
}

#[test]
fn an_untrusted_file_leaves_the_trusted_one_above_it_in_force() {
    let sandbox = Sandbox::new(TF_1_15);
    let hook = "[[hooks]]\nwhen = 'pre'\nrun = 'echo hooked'";
    sandbox.write(
        "../.tfshim.toml",
        format!("guard.mode = 'strict'\nbackups.recipients = ['{}']\n{hook}", age_key(&sandbox).1),
    );
    sandbox.write(".tfshim.toml", "");
    sandbox.write("main.tf", PLANTED);
    let trust = format!("-C {} trust", sandbox.root.display());
    sandbox.tfshim("config").run().ok().says(&trust);
    sandbox.tfshim(&trust).run().ok();
    sandbox.tf(APPLY).run().exits(1).says("strict");
    sandbox.tf("plan -out=saved").run().ok();
    sandbox.tf("apply saved").run().ok().says("hooked");
    assert_eq!(sandbox.snapshots()[0]["encrypted"], true);
}

#[test]
fn encrypting_to_given_keys_changes_nothing_until_all_is_in_order() {
    let mut sandbox = Sandbox::new(TF_1_15);
    let state = write_state(&sandbox, 1);
    sandbox.tfshim("backup create").env("TFSHIM_BACKUPS_RECIPIENTS", "none").run().ok();
    let (identity, key) = age_key(&sandbox);
    let settings = sandbox.home.join(".config/tfshim/config.toml");
    for (text, line, says) in [
        ("", format!("{key} AGE-SECRET-KEY-1X"), "entry 2 of the command line is not an age public key"),
        ("[backups", key.clone(), "config.toml first"),
        ("backups = 1", key.clone(), "config.toml first"),
        ("[backups]\nrecipients = ['x']", String::new(), "is not an age public key"),
    ] {
        sandbox.user_config(text);
        sandbox.tfshim(&format!("backup encrypt {line}")).run().exits(1).says(says).never("SECRET-KEY");
        assert_eq!((sandbox.read(&settings).as_str(), holding(&sandbox, "planted").len()), (text, 1));
    }
    sandbox.user_config("backups = { recipients = [] }");
    sandbox.tfshim(&format!("backup encrypt {key}")).run().ok().prints("set backups.identity").prints("Encrypted 1 ");
    assert!(holding(&sandbox, "planted").is_empty() && !settings.with_file_name("key.txt").exists());
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", identity);
    assert_eq!(sandbox.snapshot("latest"), state);
}
