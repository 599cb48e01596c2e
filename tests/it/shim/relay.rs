//! Where standing between Terraform and its reader could show, the shim is bare Terraform's equal.

use std::io::Read;
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::stalled::StalledReader;
use crate::support::{Run, Sandbox, wait_until};

fn many(count: usize) -> String {
    format!("resource \"terraform_data\" \"r\" {{ count = {count} }}\n")
}

#[test]
fn parallel_runs_share_a_slow_pipe_in_whole_lines() {
    let sandbox = Sandbox::project(TF_1_15, &many(80));
    let script = "for n in 1 2 3; do terraform apply -auto-approve -json -state=$n.tfstate & done; wait";
    let mut child = sandbox.bash(script).stdout(Stdio::piped()).spawn().unwrap();
    // The reader starts once all three have more to write than the pipe holds, and then takes small bites.
    let is_saved = |number: u8| sandbox.exists(format!("{number}.tfstate"));
    let is_locked = |number: u8| sandbox.exists(format!(".{number}.tfstate.lock.info"));
    wait_until("all three have applied", || (1..=3).all(|number| is_saved(number) && !is_locked(number)));
    let (mut pipe, mut bytes, mut bite) = (child.stdout.take().unwrap(), Vec::new(), [0; 700]);
    while let count @ 1.. = pipe.read(&mut bite).unwrap() {
        bytes.extend(&bite[..count]);
    }
    assert!(child.wait().unwrap().success());
    let text = String::from_utf8(bytes).unwrap();
    let torn: Vec<&str> =
        text.lines().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_err()).collect();
    assert_eq!(torn, [""; 0]);
    assert_eq!(text.matches("\"type\":\"apply_complete\"").count(), 240);
}

#[test]
fn sigterm_after_terraform_has_exited_keeps_its_status_and_all_its_output() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let mut reader = StalledReader::new(&sandbox);
    let mut job = sandbox.start(sandbox.bash(&format!("exec terraform {APPLY} {}", StalledReader::REDIRECT)));
    wait_until("Terraform has applied", || sandbox.exists("terraform.tfstate") && job.members().len() == 1);
    job.signal(Signal::SIGTERM);
    let mut shown = String::new();
    wait_until("the shim has ended", || {
        let has_ended = job.child.try_wait().unwrap().is_some();
        shown += &reader.catch_up();
        has_ended
    });
    job.wait().ok();
    assert!(shown.ends_with("Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"), "{shown}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs unshare")]
#[test]
fn where_pid_1_reaps_nothing_a_killed_shim_s_pipe_closes() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let run = format!("sh -c 'echo $$ > pid; exec terraform {APPLY}' 2>&1 | cat; touch closed");
    let killer = "until [ -e started ]; do sleep 0.05; done; kill -9 $(cat pid)";
    let mut container = sandbox.command("unshare");
    container.args(["--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"]);
    container.arg(format!("({run}) & ({killer}) & exec sleep 600"));
    let job = sandbox.start(container);
    wait_until("the pipe has closed", || sandbox.exists("closed"));
    assert!(job.output().contains("Interrupt received"), "{}", job.output());
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid")]
#[test]
fn with_no_terminal_a_provisioner_s_children_can_be_hung_up() {
    let main = r#"resource "null_resource" "a" {
      provisioner "local-exec" { command = "sleep 20 & kill -HUP $!; wait $!; echo ended with $?" }
    }"#;
    let sandbox = Sandbox::project(TF_1_15, main);
    sandbox.start(sandbox.bash(&format!("setsid -w terraform {APPLY}"))).wait().ok().prints("ended with 129");
}

#[test]
fn a_state_can_be_written_to_stdout() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    let script = format!("terraform {APPLY} -state-out=/dev/stdout -backup=- -lock=false > out");
    sandbox.start(sandbox.bash(&script)).wait().ok();
    assert!(sandbox.read("out").contains("\"lineage\""));
}

#[test]
fn a_limit_on_the_size_of_files_ends_nothing() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.bash(&format!("ulimit -f 20; terraform {APPLY}")).run().ok().prints("1 added");
    assert_eq!(sandbox.addresses(), ["null_resource.a"]);
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs unshare")]
#[test]
fn on_a_nearly_full_disk_the_state_gets_the_room() {
    let mut sandbox = Sandbox::project(TF_1_15, &many(20));
    std::fs::create_dir(sandbox.root.join("small")).unwrap();
    sandbox.write("../more.tf", many(120));
    sandbox.set("TFSHIM_HOME", sandbox.root.join("small/tfshim"));
    // The state grows from 12 to 60 kB, and Terraform keeps the old one as its `.backup`.
    let script = "mount -t tmpfs -o size=8m none ../small && cp -a . ../small/project && cd ../small/project || exit
        terraform apply -auto-approve > /dev/null && cp ../../more.tf main.tf || exit
        head -c $(( ($(df -k --output=avail . | tail -1) - 72) * 1024 )) /dev/zero > ../filler
        terraform apply -auto-approve > /dev/null || exit
        rm ../filler; terraform state list | wc -l; tfshim recover";
    let ran = sandbox.command("unshare").args(["--user", "--map-root-user", "--mount", "bash", "-c", script]).run();
    ran.ok().prints("120\nNothing to recover").says("the state needs the room");
}
