//! Listings, credentials, proxies, TLS, and servers that misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::install::credentials::Netrc;
use tfshim::install::http::Client;
use tfshim::terraform::{Flavor, Version};

use super::install::{pinned, refused};
use super::*;
use crate::support::http::{self, Header, Response, Server};

/// A server that works below HTTP. Returns its port.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let serve = Arc::new(serve);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(stream));
        }
    });
    port
}

/// Reads a request's head, and returns its target.
fn read_target(stream: &mut impl Read) -> io::Result<String> {
    let lines = BufReader::new(stream).lines().take_while(|line| line.as_ref().map_or(true, |line| !line.is_empty()));
    let head = lines.collect::<io::Result<Vec<_>>>()?;
    Ok(head.concat().split(' ').nth(1).unwrap_or_default().to_owned())
}

fn write_head(stream: &mut impl Write, length: usize) -> io::Result<()> {
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n")
}

fn redirect(request: http::Request, to: &str) {
    let _ = request.respond(Response::empty(302).with_header(Header::from_bytes("Location", to).unwrap()));
}

fn basic(login: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(login))
}

#[test]
fn an_html_listing_gives_real_versions_in_version_order() {
    let (sandbox, mirror) = offering(&["1.10.0"]);
    mirror.remove("/terraform/index.json");
    mirror.put(
        "/terraform/",
        r#"<a href="../">../</a> <a href="1.10.0/">1.10.0/</a> 12-Mar-2024 <A HREF='./1.10.0-rc10/'>x</A>
           <a href="/hashicorp/terraform/1.10.0-rc2/">terraform_1.10.0-rc2</a> <a href=1.2.0/>1.2.0/</a>
           <a href="https://mirror.test/terraform/1.9.8">1.9.8</a> <script src="/static/3.38.1/app.js"></script>
           <address><a href="https://jfrog.test/artifactory/7.38.7">Artifactory/7.38.7</a> at 10.1.2.3</address>"#,
    );
    assert_eq!(sandbox.tfshim("list-remote").run().ok().stdout, "1.10.0\n1.10.0-rc10\n1.10.0-rc2\n1.9.8\n1.2.0\n");
    assert_eq!(running(&sandbox), "1.10.0");
    mirror.put("/tofu/", r#"<a href="v1.9.1/">v1.9.1/</a> <a href="v1.10.0/">v1.10.0/</a>"#);
    assert_eq!(sandbox.tfshim("list-remote --tofu").run().ok().stdout, "1.10.0\n1.9.1\n");
    mirror.put("/terraform/", "<h1>Sign in</h1>");
    sandbox.tfshim("list-remote").run().exits(1).says("names no versions");
}

#[test]
fn a_directory_can_be_the_mirror() {
    let (mut sandbox, mirror) = offering(&["1.5.7", "1.9.8"]);
    mirror.remove("/terraform/index.json");
    mirror.files().iter().for_each(|(path, content)| drop(sandbox.write(format!("my mirror{path}"), content)));
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", format!("file://{}/my mirror", sandbox.project.display()));
    assert_eq!((running(&sandbox).as_str(), mirror.requests("")), ("1.9.8", 0));
}

#[test]
fn credentials_reach_the_mirror_and_are_never_printed() {
    let (mut sandbox, mirror) = pinned();
    mirror.gate(|request| {
        if http::header(&request, "Authorization") == Some(basic("me:s3cret/@ x")) {
            return Some(request);
        }
        http::reply(request, 401, "");
        None
    });
    sandbox.set("TFSHIM_LOG", "debug");
    refused(&sandbox).says("HTTP 401").says(".netrc");
    let check = |sandbox: &Sandbox| {
        sandbox.named("tfenv", "install").run().ok().says("successful").never("s3cret");
        sandbox.tfshim("install 9.9.9").run().exits(1).says("does not exist").never("s3cret");
        sandbox.tfshim("uninstall 1.9.8").run().ok();
    };
    for login in ["me:s3cret%2F%40%20x", "me:s3cret/@ x"] {
        sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", mirror.url().replace("://", &format!("://{login}@")));
        check(&sandbox);
    }
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", mirror.url().replace("://", "://me:s3cret@"));
    refused(&sandbox).says("HTTP 401").never("s3cret");
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", mirror.url().replace("://", "://me:a@b/s3cret@"));
    refused(&sandbox).says("%2F").never("s3cret");

    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", mirror.url());
    let netrc = "machine other login a password b\r\n# machine 127.0.0.1\r\nmachine 127.0.0.1\r\n login me password \"s3cret/@ x\"";
    sandbox.write(sandbox.home.join(".netrc"), netrc);
    check(&sandbox);
    sandbox.write(sandbox.home.join(".netrc"), "");
    sandbox.set("TFENV_NETRC_PATH", sandbox.write("logins", "default login me password \"s3cret/@ x\""));
    check(&sandbox);
}

#[test]
fn a_redirect_is_followed_without_the_mirrors_login() {
    let (mut sandbox, mirror) = pinned();
    let logins = Arc::new(Mutex::new(Vec::new()));
    let seen = logins.clone();
    mirror.gate(move |request| {
        seen.lock().unwrap().push(http::header(&request, "Authorization"));
        Some(request)
    });
    let storage = mirror.url();
    let front = Server::start(move |request| {
        let target = match request.url().strip_prefix("/moved") {
            Some(path) if http::header(&request, "Authorization").is_some() => format!("{storage}{path}"),
            _ => format!("/moved{}", request.url()),
        };
        redirect(request, &target);
    });
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", front.url());
    refused(&sandbox).says("redirects more than 10 times");
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", front.url().replace("://", "://me:s3cret@"));
    assert_eq!(running(&sandbox), "1.9.8");
    assert_eq!(*logins.lock().unwrap(), [None, None, None]);
}

#[test]
fn the_proxy_variables_apply() {
    let (mut sandbox, mirror) = pinned();
    let address = mirror.url().replace("http://", "");
    let port = listen(move |mut client| {
        if read_target(&mut client)? != "mirror.test:80" {
            return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut server = TcpStream::connect(&address)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut server, &mut client).map(drop)
    });
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", "http://mirror.test");
    refused(&sandbox).says("proxy");
    sandbox.set("http_proxy", format!("http://me:s3cret@127.0.0.1:{port}"));
    assert_eq!(running(&sandbox), "1.9.8");
}

#[test]
fn the_public_sites_are_the_default_and_a_malformed_mirror_does_not_lead_there() {
    let sandbox = Sandbox::empty();
    // The addresses are only read: not even a broken proxy setting can then send a request there.
    let site = |flavor, remote| {
        let env = Env::new(&sandbox.project, &[("HOME", sandbox.var("HOME")), ("TFENV_REMOTE", remote)]);
        let mirror = tfshim::install::Mirror::new(&Context::load(env, None), flavor, &drop);
        mirror.map(|mirror| [mirror.listings().remove(0), mirror.file(&Version::new(1, 9, 1), "a")])
    };
    assert_eq!(
        site(Flavor::Terraform, "").unwrap(),
        ["https://releases.hashicorp.com/terraform/index.json", "https://releases.hashicorp.com/terraform/1.9.1/a"]
    );
    assert_eq!(
        site(Flavor::Tofu, "").unwrap(),
        ["https://get.opentofu.org/tofu/api.json", "https://github.com/opentofu/opentofu/releases/download/v1.9.1/a"]
    );
    assert!(site(Flavor::Terraform, "mirror.test").unwrap_err().to_string().contains("is malformed"));
}

// macOS verifies with the keychain alone.
#[cfg(target_os = "linux")]
#[test]
fn a_private_authority_is_trusted_through_the_systems_variables() {
    let (mut sandbox, mirror) = pinned();
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "private authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    #[allow(deprecated, reason = "so is the only other way to choose ring")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(vec![leaf.der().clone()], key.serialize_der().try_into().unwrap()).unwrap());
    let files = mirror.files();
    let port = listen(move |socket| {
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
        let file = &files[&read_target(&mut stream)?];
        write_head(&mut stream, file.len())?;
        stream.write_all(file).and_then(|()| stream.flush())
    });
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", format!("https://127.0.0.1:{port}"));
    refused(&sandbox).says("SSL_CERT_FILE");
    let certificate = sandbox.write("certs/authority.pem", authority.pem());
    for (name, path) in [("SSL_CERT_FILE", certificate), ("SSL_CERT_DIR", sandbox.project.join("certs"))] {
        assert_eq!(version_from(sandbox.tf("version").env(name, path)), "1.9.8");
        sandbox.tfshim("uninstall 1.9.8").run().ok();
    }
}

#[test]
fn a_truncated_download_is_tried_three_times_and_never_installed() {
    let (mut sandbox, mirror) = pinned();
    let files = mirror.files();
    let downloads = Arc::new(AtomicUsize::new(0));
    let counter = downloads.clone();
    let port = listen(move |mut stream| {
        let target = read_target(&mut stream)?;
        let file = &files[&target];
        let is_cut = target.ends_with(".zip") && counter.fetch_add(1, Ordering::SeqCst) < 4;
        write_head(&mut stream, file.len())?;
        stream.write_all(&file[..file.len() / if is_cut { 2 } else { 1 }])
    });
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", format!("http://127.0.0.1:{port}"));
    refused(&sandbox).says("in 3 attempts");
    assert_eq!(downloads.load(Ordering::SeqCst), 3);
    assert_eq!((running(&sandbox).as_str(), downloads.load(Ordering::SeqCst)), ("1.9.8", 5));
}

#[test]
fn a_server_error_is_retried() {
    let (sandbox, mirror) = pinned();
    let requests = AtomicUsize::new(0);
    mirror.gate(move |request| match requests.fetch_add(1, Ordering::SeqCst) {
        0 => {
            http::reply(request, 503, "");
            None
        }
        _ => Some(request),
    });
    assert_eq!((running(&sandbox).as_str(), mirror.requests("")), ("1.9.8", 4));
}

#[test]
fn a_server_that_falls_silent_times_out() {
    let port = listen(|mut stream| {
        if read_target(&mut stream)? == "/in-the-body" {
            write_head(&mut stream, 10)?;
        }
        io::copy(&mut stream, &mut io::sink()).map(drop)
    });
    let url = format!("http://127.0.0.1:{port}");
    let (client, _) =
        Client::for_mirror(&Env::new("/", &[]), &url, Netrc::default(), Duration::from_millis(100)).unwrap();
    for path in ["at-once", "in-the-body"] {
        let error = client.get(&format!("{url}/{path}"), 100).err().unwrap().to_string();
        assert!(error.contains("in 3 attempts") && error.contains("timeout"), "{error}");
    }
}

#[test]
fn oversized_files_are_refused_whether_announced_or_endless() {
    let (mut sandbox, mirror) = pinned();
    let files = mirror.files();
    let port = listen(move |mut stream| match read_target(&mut stream)? {
        target if target.ends_with(".zip") => write_head(&mut stream, 600 << 20),
        target if target.ends_with("index.json") => {
            stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
            io::copy(&mut io::repeat(b' '), &mut stream).map(drop)
        }
        target => write_head(&mut stream, files[&target].len()).and_then(|()| stream.write_all(&files[&target])),
    });
    sandbox.set("TFSHIM_INSTALL_TERRAFORM_MIRROR", format!("http://127.0.0.1:{port}"));
    refused(&sandbox).says("limit of 512.00 MiB");
    sandbox.tfshim("list-remote").run().exits(1).says("limit of 32.00 MiB");
}

#[test]
fn a_caching_mirrors_index_and_its_page_both_count() {
    let (sandbox, mirror) = offering(&["1.5.7", "1.9.8"]);
    mirror.put("/terraform/index.json", r#"{"versions": {"1.5.7": {}}}"#);
    mirror.put("/terraform/", r#"<a href="1.9.8/">1.9.8</a>"#);
    assert_eq!(sandbox.tfshim("list-remote").run().ok().stdout, "1.9.8\n1.5.7\n");
    sandbox.write(".terraform-version", "latest");
    assert_eq!(running(&sandbox), "1.9.8");
    mirror.gate(|request| match request.url() {
        "/terraform/" => {
            http::reply(request, 401, "");
            None
        }
        _ => Some(request),
    });
    assert_eq!(sandbox.tfshim("list-remote").run().ok().silent().stdout, "1.5.7\n");
}
