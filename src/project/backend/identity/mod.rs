//! Which state a backend's settings lead to, as opposed to how they sign in.
//!
//! A history is filed under a hash of the address made here, so a change to it needs a migration.
//! In doubt a setting is part of the address: two histories for one state are a nuisance, while one
//! history for two states lets a restore cross them.

mod aws;
mod http;
mod kubernetes;
mod label;
mod postgres;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Backend;
use crate::env::Env;
use crate::fs;
use crate::project::datadir::DEFAULT_WORKSPACE;
use crate::url::Url;

/// Hex digits of a fingerprint: enough to notice a change, too few to confirm a guessed password.
const FINGERPRINT_LENGTH: usize = 5;

/// A backend's settings, with the variables and files that stand in for them.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub backend: &'a Backend,
    pub env: &'a Env,
    /// The project, from which relative paths count.
    pub dir: &'a Path,
}

impl<'a> Settings<'a> {
    /// The text that names the state's history.
    pub fn address(self, workspace: &str) -> String {
        let mut parts = vec![self.backend.kind.clone(), workspace.to_owned()];
        parts.extend(self.place(workspace));
        json!(parts).to_string()
    }

    /// Changes with every setting and variable of the backend, credentials included. They may lead to
    /// another state in a way that the address does not show, as when a token chooses the tenant.
    pub fn fingerprint(self) -> String {
        // There, credentials are renewed every hour, and could only make a restore ask for `--force` in vain.
        if self.is_in_a_public_cloud() {
            return "public".to_owned();
        }
        let variables: Vec<_> = self
            .variables()
            .into_iter()
            .map(|name| (name, self.env.get(name).map(|it| it.to_string_lossy())))
            .collect();
        let cluster = (self.backend.kind == "kubernetes").then(|| kubernetes::cluster(self));
        let everything = json!([self.backend.given(), variables, cluster.map(|it| [it.context, it.authority])]);
        fs::sha256_hex(everything.to_string().as_bytes())[..FINGERPRINT_LENGTH].to_owned()
    }

    /// Where a bucket's or a storage account's name is the same for everyone, whoever signs in.
    fn is_in_a_public_cloud(self) -> bool {
        match self.backend.kind.as_str() {
            "s3" => matches!(aws::service(self), aws::Service::Aws(_)),
            "gcs" => self.gcs_endpoint().is_none(),
            "azurerm" => self.azure_metadata_host().is_none(),
            _ => false,
        }
    }

    /// The names of the variables that are set and that this kind of backend may read.
    pub fn variables(self) -> Vec<&'a str> {
        let prefixes: &[&str] = match self.backend.kind.as_str() {
            "s3" => &["AWS_"],
            "azurerm" => &["ARM_", "AZURE_"],
            "gcs" => &["GOOGLE_", "CLOUDSDK_", "STORAGE_EMULATOR_"],
            "http" => &["TF_HTTP_"],
            "pg" => &["PG"],
            "consul" => &["CONSUL_"],
            "kubernetes" => &["KUBE"],
            "oss" => &["ALICLOUD_", "ALIBABA_", "OSS_"],
            "cos" => &["TENCENTCLOUD_"],
            "oci" => &["OCI_"],
            _ => &["TF_CLOUD_", "TF_TOKEN_"],
        };
        let names = self.env.names().filter_map(|name| name.to_str());
        names.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect()
    }

    fn place(self, workspace: &str) -> Vec<String> {
        let text = |name| self.or(name, &[], "");
        // It says where the named workspaces are, and so nothing about the default one.
        let prefix = |default| match workspace {
            DEFAULT_WORKSPACE => String::new(),
            // An empty one is not the default.
            _ => {
                self.backend.settings.get("workspace_key_prefix").and_then(Value::as_str).unwrap_or(default).to_owned()
            }
        };
        match self.backend.kind.as_str() {
            "s3" => vec![text("bucket"), text("key"), prefix("env:"), aws::service(self).name()],
            "azurerm" => vec![
                text("storage_account_name"),
                text("container_name"),
                text("key"),
                self.or("environment", &["ARM_ENVIRONMENT"], "public").to_lowercase(),
                self.azure_metadata_host().unwrap_or_default().to_owned(),
            ],
            "gcs" => {
                vec![
                    text("bucket"),
                    text("prefix").trim_matches('/').to_owned(),
                    server(self.gcs_endpoint().unwrap_or_default()),
                    self.or("universe_domain", &["GOOGLE_BACKEND_UNIVERSE_DOMAIN"], "googleapis.com"),
                ]
            }
            "http" => http::place(self),
            "pg" => postgres::place(self),
            "consul" => {
                let agent = server(&self.or("address", &["CONSUL_HTTP_ADDR"], "127.0.0.1:8500"));
                vec![
                    agent.rsplit("://").next().unwrap_or_default().to_owned(),
                    text("path"),
                    text("datacenter"),
                    self.env.text("CONSUL_NAMESPACE").unwrap_or("default").to_owned(),
                    self.env.text("CONSUL_PARTITION").unwrap_or("default").to_owned(),
                ]
            }
            "kubernetes" => vec![
                self.or("namespace", &["KUBE_NAMESPACE"], "default"),
                text("secret_suffix"),
                kubernetes::cluster(self).server,
            ],
            // On these two a bucket's name is unique across regions.
            "oss" => vec![text("bucket"), self.object_path("env:")],
            "cos" => vec![text("bucket"), self.object_path(""), self.or("endpoint", &["TENCENTCLOUD_ENDPOINT"], "")],
            "oci" => {
                // Without a region of its own, the backend takes that of its profile.
                let region = self.or("region", &["OCI_REGION"], &text("config_file_profile"));
                vec![text("namespace"), text("bucket"), text("key"), prefix("tf-state-env"), region]
            }
            "cloud" | "remote" => vec![
                self.or("hostname", &["TF_CLOUD_HOSTNAME"], "app.terraform.io"),
                self.or("organization", &["TF_CLOUD_ORGANIZATION"], ""),
                self.backend.settings.get("workspaces").unwrap_or(&Value::Null).to_string(),
            ],
            _ => vec![without_credentials(self.backend.given())],
        }
    }

    fn gcs_endpoint(self) -> Option<&'a str> {
        let variables =
            ["GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT", "STORAGE_EMULATOR_HOST"];
        self.get("storage_custom_endpoint", &variables)
    }

    fn azure_metadata_host(self) -> Option<&'a str> {
        self.get("metadata_host", &["ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"])
    }

    fn object_path(self, default_prefix: &str) -> String {
        let prefix = self.or("prefix", &[], default_prefix);
        format!("{}/{}", prefix.trim_matches('/'), self.or("key", &[], "terraform.tfstate"))
    }

    /// A setting, or else the first of its variables that is set.
    fn get(self, name: &str, variables: &[&str]) -> Option<&'a str> {
        self.backend.text(name).or_else(|| variables.iter().find_map(|variable| self.env.text(variable)))
    }

    fn or(self, name: &str, variables: &[&str], default: &str) -> String {
        self.get(name, variables).unwrap_or(default).to_owned()
    }

    fn list(self, name: &str) -> Option<Vec<&'a str>> {
        Some(self.backend.settings.get(name)?.as_array()?.iter().filter_map(Value::as_str).collect())
    }

    /// A file that a setting names. One that cannot be read is Terraform's to complain about.
    fn read(self, path: &str) -> Option<String> {
        let path = match path.strip_prefix("~/") {
            Some(rest) => self.env.home()?.join(rest),
            None => PathBuf::from(path),
        };
        fs::read_text(&self.dir.join(path), 16 * fs::MIB).ok()?
    }
}

/// Text that is no URL is kept whole.
fn server(endpoint: &str) -> String {
    Url::parse(endpoint).map_or_else(|| endpoint.to_owned(), |url| url.place().trim_end_matches('/').to_owned())
}

fn without_credentials(mut values: Map<String, Value>) -> String {
    values.retain(|name, _| !is_credential(name));
    Value::Object(values).to_string()
}

/// By the name's last words, so that `api_key` is one, and `state_key` and `author` are not.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '.'], "_");
    let endings = [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "signature",
        "authorization",
        "jwt",
        "apikey",
        "api_key",
        "access_key",
        "account_key",
        "client_key",
        "customer_key",
        "encryption_key",
        "private_key",
        "private_key_pem",
        "secret_key",
        "key_data",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
        || ["auth", "pass", "sig"].contains(&name.rsplit('_').next().unwrap_or_default())
}

#[cfg(test)]
mod tests;
