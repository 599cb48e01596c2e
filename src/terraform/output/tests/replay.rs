//! Whole runs, as Terraform alone prints them.

use super::{Recording, brief, parse, read, said};
use crate::terraform::output::{Crash, Event, Format, Operation, Parser, plain};
use crate::terraform::plan::Change;

const ODD: &str = r#"random_id.odd["a\"]: Creating... [id=x] é"]"#;

#[test]
fn the_events_are_the_same_wherever_the_output_is_cut() {
    let mut random = fastrand::Rng::with_seed(11);
    for recording in Recording::all("") {
        for longest in [1, 40, 3000] {
            let mut rest = &recording.bytes[..];
            let chunks = std::iter::from_fn(|| {
                let length = random.usize(1..=longest).min(rest.len());
                rest.split_off(..length).filter(|chunk| !chunk.is_empty())
            });
            assert_eq!(read(recording.parser(), chunks), recording.events, "{}", recording.path.display());
        }
        // The values in these scenes imitate Terraform, and deceive no parser even if it is told nothing.
        if !["keys", "saved"].contains(&recording.scene.as_str()) && recording.style != "json" {
            assert_eq!(parse(Format::Text, [&recording.bytes[..]]), recording.events, "{}", recording.path.display());
        }
        assert!(!recording.events.iter().map(brief).any(|event| event.contains("forged")));
    }
}

#[test]
fn every_version_and_style_gives_the_same_plan() {
    for recording in Recording::all("plan").into_iter().chain(Recording::all("apply")) {
        let plan = [
            "plan create local_file.vanishes",
            "plan create random_string.new_name",
            "plan delete random_string.old_name",
            "plan replace local_file.forced",
            "plan replace null_resource.swapped",
            "plan replace null_resource.tainted requested",
            "totals 5 0 4",
        ];
        recording.has(&["plan", "totals", "failed", "crash", "locked"], &plan);
        recording.has(&["gone"], if recording.is_before_1_0() { &[] } else { &["gone local_file.vanishes"] });
        let id = |wanted: &str| {
            recording.events.iter().find_map(|event| match event {
                Event::Refreshed { address, id } if address == wanted => id.as_deref(),
                _ => None,
            })
        };
        if recording.style == "concise" {
            recording.has(&["refreshed"], &[]);
        } else {
            assert_eq!(recording.events.iter().filter(|event| matches!(event, Event::Refreshed { .. })).count(), 7);
            assert_eq!(id("local_file.vanishes"), Some("0154c0dabe7145db37e0b81bf667e7224abec0ba"));
            assert!(id("random_pet.lines").unwrap().starts_with("one] two\nnull_resource.forged: Creating...\nthree-"));
            assert_eq!(id(ODD).map(str::len), Some(2));
        }
    }
}

#[test]
fn the_text_and_the_saved_plan_agree_on_causes_and_on_what_is_alike() {
    for recording in Recording::all("plan").into_iter().filter(|recording| recording.style != "json") {
        let saved = recording.saved_plan("plan");
        let mut printed = recording.planned();
        printed.sort_by_key(|change| &change.address);
        let actions =
            |changes: &[&Change]| changes.iter().map(|it| (it.address.clone(), it.action)).collect::<Vec<_>>();
        let saved: Vec<&Change> = saved.changes.iter().collect();
        assert_eq!(actions(&printed), actions(&saved));
        for (changes, has_causes) in [(&printed, true), (&saved, !recording.is_before_1_0())] {
            let [forced, vanishes, swapped, tainted, new, old] = changes[..] else { panic!("{changes:?}") };
            assert!(new.fingerprint.could_be(&old.fingerprint), "{}", recording.path.display());
            assert!(new.fingerprint.marks().count() > 3 && !vanishes.fingerprint.could_be(&old.fingerprint));
            if has_causes {
                assert_eq!(Vec::from_iter(&forced.forced_by), ["content"], "{}", recording.path.display());
                assert_eq!(Vec::from_iter(&swapped.forced_by), ["triggers"]);
            }
            assert!(swapped.creates_first && !forced.creates_first && !swapped.keeps_old);
            assert!(tainted.is_requested && tainted.is_tainted && tainted.forced_by.is_empty() && !forced.is_requested);
        }
    }
}

#[test]
fn moves_imports_and_requested_replacements_are_told_apart() {
    for recording in Recording::all("modern") {
        let plan = [
            "plan forget null_resource.forgotten",
            "plan import random_integer.imported",
            "plan move null_resource.from null_resource.to",
            "plan replace null_resource.asked requested",
            "plan replace null_resource.triggered triggered",
            "plan update terraform_data.updated",
            "totals 2 1 2",
        ];
        recording.has(&["plan", "totals", "failed"], &plan);
        let saved = recording.saved_plan("modern");
        let changes: Vec<String> = saved.changes.into_iter().map(|change| brief(&Event::Planned(change))).collect();
        recording.has(&["plan f", "plan r", "plan u"], &changes.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(Vec::from_iter(&saved.moved), ["null_resource.from"]);
    }
}

#[test]
fn an_apply_reports_each_step_and_the_ids_that_it_made() {
    for recording in Recording::all("apply") {
        for tense in ["began", "done"] {
            let steps = [
                "Create local_file.forced",
                "Create local_file.vanishes",
                "Create null_resource.swapped",
                "Create null_resource.tainted",
                "Create random_string.new_name",
                "Destroy local_file.forced",
                "Destroy null_resource.swapped deposed",
                "Destroy null_resource.tainted",
                "Destroy random_string.old_name",
            ];
            let steps = steps.map(|step| format!("{tense} {step}"));
            recording.has(&[tense], &steps.each_ref().map(String::as_str));
        }
        for event in &recording.events {
            if let Event::Done(step) = event {
                assert_eq!(step.id.is_some(), step.operation == Operation::Create, "{step:?}");
            }
        }
    }
    for recording in Recording::all("destroy") {
        recording.has(
            &["totals", "prompt", "done Destroy random_id"],
            &["totals 0 0 7", "prompt", &format!("done Destroy {ODD}")],
        );
    }
}

#[test]
fn an_apply_ends_with_terraforms_own_totals() {
    for (scene, expected) in [("apply", "completed 0 5 0 4"), ("destroy", "completed 0 0 0 7")] {
        Recording::all(scene).iter().for_each(|recording| recording.has(&["completed"], &[expected]));
    }
    for recording in Recording::all("modern") {
        recording.has(&["completed"], if recording.style == "json" { &["completed 1 2 1 2"] } else { &[] });
    }
}

#[test]
fn a_notice_belongs_after_the_outputs_and_before_the_blank_line_above_the_question() {
    for recording in Recording::all("apply") {
        let found = Parser::new(Format::Text).feed(&recording.bytes);
        let places: Vec<usize> = found
            .iter()
            .filter(|(_, it)| matches!(it, Event::Prompt | Event::PlanEnded(_)))
            .map(|(at, _)| *at)
            .collect();
        let [ended, prompt] = places[..] else { panic!("{places:?}") };
        let after = plain(&String::from_utf8_lossy(&recording.bytes[prompt..]));
        assert!(after.starts_with("\nDo you want to perform"), "{}: {after}", recording.tool);
        assert_eq!((ended, recording.bytes[prompt - 1]), (prompt, b'\n'));
    }
}

#[test]
fn plans_that_change_no_resource_end_too() {
    for recording in Recording::all("unchanged") {
        recording.has(&["plan", "totals", "prompt"], &["totals none"]);
    }
    for recording in Recording::all("refresh-only") {
        let expected = ["gone local_file.vanishes", "totals none", "prompt", "declined"];
        recording.has(&["plan", "gone", "totals", "prompt", "declined"], &expected);
    }
}

#[test]
fn only_a_real_crash_or_lock_error_is_one() {
    let problems = ["failed", "crash", "locked"];
    for recording in Recording::all("fails").into_iter().chain(Recording::all("invalid")) {
        recording.has(&problems, &["failed"]);
    }
    for recording in Recording::all("fails") {
        recording.has(&["provisioning", "done"], &["provisioning null_resource.fails"]);
    }
    for recording in Recording::all("locked") {
        recording.has(&problems, &["failed", "locked"]);
    }
    for recording in Recording::all("crash") {
        let is_cancelled = String::from_utf8_lossy(&recording.bytes).contains("Request cancelled");
        let crash = if is_cancelled { Crash::Cancelled } else { Crash::Provider };
        assert_eq!(recording.events.last(), Some(&Event::Crash(crash)), "{}", recording.path.display());
        recording.has(&["began", "done"], &["began Create local_file.hangs"]);
        let names_it =
            |event: &Event| matches!(event, Event::Failed { address: Some(it), .. } if it == "local_file.hangs");
        assert_eq!(recording.events.iter().any(names_it), !recording.is_before_1_0());
    }
}

#[test]
fn rare_output_is_read() {
    let trace = "\nStack trace from the terraform-provider-x plugin:\n\npanic: nil\n\nError: The x plugin crashed!\n";
    let deposed = "  # t.a (deposed object 1a2b3c4d) will be destroyed\n  - resource \"t\" \"a\" {}\n\n\
                   Plan: 0 to add, 0 to change, 1 to destroy.\n";
    let moved = "  # t.b will be updated in-place\n  # (moved from t.a)\n  ~ resource \"t\" \"b\" {\n    }\n";
    let log = "Error: quota\n\n2026-01-02T03:04:05.000Z [WARN] rpc error: code = Unavailable\n";
    let table: [(&str, &[&str]); 11] = [
        (trace, &["crash Provider", "failed", "crash Provider"]),
        ("\n!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!\n\npanic: nil\n", &["crash Panic"]),
        ("panic: runtime error\n\ngoroutine 1:\n", &["crash Panic"]),
        ("Error locking state: Error acquiring the state lock: state blob is already locked", &["failed", "locked"]),
        ("Error: Resource precondition failed\n\nPlugin did not respond\n", &["failed"]),
        (
            "Error: Error running command 'false': exit status 1. Output: \n\nError: Request cancelled\n",
            &["failed", "failed", "crash Cancelled"],
        ),
        ("Warning: old\n\nFailed to care.\nt.a: Creating...\n", &["began Create t.a"]),
        ("t.a (deposed object 1a2b3c4d): Refreshing state... [id=1]\nmodule.data.data.t.a: Refreshing state...\n", &[]),
        (deposed, &["totals 0 0 0"]),
        (moved, &["plan move t.a t.b", "plan update t.b"]),
        (log, &["failed"]),
    ];
    for (text, expected) in table {
        assert_eq!(said(Format::Text, text), expected, "{text}");
        // Between the lines of `-json`, only errors are Terraform's.
        let errors = expected.iter().filter(|it| ["crash", "failed", "locked"].iter().any(|word| it.starts_with(word)));
        assert_eq!(said(Format::Json, text), errors.copied().collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn an_id_is_whole_or_left_out() {
    let long = format!("t.a: Creation complete after 1s [id={}]\n", "x".repeat(9000));
    for (text, expected) in [
        ("t.a: Creation complete after 1s [name=a=b]\n", Some("a=b")),
        ("\x1b[0m\x1b[1mt.a: Creation complete after 1s [id=[a]\n2026-01-01]\x1b[0m\n", Some("[a]\n2026-01-01")),
        ("t.a: Creation complete after 1s\n", None),
        ("t.a: Creation complete after 1s [id=cut off by a ki", None),
        (&long, None),
    ] {
        let [Event::Done(step)] = &parse(Format::Text, [text.as_bytes()])[..] else { panic!("{text}") };
        assert_eq!(step.id.as_deref(), expected);
    }
}

#[test]
fn rows_are_counted_as_a_terminal_wraps_them() {
    let mut parser = Parser::new(Format::Text);
    parser.resize(50, 24);
    let (block, how) = ("  # t.a will be destroyed\n  - resource \"t\" \"a\" {}", "  Only 'yes' will be accepted");
    let (full, wrapped) = ("é".repeat(50), "x".repeat(101));
    let text = format!("\x1b[1m{full}\x1b[0m\n{wrapped}\n{block}\n\nDo you really want to destroy?\n{how}\n");
    let events: Vec<Event> = parser.feed(text.as_bytes()).into_iter().map(|(_, event)| event).collect();
    let [Event::Planned(change), Event::Cursor(cursor), Event::Prompt] = &events[..] else { panic!("{events:?}") };
    assert_eq!((change.row, cursor.row, cursor.height), (Some(4), 7, 24));
}

#[test]
fn a_huge_line_is_read_by_its_ends_and_not_kept() {
    let (mut parser, filler) = (Parser::new(Format::Text), vec![b'x'; 1 << 20]);
    parser.feed(b"  # t.a must be replaced\n-/+ resource \"t\" \"a\" {\n      ~ data = \"");
    for _ in 0..100 {
        parser.feed(&filler);
        assert!(parser.buffered() < 1 << 20);
    }
    let [(0, Event::Planned(change))] = &parser.feed(b"\" # forces replacement\n    }\n")[..] else { panic!() };
    assert_eq!(Vec::from_iter(&change.forced_by), ["data"]);
}
