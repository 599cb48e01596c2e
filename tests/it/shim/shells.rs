//! PATH set-up and completion, in the real shells.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::support::parts::{self, TF_1_15};
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox, TFSHIM};

/// No shim on PATH yet, and a home whose name would break careless quoting.
fn newcomer() -> Sandbox {
    let mut sandbox = Sandbox::new(TF_1_15);
    sandbox.home = sandbox.root.join("it's $(touch pwned) a \\ home");
    std::fs::create_dir(&sandbox.home).unwrap();
    sandbox.set("HOME", sandbox.home.clone());
    let path = sandbox.var("PATH").split_once(':').unwrap().1.to_owned();
    sandbox.set("PATH", path);
    sandbox
}

fn shell_path(name: &str) -> PathBuf {
    if name == "bash" { name.into() } else { parts::tool(name) }
}

fn interactive(sandbox: &Sandbox, shell: &str) -> Terminal {
    let mut command = sandbox.command(shell_path(shell));
    // A plain terminal, which fish does not question about its abilities.
    command.arg("-i").env("TERM", if shell == "fish" { "dumb" } else { "xterm" });
    let mut terminal = Terminal::start(command);
    terminal.send("printf 'started-%s\\n' up\n");
    terminal.expect("started-up");
    terminal
}

/// In a session of its own, or the shell would take over the terminal that the tests run in.
fn run_interactively(sandbox: &Sandbox, shell: &str, script: &str) -> crate::support::Ran {
    let mut command = sandbox.command(shell_path(shell));
    // SAFETY: setsid is async-signal-safe.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(nix::unistd::setsid().map(drop)?)) };
    command.args(["-i", "-c", script]).run().ok()
}

fn assert_completes(sandbox: &Sandbox, shell: &str, typed: &str, completed: &str) {
    if shell == "fish" {
        let script = format!("complete --do-complete '{typed}'");
        run_interactively(sandbox, shell, &script).prints(completed);
    } else {
        let mut terminal = interactive(sandbox, shell);
        terminal.send(&format!("{typed}\t"));
        terminal.expect(&completed[typed.rsplit(' ').next().unwrap().len()..]);
    }
}

#[test]
fn after_setup_each_shell_finds_the_shim_first_and_completes() {
    for shell in ["bash", "zsh", "fish"] {
        let mut sandbox = newcomer();
        sandbox.set("SHELL", format!("/bin/{shell}"));
        sandbox.tfshim("setup").run().ok().prints("Linked terraform, tfshim in");
        let script = "sh -c 'command -v terraform; echo \"$PATH\"'; terraform version";
        let twice = if shell == "fish" {
            "tfshim env fish | source".to_owned()
        } else {
            format!("eval \"$(tfshim env {shell})\"")
        };
        let ran = run_interactively(&sandbox, shell, &format!("{twice}; {script}"));
        let ran = ran.prints("Terraform v1.15.5").prints("tfshim/shims/terraform\n");
        assert_eq!(ran.stdout.matches("tfshim/shims:").count(), 1, "{shell}: {}", ran.stdout);
        assert_completes(&sandbox, shell, "terraform force-unl", "force-unlock");
        assert_completes(&sandbox, shell, "terraform workspace sel", "select");
        assert_completes(&sandbox, shell, "tfshim rehe", "rehearse");
        assert!(!sandbox.exists("pwned"));
    }
}

#[test]
fn a_plain_sh_can_read_the_login_file() {
    let sandbox = newcomer();
    sandbox.tfshim("setup").run().ok();
    let ran = sandbox.command("sh").args(["-c", ". \"$HOME/.profile\"; command -v terraform"]).run().ok();
    assert_eq!(ran.prints("tfshim/shims/terraform").stderr, "");
}

#[test]
fn install_autocomplete_registers_the_shim_and_reaches_no_real_binary() {
    for shell in ["bash", "zsh", "fish"] {
        let mut sandbox = Sandbox::empty();
        sandbox.set("SHELL", format!("/bin/{shell}"));
        for _ in 0..2 {
            assert_eq!(sandbox.tf("-install-autocomplete").run().ok().says("is set up in").stdout, "");
        }
        let file = match shell {
            "fish" => sandbox.home.join(".config/fish/config.fish"),
            _ => sandbox.home.join(format!(".{shell}rc")),
        };
        assert_eq!(sandbox.read(&file).matches("/shims/terraform").count(), 1);
        sandbox.use_real(TF_1_15);
        assert_completes(&sandbox, shell, "terraform force-unl", "force-unlock");
        std::fs::remove_file(sandbox.root.join("real/terraform")).unwrap();
        sandbox.tf("-uninstall-autocomplete").run().ok();
        assert!(!file.exists());
    }
}

#[test]
fn setup_keeps_every_other_byte_link_and_mode_of_a_start_up_file() {
    let sandbox = newcomer();
    let original = b"# caf\xe9\r\nalias tf=terraform\n";
    let target = sandbox.write("dotfiles/bashrc", original);
    std::fs::set_permissions(&target, std::fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, sandbox.home.join(".bashrc")).unwrap();
    sandbox.tfshim("setup").run().ok();
    let once = std::fs::read(&target).unwrap();
    sandbox.tfshim("setup").run().ok();
    assert!(once.starts_with(original) && once.len() > original.len() && once == std::fs::read(&target).unwrap());
    sandbox.tfshim("setup --remove").run().ok();
    assert_eq!(std::fs::read(&target).unwrap(), original);
    assert!(sandbox.home.join(".bashrc").is_symlink() && !sandbox.home.join(".profile").exists());
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn tofu_and_tfenv_are_linked_only_on_request_or_when_in_use() {
    let mut sandbox = newcomer();
    sandbox.tfshim("setup --no-modify-path").run().ok().prints("Linked terraform, tfshim in");
    sandbox.use_real(parts::TOFU);
    sandbox.tfshim("setup --no-modify-path --tfenv").run().ok().prints("Linked terraform, tofu, tfenv, tfshim in");
    assert_eq!(
        std::fs::read_link(sandbox.data().join("shims/tofu")).unwrap(),
        PathBuf::from(TFSHIM).canonicalize().unwrap()
    );
    assert!(!sandbox.home.join(".bashrc").exists());
}
