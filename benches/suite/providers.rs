//! The provider store beside Terraform's own ways.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tfshim::{fs, ui};

use crate::measure::{Report, medians, show, time};
use crate::support::Sandbox;
use crate::support::parts::{self, TF_1_15};
use crate::support::registry::{Registry, own_platform};

const PROJECTS: usize = 20;
const WARM_ROUNDS: usize = 9;
const BYTES_PER_SECOND: u64 = 10_000_000;
const SMALL: [(&str, &str); 2] = [("null", "3.2.4"), ("random", "3.8.1")];
const AWS: [(&str, &str); 1] = [("aws", "6.46.0")];
const LOCK: &str = ".terraform.lock.hcl";

pub fn run(report: &mut Report) {
    let registry = Registry::full_size(&SMALL);
    registry.limit_speed(BYTES_PER_SECOND);
    three_platforms(report, &registry);
    one_platform(report, &registry);
    large_provider(report);
}

/// A warm store beside a bare `init` whose downloads cost nothing.
pub fn run_warm(report: &mut Report) {
    let registry = Registry::full_size(&SMALL);
    registry.publish_module("part", &configuration(&SMALL[..1]));
    let with_module = configuration(&SMALL) + "module \"part\" { source = \"acme/part/null\" }\n";
    let direct = machine(&registry);
    warm_init(report, "no modules", &direct, &registry, &configuration(&SMALL));
    warm_init(report, "a registry module", &direct, &registry, &with_module);
    // Only there can Go be told to trust a private certificate authority.
    if cfg!(target_os = "linux") {
        let mut mirrored = Sandbox::new(TF_1_15);
        let block = registry.as_mirror(&mut mirrored);
        registry.serve(&mirrored, &format!("provider_installation {{\n {block}\n}}\n"));
        warm_init(report, "a network mirror", &mirrored, &registry, &configuration(&SMALL));
    }
}

fn warm_init(report: &mut Report, with: &str, sandbox: &Sandbox, registry: &Registry, configuration: &str) {
    sandbox.write("main.tf", configuration);
    for name in [".terraform", LOCK] {
        fs::remove(&sandbox.project.join(name)).unwrap();
    }
    time(&mut sandbox.tf("init"));
    let lock = sandbox.read(LOCK);
    registry.take_downloads();
    for (case, has_lock_file) in [("and a lock file", true), ("and no lock file", false)] {
        let fresh = |mut init: Command, downloads: usize| {
            fs::remove(&sandbox.project.join(".terraform")).unwrap();
            if !has_lock_file {
                fs::remove(&sandbox.project.join(LOCK)).unwrap();
            }
            let elapsed = time(&mut init);
            assert_eq!((sandbox.read(LOCK), registry.take_downloads().len()), (lock.clone(), downloads));
            elapsed
        };
        let times = medians(
            WARM_ROUNDS,
            &mut [&mut || fresh(sandbox.bare("init"), SMALL.len()), &mut || fresh(sandbox.tf("init"), 0)],
        );
        let ratio = times[1].as_secs_f64() / times[0].as_secs_f64();
        report.row(
            &format!("Warm `init` of a fresh project with {with} {case}, against free downloads"),
            &format!("{}, {}", show(times[0]), ui::count(SMALL.len(), "download")),
            &format!("{}, 0 downloads", show(times[1])),
            &format!("{ratio:.2}× the time"),
            "at most 1×",
            ratio <= 1.0,
        );
    }
}

fn three_platforms(report: &mut Report, registry: &Registry) {
    let platforms = [own_platform(), "freebsd_amd64".to_owned(), "windows_amd64".to_owned()];
    let mut hiding = machine(registry);
    hiding.set("TFSHIM_PROVIDERS_CACHE", "hide");
    let lock = format!("providers lock -platform={}", platforms.join(" -platform="));
    let baseline = fresh_projects(&hiding, registry, || vec![hiding.tf("init"), hiding.bare(&lock)]);

    let mut storing = machine(registry);
    storing.set("TFSHIM_PROVIDERS_PLATFORMS", platforms.join(","));
    let shim = fresh_projects(&storing, registry, || vec![storing.tf("init")]);
    compare(report, "20 fresh projects, 3 platforms, against `hide` and `providers lock`", &baseline, &shim, 10.0);

    let one_copy: u64 =
        SMALL.iter().map(|(name, version)| parts::provider(name, version).metadata().unwrap().len()).sum();
    let copies = disk_use(&storing) as f64 / one_copy as f64;
    let (before, after) = (ui::size(disk_use(&hiding)), ui::size(disk_use(&storing)));
    report.row(
        "Disk for those projects and the store",
        &before,
        &after,
        &format!("{copies:.2} copies"),
        "1 copy",
        copies < 1.05,
    );
}

fn one_platform(report: &mut Report, registry: &Registry) {
    let caching = with_own_cache(machine(registry));
    let baseline = fresh_projects(&caching, registry, || vec![caching.bare("init")]);
    let storing = machine(registry);
    let shim = fresh_projects(&storing, registry, || vec![storing.tf("init")]);
    compare(report, "20 fresh projects, 1 platform, against Terraform's own cache", &baseline, &shim, 5.0);
}

fn large_provider(report: &mut Report) {
    let registry = Registry::start(&AWS);
    let (caching, storing) = (with_own_cache(machine(&registry)), machine(&registry));
    for (sandbox, mut init) in [(&caching, caching.bare("init")), (&storing, storing.tf("init"))] {
        sandbox.write("main.tf", configuration(&AWS));
        time(&mut init);
    }
    let lock = caching.read(LOCK);
    registry.take_downloads();
    let fresh = |sandbox: &Sandbox, mut init: Command, has_lock_file: bool| {
        fs::remove(&sandbox.project.join(".terraform")).unwrap();
        if !has_lock_file {
            fs::remove(&sandbox.project.join(LOCK)).unwrap();
        }
        let elapsed = time(&mut init);
        assert_eq!(sandbox.read(LOCK), lock);
        elapsed
    };
    let times = medians(
        5,
        &mut [
            &mut || fresh(&caching, caching.bare("init"), true),
            &mut || fresh(&storing, storing.tf("init"), true),
            &mut || fresh(&storing, storing.tf("init"), false),
        ],
    );
    assert!(registry.take_downloads().is_empty());
    for (case, shim) in [("with a lock file", times[1]), ("without one", times[2])] {
        let ratio = shim.as_secs_f64() / times[0].as_secs_f64();
        let case = format!("Warm `init` of aws {case}, against a warm cache and a complete lock file");
        report.row(&case, &show(times[0]), &show(shim), &format!("{ratio:.2}× the time"), "at most 1.1×", ratio <= 1.1);
    }
}

struct Batch {
    time: Duration,
    downloads: usize,
    lock_files: Vec<String>,
}

fn fresh_projects(sandbox: &Sandbox, registry: &Registry, commands: impl Fn() -> Vec<Command>) -> Batch {
    let (mut total, mut lock_files) = (Duration::ZERO, Vec::new());
    for index in 0..PROJECTS {
        let main = sandbox.write(format!("p{index}/main.tf"), configuration(&SMALL));
        for mut command in commands() {
            total += time(command.current_dir(main.parent().unwrap()));
        }
        lock_files.push(sandbox.read(main.with_file_name(LOCK)));
    }
    Batch { time: total, downloads: registry.take_downloads().len(), lock_files }
}

fn compare(report: &mut Report, case: &str, baseline: &Batch, shim: &Batch, target: f64) {
    assert_eq!(shim.lock_files, baseline.lock_files);
    let cell = |batch: &Batch| format!("{}, {}", show(batch.time), ui::count(batch.downloads, "download"));
    let ratio = baseline.time.as_secs_f64() / shim.time.as_secs_f64();
    report.row(
        case,
        &cell(baseline),
        &cell(shim),
        &format!("{ratio:.1}× faster"),
        &format!("at least {target}×"),
        ratio >= target,
    );
}

fn machine(registry: &Registry) -> Sandbox {
    let sandbox = Sandbox::new(TF_1_15);
    registry.serve(&sandbox, "");
    sandbox
}

fn with_own_cache(mut sandbox: Sandbox) -> Sandbox {
    let cache = sandbox.home.join("cache");
    std::fs::create_dir(&cache).unwrap();
    sandbox.set("TF_PLUGIN_CACHE_DIR", cache);
    sandbox
}

fn configuration(providers: &[(&str, &str)]) -> String {
    let line = |(name, version): &(&str, &str)| {
        format!("{name} = {{ source = \"hashicorp/{name}\", version = \">= {version}\" }}\n")
    };
    format!("terraform {{\nrequired_providers {{\n{}}}\n}}\n", providers.iter().map(line).collect::<String>())
}

/// Hard links count once.
fn disk_use(sandbox: &Sandbox) -> u64 {
    fn visit(path: &Path, sizes: &mut BTreeMap<u64, u64>) {
        match path.symlink_metadata().unwrap() {
            file if file.is_file() => drop(sizes.insert(file.ino(), file.len())),
            dir if dir.is_dir() => fs::list(path).iter().for_each(|child| visit(child, sizes)),
            _ => {}
        }
    }
    let mut sizes = BTreeMap::new();
    visit(&sandbox.root, &mut sizes);
    sizes.values().sum()
}
