//! What encryption adds to a snapshot, to the first runs after an upgrade, and to calls that need none of it.

use std::path::Path;
use std::time::Duration;

use crate::measure::{Report, medians, show, time};
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

pub fn run(report: &mut Report) {
    snapshot(report);
    upgrade(report);
    #[cfg(target_os = "linux")]
    hung_keychain(report);
}

fn ratio(report: &mut Report, case: &str, times: &[Duration], limit: f64) {
    let ratio = times[1].as_secs_f64() / times[0].as_secs_f64();
    let (result, target) = (format!("{ratio:.2} times"), format!("at most {limit}"));
    report.row(case, &show(times[0]), &show(times[1]), &result, &target, ratio <= limit);
}

fn delay(report: &mut Report, case: &str, times: &[Duration], limit: Duration) {
    let added = times[1].saturating_sub(times[0]);
    let (result, target) = (format!("{} more", show(added)), format!("at most {}", show(limit)));
    report.row(case, &show(times[0]), &show(times[1]), &result, &target, added <= limit);
}

/// Hashes compress about as badly as real attributes can, which leaves the most to encrypt.
fn state(kilobytes: usize) -> String {
    let instance = |index: usize| {
        let text: String = (0..15).map(|part| tfshim::fs::sha256_hex(format!("{index} {part}").as_bytes())).collect();
        serde_json::json!(text)
    };
    let resource = |(index, values): (usize, &[serde_json::Value])| {
        serde_json::json!({
            "mode": "managed", "type": "terraform_data", "name": format!("r{index}"),
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{ "attributes": { "id": index.to_string(), "input": values } }],
        })
    };
    let values: Vec<_> = (0..kilobytes * 1000 / 960).map(instance).collect();
    let resources: Vec<_> = values.chunks(50).enumerate().map(resource).collect();
    serde_json::json!({ "version": 4, "serial": 1, "lineage": "benchmark", "resources": resources }).to_string()
}

fn snapshot(report: &mut Report) {
    let state = state(50_000);
    let [clear, encrypted] = ["backups.recipients = []\n", ""].map(|setting| {
        let sandbox = Sandbox::new(TF_1_15);
        sandbox.write("terraform.tfstate", &state);
        // The hook's parent is the shim, after its snapshot. The hook fails, so Terraform does not run.
        sandbox.user_config(&format!("{setting}[[hooks]]\nwhen = 'pre'\nrun = 'grep VmHWM /proc/$PPID/status; false'"));
        sandbox
    });
    let create = |sandbox: &Sandbox| {
        sandbox.tfshim("backup purge --yes").run().ok();
        time(&mut sandbox.tfshim("backup create"))
    };
    let times = medians(15, &mut [&mut || create(&clear), &mut || create(&encrypted)]);
    assert_eq!([&clear, &encrypted].map(|it| it.snapshots()[0]["encrypted"].clone()), [false, true]);
    ratio(report, "A snapshot of 50 MB: in clear, then encrypted", &times, 1.15);

    if cfg!(target_os = "linux") {
        let [clear, encrypted] = [clear, encrypted].map(|sandbox| {
            let said = sandbox.tf(APPLY).run().exits(1).stderr;
            let kilobytes =
                said.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            kilobytes.map(|kilobytes: f64| kilobytes / 1000.0).expect("VmHWM")
        });
        let (case, result) = ("Peak memory for that snapshot", format!("{:+.1} MB", encrypted - clear));
        let [before, after] = [clear, encrypted].map(|megabytes| format!("{megabytes:.1} MB"));
        report.row(case, &before, &after, &result, "under 64 MB", encrypted < 64.0);
    }
}

/// More is stored in clear than one run has time for.
fn upgrade(report: &mut Report) {
    let [done, upgraded] = [(); 2].map(|()| {
        let sandbox = Sandbox::project(TF_1_15, "resource \"terraform_data\" \"r\" {}");
        sandbox.tf(APPLY).run().ok();
        sandbox
    });
    let object = zstd::encode_all(state(2_000).as_bytes(), 1).unwrap();
    let original = upgraded.write(upgraded.root.join("object"), object);
    let objects = upgraded.data().join("backups/v1/0123456789abcdef/objects");
    let is_clear = |path: &Path| path.extension().is_some_and(|extension| extension == "zst");
    let mut first_plan = || {
        tfshim::fs::remove(&objects).unwrap();
        tfshim::fs::remove(&upgraded.data().join("keys/v1/nothing-in-clear")).unwrap();
        tfshim::fs::create_private_dir(&objects).unwrap();
        for number in 0..2000_u32 {
            let name = format!("{}.tfstate.zst", tfshim::fs::sha256_hex(&number.to_le_bytes()));
            std::fs::hard_link(&original, objects.join(name)).unwrap();
        }
        let taken = time(&mut upgraded.tf("plan"));
        assert!(tfshim::fs::list(&objects).iter().filter(|path| is_clear(path)).count() < 2000);
        taken
    };
    let times = medians(5, &mut [&mut || time(&mut done.tf("plan")), &mut first_plan]);
    delay(report, "A plan: nothing to encrypt, then 2,000 clear snapshots of 2 MB", &times, Duration::from_secs(1));
}

#[cfg(target_os = "linux")]
fn hung_keychain(report: &mut Report) {
    let mut sandbox = Sandbox::project(TF_1_15, "resource \"terraform_data\" \"r\" {}");
    let keyring = crate::support::keyring::Keyring::start(&mut sandbox);
    sandbox.tf(APPLY).run().ok();
    assert_eq!(keyring.secrets(&sandbox).len(), 1);
    keyring.daemon.as_ref().unwrap().signal(nix::sys::signal::Signal::SIGSTOP);
    let compare = |rounds: usize, line: &str| {
        let mut without =
            || time(sandbox.tf(line).env_remove("DBUS_SESSION_BUS_ADDRESS").env_remove("XDG_RUNTIME_DIR"));
        medians(rounds, &mut [&mut without, &mut || time(&mut sandbox.tf(line))])
    };
    delay(report, "An apply: no keychain, then one that hangs", &compare(7, APPLY), Duration::from_secs(2));
    ratio(report, "`terraform fmt`: no keychain, then one that hangs", &compare(101, "fmt"), 1.03);
}
