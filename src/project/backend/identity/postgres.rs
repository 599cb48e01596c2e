//! The server, database and table of a `pg` backend, found as its driver finds them.

use std::collections::BTreeMap;

use super::Settings;
use crate::url::{self, Url};

pub fn place(settings: Settings) -> Vec<String> {
    let connection = parse(&settings.or("conn_str", &["PG_CONN_STR"], ""));
    let get = |name: &str, variable: &str| {
        connection.get(name).map(String::as_str).filter(|value| !value.is_empty()).or(settings.env.text(variable))
    };
    // Without a name, the database is the one that is called after the user.
    let database = get("dbname", "PGDATABASE").or(get("user", "PGUSER")).or(settings.env.text("USER"));
    let service = get("service", "PGSERVICE");
    let parts = [
        get("host", "PGHOST").unwrap_or("localhost"),
        get("hostaddr", "PGHOSTADDR").unwrap_or_default(),
        get("port", "PGPORT").unwrap_or("5432"),
        database.unwrap_or_default(),
        service.unwrap_or_default(),
        service.and(settings.env.text("PGSERVICEFILE")).unwrap_or_default(),
        settings.get("schema_name", &["PG_SCHEMA_NAME"]).unwrap_or("terraform_remote_state"),
        settings.get("table_name", &["PG_TABLE_NAME"]).unwrap_or("states"),
    ];
    parts.map(str::to_owned).to_vec()
}

/// A URL, or `name=value` pairs.
fn parse(text: &str) -> BTreeMap<String, String> {
    if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
        let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let words = shlex::split(&tight).unwrap_or_default();
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        return pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    }
    // A list of servers, say. All of it then names the state.
    let Some(url) = Url::parse(text) else { return BTreeMap::from([("host".to_owned(), text.to_owned())]) };
    let (host, database) = (url.host.trim_matches(['[', ']']), url.path.trim_start_matches('/'));
    let parts = [("host", host), ("port", &url.port), ("dbname", database), ("user", &url.user)];
    parts
        .into_iter()
        .map(|(name, value)| (name.to_owned(), url::decode(value).into()))
        .chain(url.parameters())
        .collect()
}
