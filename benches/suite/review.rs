//! The review of a plan, and the parser that feeds it, in this process.

use std::fmt::Write;
use std::time::{Duration, Instant};

use tfshim::guard::review::{Evidence, Kind, Knowledge, Request, Subject, review};
use tfshim::run::Transcript;
use tfshim::terraform::output::{Event, Format, Parser};

use crate::measure::{Report, medians, show};

pub fn run(report: &mut Report) {
    for (names, are_alike) in [("distinct", false), ("all alike", true)] {
        let [small, large, huge] = [2_000, 20_000, 200_000].map(|changes| events(&plan_text(changes, are_alike)));
        let times =
            medians(15, &mut [&mut || time_review(&small), &mut || time_review(&large), &mut || time_review(&huge)]);
        let case = format!("Review of 20,000 changes, most of them renames, {names}");
        report.row(&case, "", &show(times[1]), "", "under 150 ms", times[1] < Duration::from_millis(150));

        // Over two steps, because the one at which the plan outgrows the processor's caches is steeper.
        let growth = times[2].div_duration_f64(times[0]).sqrt();
        report.row(
            &format!("The same of 2,000 and then 200,000 changes, {names}"),
            &show(times[0]),
            &show(times[2]),
            &format!("{growth:.1} times for each 10 times the changes"),
            "at most 15",
            growth <= 15.0,
        );
    }

    let text = plan_text(20_000, false);
    let mut parse = || {
        let (started, mut parser) = (Instant::now(), Parser::new(Format::Text));
        for chunk in text.as_bytes().chunks(64 * 1024).cycle().take(100_000_000 / (64 * 1024)) {
            std::hint::black_box(parser.feed(chunk));
        }
        started.elapsed()
    };
    let time = medians(5, &mut [&mut parse])[0];
    report.row("Parsing 100 MB of coloured plan", "", &show(time), "", "under 1 s", time < Duration::from_secs(1));
}

/// From the events to the findings, which are checked so that no work can be left out.
fn time_review(events: &[Event]) -> Duration {
    let mut known = Knowledge::default();
    let refreshed = events.iter().filter_map(|event| match event {
        Event::Refreshed { address, .. } => Some(address),
        _ => None,
    });
    known.inventory.see(refreshed, jiff::Timestamp::now(), None);

    let (started, mut transcript) = (Instant::now(), Transcript::default());
    events.iter().for_each(|event| transcript.add(event));
    let Transcript { plan, refreshed, .. } = &transcript;
    let request = &Request::default();
    let subject = Subject { plan, request, refreshed: Some(refreshed), refreshes_all: true, state: None };
    let findings = review(subject, &known, &Evidence::default()).findings;
    let elapsed = started.elapsed();

    let [renamed, vanished] = &findings[..] else { panic!("unexpected findings") };
    assert!(matches!((&renamed.kind, &vanished.kind), (Kind::Renamed { .. }, Kind::Vanished { .. })));
    assert_eq!((vanished.losses.len() * 5, renamed.losses.len() * 5), (plan.changes.len(), plan.changes.len() * 2));
    elapsed
}

/// Of every five changes, one is a vanished resource and four are two renames.
fn plan_text(changes: usize, are_alike: bool) -> String {
    let (mut refresh, mut plan) = (String::new(), String::new());
    for index in 0..changes {
        let (name, key, sign, fate, end) = match index % 5 {
            0 => ("lost", index, '+', "created", ""),
            1 | 3 => ("old", index, '-', "destroyed", " \x1b[90m-> null\x1b[0m\x1b[0m"),
            _ => ("new", index - 1, '+', "created", ""),
        };
        let address = format!("module.app.aws_instance.{name}[\"server-{key}\"]");
        if name != "new" {
            let _ = writeln!(refresh, "\x1b[0m\x1b[1m{address}: Refreshing state... [id=i-{key:017}]\x1b[0m");
        }
        let _ = writeln!(
            plan,
            "\n\x1b[1m  # {address}\x1b[0m will be {fate}\n  {sign} resource \"aws_instance\" \"{name}\" {{"
        );
        for attribute in 0..15 {
            let value = if attribute == 7 && !are_alike { key } else { attribute };
            let _ =
                writeln!(plan, "      \x1b[32m{sign}\x1b[0m\x1b[0m attribute_{attribute:<12} = \"value-{value}\"{end}");
        }
        plan.push_str("    }\n");
    }
    format!("{refresh}{plan}\nPlan: {} to add, 0 to change, {} to destroy.\n", changes / 5 * 3, changes / 5 * 2)
}

fn events(text: &str) -> Vec<Event> {
    let mut parser = Parser::new(Format::Text);
    let events: Vec<Event> = parser.feed(text.as_bytes()).into_iter().map(|(_, event)| event).collect();
    [events, parser.finish()].concat()
}
