//! Seeded properties of the parsers for arguments, states, plans and lock errors.

use std::ffi::OsString;
use std::io::{Cursor, Write};
use std::os::unix::ffi::OsStringExt;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::address::{self, Address};
use super::args::Kind;
use super::lock_info::LockError;
use super::plan::Plan;
use super::samples::seeded;
use super::state::{Content, with_serial};
use super::{Call, hcl};
use crate::env::Env;
use crate::ui;

fn word() -> impl Strategy<Value = OsString> {
    let known = ["apply", "state", "rm", "env", "--", "-", "", "-var", "-chdir=", "-no-color", "-lock=F", "--=", "'"];
    prop_oneof![
        proptest::sample::select(known.to_vec()).prop_map(OsString::from),
        vec(any::<u8>(), 0..6).prop_map(OsString::from_vec)
    ]
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn arguments_are_kept_and_help_always_passes_through(words in vec(word(), 0..8), extra in "[ a-z'\"\\\\=-]{0,12}") {
        let env = Env::new("/", &[("TF_CLI_ARGS", &extra)]);
        prop_assert_eq!(&Call::parse(words.clone(), &env).args, &words);
        let with_version = [words, vec!["-version".into()]].concat();
        prop_assert_eq!(Call::parse(with_version, &env).kind(), Kind::PassThrough);
    }

    #[test]
    fn a_variable_s_value_is_never_read_as_a_flag(value in word()) {
        prop_assume!(value != "-no-color");
        let call = Call::parse(vec!["apply".into(), "-var".into(), value.clone(), "-destroy".into()], &Env::new("/", &[]));
        prop_assert!(call.destroys() && call.takes_lock() && call.values("var").eq([value]));
    }

    #[test]
    fn any_text_stays_text_in_hcl_a_shell_and_a_terminal(text in "(\\PC|[\\x00-\\x1f$%{}\"\\\\\u{9b}\u{202e}]){0,20}") {
        let body = hcl::parse(&format!("id = {}\n", address::quote(&text))).unwrap();
        let value = &body.get_attribute("id").unwrap().value;
        prop_assert_eq!(value.as_str(), Some(text.as_str()));
        let composed = address::compose("module.m", "t", "n", &json!(text));
        prop_assert!(Address::parse(&composed).is_some() && !composed.contains(ui::is_unsafe));
        prop_assert_eq!(address::normalize(&composed), composed.as_str());
        prop_assert_eq!(shlex::split(&ui::quote(&text)), Some(vec![ui::inline(&text).into_owned()]));
        prop_assert!(!ui::inline(&text).contains(ui::is_unsafe));
    }

    #[test]
    fn no_part_of_a_state_passes_for_a_whole_one(cut in any::<prop::sample::Index>(), serial: u64, name in "\\PC{0,8}") {
        let resource = json!({"mode": "managed", "type": "t", "name": name, "instances": [{"attributes": {"id": name}}]});
        let state = json!({"version": 4, "serial": 1, "lineage": "l", "resources": [resource]}).to_string();
        let state = with_serial(state.as_bytes(), serial).unwrap();
        prop_assert_eq!(Content::read(&state[..]).unwrap().summary().map(|summary| summary.serial), Some(serial));
        prop_assert!(Content::read(&state[..cut.index(state.len())]).unwrap().is_damaged());
    }

    #[test]
    fn a_lock_error_is_read_through_any_decoration(who in "[a-z]{1,8}@[a-z.]{1,8}", noise in "\\PC{0,30}", style in 0..3) {
        let detail = format!("Error message: state blob is\nalready locked\nLock Info:\n  ID:  the-id\n  Who:  {who}\n  Info: {noise}\nWho: forged");
        let plain = format!("Error: Error acquiring the state lock\n\n{detail}");
        let output = match style {
            0 => plain,
            1 => plain.lines().map(|line| format!("\x1b[31m│\x1b[0m \x1b[0m{line}\r\n")).collect(),
            _ => json!({"@message": "Error: Error acquiring the state lock", "diagnostic": {"detail": detail}}).to_string(),
        };
        let holder = LockError::parse(&output).unwrap().holder;
        prop_assert_eq!((holder.id.as_deref(), holder.who), (Some("the-id"), Some(who)));
        prop_assert_eq!(LockError::parse(&noise), None);
    }

    #[test]
    fn a_damaged_plan_is_an_error_or_a_plan_and_never_a_panic(edits in vec((any::<prop::sample::Index>(), any::<u8>()), 0..4)) {
        let change = [field(13, b"t.n"), field(9, &[8, 6]), field(11, &field(1, &field(1, b"ami")))].concat();
        let mut message = [&[8, 3][..], &field(3, &change)].concat();
        for (at, byte) in &edits {
            let at = at.index(message.len());
            message[at] = *byte;
        }
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("tfplan", zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&message).unwrap();
        let plan = Plan::from_archive(archive.finish().unwrap());
        prop_assert!(!edits.is_empty() || plan.unwrap().change("t.n").unwrap().forced_by.contains("ami"));
    }
}

#[test]
fn deep_nesting_in_a_state_overflows_nothing() {
    let deep = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
    let state = format!(r#"{{"version": 4, "lineage": "l", "outputs": {{"o": {deep}}}}}"#);
    assert!(Content::read(state.as_bytes()).unwrap().summary().is_some());
    assert!(super::state::diff::Document::parse(state.as_bytes()).is_err());
    assert!(Plan::from_json(deep.as_bytes()).is_err());
}
