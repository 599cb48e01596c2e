//! Kills at seeded moments of a fast apply that creates real files.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use serde_json::Value;

use super::id;
use crate::support::backends::Http;
use crate::support::parts::{TF_1_15, TOFU};
use crate::support::project::{APPLY, Job};
use crate::support::stalled::StalledReader;
use crate::support::{Real, Run, Sandbox, wait_until};

const KILLS_VARIABLE: &str = "TFSHIM_STRESS_KILLS";
const FILES: usize = 20;
const PARALLELISM: usize = 5;
/// It is made after all the others.
const LAST: &str = "local_file.last";
/// A file's checksums cannot be read back, so it is only ever created again. These can be adopted.
const ADOPTABLE: &str = "resource \"terraform_data\" \"n\" { count = 4 }\n";
/// So many are in the state before each killed apply.
const OLD_FILES: usize = 3;

/// tests/stress.sh asks for more.
#[test]
fn kills_lose_nothing() {
    let kills: usize = std::env::var(KILLS_VARIABLE).map_or(9, |kills| kills.parse().expect(KILLS_VARIABLE));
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
        "| State | Kills | Left empty or torn | Files made | In the state | Listed as created | Listed as in flight | Others adopted |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for ((name, ..), Counts { kills, damaged, saved, created, in_flight, adopted }) in places.iter().zip(&counts) {
        let made = saved + created + in_flight;
        println!("| {name} | {kills} | {damaged} | {made} | {saved} | {created} | {in_flight} | {adopted} |");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Victim {
    Shim,
    Terraform,
    Group,
    /// The shim, and its group after this pause.
    ShimThenGroup(Duration),
}

#[derive(Debug, Default)]
struct Counts {
    kills: usize,
    damaged: usize,
    saved: usize,
    created: usize,
    in_flight: usize,
    adopted: usize,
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
        let last = "resource \"local_file\" \"last\" {\n depends_on = [local_file.f]\n filename = \"made/last\"\n content = 0\n}\n";
        sandbox.write("main.tf", main(FILES) + last + ADOPTABLE);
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
            let stalled = (random.u8(..3) == 0).then(|| StalledReader::new(&self.sandbox));
            let redirect = if stalled.is_some() { StalledReader::REDIRECT } else { "" };
            let name = self.sandbox.real.unwrap().name;
            let line = format!("exec {name} apply -no-color -parallelism={PARALLELISM} saved {redirect}");
            let mut job = self.sandbox.start(self.sandbox.bash(&line));
            // One kill in ten aims at the shim's own first steps. The others wait for some file to be
            // made, which holds them to the apply itself however fast the machine is.
            if random.u8(..10) == 0 {
                std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
            } else {
                self.wait_for_files(&mut job, random.usize(OLD_FILES + 1..=FILES));
                std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            }
            let victim = match random.u8(..10) {
                0 => Victim::Shim,
                1 => Victim::Terraform,
                2..5 => Victim::ShimThenGroup(Duration::from_millis(random.u64(20..=500))),
                _ => Victim::Group,
            };
            let round_name = format!("round {round}, {victim:?} killed, reader stalled: {}", stalled.is_some());
            Self::kill(&job, victim);
            drop(stalled);
            if victim == Victim::Terraform {
                // Its provider outlives it, as it does without the shim.
                job.wait();
                job.kill();
            }
            job.wait_for_group();
            let list = self.check(&mut counts, &round_name, victim);
            counts.adopted += self.recover(&round_name, &list);
            if round % 25 == 0 {
                println!("{}: {counts:?}", if self.http.is_some() { "http" } else { name });
            }
        }
        counts
    }

    fn reset(&self) {
        for name in (OLD_FILES..FILES).map(|index| index.to_string()).chain(["last".to_owned()]) {
            let _ = std::fs::remove_file(self.sandbox.project.join("made").join(name));
        }
        tfshim::fs::remove(&self.sandbox.data().join("records")).unwrap();
        tfshim::fs::remove(&self.sandbox.data().join("ledger")).unwrap();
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
            assert!(!has_ended && started.elapsed() < Duration::from_secs(900), "{}", job.output());
            std::thread::sleep(Duration::from_millis(3));
        }
    }

    /// Any of them may have ended already, or not begun.
    fn kill(job: &Job, victim: Victim) {
        let _ = match victim {
            Victim::Shim => kill(job.pid(), Signal::SIGKILL),
            Victim::Group => killpg(job.pid(), Signal::SIGKILL),
            Victim::ShimThenGroup(pause) => {
                let _ = kill(job.pid(), Signal::SIGKILL);
                std::thread::sleep(pause);
                killpg(job.pid(), Signal::SIGKILL)
            }
            Victim::Terraform => {
                let real =
                    job.members().into_iter().find(|(_, line)| line.contains("/real/") && line.contains(" apply"));
                real.map_or(Ok(()), |(pid, _)| kill(pid, Signal::SIGKILL))
            }
        };
    }

    /// Returns the list of `recover`.
    fn check(&self, counts: &mut Counts, round: &str, victim: Victim) -> Value {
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
        let mut list = Value::Null;
        wait_until("the record is complete", || {
            list = sandbox.tfshim("recover --json").run().json();
            list["unknown"][0]["cause"] != "still_stopping"
        });
        let items = |name: &str| list[name].as_array().unwrap().iter();
        let created: BTreeSet<&str> = items("created").map(|item| item["address"].as_str().unwrap()).collect();
        let in_flight: BTreeSet<&str> = items("in_flight").map(|item| item.as_str().unwrap()).collect();
        let files = self.files();
        assert!(list["unknown"].is_null() && items("destroyed").len() == 0, "{round}: {list}");

        // Nothing is on the list that never began.
        let mut created_files = created.iter().filter(|address| address.starts_with("local_file."));
        assert!(created_files.all(|address| files.contains(*address) && !saved.contains(*address)), "{round}: {list}");
        assert!(!in_flight.contains(LAST) || files.len() >= FILES, "{round}: {list}");
        // After an interrupt, Terraform announces creations that it then refuses.
        let was_interrupted = matches!(victim, Victim::Shim | Victim::ShimThenGroup(_));
        assert!(was_interrupted || in_flight.len() <= PARALLELISM, "{round}: {list}");

        for address in files.iter().filter(|address| !(0..OLD_FILES).any(|index| **address == address_of(index))) {
            if saved.contains(address) {
                counts.saved += 1;
            } else if created.contains(address.as_str()) {
                counts.created += 1;
            } else {
                assert!(in_flight.contains(address.as_str()), "{round}: {address} is lost: {list}");
                counts.in_flight += 1;
            }
        }
        list
    }

    /// One command and one apply must leave nothing to do. Returns how many resources were adopted.
    fn recover(&self, round: &str, list: &Value) -> usize {
        let sandbox = &self.sandbox;
        let ran = sandbox.tfshim("recover --adopt --yes --json").run();
        assert!(ran.status.success(), "{round}: {ran:#?}");
        sandbox.tf(APPLY).run().ok().prints(" 0 changed").never("warning");
        sandbox.tf("plan -detailed-exitcode").run().ok().silent();

        let (state, mut adoptable) = (self.state(), list["created"].as_array().unwrap().clone());
        adoptable.retain(|item| item["address"].as_str().unwrap().starts_with("terraform_data."));
        assert!(adoptable.iter().all(|item| state.contains(&item["id"].to_string())), "{round}: made twice: {ran:#?}");
        assert_eq!((self.files().len(), addresses(&state)), (FILES + 1, Some(self.files())), "{round}");
        assert_eq!(ran.json()["adopted"].as_array().unwrap().len(), adoptable.len(), "{round}: {ran:#?}");
        adoptable.len()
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
    if index.to_string() == "last" { LAST.to_owned() } else { format!("local_file.f[{index}]") }
}

/// Of the files. `None` for a state that is not whole.
fn addresses(state: &str) -> Option<BTreeSet<String>> {
    let state: Value = serde_json::from_str(state).ok()?;
    let mut addresses = BTreeSet::new();
    for resource in state["resources"].as_array()?.iter().filter(|resource| resource["type"] == "local_file") {
        let keys = resource["instances"].as_array()?.iter().map(|instance| instance["index_key"].as_u64());
        addresses.extend(keys.map(|key| key.map_or_else(|| LAST.to_owned(), address_of)));
    }
    Some(addresses)
}
