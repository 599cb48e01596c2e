//! Decides how far the clock is believed. One run with a wrong date must neither age a whole history nor
//! misdate the snapshots that follow it.

use jiff::{SignedDuration, Timestamp};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const TICK: SignedDuration = SignedDuration::from_millis(1);

/// A longer step, forward or back, may be a wrong clock.
const LONGEST_PLAIN_STEP: SignedDuration = SignedDuration::from_hours(30 * 24);

/// 2026-01-01. tfshim did not exist before, so a clock that says less is the one that is wrong.
const EARLIEST: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// The time from which ages are counted, given when the snapshots were taken.
///
/// A long gap between snapshots may be a clock that has jumped ahead. So ages are counted from before the gap,
/// until some snapshot after it is a day old.
pub fn present(taken: impl Iterator<Item = Timestamp>, now: Timestamp) -> Timestamp {
    match taken.filter(|time| now.duration_since(*time) >= DAY).max() {
        Some(confirmed) if now.duration_since(confirmed) > LONGEST_PLAIN_STEP => confirmed,
        _ => now,
    }
}

/// Whether this time was read from a clock that was far ahead.
pub fn is_misdated(time: Timestamp, now: Timestamp) -> bool {
    now >= EARLIEST && time.duration_since(now) > LONGEST_PLAIN_STEP
}

/// Whether the time lies in the last so many days.
pub fn is_within(time: Timestamp, days: u64, now: Timestamp) -> bool {
    u64::try_from(now.duration_since(time).as_secs()).is_ok_and(|seconds| seconds / 86_400 < days)
}

/// New times for misdated snapshots, given the times that they have. They keep their order, and lie between `before`,
/// the last rightly dated snapshot, and `now`. Each is as late as possible, so that none expires early.
pub fn corrected(said: &[Timestamp], before: Option<Timestamp>, now: Timestamp) -> Vec<Timestamp> {
    let mut times = said.to_vec();
    let mut next = now;
    for time in times.iter_mut().rev() {
        next = next.checked_sub(TICK).unwrap_or(next).min(*time);
        *time = next;
    }
    let mut previous = before;
    for time in &mut times {
        *time = after(previous, *time);
        previous = Some(*time);
    }
    times
}

/// IDs give the order, so they go forward even when the clock does not.
pub fn after(previous: Option<Timestamp>, time: Timestamp) -> Timestamp {
    previous.and_then(|previous| previous.checked_add(TICK).ok()).map_or(time, |earliest| earliest.max(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        EARLIEST + SignedDuration::from_hours(24 * number)
    }

    #[test]
    fn only_a_date_far_ahead_of_a_plausible_clock_is_misdated() {
        for (time, now, expected) in [(3650, 10, true), (375, 10, true), (11, 10, false), (10, -3650, false)] {
            assert_eq!(is_misdated(day(time), day(now)), expected, "{time} on day {now}");
        }
    }

    #[test]
    fn corrected_times_keep_their_order_and_lie_between_their_neighbours() {
        let now = day(10);
        for (said, before, expected) in [
            (vec![day(3650), day(3650)], Some(day(1)), vec![now - TICK - TICK, now - TICK]),
            (vec![day(3650), day(4), day(5)], None, vec![day(4) - TICK, day(4), day(5)]),
            (vec![day(3650), day(3650)], Some(day(11)), vec![day(11) + TICK, day(11) + TICK + TICK]),
        ] {
            assert_eq!(corrected(&said, before, now), expected);
        }
    }
}
