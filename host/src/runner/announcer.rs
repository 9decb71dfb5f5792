//! Tells hooks what people would want to know: of approvals, pauses, stalls, rollbacks and the rollout's end.

use std::collections::BTreeSet;

use itertools::Itertools;
use uuid::Uuid;

use crate::{
    model::{
        Action, Activity, Context, HookEvent, HookPoint, NodeCounts, Operation, Overview, Phase, PoolContext, PoolName,
        PoolStatus, Timestamp, Wait, declared_name,
    },
    planner::PlanInput,
};

/// A hook's name, and the call to make.
pub type Call = (String, Action);

pub struct Announcer {
    cluster: String,
    /// What has been announced and is still so. The pool's name is empty for the whole rollout.
    standing: BTreeSet<(HookPoint, PoolName, usize)>,
    calls: u64,
}

struct News<'a> {
    point: HookPoint,
    /// `None` if it is about the whole rollout.
    pool: Option<&'a PoolStatus>,
    text: String,
}

impl Announcer {
    pub fn new(cluster: String) -> Self {
        Self { cluster, standing: BTreeSet::new(), calls: 0 }
    }

    /// Returns the calls for what has become true since the last decision.
    pub fn on_decision(&mut self, input: PlanInput, pools: &[PoolStatus]) -> Vec<Call> {
        let pause = input.observed.requests.pause.as_ref().filter(|_| !input.intent.is_aborting());
        let pause =
            pause.map(|it| News { point: HookPoint::Paused, pool: None, text: format!("{} has paused it", it.by) });
        let news = pools.iter().flat_map(|pool| news_of(input, pool)).chain(pause).collect_vec();
        let key = |news: &News| {
            let step = news.pool.filter(|_| news.point == HookPoint::AwaitingApproval).map_or(0, |it| it.steps_passed);
            (news.point, news.pool.map(|pool| pool.name.clone()).unwrap_or_default(), step)
        };
        let known = std::mem::replace(&mut self.standing, news.iter().map(key).collect());
        news.iter().filter(|it| !known.contains(&key(it))).flat_map(|it| self.calls_for(input, it, pools)).collect()
    }

    /// When a pool will have stalled, unless it makes progress first.
    pub fn wake_at(input: PlanInput, pools: &[PoolStatus]) -> Option<Timestamp> {
        pools.iter().filter_map(|pool| stalls_at(input, pool)).filter(|time| *time > input.now).min()
    }

    pub fn on_end(&mut self, input: PlanInput, pools: &[PoolStatus]) -> Vec<Call> {
        let worst = [Phase::Failed, Phase::RolledBack, Phase::Aborted, Phase::Stopped];
        let result = worst.into_iter().find(|phase| pools.iter().any(|pool| pool.phase == *phase));
        let cause = pools.iter().flat_map(|pool| &pool.failures).next().map(|it| format!(": {it}")).unwrap_or_default();
        let text = format!("the rollout has ended as {}{cause}", result.unwrap_or(Phase::UpToDate));
        self.calls_for(input, &News { point: HookPoint::RolloutEnded, pool: None, text }, pools)
    }

    fn calls_for(&mut self, input: PlanInput, news: &News, pools: &[PoolStatus]) -> Vec<Call> {
        let (spec, about) = (&input.rollout.spec, news.pool.map_or(pools, std::slice::from_ref));
        let is_about = |index: usize| about.iter().any(|it| declared_name(&it.name) == spec.pools[index].name);
        let subscribed = input.observed.subscriptions.iter().filter(|it| it.2 == news.point && is_about(it.0));
        // Each pool has its own copy of the file's top-level hooks, and one of them is enough.
        let hooks = subscribed.unique_by(|(pool, hook, _)| ((*hook >= spec.hooks.len()).then_some(*pool), *hook));
        let call = |&(pool, hook, _): &(usize, usize, HookPoint)| {
            self.calls += 1;
            let operation = Operation::new(Uuid::new_v5(&input.intent.run, format!("news/{}", self.calls).as_bytes()));
            let action = Action::Hook { pool, hook, event: self.event(input, news, about), operation };
            Some((spec.hooks_of(&spec.pools[pool]).nth(hook)?.plugin.clone(), action))
        };
        hooks.filter_map(call).collect()
    }

    fn event(&self, input: PlanInput, news: &News, about: &[PoolStatus]) -> HookEvent {
        let total = |of: fn(&PoolStatus) -> u32| about.iter().map(of).sum();
        let counts =
            NodeCounts { size: total(|it| it.size), rolled: total(|it| it.rolled), outdated: total(|it| it.outdated) };
        let context = Context {
            now: input.now,
            rollout: input.rollout.metadata.name.clone(),
            activity: if input.intent.is_rolling_back() { Activity::Rollback } else { Activity::Rollout },
            pool: news.pool.map(|it| PoolContext { name: it.name.clone(), role: it.role, size: it.size }),
            ..Context::default()
        };
        let message = format!("{} (cluster {}; {counts})", news.text, self.cluster);
        HookEvent {
            point: news.point,
            message,
            context,
            overview: Some(Overview { cluster: self.cluster.clone(), counts }),
        }
    }
}

fn news_of<'a>(input: PlanInput, pool: &'a PoolStatus) -> Vec<News<'a>> {
    let approval = pool.waiting.iter().find_map(|wait| match wait {
        Wait::Approval { step_number } => Some(step_number),
        _ => None,
    });
    let rollout = &input.rollout.metadata.name;
    let approval = approval.map(|step| format!("waits at step {step} for `noderoll approve {rollout}`"));
    let stall = stalls_at(input, pool).filter(|time| *time <= input.now).map(|_| {
        let limit = humantime::format_duration(input.rollout.spec.stalled_after_or_default());
        format!("has made no progress for {limit}{}", pool.first_wait().map(|it| format!(": {it}")).unwrap_or_default())
    });
    let is_rolling_back = input.intent.rolling_back.contains(&pool.name) && !pool.phase.has_ended();
    let rollback = is_rolling_back.then(|| "is being rolled back".to_owned());
    let all =
        [(HookPoint::AwaitingApproval, approval), (HookPoint::Stalled, stall), (HookPoint::RollingBack, rollback)];
    let news = |(point, text): (_, Option<String>)| {
        Some(News { point, pool: Some(pool), text: format!("pool {} {}", pool.name, text?) })
    };
    all.into_iter().filter_map(news).collect()
}

/// A wait that the file or a person has asked for is no stall, and neither is one for another pool.
fn stalls_at(input: PlanInput, pool: &PoolStatus) -> Option<Timestamp> {
    let is_intended = |wait: &Wait| {
        wait.is_for_a_person() || matches!(wait, Wait::Soak { .. } | Wait::Interval { .. } | Wait::Pool { .. })
    };
    let since = pool.waiting_since.filter(|_| !pool.nodes.is_empty() || !pool.waiting.iter().any(is_intended))?;
    Some(since + input.rollout.spec.stalled_after_or_default())
}
