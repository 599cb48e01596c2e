//! The guard in units, whose configuration Terraform sees only as a copy.

use super::*;

/// As most teams have it: each unit's state is named after its directory.
const STATE_BY_DIRECTORY: &str = r#"
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_parent_terragrunt_dir()}/../../states/${path_relative_to_include()}.tfstate" }
}
"#;

#[test]
fn a_unit_that_is_behind_or_renamed_is_told_from_one_that_was_edited_or_added() {
    let sandbox = repository(&nulls(&["a", "b"]));
    sandbox.write("live/root.hcl", sandbox.read("live/root.hcl") + STATE_BY_DIRECTORY);
    sandbox.write(".gitignore", ".terragrunt-cache\n");
    sandbox.write(sandbox.home.join(".gitconfig"), "[user]\nname = test\nemail = test@example.com\n");
    let shell = |script: &str| typed(&sandbox, "", &format!("set -e; {script}")).run().ok();
    let plan = |unit: &str| typed(&sandbox, unit, "terragrunt plan").run().ok();
    typed(&sandbox, UNIT, "terragrunt apply -auto-approve").run().ok();
    shell("rm -r .git; git init -q -b main; git add -A; git commit -qm start; git clone -q --bare . ../origin");
    shell("git remote add origin ../origin; git fetch -q; git branch -qu origin/main; git clone -q ../origin ../mate");

    sandbox.write("../mate/modules/app/main.tf", nulls(&["a", "b", "theirs"]));
    typed(&sandbox, &format!("../mate/{UNIT}"), "TFSHIM_HOME=$HOME/mate terragrunt apply -auto-approve").run().ok();
    shell("git -C ../mate commit -qam add; git -C ../mate push -q; git fetch -q");
    plan(UNIT).says("your checkout has never had").says("null_resource.theirs").says("on origin/main added it");
    shell("git pull -q");
    sandbox.write("modules/app/main.tf", nulls(&["a", "b"]));
    plan(UNIT).never("warning");

    shell(&format!("git checkout -q .; cp -R '{UNIT}' live/second; rm -r live/second/.terragrunt-cache"));
    plan("live/second").never("warning");
    shell(&format!("rm -r '{UNIT}'"));
    plan("live/second").says("creates 3 resources that another state already holds").says("my app, which is gone");
}
