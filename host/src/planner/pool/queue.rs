//! The order in which outdated nodes go, and the policies' say in it.

use std::cmp::Reverse;

use itertools::Itertools;

use super::handle::PoolMut;
use crate::{
    model::{Action, Failure, Reply, Subject, Verb},
    planner::{
        admission::{self, Admission},
        effects::{Effects, PAUSE_AFTER_ERROR, StepResult, done_if},
        view::{
            Counts, Member, PoolView, eligibility,
            idle::{CANDIDATES_OFFERED, RANKINGS_AT_ONCE},
            zones::ZoneSurplus,
        },
    },
};

/// The nodes that could start, best first. It waits until the policies have ranked them all.
pub fn sorted<'a>(view: PoolView<'a, '_>, counts: &Counts, effects: &mut Effects) -> StepResult<Vec<&'a Member<'a>>> {
    let queued = view.observed.members().filter(|member| view.is_queued(member));
    let mut queue = queued.filter(|member| eligibility::blocked(view, member).is_none()).collect_vec();
    await_ranks(view, effects, &queue)?;
    let zones = ZoneSurplus::of(view);
    queue.sort_by_cached_key(|member| {
        let is_healthy = (member.is_serving(), !eligibility::may_be_harming_pods(view, member));
        // A node goes from where a spare has landed, so that its pods' disks can follow them.
        let spare_nearby = Reverse((counts.group_of(member).available_beyond_size, zones.near(member)));
        (view.is_own_node(member), eligibility::rank(view, member), is_healthy, spare_nearby, member.name())
    });
    Ok(queue)
}

fn await_ranks(view: PoolView, effects: &mut Effects, members: &[&Member]) -> StepResult {
    if !view.has_policies() {
        return Ok(());
    }
    let (mut are_ranked, mut asking) = (true, 0);
    for (member, entry) in members.iter().filter_map(|member| Some((member, member.entry?))) {
        let subject = Subject::Object(&entry.node.metadata.uid);
        let attempt = effects.attempt(subject, Verb::Rank);
        let error = match attempt.reply() {
            Some(Reply::Ranks(ranks)) => ranks.iter().enumerate().find_map(|(at, it)| Some((at, it.as_ref().err()?))),
            _ => None,
        };
        let is_due = match (&attempt.last, error) {
            _ if attempt.running => false,
            (Some(last), None) => last.started < view.cluster().touched(member.name()),
            _ => effects.has_paused(attempt, PAUSE_AFTER_ERROR),
        };
        asking += usize::from(is_due || attempt.running);
        if is_due && asking <= RANKINGS_AT_ONCE {
            let context = effects.plugin_context(Some(entry), Some(member.context()));
            effects.start(subject, "", Action::Rank { pool: view.index, context });
        }
        if let Some((policy, error)) = error.filter(|_| are_ranked) {
            let wait = admission::policy_wait(effects, policy, error.to_string())?;
            effects.wait(wait);
        }
        are_ranked &= attempt.last.is_some() && error.is_none();
    }
    done_if(are_ranked)
}

/// The first candidate of the best rank that every policy admits. The policies are asked about one node at a time.
pub fn first_admitted<'m, 'a>(
    view: PoolView,
    effects: &mut Effects,
    candidates: &[&'m Member<'a>],
) -> Result<Option<&'m Member<'a>>, Failure> {
    let best_rank = candidates.first().map(|member| eligibility::rank(view, member));
    let mut withheld = None;
    for member in
        candidates.iter().take(CANDIDATES_OFFERED).take_while(|it| Some(eligibility::rank(view, it)) == best_rank)
    {
        match member
            .entry
            .map_or(Ok(Admission::Granted), |entry| admission::ask(effects, Some(entry), Some(member.context())))?
        {
            Admission::Granted => return Ok(Some(member)),
            Admission::Asked => break,
            Admission::Withheld(policy, detail) => drop(withheld.get_or_insert((policy, detail))),
        }
    }
    if let Some((policy, detail)) = withheld {
        let wait = admission::policy_wait(effects, policy, detail)?;
        effects.wait(wait);
    }
    Ok(None)
}

/// Like `first_admitted`, and remembers that the policies have let the pool begin, which its holds wait for.
pub(super) fn admit<'m, 'a>(
    pool: &mut PoolMut,
    effects: &mut Effects,
    candidates: &[&'m Member<'a>],
) -> Result<Option<&'m Member<'a>>, Failure> {
    let admitted = first_admitted(pool.view(), effects, candidates)?;
    if admitted.is_some() && !std::mem::replace(&mut pool.run.was_admitted, true) {
        effects.decide_again();
    }
    Ok(admitted)
}
