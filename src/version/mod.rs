//! Which version a directory asks for, and which ones are at hand. Only `fetch` uses the network, to install one.

pub mod fetch;
mod pattern;
pub mod pin;
#[cfg(test)]
mod properties;
mod resolve;
mod search;
pub mod select;
mod spec;
mod store;
mod want;

pub use pin::{Pin, Source};
pub use resolve::{Choice, Reason, Resolution, Resolver};
pub use search::{PathEntry, path_entries};
pub use spec::Spec;
pub use store::{Installed, Store};
pub use want::Want;
