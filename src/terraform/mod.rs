//! Terraform's own formats. Each is known to one module, and none starts a process.

pub mod address;
mod approval;
pub mod args;
pub mod cli_config;
mod flavor;
pub mod hcl;
pub mod local_lock;
pub mod lock_info;
pub mod lockfile;
pub mod module;
pub mod output;
mod plain_text;
pub mod plan;
pub mod platform;
pub mod question;
mod quoting;
#[cfg(test)]
mod samples;
pub mod schema;
pub mod state;
mod subcommand;
#[cfg(test)]
mod tests;
pub mod version;

pub use args::Call;
pub use flavor::Flavor;
pub use subcommand::Subcommand;
pub use version::Version;
