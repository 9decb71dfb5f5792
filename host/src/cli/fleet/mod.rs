//! The commands for a fleet file. They are a layer over the runner of one cluster, and store nothing of their own
//! outside the clusters.

mod apply;
mod clusters;
mod loader;
mod plan;
mod preconditions;
mod rollout;
mod soak;
mod status;
mod steer;
mod stop;
mod trouble;
mod waits;
mod wave;

pub use apply::{ApplyOptions, apply};
pub use clusters::refuse_flags;
pub use plan::plan;
pub use status::{report, status};
pub use steer::{approve, pause, resume};
pub use stop::stop;
