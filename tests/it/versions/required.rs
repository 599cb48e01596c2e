//! `required_version`, checked against the verdicts of real binaries.

use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::project::modules;
use tfshim::terraform::{Flavor, Version};

use super::*;
use crate::support::{Real, parts};

fn requirements(sandbox: &Sandbox, flavor: Flavor) -> Vec<modules::Requirement> {
    let env = Env::new(&sandbox.project, &[("HOME", sandbox.var("HOME"))]);
    modules::requirements(&Context::load(env, None), flavor, modules::Cache::ReadOnly)
}

/// `V` is the binary's own version, and `M` its first two numbers.
const VALUES: &str = r#"
"~> 1" | "~> 0" | "~> 1.3" | "~> 0.12" | "~> 1.5.0" | "~> M.0" | "~> M.99" | "~> V" | "~> V.0" | "~>V" | "M" | "!= M"
"<= M" | "> M" | ">= M" | "< M" | "V" | "vV" | "=V" | "V.0" | "V.1" | "< V.1" | "0V" | "V+x" | "!= V" | "> V" | "<= V"
">= 1.3, < 1.6" | "  >=  1.4 ,<2  " | ">= 0.13, != 1.5.7, != 1.3.9" | ">= ${"1.5"}" | (">= 1.9") | 1.5 | null
true ? "V" : "9.0.0" | "" | " " | "== V" | ">= 1.3 < 2" | "^1.5" | "1.5.x" | var.v | "V," | "=> 1.0" | "~ 1.0" | "*"
"1..0" | ">= 1.0." | "V+" | "> = 1.0" | ">= 99999999999999999999" | ["V"] | lower("V")"#;

/// Each value goes in a file of its own, which the binary names if it objects.
fn check_verdicts(real: Real) {
    let sandbox = Sandbox::new(real);
    let flavor = if real == parts::TOFU { Flavor::Tofu } else { Flavor::Terraform };
    let version = Version::parse(real.version).unwrap();
    let minor = format!("{}.{}", version.major, version.minor);
    let mut values: Vec<String> =
        VALUES.trim().split(['|', '\n']).map(|it| it.trim().replace('V', real.version).replace('M', &minor)).collect();
    values.push("<<-EOT\n  >= 1.5\n  EOT".to_owned());
    // Releases before 1.5 reject or crash on null.
    values.retain(|value| value != "null" || version >= Version::new(1, 5, 0));
    let write = |index: usize| {
        sandbox.write(format!("v{index:02}.tf"), format!("terraform {{\n  required_version = {}\n}}\n", values[index]))
    };
    let files: Vec<PathBuf> = (0..values.len()).map(write).collect();
    let ours = requirements(&sandbox, flavor);
    let complaints = || {
        let ran = sandbox.bare("init -backend=false -no-color").run();
        files.iter().map(|file| ran.stderr.contains(tfshim::fs::file_name(file))).collect::<Vec<bool>>()
    };
    let verdict = |file: &PathBuf| ours.iter().find(|it| it.file == *file).map(|it| it.constraints.allows(&version));

    // A malformed value can hide others, so each of those gets a run of its own.
    let (understood, malformed): (Vec<usize>, Vec<usize>) =
        (0..files.len()).partition(|index| verdict(&files[*index]).is_some());
    for batch in malformed.chunks(1).chain([&understood[..]]) {
        files.iter().for_each(|file| drop(std::fs::remove_file(file)));
        batch.iter().for_each(|index| drop(write(*index)));
        let complaints = complaints();
        for &index in batch {
            let is_rejected = !verdict(&files[index]).unwrap_or(values[index] == "null");
            assert_eq!(complaints[index], is_rejected, "{real:?} on {}", values[index]);
        }
    }
    assert!(ours.len() >= 35, "only {} values were understood", ours.len());
}

#[test]
fn the_solver_agrees_with_real_binaries() {
    for real in [parts::TF_0_13, parts::TF_1_3, parts::TF_1_5, parts::TF_1_9, parts::TF_1_15, parts::TOFU] {
        check_verdicts(real);
    }
}

#[test]
fn the_files_that_count_are_those_that_real_binaries_load() {
    let native = |value: &str| format!("terraform {{\n  required_version = {value}\n}}\n");
    let (yes, no) = (native("\">= 0.1\""), native("\"< 0.1\""));
    let json_no = r#"{"terraform": {"required_version": "< 0.1"}, "terraform": {}}"#.to_owned();
    let call = |source: &str| format!("module \"m\" {{\n  source = \"{source}\"\n}}\n");
    let decoys = format!("/*\n{no}*/\nlocals {{\n  a = <<EOT\n}}\n{no}EOT\n  required_version = \"< 0.1\"\n}}\n");
    let layouts: [&[(&str, &String)]; 14] = [
        &[("a.tf", &yes), ("b.tf", &no)],
        &[("a.tf", &(yes.clone() + &no))],
        &[("a.tf.json", &json_no)],
        &[("a.tf", &yes), (".b.tf", &no), ("c.tf~", &no), ("d.tf.bak", &no), ("sub/e.tf", &no)],
        &[("a.tf", &no), ("z.tf", &no), ("override.tf", &yes)],
        &[("a.tf", &yes), ("a_override.tf", &yes), ("b_override.tf.json", &json_no)],
        &[("a.tf", &yes), ("a_override.tf", &no), ("b_override.tf", &yes)],
        &[("a.tf", &no), ("override.tf", &"terraform {}".to_owned())],
        &[("a.tf", &no), ("a.tofu", &yes)],
        &[("a.tf", &yes), ("b.tofu.json", &json_no)],
        &[("a.tf", &call("./m")), ("override.tf", &yes), ("m/a.tf", &call("../n")), ("n/a.tf", &no)],
        &[("a.tf", &call("./m")), ("override.tf", &call("./n")), ("m/a.tf", &no), ("n/a.tf", &yes)],
        &[("a.tf.json", &r#"{"module": {"m": {"source": "./m"}}}"#.to_owned()), ("m/a.tf", &no)],
        &[("a.tf", &decoys)],
    ];
    for (real, flavor) in [(parts::TF_1_15, Flavor::Terraform), (parts::TOFU, Flavor::Tofu)] {
        for layout in layouts {
            let sandbox = Sandbox::new(real);
            layout.iter().for_each(|(file, text)| drop(sandbox.write(file, text)));
            let version = Version::parse(real.version).unwrap();
            let is_allowed = requirements(&sandbox, flavor).iter().all(|it| it.constraints.allows(&version));
            let ran = sandbox.bare("init -backend=false -no-color").run().exits(i32::from(!is_allowed));
            assert_eq!(ran.stderr.contains("Core version"), !is_allowed, "{real:?} on {layout:?}: {}", ran.stderr);
        }
    }
}

#[test]
fn the_newest_stable_release_that_suits_every_module_is_downloaded() {
    let (sandbox, _mirror) = offering(&["1.2.9", "1.3.7", "1.4.0-alpha20221207", "2.0.0"]);
    sandbox.write("main.tf", "terraform {\n  # required_version = \"1.2.9\"\n  required_version = \"~> 1.2\"\n}\n");
    sandbox.tf("version").run().ok().prints("v1.3.7").says("installing Terraform 1.3.7").says("main.tf:3");

    let sandbox = having(&["1.5.7", "1.9.8", "1.10.3", "2.0.0"]);
    require(&sandbox, "versions.tf", "~> 1.5");
    sandbox.write("main.tf", "module \"child\" { source = \"./child\" }\n");
    require(&sandbox, "child/main.tf", "~> 1.9.0");
    assert_eq!(running(&sandbox), "1.9.8");
    sandbox.tfshim("which").run().ok().prints("project/versions.tf:2").prints("child/main.tf:2");
}

#[test]
fn an_exact_constraint_in_two_files_needs_no_listing() {
    let (sandbox, mirror) = offering(&["1.5.7", "1.9.8"]);
    require(&sandbox, "a.tf", "1.5.7");
    require(&sandbox, "b.tf", "= 1.5.7");
    assert_eq!((running(&sandbox).as_str(), mirror.requests("index")), ("1.5.7", 0));
}

#[test]
fn mistakes_are_left_for_terraform_to_report() {
    let mut sandbox = having(&[]);
    let installed = store(&sandbox).join("versions/1.5.7");
    std::fs::create_dir_all(&installed).unwrap();
    std::os::unix::fs::symlink(parts::TF_1_5.path(), installed.join("terraform")).unwrap();
    sandbox.use_real(parts::TF_1_9);
    sandbox.write("versions.tf", "x = = 1\nterraform {\n  required_version = \"~> 1.5.0\"\n}\n");
    sandbox.write("main.tf", "resource \"a\" \"b\" {\n  module source \"\n");
    assert_eq!(running(&sandbox), "1.5.7");
    sandbox.tf("validate -no-color").run().exits(1).silent().says("on main.tf");

    let sandbox = Sandbox::new(parts::TF_1_9);
    for (constraint, complaint) in [("^1.5", "Invalid version constraint"), (">= 1.5.0-rc1", "Prerelease version")] {
        require(&sandbox, "main.tf", constraint);
        sandbox.tf("validate -no-color").run().exits(1).silent().says(complaint);
    }
}

#[test]
fn a_conflict_names_each_file_without_using_the_network() {
    let (sandbox, mirror) = offering(&["1.5.7", "1.9.8"]);
    require(&sandbox, "versions.tf", "~> 1.5.0");
    sandbox.write("main.tf", "module \"child\" {\n  source = \"./child\"\n}\n");
    require(&sandbox, "child/main.tf", ">= 1.9");
    let ran = sandbox.tf("plan").run().exits(1);
    ran.says("\"~> 1.5.0\" in /").says("project/versions.tf:2").says("\">= 1.9\" in /").says("child/main.tf:2");
    assert_eq!(mirror.requests(""), 0);
}

#[test]
fn installed_modules_count_but_cannot_block_the_init_that_replaces_them() {
    let mut sandbox = Sandbox::new(parts::TF_1_9);
    sandbox.set("TF_DATA_DIR", "data");
    place(&sandbox, &store(&sandbox), "terraform", "1.10.3");
    sandbox.tfshim("use 1.10.3").run().ok();
    let publish = |name: &str, constraint: &str| {
        let text = format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n");
        let archive = sandbox.write(sandbox.root.join(name), mirror::zip(&[("main.tf", text.as_bytes())]));
        sandbox.write("main.tf", format!("module \"m\" {{\n  source = \"{}\"\n}}\n", archive.display()));
    };
    publish("old.zip", "~> 1.9.0");
    assert_eq!(running(&sandbox), "1.10.3");
    sandbox.bare("get").run().ok();
    assert_eq!(running(&sandbox), "1.9.8");

    require(&sandbox, "versions.tf", ">= 1.10");
    let ran = sandbox.tf("init -upgrade").run().ok().prints("v1.10.3");
    ran.says("warning: no Terraform version satisfies").says("data/modules/m/main.tf:2").says("versions.tf:2");

    // The manifest still lists the module once its call is gone.
    sandbox.write("main.tf", "");
    sandbox.tf("version").run().ok().silent().prints("v1.10.3");
}

#[test]
fn opentofus_language_block_replaces_required_version() {
    let sandbox = Sandbox::empty();
    for version in ["1.5.0", "1.11.5", "1.12.1", "1.13.0"] {
        place(&sandbox, &sandbox.data().join("tofu/v1"), "tofu", version);
    }
    require(&sandbox, "versions.tf", "~> 1.5.0");
    sandbox.write("language.tofu", "language {\n  compatible_with {\n    opentofu = \"< 1.13\"\n  }\n}\n");
    assert_eq!(version_from(&mut sandbox.named("tofu", "version")), "1.12.1");
}

#[test]
fn opentofu_ignores_the_constraints_in_tf_files_from_1_12() {
    for (file, constraint, on_path, expected) in [
        ("main.tf", "~> 1.5.0", "1.12.1", "1.12.1"),
        ("main.tf", "~> 1.8.0", "1.12.1", "1.12.1"),
        // An older one enforces them, so the choice is a release that meets them, or else one that ignores them.
        ("main.tf", "~> 1.8.0", "1.11.5", "1.8.3"),
        ("main.tf", "~> 1.5.0", "1.11.5", "1.13.0"),
        ("main.tf", "1.9.8", "1.11.5", "1.13.0"),
        ("main.tofu", "~> 1.8.0", "1.12.1", "1.8.3"),
    ] {
        let (sandbox, mirror) = offering(&[]);
        mirror.offer("tofu", &["1.8.3", "1.13.0"]);
        sandbox.script("../real/tofu", &mirror::stand_in("tofu", on_path));
        require(&sandbox, file, constraint);
        assert_eq!(version_from(&mut sandbox.named("tofu", "version")), expected, "{constraint} with {on_path}");
    }
}

#[test]
fn an_installed_opentofu_that_meets_the_constraint_is_not_given_up_for_a_newer_one() {
    let sandbox = Sandbox::empty();
    place(&sandbox, &sandbox.data().join("tofu/v1"), "tofu", "1.8.3");
    sandbox.script("../real/tofu", &mirror::stand_in("tofu", "1.12.1"));
    require(&sandbox, "main.tf", "~> 1.8.0");
    assert_eq!(version_from(&mut sandbox.named("tofu", "version")), "1.8.3");
}

#[test]
fn modules_that_call_each_other_or_multiply_do_not_hang() {
    let sandbox = having(&["1.5.7", "1.9.8"]);
    let calls =
        |source: &str| format!("module \"a\" {{ source = \"{source}\" }}\nmodule \"b\" {{ source = \"{source}\" }}\n");
    sandbox.write("main.tf", calls("./m0") + "module \"again\" { source = \"./\" }\n");
    (0..40).for_each(|level| drop(sandbox.write(format!("m{level}/main.tf"), calls(&format!("../m{}", level + 1)))));
    require(&sandbox, "m3/versions.tf", "< 1.9");
    assert_eq!(running(&sandbox), "1.5.7");
}

#[test]
fn a_large_module_is_read_again_only_when_it_changes() {
    let sandbox = having(&["1.5.7", "1.9.8"]);
    require(&sandbox, "versions.tf", "~> 1.5.0");
    sandbox.write("main.tf", "# padding\n".repeat(2000) + "module \"m\" { source = \"git::https://s3cret@host/m\" }");
    let reads = |version: &str| {
        sandbox
            .tf("version")
            .env("TFSHIM_LOG", "debug")
            .run()
            .ok()
            .prints(version)
            .stderr
            .contains("reading the module")
    };
    crate::support::wait_until("the module is remembered", || !reads("v1.5.7"));
    let entry = files_under(&sandbox.data().join("modules")).remove(0);
    assert!(!sandbox.read(&entry).contains("s3cret"));

    sandbox.write(&entry, "[1, {");
    sandbox.tfshim("which").run().ok().silent().prints("1.5.7");
    assert_eq!(sandbox.read(&entry), "[1, {");
    sandbox.tf("version").run().ok().silent().prints("v1.5.7");
    assert!(!reads("v1.5.7"));

    require(&sandbox, "override.tf", "~> 1.9.0");
    assert!(reads("v1.9.8"));
    std::fs::remove_file(sandbox.project.join("override.tf")).unwrap();
    // The same size and modification time.
    let file = std::fs::File::open(sandbox.project.join("versions.tf")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    require(&sandbox, "versions.tf", "~> 1.9.0");
    file.set_modified(modified).unwrap();
    assert!(reads("v1.9.8"));
}

#[test]
fn a_module_that_init_downloads_decides_the_next_call() {
    use crate::support::parts::{TF_1_5, TF_1_9, TF_1_15};
    for (real, subdir) in [(TF_1_9, ""), (TF_1_15, ""), (TF_1_15, "//inner")] {
        let sandbox = Sandbox::new(real);
        std::fs::create_dir_all(store(&sandbox).join("versions/1.5.7")).unwrap();
        std::os::unix::fs::symlink(TF_1_5.path(), store(&sandbox).join("versions/1.5.7/terraform")).unwrap();
        require(&sandbox, &format!("../upstream{subdir}/main.tf"), "< 1.6");
        let commit = "cd ../upstream && git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm a";
        sandbox.bash(commit).run().ok();
        let source = format!("git::file://{}/upstream{subdir}", sandbox.root.display());
        sandbox.write("main.tf", format!("module \"m\" {{\n  source = \"{source}\"\n}}\n"));
        sandbox.tf("init").run().exits(1).says("requires \"< 1.6\"").says("run the same command again");
        sandbox.tf("init").run().ok().silent();
        assert_eq!(running(&sandbox), "1.5.7");
    }
}

#[test]
fn a_downloaded_module_that_no_release_satisfies_does_not_block_its_upgrade() {
    let (sandbox, _mirror) = offering(&["1.5.7", "1.9.8"]);
    require(&sandbox, "versions.tf", "> 1.5.7");
    sandbox.write("main.tf", "module \"m\" {\n  source = \"o/n/p\"\n}\n");
    require(&sandbox, ".terraform/modules/m/main.tf", "< 1.6");
    sandbox.tf("version").run().ok().prints("1.9.8").says("terraform init -upgrade");

    require(&sandbox, "versions.tf", ">= 1.0");
    let offline = sandbox.tf("version").env("TFSHIM_INSTALL_AUTO", "false").run().ok().prints("1.9.8");
    offline.says("tfshim install").says("terraform init -upgrade");
}

#[test]
fn tfswitchs_files_yield_to_required_version_as_they_do_in_tfswitch() {
    let sandbox = having(&["1.5.7", "1.9.8"]);
    sandbox.write(".tfswitchrc", "1.5.7\n");
    for (constraint, version) in [(">= 1.5", "1.5.7"), (">= 1.9", "1.9.8")] {
        require(&sandbox, "main.tf", constraint);
        assert_eq!(running(&sandbox), version);
    }
}
