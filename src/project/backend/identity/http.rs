//! The address, user and headers by which an `http` backend's server may choose a state.

use serde_json::{Value, json};

use super::{Settings, is_credential, without_credentials};
use crate::url::{self, Url};

/// The times and rights that go with an Azure signature.
const SIGNED_PARAMETERS: [&str; 15] =
    ["se", "st", "sp", "sv", "sr", "spr", "ss", "srt", "skoid", "sktid", "skt", "ske", "sks", "skv", "expires"];

pub fn place(settings: Settings) -> Vec<String> {
    let address = settings.or("address", &["TF_HTTP_ADDRESS"], "");
    let Some(url) = Url::parse(&address) else { return vec![address] };
    // Without a password, the name may itself be a token.
    let user = if url.password.is_some() { url::decode(&url.user) } else { "".into() };
    let headers = settings.backend.settings.get("headers").and_then(Value::as_object);
    vec![
        format!("{}?{}", url.place(), json!(naming_parameters(&url))),
        settings.or("username", &["TF_HTTP_USERNAME"], &user),
        without_credentials(headers.cloned().unwrap_or_default()),
    ]
}

/// Those that may name a state, in order.
fn naming_parameters(url: &Url) -> Vec<(String, String)> {
    let mut parameters = url.parameters();
    let is_signed = parameters.iter().any(|(name, _)| ["sig", "signature"].contains(&name.to_lowercase().as_str()));
    parameters.retain(|(name, _)| {
        let name = name.to_lowercase();
        let signs_in = name.starts_with("x-amz-") || name.starts_with("x-goog-") || is_credential(&name);
        !(signs_in || (is_signed && SIGNED_PARAMETERS.contains(&name.as_str())))
    });
    parameters.sort();
    parameters
}
