//! Plays the week: live, with the aws provider on moto, or from what a live run has recorded.
//!
//! Only Terraform is replayed: what it printed, and the files and states that it wrote. The shim, its ledger, the
//! terminal and git are real both times.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfshim::terraform::plan::DATA_ATTRIBUTES;

use crate::support::aws::Aws;
use crate::support::parts::TF_1_15;
use crate::support::terminal::Terminal;
use crate::support::{Run, Sandbox};

const QUESTION: &str = "Enter a value: ";
const KEYS: [&str; 4] = ["app", "jobs", "batch", "staging"];
/// What the shim reads of what `init` writes.
const INIT_FILES: [&str; 3] =
    [".terraform/terraform.tfstate", ".terraform/modules/modules.json", ".terraform.lock.hcl"];

const STAND_IN: &str = r#"case "$1 $2" in
  version*|-version*) echo '{"terraform_version": "1.15.5"}'; exit;;
  "state pull")
    key=$(sed -n 's/.*"key": *"\([a-z]*\)".*/\1/p' "${TF_DATA_DIR:-.terraform}/terraform.tfstate")
    cat "$WEEK/bucket/$key" 2>/dev/null; exit 0;;
esac
cat "$WEEK/step/before"
if [ -e "$WEEK/step/after" ]; then read -r _; cat "$WEEK/step/after"; fi
cp -R "$WEEK/step/bucket" "$WEEK"
exit "$(cat "$WEEK/step/status")""#;

#[derive(Clone, Copy)]
pub enum Who {
    Me,
    Mate,
    Runner,
}

/// What one command of Terraform's did.
#[derive(Default, Serialize, Deserialize)]
struct Recording {
    command: String,
    status: i32,
    screen: Vec<String>,
    /// The states that changed, by key, with only what the shim reads of them.
    states: BTreeMap<String, String>,
    /// Relative to the machine's clone.
    files: BTreeMap<String, String>,
}

pub struct Stage {
    machines: [Sandbox; 3],
    /// `None` in a replay.
    aws: Option<Aws>,
    recordings: usize,
    known: BTreeMap<String, String>,
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/week")
}

impl Stage {
    pub fn new(is_live: bool) -> Self {
        let mut machines = [(); 3].map(|()| if is_live { Sandbox::with_providers(TF_1_15) } else { Sandbox::empty() });
        let aws = is_live.then(|| Aws::start(&mut machines[0]));
        let shared = machines[0].root.join("shared");
        std::fs::create_dir_all(shared.join("bucket")).unwrap();
        for (at, machine) in machines.iter_mut().enumerate() {
            match &aws {
                Some(_) if at == 0 => {}
                Some(aws) => aws.connect(machine),
                None => drop(machine.script("../real/terraform", STAND_IN)),
            }
            machine.set("WEEK", &shared);
            machine.set("GIT_CONFIG_NOSYSTEM", "1");
            let identity = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
            let remotes = format!("[url \"{}/\"]\ninsteadOf = https://git.test/\n", shared.display());
            machine.write(machine.home.join(".gitconfig"), identity.to_owned() + &remotes);
        }
        Self { machines, aws, recordings: 0, known: BTreeMap::new() }
    }

    pub fn machine(&self, who: Who) -> &Sandbox {
        &self.machines[who as usize]
    }

    pub fn offer_provider(&self, who: Who, name: &str, version: &str) {
        if self.aws.is_some() {
            self.machine(who).mirror_provider(name, version);
        }
    }

    /// Edits and git, which are not recorded.
    #[track_caller]
    pub fn shell(&self, who: Who, script: &str) {
        self.machine(who).bash(&format!("set -e; {script}")).run().ok();
    }

    /// Something that the shim does not see. `$TF` is Terraform itself, and `s3 KEY` is curl for a state.
    #[track_caller]
    pub fn unseen(&mut self, who: Who, script: &str) {
        if self.aws.is_some() {
            self.with_tools(who, script).run().ok();
            self.record(who, Recording { command: script.to_owned(), ..Recording::default() });
        } else {
            let Recording { states, files, .. } = self.next_recording(script);
            states
                .iter()
                .for_each(|(key, state)| drop(self.machine(who).write(self.shared().join("bucket").join(key), state)));
            files.iter().for_each(|(path, content)| drop(self.machine(who).write(path, content)));
        }
    }

    /// Runs a line on a terminal, answers its question, and returns the screen.
    #[track_caller]
    pub fn run(&mut self, who: Who, line: &str, answer: Option<&str>) -> String {
        if self.aws.is_none() {
            let recording = self.next_recording(line);
            self.load_stand_in(&recording);
        }
        let mut terminal = Terminal::start(self.machine(who).bash(line));
        if let Some(answer) = answer {
            terminal.expect(QUESTION.trim_end());
            terminal.send(&format!("{answer}\n"));
        }
        let status = terminal.read_to_end().code().unwrap();
        let screen = anstream::adapter::strip_str(&terminal.screen()).to_string();
        assert_eq!(status, i32::from(answer == Some("no")), "{line}:\n{screen}");
        if self.aws.is_some() {
            let own = MESSAGE.replace_all(&screen, "");
            let screen = own.lines().map(str::to_owned).collect();
            self.record(who, Recording { command: line.to_owned(), status, screen, ..Recording::default() });
        }
        screen
    }

    /// What the shim said on a screen, without what differs from one week to the next.
    pub fn messages(&self, screen: &str) -> String {
        // The stand-in writes the question together with the plan, so a busy terminal can cut it in two. Its rest
        // then follows a message, and is indented like a part of that.
        let question = Regex::new(r"(?m)^  (Terraform will|Only 'yes'|There is no undo|Enter a value).*").unwrap();
        let screen = question.replace_all(screen, "");
        let mut said: String = MESSAGE.find_iter(&screen).map(|found| found.as_str().trim_start()).collect();
        for machine in &self.machines {
            said = said.replace(machine.root.to_str().unwrap(), "");
        }
        let varying = [
            (r"\d+ (second|minute|hour)s? ago", "[TIME] ago"),
            (r"\d{8}T\d+-[0-9a-f]{8}", "[SNAPSHOT]"),
            (r"Commit [0-9a-f]{7}", "Commit [COMMIT]"),
            (r"\(old ID [^)]*\)", "(old ID [ID])"),
        ];
        varying
            .iter()
            .fold(said, |said, (pattern, name)| Regex::new(pattern).unwrap().replace_all(&said, *name).into_owned())
    }

    fn shared(&self) -> PathBuf {
        self.machines[0].root.join("shared")
    }

    fn with_tools(&self, who: Who, script: &str) -> Command {
        let machine = self.machine(who);
        let credential =
            "AWS4-HMAC-SHA256 Credential=k/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=x";
        let s3 = format!(
            r#"s3() {{ key=$1; shift; curl -sf -H 'Authorization: {credential}' "$@" "$AWS_ENDPOINT_URL/states/$key"; }}"#
        );
        let mut bash = machine.bash(&format!("set -e; {s3}; {script}"));
        bash.env("TF", TF_1_15.path());
        bash
    }

    fn record(&mut self, who: Who, mut recording: Recording) {
        for key in KEYS {
            let state = slim(&self.with_tools(who, &format!("s3 {key} || true")).run().ok().stdout);
            if self.known.insert(key.to_owned(), state.clone()).unwrap_or_default() != state {
                recording.states.insert(key.to_owned(), state);
            }
        }
        for dir in ["app", "jobs", "batch", "staging", "../second/app"] {
            for path in INIT_FILES.map(|file| format!("{dir}/{file}")) {
                let content = std::fs::read_to_string(self.machine(who).project.join(&path)).unwrap_or_default();
                let before = self.known.insert(format!("{} {path}", who as usize), content.clone());
                if !content.is_empty() && before.as_ref() != Some(&content) {
                    recording.files.insert(path, content);
                }
            }
        }
        if std::env::var_os("SNAPSHOTS").is_some_and(|action| action == "overwrite") {
            std::fs::create_dir_all(fixtures().join("runs")).unwrap();
            std::fs::write(self.recording_path(), serde_json::to_string_pretty(&recording).unwrap() + "\n").unwrap();
        }
        self.recordings += 1;
    }

    #[track_caller]
    fn next_recording(&mut self, command: &str) -> Recording {
        let recording: Recording = serde_json::from_slice(&std::fs::read(self.recording_path()).unwrap()).unwrap();
        assert_eq!(recording.command, command, "the week has changed; record it again as docs/development.md says");
        self.recordings += 1;
        recording
    }

    fn recording_path(&self) -> PathBuf {
        fixtures().join(format!("runs/{:02}.json", self.recordings))
    }

    fn load_stand_in(&self, recording: &Recording) {
        let (machine, step) = (&self.machines[0], self.shared().join("step"));
        let _ = std::fs::remove_dir_all(&step);
        std::fs::create_dir_all(step.join("bucket")).unwrap();
        let screen = recording.screen.join("\n") + "\n";
        match screen.split_once(QUESTION) {
            Some((before, rest)) => {
                machine.write(step.join("before"), before.to_owned() + QUESTION);
                // The rest of that line is the terminal's echo of the answer.
                machine.write(step.join("after"), rest.split_once('\n').unwrap().1);
            }
            None => drop(machine.write(step.join("before"), screen)),
        }
        machine.write(step.join("status"), recording.status.to_string());
        recording.states.iter().for_each(|(key, state)| drop(machine.write(step.join("bucket").join(key), state)));
    }
}

/// One of the shim's messages, with the empty line above it.
static MESSAGE: std::sync::LazyLock<Regex> =
    std::sync::LazyLock::new(|| Regex::new(r"(?m)^\n?tfshim: .*\n(  .*\n)*").unwrap());

fn slim(state: &str) -> String {
    let Ok(mut state) = serde_json::from_str::<Value>(state) else { return String::new() };
    for resource in state["resources"].as_array_mut().unwrap() {
        resource.as_object_mut().unwrap().remove("provider");
        for instance in resource["instances"].as_array_mut().unwrap() {
            instance
                .as_object_mut()
                .unwrap()
                .retain(|name, _| ["index_key", "status", "attributes"].contains(&name.as_str()));
            instance["attributes"]
                .as_object_mut()
                .unwrap()
                .retain(|name, _| name == "id" || DATA_ATTRIBUTES.contains(&name.as_str()));
        }
    }
    state.to_string()
}
