//! Mutates valid inputs, for the tests of code that parses what plugins and registries send.
//!
//! The mutations are seeded, so a failure repeats. `NODEROLL_FUZZ_ROUNDS` sets how many each test tries.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_json::{Value, json};

const DEFAULT_ROUNDS: u64 = 1500;
const FRAGMENTS: [&str; 16] =
    ["\"", "\\", "{", "]", "\0", "\u{1b}[2J", "\n", "é", "\u{202e}", "%", "/../", "**", "=", ",", "__SECRET_", "__"];

/// Calls `parse` with mutations of the samples, and names the input if it panics.
pub fn fuzz(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8])) {
    let rounds = std::env::var("NODEROLL_FUZZ_ROUNDS").map_or(DEFAULT_ROUNDS, |text| text.parse().unwrap());
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let mut input = samples[rng.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..rng.usize(1..4) {
            match serde_json::from_slice(&input).ok().filter(|_| rng.u8(..4) > 0) {
                Some(mut value) => {
                    mutate_json(rng, &mut value);
                    input = value.to_string().into_bytes();
                }
                None => mutate_bytes(rng, &mut input),
            }
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| parse(&input)));
        assert!(outcome.is_ok(), "seed {seed}: {}", input.escape_ascii());
    }
}

/// Panics if the text could control a terminal.
pub fn assert_printable(text: &str) {
    assert!(!text.contains(crate::spec::is_unprintable), "{text:?}");
}

fn mutate_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let start = rng.usize(..=bytes.len());
    let end = (start + rng.usize(..8)).min(bytes.len());
    let new = match rng.u8(..5) {
        0 => Vec::new(),
        1 => FRAGMENTS[rng.usize(..FRAGMENTS.len())].into(),
        2 => bytes[start..end].repeat(rng.usize(..300)),
        3 => return bytes.truncate(start),
        _ => (start..end).map(|_| rng.u8(..)).collect(),
    };
    bytes.splice(start..end, new);
}

fn mutate_json(rng: &mut Rng, value: &mut Value) {
    let goes_deeper = rng.u8(..8) > 0;
    match value {
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            let index = rng.usize(..items.len());
            mutate_json(rng, &mut items[index]);
        }
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            let key = fields.keys().nth(rng.usize(..fields.len())).unwrap().clone();
            let mut field = fields.remove(&key).unwrap();
            mutate_json(rng, &mut field);
            fields.insert(if rng.u8(..8) == 0 { mutated_text(rng, &key) } else { key }, field);
        }
        Value::String(text) if goes_deeper => *text = mutated_text(rng, text),
        _ => {
            let odd = [json!(null), json!(-1), json!(u64::MAX), json!(1e308), json!(""), json!([]), json!({})];
            *value = if rng.bool() { odd[rng.usize(..odd.len())].clone() } else { json!([value, value]) };
        }
    }
}

fn mutated_text(rng: &mut Rng, text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    mutate_bytes(rng, &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}
