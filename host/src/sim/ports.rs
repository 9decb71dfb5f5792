//! The simulated cluster, as the runner sees any cluster.

use std::time::Duration;

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;

use super::{
    ApiFaults, Connection, World, WorldEvent,
    api::{put, unreachable_error},
    link::{Call, CallError},
};
use crate::{
    model::{
        ApiErrorKind, Change, ClusterError, ClusterName, ControlRequests, CustomController, DeprecatedApi, History,
        Kind, Node, NodeEvent, NodePatch, ObjectRef, Permission, Pod, PodEvent, SavedTargets, Scale, Timestamp,
    },
    ports::{
        ClusterReader, ClusterResult, ClusterWriter, EventRecorder, Lease, LeaseStore, PodRemoval, StateStore,
        Versioned,
    },
};

impl Connection {
    async fn call_api_server<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut World) -> ClusterResult<T> + Send + 'static,
    ) -> ClusterResult<T> {
        self.delay(|faults| faults.api_server_delay).await;
        match self
            .call(call, |world| if world.is_api_server_down { Err(unreachable_error()) } else { serve(world) })
            .await
        {
            Ok(answer) => answer,
            Err(CallError::Throttled) => Err(ClusterError::new(ApiErrorKind::TooManyRequests, "too many requests")),
            Err(CallError::NoReply) => Err(ClusterError::new(ApiErrorKind::Unavailable, "the cluster did not answer")),
        }
    }

    async fn delay(&self, by: fn(&ApiFaults) -> Duration) {
        self.sim.clock.sleep_until(self.sim.clock.now() + self.sim.peek(|world| by(&world.api_faults))).await;
    }

    /// Opens one watch for these kinds. Each watch has its own lag, so one may fall behind another.
    fn watch_stream(&self, kinds: Vec<Kind>) -> BoxStream<'static, Change> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let lag = self.sim.with(|world| {
            world.snapshot().into_iter().for_each(|change| drop(sender.send((world.now, change))));
            world.watchers.push(sender);
            world.span(0..=world.api_faults.watch_lag.as_millis() as u64) + Duration::from_millis(1)
        });
        let connection = self.clone();
        let own = stream::poll_fn(move |context| receiver.poll_recv(context));
        let own = own.filter(move |(_, change)| std::future::ready(kinds.contains(&change.kind())));
        own.then(move |(at, change)| connection.clone().deliver(at + lag, change)).boxed()
    }

    async fn deliver(self, at: Timestamp, change: Change) -> Change {
        let at = at.max(self.state().cut_until);
        self.sim.clock.sleep_until(at).await;
        match change {
            Change::Lost(Kind::Node, _) => drop(self.state().disconnected_since.get_or_insert(self.sim.clock.now())),
            Change::Listed(Kind::Node, _) | Change::Resumed(Kind::Node) => self.state().disconnected_since = None,
            _ => {}
        }
        change
    }
}

#[async_trait]
impl ClusterReader for Connection {
    fn name(&self) -> ClusterName {
        ClusterName { context: "simulated".to_owned(), server: "in memory".to_owned() }
    }

    fn watch(&self, kinds: &[Kind]) -> BoxStream<'static, Change> {
        let (nodes_and_pods, others) = kinds.split_at(2);
        stream::select_all(nodes_and_pods.chunks(1).chain([others]).map(|kinds| self.watch_stream(kinds.to_vec())))
            .boxed()
    }

    async fn version(&self) -> ClusterResult<String> {
        self.call_api_server(Call::Read, |world| Ok(world.server_version())).await
    }

    async fn deprecated_apis(&self) -> ClusterResult<Vec<DeprecatedApi>> {
        // The simulated API server has no deprecated APIs.
        Ok(Vec::new())
    }

    async fn readyz_failure(&self) -> ClusterResult<Option<String>> {
        self.call_api_server(Call::Read, |world| Ok(world.readyz_failure.clone())).await
    }

    async fn heartbeat(&self, node: &str) -> ClusterResult<Option<Timestamp>> {
        let node = node.to_owned();
        self.call_api_server(Call::Read, move |world| Ok(world.heartbeat(&node))).await
    }

    async fn permits(&self, _: &Permission) -> ClusterResult<bool> {
        Ok(true)
    }

    async fn nodes(&self) -> ClusterResult<Vec<Node>> {
        self.call_api_server(Call::Read, |world| Ok(world.nodes.values().map(|node| node.object.clone()).collect()))
            .await
    }

    async fn pods_on(&self, node: &str) -> ClusterResult<Vec<Pod>> {
        let node = node.to_owned();
        self.call_api_server(Call::Read, move |world| Ok(world.pods_on(&node).map(|pod| pod.object.clone()).collect()))
            .await
    }

    async fn pod_events(&self, pod: &ObjectRef) -> ClusterResult<Vec<PodEvent>> {
        let uid = pod.uid.clone();
        self.call_api_server(Call::Read, move |world| Ok(world.events_of(&uid))).await
    }

    async fn scale_of(&self, controller: &CustomController) -> ClusterResult<Scale> {
        let name = controller.id.name.clone();
        let replicas =
            move |world: &World| world.apps.iter().find(|app| app.name == name).map_or(0, |app| app.replicas);
        self.call_api_server(Call::Read, move |world| Ok(Scale::Replicas(replicas(world)))).await
    }
}

#[async_trait]
impl ClusterWriter for Connection {
    async fn patch_node(&self, patch: &NodePatch) -> ClusterResult<()> {
        let patch = patch.clone();
        self.call_api_server(Call::Effect, move |world| world.patch_node(&patch)).await
    }

    async fn try_patch_node(&self, patch: &NodePatch) -> ClusterResult<()> {
        let patch = patch.clone();
        self.call_api_server(Call::Read, move |world| world.check_patch(&patch)).await
    }

    async fn delete_node(&self, node: &ObjectRef) -> ClusterResult<()> {
        let node = node.clone();
        self.call_api_server(Call::Effect, move |world| world.delete_node(&node)).await
    }

    async fn evict(&self, pod: &ObjectRef, removal: PodRemoval) -> ClusterResult<()> {
        let pod = pod.clone();
        self.call_api_server(Call::Effect, move |world| {
            world.evict(&pod, removal.grace_period.is_some_and(|it| it.is_zero()))
        })
        .await
    }

    async fn delete_pod(&self, pod: &ObjectRef, _: PodRemoval) -> ClusterResult<()> {
        let pod = pod.clone();
        self.call_api_server(Call::Effect, move |world| world.delete_pod(&pod)).await
    }

    async fn restart(&self, deployment: &ObjectRef, version: &str, now: Timestamp) -> ClusterResult<()> {
        let (deployment, version) = (deployment.clone(), version.to_owned());
        self.call_api_server(Call::Effect, move |world| world.restart(&deployment, &version, now)).await
    }
}

#[async_trait]
impl StateStore for Connection {
    fn namespace(&self) -> String {
        crate::cluster::STATE_NAMESPACE.to_owned()
    }

    async fn records(&self) -> ClusterResult<Vec<(String, String)>> {
        self.call_api_server(Call::Read, |world| {
            Ok(world.records.iter().map(|(name, it)| (name.clone(), it.value.clone())).collect())
        })
        .await
    }

    async fn read_record(&self, rollout: &str) -> ClusterResult<Option<Versioned<String>>> {
        let rollout = rollout.to_owned();
        self.call_api_server(Call::Read, move |world| Ok(world.records.get(&rollout).cloned())).await
    }

    async fn write_record(&self, rollout: &str, record: &str, version: Option<&str>) -> ClusterResult<String> {
        let (rollout, value, expected) = (rollout.to_owned(), record.to_owned(), version.map(str::to_owned));
        self.delay(|faults| faults.record_delay).await;
        self.call_api_server(Call::Bookkeeping, move |world| {
            tracing::trace!(at = %world.now, record = value);
            world.notify(WorldEvent::RecordStored(&value));
            let new = Versioned { value, version: world.serial().to_string() };
            put(&mut world.records, &rollout, new, expected.as_deref())
        })
        .await
    }

    fn watch_requests(&self, _: &str) -> BoxStream<'static, ()> {
        let ticks = self.sim.peek(|world| world.requests_changed.subscribe());
        stream::unfold(ticks, async |mut ticks| ticks.changed().await.ok().map(|()| ((), ticks))).boxed()
    }

    /// No faults are injected into calls for control requests.
    async fn read_requests(&self, rollout: &str) -> ClusterResult<Option<Versioned<ControlRequests>>> {
        Ok(self.sim.peek(|world| world.requests.get(rollout).cloned()))
    }

    async fn write_requests(
        &self,
        rollout: &str,
        requests: &ControlRequests,
        version: Option<&str>,
    ) -> ClusterResult<String> {
        self.sim.with(|world| {
            let new = Versioned { value: requests.clone(), version: world.serial().to_string() };
            put(&mut world.requests, rollout, new, version).inspect(|_| world.requests_changed.send_replace(()))
        })
    }

    async fn read_targets(&self, rollout: &str) -> ClusterResult<Option<Versioned<SavedTargets>>> {
        let rollout = rollout.to_owned();
        self.call_api_server(Call::Read, move |world| Ok(world.saved_targets.get(&rollout).cloned())).await
    }

    async fn write_targets(
        &self,
        rollout: &str,
        targets: &SavedTargets,
        version: Option<&str>,
    ) -> ClusterResult<String> {
        let (rollout, value, expected) = (rollout.to_owned(), targets.clone(), version.map(str::to_owned));
        self.call_api_server(Call::Bookkeeping, move |world| {
            let new = Versioned { value, version: world.serial().to_string() };
            put(&mut world.saved_targets, &rollout, new, expected.as_deref())
        })
        .await
    }

    async fn read_history(&self, rollout: &str) -> ClusterResult<Option<History>> {
        Ok(self
            .sim
            .peek(|world| world.histories.get(rollout).map(|text| serde_json::from_str(text).unwrap_or_default())))
    }

    async fn write_history(&self, rollout: &str, history: &History) -> ClusterResult<()> {
        self.sim.peek(|world| world.histories.insert(rollout.to_owned(), serde_json::json!(history).to_string()));
        Ok(())
    }
}

#[async_trait]
impl EventRecorder for Connection {
    /// Nobody in the simulation reads Events.
    async fn record_event(&self, _: &NodeEvent) -> ClusterResult<()> {
        Ok(())
    }
}

#[async_trait]
impl LeaseStore for Connection {
    async fn read_lease(&self, rollout: &str) -> ClusterResult<Option<Versioned<Lease>>> {
        let rollout = rollout.to_owned();
        self.call_api_server(Call::Read, move |world| Ok(world.leases.get(&rollout).cloned())).await
    }

    async fn write_lease(&self, rollout: &str, lease: &Lease, version: Option<&str>) -> ClusterResult<String> {
        let (rollout, value, expected) = (rollout.to_owned(), lease.clone(), version.map(str::to_owned));
        self.call_api_server(Call::Bookkeeping, move |world| {
            let new = Versioned { value, version: world.serial().to_string() };
            put(&mut world.leases, &rollout, new, expected.as_deref())
        })
        .await
    }
}
