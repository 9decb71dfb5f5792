//! Limits the time and memory that compiling a plugin takes.
//!
//! A thread cannot be stopped, so each new component is first compiled in a child process, under the kernel's limits.
//! That leaves the result in the cache, where this process then finds it.

use std::{
    fs,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};
use wasmtime::{Engine, component::Component};

use super::{
    ComponentError, engine,
    source::{Code, MAX_COMPONENT},
};

const MIB: u64 = 1 << 20;
/// A build of noderoll with no optimisation compiles this many times more slowly.
const SLOWDOWN: u64 = if cfg!(debug_assertions) { 6 } else { 1 };

/// What compiling a component of some size may use.
struct Budget {
    cpu_seconds: u64,
    memory: u64,
}

impl Budget {
    fn for_size(size: usize) -> Self {
        let size = size as u64;
        Self { cpu_seconds: SLOWDOWN * (5 + 10 * size / MIB), memory: (512 * MIB + 128 * size).min(4096 * MIB) }
    }
}

/// Runs the child process.
pub struct CompileLimit {
    /// The arguments with which this program calls `compile_within_limits`.
    arguments: &'static [&'static str],
    /// Has an empty file for each component that has kept to the limits.
    passed: Option<PathBuf>,
}

impl CompileLimit {
    pub fn new(arguments: &'static [&'static str], cache_dir: Option<&Path>) -> Self {
        Self { arguments, passed: cache_dir.map(|dir| dir.join("within-limits")) }
    }

    pub(super) async fn check(&self, code: &Code) -> Result<(), ComponentError> {
        let name = format!("{}-{}", env!("CARGO_PKG_VERSION"), code.digest.replace(':', "-"));
        if self.passed.as_ref().is_some_and(|folder| folder.join(&name).exists()) {
            return Ok(());
        }
        let status =
            self.run(&code.bytes).await.map_err(|error| ComponentError::new(format!("cannot be compiled: {error}")))?;
        let Budget { cpu_seconds, memory } = Budget::for_size(code.bytes.len());
        let limit = match status.signal() {
            None if status.success() => None,
            Some(signal) if signal == Signal::XCPU.as_raw() => Some(format!("{cpu_seconds} s of processor time")),
            _ => Some(format!("{} MiB of memory", memory / MIB)),
        };
        if let Some(limit) = limit {
            let error = ComponentError::new(format!("takes more than {limit} to compile, the limit for its size"));
            return Err(error.hint("no ordinary plugin does: if it is yours, split its largest function"));
        }
        if let Some(folder) = &self.passed {
            // Without the file, the next run only checks again.
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), ""));
        }
        Ok(())
    }

    async fn run(&self, bytes: &[u8]) -> io::Result<std::process::ExitStatus> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(self.arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Each thread needs memory of its own, so the limit would otherwise depend on the number of cores.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        // The allocator would reserve 1 GiB at once, which counts against the limit whether or not it is used.
        command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
        let mut child = command.env("RAYON_NUM_THREADS", threads.to_string()).kill_on_drop(true).spawn()?;
        child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(bytes).await?;
        child.wait().await
    }
}

/// Compiles the component on standard input into the cache. The kernel ends this process if it passes a limit.
pub fn compile_within_limits(cache_dir: Option<&Path>) -> io::Result<()> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_COMPONENT).read_to_end(&mut bytes)?;
    let Budget { cpu_seconds, memory } = Budget::for_size(bytes.len());
    for (resource, limit) in [(Resource::Core, 0), (Resource::Cpu, cpu_seconds), (Resource::Data, memory)] {
        let maximum = getrlimit(resource).maximum;
        setrlimit(resource, Rlimit { current: Some(limit.min(maximum.unwrap_or(u64::MAX))), maximum })?;
    }
    let engine = Engine::new(&engine::config(cache_dir)).map_err(io::Error::other)?;
    // The parent compiles an invalid component too, and then explains the error.
    drop(Component::from_binary(&engine, &bytes));
    Ok(())
}
