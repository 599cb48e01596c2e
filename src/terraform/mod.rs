//! Terraform's own formats. Each is known to one module.

pub mod address;
pub mod args;
pub mod backend;
pub mod binary;
pub mod cli_config;
pub mod datadir;
pub mod hcl;
pub mod local_lock;
pub mod lock_info;
pub mod lockfile;
pub mod module;
pub mod output;
pub mod plan;
pub mod platform;
pub mod schema;
pub mod state;
pub mod version;

pub use args::Call;
pub use backend::StateRef;
pub use binary::{Binary, Flavor};
pub use version::Version;
