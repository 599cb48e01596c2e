//! Finding the real binary on PATH, through copies of the shim and other managers' shims.

use std::os::unix::fs::symlink;

use tfshim::context::Context;
use tfshim::driver::Nature;
use tfshim::env::Env;
use tfshim::terraform::Flavor;
use tfshim::version::select;

use super::*;
use crate::support::{Ran, parts};

/// Puts directories of the sandbox's root on PATH, in place of `shims` and `real`.
fn set_path(sandbox: &mut Sandbox, dirs: &[&str]) {
    let system = sandbox.var("PATH").rsplit(':').next().unwrap().to_owned();
    let dirs: String = dirs.iter().map(|dir| format!("{}:", sandbox.root.join(dir).display())).collect();
    sandbox.set("PATH", dirs + &system);
}

fn context(sandbox: &Sandbox) -> Context {
    let vars = ["HOME", "PATH", "HTTPS_PROXY"].map(|name| (name, sandbox.var(name)));
    Context::load(Env::new(&sandbox.project, &vars), None)
}

/// How many runs of the shim took their call for a new one, and so went through its steps.
fn new_calls(ran: &Ran) -> usize {
    [&ran.stdout, &ran.stderr].map(|text| text.matches("a new call goes to").count()).iter().sum()
}

/// Logs its call, and then runs `body`.
fn wrapper(sandbox: &Sandbox, dir: &str, name: &str, body: &str) {
    let log = sandbox.root.join("log");
    sandbox.script(sandbox.root.join(dir).join(name), &format!("echo {dir} >> {}\n{body}", log.display()));
}

fn take_log(sandbox: &Sandbox) -> String {
    let log = sandbox.root.join("log");
    let text = std::fs::read_to_string(&log).unwrap_or_default();
    sandbox.write(log, "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn links_and_copies_of_the_shim_are_stepped_over() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    sandbox.use_real(parts::TOFU);
    let shim = sandbox.root.join("shims/terraform");
    for dir in ["link", "copy", "other-build"] {
        std::fs::create_dir(sandbox.root.join(dir)).unwrap();
    }
    symlink(&shim, sandbox.root.join("link/terraform")).unwrap();
    let script = "cp shims/terraform copy/; cp copy/terraform other-build/; echo more >> other-build/terraform
                  ln copy/terraform copy/tofu; ln other-build/terraform other-build/tofu";
    sandbox.bash(script).current_dir(&sandbox.root).run().ok();
    require(&sandbox, "constrained/main.tf", ">= 1.5");
    for dirs in
        [&["link", "shims", "shims", "copy", "other-build", "real"][..], &["other-build", "copy", "shims", "real"]]
    {
        set_path(&mut sandbox, dirs);
        for (name, line) in [("terraform", "Terraform v1.5.7"), ("tofu", "OpenTofu v1.11.5")] {
            for dir in [".", "constrained"] {
                let ran = sandbox.bash(&format!("cd {dir}; {name} version")).run().ok().silent();
                assert_eq!(ran.stdout.matches(line).count(), 1, "{dirs:?}");
            }
        }
    }
    set_path(&mut sandbox, &["other-build", "copy", "shims"]);
    sandbox.bash("terraform version").env("TFSHIM_INSTALL_AUTO", "0").run().exits(1).says("tfshim install");
}

#[test]
fn a_call_that_is_handed_back_runs_the_steps_and_the_real_binary_once() {
    for real in [parts::TF_1_5, parts::TOFU] {
        let mut sandbox = Sandbox::new(real);
        set_path(&mut sandbox, &["shims", "first", "second", "real"]);
        sandbox.set("TFSHIM_LOG", "debug");
        for template in ["exec NAME \"$@\"", "NAME \"$@\"; exit", "sh -c 'NAME \"$@\" -no-color; exit' - \"$@\"; exit"]
        {
            wrapper(&sandbox, "first", real.name, &template.replace("NAME", real.name));
            wrapper(&sandbox, "second", real.name, &template.replace("NAME", real.name));
            let ran = sandbox.tf("version").run().ok();
            assert_eq!((ran.stdout.matches(real.version).count(), new_calls(&ran)), (1, 1));
            assert_eq!(take_log(&sandbox), "first second", "{template}");
        }
    }
}

#[test]
fn a_wrapper_that_called_us_is_not_called_again() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    set_path(&mut sandbox, &["outer", "shims", "real"]);
    wrapper(&sandbox, "outer", "terraform", &format!("exec {}/shims/terraform \"$@\"", sandbox.root.display()));
    assert_eq!(version_from(&mut sandbox.bash("terraform version")), "1.5.7");
    assert_eq!(take_log(&sandbox), "outer");
}

#[test]
fn a_wrapper_that_rewrites_its_arguments_cannot_loop() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    set_path(&mut sandbox, &["shims", "odd", "real"]);
    wrapper(&sandbox, "odd", "terraform", "terraform version -run-$$; exit");
    assert_eq!(sandbox.tf("version -v").run().stderr.matches("flag provided but not defined").count(), 1);
}

#[test]
fn a_provisioners_call_is_a_new_one_even_with_the_same_arguments_and_directory() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    set_path(&mut sandbox, &["shims", "manager", "real"]);
    sandbox.set("TFSHIM_LOG", "debug");
    sandbox.write(
        "main.tf",
        r#"resource "terraform_data" "a" {
             provisioner "local-exec" {
               command = terraform.workspace == "default" ? "TF_WORKSPACE=inner terraform apply -auto-approve" : "true"
             }
           }"#,
    );
    let real = parts::TF_1_5.path();
    for body in [format!("exec {} \"$@\"", real.display()), format!("{} \"$@\"; exit", real.display())] {
        wrapper(&sandbox, "manager", "terraform", &body);
        sandbox.bash("rm -rf terraform.tfstate*").run().ok();
        let ran = sandbox.tf("apply -auto-approve").run().ok();
        assert!(sandbox.read("terraform.tfstate.d/inner/terraform.tfstate").contains("terraform_data"));
        assert_eq!(new_calls(&ran), 2);
    }
}

#[test]
fn a_hook_runs_once_and_can_call_terraform_through_a_wrapper_that_hands_back() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    set_path(&mut sandbox, &["shims", "manager", "real"]);
    wrapper(&sandbox, "manager", "terraform", "terraform \"$@\"; exit");
    sandbox.user_config("[[hooks]]\nwhen = 'pre'\ncommands = ['version']\nrun = 'terraform version >> from-hook'\n");
    assert_eq!(running(&sandbox), "1.5.7");
    assert_eq!(sandbox.read("from-hook").matches("v1.5.7").count(), 1);
}

#[test]
fn a_real_binary_sees_the_environment_that_it_would_see_bare() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    sandbox.write(
        "main.tf",
        "resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"env | sort > seen\" }\n}",
    );
    let seen = |sandbox: &Sandbox, mut command: std::process::Command| {
        command.args(["apply", "-auto-approve", "-replace=terraform_data.a"]).run().ok();
        sandbox.read("seen")
    };
    assert_eq!(seen(&sandbox, sandbox.tf("")), seen(&sandbox, sandbox.bare("")));
    set_path(&mut sandbox, &["shims", "manager", "real"]);
    wrapper(&sandbox, "manager", "terraform", "exec terraform \"$@\"");
    assert!(!seen(&sandbox, sandbox.tf("")).contains("TFSHIM"));
}

#[test]
fn another_managers_version_is_never_remembered() {
    let mut sandbox = having(&["1.9.8"]);
    set_path(&mut sandbox, &["shims", "broken", "manager"]);
    wrapper(&sandbox, "broken", "terraform", "echo No version is set >&2; exit 126");
    wrapper(&sandbox, "manager", "terraform", "echo Terraform v$(cat .its-own-pin)");
    for (dir, offered, runs) in
        [("a", "1.9.1", "1.9.1"), ("b", "1.5.7", "1.9.8"), ("a", "1.5.7", "1.9.8"), ("b", "1.9.2", "1.9.2")]
    {
        require(&sandbox, &format!("{dir}/main.tf"), "~> 1.9.0");
        sandbox.write(format!("{dir}/.its-own-pin"), offered);
        assert_eq!(version_from(sandbox.tf("version").current_dir(sandbox.project.join(dir))), runs);
    }
}

#[test]
fn a_real_binary_is_asked_once_until_it_is_replaced() {
    let mut sandbox = having(&["1.9.1"]);
    sandbox.use_real(parts::TF_1_9);
    require(&sandbox, "main.tf", "~> 1.9.0");
    let asks = |sandbox: &Sandbox, version: &str| {
        sandbox.tf("version").env("TFSHIM_LOG", "debug").run().ok().prints(version).stderr.contains("asking")
    };
    assert!(asks(&sandbox, "v1.9.8"));
    assert!(!asks(&sandbox, "v1.9.8"));
    sandbox.use_real(parts::TF_1_5);
    assert!(asks(&sandbox, "v1.9.1"));
    assert!(!asks(&sandbox, "v1.9.1"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_warm_call_execs_without_starting_a_process() {
    let mut sandbox = having(&["1.9.8"]);
    sandbox.use_real(parts::TF_1_5);
    require(&sandbox, "main.tf", "~> 1.9.0");
    // The stand-in has the shim's pid, and the kernel charges a process for every child it waited for.
    let report = "read -r _ _ _ _ _ _ _ _ _ _ child_faults _ < /proc/$$/stat; echo $$ $child_faults";
    sandbox.script(store(&sandbox).join("versions/1.9.8/terraform"), report);
    let run = || {
        let child = sandbox.tf("version").stdout(std::process::Stdio::piped()).spawn().unwrap();
        let pid = child.id();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap() == format!("{pid} 0\n")
    };
    assert!(!run(), "the first call has to ask the binary on PATH");
    assert!(run());
}

#[test]
fn a_corrupt_cache_or_an_unwritable_home_changes_nothing() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    require(&sandbox, "main.tf", "~> 1.5.0");
    let expected = sandbox.bare("version").run();
    assert_eq!(sandbox.tf("version").run(), expected);
    let cached = files_under(&sandbox.data());
    assert_eq!(cached.len(), 1);
    sandbox.write(&cached[0], [0xff; 100]);
    assert_eq!(sandbox.tf("version").run(), expected);
    sandbox.set("TFSHIM_HOME", "/dev/null/tfshim");
    sandbox.set("TFSHIM_HANDOFF", "garbage");
    assert_eq!(sandbox.tf("version").run(), expected);
}

#[test]
fn relative_path_entries_are_not_searched() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    sandbox.script("terraform", "echo Terraform v6.6.6");
    sandbox.set("PATH", sandbox.var("PATH").replacen(':', ":.::", 1));
    assert_eq!(running(&sandbox), "1.5.7");
}

#[test]
fn path_entries_are_classified() {
    let mut sandbox = Sandbox::new(parts::TF_0_12);
    set_path(&mut sandbox, &["script", "shims", "multicall", "real"]);
    wrapper(&sandbox, "script", "terraform", "");
    std::fs::create_dir(sandbox.root.join("multicall")).unwrap();
    symlink(parts::tool("terragrunt"), sandbox.root.join("multicall/terraform")).unwrap();
    let ctx = context(&sandbox);
    let natures: Vec<Nature> = tfshim::version::path_entries(&ctx, Flavor::Terraform).map(|it| it.nature).collect();
    assert_eq!(natures, [Nature::Manager, Nature::Ours, Nature::Manager, Nature::Real]);
}

#[test]
fn explaining_writes_nothing_even_through_a_wrapper_that_hands_back() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    sandbox.expect_notice_of_copies();
    let mirror = Mirror::start(&mut sandbox);
    require(&sandbox, "main.tf", "~> 1.5.0");
    sandbox.tfshim("which").run().ok().prints("Terraform 1.5.7");
    set_path(&mut sandbox, &["shims", "manager", "real"]);
    wrapper(&sandbox, "manager", "terraform", "terraform \"$@\"; exit");
    sandbox.tfshim("which").run().ok().prints("manager/terraform\nTerraform 1.5.7");
    require(&sandbox, "main.tf", "~> 1.9.0");
    sandbox.tfshim("which").run().ok().prints("not installed yet");
    assert_eq!((files_under(&sandbox.home), mirror.requests("")), (vec![], 0));
}

#[test]
fn any_version_can_be_selected_whatever_the_pin_says() {
    let sandbox = having(&["1.5.7", "1.9.8"]);
    sandbox.write(".terraform-version", "1.5.7");
    let ctx = context(&sandbox);
    let binary = select::select_version(&ctx, Flavor::Terraform, "1.9", &drop).unwrap();
    assert_eq!(binary.version(&ctx).unwrap().to_string(), "1.9.8");
}

#[test]
fn a_home_that_cannot_be_searched_holds_no_pin() {
    let mut sandbox = Sandbox::new(parts::TF_1_5);
    // A link to itself refuses even root.
    symlink("closed", sandbox.root.join("closed")).unwrap();
    sandbox.set("HOME", sandbox.root.join("closed"));
    sandbox.tf("version").run().ok().prints("v1.5.7").silent();
}
