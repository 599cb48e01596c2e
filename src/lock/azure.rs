//! An Azure lease without Terraform's lock metadata. Only breaking the lease clears it.

use std::process::Command;

use anyhow::{Context, Result, bail};

use super::Lock;
use crate::driver::helper_limit;
use crate::process::helper;
use crate::project::Backend;
use crate::project::backend::AzureBlob;
use crate::ui;

pub fn break_lease(lock: &Lock, backend: &Backend) -> Result<()> {
    let env = &lock.ctx.env;
    let blob = backend.azure_blob(env, &lock.state.workspace).context("the backend does not name its blob")?;
    let by_hand = format!("az {}", arguments(&blob).iter().map(ui::quote).collect::<Vec<_>>().join(" "));
    let Ok(az) = which::which_in("az", env.get("PATH"), env.cwd()) else {
        bail!("the Azure CLI is not on PATH, so nothing was unlocked; where it is, run:\n{by_hand}");
    };
    let mut command = Command::new(az);
    command.args(arguments(&blob)).env("AZURE_CORE_COLLECT_TELEMETRY", "false");
    // `az` prefers a connection string to the account that it is given.
    let account = format!("AccountName={}", blob.account);
    if env.text("AZURE_STORAGE_CONNECTION_STRING").is_some_and(|text| !text.split(';').any(|part| part == account)) {
        command.env_remove("AZURE_STORAGE_CONNECTION_STRING");
    }
    // In the environment, because other users can read a command line.
    command.envs(blob.access_key.as_ref().map(|key| ("AZURE_STORAGE_KEY", key)));
    command.envs(blob.sas_token.as_ref().map(|token| ("AZURE_STORAGE_SAS_TOKEN", token.trim_start_matches('?'))));
    let result = helper::run(&mut command, helper_limit(lock.ctx))?;
    if result.status.success() {
        return Ok(());
    }
    if String::from_utf8_lossy(&result.stderr).contains("LeaseNotPresent") {
        bail!(
            "the blob has no lease to break, yet Azure reports it as locked\nstorage accounts with a hierarchical \
             namespace (Data Lake Gen2) are known to do that\n\
             the way out is an account without one: copy the blob there, point the backend at it, and run: {} init -reconfigure",
            lock.binary.flavor.command()
        );
    }
    // Its own error is not repeated: it may quote a signed URL.
    bail!("the Azure CLI could not break the lease; to see why, run:\n{by_hand}")
}

fn arguments(blob: &AzureBlob) -> Vec<String> {
    let mut arguments: Vec<String> = ["storage", "blob", "lease", "break"].map(str::to_owned).into();
    // `az` would read a separate value that starts with a dash as a flag.
    let mut add = |flag: &str, value: &str| {
        if value.starts_with('-') {
            arguments.push(format!("{flag}={value}"));
        } else {
            arguments.extend([flag.to_owned(), value.to_owned()]);
        }
    };
    add("--account-name", &blob.account);
    add("--container-name", &blob.container);
    add("--blob-name", &blob.name);
    if blob.access_key.is_none() && blob.sas_token.is_none() {
        if let Some(subscription) = &blob.subscription {
            add("--subscription", subscription);
        }
        if blob.uses_entra_id {
            add("--auth-mode", "login");
        }
    }
    arguments
}
