//! Snapshots of local state, and the commands that read them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::id;
use crate::support::backends::declare;
use crate::support::parts::{self, TF_1_5, TF_1_15};
use crate::support::project::{APPLY, nulls};
use crate::support::{Run, Sandbox};

#[test]
fn every_writing_command_is_backed_up_byte_for_byte() {
    let sandbox = Sandbox::project(TF_1_15, &(nulls(&["a", "b"]) + "resource \"random_id\" \"r\" { byte_length = 2 }"));
    sandbox.bare(APPLY).run().ok();
    sandbox.write("pushed", sandbox.read("terraform.tfstate"));
    for line in [
        "taint null_resource.a",
        "untaint null_resource.a",
        "state mv null_resource.b null_resource.c",
        "state rm random_id.r",
        "import random_id.r AAA",
        "state replace-provider -auto-approve hashicorp/null example/null",
        "state push -force pushed",
        "destroy -auto-approve",
    ] {
        let before = sandbox.read("terraform.tfstate");
        sandbox.tf(line).run().ok().silent();
        assert_eq!(sandbox.snapshot("previous"), before, "{line}");
        assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"), "{line}");
    }
    let snapshots = sandbox.snapshots();
    assert_eq!((&snapshots[0]["command"], &snapshots[0]["resources"]), (&json!("destroy"), &json!(0)));
    assert!(
        snapshots[0]["serial"].is_u64() && snapshots[0]["lineage"].is_string() && snapshots[0]["created"].is_string()
    );

    let previous = sandbox.snapshot("previous");
    sandbox.tf("destroy -auto-approve").run().ok();
    assert_eq!((sandbox.snapshots().len(), sandbox.snapshot("previous")), (snapshots.len(), previous));
}

#[test]
fn state_is_found_wherever_terraform_keeps_it() {
    let mut sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let newest = |sandbox: &Sandbox, path: &str| {
        let snapshot = &sandbox.tfshim("backup list --all --json").run().json()[0];
        assert_eq!(snapshot["state"], sandbox.project.join(path).to_str().unwrap());
        assert_eq!(sandbox.snapshot(id(snapshot)), sandbox.read(path));
    };
    sandbox.tf("apply -auto-approve -state=a.tfstate").run().ok();
    newest(&sandbox, "a.tfstate");
    sandbox.tf("apply -auto-approve -state=a.tfstate -state-out=b.tfstate -replace=null_resource.a").run().ok();
    newest(&sandbox, "b.tfstate");
    sandbox.tf("workspace new dev").run().ok();
    sandbox.tf(APPLY).run().ok();
    newest(&sandbox, "terraform.tfstate.d/dev/terraform.tfstate");

    std::fs::remove_dir_all(sandbox.project.join("terraform.tfstate.d")).unwrap();
    sandbox.set("TF_DATA_DIR", "data");
    declare(&sandbox, "local", "path = \"kept/main.json\"\nworkspace_dir = \"spaces\"");
    sandbox.bare("init").run().ok();
    sandbox.tf(APPLY).run().ok();
    newest(&sandbox, "kept/main.json");
    sandbox.set("TF_WORKSPACE", "qa");
    sandbox.tf(APPLY).run().ok();
    newest(&sandbox, "spaces/qa/terraform.tfstate");
    assert_eq!(sandbox.snapshots().len(), 1);
}

#[test]
fn a_deleted_workspace_and_a_moved_project_can_be_brought_back() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    for line in ["workspace new dev", APPLY, "workspace select default"] {
        sandbox.bare(line).run().ok();
    }
    sandbox.tf("workspace delete -force dev").run().ok().silent();
    sandbox.bash("cp -a . ../moved; rm -r ./* .terraform").run().ok();
    let all = sandbox.tfshim("backup list --all --json").run().json();
    assert_eq!((&all[0]["workspace"], &all[0]["command"]), (&json!("dev"), &json!("workspace delete")));
    sandbox.tfshim("backup list --all").run().ok().prints("terraform.tfstate.d/dev").prints(id(&all[0]));
    let restore = format!("-C ../moved backup restore --yes {}", id(&all[0]));
    sandbox.tfshim(&restore).run().exits(1).says("add --force");
    sandbox.tfshim(&format!("{restore} --force")).run().ok();
    sandbox.bare("-chdir=../moved plan -detailed-exitcode").run().ok();
}

#[test]
fn a_snapshot_is_private_stored_once_and_opens_with_age_and_zstd_alone() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.tfshim("backup create").run().exits(1).says("does not exist yet");
    sandbox.apply(&nulls(&["a"]));
    let first = sandbox.read("terraform.tfstate");
    sandbox.apply(&nulls(&["a", "b"]));
    sandbox.write("terraform.tfstate", &first);
    let created = sandbox.tfshim("backup create --json").run().ok().json();
    let snapshots = sandbox.snapshots();
    assert_eq!((snapshots.len(), &snapshots[2]["file"]), (3, &created["file"]));
    assert_eq!(created["sha256"], tfshim::fs::sha256_hex(first.as_bytes()));
    sandbox.write("key.txt", sandbox.tfshim("backup key").run().ok().stdout);
    let file = "unpacked.zst";
    let stored = created["file"].as_str().unwrap();
    sandbox.command(parts::tool("age")).args(["-d", "-i", "key.txt", "-o", file, stored]).run().ok();
    assert_eq!(sandbox.command(parts::tool("zstd")).args(["-dc", file]).run().ok().stdout, first);
    sandbox.command(parts::tool("zstd")).args(["-l", file]).run().ok().prints("XXH64");
    for path in sandbox.stored_files() {
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700), "{}", path.display());
    }
}

#[test]
fn an_empty_or_torn_state_or_a_stub_is_never_kept() {
    let sandbox = Sandbox::project(TF_1_15, "");
    for content in
        ["", r#"{"version": 4, "lineage": "x", "resources": [{"#, r#"{"version": 4, "serial": 1, "lineage": ""}"#]
    {
        sandbox.write("terraform.tfstate", content);
        sandbox.tf("taint a.b").run().exits(1);
        sandbox.tfshim("backup create").run().exits(1).says("nothing to back up");
    }
    assert!(sandbox.snapshots().is_empty());
}

#[test]
fn damage_to_one_snapshot_hides_no_other() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    for names in [&["a"][..], &["a", "b"], &["a", "b", "c"], &["a", "b", "c", "d"]] {
        sandbox.apply(&nulls(names));
    }
    let snapshots = sandbox.snapshots();
    let object = |at: usize| std::path::PathBuf::from(snapshots[at]["file"].as_str().unwrap());
    let description =
        |at: usize| object(at).parent().unwrap().with_file_name(format!("snapshots/{}.json", id(&snapshots[at])));
    std::fs::write(description(1), "{").unwrap();
    std::fs::remove_file(description(2)).unwrap();
    std::fs::copy(object(0), object(3)).unwrap();

    let listed = sandbox.snapshots();
    assert_eq!(listed.iter().map(|snapshot| snapshot["resources"].clone()).collect::<Vec<_>>(), [4, 3, 2, 1]);
    assert!(sandbox.snapshot(id(&listed[1])).contains("\"c\"") && sandbox.snapshot(id(&listed[2])).contains("\"b\""));
    let ran = sandbox.tfshim(&format!("backup show {}", id(&listed[3]))).run().exits(1).says("is damaged");
    assert_eq!(ran.stdout, "");
    sandbox.tfshim(&format!("backup restore --yes {}", id(&listed[3]))).run().exits(1).says("is damaged");
}

#[test]
fn retention_needs_both_limits_passed_and_spares_the_last_two() {
    let mut sandbox = Sandbox::project(TF_1_15, "");
    let add = |sandbox: &Sandbox, serial: u32| {
        sandbox.write("terraform.tfstate", format!(r#"{{"version": 4, "serial": {serial}, "lineage": "x"}}"#));
        sandbox.tfshim("backup create").run().ok();
    };
    let serials =
        |sandbox: &Sandbox| sandbox.snapshots().iter().map(|snapshot| snapshot["serial"].clone()).collect::<Vec<_>>();
    sandbox.set("TFSHIM_BACKUPS_KEEP_LAST", "4");
    (1..=6).for_each(|serial| add(&sandbox, serial));
    assert_eq!(serials(&sandbox), [6, 5, 4, 3, 2, 1]);
    sandbox.set("TFSHIM_BACKUPS_KEEP_DAYS", "0");
    sandbox.tfshim("backup prune").run().ok().prints("Removed 2 snapshots");
    add(&sandbox, 7);
    assert_eq!(serials(&sandbox), [7, 6, 5, 4]);
    sandbox.set("TFSHIM_BACKUPS_MAX_SIZE", "1");
    sandbox.tfshim("backup prune").run().ok();
    assert_eq!(serials(&sandbox), [7, 6]);
    let objects = |sandbox: &Sandbox| {
        sandbox.stored_files().iter().filter(|path| path.to_str().unwrap().ends_with(".zst.age")).count()
    };
    assert_eq!(objects(&sandbox), 2);

    sandbox.tfshim("backup purge").run().exits(1).says("nothing was deleted");
    sandbox.tfshim("backup purge --yes").run().ok().prints("Removed 2 snapshots");
    assert_eq!((sandbox.snapshots().len(), objects(&sandbox)), (0, 0));
}

#[test]
fn diff_names_attributes_and_shows_values_only_on_request_and_never_sensitive_ones() {
    // 1.5.7 does not mark in the state what the provider's schema calls sensitive.
    for real in [TF_1_5, TF_1_15] {
        let main = |n: u32, last: &str| {
            format!(
                r#"variable "secret" {{
                  default   = "hunter{n}-secret"
                  sensitive = true
                }}
                resource "terraform_data" "open" {{ input = "public-{n}" }}
                resource "terraform_data" "marked" {{ input = var.secret }}
                resource "random_password" "p" {{ length = 2{n} }}
                output "o" {{
                  value     = "output-{n}-secret"
                  sensitive = true
                }}
                {}"#,
                nulls(&[last])
            )
        };
        let sandbox = Sandbox::project(real, &main(1, "old"));
        sandbox.apply(&main(1, "old"));
        sandbox.apply(&main(2, "new"));
        let state: serde_json::Value = serde_json::from_str(&sandbox.read("terraform.tfstate")).unwrap();
        let password = state["resources"].as_array().unwrap().iter().find(|resource| resource["name"] == "p").unwrap();
        let password = password["instances"][0]["attributes"]["result"].as_str().unwrap();

        let names = sandbox.tfshim("backup diff previous").run().ok().never("public-").never("-secret");
        names.prints("+ null_resource.new\n- null_resource.old\n").prints("~ terraform_data.open: input, output");
        for json in ["", "--json"] {
            let values = sandbox.tfshim(&format!("backup diff previous latest --values {json}")).run().ok();
            values
                .prints("public-1")
                .prints("public-2")
                .prints("result")
                .never("-secret")
                .never(password)
                .never("$2a$");
        }
    }
}

#[test]
fn the_log_has_each_run() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let git = "git init -q . && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x && git pack-refs --all && git rev-parse HEAD";
    let commit = sandbox.bash(git).run().ok().stdout;
    sandbox.apply(&nulls(&["a"]));
    sandbox.apply(&nulls(&["b"]));
    sandbox.tf("taint null_resource.none").run().exits(1);
    let log = sandbox.tfshim("log --json").run().ok().json();
    assert_eq!((&log[0]["command"], &log[0]["exit_code"]), (&json!("taint"), &json!(1)));
    assert_eq!((&log[1]["added"], &log[1]["removed"]), (&json!(["null_resource.b"]), &json!(["null_resource.a"])));
    assert_eq!((&log[1]["version"], &log[1]["git_commit"]), (&json!("1.15.5"), &json!(commit.trim())));
    assert_eq!(log[1]["providers"]["registry.terraform.io/hashicorp/null"], "3.2.4");
    assert_eq!(log[1]["before"], log[2]["after"]);
    assert_eq!(sandbox.tfshim("log -n 2").run().ok().prints(&commit[..8]).stdout.lines().count(), 3);
}

#[test]
fn a_failed_backup_stops_the_run_only_when_required() {
    let mut sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    sandbox.write(sandbox.data().join("backups"), "in the way");
    sandbox.apply(&nulls(&["a", "b"])).says("warning: no backup of");
    sandbox.set("TFSHIM_BACKUPS_REQUIRED", "true");
    sandbox.tf("destroy -auto-approve").run().exits(1).says("backups.required is set");
    sandbox.tf("plan").run().ok();
    assert_eq!(sandbox.addresses().len(), 2);
}

#[test]
fn old_formats_and_states_without_a_lineage_are_backed_up_counted_and_restored() {
    let modules = r#""modules": [
        {"path": ["root"], "resources": {
            "null_resource.a": {"type": "null_resource", "primary": {"id": "1"}},
            "null_resource.b.0": {"type": "null_resource", "primary": {"id": "2"}}}},
        {"path": ["root", "m"], "resources": {"null_resource.a": {"type": "null_resource", "primary": {"id": "3"}}}}]"#;
    let resource = |name: &str| {
        json!({"mode": "managed", "type": "null_resource", "name": name, "instances": [{"attributes": {"id": name}}],
               "provider": "provider[\"registry.terraform.io/hashicorp/null\"]"})
    };
    for state in [
        format!(r#"{{"version": 1, {modules}}}"#),
        format!(r#"{{"version": 3, "serial": 3, "lineage": "l", {modules}}}"#),
        json!({"version": 4, "serial": 3, "lineage": "", "resources": (["a", "b", "c"].map(resource))}).to_string(),
    ] {
        let mut sandbox = Sandbox::new(TF_1_15);
        sandbox.set("TFSHIM_BACKUPS_REQUIRED", "true");
        sandbox.write("terraform.tfstate", &state);
        let addresses = sandbox.addresses();
        sandbox.tf("state rm null_resource.a").run().ok();
        assert_eq!(sandbox.snapshot("previous"), state);
        assert_eq!(
            sandbox.snapshots().iter().map(|snapshot| snapshot["resources"].clone()).collect::<Vec<_>>(),
            [2, 3]
        );
        let log = sandbox.tfshim("log --json").run().ok().json();
        assert_eq!((&log[0]["added"], &log[0]["removed"]), (&json!([]), &json!(["null_resource.a"])));
        sandbox.tfshim("backup restore previous --yes").run().ok();
        assert_eq!(sandbox.addresses(), addresses);
    }
}

#[test]
fn a_state_in_another_encoding_is_named_with_a_command_that_converts_it() {
    let sandbox = Sandbox::new(TF_1_15);
    sandbox.write("main.tf", "resource \"terraform_data\" \"a\" { input = \"é\" }");
    sandbox.bare(APPLY).run().ok();
    let state = sandbox.read("terraform.tfstate");
    let marked = format!("\u{feff}{state}");
    for (bytes, name) in [
        (marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(), "UTF-16LE"),
        (marked.encode_utf16().flat_map(u16::to_be_bytes).collect(), "UTF-16BE"),
        (marked.clone().into(), "byte order mark"),
    ] {
        sandbox.write("terraform.tfstate", bytes);
        sandbox.tf(APPLY).run().exits(1).says("no backup of").says(name);
        let said = sandbox.tfshim("backup create").run().exits(1).says(name).stderr;
        sandbox.bash(said.split_once("convert it with: ").unwrap().1).run().ok();
        assert_eq!(sandbox.read("terraform.tfstate"), state);
    }
}

#[test]
fn snapshots_from_a_clock_ten_years_ahead_misdate_no_later_one() {
    let sandbox = Sandbox::new(TF_1_15);
    let add = |serial: u32| {
        sandbox.write("terraform.tfstate", format!(r#"{{"version": 4, "serial": {serial}, "lineage": "x"}}"#));
        sandbox.tfshim("backup create --json").run().ok().json()
    };
    let taken = [1, 2, 3].map(add);
    let history = std::path::Path::new(taken[0]["file"].as_str().unwrap()).ancestors().nth(2).unwrap();
    let year: u32 = id(&taken[0])[..4].parse().unwrap();
    // Twelve, so that a leap day stays one.
    let ahead = |text: &str| format!("{}{}", year + 12, &text[4..]);
    for snapshot in &taken[1..] {
        let mut moved = snapshot.clone();
        (moved["id"], moved["created"]) =
            (ahead(id(snapshot)).into(), ahead(snapshot["created"].as_str().unwrap()).into());
        std::fs::remove_file(history.join(format!("snapshots/{}.json", id(snapshot)))).unwrap();
        sandbox.write(history.join(format!("snapshots/{}.json", id(&moved))), moved.to_string());
    }
    let previous = tfshim::ledger::SnapshotId::parse(&ahead(id(&taken[1])));
    let journal = sandbox.ledger().journal(&tfshim::ledger::StateId::of_dir(history), None);
    journal.note(tfshim::ledger::Note::Wrote(tfshim::ledger::StateWrite { previous, result: None }));

    add(4);
    let listed = sandbox.snapshots();
    assert_eq!(listed.iter().map(|snapshot| snapshot["serial"].clone()).collect::<Vec<_>>(), [4, 3, 2, 1]);
    let next_year = (year + 2).to_string();
    assert!(listed.iter().all(|it| id(it) < &*next_year && it["created"].as_str() < Some(&next_year)), "{listed:#?}");
    assert!(sandbox.snapshot("previous").contains(r#""serial": 2"#));
    assert_eq!(listed[1]["first_dated"], ahead(taken[2]["created"].as_str().unwrap()));
}

#[test]
fn a_snapshot_that_a_slow_clock_made_old_is_not_pruned() {
    let sandbox = Sandbox::new(TF_1_15);
    let taken = [1, 2, 3, 4].map(|serial| {
        sandbox.write("terraform.tfstate", format!(r#"{{"version": 4, "serial": {serial}, "lineage": "x"}}"#));
        sandbox.tfshim("backup create --json").run().ok().json()
    });
    let history = std::path::Path::new(taken[0]["file"].as_str().unwrap()).ancestors().nth(2).unwrap();
    let long_ago = |text: &str| format!("2020{}", &text[4..]);
    // The first is really old. The second is as a run under a clock of 2020 leaves it.
    for (snapshot, first_dated) in [(&taken[0], json!(null)), (&taken[1], taken[1]["created"].clone())] {
        let mut moved = snapshot.clone();
        moved["id"] = long_ago(id(snapshot)).into();
        moved["created"] = long_ago(snapshot["created"].as_str().unwrap()).into();
        moved["first_dated"] = first_dated;
        std::fs::remove_file(history.join(format!("snapshots/{}.json", id(snapshot)))).unwrap();
        sandbox.write(history.join(format!("snapshots/{}.json", id(&moved))), moved.to_string());
    }
    sandbox.tfshim("backup prune").env("TFSHIM_BACKUPS_KEEP_LAST", "2").run().ok();
    assert_eq!(sandbox.snapshots().iter().map(|snapshot| snapshot["serial"].clone()).collect::<Vec<_>>(), [4, 3, 2]);
}

#[test]
fn a_state_past_the_limit_is_refused_by_its_size_alone() {
    let sandbox = Sandbox::new(TF_1_15);
    let file = sandbox.write("terraform.tfstate", r#"{"version": 4, "serial": 1, "lineage": "x"}"#);
    let mut snapshot = sandbox.tfshim("backup create --json").run().ok().json();
    std::fs::File::options().write(true).open(&file).unwrap().set_len(2 << 30).unwrap();
    for line in ["backup diff latest", "backup restore latest --yes"] {
        sandbox.tfshim(line).run().exits(1).says("terraform.tfstate is past 1.0");
    }
    std::fs::remove_file(file).unwrap();
    snapshot["size"] = (2u64 << 30).into();
    let history = std::path::Path::new(snapshot["file"].as_str().unwrap()).ancestors().nth(2).unwrap();
    sandbox.write(history.join(format!("snapshots/{}.json", id(&snapshot))), snapshot.to_string());
    sandbox.tfshim("backup restore latest --yes").run().exits(1).says("is past 1.0").says("backup show");
}
