//! tfshim's internals, as a library so that tests, benchmarks and fuzz targets can reach them.
//! The command line is the public interface; nothing here is a stable API.
//!
//! Imports point down this list only, with no circles inside a group.

// Entry points
pub mod cli;
pub mod shim;
pub mod tfenv;

// Features
pub mod adopt;
pub mod backup;
pub mod guard;
pub mod hooks;
pub mod importer;
pub mod install;
pub mod lock;
pub mod providers;
pub mod recorder;
pub mod shell;
pub mod version;

// One run, as the features see it
pub mod run;

// Whatever starts a Terraform binary
pub mod driver;

// What a directory's files say
pub mod project;

// The call that is being served
pub mod context;

// What this machine remembers, what git has checked out, and Terragrunt's units
pub mod git;
pub mod ledger;
pub mod terragrunt;

// Terraform's own formats
pub mod terraform;

// Signals, supervision and relays
pub mod process;

// Foundations
pub mod config;
pub mod env;
pub mod fs;
pub mod paths;
pub mod ui;
pub mod url;
