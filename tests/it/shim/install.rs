//! `install.sh`, from the layout of a release archive. `.ci/packages` covers the builds.

use std::process::Command;

use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW};
use crate::support::{Run, Sandbox, TFSHIM};

fn unpacked(main_tf: &str) -> Sandbox {
    let mut sandbox = Sandbox::project(TF_1_15, main_tf);
    let path = sandbox.var("PATH").split_once(':').unwrap().1.to_owned();
    sandbox.set("PATH", path);
    sandbox.write("../archive/share/man/man1/tfshim.1", "manual");
    sandbox.write("../archive/install.sh", include_str!("../../../install.sh"));
    std::fs::create_dir(sandbox.root.join("archive/bin")).unwrap();
    sandbox.command("cp").args([TFSHIM, "../archive/bin/tfshim"]).run().ok();
    sandbox
}

fn install(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command("sh");
    command.arg("../archive/install.sh").args(shlex::split(line).unwrap());
    command
}

fn login(sandbox: &Sandbox, line: &str) -> Command {
    sandbox.bash(&format!(". ~/.profile; {line}"))
}

#[test]
fn install_repeat_upgrade_during_an_apply_and_uninstall() {
    let sandbox = unpacked(SLOW);
    install(&sandbox, "").run().ok().prints(".local/bin/tfshim");
    let mut job = sandbox.start_slow(login(&sandbox, &format!("terraform {APPLY}")));
    // Another build: the same program with one more byte at its end.
    sandbox.bash("echo >> ../archive/bin/tfshim").run().ok();
    install(&sandbox, "").run().ok();
    sandbox.write("go", "");
    job.wait().ok().silent().prints("2 added");
    assert_eq!(sandbox.read(sandbox.home.join(".bashrc")).matches(">>> tfshim").count(), 1);
    assert!(sandbox.home.join(".local/share/man/man1/tfshim.1").exists());

    install(&sandbox, "--uninstall")
        .run()
        .ok()
        .prints("state backups (1 snapshot) are kept in")
        .prints("tfshim/backups");
    let left =
        sandbox.bash("cd ~; find . ! -type d ! -path './.terraform.d/*' ! -path './.local/share/tfshim/*'").run();
    assert_eq!(left.ok().stdout, "");
    assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"));
}

#[test]
fn it_overwrites_nothing_that_it_did_not_write() {
    let sandbox = unpacked("");
    let options = "--prefix 'my prefix' --no-modify-path";
    let theirs = ["bin/tfshim", "bin/terraform", "share/man/man1/tfshim.1"]
        .map(|path| sandbox.write(format!("my prefix/{path}"), "theirs"));
    install(&sandbox, options).run().exits(1).says("was not written by this script");
    install(&sandbox, &format!("{options} --uninstall")).run().exits(1);
    assert_eq!(sandbox.read(&theirs[0]), "theirs");

    std::fs::remove_file(&theirs[0]).unwrap();
    install(&sandbox, options).run().ok();
    sandbox.command(sandbox.data().join("shims/terraform")).arg("version").run().ok().prints("v1.15.5");
    assert!(!sandbox.home.join(".bashrc").exists());
    install(&sandbox, &format!("{options} --uninstall")).run().ok();
    assert!(!theirs[0].exists() && theirs[1..].iter().all(|path| sandbox.read(path) == "theirs"));
    install(&sandbox, "--prefix").run().exits(2);
}
