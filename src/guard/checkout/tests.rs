//! The judgements, against the answers of real git.

use std::process::Command;

use super::*;
use crate::env::Env;

/// A remote, my clone of it and a teammate's. Each commit is a minute after the one before.
struct Team {
    root: tempfile::TempDir,
    baseline: Option<String>,
}

/// `put FILE WORD…` writes a block for each `t.NAME`, and each other word as a list. `save` commits, and `share` pushes.
const SHELL: &str = r#"set -e
put() { f=$1; shift; mkdir -p "$(dirname "$f")"; : >"$f"; for w; do case $w in
  t.*=*) b=${w#t.}; printf 'resource "t" "%s" {\n  n = 1\n  %s\n}\n' "${b%%=*}" "$(echo "${w#*=}" | sed 's/=/ = /')";;
  t.*) printf 'resource "t" "%s" {\n  n = 1\n}\n' "${w#t.}";;
  *) printf '  "%s",\n' "$w";; esac >>"$f"; done; }
save() { t=$(($(cat ../clock) + 60)); echo $t >../clock; git add -A; GIT_COMMITTER_DATE="$t +0000" git commit -qm edit; }
share() { save; git push -q origin HEAD; }
"#;

impl Team {
    fn new() -> Self {
        let mut team = Self { root: tempfile::tempdir().unwrap(), baseline: None };
        team.run("echo 1700000000 >clock; git init -q --bare -b main origin; git clone -q origin mate; cd mate");
        team.run("cd mate; git checkout -qB main; put p/main.tf t.a t.b t.list=count=2; put p/names.tfvars x y; share");
        team.run("git clone -q origin me");
        team.baseline = Some(team.run("cd me; git rev-parse HEAD").trim().to_owned());
        team
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{SHELL}{script}")]).current_dir(self.root.path());
        bash.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.root.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            bash.env(name, "test");
        }
        let output = bash.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// `-t.a` deletes a resource whose block is gone unless it has a key, `+` creates one again, and `!` replaces one
    /// for its `size`. Only `t.named` has its keys written out.
    fn explain(&self, change: &str, origin: Origin) -> String {
        let (sign, address) = change.split_at(1);
        let git = Git::containing(&Env::new("/", &[("PATH", "/usr/bin:/bin")]), &self.root.path().join("me")).unwrap();
        let (project, levels) = (Path::new("p"), levels(address));
        let baseline = self.baseline.as_deref().filter(|_| origin != Origin::Unknown);
        let answers = Questions { git: &git, project, modules: Some(vec![project.into()]), baseline, was_dirty: true }
            .ask()
            .unwrap();
        let mut wanted = Wanted::default();
        wanted.add(&levels[0]);
        let scope = Scope { project: project.into(), ..Scope::default() };
        let suspect = Suspect {
            action: match sign {
                "-" => LossAction::Destroy,
                "+" => LossAction::Create,
                _ => LossAction::Replace,
            },
            dirs: vec![Some(project)],
            project,
            staying_key: Some("prod-x"),
            unlisted: (levels[0].block == "t.named").then_some(0),
            undeclared: (sign == "-" && levels[0].key.is_empty()).then_some(0),
            is_end_of_a_list: levels[0].index().is_some_and(|index| index > 0),
            levels,
            forced_by: &["size".to_owned()].into(),
            origin,
            last_seen: Some(Timestamp::UNIX_EPOCH),
        };
        match History::new(&answers, |patches| Log::parse(patches, &wanted, &scope)).explain(&suspect) {
            None => String::new(),
            Some(Explanation::BeyondHistory) => "beyond".to_owned(),
            Some(Explanation::MayBeBehind(_)) => "maybe".to_owned(),
            Some(Explanation::OwnChange) => "own".to_owned(),
            Some(Explanation::Behind(Behind { commit: None, .. })) => "behind".to_owned(),
            Some(Explanation::Behind(Behind { commit: Some(commit), .. })) => {
                format!("{:?}", commit.branch).replace('"', "")
            }
        }
    }
}

/// A change, and what it is put down to: if it came from here, came from elsewhere, and on a machine with no memory.
type Expected<'a> = (&'a str, [&'a str; 3]);

/// Each step is a script, and what holds after it.
#[track_caller]
fn assert_story(steps: &[(&str, &[Expected])]) {
    let team = Team::new();
    for (script, changes) in steps {
        team.run(script);
        for (change, expected) in *changes {
            let found = [Origin::Here, Origin::Elsewhere, Origin::Unknown].map(|origin| team.explain(change, origin));
            assert_eq!(found, *expected, "{change} after: {script}");
        }
    }
}

const MAIN: &str = "Upstream(origin/main)";

#[test]
fn a_teammate_s_resource_is_theirs_until_it_has_been_pulled() {
    assert_story(&[
        ("cd mate; put p/new.tf t.new; share", &[("-t.new", ["", "behind", "behind"]), ("-t.a", ["own"; 3])]),
        ("cd me; git fetch -q", &[("-t.new", [MAIN; 3])]),
        ("cd me; git pull -q; rm p/new.tf", &[("-t.new", ["own"; 3])]),
        ("cd me; share", &[("-t.new", ["own"; 3])]),
        ("cd mate; git pull -q; put p/again.tf t.new; share; cd ../me; git fetch -q", &[("-t.new", [MAIN; 3])]),
    ]);
}

#[test]
fn an_unmerged_branch_is_named_and_a_squashed_one_is_not() {
    assert_story(&[
        (
            "cd mate; git checkout -qb table; put p/new.tf t.new; share; cd ../me; git fetch -q",
            &[("-t.new", ["Remote(origin/table)"; 3])],
        ),
        ("cd me; git merge -q --squash origin/table; save; rm p/new.tf; share", &[("-t.new", ["own"; 3])]),
        (
            "cd me; git checkout -qb mine; put p/try.tf t.try; save; git checkout -q main",
            &[("-t.try", ["Local(mine)"; 3])],
        ),
        ("rm -rf me; git clone -q --depth 1 --no-single-branch file://$PWD/origin me", &[("-t.new", ["beyond"; 3])]),
    ]);
}

#[test]
fn a_block_of_the_same_name_in_another_directory_is_not_this_one() {
    assert_story(&[
        ("cd mate; put q/main.tf t.new; share; cd ../me; git fetch -q", &[("-t.new", ["", "behind", "behind"])]),
        ("cd me; git pull -q", &[("-t.new", ["", "behind", "behind"])]),
        // The project may have come from there.
        ("cd me; rm q/main.tf; share", &[("-t.new", ["", "behind", ""])]),
        (
            "cd me; put q/db.tf t.db; ln -s ../q/db.tf p/db.tf; share; rm p/db.tf; share",
            &[("-t.db", ["", "behind", ""])],
        ),
    ]);
}

#[test]
fn keys_indexes_and_attributes_are_held_against_the_history_too() {
    let unfetched = ["", "behind", ""];
    assert_story(&[
        (
            "cd mate; put p/names.tfvars x y z; put p/main.tf t.a=size=2 t.b t.list=count=3; share",
            &[("-t.b[\"z\"]", unfetched), ("-t.list[2]", unfetched), ("!t.a", [""; 3])],
        ),
        ("cd me; put p/mine.tf t.mine; save", &[("-t.list[2]", unfetched)]),
        (
            "cd me; git fetch -q",
            &[
                ("-t.b[\"z\"]", [MAIN; 3]),
                ("-t.list[2]", ["", MAIN, MAIN]),
                ("!t.a", [MAIN; 3]),
                ("!t.b", ["maybe"; 3]),
            ],
        ),
        ("cd me; git pull -q --rebase", &[("-t.b[\"z\"]", [""; 3]), ("-t.list[2]", [""; 3]), ("!t.a", [""; 3])]),
    ]);
}

#[test]
fn git_alone_tells_of_a_key_that_was_never_here_and_of_a_count_in_a_variable() {
    assert_story(&[
        ("", &[("-t.named[\"z\"]", ["", "behind", "behind"]), ("-t.named[\"y\"]", ["", "behind", ""])]),
        (
            "cd mate; echo 'n = 7' >p/n.tfvars; share; echo 'n = 8' >p/n.tfvars; share; cd ../me; git fetch -q",
            &[("-t.b[7]", ["", MAIN, MAIN]), ("-t.b[4]", ["", MAIN, ""]), ("-t.b[\"z\"]", ["", MAIN, ""])],
        ),
    ]);
}

#[test]
fn a_count_that_was_lowered_here_is_not_explained_by_the_same_number_elsewhere() {
    assert_story(&[(
        "cd me; echo 'n = 7' >p/n.tfvars; echo 'r = 6' >p/r.tfvars; share; echo 'n = 6' >p/n.tfvars; save
        cd ../mate; git pull -q; echo 'r = 7' >p/r.tfvars; share; cd ../me; git fetch -q",
        &[("-t.b[6]", ["", MAIN, ""])],
    )]);
}

#[test]
fn a_key_that_is_put_together_from_what_was_pulled_is_not_a_teammate_s() {
    assert_story(&[(
        "cd mate; put p/names.tfvars x y z; share; cd ../me; git pull -q; put p/names.tfvars x y prod; save",
        &[("-t.b[\"prod-z\"]", [""; 3]), ("-t.b[\"prod-w\"]", ["", "behind", ""])],
    )]);
}

#[test]
fn neither_an_unrelated_commit_nor_an_old_deletion_explains_what_has_just_come() {
    let mut team = Team::new();
    team.run("cd mate; put p/main.tf t.a; share; cd ../me; git pull -q");
    team.baseline = Some(team.run("cd me; git rev-parse HEAD").trim().to_owned());
    team.run("cd mate; put p/more.tf t.more; share; cd ../me; git pull -q");
    for change in ["-t.b", "-t.a[\"z\"]"] {
        assert_eq!(team.explain(change, Origin::Elsewhere), "behind", "{change}");
    }
}

#[test]
fn two_clones_are_related_and_two_projects_are_not() {
    let team = Team::new();
    team.run("cd me; put p/mine.tf t.mine; save; cd ..; git init -q blog; cd blog; put p/main.tf t.a; save");
    team.run("cd mate; put p/new.tf t.new; share; cd ..; git clone -q --depth 1 file://$PWD/origin shallow");
    let (env, dir) = (Env::new("/", &[("PATH", "/usr/bin:/bin")]), |name| team.root.path().join(name));
    let found = ["mate", "shallow", "blog"].map(|other| are_unrelated(&env, &dir("me"), &dir(other)));
    assert_eq!(found, [false, false, true]);
}

#[test]
fn pushing_what_the_last_plan_had_explains_no_later_change() {
    assert_story(&[(
        "cd me; put p/names.tfvars y; share; cd ../mate; git pull -q; put p/names.tfvars y z; share",
        &[("-t.list[1]", ["", "behind", ""]), ("+t.list[1]", ["behind", "behind", "behind"])],
    )]);
}

#[test]
fn what_left_the_state_is_a_teammate_s_removal_unless_a_fresh_fetch_shows_none() {
    assert_story(&[
        ("cd mate; put p/names.tfvars x; put p/main.tf t.a t.list=count=2; share", &[("+t.b", ["behind"; 3])]),
        ("cd me; git fetch -q", &[("+t.b", [MAIN; 3]), ("+t.a[\"y\"]", [MAIN; 3]), ("+t.list[1]", [MAIN; 3])]),
        (
            "cd me; git pull -q",
            &[("+t.b", ["own"; 3]), ("+t.list[1]", ["own"; 3]), ("+t.list[0]", [""; 3]), ("+t.a", [""; 3])],
        ),
    ]);
}

#[test]
fn no_program_that_the_repository_names_is_run() {
    let team = Team::new();
    team.run("cd mate; echo '* diff=x filter=x' >.gitattributes; put p/new.tf t.new; share; cd ../me; git pull -q");
    team.run("cd mate; put p/more.tf t.more; share; cd ../me; git fetch -q; put p/new.tf t.edited");
    team.run(
        "printf '#!/bin/sh\\ntouch %s/ran\\n' \"$PWD\" >spy; chmod +x spy; spy=$PWD/spy; cd me; git config log.showSignature true
        for key in diff.x.textconv diff.x.command diff.external filter.x.clean core.fsmonitor core.pager gpg.program \
            remote.origin.uploadpack; do git config $key $spy; done",
    );
    assert_eq!(team.explain("-t.more", Origin::Unknown), MAIN);
    assert!(!team.root.path().join("ran").exists());
    team.run("cd me; git log -p >/dev/null; test -e ../ran");
}

#[test]
fn a_terragrunt_copy_is_traced_to_the_directory_with_its_blocks() {
    let blocks = |names: &str| -> BTreeSet<String> { names.split(' ').map(str::to_owned).collect() };
    let committed = [("modules/app", "t.a t.b t.c"), ("modules/other", "t.a t.x t.y t.z")];
    let committed = committed.map(|(dir, names)| (PathBuf::from(dir), blocks(names))).into();
    let original = |names| judge::original_of(&blocks(names), &committed, Path::new("live/app"));
    assert_eq!((original("t.a t.b"), original("t.a t.p t.q")), (Some(Path::new("modules/app")), None));
}
