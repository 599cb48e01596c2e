//! Text, `-json`, saved plans and states say the same of one change.

use serde_json::{Value, json};

use super::{Recording, parse, read, said};
use crate::terraform::output::{Event, Format, Parser, Totals};
use crate::terraform::plan::{Action, Change, Plan};
use crate::terraform::state::Summary;

fn planned(events: &[Event]) -> Vec<&Change> {
    events.iter().filter_map(|event| if let Event::Planned(change) = event { Some(change) } else { None }).collect()
}

fn shown(changes: &Value) -> Plan {
    let document = json!({"format_version": "1.2", "planned_values": {}, "resource_changes": changes});
    Plan::from_json(document.to_string().as_bytes()).unwrap()
}

#[test]
fn a_resource_has_one_name_in_output_states_and_saved_plans() {
    let keys = [r"a\u200db", r"c\u00add", r"e\ufefff", "g$${h}", "i$$${j}", r"k\u0007\U000e0001"];
    for recording in Recording::all("keys").into_iter().chain(Recording::all("saved")) {
        let mut names = Vec::from(keys.map(|key| format!("null_resource.odd[\"{key}\"]")));
        if !recording.tool.starts_with("terraform-0.12") {
            names.insert(0, r#"module.m["a\u200db"].null_resource.inner"#.to_owned());
        }
        let prefix = if recording.scene == "keys" { "plan create" } else { "done Create" };
        let expected: Vec<String> = names.iter().map(|name| format!("{prefix} {name}")).collect();
        recording.has(&[prefix], &expected.iter().map(String::as_str).collect::<Vec<_>>());

        let state = Summary::read(std::fs::File::open(recording.path.with_file_name("keys.tfstate")).unwrap());
        assert_eq!(Vec::from_iter(state.unwrap().instances.into_keys()), names, "{}", recording.tool);
        let saved = recording.saved_plan("keys").changes.into_iter().map(|change| change.address);
        assert_eq!(Vec::from_iter(saved), names, "{}", recording.tool);
    }
}

#[test]
fn a_value_that_shifts_in_a_count_has_the_mark_of_the_deleted_one() {
    for recording in Recording::all("shift") {
        let saved = recording.saved_plan("shift");
        for changes in [recording.planned(), saved.changes.iter().collect()] {
            assert_eq!(changes.len(), 4);
            for pair in changes.chunks(2) {
                let [replaced, deleted] = pair else { unreachable!() };
                let [rewrite] = replaced.rewrites[..] else { panic!("{}: {replaced:?}", recording.tool) };
                let has = |mark| deleted.fingerprint.marks().any(|it| it == mark);
                assert!(has(rewrite.new) && !has(rewrite.old), "{}: {deleted:?}", recording.tool);
            }
        }
    }
    let plan = shown(&json!([
        {"address": "t.a[0]", "mode": "managed", "change": {"actions": ["update"], "before": {"n": 1}, "after": {"n": 2}}},
        {"address": "t.a[1]", "mode": "managed", "change": {"actions": ["delete"], "before": {"n": 2}}},
    ]));
    assert!(plan.changes[1].fingerprint.marks().eq(plan.changes[0].rewrites.iter().map(|it| it.new)));
}

#[test]
fn only_the_resources_own_attribute_tells_that_it_holds_data() {
    for (body, expected) in [
        ("      - force_destroy = false -> null\n", true),
        ("      - tags = {\n          - force_destroy = \"x\"\n        }\n", false),
    ] {
        let text = format!("  # t.a will be destroyed\n  - resource \"t\" \"a\" {{\n{body}    }}\n");
        assert_eq!(planned(&parse(Format::Text, [text.as_bytes()]))[0].has_data_attribute, expected);
    }
    let change = json!({"actions": ["delete", "create"], "before": {"skip_final_snapshot": true}});
    assert!(shown(&json!([{"address": "t.a", "mode": "managed", "change": change}])).changes[0].has_data_attribute);
}

/// The wording is from the sources of Terraform and OpenTofu.
#[test]
fn an_import_by_identity_is_an_import() {
    let identity = "  # imported using resource identity: {\n  #   \"name\": \"t.b will be destroyed\"\n  # }";
    for note in ["  # (will be imported first)", "  # (imported from \"1\")", identity] {
        let text = format!("  # t.a will be updated in-place\n{note}\n  ~ resource \"t\" \"a\" {{\n    }}\n");
        assert_eq!(said(Format::Text, &text), ["plan import t.a", "plan update t.a"]);
    }
    let events = parse(Format::Text, [&b"t.a: Import complete [identity=name=a,region=b]\n"[..]]);
    assert!(matches!(&events[..], [Event::Done(step)] if step.id.is_none()), "{events:?}");
}

/// The wording is from the sources of Terraform and OpenTofu, whose tested releases do not have it yet.
#[test]
fn a_replacement_that_keeps_the_old_object_destroys_nothing() {
    let terraform = " # t.a must be replaced, but the existing object will not be destroyed\n \
                     # (destroy = false is set in the configuration)\n +/. resource \"t\" \"a\" {\n";
    let tofu = "  # t.a must be replaced - older instance will not be destroyed (lifecycle.destroy = false)\n  \
                ./+ resource \"t\" \"a\" {\n";
    let text = |start| {
        format!(
            "{start}      ~ n = 1 -> 2 # forces replacement\n    }}\n\nPlan: 1 to add, 0 to change, 0 to destroy.\n"
        )
    };
    let lines = |action, add| {
        let change =
            json!({"resource": {"addr": "t.a", "resource": "t.a"}, "action": action, "reason": "cannot_update"});
        let totals = json!({"add": add, "change": 0, "remove": 0, "operation": "plan"});
        format!("{}\n{}\n", json!({"type": "planned_change", "change": change}), json!({"changes": totals}))
    };
    for (format, output) in [
        (Format::Text, text(terraform)),
        (Format::Text, text(tofu)),
        (Format::Json, lines("replace", 0)),
        (Format::Json, lines("noop", 1)),
    ] {
        let events = parse(format, [output.as_bytes()]);
        let [Event::Planned(change), Event::PlanEnded(totals)] = &events[..] else { panic!("{output}: {events:?}") };
        assert!(change.action == Action::Replace && change.keeps_old && !change.is_forced_replacement(), "{output}");
        assert_eq!(*totals, Some(Totals { add: 1, ..Totals::default() }));
    }
    for actions in [["create", "forget"], ["forget", "create"]] {
        let plan = shown(&json!([{"address": "t.a", "mode": "managed", "change": {"actions": actions}}]));
        assert!(plan.changes[0].keeps_old);
    }
    let forgotten = "  # t.a will be removed from the OpenTofu state but will not be destroyed \n \
                     (because lifecycle.destroy = false is set in the configuration)\n  . resource \"t\" \"a\" {\n    }\n";
    assert_eq!(said(Format::Text, forgotten), ["plan forget t.a"]);
}

#[test]
fn under_json_a_second_change_at_an_address_is_the_deletion_of_a_deposed_object() {
    let entry =
        |address: &str, action: &str| json!({"resource": {"addr": address, "resource": address}, "action": action});
    let plan = [("t.a", "delete"), ("t.a", "replace"), ("t.b", "update"), ("t.b", "delete"), ("t.c", "delete")];
    let mut lines =
        plan.map(|(address, action)| json!({"type": "planned_change", "change": entry(address, action)})).to_vec();
    lines.push(json!({"changes": {"add": 1, "change": 1, "remove": 4, "operation": "plan"}}));
    lines.extend(["t.a", "t.c"].map(|address| json!({"type": "apply_start", "hook": entry(address, "delete")})));
    let output: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let expected = [
        "plan update t.b",
        "plan replace t.a",
        "plan delete t.c",
        "totals 1 1 2",
        "began Destroy t.a deposed",
        "began Destroy t.c",
    ];
    assert_eq!(said(Format::Json, &output), expected);
}

#[test]
fn under_json_neither_a_saved_plan_nor_a_like_key_makes_a_deletion_that_of_a_deposed_object() {
    let (old, new) = (r#"t.a["web [blue]"]"#, r#"t.a["web [green]"]"#);
    let line = |(address, action)| {
        let change = json!({"resource": {"addr": address, "resource": address}, "action": action});
        format!("{}\n", json!({"type": "planned_change", "change": change}))
    };
    let mut parser = Parser::new(Format::Json);
    parser.expect([(old.to_owned(), Action::Delete)]);
    let events = read(parser, [[(new, "create"), (old, "delete")].map(line).concat().as_bytes()]);
    assert_eq!(planned(&events).iter().map(|change| &change.address).collect::<Vec<_>>(), [new, old]);
}
