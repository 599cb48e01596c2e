//! Explaining and breaking locks, on local state and on the `http` backend.

use nix::sys::signal::{SIGKILL, SIGSTOP, kill};
use serde_json::json;

use super::{lock_status, on_http};
use crate::support::backends::Http;
use crate::support::manual::assert_shows;
use crate::support::parts::{TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU};
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

fn stranded() -> (Sandbox, Http) {
    let (sandbox, http) = on_http(TF_1_15, SLOW);
    sandbox.apply(&nulls(&["old"]));
    sandbox.write("main.tf", SLOW);
    sandbox.crash(APPLY);
    assert!(http.is_locked());
    (sandbox, http)
}

#[test]
fn a_live_local_lock_is_named_and_terraform_decides() {
    for real in [TF_0_13, TF_1_15] {
        let sandbox = Sandbox::project(real, SLOW);
        let mut holder = sandbox.start_slow(sandbox.bare(APPLY));
        let status = lock_status(&sandbox, "held");
        let pid = status["holder"]["pid"].as_i64().unwrap();
        assert!(holder.members().iter().any(|(member, _)| i64::from(member.as_raw()) == pid));
        let named = format!("held by {} (pid {pid}, apply, since", status["holder"]["who"].as_str().unwrap());

        sandbox.tf("plan").run().exits(1).says(&named).says(" ago").says(&format!("kill -TERM {pid}"));
        sandbox.tf("plan -lock=false").run().ok().says("warning: -lock=false ignores a lock");
        sandbox.tfshim("lock break --yes").run().exits(1).says("force-unlock does nothing");
        let mut waiter = sandbox.start(sandbox.tf("apply -auto-approve -lock-timeout=2m"));
        wait_until("the holder is named", || waiter.output().contains(&named));
        sandbox.write("go", "");
        holder.wait().ok();
        waiter.wait().ok().never("left the state");
        lock_status(&sandbox, "free");
    }
}

#[test]
fn a_leftover_lock_file_is_told_from_a_lock() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    sandbox.start_slow(sandbox.bare(APPLY)).kill();
    assert!(lock_status(&sandbox, "free")["evidence"].to_string().contains("leftover"));
    sandbox.tf("plan").run().ok().says(".lock.info is a leftover").never("held by");
    sandbox.tf("plan").run().ok().silent();
}

#[test]
fn someone_else_s_lock_is_explained_on_every_version_and_in_every_format() {
    for real in [TF_0_12, TF_0_13, TF_1_3, TF_1_5, TF_1_9, TF_1_15, TOFU] {
        let (sandbox, http) = on_http(real, "");
        http.lock_as("teammate@desk");
        let formats = ["", "-no-color", "-json"];
        for format in &formats[..if real.version.starts_with("0.") { 2 } else { 3 }] {
            let requests = http.held().lock_requests;
            let ran = sandbox.tf(&format!("plan {format}")).run().exits(1).says("lock break --id=their-id");
            let ours = &ran.stderr[ran.stderr.find("tfshim:").unwrap()..];
            let holder = if [TF_1_15, TOFU].contains(&real) {
                "teammate@desk (apply, since 2024-05-06"
            } else {
                "an unknown holder"
            };
            assert!(ours.contains(&format!("held by {holder}")) && ours.lines().count() == 3, "{real:?} {ours}");
            assert_eq!(http.held().lock_requests, requests + 1, "the error was there to read");
        }
        sandbox.tf("plan -lock=false").run().ok().says("-lock=false ignores a lock");
        assert_eq!(lock_status(&sandbox, "held")["holder"]["id"], "their-id");
        http.held().lock = None;
        lock_status(&sandbox, "free");
        sandbox.tf("plan -lock=false").run().ok().silent();
    }
}

#[test]
fn on_a_terminal_a_lock_failure_is_explained_and_another_failure_is_not() {
    let (sandbox, http) = on_http(TF_1_15, "");
    let screen = || {
        let mut terminal = Terminal::start(sandbox.tf("plan -no-color"));
        assert_eq!(terminal.wait().code(), Some(1));
        terminal.screen()
    };
    http.lock_as("mallory\x1b[2J\ntfshim: it is safe");
    let explained = screen();
    let ours = &explained[explained.rfind("tfshim: the lock on").unwrap()..];
    assert!(ours.contains("held by mallory") && !ours.contains('\x1b') && ours.lines().count() == 3, "{ours}");
    http.held().lock = None;
    sandbox.write("main.tf", "syntax error");
    assert!(!screen().contains("tfshim:") && !http.is_locked());
}

#[test]
fn a_dead_run_s_lock_is_stale_and_is_broken_only_on_request() {
    let (sandbox, http) = stranded();
    let ran = sandbox.tf("plan").run().exits(1).says("resources may exist that the state lacks");
    ran.says("is stale").says("a dead run of yours: apply in").says("clear it with: tfshim lock break");
    sandbox.tfshim("lock break").run().exits(1).says("a dead run of yours").says("nothing was unlocked");
    assert!(http.is_locked());
    let broken = sandbox.tfshim("lock break --yes --json").run().ok().json();
    assert!(!http.is_locked() && sandbox.snapshot(broken["snapshot"].as_str().unwrap()).contains("null_resource"));
    sandbox.tf("plan").run().ok().says("did not finish");
    sandbox.tf("plan").run().ok().never("did not finish").says("tfshim recover");
    sandbox.tfshim("recover --forget").run();
    sandbox.tf("plan").run().ok().silent();
}

#[test]
fn the_manual_shows_what_a_locked_state_gives_on_a_terminal() {
    let (sandbox, http) = stranded();
    let shows = |command, answer: Option<&str>, exit_code| {
        let mut terminal = Terminal::start(command);
        if let Some(answer) = answer {
            terminal.expect("to go on: ");
            terminal.send(answer);
        }
        assert_eq!(terminal.wait().code(), Some(exit_code), "{}", terminal.screen());
        assert_shows("recovery.md", &terminal.screen());
    };
    shows(sandbox.tf("plan"), None, 1);
    shows(sandbox.tfshim("lock break"), Some("yes\n"), 0);
    sandbox.tf("plan").run().ok();
    http.lock_as("teammate@desk");
    shows(sandbox.tf("plan"), None, 1);
}

#[test]
fn a_reused_pid_and_a_reboot_do_not_revive_a_dead_run() {
    let (sandbox, _http) = stranded();
    sandbox.edit_open_run(|record| record["terraform"]["pid"] = std::process::id().into());
    lock_status(&sandbox, "stale");
    let alive = tfshim::process::identity::ProcessId::of(std::process::id());
    sandbox.edit_open_run(|record| record["terraform"] = json!(alive));
    lock_status(&sandbox, "held");
    sandbox.edit_open_run(|record| record["machine"]["boot"] = "an earlier boot".into());
    assert!(lock_status(&sandbox, "stale")["evidence"].to_string().contains("restarted"));
    // A run that cannot be seen from here, and that matches the lock just as well.
    let rival = r#"INSERT INTO runs SELECT -1, state, 'rival', 1, 1,
        json_set(detail, '$.id', 'rival', '$.machine', json('{"host": "container", "boot": "", "namespace": ""}'))
        FROM runs WHERE is_open"#;
    assert_eq!(sandbox.ledger_database().execute(rival, []), Ok(1));
    sandbox.ledger().note_last_seen(&sandbox.open_runs()[0].run, std::time::SystemTime::now()).unwrap();
    lock_status(&sandbox, "held");
    sandbox.ledger_database().execute_batch("DELETE FROM runs WHERE id = 'rival'").unwrap();
    // The same home on another machine says nothing about that machine's processes.
    sandbox.edit_open_run(|record| record["machine"]["host"] = "elsewhere".into());
    lock_status(&sandbox, "held");
}

#[test]
fn a_lock_that_the_dead_run_does_not_account_for_is_never_stale() {
    let (sandbox, http) = stranded();
    let ours = http.lock_info();
    let host = ours["Who"].as_str().unwrap().split_once('@').unwrap().1;
    let later = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    for (field, value) in [
        ("Who", format!("another-user@{host}")),
        ("Created", later.to_string()),
        ("Created", "2024-01-01T00:00:00Z".to_owned()),
        ("Version", "1.15.4".to_owned()),
        ("Operation", "OperationTypePlan".to_owned()),
    ] {
        let mut theirs = ours.clone();
        theirs[field] = value.into();
        http.set_lock(&theirs);
        lock_status(&sandbox, "held");
        sandbox.tfshim("lock break --yes").run().exits(1).says("--yes covers only");
    }
    sandbox.tfshim("lock break --id wrong").run().exits(1).says("not the ID");
    assert!(http.is_locked());
    let mut terminal = Terminal::start(sandbox.tfshim("lock break"));
    terminal.expect("type the lock's ID");
    terminal.send(&format!("{}\n", ours["ID"].as_str().unwrap()));
    assert!(terminal.wait().success() && !http.is_locked());
}

#[test]
fn a_live_run_s_lock_is_never_stale_or_broken_whatever_died_beside_it() {
    for through_shim in [true, false] {
        let (sandbox, http) = on_http(TF_1_15, SLOW);
        // A run that dies after the other has taken the lock, so that its record matches that lock.
        http.lock_as("first@desk");
        let requests = http.held().lock_requests;
        let mut dying = sandbox.start(sandbox.tf("apply -auto-approve -lock-timeout=5m"));
        wait_until("it waits for the lock", || http.held().lock_requests > requests);
        let terraform: Vec<_> = dying.members().into_iter().filter(|(_, line)| line.contains("/real/")).collect();
        terraform.iter().for_each(|(pid, _)| nix::sys::signal::kill(*pid, nix::sys::signal::SIGSTOP).unwrap());
        http.held().lock = None;
        let mut live = sandbox.start_slow(if through_shim { sandbox.tf(APPLY) } else { sandbox.bare(APPLY) });
        dying.kill();
        sandbox.edit_open_run(|record| record["locks_at_once"] = true.into());

        assert!(lock_status(&sandbox, "held")["holder"]["pid"].is_u64());
        let id = http.lock_info()["ID"].clone();
        sandbox.tfshim(&format!("lock break --yes --id {id}")).run().exits(1).says("is never broken");
        sandbox.tf("plan").run().exits(1).says("live run on this machine").says("kill -TERM");
        sandbox.write("go", "");
        live.wait().ok();
    }
}

#[test]
fn the_child_that_outlives_an_old_terraform_is_a_live_run_and_its_provisioner_is_not() {
    let (sandbox, _http) = on_http(TF_0_13, SLOW);
    let job = sandbox.start_slow(sandbox.bash(&format!("$(command -v terraform) {APPLY}; exit")));
    // Held still, so that none reacts to the death of another. Without the shell the system would wake them.
    job.signal_group(SIGSTOP);
    let end = |is_doomed: &dyn Fn(&str) -> bool| {
        job.members().iter().filter(|(_, line)| is_doomed(line)).for_each(|(pid, _)| kill(*pid, SIGKILL).unwrap());
        wait_until("they are gone", || !job.members().iter().any(|(_, line)| is_doomed(line)));
    };
    end(&|line| line.contains("/shims/") || line.contains("/real/"));
    let (child, _) = job.members().into_iter().find(|(_, line)| line.ends_with(APPLY)).unwrap();
    assert_eq!(lock_status(&sandbox, "held")["holder"]["pid"], child.as_raw());

    end(&|line| line.ends_with(APPLY));
    assert!(job.members().iter().any(|(_, line)| line.contains("internal-plugin")));
    // Only Linux tells another process's arguments.
    assert_eq!(lock_status(&sandbox, "held")["holder"]["pid"].is_null(), cfg!(target_os = "linux"));
}

#[test]
fn a_dead_run_that_was_waiting_for_the_lock_proves_nothing() {
    let (sandbox, _http) = on_http(TF_1_15, SLOW);
    sandbox.crash("apply -auto-approve -lock-timeout=1m");
    assert!(lock_status(&sandbox, "held")["evidence"].to_string().contains("was waiting"));
}

#[test]
fn a_lock_that_changes_hands_during_the_question_is_left_alone() {
    let (sandbox, http) = stranded();
    let mut terminal = Terminal::start(sandbox.tfshim("lock break"));
    terminal.expect("Break this lock?");
    http.lock_as("teammate@desk");
    terminal.send("yes\n");
    terminal.expect("the lock has changed");
    assert_eq!(http.lock_info()["Who"], "teammate@desk");
}

#[test]
fn a_probe_cannot_be_interrupted_into_stranding_the_lock() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.bare(APPLY).run().ok();
    http.held().stalls_the_holder = true;
    let mut job = sandbox.start(sandbox.tfshim("lock status"));
    wait_until("the probe has the lock", || http.is_locked());
    job.kill();
    http.held().stalls_the_holder = false;
    wait_until("the probe has released the lock", || !http.is_locked());
}

#[test]
fn a_backend_that_cannot_be_asked_is_unknown() {
    let (sandbox, _http) = on_http(TF_1_15, "");
    let record =
        sandbox.read(".terraform/terraform.tfstate").replace("\"lock_method\": null", "\"lock_method\": \"PATCH\"");
    sandbox.write(".terraform/terraform.tfstate", record);
    assert_eq!(sandbox.tfshim("lock status --json").run().exits(1).json()["state"], "unknown");
    sandbox.tfshim("lock break --yes").run().exits(1).says("could not be checked");
}

#[test]
fn a_run_that_ended_is_no_crash_although_its_shim_died_waiting_for_a_reader() {
    let (sandbox, http) = on_http(TF_1_15, "output \"o\" { value = [for i in range(900) : format(\"%0100d\", i)] }");
    let mut job = sandbox.start(sandbox.bash("terraform plan | sleep 600"));
    let has_ended = || sandbox.tfshim("log --json").run().json()[0]["status"] == "finished";
    wait_until("Terraform has ended", has_ended);
    assert!(job.members().iter().any(|(_, line)| line == "terraform plan"), "the shim should still be relaying");
    job.kill();
    assert!(!http.is_locked());
    sandbox.tf("plan").run().ok().silent();
    assert!(sandbox.open_runs().is_empty());
}

#[test]
fn an_error_in_a_log_file_is_read_instead_of_probing() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let requests = http.held().lock_requests;
    sandbox.start(sandbox.bash("echo no | terraform apply")).wait().exits(1).silent();
    http.lock_as("teammate@desk");
    sandbox.start(sandbox.tf("plan")).wait().exits(1).says("tfshim: the lock on");
    assert_eq!(http.held().lock_requests, requests + 2);
}

#[test]
fn a_failed_unlock_is_traced_to_its_run_but_not_called_stale() {
    let (sandbox, http) = on_http(TF_1_15, SLOW);
    let mut job = sandbox.start_slow(sandbox.tf(APPLY));
    http.held().fails = true;
    sandbox.write("go", "");
    job.wait().exits(1);
    http.held().fails = false;
    assert!(lock_status(&sandbox, "held")["evidence"].to_string().contains("probably its unlock failed"));
}

#[test]
fn a_declined_prompt_gets_no_word_about_a_teammate_who_was_waiting() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let mut terminal = Terminal::start(sandbox.tf("apply -no-color"));
    terminal.expect("Enter a value:");
    let theirs = json!({"ID": "their-id", "Who": "teammate@desk", "Created": jiff::Timestamp::now()});
    http.held().next_lock = Some(theirs.to_string().into_bytes());
    terminal.send("no\n");
    assert_eq!(terminal.wait().code(), Some(1));
    assert!(!terminal.screen().contains("tfshim:") && http.is_locked(), "{}", terminal.screen());
}
