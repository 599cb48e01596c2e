use super::*;

const ME: &str = "me@laptop";

fn second(number: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + number).unwrap()
}

/// An apply that lived from second 0 to second 20.
fn apply(liveness: Liveness) -> OpenRun {
    let run = Run {
        started: second(0),
        command: "apply".into(),
        who: ME.into(),
        version: Some("1.15.5".into()),
        takes_lock: true,
        locks_at_once: true,
        ..Run::default()
    };
    OpenRun { run, last_seen: second(20), liveness }
}

/// A lock from second 10 that a dead apply accounts for.
fn stranded() -> Evidence {
    let holder = LockInfo {
        id: Some("id".into()),
        who: Some(ME.into()),
        operation: Some("OperationTypeApply".into()),
        version: Some("1.15.5".into()),
        created: Some(second(10)),
    };
    Evidence {
        error: LockError { holder, is_bare_lease: false },
        own_names: [ME.to_owned()].into(),
        open_runs: vec![apply(Liveness::Gone)],
        runs: Vec::new(),
        unrecorded_pid: None,
        ends_with_its_session: false,
        break_stale: "BREAK".into(),
        break_by_id: "BREAK BY ID".into(),
    }
}

#[test]
fn a_lock_is_stale_only_if_a_dead_run_accounts_for_it_and_nothing_alive_could() {
    use LockState::{Held, Stale};
    const LIVE: Liveness = Liveness::Running { pid: Some(7) };
    type Case = (fn(&mut Evidence), LockState, Option<u32>, &'static str);
    let cases: [Case; 19] = [
        (|_| {}, Stale, None, "its processes are gone"),
        (|it| it.open_runs[0].liveness = Liveness::Rebooted, Stale, None, "has restarted"),
        (|it| it.open_runs[0].run.exit_code = Some(137), Stale, None, "exit 137"),
        (|it| it.open_runs[0].liveness = Liveness::GoneElsewhere, Held, None, "another machine's"),
        (|it| it.open_runs[0].run.locks_at_once = false, Held, None, "was waiting"),
        (|it| it.open_runs.push(apply(Liveness::GoneElsewhere)), Held, None, "another machine's"),
        (|it| it.open_runs.push(apply(LIVE)), Held, Some(7), "it is a live run"),
        (|it| it.open_runs.push(apply(Liveness::Running { pid: None })), Held, None, "it is a live run"),
        (|it| it.unrecorded_pid = Some(8), Held, Some(8), "it may be a live run"),
        (|it| it.error.holder.who = Some("you@desk".into()), Held, None, "someone else's"),
        (|it| it.error.holder.who = None, Held, None, "the holder is unknown"),
        (|it| it.error.holder.version = Some("1.15.4".into()), Held, None, "no run on record"),
        (|it| it.error.holder.operation = Some("OperationTypePlan".into()), Held, None, "no run on record"),
        (|it| it.error.holder.created = Some(second(-1)), Held, None, "no run on record"),
        (|it| it.error.holder.created = Some(second(21)), Held, None, "no run on record"),
        (
            |it| it.error = LockError { holder: LockInfo::default(), is_bare_lease: true },
            Held,
            None,
            "Azure has a lease",
        ),
        (|it| it.ends_with_its_session = true, Held, None, "live database session"),
        (
            |it| {
                it.open_runs.push(apply(LIVE));
                it.open_runs[1].run.started = second(30);
            },
            Stale,
            None,
            "its processes are gone",
        ),
        (
            |it| it.runs.push(Run { finished: Some(second(20)), ..it.open_runs.remove(0).run }),
            Held,
            None,
            "its unlock failed",
        ),
    ];
    for (row, (change, verdict, pid, reason)) in cases.into_iter().enumerate() {
        let mut evidence = stranded();
        change(&mut evidence);
        let finding = judge(&evidence);
        assert_eq!((finding.state, finding.holder.unwrap().pid), (verdict, pid), "row {row}");
        assert!(finding.evidence.join("\n").contains(reason), "row {row}: {:?}", finding.evidence);
        assert_eq!(finding.fix.unwrap().ends_with("BREAK"), verdict == Stale, "row {row}");
    }
}

#[test]
fn a_live_run_here_is_not_blamed_for_someone_else_s_lock() {
    let mut evidence = stranded();
    evidence.open_runs = vec![apply(Liveness::Running { pid: Some(7) })];
    evidence.error.holder.who = Some("you@desk".into());
    assert_eq!(judge(&evidence).holder.unwrap().pid, None);
}
