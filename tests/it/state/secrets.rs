//! Secrets reach the snapshots and nothing else, and those only as the settings allow.

use std::path::PathBuf;

use super::{id, on_http};
use crate::support::backends::declare;
use crate::support::manual::assert_shows;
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
fn age_key(sandbox: &Sandbox) -> (PathBuf, String) {
    let identity = sandbox.home.join("key.txt");
    sandbox.command(parts::tool("age-keygen")).arg("-o").arg(&identity).run().ok();
    let recipient = sandbox.command(parts::tool("age-keygen")).arg("-y").arg(&identity).run().ok().stdout;
    (identity, recipient.trim().to_owned())
}

/// The stored files whose name or content, unpacked if it is zstd, has this text.
fn holding(sandbox: &Sandbox, text: &str) -> Vec<PathBuf> {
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
    for line in [
        "lock status",
        "lock break --id their-id",
        "backup list --all --json",
        "backup diff previous --values",
        "backup restore previous --yes",
        "log --json",
        "config",
        "doctor",
        "rehearse 1.15.5",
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
    let files = holding(&sandbox, "planted");
    assert!(
        !files.is_empty() && files.iter().all(|path| path.to_str().unwrap().ends_with(".tfstate.zst")),
        "{files:?}"
    );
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
fn a_mistake_in_the_recipients_never_falls_back_to_clear_text() {
    let sandbox = Sandbox::project(TF_1_15, "");
    for setting in ["recipients = [\"AGE-SECRET-KEY-1X\"]", "recipients = \"age1x\"", "recipients = [\"age1x\""] {
        sandbox.user_config(&format!("[backups]\n{setting}"));
        sandbox.apply("output \"o\" { value = \"planted\" }").says("no backup of").never("SECRET-KEY");
        assert!(holding(&sandbox, "planted").is_empty());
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
    sandbox.tf(APPLY).run().ok().says("set backups.recipients");
    sandbox.tf(APPLY).run().ok().silent();
    assert!(sandbox.snapshots().is_empty());
    let (identity, recipient) = age_key(&sandbox);
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", recipient);
    sandbox.set("TFSHIM_BACKUPS_IDENTITY", identity);
    sandbox.tf("destroy -auto-approve").run().ok();
    sandbox.tfshim("backup restore previous --yes").run().ok();
    assert_eq!(sandbox.addresses(), ["terraform_data.a"]);
    assert!(holding(&sandbox, "planted").is_empty() && !http.state().contains("planted"));
}

#[test]
fn editing_a_trusted_file_does_not_end_its_encryption() {
    let sandbox = Sandbox::project(TF_1_15, "");
    let file = format!("backups.recipients = ['{}']\n", age_key(&sandbox).1);
    sandbox.write(".tfshim.toml", &file);
    sandbox.tfshim("trust").run().ok();
    sandbox.write(".tfshim.toml", file + "# a comment");
    sandbox.apply("output \"o\" { value = \"planted\" }").says("has changed since it was trusted");
    assert!(holding(&sandbox, "planted").is_empty());
}

#[test]
fn an_edit_that_drops_the_wish_for_secrecy_counts_only_once_it_is_trusted() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    for wish in ["backups.remote = false".to_owned(), format!("backups.recipients = ['{}']", age_key(&sandbox).1)] {
        sandbox.write(".tfshim.toml", wish);
        sandbox.tfshim("trust").run().ok();
        sandbox.write(".tfshim.toml", "# nothing is left\n");
        assert_one_line_and_no_copy(&sandbox, "when it was trusted, and has changed");
    }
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

const PLANTED: &str = "output \"o\" { value = \"planted\" }";

/// Another version of a local state with a secret in it, without running Terraform.
fn write_state(sandbox: &Sandbox, serial: u32) -> String {
    let state =
        format!(r#"{{"version": 4, "serial": {serial}, "lineage": "l", "outputs": {{"o": {{"value": "planted"}}}}}}"#);
    sandbox.write("terraform.tfstate", &state);
    state
}

#[track_caller]
fn assert_one_line_and_no_copy(sandbox: &Sandbox, says: &str) {
    let ran = sandbox.apply(PLANTED).says("no backup of").says(says);
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    assert_eq!(holding(sandbox, "planted"), [] as [PathBuf; 0]);
}

#[test]
fn settings_that_did_not_take_mean_no_clear_copy_and_one_line() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    let key = age_key(&sandbox).1;
    for (text, says) in [
        (format!("[backups]\nrecipient = ['{key}']"), "config.toml:2: unknown setting"),
        ("[backup]\nremote = false".to_owned(), "config.toml:1: unexpected `backup`"),
    ] {
        sandbox.user_config(&text);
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

    sandbox.write(".tfshim.toml", format!("backups.recipients = ['{key}']"));
    assert_one_line_and_no_copy(&sandbox, "is not trusted; read it, then run: tfshim trust");
    assert_shows("encryption.md", &sandbox.apply(PLANTED).stderr);
    sandbox.tfshim("doctor").run().prints("no backup can be taken");
    sandbox.tfshim("trust").run().ok();
    sandbox.apply(PLANTED).silent();
    assert_eq!(sandbox.snapshots()[0]["encrypted"], true);
}

#[test]
fn an_encrypted_history_gets_a_clear_snapshot_only_when_encryption_is_turned_off() {
    let sandbox = Sandbox::new(TF_1_15);
    let key = age_key(&sandbox).1;
    sandbox.user_config(&format!("backups.recipients = ['{key}']"));
    sandbox.apply(PLANTED).silent();
    sandbox.user_config("");
    assert_one_line_and_no_copy(&sandbox, "its snapshots are encrypted");
    sandbox.write(".tfshim.toml", "backups.recipients = []");
    sandbox.tfshim("backup create").run().exits(1).says("its snapshots are encrypted");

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
fn one_command_makes_a_key_writes_the_settings_and_encrypts_what_is_stored() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new(TF_1_15);
    let settings = sandbox
        .write("../dotfiles/tfshim.toml", "# mine\n[backups]\nkeep_last = 7 # a week\n\n[guard]\nmode = 'warn'\n");
    std::fs::create_dir_all(sandbox.home.join(".config/tfshim")).unwrap();
    std::os::unix::fs::symlink(&settings, sandbox.home.join(".config/tfshim/config.toml")).unwrap();
    let states = [1, 2, 3].map(|serial| {
        let state = write_state(&sandbox, serial);
        sandbox.tfshim("backup create").run().ok();
        state
    });
    sandbox.write("other.tfstate", &states[0]);
    sandbox.tfshim("backup create --state other.tfstate").run().ok();
    // One description is lost, and a killed run has left a copy half stored.
    let first = sandbox.snapshots().pop().unwrap();
    let object = PathBuf::from(first["file"].as_str().unwrap());
    std::fs::remove_file(object.parent().unwrap().with_file_name(format!("snapshots/{}.json", id(&first)))).unwrap();
    std::fs::copy(&object, object.with_file_name(".tfshim-tmp-killed")).unwrap();
    let ids =
        |sandbox: &Sandbox| sandbox.snapshots().iter().map(|snapshot| id(snapshot).to_owned()).collect::<Vec<_>>();
    let before = ids(&sandbox);

    let key = sandbox.home.join(".config/tfshim/key.txt");
    let ran = sandbox.tfshim("backup encrypt").run().ok().never("AGE-SECRET-KEY");
    assert_shows("encryption.md", &ran.stdout);
    ran.prints(&format!("The new key is {}", key.display())).prints("Keep a copy").prints("Encrypted 4 snapshots");
    assert_eq!((holding(&sandbox, "planted"), ids(&sandbox)), (vec![], before.clone()));
    assert_eq!(before.iter().rev().map(|id| sandbox.snapshot(id)).collect::<Vec<_>>(), states);
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (age, zstd, file) = (parts::tool("age"), parts::tool("zstd"), sandbox.snapshots()[0]["file"].clone());
    assert_eq!(sandbox.bash(&format!("{age:?} -d -i {key:?} {file} | {zstd:?} -d")).run().ok().stdout, states[2]);
    let public = sandbox.command(parts::tool("age-keygen")).arg("-y").arg(&key).run().ok().stdout;
    let written = format!(
        "# mine\n[backups]\nkeep_last = 7 # a week\nrecipients = [\"{}\"]\nidentity = \"~/.config/tfshim/key.txt\"\n\n\
         [guard]\nmode = 'warn'\n",
        public.trim()
    );
    assert_eq!(sandbox.read(&settings), written);

    // Settings that were lost come back with the same key.
    let secret = sandbox.read(&key);
    sandbox.write(&settings, "");
    let again = sandbox.tfshim("backup encrypt --json").run().ok().json();
    assert_eq!((&again["encrypted"], &again["created_key"], sandbox.read(&key)), (&0.into(), &false.into(), secret));
    write_state(&sandbox, 4);
    assert_eq!(sandbox.tfshim("backup create --json").run().ok().json()["encrypted"], true);

    // A project with a key of its own still opens the snapshots from before it had one.
    sandbox.write(
        ".tfshim.toml",
        format!("backups = {{ identity = '~/key.txt', recipients = ['{}'] }}", age_key(&sandbox).1),
    );
    sandbox.tfshim("trust").run().ok();
    assert_eq!(sandbox.snapshot(&before[0]), states[2]);
}

#[test]
fn encrypting_to_given_keys_changes_nothing_until_all_is_in_order() {
    let mut sandbox = Sandbox::new(TF_1_15);
    let state = write_state(&sandbox, 1);
    sandbox.tfshim("backup create").run().ok();
    let (identity, key) = age_key(&sandbox);
    let settings = sandbox.home.join(".config/tfshim/config.toml");
    for (text, line, says) in [
        ("", format!("{key} AGE-SECRET-KEY-1X"), "entry 2 of the command line is not an age public key"),
        ("[backups", key.clone(), "config.toml first"),
        ("backups = 1", key.clone(), "config.toml first"),
        ("[backups]\nrecipient = ['x']", String::new(), "first mend this"),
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

#[test]
fn clear_copies_of_remote_state_are_announced_once_on_a_machine() {
    let (sandbox, _http) = on_http(TF_1_15, PLANTED);
    let ran = sandbox.tf(APPLY).run().ok().says("keeping copies of http:").says("run: tfshim backup encrypt");
    assert_shows("encryption.md", &ran.stderr);
    let _other = crate::support::backends::Http::start(&sandbox);
    sandbox.bare("init -reconfigure").run().ok();
    sandbox.tf(APPLY).run().ok().never("keeping copies");
    assert_eq!(sandbox.tfshim("backup list --all --json").run().json().as_array().unwrap().len(), 2);
}
