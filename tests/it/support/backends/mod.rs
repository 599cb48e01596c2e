//! State backends on loopback. Each writes its `backend.tf` into the sandbox's project.

mod azure;
mod http;
mod kubernetes;

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

pub use azure::Azure;
pub use http::Http;
pub use kubernetes::Kubernetes;

use super::project::Job;
use super::{Run, Sandbox, parts, wait_until};

pub fn declare(sandbox: &Sandbox, kind: &str, settings: &str) {
    sandbox.write("backend.tf", format!("terraform {{\n  backend \"{kind}\" {{\n{settings}\n  }}\n}}\n"));
}

pub struct Postgres(Job);

impl Drop for Postgres {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        if matches!(self.0.child.try_wait(), Ok(None)) {
            self.0.signal(nix::sys::signal::SIGQUIT);
            let _ = self.0.child.wait();
        }
    }
}

/// A real PostgreSQL.
pub fn pg(sandbox: &Sandbox) -> Postgres {
    let (data, port) = (sandbox.root.join("pg"), free_port());
    let program = |name: &str| {
        // PostgreSQL refuses to run as root; in a user namespace root can pass for someone else.
        let mut command = sandbox.command(if nix::unistd::geteuid().is_root() { "unshare" } else { "env" });
        if nix::unistd::geteuid().is_root() {
            command.args(["--user", "--map-user=65534", "--map-group=65534"]);
        }
        command.arg(parts::tool(name)).arg("-D").arg(&data);
        command
    };
    program("initdb").args(["-A", "trust", "-U", "tester", "--no-sync"]).run().ok();
    let mut server = program("postgres");
    server.args(["-h", "127.0.0.1", "-k", "", "-F", "-p", &port.to_string()]);
    let job = sandbox.start(server);
    wait_until("PostgreSQL is up", || job.output().contains("ready to accept connections"));
    let url = format!("postgres://tester:pg-password@127.0.0.1:{port}/postgres?sslmode=disable");
    declare(sandbox, "pg", &format!("conn_str = \"{url}\""));
    Postgres(job)
}

/// A real Consul.
pub fn consul(sandbox: &Sandbox) -> Job {
    let port = free_port();
    let mut agent = sandbox.command(parts::tool("consul"));
    agent.args(["agent", "-dev", "-bind=127.0.0.1", "-client=127.0.0.1", "-hcl", "disable_update_check=true"]);
    agent.args(["-serf-wan-port=-1", "-dns-port=-1", "-grpc-port=-1", &format!("-http-port={port}")]);
    agent.args([format!("-server-port={}", free_port()), format!("-serf-lan-port={}", free_port())]);
    let job = sandbox.start(agent);
    wait_until("Consul is up", || job.output().contains("Synced node info"));
    declare(sandbox, "consul", &format!("address = \"127.0.0.1:{port}\"\npath = \"states/app\""));
    job
}

/// moto and its port, with a bucket `states` and a table `locks`.
pub fn moto(sandbox: &Sandbox) -> (Job, u16) {
    let port = free_port();
    let mut server = sandbox.command(parts::tool("moto_server"));
    server.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
    let job = sandbox.start(server);
    wait_for_port(port);
    let auth = |service| {
        format!(
            "Authorization: AWS4-HMAC-SHA256 Credential=k/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=x\r\n"
        )
    };
    request(port, "PUT /states", &auth("s3"), "");
    let table = r#"{"TableName": "locks", "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "LockID", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "LockID", "AttributeType": "S"}]}"#;
    let headers = auth("dynamodb")
        + "X-Amz-Target: DynamoDB_20120810.CreateTable\r\nContent-Type: application/x-amz-json-1.0\r\n";
    request(port, "POST /", &headers, table);
    (job, port)
}

/// State on moto. `locking` is the backend setting that picks the bucket or the table for the lock.
pub fn s3(sandbox: &Sandbox, locking: &str) -> Job {
    let (job, port) = moto(sandbox);
    let settings = format!(
        r#"bucket = "states"
        key = "app/terraform.tfstate"
        region = "us-east-1"
        access_key = "test"
        secret_key = "s3-secret-key"
        endpoints = {{ s3 = "http://127.0.0.1:{port}", dynamodb = "http://127.0.0.1:{port}" }}
        use_path_style = true
        skip_credentials_validation = true
        skip_requesting_account_id = true
        skip_metadata_api_check = true
        {locking}"#
    );
    declare(sandbox, "s3", &settings);
    job
}

/// Below the range that the system hands out. A server may take seconds to bind it, so a lock on a file keeps it from
/// other tests until this one ends.
fn free_port() -> u16 {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ports");
    std::fs::create_dir_all(&dir).unwrap();
    let reserve = |port: &u16| {
        let file = File::create(dir.join(port.to_string())).unwrap();
        let is_ours = file.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", *port)).is_ok();
        is_ours.then(|| std::mem::forget(file)).is_some()
    };
    (20_000 + (std::process::id() % 9_000) as u16..30_000).find(reserve).unwrap()
}

fn wait_for_port(port: u16) {
    wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
}

fn request(port: u16, line: &str, headers: &str, body: &str) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let length = body.len();
    write!(stream, "{line} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {length}\r\n{headers}\r\n{body}")
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.contains(" 200 "), "{response}");
}
