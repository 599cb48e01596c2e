//! A teammate who uses mise gets the same version. Each case asks both programs.

use super::*;
use crate::support::parts;

/// A project under the home directory, with these versions installed for both.
fn shared_with_mise(versions: &[&str]) -> Sandbox {
    let mut sandbox = having(versions);
    for version in versions {
        std::fs::create_dir_all(sandbox.home.join(".local/share/mise/installs/terraform").join(version)).unwrap();
    }
    sandbox.project = sandbox.home.join("repo/env");
    sandbox.write("main.tf", "");
    sandbox.set("MISE_OFFLINE", "1");
    sandbox.set("MISE_TRUSTED_CONFIG_PATHS", sandbox.root.clone());
    sandbox.set("MISE_SYSTEM_CONFIG_DIR", sandbox.root.join("etc"));
    sandbox
}

#[track_caller]
fn agreed(sandbox: &Sandbox, variables: &[(&str, &str)]) -> String {
    let mut mise = sandbox.command(parts::tool("mise"));
    let answer = mise.args(["current", "terraform"]).envs(variables.iter().copied()).run().ok().stdout;
    let ours = version_from(sandbox.tf("version").envs(variables.iter().copied()));
    assert_eq!(Some(ours.as_str()), answer.split_whitespace().next(), "tfshim and mise, with {variables:?}");
    ours
}

fn tools(version: &str) -> String {
    format!("[tools]\nterraform = \"{version}\"\n")
}

#[test]
fn every_file_counts_in_mises_order() {
    let mut files: Vec<String> = [
        ".tool-versions",
        ".rtx.toml",
        ".rtx.local.toml",
        ".config/mise/mise.toml",
        ".config/mise/mise.local.toml",
        ".config/mise/conf.d/a.toml",
        ".config/mise/conf.d/b.toml",
        "../.tool-versions",
        "../mise.local.toml",
        "../mise.eu.toml",
        "../../.config/mise/config.toml",
        "../../.config/mise/config.local.toml",
        "../../.config/mise/conf.d/a.toml",
        "../../../etc/config.toml",
    ]
    .map(str::to_owned)
    .into();
    for stem in ["mise", ".mise", "mise/config", ".mise/config", ".config/mise", ".config/mise/config"] {
        files.extend(["", ".local", ".prod", ".prod.local", ".eu"].map(|suffix| format!("{stem}{suffix}.toml")));
    }
    let versions: Vec<String> = (0..files.len()).map(|patch| format!("1.0.{patch}")).collect();
    let sandbox = shared_with_mise(&versions.iter().map(String::as_str).collect::<Vec<_>>());
    for (file, version) in files.iter().zip(&versions) {
        sandbox.write(file, if file.ends_with(".toml") { tools(version) } else { format!("terraform {version}\n") });
    }
    // Whichever wins is taken away, until each has had its turn.
    for _ in &files {
        let winner = agreed(&sandbox, &[("MISE_ENV", "prod,eu")]);
        let file = &files[versions.iter().position(|version| *version == winner).unwrap()];
        std::fs::remove_file(sandbox.project.join(file)).unwrap();
    }
}

#[test]
fn mises_variables_and_early_settings_apply() {
    let sandbox = shared_with_mise(&["1.0.0", "1.0.1", "1.0.2", "1.0.3", "1.0.4", "1.0.5", "1.0.6", "1.9.8"]);
    sandbox.write("../../.config/mise/config.toml", tools("1.0.0"));
    sandbox.write("../mise.toml", tools("1.0.1"));
    sandbox.write("mise.prod.toml", tools("1.0.2"));
    sandbox.write("tools.toml", tools("1.0.3"));
    sandbox.write("versions", "terraform 1.0.4\n");
    let other = sandbox.write(sandbox.root.join("other/config.toml"), tools("1.0.5"));
    let repo = sandbox.home.join("repo");
    let (repo, other, other_dir) = (repo.to_str().unwrap(), other.to_str().unwrap(), other.parent().unwrap());
    let table: [(&[(&str, &str)], &str); 12] = [
        (&[], "1.0.1"),
        (&[("MISE_TERRAFORM_VERSION", "1.0.6 1.0.5")], "1.0.6"),
        (&[("MISE_ENV", "prod")], "1.0.2"),
        (&[("MISE_PROFILE", "prod")], "1.0.2"),
        (&[("MISE_DEFAULT_CONFIG_FILENAME", "tools.toml")], "1.0.3"),
        (&[("MISE_OVERRIDE_CONFIG_FILENAMES", "mise.prod.toml:tools.toml")], "1.0.3"),
        (&[("MISE_DEFAULT_TOOL_VERSIONS_FILENAME", "versions")], "1.0.4"),
        (&[("MISE_OVERRIDE_TOOL_VERSIONS_FILENAMES", "versions")], "1.0.4"),
        (&[("MISE_CEILING_PATHS", repo)], "1.0.0"),
        (&[("MISE_IGNORED_CONFIG_PATHS", repo)], "1.0.0"),
        (&[("MISE_CEILING_PATHS", repo), ("MISE_GLOBAL_CONFIG_FILE", other)], "1.0.5"),
        (&[("MISE_IGNORED_CONFIG_PATHS", repo), ("MISE_CONFIG_DIR", other_dir.to_str().unwrap())], "1.0.5"),
    ];
    for (variables, version) in table {
        assert_eq!(agreed(&sandbox, variables), version, "{variables:?}");
    }
    sandbox.write("../.miserc.toml", "env = [\"prod\"]\n");
    assert_eq!(agreed(&sandbox, &[]), "1.0.2");
    assert_eq!(agreed(&sandbox, &[("MISE_ENV", "dev")]), "1.0.1");
}

#[test]
fn mises_lock_files_aliases_and_lists_apply() {
    let sandbox = shared_with_mise(&["1.5.7", "1.9.2", "1.9.8", "1.10.3"]);
    sandbox.write("../mise.toml", tools("1.5.7"));
    let lock = |version: &str| {
        format!("[[tools.terraform]]\nversion = \"{version}\"\nbackend = \"aqua:hashicorp/terraform\"\n")
    };
    let (alias, no_locks) = ("[tool_alias.terraform.versions]\nold = \"1.9.2\"\n", "[settings]\nlockfile = false\n");
    for (files, version) in [
        (vec![("mise.toml", tools("1.9"))], "1.9.8"),
        (vec![("mise.toml", tools("1.9")), ("mise.lock", lock("1.9.2"))], "1.9.2"),
        (vec![("mise.toml", tools("latest")), ("mise.lock", lock("1.9.2"))], "1.9.2"),
        (vec![("mise.toml", tools("1.10")), ("mise.lock", lock("1.9.2"))], "1.10.3"),
        (vec![("mise/config.toml", tools("1.9")), ("mise/mise.lock", lock("1.9.2"))], "1.9.2"),
        (vec![(".mise.local.toml", tools("1.9")), ("mise.local.lock", lock("1.9.2"))], "1.9.2"),
        (vec![("mise.toml", tools("1.9") + "[settings]\nlockfile = false\n"), ("mise.lock", lock("1.9.2"))], "1.9.8"),
        (vec![("mise.toml", tools("old") + "[tool_alias.terraform.versions]\nold = \"1.9.2\"\n")], "1.9.2"),
        (vec![("mise.toml", "[tools.terraform]\nversion = \"1.9.2\"\n".to_owned())], "1.9.2"),
        (vec![("mise.toml", "tools.terraform = [\"1.9.2\", \"1.10.3\"]\n".to_owned())], "1.9.2"),
        (vec![("mise.toml", "tools.terraform = []\n".to_owned())], "1.5.7"),
        (vec![("mise.toml", tools("old")), ("../mise.local.toml", alias.to_owned())], "1.9.2"),
        (vec![(".tool-versions", "terraform old\n".to_owned()), ("mise.toml", alias.to_owned())], "1.9.2"),
        (
            vec![
                ("mise.toml", tools("1.9")),
                ("mise.lock", lock("1.9.2")),
                ("../mise.local.toml", no_locks.to_owned()),
            ],
            "1.9.8",
        ),
        (vec![("mise.toml", "[tools]\n\"npm:terraform\" = \"1.9.2\"\n".to_owned())], "1.5.7"),
    ] {
        let written: Vec<PathBuf> = files.iter().map(|(file, text)| sandbox.write(file, text)).collect();
        assert_eq!(agreed(&sandbox, &[]), version, "{files:?}");
        written.iter().try_for_each(std::fs::remove_file).unwrap();
    }
}

#[test]
fn a_choice_for_another_system_is_passed_over() {
    let mut sandbox = shared_with_mise(&["1.9.2", "1.9.8"]);
    let elsewhere = "{ version = '1.9.2', os = ['windows'] }";
    sandbox.write(
        "mise.toml",
        format!("tools.terraform = [{elsewhere}, {{ version = '1.9.8', os = ['linux', 'macos'] }}]"),
    );
    // `mise current` does not heed `os`; what mise puts on PATH does.
    let active = |sandbox: &Sandbox| sandbox.command(parts::tool("mise")).args(["ls", "--current"]).run().ok();
    active(&sandbox).prints("1.9.8").never("1.9.2");
    assert_eq!(running(&sandbox), "1.9.8");

    sandbox.write("../mise.toml", tools("1.9.8"));
    sandbox.write("mise.toml", format!("tools.terraform = {elsewhere}"));
    sandbox.use_real(parts::TF_1_5);
    active(&sandbox).never("terraform");
    assert_eq!(running(&sandbox), "1.5.7");
}

#[test]
fn a_template_is_not_evaluated() {
    let mut sandbox = having(&["1.9.8"]);
    sandbox.use_real(parts::TF_1_5);
    sandbox.write("mise/config.toml", tools("{{ exec(command='touch ran; echo 1.9.8') }}"));
    assert_eq!(running(&sandbox), "1.5.7");
    assert!(!sandbox.exists("ran") && !sandbox.exists("mise/ran"));
}
