mod cancel;
mod config;
mod drain_rules;
mod earlier;
mod fake;
mod findings;
mod groups;
mod in_place;
mod listing;
mod preflight;
mod remove;
mod settings;
mod topology;

use std::sync::{Arc, Mutex, MutexGuard};

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool, State};
use noderoll_sdk::testing::{CLUSTER_ID, FakeHost, json, operation};
use serde_json::Value;

use crate::ClusterApi;
use fake::*;

const REVISION: &str = "0123456789";
/// One seed for each combination of slow controllers and caches.
const SEEDS: std::ops::Range<u64> = 0..64;

type Call<'a> = &'a dyn Fn(&ClusterApi, &Pool, &Operation) -> Result<Progress>;

/// A test fixture: a pool whose group is `workers`, and its management cluster.
struct Rig {
    cluster: Arc<Mutex<FakeCluster>>,
    plural: &'static str,
    host: FakeHost<ClusterApi>,
}

fn config(plural: &str) -> Value {
    let kind = if plural == SETS { "MachineSet" } else { "MachineDeployment" };
    json!({"namespace": "fleet", "cluster": "prod", "kind": kind, "groups": ["workers"]})
}

impl Rig {
    fn new(plural: &'static str, replicas: u32) -> Self {
        let mut cluster = FakeCluster::new();
        cluster.add(plural, "workers", replicas);
        Self::load(Arc::new(Mutex::new(cluster)), plural, config(plural), json!({}))
    }

    /// A group with two Machines from each of three templates. In a MachineDeployment, that makes three MachineSets.
    fn with_three_templates(plural: &'static str) -> Self {
        let rig = Self::new(plural, 2);
        for (image, replicas) in [("image-2", 4), ("image-3", 6)] {
            let mut cluster = rig.cluster();
            cluster.edit_template(plural, "workers", json!({"infrastructureRef": infrastructure(image)}));
            cluster.scale(plural, "workers", replicas);
            cluster.settle();
        }
        rig.cluster().created.clear();
        rig
    }

    fn load(cluster: Arc<Mutex<FakeCluster>>, plural: &'static str, config: Value, pool: Value) -> Self {
        let has_target = !pool["target"].is_null();
        let mut host = FakeHost::for_pool(config, pool).unwrap();
        if has_target {
            host.resolve(REVISION).unwrap();
        }
        let rig = Self { cluster, plural, host };
        rig.intercept(|_, send| send());
        rig
    }

    /// Returns a fixture on the same cluster with a different config and pool.
    fn with(&self, config: Value, pool: Value) -> Self {
        Self::load(Arc::clone(&self.cluster), self.plural, config, pool)
    }

    fn with_pool(&self, pool: Value) -> Self {
        self.with(config(self.plural), pool)
    }

    fn cluster(&self) -> MutexGuard<'_, FakeCluster> {
        self.cluster.lock().unwrap()
    }

    /// Passes each request, with its number, through `relay`.
    fn intercept(&self, mut relay: impl FnMut(usize, &dyn Fn() -> Result<Response>) -> Result<Response> + 'static) {
        let (cluster, mut numbers) = (Arc::clone(&self.cluster), 0..);
        self.host.serve("cluster", move |request: &Request| {
            relay(numbers.next().unwrap(), &|| cluster.lock().unwrap().answer(request))
        });
    }

    /// Simulates a crash just before this request takes effect, or just after if `has_landed` is set.
    fn crash_at(&self, request: usize, has_landed: bool) {
        self.intercept(move |number, send| match number == request {
            true => has_landed.then(send).transpose().and(Err(Error::new(ErrorKind::Unavailable, "killed"))),
            false => send(),
        });
    }

    /// Runs `act` just before this request, as a concurrent client with its own plugin instance.
    fn interrupt_at(&self, request: usize, act: impl Fn(&Self) + Sync + 'static) {
        let (cluster, plural) = (Arc::clone(&self.cluster), self.plural);
        self.intercept(move |number, send| {
            if number == request {
                let other = || act(&Self::load(Arc::clone(&cluster), plural, config(plural), json!({})));
                std::thread::scope(|scope| scope.spawn(other).join().unwrap());
            }
            send()
        });
    }

    fn step(&self, op: &mut Operation, call: Call<'_>) -> Result<Progress> {
        self.host.step(op, |plugin, op| call(plugin, self.host.pool(), op))
    }

    /// Repeats the call as the host would, across crashes, with `between` after each.
    fn drive_with(&self, op: &mut Operation, call: Call<'_>, between: impl Fn()) -> Result<()> {
        for _ in 0..1000 {
            let progress = self.step(op, call);
            between();
            match progress {
                Ok(Progress::Done) => return Ok(()),
                Err(error) if error.kind != ErrorKind::Unavailable => return Err(error),
                _ => self.cluster().pass_time(),
            }
        }
        panic!("the operation never ends");
    }

    fn drive(&self, call: Call<'_>) -> Result<()> {
        self.drive_with(&mut operation(), call, || {})
    }

    fn update(&self) -> Result<()> {
        self.drive(&|plugin, pool, op| plugin.update_group(pool, "workers", op))
    }

    fn groups(&self) -> Result<Vec<Group>> {
        self.host.call(|plugin| plugin.list_groups(self.host.pool()))
    }

    fn group(&self) -> Group {
        self.groups().unwrap().remove(0)
    }

    /// Returns the instance IDs, oldest first.
    fn ids(&self) -> Vec<String> {
        self.group().instances.into_iter().map(|instance| instance.id).collect()
    }

    fn outdated(&self) -> Vec<Option<String>> {
        self.group().instances.into_iter().map(|instance| instance.outdated).collect()
    }

    /// The listing's findings, but for those that only tell the host how to treat the group.
    fn findings(&self) -> Vec<Finding> {
        let is_reported = |it: &Finding| !["poll-interval", "scales-in-old-first"].contains(&it.code.as_str());
        self.group().findings.into_iter().filter(is_reported).collect()
    }

    fn codes(&self) -> Vec<String> {
        self.findings().into_iter().map(|finding| finding.code).collect()
    }

    fn preflight(&self) -> Vec<Finding> {
        self.host.call(|plugin| plugin.preflight(self.host.pool())).unwrap()
    }

    fn root(&self) -> Value {
        self.cluster().find(self.plural, "workers").unwrap()
    }

    /// Lets the controllers settle, and then checks the size, which Machines were deleted, and how many were created.
    #[track_caller]
    fn assert_outcome(&self, size: usize, deleted: &[&String], created: usize) {
        self.cluster().settle();
        assert_eq!(self.root()["spec"]["replicas"], size);
        let cluster = self.cluster();
        let mut expected: Vec<_> = deleted.iter().map(|id| id.split('@').next().unwrap()).collect();
        let mut found = cluster.deleted.clone();
        expected.sort_unstable();
        found.sort();
        assert_eq!(found, expected, "seed {:?}", cluster.seed);
        assert_eq!((cluster.machines().len(), cluster.created.len()), (size, created), "seed {:?}", cluster.seed);
        assert_eq!(cluster.paused(), [""; 0]);
    }
}

fn shrink(instance: &str) -> impl Fn(&ClusterApi, &Pool, &Operation) -> Result<Progress> {
    move |plugin, pool, op| plugin.remove_instance(pool, "workers", instance, true, op)
}

fn resize(from: u32, to: u32) -> impl Fn(&ClusterApi, &Pool, &Operation) -> Result<Progress> {
    move |plugin, pool, op| plugin.resize(pool, "workers", from, to, op)
}

fn active_count(group: &Group) -> u32 {
    group.instances.iter().filter(|instance| instance.state != State::Leaving).count() as u32
}

/// How many requests the call takes when nothing disturbs it.
fn requests_of(rig: &Rig, call: Call<'_>) -> usize {
    rig.host.take_requests();
    rig.drive(call).unwrap();
    rig.host.take_requests().len()
}
