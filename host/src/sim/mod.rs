//! An embedded cluster and cloud, behind `demo` and the simulation.
//!
//! They model what Kubernetes and a scaling group do, and know nothing of the planner. Everything
//! runs on tokio's clock and one seeded generator, so a paused runtime replays it exactly.

mod api;
mod apps;
mod cloud;
mod copy;
pub mod demo;
mod event;
mod faults;
mod growth;
mod handle;
mod http;
mod index;
mod kubelet;
mod link;
mod listed;
mod listing;
mod lookup;
mod machine;
mod mirror;
mod objects;
mod origin;
mod plugins;
mod pods;
mod ports;
mod provider;
mod servers;
mod update;
mod world;

pub use event::{Mutation, WorldEvent};
pub use faults::{ApiFaults, Rules};
pub use handle::Sim;
pub use link::Connection;
pub use machine::{CloudGroup, Flaw, Growth, Image, Life, Machine, Settings};
pub use mirror::Mirror;
pub use objects::{App, AppKind, Health, SimNode, SimPod};
pub use origin::{AppOrigin, GroupOrigin};
pub use provider::NativeProvider;
pub use world::{Monitor, World};
