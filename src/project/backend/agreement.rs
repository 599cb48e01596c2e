//! Whether the record that `init` left is the one for this configuration. Terraform uses no other.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Backend;
use crate::context::Context;
use crate::project::advice;
use crate::terraform::Flavor;
use crate::terraform::module::{self, BackendBlock};
use crate::ui;

/// Terraform would do nothing here but ask for `init`.
#[derive(Debug)]
pub struct NotInitialised(String);

impl fmt::Display for NotInitialised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotInitialised {}

impl Backend {
    /// The recorded backend, unless the configuration plainly asks for another. Whether a remote
    /// backend's settings agree is left to Terraform, which is asked before anything is contacted.
    pub fn configured(ctx: &Context, flavor: Flavor) -> Result<Option<Self>> {
        let recorded = Self::recorded(ctx)?;
        let declared = module::backend_block(&ctx.dir, flavor);
        let dir = ui::path(ctx.project_dir());
        let init = |flags: &str| advice::terraform(ctx, flavor, &format!("init{flags}"));
        let choice = |problem: String| {
            format!(
                "{problem}\nto go on without moving the state, run: {}\nto move it, run: {}",
                init(" -reconfigure"),
                init(" -migrate-state")
            )
        };
        bail!(NotInitialised(match (&declared, &recorded) {
            (None, None) => return Ok(None),
            (Some(declared), Some(backend)) if agree(declared, backend) => return Ok(recorded),
            (None, Some(_)) if module::may_hide_backend(&ctx.dir, flavor) => return Ok(recorded),
            (Some(declared), None) => {
                format!("the {} backend of {dir} is not initialised; run: {}", ui::inline(&declared.kind), init(""))
            }
            (None, Some(recorded)) => choice(format!(
                "{dir} has no backend block, but was initialised for the {} backend",
                ui::inline(&recorded.kind)
            )),
            (Some(_), Some(_)) =>
                choice(format!("the backend of {dir} has changed, and the new one is not initialised")),
        }))
    }

    /// As `configured`, where the user may mean OpenTofu without having said so. Only that reads `.tofu` files.
    pub fn configured_for_either(ctx: &Context, flavor: Flavor) -> Result<Option<Self>> {
        let found = Self::configured(ctx, flavor);
        if matches!(found, Ok(Some(_))) || !module::has_tofu_files(&ctx.dir) {
            return found;
        }
        match Self::configured(ctx, Flavor::Tofu) {
            Ok(None) => found,
            for_tofu => for_tofu,
        }
    }
}

fn agree(declared: &BackendBlock, recorded: &Backend) -> bool {
    match &declared.strings {
        _ if declared.kind != recorded.kind => false,
        // A local state is read without Terraform, so its test is repeated here.
        Some(strings) if recorded.is_local() => {
            let is_equal = |name: &&str| strings.get(*name).map(String::as_str) == recorded.text(name);
            LOCAL_SETTINGS.iter().all(is_equal) || recorded.record["backend"]["hash"] == local_hash(strings)
        }
        _ => true,
    }
}

const LOCAL_SETTINGS: [&str; 2] = ["path", "workspace_dir"];

/// Terraform's checksum of a `local` block. It does not cover `-backend-config`, so it shows that the
/// block is unchanged although the settings differ.
fn local_hash(strings: &BTreeMap<String, String>) -> u32 {
    let [path, workspace_dir] =
        LOCAL_SETTINGS.map(|name| strings.get(name).map_or("~".to_owned(), |text| Value::from(&**text).to_string()));
    crc32fast::hash(format!("<\"local\";<{path};{workspace_dir};>;>").as_bytes())
}
