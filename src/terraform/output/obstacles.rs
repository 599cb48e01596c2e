//! What keeps `init` or `plan` from starting, where another `init` or more options would cure it.

use crate::terraform::lockfile::Address;
use crate::terraform::plain_text::{errors, plain, unwrapped};

const BACKEND_HEADINGS: [&str; 3] =
    ["Backend initialization required", "Failed to decode current backend config", "Initialization required"];
const PROVIDER_HEADINGS: [&str; 5] = [
    "Inconsistent dependency lock file",
    "Required plugins are not installed",
    "Provider requirements cannot be satisfied",
    "Could not load plugin",
    "Failed to query available provider packages",
];
const MODULE_HEADINGS: [&str; 3] =
    ["Module not installed", "Module source has changed", "Module version requirements have changed"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Obstacles {
    /// `required_version` rules the binary out.
    pub rejects_version: bool,
    /// The record of the backend was written by a version whose backend has other settings.
    pub needs_reconfigure: bool,
    pub needs_providers: bool,
    pub needs_modules: bool,
    /// A `count` or a `for_each` may depend on something that has to be applied first.
    pub needs_target: bool,
    /// The providers whose locked version the configuration does not allow.
    pub outdated_locks: Vec<Address>,
    pub missing_variables: Vec<String>,
}

impl Obstacles {
    pub fn read(output: &str) -> Self {
        let (errors, text) = (errors(output), unwrapped(&plain(output)));
        let has_any = |headings: &[&str]| errors.iter().any(|error| headings.iter().any(|it| error.starts_with(it)));
        let outdated_in_plan = text.split("- provider ").filter_map(|rest| {
            let (address, rest) = rest.split_once(": ")?;
            rest.starts_with("locked version selection").then_some(address)
        });
        let outdated_in_init = text.split("locked provider ").skip(1).filter_map(|rest| rest.split(' ').next());
        let variables = text.split("The root module input variable \"").skip(1).filter_map(|rest| {
            let (name, rest) = rest.split_once('"')?;
            rest.starts_with(" is not set").then(|| name.to_owned())
        });
        Self {
            rejects_version: errors.iter().any(|error| rejects_version(error)),
            needs_reconfigure: has_any(&BACKEND_HEADINGS),
            needs_providers: has_any(&PROVIDER_HEADINGS),
            needs_modules: has_any(&MODULE_HEADINGS),
            needs_target: has_any(&["Invalid for_each argument", "Invalid count argument"]),
            outdated_locks: outdated_in_plan.chain(outdated_in_init).filter_map(Address::parse).collect(),
            missing_variables: variables.collect(),
        }
    }
}

fn rejects_version(error: &str) -> bool {
    (error.starts_with("Unsupported") && error.ends_with("Core version")) || error == "Incompatible module"
}
