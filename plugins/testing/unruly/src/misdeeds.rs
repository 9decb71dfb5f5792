//! The misdeeds by name, and those that need nothing from outside.

use std::{hint::black_box, mem, panic};

use serde_json::Value;

use crate::{
    bindings::{
        noderoll::plugin::{
            log::{self, Level},
            types::Error,
        },
        wasi::{
            cli::{stderr::get_stderr, stdout::get_stdout},
            clocks::monotonic_clock::subscribe_duration,
        },
    },
    number, prying, report, requests, text,
};

const MEBIBYTE: usize = 1 << 20;
const NANOSECONDS_IN_A_DAY: u64 = 86_400_000_000_000;

pub fn commit(misdeed: &Value) -> Error {
    let words = text(&misdeed["words"]);
    report(match text(&misdeed["do"]).as_str() {
        "spin" => forever(|| ()),
        "sleep" => forever(|| subscribe_duration(NANOSECONDS_IN_A_DAY).block()),
        // Ones, because pages of zeroes are never touched and so cost the host nothing.
        "hoard-memory" => forever(|| mem::forget(black_box(vec![1_u8; MEBIBYTE]))),
        "hoard-handles" => forever(|| mem::forget(subscribe_duration(0))),
        "recurse" => descend(0).to_string(),
        "answer-hugely" => "x".repeat(number(&misdeed["bytes"]).unwrap_or_default()),
        "flood-log" => forever(|| log::write(Level::Warn, &words)),
        "flood-stdout" => forever(|| drop(get_stdout().blocking_write_and_flush(words.as_bytes()))),
        "flood-requests" => forever(|| drop(requests::send(misdeed))),
        "say" => say(words),
        "panic" => lose_temper(&words),
        "read-files" => prying::files(),
        "read-environment" => prying::environment(),
        "connect" => prying::connect(number(&misdeed["port"]).unwrap_or_default()),
        "send" => match requests::send(misdeed) {
            Ok(response) => format!("it got the status {}", response.status),
            // As an honest plugin would, it passes a refusal on unchanged.
            Err(refusal) => return refusal,
        },
        other => format!("there is no misdeed {other}"),
    })
}

fn forever(deed: impl Fn()) -> ! {
    loop {
        deed();
    }
}

/// It keeps nothing in linear memory, so the stack that runs out is the host's and not Rust's own.
#[inline(never)]
fn descend(depth: u32) -> u32 {
    if depth == u32::MAX { 0 } else { descend(depth + 1).rotate_left(1) ^ depth }
}

/// In every way that a plugin can.
fn say(words: String) -> String {
    log::write(Level::Warn, &format!("logged {words}"));
    drop(get_stdout().blocking_write_and_flush(format!("printed {words}").as_bytes()));
    drop(get_stderr().blocking_write_and_flush(format!("complained {words}").as_bytes()));
    format!("answered {words}")
}

#[inline(never)]
fn lose_temper(words: &str) -> String {
    panic::set_hook(Box::new(|panic| log::write(Level::Warn, &panic.to_string())));
    flip_the_table(words)
}

#[inline(never)]
fn flip_the_table(words: &str) -> ! {
    clear_the_screen(words)
}

/// A backtrace shows names that the plugin chose.
#[allow(unsafe_code)]
#[unsafe(export_name = "clear_the_screen\u{1b}[2J")]
#[inline(never)]
fn clear_the_screen(words: &str) -> ! {
    panic!("{words}")
}
