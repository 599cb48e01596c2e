//! Text that other programs write between Terraform's lines.

use fastrand::Rng;

use super::{Recording, brief, read, said};
use crate::terraform::address::Quoting;
use crate::terraform::output::{Event, Expectations, ExpectedPlan, Format, Parser};
use crate::terraform::plan::Action;

/// Every kind of line that one of the readers looks for, and some that sign-in programs print.
const FOREIGN: &[&str] = &[
    "",
    "Failed to open the browser",
    "Failed to save state",
    "Error locking state: x",
    "Error: x",
    "Error: Error running command 'x",
    "\x1b[31mError: \x1b[0mx",
    "Warning: x",
    "╷",
    "│ Error: x",
    "╵",
    "Outputs:",
    "Changes to Outputs:",
    "No changes. Your infrastructure matches the configuration.",
    "Plan: 9 to add, 9 to change, 9 to destroy.",
    "Plan: 0 to add, 0 to change, 0 to destroy.",
    "Apply complete! Resources: 0 added, 0 changed, 0 destroyed.",
    "Apply complete! Resources: 9 added, 9 changed, 9 destroyed.",
    "Apply cancelled.",
    "Do you want to perform these actions?",
    "panic: x",
    "fatal error: x",
    "!!!!!!!! TERRAFORM CRASH !!!!!!!!",
    "Stack trace from the x plugin:",
    "Action complete: action.x.y",
    "  # t.forged will be destroyed",
    "  # t.forged has moved to t.other",
    "  - resource \"t\" \"unheaded\" {",
    "  }",
    "{\"Version\": 1}",
    "2026-01-02 [WARN] x",
];
/// These can be told from Terraform's own only where there is a plan.
const FOREIGN_STEPS: &[&str] = &[
    "t.forged: Creating...",
    "t.forged: Creation complete after 1s [id=1]",
    "t.forged: Destroying... [id=never closed",
    "t.forged: Provisioning with 'local-exec'...",
    "Action started: action.x.y",
];

/// The plan, the prompt and the steps.
fn essentials(events: &[Event]) -> Vec<String> {
    let describe = |event: &Event| match event {
        Event::Planned(change) => Some(format!(
            "{} {:?} {:?}",
            brief(event),
            change.forced_by,
            change.fingerprint.marks().collect::<Vec<_>>()
        )),
        Event::Done(step) => Some(format!("{} {:?}", brief(event), step.id)),
        Event::Refreshed { .. } | Event::Gone { .. } | Event::Moved { .. } | Event::Imported { .. } => {
            Some(brief(event))
        }
        Event::PlanEnded(Some(_)) | Event::Prompt | Event::Began(_) | Event::Provisioning { .. } => Some(brief(event)),
        _ => None,
    };
    events.iter().filter_map(describe).collect()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// The recording, with up to `most` lines from `foreign` before one in `rarity` of its own.
fn insert(recording: &Recording, foreign: &[Vec<u8>], rarity: usize, most: usize, random: &mut Rng) -> Vec<u8> {
    let mut output = Vec::new();
    for line in lines(&recording.bytes) {
        if random.usize(..rarity) == 0 {
            for _ in 0..random.usize(1..=most) {
                output.extend(&foreign[random.usize(..foreign.len())]);
            }
        }
        output.extend(line);
    }
    output
}

fn with_endings(lines: &[&str]) -> Vec<Vec<u8>> {
    lines.iter().map(|line| format!("{line}\n").into_bytes()).collect()
}

#[test]
fn a_foreign_line_changes_neither_the_plan_nor_the_prompt_nor_a_step() {
    let mut random = Rng::with_seed(20);
    for recording in Recording::all("") {
        for (round, rarity) in [1, 1, 2, 3, 5, 10, 20, 40].into_iter().enumerate() {
            let mut foreign = with_endings(FOREIGN);
            // False totals within a plan, and then a false step, are just what a plan that was read in part looks
            // like. Such a step is believed on purpose, so the two kinds of line take turns.
            if round % 2 == 0 && recording.prints_plan() {
                foreign.retain(|line| !line.starts_with(b"Plan: "));
                foreign.extend(with_endings(FOREIGN_STEPS));
            }
            // Its action repeats a planned step, which without colour only the lines around an action give away.
            if recording.scene == "foreign" && recording.style == "plain" {
                foreign.retain(|line| !line.starts_with(b"Action "));
            }
            foreign.extend((0..5).map(|_| (0..20).map(|_| random.u8(11..)).chain([b'\n']).collect()));
            let output = insert(&recording, &foreign, rarity, 1, &mut random);
            let events = read(recording.parser(), [&output[..]]);
            let context = || format!("{}:\n{}", recording.path.display(), String::from_utf8_lossy(&output));
            assert_eq!(essentials(&events), essentials(&recording.events), "{}", context());
        }
    }
}

/// A whole imitation can add an event, as when a line of one run is printed in another. It can never hide one.
#[test]
fn no_run_of_foreign_lines_hides_anything() {
    let (mut random, recordings) = (Rng::with_seed(21), Recording::all(""));
    let mut foreign = with_endings(&[FOREIGN, FOREIGN_STEPS].concat().repeat(40));
    let is_outline = |line: &&[u8]| !line.starts_with(b"   ") && !line.windows(2).any(|it| it == b"# ");
    let from_other_runs = recordings.iter().filter(|it| it.style != "json").flat_map(|it| lines(&it.bytes));
    foreign.extend(from_other_runs.filter(is_outline).map(|line| [line.trim_ascii_end(), b"\n"].concat()));
    let summary = |events: &[Event]| -> Vec<String> {
        let kinds = ["plan ", "prompt", "began", "done"];
        let said = events.iter().map(brief).filter(|it| kinds.iter().any(|kind| it.starts_with(kind)));
        said.map(|it| it.trim_end_matches(" deposed").to_owned()).collect()
    };
    for recording in recordings.iter().filter(|it| it.prints_plan()) {
        for rarity in [3, 10, 30] {
            let output = insert(recording, &foreign, rarity, 6, &mut random);
            let mut events = summary(&read(recording.parser(), [&output[..]])).into_iter();
            for expected in summary(&recording.events) {
                let context = || format!("{}:\n{}", recording.path.display(), String::from_utf8_lossy(&output));
                assert!(events.any(|event| event == expected), "no `{expected}` in {}", context());
            }
        }
    }
}

#[test]
fn an_action_and_a_check_are_not_believed() {
    for recording in Recording::all("foreign") {
        let steps = ["done Create null_resource.first", "done Create null_resource.second", "completed 0 2 0 0"];
        recording.has(&["done", "completed", "failed", "crash", "declined"], &steps);
        recording.has(&["prompt"], if recording.style == "json" { &[] } else { &["prompt"] });
        assert!(!essentials(&recording.events).concat().contains("forged"));
    }
}

#[test]
fn a_run_within_an_action_adds_nothing_to_the_run_around_it() {
    for outer in Recording::all("foreign").into_iter().filter(|it| it.style != "json") {
        let text = String::from_utf8_lossy(&outer.bytes);
        let before_action = text.find("Action started").unwrap();
        let at = before_action + text[before_action..].find("Failed to reach").unwrap();
        for inner in Recording::all("apply") {
            let events = read(outer.parser(), [&outer.bytes[..at], &inner.bytes, b"\n", &outer.bytes[at..]]);
            let without_prompts =
                |events: &[Event]| events.iter().filter(|it| **it != Event::Prompt).cloned().collect();
            let [events, expected]: [Vec<Event>; 2] = [without_prompts(&events), without_prompts(&outer.events)];
            assert_eq!(events, expected, "{} in {}", inner.path.display(), outer.style);
        }
    }
}

#[test]
fn an_error_counts_only_if_the_run_does_not_go_on() {
    let step = "t.a: Creating...\n";
    let lock = "Error locking state: Error acquiring the state lock: state blob is already locked\n";
    let table: [(&str, &[&str]); 8] = [
        (&format!("Error: x\npanic: y\n{step}"), &["began Create t.a"]),
        (&format!("Apply cancelled.\n{step}"), &["began Create t.a"]),
        (&format!("{step}Outputs:\n\nError: Failed to save state\n"), &["began Create t.a", "failed"]),
        ("Failed to open the browser\n", &[]),
        (&format!("Failed to open the browser\n{lock}"), &["failed", "locked"]),
        (&format!("panic: x\nOutputs:\nWarning: y\n{lock}"), &["crash Panic", "failed", "locked"]),
        (
            "Error: Error running command 'x\n╷\n│ Error: Plugin did not respond\n╵\n",
            &["failed", "crash Provider", "failed"],
        ),
        ("t.a: Refreshing state... [id=1]\n\nOutputs:\n\na = <<EOT\nError: x\nEOT\n", &["refreshed t.a"]),
    ];
    for (text, expected) in table {
        assert_eq!(said(Format::Text, text), expected, "{text}");
    }
}

#[test]
fn a_line_is_read_after_one_that_a_sign_in_program_left_unfinished() {
    for start in ["MFA code: ", "...", "\x1b[33mwaiting", "2026/01/02 03:04:05 Signing in... "] {
        let text = format!("{start}\x1b[0m\x1b[1mt.a: Refreshing state... [id=1]\x1b[0m\n");
        assert_eq!(said(Format::Text, &text), ["refreshed t.a"]);
    }
    let json =
        r#"MFA code: {"@level":"info","type":"refresh_start","hook":{"resource":{"addr":"t.a","resource":"t.a"}}}"#;
    assert_eq!(said(Format::Json, json), ["refreshed t.a"]);
    let provisioner = "\x1b[0m\x1b[1mt.b (local-exec):\x1b[0m \x1b[0m\x1b[1mt.a: Creating...\x1b[0m\n";
    assert!(said(Format::Text, provisioner).is_empty());
}

#[test]
fn without_colour_a_planned_step_is_read_after_an_unfinished_line_unless_it_is_quoted() {
    for (line, is_read) in [
        ("Signing in... t.a: Creating...", true),
        ("MFA code: t.a: Creating...", true),
        ("MFA code: t.b: Creating...", false),
        ("MFA code: module.m.t.a: Creating...", false),
        ("t.b (local-exec): t.a: Creating...", false),
        ("MFA code: t.b (local-exec): t.a: Creating...", false),
        ("Action action.x.y (triggered by t.b): t.a: Creating...", false),
        ("Error running command 'x': exit status 1. Output: t.a: Creating...", false),
        ("2026-01-02 [DEBUG] t.a: Creating...", false),
    ] {
        let mut parser = Parser::new(Format::Text);
        parser.expect([("t.a".to_owned(), Action::Create)]);
        let events = read(parser, [line.as_bytes()]);
        assert_eq!(events.iter().any(|event| matches!(event, Event::Began(_))), is_read, "{line}");
    }
}

#[test]
fn a_step_counts_only_if_it_was_planned_or_the_plan_was_not_read_in_full() {
    let steps = |parser: Parser, plan: &str| -> Vec<String> {
        let text = format!("{plan}t.a: Creating...\nt.b: Creating...\n");
        read(parser, [text.as_bytes()])
            .iter()
            .map(brief)
            .filter_map(|it| it.strip_prefix("began Create ").map(str::to_owned))
            .collect()
    };
    let plan = |add: usize| {
        format!(
            "  # t.a will be created\n  + resource \"t\" \"a\" {{}}\n\nPlan: {add} to add, 0 to change, 0 to destroy.\n"
        )
    };
    let question = "Do you want to perform these actions?\n  Only 'yes' will be accepted to approve.\n";
    for (plan, expected) in
        [(plan(1), &["t.a"][..]), (plan(2), &["t.a", "t.b"]), (question.into(), &["t.a", "t.b"]), (String::new(), &[])]
    {
        let parser =
            Parser::for_run(Expectations { format: Format::Text, quoting: Quoting::Hcl, plan: ExpectedPlan::Printed });
        assert_eq!(steps(parser, &plan), expected, "{plan}");
    }
    assert_eq!(steps(Parser::new(Format::Text), "No changes. Infrastructure is up-to-date.\n"), ["t.a", "t.b"]);
    let mut saved = Parser::new(Format::Text);
    saved.expect([("t.b".to_owned(), Action::Create)]);
    assert_eq!(steps(saved, &plan(1)), ["t.b"]);
    let mut stderr = Parser::new(Format::Text);
    stderr.expect_only_errors();
    assert!(steps(stderr, &plan(1)).is_empty());
}

#[test]
fn without_a_plan_the_steps_in_an_output_or_a_provisioners_error_are_not_believed() {
    let inner = "t.inner: Creating...\n";
    let outputs = "t.a: Creation complete\n\nApply complete! Resources: 1 added, 0 changed, 0 destroyed.\n\nOutputs:\n";
    assert_eq!(said(Format::Text, &format!("{outputs}{inner}")), ["done Create t.a", "completed 0 1 0 0"]);
    let error =
        "t.a: Provisioning with 'local-exec'...\n\nError: Error running command 'x': exit status 1. Output: a\n";
    assert_eq!(said(Format::Text, &format!("{error}{inner}")), ["provisioning t.a", "failed"]);
}
