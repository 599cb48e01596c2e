//! What is changed in the copy of a project, so that another version can plan there.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::driver::{Binary, Capability, HelperDir};
use crate::fs;
use crate::project::backend::Backend;

const LOCAL_STATES: [&str; 2] = ["terraform.tfstate", "terraform.tfstate.d"];

/// Sets the root module's `required_version` aside, or brings it back.
pub fn allow_any_version(copy: &HelperDir, allows: bool) -> Result<()> {
    let file = copy.path().join("zzz_tfshim_override.tf");
    fs::remove(&file)?;
    if allows {
        fs_err::write(file, "terraform {\n  required_version = \">= 0.0.0\"\n}\n")?;
    }
    Ok(())
}

/// A file for `-backend-config` with all that the project was initialised with, in its block or beside it.
pub fn backend_settings(copy: &HelperDir, backend: &Backend, binary: &Binary) -> Result<PathBuf> {
    let mut settings = Value::Object(backend.settings.clone());
    drop_unset(&mut settings);
    let mut text = settings.to_string();
    // OpenTofu takes the strings for templates.
    if binary.can(&copy.ctx, Capability::BackendVariables) {
        text = text.replace("${", "$${").replace("%{", "%%{");
    }
    let file = copy.file("backend.json");
    fs::write_unsynced(&file, text.as_bytes())?;
    Ok(file)
}

/// Hides a leftover local state from `init`, which would offer to copy it into the backend.
pub fn without_local_states<T>(copy: &HelperDir, init: impl FnOnce() -> Result<T>) -> Result<T> {
    let names = LOCAL_STATES.into_iter().filter(|name| copy.path().join(name).symlink_metadata().is_ok());
    let places: Vec<_> = names.map(|name| (copy.path().join(name), copy.file(name))).collect();
    for (place, aside) in &places {
        fs_err::rename(place, aside)?;
    }
    let result = init()?;
    for (place, aside) in &places {
        fs_err::rename(aside, place)?;
    }
    Ok(result)
}

/// A record lists every setting of its version, and another version refuses those that it does not have.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(settings) => {
            settings.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
            settings.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
