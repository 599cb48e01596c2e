//! The record keeps up whatever the reader does, and says so when it cannot know.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::on_http;
use crate::support::parts::{self, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::stalled::StalledReader;
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

const FILES: usize = 80;

/// Many files, and then a resource that waits.
fn files_then_slow() -> String {
    let files =
        "resource \"local_file\" \"f\" {\n count = COUNT\n filename = \"made/${count.index}\"\n content = \"x\"\n}\n";
    files.replace("COUNT", &FILES.to_string()) + &SLOW.replace("[null_resource.first]", "[local_file.f]")
}

#[track_caller]
fn list(sandbox: &Sandbox) -> Value {
    let mut list = Value::Null;
    wait_until("the record is complete", || {
        list = sandbox.tfshim("recover --json").run().exits(3).json();
        list["unknown"][0]["cause"] != "still_stopping"
    });
    list
}

#[track_caller]
fn assert_lists_every_file(sandbox: &Sandbox) {
    let list = list(sandbox);
    let created = list["created"].as_array().unwrap().iter().map(|item| item["address"].as_str().unwrap());
    let files: BTreeSet<&str> = created.filter(|address| address.starts_with("local_file.f[")).collect();
    assert!(files.len() == FILES && list["unknown"].is_null(), "{list}");
}

#[track_caller]
fn assert_unknown_until_dismissed(sandbox: &Sandbox, cause: &str) {
    assert_eq!(list(sandbox)["unknown"][0]["cause"], cause);
    sandbox.tf("plan -lock=false").run().ok();
    sandbox.tfshim("recover").run().exits(3).prints("cannot be known").never("Nothing to recover");
    sandbox.tfshim("recover --forget").run().ok();
    sandbox.tfshim("recover").run().ok().prints("Nothing to recover");
}

#[test]
fn the_record_keeps_up_with_a_stalled_pager() {
    let (sandbox, _http) = on_http(TF_1_15, &files_then_slow());
    let _pager = StalledReader::new(&sandbox);
    sandbox.start_slow(sandbox.bash(&format!("exec terraform {APPLY} {}", StalledReader::REDIRECT))).kill();
    assert_lists_every_file(&sandbox);
}

#[test]
fn the_record_keeps_up_after_ctrl_s() {
    let (sandbox, _http) = on_http(TF_1_15, &files_then_slow());
    let mut terminal = Terminal::start(sandbox.bash(&format!("read -r; exec terraform {APPLY}")));
    terminal.send("\x13\n");
    wait_until("the slow resource is being created", || sandbox.exists("started"));
    drop(terminal);
    assert_lists_every_file(&sandbox);
}

#[test]
fn what_terraform_says_after_the_shim_has_died_is_recorded() {
    let (sandbox, http) = on_http(TF_1_15, &files_then_slow());
    let _pager = StalledReader::new(&sandbox);
    let job = sandbox.start_slow(sandbox.bash(&format!("exec terraform {APPLY} {}", StalledReader::REDIRECT)));
    http.held().refuses_writes = true;
    job.signal(Signal::SIGKILL);
    wait_until("Terraform has ended", || !job.members().iter().any(|(_, line)| line.contains("/real/")));
    // The witness still waits for the pager, which must not keep the run open.
    assert_lists_every_file(&sandbox);
}

#[test]
fn a_killed_apply_that_was_not_recorded_cannot_be_known() {
    for (real, line, watch) in [(TOFU, "apply -auto-approve -concise", "true"), (TF_1_15, APPLY, "false")] {
        let (mut sandbox, http) = on_http(real, &nulls(&["first"]));
        sandbox.set("TFSHIM_OUTPUT_WATCH", watch);
        sandbox.tf(line).run().ok();
        sandbox.tfshim("recover").run().ok();
        sandbox.write("main.tf", SLOW);
        sandbox.start_slow(sandbox.tf(line)).kill();
        sandbox.write("go", "");
        http.held().lock = None;
        assert_unknown_until_dismissed(&sandbox, "not_recorded");
    }
}

#[test]
fn a_damaged_record_cannot_be_known() {
    let (sandbox, _http) = on_http(TF_1_15, SLOW);
    sandbox.crash(APPLY);
    let is_record = |path: &PathBuf| path.to_string_lossy().ends_with(".steps.jsonl");
    let record = sandbox.stored_files().into_iter().find(is_record).unwrap();
    wait_until("the record is sealed", || sandbox.read(&record).contains("crc32"));
    let whole = sandbox.read(&record);
    sandbox.write(&record, &whole[..=whole.find('\n').unwrap()]);
    assert_unknown_until_dismissed(&sandbox, "damaged");
}

#[test]
fn steps_that_do_not_add_up_cannot_be_known() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a", "b"]));
    // As if a later release had other words for a step.
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    let real = TF_1_15.path();
    sandbox.script("../real/terraform", &format!("{} \"$@\" | sed 's/b: Creation complete/b: Made/'", real.display()));
    sandbox.tf(APPLY).run().ok().says("Terraform counted 2 added").says("tfshim read 1 added");
    assert_unknown_until_dismissed(&sandbox, "miscounted");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs strace")]
#[test]
fn the_record_makes_few_syncs_in_an_apply_and_none_in_a_plan() {
    let (sandbox, _http) = on_http(TF_1_15, "resource \"terraform_data\" \"r\" { count = 20 }\n");
    for (line, limit) in [("plan", 0), (APPLY, 3), ("plan", 0)] {
        let trace = format!("-f --seccomp-bpf -y -e trace=fsync,fdatasync -o ../syncs terraform {line}");
        sandbox.command(parts::tool("strace")).args(trace.split(' ')).run().ok();
        let syncs = sandbox.read("../syncs");
        assert!(syncs.contains("exited with 0") && syncs.matches("/records/").count() <= limit, "{line}: {syncs}");
    }
}
