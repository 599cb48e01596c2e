//! Downloads, with time limits, size limits and a bounded number of attempts.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::credentials::{self, Login, Netrc};
use super::proxy;
use crate::config::{TERRAFORM_RELEASES, TOFU_RELEASES};
use crate::env::Env;
use crate::{fs, ui};

/// How long a server may stay silent.
pub const STALL_LIMIT: Duration = Duration::from_secs(20);
const TOTAL_LIMIT: Duration = Duration::from_secs(3600);
const PAUSES_BEFORE_RETRY: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const REDIRECT_LIMIT: usize = 10;

pub struct Client {
    agent: Agent,
    env: Env,
    netrc: Netrc,
    /// The mirror's login goes to the mirror alone, wherever it redirects.
    login: Option<(Uri, Login)>,
}

/// The server answered that there is no such file.
pub struct Absent {
    url: String,
    status: u16,
}

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            // Object stores answer this for a missing file too.
            403 => write!(f, "{} is missing, or needs credentials in the URL or in ~/.netrc (HTTP 403)", self.url),
            _ => write!(f, "{} does not exist", self.url),
        }
    }
}

enum Failure {
    Absent(u16),
    /// Another attempt may succeed.
    Passing(anyhow::Error),
    Lasting(anyhow::Error),
}

impl Client {
    /// Also returns the mirror's URL without its credentials.
    pub fn for_mirror(env: &Env, url: &str, netrc: Netrc, stall_limit: Duration) -> Result<(Self, String)> {
        let (base, in_url) = credentials::split_url(url);
        ensure!(
            !base.contains('@') || base.starts_with("file://"),
            "cannot tell where the login in the mirror's address ends; write / as %2F and @ as %40 in it"
        );
        let uri = base.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        ensure!(
            (uri.is_some() || base.starts_with("file:///")) && !base.contains(['?', '#']),
            "the mirror's address must be an http, https or file URL without a query\ncorrect install.terraform_mirror or install.tofu_mirror"
        );
        let is_public = [TERRAFORM_RELEASES, TOFU_RELEASES].contains(&base.as_str());
        let named = uri.as_ref().and_then(|uri| netrc.for_host(uri.host()?));
        let fallback = if is_public { None } else { netrc.default_login() };
        let login = in_url.or_else(|| named.or(fallback).cloned());
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and is the simplest to build")]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(crypto));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("tfshim/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(stall_limit))
            .timeout_connect(Some(stall_limit))
            .timeout_per_read(Some(stall_limit))
            .timeout_per_write(Some(stall_limit))
            .timeout_global(Some(TOTAL_LIMIT));
        Ok((Self { agent: config.build().new_agent(), env: env.clone(), netrc, login: uri.zip(login) }, base))
    }

    pub fn get(&self, url: &str, limit: u64) -> Result<Result<Vec<u8>, Absent>> {
        with_retries(url, || {
            let mut bytes = Vec::new();
            copy(self.open(url, limit)?.0, &mut bytes, limit)?;
            Ok(bytes)
        })
    }

    /// Shows a progress bar if stderr is a terminal that a person is watching.
    pub fn download(&self, url: &str, limit: u64, file: &mut File) -> Result<Result<(), Absent>> {
        with_retries(url, || {
            file.rewind().and_then(|()| file.set_len(0)).map_err(|error| Failure::Lasting(error.into()))?;
            let (body, length) = self.open(url, limit)?;
            let bar = self.progress_bar(length);
            let copied = copy(bar.wrap_read(body), file, limit);
            bar.finish_and_clear();
            copied
        })
    }

    fn progress_bar(&self, length: Option<u64>) -> ProgressBar {
        if self.env.text("TFENV_CURL_OUTPUT") == Some("0") || self.env.is_automated() {
            return ProgressBar::hidden();
        }
        let (bar, template) = match length {
            Some(length) => (ProgressBar::new(length), "  [{bar:30}] {bytes}/{total_bytes} {bytes_per_sec}"),
            None => (ProgressBar::no_length(), "  {bytes} {bytes_per_sec}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        bar.with_style(style.progress_chars("=> "))
    }

    /// The body, and its length if that is announced.
    fn open(&self, url: &str, limit: u64) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
        if let Some(path) = url.strip_prefix("file://") {
            return open_local(percent_encoding::percent_decode_str(path).decode_utf8_lossy().as_ref().as_ref());
        }
        let mut uri: Uri = url.parse().map_err(|_| Failure::Lasting(anyhow!("it is not a URL")))?;
        // Redirects are followed here, so that each host gets its own proxy and login.
        for _ in 0..=REDIRECT_LIMIT {
            let response = self.request(&uri)?;
            match response.status().as_u16() {
                200 if response.body().content_length() > Some(limit) => return Err(too_large(limit)),
                200 => {
                    let length = response.body().content_length();
                    return Ok((Box::new(response.into_body().into_reader()), length));
                }
                301..=303 | 307 | 308 => uri = redirect(&uri, &response).map_err(Failure::Lasting)?,
                status @ (403 | 404 | 410) => return Err(Failure::Absent(status)),
                401 => {
                    let fix =
                        "put a valid login in the mirror's URL, in ~/.netrc or in the file TFENV_NETRC_PATH names";
                    return Err(Failure::Lasting(anyhow!("HTTP 401; {fix}")));
                }
                status @ (408 | 429 | 500..) => return Err(Failure::Passing(anyhow!("HTTP {status}"))),
                status => return Err(Failure::Lasting(anyhow!("HTTP {status}"))),
            }
        }
        Err(Failure::Lasting(anyhow!("it redirects more than {REDIRECT_LIMIT} times")))
    }

    fn request(&self, uri: &Uri) -> Result<Response<Body>, Failure> {
        let host = uri.host().unwrap_or_default();
        let proxy = proxy::for_host(&self.env, uri.scheme_str().unwrap_or_default(), host).map_err(Failure::Lasting)?;
        let mut request = self.agent.get(uri).config().proxy(proxy).build();
        let is_mirror = |mirror: &Uri| (mirror.scheme(), mirror.authority()) == (uri.scheme(), uri.authority());
        let own = self.login.iter().find(|(mirror, _)| is_mirror(mirror)).map(|(_, login)| login);
        if let Some(login) = own.or_else(|| self.netrc.for_host(host)) {
            request = request.header("Authorization", login.header());
        }
        request.call().map_err(classify)
    }
}

fn with_retries<T>(url: &str, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<Result<T, Absent>> {
    let mut pauses = PAUSES_BEFORE_RETRY.iter();
    loop {
        ui::debug(|| format!("fetching {url}"));
        match (attempt(), pauses.next()) {
            (Ok(value), _) => return Ok(Ok(value)),
            (Err(Failure::Absent(status)), _) => return Ok(Err(Absent { url: url.to_owned(), status })),
            (Err(Failure::Passing(_)), Some(pause)) => std::thread::sleep(*pause),
            (Err(Failure::Passing(error)), None) => {
                let attempts = PAUSES_BEFORE_RETRY.len() + 1;
                bail!(
                    "cannot fetch {url} in {attempts} attempts: {error:#}\ncheck the network, the proxy and the mirror"
                )
            }
            (Err(Failure::Lasting(error)), _) => bail!("cannot fetch {url}: {error:#}"),
        }
    }
}

fn classify(error: ureq::Error) -> Failure {
    let is_tls = match &error {
        ureq::Error::Io(io) => io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
    };
    match error {
        _ if is_tls => Failure::Lasting(anyhow!(
            "{error}\nfor a private authority, add its certificate to the system's trust store or set SSL_CERT_FILE"
        )),
        // These two would quote a URL, and a redirect's may hold a token.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => Failure::Lasting(anyhow!("it leads to a malformed URL")),
        ureq::Error::ConnectProxyFailed(cause) if cause.contains(" 40") => {
            Failure::Lasting(anyhow!("{}; check the proxy variables", ui::inline(&cause)))
        }
        _ => Failure::Passing(anyhow!("{error}")),
    }
}

fn redirect(from: &Uri, response: &Response<Body>) -> Result<Uri> {
    let location = response.headers().get("location").and_then(|value| value.to_str().ok());
    let location = location.context("it redirects to nowhere")?;
    let scheme = from.scheme_str().unwrap_or_default();
    let origin = format!("{scheme}://{}", from.authority().map_or("", |authority| authority.as_str()));
    let url = match location {
        _ if location.starts_with("http://") || location.starts_with("https://") => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ => format!("{origin}{}/{location}", from.path().rsplit_once('/').map_or("", |(dir, _)| dir)),
    };
    ensure!(scheme == "http" || url.starts_with("https://"), "it redirects from https to plain http");
    url.parse().map_err(|_| anyhow!("it redirects to a malformed URL"))
}

/// A directory reads as its names, one on each line.
fn open_local(path: &Path) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
    if path.is_dir() {
        let names: String = fs::list(path).iter().map(|entry| format!("{}\n", fs::file_name(entry))).collect();
        return Ok((Box::new(io::Cursor::new(names)), None));
    }
    match File::open(path) {
        Ok(file) => Ok((Box::new(file), None)),
        Err(error) if fs::is_absent(&error) => Err(Failure::Absent(404)),
        Err(error) => Err(Failure::Lasting(error.into())),
    }
}

/// A failure to read is worth another attempt; a failure to write is not.
fn copy(mut from: impl Read, to: &mut impl Write, limit: u64) -> Result<(), Failure> {
    let mut buffer = vec![0; 1 << 17];
    let mut room = limit;
    loop {
        let count = match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(Failure::Passing(anyhow!("the download broke off: {error}"))),
        };
        room = room.checked_sub(count as u64).ok_or_else(|| too_large(limit))?;
        to.write_all(&buffer[..count]).context("cannot save it").map_err(Failure::Lasting)?;
    }
}

fn too_large(limit: u64) -> Failure {
    Failure::Lasting(anyhow!("it is larger than the limit of {}; check the mirror", ui::size(limit)))
}
