//! The standard streams, the prompt and signals.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::exit::{Code, Exit};
use crate::spec::{is_unprintable, printable};

const LONGEST_LINE: usize = 4000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Text from a plugin, a server or the record, made harmless to print.
pub fn plain(text: &str) -> String {
    printable(text, LONGEST_LINE)
}

/// A result. A reader that has gone away, such as `head`, must not stop a rollout.
pub fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// Progress, or a problem.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn print_json(value: &impl Serialize) {
    print(&escaped(&serde_json::to_string_pretty(value).expect("results have string keys alone")));
}

pub fn print_json_line(value: &impl Serialize) {
    print(&escaped(&serde_json::to_string(value).expect("events have string keys alone")));
}

/// serde_json escapes only the first 32 of the characters that could steer a terminal.
fn escaped(json: &str) -> String {
    let escape = |c: char| if c > '~' && is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

pub fn require_someone_to_ask(command: &str) -> Result<(), Exit> {
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        return Ok(());
    }
    Err(Exit::new(Code::BadInput, format!("{command} asks before it changes anything, and there is no terminal"))
        .advise("pass --yes to go ahead without being asked"))
}

pub async fn confirm(question: &str) -> Result<(), Exit> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer =
        tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await.map_err(io::Error::other)??;
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Exit::new(Code::Failed, "cancelled, and nothing was changed")),
    }
}

/// Resolves when the process is asked to stop. It listens from the moment of the call.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_keeps_its_meaning_and_steers_no_terminal() {
        let value = serde_json::json!({"é": "\u{1b}\u{7f}\u{9b}\u{202e}"});
        let printed = super::escaped(&value.to_string());
        assert_eq!(printed, r#"{"é":"\u001b\u007f\u009b\u202e"}"#);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), value);
    }
}
