use super::*;

fn layer(name: &str, trust_level: TrustLevel, text: &str) -> Layer {
    Layer { path: name.into(), content: Ok(text.into()), trust_level, trust_command: "tfshim trust".to_owned() }
}

fn user(text: &str) -> Layer {
    layer("/config.toml", TrustLevel::User, text)
}

fn load(layers: &[Layer]) -> Config {
    Config::of_layers(&Env::new("/", &[]), layers)
}

/// Which copies are stopped.
fn stopped(config: &Config) -> &'static str {
    if config.unapplied_remote().is_some() { "remote" } else { "none" }
}

#[test]
fn a_mistake_stops_only_remote_copies_that_it_may_concern_and_always_stops_clear_ones() {
    let without_mark: String = "[backups]\nremote = false".chars().flat_map(|c| [c, '\0']).collect();
    for (text, expected) in [
        ("[backups]\nrecipient = ['x']", "none"),
        ("[backups]\nRecepients = ['x']", "none"),
        ("[backups]\nrecipients = 'x'", "none"),
        ("[backups]\nrecipients = ['']", "none"),
        ("[backups]\nrecipients = ['x'", "none"),
        ("[backups]\nrecipients = []\nrecipient = ['x']", "none"),
        ("[backups]\nencrypt = true", "none"),
        ("[backups]\nkey = 'age1qqq'", "none"),
        ("[backups]\nidentty = 'key.txt'", "none"),
        ("[backups]\nidentity = ['key.txt']", "none"),
        ("[backups.encryption]\nkeys = []", "none"),
        ("[backup]\nrecipients = ['x']", "none"),
        ("[[backups]]\nrecipients = ['x']", "none"),
        ("recipients = ['x']", "none"),
        ("[guard]\nrecipients = ['x']", "none"),
        ("[[hooks]]\nwhen = 'pre'\nrun = 'true'\nrecipients = ['x']", "none"),
        ("backups:\n  recipients:\n    - x", "none"),
        ("# ours\r[backups]\rrecipients = ['x']\r", "none"),
        ("[backups]\nreci\u{200b}pients = ['x']", "none"),
        ("[install]\nterraform_mirror = 'https://example.com/hashicorp-remote", "none"),
        ("[[hooks]]\nrun = 'git remote update", "none"),
        (&without_mark, "remote"),
        ("[backups]\nremote = 'false", "remote"),
        ("[backup]\nremote = false", "remote"),
        ("[backups]\nremot = false", "remote"),
        ("[backups]\nremote_state = false", "remote"),
        ("[backups]\nremote = 'false'", "remote"),
        ("[backups]\nremote = False", "remote"),
        ("[backups]\nremote\u{a0}= false", "remote"),
        ("[backups]\nremote = true\nremote = false", "remote"),
        ("[backup]\nremote = true", "none"),
        ("[backups]\nkeep_lst = 1\nmax_age = 3", "none"),
        ("[guard]\nmode = off\n# recipients = ['x']", "none"),
        ("[[hooks]]\nwhen = 'before'\nrun = 'git remote update'", "none"),
    ] {
        for trust_level in
            [TrustLevel::User, TrustLevel::Trusted, TrustLevel::Edited { secrecy: Vec::new() }, TrustLevel::Untrusted]
        {
            let config = load(&[user("backups.recipients = []"), layer("/file", trust_level.clone(), text)]);
            assert_eq!((stopped(&config), config.wants_clear_copies()), (expected, false), "{trust_level:?}: {text}");
            let told = config.problems.iter().filter(|problem| problem.contains("no backup of")).count();
            assert_eq!(told, usize::from(stopped(&config) != "none"), "{trust_level:?}: {text}: {:?}", config.problems);
        }
    }
}

#[test]
fn a_wish_stands_until_a_layer_that_the_user_vouches_for_settles_it() {
    let (keys, off, local) = ("backups.recipients = ['x']", "backups.recipients = []", "backups.remote = false");
    let untrusted = |text| layer("/a/b/file", TrustLevel::Untrusted, text);
    let trusted = |text| layer("/a/file", TrustLevel::Trusted, text);
    let replaced = |text| layer("/file", TrustLevel::Replaced { by: "/a/file".into() }, text);
    let unreadable = || Layer { content: Err("cannot read it".to_owned()), ..user("") };
    let cases = [
        (vec![untrusted(local)], "remote"),
        (vec![untrusted(off), untrusted("backups.remote = true")], "none"),
        (vec![user(keys), untrusted(keys), untrusted(local)], "none"),
        (vec![user("backups = { recipients = ['x'], remot = false }"), untrusted(local)], "remote"),
        (vec![user(keys), layer("/file", TrustLevel::Edited { secrecy: Vec::new() }, local)], "remote"),
        (vec![replaced(local), trusted("")], "remote"),
        (vec![replaced(local), trusted("backups.remote = true")], "none"),
        (vec![unreadable()], "remote"),
        (vec![unreadable(), trusted(keys)], "remote"),
    ];
    for (at, (layers, expected)) in cases.iter().enumerate() {
        assert_eq!(stopped(&load(layers)), *expected, "case {at}");
    }
    for (at, (layers, is_clear)) in [
        (vec![], false),
        (vec![user(off)], true),
        (vec![untrusted(off)], false),
        (vec![user(off), untrusted(keys)], false),
        (vec![user(off), untrusted("backups.identity = 'key'")], false),
        (vec![user(off), replaced(keys), trusted("")], false),
        (vec![replaced(keys), trusted(off)], true),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(load(layers).wants_clear_copies(), *is_clear, "case {at}");
    }
    assert!(
        load(&[unreadable()]).has_unapplied_limits()
            && load(&[user("[backup]\nkeep_days = 900")]).has_unapplied_limits()
    );
    assert!(!load(&[untrusted("backups.keep_days = 'x'")]).has_unapplied_limits());
}

#[test]
fn variables_can_be_mistaken_and_can_mend_a_file_s_mistake() {
    for (file, name, value, expected) in [
        ("", "TFSHIM_BACKUP_RECIPIENTS", "x", "none"),
        ("", "TFSHIM_BACKUPS_RECIPIENT", "x", "none"),
        ("", "TFSHIM_BACKUPS_RECIPIENTS", ",", "none"),
        ("", "TFSHIM_BACKUP_REMOTE", "false", "remote"),
        ("", "TFSHIM_BACKUPS_REMOTE", "flase", "remote"),
        ("", "TFSHIM_HOOK_DIR", "/remote/age1", "none"),
        ("backup.remote = false", "TFSHIM_BACKUPS_REMOTE", "true", "none"),
        ("backup.recipients = ['x']", "TFSHIM_BACKUPS_RECIPIENTS", "none", "none"),
    ] {
        let config = Config::of_layers(&Env::new("/", &[(name, value)]), &[user(file)]);
        assert_eq!(stopped(&config), expected, "{name}={value}");
        assert_eq!(config.problems.is_empty(), name == "TFSHIM_HOOK_DIR", "{name}={value}");
    }
}

#[test]
fn an_untrusted_file_takes_nothing_from_the_trusted_one_above() {
    let above = "guard.mode = 'strict'\nproviders.platforms = ['a_b']\nbackups = { required = true, recipients = ['x'] }\n\
                 [[hooks]]\nwhen = 'pre'\nrun = 'true'";
    let loosening =
        "guard.mode = 'off'\nproviders.platforms = ['c_d']\nbackups = { required = false, recipients = [] }";
    for (below, platforms) in [("", &["a_b"][..]), (loosening, &["a_b", "c_d"])] {
        let config = load(&[layer("/a", TrustLevel::Trusted, above), layer("/b", TrustLevel::Untrusted, below)]);
        assert_eq!((config.guard.mode, config.backups.required, config.hooks.len()), (GuardMode::Strict, true, 1));
        assert_eq!(config.backups.recipients, ["x"]);
        assert_eq!(config.providers.platforms, platforms);
    }
}

#[test]
fn the_guard_s_lists_add_up_and_only_ignoring_needs_trust() {
    let lists = |name| format!("guard = {{ data = ['{name}'], protect = ['{name}'], ignore = ['{name}'] }}");
    let layers = [
        user(&lists("user")),
        layer("/file", TrustLevel::Replaced { by: "/a/file".into() }, &lists("replaced")),
        layer("/a/file", TrustLevel::Trusted, &lists("trusted")),
        layer("/a/b/file", TrustLevel::Untrusted, &lists("untrusted")),
        layer("/a/b/c/file", TrustLevel::Untrusted, "guard = { data = [], protect = [] }"),
    ];
    let guard = Config::of_layers(&Env::new("/", &[("TFSHIM_GUARD_IGNORE", "a.*, b")]), &layers).guard;
    assert_eq!(guard.data, ["user", "replaced", "trusted", "untrusted"]);
    assert_eq!(guard.protect, guard.data);
    assert_eq!(guard.ignore, ["user", "trusted", "a.*", "b"]);
}

#[test]
fn characters_that_only_look_right_are_named() {
    for (text, expected) in [
        ("[guard]\nmode\u{a0}= 'off'", ":2: column 5 holds a non-breaking space (U+00A0)"),
        ("[guard]\nmode =\u{a0}'off'", ":2: column 7 holds a non-breaking space"),
        ("[guard]\u{a0}\nmode = 'off'", ":1: column 8 holds a non-breaking space"),
        ("[guard]\n\u{a0}\nmode = 'off'", ":2: column 1 holds a non-breaking space"),
        ("[guard]\n\u{3000}mode = 'off'", ":2: column 1 holds an unusual space"),
        ("[guard]\nmode = \u{201c}off\u{201d}", ":2: column 8 holds a curly quote"),
        ("[guard]\nmode = \"off\u{201d}", ":2: column 12 holds a curly quote"),
        ("[guard]\nmo\u{200b}de = 'off'", ":2: column 3 holds an invisible character"),
        ("# first file\n\u{feff}[guard]", ":2: column 1 holds a byte order mark"),
        ("[guard]\nmode \u{ff1d} 'off'", ":2: column 6 holds a character that is not ASCII"),
        ("[guard]\rmode = 'off'\r", ":1: a line ends in a carriage return"),
        ("[\0g\0]\0", "UTF-16"),
        ("[guard]\nmode = off # \u{201c}off\u{201d}", "fix the TOML there"),
    ] {
        let problems = load(&[user(text)]).problems;
        assert!(problems.len() == 1 && problems[0].contains(expected), "{text:?}: {problems:?}");
    }
}

#[test]
fn sizes_are_decimal_unless_they_say_otherwise() {
    for (size, bytes) in [("7", 7), ("'7'", 7), ("'1.5 MB'", 1_500_000), ("'2g'", 2_000_000_000), ("'1KiB'", 1024)] {
        assert_eq!(load(&[user(&format!("backups.max_size = {size}"))]).backups.max_size, bytes, "{size}");
    }
    for size in ["'-1MB'", "'1,5GB'", "'GB'", "'2 bananas'"] {
        assert!(load(&[user(&format!("backups.max_size = {size}"))]).has_unapplied_limits(), "{size}");
    }
}

#[test]
fn huge_files_get_a_short_answer() {
    let platforms: String = (0..80_000).map(|at| format!("'a_{at}',")).collect();
    let config = load(&[layer("/file", TrustLevel::Untrusted, &format!("providers.platforms = [{platforms}]"))]);
    assert!(config.providers.platforms.is_empty() && config.problems[0].contains("at most 64"));
    let keys: String = (0..1000).map(|at| format!("k{at} = 1\n")).collect();
    let config = load(&[user(&format!("{keys}remote = false"))]);
    assert_eq!((config.problems.len(), stopped(&config)), (10, "remote"));
    assert!(!config.unapplied_remote().unwrap().is_reported);
}
