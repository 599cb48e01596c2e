//! The address under which format 1 filed a remote state's history. It mixes up some states and splits
//! others, and is kept, exactly as it was, to find those histories.

use serde_json::Value;

use crate::env::Env;
use crate::project::Backend;

/// A setting, and the variables that stand in for it.
type Field = (&'static str, &'static [&'static str]);

/// The fields that are shown, then those that only tell states apart.
fn fields(kind: &str) -> Option<(&'static [Field], &'static [Field])> {
    Some(match kind {
        "s3" => (
            &[("bucket", &[]), ("key", &[])],
            &[
                ("workspace_key_prefix", &[]),
                ("endpoint", &["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"]),
            ],
        ),
        "azurerm" => (&[("storage_account_name", &[]), ("container_name", &[]), ("key", &[])], &[]),
        "gcs" => (&[("bucket", &[]), ("prefix", &[])], &[]),
        "http" => (&[("address", &["TF_HTTP_ADDRESS"])], &[]),
        "pg" => (
            &[("conn_str", &["PG_CONN_STR"]), ("schema_name", &["PG_SCHEMA_NAME"])],
            &[("table_name", &["PG_TABLE_NAME"]), ("", &["PGHOST"]), ("", &["PGPORT"]), ("", &["PGDATABASE"])],
        ),
        "consul" => (&[("address", &["CONSUL_HTTP_ADDR"]), ("path", &[])], &[("datacenter", &[])]),
        "kubernetes" => (
            &[("namespace", &["KUBE_NAMESPACE"]), ("secret_suffix", &[])],
            &[("host", &["KUBE_HOST"]), ("config_context", &["KUBE_CTX"]), ("config_path", &["KUBE_CONFIG_PATH"])],
        ),
        "oss" | "cos" => (&[("bucket", &[]), ("prefix", &[]), ("key", &[])], &[]),
        "oci" => (&[("namespace", &[]), ("bucket", &[]), ("key", &[])], &[("workspace_key_prefix", &[])]),
        "cloud" | "remote" => (
            &[("hostname", &["TF_CLOUD_HOSTNAME"]), ("organization", &["TF_CLOUD_ORGANIZATION"])],
            &[("workspaces", &[])],
        ),
        _ => return None,
    })
}

pub fn address(backend: &Backend, env: &Env, workspace: &str) -> String {
    let kind = &backend.kind;
    let Some((shown, hidden)) = fields(kind) else {
        let mut settings = backend.settings.clone();
        settings.retain(|name, value| !value.is_null() && !is_credential(name));
        return format!("{kind}\0{}\0{workspace}", Value::Object(settings));
    };
    let values: Vec<String> = shown.iter().chain(hidden).map(|field| value(backend, env, field)).collect();
    format!("{kind}\0{}\0{workspace}", values.join("\0"))
}

fn value(backend: &Backend, env: &Env, (name, variables): &Field) -> String {
    let setting = |name: &str| backend.settings.get(name).unwrap_or(&Value::Null);
    let own = match *name {
        "workspaces" => return setting(name).to_string(),
        "endpoint" => setting("endpoints")["s3"].as_str().or(backend.text(name)),
        _ => backend.text(name),
    };
    let text = own.or_else(|| variables.iter().find_map(|variable| env.text(variable))).unwrap_or_default();
    match *name {
        _ if text.contains("://") => without_credentials(text),
        "conn_str" => {
            let words = shlex::split(text).unwrap_or_default();
            let is_address = |word: &&String| ["host=", "port=", "dbname="].iter().any(|key| word.starts_with(key));
            words.iter().filter(is_address).cloned().collect::<Vec<_>>().join(" ")
        }
        _ => text.to_owned(),
    }
}

fn without_credentials(url: &str) -> String {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let is_address = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default().to_ascii_lowercase();
        // The short ones are the times and rights of an Azure signature; `key` alone names an object.
        let signs_in = ["se", "st", "sp", "sv", "sr", "spr", "code", "expires"].contains(&name.as_str())
            || ["ssl", "x-amz-", "x-goog-"].iter().any(|prefix| name.starts_with(prefix));
        !name.is_empty() && !signs_in && !is_credential(&name)
    };
    format!("{}?{}", bare(url), query.split('&').filter(is_address).collect::<Vec<_>>().join("&"))
}

/// No URL parser can stand in for this: the stored keys depend on every detail of it.
fn bare(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = &rest[..rest.find('/').unwrap_or(rest.len())];
    let has_bad_port =
        authority.rsplit_once(':').is_some_and(|(_, port)| !port.contains(['@', ']']) && port.parse::<u16>().is_err());
    let credentials = if has_bad_port { rest } else { authority };
    let rest = &rest[credentials.rfind('@').map_or(0, |at| at + 1)..];
    format!("{scheme}{}", &rest[..rest.find(['?', '#']).unwrap_or(rest.len())])
}

fn is_credential(name: &str) -> bool {
    let words = ["token", "secret", "pass", "credential", "auth", "sig", "user", "cert", "jwt", "apikey", "api-key"];
    words.iter().any(|word| name.contains(word)) || name.contains("_key")
}
