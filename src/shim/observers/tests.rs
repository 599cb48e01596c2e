//! Replays what the real binaries printed through all the observers and into a ledger, with no process.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::*;
use crate::context::Context;
use crate::driver::{Binary, Handoff};
use crate::env::Env;
use crate::ledger::{Journal, Milestone, Run};
use crate::project::StateRef;
use crate::run::Backup;
use crate::terraform::output::{Format, Parser};
use crate::terraform::{Call, Flavor, Version};

/// A project whose state is never read, so that all that is known comes from the output.
struct Machine {
    ctx: Context,
    state: StateRef,
    recordings: PathBuf,
    _dir: tempfile::TempDir,
}

impl Machine {
    /// One for each recorded binary.
    fn all() -> Vec<Self> {
        let tools = fs::list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/output"));
        assert!(tools.len() >= 7);
        tools.into_iter().map(Self::new).collect()
    }

    fn new(recordings: PathBuf) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let variables = [("HOME", dir.path().to_str().unwrap()), ("TFSHIM_BACKUPS_ENABLED", "false")];
        let ctx = Context::load(Env::new(dir.path(), &variables), None);
        let record = r#"{"backend": {"type": "gcs", "config": {"bucket": "b"}}}"#;
        fs::write_private(&dir.path().join(".terraform/terraform.tfstate"), record.as_bytes()).unwrap();
        let state = StateRef::new(&ctx, crate::project::Backend::recorded(&ctx).unwrap().as_ref(), "default");
        Self { ctx, state, recordings, _dir: dir }
    }

    fn journal(&self) -> Journal {
        self.state.journal(&self.ctx)
    }

    /// Returns the run as the ledger has it, and what was said while it ran.
    fn replay(&self, recording: &str, line: &str, status: ExitStatus) -> (Run, String) {
        let (ctx, (tool, version)) = (&self.ctx, fs::file_name(&self.recordings).split_once('-').unwrap());
        let flavor = if tool == "tofu" { Flavor::Tofu } else { Flavor::Terraform };
        let call = Call::parse_for(flavor, line.split(' ').map(Into::into).collect(), &ctx.env);
        let version = Version::parse(version).unwrap();
        let binary = Binary::installed(flavor, "/never/run".into(), version, &Handoff::inherited(ctx));
        let facts = Facts {
            ctx,
            call: &call,
            binary: &binary,
            id: Run::new_id(),
            state: self.state.clone(),
            before: Backup::NotRead,
            others: Vec::new(),
            saved_plan: None,
            given_var_files: Vec::new(),
            provider_versions: Default::default(),
            is_shared: false,
        };
        let observers = Observers::checking(Some(&facts)).unwrap();
        let (mut parser, exit) = (Parser::new(Format::Text), Exit { status, interrupts: 0, is_watched: true });
        let printed = parser.feed(&std::fs::read(self.recordings.join(recording)).unwrap());
        let events = printed.into_iter().map(|(_, event)| event).chain(parser.finish());
        observers.follow(Stage::Starting);
        let said = events.flat_map(|event| observers.audience().hear(&event)).map(|it| format!("{it}\n")).collect();
        observers.follow(Stage::Exited(&exit));
        observers.conclude(&exit);
        assert!(ctx.ledger.take_problem().is_none());
        (self.journal().run_by_id(&facts.id).unwrap(), said)
    }

    fn inventory(&self) -> Vec<String> {
        self.journal().inventory().unwrap_or_default().resources.into_keys().collect()
    }
}

fn exit(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

#[test]
fn a_plan_an_apply_and_a_destroy_leave_the_same_account_with_every_binary() {
    for machine in Machine::all() {
        let tool = machine.recordings.display();
        let has = |address: &str| machine.inventory().iter().any(|it| it == address);
        let (plan, _) = machine.replay("plan.plain", "plan", exit(0));
        assert!(plan.is_clean && plan.changes.all().next().is_none(), "{tool}");
        assert!(has("random_string.old_name") && !has("random_string.new_name"), "{tool}");

        let (apply, said) = machine.replay("apply.color", "apply", exit(0));
        assert!(said.contains("rename") && said.contains("random_string.old_name"), "{tool}: {said}");
        let changes = &apply.changes;
        assert_eq!(changes.added.addresses, ["random_string.new_name"], "{tool}");
        assert_eq!(changes.removed.addresses, ["random_string.old_name"], "{tool}");
        assert_eq!(changes.recreated.addresses, ["local_file.vanishes"], "{tool}");
        let replaced = ["local_file.forced", "null_resource.swapped", "null_resource.tainted"];
        assert_eq!(changes.replaced.addresses, replaced, "{tool}");
        assert!(has("random_string.new_name") && !has("random_string.old_name"), "{tool}");
        assert_eq!(machine.journal().last(&Milestone::Applied).map(|run| run.seq), Some(apply.seq));

        let before = machine.inventory();
        machine.replay("locked.plain", "plan", exit(1));
        machine.replay("unchanged.color", "plan", exit(0));
        assert_eq!(machine.inventory(), before, "{tool}");

        let (destroy, _) = machine.replay("destroy.plain", "destroy", exit(0));
        assert_eq!((destroy.changes.removed.addresses, machine.inventory()), (before, Vec::new()), "{tool}");
        assert_eq!(machine.journal().last(&Milestone::Destroyed).map(|run| run.seq), Some(destroy.seq));
        assert!(machine.journal().open_runs().is_empty());
    }
}

#[test]
fn a_failed_apply_is_closed_and_a_killed_one_stays_open() {
    for machine in Machine::all() {
        let (failed, _) = machine.replay("fails.plain", "apply -auto-approve", exit(1));
        assert!(failed.is_clean && failed.changes.all().next().is_none());
        let (killed, _) = machine.replay("crash.plain", "apply -auto-approve", ExitStatus::from_raw(9));
        let dead: Vec<_> = machine.journal().dead_runs().into_iter().map(|open| open.run.seq).collect();
        assert_eq!((dead, killed.exit_code), (vec![killed.seq], Some(137)));
        assert!(machine.journal().last(&Milestone::Applied).is_none());
    }
}
