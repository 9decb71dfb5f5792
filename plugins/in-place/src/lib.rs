//! Updating a node in place, using only the Kubernetes API.
//!
//! A provider has a [`Method`] in its config and a [`Target`] in its target. An [`Updater`] combines the two: it
//! reports a node's [`UpdateStatus`], and updates the node to the target.

mod agent;
mod client;
mod events;
mod manifest;
mod method;
mod node;
mod openshift;
mod pod;
mod pods;
mod report;
mod target;
mod updater;

pub use agent::Agent;
pub use client::Client;
pub use method::{Method, Reboot};
pub use node::Node;
pub use target::Target;
pub use updater::{UpdateStatus, Updater};

/// The cluster being rolled.
pub const CLUSTER: Client = Client::new("cluster");
