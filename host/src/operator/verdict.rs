//! Whether the operator begins a run, and what it makes of one that has ended. There is no I/O here.

use itertools::Itertools;

use super::status::{Reason, Standing};
use crate::{
    model::{Concern, Failure, Phase, Plan, PoolPlan, PoolStatus, Setback, Severity, Standstill, Step, Wait},
    planner::Goal,
};

const WAYS_ON: &str = "it goes on after `noderoll resume`, a change of the spec, or a new template";

/// Only a person, or something else to roll to, ends a standstill. With nothing left to do, it is moot.
pub fn still_in_force(standstill: Standstill, plan: &Plan) -> Option<Standstill> {
    if plan.rolls_back() {
        return Some(standstill);
    }
    let is_moot = !plan.has_work() && standstill.after != Setback::Rollback;
    let aims = standstill.aims.unwrap_or_else(|| plan.aims());
    (!is_moot && plan.aims().is_subset(&aims)).then_some(Standstill { aims: Some(aims), ..standstill })
}

/// The run to begin, or why there is none.
pub fn next_run(plan: &Plan, standstill: Option<&Standstill>) -> Result<Goal, Standing> {
    match standstill {
        Some(it) if it.after == Setback::Abort && plan.is_unfinished() => return Ok(Goal::Undo),
        Some(it) if it.after == Setback::Rollback && plan.rolls_back() => {}
        Some(it) => return Err(of_standstill(it)),
        None => {}
    }
    let blockers = plan.concerns.iter().filter(|concern| concern.severity == Severity::Blocker);
    let with_work = || plan.pools.iter().filter(|pool| pool.unfinished || !pool.status.is_up_to_date());
    let is_at_rest = with_work().all(|pool| pool.status.phase == Phase::Pending);
    let closed_windows: Option<Vec<_>> = with_work().map(closed_window).collect();
    Err(match (&plan.pause, closed_windows.as_deref()) {
        _ if plan.is_blocked() => Standing::new(Reason::Blocked, blockers.map(sentence).join("\n")),
        _ if !plan.has_work() => Standing::new(Reason::UpToDate, "every pool is up to date"),
        (Some(pause), _) if is_at_rest => {
            Standing::new(Reason::Paused, format!("{} has paused it, until `noderoll resume`", pause.by))
        }
        (_, Some([first, ..])) if is_at_rest => Standing::new(Reason::Waiting, first),
        _ => return Ok(Goal::Roll),
    })
}

fn closed_window(pool: &PoolPlan) -> Option<&Wait> {
    pool.status.waiting.iter().find(|wait| matches!(wait, Wait::Policy { .. }))
}

fn of_standstill(Standstill { after, message, .. }: &Standstill) -> Standing {
    let reason = match after {
        Setback::Abort => Reason::Aborted,
        Setback::Rollback => Reason::RolledBack,
        Setback::BadNodes => Reason::BadNodes,
    };
    Standing::new(reason, message).remedy(Some(WAYS_ON))
}

pub fn of_progress(pools: &[PoolStatus], goal: Goal) -> Standing {
    let has = |phase| pools.iter().any(|pool| pool.phase == phase);
    let reason = match () {
        () if goal == Goal::Undo => Reason::Undoing,
        () if has(Phase::Paused) => Reason::Paused,
        () if has(Phase::RollingBack) => Reason::RollingBack,
        () if has(Phase::AwaitingApproval) => Reason::AwaitingApproval,
        () => Reason::Rolling,
    };
    let open = pools.iter().filter(|pool| !pool.phase.is_conclusive());
    Standing::new(reason, open.map(|pool| format!("pool {} is {}", pool.name, pool.phase)).join(", "))
}

/// Trying a bad target again would cost another node each time. A rollback is not tried again either.
pub fn standstill_after(plan: &Plan, pools: &[PoolStatus], has_turned: bool) -> Option<Standstill> {
    let is_the_targets = |failure: &Failure| failure.stops_all || matches!(failure.step, Step::Validate | Step::Update);
    let (has_failed, failures) = (pools.iter().any(|pool| pool.phase == Phase::Failed), failures(pools));
    if pools.iter().any(|pool| pool.phase == Phase::RolledBack) && !has_failed {
        let cause = failures.map(|it| format!(": {}", it.message)).unwrap_or_default();
        return Some(Standstill::new(Setback::Rollback, format!("it has been rolled back{cause}")));
    }
    let is_lasting = has_turned || pools.iter().flat_map(|pool| &pool.failures).any(is_the_targets);
    let standstill = Standstill::new(Setback::BadNodes, failures.filter(|_| is_lasting)?.message);
    Some(Standstill { aims: (!has_turned).then(|| plan.aims()), ..standstill })
}

pub fn failures(pools: &[PoolStatus]) -> Option<Standing> {
    let all = pools.iter().flat_map(|pool| pool.failures.iter().map(|it| format!("pool {}, {it}", pool.name)));
    Some(Standing::new(Reason::Failed, all.take(5).join("\n"))).filter(|it| !it.message.is_empty())
}

fn sentence(Concern { pool, message, remedy, .. }: &Concern) -> String {
    let pool = pool.as_ref().map(|pool| format!("pool {pool}: ")).unwrap_or_default();
    [format!("{pool}{message}")].iter().chain(remedy).join("; ")
}
