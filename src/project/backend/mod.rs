//! The backend that `init` recorded in the data directory. The record holds credentials in clear.

pub(super) mod identity;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use crate::context::Context;
use crate::env::Env;
use crate::project::datadir::{self, DEFAULT_WORKSPACE};
use crate::terraform::plan;
use crate::{fs, ui};

const FILE_NAME: &str = "terraform.tfstate";

#[derive(Clone, PartialEq)]
pub struct Backend {
    pub kind: String,
    pub settings: Map<String, Value>,
    record: Vec<u8>,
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
        Self::read(&datadir::path(ctx))
    }

    pub fn read(data_dir: &Path) -> Result<Option<Self>> {
        let path = data_dir.join(FILE_NAME);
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
        Ok(Some(Self { kind: kind.to_owned(), settings, record }))
    }

    /// The backend that a saved plan carries, as `init` would have recorded it.
    pub fn of_plan(path: &Path) -> Result<Self> {
        let (kind, settings) = plan::backend(fs_err::File::open(path)?)?;
        let record = json!({ "version": 3, "backend": { "type": kind, "config": settings, "hash": 0 } });
        Ok(Self {
            kind,
            settings: settings.as_object().cloned().unwrap_or_default(),
            record: record.to_string().into(),
        })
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

    /// Whether a setting names a file relative to the project, which another directory would lack.
    pub fn refers_to(&self, project: &Path) -> bool {
        fn refers(value: &Value, project: &Path) -> bool {
            match value {
                Value::String(text) => Path::new(text).is_relative() && project.join(text).is_file(),
                Value::Array(items) => items.iter().any(|item| refers(item, project)),
                Value::Object(fields) => fields.values().any(|field| refers(field, project)),
                _ => false,
            }
        }
        // An object's name is no path, even where a leftover local state has the same one.
        self.settings.iter().any(|(name, value)| name != "key" && refers(value, project))
    }

    /// Makes `dir` an initialised project that has this backend and nothing else.
    pub fn plant(&self, dir: &Path) -> Result<()> {
        let mut settings = self.settings.clone();
        settings.retain(|_, value| !value.is_null());
        let configuration = json!({ "terraform": { "backend": { &self.kind: settings } } });
        fs::create_private_dir(&dir.join(".terraform"))?;
        fs_err::write(dir.join("backend.tf.json"), configuration.to_string())?;
        Ok(fs_err::write(dir.join(".terraform").join(FILE_NAME), &self.record)?)
    }
}
