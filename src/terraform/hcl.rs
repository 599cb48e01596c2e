//! The one door to the HCL parser.

use anyhow::Result;
use hcl_edit::structure::Body;

/// Parses text that `fs::decode` has cleaned.
pub fn parse(text: &str) -> Result<Body> {
    Ok(hcl_edit::parser::parse_body(text)?)
}
