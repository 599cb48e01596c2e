//! The integration tests: real binaries and real servers, sealed by `support::Sandbox`.

mod providers;
mod support;
mod versions;
