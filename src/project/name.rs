//! The name by which a person knows a state: its project or Terragrunt unit, and its workspace.

use std::path::Path;

use super::datadir::DEFAULT_WORKSPACE;
use crate::context::Context;
use crate::ledger::Run;
use crate::ui;

/// Such as `~/infra/live/app (prod)`.
pub fn of_project(ctx: &Context, project: &Path, workspace: &str) -> String {
    with_workspace(from_home(ctx, project), workspace)
}

/// For the state that a run worked on.
pub fn of_run(ctx: &Context, run: &Run) -> String {
    match own_file(run) {
        Some(file) => from_home(ctx, file),
        None if project_of(run).is_absolute() => of_project(ctx, project_of(run), &run.workspace),
        None => run.state.clone(),
    }
}

/// The name for a person, and the label for a script.
pub fn in_a_report(ctx: &Context, run: &Run) -> String {
    if ui::is_for_a_person() { of_run(ctx, run) } else { run.state.clone() }
}

/// A local state that is not where Terraform puts one by default, so that the project does not name it.
pub fn own_file(run: &Run) -> Option<&Path> {
    let file = run.state_file.as_ref().map(|_| Path::new(&run.state));
    file.filter(|file| !(file.ends_with("terraform.tfstate") && file.starts_with(&run.dir)))
}

/// Where the user keeps the project. Earlier releases noted only where Terraform ran.
pub fn project_of(run: &Run) -> &Path {
    let unit = || run.dir.split("/.terragrunt-cache/").next().unwrap_or_default();
    Path::new(if run.project.is_empty() { unit() } else { &run.project })
}

pub fn with_workspace(place: String, workspace: &str) -> String {
    if ["", DEFAULT_WORKSPACE].contains(&workspace) { place } else { format!("{place} ({})", ui::inline(workspace)) }
}

pub fn from_home(ctx: &Context, path: &Path) -> String {
    let below = |home: &Path| path.strip_prefix(home).ok().filter(|_| home.parent().is_some());
    match ctx.env.home().as_deref().and_then(below) {
        Some(rest) if !rest.as_os_str().is_empty() => format!("~/{}", ui::path(rest)),
        _ => ui::path(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Env;

    #[test]
    fn a_state_is_named_by_its_project_and_workspace() {
        let ctx = Context::load(Env::new("/nowhere", &[("HOME", "/home/me")]), None);
        let copy = "/home/me/live/app/.terragrunt-cache/a/b";
        let in_copy = format!("{copy}/terraform.tfstate");
        for (project, dir, state, workspace, name) in [
            ("/home/me/shop", "/home/me/shop", "http:http://host/state", "default", "~/shop"),
            ("/srv/shop", "/srv/shop", "s3:bucket/key (prod)", "prod", "/srv/shop (prod)"),
            ("/home/me/live/app", copy, &in_copy, "default", "~/live/app"),
            ("", copy, &in_copy, "default", "~/live/app"),
            ("/home/me/shop", "/home/me/shop", "/home/me/shop/other.tfstate", "default", "~/shop/other.tfstate"),
            ("/home/me/shop", "/home/me/shop", "/srv/terraform.tfstate", "default", "/srv/terraform.tfstate"),
            ("", "", "s3:bucket/key", "", "s3:bucket/key"),
        ] {
            let run = Run {
                project: project.to_owned(),
                dir: dir.to_owned(),
                state: state.to_owned(),
                state_file: state.starts_with('/').then(|| state.to_owned()),
                workspace: workspace.to_owned(),
                ..Run::default()
            };
            assert_eq!(of_run(&ctx, &run), name);
        }
    }
}
