//! What backups and the guard add to a run.

use std::path::Path;
use std::time::Duration;

use tfshim::ledger::SnapshotId;

use crate::measure::{Report, medians, show, time};
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

pub fn run(report: &mut Report) {
    let [small, large] = [5, 50].map(|megabytes| backups(report, megabytes));
    let growth = large.as_secs_f64() / small.as_secs_f64();
    let (case, result) = ("One snapshot, 5 MB then 50 MB of state", format!("{growth:.1} times for 10 times the size"));
    report.row(case, &show(small), &show(large), &result, "linear: at most 12", growth <= 12.0);
    pulls(report);
    long_history(report);
    guard(report);
}

fn added(report: &mut Report, case: &str, times: &[Duration], limit: f64) {
    let percent = (times[1].as_secs_f64() / times[0].as_secs_f64() - 1.0) * 100.0;
    let (result, target) = (format!("{percent:+.1}%"), format!("at most {limit}%"));
    report.row(case, &show(times[0]), &show(times[1]), &result, &target, percent <= limit);
}

/// Returns the time of one snapshot of new content.
fn backups(report: &mut Report, megabytes: usize) -> Duration {
    // Each instance holds 25 kB twice, as input and output. Hashes compress about as badly as real attributes can.
    let main = format!(
        "resource \"terraform_data\" \"r\" {{\n  count = {}\n  input = file(\"data/${{count.index}}\")\n}}\n",
        megabytes * 20
    );
    let sandbox = Sandbox::project(TF_1_15, &main);
    let instance = |index: usize| {
        let text: String = (0..391).map(|part| tfshim::fs::sha256_hex(format!("{index} {part}").as_bytes())).collect();
        sandbox.write(format!("data/{index}"), &text);
        let value = serde_json::json!({ "value": text, "type": "string" });
        let attributes =
            serde_json::json!({ "id": index.to_string(), "input": value, "output": value, "triggers_replace": null });
        serde_json::json!({ "index_key": index, "schema_version": 0, "attributes": attributes })
    };
    // Written directly: a first apply would rewrite the whole file once for each instance.
    let state = serde_json::json!({
        "version": 4, "terraform_version": TF_1_15.version, "serial": 1, "lineage": "benchmark", "outputs": {},
        "resources": [{
            "mode": "managed", "type": "terraform_data", "name": "r",
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": (0..megabytes * 20).map(instance).collect::<Vec<_>>(),
        }],
    });
    sandbox.write("terraform.tfstate", state.to_string());
    sandbox.bare(APPLY).run().ok().prints("0 added, 0 changed");

    let rounds = if megabytes > 10 { 7 } else { 15 };
    let times = medians(rounds, &mut [&mut || time(&mut sandbox.bare(APPLY)), &mut || time(&mut sandbox.tf(APPLY))]);
    added(report, &format!("No-change apply, {megabytes} MB of local state"), &times, 10.0);
    if cfg!(target_os = "linux") {
        // A post hook's parent is the shim, after both of its snapshots.
        sandbox.user_config("[[hooks]]\nwhen = 'post'\nrun = 'grep VmHWM /proc/$PPID/status'");
        sandbox.tfshim("backup purge --yes").run().ok();
        let said = sandbox.tf(&format!("{APPLY} -replace=terraform_data.r[0]")).run().ok().stderr;
        let peak =
            said.split_whitespace().nth(1).and_then(|kilobytes| kilobytes.parse::<f64>().ok()).expect("VmHWM") / 1000.0;
        let case = format!("The shim's peak memory in an apply that changes {megabytes} MB of state");
        report.row(&case, "", &format!("{peak:.0} MB"), "", "under 64 MB", peak < 64.0);
    }
    let mut snapshot = || {
        sandbox.tfshim("backup purge --yes").run().ok();
        time(&mut sandbox.tfshim("backup create"))
    };
    medians(7, &mut [&mut snapshot])[0]
}

fn pulls(report: &mut Report) {
    let sandbox = Sandbox::new(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", "resource \"terraform_data\" \"r\" {}");
    for line in ["init", APPLY] {
        sandbox.bare(line).run().ok();
    }
    let reads = |mut command: std::process::Command| {
        let before = http.held().reads;
        command.run().ok();
        http.held().reads - before
    };
    let (pull, bare, shim) = (reads(sandbox.bare("state pull")), reads(sandbox.bare(APPLY)), reads(sandbox.tf(APPLY)));
    let pulls = (shim - bare) as f64 / pull as f64;
    let [bare, shim] = [bare, shim].map(|reads| format!("{reads} reads"));
    report.row("Apply on the http backend", &bare, &shim, &format!("{pulls} pulls added"), "at most 2", pulls <= 2.0);
}

fn long_history(report: &mut Report) {
    let [short, long] = [500, 2000].map(with_snapshots);
    for command in ["doctor", "backup prune --damaged"] {
        let run = |sandbox: &Sandbox| {
            let started = std::time::Instant::now();
            // The doctor also finds that this machine was never set up.
            sandbox.tfshim(command).run().prints("snapshots").never("damaged");
            started.elapsed()
        };
        let times = medians(7, &mut [&mut || run(&short), &mut || run(&long)]);
        let growth = times[1].as_secs_f64() / times[0].as_secs_f64();
        let case = format!("`tfshim {command}`, 500 snapshots then 2,000");
        let result = format!("{growth:.1} times for 4 times as many");
        report.row(&case, &show(times[0]), &show(times[1]), &result, "linear: at most 5", growth <= 5.0);
    }
}

/// All but the first are written directly, which takes a fraction of the time.
fn with_snapshots(count: usize) -> Sandbox {
    let sandbox = Sandbox::new(TF_1_15);
    let state = |serial: usize| format!(r#"{{"version": 4, "serial": {serial}, "lineage": "benchmark"}}"#);
    sandbox.write("terraform.tfstate", state(0));
    let mut description = sandbox.tfshim("backup create --json").run().ok().json();
    let history = Path::new(description["file"].as_str().unwrap()).ancestors().nth(2).unwrap().to_owned();
    for state in (1..count).map(state) {
        let sha256 = tfshim::fs::sha256_hex(state.as_bytes());
        let id = SnapshotId::new(jiff::Timestamp::now(), &sha256);
        let object = zstd::encode_all(state.as_bytes(), 1).unwrap();
        sandbox.write(history.join(format!("objects/{sha256}.tfstate.zst")), object);
        (description["id"], description["sha256"]) = (id.as_str().into(), sha256.into());
        sandbox.write(history.join(format!("snapshots/{id}.json")), description.to_string());
    }
    assert_eq!(sandbox.snapshots().len(), count);
    sandbox
}

fn guard(report: &mut Report) {
    let main = |count: usize| format!("resource \"terraform_data\" \"r\" {{\n  count = {count}\n  input = \"x\"\n}}\n");
    let sandbox = Sandbox::project(TF_1_15, &main(1000));
    sandbox.bare(APPLY).run().ok();
    // Half exist and half are to be created, so that the plan's previous state is read too.
    sandbox.write("main.tf", main(2000));
    let plan = "plan -out=saved";
    let times = medians(61, &mut [&mut || time(&mut sandbox.bare(plan)), &mut || time(&mut sandbox.tf(plan))]);
    added(report, "`plan -out` of 2,000 resources", &times, 5.0);
}
