//! tfswitch's files and variables. It serves one product at a time, which its settings name.

use std::path::Path;

use anyhow::Result;

use super::{Request, Source, malformed, parse_toml, read_plain, read_text};
use crate::env::Env;
use crate::terraform::{Flavor, Version};

pub const SETTINGS_FILE: &str = ".tfswitch.toml";
/// The strongest first.
pub const FILES: [&str; 2] = [".tfswitchrc", SETTINGS_FILE];

/// One of `FILES`.
pub fn read(path: &Path, env: &Env, flavor: Flavor) -> Result<Option<Request>> {
    if !path.exists() || product(env, path.parent()) != flavor {
        return Ok(None);
    }
    if path.ends_with(SETTINGS_FILE) { setting(path, "version") } else { read_plain(path) }
}

/// `TF_VERSION` or `TF_DEFAULT_VERSION`. Other software uses such names too, TensorFlow 2 for one, so
/// only what could be a release counts.
pub fn from_variable(name: &'static str, env: &Env, dir: &Path, flavor: Flavor) -> Option<Request> {
    let text = env.text(name)?.trim();
    let could_be_a_release = Version::parse(text).is_some_and(|version| version.major < 2);
    (could_be_a_release && product(env, Some(dir)) == flavor).then(|| Request::new(text, Source::Variable(name)))
}

/// What tfswitch falls back on when nothing names a version.
pub fn default(env: &Env, dir: &Path, flavor: Flavor) -> Result<Option<Request>> {
    if let Some(request) = from_variable("TF_DEFAULT_VERSION", env, dir, flavor) {
        return Ok(Some(request));
    }
    let Some(home) = env.home() else { return Ok(None) };
    let Some(request) = setting(&home.join(SETTINGS_FILE), "default-version")? else { return Ok(None) };
    Ok((product(env, Some(dir)) == flavor).then_some(request))
}

pub fn setting(path: &Path, key: &str) -> Result<Option<Request>> {
    let Some(text) = read_text(path)?.filter(|text| text.contains(key)) else { return Ok(None) };
    match parse_toml(&text, path)?.get(key).map(|value| value.get_ref().as_str()) {
        None | Some(Some("")) => Ok(None),
        Some(Some(value)) => Ok(Some(Request::in_file(value, path))),
        Some(None) => Err(malformed(&Source::File(path.to_owned()))),
    }
}

fn product(env: &Env, dir: Option<&Path>) -> Flavor {
    let in_dir = |dir: &Path| Some(setting(&dir.join(SETTINGS_FILE), "product").ok()??.text);
    let name = env.text("TF_PRODUCT").map(str::to_owned).or_else(|| in_dir(dir?)).or_else(|| in_dir(&env.home()?));
    if name.is_some_and(|name| name.eq_ignore_ascii_case("opentofu")) { Flavor::Tofu } else { Flavor::Terraform }
}
