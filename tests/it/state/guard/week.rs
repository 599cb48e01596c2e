//! A week of a team's work on AWS: two people, a CI runner, a git remote and states in s3. Every accident must be
//! named in time, and no ordinary run may get a warning.

mod stage;

use std::fmt::Write;

use self::stage::Who::{self, Mate, Me, Runner};
use self::stage::{Stage, fixtures};
use crate::support::aws::{Aws, PROVIDER};
use crate::support::manual::assert_shows;

const PLAN: &str = "cd app; terraform plan -var-file=prod.tfvars";
const APPLY: &str = "cd app; terraform apply -var-file=prod.tfvars";
const INIT: &str = "cd app; $TF init";
const SHARE: &str = "git add -A; git commit -qm Edit; git push -q";
const UNDO: &str = "git reset -q --hard; git clean -qfd";
const PULL: &str = "git pull -q";
const ANOTHER_ACCOUNT: &str = r#"provider "aws" {
  assume_role { role_arn = "arn:aws:iam::222222222222:role/admin" }
}"#;
/// The accidents whose messages docs/guard.md shows, by the starts of their titles.
const IN_THE_MANUAL: [&str; 2] = ["A database's name", "I apply, having fetched"];

#[test]
#[ignore = "runs the aws provider some sixty times; run it by name"]
fn a_week_on_aws() {
    play(Stage::new(true));
}

#[test]
fn the_recorded_week() {
    play(Stage::new(false));
}

fn play(stage: Stage) {
    let mut week = Week { stage, said: String::new(), ordinary: 0, accidents: 0, faults: Vec::new() };
    for day in [set_up, teammates, data, refactoring, teammates_refactor, upgrades, other_checkouts, wrong_states] {
        day(&mut week);
    }
    let Week { said, ordinary, accidents, faults, .. } = week;
    println!("{ordinary} ordinary runs, {accidents} accidents, {} faults", faults.len());
    snapbox::assert_data_eq!(said, snapbox::file!["../../../fixtures/week/messages.txt"].raw());
    assert!(faults.is_empty() && ordinary >= 25 && accidents >= 20, "{}", faults.join("\n"));
}

fn set_up(week: &mut Week) {
    let me = week.stage.machine(Me);
    for dir in ["app", "jobs"] {
        me.write(
            format!("{dir}/backend.tf"),
            format!("terraform {{\n  backend \"s3\" {{\n{}\n  }}\n}}\n{PROVIDER}", Aws::backend(dir)),
        );
    }
    let policy = r#"jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }] })"#;
    let role = |label: &str, name: &str| {
        format!("resource \"aws_iam_role\" \"{label}\" {{\n  name = \"{name}\"\n  assume_role_policy = {policy}\n}}\n")
    };
    let moved = "moved {\n  from = aws_iam_role.this\n  to = aws_iam_role.main\n}\n";
    let versions = [
        ("v1", role("this", "deployer")),
        ("v2", role("this", "deployer-role")),
        ("v3", role("main", "deployer") + moved),
    ];
    for (version, text) in versions {
        me.write(me.root.join("shared/role.git/main.tf"), text);
        week.shell(
            Me,
            &format!("cd $WEEK/role.git; git init -q; git add -A; git commit -qm Release; git tag {version}"),
        );
    }
    week.shell(
        Me,
        &format!("cp -R '{}'/. .; printf '.terraform/\\nout/\\n' >.gitignore", fixtures().join("repository").display()),
    );
    week.stage.unseen(Me, "cd app; $TF init; cd ../jobs; $TF init");
    week.shell(Me, "git init -q --bare $WEEK/shop.git; git init -q; git remote add origin https://git.test/shop.git");
    week.shell(Me, "git add -A; git commit -qm Start; git push -qu origin main");
    week.ordinary("The first apply", Me, APPLY);
    week.ordinary("The first apply of a second project", Me, "cd jobs; terraform apply");
    week.shell(Mate, "git clone -q https://git.test/shop.git .");
    week.stage.unseen(Mate, INIT);
    week.ordinary("A fresh clone, which lacks a local_file that git ignores", Mate, PLAN);
}

fn teammates(week: &mut Week) {
    week.add(
        Mate,
        "payments",
        r#"resource "aws_dynamodb_table" "payments" {
  name         = "payments"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "id"
  attribute {
    name = "id"
    type = "S"
  }
}"#,
    );
    week.add(Mate, "trial", &parameter("trial"));
    week.add(Mate, "banner", &parameter("banner"));
    week.ordinary("A teammate adds a table and two parameters", Mate, APPLY);
    week.shell(Mate, SHARE);
    week.accident(
        "I plan without having fetched that",
        Me,
        PLAN,
        &["has never had", "payments  (holds data)", "`git pull`"],
    );
    week.shell(Me, "git fetch -q");
    week.accident(
        "I apply, having fetched it and not merged it",
        Me,
        APPLY,
        &["has never had", "on origin/main added"],
    );
    week.shell(Me, "git pull -q; rm app/trial.tf");
    week.ordinary("I pull, and delete one of those parameters", Me, APPLY);
    week.shell(Me, SHARE);
}

fn data(week: &mut Week) {
    week.shell(Me, "sed -i.old s/cart_id/user_id/ app/main.tf");
    week.accident(
        "A table's key changes",
        Me,
        APPLY,
        &["destroys data", "aws_dynamodb_table.carts  (forced by hash_key)"],
    );
    week.ordinary(
        "The same with the -replace that was offered",
        Me,
        &format!("{PLAN} -replace=aws_dynamodb_table.carts"),
    );
    week.shell(Me, &format!("{UNDO}; rm app/alerts.tf; sed -i.old '/db_name/s/orders/shop/' app/main.tf"));
    week.accident(
        "A database's name changes among 13 deletions",
        Me,
        APPLY,
        &["aws_db_instance.orders  (forced by db_name)"],
    );
    week.shell(Me, &format!("{UNDO}; rm app/auditor.tf"));
    week.accident("A block with prevent_destroy is deleted", Me, APPLY, &["auditor  (protected by prevent_destroy)"]);
    let destroy = "cd app; terraform destroy -var-file=prod.tfvars";
    week.accident(
        "A destroy of production",
        Me,
        destroy,
        &["destroys data", "workspace default", "aws_s3_bucket.this"],
    );
    week.shell(Me, UNDO);
    week.accident(
        "A destroy of the network",
        Me,
        &format!("{destroy} -target=module.network"),
        &["aws_db_instance.orders"],
    );
    week.ordinary("A destroy of the very table", Me, &format!("{PLAN} -destroy -target=aws_dynamodb_table.carts"));
    week.accident(
        "No variable file",
        Me,
        "cd app; terraform apply",
        &["lacks prod.tfvars", "aws_ssm_parameter.endpoint"],
    );
    week.accident(
        "Staging's variable file",
        Me,
        "cd app; terraform plan -var-file=staging.tfvars",
        &["uses staging.tfvars"],
    );
}

fn refactoring(week: &mut Week) {
    week.shell(Me, r#"echo 'locals { staff = ["ann", "cy", "di"] }' >app/staff.tf"#);
    let said = week.accident("A name leaves the middle of a list", Me, PLAN, &["shift", "state mv"]);
    for command in said.lines().map(str::trim).filter(|line| line.starts_with("terraform ")) {
        week.ordinary("One of the commands that end the shift", Me, &format!("cd app; {command}"));
    }
    week.ends_with("The apply after them", " 1 destroyed");

    week.shell(
        Me,
        r#"sed -i.old 's/"carts" {/"baskets" {\
  tags = { team = "shop" }/' app/main.tf; rm app/*.old"#,
    );
    week.accident(
        "A table is renamed and gains a tag",
        Me,
        PLAN,
        &["carts  (holds data)", "to   = aws_dynamodb_table.baskets"],
    );
    week.shell(Me, "cd app; tfshim guard show --hcl >>moved.tf");
    week.ends_with("The apply with that block pasted", " 0 destroyed");

    week.shell(
        Me,
        r#"sed -i.old 's/module "network"/module "vpc"/; s/module.network/module.vpc/' app/main.tf; rm app/*.old"#,
    );
    week.stage.unseen(Me, "cd app; $TF get");
    week.accident("A module is renamed", Me, PLAN, &["from = module.network\n"]);
    week.shell(Me, "cd app; tfshim guard show --hcl >>moved.tf");
    week.ends_with("The apply with that one block pasted", " 0 destroyed");
    week.shell(Me, SHARE);
}

fn teammates_refactor(week: &mut Week) {
    week.shell(Mate, r#"git pull -q; sed -i.old 's/"payments" {/"billing" {/' app/payments.tf; rm app/*.old"#);
    week.add(Mate, "billing", "moved {\n  from = aws_dynamodb_table.payments\n  to = aws_dynamodb_table.billing\n}");
    week.stage.unseen(Mate, "cd app; $TF get");
    week.ordinary("A teammate pulls all that, and renames a table with a moved block", Mate, APPLY);
    week.shell(Mate, SHARE);
    week.accident("I plan without their moved block", Me, PLAN, &["checkout lacks", "`git pull`"]);
    week.shell(Me, PULL);

    week.shell(Mate, r#"rm app/banner.tf; echo 'locals { staff = ["ann", "cy"] }' >app/staff.tf"#);
    week.ordinary("A teammate removes a parameter, and the last name of the list", Mate, APPLY);
    week.shell(Mate, SHARE);
    week.shell(Me, "git fetch -q");
    week.accident(
        "I apply without that",
        Me,
        APPLY,
        &["2 resources that someone else took out", "on origin/main removed"],
    );
    week.shell(Me, r#"git pull -q; echo 'locals { staff = ["ann", "cy", "ed"] }' >app/staff.tf"#);
    week.ordinary("I pull, and append another name", Me, PLAN);
    week.ordinary("I apply it", Me, APPLY);
    week.shell(Me, SHARE);

    week.stage.unseen(Mate, "cd app; $TF state rm 'aws_iam_user.staff[0]' aws_dynamodb_table.billing");
    week.shell(Me, PULL);
    week.accident("A teammate has taken a table out of the state", Me, PLAN, &["billing  (held data)", "import {"]);
    week.shell(Me, "cd app; tfshim guard show --hcl >imports.tf");
    week.ends_with("The apply with those blocks pasted", "2 imported, 0 added");
    week.shell(Me, UNDO);
}

fn upgrades(week: &mut Week) {
    week.shell(Me, "sed -i.old s/ref=v1/ref=v2/ app/main.tf");
    week.stage.unseen(Me, "cd app; $TF get");
    week.accident(
        "A module's new version replaces a role",
        Me,
        PLAN,
        &["module.deployer v1 -> v2", "(forced by name)"],
    );
    week.shell(Me, "sed -i.old s/ref=v2/ref=v3/ app/main.tf");
    week.stage.unseen(Me, "cd app; $TF get");
    week.ends_with("A major version that brings its own moved blocks", " 0 destroyed");

    week.stage.offer_provider(Me, "random", "3.9.0");
    week.shell(Me, "sed -i.old 's,/endpoint,/url,' app/main.tf");
    week.stage.unseen(Me, "cd app; $TF init -upgrade");
    week.ordinary("I bump one provider, and change an attribute of another's resource", Me, APPLY);

    week.shell(Me, "sed -i.old s/web:1/web:2/ app/main.tf; sed -i.old s/13/30/ app/alerts.tf");
    week.ordinary("A deploy replaces a task definition and what it triggers", Me, APPLY);

    week.shell(
        Me,
        r#"sed -i.old 's/module "logs"/module "assets"/; s/shop-logs/shop-assets/' app/main.tf; rm app/*.old"#,
    );
    week.stage.unseen(Me, "cd app; $TF get");
    let said = week.run("I retire one bucket module and add another", Me, APPLY, Some("yes")).1;
    week.expect(
        said.matches("warning:").count() == 1 && said.contains("destroys data") && !said.contains("moved"),
        &said,
    );
    week.ordinary += 1;
    week.shell(Me, SHARE);
}

fn other_checkouts(week: &mut Week) {
    week.shell(Me, "git worktree add -q ../second; cp -R app/.terraform ../second/app; rm ../second/app/alerts.tf");
    week.ordinary(
        "A second worktree deletes most of the state's blocks",
        Me,
        &PLAN.replace("cd app", "cd ../second/app"),
    );
    week.shell(Mate, "git pull -q; rm app/alerts.tf; git commit -qam Edit; git push -q origin HEAD:tidy");
    week.shell(Runner, "git clone -q --depth 1 --branch tidy file://$WEEK/shop.git .");
    week.stage.offer_provider(Runner, "random", "3.9.0");
    week.stage.unseen(Runner, INIT);
    week.ordinary(
        "CI plans a deletion in a shallow clone",
        Runner,
        &format!("{PLAN} -target=aws_cloudwatch_event_bus.alerts"),
    );
    week.shell(Runner, "sed -i.old '/db_name/s/orders/shop/' app/main.tf");
    week.accident("CI plans to replace the database", Runner, PLAN, &["aws_db_instance.orders  (forced by db_name)"]);
}

fn wrong_states(week: &mut Week) {
    week.shell(Me, "sed -i.old s/schedules/nothing/ jobs/main.tf");
    week.stage.unseen(Me, "cd jobs; $TF get");
    week.accident("A module's source leads to no resources", Me, "cd jobs; terraform apply", &["all 11 resources"]);
    week.shell(Me, UNDO);
    week.stage.unseen(Me, "cd jobs; $TF get");

    week.shell(Me, r#"cp -R jobs staging; sed -i.old '/prefix/s/"jobs"/"staging"/' staging/main.tf"#);
    week.accident(
        "A directory is copied with its key",
        Me,
        "cd staging; terraform apply",
        &["last applied from /project/jobs"],
    );
    week.shell(Me, r#"sed -i.old 's/key = "jobs"/key = "staging"/' staging/backend.tf; rm staging/*.old"#);
    week.stage.unseen(Me, "cd staging; $TF init -reconfigure");
    week.ordinary("With a key of its own, it is a second environment", Me, "cd staging; terraform apply");
    week.shell(Me, SHARE);

    week.shell(Mate, "git reset -q --hard origin/main; git pull -q");
    week.stage.unseen(Mate, "cd staging; $TF init");
    week.ordinary("A teammate destroys staging", Mate, "cd staging; terraform destroy");
    week.ordinary("I plan to bring it back", Me, "cd staging; terraform plan");
    week.ordinary("I bring it back", Me, "cd staging; terraform apply");

    week.shell(Me, r#"mv jobs batch; sed -i.old 's/key = "jobs"/key = "batch"/' batch/backend.tf"#);
    week.stage.unseen(Me, "cd batch; $TF init -reconfigure");
    week.accident(
        "A directory is renamed, and its key with it",
        Me,
        "cd batch; terraform apply",
        &["another state already holds"],
    );
    week.shell(Me, &format!("mv batch jobs; {UNDO}"));
    week.stage.unseen(Me, "cd jobs; $TF init -reconfigure; s3 jobs -X DELETE");
    week.accident("A state is deleted", Me, "cd jobs; terraform apply", &["is gone", "backup restore"]);
    week.stage.unseen(Me, "s3 staging | s3 jobs -X PUT -H 'Content-Type: application/json' --data-binary @-");
    week.accident(
        "Another state is copied in its place, and destroy follows",
        Me,
        "cd jobs; terraform destroy",
        &["another lineage"],
    );

    week.stage.machine(Me).write("staging/account_override.tf", ANOTHER_ACCOUNT);
    // Terraform finds nothing to destroy, and so asks no question.
    let said = week.run("A destroy in another account", Me, "cd staging; terraform destroy", None).1;
    week.expect(said.contains("forgot 11 resources") && said.contains("backup restore"), &said);
    week.accidents += 1;
}

fn parameter(name: &str) -> String {
    format!(
        "resource \"aws_ssm_parameter\" \"{name}\" {{\n  name = \"/{name}\"\n  type = \"String\"\n  value = \"on\"\n}}"
    )
}

struct Week {
    stage: Stage,
    /// Each run's title and its whole messages.
    said: String,
    ordinary: usize,
    accidents: usize,
    /// The week goes on after a wrong answer, since a live one is too long to run for each.
    faults: Vec<String>,
}

impl Week {
    #[track_caller]
    fn shell(&self, who: Who, script: &str) {
        self.stage.shell(who, script);
    }

    fn add(&self, who: Who, file: &str, block: &str) {
        self.stage.machine(who).write(format!("app/{file}.tf"), format!("{block}\n"));
    }

    /// Returns the screen.
    #[track_caller]
    fn ordinary(&mut self, title: &str, who: Who, line: &str) -> String {
        let (screen, said) = self.run(title, who, line, asks(line).then_some("yes"));
        self.expect(
            !said.contains("warning:") && !said.contains("backup restore"),
            &format!("false alarm: {title}\n{said}"),
        );
        self.ordinary += 1;
        screen
    }

    /// An ordinary apply of mine, with these totals.
    #[track_caller]
    fn ends_with(&mut self, title: &str, totals: &str) {
        let screen = self.ordinary(title, Me, APPLY);
        self.expect(screen.contains(totals), &format!("{title} did not end with {totals}"));
    }

    /// The warning must stand above the question, which is answered with no. Returns the messages.
    #[track_caller]
    fn accident(&mut self, title: &str, who: Who, line: &str, texts: &[&str]) -> String {
        let (screen, _) = self.run(title, who, line, asks(line).then_some("no"));
        let in_time = self.stage.messages(screen.split("Enter a value").next().unwrap());
        let is_named = in_time.contains("warning:") && texts.iter().all(|text| in_time.contains(text));
        self.expect(is_named, &format!("missed: {title}\n{in_time}"));
        self.accidents += 1;
        if IN_THE_MANUAL.iter().any(|start| title.starts_with(start)) {
            assert_shows("guard.md", &in_time.replace("[COMMIT]", "4f2a9c1").replace("[TIME]", "2 hours"));
        }
        in_time
    }

    /// Returns the screen and the messages on it.
    #[track_caller]
    fn run(&mut self, title: &str, who: Who, line: &str, answer: Option<&str>) -> (String, String) {
        let screen = self.stage.run(who, line, answer);
        let said = self.stage.messages(&screen);
        println!("## {title}\n{said}");
        writeln!(self.said, "## {title}\n{said}").unwrap();
        (screen, said)
    }

    fn expect(&mut self, holds: bool, fault: &str) {
        self.faults.extend((!holds).then(|| fault.to_owned()));
    }
}

fn asks(line: &str) -> bool {
    line.contains("terraform apply") || line.contains("terraform destroy")
}
