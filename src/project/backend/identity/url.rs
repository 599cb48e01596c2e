//! The parts of a URL that say where it leads.

use percent_encoding::percent_decode_str;

use super::is_credential;

/// The times and rights that go with an Azure signature.
const SIGNED_PARAMETERS: [&str; 15] =
    ["se", "st", "sp", "sv", "sr", "spr", "ss", "srt", "skoid", "sktid", "skt", "ske", "sks", "skv", "expires"];

/// Without its user, password, query and fragment. Stored addresses depend on every detail of this.
pub fn bare(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = &rest[..rest.find('/').unwrap_or(rest.len())];
    // A password with an unescaped slash makes the authority look like a host with a bad port.
    let has_bad_port =
        authority.rsplit_once(':').is_some_and(|(_, port)| !port.contains(['@', ']']) && port.parse::<u16>().is_err());
    let credentials = if has_bad_port { rest } else { authority };
    let rest = &rest[credentials.rfind('@').map_or(0, |at| at + 1)..];
    format!("{scheme}{}", &rest[..rest.find(['?', '#']).unwrap_or(rest.len())])
}

pub fn endpoint(url: &str) -> String {
    bare(url).trim_end_matches('/').to_owned()
}

/// With the parameters that may name a state, in order.
pub fn without_credentials(url: &str) -> String {
    let mut parameters = parameters(url);
    let is_signed = parameters.iter().any(|(name, _)| ["sig", "signature"].contains(&name.to_lowercase().as_str()));
    parameters.retain(|(name, _)| {
        let name = name.to_lowercase();
        let signs_in = name.starts_with("x-amz-") || name.starts_with("x-goog-") || is_credential(&name);
        !(signs_in || (is_signed && SIGNED_PARAMETERS.contains(&name.as_str())))
    });
    parameters.sort();
    format!("{}?{}", bare(url), serde_json::json!(parameters))
}

pub fn parameters(url: &str) -> Vec<(String, String)> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}

/// The user's name, and whether a password follows it. Without one, the name may itself be a token.
pub fn user(url: &str) -> Option<(String, bool)> {
    let authority = url.split_once("://")?.1.split(['/', '?']).next()?;
    let (credentials, _) = authority.rsplit_once('@')?;
    Some((decode(credentials.split(':').next()?), credentials.contains(':')))
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
