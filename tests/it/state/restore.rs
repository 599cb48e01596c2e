use std::os::unix::fs::MetadataExt;

use super::{id, on_http};
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox};

fn serial(state: &str) -> u64 {
    serde_json::from_str::<serde_json::Value>(state).unwrap()["serial"].as_u64().unwrap()
}

fn after_an_accident(sandbox: &Sandbox) {
    sandbox.apply(&nulls(&["a", "b"]));
    sandbox.tf("state rm null_resource.b").run().ok();
}

#[test]
fn restore_shows_asks_moves_the_serial_forward_and_can_be_undone() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    after_an_accident(&sandbox);
    let damaged = sandbox.read("terraform.tfstate");
    let inode = || sandbox.project.join("terraform.tfstate").metadata().unwrap().ino();
    let inode_before = inode();
    sandbox.tfshim("backup restore previous").run().exits(1).prints("+ null_resource.b").says("nothing was restored");
    assert_eq!(sandbox.read("terraform.tfstate"), damaged);

    let mut terminal = Terminal::start(sandbox.tfshim("backup restore previous"));
    terminal.expect("infrastructure is not changed");
    terminal.expect("Type 'yes'");
    terminal.send("yes\n");
    assert!(terminal.wait().success());
    assert_eq!((serial(&sandbox.read("terraform.tfstate")), inode()), (serial(&damaged) + 1, inode_before));
    sandbox.bare("plan -detailed-exitcode").run().ok();

    assert_eq!(sandbox.snapshot("previous"), damaged);
    sandbox.tfshim("backup restore previous --yes --json").run().ok().json();
    assert_eq!(sandbox.addresses(), ["null_resource.a"]);
}

#[test]
fn remote_restore_works_on_every_version() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_15, TOFU] {
        let (sandbox, http) = on_http(real, &nulls(&["a"]));
        after_an_accident(&sandbox);
        let before = serial(&http.state());
        sandbox.tfshim("backup restore previous --yes").run().ok();
        assert!(serial(&http.state()) > before && !http.is_locked());
        sandbox.bare("plan -detailed-exitcode").run().ok();
    }
}

#[test]
fn another_lineage_needs_force() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    let old = id(&sandbox.snapshots()[0]).to_owned();
    http.held().state.clear();
    sandbox.apply(&nulls(&["b"]));
    sandbox.tfshim(&format!("backup restore {old} --yes")).run().exits(1).says("different states");
    assert_eq!(sandbox.addresses(), ["null_resource.b"]);
    sandbox.tfshim(&format!("backup restore {old} --yes --force")).run().ok();
    assert_eq!(sandbox.addresses(), ["null_resource.a"]);
}

#[test]
fn a_held_lock_is_refused() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    after_an_accident(&sandbox);
    http.lock_as("teammate@desk");
    sandbox.tfshim("backup restore previous --yes").run().exits(1).says("held by teammate@desk");

    // Also when it is taken while the question stands.
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    after_an_accident(&sandbox);
    let mut terminal = Terminal::start(sandbox.tfshim("backup restore previous"));
    terminal.expect("Type 'yes'");
    sandbox.write("main.tf", SLOW);
    let _job = sandbox.start_slow(sandbox.bare(APPLY));
    terminal.send("yes\n");
    terminal.expect("is locked, so nothing was restored");
}

#[test]
fn a_racing_writer_is_never_overwritten() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    after_an_accident(&sandbox);
    let state = http.state();
    let theirs =
        tfshim::terraform::state::with_serial(state.replace("\"a\"", "\"theirs\"").as_bytes(), serial(&state) + 1)
            .unwrap();
    http.held().racer = Some(("state-push", theirs.clone()));
    sandbox.tfshim("backup restore previous --yes").run().exits(1).says("changed meanwhile");
    assert_eq!(http.held().state, theirs);

    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    after_an_accident(&sandbox);
    let mut terminal = Terminal::start(sandbox.tfshim("backup restore previous"));
    terminal.expect("Type 'yes'");
    sandbox.bare("state mv null_resource.a null_resource.theirs").run().ok();
    terminal.send("yes\n");
    terminal.expect("changed meanwhile");
    assert_eq!(sandbox.addresses(), ["null_resource.theirs"]);
}

#[test]
fn an_empty_corrupt_or_missing_file_is_repaired_without_a_binary() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    for damage in [": > terraform.tfstate", "echo 'my edit' >> terraform.tfstate", "rm terraform.tfstate"] {
        let last = serial(&sandbox.read("terraform.tfstate"));
        sandbox.bash(damage).run().ok();
        sandbox.tfshim("backup restore latest --yes").run().ok();
        assert_eq!(
            (sandbox.addresses(), serial(&sandbox.read("terraform.tfstate"))),
            (vec!["null_resource.a".into()], last + 1)
        );
    }
    sandbox.bash("cat terraform.tfstate.damaged-*").run().ok().prints("my edit");
}

#[test]
fn previous_survives_a_lost_state() {
    let (remote, http) = on_http(TF_1_15, &nulls(&["a"]));
    for sandbox in [Sandbox::project(TF_1_15, &nulls(&["a"])), remote] {
        sandbox.apply(&nulls(&["a"]));
        sandbox.apply(&nulls(&["a", "lost"]));
        http.held().state.clear();
        sandbox.bash("rm -f terraform.tfstate").run().ok();
        sandbox.apply(&nulls(&["again", "and_again"]));

        sandbox.tfshim("backup show previous").run().ok().prints("\"lost\"").says("lost or replaced");
        sandbox.tfshim("backup restore previous --yes").run().exits(1).says("add --force");
        let restored = sandbox.tfshim("backup restore previous --yes --force").run().ok();
        assert_eq!(sandbox.addresses(), ["null_resource.a", "null_resource.lost"]);
        sandbox.tfshim("backup show previous").run().ok().prints("and_again");
        let undo = restored.stdout.split_once("To undo this, run: ").unwrap().1.trim();
        sandbox.bash(&format!("{undo} --yes")).run().ok();
        assert_eq!(sandbox.addresses(), ["null_resource.again", "null_resource.and_again"]);
    }
}
