//! The noderoll host. This library serves the binary and its tests; it is not a public API.

pub mod assembly;
pub mod cli;
pub mod cluster;
pub mod conformance;
pub mod egress;
pub mod model;
pub mod operator;
pub mod planner;
pub mod plugin;
pub mod runner;
pub mod sim;
pub mod spec;
