//! How a pool is spread over its zones, compared with how it began.
//!
//! The cloud places each spare, and one of the last may land in a zone that has no old node left. Once the zones
//! differ it launches in the emptiest, so replacing a node of the fullest puts that right.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{
    eligibility, health,
    member::Member,
    pool_view::{Mode, PoolView},
};
use crate::{
    model::{Finding, GroupId, ZoneRebalance},
    planner::strategy::Strategy,
};

/// A zone, within a set of nodes that is spread as one: see `Strategy::zone_scope`.
type ScopedZone<'z> = (Option<&'z GroupId>, &'z str);

/// For each zone, how many nodes it began with and how many it has now.
type Spread<'z> = BTreeMap<&'z str, (u32, u32)>;

/// How many more available nodes each zone has than it began with.
pub struct ZoneSurplus<'z> {
    strategy: Strategy,
    zones: HashMap<ScopedZone<'z>, i64>,
}

impl<'z> ZoneSurplus<'z> {
    pub fn of(view: PoolView<'z, 'z>) -> Self {
        let strategy = view.strategy;
        let began = view.record.groups.iter().flat_map(|(id, state)| {
            state.zones.iter().map(move |(zone, count)| ((strategy.zone_scope(id), zone.as_str()), -i64::from(*count)))
        });
        let stays =
            |it: &Member| view.has_record && it.is_counted() && !view.is_retiring(it) && health::is_available(view, it);
        let now = view.count_by(|member| scoped_zone(strategy, member).filter(|_| stays(member)));
        let now = now.into_iter().map(|(zone, count)| (zone, count.into()));
        Self { strategy, zones: began.chain(now).into_grouping_map().sum() }
    }

    /// The surplus in the member's zone, or 0 if it has no zone.
    pub fn near(&self, member: &Member<'z>) -> i64 {
        scoped_zone(self.strategy, member).and_then(|zone| self.zones.get(&zone)).copied().unwrap_or_default()
    }
}

fn scoped_zone<'a>(strategy: Strategy, member: &Member<'a>) -> Option<ScopedZone<'a>> {
    Some((strategy.zone_scope(&member.group.id), member.instance.zone.as_deref()?))
}

/// One more node to replace for its zone's sake. There is none unless the last such replacement has helped.
pub fn next_rebalance(view: PoolView) -> Option<ZoneRebalance> {
    let spreads = spreads(view);
    let unevenness = spreads.values().flat_map(Spread::values).map(|(_, now)| u64::from(*now).pow(2)).sum();
    let is_helping = view.record.zone_rebalance.as_ref().is_none_or(|last| unevenness < last.unevenness);
    let (scope, spread) = spreads.into_iter().find(|(_, spread)| is_helping && is_worse(spread))?;
    let (fullest, _) = spread.into_iter().max_by_key(|(_, (_, now))| *now)?;
    let there = view.current().filter(|member| scoped_zone(view.strategy, member) == Some((scope, fullest)));
    let free = there.filter(|member| eligibility::blocked(view, member).is_none() && !view.is_own_node(member));
    let emptiest = free.min_by_key(|member| view.cluster().pods_on(member.name()).count())?;
    Some(ZoneRebalance { instance: emptiest.id().clone(), unevenness })
}

/// Describes the zones, if the pool is less evenly spread than it was.
pub fn describe_uneven(view: PoolView) -> Option<String> {
    let uneven = spreads(view).into_values().find(is_worse)?;
    Some(uneven.iter().map(|(zone, (_, now))| format!("{now} in {zone}")).join(", "))
}

fn spreads<'z>(view: PoolView<'z, 'z>) -> BTreeMap<Option<&'z GroupId>, Spread<'z>> {
    let mut spreads: BTreeMap<_, Spread> = BTreeMap::new();
    let has_replaced = view.mode() == Mode::Roll && view.record.rolled > 0 && view.strategy.replaces_machines();
    let is_spread_evenly = |id| view.group(id).is_none_or(|group| group.finding(Finding::UNEVEN_ZONES).is_none());
    for (id, state) in view.record.groups.iter().filter(|(id, _)| has_replaced && is_spread_evenly(id)) {
        let spread = spreads.entry(view.strategy.zone_scope(id)).or_default();
        state.zones.iter().for_each(|(zone, count)| spread.entry(zone).or_default().0 += count);
        let now = view.count_by(|member| member.instance.zone.as_deref().filter(|_| member.group.id == *id));
        now.into_iter().for_each(|(zone, count)| spread.entry(zone).or_default().1 += count);
    }
    spreads
}

fn is_worse(spread: &Spread) -> bool {
    let gap = |counts: Vec<u32>| counts.iter().minmax().into_option().map_or(0, |(least, most)| most - least);
    let (began, now) = spread.values().copied().unzip();
    gap(now) > gap(began).max(1)
}
