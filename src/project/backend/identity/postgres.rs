//! The server, database and table of a `pg` backend, found as its driver finds them.

use std::collections::BTreeMap;

use super::{Settings, url};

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
    let plain = url::bare(text);
    let location = plain.split_once("://").map_or("", |(_, location)| location);
    let (server, database) = location.split_once('/').unwrap_or((location, ""));
    let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""));
    let user = url::user(text).unwrap_or_default().0;
    let parts = [("host", host.trim_matches(['[', ']'])), ("port", port), ("dbname", database), ("user", &user)];
    parts.into_iter().map(|(name, value)| (name.to_owned(), url::decode(value))).chain(url::parameters(text)).collect()
}
