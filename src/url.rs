//! The parts of a URL as people write it, which is often not as RFC 3986 wants it.

use std::borrow::Cow;

use fluent_uri::UriRef;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What no URL may hold. With `%` among them, decoding gives back exactly what was written.
const STRAY: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
/// Brackets belong around an IPv6 address, but queries have them too.
const STRAY_OR_BRACKET: &AsciiSet = &STRAY.add(b'[').add(b']');
const IN_A_LOGIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b':');

/// Each part as it was written, and empty if it is absent. Not `Debug`, for it may hold a password.
pub struct Url {
    pub scheme: String,
    pub user: String,
    pub password: Option<String>,
    pub host: String,
    pub port: String,
    pub path: String,
    query: String,
}

impl Url {
    /// The scheme may be left out, as in `127.0.0.1:8500`.
    pub fn parse(text: &str) -> Option<Self> {
        let (start, rest) = text.split_at(text.find("://").map_or(0, |at| at + "://".len()));
        let start = if start.is_empty() { "//" } else { start };
        // Passwords are often pasted in unescaped, with a `/`, `@` or `#` in them.
        let logins = [None, rest.rsplit_once('@')];
        logins.into_iter().flat_map(|login| [(login, STRAY), (login, STRAY_OR_BRACKET)]).find_map(|(login, stray)| {
            Self::parse_escaped(&match login {
                None => format!("{start}{}", utf8_percent_encode(rest, stray)),
                Some((login, rest)) => {
                    format!("{start}{}@{}", utf8_percent_encode(login, IN_A_LOGIN), utf8_percent_encode(rest, stray))
                }
            })
        })
    }

    fn parse_escaped(text: &str) -> Option<Self> {
        let uri = UriRef::parse(text).ok()?;
        let authority = uri.authority()?;
        // Otherwise it is the start of a password.
        authority.port_to_u16().ok()?;
        let login = authority.userinfo().map_or("", |login| login.as_str());
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        Some(Self {
            scheme: uri.scheme().map_or("", |scheme| scheme.as_str()).to_owned(),
            user: decode(user).into(),
            password: password.map(|password| decode(password).into()),
            host: decode(authority.host()).into(),
            port: authority.port().map_or("", |port| port.as_str()).to_owned(),
            path: decode(uri.path().as_str()).into(),
            query: decode(uri.query().map_or("", |query| query.as_str())).into(),
        })
    }

    /// Without its user, password, query and fragment, any of which may be a credential.
    pub fn place(&self) -> String {
        let Self { scheme, host, port, path, .. } = self;
        let (slashes, colon) = (if scheme.is_empty() { "" } else { "://" }, if port.is_empty() { "" } else { ":" });
        format!("{scheme}{slashes}{host}{colon}{port}{path}")
    }

    /// The query's names and values, decoded.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let pairs = self.query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.map(|(name, value)| (decode(name).into(), decode(value).into())).collect()
    }
}

pub fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_however_it_was_written() {
        for (text, place, password) in [
            ("https://u:p%40@h:1/a%20b?x=1#f", "https://h:1/a%20b", Some("p%40")),
            ("https://u:p#q?r/s@t[@h/a", "https://h/a", Some("p#q?r/s@t[")),
            ("https://u:99999/x@h/a", "https://h/a", Some("99999/x")),
            ("https://token@h/a?filter[b]={c}", "https://h/a", None),
            ("postgres://u@/db?host=/run", "postgres:///db", None),
            ("file:///a b/100%/é", "file:///a b/100%/é", None),
            ("127.0.0.1:8500", "127.0.0.1:8500", None),
            ("http://[::1]:2", "http://[::1]:2", None),
            ("", "", None),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!((url.place().as_str(), url.password.as_deref()), (place, password), "{text}");
        }
        assert!(Url::parse("https://u:password/and-no-host").is_none());
    }
}
