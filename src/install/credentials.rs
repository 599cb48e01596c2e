//! Logins for a mirror: from its URL, or from a netrc file.

use anyhow::{Context, Result};
use base64::Engine;
use percent_encoding::percent_decode_str;

use crate::env::Env;
use crate::run::Notice;
use crate::{fs, ui};

/// It has no `Debug`, so that it cannot be printed by accident.
#[derive(Clone, Default)]
pub struct Login {
    user: String,
    password: String,
}

impl Login {
    /// The value of an `Authorization` header.
    pub fn header(&self) -> String {
        format!(
            "Basic {}",
            base64::engine::general_purpose::STANDARD.encode(format!("{}:{}", self.user, self.password))
        )
    }
}

/// The URL without its login, and the login. Passwords are often pasted in unescaped, so a login
/// reaches to the last `@` unless what comes before the first slash is clearly a host.
pub fn split_url(url: &str) -> (String, Option<Login>) {
    let Some((scheme, rest)) = url.split_once("://") else {
        return (url.to_owned(), None);
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let is_host = host.rsplit_once(':').is_none_or(|(_, port)| port.ends_with(']') || port.parse::<u16>().is_ok());
    let Some(at) = if is_host { authority } else { rest }.rfind('@') else {
        return (url.to_owned(), None);
    };
    let (user, password) = rest[..at].split_once(':').unwrap_or((&rest[..at], ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (format!("{scheme}://{}", &rest[at + 1..]), Some(Login { user: decode(user), password: decode(password) }))
}

#[derive(Default)]
pub struct Netrc {
    /// The `default` entry has no host.
    entries: Vec<(Option<String>, Login)>,
}

impl Netrc {
    pub fn load(env: &Env, tell: &dyn Fn(Notice)) -> Result<Self> {
        let text = match env.path("TFENV_NETRC_PATH") {
            Some(path) => Some(fs::read_text(&path, fs::MIB)?.with_context(|| {
                format!("TFENV_NETRC_PATH names {}, which does not exist; correct or unset it", ui::path(&path))
            })?),
            None => {
                let path = env.path("NETRC").or_else(|| Some(env.home()?.join(".netrc")));
                path.map_or(Ok(None), |path| fs::read_text(&path, fs::MIB)).unwrap_or_else(|error| {
                    tell(Notice::failed("netrc is ignored", &error));
                    None
                })
            }
        };
        Ok(Self::parse(&text.unwrap_or_default()))
    }

    pub fn parse(text: &str) -> Self {
        let mut entries: Vec<(Option<String>, Login)> = Vec::new();
        let mut rest = text;
        while let Some(word) = next_word(&mut rest) {
            match (word.as_str(), entries.last_mut()) {
                ("machine", _) => entries.push((Some(next_word(&mut rest).unwrap_or_default()), Login::default())),
                ("default", _) => entries.push((None, Login::default())),
                ("login", Some((_, login))) => login.user = next_word(&mut rest).unwrap_or_default(),
                ("password", Some((_, login))) => login.password = next_word(&mut rest).unwrap_or_default(),
                ("account", _) => drop(next_word(&mut rest)),
                ("macdef", _) => rest = rest.split_once("\n\n").map_or("", |(_, after)| after),
                _ if word.starts_with('#') => rest = rest.split_once('\n').map_or("", |(_, after)| after),
                _ => {}
            }
        }
        Self { entries }
    }

    pub fn for_host(&self, host: &str) -> Option<&Login> {
        let is_for_host = |name: &Option<String>| name.as_deref().is_some_and(|name| name.eq_ignore_ascii_case(host));
        self.entries.iter().find(|(name, _)| is_for_host(name)).map(|(_, login)| login)
    }

    pub fn default_login(&self) -> Option<&Login> {
        self.entries.iter().find(|(name, _)| name.is_none()).map(|(_, login)| login)
    }
}

/// A bare word, or one in double quotes with backslash escapes.
fn next_word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let (word, after) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        *rest = after;
        return (!word.is_empty()).then(|| word.to_owned());
    };
    let mut chars = quoted.chars();
    let mut word = String::new();
    while let Some(c) = chars.next().filter(|c| *c != '"') {
        word.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    *rest = chars.as_str();
    Some(word)
}
