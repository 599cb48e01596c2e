//! Turns `-auto-approve` off again, wherever it was given.

use std::ffi::OsString;

use super::{Call, Flavor};
use crate::env::Env;

/// `destroy -force` is the same before 0.15.
const SWITCHES: [&str; 2] = ["auto-approve", "force"];

impl Call {
    pub fn approves_itself(&self) -> bool {
        self.applies() && SWITCHES.iter().any(|switch| self.is_on(switch))
    }

    /// The arguments with which Terraform asks for approval, and does all else the same. The last spelling of a
    /// switch wins, also over `TF_CLI_ARGS`. `None` if there is no place for it, as after an option with no value.
    pub fn args_that_ask(&self, flavor: Flavor, env: &Env) -> Option<Vec<OsString>> {
        let switches = SWITCHES.iter().filter(|switch| self.is_on(switch));
        let added: Vec<OsString> = switches.map(|switch| format!("-{switch}=false").into()).collect();
        let others = |call: &Call| {
            Vec::from_iter(call.flags.iter().filter(|(name, _)| !SWITCHES.contains(&name.as_str())).cloned())
        };
        (0..=self.args.len()).rev().map(|at| [&self.args[..at], &added, &self.args[at..]].concat()).find(|args| {
            let call = Call::parse_for(flavor, args.clone(), env);
            let is_same = call.command == self.command && call.positionals == self.positionals;
            is_same && others(&call) == others(self) && !call.approves_itself()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_switch_goes_after_the_last_option() {
        for (line, variable, expected) in [
            ("apply -auto-approve", "", Some("apply -auto-approve OFF")),
            ("-chdir=x destroy --auto-approve=1 -var a=b", "", Some("-chdir=x destroy --auto-approve=1 -var a=b OFF")),
            ("apply -lock=false", "-auto-approve", Some("apply -lock=false OFF")),
            ("", "apply -auto-approve", Some("OFF")),
            ("apply -auto-approve dir -no-color", "", Some("apply -auto-approve OFF dir -no-color")),
            ("apply -auto-approve --", "", Some("apply -auto-approve OFF --")),
            ("apply -auto-approve -var", "", Some("apply -auto-approve OFF -var")),
            ("destroy -force", "", Some("destroy -force -force=false")),
            ("apply", "-auto-approve -var", None),
        ] {
            let env = Env::new("/", &[("TF_CLI_ARGS", variable)]);
            let call = Call::parse(line.split_whitespace().map(OsString::from).collect(), &env);
            let args = call.args_that_ask(Flavor::Terraform, &env).map(|args| args.join(" ".as_ref()));
            assert_eq!(args, expected.map(|it| it.replace("OFF", "-auto-approve=false").into()), "{line}");
        }
    }
}
