//! `config`, `trust` and `untrust`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::{Map, Value, json};

use super::{Session, Status};
use crate::backup::Encryption;
use crate::config::assign::Assignment;
use crate::config::{self, Config, Hook, KEYS, PROJECT_FILE, ProjectFile, Source, trust};
use crate::context::Context;
use crate::{fs, ui};

#[derive(Debug, clap::Subcommand)]
pub enum Change {
    /// Set a value in your own settings file, keeping its comments
    Set {
        /// A name that `tfshim config` lists
        key: String,
        /// For a list, its items with commas between them, or a TOML array
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
}

pub fn set(session: &Session, Change::Set { key, value }: &Change) -> Result<Status> {
    let ctx = &session.ctx;
    let assignment = Assignment::parse(&ctx.env, key, value)?;
    let (key, recipients) = (assignment.key, &assignment.alone.backups.recipients);
    if !recipients.is_empty() {
        Encryption::to(recipients.clone(), key)?;
    }
    assignment.save(&ctx.paths)?;

    let value_in = |config: &Config| Ok::<_, anyhow::Error>(printable(key, &serde_json::to_value(config)?));
    let (value, file) = (value_in(&assignment.alone)?, ui::path(&ctx.paths.config_file));
    let now = Config::load(&ctx.env, &ctx.paths, ctx.project_dir());
    let is_ours = matches!(now.source(key), Source::File { path, .. } if *path == ctx.paths.config_file);
    let overridden_by = (!is_ours && value_in(&now)? != value).then(|| now.source(key).to_string());
    if session.json {
        ui::print_json(&json!({ "key": key, "value": value, "file": file, "overridden_by": overridden_by }))?;
        return Ok(Status::Fine);
    }
    ui::print(format_args!("Set {key} = {value} in {file}"));
    if let Some(source) = overridden_by {
        ui::note(format_args!("here it is {}, because of {source}", value_in(&now)?));
    }
    Ok(Status::Fine)
}

pub fn show(session: &Session) -> Result<Status> {
    let config = &session.ctx.config;
    let all = serde_json::to_value(config)?;
    let values = KEYS.map(|key| (key, printable(key, &all)));
    if session.json {
        let entry = |(key, value): &(&str, Value)| {
            let source = config.source(key).to_string();
            ((*key).to_owned(), json!({ "value": value, "source": source, "variable": config::variable_for(key) }))
        };
        ui::print_json(&json!({
            "settings": values.iter().map(entry).collect::<Map<_, _>>(),
            "hooks": all["hooks"],
            "user_file": ui::path(&session.ctx.paths.config_file),
            "project_file": config.project().map(file_entry),
            "project_files": config.projects.iter().map(file_entry).collect::<Vec<_>>(),
            "problems": config.problems,
        }))?;
    } else {
        ui::print_table(
            &values.map(|(key, value)| vec![key.to_owned(), value.to_string(), config.source(key).to_string()]),
        );
        config.hooks.iter().for_each(|hook| ui::print(describe(hook)));
        for file in &config.projects {
            if let Some(parts) = untrusted_parts(file) {
                ui::note(format_args!("{parts}; read it, then run: {}", file.trust_command));
            }
        }
    }
    Ok(if config.problems.is_empty() { Status::Fine } else { Status::Failed })
}

fn file_entry(file: &ProjectFile) -> Value {
    json!({
        "path": ui::path(&file.path),
        "trusted": file.trusted,
        "skipped_settings": file.skipped_keys,
        "skipped_hooks": file.skipped_hooks.len(),
    })
}

/// What a project file holds that does not apply because it is not trusted.
pub fn untrusted_parts(file: &ProjectFile) -> Option<String> {
    let hooks = (!file.skipped_hooks.is_empty()).then(|| ui::count(file.skipped_hooks.len(), "hook"));
    let parts: Vec<String> = file.skipped_keys.iter().map(|key| (*key).to_owned()).chain(hooks).collect();
    (!parts.is_empty())
        .then(|| format!("{} is not trusted, so this is ignored: {}", ui::path(&file.path), parts.join(", ")))
}

pub fn trust(session: &Session) -> Result<Status> {
    let (ctx, path) = (&session.ctx, project_file(&session.ctx)?);
    trust::grant(&ctx.env, &ctx.paths, &path, &fs::read(&path, config::SIZE_LIMIT)?.unwrap_or_default())?;
    report(session, &path, true)?;
    if !session.json {
        let hooks = Config::load(&ctx.env, &ctx.paths, ctx.project_dir()).hooks;
        hooks.iter().filter(|hook| hook.file == path).for_each(|hook| ui::print(describe(hook)));
    }
    Ok(Status::Fine)
}

pub fn untrust(session: &Session) -> Result<Status> {
    let path = project_file(&session.ctx)?;
    trust::revoke(&session.ctx.paths, &path)?;
    report(session, &path, false)?;
    Ok(Status::Fine)
}

fn report(session: &Session, path: &std::path::Path, trusted: bool) -> Result<()> {
    let path = ui::path(path);
    match (session.json, trusted) {
        (true, _) => ui::print_json(&json!({ "path": path, "trusted": trusted }))?,
        (false, true) => ui::print(format_args!("Trusted {path}, until its content changes")),
        (false, false) => ui::print(format_args!("{path} is no longer trusted")),
    }
    Ok(())
}

fn project_file(ctx: &Context) -> Result<PathBuf> {
    let file = ctx.config.project().map(|file| file.path.clone());
    file.with_context(|| {
        format!("there is no readable {PROJECT_FILE} in or above {}; create one first", ui::path(&ctx.dir))
    })
}

/// One of `all` the settings, without any credential in it.
fn printable(key: &str, all: &Value) -> Value {
    match all.pointer(&format!("/{}", key.replace('.', "/"))).cloned().unwrap_or_default() {
        Value::String(url) if key.ends_with("_mirror") => ui::redact_url(&url).into(),
        Value::Array(keys) if key == "backups.recipients" => {
            let is_public = |key: &Value| key.as_str().is_some_and(|key| key.starts_with("age1"));
            keys.into_iter().map(|key| if is_public(&key) { key } else { "(not a public key)".into() }).collect()
        }
        Value::Null => "".into(),
        value => value,
    }
}

fn describe(hook: &Hook) -> String {
    let commands = if hook.commands.is_empty() { "every command".to_owned() } else { hook.commands.join(", ") };
    let run: Vec<String> = hook.run.iter().map(ui::quote).collect();
    format!(
        "{} hook for {}: {}  ({}:{})",
        hook.when.name(),
        ui::inline(&commands),
        run.join(" "),
        ui::path(&hook.file),
        hook.line
    )
}
