use super::*;
use crate::terraform::state::Instance;

/// The serial of the state that the steps began with.
const SERIAL: u64 = 7;

/// `secret` is a value whose ID says nothing, as with `random_password`.
fn id(text: &str) -> Id {
    (text != "?").then(|| text.replace("secret", "none"))
}

/// `>` begins a creation, over an ID if one follows; `p` begins its provisioners; `+ID` ends it, `!` fails it, and
/// `-ID` destroys.
fn tally(steps: &str) -> Tally {
    let entry = |step: &str| match (step.split_at(1), "t.a".to_owned()) {
        ((">", old), address) => {
            let over = (!old.is_empty()).then(|| Object { id: id(old) });
            RecordEntry::Creating { address, over, progress: Progress::Begun }
        }
        (("p", _), address) => RecordEntry::Provisioning { address },
        (("+", new), address) => {
            RecordEntry::Created { address, id: id(new), over: None, has_twin: false, serial: Some(SERIAL) }
        }
        (("-", old), address) => RecordEntry::Destroyed { address, id: id(old), serial: Some(SERIAL) },
        (_, address) => RecordEntry::Failed { address },
    };
    let mut tally = Tally::default();
    tally.add(RecordEntry::Serial { expected: Some(SERIAL) });
    tally.extend(steps.split(' ').map(entry));
    tally
}

/// An ID or `none`, and then `tainted`, or `elsewhere` if someone else has written it.
fn state(words: &str) -> Summary {
    let held = words.split(' ').next().filter(|held| *held != "none");
    let instance = held.map(|held| {
        ("t.a".to_owned(), Instance { id: id(held), is_tainted: words.contains("tainted"), ..Instance::default() })
    });
    let serial = SERIAL + u64::from(words.contains("elsewhere"));
    Summary { serial, instances: instance.into_iter().collect(), ..Summary::default() }
}

#[test]
fn what_the_state_does_not_show_is_left() {
    for (steps, held, left) in [
        ("> +1", "none", "1 created"),
        ("> +1", "1", ""),
        ("> +?", "none", "1 created"),
        ("> +?", "1", ""),
        ("> +a", "a]\nb", ""),
        ("> +name", "?", ""),
        (">", "none", "1 in flight"),
        (">", "1", ""),
        ("> !", "none", ""),
        ("> > !", "none", "1 in flight"),
        ("-1", "1", "1 destroyed"),
        ("-?", "?", "1 destroyed"),
        ("-1", "none", ""),
        ("-1", "2", ""),
        // A replacement, at each point where it can stop.
        ("-1 >1", "1", "1 in flight, 1 destroyed"),
        ("-1 >1", "none", "1 in flight"),
        ("-1 >1 +2", "1", "1 created, 1 destroyed"),
        ("-1 >1 +2", "2", ""),
        ("-1 >1 +1", "1", ""),
        ("-1 >1 +1", "none", "1 created"),
        ("-1 >1 +1", "1 tainted", "1 created"),
        ("-1 >1 +1", "1 tainted elsewhere", ""),
        ("-? >? +name", "? tainted", ""),
        ("-secret >secret +secret", "secret", "1 created"),
        (">secret +secret", "secret", "1 created"),
        ("-secret >secret +secret", "secret elsewhere", ""),
        (">1", "1", "1 in flight"),
        (">1 +2", "1", "1 created"),
        (">1 +2 -1", "1", "1 created, 1 destroyed"),
        // Provisioners.
        ("> p", "none", "1 in flight"),
        ("> p", "1", "1 half provisioned"),
        ("> p", "1 tainted", ""),
        ("> p +1", "1", ""),
        // Later runs here.
        ("> +1 > +2", "none", "2 created"),
        ("> +1 > +2", "2", "1 created"),
        ("> +1 > +1", "none", "2 created"),
        ("> +1 > +1", "1", "1 created"),
        ("> +1 -1", "none", ""),
        ("> > +1", "1", "1 possible duplicate"),
        ("> > +1 -1", "none", "1 possible duplicate"),
        ("> > p !", "1 tainted", "1 possible duplicate"),
        ("-1 >1 >1 +1", "1", ""),
        // A teammate's apply.
        ("-1", "1 elsewhere", ""),
        ("-1 >1", "1 elsewhere", ""),
        ("-1 >1", "2 elsewhere", "1 possible duplicate"),
        ("-1 >1 +2", "1 elsewhere", "1 created"),
        (">", "1 elsewhere", "1 possible duplicate"),
        ("> p", "1 elsewhere", "1 possible duplicate"),
        (">", "none elsewhere", "1 in flight"),
    ] {
        let mut tally = tally(steps);
        tally.settle(&state(held));
        assert_eq!(tally.unsaved().counts(), left, "{steps} with {held}");
        let mut again = Tally::default();
        again.extend(tally.entries());
        again.settle(&state(held));
        assert_eq!(again.entries(), tally.entries(), "{steps} with {held}");
    }
}

#[test]
fn a_half_provisioned_object_is_settled_once_it_is_tainted_or_gone() {
    for (later, left) in [("1", "1 half provisioned"), ("1 tainted", ""), ("2 elsewhere", ""), ("none", "")] {
        let mut tally = tally("> p");
        tally.settle(&state("1"));
        tally.settle(&state(later));
        assert_eq!(tally.unsaved().counts(), left, "{later}");
    }
}

#[test]
fn only_the_object_that_a_creation_was_to_replace_makes_way_for_it() {
    for (steps, held, is_successor) in
        [(">1 +2", "1", true), ("> +2", "1", false), (">1 +2", "3", false), ("-1 >1 +2", "1 elsewhere", false)]
    {
        let mut tally = tally(steps);
        tally.settle(&state(held));
        assert_eq!(tally.losses(&state(held)).created[0].is_successor, is_successor, "{steps} with {held}");
    }
}

#[test]
fn an_object_is_surely_the_destroyed_one_only_in_a_state_that_nobody_has_written_since() {
    let mut tally = tally("-1");
    assert!(tally.losses(&state("1")).destroyed[0].is_certain);
    let written_here = Summary { serial: SERIAL + 1, ..state("1") };
    tally.add(RecordEntry::Serial { expected: Some(written_here.serial) });
    tally.settle(&written_here);
    assert!(!tally.losses(&written_here).destroyed[0].is_certain);
}

#[test]
fn an_object_of_the_same_type_and_id_may_arrive_at_another_address() {
    for (address, id, left) in [("module.m.t.b", "1", ""), ("t.b", "2", "1 created"), ("u.b", "1", "1 created")] {
        let mut tally = tally("> +1");
        tally.note_arrivals([(address, id)].into_iter());
        assert_eq!(tally.unsaved().counts(), left, "{address}");
    }
}

#[test]
fn the_entries_of_earlier_releases_are_read() {
    let lines = [
        r#"{"step":"destroyed","address":"t.a","id":"1"}"#,
        r#"{"step":"creating","address":"t.a","over":{"id":"1"}}"#,
        r#"{"step":"created","address":"t.a","id":"2"}"#,
    ];
    let mut tally = Tally::default();
    tally.extend(lines.map(|line| serde_json::from_str::<RecordEntry>(line).unwrap()));
    tally.settle(&state("1 elsewhere"));
    assert_eq!(tally.unsaved().counts(), "1 created, 1 destroyed");
}
