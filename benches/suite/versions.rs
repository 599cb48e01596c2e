//! What the shim adds to a call, beside a bare `exec`, tfenv and mise, with a stand-in that does nothing.
//!
//! tfenv is taken from the checkout that `TFSHIM_BENCH_TFENV` names, and mise from
//! `tests/parts.sh mise` or PATH. The stand-in and the bare `exec` are built with `cc`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::measure::{Report, show, time};
use crate::support::{Run, Sandbox, parts};

const ROUNDS: usize = 300;
const VERSION: &str = "1.9.8";
const PINNED: &str = "Pin two directories up";
const FLOOR_FACTOR: f64 = 1.8;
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
    sandbox.write("by-mise/mise.toml", format!("[tools]\nterraform = \"{VERSION}\"\n"));
    sandbox.write("by-mise/envs/prod/main.tf", "");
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
    let [bare, floor, plain, pinned, by_mise, module, tfenv, mise] = race([
        Some(call(&stand_in, "plain")),
        Some(call(&build_floor(&sandbox, &stand_in), "plain")),
        Some(call(&shim, "plain")),
        Some(call(&shim, "pinned/envs/prod")),
        Some(call(&shim, "by-mise/envs/prod")),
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

    let floor = added(floor).unwrap();
    let module_case = format!("`required_version` in 50 files and 5 child modules ({} kB)", size / 1000);
    for (case, ours, limit) in [
        (PINNED, pinned, Some(FLOOR_FACTOR)),
        ("`mise.toml` two directories up", by_mise, None),
        (&module_case, module, None),
    ] {
        let ours = added(ours).unwrap();
        report.row(
            case,
            &format!("a C program that only calls `exec` adds {}", show(floor)),
            &format!("adds {}", show(ours)),
            &format!("{:.1}× the floor", ours.div_duration_f64(floor)),
            &limit.map_or_else(|| "none".to_owned(), |limit| format!("at most {limit}×")),
            limit.is_none_or(|limit| ours <= floor.mul_f64(limit)),
        );
    }

    // These ratios move with the machine, so they have no target.
    let no_tfenv = "**tfenv NOT MEASURED**: set TFSHIM_BENCH_TFENV to a checkout";
    let no_mise = "**mise NOT MEASURED**: run tests/parts.sh mise";
    for (case, ours, (name, theirs, absent)) in [
        (PINNED, pinned, ("tfenv", tfenv, no_tfenv)),
        (PINNED, pinned, ("mise", mise, no_mise)),
        (&module_case, module, ("tfenv with a pin", tfenv, no_tfenv)),
    ] {
        let ours = added(ours).unwrap();
        let (baseline, result) = match added(theirs) {
            Some(theirs) => {
                (format!("{name} adds {}", show(theirs)), format!("1/{:.1}", theirs.div_duration_f64(ours)))
            }
            None => (absent.to_owned(), "**not compared**".to_owned()),
        };
        report.row(case, &baseline, &format!("adds {}", show(ours)), &result, "none", true);
    }
}

/// The median time of each command that is present, after one warm-up. Each round has a new order,
/// because a call is slower after one that has emptied the processor's caches.
fn race<const N: usize>(mut commands: [Option<Command>; N]) -> [Option<Duration>; N] {
    let mut samples = [const { Vec::new() }; N];
    let mut order: Vec<usize> = (0..N).collect();
    let mut random = fastrand::Rng::with_seed(27388);
    for _ in 0..=ROUNDS {
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].extend(commands[index].as_mut().map(time));
        }
    }
    samples.map(|mut samples| Some(*samples.get_mut(1..)?.select_nth_unstable(ROUNDS / 2).1))
}

fn build_stand_in(sandbox: &Sandbox) -> PathBuf {
    let main = format!("int main(void) {{ return puts(\"Terraform v{VERSION}\") < 0; }}");
    compile(sandbox, "stand-in/terraform.c", &format!("#include <stdio.h>\n{main}\n"))
}

/// The least that a dynamically linked shim can do.
fn build_floor(sandbox: &Sandbox, stand_in: &Path) -> PathBuf {
    let main = format!("int main(int count, char **args) {{ return execv({stand_in:?}, args); }}");
    compile(sandbox, "floor/terraform.c", &format!("#include <unistd.h>\n{main}\n"))
}

fn compile(sandbox: &Sandbox, file: &str, code: &str) -> PathBuf {
    let source = sandbox.write(file, code);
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
