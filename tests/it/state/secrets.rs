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
