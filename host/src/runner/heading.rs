//! Whether a run goes forward or back, and the file and the providers that it does so with.

use std::sync::Arc;

use itertools::Itertools;

use super::{Reach, RunError, persistently, reverted::Reverted};
use crate::{
    model::{Record, declared_name},
    planner::{Goal, Intent},
    spec::Rollout,
};

pub struct Heading {
    pub rollout: Rollout,
    pub intent: Intent,
    pub reach: Arc<Reach>,
}

impl Heading {
    /// It enters a rollback that the intent asks for in the record, and stores nothing.
    pub async fn of(rollout: &Rollout, intent: &Intent, reach: &Reach, record: &mut Record) -> Result<Self, RunError> {
        let (mut intent, mut reach) = (intent.beside(rollout, record), reach.clone());
        let mut saved = None;
        if !intent.returning.is_empty() {
            saved = persistently(|| reach.cluster.read_targets(&rollout.metadata.name)).await?;
        }
        let saved = saved.map(|it| it.value).unwrap_or_default();
        let aims_of = |pool: &String| {
            let groups = record.ways_back.get(pool)?.groups.iter();
            groups.map(|group| Some((group, saved.pools.get(pool)?.earlier.get(group)?))).collect::<Option<Vec<_>>>()
        };
        // An abort is the way out of a rollback whose targets are lost.
        intent.returning.retain(|pool| intent.goal != Goal::Undo || aims_of(pool).is_some());
        for (pool, plugins) in rollout.spec.pools.iter().zip(&mut reach.pools) {
            let names = intent.returning.iter().filter(|name| declared_name(name) == pool.name);
            let place = || format!("{}/noderoll-{}", reach.cluster.namespace(), rollout.metadata.name);
            let aims = names
                .map(|name| aims_of(name).ok_or_else(|| RunError::NoWayBack { pool: name.clone(), place: place() }));
            let aims: Vec<_> = aims.flatten_ok().try_collect()?;
            if let Some(reverted) = Reverted::new(plugins.provider.clone(), pool, &aims) {
                plugins.provider = Arc::new(reverted);
            }
        }
        Ok(Self { rollout: intent.adapt(rollout), intent, reach: Arc::new(reach) })
    }
}
