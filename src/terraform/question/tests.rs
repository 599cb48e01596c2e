//! The texts are those of the real binaries, shortened. `tests/it/state/unattended` compares whole outputs.

use super::*;

struct Style {
    imitation: Imitation,
    plan: &'static str,
    warning: &'static str,
    check_warning: &'static str,
    question: &'static str,
    steps: &'static str,
    closing: &'static str,
}

const COLOR: Style = Style {
    imitation: Imitation::AutoApprove,
    plan: "\nTerraform will perform the following actions:\n\n\x1b[1m  # t.a\x1b[0m will be created\n\n\x1b[1mPlan:\x1b[0m 1 to add.\n\x1b[0m",
    warning: "\x1b[33m╷\x1b[0m\x1b[0m\n\x1b[33m│\x1b[0m \x1b[0m\x1b[1m\x1b[33mWarning: \x1b[0m\x1b[0m\x1b[1mOld\x1b[0m\n\x1b[33m╵\x1b[0m\x1b[0m\n",
    check_warning: "\x1b[33m╷\x1b[0m\x1b[0m\n\x1b[33m│\x1b[0m \x1b[0m\x1b[1m\x1b[33mWarning: \x1b[0m\x1b[0m\x1b[1mCheck block assertion failed\x1b[0m\n\x1b[33m╵\x1b[0m\x1b[0m\n",
    question: "\x1b[0m\x1b[1m\nDo you want to perform these actions?\x1b[0m\n  Only 'yes' will be accepted to approve.\n\n  \x1b[1mEnter a value:\x1b[0m \x1b[0m",
    steps: "\x1b[0m\x1b[1mt.a: Creating...\x1b[0m\x1b[0m\n",
    closing: "\x1b[0m\x1b[1m\x1b[32m\nApply complete!\n\x1b[0m",
};

const PLAIN: Style = Style {
    imitation: Imitation::AutoApprove,
    plan: "\n  # t.a will be destroyed\n\nPlan: 1 to destroy.\n\nChanges to Outputs:\n  - o = 1 -> null\n",
    warning: "\nWarning: Old\n\nUse the new one.\n",
    check_warning: "\nWarning: Check block assertion known after apply\n\nLater.\n",
    question: "\nDo you really want to destroy all resources in workspace \"a\"?\n  There is no undo.\n\n  Enter a value: ",
    steps: "t.a: Destroying...\n",
    closing: "\nDestroy complete!\n",
};

const OLD: Style = Style {
    imitation: Imitation::AutoApproveWithoutPlan,
    plan: "\nAn execution plan has been generated and is shown below.\n\n\x1b[0m\x1b[1mPlan:\x1b[0m 1 to add.\x1b[0m\n\n",
    warning: "\x1b[33m\n\x1b[1m\x1b[33mWarning: \x1b[0m\x1b[0m\x1b[1mOld\x1b[0m\n\n\x1b[0mUse the new one.\n\x1b[0m\x1b[0m\n",
    check_warning: "",
    question: "\x1b[0m\x1b[1mDo you want to perform these actions?\x1b[0m\n\n  \x1b[1mEnter a value:\x1b[0m \x1b[0m",
    ..COLOR
};

const REFRESH: &str = "t.b: Refreshing state...\n";

/// What is shown when the text comes in chunks of this size, and the questions that were found.
fn filter(imitation: Imitation, text: &str, size: usize, hides: bool) -> (String, Vec<Question>) {
    let (mut curtain, mut shown, mut questions) = (Curtain::new(imitation), Vec::new(), Vec::new());
    for mut chunk in text.as_bytes().chunks(size) {
        while let Some(question) = curtain.take(&mut chunk, &mut shown) {
            questions.push(question);
            match question {
                Question::Approval if hides => shown.extend(curtain.hide(false)),
                Question::Approval => {
                    let Revealed { above, question } = curtain.reveal();
                    shown.extend(above.into_iter().chain(question));
                }
                Question::Value => {}
            }
        }
    }
    shown.extend(curtain.finish());
    (String::from_utf8(shown).unwrap(), questions)
}

#[test]
fn what_is_left_is_what_auto_approve_prints_however_it_is_cut() {
    for Style { imitation, plan, warning, check_warning, question, steps, closing } in [COLOR, PLAIN, OLD] {
        let bare_plan = if imitation == Imitation::AutoApprove { plan } else { "" };
        for (warning, check_warning) in [("", ""), (warning, ""), (warning, check_warning), ("", check_warning)] {
            for (steps, closing) in [(steps, closing), ("", closing), (steps, "")] {
                let asked = format!("{REFRESH}{plan}{check_warning}{warning}{question}\n{steps}{closing}");
                let bare = format!("{REFRESH}{bare_plan}{steps}{warning}{closing}");
                for size in (1..40).chain([4096]) {
                    assert_eq!(
                        filter(imitation, &asked, size, true),
                        (bare.clone(), vec![Question::Approval]),
                        "{size}"
                    );
                    assert_eq!(filter(imitation, &asked, size, false).0, asked);
                    assert_eq!(filter(Imitation::None, &asked, size, false), (asked.clone(), vec![Question::Approval]));
                }
            }
        }
    }
}

#[test]
fn a_run_that_never_asks_loses_nothing() {
    for Style { imitation, plan, warning, .. } in [COLOR, PLAIN, OLD] {
        let text = format!("{REFRESH}{warning}{plan}{warning}\nDo you");
        assert_eq!(filter(imitation, &text, 7, true), (text, vec![]));
    }
}

#[test]
fn other_prompts_show_at_once() {
    for (text, found) in [
        ("\x1b[0m\x1b[1mvar.name\x1b[0m\n  Its name.\n\n  \x1b[1mEnter a value:\x1b[0m \x1b[0m", Some(Question::Value)),
        ("provider.aws.region\n  Enter a value: ", Some(Question::Value)),
        ("\nMFA code: ", None),
        ("\nWarning: your session has expired\nDo you want to sign in? ", None),
        ("var.w\n2026/01/01 00:00:00 [DEBUG] a\n  Enter a value: ", Some(Question::Value)),
        ("var.w\n  Enter a value: 2026/01/01 00:00:00 [DEBUG] a\n", Some(Question::Value)),
        ("var.w\n  Only 'yes' will be accepted.\n\n  Enter a value: ", Some(Question::Value)),
        ("Something new\n  Enter a value: ", Some(Question::Value)),
        ("Shall this be applied?\n  Only 'yes' will be accepted.\n\n  Enter a value: ", Some(Question::Approval)),
    ] {
        let (mut curtain, mut shown, mut bytes) = (Curtain::new(Imitation::AutoApprove), Vec::new(), text.as_bytes());
        assert_eq!(curtain.take(&mut bytes, &mut shown), found, "{text:?}");
        assert_eq!((shown.as_slice(), bytes), (text.as_bytes(), &[][..]));
        assert_eq!(curtain.take(&mut &b"\x1b[0m"[..], &mut shown), None);
    }
}

#[test]
fn a_line_of_the_log_in_or_after_the_question_is_kept() {
    let log = "2026-01-01T00:00:00.000Z [DEBUG] provider: plugin exited\n";
    let asked = format!("{}{}{log}\n{}", PLAIN.plan, PLAIN.question, PLAIN.steps);
    for asked in [asked.replace(log, "").replace("  There is", &format!("{log}  There is")), asked] {
        let (shown, questions) = filter(Imitation::AutoApprove, &asked, 4096, true);
        assert_eq!((shown, questions), (format!("{}{log}{}", PLAIN.plan, PLAIN.steps), vec![Question::Approval]));
    }
}

#[test]
fn the_same_warning_from_the_plan_and_the_apply_is_shown_once() {
    let Style { plan, question, steps, closing, warning: general, .. } = PLAIN;
    let old = |count: &str| format!("\nWarning: Deprecated\n\n  on main.tf line 4:\n\nUse another.\n{count}");
    let [one, three] =
        ["one more similar warning", "3 more similar warnings"].map(|it| format!("\n(and {it} elsewhere)\n"));
    for (each, both) in [("", &one), (&one, &three)] {
        for closing in [closing, "\nError: No\n", "Releasing state lock.\n", ""] {
            let asked = format!("{plan}{}{question}\n{steps}{general}{}{closing}", old(each), old(each));
            for size in (1..40).chain([4096]) {
                let shown = filter(Imitation::AutoApprove, &asked, size, true).0;
                assert_eq!(shown, format!("{plan}{steps}{general}{}{closing}", old(both)), "{size}");
            }
        }
    }
}

#[test]
fn another_program_s_warning_holds_back_no_step_and_no_prompt() {
    let Style { plan, warning, question, steps, .. } = PLAIN;
    for next in [steps, "MFA code: "] {
        let (mut curtain, mut shown) = (Curtain::new(Imitation::AutoApprove), Vec::new());
        curtain.take(&mut format!("{plan}{warning}{question}").as_bytes(), &mut shown);
        curtain.hide(false);
        let rest = format!("\nWarning: your session has expired\n{next}");
        curtain.take(&mut format!("\n{rest}").as_bytes(), &mut shown);
        assert!(shown.ends_with(rest.as_bytes()), "{next}");
    }
}
