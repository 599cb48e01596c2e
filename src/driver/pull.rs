//! Reads a remote state with `state pull`, which on its own is not read-only: most backends create a
//! state that is missing, and some lock it.

use std::io::{self, Read};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{BackendAccess, Binary, Capability, helper_limit};
use crate::context::Context;
use crate::process::helper;
use crate::project::advice;
use crate::project::backend::identity::is_credential;
use crate::project::backend::{Backend, Overrides};
use crate::project::datadir::DEFAULT_WORKSPACE;
use crate::terraform::output;
use crate::ui;
use crate::url::Url;

/// Kubernetes takes this neither in an object's name nor as a label's value.
const UNWRITABLE: &str = "_tfshim_reads_only";
const REASON_LIMIT: usize = 400;

/// Whether a named workspace is looked up before a pull that would create it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Checked,
    Assumed,
}

/// The settings and workspace with which to pull.
#[derive(Debug, PartialEq)]
struct Request {
    overrides: Overrides,
    workspace: String,
}

/// Passes the state to `consume`, perhaps more than once. `None` if there is no state.
pub fn pull<T>(
    ctx: &Context,
    binary: &Binary,
    backend: &Backend,
    workspace: &str,
    existence: Existence,
    consume: &mut dyn FnMut(&mut dyn Read) -> Result<T>,
) -> Result<Option<T>> {
    let finds_by_label = || binary.can(ctx, Capability::KubernetesSecretByLabel);
    let plain = Request { overrides: Overrides::new(), workspace: workspace.to_owned() };
    let mut errors = Vec::new();
    for request in read_only(backend, workspace, finds_by_label).into_iter().chain([plain]) {
        let may_create = request.overrides.is_empty() && workspace != DEFAULT_WORKSPACE && !backend.is_hosted();
        let pulled = BackendAccess::attempt_with(ctx, binary, backend, &request.overrides, |access| {
            if may_create && existence == Existence::Checked {
                match access.list_workspaces()? {
                    Ok(names) if names.iter().any(|name| name == workspace) => {}
                    Ok(_) => return Ok(Some(None)),
                    Err(said) => {
                        errors.push(said);
                        return Ok(None);
                    }
                }
            }
            let mut command = access.command(&request.workspace, &["state", "pull"]);
            let mut running = helper::start_attended(&mut command, helper_limit(ctx))?;
            let mut first = [0];
            let is_empty = running.read(&mut first)? == 0;
            let value = if is_empty { None } else { Some(consume(&mut first.chain(&mut running))?) };
            let ended = running.finish()?;
            if ended.status.success() || was_kept_from_creating(&ended.stderr) {
                return Ok(Some(value));
            }
            errors.push(ended.stderr);
            Ok(None)
        })?;
        if let Some(value) = pulled {
            return Ok(value);
        }
        // Overrides need the record's hash of the block, which another version may have computed otherwise.
        if !errors.iter().any(|said| String::from_utf8_lossy(said).contains("initialization required")) {
            break;
        }
    }
    // The first is the backend's own; in the project, a missing provider may get in the way of it.
    let reason = failure_reason(ctx, backend, errors.first().map_or(&[], Vec::as_slice));
    if backend.variables.is_empty() && errors.iter().any(|said| lacks_a_variable(said)) {
        bail!("{reason}; to give it the variables, set TF_CLI_ARGS=-var-file=FILE or TF_VAR_name");
    }
    bail!("{reason}; to see it all, run: {}", advice::terraform(ctx, binary.flavor, "state pull"))
}

/// `None` if the backend could not be asked.
pub(super) fn default_exists(ctx: &Context, binary: &Binary, backend: &Backend) -> Result<Option<bool>> {
    // The others either create no default state, or cannot be asked without creating it.
    if backend.kind != "kubernetes" {
        return Ok(Some(true));
    }
    let mut discard = |state: &mut dyn Read| Ok(io::copy(state, &mut io::sink())?);
    let pulled = pull(ctx, binary, backend, DEFAULT_WORKSPACE, Existence::Checked, &mut discard);
    Ok(pulled.ok().map(|size| size.is_some()))
}

/// A way to reach the same state in which Terraform neither creates nor locks it.
fn read_only(backend: &Backend, workspace: &str, finds_by_label: impl FnOnce() -> bool) -> Option<Request> {
    let request = |name: &str, value: Value, workspace: &str| {
        Some(Request { overrides: Overrides::from_iter([(name.to_owned(), value)]), workspace: workspace.to_owned() })
    };
    // Terraform refuses any other name, or tidies the path that it is part of.
    let is_plain = |path: &str| path.split('/').all(|part| !["", ".", ".."].contains(&part));
    let is_named = workspace != DEFAULT_WORKSPACE && is_plain(workspace) && !workspace.contains('/');
    match backend.kind.as_str() {
        // These two leave the default workspace alone, so a named one's state is read as that.
        "s3" if is_named => {
            let prefix = backend.settings.get("workspace_key_prefix").and_then(Value::as_str).unwrap_or("env:");
            let key = format!("{prefix}/{workspace}/{}", backend.text("key")?);
            is_plain(&key).then(|| request("key", key.into(), DEFAULT_WORKSPACE))?
        }
        "consul" if is_named => {
            request("path", format!("{}-env:{workspace}", backend.text("path")?).into(), DEFAULT_WORKSPACE)
        }
        // A secret is found by its labels or by its name. The other of the two is made invalid, so that
        // the search works and a write is refused.
        "kubernetes" => {
            let mut labels = backend.settings.get("labels").and_then(Value::as_object).cloned().unwrap_or_default();
            if finds_by_label() {
                labels.entry("tfstateWorkspace").or_insert(json!(workspace));
                request("labels", labels.into(), UNWRITABLE)
            } else {
                labels.insert("tfshim".to_owned(), json!(UNWRITABLE));
                request("labels", labels.into(), workspace)
            }
        }
        _ => None,
    }
}

fn lacks_a_variable(stderr: &[u8]) -> bool {
    let said = output::unwrapped(&output::plain(&String::from_utf8_lossy(stderr)));
    ["No value for required variable", "Failed to request input from user for variable"]
        .iter()
        .any(|it| said.contains(it))
}

fn was_kept_from_creating(stderr: &[u8]) -> bool {
    let said = output::unwrapped(&output::plain(&String::from_utf8_lossy(stderr)));
    said.contains(&format!("the secret name tfstate-{UNWRITABLE}-"))
        || said.contains(&format!("metadata.labels: Invalid value: \"{UNWRITABLE}\""))
}

/// What Terraform said of a failed call to this backend, on one line and without its credentials.
pub fn failure_reason(ctx: &Context, backend: &Backend, stderr: &[u8]) -> String {
    let mut secrets = Vec::new();
    for (name, value) in &backend.settings {
        find_secrets(name, value, &mut secrets);
    }
    for name in ctx.env.names().filter_map(|name| name.to_str()) {
        find_secrets(name, &json!(ctx.env.text(name)), &mut secrets);
    }
    let assignments = backend.variables.iter().filter_map(|flag| flag.to_str()?.strip_prefix("-var=")?.split_once('='));
    secrets.extend(assignments.map(|(_, value)| value.to_owned()));
    summarise(&String::from_utf8_lossy(stderr), &secrets)
}

fn find_secrets(name: &str, value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::String(text) if is_credential(name) || name.starts_with("TF_VAR_") => secrets.push(text.clone()),
        // A connection string, or a URL with a password.
        Value::String(text) => {
            secrets.extend(Url::parse(text).and_then(|url| url.password));
            let pairs = text.split([' ', '?', '&']).filter_map(|pair| pair.split_once('='));
            secrets.extend(pairs.filter(|(name, _)| is_credential(name)).map(|(_, value)| value.to_owned()));
        }
        Value::Array(items) => items.iter().for_each(|item| find_secrets(name, item, secrets)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| find_secrets(name, field, secrets)),
        _ => {}
    }
}

fn summarise(stderr: &str, secrets: &[String]) -> String {
    let plain = output::plain(stderr);
    let said = plain.find("Error: ").and_then(|at| plain.get(at + "Error: ".len()..)).unwrap_or(&plain);
    let quotes_source =
        |line: &&str| line.trim_start().split_once(':').is_some_and(|(at, _)| at.parse::<u32>().is_ok());
    let lines: Vec<&str> = said.lines().filter(|line| !quotes_source(line)).collect();
    let mut text = output::unwrapped(&lines.join("\n"));
    for secret in secrets.iter().map(|secret| output::unwrapped(secret)).filter(|secret| secret.len() >= 4) {
        text = text.replace(&secret, "***");
    }
    // JSON is quoted output, perhaps that of a program which prints credentials.
    let words = text.split('{').next().unwrap_or_default().split_whitespace();
    let text = words.map(without_login).collect::<Vec<_>>().join(" ");
    match text.char_indices().nth(REASON_LIMIT) {
        _ if text.is_empty() => "it failed without a word".to_owned(),
        Some((end, _)) => format!("{}…", ui::inline(&text[..end])),
        None => ui::inline(text.trim_end_matches('.')).into_owned(),
    }
}

/// Go quotes a URL, as in `Get "https://…":`.
fn without_login(word: &str) -> String {
    let Some((before, _)) = word.split_once("://") else { return word.to_owned() };
    let (start, rest) = word.split_at(before.trim_end_matches(|c: char| c.is_ascii_alphanumeric()).len());
    let (url, end) = rest.split_at(rest.rfind('"').unwrap_or(rest.len()));
    format!("{start}{}{end}", ui::redact_url(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_keeps_the_cause_and_no_credential() {
        let mut secrets = Vec::new();
        let settings = json!({ "password": "hunter2", "conn_str": "host=h password=swordfish", "bucket": "states" });
        find_secrets("", &settings, &mut secrets);
        for (said, reason) in [
            ("╷\n│ Error: no bucket states\n│ \n│ Make it.\n╵\n", "no bucket states Make it"),
            ("Failed to load state: hunter2 and swordfish are wrong", "Failed to load state: *** and *** are wrong"),
            ("Get http://u:p@h/s?x=secret refused", "Get http://h/s refused"),
            ("Error: bad\n  on a.tf line 3:\n   3:   key = \"secret\"\n", "bad on a.tf line 3:"),
            ("cannot parse: {\"SecretAccessKey\": \"x\"}", "cannot parse:"),
            ("Get \"http://u:p@h/s?x=secret\": refused", "Get \"http://h/s\": refused"),
            ("", "it failed without a word"),
        ] {
            assert_eq!(summarise(said, &secrets), reason);
        }
    }
}
