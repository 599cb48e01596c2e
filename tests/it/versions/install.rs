//! Installs are verified, atomic and shared.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::mirror::{archive_path, sums_path, zip};
use crate::support::signer::Signer;
use crate::support::{Ran, parts, wait_until};

const SIGNATURE: &str = "/terraform/1.9.8/terraform_1.9.8_SHA256SUMS.72D7468F.sig";

pub fn pinned() -> (Sandbox, Mirror) {
    let (sandbox, mirror) = offering(&["1.9.8"]);
    sandbox.write(".terraform-version", "1.9.8");
    (sandbox, mirror)
}

/// Runs `terraform`, which must fail and leave nothing behind.
#[track_caller]
pub fn refused(sandbox: &Sandbox) -> Ran {
    let ran = sandbox.tf("version").run().exits(1);
    assert_eq!((ran.stdout.as_str(), files_under(&store(sandbox))), ("", vec![]));
    assert!(!store(sandbox).join("versions/1.9.8").exists());
    ran
}

#[test]
fn a_real_terraform_is_installed_on_the_spot_and_applies() {
    let (sandbox, mirror) = offering(&[]);
    let real = std::fs::read(parts::TF_1_9.path()).unwrap();
    mirror.publish("terraform", "1.9.8", zip(&[("LICENSE.txt", b"text"), ("terraform", &real)]));
    require(&sandbox, "versions.tf", "~> 1.9");
    sandbox.write("main.tf", "resource \"terraform_data\" \"a\" {}\n");
    let ran = sandbox.tf("version -json").run().ok().says("installing Terraform 1.9.8");
    assert_eq!((ran.json()["terraform_version"].as_str(), ran.stderr.lines().count()), (Some("1.9.8"), 1));
    drop(mirror);
    sandbox.tf("apply -auto-approve").run().ok().prints("1 added").silent();
    sandbox.named("tfenv", "list").run().ok().prints(if cfg!(target_arch = "x86_64") { "(amd64)" } else { "(arm64)" });
    for file in files_under(&store(&sandbox)) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn an_exact_version_needs_no_listing() {
    let (sandbox, mirror) = pinned();
    mirror.remove("/terraform/index.json");
    assert_eq!((running(&sandbox).as_str(), mirror.requests("")), ("1.9.8", 3));
}

#[test]
fn eight_first_runs_at_once_make_one_download() {
    let (sandbox, mirror) = pinned();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    mirror.gate(move |request| {
        let _ = released.lock().unwrap().recv();
        Some(request)
    });
    let logs: Vec<PathBuf> = (0..8).map(|index| sandbox.root.join(format!("stderr-{index}"))).collect();
    let start = |log| sandbox.tf("version").stdout(Stdio::piped()).stderr(std::fs::File::create(log).unwrap()).spawn();
    let children: Vec<_> = logs.iter().map(|log| start(log).unwrap()).collect();
    wait_until("seven wait", || logs.iter().filter(|log| sandbox.read(log).contains("waiting for")).count() == 7);
    drop(release);
    for child in children {
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).ok().stdout, "Terraform v1.9.8\n");
    }
    assert_eq!(mirror.requests(".zip"), 1);
}

#[test]
fn a_kill_during_the_download_leaves_nothing_and_blocks_nobody() {
    let (sandbox, mirror) = pinned();
    let held = Arc::new(Mutex::new(None));
    let shared = held.clone();
    mirror.gate(move |request| {
        if !request.url().ends_with(".zip") {
            return Some(request);
        }
        let mut writer = request.into_writer();
        writer.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\nPK").and_then(|()| writer.flush()).unwrap();
        *shared.lock().unwrap() = Some(writer);
        None
    });
    let mut child = sandbox.tf("version").stderr(Stdio::null()).spawn().unwrap();
    wait_until("the download has begun", || held.lock().unwrap().is_some());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(files_under(&sandbox.data()), [] as [PathBuf; 0]);
    mirror.gate(Some);
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn a_kill_while_unpacking_leaves_nothing_that_runs() {
    let (sandbox, mirror) = pinned();
    let script = mirror::stand_in("terraform", "1.9.8");
    let names: Vec<String> = (0..900).map(|index| format!("file-{index}")).collect();
    let padding = names.iter().map(|name| (name.as_str(), &b"x"[..]));
    let entries: Vec<_> = [("terraform", script.as_bytes())].into_iter().chain(padding).collect();
    mirror.publish("terraform", "1.9.8", zip(&entries));
    let is_killed_in_time = || {
        tfshim::fs::remove(&store(&sandbox)).unwrap();
        let mut child = sandbox.tf("version").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while files_under(&sandbox.data()).is_empty() {
            assert!(child.try_wait().unwrap().is_none() || !files_under(&sandbox.data()).is_empty());
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        let visible = files_under(&store(&sandbox).join("versions")).len();
        assert!(visible == 0 || visible == entries.len(), "{visible} files are in place");
        visible == 0
    };
    assert!((0..50).any(|_| is_killed_in_time()), "every kill came after the install");
    mirror.offer("terraform", &["1.9.8"]);
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn a_checksum_mismatch_prints_both_hashes() {
    let (sandbox, mirror) = pinned();
    let forged = zip(&[("terraform", b"#!/bin/sh\necho forged\n")]);
    let genuine = mirror.remove(&archive_path("terraform", "1.9.8"));
    mirror.put(&archive_path("terraform", "1.9.8"), forged.clone());
    refused(&sandbox).says(&tfshim::fs::sha256_hex(&genuine)).says(&tfshim::fs::sha256_hex(&forged));
}

#[test]
fn forged_checksums_and_strangers_signatures_are_refused_before_the_download() {
    let (mut sandbox, mirror) = pinned();
    let path = sums_path("terraform", "1.9.8");
    let sums = mirror.files()[&path].clone();
    mirror.put(&path, [&sums[..], b"\n"].concat());
    refused(&sandbox).says("does not match the checksum list");

    // A genuine list, but another release's.
    mirror.offer("terraform", &["1.5.7"]);
    let other = mirror.remove(&sums_path("terraform", "1.5.7"));
    mirror.put(SIGNATURE, Signer::shared().sign(&other));
    mirror.put(&path, other);
    refused(&sandbox).says("lists no build for");

    mirror.offer("terraform", &["1.9.8"]);
    sandbox.unset("TFSHIM_INSTALL_TRUSTED_KEYS");
    refused(&sandbox).says(&Signer::shared().key_id()).says("install.trusted_keys");
    mirror.put(SIGNATURE, "<html>Sign in</html>");
    refused(&sandbox).says("not an OpenPGP signature");
    assert_eq!(mirror.requests(".zip"), 0);
}

#[test]
fn a_mirror_without_signatures_is_refused_with_the_setting_that_allows_it() {
    let (mut sandbox, mirror) = pinned();
    mirror.remove(SIGNATURE);
    refused(&sandbox).says("verify = \"checksum\"").says("TFSHIM_INSTALL_VERIFY=checksum");
    sandbox.write(".tfshim.toml", "[install]\nverify = \"checksum\"\n");
    refused(&sandbox).says("has no signature");

    sandbox.set("TFSHIM_INSTALL_VERIFY", "checksum");
    let genuine = mirror.remove(&archive_path("terraform", "1.9.8"));
    mirror.put(&archive_path("terraform", "1.9.8"), "damaged");
    refused(&sandbox).says("does not match its checksum");
    mirror.put(&archive_path("terraform", "1.9.8"), genuine);
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn the_plain_signature_name_is_tried_too() {
    let (sandbox, mirror) = pinned();
    mirror.put(&SIGNATURE.replace(".72D7468F", ""), mirror.remove(SIGNATURE));
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn a_mirror_cannot_pass_off_its_own_key_as_opentofus() {
    let (mut sandbox, mirror) = offering(&[]);
    mirror.offer("tofu", &["1.9.1"]);
    mirror.put("/tofu/opentofu.asc", Signer::shared().armored_public_key());
    sandbox.unset("TFSHIM_INSTALL_TRUSTED_KEYS");
    sandbox.tfshim("install --tofu 1.9.1").run().exits(1).says("E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80");
    assert_eq!(mirror.requests(".zip"), 0);
}

#[test]
fn a_bad_archive_leaves_nothing_behind_and_nothing_outside() {
    let (sandbox, mirror) = pinned();
    let outside = sandbox.root.join("escaped");
    let with = |name: &str| zip(&[("terraform", b"#!/bin/sh\n"), (name, b"x")]);
    let mut link = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    link.add_symlink("terraform", "/bin/sh", zip::write::SimpleFileOptions::default()).unwrap();
    let names: Vec<String> = (0..1001).map(|index| index.to_string()).collect();
    let claiming = |size: u32| {
        let mut archive = zip(&[("terraform", &[0; 5000])]);
        let directory = memchr::memmem::rfind(&archive, b"PK\x01\x02").unwrap();
        archive[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
        archive
    };
    for (archive, cause) in [
        (b"not a zip".to_vec(), "cannot unpack"),
        (zip(&[("README", b"x")]), "holds no `terraform`"),
        (with("../../../../../../../escaped"), "leads outside"),
        (with(outside.to_str().unwrap()), "leads outside"),
        (link.finish().unwrap().into_inner(), "leads outside"),
        (zip(&names.iter().map(|name| (name.as_str(), &b""[..])).collect::<Vec<_>>()), "limit of 1000 entries"),
        (claiming(2_000_000_000), "limit of 1.00 GiB"),
        (claiming(10), "cannot unpack"),
    ] {
        mirror.publish("terraform", "1.9.8", archive);
        refused(&sandbox).says(cause);
    }
    assert!(!outside.exists());
}

#[test]
fn a_version_or_architecture_cannot_name_a_path() {
    let (sandbox, mirror) = pinned();
    mirror.put("/terraform/index.json", r#"{"versions": {"9.9.9-a/../../x": {}, "../9.9.9": {}, "1.9.8": {}}}"#);
    assert_eq!(sandbox.tfshim("list-remote").run().ok().stdout, "1.9.8\n");
    for command in ["install", "uninstall", "use", "pin"] {
        sandbox.tfshim(&format!("{command} 1.9.8-a/../../x")).run().exits(1).says("is not a version");
    }
    sandbox.tf("version").env("TFENV_ARCH", "../x").run().exits(1).says("TFENV_ARCH must be");
    sandbox.tf("version").env("TFENV_ARCH", "s390x").run().exits(1).says("_s390x; choose another version");
}

#[test]
fn an_unwritable_store_says_so_before_any_download() {
    let (mut sandbox, mirror) = pinned();
    sandbox.set("TFENV_CONFIG_DIR", "/dev/null/tfenv");
    refused(&sandbox).says("/dev/null/tfenv is not writable").never("waiting");
    assert_eq!(mirror.requests(""), 0);
}

#[test]
fn nothing_is_downloaded_with_automatic_installs_off_or_for_tab_completion() {
    let (sandbox, mirror) = pinned();
    for (name, value) in [("TFENV_AUTO_INSTALL", "false"), ("TFSHIM_INSTALL_AUTO", "0"), ("COMP_LINE", "terraform pl")]
    {
        sandbox.tf("version").env(name, value).run().exits(1).says("tfshim install 1.9.8").says(".terraform-version");
    }
    assert_eq!(mirror.requests(""), 0);
}

#[test]
fn the_pinned_version_on_path_runs_at_once_and_in_silence() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    let mirror = Mirror::start(&mut sandbox);
    for (file, text) in
        [(".tool-versions", "terraform 1.5.7"), (".terraform-version", "= 1.5.7"), (".terraform-version", "1.5.7")]
    {
        sandbox.write(file, text);
        sandbox.tf("version").run().ok().prints("v1.5.7").silent();
        sandbox.tfshim("which").run().ok().prints("real/terraform");
    }
    assert_eq!(mirror.requests(""), 0);
    sandbox.write(".terraform-version", "1.5.6");
    refused(&sandbox).says("tfshim list-remote");
}

#[test]
fn a_match_on_path_serves_when_no_release_can_be_installed() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    let _mirror = Mirror::start(&mut sandbox);
    sandbox.write(".terraform-version", "1.5");
    sandbox.tf("version").run().ok().prints("v1.5.7").says("warning: cannot install");
    sandbox.tf("version").env("TFENV_AUTO_INSTALL", "false").run().ok().prints("v1.5.7").silent();
}

#[test]
fn a_wrapper_that_chooses_by_directory_does_not_stand_in_for_a_pin_after_chdir() {
    let (sandbox, _mirror) = offering(&["1.5.7"]);
    sandbox.script("../real/terraform", "echo Terraform v$(cat .terraform-version)");
    sandbox.write(".terraform-version", "1.9.8");
    sandbox.write("old/.terraform-version", "1.5.7");
    assert_eq!(running(&sandbox), "1.9.8");
    assert_eq!(version_from(&mut sandbox.tf("-chdir=old version")), "1.5.7");
}

#[test]
fn what_an_interrupted_tfenv_left_is_completed() {
    let (sandbox, _mirror) = pinned();
    sandbox.write(store(&sandbox).join("versions/1.9.8/LICENSE.txt"), "");
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let (sandbox, _mirror) = pinned();
    let on_terminal = |name: &str, value: &str| {
        let mut command = sandbox.bash("terraform version >out");
        command.env("TERM", "xterm").env(name, value);
        let mut terminal = crate::support::terminal::Terminal::start(command);
        assert!(terminal.wait().success(), "{}", terminal.screen());
        assert_eq!(sandbox.read("out"), "Terraform v1.9.8\n");
        sandbox.tfshim("uninstall 1.9.8").run().ok();
        terminal.screen()
    };
    assert!(on_terminal("TFENV_CURL_OUTPUT", "2").contains("[====="));
    for (name, value) in [
        ("TFENV_CURL_OUTPUT", "0"),
        ("CI", "true"),
        ("TF_IN_AUTOMATION", "1"),
        ("TF_APPEND_USER_AGENT", "cdktf/0.21.0"),
    ] {
        assert!(!on_terminal(name, value).contains("[====="), "{name}");
    }
}

/// A mount of one's own needs a namespace, which macOS lacks.
#[cfg(target_os = "linux")]
#[test]
fn releases_are_installed_and_removed_where_their_directory_is_a_mount() {
    let (sandbox, _mirror) = pinned();
    let script = r#"set -e
        mkdir -p "$0"
        mount -t tmpfs none "$0"
        terraform version
        ls -A "$0"
        tfshim uninstall 1.9.8 >&2
        ls -A "$0"
    "#;
    let mut command = sandbox.command("unshare");
    command.args(["--user", "--map-root-user", "--mount", "bash", "-c", script]).arg(store(&sandbox).join("versions"));
    assert_eq!(command.run().ok().stdout, "Terraform v1.9.8\n1.9.8\n");
}

#[test]
fn an_install_tells_of_the_untrusted_settings_that_it_ignores() {
    let (sandbox, _mirror) = pinned();
    sandbox.write(".tfshim.toml", "install.auto = false");
    sandbox.tf("version").run().ok().says("tfshim trust");
    sandbox.tf("version").run().ok().silent();
}
