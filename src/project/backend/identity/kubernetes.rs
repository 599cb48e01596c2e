//! The cluster that a `kubernetes` backend talks to. It ignores `KUBECONFIG` and `~/.kube/config`.

use yaml_rust2::{Yaml, YamlLoader};

use super::Settings;
use crate::env::parse_switch;

pub struct Cluster {
    /// Empty if it cannot be found.
    pub server: String,
    pub context: String,
    /// Clusters behind a tunnel or a proxy can have one address, but each has its own certificate authority.
    pub authority: String,
}

pub fn cluster(settings: Settings) -> Cluster {
    let at = |server: &str| Cluster { server: super::server(server), context: String::new(), authority: String::new() };
    if let Some(host) = settings.get("host", &["KUBE_HOST"]) {
        return at(host);
    }
    let in_cluster = settings.backend.settings.get("in_cluster_config").and_then(|value| value.as_bool());
    if in_cluster.or(settings.env.text("KUBE_IN_CLUSTER_CONFIG").and_then(parse_switch)) == Some(true) {
        let part = |name| settings.env.text(name).unwrap_or_default();
        return at(&format!("https://{}:{}", part("KUBERNETES_SERVICE_HOST"), part("KUBERNETES_SERVICE_PORT")));
    }

    // Of several files, the first that says a thing wins.
    let texts = config_paths(settings).into_iter().filter_map(|path| settings.read(path));
    let files: Vec<Yaml> = texts.filter_map(|text| YamlLoader::load_from_str(&text).ok()?.into_iter().next()).collect();
    let named = |list: &str, name: &str| {
        let mut entries = files.iter().filter_map(|file| file[list].as_vec()).flatten();
        entries.find(|entry| entry["name"].as_str() == Some(name))
    };
    let current = files.iter().find_map(|file| file["current-context"].as_str().filter(|name| !name.is_empty()));
    let context = settings.get("config_context", &["KUBE_CTX"]).or(current).unwrap_or_default();
    let cluster = settings.get("config_context_cluster", &["KUBE_CTX_CLUSTER"]);
    let cluster = cluster.or_else(|| named("contexts", context)?["context"]["cluster"].as_str());
    let field = |name: &str| cluster.and_then(|cluster| named("clusters", cluster)?["cluster"][name].as_str());
    let authority = field("certificate-authority-data").or(field("certificate-authority")).unwrap_or_default();
    Cluster { context: context.to_owned(), authority: authority.to_owned(), ..at(field("server").unwrap_or_default()) }
}

fn config_paths<'a>(settings: Settings<'a>) -> Vec<&'a str> {
    match (settings.get("config_path", &["KUBE_CONFIG_PATH"]), settings.list("config_paths")) {
        (Some(path), _) => vec![path],
        (None, Some(paths)) => paths,
        (None, None) => settings.env.text("KUBE_CONFIG_PATHS").into_iter().flat_map(|paths| paths.split(':')).collect(),
    }
}
