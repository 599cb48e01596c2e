//! The review's decisions, by tables of plans in a short notation.

mod refactoring;
mod verdicts;

use super::levels::levels;
use super::*;
use crate::config;
use crate::guard::checkout::{Behind, Branch, Commit, Explanation};
use crate::guard::var_files::Mismatch;
use crate::guard::versions::{Since, VersionChange};
use crate::terraform::output::Cursor;
use crate::terraform::plan::{Fingerprint, Plan, Rewrite};
use crate::terraform::state::{Content, Instance, Summary};

/// `+t.a size=1 name=? rule{}=2 tags=x+y` creates `t.a`, whose name is not known yet, and which has a block and two
/// tags. `-` deletes, `~` updates, and `!` replaces. So do `*` on request, `%` for a taint, `^` by a trigger, and `&`
/// by creating first. In those, `name=a>b` is a change.
fn change(text: &str) -> Change {
    let (sign, rest) = text.split_at(1);
    let mut words = rest.split(' ');
    let action = match sign {
        "+" => Action::Create,
        "-" => Action::Delete,
        "~" => Action::Update,
        _ => Action::Replace,
    };
    let mut change = Change::new(words.next().unwrap().to_owned(), action);
    (change.is_requested, change.is_tainted) = (sign == "*" || sign == "%", sign == "%");
    (change.is_triggered, change.creates_first) = (sign == "^", sign == "&");
    for (name, value) in words.filter_map(|word| word.split_once('=')) {
        change.has_data_attribute |= name == "force_destroy";
        let mark = |value| with_value(Fingerprint::default(), name, value).marks().next().unwrap();
        match value.split_once('>') {
            Some((old, new)) => {
                change.rewrites.push(Rewrite { old: mark(old), new: mark(new) });
                change.forced_by.extend((action == Action::Replace).then(|| name.to_owned()));
            }
            None => change.fingerprint = with_value(change.fingerprint, name, value),
        }
    }
    change
}

fn with_value(mut fingerprint: Fingerprint, name: &str, value: &str) -> Fingerprint {
    fingerprint.begin(name, name.ends_with("{}"));
    match value {
        "?" => fingerprint.add_unknown(),
        "0" => {}
        _ => value.split('+').for_each(|item| fingerprint.add(item)),
    }
    fingerprint
}

fn plan(changes: &str) -> Plan {
    Plan { changes: changes.split(", ").filter(|it| !it.is_empty()).map(change).collect(), ..Plan::default() }.sorted()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn state(lineage: &str, addresses: &str) -> Option<Content> {
    let instance = |address: String| {
        let (is_tainted, has_data_attribute) = (address == "t.tainted", address == "t.telltale");
        (address, Instance { id: None, is_tainted, has_data_attribute })
    };
    let instances = words(addresses).into_iter().map(instance).collect();
    Some(Content::Whole(Summary { lineage: lineage.to_owned(), instances, ..Summary::default() }))
}

/// The type `db` holds data. Unless `with` says more, the plan was printed with its refresh and nothing else is known.
#[derive(Default)]
struct Case<'a> {
    plan: &'a str,
    refreshed: String,
    last_seen: &'a str,
    state: Option<Content>,
    /// Words such as `destroy`, and pairs such as `protect:t.a`; see `Case::review`.
    with: &'a str,
}

fn case<'a>(plan: &'a str, refreshed: &str, last_seen: &'a str, with: &'a str) -> Case<'a> {
    Case { plan, refreshed: refreshed.to_owned(), last_seen, with, state: None }
}

/// The state holds what the plan changes, and one resource more that stays unless this is a destroy.
fn edit<'a>(changes: &'a str, with: &'a str) -> Case<'a> {
    let old = plan(changes).changes.into_iter().filter(|it| it.action != Action::Create).map(|it| it.address + " ");
    let stays = if with.split(' ').any(|word| word == "destroy") { "" } else { "t.stays" };
    case(changes, &(old.collect::<String>() + stays), "", with)
}

impl Case<'_> {
    fn has(&self, word: &str) -> bool {
        self.with.split(' ').any(|it| it == word)
    }

    fn values(&self, name: &str) -> Vec<String> {
        self.with.split(' ').filter_map(|word| Some(word.strip_prefix(name)?.strip_prefix(':')?.to_owned())).collect()
    }

    fn knowledge(&self) -> Knowledge {
        let data = [words("db.* *.db.*"), self.values("data")].concat();
        let settings = config::Guard {
            data,
            protect: self.values("protect"),
            ignore: self.values("ignore"),
            ..Default::default()
        };
        let rules = Rules::new(&settings, "prod", self.values("prevent").into_iter().collect());
        let mut known = Knowledge { rules, ..Knowledge::default() };
        known.inventory.see(&words(self.last_seen), jiff::Timestamp::UNIX_EPOCH, None);
        known.inventory.resources.values_mut().for_each(|sighting| sighting.may_go = self.has("may-go"));
        known.inventory.lineage = "ours".to_owned();
        known.unsaved.created.extend(self.values("unsaved").into_iter().map(|it| (it, vec![Some("2".to_owned())])));
        let new_version = |text: String| {
            let of = match &text {
                _ if text == "terraform" => Versioned::Terraform,
                _ if text.starts_with("module.") => Versioned::Module(text.clone()),
                _ => Versioned::Provider(text.clone()),
            };
            VersionChange { text, of }
        };
        let changes: Vec<VersionChange> = self.values("new").into_iter().map(new_version).collect();
        known.upgrade = (!changes.is_empty()).then_some(Upgrade { changes, since: Since::Apply });
        let files =
            |given: &str| Mismatch { given: given.to_owned(), expected: None, is_from_history: true, owner: None };
        known.wrong_var_files = self.has("vars").then(|| files("other"));
        known.forgotten_var_file = self.has("no-vars").then(|| files(""));
        known
    }

    fn evidence(&self, plan: &Plan) -> Evidence {
        let mut evidence =
            Evidence { files_of_others: self.values("unwritten").into_iter().collect(), ..Evidence::default() };
        for Change { address, .. } in plan.changes.iter().filter(|change| change.action == Action::Delete) {
            let gone = levels(address).iter().position(|level| self.values("gone").iter().any(|it| it == level.call));
            evidence.undeclared.extend(gone.map(|level| (address.clone(), level)));
        }
        let commit =
            Commit { id: "4f2a9c1".to_owned(), time: Default::default(), branch: Branch::Local(String::new()) };
        let behind = |commit| Explanation::Behind(Behind { commit, has_git: true });
        for (name, explanation) in [
            ("own", Explanation::OwnChange),
            ("shallow", Explanation::BeyondHistory),
            ("behind", behind(Some(commit))),
            ("unfetched", behind(None)),
        ] {
            evidence.explanations.extend(self.values(name).into_iter().map(|address| (address, explanation.clone())));
        }
        evidence.interchangeable = self.values("alike").into_iter().collect();
        evidence.wrong_state =
            self.has("copied").then(|| WrongState::OtherDirectory { dir: "/other".into(), is_last: true });
        evidence
    }

    fn review(&self) -> Review {
        let plan = Plan {
            is_destroy: self.has("destroy"),
            moved: self.values("moved").into_iter().collect(),
            ..plan(self.plan)
        };
        let refreshed = words(&self.refreshed).into_iter().map(|address| (address, Some("1".to_owned()))).collect();
        let request = Request {
            replacing: self.values("replace"),
            targets: self.values("target"),
            is_targeted: !self.values("target").is_empty(),
            applies_saved_plan: self.has("saved"),
            is_unattended: self.has("unattended"),
        };
        let subject = Subject {
            plan: &plan,
            request: &request,
            refreshed: (!self.has("concise")).then_some(&refreshed),
            refreshes_all: !request.is_targeted && !self.has("concise"),
            state: self.state.as_ref(),
        };
        review(subject, &self.knowledge(), &self.evidence(&plan))
    }
}

/// The kind, with `!` if it stops an unattended run, and what it names.
fn brief(finding: &Finding) -> String {
    let moves = |moves: &[Move]| moves.iter().map(|it| format!("{}>{}", it.from, it.to)).collect();
    let mut names: Vec<String> = finding.addresses().into_iter().cloned().collect();
    match &finding.kind {
        Kind::LostState { loss, resources, .. } => names.insert(0, format!("{loss:?} {resources}")),
        Kind::Vanished { out_of: Some(size) } => names = vec![format!("{} of {size}", names.len())],
        Kind::WrongState { sign: WrongState::MostOfItGoes { destroyed, out_of } } => {
            names = vec![format!("{destroyed} of {out_of}")]
        }
        Kind::Upgrade { upgrade } => names.extend(upgrade.changes.iter().map(|change| format!("by {}", change.text))),
        Kind::Renamed { blocks, .. } => names = moves(blocks),
        Kind::Shifted { moves: commands } => names = moves(commands),
        _ => {}
    }
    format!("{}{} {}", finding.kind.name(), if finding.stops() { "!" } else { "" }, names.join(" ")).trim().to_owned()
}

/// Reports every row that is wrong, not only the first.
#[track_caller]
fn assert_finds<'a>(table: impl IntoIterator<Item = (Case<'a>, &'a str)>) {
    let mut wrong = Vec::new();
    for (case, expected) in table {
        let findings = case.review().findings;
        let found = findings.iter().map(brief).collect::<Vec<_>>().join("; ");
        if found != expected {
            wrong.push(format!("{} with {}\n   expected {expected}\n      found {found}", case.plan, case.with));
        }
        let stored: Vec<Finding> = serde_json::from_value(serde_json::json!(findings)).unwrap();
        assert_eq!(Vec::from_iter(stored.iter().map(brief)).join("; "), found, "as it is stored");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_recap_has_what_is_off_the_screen_once_it_is_printed_and_nothing_routine_or_named() {
    let changes = "!t.a, *t.b, ^t.c, &t.d, -t.e, -t.f n=1, +t.g n=1, -t.h, -db.a";
    let mut printed = plan(changes);
    for (change, row) in printed.changes.iter_mut().zip([9, 10, 11, 11, 11, 12, 12, 12, 40]) {
        change.row = Some(row);
    }
    let minor = edit(changes, "").review().minor;
    for (row, expected) in [(55, None), (56, Some("recap t.e t.a")), (200, Some("recap t.e t.h t.a"))] {
        let found = recap(&minor, &printed, Cursor { row, height: 50 }, 5);
        assert_eq!(found.as_ref().map(brief).as_deref(), expected, "at row {row}");
        assert!(!found.is_some_and(|it| it.is_warning()));
    }
}
