//! Kills at seeded moments of a fast apply that creates real files.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use serde_json::Value;

use super::id;
use crate::support::backends::Http;
use crate::support::parts::{TF_1_15, TOFU};
use crate::support::project::{APPLY, Job};
use crate::support::{Real, Run, Sandbox};

const KILLS_VARIABLE: &str = "TFSHIM_STRESS_KILLS";
const WHOLE_GROUP: &str = "the group";
const FILES: usize = 30;
/// So many are in the state before each killed apply.
const OLD_FILES: usize = 3;

/// tests/stress.sh asks for more.
#[test]
fn kills_lose_nothing() {
    let kills: usize = std::env::var(KILLS_VARIABLE).map_or(6, |kills| kills.parse().expect(KILLS_VARIABLE));
    let places =
        [("local Terraform", TF_1_15, false), ("local OpenTofu", TOFU, false), ("http backend", TF_1_15, true)];
    let counts: Vec<Counts> = std::thread::scope(|scope| {
        let start = |(number, (_, real, is_remote)): (usize, (&str, Real, bool))| {
            scope.spawn(move || Site::new(real, is_remote).kill_applies((kills + number) / places.len(), number as u64))
        };
        let threads: Vec<_> = places.into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    println!(
        "| State | Kills | Left empty or torn | Files made | In the state | Listed as created | Listed as in flight | Start not yet read | Lost |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for ((name, ..), Counts { kills, damaged, saved, created, in_flight, unread, lost }) in places.iter().zip(&counts) {
        let (unread, lost) = (unread.values().sum::<usize>(), lost.len());
        let made = saved + created + in_flight + unread + lost;
        println!("| {name} | {kills} | {damaged} | {made} | {saved} | {created} | {in_flight} | {unread} | {lost} |");
    }
    let lost: Vec<&String> = counts.iter().flat_map(|counts| &counts.lost).collect();
    assert!(lost.is_empty(), "{lost:#?}");
    // More than this would mean that the shim falls behind.
    let unread: Vec<&String> = counts.iter().flat_map(|counts| counts.unread.keys()).collect();
    assert!(unread.len() <= 1 + kills / 100, "{unread:#?}");
}

#[derive(Default)]
struct Counts {
    kills: usize,
    damaged: usize,
    saved: usize,
    created: usize,
    in_flight: usize,
    /// By round: files whose "Creating..." was still in the pipe when the shim was killed too. Terraform does not
    /// wait for its output to be read, so nothing can record those.
    unread: BTreeMap<String, usize>,
    lost: Vec<String>,
}

struct Site {
    sandbox: Sandbox,
    http: Option<Http>,
    /// The state from before each killed apply.
    start: String,
}

impl Site {
    fn new(real: Real, is_remote: bool) -> Self {
        let main = |count: usize| {
            format!(
                "resource \"local_file\" \"f\" {{\n count = {count}\n filename = \"made/${{count.index}}\"\n content = count.index\n}}\n"
            )
        };
        let sandbox = Sandbox::with_providers(real);
        let http = is_remote.then(|| Http::start(&sandbox));
        sandbox.write("main.tf", main(OLD_FILES));
        for line in ["init", APPLY] {
            sandbox.bare(line).run().ok();
        }
        sandbox.write("main.tf", main(FILES));
        // Planning takes longer than applying, and loses nothing, so it is done once.
        sandbox.bare("plan -out=saved").run().ok();
        let mut site = Self { sandbox, http, start: String::new() };
        site.start = site.state();
        site
    }

    fn kill_applies(&self, kills: usize, seed: u64) -> Counts {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(33264 + seed), Counts::default());
        for round in 1..=kills {
            self.reset();
            let mut job = self.sandbox.start(self.sandbox.tf("apply -no-color saved"));
            // One kill in ten aims at the shim's own first steps. The others wait for some file to be
            // made, which holds them to the apply itself however fast the machine is.
            if random.u8(..10) == 0 {
                std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
            } else {
                self.wait_for_files(&mut job, random.usize(OLD_FILES + 1..=FILES));
                std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            }
            let victim = self.kill(&job, random.u8(..10));
            if victim == "Terraform" {
                // Its provider outlives it, as it does without the shim.
                job.wait();
                job.kill();
            }
            job.wait_for_group();
            self.check(&mut counts, &format!("round {round}, {victim} killed"), victim, &job.output());
        }
        counts
    }

    fn reset(&self) {
        for index in OLD_FILES..FILES {
            let _ = std::fs::remove_file(self.sandbox.project.join(format!("made/{index}")));
        }
        tfshim::fs::remove(&self.sandbox.data().join("records")).unwrap();
        tfshim::fs::remove(&self.sandbox.data().join("journal")).unwrap();
        tfshim::fs::remove(&self.sandbox.data().join("backups")).unwrap();
        match &self.http {
            Some(http) => {
                let mut held = http.held();
                (held.state, held.lock) = (self.start.clone().into_bytes(), None);
            }
            None => drop(self.sandbox.write("terraform.tfstate", &self.start)),
        }
    }

    fn wait_for_files(&self, job: &mut Job, count: usize) {
        let started = Instant::now();
        while self.files().len() < count {
            let has_ended = job.child.try_wait().unwrap().is_some() && self.files().len() < count;
            assert!(!has_ended && started.elapsed() < Duration::from_secs(120), "{}", job.output());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Any of them may have ended already, or not begun.
    fn kill(&self, job: &Job, dice: u8) -> &'static str {
        match dice {
            0 => {
                let _ = kill(job.pid(), Signal::SIGKILL);
                "the shim"
            }
            1 => {
                let real =
                    job.members().into_iter().find(|(_, line)| line.contains("/real/") && line.contains(" apply"));
                let _ = real.map(|(pid, _)| kill(pid, Signal::SIGKILL));
                "Terraform"
            }
            _ => {
                let _ = killpg(job.pid(), Signal::SIGKILL);
                WHOLE_GROUP
            }
        }
    }

    fn check(&self, counts: &mut Counts, round: &str, victim: &str, screen: &str) {
        let (sandbox, left) = (&self.sandbox, self.state());
        counts.kills += 1;
        let snapshots: Vec<String> =
            sandbox.snapshots().iter().map(|snapshot| sandbox.snapshot(id(snapshot))).collect();
        let sizes: Vec<usize> = snapshots.iter().map(|snapshot| addresses(snapshot).expect(round).len()).collect();
        assert!(left == self.start || sizes.contains(&OLD_FILES), "{round}: the state from before is lost");
        if addresses(&left).is_none() {
            counts.damaged += 1;
            sandbox.tf(APPLY).run().exits(1).says("backup restore");
            sandbox.tfshim("backup restore latest --yes").run().ok();
        }
        let saved = addresses(&self.state()).expect(round);
        let list = sandbox.tfshim("recover --json").run().json();
        let created: BTreeSet<&str> =
            list["created"].as_array().unwrap().iter().map(|item| item["address"].as_str().unwrap()).collect();
        let files = self.files();
        assert!(created.iter().all(|address| files.contains(*address) && !saved.contains(*address)), "{round}: {list}");
        for address in files.iter().filter(|address| !(0..OLD_FILES).any(|index| **address == address_of(index))) {
            if saved.contains(address) {
                counts.saved += 1;
            } else if created.contains(address.as_str()) {
                counts.created += 1;
            } else if list["in_flight"].as_array().unwrap().contains(&address.as_str().into()) {
                counts.in_flight += 1;
            } else if victim == WHOLE_GROUP && !screen.contains(&format!("{address}: Creating")) {
                *counts.unread.entry(round.to_owned()).or_default() += 1;
            } else {
                counts.lost.push(format!("{round}: {address}"));
            }
        }
    }

    fn state(&self) -> String {
        self.http.as_ref().map_or_else(|| self.sandbox.read("terraform.tfstate"), Http::state)
    }

    /// The addresses of the files that really exist.
    fn files(&self) -> BTreeSet<String> {
        let files = tfshim::fs::list(&self.sandbox.project.join("made"));
        files.iter().map(|path| address_of(tfshim::fs::file_name(path))).collect()
    }
}

fn address_of(index: impl std::fmt::Display) -> String {
    format!("local_file.f[{index}]")
}

/// `None` for a state that is not whole.
fn addresses(state: &str) -> Option<BTreeSet<String>> {
    let state: Value = serde_json::from_str(state).ok()?;
    Some(
        state["resources"][0]["instances"]
            .as_array()?
            .iter()
            .map(|instance| address_of(&instance["index_key"]))
            .collect(),
    )
}
