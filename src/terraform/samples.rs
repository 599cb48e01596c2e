//! Variants of a sample file, for the tests of the parsers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(27388), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn as_people_save(text: &str) -> [Vec<u8>; 4] {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), format!("\u{feff}{text}").into(), text.replace('\n', " \t\r\n").into(), utf16]
}

/// A valid text with some of it cut out and something else put in.
pub fn mutated(text: &'static str) -> impl Strategy<Value = String> {
    (0..text.len(), 0..12usize, r#"[\[\]{}"\\$=:,#/*<\n a-z.é-]{0,6}"#)
        .prop_map(move |(at, cut, new)| format!("{}{new}{}", &text[..at], &text[(at + cut).min(text.len())..]))
}
