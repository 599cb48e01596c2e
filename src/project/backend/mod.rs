//! The backend that `init` recorded in the data directory. The record holds credentials in clear.

mod agreement;
pub mod identity;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

pub use agreement::NotInitialised;

use crate::context::Context;
use crate::env::Env;
use crate::project::datadir::{self, DEFAULT_WORKSPACE};
use crate::terraform::module::{BackendBlock, Extract};
use crate::terraform::{Call, plan};
use crate::{fs, ui};

pub const RECORD_FILE: &str = "terraform.tfstate";

/// Settings that take the place of a backend's own.
pub type Overrides = Map<String, Value>;

#[derive(Clone, PartialEq)]
pub struct Backend {
    pub kind: String,
    pub settings: Map<String, Value>,
    record: Value,
    pub chosen_by: ChosenBy,
    /// The `-var` and `-var-file` flags that OpenTofu may need to open it.
    pub variables: Vec<OsString>,
}

/// Why the user's command would go to a backend, and so why tfshim may.
#[derive(Clone, Debug, PartialEq)]
pub enum ChosenBy {
    /// The backend block in this directory, if Terraform finds that it agrees with the record.
    Block(PathBuf),
    /// Whatever the configuration says: it is a saved plan's backend, or one end of a migration.
    Command,
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kind)
    }
}

/// The blob that holds an `azurerm` state, and how Terraform signs in to it.
pub struct AzureBlob {
    pub account: String,
    pub container: String,
    pub name: String,
    pub subscription: Option<String>,
    pub uses_entra_id: bool,
    pub access_key: Option<String>,
    pub sas_token: Option<String>,
}

impl Backend {
    /// `None` for the implicit local backend.
    pub fn recorded(ctx: &Context) -> Result<Option<Self>> {
        // The `tfshim` commands have no such flags, and take those that `state pull` would get.
        let pull = Call::parse(vec!["state".into(), "pull".into()], &ctx.env);
        Ok(Self::read(&ctx.dir, &datadir::path(ctx))?.map(|backend| backend.opened_by(ctx, &pull)))
    }

    /// `dir` holds the configuration that `init` ran on.
    pub fn read(dir: &Path, data_dir: &Path) -> Result<Option<Self>> {
        let path = data_dir.join(RECORD_FILE);
        let Some(record) = fs::read(&path, 16 * fs::MIB)?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let Ok(json) = serde_json::from_slice::<Value>(&record) else {
            bail!("{} is damaged; delete it and run: terraform init", ui::path(&path));
        };
        let (kind, settings) = match json["backend"]["type"].as_str() {
            Some(kind) if !kind.is_empty() => (kind, &json["backend"]["config"]),
            _ if json["state_store"].is_object() => ("state_store", &json["state_store"]["config"]),
            _ => return Ok(None),
        };
        let settings = settings.as_object().cloned().unwrap_or_default();
        Ok(Some(Self {
            kind: kind.to_owned(),
            settings,
            record: json,
            chosen_by: ChosenBy::Block(dir.to_owned()),
            variables: Vec::new(),
        }))
    }

    /// The backend that a saved plan carries, as `init` would have recorded it.
    pub fn of_plan(path: &Path) -> Result<Self> {
        let (kind, settings) = plan::backend(fs_err::File::open(path)?)?;
        Ok(Self::named(kind, settings))
    }

    fn named(kind: String, settings: Value) -> Self {
        let record = json!({ "version": 3, "backend": { "type": kind, "config": settings, "hash": 0 } });
        let settings = settings.as_object().cloned().unwrap_or_default();
        Self { kind, settings, record, chosen_by: ChosenBy::Command, variables: Vec::new() }
    }

    /// With this call's variables.
    #[must_use]
    pub fn opened_by(self, ctx: &Context, call: &Call) -> Self {
        Self { variables: variable_flags(ctx, call), ..self }
    }

    /// As a backend that this call goes to, whatever the configuration says.
    #[must_use]
    pub fn named_by(self, ctx: &Context, call: &Call) -> Self {
        Self { chosen_by: ChosenBy::Command, ..self.opened_by(ctx, call) }
    }

    pub fn resolved<'a>(&'a self, ctx: &'a Context) -> identity::Settings<'a> {
        identity::Settings { backend: self, env: &ctx.env, dir: &ctx.dir }
    }

    pub fn has_settings_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.given() == other.given()
    }

    /// The settings that are not null.
    fn given(&self) -> Map<String, Value> {
        let mut settings = self.settings.clone();
        settings.retain(|_, value| !value.is_null());
        settings
    }

    pub fn is_local(&self) -> bool {
        self.kind == "local"
    }

    pub fn is_hosted(&self) -> bool {
        ["cloud", "remote", "state_store"].contains(&self.kind.as_str())
    }

    /// Whether the lock ends with its holder's connection, so that `force-unlock` does nothing.
    pub fn has_session_lock(&self) -> bool {
        self.kind == "pg"
    }

    /// Whether the backend is configured to lock at all.
    pub fn locks(&self, env: &Env) -> bool {
        match self.kind.as_str() {
            "s3" => self.is_on("use_lockfile") || self.text("dynamodb_table").or(self.text("lock_table")).is_some(),
            "http" => self.text("lock_address").or(env.text("TF_HTTP_LOCK_ADDRESS")).is_some(),
            _ => true,
        }
    }

    pub fn azure_blob(&self, env: &Env, workspace: &str) -> Option<AzureBlob> {
        let secret = |name, variable| self.text(name).or(env.text(variable)).map(str::to_owned);
        let key = self.text("key")?;
        Some(AzureBlob {
            account: self.text("storage_account_name")?.to_owned(),
            container: self.text("container_name")?.to_owned(),
            name: if workspace == DEFAULT_WORKSPACE { key.to_owned() } else { format!("{key}env:{workspace}") },
            subscription: secret("subscription_id", "ARM_SUBSCRIPTION_ID"),
            uses_entra_id: self.is_on("use_azuread_auth") || env.is_on("ARM_USE_AZUREAD"),
            access_key: secret("access_key", "ARM_ACCESS_KEY"),
            sas_token: secret("sas_token", "ARM_SAS_TOKEN"),
        })
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    fn is_on(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|value| *value == true)
    }

    /// Whether a setting or variable names a file relative to the project, which another directory would lack.
    pub fn refers_to_files(&self, ctx: &Context) -> bool {
        fn refers(value: &Value, project: &Path) -> bool {
            match value {
                Value::String(text) => Path::new(text).is_relative() && project.join(text).is_file(),
                Value::Array(items) => items.iter().any(|item| refers(item, project)),
                Value::Object(fields) => fields.values().any(|field| refers(field, project)),
                _ => false,
            }
        }
        let values = self.resolved(ctx).variables().into_iter().filter_map(|name| ctx.env.text(name));
        // An object's name is no path, even where a leftover local state has the same one.
        self.settings.iter().any(|(name, value)| name != "key" && refers(value, &ctx.dir))
            || values.flat_map(|value| value.split(':')).any(|path| refers(&path.into(), &ctx.dir))
    }

    /// The record keeps its hash of the backend block, by which Terraform sees that the two belong together.
    pub fn record_with(&self, overrides: &Overrides) -> String {
        let mut record = self.record.clone();
        if let Some(Value::Object(settings)) = record.pointer_mut("/backend/config") {
            settings.extend(overrides.clone());
        }
        record.to_string()
    }

    /// A block that spells out every setting.
    pub fn as_block(&self, overrides: &Overrides) -> BackendBlock {
        let mut settings = self.given();
        settings.extend(overrides.clone());
        let text = json!({ "terraform": { "backend": { &self.kind: settings } } }).to_string();
        BackendBlock {
            kind: self.kind.clone(),
            extract: Extract { file_name: "main.tf.json".into(), text },
            strings: None,
        }
    }
}

/// A call's `-var` and `-var-file` flags in order, such that they work from any directory.
pub fn variable_flags(ctx: &Context, call: &Call) -> Vec<OsString> {
    let flag = |(name, value): &(String, Option<OsString>)| {
        let value = match (name.as_str(), value) {
            ("var", Some(value)) => value.clone(),
            // Reading a pipe, such as `<(…)`, would take the variables from the user's own command.
            ("var-file", Some(path)) if ctx.dir.join(path).is_file() => ctx.dir.join(path).into(),
            _ => return None,
        };
        Some([format!("-{name}=").into(), value].into_iter().collect::<OsString>())
    };
    call.flags.iter().filter_map(flag).collect()
}
