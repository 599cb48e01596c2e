//! What released versions stored, spelled out in full. These must open for ever: add to them, never edit them.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::json;

use crate::support::parts::{TF_1_15, TOFU};
use crate::support::project::nulls;
use crate::support::registry::{Registry, own_platform};
use crate::support::{Run, Sandbox};

const STATE: &str = r#"{"version": 4, "serial": 7, "lineage": "l", "resources": []}"#;

fn key_of(sandbox: &Sandbox, kind: &str, settings: &str, workspace: &str) -> String {
    sandbox
        .write(".terraform/terraform.tfstate", format!(r#"{{"backend": {{"type": "{kind}", "config": {settings}}}}}"#));
    let env = tfshim::env::Env::new(
        &sandbox.project,
        &[("TF_WORKSPACE", workspace), ("HOME", sandbox.home.to_str().unwrap())],
    );
    tfshim::project::StateRef::current(&tfshim::context::Context::load(env, None)).unwrap().key
}

#[test]
fn format_1_names_a_history_by_these_addresses() {
    let sandbox = Sandbox::empty();
    for (kind, settings, address) in [
        ("s3", r#"{"bucket": "b", "key": "k", "region": "r", "secret_key": "x"}"#, "s3\0b\0k\0\0\0dev"),
        ("azurerm", r#"{"storage_account_name": "a", "container_name": "c", "key": "k"}"#, "azurerm\0a\0c\0k\0dev"),
        ("gcs", r#"{"bucket": "b", "prefix": "p", "credentials": "x"}"#, "gcs\0b\0p\0dev"),
        ("http", r#"{"address": "https://u:x@h/s?a=1&token=x"}"#, "http\0https://h/s?a=1\0dev"),
        ("pg", r#"{"conn_str": "host=h password='x y' dbname=d"}"#, "pg\0host=h dbname=d\0\0\0\0\0\0dev"),
        ("other", r#"{"url": "u", "api_token": "x"}"#, "other\0{\"url\":\"u\"}\0dev"),
        ("local", r#"{"workspace_dir": "/no/such"}"#, "/no/such/dev/terraform.tfstate"),
    ] {
        assert_eq!(key_of(&sandbox, kind, settings, "dev"), tfshim::fs::sha256_hex(address.as_bytes())[..16], "{kind}");
    }
}

#[test]
fn format_1_snapshots_journal_and_trust_open() {
    let sandbox = Sandbox::empty();
    let key = key_of(&sandbox, "gcs", r#"{"bucket": "b"}"#, "default");
    let sha256 = tfshim::fs::sha256_hex(STATE.as_bytes());
    let id = format!("20261225T120000123-{}", &sha256[..8]);
    let store = |path: String, bytes: &[u8]| sandbox.write(sandbox.data().join(path), bytes);
    store(format!("backups/v1/{key}/objects/{sha256}.tfstate.zst"), &zstd::encode_all(STATE.as_bytes(), 3).unwrap());
    let description = format!(
        r#"{{"id": "{id}", "created": "2026-12-25T12:00:00.123Z", "command": "apply", "phase": "before", "serial": 7,
        "lineage": "l", "resources": 0, "terraform_version": "1.9.8", "sha256": "{sha256}", "size": 60,
        "state": "gcs:b", "workspace": "default", "dir": "/infra"}}"#
    );
    store(format!("backups/v1/{key}/snapshots/{id}.json"), description.as_bytes());
    store(format!("backups/v1/{key}/previous.json"), format!("\"{id}\"").as_bytes());
    let run = r#"{"id": "20261225T120000000000-9", "started": "2026-12-25T12:00:00Z", "finished": "2026-12-25T12:00:09Z",
        "command": "apply", "dir": "/infra", "state": "gcs:b", "workspace": "default", "binary": "terraform",
        "version": "1.9.8", "providers": {}, "git_commit": null, "exit_code": 0,
        "added": {"count": 1, "addresses": ["a.b"]}, "removed": {"count": 0, "addresses": []}, "before": null,
        "after": null, "writes_state": true, "takes_lock": true, "is_clean": true, "locks_at_once": true, "who": "u@h",
        "machine": {"host": "h 0", "boot": "b", "namespace": "n"}, "shim": {"pid": 9, "started": 1}, "terraform": null}"#;
    store(format!("journal/v1/{key}/runs.jsonl"), run.replace('\n', "").as_bytes());
    let project_file = sandbox.write(".tfshim.toml", "backups.keep_last = 3");
    let name = tfshim::fs::sha256_hex(project_file.to_str().unwrap().as_bytes());
    let trust = format!(r#"{{"path": "", "sha256": "{}"}}"#, tfshim::fs::sha256_hex(b"backups.keep_last = 3"));
    store(format!("trust/v1/{name}.json"), trust.as_bytes());

    assert_eq!(sandbox.snapshot("previous"), STATE);
    sandbox.tfshim("backup list").run().ok().prints("before apply");
    assert_eq!(sandbox.tfshim("log --json").run().ok().json()[0]["added"][0], "a.b");
    assert_eq!(sandbox.tfshim("config --json").run().ok().json()["settings"]["backups.keep_last"]["value"], 3);
}

#[test]
fn format_1_providers_are_served_without_a_download() {
    let (sandbox, registry) = (Sandbox::new(TF_1_15), Registry::start(&[("null", "3.2.4")]));
    registry.serve(&sandbox, "");
    sandbox.write("main.tf", nulls(&["a"]));
    sandbox.bare("init").run().ok();
    let lock = sandbox.read(".terraform.lock.hcl");
    let hashes: Vec<&str> = lock.split('"').filter(|text| text.starts_with("h1:") || text.starts_with("zh:")).collect();

    let origin = tfshim::fs::sha256_hex(format!("{}/v1/providers/", registry.url()).as_bytes());
    let package = format!("hashicorp/null/3.2.4/{}", own_platform());
    let slot = format!("providers/v1/slots/terraform/registry.terraform.io+{}/{package}", &origin[..16]);
    let slot = sandbox.data().join(slot);
    let record = json!({ "hashes": hashes });
    let digest = tfshim::fs::sha256_hex(record.to_string().as_bytes());
    sandbox.write(slot.join("record.json"), json!({ "record": record, "digest": digest }).to_string());
    let installed = sandbox.project.join(".terraform/providers/registry.terraform.io").join(package);
    let stamp = |path: PathBuf| {
        let (name, file) = (tfshim::fs::file_name(&path), path.metadata().unwrap());
        let modified = [file.mtime(), file.mtime_nsec()];
        json!({ "name": name, "size": file.len(), "modified": modified, "executable": name != "LICENSE.txt" })
    };
    let files: Vec<_> = tfshim::fs::list(&installed).into_iter().map(stamp).collect();
    sandbox.write(slot.join("package/manifest.json"), json!({ "h1": hashes[0], "files": files }).to_string());
    std::fs::rename(installed, slot.join("package/files")).unwrap();
    sandbox.bash("rm -r .terraform .terraform.lock.hcl").run().ok();
    registry.take_downloads();

    sandbox.tf("init").run().ok();
    assert_eq!((sandbox.read(".terraform.lock.hcl"), registry.take_downloads()), (lock.clone(), vec![]));
    assert_eq!(sandbox.tfshim("providers list --json").run().ok().stdout.matches(r#""damaged": false"#).count(), 1);
}

#[test]
fn format_1_versions_and_their_default_open() {
    for (real, flag) in [(TF_1_15, ""), (TOFU, "--tofu")] {
        let sandbox = Sandbox::empty();
        let store = sandbox.data().join(real.name).join("v1");
        sandbox.write(store.join("version"), format!("{}\n", real.version));
        let release = store.join("versions").join(real.version);
        std::fs::create_dir_all(&release).unwrap();
        std::os::unix::fs::symlink(real.path(), release.join(real.name)).unwrap();
        sandbox.named(real.name, "version").run().ok().prints(real.version).silent();
        let which = sandbox.tfshim(&format!("which --json {flag}")).run().ok();
        which.prints(&format!("{}/v1/version\"", real.name));
    }
}
