//! The noderoll host. This library serves the binary and its tests; it is not a public API.

pub mod cli;
pub mod cluster;
pub mod conformance;
pub mod egress;
pub mod model;
pub mod planner;
pub mod plugin;
pub mod runner;
pub mod sim;
pub mod spec;
