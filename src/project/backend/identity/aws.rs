//! The S3 service that an `s3` backend talks to. Within one, a bucket's name is unique.

use std::collections::BTreeMap;

use super::{Settings, server};
use crate::env::parse_switch;

/// By section and name. A nested setting is named like `s3.endpoint_url`.
type Shared = BTreeMap<(String, String), String>;

pub enum Service {
    Custom(String),
    /// A partition of AWS itself.
    Aws(&'static str),
}

impl Service {
    pub fn name(self) -> String {
        match self {
            Self::Custom(endpoint) => endpoint,
            Self::Aws(partition) => partition.to_owned(),
        }
    }
}

pub fn service(settings: Settings) -> Service {
    let own = settings.backend.settings.get("endpoints").and_then(|endpoints| endpoints["s3"].as_str());
    let own = own.filter(|endpoint| !endpoint.is_empty());
    if let Some(endpoint) = own.or(settings.get("endpoint", &["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT"])) {
        return Service::Custom(server(endpoint));
    }
    let shared = shared_files(settings);
    let profile = settings.or("profile", &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"], "default");
    let find = |section: String, name: &str| shared.get(&(section, name.to_owned())).map(String::as_str);
    let of_profile = |name| find(profile.clone(), name).or(find(format!("profile {profile}"), name));

    let ignores = settings.env.text("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    let ignores = ignores.or(of_profile("ignore_configured_endpoint_urls")).and_then(parse_switch) == Some(true);
    let of_services = of_profile("services").and_then(|name| find(format!("services {name}"), "s3.endpoint_url"));
    match settings.env.text("AWS_ENDPOINT_URL").or(of_services).or(of_profile("endpoint_url")) {
        Some(endpoint) if !ignores => Service::Custom(server(endpoint)),
        _ => {
            let region = settings.get("region", &["AWS_REGION", "AWS_DEFAULT_REGION"]).or(of_profile("region"));
            Service::Aws(partition(region.unwrap_or_default()))
        }
    }
}

fn partition(region: &str) -> &'static str {
    let separate = ["cn-", "us-gov-", "us-iso-", "us-isob-", "us-isof-", "eu-isoe-", "eusc-"];
    separate.into_iter().find(|prefix| region.starts_with(prefix)).unwrap_or("aws")
}

/// The configuration files and then the credentials files; a later value wins.
fn shared_files(settings: Settings) -> Shared {
    let config = settings.get("", &["AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"]).unwrap_or("~/.aws/config");
    let credentials = settings.get("shared_credentials_file", &["AWS_SHARED_CREDENTIALS_FILE"]);
    let files = [
        settings.list("shared_config_files").unwrap_or(vec![config]),
        settings.list("shared_credentials_files").unwrap_or(vec![credentials.unwrap_or("~/.aws/credentials")]),
    ];
    files.concat().into_iter().filter_map(|path| settings.read(path)).flat_map(|text| parse(&text)).collect()
}

/// INI, in which indented lines belong to a name that has no value.
fn parse(text: &str) -> Shared {
    let mut shared = Shared::new();
    let (mut section, mut parent) = (String::new(), None);
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        if let Some((header, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, parent) = (header.split_whitespace().collect::<Vec<_>>().join(" "), None);
        } else if let Some((name, value)) = line.split_once('=') {
            // None of the values that matter here holds a space, so what follows one is a comment.
            let value = value.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']);
            let name = match parent {
                Some(parent) if line.starts_with([' ', '\t']) => format!("{parent}.{}", name.trim()),
                _ => {
                    parent = value.is_empty().then(|| name.trim());
                    name.trim().to_owned()
                }
            };
            if !value.is_empty() {
                shared.insert((section.clone(), name), value.to_owned());
            }
        }
    }
    shared
}
