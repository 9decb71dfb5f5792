//! Looking a rollout over without touching it, for `plan` and `status`: what is outdated, in which order it would go,
//! and what is in the way. It asks the same questions of the same `PoolView` as a rollout does, and starts only reads.

mod capacity;
mod control_plane;
mod deprecated_apis;
mod fit;
mod future_nodes;
mod groups;
mod hosted;
mod in_progress;
mod input_errors;
mod named_nodes;
mod outlook;
mod permissions;
mod pod_concerns;
mod pods;
mod pool_label;
mod pool_plan;
mod reads;
mod report;
mod rollback;
mod unpooled;
mod versions;
mod window;

use std::{collections::BTreeMap, task::Poll};

use itertools::Itertools;

use self::{reads::Answer, report::Report};
use super::{
    effects::{Decision, Effects, EffectsMemory},
    input::{Goal, PlanInput},
    view::{ObservedPool, PoolOrder, PoolRun, PoolView, RunStart, forced},
};
use crate::model::{Concern, Plan, PoolRecord, Record};

pub use input_errors::InputError;
pub use reads::{PreflightError, Reads};
pub use report::PreflightRequest;

/// Returns the plan once all that it needs has been read. Until then it is `Pending`, and `reads` has what to ask.
pub fn preflight(input: PlanInput, stored: &Record, request: &PreflightRequest, reads: &mut Reads) -> Answer<Plan> {
    let mut record = with_force_begun(input, stored);
    let pools = ObservedPool::all(input, &record, &BTreeMap::new());
    let are_listed = pools.iter().all(|pool| pool.is_listed);
    input_errors::find(input, &record, &pools, are_listed).map_err(PreflightError::InputError)?;
    if are_listed {
        named_nodes::check(input, stored, &pools).map_err(PreflightError::InputError)?;
    }

    let (mut plans, mut concerns, mut decision) = (Vec::new(), Vec::new(), Decision::default());
    let no_record = PoolRecord::default();
    for observed in pools.iter().filter(|pool| if are_listed { pool.in_scope } else { !pool.is_listed }) {
        let own = record.pools.remove_entry(&observed.name);
        let view = PoolView {
            input,
            observed,
            order: &PoolOrder { wait: input.pause(), ..PoolOrder::default() },
            has_record: own.is_some(),
            record: own.as_ref().map_or(&no_record, |(_, own)| own),
            rollout: &record,
            run: &PoolRun::default(),
            run_start: RunStart::default(),
        };
        let mut memory = EffectsMemory::default();
        let mut effects = Effects::new(input, view.effects_scope(), &mut memory, &mut decision);
        let mut report = Report::new(view, &pools, stored, request, &mut concerns);
        plans.push(pool_plan::of(view, &mut effects, &mut report)?);
        record.pools.extend(own);
    }
    *reads = Reads::among(decision);

    let plans = plans.into_iter().map(|plan| if let Poll::Ready(plan) = plan { Some(plan) } else { None });
    let Some(plans) = plans.collect() else { return Poll::Pending };
    permissions::allow_for_read_only(&mut concerns);
    concerns.extend(pause_concern(input));
    concerns.extend(rollback::nothing_saved(input, stored, &pools));
    let listings = &input.observed.listings;
    let are_all_listed = listings.len() == input.rollout.spec.pools.len();
    Poll::Ready(Ok(Plan {
        time: input.now,
        rollout: input.rollout.metadata.name.clone(),
        cluster: request.cluster.clone(),
        pause: input.observed.requests.pause.clone(),
        pools: plans,
        unpooled: are_all_listed.then(|| unpooled::find(input.cluster(), listings.values())),
        plugins: Vec::new(),
        concerns: concerns.into_iter().sorted().dedup().collect(),
    }))
}

/// The record as a run would see it: `--force` makes outdated whatever is there when it begins.
fn with_force_begun(input: PlanInput, stored: &Record) -> Record {
    let mut record = stored.clone();
    forced::forget_if_done(input, &mut record);
    if input.intent.force {
        for pool in ObservedPool::all(input, &record, &BTreeMap::new()).iter().filter(|pool| pool.in_scope) {
            let begun = || forced::begin(pool, input, stored);
            record.forced.entry(pool.name.clone()).or_insert_with(begun);
        }
    }
    record
}

fn pause_concern(input: PlanInput) -> Option<Concern> {
    // `rollback` lifts a pause.
    let pause = input.observed.requests.pause.as_ref().filter(|_| input.intent.goal != Goal::RollBack)?;
    let message = format!("{} paused the rollout at {:.0}, so no node will start", pause.by, pause.since);
    Some(Concern::warning("paused", message).remedy(format!("run `noderoll resume {}`", input.rollout.metadata.name)))
}
