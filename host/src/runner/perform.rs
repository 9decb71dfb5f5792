//! Carrying out one task.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};

use super::previous_target;
use crate::{
    model::{Action, Activity, ApiErrorKind, ClusterError, Context, Reply, TaskError, Verdict},
    ports::{Clock, Cluster, Fence, PodRemoval, Policy, PoolPlugins},
};

/// The clients with which a runner calls the cluster and the plugins.
#[derive(Clone)]
pub struct Clients {
    pub cluster: Arc<dyn Cluster>,
    /// Each pool's plugins, by the pool's position in the file.
    pub pools: Vec<PoolPlugins>,
    /// The policies of `noderoll drain`, which has no pool. A task selects them with the index after the last pool.
    pub policies: Vec<Arc<dyn Policy>>,
    pub clock: Clock,
    pub fence: Fence,
}

impl Clients {
    pub(super) async fn perform(&self, action: &Action) -> Result<Reply, TaskError> {
        if action.needs_the_lease() && !self.fence.is_open() {
            let message = "not sent, because this runner cannot be sure that it holds the Lease";
            return Err(ClusterError::new(ApiErrorKind::TooManyRequests, message).into());
        }
        let (cluster, done) = (&self.cluster, |()| Reply::Done);
        let removal = |grace_period| PodRemoval { grace_period, dry_run: false };
        Ok(match action {
            Action::List { pool, .. } => Reply::Inventory(self.pools[*pool].provider.list_groups().await?),
            Action::Preflight { pool } => Reply::Findings(self.pools[*pool].provider.preflight().await?),
            Action::FindPreviousTarget { pool, query } => Reply::RollbackObstacle(
                previous_target::find_and_save(&**cluster, &*self.pools[*pool].provider, query).await?,
            ),
            Action::Cloud { pool, group, write, operation } => {
                Reply::Progress(self.pools[*pool].provider.write(group, write, operation).await?)
            }
            Action::Check { pool, context } => {
                Reply::Verdicts(join_all(self.pools[*pool].validators.iter().map(|it| it.check(context))).await)
            }
            Action::Rank { pool, context } => {
                Reply::Ranks(join_all(self.policies(*pool).map(|it| it.rank(context))).await)
            }
            Action::Admit { pool, context } => {
                let admit = async |policy: &Arc<dyn Policy>| match context.activity {
                    Activity::Soak if !policy.watches_soaks() => Ok(Verdict::Pass),
                    _ => policy.admit(context).await,
                };
                Reply::Verdicts(join_all(self.policies(*pool).map(admit)).await)
            }
            Action::Rule { pool, context } => self.rule(*pool, context).await,
            Action::Hook { pool, hook, event, operation } => {
                Reply::Progress(self.pools[*pool].hooks[*hook].on_event(event, operation).await?)
            }
            Action::ReadDeprecatedApis => Reply::DeprecatedApis(cluster.deprecated_apis().await?),
            Action::ReadVersion => Reply::Version(cluster.version().await?),
            Action::ReadReadiness => Reply::ReadyzFailure(cluster.readyz_failure().await?),
            Action::ReadHeartbeat { node } => Reply::Heartbeat(cluster.heartbeat(node).await?),
            Action::ReadRecords => Reply::Records(cluster.records().await?),
            Action::ReadNodes => Reply::Nodes(cluster.nodes().await?),
            Action::ReadPods { node } => Reply::Pods(cluster.pods_on(node).await?),
            Action::ReadEvents(pod) => Reply::Events(cluster.pod_events(pod).await?),
            Action::ReadScale(controller) => Reply::Scale(cluster.scale_of(controller).await?),
            Action::AskPermissions(wanted) => {
                let answers = try_join_all(wanted.iter().map(|permission| cluster.permits(permission))).await?;
                Reply::Lacking(
                    wanted.iter().zip(answers).filter(|(_, allowed)| !allowed).map(|(it, _)| it.clone()).collect(),
                )
            }
            Action::TryMark(patch) => cluster.try_patch_node(patch).await.map(done)?,
            Action::Mark(patch) => cluster.patch_node(patch).await.map(done)?,
            Action::DeleteNode(node) => cluster.delete_node(node).await.map(done)?,
            Action::Evict { pod, grace_period } => {
                cluster.evict(&pod.metadata.to_ref(), removal(*grace_period)).await.map(done)?
            }
            Action::DeletePod { pod, grace_period } => {
                cluster.delete_pod(&pod.metadata.to_ref(), removal(*grace_period)).await.map(done)?
            }
            Action::Restart { deployment, resource_version } => {
                cluster.restart(deployment, resource_version, self.clock.now()).await.map(done)?
            }
        })
    }

    fn policies(&self, pool: usize) -> impl Iterator<Item = &Arc<dyn Policy>> {
        self.pools.get(pool).map_or(&self.policies, |plugins| &plugins.policies).iter()
    }

    async fn rule(&self, pool: usize, context: &Context) -> Reply {
        let pods = context.pods.iter().map(|pod| pod.metadata.uid.clone()).collect();
        Reply::Rulings { pods, answers: join_all(self.policies(pool).map(|policy| policy.rule(context))).await }
    }
}
