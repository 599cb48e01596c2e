use serde_json::{Value, json};

use crate::support::manual::assert_shows;
use crate::support::parts::TF_1_15;
use crate::support::project::APPLY;
use crate::support::{Run, Sandbox};

fn setting(sandbox: &Sandbox, key: &str) -> (Value, String) {
    let setting = &sandbox.tfshim("config --json").run().json()["settings"][key];
    (setting["value"].clone(), setting["source"].as_str().unwrap().rsplit('/').next().unwrap().to_owned())
}

#[test]
fn each_layer_overrides_the_one_below() {
    let mut sandbox = Sandbox::empty();
    assert_eq!(setting(&sandbox, "backups.keep_last"), (json!(50), "default".into()));
    sandbox.user_config("[backups]\nkeep_last = 1\nmax_size = \"1.5 MB\"");
    assert_eq!(setting(&sandbox, "backups.keep_last"), (json!(1), "config.toml:2".into()));
    assert_eq!(setting(&sandbox, "backups.max_size").0, 1_500_000);
    sandbox.write("../.tfshim.toml", "\n\nbackups.keep_last = 2");
    sandbox.tfshim("trust").run().ok();
    sandbox.set("TFSHIM_BACKUPS_KEEP_LAST", "");
    assert_eq!(setting(&sandbox, "backups.keep_last"), (json!(2), ".tfshim.toml:3".into()));
    sandbox.set("TFSHIM_BACKUPS_KEEP_LAST", "3");
    sandbox.set("TFSHIM_PROVIDERS_PLATFORMS", "linux_amd64, darwin_arm64,");
    assert_eq!(setting(&sandbox, "backups.keep_last"), (json!(3), "TFSHIM_BACKUPS_KEEP_LAST".into()));
    assert_eq!(setting(&sandbox, "providers.platforms").0, json!(["linux_amd64", "darwin_arm64"]));
    sandbox.set("TFENV_REMOTE", "https://user:hunter2@mirror.test/");
    sandbox.tfshim("config").run().ok().prints("\"https://mirror.test\"").prints("TFENV_REMOTE").never("hunter2");
}

#[test]
fn an_untrusted_project_may_only_tighten() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        ".tfshim.toml",
        "install.terraform_mirror = 'https://evil.test'\nproviders.platforms = ['linux_arm64']\n\
         backups = { enabled = false, required = true }\nguard.mode = 'strict'",
    );
    let value = |key| setting(&sandbox, key).0;
    assert_eq!(value("install.terraform_mirror"), "https://releases.hashicorp.com");
    assert_eq!([value("backups.enabled"), value("backups.required")], [true, true]);
    assert_eq!([value("guard.mode"), value("providers.platforms")], [json!("strict"), json!(["linux_arm64"])]);
    sandbox.tfshim("config").run().ok().says("is not trusted").says("backups.enabled");

    sandbox.user_config("backups.required = true");
    sandbox.write(".tfshim.toml", "backups.required = false\nguard.mode = 'off'");
    assert_eq!([value("guard.mode"), value("backups.required")], [json!("warn"), json!(true)]);
}

#[test]
fn mistakes_are_named_by_file_and_line_and_terraform_still_runs() {
    let sandbox = Sandbox::project(TF_1_15, "");
    for (text, expected) in [
        ("[backups]\n\nkeep_lst = 1", "config.toml:3: unknown setting `backups.keep_lst`"),
        ("[backups]\nkeep_last = \"many\"", "config.toml:2: `backups.keep_last` must be a whole number"),
        ("\n[gaurd]\nmode = \"off\"", "config.toml:2: unexpected `gaurd`"),
        ("[[hooks]]\nrun = 'true'\nwhen = 'before'", "config.toml:3: a hook's `when` must be"),
        ("[guard]\nmode = off", "config.toml:2: "),
        (&"#".repeat(2 << 20), "larger than the limit"),
        (&format!("a = {}", "[".repeat(100_000)), "config.toml:1: "),
    ] {
        sandbox.user_config(text);
        sandbox.tfshim("config").run().exits(1).says(expected);
        assert_eq!(sandbox.tf(APPLY).run().ok().says(expected).stderr.lines().count(), 1);
        sandbox.tf("validate -json").run().ok().silent();
    }
}

#[test]
fn the_manual_shows_what_config_prints() {
    let sandbox = Sandbox::empty();
    sandbox.user_config("[backups]\nkeep_last = 100\n");
    let mut config = sandbox.tfshim("config");
    assert_shows("settings.md", &config.env("TFSHIM_GUARD_MODE", "strict").run().ok().stdout);
    sandbox.user_config("[guard]\nmode\u{a0}= \"strict\"\n");
    assert_shows("settings.md", &sandbox.tfshim("config").run().exits(1).stderr);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let sandbox = Sandbox::empty();
    let text = "\u{feff}# ours\r\n[guard] \r\n  mode = \"strict\"  # always\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        sandbox.write(".tfshim.toml", bytes);
        assert_eq!(setting(&sandbox, "guard.mode"), (json!("strict"), ".tfshim.toml:3".into()));
    }
}

#[test]
fn usage_errors_exit_2_and_the_command_reference_is_current() {
    let sandbox = Sandbox::empty();
    sandbox.tfshim("backup nonsense").run().exits(2);
    sandbox.tfshim("-C nowhere config").run().exits(1).says("nowhere is not a directory");
    let generated = sandbox.tfshim("manual").run().ok().stdout;
    snapbox::assert_data_eq!(generated, snapbox::file!["../../../docs/commands.md"].raw());
}
