//! A real gnome-keyring on a bus of the sandbox's own.

use std::fs::File;
use std::path::PathBuf;

use super::project::Job;
use super::{Ran, Run, Sandbox, parts, wait_until};

pub struct Keyring {
    pub daemon: Option<Job>,
    _bus: Job,
    /// Appears if the bus is asked to start a keyring or a dialog.
    started: PathBuf,
}

impl Keyring {
    /// Running and unlocked, and named in the sandbox's environment.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let mut keyring = Self::bus_alone(sandbox);
        keyring.log_in(sandbox);
        keyring
    }

    pub fn bus_alone(sandbox: &mut Sandbox) -> Self {
        let dir = sandbox.root.join("run");
        tfshim::fs::create_private_dir(&dir).unwrap();
        let (socket, services, started) = (dir.join("bus"), dir.join("services"), dir.join("started"));
        for name in ["org.freedesktop.secrets", "org.gnome.keyring.SystemPrompter"] {
            let exec = format!("/bin/sh -c \"touch {}; false\"", started.display());
            let service = format!("[D-BUS Service]\nName={name}\nExec={exec}\n");
            sandbox.write(services.join(format!("{name}.service")), service);
        }
        let settings = format!(
            "<busconfig><type>session</type><listen>unix:path={}</listen><servicedir>{}</servicedir>\
             <policy context=\"default\"><allow send_destination=\"*\"/><allow receive_sender=\"*\"/><allow own=\"*\"/>\
             </policy></busconfig>",
            socket.display(),
            services.display()
        );
        let mut command = sandbox.command(parts::tool("dbus-daemon"));
        command
            .args(["--nofork", "--print-address", "--config-file"])
            .arg(sandbox.write(dir.join("bus.xml"), settings));
        let bus = sandbox.start(command);
        wait_until("the bus listens", || bus.output().contains("guid="));
        sandbox.set("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", socket.display()));
        sandbox.set("XDG_RUNTIME_DIR", dir);
        Self { daemon: None, _bus: bus, started }
    }

    /// Starts the daemon, or starts it again, with the login keyring unlocked.
    pub fn log_in(&mut self, sandbox: &Sandbox) {
        let is_running = || {
            let call = "--dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets";
            send(sandbox, call).stdout.contains("true")
        };
        self.daemon = None;
        wait_until("the last daemon has left the bus", || !is_running());
        let mut command = sandbox.command(parts::tool("gnome-keyring-daemon"));
        let password = sandbox.write(sandbox.root.join("run/password"), "password");
        command.args(["--foreground", "--unlock", "--components=secrets"]).stdin(File::open(password).unwrap());
        self.daemon = Some(sandbox.start(command));
        wait_until("the daemon is on the bus", is_running);
        let is_locked = "--dest=org.freedesktop.secrets /org/freedesktop/secrets/collection/login \
                         org.freedesktop.DBus.Properties.Get string:org.freedesktop.Secret.Collection string:Locked";
        wait_until("the keyring is unlocked", || send(sandbox, is_locked).stdout.contains("false"));
    }

    pub fn lock(&self, sandbox: &Sandbox) {
        let call = "--dest=org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.Secret.Service.Lock \
                    array:objpath:/org/freedesktop/secrets/collection/login";
        send(sandbox, call).ok();
    }

    /// tfshim's secret keys, as another program finds them.
    pub fn secrets(&self, sandbox: &Sandbox) -> Vec<String> {
        let found = sandbox.command(parts::tool("secret-tool")).args(["search", "--all", "service", "tfshim"]).run();
        found.stdout.lines().filter_map(|line| line.strip_prefix("secret = ")).map(str::to_owned).collect()
    }

    pub fn delete_keys(&self, sandbox: &Sandbox) {
        sandbox.command(parts::tool("secret-tool")).args(["clear", "service", "tfshim"]).run().ok();
    }

    pub fn has_started_anything(&self) -> bool {
        self.started.exists()
    }
}

fn send(sandbox: &Sandbox, call: &str) -> Ran {
    sandbox.command(parts::tool("dbus-send")).args(["--session", "--print-reply"]).args(call.split_whitespace()).run()
}
