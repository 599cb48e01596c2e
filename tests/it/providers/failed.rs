//! What an `init` that fails leaves behind.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;

use super::*;
use crate::support::http::{self, Server};
use crate::support::{parts, wait_until};

fn backend(server: &Server) -> String {
    format!("terraform {{\n  backend \"http\" {{ address = \"{}\" }}\n}}\n", server.url())
}

/// A Terragrunt unit with a committed lock file.
fn unit(real: Real, server: &Server) -> World {
    let world = World::new(real, &[NULL]);
    world.set_lock("unit", &world.reference(&null(), None, "init"));
    world.project("module", &(null() + &backend(server)));
    world.write("unit/terragrunt.hcl", "terraform {\n  source = \"../module\"\n}\n");
    world
}

fn plan(world: &World) -> Command {
    let mut terragrunt = world.in_dir(world.command(parts::tool("terragrunt")), "unit");
    terragrunt.args(["run", "--no-color", "--tf-path", world.real.unwrap().name, "--", "plan"]);
    terragrunt
}

#[test]
fn it_leaves_nothing_that_terraform_alone_would_not() {
    let server = Server::start(|request| http::reply(request, 401, ""));
    for real in [TF_1_5, TF_1_15, TOFU] {
        let world = World::new(real, &[NULL]);
        world.registry.publish_module("part", &null());
        let left = |dir: &str, run: fn(&World, &str, &str) -> Ran| {
            world.project(dir, &(backend(&server) + "module \"part\" { source = \"acme/part/null\" }\n"));
            run(&world, dir, "init").exits(1).says("requires auth");
            let root = world.project.join(dir);
            walk(&root).iter().map(|path| path.strip_prefix(&root).unwrap().to_owned()).collect::<BTreeSet<_>>()
        };
        let (shim, bare) = (left("shim", World::shim), left("bare", World::real));
        assert!(shim.is_subset(&bare), "{shim:#?}\n{bare:#?}");
    }
}

#[test]
fn terragrunt_initialises_again_after_a_failed_login() {
    for real in [TF_1_9, TOFU] {
        let is_signed_in = Arc::new(AtomicBool::new(false));
        let seen = is_signed_in.clone();
        let server =
            Server::start(move |request| http::reply(request, if seen.load(Ordering::SeqCst) { 404 } else { 401 }, ""));
        let world = unit(real, &server);
        plan(&world).run().exits(1).says("requires auth");
        is_signed_in.store(true, Ordering::SeqCst);
        plan(&world).run().ok().prints("1 to add");
        plan(&world).run().ok().never("Initializing");
    }
}

#[test]
fn terragrunt_initialises_again_after_a_kill() {
    let held = Arc::new(Mutex::new(Some(Vec::new())));
    let requests = held.clone();
    let server = Server::start(move |request| match &mut *requests.lock().unwrap() {
        Some(held) => held.push(request),
        None => http::reply(request, 404, ""),
    });
    let world = unit(TF_1_9, &server);
    let mut job = world.start(plan(&world));
    wait_until("Terraform asks for the state", || held.lock().unwrap().iter().flatten().count() > 0);
    job.kill();
    *held.lock().unwrap() = None;
    plan(&world).run().ok().prints("1 to add");
}

#[test]
fn an_interrupted_download_leaves_nothing() {
    let world = World::new(TF_1_15, &[NULL]);
    world.project("a", &null());
    world.registry.pause_downloads(true);
    let mut job = world.start(world.in_dir(world.tf("init"), "a"));
    wait_until("a download has begun", || !world.downloads().is_empty());
    job.signal_group(Signal::SIGINT);
    assert_eq!(job.wait().silent().status.signal(), Some(Signal::SIGINT as i32));
    assert_eq!(walk(&world.project.join("a")), [world.project.join("a/main.tf")]);
}
