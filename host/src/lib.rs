//! The noderoll host. This library serves the binary, its tests and the simulation; it is not a public API.

mod assembly;
pub mod cli;
mod cluster;
mod conformance;
pub mod egress;
mod forecast;
#[cfg(test)]
mod fuzzing;
pub mod model;
mod operator;
pub mod planner;
pub mod plugin;
pub mod ports;
#[cfg(test)]
mod reference;
pub mod runner;
pub mod sim;
pub mod spec;

/// The planner allocates much and briefly. With the system's allocator, that was an eighth of a large rollout's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
