//! The plans that `recover --adopt` needs must grow with the depth of the graph, and not with its size.

use std::time::{Duration, Instant};

use crate::measure::{Report, show, time};
use crate::support::backends::Http;
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, layers};
use crate::support::{Run, Sandbox};

const RESOURCES: usize = 2000;
const MOST_PLANS: usize = 6;

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new(TF_1_15);
    let http = Http::start(&sandbox);
    sandbox.write("main.tf", layers(RESOURCES));
    sandbox.bare("init").run().ok();
    // Otherwise a slow machine would save most of them on the way.
    http.held().refuses_writes = true;
    let mut job = sandbox.start(sandbox.tf(APPLY));
    while !sandbox.exists("started") {
        assert!(job.child.try_wait().unwrap().is_none(), "{}", job.output());
        std::thread::sleep(Duration::from_millis(100));
    }
    job.kill();
    http.held().refuses_writes = false;

    let started = Instant::now();
    let ran = sandbox.tfshim("recover --adopt --yes --json").run().ok();
    let (taken, plans) = (started.elapsed(), ran.stderr.matches("tfshim: plan ").count());
    assert_eq!(ran.json()["adopted"].as_array().unwrap().len(), RESOURCES);
    let one_plan = time(&mut sandbox.bare("plan"));
    report.row(
        "Adopting 2,000 resources in three layers",
        &format!("{} for one plan", show(one_plan)),
        &show(taken),
        &format!("{plans} plans, {:.1} times as long", taken.div_duration_f64(one_plan)),
        &format!("at most {MOST_PLANS} plans"),
        plans <= MOST_PLANS,
    );
}
