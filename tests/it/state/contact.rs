//! tfshim's own calls reach a backend only where the user's command would, and no more often than they must.

use nix::sys::signal::Signal;

use super::on_http;
use crate::support::backends::{self, Http, declare};
use crate::support::parts::{TF_0_12, TF_1_3, TF_1_15, TOFU};
use crate::support::project::{APPLY, nulls};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, wait_until};

const STATE_COMMANDS: [&str; 4] = ["backup create", "backup diff latest", "backup restore latest --yes", "lock status"];

fn requests(http: &Http) -> usize {
    let held = http.held();
    held.reads + held.lock_requests
}

fn scratch_dirs(sandbox: &Sandbox) -> usize {
    tfshim::fs::list(&sandbox.data().join("scratch")).len()
}

#[test]
fn a_record_that_the_configuration_does_not_bear_out_is_not_contacted() {
    for real in [TF_0_12, TF_1_15, TOFU] {
        let (sandbox, http) = on_http(real, &nulls(&["a"]));
        sandbox.apply(&nulls(&["a"]));
        let before = requests(&http);
        for block in [
            "",
            "terraform {\n  backend \"local\" {}\n}",
            "terraform {\n  backend \"http\" {\n    address = \"http://127.0.0.1:1/changed\"\n  }\n}",
            "# a backend\nthis does not parse",
        ] {
            sandbox.write("backend.tf", block);
            for line in [APPLY, "aplly", "state rm null_resource.a"] {
                assert_eq!(sandbox.tf(line).run().status, sandbox.bare(line).run().status, "{line}");
            }
            for line in STATE_COMMANDS {
                assert!(!sandbox.tfshim(line).run().status.success(), "{line}");
            }
            assert_eq!(requests(&http), before, "{real:?} with {block}");
        }
    }
}

#[test]
fn a_mistyped_command_contacts_nothing() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let before = requests(&http);
    for line in ["aplly", "state rm", "state mv", "import", "apply missing.tfplan"] {
        let ran = sandbox.tf(line).run().silent();
        assert_eq!((ran.status.success(), requests(&http)), (false, before), "{line}");
    }
}

#[test]
fn a_value_in_tf_cli_args_is_not_taken_for_a_missing_plan_file() {
    let (sandbox, _http) = on_http(TF_1_15, &(nulls(&["a"]) + "variable \"n\" {}"));
    sandbox.tf("apply -auto-approve").env("TF_CLI_ARGS_apply", "-var n=$(date +%s)").run().ok();
    assert!(sandbox.snapshot("latest").contains("null_resource"));
}

#[test]
fn a_directory_on_the_command_line_vouches_for_a_record_only_where_terraform_reads_it() {
    for real in [TF_0_12, TF_1_15] {
        let (sandbox, http) = on_http(real, &nulls(&["a"]));
        sandbox.bash("mkdir config; mv *.tf config").run().ok();
        let before = requests(&http);
        let ran = sandbox.tf(&format!("{APPLY} config")).run();
        if real == TF_0_12 {
            ran.ok().never("no backup");
            sandbox.tfshim("backup list --all").run().ok().prints("after apply");
        } else {
            ran.exits(1);
            assert_eq!(requests(&http), before);
        }
        let before = requests(&http);
        declare(&sandbox, "http", "address = \"http://127.0.0.1:1/changed\"");
        sandbox.bash("mv backend.tf config").run().ok();
        sandbox.tf(&format!("{APPLY} config")).run().exits(1);
        assert_eq!(requests(&http), before, "{real:?}");
    }
}

#[test]
fn a_backend_that_only_opentofu_sees_does_not_keep_terraform_s_state_from_being_backed_up() {
    let sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.write("backend.tofu", "terraform {\n  backend \"http\" {}\n}");
    sandbox.tf(APPLY).run().ok();
    sandbox.tfshim("backup show latest --state terraform.tfstate").run().ok().prints("null_resource");
}

#[test]
fn a_required_backup_is_not_skipped_where_the_state_cannot_be_told() {
    let mut sandbox = Sandbox::project(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a"]));
    declare(&sandbox, "http", "");
    sandbox.tf(APPLY).run().exits(1).silent();
    sandbox.set("TFSHIM_BACKUPS_REQUIRED", "1");
    sandbox.tf(APPLY).run().exits(1).says("backups.required is set").says("is not initialised");
}

#[test]
fn a_declined_apply_pulls_once() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    let reads = |command: std::process::Command, is_asked: bool| {
        let before = http.held().reads;
        let mut terminal = Terminal::start(command);
        if is_asked {
            terminal.expect("Enter a value:");
            terminal.send("no\n");
        }
        assert_eq!(terminal.wait().success(), !is_asked);
        http.held().reads - before
    };
    let pull = reads(sandbox.bare("state pull"), false);
    assert_eq!(reads(sandbox.tf("apply"), true), reads(sandbox.bare("apply"), true) + pull);
}

#[test]
fn terraform_s_variables_reach_a_pull_that_has_to_load_the_modules() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let _http = Http::start(&sandbox);
    sandbox.write("child/main.tf", nulls(&["a"]));
    sandbox
        .write("main.tf", "variable \"from\" {\n type = string\n const = true\n}\nmodule \"m\" { source = var.from }");
    sandbox.bare("init -var from=./child").run().ok();
    // Behind a wrapper, a pull runs in the project.
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    sandbox.script("../real/terraform", &format!("exec {} \"$@\"", TF_1_15.path().display()));
    sandbox.tf(&format!("{APPLY} -var from=./child")).run().ok().never("no backup");
    assert_eq!(sandbox.snapshots().len(), 1);
    sandbox.tfshim("backup create").run().exits(1).says("TF_CLI_ARGS=-var-file=FILE");
    sandbox.tfshim("backup restore latest --yes").env("TF_CLI_ARGS", "-var from=./child").run().ok();
}

#[test]
fn no_command_answers_for_a_local_state_that_terraform_would_not_use() {
    for real in [TF_0_12, TF_1_15, TOFU] {
        let sandbox = Sandbox::with_providers(real);
        sandbox.write("main.tf", nulls(&["a"]));
        declare(&sandbox, "local", "path = \"declared.tfstate\"");
        sandbox.tfshim("backup list").run().exits(1).says("is not initialised");
        sandbox.bare("init -backend-config=path=chosen.tfstate").run().ok();
        sandbox.apply(&nulls(&["a"]));
        sandbox.tfshim("backup list").run().ok().prints("chosen.tfstate");

        for (kind, settings) in [("local", "path = \"other.tfstate\""), ("local", ""), ("http", "")] {
            declare(&sandbox, kind, settings);
            sandbox.bare("state list").run().exits(1).says("nitialization required");
            for line in STATE_COMMANDS.into_iter().chain(["backup list", "log", "lock break --yes", "recover"]) {
                sandbox.tfshim(line).run().exits(1).says("is not initialised");
            }
        }
        // The settings are now those on record, although the block is not.
        declare(&sandbox, "local", "path = \"chosen.tfstate\"");
        sandbox.tfshim("backup list").run().ok().prints("chosen.tfstate");
        sandbox.bare("state list").run().ok();
    }
}

#[test]
fn settings_given_to_init_reach_the_pull() {
    for real in [TF_0_12, TF_1_15] {
        let sandbox = Sandbox::with_providers(real);
        let http = Http::start(&sandbox);
        sandbox.write("main.tf", nulls(&["a"]));
        declare(&sandbox, "http", "address = \"http://127.0.0.1:1/overridden\"");
        sandbox.bare(&format!("init -backend-config=address={}/state", http.server.url())).run().ok();
        sandbox.tf(APPLY).env("TFSHIM_LOG", "debug").run().ok().never("does not serve");
        assert_eq!(sandbox.snapshots().len(), 1);
    }
}

#[test]
fn an_s3_apply_signs_in_twice_more_at_most_and_its_questions_are_shown() {
    let sandbox = Sandbox::with_providers(TF_1_15);
    let _server = backends::s3(&sandbox, "use_lockfile = true");
    sandbox.write("backend.tf", sandbox.read("backend.tf").replace("access_key", "#").replace("secret_key", "#"));
    let program = sandbox.script(
        "../sign-in",
        r#"echo >> "$HOME/sign-ins"
        if [ -e "$HOME/ask" ]; then printf 'MFA code: ' >&2; read code; [ "$code" = 123 ] || exit 1; rm "$HOME/ask"; fi
        echo '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}'"#,
    );
    sandbox.write("../home/.aws/config", format!("[default]\ncredential_process = {}\n", program.display()));
    sandbox.write("main.tf", nulls(&["a"]));
    sandbox.bare("init").run().ok();
    let sign_ins = |mut command: std::process::Command| {
        sandbox.write("../home/sign-ins", "");
        command.run().ok();
        sandbox.read("../home/sign-ins").len()
    };
    for line in ["workspace new dev", "workspace select default"] {
        sandbox.bare(line).run().ok();
        assert_eq!(sign_ins(sandbox.tf(APPLY)), sign_ins(sandbox.bare(APPLY)) + 2, "after {line}");
    }
    let mut named = sandbox.tf(APPLY);
    named.env("TF_WORKSPACE", "new");
    assert_eq!(sign_ins(named), sign_ins(sandbox.bare(APPLY)) + 2);

    sandbox.bare("plan -destroy -out=saved").run().ok();
    sandbox.tfshim("backup purge --yes").run().ok();
    sandbox.write("../home/ask", "");
    let mut terminal = Terminal::start(sandbox.tf("apply saved"));
    terminal.expect("MFA code: ");
    terminal.send("123\n");
    terminal.expect("1 destroyed");
    assert!(terminal.wait().success());
    assert!(sandbox.snapshot("previous").contains("null_resource"));
}

#[test]
fn a_named_workspace_is_looked_up_only_if_it_could_be_a_typing_error() {
    let sandbox = Sandbox::with_providers(TF_1_3);
    let _server = backends::pg(&sandbox);
    sandbox.write("main.tf", nulls(&["a"]));
    for line in ["init", "workspace new dev", APPLY] {
        sandbox.bare(line).run().ok();
    }
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    sandbox.script("../real/terraform", &format!("echo \"$1\" >> ../starts; exec {} \"$@\"", TF_1_3.path().display()));
    sandbox.tf(APPLY).run().ok();
    assert_eq!(sandbox.read("../starts").replace("version\n", ""), "state\napply\nstate\n");

    // A plan has shown that this one exists.
    sandbox.bare("workspace select default").run().ok();
    sandbox.tfshim("backup purge --all --yes").run().ok();
    sandbox.forget_all_runs();
    sandbox.tf("plan").env("TF_WORKSPACE", "dev").run().ok();
    sandbox.write("../starts", "");
    sandbox.tf(APPLY).env("TF_WORKSPACE", "dev").run().ok();
    assert_eq!(sandbox.read("../starts").replace("version\n", ""), "state\napply\nstate\n");

    sandbox.tf("apply -no-such-flag").env("TF_WORKSPACE", "typo").run().exits(1);
    sandbox.bare("workspace list").run().ok().never("typo");
}

#[test]
fn a_pull_that_takes_too_long_is_interrupted_before_it_is_killed() {
    let (mut sandbox, _http) = on_http(TF_1_15, &nulls(&["a"]));
    std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
    let stand_in = "[ \"$1\" = state ] || exit 1\ntrap 'touch ~/interrupted; exit 1' INT\nwhile :; do sleep 0.05; done";
    sandbox.script("../real/terraform", stand_in);
    sandbox.set("TFSHIM_HELPER_TIMEOUT", "2");
    sandbox.tfshim("backup create").run().exits(1).says("gave no answer");
    assert!(sandbox.home.join("interrupted").exists());
}

#[test]
fn a_state_that_cannot_be_read_is_named_with_terraform_s_reason() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    declare(&sandbox, "http", &format!("address = \"{}/state?token=t0ps3cret\"\nretry_max = 0", http.server.url()));
    sandbox.bare("init -reconfigure").run().ok();
    http.held().fails = true;
    sandbox.bare("state pull").run().exits(1).says("t0ps3cret");
    let ran = sandbox.tfshim("backup create").run().exits(1);
    ran.says(&format!("cannot read http:{}/state", http.server.url())).says("giving up").never("t0ps3cret");
}

const ENCRYPTION: &str = r#"
variable "passphrase" {}
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
"#;

#[test]
fn opentofu_s_variables_reach_the_pull_of_an_encrypted_state() {
    let mut sandbox = Sandbox::with_providers(TOFU);
    let http = Http::start(&sandbox);
    let identity = age::pq::Identity::generate();
    sandbox.set("TFSHIM_BACKUPS_RECIPIENTS", identity.to_public().to_string());
    sandbox.write("main.tf", nulls(&["a"]) + ENCRYPTION);
    sandbox.write("secret.tfvars", "passphrase = \"a passphrase that is long enough\"");
    sandbox.bare("init -var-file=secret.tfvars").run().ok();
    sandbox.tf(&format!("{APPLY} -var-file secret.tfvars")).run().ok().never("no backup");
    sandbox.tf("taint -var 'passphrase=a passphrase that is long enough' null_resource.a").run().ok().silent();
    assert!(http.state().contains("encrypted_data"));
    assert_eq!(sandbox.snapshots().len(), 2);

    sandbox.tfshim("backup create").run().exits(1).says("passphrase").says("TF_CLI_ARGS=-var-file=FILE");
    sandbox.tfshim("backup create").env("TF_CLI_ARGS", "-var-file=secret.tfvars").run().ok();
    // The pipe can be read once, and that is OpenTofu's own read.
    sandbox.bash(&format!("tofu {APPLY} -var-file=<(cat secret.tfvars)")).run().ok().says("no backup");
}

#[test]
fn opentofu_s_variables_find_the_destination_of_a_migration() {
    let sandbox = Sandbox::project(TOFU, &nulls(&["local"]));
    sandbox.bare(APPLY).run().ok();
    let http = Http::start(&sandbox);
    http.held().state = sandbox.read("terraform.tfstate").replace("\"local\"", "\"overwritten\"").into_bytes();
    declare(&sandbox, "http", "address = local.address");
    let variables = "variable \"server\" {}\nvariable \"path\" {}\nlocals { address = \"${var.server}/${var.path}\" }";
    sandbox.write("variables.tf", variables);
    sandbox.write("a.auto.tfvars", "path = \"state\"");
    let server = format!("-var server={}", http.server.url());
    sandbox.tf(&format!("init -force-copy {server}")).run().ok().never("no backup");
    assert!(sandbox.snapshot("previous").contains("overwritten") && http.state().contains("\"local\""));
    let ran = sandbox.tf(&format!("{APPLY} {server}")).env("TFSHIM_LOG", "debug").run().ok();
    ran.never("no backup").never("does not serve");
}

#[test]
fn no_signal_leaves_a_state_or_a_password_in_scratch() {
    let (sandbox, http) = on_http(TF_1_15, &nulls(&["a"]));
    sandbox.apply(&nulls(&["a", "b"]));
    sandbox.tf("state rm null_resource.b").run().ok();
    let start_pushing = || {
        http.held().stalls_a_push = true;
        let job = sandbox.start(sandbox.tfshim("backup restore previous --yes"));
        wait_until("the push holds the lock", || http.held().is_pushing());
        assert!(scratch_dirs(&sandbox) > 0);
        job
    };
    let finish_pushing = || {
        http.held().stalls_a_push = false;
        wait_until("the push has ended", || !http.is_locked());
    };
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let mut job = start_pushing();
        job.signal_group(signal);
        finish_pushing();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&job.wait().status), Some(signal as i32));
        assert_eq!(scratch_dirs(&sandbox), 0, "{signal}");
    }
    for mut next in [sandbox.tf("plan"), sandbox.tfshim("backup purge --yes")] {
        start_pushing().kill();
        finish_pushing();
        assert!(scratch_dirs(&sandbox) > 0);
        next.run().ok();
        assert_eq!(scratch_dirs(&sandbox), 0);
    }
}
