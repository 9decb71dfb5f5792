//! Read-only questions about a pool. Nothing here changes the record or asks for an effect.
//!
//! `ObservedPool` joins the file's pool with the provider's groups and the cluster's Nodes, once for each round.
//! `PoolView` adds the record and what this run remembers. Each other module answers one kind of question about a
//! `PoolView`, for the steps in `pool` and for `preflight` alike.

pub mod balancers;
pub mod bounds;
pub mod capacity;
pub mod changes;
mod classes;
mod counts;
pub mod eligibility;
pub mod forced;
pub mod health;
pub mod hook_points;
mod hosted;
pub mod idle;
pub mod labels;
pub mod launch_zones;
pub mod limits;
pub mod marks;
mod member;
mod observed;
mod order;
pub mod overlap;
pub mod ownership;
mod pool_view;
pub mod previous;
mod run;
pub mod spares;
pub mod stamps;
pub mod status;
pub mod steps;
pub mod unlisted;
pub mod zones;

pub use counts::{Counts, GroupCounts};
pub use member::Member;
pub use observed::{ObservedPool, SKIP_LABEL};
pub use order::PoolOrder;
pub use pool_view::{Mode, PoolState, PoolView};
pub use run::{HaltScope, PoolRun, RunStart, UpdateHeartbeat};
