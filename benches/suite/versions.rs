//! What the shim adds to a call, beside tfenv and mise, with a stand-in that does nothing.
//!
//! tfenv is taken from the checkout that `TFSHIM_BENCH_TFENV` names, and mise from
//! `tests/parts.sh mise` or PATH. The stand-in is built with `cc`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::measure::{Report, medians, show, time};
use crate::support::{Run, Sandbox, parts};

const ROUNDS: usize = 300;
const VERSION: &str = "1.9.8";
const PASS_THROUGH_LIMIT: Duration = Duration::from_millis(2);

pub fn run(report: &mut Report) {
    let mut sandbox = Sandbox::empty();
    let stand_in = build_stand_in(&sandbox);
    let config_dir = sandbox.root.join("tfenv");
    sandbox.set("TFENV_CONFIG_DIR", &config_dir);
    link(&stand_in, &config_dir.join(format!("versions/{VERSION}/terraform")));
    link(&stand_in, &sandbox.root.join("real/terraform"));
    sandbox.write("pinned/.terraform-version", VERSION);
    sandbox.write("pinned/.tool-versions", format!("terraform {VERSION}"));
    sandbox.write("pinned/envs/prod/main.tf", "");
    sandbox.write("plain/main.tf", "");
    let size = write_module(&sandbox, "module");

    // A module is remembered only once its files have been left alone for a moment.
    std::thread::sleep(Duration::from_secs(3));

    let call = |program: &Path, dir: &str| {
        let mut command = sandbox.command(program);
        command.arg("version").current_dir(sandbox.project.join(dir));
        assert_eq!(command.run().ok().stdout, format!("Terraform v{VERSION}\n"), "{command:?}");
        command
    };
    let shim = sandbox.root.join("shims/terraform");
    let tfenv = std::env::var_os("TFSHIM_BENCH_TFENV").map(|dir| Path::new(&dir).join("bin/terraform"));
    let mise = mise_shim(&sandbox, &stand_in);
    let [bare, plain, pinned, module, tfenv, mise] = race([
        Some(call(&stand_in, "plain")),
        Some(call(&shim, "plain")),
        Some(call(&shim, "pinned/envs/prod")),
        Some(call(&shim, "module")),
        tfenv.map(|tfenv| call(&tfenv, "pinned/envs/prod")),
        mise.map(|mise| call(&mise, "pinned/envs/prod")),
    ]);

    let bare = bare.unwrap();
    let added = |total: Option<Duration>| total.map(|total| total.saturating_sub(bare));
    let plain = added(plain).unwrap();
    let case = "Pass-through command, next binary on PATH";
    let result = format!("adds {}", show(plain));
    report.row(
        case,
        &format!("bare {}", show(bare)),
        &show(bare + plain),
        &result,
        "2 ms",
        plain <= PASS_THROUGH_LIMIT,
    );

    let no_tfenv = "**tfenv NOT MEASURED**: set TFSHIM_BENCH_TFENV to a checkout";
    let no_mise = "**mise NOT MEASURED**: run tests/parts.sh mise";
    let module_case = format!("`required_version` in 50 files and 5 child modules ({} kB)", size / 1000);
    for (case, ours, (name, theirs, absent), share) in [
        ("Pin two directories up", pinned, ("tfenv", tfenv, no_tfenv), Some(10)),
        ("Pin two directories up", pinned, ("mise", mise, no_mise), None),
        (&module_case, module, ("tfenv with a pin", tfenv, no_tfenv), Some(5)),
    ] {
        let ours = added(ours).unwrap();
        let target = share.map_or_else(|| "none".to_owned(), |share| format!("1/{share}"));
        let (baseline, result, is_met) = match added(theirs) {
            Some(theirs) => (
                format!("{name} adds {}", show(theirs)),
                format!("1/{:.1}", theirs.div_duration_f64(ours)),
                share.is_none_or(|share| ours * share <= theirs),
            ),
            None => (absent.to_owned(), "**not compared**".to_owned(), true),
        };
        report.row(case, &baseline, &format!("adds {}", show(ours)), &result, &target, is_met);
    }
}

/// The median time of each command that is present.
fn race<const N: usize>(mut commands: [Option<Command>; N]) -> [Option<Duration>; N] {
    let mut timers: Vec<_> = commands.iter_mut().flatten().map(|command| move || time(command)).collect();
    let mut contenders: Vec<&mut dyn FnMut() -> Duration> = timers.iter_mut().map(|timer| timer as _).collect();
    let mut times = medians(ROUNDS, &mut contenders).into_iter();
    commands.map(|command| command.and_then(|_| times.next()))
}

fn build_stand_in(sandbox: &Sandbox) -> PathBuf {
    let source = format!("#include <stdio.h>\nint main(void) {{ return puts(\"Terraform v{VERSION}\") < 0; }}\n");
    let source = sandbox.write("stand-in/terraform.c", source);
    Command::new("cc").arg("-O2").arg(&source).arg("-o").arg(source.with_extension("")).run().ok();
    source.with_extension("")
}

fn link(target: &Path, path: &Path) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

fn mise_shim(sandbox: &Sandbox, stand_in: &Path) -> Option<PathBuf> {
    let mise = Some(parts::root().join("bin/mise")).filter(|it| it.exists()).or_else(|| which::which("mise").ok())?;
    let data = sandbox.home.join(".local/share/mise");
    for path in ["terraform", "bin/terraform"] {
        link(stand_in, &data.join(format!("installs/terraform/{VERSION}/{path}")));
    }
    sandbox.write(sandbox.home.join(".config/mise/config.toml"), "[settings]\noffline = true\n");
    link(&mise, &data.join("shims/terraform"));
    Some(data.join("shims/terraform"))
}

/// Every root file calls a module, so none can be skipped unread. Returns the bytes written.
fn write_module(sandbox: &Sandbox, dir: &str) -> usize {
    let resource = |n: usize| {
        format!(
            "# Keeps the logs of service {n}.\nresource \"aws_s3_bucket\" \"logs_{n}\" {{\n  \
             bucket = \"${{var.prefix}}-logs-{n}\"\n  tags   = merge(var.tags, {{ Name = \"logs-{n}\" }})\n\n  \
             lifecycle {{\n    ignore_changes = [tags[\"Owner\"]]\n  }}\n}}\n\n"
        )
    };
    let resources = |file: usize| (0..12).map(|n| resource(file * 12 + n)).collect::<String>();
    let require = |constraint: &str| format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n");
    let mut files = vec![("versions.tf".to_owned(), require("~> 1.5"))];
    for n in 1..50 {
        let call = format!("module \"m{n}\" {{\n  source = \"./modules/m{}\"\n  tags   = var.tags\n}}\n", n % 5);
        files.push((format!("part{n}.tf"), resources(n) + &call));
    }
    for n in 0..5 {
        files.push((format!("modules/m{n}/versions.tf"), require(">= 1.9")));
        files.extend((0..3).map(|file| (format!("modules/m{n}/part{file}.tf"), resources(file))));
    }
    files.iter().map(|(name, text)| (sandbox.write(format!("{dir}/{name}"), text), text.len()).1).sum()
}
