//! tfshim's internals, as a library so that tests, benchmarks and fuzz targets can reach them.
//! The command line is the public interface; nothing here is a stable API.
//!
//! Imports point down this list only, and features do not import each other.

// Entry points
pub mod cli;
pub mod shim;
pub mod tfenv;

// Features
pub mod backup;
pub mod guard;
pub mod hooks;
pub mod install;
pub mod lock;
pub mod providers;
pub mod shell;
pub mod version;

// Terraform's own formats
pub mod terraform;

// Foundations
pub mod config;
pub mod context;
pub mod env;
pub mod fs;
pub mod journal;
pub mod paths;
pub mod process;
pub mod ui;
