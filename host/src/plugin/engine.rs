//! wasmtime's settings. The process that compiles a plugin must have the same, or the cache would miss.

use std::{num::NonZero, path::Path};

use wasmtime::{Config, WasmBacktraceDetails};

use super::cache;

pub fn config(cache_dir: Option<&Path>) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_details(WasmBacktraceDetails::Disable);
    // Rust's panic handling takes about a dozen frames, which are left out when the backtrace is shown.
    config.wasm_backtrace_max_frames(NonZero::new(64));
    config.cache(cache_dir.and_then(cache::open));
    config
}
