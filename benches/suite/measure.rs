//! Timing, and the table of results.

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

/// Prints a Markdown table row by row.
pub struct Report {
    missed: usize,
}

impl Report {
    pub fn start() -> Self {
        println!("| Case | Baseline | With tfshim | Result | Target |\n|---|---|---|---|---|");
        Self { missed: 0 }
    }

    pub fn row(&mut self, case: &str, baseline: &str, shim: &str, result: &str, target: &str, is_met: bool) {
        self.missed += usize::from(!is_met);
        println!("| {case} | {baseline} | {shim} | {result} | {target}{} |", if is_met { "" } else { " **missed**" });
    }

    /// For a baseline and then a contender, which may take at most `limit` times as long.
    pub fn ratio(&mut self, case: &str, times: &[Duration], limit: f64) {
        let ratio = times[1].as_secs_f64() / times[0].as_secs_f64();
        let (result, target) = (format!("{ratio:.3} times"), format!("at most {limit}"));
        self.row(case, &show(times[0]), &show(times[1]), &result, &target, ratio <= limit);
    }

    pub fn finish(self) -> ExitCode {
        ExitCode::from(u8::from(self.missed > 0))
    }
}

/// Wall time of one successful run, with its stdout discarded.
pub fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).output().expect("the command starts");
    let elapsed = started.elapsed();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    elapsed
}

/// The median of each contender, after one warm-up. They take turns, so drift hits all alike.
pub fn medians(rounds: usize, contenders: &mut [&mut dyn FnMut() -> Duration]) -> Vec<Duration> {
    let mut samples: Vec<Vec<Duration>> = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            let taken = contender();
            if round > 0 {
                samples.push(taken);
            }
        }
    }
    samples.iter_mut().map(|samples| *samples.select_nth_unstable(rounds / 2).1).collect()
}

pub fn show(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds => format!("{:.2} ms", seconds * 1000.0),
    }
}
