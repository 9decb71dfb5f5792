use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    exit::Exit,
    location::StateFlags,
    overview::Overview,
    setup::FormatFlag,
    terminal::{self, Format},
    view,
};
use crate::{
    ports::Cluster,
    runner::{RolloutControl, RunError},
};

const READS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    state: StateFlags,
}

pub async fn run(Args { format, state }: Args) -> Result<(), Exit> {
    let cluster: Arc<dyn Cluster> = Arc::new(state.connect().await?);
    let read = async |(rollout, _)| match Overview::read(&RolloutControl { cluster: cluster.clone(), rollout }).await {
        // One damaged record must not hide the others.
        Err(error @ RunError::Record { .. }) => {
            tracing::warn!("{}", terminal::sanitize(&error.to_string()));
            Ok(None)
        }
        overview => overview.map(Some),
    };
    let rollouts: Vec<_> =
        stream::iter(cluster.records().await?).map(read).buffered(READS_AT_ONCE).try_collect().await?;
    let rollouts: Vec<_> = rollouts.into_iter().flatten().collect();
    match format.output {
        Format::Json => terminal::print_json(&json!({"cluster": cluster.name(), "rollouts": rollouts})),
        Format::Text if rollouts.is_empty() => terminal::print(&terminal::sanitize(&format!(
            "No rollout has been run in the namespace {} of the cluster {}.",
            cluster.namespace(),
            cluster.name()
        ))),
        Format::Text => terminal::print(&view::list(&rollouts)),
    }
    Ok(())
}
