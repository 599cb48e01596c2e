//! Feeds every parser. An input's first byte picks one, and a panic, a hang or a broken property is a finding.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use tfshim::config::Config;
use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::install::{credentials, listing};
use tfshim::project::StateRef;
use tfshim::terraform::address::{self, Address};
use tfshim::terraform::cli_config::CliConfig;
use tfshim::terraform::lock_info::LockError;
use tfshim::terraform::lockfile::LockFile;
use tfshim::terraform::plan::Plan;
use tfshim::terraform::state::diff::{Diff, Document};
use tfshim::terraform::state::{Content, with_serial};
use tfshim::terraform::version::Constraints;
use tfshim::terraform::{Call, Flavor, Version, module, output, schema};
use tfshim::version::{Resolver, Spec};
use tfshim::{fs, ui};

static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    let dir = tempfile::tempdir().expect("a temporary directory").keep();
    let home = dir.to_string_lossy().into_owned();
    let project = dir.join("project");
    fs::create_private_dir(&project.join(".terraform")).expect("a project");
    Context::load(Env::new(project, &[("HOME", &home), ("TF_CLI_CONFIG_FILE", "cli.tfrc")]), None)
});

fn with_file(name: &str, bytes: &[u8], read: impl FnOnce(&Context)) {
    let path: PathBuf = CONTEXT.dir.join(name);
    std::fs::write(&path, bytes).expect("the input is written");
    read(&CONTEXT);
    std::fs::remove_file(path).expect("the input is removed");
}

fn pin(ctx: &Context) {
    drop(Resolver::read_only(ctx, Flavor::Terraform, &drop).pin());
}

fn configuration(ctx: &Context) {
    drop(Resolver::read_only(ctx, Flavor::Tofu, &drop).resolve());
    drop(module::declared(&ctx.dir, Flavor::Tofu));
    drop(StateRef::initialised(ctx, Flavor::Tofu));
}

fn events(format: output::Format, chunks: &[&[u8]]) -> Vec<output::Event> {
    let (mut parser, mut events) = (output::Parser::new(format), Vec::new());
    for chunk in chunks {
        for (offset, event) in parser.feed(chunk) {
            assert!(offset <= chunk.len());
            events.push(event);
        }
    }
    events.extend(parser.finish());
    events
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((parser, bytes)) = input.split_first() else { return };
    let text = fs::decode(bytes);
    match parser {
        b'a' => {
            let words: Vec<OsString> =
                bytes.split(|byte| *byte == b' ').map(|word| OsString::from_vec(word.to_vec())).collect();
            let extra = text.lines().nth(1).unwrap_or_default();
            assert_eq!(Call::parse(words.clone(), &Env::new("/", &[("TF_CLI_ARGS", extra)])).args, words);
        }
        b'b' => with_file(".terraform/terraform.tfstate", bytes, |ctx| drop(StateRef::current(ctx))),
        b'c' => {
            Constraints::parse(&text).inspect(|constraints| drop((constraints.floor(), constraints.only())));
            Version::parse(&text)
                .inspect(|version| assert_eq!(Version::parse(&version.to_string()).as_ref(), Some(version)));
            drop(Spec::parse(&text));
        }
        b'e' => drop((LockError::parse(&text), output::errors(&text))),
        b'h' => with_file("main.tf", bytes, configuration),
        b'i' => with_file("main.tf.json", bytes, configuration),
        b'j' => drop(Plan::from_json(bytes)),
        b'k' => with_file("cli.tfrc", bytes, |ctx| drop(CliConfig::load(&ctx.env, &ctx.dir, Flavor::Terraform))),
        b'l' => {
            if let Ok(lock) = LockFile::parse(&text) {
                let written = lock.render(Flavor::Terraform);
                assert_eq!(
                    LockFile::parse(&written).expect("what we write is read").render(Flavor::Terraform),
                    written
                );
            }
        }
        b'm' => with_file("mise.toml", bytes, pin),
        b'n' => {
            drop((credentials::Netrc::parse(&text), listing::parse(&text, Flavor::Terraform), ui::redact_url(&text)))
        }
        b'o' => {
            let (first, second) = bytes.split_at(bytes.len() / 2);
            for format in [output::Format::Text, output::Format::Json] {
                assert_eq!(events(format, &[bytes]), events(format, &[first, second]));
            }
        }
        b'p' => drop((Plan::from_message(bytes.to_vec()), Plan::from_archive(std::io::Cursor::new(bytes)))),
        b'r' => {
            drop((Address::parse(&text), address::covers(&text, "module.a[0].t.n")));
            drop(address::Quoting::Go.normalize(&text));
            let composed = address::compose("", "t", "n", &text.into());
            assert!(Address::parse(&composed).is_some() && address::normalize(&composed) == composed);
        }
        b's' => {
            drop((Content::read(bytes), with_serial(bytes, 1)));
            if let Ok(state) = Document::parse(bytes) {
                assert!(Diff::between(&state, &state, Some(&schema::Sensitivity::default())).is_empty());
            }
        }
        b't' => with_file(".tfshim.toml", bytes, |ctx| drop(Config::load(&ctx.env, &ctx.paths, &ctx.dir))),
        b'v' => with_file(".terraform-version", bytes, pin),
        b'w' => with_file(".tool-versions", bytes, pin),
        _ => {}
    }
});
