//! Sets one value in the text of a settings file. Its comments, its order and its other lines stay.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail};
use toml::de::DeValue;
use toml_edit::{Array, DocumentMut, Item, Table};

use super::settings::{Raw, Value};
use super::{Config, IDENTITY, KEYS, RECIPIENTS, layer};
use crate::env::{Env, parse_switch};
use crate::paths::Paths;
use crate::{fs, ui};

/// A value that its setting accepts.
pub struct Assignment {
    pub key: &'static str,
    value: toml_edit::Value,
    /// The defaults, with this one value changed.
    pub alone: Config,
}

impl Assignment {
    /// `text` is written as in a variable, or as in the file. No error quotes it, because it may be a secret.
    pub fn parse(env: &Env, name: &str, text: &str) -> Result<Self> {
        let key = known(name)?;
        let value = typed(key, text.trim(), env.cwd())?;
        let (written, home, mut alone) = (value.to_string(), env.home(), Config::default());
        let raw = DeValue::parse(&written).map_err(|_| anyhow!("that value cannot be written in TOML"))?;
        let read_back = Value { raw: Raw::Toml(raw.get_ref()), base: env.cwd(), home: home.as_deref() };
        alone.set(key, &read_back).map_err(|expected| anyhow!("`{key}` must be {expected}"))?;
        Ok(Self { key, value, alone })
    }

    /// Writes it to the user's file, which is made if need be.
    pub fn save(&self, paths: &Paths) -> Result<()> {
        let bytes = layer::of_user(paths).map(|layer| layer.content).transpose().map_err(|problem| anyhow!(problem))?;
        // The parser's message would quote the line. The list of problems has said what is wrong with it.
        let text = self
            .applied_to(&fs::decode(&bytes.unwrap_or_default()))
            .with_context(|| format!("nothing was changed; mend {} first", ui::path(&paths.config_file)))?;
        fs::write_user_file(&paths.config_file, text.as_bytes())
    }

    fn applied_to(&self, text: &str) -> Option<String> {
        let mut document: DocumentMut = text.parse().ok()?;
        let (table, name) = self.key.split_once('.')?;
        if !document.contains_key(table) {
            // Comments at the end of the file would otherwise slip below the new table.
            let mut before = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
            before += if before.is_empty() { "" } else { "\n" };
            before += if text.trim().is_empty() { "" } else { "\n" };
            document.set_trailing("");
            let mut new = Table::new();
            new.decor_mut().set_prefix(before);
            document.insert(table, Item::Table(new));
        }
        let (table, mut value) = (document.get_mut(table)?.as_table_like_mut()?, self.value.clone());
        match table.get_mut(name) {
            Some(item) => {
                *value.decor_mut() = item.as_value()?.decor().clone();
                *item = Item::Value(value);
            }
            None => drop(table.insert(name, Item::Value(value))),
        }
        let changed = document.to_string();
        Some(if text.contains("\r\n") { changed.replace("\r\n", "\n").replace('\n', "\r\n") } else { changed })
    }
}

fn known(name: &str) -> Result<&'static str> {
    if let Some(key) = KEYS.into_iter().find(|key| *key == name) {
        return Ok(key);
    }
    let distance = |key: &&str| {
        let short = key.rsplit('.').next().unwrap_or(key);
        strsim::damerau_levenshtein(key, name).min(strsim::damerau_levenshtein(short, name))
    };
    match KEYS.into_iter().min_by_key(distance).filter(|key| distance(key) <= 2) {
        Some(key) => bail!("there is no setting `{}`; did you mean `{key}`?", ui::inline(name)),
        None => bail!("there is no such setting; see the list with: tfshim config"),
    }
}

/// In the type that the setting's default has. Text that does not fit stays text, for the setting to refuse.
fn typed(key: &str, text: &str, cwd: &Path) -> Result<toml_edit::Value> {
    // In the file, a relative path would start at the file's directory.
    let string = |text: &str| match key {
        IDENTITY | "install.trusted_keys" if !text.is_empty() && !text.starts_with("~/") => {
            cwd.join(text).to_string_lossy().into_owned()
        }
        _ => text.to_owned(),
    };
    let literal = text.parse::<toml_edit::Value>().ok();
    let text = literal.as_ref().and_then(toml_edit::Value::as_str).unwrap_or(text);
    let defaults = serde_json::to_value(Config::default())?;
    Ok(match defaults.pointer(&format!("/{}", key.replace('.', "/"))) {
        Some(serde_json::Value::Bool(_)) => parse_switch(text).map_or_else(|| text.into(), Into::into),
        Some(serde_json::Value::Number(_)) => text.parse::<i64>().map_or_else(|_| text.into(), Into::into),
        Some(serde_json::Value::Array(_)) => match literal.as_ref().and_then(toml_edit::Value::as_array) {
            Some(items) => {
                let items: Option<Array> = items.iter().map(|item| item.as_str().map(string)).collect();
                items.map_or_else(|| text.into(), Into::into)
            }
            None if text.starts_with('[') => text.into(),
            None if key == RECIPIENTS && text == "none" => Array::new().into(),
            // An unset shell variable must not turn encryption off.
            None if key == RECIPIENTS && items(text).next().is_none() => Array::from_iter([""]).into(),
            None => Array::from_iter(items(text).map(string)).into(),
        },
        _ => string(text).into(),
    })
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(file: &str, key: &str, text: &str) -> Result<Option<String>> {
        Ok(Assignment::parse(&Env::new("/work", &[]), key, text)?.applied_to(file))
    }

    #[test]
    fn a_value_gets_its_setting_s_type() {
        for (key, text, written) in [
            ("guard.mode", "strict", r#""strict""#),
            ("guard.mode", r#""off""#, r#""off""#),
            ("output.watch", "0", "false"),
            ("backups.keep_last", "100", "100"),
            ("backups.max_size", "500MB", r#""500MB""#),
            ("providers.platforms", "linux_amd64, darwin_arm64", r#"["linux_amd64", "darwin_arm64"]"#),
            ("guard.protect", r#"['a.b["x,y"]']"#, r#"['a.b["x,y"]']"#),
            ("backups.recipients", "none", "[]"),
            ("backups.identity", "key.txt", r#""/work/key.txt""#),
            ("install.trusted_keys", "~/a.asc,/b.asc", r#"["~/a.asc", "/b.asc"]"#),
        ] {
            let (table, name) = key.split_once('.').unwrap();
            assert_eq!(set("", key, text).unwrap().unwrap(), format!("[{table}]\n{name} = {written}\n"));
        }
    }

    #[test]
    fn a_mistake_is_refused_with_the_right_form() {
        for (key, text, expected) in [
            ("guard.mode", "loud", r#"must be "off", "warn" or "strict""#),
            ("backups.keep_last", "-1", "a whole number"),
            ("backups.remote", "perhaps", "true or false"),
            ("backups.recipients", "", "[] for no encryption"),
            ("guard.data", "[a, b]", "a list of strings"),
            ("backup.remote", "false", "did you mean `backups.remote`"),
            ("keep_last", "1", "did you mean `backups.keep_last`"),
            ("colour", "1", "tfshim config"),
        ] {
            let error = set("", key, text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_rest_of_the_file_stays() {
        for (before, after) in [
            ("# a\n[guard] # b\n# c\nmode  = 'off' # d\n", "# a\n[guard] # b\n# c\nmode  = \"strict\" # d\n"),
            ("# mine\n", "# mine\n\n[guard]\nmode = \"strict\"\n"),
            ("guard.data = [] # a\n", "guard.data = [] # a\nguard.mode = \"strict\"\n"),
            ("guard = { mode = 'off' }\n", "guard = { mode = \"strict\" }\n"),
            ("[[hooks]]\nrun = 'x'\n# end\n", "[[hooks]]\nrun = 'x'\n# end\n\n[guard]\nmode = \"strict\"\n"),
            ("# a\r\n[guard]\r\n", "# a\r\n[guard]\r\nmode = \"strict\"\r\n"),
        ] {
            assert_eq!(set(before, "guard.mode", "strict").unwrap().unwrap(), after);
        }
        for broken in ["[guard", "guard = 1"] {
            assert_eq!(set(broken, "guard.mode", "strict").unwrap(), None);
        }
    }
}
