//! Small projects on real providers, and runs that can be caught in mid-apply.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Ran, Real, Run, Sandbox, wait_until};

pub const APPLY: &str = "apply -auto-approve -no-color";

pub fn nulls(names: &[&str]) -> String {
    names.iter().map(|name| format!("resource \"null_resource\" \"{name}\" {{}}\n")).collect()
}

/// `first` is created, and then `slow` waits for a file named `go`, or for its project to be deleted.
///
/// The script ignores Ctrl-C and leaves it to Terraform to end it. If it died first, a busy Terraform could finish the
/// failed apply before it had noticed the interrupt.
pub const SLOW: &str = r#"
resource "null_resource" "first" {}
resource "null_resource" "slow" {
  depends_on = [null_resource.first]
  provisioner "local-exec" {
    command = "trap '' INT; touch started; while [ -e started ] && [ ! -e go ]; do echo waiting; sleep 0.1; done"
  }
}
"#;

/// So many resources in three layers, each made from a value of the layer before. Then a last one makes a file named
/// `started`, and waits until that is gone.
pub fn layers(resources: usize) -> String {
    let size = resources / 3;
    let first = resources - 2 * size;
    format!(
        r#"resource "terraform_data" "a" {{ count = {first} }}
        resource "terraform_data" "b" {{
          count = {size}
          input = terraform_data.a[count.index].id
        }}
        resource "terraform_data" "c" {{
          count            = {size}
          triggers_replace = [terraform_data.b[count.index].id, terraform_data.b[count.index].output]
        }}
        resource "terraform_data" "last" {{
          depends_on = [terraform_data.a, terraform_data.c]
          provisioner "local-exec" {{ command = "touch started; while [ -e started ]; do sleep 0.1; done" }}
        }}
        "#
    )
}

impl Sandbox {
    /// With the null, random and local providers on offer.
    pub fn with_providers(real: Real) -> Self {
        let sandbox = Self::new(real);
        for (name, version) in [("null", "3.2.4"), ("random", "3.8.1"), ("local", "2.9.0")] {
            sandbox.mirror_provider(name, version);
        }
        sandbox
    }

    /// Initialised by the real binary alone.
    pub fn project(real: Real, main_tf: &str) -> Self {
        let sandbox = Self::with_providers(real);
        sandbox.write("main.tf", main_tf);
        sandbox.bare("init").run().ok();
        sandbox
    }

    #[track_caller]
    pub fn apply(&self, main_tf: &str) -> Ran {
        self.write("main.tf", main_tf);
        self.tf(APPLY).run().ok()
    }

    #[track_caller]
    pub fn addresses(&self) -> Vec<String> {
        self.bare("state list").run().ok().stdout.lines().map(str::to_owned).collect()
    }

    /// Newest first.
    #[track_caller]
    pub fn snapshots(&self) -> Vec<Value> {
        self.tfshim("backup list --json").run().ok().json().as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn snapshot(&self, id: &str) -> String {
        self.tfshim(&format!("backup show {id}")).run().ok().stdout
    }

    /// Starts a command in a process group of its own, with its output in files.
    pub fn start(&self, mut command: Command) -> Job {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let logs = ["out", "err"].map(|name| self.root.join(format!("job-{number}.{name}")));
        command.stdout(File::create(&logs[0]).unwrap()).stderr(File::create(&logs[1]).unwrap());
        Job { child: super::with_default_signals(&mut command).process_group(0).spawn().unwrap(), logs }
    }

    /// Starts an apply of `SLOW`, and returns when it is waiting.
    pub fn start_slow(&self, command: Command) -> Job {
        for name in ["started", "go"] {
            let _ = std::fs::remove_file(self.project.join(name));
        }
        let mut job = self.start(command);
        wait_until("the slow resource is being created", || {
            assert!(self.exists("started") || job.child.try_wait().unwrap().is_none(), "{}", job.output());
            self.exists("started")
        });
        job
    }

    /// Kills an apply of `SLOW` with everything in it.
    pub fn crash(&self, line: &str) {
        let mut job = self.start_slow(self.tf(line));
        // On a busy machine the shim can be far behind Terraform, and not even have read the plan.
        wait_until("the shim has caught up", || job.output().contains("Provisioning with"));
        job.kill();
        self.write("go", "");
    }

    /// Opens a named pipe once something reads it. That one is then held up until the pipe is closed.
    pub fn wait_for_reader(&self, pipe: &str) -> File {
        let mut writer = None;
        wait_until("the pipe has a reader", || {
            writer = File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(self.project.join(pipe)).ok();
            writer.is_some()
        });
        writer.unwrap()
    }

    /// Every file under the shim's own directory.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        let found = self.command("find").arg(self.data()).args(["-type", "f"]).run().ok();
        found.stdout.lines().map(PathBuf::from).collect()
    }
}

pub struct Job {
    pub child: Child,
    logs: [PathBuf; 2],
}

impl Job {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    pub fn output(&self) -> String {
        self.logs.iter().map(|log| std::fs::read_to_string(log).unwrap()).collect()
    }

    pub fn wait(&mut self) -> Ran {
        wait_until("the job ends", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.logs.each_ref().map(|log| std::fs::read_to_string(log).unwrap());
        Ran { status: self.child.wait().unwrap(), stdout, stderr }
    }

    /// The live processes in the job's group, with their command lines.
    pub fn members(&self) -> Vec<(Pid, String)> {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "pgid=,pid=,stat=,args="]).run().ok().stdout;
        let member = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            // A zombie with threads left (`l`) still holds its files and locks.
            let is_gone = words[2].starts_with('Z') && !words[2].contains('l');
            let is_member = words[0] == self.pid().to_string() && !is_gone;
            is_member.then(|| (Pid::from_raw(words[1].parse().unwrap()), words[3..].join(" ")))
        };
        listing.lines().filter_map(member).collect()
    }

    pub fn wait_for_group(&mut self) {
        self.wait();
        wait_until("the whole group is gone", || self.members().is_empty());
    }

    pub fn kill(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        self.wait_for_group();
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Once the leader is reaped, its number is ours to signal only while members are left.
        if matches!(self.child.try_wait(), Ok(None)) || !self.members().is_empty() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
        }
        let _ = self.child.wait();
    }
}
