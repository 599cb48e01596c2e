//! Looking into a sandbox's ledger, and filling its data directory as a released tfshim did.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tfshim::ledger::{Ledger, Milestone, OpenRun};

use super::backends::Http;
use super::parts::TF_1_15;
use super::{Run, Sandbox};

/// Each was written by a released binary; see `tests/record-store.py`.
pub const RELEASED_STORES: [&str; 2] = ["format-1", "format-2"];

pub fn released_store(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores").join(name)
}

impl Sandbox {
    pub fn ledger(&self) -> Ledger {
        Ledger::in_dir(self.data().join("ledger/v1"))
    }

    pub fn ledger_database(&self) -> rusqlite::Connection {
        assert!(self.ledger().path().exists());
        rusqlite::Connection::open(self.ledger().path()).unwrap()
    }

    pub fn forget_all_runs(&self) {
        std::fs::remove_dir_all(self.data().join("ledger")).unwrap();
    }

    /// The runs that are under way or died.
    pub fn open_runs(&self) -> Vec<OpenRun> {
        self.ledger().open_runs()
    }

    /// Changes what is on record of the oldest open run.
    pub fn edit_open_run(&self, edit: impl FnOnce(&mut Value)) {
        let run = self.open_runs().remove(0).run;
        let mut record = serde_json::to_value(&run).unwrap();
        edit(&mut record);
        self.ledger_database()
            .execute("UPDATE runs SET detail = ? WHERE seq = ?", (record.to_string(), run.seq))
            .unwrap();
        let lease = self.data().join(format!("ledger/v1/live/{}-{}", run.state_id, run.id));
        let last_seen = lease.metadata().unwrap().modified().unwrap();
        std::fs::write(&lease, record.to_string()).unwrap();
        std::fs::File::open(lease).unwrap().set_modified(last_seen).unwrap();
    }

    /// The variable files that each state was last applied with.
    pub fn applied_var_files(&self) -> Vec<Vec<String>> {
        let last = self.ledger().journals().into_iter().filter_map(|it| it.last(&Milestone::AppliedVarFiles));
        last.map(|run| run.given_var_files).collect()
    }

    /// A project on a remote state, whose last apply was killed, with all that the release stored about it.
    /// The history of a local state elsewhere is there too.
    pub fn with_released_store(name: &str) -> (Self, Http) {
        let (mut sandbox, store) = (Self::new(TF_1_15), released_store(name));
        let http = Http::start(&sandbox);
        http.held().state = std::fs::read(store.join("said/state.json")).unwrap();
        // The project's backend is at http://state.test/, and this is the way there.
        for variable in ["HTTP_PROXY", "http_proxy"] {
            sandbox.set(variable, http.server.url());
        }
        std::fs::create_dir_all(sandbox.data()).unwrap();
        for (from, to) in [("project/.", sandbox.project.clone()), ("data/.", sandbox.data())] {
            sandbox.command("cp").arg("-R").arg(store.join(from)).arg(to).run().ok();
        }
        sandbox.command("chmod").args(["-R", "go="]).arg(sandbox.data()).run().ok();
        // Trust is filed under the project's path.
        let trust = tfshim::fs::list(&sandbox.data().join("trust/v1")).remove(0);
        let name = tfshim::fs::sha256_hex(sandbox.project.join(".tfshim.toml").to_str().unwrap().as_bytes());
        std::fs::rename(&trust, trust.with_file_name(format!("{name}.json"))).unwrap();
        sandbox.bare("init").run().ok();
        (sandbox, http)
    }
}
