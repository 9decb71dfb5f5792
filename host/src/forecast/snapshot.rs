//! A copy of the cluster and of the rollout file, from which any number of simulated worlds can be made.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use serde_json::json;

use super::times::{self, ASSUMED_HOSTED_UPGRADE, ASSUMED_START, ASSUMED_STOP, MachineTimes};
use crate::{
    model::{
        Ability, ClusterView, Finding, Group, History, InstanceId, Node, Plan, PluginRole, Pod, PoolName, Resources,
        Shape, Timestamp, declared_name, some,
    },
    ports::Policy,
    runner::Runner,
    sim::{App, AppKind, AppOrigin, CloudGroup, GroupOrigin, Growth, Image, Settings, World},
    spec::{OnFailure, Pool, Rollout, Spec, Strategy},
};

const OLD: &str = "old";
const NEW: &str = "new";

/// A node, with its group's position, its zone and its image if it is in a pool.
type CopiedNode = (Arc<Node>, Option<(usize, &'static str, Image)>);

#[derive(Clone, Default)]
pub struct Snapshot {
    pub start: Timestamp,
    pub rollout: Rollout,
    /// The pools to roll, with their sizes.
    pub sizes: BTreeMap<PoolName, u32>,
    /// The real policies of each pool of `rollout`.
    pub policies: Vec<Vec<Arc<dyn Policy>>>,
    /// Each workload, with the nodes of its pods.
    pub apps: Vec<(App, Vec<String>)>,
    /// The time for hosted control planes, which are not simulated.
    pub hosted_time: Duration,
    pub basis: Vec<String>,
    groups: Vec<CloudGroup>,
    nodes: Vec<CopiedNode>,
}

impl Snapshot {
    pub fn take(rollout: &Rollout, plan: &Plan, runner: &Runner, earlier: Option<&History>) -> Self {
        let (cluster, spec) = (&runner.observed().cluster, &rollout.spec);
        let with_nodes = plan.pools.iter().filter(|pool| !pool.hosted && pool.has_work());
        let mut snapshot = Self {
            start: plan.time,
            rollout: Rollout { spec: Spec { max_in_flight: spec.max_in_flight, ..Spec::default() }, ..rollout.clone() },
            sizes: with_nodes.map(|pool| (pool.status.name.clone(), pool.status.size)).collect(),
            ..Self::default()
        };
        let outdated = plan.pools.iter().flat_map(|pool| &pool.order).map(|node| &node.instance).collect();
        for (index, pool) in spec.pools.iter().enumerate() {
            let groups = runner.observed().listings.get(&index).map_or(&[][..], |listing| &listing.groups);
            if groups.iter().any(|group| group.finding(Finding::HOSTED).is_some()) {
                snapshot.add_hosted(pool, plan);
                continue;
            }
            let times = times::of_machines(pool, earlier);
            let names =
                groups.iter().map(|group| snapshot.add_group(group, pool, &times, cluster, &outdated)).collect_vec();
            let policies = spec.policies_of(pool).zip(&runner.clients().pools[index].policies);
            let (uses, policies) = policies
                .filter(|(it, _)| reaches_nothing(plan, &it.plugin))
                .map(|(a, b)| (a.clone(), b.clone()))
                .unzip();
            snapshot.rollout.spec.pools.push(Pool { policies: uses, ..simulated(pool, &names) });
            snapshot.policies.push(policies);
            snapshot
                .basis
                .extend(snapshot.sizes.keys().any(|it| declared_name(it) == pool.name).then_some(times.basis));
        }
        let pooled: HashSet<_> = snapshot.nodes.iter().map(|(node, _)| node.name().to_owned()).collect();
        let others = cluster.nodes().filter(|entry| !pooled.contains(entry.node.name()));
        snapshot
            .nodes
            .extend(others.map(|entry| (entry.node.clone(), None)).sorted_by_key(|it| it.0.name().to_owned()));
        snapshot.add_workloads(cluster, earlier);
        snapshot.basis.extend(left_out(spec, plan));
        snapshot
    }

    pub fn world(&self) -> World {
        let mut world = World::new(self.start, 0);
        (world.is_copy, world.groups) = (true, self.groups.clone());
        self.nodes.iter().for_each(|(node, machine)| world.copy_node(node, machine.clone()));
        for (index, (app, nodes)) in self.apps.iter().enumerate() {
            world.apps.push(app.clone());
            nodes.iter().enumerate().for_each(|(ordinal, node)| world.copy_pod(index, ordinal, node));
        }
        world
    }

    /// An outdated node of that pool, to ask its policies about.
    pub fn first_node_of(&self, pool: &Pool) -> Option<&Arc<Node>> {
        let is_own =
            |group: usize| self.groups[group].name.strip_prefix(&pool.name).is_some_and(|it| it.starts_with('.'));
        let is_outdated =
            |it: &&CopiedNode| it.1.as_ref().is_some_and(|(group, _, image)| is_own(*group) && image.name == OLD);
        self.nodes.iter().find(is_outdated).map(|(node, _)| node)
    }

    fn add_hosted(&mut self, pool: &Pool, plan: &Plan) {
        if plan.pools.iter().any(|it| it.status.name == pool.name && it.has_work()) {
            self.hosted_time += ASSUMED_HOSTED_UPGRADE;
            self.basis.push(format!(
                "pool {}: its upgrade takes {} (assumed)",
                pool.name,
                times::words(ASSUMED_HOSTED_UPGRADE)
            ));
        }
    }

    /// Returns the simulated group's name.
    fn add_group(
        &mut self,
        real: &Group,
        pool: &Pool,
        times: &MachineTimes,
        cluster: &ClusterView,
        outdated: &HashSet<&InstanceId>,
    ) -> String {
        let mut group = CloudGroup::new(&format!("{}.{}", pool.name, self.groups.len()), 0, NEW);
        let mut origin = GroupOrigin::default();
        group.zones.clear();
        for instance in real.instances.iter().filter(|instance| instance.is_alive()) {
            let Some(node) = cluster.node_of(&instance.node).map(|entry| &entry.node) else { continue };
            let name = instance.zone.as_deref().unwrap_or_default();
            let zone = group.zones.iter().copied().find(|zone| *zone == name).unwrap_or_else(|| {
                origin.nodes.push(node.clone());
                origin.overhead = overhead_on(cluster, node);
                group.zones.push(name.to_owned().leak());
                group.zones[group.zones.len() - 1]
            });
            let image = Image::good(if outdated.contains(&instance.id) { OLD } else { NEW });
            self.nodes.push((node.clone(), Some((self.groups.len(), zone, image))));
        }
        let sets_the_pace = |it: &&Finding| [Finding::POLL_INTERVAL, Finding::UNEVEN_ZONES].contains(&it.code.as_str());
        group.findings = real.findings.iter().filter(sets_the_pace).cloned().collect();
        group.settings = Settings { min: 0, max: u32::MAX / 2, rebalancing: false };
        group.growth = if real.launches_by_zone() { Growth::Launch } else { Growth::Resize };
        (group.id, group.refills, group.origin) = (real.id.to_string(), real.can(Ability::Refill), Some(origin));
        (group.boot, group.shutdown) = (times.boot, times.shutdown);
        self.groups.push(group);
        self.groups[self.groups.len() - 1].name.clone()
    }

    fn add_workloads(&mut self, cluster: &ClusterView, earlier: Option<&History>) {
        let outdated = self.nodes.iter().filter(|it| it.1.as_ref().is_some_and(|(.., image)| image.name == OLD));
        let outdated: HashSet<_> = outdated.map(|(node, _)| node.name()).collect();
        let pods = self.nodes.iter().flat_map(|(node, _)| cluster.pods_on(node.name())).filter(|pod| !pod.stays());
        let (mut unsimulated, mut start_assumed, mut stop_assumed, mut moving) = (0, 0, 0, 0);
        let by_workload = pods.filter(|pod| pod.is_active()).into_group_map_by(|pod| cluster.workload_name(pod));
        for (name, mut pods) in by_workload.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let leaving = pods.iter().filter(|pod| outdated.contains(pod.spec.node_name.as_str())).count();
            pods.retain(|pod| pod.is_ready() && !pod.runs_to_completion() && name.is_some());
            unsimulated += leaving - pods.iter().filter(|pod| outdated.contains(pod.spec.node_name.as_str())).count();
            let Some((name, app)) = name.zip(app_of(cluster, &pods)) else { continue };
            let (start, stop) = (times::start_of(&pods), times::stop_of(&name, earlier));
            let grace_period = Duration::from_secs(pods[0].spec.termination_grace_period_seconds.unsigned_abs());
            let app = App {
                start: start.unwrap_or(ASSUMED_START),
                stop: stop.unwrap_or(ASSUMED_STOP.min(grace_period)),
                ..app
            };
            if leaving > 0 {
                moving += 1;
                start_assumed += usize::from(start.is_none());
                stop_assumed += usize::from(stop.is_none());
            }
            self.apps.push((app, pods.iter().map(|pod| pod.spec.node_name.to_string()).collect()));
        }
        let origin = |what: &str, source: &str, assumed: usize, time| match assumed {
            0 => format!("pods {what} as fast as {source}"),
            _ if assumed == moving => format!("pods {what} in {} (assumed)", times::words(time)),
            _ => format!(
                "pods {what} as fast as {source}, or in {} for {assumed} of {moving} workloads (assumed)",
                times::words(time)
            ),
        };
        if moving > 0 {
            self.basis.push(origin("start", "the running ones did", start_assumed, ASSUMED_START));
            self.basis.push(origin("stop", "in the last rollout", stop_assumed, ASSUMED_STOP));
        }
        let note = format!(
            "pods that are not ready, run to completion or have no controller are left out: {unsimulated} on the outdated nodes"
        );
        self.basis.extend((unsimulated > 0).then_some(note));
    }
}

fn app_of(cluster: &ClusterView, pods: &[&Arc<Pod>]) -> Option<App> {
    let (pod, replicas) = (*pods.first()?, pods.len() as u32);
    let (controller, workload) = (pod.metadata.controller()?, cluster.workload_of(pod));
    let kind = match workload.map(|workload| &workload.shape) {
        Some(Shape::StatefulSet { .. }) => AppKind::StatefulSet,
        Some(_) => AppKind::Deployment,
        None => AppKind::Custom,
    };
    let (name, uid) = workload.map_or((&controller.name, &controller.uid), |it| (&it.id.name, &it.id.uid));
    let budget = cluster.budgets_of(pod).first().copied();
    let origin = AppOrigin {
        uid: uid.clone(),
        pod: pod.clone(),
        shape: workload.map(|workload| workload.shape.clone()),
        budget_name: budget.map(|budget| budget.id.name.clone()).unwrap_or_default(),
    };
    let app =
        App::new(name, kind, replicas, budget.map(|budget| budget.healthy.saturating_sub(budget.desired_healthy)));
    Some(App { namespace: pod.metadata.namespace.to_string(), origin: Some(origin), ..app })
}

/// The pool with its pace and its drain settings, on the simulated cloud. A swap goes at the pace of `replace`.
fn simulated(real: &Pool, groups: &[String]) -> Pool {
    let mut pool = real.clone();
    pool.provider.config = json!({"groups": groups});
    (pool.target, pool.version, pool.max_age, pool.on_failure) = (None, None, None, OnFailure::Stop);
    (pool.node_labels, pool.node_taints, pool.validators, pool.hooks) = Default::default();
    pool.steps.iter_mut().for_each(|step| step.approval = false);
    if pool.strategy == Strategy::Swap {
        pool.strategy = Strategy::Replace;
    }
    pool
}

fn overhead_on(cluster: &ClusterView, node: &Node) -> Resources {
    let mut overhead = Resources::default();
    cluster.pods_on(node.name()).filter(|it| it.stays() && it.is_active()).for_each(|it| overhead.add(&it.requests()));
    overhead
}

/// Only such a policy can be asked about a cluster that does not exist.
fn reaches_nothing(plan: &Plan, plugin: &str) -> bool {
    plan.plugins.iter().all(|it| it.plugin != plugin || it.role != PluginRole::Policy || it.grants.is_empty())
}

fn left_out(spec: &Spec, plan: &Plan) -> Vec<String> {
    let is_left_out =
        |role, plugin: &str| role == PluginRole::Hook || (role == PluginRole::Policy && !reaches_nothing(plan, plugin));
    let plugins = plan.plugins.iter().filter(|it| is_left_out(it.role, &it.plugin));
    let plugins = plugins.map(|it| format!("{} {}", it.role, it.plugin)).unique().collect_vec();
    let has_approval = spec.pools.iter().flat_map(|pool| &pool.steps).any(|step| step.approval);
    let notes = [
        (!plugins.is_empty()).then(|| format!("{} cause no delay (assumed)", some(&plugins))),
        has_approval.then(|| "approvals are given at once (assumed)".to_owned()),
        Some("volumes, load balancers and anti-affinity are left out".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}
