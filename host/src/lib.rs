//! The noderoll host. This library serves the binary and its tests; it is not a public API.

mod assembly;
pub mod cli;
mod cluster;
mod conformance;
pub mod egress;
pub mod model;
mod operator;
mod planner;
pub mod plugin;
pub mod runner;
pub mod sim;
pub mod spec;
