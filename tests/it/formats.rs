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
    sandbox.write("backend.tf", format!("terraform {{\n  backend \"{kind}\" {{}}\n}}"));
    sandbox
        .write(".terraform/terraform.tfstate", format!(r#"{{"backend": {{"type": "{kind}", "config": {settings}}}}}"#));
    let env = tfshim::env::Env::new(
        &sandbox.project,
        &[("TF_WORKSPACE", workspace), ("HOME", sandbox.home.to_str().unwrap())],
    );
    let ctx = tfshim::context::Context::load(env, None);
    let backend = tfshim::project::Backend::recorded(&ctx).unwrap();
    tfshim::importer::format_1_id(&ctx, &tfshim::project::StateRef::new(&ctx, backend.as_ref(), workspace)).to_string()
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

/// Files a snapshot, and the apply that ended with it, as 0.1.0 did. Returns the snapshot's ID.
fn store_released_run(sandbox: &Sandbox, key: &str, second: u32, state: &str, before: Option<&str>) -> String {
    let store = |path: String, bytes: &[u8]| sandbox.write(sandbox.data().join(path), bytes);
    let (sha256, parsed) = (tfshim::fs::sha256_hex(state.as_bytes()), state.parse::<serde_json::Value>().unwrap());
    let (id, time) =
        (format!("20261225T1200{second:02}000-{}", &sha256[..8]), format!("2026-12-25T12:00:{second:02}Z"));
    store(format!("backups/v1/{key}/objects/{sha256}.tfstate.zst"), &zstd::encode_all(state.as_bytes(), 3).unwrap());
    let description = json!({ "id": id, "created": time, "command": "apply", "phase": "after", "sha256": sha256,
        "serial": parsed["serial"], "lineage": parsed["lineage"], "state": "http:h", "dir": sandbox.project });
    store(format!("backups/v1/{key}/snapshots/{id}.json"), description.to_string().as_bytes());
    store(format!("backups/v1/{key}/previous.json"), json!(before).to_string().as_bytes());
    let run = json!({ "id": format!("20261225T1200{second:02}000000-9"), "started": time, "finished": time,
        "command": "apply", "exit_code": 0, "before": before, "after": id, "writes_state": true, "is_clean": true });
    let log = format!("journal/v1/{key}/runs.jsonl");
    let earlier = std::fs::read_to_string(sandbox.data().join(&log)).unwrap_or_default();
    store(log, format!("{earlier}{run}\n").as_bytes());
    id
}

fn state_with(lineage: &str, serial: u32) -> String {
    let output = json!({ "name": { "type": "string", "value": format!("{lineage}-{serial}") } });
    json!({ "version": 4, "terraform_version": "1.9.8", "serial": serial, "lineage": lineage, "outputs": output })
        .to_string()
}

fn counts(sandbox: &Sandbox) -> [usize; 3] {
    ["backup list", "log", "backup list --all"]
        .map(|line| sandbox.tfshim(&format!("{line} --json")).run().ok().json().as_array().unwrap().len())
}

#[test]
fn format_1_histories_that_split_one_state_are_joined() {
    let sandbox = Sandbox::empty();
    let mut last = None;
    for (serial, prefix) in [(1, "p"), (2, "p/"), (3, "p")] {
        let key = key_of(&sandbox, "gcs", &format!(r#"{{"bucket": "b", "prefix": "{prefix}"}}"#), "default");
        // The third is written after the first was carried over, as by an old release that is still in use.
        last = Some(store_released_run(&sandbox, &key, serial, &state_with("l", serial), last.as_deref()));
        assert_eq!(counts(&sandbox), [serial as usize; 3]);
    }
    assert_eq!((sandbox.snapshot("previous"), sandbox.snapshot("latest")), (state_with("l", 2), state_with("l", 3)));
    sandbox.tfshim("backup purge --yes").run().ok();
    assert!(sandbox.stored_files().iter().all(|file| !file.to_str().unwrap().contains(".zst")));
    assert_eq!(counts(&sandbox), [0, 3, 0]);
}

#[test]
fn a_format_1_history_that_mixes_two_states_opens_whole_for_each() {
    let sandbox = Sandbox::new(TF_1_15);
    let http = crate::support::backends::Http::start(&sandbox);
    let address = |name: &str| format!("{}/state?state_key={name}", http.server.url());
    let key = key_of(&sandbox, "http", &json!({ "address": address("dev") }).to_string(), "default");
    for (second, lineage) in [(0, "dev"), (10, "prod")] {
        let first = store_released_run(&sandbox, &key, second, &state_with(lineage, 1), None);
        store_released_run(&sandbox, &key, second + 1, &state_with(lineage, 2), Some(&first));
    }
    tfshim::fs::remove(&sandbox.project.join(".terraform")).unwrap();
    for name in ["dev", "prod", "new"] {
        crate::support::backends::declare(&sandbox, "http", &format!("address = \"{}\"", address(name)));
        http.held().state = if name == "new" { Vec::new() } else { state_with(name, 2).into_bytes() };
        sandbox.bare("init -reconfigure").run().ok();
        assert_eq!(counts(&sandbox)[..2], [4, 4]);
        if name == "new" {
            sandbox.tfshim("backup restore latest --yes").run().exits(1).says("add --force");
        } else {
            assert_eq!(sandbox.snapshot("latest"), state_with(name, 2));
            sandbox.tfshim("backup restore previous --yes").run().ok();
            assert!(http.state().contains(&format!("{name}-1")));
        }
    }
}

#[test]
fn format_1_s_record_of_a_crash_is_carried_over_even_if_that_was_itself_killed() {
    let sandbox = Sandbox::empty();
    let key = key_of(&sandbox, "gcs", r#"{"bucket": "b"}"#, "default");
    let id = store_released_run(&sandbox, &key, 0, STATE, None);
    let run = json!({ "id": "20261225T130000000000-9", "started": "2026-12-25T13:00:00Z", "command": "destroy",
        "before": id, "writes_state": true });
    sandbox.write(sandbox.data().join(format!("journal/v1/{key}/open/20261225T130000000000-9.json")), run.to_string());
    // As a kill leaves it after the first rename.
    let find = sandbox.data().join(format!("released/v1/{key}/000000"));
    std::fs::create_dir_all(&find).unwrap();
    std::fs::rename(sandbox.data().join("backups/v1").join(&key), find.join("backups")).unwrap();

    assert_eq!(counts(&sandbox), [1, 2, 1]);
    assert_eq!(sandbox.tfshim("log --json").run().ok().json()[0]["command"], "destroy");
    assert_eq!(sandbox.snapshot("latest"), STATE);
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
