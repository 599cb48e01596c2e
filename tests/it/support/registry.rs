//! A signed provider registry on loopback that counts downloads. It can serve modules too, and
//! its packages as a network mirror.
//!
//! This machine's packages hold the real providers. Other platforms' packages are never run, so
//! they hold a line of text, unless the registry is `full_size`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustls::ServerConfig;
use serde_json::json;
use tfshim::fs::{sha256_hex, sha256_of};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::http::{self, Request, Response, Server};
use super::signer::Signer;
use super::{Sandbox, parts, tls};

/// Besides this machine's.
pub const OTHER_PLATFORMS: [&str; 3] = ["freebsd_amd64", "openbsd_amd64", "windows_amd64"];

pub fn own_platform() -> String {
    use std::env::consts::{ARCH, OS};
    format!("{}_{}", OS.replace("macos", "darwin"), ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}

pub struct Registry {
    server: Server,
    shared: Arc<Shared>,
    is_full_size: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Default)]
struct State {
    /// By name and version.
    releases: BTreeMap<(String, String), Arc<Release>>,
    /// Zip files by name.
    modules: BTreeMap<String, Vec<u8>>,
    downloads: Vec<String>,
    requests: usize,
    token: Option<String>,
    is_paused: bool,
    /// Bytes per second over all connections, and when the line is next free.
    limit: Option<(u64, Instant)>,
}

struct Release {
    /// By platform.
    packages: BTreeMap<String, Zip>,
    sums: String,
    signature: Vec<u8>,
}

#[derive(Clone)]
struct Zip {
    path: PathBuf,
    sha256: String,
}

impl Registry {
    /// Serves each (name, version) in every namespace.
    pub fn start(releases: &[(&str, &str)]) -> Self {
        Self::with(releases, false)
    }

    /// With compressed packages of the real size for every platform.
    pub fn full_size(releases: &[(&str, &str)]) -> Self {
        Self::with(releases, true)
    }

    fn with(releases: &[(&str, &str)], is_full_size: bool) -> Self {
        let shared = Arc::new(Shared::default());
        let handler = shared.clone();
        let registry = Self { server: Server::start(move |request| answer(&handler, request)), shared, is_full_size };
        releases.iter().for_each(|(name, version)| registry.publish(name, version));
        registry
    }

    pub fn publish(&self, name: &str, version: &str) {
        self.publish_build(name, version, "official");
    }

    /// Each `build` has hashes of its own.
    pub fn publish_build(&self, name: &str, version: &str, build: &str) {
        let platforms = OTHER_PLATFORMS.map(str::to_owned).into_iter().chain([own_platform()]);
        let package =
            |platform: String| (platform.clone(), package(name, version, &platform, build, self.is_full_size));
        let packages: BTreeMap<String, Zip> = platforms.map(package).collect();
        let line =
            |(platform, zip): (&String, &Zip)| format!("{}  {}\n", zip.sha256, file_name(name, version, platform));
        let mut sums: String = packages.iter().map(line).collect();
        // Real releases sign a manifest too, so there is one more `zh` than there are platforms.
        let manifest = format!("terraform-provider-{name}_{version}_manifest.json");
        sums.push_str(&format!("{}  {manifest}\n", sha256_hex(format!("{manifest} {build}").as_bytes())));
        let release = Release { signature: Signer::shared().sign(sums.as_bytes()), packages, sums };
        self.state().releases.insert((name.to_owned(), version.to_owned()), Arc::new(release));
    }

    /// As version 1.0.0, in every namespace and for every system.
    pub fn publish_module(&self, name: &str, configuration: &str) {
        let mut zip = ZipWriter::new(io::Cursor::new(Vec::new()));
        zip.start_file("main.tf", SimpleFileOptions::default()).unwrap();
        zip.write_all(configuration.as_bytes()).unwrap();
        self.state().modules.insert(name.to_owned(), zip.finish().unwrap().into_inner());
    }

    /// Serves the same packages by the network mirror protocol, and has the sandbox trust the server,
    /// which works on Linux only. Returns the `network_mirror` block.
    pub fn as_mirror(&self, sandbox: &mut Sandbox) -> String {
        static AUTHORITY: LazyLock<(String, Arc<ServerConfig>)> = LazyLock::new(|| tls::certificates("mirror.test"));
        let file = sandbox.write(sandbox.root.join("mirror-authority.pem"), &AUTHORITY.0);
        sandbox.set("SSL_CERT_FILE", file);
        let shared = self.shared.clone();
        let port = tls::listen(move |stream| {
            let _ = stream.set_nodelay(true);
            let _ = answer_as_mirror(&shared, tls::accept(&AUTHORITY.1, stream));
        });
        format!("network_mirror {{ url = \"https://127.0.0.1:{port}/\" }}")
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// CLI configuration that sends `host` here.
    pub fn host_block(&self, host: &str) -> String {
        format!(
            "host \"{host}\" {{\n  services = {{\n    \"providers.v1\" = \"{0}/v1/providers/\"\n    \"modules.v1\" = \"{0}/v1/modules/\"\n  }}\n}}\n",
            self.server.url()
        )
    }

    /// CLI configuration that sends both public registries here.
    pub fn cli_config(&self) -> String {
        self.host_block("registry.terraform.io") + &self.host_block("registry.opentofu.org")
    }

    /// Writes the sandbox's `~/.terraformrc`, followed by `more`.
    pub fn serve(&self, sandbox: &Sandbox, more: &str) {
        sandbox.write(sandbox.home.join(".terraformrc"), self.cli_config() + more);
    }

    /// The packages asked for since the last call, sorted, each as `NAME VERSION PLATFORM`.
    pub fn take_downloads(&self) -> Vec<String> {
        let mut downloads = std::mem::take(&mut self.state().downloads);
        downloads.sort();
        downloads
    }

    /// Requests of any kind so far.
    pub fn requests(&self) -> usize {
        self.state().requests
    }

    pub fn require_token(&self, token: &str) {
        self.state().token = Some(format!("Bearer {token}"));
    }

    pub fn limit_speed(&self, bytes_per_second: u64) {
        self.state().limit = Some((bytes_per_second, Instant::now()));
    }

    /// While paused, downloads are counted but get no answer.
    pub fn pause_downloads(&self, is_paused: bool) {
        self.state().is_paused = is_paused;
        self.shared.resumed.notify_all();
    }

    pub fn zip(&self, name: &str, version: &str, platform: &str) -> PathBuf {
        self.state().releases[&(name.to_owned(), version.to_owned())].packages[platform].path.clone()
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }
}

fn answer(shared: &Arc<Shared>, request: Request) {
    let url = request.url().to_owned();
    let base = format!("http://{}", http::header(&request, "Host").unwrap());
    let mut state = shared.state.lock().unwrap();
    state.requests += 1;
    let is_refused = state.token.is_some() && http::header(&request, "Authorization") != state.token;
    let (releases, modules) = (state.releases.clone(), state.modules.clone());
    drop(state);
    let find = |name: &str, version: &str| releases.get(&(name.to_owned(), version.to_owned()));
    let body = match url.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["v1", ..] if is_refused => return http::reply(request, 401, "{}"),
        ["v1", "modules", _, _, _, "versions"] => {
            Some(br#"{"modules": [{"versions": [{"version": "1.0.0"}]}]}"#.to_vec())
        }
        ["v1", "modules", _, name, _, _, "download"] => {
            let location = http::Header::from_bytes("X-Terraform-Get", format!("{base}/modules/{name}/m.zip")).unwrap();
            return drop(request.respond(Response::empty(204).with_header(location)));
        }
        ["modules", name, "m.zip"] => modules.get(name).cloned(),
        ["v1", "providers", _, name, "versions"] => {
            let platform = |name: &String| name.split_once('_').map(|(os, arch)| json!({ "os": os, "arch": arch }));
            let versions: Vec<_> = (releases.iter().filter(|((known, _), _)| known == name))
                .map(|((_, version), release)| {
                    let platforms: Vec<_> = release.packages.keys().map(platform).collect();
                    json!({ "version": version, "protocols": ["5.0"], "platforms": platforms })
                })
                .collect();
            (!versions.is_empty()).then(|| json!({ "versions": versions }).to_string().into_bytes())
        }
        ["v1", "providers", _, name, version, "download", os, arch] => {
            let (platform, files) = (format!("{os}_{arch}"), format!("{base}/files/{name}/{version}"));
            let key =
                json!({ "key_id": Signer::shared().key_id(), "ascii_armor": Signer::shared().armored_public_key() });
            find(name, version).and_then(|release| release.packages.get(&platform)).map(|zip| {
                let meta = json!({
                    "protocols": ["5.0"], "os": os, "arch": arch,
                    "filename": file_name(name, version, &platform), "shasum": zip.sha256,
                    "download_url": format!("{files}/{platform}"),
                    "shasums_url": format!("{files}/sums"), "shasums_signature_url": format!("{files}/signature"),
                    "signing_keys": { "gpg_public_keys": [key] },
                });
                meta.to_string().into_bytes()
            })
        }
        ["files", name, version, "sums"] => find(name, version).map(|release| release.sums.clone().into_bytes()),
        ["files", name, version, "signature"] => find(name, version).map(|release| release.signature.clone()),
        ["files", name, version, platform] => {
            let zip = &find(name, version).unwrap().packages[platform];
            return download(shared, request, zip, format!("{name} {version} {platform}"));
        }
        _ => None,
    };
    http::reply(request, if body.is_some() { 200 } else { 404 }, body.unwrap_or_default());
}

fn answer_as_mirror(shared: &Shared, mut stream: tls::Tls) -> io::Result<()> {
    let head = tls::read_head(&mut stream);
    let (is_get, path) = (head.starts_with("GET "), head.split(' ').nth(1).unwrap_or_default());
    let releases = shared.state.lock().unwrap().releases.clone();
    let find = |name: &str, version: &str| releases.get(&(name.to_owned(), version.to_owned()));
    let body = match path.split('/').skip(3).collect::<Vec<_>>()[..] {
        [name, "index.json"] => {
            let versions: BTreeMap<_, _> =
                releases.keys().filter(|(known, _)| known == name).map(|(_, version)| (version, json!({}))).collect();
            (!versions.is_empty()).then(|| json!({ "versions": versions }).to_string().into_bytes())
        }
        [name, file] => file.strip_suffix(".json").and_then(|version| {
            let mut archives = BTreeMap::new();
            for (platform, zip) in &find(name, version)?.packages {
                // Mirrors may list hashes or not, and OpenTofu locks a `zh` that is listed.
                let hashes = Vec::from_iter((name == "null").then(|| format!("zh:{}", zip.sha256)));
                archives.insert(platform, json!({ "url": format!("{version}/{platform}"), "hashes": hashes }));
            }
            Some(json!({ "archives": archives }).to_string().into_bytes())
        }),
        [name, version, platform] => {
            shared.state.lock().unwrap().downloads.extend(is_get.then(|| format!("{name} {version} {platform}")));
            Some(std::fs::read(&find(name, version).unwrap().packages[platform].path)?)
        }
        _ => None,
    };
    let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let fields = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
    stream.write_all(format!("HTTP/1.1 {status}\r\n{fields}\r\n\r\n").as_bytes())?;
    stream.write_all(if is_get { &body } else { &[] })?;
    stream.flush()
}

fn download(shared: &Arc<Shared>, request: Request, zip: &Zip, label: String) {
    let mut state = shared.state.lock().unwrap();
    state.downloads.extend((request.method().as_str() == "GET").then_some(label));
    drop(shared.resumed.wait_while(state, |state| state.is_paused));
    let file = File::open(&zip.path).unwrap();
    let length = file.metadata().unwrap().len() as usize;
    let body = io::BufReader::with_capacity(256 * 1024, Throttled { file, shared: shared.clone() });
    let response = Response::new(200.into(), Vec::new(), body, Some(length), None);
    let _ = request.respond(response.with_chunked_threshold(usize::MAX));
}

struct Throttled {
    file: File,
    shared: Arc<Shared>,
}

impl Read for Throttled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let due = self.shared.state.lock().unwrap().limit.as_mut().map(|(rate, free)| {
            // A little slack, so that oversleeping does not make the line slower than stated.
            let start = (*free).max(Instant::now() - Duration::from_millis(10));
            *free = start + Duration::from_secs_f64(count as f64 / *rate as f64);
            *free
        });
        std::thread::sleep(due.map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now())));
        Ok(count)
    }
}

fn file_name(name: &str, version: &str, platform: &str) -> String {
    format!("terraform-provider-{name}_{version}_{platform}.zip")
}

/// Built once, and kept between runs.
fn package(name: &str, version: &str, platform: &str, build: &str, is_full_size: bool) -> Zip {
    static BUILT: Mutex<BTreeMap<PathBuf, Zip>> = Mutex::new(BTreeMap::new());
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(if is_full_size { "packages-full" } else { "packages" });
    let path = dir.join(format!("{build}-{}", file_name(name, version, platform)));
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let build_zip = || {
        write_once(&path, |zip| {
            let executable = format!("terraform-provider-{name}_v{version}");
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            if is_full_size || platform == own_platform() {
                let real = dir.join(format!("{name}-{version}.zip"));
                write_once(&real, |zip| {
                    let method = if is_full_size { CompressionMethod::Deflated } else { CompressionMethod::Stored };
                    zip.start_file(&executable, options.compression_method(method).unix_permissions(0o755)).unwrap();
                    io::copy(&mut File::open(parts::provider(name, version)).unwrap(), zip).unwrap();
                });
                zip.raw_copy_file(ZipArchive::new(File::open(real).unwrap()).unwrap().by_index(0).unwrap()).unwrap();
            } else {
                zip.start_file(&executable, options.unix_permissions(0o755)).unwrap();
            }
            zip.start_file("LICENSE.txt", options.unix_permissions(0o644)).unwrap();
            writeln!(zip, "{build} build of {name} {version} for {platform}").unwrap();
        });
        Zip { path: path.clone(), sha256: hex::encode(sha256_of(File::open(&path).unwrap()).unwrap()) }
    };
    built.entry(path.clone()).or_insert_with(build_zip).clone()
}

fn write_once(path: &Path, fill: impl FnOnce(&mut ZipWriter<&File>)) {
    if !path.exists() {
        let staged = tfshim::fs::stage(path.parent().unwrap()).unwrap();
        let mut zip = ZipWriter::new(staged.as_file());
        fill(&mut zip);
        zip.finish().unwrap();
        // Another test process may be serving the one that it wrote meanwhile.
        let _ = staged.persist_noclobber(path);
    }
}
