//! What is at stake, why, and what follows from the two.

use super::*;

#[test]
fn data_is_always_named_unless_that_very_address_was_asked_for() {
    assert_finds([
        (edit("!db.a", ""), "data! db.a"),
        (edit("-db.a", "gone:db.a own:db.a"), "data db.a"),
        (edit("^db.a", ""), "data! db.a"),
        (edit("&db.a", ""), "data! db.a"),
        (edit("%db.a", ""), "data! db.a"),
        (edit("!db.a", "saved"), "data db.a"),
        (edit("*db.a", "replace:db.a"), ""),
        (edit("%db.a", "replace:db.a"), ""),
        (edit("*t.a, !db.a", "replace:t.a"), "data! db.a"),
        (edit("!db.a", "target:db.a"), ""),
        (edit("!db.a", "target:db.a unattended"), "data! db.a"),
        (edit("-db.a[0], -db.a[1]", "destroy target:db.a unattended"), ""),
        (edit("-t.network, -db.a", "destroy target:t.network"), "data db.a"),
        (edit("-module.m.db.a", "destroy target:module.m"), "data module.m.db.a"),
        (edit("-t.a, -db.a", "destroy"), "data db.a"),
        (edit("-t.a, -t.b, -t.c", "destroy"), ""),
        (edit("-t.a force_destroy=0, -aws_iam_user.a force_destroy=0", ""), "data t.a"),
        (Case { state: state("ours", "t.telltale"), ..edit("!t.telltale", "") }, "data! t.telltale"),
        (
            edit("-aws_cloudwatch_log_group.a, !aws_db_instance.z", ""),
            "data! aws_db_instance.z aws_cloudwatch_log_group.a",
        ),
        (edit("-t.a n=1, +t.b n=1, !db.a", ""), "data! db.a; renamed t.a>t.b"),
        (edit("!db.a", "unsaved:db.a"), "data! db.a; unsaved db.a"),
    ]);
}

#[test]
fn the_project_s_own_rules_hold() {
    assert_finds([
        (edit("-t.a, -t.b", "protect:t.a"), "protected! t.a"),
        (edit("*t.a", "protect:t.a replace:t.a"), "protected! t.a"),
        (edit("&t.a", "protect:t.a saved"), "protected! t.a"),
        (edit("-aws_route.a, -db.z", "protect:prod:* destroy"), "protected! db.z aws_route.a"),
        (edit("-t.a", "protect:staging:*"), ""),
        (edit("-module.m[0].t.a[1]", "prevent:module.m.t.a gone:module.m"), "protected! module.m[0].t.a[1]"),
        (edit("!t.a, -t.b[1]", "prevent:t.a prevent:t.b"), ""),
        (edit("!t.a", "data:t.a"), "data! t.a"),
        (edit("!db.a, -t.a", "ignore:db.* ignore:t.a protect:*"), ""),
        (edit("-t.a n=1, +t.b n=1", "ignore:t.a"), ""),
        (case("+t.a, +t.b", "t.a", "t.a t.b", "ignore:t.*"), ""),
    ]);
}

#[test]
fn a_checkout_that_is_behind_is_told_so_and_offered_no_reverse_move_or_import() {
    assert_finds([
        (edit("-db.a, -t.a", "behind:db.a behind:t.a"), "stale_checkout! db.a t.a"),
        (edit("-t.a, -t.mine", "unfetched:t.a own:t.mine"), "stale_checkout t.a"),
        (edit("!db.a", "behind:db.a"), "stale_checkout! db.a"),
        (case("-t.new n=1, +t.old n=1", "t.new t.z", "t.old t.z", "unfetched:t.new"), "stale_checkout t.new t.old"),
        (case("-t.new n=1, +t.old n=1", "t.new t.z", "", "behind:t.new"), "stale_checkout t.new"),
        (case("-t.mine n=1, +t.old n=1", "t.mine", "t.old", "own:t.mine unfetched:t.old"), "renamed t.mine>t.old"),
        (case("+t.a", "t.z", "t.a t.z", "behind:t.a"), "stale_checkout t.a"),
        (case("+t.a[2]", "t.z", "t.a[2] t.z", "own:t.a[2]"), ""),
        (
            case("!t.a[0] name=b>a, +t.a[1] name=b", "t.a[0]", "t.a[0] t.a[1]", "unfetched:t.a[1]"),
            "stale_checkout t.a[0] t.a[1]",
        ),
    ]);
}

#[test]
fn a_wrong_target_is_one_finding_with_all_that_it_loses() {
    let (seven, abcd) = ("-t.a, -t.b, -t.c, -t.d, -t.e, -t.f, -db.a", "t.a t.b t.c t.d");
    let all_own = "own:t.a own:t.b own:t.c own:t.d own:t.e own:t.f own:db.a";
    let all_shallow = all_own.replace("own", "shallow");
    let renamed_in_json = "-module.a.t.a, -module.a.t.b, -module.a.t.c, +module.b.t.a, +module.b.t.b, +module.b.t.c";
    let other = || state("other", "db.z");
    assert_finds([
        (
            case("-t.a n=1, +t.b n=1, !t.c, *t.d", abcd, "", "vars new:terraform"),
            "wrong_var_files t.a t.c; vanished t.b",
        ),
        (edit("-t.a n=1, +t.new n=1, !db.a", "vars"), "wrong_var_files! db.a t.a"),
        (case("+t.a, +t.b, +t.c", abcd, abcd, "vars"), "wrong_var_files t.a t.b t.c"),
        (edit("-db.a", "vars destroy"), "wrong_var_files! db.a"),
        (edit("+t.a", "vars"), "wrong_var_files"),
        (edit("!t.a, -db.a", "no-vars gone:db.a"), "data db.a; wrong_var_files t.a"),
        (edit("+t.a, ~t.b, &t.c, *t.d, -t.e", "no-vars gone:t.e"), ""),
        (edit("-t.a", "no-vars destroy"), ""),
        (edit("!db.a", "copied"), "wrong_state! db.a"),
        (Case { state: other(), ..case("+t.a, -db.z", "db.z", abcd, "") }, "lost_state! OtherLineage 4 db.z t.a"),
        (Case { state: other(), ..case("-db.z", "db.z", abcd, "destroy") }, "lost_state! OtherLineage 4 db.z"),
        (edit(seven, ""), "wrong_state! 7 of 8"),
        (edit(seven, all_own), "data db.a"),
        (edit(seven, &all_shallow), "data db.a"),
        (case("-t.a, -t.b, -t.c, +u.a", "t.a t.b t.c", "", &all_shallow), "wrong_state 3 of 3"),
        (edit(seven, "target:module.m"), "data db.a"),
        (edit("-t.a, -t.b, -t.c, -t.d", ""), ""),
        (case("-t.a, -t.b, -t.c", "t.a t.b t.c", "", all_own), "wrong_state 3 of 3"),
        (case("-t.a, -t.b, -t.c, +u.a", "t.a t.b t.c", "", all_own), ""),
        (
            case(
                "-t.a n=1, -t.b n=2, -t.c n=3, +t.d n=1, +t.e n=2, +t.f n=3",
                "t.a t.b t.c",
                "",
                "unfetched:t.a unfetched:t.b unfetched:t.c",
            ),
            "stale_checkout t.a t.b t.c",
        ),
        (case("-t.a, -t.b", "t.a t.b", "", ""), ""),
        (case(renamed_in_json, "module.a.t.a module.a.t.b module.a.t.c", "", ""), ""),
        (case("-t.a", abcd, "", "destroy"), "vanished 3 of 4"),
        (case("-t.a, -t.b, -t.c", abcd, "", "destroy"), ""),
    ]);
}

#[test]
fn only_a_resource_s_own_provider_or_module_or_terraform_is_blamed() {
    assert_finds([
        (edit("!t.a, *t.b, ^t.c, &t.d, -t.e", "new:terraform"), "upgrade t.a by terraform"),
        (edit("!aws_x.a, !random_x.a", "new:random new:null"), "upgrade random_x.a by random"),
        (edit("!aws_x.a", "new:random new:awscc"), ""),
        (edit("!google_x.a", "new:google-beta"), "upgrade google_x.a by google-beta"),
        (
            edit("!module.m[0].module.n.t.a, !module.mm.t.a", "new:module.m"),
            "upgrade module.m[0].module.n.t.a by module.m",
        ),
        (edit("-module.m.t.a", "new:module.m"), ""),
        (edit("-module.m.db.a", "new:module.m"), "upgrade! module.m.db.a by module.m"),
        (edit("-db.a", "new:terraform"), "data db.a"),
    ]);
}

#[test]
fn what_is_gone_or_has_left_the_state_gives_one_finding() {
    let (abc, abcd) = ("+t.a, +t.b, +t.c", "t.a t.b t.c t.d");
    assert_finds([
        (case("+t.a", "t.a t.b", "t.a t.b", ""), "vanished t.a"),
        (case("+db.a", "db.a t.b", "", "protect:*"), "vanished db.a"),
        (case(abc, abcd, abcd, ""), "vanished 3 of 4"),
        (case(abc, "t.a t.b t.c t.d t.e t.f", "", ""), "vanished t.a t.b t.c"),
        (case(abc, "t.a t.b t.c", "t.a t.b t.c t.d t.e t.f", "target:t"), "vanished t.a t.b t.c"),
        (Case { state: state("ours", "t.a"), ..case("+t.a", "", "t.a", "concise") }, "vanished t.a"),
        (case("+t.a, +t.new", "t.b", "t.a t.b", ""), "missing t.a"),
        (case("+t.a", "", "t.a t.b", "target:t.a"), "missing t.a"),
        (case(abc, "", abcd, ""), "lost_state GoneOrEmpty 4"),
        (Case { state: Some(Content::Absent), ..case(abc, "", abcd, "") }, "lost_state Gone 4"),
        (Case { state: state("new", ""), ..case(abc, "", abcd, "concise") }, "lost_state Empty 4"),
        (Case { state: state("ours", ""), ..case(abc, "", abcd, "") }, "lost_state Emptied 4"),
        (case("+t.a", "", "t.a", "unsaved:t.a"), "unsaved t.a"),
        (case("+t.a, +t.b", "t.a t.b", "", "unsaved:t.a"), "unsaved t.a; vanished t.b"),
        (case("-t.b n=1, +t.a n=1", "t.b", "t.a", ""), "renamed t.b>t.a"),
    ]);
    let is_warning = |state| Case { state, ..case(abc, "", abcd, "") }.review().findings[0].is_warning();
    assert_eq!([state("new", ""), state("ours", ""), None].map(is_warning), [true, false, false]);
}

#[test]
fn ordinary_plans_give_none() {
    let table = [
        case("+t.a, +t.b, +db.c", "", "", ""),
        Case { state: Some(Content::Absent), ..case("+t.new", "", "t.of_another_project", "") },
        case("+t.b", "t.a", "t.a", ""),
        case("+t.b", "", "t.a", "target:t.b"),
        case("-t.a, !t.b, ~db.a", "t.a t.b db.a", "t.a t.b db.a", ""),
        Case { state: Some(Content::Absent), ..case("", "", "t.a", "destroy new:terraform") },
        case("+t.a", "t.a", "t.a", "replace:t.a"),
        Case { state: state("ours", "t.tainted"), ..case("+t.tainted", "t.tainted", "t.tainted", "") },
        case("+time_rotating.a", "time_rotating.a", "time_rotating.a", ""),
        case("+local_file.a", "local_file.a", "", "unwritten:local_file.a"),
        case("+t.a", "t.b", "t.a", "moved:t.a"),
        Case { state: state("ours", "t.a"), ..case("+t.a", "", "t.a", "moved:t.a concise") },
        case("+t.a", "", "t.a", "may-go"),
        Case { state: state("", "t.a"), ..case("", "t.a", "t.a", "") },
        // Another run wrote the state while this one waited for the lock.
        Case { state: state("ours", "t.a t.b"), ..case("+t.a", "t.b", "", "") },
    ];
    assert_finds(table.map(|case| (case, "")));
}
