//! Renames, the blocks that make them, and shifts in `count`.

use super::*;

#[track_caller]
fn assert_renames(table: &[(&str, &str, &str)]) {
    let expected: Vec<String> = table
        .iter()
        .map(|(.., moves)| if moves.is_empty() { String::new() } else { format!("renamed {moves}") })
        .collect();
    assert_finds(table.iter().zip(&expected).map(|((plan, with, _), expected)| (edit(plan, with), expected.as_str())));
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
        ("-module.a.t.a id=1, +module.b.t.a id=?", "module.a.t.a>module.b.t.a"),
        ("-module.a.t.a, +module.b.t.a", ""),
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
    assert_renames(&table.map(|(plan, moves)| (plan, "", moves)));
}

#[test]
fn a_rename_is_matched_by_what_identifies_the_object() {
    let table = [
        ("-t.a name=x class=standard, +t.b name=x", "t.a>t.b"),
        ("-t.a name=x size=1 tags=p, +t.b name=x size=2 tags=q", "t.a>t.b"),
        ("-t.a name=x zone=1, +t.b name=x zone=2", ""),
        ("-t.a name=x vpc_id=1, +t.b name=x vpc_id=2", ""),
        ("-t.a bucket=x key=1, +t.b bucket=x key=2", ""),
        ("-t.a n=1 tags=p tags_all=p+d, +t.b n=1 tags=p+q tags_all=?", "t.a>t.b"),
        ("-t.a tags=p, +t.b tags=p+q", ""),
        ("-t.a tags=p, +t.b tags=p", "t.a>t.b"),
        ("-t.web n=1 tags=web, +t.worker n=1 tags=worker", ""),
        ("-t.a bucket=x, -v.a bucket=x on=1, +t.b bucket=x, +v.b bucket=? on=1", "t.a>t.b v.a>v.b"),
        ("-t.a bucket=x, -v.a bucket=x on=1, +t.b bucket=y, +v.b bucket=? on=1", ""),
        ("-t.a bucket=x, -u.a n=1, +t.b bucket=y, +u.b n=1", "u.a>u.b"),
        (
            "-module.a.t.a bucket=x, -module.a.v.a bucket=x on=1, +module.b.t.a bucket=y, +module.b.v.a bucket=? on=1",
            "",
        ),
        ("-module.a.t.a cidr_block=1, -module.a.u.a n=1, +module.b.t.a cidr_block=2, +module.b.u.a n=1", ""),
    ];
    assert_renames(&table.map(|(plan, moves)| (plan, "", moves)));
    assert_finds([(edit("-t.a n=1, -db.y name=x, +t.b n=1, +db.z name=x tags=p", ""), "renamed! db.y>db.z t.a>t.b")]);
}

#[test]
fn a_new_key_is_a_rename_if_the_name_stays_and_data_stops_even_where_no_pair_is_known() {
    let twins = "-db.a[0] n=1, -db.a[1] n=1, +db.a[\"x\"] n=1, +db.a[\"y\"] n=1";
    let member = "-r.a[\"al\"] name=al, -p.a[\"al\"] name=x role=al, +r.a[\"bo\"] name=bo, +p.a[\"bo\"] name=x role=?";
    assert_finds([
        (edit("-db.a[\"x\"] name=n, +db.a[\"y\"] name=n", ""), "renamed! db.a[\"x\"]>db.a[\"y\"]"),
        (
            edit("-module.m[\"x\"].db.a name=n, +module.m[\"y\"].db.a name=n", ""),
            "renamed! module.m[\"x\"]>module.m[\"y\"]",
        ),
        (edit("-db.a[\"x\"] name=n, +db.a[\"y\"] name=o", ""), "data db.a[\"x\"]"),
        (edit("-db.a[\"x\"] n=1, +db.a[\"y\"] n=1", ""), "data db.a[\"x\"]"),
        (edit(member, ""), ""),
        (edit(twins, ""), "renamed!"),
        (edit("-db.a[0] n=1, -db.a[1] n=2, +db.a[\"x\"] n=1", ""), "renamed! db.a[0]>db.a[\"x\"]; data db.a[1]"),
    ]);
}

#[test]
fn one_block_moves_a_whole_module_or_resource_where_terraform_accepts_that() {
    let pair = |from: &str, to: &str| format!("-{from}.t.a n=1, -{from}.t.b[0] n=2, +{to}.t.a n=1, +{to}.t.b[0] n=2");
    let (whole, each) = (pair("module.a", "module.b"), "module.a.t.a>module.b.t.a module.a.t.b[0]>module.b.t.b[0]");
    let counted = pair("module.a[0]", "module.b[0]") + ", " + &pair("module.a[1]", "module.b[1]");
    let split = "-module.a.t.a n=1, -module.a.t.b n=2, +module.b.t.a n=1, +module.c.t.b n=2";
    assert_renames(&[
        (&whole, "gone:module.a", "module.a>module.b"),
        (&whole, "", each),
        (&format!("{whole}, ~module.b.t.kept"), "gone:module.a", each),
        (&counted, "gone:module.a", "module.a>module.b"),
        (&pair("module.a.module.x", "module.b.module.x"), "gone:module.a", "module.a>module.b"),
        (
            &pair("module.p.module.a", "module.p.module.b"),
            "gone:module.p.module.a",
            "module.p.module.a>module.p.module.b",
        ),
        (&pair("module.a", "module.a[0]"), "", "module.a>module.a[0]"),
        (split, "gone:module.a", "module.a.t.a>module.b.t.a module.a.t.b>module.c.t.b"),
        ("-t.a[0] n=1, -t.a[1] n=2, +t.b[0] n=1, +t.b[1] n=2", "gone:t.a", "t.a>t.b"),
        ("-t.a[0] n=1, -t.a[1] n=2, +t.b[1] n=1, +t.b[0] n=2", "gone:t.a", "t.a[0]>t.b[1] t.a[1]>t.b[0]"),
    ]);
}

#[test]
fn a_shift_is_named_with_the_moves_that_end_it() {
    let followers = "!t.a[0] name=a>b, -t.a[1] name=b, !u.a[0], -u.a[1], -v.a[1]";
    assert_finds([
        (
            edit("!t.a[1] name=b>c, !t.a[2] name=c>d, -t.a[3] name=d", ""),
            "shifted t.a[1]>t.a[4] t.a[2]>t.a[1] t.a[3]>t.a[2]",
        ),
        (edit("!db.a[0] name=a>n, !db.a[1] name=b>a, +db.a[2] name=b", ""), "shifted! db.a[1]>db.a[2] db.a[0]>db.a[1]"),
        (edit("~t.a[0] name=a>b, -t.a[1] name=b", ""), "shifted t.a[0]>t.a[2] t.a[1]>t.a[0]"),
        (
            case("!t.a[0] name=a>b, !t.a[1] name=b>a", "t.a[0] t.a[1] t.a[2]", "", ""),
            "shifted t.a[0]>t.a[3] t.a[1]>t.a[0] t.a[3]>t.a[1]",
        ),
        (edit(followers, ""), "shifted t.a[0]>t.a[2] t.a[1]>t.a[0] u.a[0]>u.a[2] u.a[1]>u.a[0]"),
        (
            edit("!module.m[0].t.a[0] name=a>b, !module.m[0].u.a, -module.m[1].t.a[0] name=b, -module.m[1].u.a", ""),
            "shifted module.m[0]>module.m[2] module.m[1]>module.m[0]",
        ),
        (
            edit("!t.a[0] name=a>b, -t.a[1] name=b, -u.a[1], -v.a[1]", "alike:u.a[1]"),
            "shifted t.a[0]>t.a[2] t.a[1]>t.a[0] u.a[0]>u.a[2] u.a[1]>u.a[0]",
        ),
        (edit("!t.a[0] name=a>b, !t.a[1] name=b>c", ""), "shifted t.a[0]>t.a[2] t.a[1]>t.a[0]"),
        (edit("!t.a[0] image=1>2, !t.a[1] image=2>3", ""), ""),
        (edit("-t.a[2] name=c", ""), ""),
        (edit("!t.a[0] image=1>2, !t.a[1] image=1>2, -t.a[2] image=1", ""), ""),
        (edit("!t.a[0] size=1>2, !t.a[1] size=1>2, -t.a[2] size=2", ""), ""),
        (edit("~t.a[0] name=a>b, ~t.a[1] name=b>a", ""), ""),
    ]);
}

/// Makes the moves as `state mv` would, which refuses a destination that is taken.
#[test]
fn whatever_happens_to_a_list_the_moves_leave_each_element_at_its_new_index() {
    let mut random = fastrand::Rng::with_seed(23);
    let mut shifts = 0;
    for _ in 0..300 {
        let [old, new] = [(); 2].map(|()| {
            let mut names: Vec<char> = ('a'..='g').collect();
            random.shuffle(&mut names);
            names.split_off(random.usize(..5))
        });
        let step = |at: usize| match (old.get(at), new.get(at)) {
            (Some(old), Some(new)) => (old != new).then(|| format!("!t.a[{at}] name={old}>{new}")),
            (Some(old), None) => Some(format!("-t.a[{at}] name={old}")),
            (None, new) => new.map(|new| format!("+t.a[{at}] name={new}")),
        };
        let mut state: BTreeMap<String, char> =
            old.iter().enumerate().map(|(at, name)| (format!("t.a[{at}]"), *name)).collect();
        let (changes, held) = (plan(&Vec::from_iter((0..7).filter_map(step)).join(", ")).changes, state.clone());
        for shift in shift::find(&changes, &Vec::from_iter(held.keys().map(String::as_str)), &Default::default()) {
            shifts += 1;
            for Move { from, to } in shift.moves {
                let element = state.remove(&from).unwrap();
                assert_eq!(state.insert(to, element), None, "{old:?} to {new:?}");
            }
        }
        for (at, name) in new.iter().enumerate().filter(|(_, name)| old.contains(name)) {
            assert_eq!(state.get(&format!("t.a[{at}]")), Some(name), "{old:?} to {new:?}");
        }
    }
    assert!(shifts > 200, "{shifts}");
}
