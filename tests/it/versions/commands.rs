//! `tfshim install`, `uninstall`, `use`, `pin`, `list`, `list-remote` and `which`.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::*;

fn column(sandbox: &Sandbox, line: &str, field: &str) -> serde_json::Value {
    let report = sandbox.tfshim(&format!("{line} --json")).run().ok().json();
    report.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn every_command_serves_both_products() {
    for (name, flag, pin_file) in [("terraform", "", ".terraform-version"), ("tofu", "--tofu", ".opentofu-version")] {
        let (sandbox, mirror) = offering(&[]);
        mirror.offer(name, &["1.8.0", "1.9.0", "1.9.1", "1.10.0", "1.11.0-rc1"]);
        let tfshim = |line: &str| sandbox.tfshim(&format!("{flag} {line}")).run();
        let column = |line: &str, field| column(&sandbox, &format!("{flag} {line}"), field);
        let running = || version_from(&mut sandbox.named(name, "version"));

        assert_eq!(tfshim("list-remote").ok().stdout, "1.11.0-rc1\n1.10.0\n1.9.1\n1.9.0\n1.8.0\n");
        assert_eq!(column("install 1.9 latest", "version"), json!(["1.9.1", "1.10.0"]));
        assert_eq!(column("install 1.9.1", "downloaded"), json!([false]));
        assert_eq!(column("list-remote 1.9", "installed"), json!([true, false]));

        tfshim("use 1.8.0").ok().never("overridden");
        tfshim("use 1.9").ok();
        assert_eq!(running(), "1.9.1");
        tfshim("use -").ok();
        assert_eq!(running(), "1.8.0");
        assert_eq!(column("list", "version"), json!(["1.10.0", "1.9.1", "1.8.0"]));
        tfshim("list").ok().prints("* 1.8.0");

        tfshim("pin").ok();
        assert_eq!(sandbox.read(pin_file), "1.8.0\n");
        tfshim("use 1.10.0").ok().says("overridden by").says(pin_file);
        assert_eq!(
            (column("list", "active"), column("list", "default")),
            (json!([false, false, true]), json!([true, false, false]))
        );
        let which = tfshim("which").ok().prints(pin_file).stdout;
        assert_eq!(version_from(&mut sandbox.command(which.lines().next().unwrap())), "1.8.0");

        tfshim("uninstall 1.9.1 1.7.0").exits(1).says("1.7.0 is not installed");
        assert_eq!(column("uninstall 1.9 1.9.1 1.8.0", "version"), json!(["1.9.1", "1.8.0"]));
        assert_eq!(column("list", "version"), json!(["1.10.0"]));
        tfshim("uninstall").exits(2);
    }
}

#[test]
fn install_without_a_pin_takes_the_newest_that_the_module_allows() {
    let (sandbox, _mirror) = offering(&["1.5.0", "1.5.7", "1.9.8"]);
    sandbox.tfshim("install 1.5.0").run().ok();
    require(&sandbox, "main.tf", "~> 1.5.0");
    assert_eq!(column(&sandbox, "install", "version"), json!(["1.5.7"]));
    sandbox.tfshim("use 1.9.8").run().ok().says("overridden by required_version \"~> 1.5.0\"");
}

#[test]
fn pin_keeps_comments_mends_a_broken_file_and_warns_of_a_clash() {
    let sandbox = having(&["1.5.7"]);
    sandbox.write(".terraform-version", "# not 1.3.9 again\n1.3.9 # see the changelog\n");
    require(&sandbox, "main.tf", "~> 1.5.0");
    sandbox.tfshim("pin 1.5").run().ok().never("warning");
    assert_eq!(sandbox.read(".terraform-version"), "# not 1.3.9 again\n1.5.7 # see the changelog\n");
    sandbox.write(".terraform-version", "one\ntwo\n");
    sandbox.tfshim("pin 1.9.8").run().ok().says("1.9.8 does not satisfy required_version");
    assert_eq!(sandbox.read(".terraform-version"), "1.9.8\n");
}

#[test]
fn unused_versions_go_but_not_the_default_or_tfenvs() {
    let sandbox = having(&["1.1.0", "1.2.0", "1.3.0", "1.4.0"]);
    place(&sandbox, &sandbox.home.join(".tfenv"), "terraform", "1.0.0");
    sandbox.tfshim("use 1.1.0").run().ok();
    let age = |dir: PathBuf, days: u64| {
        std::fs::File::open(dir).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    };
    age(sandbox.home.join(".tfenv/versions/1.0.0"), 99);
    for (version, days) in [("1.1.0", 40), ("1.2.0", 40), ("1.3.0", 40), ("1.4.0", 20)] {
        age(store(&sandbox).join("versions").join(version), days);
    }
    sandbox.tf("version").env("TFSHIM_TERRAFORM_VERSION", "1.3.0").run().ok();
    assert_eq!(column(&sandbox, "uninstall --unused-for 30 --dry-run", "version"), json!(["1.2.0"]));
    assert_eq!(column(&sandbox, "uninstall --unused-for 30", "version"), json!(["1.2.0"]));
    assert_eq!(column(&sandbox, "list", "version"), json!(["1.4.0", "1.3.0", "1.1.0", "1.0.0"]));
}

#[test]
fn use_system_gives_the_default_back_to_path() {
    let mut sandbox = having(&["1.9.8"]);
    sandbox.use_real(crate::support::parts::TF_1_5);
    for (argument, version) in [("1.9.8", "1.9.8"), ("system", "1.5.7"), ("-", "1.9.8")] {
        sandbox.tfshim(&format!("use {argument}")).run().ok();
        assert_eq!(running(&sandbox), version);
    }
}

#[test]
fn in_tfenv_s_own_directory_only_what_the_shim_has_run_can_be_unused() {
    let mut sandbox = Sandbox::empty();
    let shared = sandbox.root.join("shared");
    sandbox.set("TFENV_CONFIG_DIR", &shared);
    for version in ["1.1.0", "1.2.0", "1.3.0"] {
        place(&sandbox, &shared, "terraform", version);
    }
    sandbox.write(shared.join("version"), "latest");
    for version in ["1.2.0", "1.3.0"] {
        sandbox.tf("version").env("TFSHIM_TERRAFORM_VERSION", version).run().ok();
    }
    assert_eq!(column(&sandbox, "uninstall --unused-for 0", "version"), json!(["1.2.0"]));
}

#[test]
fn pin_follows_a_link_only_to_another_pin() {
    let sandbox = having(&["1.5.7"]);
    for (before, after) in [("1.3.9\n", "1.5.7\n"), ("# mine\nalias a=b\n", "# mine\nalias a=b\n"), ("", "")] {
        let target = sandbox.write(sandbox.home.join("target"), before);
        tfshim::fs::link(&target, &sandbox.project.join(".terraform-version")).unwrap();
        sandbox.tfshim("pin 1.5.7").run().ok();
        assert_eq!([sandbox.read(target), sandbox.read(".terraform-version")], [after, "1.5.7\n"]);
    }
}

#[test]
fn pin_writes_a_minimum_that_the_mirror_has() {
    let (sandbox, _mirror) = offering(&["1.5.7", "1.9.8"]);
    require(&sandbox, "main.tf", ">= 1.5");
    sandbox.tfshim("pin min-required").run().ok();
    assert_eq!(sandbox.read(".terraform-version"), "1.5.7\n");
}

#[test]
fn a_release_of_tfenv_s_is_uninstalled_only_by_its_full_name() {
    let sandbox = Sandbox::empty();
    place(&sandbox, &sandbox.home.join(".tfenv"), "terraform", "1.5.7");
    sandbox.tfshim("uninstall latest").run().exits(1).says("tfshim uninstall 1.5.7");
    assert_eq!(column(&sandbox, "uninstall 1.5.7", "version"), json!(["1.5.7"]));
}

#[test]
fn pin_refuses_a_version_that_the_mirror_lacks() {
    let (mut sandbox, _mirror) = offering(&["1.9.8"]);
    sandbox.tfshim("pin 1.9.8").run().ok().never("warning");
    sandbox.tfshim("pin 1.9.88").run().exits(1).says("was not pinned").says("tfshim list-remote");
    assert_eq!(sandbox.read(".terraform-version"), "1.9.8\n");

    // The sandbox's proxy keeps the vendor's site out of reach.
    sandbox.unset("TFSHIM_INSTALL_TERRAFORM_MIRROR");
    sandbox.tfshim("pin 1.9.88").run().ok().says("may not be installable");
    place(&sandbox, &store(&sandbox), "terraform", "1.9.88");
    sandbox.tfshim("pin 1.9.88").run().ok().never("warning");
}

#[test]
fn list_names_the_binary_on_path_that_runs() {
    let sandbox = Sandbox::empty();
    sandbox.tfshim("list").run().ok().says("no Terraform is installed");
    sandbox.script("../real/terraform", &mirror::stand_in("terraform", "1.9.8"));
    sandbox.tfshim("list").run().ok().says("real/terraform runs").says("1.9.8").never("no Terraform is installed");
}
