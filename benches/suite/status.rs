//! `tfshim status` on a machine that knows many states.

use std::time::Duration;

use tfshim::ledger::{Inventory, Note, Run, RunEntry, RunPlace, Sequence, StateId};

use crate::measure::{Report, medians, show, time};
use crate::support::parts::TF_1_15;
use crate::support::{Run as _, Sandbox};

const STATES: usize = 2000;
const RUNS_EACH: usize = 10;
const RESOURCES_EACH: usize = 20;
const TARGET: Duration = Duration::from_millis(50);

pub fn run(report: &mut Report) {
    let [alone, crowded] = [(); 2].map(|()| {
        let sandbox = Sandbox::new(TF_1_15);
        sandbox.apply(&format!("resource \"terraform_data\" \"a\" {{ count = {RESOURCES_EACH} }}"));
        sandbox
    });
    add_states(&crowded);
    let rows = crowded.tfshim("status --all --json").run().ok().json();
    assert_eq!(rows.as_array().map(Vec::len), Some(STATES));

    for line in ["status", "status --all"] {
        let times = medians(41, &mut [&mut || time(&mut alone.tfshim(line)), &mut || time(&mut crowded.tfshim(line))]);
        let case = format!("`tfshim {line}`: 1 state in the ledger, then 2,000");
        let ratio = format!("{:.1}× the time", times[1].div_duration_f64(times[0]));
        report.row(&case, &show(times[0]), &show(times[1]), &ratio, "under 50 ms", times[1] < TARGET);
    }
}

/// Copies of the real run and its inventory, on remote states, each with the directories that an apply leaves.
fn add_states(sandbox: &Sandbox) {
    let ledger = sandbox.ledger();
    let journal = ledger.journals().remove(0);
    let (real, inventory): (Run, Inventory) = (journal.runs().remove(0), journal.inventory().unwrap());
    let is_written = ledger.import(|import| {
        for number in 1..STATES {
            let (state, dir) = (format!("s3:bucket/unit-{number}"), sandbox.root.join(format!("live/unit-{number}")));
            let state_id = StateId::of_address(state.as_bytes());
            std::fs::create_dir_all(&dir)?;
            tfshim::fs::create_private_dir(&sandbox.data().join("backups/v1").join(&state_id).join("snapshots"))?;
            let records = sandbox.data().join("records/v1").join(&state_id);
            std::fs::create_dir_all(&records)?;
            ["lock", "lineage.json"].iter().try_for_each(|name| std::fs::write(records.join(name), "null"))?;
            let dir = dir.to_string_lossy().into_owned();
            let place = Run { state, state_id, state_file: None, project: dir.clone(), dir, ..real.clone() };
            for nth in 0..RUNS_EACH {
                let seq = Sequence(-((number * RUNS_EACH + nth) as i64));
                import.add(RunEntry::new(Run { id: nth.to_string(), seq, ..place.clone() }), RunPlace::Log)?;
            }
            import.note(&place.state_id, Note::Inventory(inventory.clone()))?;
        }
        Ok(())
    });
    assert!(is_written, "{:?}", ledger.take_problem());
}
