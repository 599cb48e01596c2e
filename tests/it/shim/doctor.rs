use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW, nulls};
use crate::support::{Run, Sandbox};

/// The one problem that the doctor finds, as its message and fix.
#[track_caller]
fn problem(sandbox: &Sandbox, check: &str) -> (String, String) {
    let report = sandbox.tfshim("doctor --json").run().exits(3).json();
    let problems: Vec<_> =
        report["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "problem").collect();
    assert!(problems.len() == 1 && problems[0]["check"] == check, "{report:#}");
    let text = |field: &str| problems[0][field].as_str().unwrap().to_owned();
    (text("message"), text("fix"))
}

#[test]
fn a_healthy_machine_has_no_problems_and_is_left_as_it_was() {
    let sandbox = Sandbox::new(TF_1_15);
    for name in ["tofu", "tfenv"] {
        std::fs::remove_file(sandbox.root.join("shims").join(name)).unwrap();
    }
    let listing = || sandbox.bash("find .. -ls").run().ok().stdout;
    for _ in ["before any run", "after one"] {
        let before = listing();
        let ran = sandbox.tfshim("doctor").run().ok().prints("`terraform` is the shim").prints("Terraform 1.15.5");
        ran.prints("No problems").never("tofu").never("fix:");
        assert_eq!(listing(), before);
        sandbox.apply("output \"o\" { value = 1 }");
    }
}

#[test]
fn what_shadows_the_shim_is_named_and_other_managers_are_only_noted() {
    let mut sandbox = Sandbox::new(TF_1_15);
    let other = sandbox.script("../manager/terraform", &format!("exec {} \"$@\"", TF_1_15.path().display()));
    let (path, dir) = (sandbox.var("PATH").to_owned(), other.parent().unwrap().display());
    sandbox.set("PATH", format!("{path}:{dir}"));
    sandbox.set("TF_PLUGIN_CACHE_DIR", sandbox.root.join("tmp"));
    sandbox.write(".tfshim.toml", "backups.enabled = false");
    sandbox
        .tfshim("doctor")
        .run()
        .ok()
        .prints("another version manager")
        .prints("plugin cache")
        .prints("is not trusted");
    sandbox.set("PATH", format!("{dir}:{path}"));
    assert_eq!(
        problem(&sandbox, "path"),
        (format!("`terraform` is {dir}/terraform, which shadows the shim"), "tfshim setup".into())
    );
}

#[test]
fn each_problem_comes_with_a_fix_that_works() {
    let sandbox = Sandbox::project(TF_1_15, SLOW);
    let fixed_by = |command: &str| {
        sandbox.bash(command).run().ok();
        sandbox.tfshim("doctor").run().ok();
    };
    sandbox.apply(&nulls(&["a"]));
    sandbox.user_config("guard.mod = 'off'");
    assert!(problem(&sandbox, "settings").0.contains("config.toml:1"));
    sandbox.user_config("");
    sandbox.write(".terraform-version", "terraform {}");
    assert!(problem(&sandbox, "binary").0.contains(".terraform-version"));
    fixed_by("rm .terraform-version");

    sandbox.bash("chmod -R o+r ~/.local/share/tfshim/backups").run().ok();
    fixed_by(&problem(&sandbox, "permissions").1);
    sandbox.write(sandbox.snapshots()[0]["file"].as_str().unwrap(), "damaged");
    fixed_by(&problem(&sandbox, "integrity").1);
    sandbox.write("errored.tfstate", sandbox.read("terraform.tfstate"));
    fixed_by(&problem(&sandbox, "runs").1);

    sandbox.write("main.tf", SLOW);
    sandbox.crash(APPLY);
    sandbox.tfshim("recover --forget").run().ok();
    sandbox.write("terraform.tfstate", "");
    sandbox.bash(&(problem(&sandbox, "runs").1 + " --yes")).run().ok();
    assert!(problem(&sandbox, "runs").0.contains("did not finish"));
    fixed_by("terraform plan");

    sandbox.write(
        ".terraform.lock.hcl",
        sandbox.read(".terraform.lock.hcl")
            + "provider \"example.com/a/b\" {\n  version = \"1.0.0\"\n  hashes = [\"h1:x\"]\n}\n",
    );
    assert!(problem(&sandbox, "lock-file").1.contains("tfshim providers fix"));
}
