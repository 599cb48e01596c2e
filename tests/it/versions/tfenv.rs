//! The command line, variables and layout of tfenv.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::Ran;

fn tfenv(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.named("tfenv", line).run()
}

#[test]
fn a_session_in_tfenvs_layout_and_formats() {
    let (mut sandbox, mirror) = offering(&["1.5.7", "1.9.8", "1.10.0-rc1"]);
    let dir = sandbox.root.join("config");
    sandbox.unset("TFSHIM_INSTALL_TERRAFORM_MIRROR");
    sandbox.set("TFENV_REMOTE", mirror.url());
    sandbox.set("TFENV_CONFIG_DIR", &dir);
    let prints = |line: &str, expected: &str| assert_eq!(tfenv(&sandbox, line).ok().stdout, expected);
    tfenv(&sandbox, "list").exits(1).says("tfenv: [ERROR] No versions available.");
    tfenv(&sandbox, "version-name").exits(1).says("Version could not be resolved");
    tfenv(&sandbox, "use -").exits(1).says("No previous version");
    prints("list-remote", "1.10.0-rc1\n1.9.8\n1.5.7\n");

    tfenv(&sandbox, "install ''").ok().says("tfenv: Installation of terraform v1.9.8 successful.");
    prints("install v1.9.8", "Terraform v1.9.8 is already installed\n");
    tfenv(&sandbox, "install 9.9.9").exits(1).says("No versions matching '9.9.9' found in remote");
    tfenv(&sandbox, "list").ok().prints("  1.9.8 (unknown)\n").says("No default set.");
    assert_eq!(dir.join("versions/1.9.8").metadata().unwrap().permissions().mode() & 0o777, 0o755);

    tfenv(&sandbox, "use latest").ok();
    tfenv(&sandbox, r"use 'latest:^1\.5'").ok().says("Switching default version to v1.5.7");
    assert_eq!([sandbox.read(dir.join("version")), sandbox.read(dir.join("version.prev"))], ["1.5.7\n", "1.9.8\n"]);
    prints("list", &format!("  1.9.8 (unknown)\n* 1.5.7 (unknown) (set by {}/version)\n", dir.display()));
    prints("version-file", &format!("{}/version\n", dir.display()));
    prints("exec version", "Terraform v1.5.7\n");

    tfenv(&sandbox, "pin").ok().says("Pinned version by writing \"1.5.7\"");
    tfenv(&sandbox, "use -").ok().says("is now: 1.9.8").says("overridden by");
    prints("version-name", "1.5.7\n");
    prints("version-file", &format!("{}/.terraform-version\n", sandbox.project.display()));

    tfenv(&sandbox, "uninstall").ok().says("Terraform v1.5.7 is successfully uninstalled");
    tfenv(&sandbox, "uninstall 1.0.0 latest").exits(1).says("found in local").says("v1.9.8 is successfully");
    assert!(!dir.join("versions").exists());
    let uses = sandbox.data().join("terraform/v1/used");
    assert!(sandbox.stored_files().iter().all(|file| file.starts_with(&uses)), "only times of use are kept elsewhere");
}

#[test]
fn what_tfenv_installed_is_used_as_it_stands() {
    let (sandbox, mirror) = offering(&["1.9.8"]);
    let old = sandbox.home.join(".tfenv");
    place(&sandbox, &old, "terraform", "1.5.7");
    sandbox.write(old.join("version"), "1.5.7\n");
    assert_eq!((running(&sandbox).as_str(), mirror.requests("")), ("1.5.7", 0));
    tfenv(&sandbox, "use 1.9.8").ok();
    assert_eq!(running(&sandbox), "1.9.8");
    tfenv(&sandbox, "use -").ok();
    assert_eq!(running(&sandbox), "1.5.7");
    assert_eq!((files_under(&old).len(), sandbox.read(old.join("version")).as_str()), (2, "1.5.7\n"));
}

#[test]
fn the_commands_that_only_scripts_use() {
    let (sandbox, _mirror) = offering(&["1.5.0-rc1", "1.5.0", "1.5.7", "1.9.8"]);
    tfenv(&sandbox, "min-required").exits(1).says("Could not determine required_version");
    require(&sandbox, "main.tf", "~> 1.5.0");
    for (line, expected) in [
        ("min-required", "1.5.0"),
        ("resolve-version", r"latest:^[0-9]\+\.[0-9]\+\.[0-9]\+$"),
        ("resolve-version latest:^0.8", "latest:^0.8"),
        ("resolve-version v1.6.1", "1.6.1:^1.6.1$"),
        ("resolve-version latest-allowed", "1.5.7:^1.5.7$"),
        ("init", ""),
    ] {
        assert_eq!(tfenv(&sandbox, line).ok().stdout.trim_end(), expected);
    }
    require(&sandbox, "main.tf", ">= 1.5.0-rc1");
    tfenv(&sandbox, "use min-required").ok().says("is now: 1.5.0-rc1");

    tfenv(&sandbox, "--version").ok().prints("tfenv 3.2.0");
    tfenv(&sandbox, "help").ok().prints("list-remote");
    tfenv(&sandbox, "").exits(1).says("Usage: tfenv");
    tfenv(&sandbox, "pin 1.5.7").exits(1).says("usage: tfenv pin");
    tfenv(&sandbox, "greet you").exits(1).says("No such command 'greet'");
    sandbox.script(sandbox.root.join("real/tfenv-greet"), "echo hello $1");
    tfenv(&sandbox, "greet you").ok().prints("hello you");
}

#[test]
fn the_variables_that_shape_output() {
    let (mut sandbox, _mirror) = offering(&["1.5.7", "1.9.8"]);
    sandbox.set("TFENV_REVERSE_REMOTE", "1");
    assert_eq!(tfenv(&sandbox, "list-remote").ok().stdout, "1.5.7\n1.9.8\n");
    sandbox.set("TFENV_SORT_VERSIONS_REMOTE", "1");
    assert_eq!(tfenv(&sandbox, "list-remote").ok().stdout, "1.9.8\n1.5.7\n");
    sandbox.named("tfenv", "use 1.5.7").env("TFENV_AUTO_INSTALL", "false").run().exits(1).says("tfenv install");

    sandbox.set("TFENV_BASHLOG", "1");
    tfenv(&sandbox, "use 1.5.7").ok().prints("\x1b[32mSwitching default version to v1.5.7\x1b[0m\n");
    sandbox.script(sandbox.root.join("real/logger"), "echo \"$@\" >> syslog");
    for (name, value) in [
        ("BASHLOG_COLOURS", "0"),
        ("BASHLOG_EXTRA", "1"),
        ("BASHLOG_DATE_FORMAT", "+%Cth"),
        ("BASHLOG_I_PROMISE_TO_BE_CAREFUL_CUSTOM_EVAL_PREFIX", "echo 'ci '"),
        ("BASHLOG_FILE", "1"),
        ("BASHLOG_FILE_PATH", "log"),
        ("BASHLOG_JSON", "1"),
        ("BASHLOG_JSON_PATH", "log.json"),
        ("BASHLOG_SYSLOG", "1"),
    ] {
        sandbox.set(name, value);
    }
    let ran = tfenv(&sandbox, "use 1.5.7").ok().prints("ci 20th [INFO] Switching default version to v1.5.7\n");
    assert_eq!(sandbox.read("log"), ran.stdout);
    assert!(sandbox.read("log.json").contains(r#""level":"info","message":"Switching default version to v1.5.7"}"#));
    assert!(sandbox.read("syslog").starts_with("-t tfenv-use -p local0.6 INFO: Switching"));
    let ran = sandbox.tf("version").env("TFENV_DEBUG", "1").run().ok().says("the default in");
    assert_eq!(ran.stdout, "Terraform v1.5.7\n");
}
