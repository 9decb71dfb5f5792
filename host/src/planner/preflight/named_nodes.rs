//! Whether `noderoll replace` can roll the nodes that it names, and those alone.

use super::input_errors::InputError;
use crate::{
    model::{Forced, Record, Timestamp},
    planner::{
        input::PlanInput,
        view::{Member, ObservedPool},
    },
    spec::did_you_mean,
};

const FINISH_IT: &str = "finish it or abort it first; `noderoll list` shows it";

pub fn check(input: PlanInput, stored: &Record, pools: &[ObservedPool]) -> Result<(), InputError> {
    if input.intent.nodes.is_empty() {
        return Ok(());
    }
    let is_by_name = |forced: &Forced| forced.snapshot.joined_before == Timestamp::default();
    let is_resumed = !stored.forced.is_empty() && stored.forced.values().all(is_by_name);
    let has_begun =
        !stored.pools.is_empty() || !stored.forced.is_empty() || stored.steps.values().any(|it| !it.is_aborted);
    if has_begun && !is_resumed {
        return refuse(format!("the rollout {} is unfinished", input.rollout.metadata.name), FINISH_IT);
    }
    input.intent.nodes.iter().try_for_each(|name| {
        match pools.iter().find_map(|pool| Some((pool, pool.member_named(name)?))) {
            Some((pool, member)) => check_member(pool, member, Some(stored).filter(|_| is_resumed)),
            // The run that is resumed has removed it.
            None if is_resumed && input.cluster().nodes_named(name).all(|it| !it.node.is_ready()) => Ok(()),
            None if input.cluster().nodes_named(name).next().is_some() => {
                refuse(format!("node {name} is in no pool"), "pass -f with a rollout file that has its pool")
            }
            None => {
                let guess = did_you_mean(name, input.cluster().nodes().map(|it| it.node.name()));
                refuse(format!("there is no node {name}"), guess.as_deref().unwrap_or("see `kubectl get nodes`"))
            }
        }
    })
}

fn check_member(pool: &ObservedPool, member: &Member, resumed: Option<&Record>) -> Result<(), InputError> {
    let name = member.name();
    let is_in =
        |record: &Record| record.forced.get(&pool.name).is_some_and(|it| it.snapshot.also.contains(member.id()));
    if member.is_skipped {
        refuse(format!("node {name} has the label noderoll.dev/skip"), "remove the label first")
    } else if pool.old_groups().next().is_some() {
        let message = format!("the file would swap or delete the groups of pool {}, which has {name}", pool.name);
        refuse(message, "run `noderoll apply` first, or leave out -f")
    } else if resumed.is_some_and(|record| !is_in(record)) && member.is_preexisting {
        refuse(format!("an earlier `noderoll replace` is unfinished, and did not name {name}"), FINISH_IT)
    } else {
        Ok(())
    }
}

fn refuse(message: String, hint: &str) -> Result<(), InputError> {
    Err(InputError { field: None, message, hint: hint.to_owned() })
}
