//! Shows someone at a terminal what they are waiting for while providers are downloaded.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::project::{Project, TEMPORARY};
use super::store::Slot;
use crate::run::Notice;
use crate::{fs, ui};

const MEASURE_EVERY: Duration = Duration::from_millis(200);

/// Runs `work`, which is expected to fetch the `missing` slots.
pub fn showing<'a, T>(project: &Project, missing: impl Iterator<Item = &'a Slot>, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let mut labels: Vec<String> = missing.map(Slot::label).collect();
    labels.dedup();
    // A plain line, which also suits a terminal that is a program keeping a log.
    if !labels.is_empty() {
        (project.say_now)(Notice::note(format!("fetching {}", labels.join(", "))));
    }
    let line = ui::Progress::start(&project.ctx.env);
    if !line.is_watched() {
        return work();
    }
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut sizes = BTreeMap::new();
            while ended.recv_timeout(MEASURE_EVERY) == Err(RecvTimeoutError::Timeout) {
                line.set(&format!("providers: {} downloaded", ui::size(downloaded(project, &mut sizes))));
            }
        });
        let value = work();
        drop(working);
        value
    })
}

/// Terraform does not report its progress, so the files that it is writing are measured. It deletes each once
/// it is unpacked, and `sizes` remembers those.
fn downloaded(project: &Project, sizes: &mut BTreeMap<PathBuf, u64>) -> u64 {
    for file in fs::list(project.space.path()).iter().flat_map(|call| fs::list(&call.join(TEMPORARY))) {
        let size = fs::disk_use(&file);
        sizes.entry(file).and_modify(|known| *known = size.max(*known)).or_insert(size);
    }
    sizes.values().sum()
}
