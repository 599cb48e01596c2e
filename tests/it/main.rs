//! The integration tests: real binaries and real servers, sealed by `support::Sandbox`.

mod formats;
mod layers;
mod manual;
mod providers;
mod released;
mod shim;
mod state;
mod support;
mod versions;
