//! The order in which variables and files count.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::entries::Entries;
use super::mise::{self, Mise};
use super::{Request, Source, file_name, read_plain, tfswitch, tool_versions};
use crate::context::Context;
use crate::fs;
use crate::terraform::Flavor;

/// A file that is about this flavor, and what it says unless it is malformed.
type Found = (PathBuf, Result<Request>);

/// Another manager's variable overrides that kind of file, but not tfenv's.
pub fn in_force(ctx: &Context, flavor: Flavor) -> Result<Option<Request>> {
    if let Some(request) = from_variables(ctx, flavor) {
        return Ok(Some(request));
    }
    let nearest = nearest_file(ctx, flavor);
    if !nearest.as_ref().is_some_and(|(path, _)| path.ends_with(file_name(flavor))) {
        let tfswitch = || tfswitch::from_variable("TF_VERSION", &ctx.env, ctx.project_dir(), flavor);
        if let Some(request) = tool_versions::from_variables(&ctx.env, flavor).or_else(tfswitch) {
            return Ok(Some(request));
        }
    }
    nearest.map(|(_, request)| request).transpose()
}

/// The variables that override every file.
pub fn from_variables(ctx: &Context, flavor: Flavor) -> Option<Request> {
    let names = match flavor {
        Flavor::Terraform => ["TFSHIM_TERRAFORM_VERSION", "TFENV_TERRAFORM_VERSION"],
        Flavor::Tofu => ["TFSHIM_TOFU_VERSION", "TOFUENV_TOFU_VERSION"],
    };
    names.into_iter().find_map(|name| Some(Request::new(&ctx.env.get(name)?.to_string_lossy(), Source::Variable(name))))
}

/// The nearest pin at or above the project directory, and then the home directory's.
pub fn nearest_file(ctx: &Context, flavor: Flavor) -> Option<Found> {
    let search = Search::new(ctx, flavor);
    let home = ctx.env.home();
    let tfenvs = |dir: &Path| found(dir.join(file_name(flavor)), read_plain);
    let is_home = |dir: &Path| home.as_deref().is_some_and(|home| fs::resolve(home) == fs::resolve(dir));
    let in_dir = |dir: &Path| match tfenvs(dir) {
        None if home.as_deref() != Some(dir) => {
            let pin = search.other_managers_in(dir).next()?;
            // Asked last, because it resolves links.
            (!is_home(dir)).then_some(pin)
        }
        pin => pin,
    };
    // tfenv walks up the path that the shell shows, which differs behind a symbolic link.
    let shown = ctx.env.path("PWD").filter(|shown| *shown != ctx.dir && fs::resolve(shown) == ctx.dir);
    let below_home = shown.iter().flat_map(|shown| shown.ancestors()).take_while(|dir| Some(*dir) != home.as_deref());
    below_home.chain(project_dirs(ctx)).find_map(in_dir).or_else(|| tfenvs(home.as_ref()?))
}

/// What a teammate who uses another manager is given here, if that can be read.
pub fn of_other_managers(ctx: &Context, flavor: Flavor) -> Option<Request> {
    let (search, home) = (Search::new(ctx, flavor), ctx.env.home().map(|home| fs::resolve(&home)));
    let mut dirs = project_dirs(ctx).into_iter().filter(|dir| Some(*dir) != home.as_deref());
    let in_files = || dirs.find_map(|dir| search.other_managers_in(dir).next())?.1.ok();
    tool_versions::from_variables(&ctx.env, flavor).or_else(in_files)
}

/// What other managers' files for the whole account say. These are defaults, not pins.
pub fn defaults(ctx: &Context, flavor: Flavor) -> Vec<Result<Request>> {
    let search = Search::new(ctx, flavor);
    let mut files: Vec<Found> = ctx.env.home().iter().flat_map(|home| search.other_managers_in(home)).collect();
    if mise::may_have_global_files(&ctx.env) {
        for file in search.mise().global_files() {
            if !files.iter().any(|(seen, _)| *seen == file) {
                files.extend(search.mise_file(file));
            }
        }
    }
    let requests = files.into_iter().map(|(_, request)| request);
    requests.chain(tfswitch::default(&ctx.env, ctx.project_dir(), flavor).transpose()).collect()
}

/// Wherever a Terragrunt working copy lies, its unit comes first, then the downloaded module, and then
/// what is above the unit.
fn project_dirs(ctx: &Context) -> Vec<&Path> {
    let (Some(unit), Some(copy)) = (ctx.unit(), &ctx.working_copy) else { return ctx.dir.ancestors().collect() };
    let downloaded = ctx.dir.ancestors().take_while(|dir| dir.starts_with(&copy.root));
    std::iter::once(unit).chain(downloaded).chain(unit.ancestors().skip(1)).collect()
}

fn found(path: PathBuf, read: impl FnOnce(&Path) -> Result<Option<Request>>) -> Option<Found> {
    read(&path).transpose().map(|request| (path, request))
}

struct Search<'a> {
    ctx: &'a Context,
    flavor: Flavor,
    mise: OnceCell<Mise<'a>>,
}

impl<'a> Search<'a> {
    fn new(ctx: &'a Context, flavor: Flavor) -> Self {
        Self { ctx, flavor, mise: OnceCell::new() }
    }

    /// The strongest first.
    fn other_managers_in(&self, dir: &Path) -> impl Iterator<Item = Found> {
        let (env, entries) = (&self.ctx.env, Entries::of(dir));
        let tfswitch: Vec<PathBuf> =
            tfswitch::FILES.iter().filter(|name| entries.may_have(name)).map(|name| dir.join(name)).collect();
        let mise =
            if mise::may_have_files(dir, &entries, env) { self.mise().files_in(dir, &entries) } else { Vec::new() };
        let tfswitch = tfswitch.into_iter().filter_map(|file| found(file, |it| tfswitch::read(it, env, self.flavor)));
        tfswitch.chain(mise.into_iter().filter_map(|file| self.mise_file(file)))
    }

    fn mise_file(&self, file: PathBuf) -> Option<Found> {
        found(file, |file| self.mise().read(file, self.flavor))
    }

    fn mise(&self) -> &Mise<'a> {
        self.mise.get_or_init(|| Mise::load(&self.ctx.env, self.ctx.project_dir()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Env;

    type Pairs<'a> = &'a [(&'a str, &'a str)];

    /// The pin in `home/repo/env`, or else the first default in brackets. Paths are relative to that directory.
    fn request(flavor: Flavor, files: Pairs, variables: Pairs) -> String {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let dir = home.join("repo/env");
        fs::create_private_dir(&dir).unwrap();
        for (path, text) in files {
            fs::write_private(&dir.join(path), text.as_bytes()).unwrap();
        }
        let env = Env::new(&dir, variables).with("HOME", home).with("MISE_SYSTEM_CONFIG_DIR", "etc");
        let ctx = Context::load(env, None);
        match in_force(&ctx, flavor).unwrap() {
            Some(request) => request.text,
            None => format!("({})", defaults(&ctx, flavor).first().map_or("", |it| &it.as_ref().unwrap().text)),
        }
    }

    #[test]
    fn asdf_and_tfswitch_are_followed() {
        let (asdf, toml) = ((".tool-versions", "terraform 1.9.8"), (".tfswitch.toml", "version = '1.5.7'"));
        let table: [(Pairs, Pairs, &str); 17] = [
            (&[asdf], &[("ASDF_TERRAFORM_VERSION", "1.5.7 1.3.9")], "1.5.7"),
            (&[asdf], &[("ASDF_TERRAFORM_VERSION", "path:/opt")], "system"),
            (&[asdf], &[("ASDF_OPENTOFU_VERSION", "1.6.0")], "1.9.8"),
            (&[asdf, ("../tools", "terraform 1.5.7")], &[("ASDF_TOOL_VERSIONS_FILENAME", "tools")], "1.5.7"),
            (&[("tools", "terraform 1.5.7")], &[("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME", "tools")], "1.5.7"),
            (&[toml], &[], "1.5.7"),
            (&[toml, (".tfswitchrc", "1.3.9")], &[], "1.3.9"),
            (&[toml, (".tfswitchrc", "1.3.9")], &[("TF_VERSION", "0.13.7")], "0.13.7"),
            (&[toml], &[("TF_VERSION", "2.15.0")], "1.5.7"),
            (&[toml], &[("TF_VERSION", "nightly")], "1.5.7"),
            (&[toml], &[("TF_PRODUCT", "opentofu")], "()"),
            (&[(".tfswitch.toml", "bin = '$HOME/bin/terraform'\n# version = '1.5.7'")], &[], "()"),
            (&[("../../.tfswitch.toml", "version = '1.5.7'")], &[], "(1.5.7)"),
            (&[("../../.tfswitch.toml", "default-version = '1.5.7'")], &[], "(1.5.7)"),
            (&[], &[("TF_DEFAULT_VERSION", "1.5.7")], "(1.5.7)"),
            (&[("../../.config/mise/config.toml", "tools.terraform = '1.5.7'")], &[], "(1.5.7)"),
            (&[("etc/config.toml", "tools.terraform = '1.5.7'")], &[], "(1.5.7)"),
        ];
        for (files, variables, expected) in table {
            assert_eq!(request(Flavor::Terraform, files, variables), expected, "{files:?} {variables:?}");
        }
    }

    /// From the source of a mise that is newer than the one in the tests.
    #[test]
    fn mises_platform_environments_and_their_drop_ins_count_once_switched_on() {
        let [old, new] = ["1.5.7", "1.9.8"].map(|version| format!("tools.terraform = '{version}'"));
        let (plain, unix) = (("mise.toml", old.as_str()), ("mise.unix.toml", new.as_str()));
        let (base, prod) = ((".mise/conf.d/a.toml", old.as_str()), (".mise/conf.d/b.prod.toml", new.as_str()));
        let table: [(Pairs, Pairs, &str); 8] = [
            (&[plain, unix], &[], "1.5.7"),
            (&[plain, unix], &[("MISE_AUTO_ENV", "1")], "1.9.8"),
            (&[plain, unix, ("../.miserc.toml", "auto_env = true")], &[], "1.9.8"),
            (&[("mise.ci.toml", &old), unix], &[("MISE_AUTO_ENV", "1"), ("MISE_ENV", "ci")], "1.5.7"),
            (&[base, prod], &[], "1.9.8"),
            (&[base, prod], &[("MISE_ENV_CONF_D", "1")], "1.5.7"),
            (&[plain, prod], &[("MISE_ENV_CONF_D", "1"), ("MISE_ENV", "prod")], "1.9.8"),
            (&[plain], &[("MISE_DISABLE_TOOLS", "terraform")], "1.5.7"),
        ];
        for (files, variables, expected) in table {
            assert_eq!(request(Flavor::Terraform, files, variables), expected, "{files:?} {variables:?}");
        }
    }

    #[test]
    fn tfswitch_means_opentofu_only_when_it_says_so() {
        let pin = (".tfswitchrc", "1.8.0");
        assert_eq!(request(Flavor::Tofu, &[pin], &[("TF_VERSION", "1.7.0")]), "()");
        let product = ("../../.tfswitch.toml", "product = 'opentofu'");
        assert_eq!(request(Flavor::Tofu, &[pin, product], &[]), "1.8.0");
        assert_eq!(request(Flavor::Terraform, &[pin, product], &[]), "()");
    }

    #[test]
    fn tfenv_keeps_its_priority() {
        let others =
            [("MISE_TERRAFORM_VERSION", "1.0.1"), ("ASDF_TERRAFORM_VERSION", "1.0.2"), ("TF_VERSION", "1.0.3")];
        let files = [(".terraform-version", "1.9.8"), (".mise.local.toml", "tools.terraform = '1.0.4'")];
        assert_eq!(request(Flavor::Terraform, &files, &others), "1.9.8");
        assert_eq!(request(Flavor::Terraform, &[("../.terraform-version", "1.9.8")], &others), "1.9.8");
        assert_eq!(
            request(Flavor::Terraform, &files[1..], &[others[0], ("TFENV_TERRAFORM_VERSION", "1.5.7")]),
            "1.5.7"
        );
    }

    #[test]
    fn a_directory_too_large_to_list_is_searched_by_name() {
        let names: Vec<String> = (0..700).map(|number| format!("a-rather-long-name-{number}.tf")).collect();
        let root = tempfile::tempdir().unwrap();
        names.iter().for_each(|name| std::fs::write(root.path().join(name), "").unwrap());
        fs::write_private(&root.path().join("mise/config.toml"), b"tools.terraform = '1.5.7'").unwrap();
        let ctx = Context::load(Env::new(root.path(), &[]), None);
        assert_eq!(in_force(&ctx, Flavor::Terraform).unwrap().unwrap().text, "1.5.7");
    }
}
