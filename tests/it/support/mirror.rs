//! A signed release mirror on loopback, laid out like HashiCorp's and OpenTofu's sites.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use super::Sandbox;
use super::http::{self, Request, Server};
use super::signer::Signer;

/// Answers a request itself, or gives it back.
type Gate = Arc<dyn Fn(Request) -> Option<Request> + Send + Sync>;

#[derive(Default)]
struct Site {
    files: BTreeMap<String, Vec<u8>>,
    listed: BTreeMap<String, Vec<String>>,
    requests: Vec<String>,
    gate: Option<Gate>,
}

pub struct Mirror {
    server: Server,
    site: Arc<Mutex<Site>>,
}

impl Mirror {
    /// Starts a mirror that the sandbox uses and trusts.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let site = Arc::<Mutex<Site>>::default();
        let shared = site.clone();
        let server = Server::start(move |request| {
            let (gate, file) = {
                let mut site = shared.lock().unwrap();
                site.requests.push(request.url().to_owned());
                (site.gate.clone(), site.files.get(request.url()).cloned())
            };
            let request = if let Some(gate) = gate { gate(request) } else { Some(request) };
            if let Some(request) = request {
                http::reply(request, if file.is_some() { 200 } else { 404 }, file.unwrap_or_default());
            }
        });
        let key = sandbox.write(sandbox.root.join("mirror.asc"), Signer::shared().armored_public_key());
        sandbox.set("TFSHIM_INSTALL_TRUSTED_KEYS", key);
        sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", server.url());
        sandbox.set("TFSHIM_INSTALL_TOFU_MIRROR", format!("{}/tofu", server.url()));
        Self { server, site }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Offers stand-ins that print their version.
    pub fn offer(&self, name: &str, versions: &[&str]) {
        for version in versions {
            self.publish(name, version, zip(&[(name, stand_in(name, version).as_bytes())]));
        }
    }

    /// Serves an archive with signed checksums, and lists it in the JSON index.
    pub fn publish(&self, name: &str, version: &str, archive: Vec<u8>) {
        let archive_path = archive_path(name, version);
        let file_name = archive_path.rsplit('/').next().unwrap();
        let sums = format!("{}  {file_name}\n", hex::encode(Sha256::digest(&archive)));
        let suffix = if name == "tofu" { ".gpgsig" } else { ".72D7468F.sig" };
        self.put(&(sums_path(name, version) + suffix), Signer::shared().sign(sums.as_bytes()));
        self.put(&sums_path(name, version), sums);
        self.put(&archive_path, archive);

        let mut site = self.site.lock().unwrap();
        let listed = site.listed.entry(name.to_owned()).or_default();
        listed.push(version.to_owned());
        let (path, versions): (_, serde_json::Value) = match name {
            "tofu" => ("/tofu/api.json", listed.iter().map(|id| serde_json::json!({"id": id, "files": []})).collect()),
            _ => ("/terraform/index.json", listed.iter().map(|id| (id, serde_json::json!({"builds": []}))).collect()),
        };
        site.files.insert(path.to_owned(), serde_json::json!({"versions": versions}).to_string().into_bytes());
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.site.lock().unwrap().files.insert(path.to_owned(), content.into());
    }

    #[track_caller]
    pub fn remove(&self, path: &str) -> Vec<u8> {
        self.site.lock().unwrap().files.remove(path).unwrap()
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        self.site.lock().unwrap().files.clone()
    }

    pub fn gate(&self, gate: impl Fn(Request) -> Option<Request> + Send + Sync + 'static) {
        self.site.lock().unwrap().gate = Some(Arc::new(gate));
    }

    /// How many requests so far had this in their path.
    pub fn requests(&self, part: &str) -> usize {
        self.site.lock().unwrap().requests.iter().filter(|path| path.contains(part)).count()
    }
}

pub fn stand_in(name: &str, version: &str) -> String {
    format!("#!/bin/sh\necho '{} v{version}'\n", if name == "tofu" { "OpenTofu" } else { "Terraform" })
}

pub fn archive_path(name: &str, version: &str) -> String {
    let os = std::env::consts::OS.replace("macos", "darwin");
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    sums_path(name, version).replace("SHA256SUMS", &format!("{os}_{arch}.zip"))
}

pub fn sums_path(name: &str, version: &str) -> String {
    format!("/{name}/{}{version}/{name}_{version}_SHA256SUMS", if name == "tofu" { "v" } else { "" })
}

/// Large entries are stored, because compressing them in a debug build is slow.
pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        let method =
            if content.len() > 1 << 20 { zip::CompressionMethod::Stored } else { zip::CompressionMethod::Deflated };
        writer.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
