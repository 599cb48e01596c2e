use super::*;
use crate::guard::versions::Since;
use crate::terraform::output::Cursor;
use crate::terraform::state::Summary;

/// `+t.a size=1 name=? rule{}=2` creates `t.a`, whose name is not known yet and which has a block `rule`.
/// `-` deletes, `!` replaces, `*` replaces on request, and `^` replaces by a trigger.
fn change(text: &str) -> Change {
    let (sign, rest) = text.split_at(1);
    let mut words = rest.split(' ');
    let action = match sign {
        "+" => Action::Create,
        "-" => Action::Delete,
        _ => Action::Replace,
    };
    let mut change = Change::new(words.next().unwrap().to_owned(), action);
    (change.is_requested, change.is_triggered) = (sign == "*", sign == "^");
    for (name, value) in words.filter_map(|word| word.split_once('=')) {
        change.fingerprint.begin(name, name.ends_with("{}"));
        match value {
            "?" => change.fingerprint.add_unknown(),
            "0" => {}
            _ => change.fingerprint.add(value),
        }
    }
    change
}

fn plan(changes: &str) -> Plan {
    Plan { changes: changes.split(", ").filter(|it| !it.is_empty()).map(change).collect(), ..Plan::default() }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn state(lineage: &str, addresses: &str) -> Option<Content> {
    let instance =
        |address: String| (address.clone(), Instance { is_tainted: address == "t.tainted", ..Instance::default() });
    let instances = words(addresses).into_iter().map(instance).collect();
    Some(Content::Whole(Summary { lineage: lineage.to_owned(), instances, ..Summary::default() }))
}

/// Where a field is left out, the plan was printed with its refresh and nothing else is known.
#[derive(Default)]
struct Case {
    plan: &'static str,
    refreshed: &'static str,
    last_seen: &'static str,
    state: Option<Content>,
    /// Any of `concise`, `destroy`, `moved`, `replace`, `target`, `unsaved`, `upgrade`, `vars` and `may-go`.
    with: &'static str,
}

impl Case {
    fn findings(&self) -> String {
        let has = |word| self.with.split(' ').any(|it| it == word);
        let of_a = |word| if has(word) { words("t.a") } else { Vec::new() };
        let plan = Plan { is_destroy: has("destroy"), moved: of_a("moved").into_iter().collect(), ..plan(self.plan) };
        let refreshed = words(self.refreshed).into_iter().map(|address| (address, Some("1".to_owned()))).collect();
        let mut known = Knowledge::default();
        known.inventory.see(&words(self.last_seen), jiff::Timestamp::UNIX_EPOCH, None);
        known.inventory.resources.values_mut().for_each(|sighting| sighting.may_go = has("may-go"));
        known.inventory.lineage = "ours".to_owned();
        known.unsaved.created.extend(of_a("unsaved").into_iter().map(|address| (address, vec![Some("2".to_owned())])));
        known.upgrade = has("upgrade").then(|| Upgrade { changes: words("1->2"), since: Since::Apply });
        known.wrong_var_files =
            has("vars").then(|| Mismatch { given: String::new(), expected: None, is_from_history: false, owner: None });
        let subject = Subject {
            plan: &plan,
            refreshed: (!has("concise")).then_some(&refreshed),
            refreshes_all: !has("target"),
            state: self.state.as_ref(),
            replacing: &of_a("replace"),
        };
        review(subject, &known).iter().map(brief).collect::<Vec<_>>().join("; ")
    }
}

fn brief(finding: &Finding) -> String {
    let addresses = finding.addresses().into_iter().cloned().collect::<Vec<_>>().join(" ");
    match finding {
        Finding::LostState { loss, resources, .. } => format!("{loss:?} {resources}"),
        Finding::WrongVarFiles { destroyed, .. } => format!("vars {}", destroyed.len()),
        Finding::Unsaved { .. } => format!("unsaved {addresses}"),
        Finding::Vanished { resources, out_of: Some(size) } => format!("vanished {} of {size}", resources.len()),
        Finding::Vanished { .. } => format!("vanished {addresses}"),
        Finding::Missing { .. } => format!("missing {addresses}"),
        Finding::Upgrade { .. } => format!("upgrade {addresses}"),
        Finding::Renamed { renames } => {
            Vec::from_iter(renames.iter().map(|it| format!("{}>{}", it.from, it.to))).join(" ")
        }
        Finding::Recap { destroyed, replaced } => format!("{}|{}", destroyed.join(" "), replaced.join(" ")),
    }
}

fn case(plan: &'static str, refreshed: &'static str, last_seen: &'static str, with: &'static str) -> Case {
    Case { plan, refreshed, last_seen, with, state: None }
}

#[test]
fn each_accident_gives_one_finding() {
    let (abc, abcd) = ("+t.a, +t.b, +t.c", "t.a t.b t.c t.d");
    let table = [
        (case("+t.a", "t.a t.b", "t.a t.b", ""), "vanished t.a"),
        (case(abc, abcd, abcd, ""), "vanished 3 of 4"),
        (case(abc, "t.a t.b t.c t.d t.e t.f", "", ""), "vanished t.a t.b t.c"),
        (case(abc, "t.a t.b t.c", "t.a t.b t.c t.d t.e t.f", "target"), "vanished t.a t.b t.c"),
        (Case { state: state("ours", "t.a"), ..case("+t.a", "", "t.a", "concise") }, "vanished t.a"),
        (case("+t.a, +t.new", "t.b", "t.a t.b", ""), "missing t.a"),
        (case("+t.a", "", "t.a t.b", "target"), "missing t.a"),
        (case(abc, "", abcd, ""), "GoneOrEmpty 4"),
        (Case { state: Some(Content::Absent), ..case(abc, "", abcd, "") }, "Gone 4"),
        (Case { state: state("new", ""), ..case(abc, "", abcd, "concise") }, "Empty 4"),
        (Case { state: state("other", "t.a t.z"), ..case("+t.a, +t.b, -t.z", "t.a t.z", abcd, "") }, "OtherLineage 4"),
        (case("-t.a n=1, +t.b n=1, !t.c, *t.d", "t.a t.b t.c t.d", "", "vars upgrade"), "vars 2; vanished t.b"),
        (case("-t.a n=1, +t.new n=1, !t.c", abcd, abcd, "vars upgrade"), "vars 2"),
        (case(abc, abcd, abcd, "vars"), "vars 0"),
        (case("-t.a", "t.a", "t.a", "vars destroy"), "vars 0"),
        (case("!t.a, *t.b, ^t.c", abcd, abcd, "upgrade"), "upgrade t.a"),
        (case("+t.a", "", "t.a", "unsaved"), "unsaved t.a"),
        (case("+t.a, +t.b", "t.a t.b", "", "unsaved"), "unsaved t.a; vanished t.b"),
        (case("-t.b n=1, +t.a n=1", "t.b", "t.a", ""), "t.b>t.a"),
    ];
    for (case, expected) in table {
        assert_eq!(case.findings(), expected, "{} with {}", case.plan, case.with);
    }
}

#[test]
fn ordinary_plans_give_none() {
    let table = [
        case("+t.a, +t.b, +t.c", "", "", ""),
        Case { state: Some(Content::Absent), ..case("+t.new", "", "t.of_another_project", "") },
        case("+t.b", "t.a", "t.a", ""),
        case("+t.b", "", "t.a", "target"),
        case("-t.a, !t.b", "t.a t.b", "t.a t.b", ""),
        Case { state: Some(Content::Absent), ..case("", "", "t.a", "destroy upgrade") },
        case("*t.a, ^t.b, +t.c", "t.a t.b", "t.a t.b", "upgrade"),
        case("+t.a", "t.a", "t.a", "replace"),
        Case { state: state("ours", "t.tainted"), ..case("+t.tainted", "t.tainted", "t.tainted", "") },
        case("+time_rotating.a", "time_rotating.a", "time_rotating.a", ""),
        case("+t.a", "t.b", "t.a", "moved"),
        Case { state: state("ours", "t.a"), ..case("+t.a", "", "t.a", "moved concise") },
        case("+t.a", "", "t.a", "may-go"),
        Case { state: state("", "t.a"), ..case("", "t.a", "t.a", "") },
        // Another run wrote the state while this one waited for the lock.
        Case { state: state("ours", "t.a t.b"), ..case("+t.a", "t.b", "", "") },
    ];
    for case in table {
        assert_eq!(case.findings(), "", "{} with {}", case.plan, case.with);
    }
}

#[test]
fn a_rename_is_offered_only_for_a_match_that_is_unique() {
    let table = [
        ("-t.a n=1 id=7, +t.b n=1 id=?", "t.a>t.b"),
        ("-t.a n=1 off=0 computed{}=3, +t.b n=1 empty=0", "t.a>t.b"),
        ("-t.a n=1, -t.b n=2, +t.c n=2, +t.d n=1", "t.a>t.d t.b>t.c"),
        ("-t.a n=1, -t.b n=1, +module.m.t.a n=1, +module.m.t.b n=1", "t.a>module.m.t.a t.b>module.m.t.b"),
        ("-t.a[0] n=1, -t.a[1] n=1, +t.b[0] n=1, +t.b[1] n=1", "t.a[0]>t.b[0] t.a[1]>t.b[1]"),
        ("-t.a[0] n=x, -t.a[1] n=y, +t.a[\"y\"] n=y, +t.a[\"x\"] n=x", "t.a[0]>t.a[\"x\"] t.a[1]>t.a[\"y\"]"),
        ("-t.a, +module.m.t.a", "t.a>module.m.t.a"),
        ("-t.a, +t.a[\"k\"]", "t.a>t.a[\"k\"]"),
        ("-t.a name=x class=standard, +t.b name=x", "t.a>t.b"),
        ("-module.a.t.a id=1, +module.b.t.a id=?", "module.a.t.a>module.b.t.a"),
        ("-module.a.t.a, +module.b.t.a", ""),
        ("-t.a name=x zone=1, +t.b name=x zone=2", ""),
        ("-t.a, +t.b", ""),
        ("-t.a n=1, +u.b n=1", ""),
        ("-t.a n=1 size=1, +t.b n=1 size=2", ""),
        ("-t.a n=1 size=1, +t.b n=1", ""),
        ("-t.a n=1 size=1, +t.b n=1 size=0", ""),
        ("-t.a n=1, +module.m.t.a n=2", ""),
        ("-t.a n=1, +t.b n=1, +t.c n=1", ""),
        ("-t.a n=1, -t.b n=1, +t.c n=1", ""),
        ("-t.a[0] n=1, -t.a[1] n=1, +t.a[\"x\"] n=1, +t.a[\"y\"] n=1", ""),
        ("-t.a[\"alice\"] n=1, +t.a[\"bob\"] n=1", ""),
        ("-module.m[\"alice\"].t.a n=1, +module.m[\"bob\"].t.a n=1", ""),
        ("-t.a n=1, +t.b[\"${x}\"] n=1", ""),
    ];
    for (plan, expected) in table {
        assert_eq!(case(plan, "", "", "").findings(), expected, "{plan}");
    }
}

#[test]
fn the_recap_has_what_is_off_the_screen_once_it_is_printed() {
    let mut changes = plan("-t.a, *t.b, +t.c, ^t.d, -t.e").changes;
    for (change, row) in changes.iter_mut().zip([10, 11, 11, 12, 40]) {
        change.row = Some(row);
    }
    let renamed = [Finding::Renamed { renames: vec![Rename { from: "t.a".to_owned(), to: "t.c".to_owned() }] }];
    for (row, findings, expected) in [
        (55, &[][..], None),
        (56, &[], Some("t.a|t.d")),
        (56, &renamed, None),
        (70, &renamed, Some("|t.d")),
        (200, &[], Some("t.a t.e|t.d")),
    ] {
        let found = recap(&changes, findings, Cursor { row, height: 50 }, 5);
        assert_eq!(found.as_ref().map(brief).as_deref(), expected, "at row {row}");
    }
}
