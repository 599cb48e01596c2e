//! Pin files, variables and defaults.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::parts;

const INSTALLED: [&str; 6] = ["1.5.7", "1.9.2", "1.9.8", "1.10.3", "1.11.0-rc1", "0.13.7"];

#[test]
fn every_form_of_pin_takes_the_best_installed_match_offline() {
    let sandbox = having(&INSTALLED);
    require(&sandbox, "main.tf", ">= 1.9.2, < 1.10");
    for (pin, version) in [
        ("1.5.7", "1.5.7"),
        ("1.9", "1.9.8"),
        ("v1", "1.10.3"),
        ("~> 1.9.0, != 1.9.8", "1.9.2"),
        ("< 1", "0.13.7"),
        ("latest", "1.10.3"),
        (r"latest:^1\.9", "1.9.8"),
        (r"latest:^1\.\(5\|8\)\.[0-9]\+$", "1.5.7"),
        (r"latest:^1\.1", "1.10.3"),
        ("latest:rc", "1.11.0-rc1"),
        ("latest:", "1.11.0-rc1"),
        ("1.11.0-rc1", "1.11.0-rc1"),
        ("latest-allowed", "1.9.8"),
        ("min-required", "1.9.2"),
    ] {
        sandbox.write(".terraform-version", pin);
        assert_eq!(sandbox.tf("version").run().ok().silent().stdout, format!("Terraform v{version}\n"), "{pin}");
    }
}

#[test]
fn which_is_as_the_manual_shows() {
    let sandbox = having(&INSTALLED);
    sandbox.write(".terraform-version", "1.9");
    crate::support::manual::assert_shows("versions.md", &sandbox.tfshim("which").run().ok().stdout);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let sandbox = having(&INSTALLED);
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (file, text) in [
        (".terraform-version", "v1.9.8\n"),
        (".terraform-version", "# why\n\n  1.9.8\t# until the upgrade\n\n"),
        (".terraform-version", "\"1.9.8\" "),
        (".tfswitchrc", "1.9.8\n"),
        (".tfswitch.toml", "bin = \"$HOME/bin/terraform\"\nversion = \"1.9.8\"\n"),
        ("mise/config.toml", "[tools]\nterraform = \"1.9.8\"\n"),
        (".tool-versions", "terraform 1.9.8\n"),
        (".tool-versions", "terraform-docs 0.1.0\n#terraform 1.5.7\nterraform\t1.9.8 1.5.7 # both\n"),
        (".tool-versions", "terraform latest:1.9\n"),
        ("mise.toml", "[tools]\nterraform = \"1.9.8\"\n"),
        ("mise.toml", "tools.terraform = ['prefix:1.9', '1.5.7']\n"),
        (".mise.toml", "[tools]\n\"aqua:hashicorp/terraform\" = { version = \"1.9\" }\n"),
        ("main.tf", "terraform {\n  required_version = <<EOT\n  1.9.8\nEOT\n}\n"),
        ("main.tf.json", "{\"terraform\": [{\"required_version\": \"1.9.8\"}]}\n"),
    ] {
        for bytes in [text.into(), text.replace('\n', "\r\n").into(), format!("\u{feff}{text}").into(), utf16(text)] {
            let path = sandbox.write(file, &bytes);
            assert_eq!(running(&sandbox), "1.9.8", "{file}: {}", bytes.escape_ascii());
            std::fs::remove_file(path).unwrap();
        }
    }
}

#[test]
fn a_malformed_pin_is_an_error_that_names_the_file_and_the_forms() {
    let sandbox = having(&INSTALLED);
    let hcl = "terraform {\n  required_version = \"1.9.8\"\n}\n";
    for text in [hcl, "", "1.9.8\n1.5.7\n", "../../../bin", "1.9.8/../1.5.7", r"latest:\(", "1.5.x", "s3cret"] {
        let file = sandbox.write(".terraform-version", text);
        let ran = sandbox.tf("version").run().exits(1).says(file.to_str().unwrap()).never("s3cret");
        assert_eq!(ran.says("latest-allowed, min-required").stdout, "");
    }
    sandbox.write(".terraform-version", vec![b'#'; 2 << 20]);
    sandbox.tf("version").run().exits(1).says("larger than the limit of 1.00 MiB");
    sandbox.tf("version").env("TFENV_TERRAFORM_VERSION", "x").run().exits(1).says("TFENV_TERRAFORM_VERSION does not");
    sandbox.write("sub/mise.toml", "[tools]\nterraform = 1.9.8\n");
    sandbox.tf("-chdir=sub version").run().exits(1).says("sub/mise.toml: line 2");
}

#[test]
fn each_source_yields_to_the_one_before_and_which_names_it() {
    let versions: Vec<String> = (0..12).map(|patch| format!("1.0.{patch}")).collect();
    let mut sandbox = having(&versions.iter().map(String::as_str).collect::<Vec<_>>());
    sandbox.project = sandbox.home.join("repo/env");
    sandbox.write("main.tf", "");
    let check = |sandbox: &Sandbox, version: &str, kind: &str, source: &str| {
        assert_eq!(running(sandbox), version);
        let which = sandbox.tfshim("which --json").run().ok().json();
        assert_eq!((which["version"].as_str(), which["kind"].as_str()), (Some(version), Some(kind)));
        sandbox.tfshim("which").run().ok().prints(source);
    };
    check(&sandbox, "1.0.11", "newest-installed", "the newest installed");
    sandbox.use_real(parts::TF_1_5);
    check(&sandbox, "1.5.7", "path", "the next on PATH");
    let default = store(&sandbox).join("version");
    for (version, (file, text, kind)) in versions.iter().zip([
        ("../../.tool-versions", "terraform V", "default"),
        (default.to_str().unwrap(), "V", "default"),
        ("../../.terraform-version", "V", "pin"),
        ("../.terraform-version", "V", "pin"),
        (".tool-versions", "terraform V", "pin"),
        ("mise.toml", "tools.terraform = 'V'", "pin"),
        (".mise.toml", "tools.terraform = 'V'", "pin"),
        (".tfswitchrc", "V", "pin"),
        (".terraform-version", "V", "pin"),
    ]) {
        let path = sandbox.write(file, text.replace('V', version)).canonicalize().unwrap();
        check(&sandbox, version, kind, path.to_str().unwrap());
    }
    for (name, version) in [("TFENV_TERRAFORM_VERSION", "1.0.9"), ("TFSHIM_TERRAFORM_VERSION", "1.0.10")] {
        sandbox.set(name, version);
        check(&sandbox, version, "variable", name);
    }
}

#[test]
fn defaults_yield_to_required_version_and_the_home_pin_does_not() {
    let sandbox = having(&INSTALLED);
    sandbox.tfshim("use 1.5.7").run().ok();
    sandbox.write(sandbox.home.join(".tool-versions"), "terraform 1.9\n");
    for (constraint, version) in
        [(">= 1.5", "1.5.7"), (">= 1.6", "1.9.8"), ("~> 1.6, < 1.9.5", "1.9.2"), (">= 1.10", "1.10.3")]
    {
        require(&sandbox, "main.tf", constraint);
        assert_eq!(running(&sandbox), version, "{constraint}");
    }
    sandbox.write(sandbox.home.join(".terraform-version"), "0.13.7");
    assert_eq!(running(&sandbox), "0.13.7");
}

#[test]
fn a_corrupt_default_gets_one_warning_and_terraform_still_runs() {
    let sandbox = having(&["1.5.7"]);
    sandbox.write(store(&sandbox).join("version"), [0xff, 0, 7]);
    let ran = sandbox.tf("version").run().ok().prints("v1.5.7").says("terraform/v1/version");
    assert_eq!(ran.stderr.lines().count(), 1);
}

#[test]
fn files_about_other_tools_are_passed_over() {
    let sandbox = having(&INSTALLED);
    sandbox.write(".terraform-version", "1.5.7");
    sandbox.write("sub/.tool-versions", "nodejs 22.1.0\nopentofu 1.9.8\n");
    sandbox.write("sub/mise.toml", "[tasks.plan]\nrun = 'terraform plan'\n");
    sandbox.write("sub/.mise.toml", "not TOML at all");
    assert_eq!(version_from(&mut sandbox.tf("-chdir=sub version")), "1.5.7");
}

#[test]
fn forms_that_only_another_manager_knows_go_to_the_next_on_path() {
    let mut sandbox = having(&INSTALLED);
    sandbox.use_real(parts::TF_1_3);
    sandbox.tfshim("use 1.9.8").run().ok();
    sandbox.script("planted/bin/terraform", "echo Terraform v6.6.6");
    for form in ["system", "path:./planted", "ref:main"] {
        sandbox.write(".tool-versions", format!("terraform {form}"));
        assert_eq!(running(&sandbox), "1.3.9");
    }
}

#[test]
fn chdir_finds_that_directorys_pin() {
    let sandbox = having(&INSTALLED);
    sandbox.write(".terraform-version", "1.5.7");
    sandbox.write("my envs/prod/.terraform-version", "1.9.2");
    for dir in ["my envs/prod".into(), sandbox.project.join("my envs/prod")] {
        let mut command = sandbox.tf("");
        assert_eq!(version_from(command.arg(format!("-chdir={}", dir.display())).arg("version")), "1.9.2");
    }
}

#[test]
fn behind_a_link_the_path_that_the_shell_shows_is_searched_first() {
    let sandbox = having(&INSTALLED);
    sandbox.write(".terraform-version", "1.5.7");
    let elsewhere = sandbox.write(sandbox.root.join("elsewhere/env/main.tf"), "");
    sandbox.write(sandbox.root.join("elsewhere/.terraform-version"), "1.9.2");
    symlink(elsewhere.parent().unwrap(), sandbox.project.join("env")).unwrap();
    assert_eq!(version_from(&mut sandbox.bash("cd env && terraform version")), "1.5.7");
    assert_eq!(version_from(&mut sandbox.bash("cd -P env && terraform version")), "1.9.2");
}

#[test]
fn opentofu_has_its_own_pins_and_store() {
    let (mut sandbox, mirror) = offering(&["1.9.0"]);
    mirror.offer("tofu", &["1.8.0", "1.9.0", "1.9.1", "1.10.0", "1.11.0-beta1"]);
    sandbox.write(".terraform-version", "1.9.0");
    let check = |sandbox: &Sandbox, version: &str| {
        assert_eq!(sandbox.named("tofu", "version").run().ok().stdout, format!("OpenTofu v{version}\n"));
    };
    check(&sandbox, "1.10.0");
    sandbox.write(".tool-versions", "terraform 1.9.0\nopentofu 1.8.0\n");
    check(&sandbox, "1.8.0");
    sandbox.write(".opentofu-version", "1.9");
    check(&sandbox, "1.9.1");
    for (name, version) in [("TOFUENV_TOFU_VERSION", "1.9.0"), ("TFSHIM_TOFU_VERSION", "1.8.0")] {
        sandbox.set(name, version);
        check(&sandbox, version);
    }
    assert_eq!(sandbox.tf("version").run().ok().stdout, "Terraform v1.9.0\n");
}

#[test]
fn a_floating_pin_uses_the_network_once_and_only_install_looks_for_newer() {
    let (sandbox, mirror) = offering(&["1.9.2"]);
    sandbox.write(".terraform-version", "1.9");
    assert_eq!(running(&sandbox), "1.9.2");
    mirror.offer("terraform", &["1.9.8"]);
    let requests = mirror.requests("");
    assert_eq!((running(&sandbox).as_str(), mirror.requests("")), ("1.9.2", requests));
    sandbox.tfshim("install").run().ok();
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn min_required_means_one_release_and_then_works_offline() {
    for (constraint, version) in
        [(">= 1.5", "1.5.0"), ("> 1.5.7", "1.6.0"), (">= 1.5.3", "1.5.7"), ("< 1.7, >= 1.6", "1.6.0")]
    {
        let (sandbox, mirror) = offering(&["1.5.0", "1.5.7", "1.6.0-rc1", "1.6.0", "1.6.6"]);
        sandbox.tfshim("install 1.6.6").run().ok();
        sandbox.write(".terraform-version", "min-required");
        require(&sandbox, "main.tf", constraint);
        assert_eq!(running(&sandbox), version);
        let requests = mirror.requests("");
        assert_eq!((running(&sandbox).as_str(), mirror.requests("")), (version, requests));
    }
}

#[test]
fn any_name_in_tfenvs_store_is_a_version() {
    let (sandbox, mirror) = offering(&["1.15.0-own", "1.5.7"]);
    for name in ["1.15-own", "patched", "1.5.7+ent", "1.9"] {
        sandbox
            .script(sandbox.home.join(format!(".tfenv/versions/{name}/terraform")), &format!("echo Terraform v{name}"));
        sandbox.write(".terraform-version", name);
        assert_eq!(running(&sandbox), name);
        assert_eq!(sandbox.named("tfenv", "version-name").run().ok().stdout, format!("{name}\n"));
        sandbox.named("tfenv", "list").run().ok().prints(&format!("* {name} "));
        sandbox.named("tfenv", "install").run().ok().prints("already installed");
        sandbox.tfshim("install").run().ok().says("a build of your own");
        std::fs::remove_file(sandbox.project.join(".terraform-version")).unwrap();
        sandbox.named(if name == "patched" { "tfenv" } else { "tfshim" }, &format!("use {name}")).run().ok();
        assert_eq!(running(&sandbox), name);
    }
    assert_eq!(mirror.requests(""), 0);
    sandbox.script(sandbox.home.join(".tfenv/planted/terraform"), "echo Terraform v6.6.6");
    sandbox.write(".terraform-version", "../planted");
    sandbox.tf("version").run().exits(1).says("does not name one version");
}

#[test]
fn a_range_gives_way_to_another_managers_pin_within_it() {
    let sandbox = having(&["1.5.7", "1.9.5", "1.9.8", "1.15.5"]);
    for (range, file, text, expected) in [
        (">=1.5.7", "sub/.mise.toml", "[tools]\nterraform = \"1.9.5\"", "1.9.5"),
        (">=1.5.7", "sub/mise.toml", "[tools]\nterraform = \"1.9\"", "1.9.8"),
        ("1.9", ".tool-versions", "terraform 1.9.5", "1.9.5"),
        ("1.9", "sub/.tfswitchrc", "1.5.7", "1.9.8"),
        ("1.9", "sub/.tool-versions", "terraform 1.5", "1.9.8"),
        ("1.9", "sub/mise.toml", "terraform = [", "1.9.8"),
        ("latest", "sub/.tool-versions", "terraform 1.9.5", "1.15.5"),
    ] {
        sandbox.write("sub/.terraform-version", range);
        let file = sandbox.write(file, text);
        assert_eq!(version_from(&mut sandbox.tf("-chdir=sub version")), expected, "{range} {text}");
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn a_pasted_character_in_a_pin_is_named() {
    let sandbox = having(&["1.9.8"]);
    for (file, text, cause) in [
        ("mise.toml", "[tools]\nterraform\u{a0}= \"1.9.8\"", "line 2: column 10 holds a non-breaking space"),
        (".tfswitch.toml", "version\u{a0}= \"1.9.8\"", "line 1: column 8 holds a non-breaking space"),
        (".terraform-version", "1.9.8\u{200b}", "holds an invisible character"),
    ] {
        let path = sandbox.write(file, text);
        sandbox.tf("version").run().exits(1).says(file).says(cause);
        std::fs::remove_file(path).unwrap();
    }
}
