//! `tfshim backup encrypt`.

use anyhow::Result;
use serde_json::json;

use crate::backup::History;
use crate::backup::encrypt::{self, Keys};
use crate::cli::Session;
use crate::config::{Config, RECIPIENTS};
use crate::run::Notice;
use crate::ui;

pub fn run(session: &Session, given: &[String]) -> Result<()> {
    let ctx = &session.ctx;
    // A project's own keys reach only its own state.
    let is_for_project =
        given.is_empty() && ctx.config.is_set_by_project(RECIPIENTS) && !ctx.config.backups.recipients.is_empty();
    let (keys, histories) = if is_for_project {
        let history = History::of(&ctx.paths, &session.state()?.key);
        (Keys::choose(&ctx.config, given, &ctx.paths.config_file)?, vec![history])
    } else {
        (encrypt::turn_on(ctx, given)?, History::all(&ctx.paths))
    };
    let settings =
        if is_for_project { ctx.config.source(RECIPIENTS).to_string() } else { ui::path(&ctx.paths.config_file) };
    // Before the long part, which may fail or be interrupted.
    if !session.json {
        print_keys(&keys, &settings);
    }
    let encrypted = histories.iter().map(|history| keys.encrypt(history)).sum::<Result<usize>>()?;

    let now = Config::load(&ctx.env, &ctx.paths, &ctx.dir);
    if now.backups.recipients != keys.recipients {
        let source = now.source(RECIPIENTS);
        Notice::warning(format!("{source} overrides backups.recipients here, so new snapshots follow that setting"))
            .print();
    }
    if session.json {
        return ui::print_json(&json!({
            "encrypted": encrypted,
            "recipients": keys.recipients,
            "identity": keys.identity.as_deref().map(ui::path),
            "created_key": keys.created_key,
            "settings": settings,
        }));
    }
    let scope = if is_for_project { " of this state" } else { "" };
    ui::print(format_args!("Encrypted {}{scope}; none is left in clear.", ui::count(encrypted, "snapshot")));
    Ok(())
}

fn print_keys(keys: &Keys, settings: &str) {
    ui::print(format_args!("New snapshots are encrypted, as set in {settings}"));
    match &keys.identity {
        Some(identity) => {
            ui::print(format_args!("The {}key is {}", if keys.created_key { "new " } else { "" }, ui::path(identity)));
            ui::print("Keep a copy somewhere safe, and out of version control: without it no snapshot can be read.");
        }
        None => {
            ui::print("Keep the secret key that belongs to a recipient: without it no snapshot can be read.");
            ui::print("To read snapshots on this machine, set backups.identity to the file that holds that key.");
        }
    }
}
