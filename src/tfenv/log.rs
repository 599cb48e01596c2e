//! tfenv's two styles of logging: prefixed lines on stderr, or with `TFENV_BASHLOG=1` or
//! `TFENV_DEBUG` those of its Bashlog library, which the `BASHLOG_*` variables shape.
//!
//! `ui` would put its own prefix on these lines, so they are escaped by it and written here.

use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use nix::fcntl::OFlag;

use crate::env::Env;
use crate::process::helper;
use crate::run::Notice;
use crate::ui;

const HELPER_LIMIT: Duration = Duration::from_secs(10);

pub struct Log<'a> {
    env: &'a Env,
    /// The name of the script that tfenv would be running.
    script: String,
}

struct Level {
    name: &'static str,
    color: u8,
    syslog_severity: u8,
}

const INFO: Level = Level { name: "info", color: 32, syslog_severity: 6 };
const WARN: Level = Level { name: "warn", color: 33, syslog_severity: 4 };
const ERROR: Level = Level { name: "error", color: 31, syslog_severity: 3 };

impl<'a> Log<'a> {
    pub fn new(env: &'a Env, command: &str) -> Self {
        Self { env, script: format!("tfenv-{}", command.replace('/', "_")) }
    }

    pub fn info(&self, message: impl Display) {
        self.write(&INFO, &message);
    }

    pub fn warn(&self, message: impl Display) {
        self.write(&WARN, &message);
    }

    pub fn error(&self, message: impl Display) {
        self.write(&ERROR, &message);
    }

    fn write(&self, level: &Level, message: &dyn Display) {
        let message = message.to_string().lines().map(ui::inline).collect::<Vec<_>>().join("\n");
        let is_error = level.name == ERROR.name;
        if !self.env.is_on("TFENV_BASHLOG") && !self.env.is_on("TFENV_DEBUG") {
            return to_stderr(&format!("tfenv: {}{message}", if is_error { "[ERROR] " } else { "" }));
        }
        let prefix = self.custom_prefix();
        let stamped = format!("{} [{}] {message}", self.date(), level.name.to_uppercase());
        self.copy_elsewhere(level, &message, &format!("{prefix}{stamped}"));
        let mut line = prefix + if self.env.is_on("BASHLOG_EXTRA") { &stamped } else { &message };
        if self.env.text("BASHLOG_COLOURS") != Some("0") && self.env.get("NO_COLOR").is_none() {
            line = format!("\x1b[{}m{line}\x1b[0m", level.color);
        }
        if is_error {
            to_stderr(&line);
        } else {
            let _ = writeln!(io::stdout(), "{line}");
        }
    }

    fn copy_elsewhere(&self, level: &Level, message: &str, stamped: &str) {
        if self.env.is_on("BASHLOG_FILE") {
            self.append("BASHLOG_FILE_PATH", "log", stamped);
        }
        if self.env.is_on("BASHLOG_JSON") {
            let (seconds, text) = (Timestamp::now().as_second(), serde_json::Value::from(message));
            let record = format!(r#"{{"timestamp":"{seconds}","level":"{}","message":{text}}}"#, level.name);
            self.append("BASHLOG_JSON_PATH", "log.json", &record);
        }
        if self.env.is_on("BASHLOG_SYSLOG") {
            let tag = self.env.text("BASHLOG_SYSLOG_TAG").unwrap_or(&self.script);
            let facility = self.env.text("BASHLOG_SYSLOG_FACILITY").unwrap_or("local0");
            let mut logger = Command::new("logger");
            logger.args(["-t", tag, "-p", &format!("{facility}.{}", level.syslog_severity)]);
            logger.arg(format!("{}: {message}", level.name.to_uppercase()));
            if let Err(error) = helper::run(&mut logger, HELPER_LIMIT) {
                Notice::failed("cannot log to syslog", &error).print();
            }
        }
    }

    fn append(&self, variable: &str, extension: &str, line: &str) {
        // Anyone can plant a link at the default path.
        let (path, flags) = match self.env.path(variable) {
            Some(path) => (path, OFlag::empty()),
            None => (format!("/tmp/{}.{extension}", self.script).into(), OFlag::O_NOFOLLOW),
        };
        let file = OpenOptions::new().append(true).create(true).custom_flags(flags.bits()).open(&path);
        let written = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
        if let Err(error) = written {
            Notice::failed(&format!("cannot log to {}", ui::path(&path)), &error.into()).print();
        }
    }

    fn date(&self) -> String {
        let format = self.env.text("BASHLOG_DATE_FORMAT").unwrap_or("+%F %T").trim_start_matches('+');
        let now = Timestamp::now();
        let zoned = now.to_zoned_datetime(jiff::tz::TimeZone::system());
        jiff::fmt::strtime::format(format, &zoned).unwrap_or_else(|_| ui::local_time(now))
    }

    /// The variable is a shell command by definition, and comes from the user's own environment.
    fn custom_prefix(&self) -> String {
        let script = self.env.get("BASHLOG_I_PROMISE_TO_BE_CAREFUL_CUSTOM_EVAL_PREFIX");
        let output = script.and_then(|it| helper::run(Command::new("bash").arg("-c").arg(it), HELPER_LIMIT).ok());
        output.map(|it| String::from_utf8_lossy(&it.stdout).trim_end_matches('\n').to_owned()).unwrap_or_default()
    }
}

pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
