//! Reads settings from a file, an environment variable or a command's output.

use std::{
    io,
    path::Path,
    process::Stdio,
    time::{Duration, SystemTime},
};

use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Mutex,
};

use crate::spec::{Secret, Setting};

const MAX_SIZE: u64 = 1 << 20;
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);

pub struct Source {
    setting: Setting,
    /// The command's cached output, and when it was run. Uses `SystemTime`, which advances while a laptop is suspended.
    cached: Mutex<Option<(SecretString, SystemTime)>>,
}

impl Source {
    pub fn new(setting: Setting) -> Self {
        Self { setting, cached: Mutex::default() }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.setting, Setting::Secret(_))
    }

    pub fn is_command(&self) -> bool {
        matches!(self.setting, Setting::Secret(Secret::Command { .. }))
    }

    /// Returns the setting's value. A file is read on every call, so that a rotated token is picked up.
    pub async fn get(&self) -> Result<SecretString, String> {
        match &self.setting {
            Setting::Plain(text) => Ok(text.as_str().into()),
            Setting::Secret(Secret::File(path)) => text(&read_file(path).await?, &path.display().to_string()),
            Setting::Secret(Secret::Env(name)) => {
                let value = std::env::var_os(name).ok_or_else(|| format!("the variable {name} is not set"))?;
                text(value.as_encoded_bytes(), &format!("the variable {name}"))
            }
            Setting::Secret(Secret::Command { command, valid_for, directory }) => {
                self.output_of(command, directory, valid_for.unwrap_or(Duration::MAX)).await
            }
        }
    }

    pub async fn text(&self) -> Result<String, String> {
        Ok(self.get().await?.expose_secret().to_owned())
    }

    /// Clears the cached command output. Returns whether there was any.
    pub async fn clear_cache(&self) -> bool {
        self.cached.lock().await.take().is_some()
    }

    async fn output_of(
        &self,
        command: &[String],
        directory: &Path,
        valid_for: Duration,
    ) -> Result<SecretString, String> {
        let mut cached = self.cached.lock().await;
        if let Some((secret, since)) = &*cached
            && since.elapsed().is_ok_and(|age| age < valid_for)
        {
            return Ok(secret.clone());
        }
        let started = SystemTime::now();
        let secret = run(command, directory, &[]).await?;
        *cached = Some((secret.clone(), started));
        Ok(secret)
    }
}

/// When to refresh a credential: `REFRESH_MARGIN` before it expires, or after half of its remaining lifetime if that is
/// later, so that a short-lived credential is not fetched again for every request.
pub fn refresh_time(expiry: SystemTime) -> SystemTime {
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    expiry - REFRESH_MARGIN.min(left / 2)
}

pub async fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = async { read_capped(tokio::fs::File::open(path).await?).await }.await;
    bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

async fn read_capped(reader: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_SIZE + 1).read_to_end(&mut bytes).await? as u64 > MAX_SIZE {
        return Err(io::Error::other("it gives more than 1 MiB"));
    }
    Ok(bytes)
}

/// Runs the command and returns its stdout. Its stderr goes to the user's terminal and not into the error, because the
/// plugin can read the error.
pub async fn run(command: &[String], directory: &Path, input: &[u8]) -> Result<SecretString, String> {
    let (program, arguments) = command.split_first().ok_or("the command is empty")?;
    let failed = |error: io::Error| format!("cannot run `{program}`: {error}");
    let mut child = Command::new(program);
    child.args(arguments).current_dir(directory).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = child.spawn().map_err(failed)?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or("the command has no output")?;
    // A program need not read its input.
    let (_, output) = tokio::join!(async move { stdin.write_all(input).await }, read_capped(stdout));
    let output = output.map_err(failed)?;
    match child.wait().await.map_err(failed)? {
        status if status.success() => text(&output, &format!("the output of `{program}`")),
        status => Err(format!("`{program}` failed ({status})")),
    }
}

fn text(bytes: &[u8], origin: &str) -> Result<SecretString, String> {
    match str::from_utf8(bytes).map(str::trim) {
        Ok("") => Err(format!("{origin} is empty")),
        Ok(text) => Ok(text.into()),
        Err(_) => Err(format!("{origin} is not UTF-8 text")),
    }
}

/// A header's value that is kept out of logs and replies.
pub fn sensitive(secret: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(secret).map_err(|_| "the secret must be one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}
