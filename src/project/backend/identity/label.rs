//! What a remote state is called in messages.

use super::{Settings, kubernetes};
use crate::url::Url;

impl Settings<'_> {
    /// For people. It holds no credential.
    pub fn label(self) -> String {
        let kind = self.backend.kind.as_str();
        let fields: &[(&str, &[&str])] = match kind {
            "s3" => &[("bucket", &[]), ("key", &[])],
            "azurerm" => &[("storage_account_name", &[]), ("container_name", &[]), ("key", &[])],
            "gcs" => &[("bucket", &[]), ("prefix", &[])],
            "http" => &[("address", &["TF_HTTP_ADDRESS"])],
            "pg" => &[("conn_str", &["PG_CONN_STR"]), ("schema_name", &["PG_SCHEMA_NAME"])],
            "consul" => &[("address", &["CONSUL_HTTP_ADDR"]), ("path", &[])],
            "kubernetes" => &[("namespace", &["KUBE_NAMESPACE"]), ("secret_suffix", &[])],
            "oss" | "cos" => &[("bucket", &[]), ("prefix", &[]), ("key", &[])],
            "oci" => &[("namespace", &[]), ("bucket", &[]), ("key", &[])],
            "cloud" | "remote" => &[("hostname", &["TF_CLOUD_HOSTNAME"]), ("organization", &["TF_CLOUD_ORGANIZATION"])],
            _ => return format!("{kind} backend"),
        };
        let values = fields.iter().filter_map(|(name, variables)| shown(name, self.get(name, variables)?));
        let label = format!("{kind}:{}", values.filter(|value| !value.is_empty()).collect::<Vec<_>>().join("/"));
        match (kind == "kubernetes").then(|| kubernetes::cluster(self).server) {
            Some(server) if !server.is_empty() => format!("{label} on {server}"),
            _ => label,
        }
    }
}

/// The part of a setting that says where the state is.
fn shown(name: &str, value: &str) -> Option<String> {
    if value.contains("://") {
        return Some(Url::parse(value)?.place());
    }
    if name == "conn_str" {
        let mut words = shlex::split(value)?;
        words.retain(|word| ["host=", "port=", "dbname="].iter().any(|key| word.starts_with(key)));
        return Some(words.join(" "));
    }
    value.split('?').next().map(str::to_owned)
}
