//! Kills applies of the real aws provider, and recovers from each with one command and one apply.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::super::recover::{slow_after, start_until_slow};
use crate::support::aws::{Aws, PROVIDER};
use crate::support::parts::{self, TF_1_15};
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

const KILLS_VARIABLE: &str = "TFSHIM_AWS_KILLS";
const RESOURCES: usize = 40;
/// The versioning and the access block are settings of the bucket, and no objects of their own.
const OBJECTS: usize = RESOURCES - 2;
/// After this many creations. The last few end together, and a kill could then come too late.
const LATEST_KILL: usize = RESOURCES - 5;

#[test]
#[ignore = "takes minutes; run tests/aws.sh"]
fn aws_recovers_from_kills_at_seeded_moments() {
    let kills: usize = std::env::var(KILLS_VARIABLE).map_or(10, |kills| kills.parse().expect(KILLS_VARIABLE));
    let (mut random, mut lost, mut adopted) = (fastrand::Rng::with_seed(25), 0, 0);
    println!("| Kill | Finished | Not in the state | Adopted | In flight | Plans | Held twice, and named |");
    println!("|---|---|---|---|---|---|---|");
    for kill in 0..kills {
        // One moment in each part of the apply, the latest first.
        let finished = LATEST_KILL - (kill * LATEST_KILL + random.usize(..LATEST_KILL)) / kills;
        let counts = kill_and_recover(kill + 1, finished, Duration::from_millis(random.u64(..50)));
        (lost, adopted) = (lost + counts.0, adopted + counts.1);
    }
    assert!(lost > 0 && adopted * 100 >= lost * 95, "{adopted} of {lost} were adopted");
}

#[test]
#[ignore = "takes minutes; run tests/aws.sh"]
fn aws_adopts_what_has_a_lost_input_and_names_what_it_cannot() {
    let main = r#"
        resource "random_password" "lost" { length = 16 }
        resource "aws_secretsmanager_secret" "described" { description = sha1(random_password.lost.result) }

        resource "random_password" "set_once" { length = 16 }
        resource "aws_secretsmanager_secret" "set_once" {
          description = sha1(random_password.set_once.result)
          lifecycle { ignore_changes = [description] }
        }

        resource "random_id" "prefixed" {
          prefix      = "files-"
          byte_length = 4
        }
        resource "aws_s3_bucket" "named" { bucket = random_id.prefixed.hex }

        resource "aws_ecs_task_definition" "read_by_arn" {
          family                = "app"
          container_definitions = jsonencode([{ name = "app", image = "app", memory = 128 }])
        }

        resource "aws_vpc" "west" {
          provider   = aws.west
          cidr_block = "10.0.0.0/16"
        }
        provider "aws" {
          alias                   = "west"
          region                  = "us-west-2"
          skip_metadata_api_check = true
        }

        resource "aws_iam_user" "ci" { name = "ci" }
        resource "aws_iam_access_key" "ci" { user = aws_iam_user.ci.name }
    "#;
    let all = "aws_secretsmanager_secret.described, aws_secretsmanager_secret.set_once, aws_vpc.west, \
               aws_s3_bucket.named, aws_ecs_task_definition.read_by_arn, aws_iam_access_key.ci";
    let (sandbox, _aws) = project(&(main.to_owned() + &slow_after(all)));
    start_until_slow(&sandbox, "terraform apply -auto-approve").kill();
    sandbox.write("go", "");

    let ran = sandbox.tfshim("recover --adopt --yes").run().exits(3).prints("Adopted 5 resources");
    println!("{}{}", ran.stderr, ran.stdout);
    let ran =
        ran.prints("update   aws_secretsmanager_secret.described").prints("its provider cannot read back: secret");
    let ran = ran.prints("the next plan would replace it (forced by bucket)");
    let ran = ran.prints("terraform import aws_ecs_task_definition.read_by_arn ID");
    let ran = ran.prints("import random_id.prefixed ID").prints("import aws_s3_bucket.named files-");
    // With a new one, the bucket would get another name, and the second secret would keep the old value.
    let safe = ran.stdout.split_once("Safe to create again").unwrap().1.split_once("\n\n").unwrap().0;
    assert!(
        safe.contains("random_password.lost") && !safe.contains("random_id") && !safe.contains("set_once"),
        "{safe}"
    );
}

fn project(main: &str) -> (Sandbox, Aws) {
    let mut sandbox = Sandbox::with_providers(TF_1_15);
    let aws = Aws::start(&mut sandbox);
    sandbox.set("TFSHIM_HELPER_TIMEOUT", "600");
    Aws::keep_state(&sandbox, "stack");
    sandbox.write("main.tf", format!("{PROVIDER}{main}"));
    sandbox.bare("init").run().ok();
    (sandbox, aws)
}

/// Returns how many finished creations the state lacked, and how many were adopted.
fn kill_and_recover(kill: usize, after_creations: usize, delay: Duration) -> (usize, usize) {
    let (sandbox, _aws) = project(include_str!("stack.tf"));
    let (mut job, started) = (sandbox.start(sandbox.tf(APPLY)), Instant::now());
    let finished = |output: &str| output.matches(": Creation complete").count();
    while finished(&job.output()) < after_creations {
        let has_ended = job.child.try_wait().unwrap().is_some() && finished(&job.output()) < after_creations;
        assert!(!has_ended && started.elapsed() < Duration::from_secs(900), "{}", job.output());
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::sleep(delay);
    job.kill();

    let listed = sandbox.tfshim("recover --json").run().json();
    let ran = sandbox.tfshim("recover --adopt --yes --json").run();
    let result = ran.json();
    let left = result["not_adopted"].as_array().unwrap();
    let named: BTreeSet<&str> = left.iter().map(|left| left["address"].as_str().unwrap()).collect();
    ran.clone().exits(if named.is_empty() { 0 } else { 3 });
    let (in_flight, finished_but_left): (Vec<&Value>, Vec<&Value>) =
        left.iter().partition(|left| listed["in_flight"].as_array().unwrap().contains(&left["address"]));
    finished_but_left.iter().for_each(|left| println!("not adopted: {left}"));

    // AWS refuses a second table of one name or subnet of one range, so those must go first, as `recover` says.
    objects(&sandbox, &named);
    sandbox.tf(APPLY).run().ok().prints(" 0 changed, 0 destroyed");
    sandbox.tf("plan -detailed-exitcode").run().ok();
    let held = objects(&sandbox, &BTreeSet::new());
    let twice: BTreeSet<&str> = held.iter().filter(|(_, times)| **times > 1).map(|(address, _)| &**address).collect();
    assert_eq!(held.len(), OBJECTS, "{held:#?}");
    assert!(twice.is_subset(&named), "held twice: {twice:?}\n{ran:#?}");
    let still_listed = sandbox.tfshim("recover --json").run().json().to_string();
    assert!(twice.iter().all(|address| still_listed.contains(address)), "{twice:?}: {still_listed}");

    let [lost, adopted] = [&listed["created"], &result["adopted"]].map(|list| list.as_array().unwrap().len());
    let (finished, plans) = (finished(&job.output()), ran.stderr.matches("tfshim: plan ").count());
    println!("| {kill} | {finished} | {lost} | {adopted} | {} | {plans} | {} |", in_flight.len(), twice.len());
    (lost, adopted)
}

/// How many objects moto holds for each address, after it has deleted those of `in_the_way` that cannot exist twice.
fn objects(sandbox: &Sandbox, in_the_way: &BTreeSet<&str>) -> BTreeMap<String, usize> {
    let mut python = sandbox.command(parts::root().join("venv-moto_server/bin/python"));
    let mut held = BTreeMap::new();
    for address in python.args(["-c", include_str!("moto_objects.py")]).args(in_the_way).run().ok().stdout.lines() {
        *held.entry(address.to_owned()).or_default() += 1;
    }
    held
}
