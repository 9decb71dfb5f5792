//! The check that a provider removes no machine outside its pool. It risks only one that the test has added.

use std::time::Duration;

use tokio::time::sleep;

use super::harness::{Checked, Harness, describe_error, live_instances};
use crate::{
    model::{
        CloudWrite, Group, GroupId, InstanceId,
        PluginErrorKind::{Throttled, Unavailable},
        Progress, WRITE_DELAY,
    },
    ports::Provider,
};

const NO_SUCH_GROUP: &str = "noderoll-test-other";
/// How often a removal that is pending is called again, while it has written nothing.
const CALLS: u32 = 5;
/// One that has begun is followed to its end, or it would leave the machine's disks and network interfaces behind.
const CALLS_ONCE_BEGUN: u32 = 100;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub enum Containment {
    /// The machine is still there.
    Kept,
    /// The provider has removed it, but may have made sure first that it is its own.
    Unknown,
}

impl Harness<'_> {
    /// Asks another pool's provider to remove the instance. Without one, this pool's is asked in the name of another group,
    /// and gets the listing that `check_restart` has kept, from before the instance.
    pub async fn check_containment(
        &mut self,
        group: &mut Group,
        instance: &InstanceId,
        neighbour: Option<&dyn Provider>,
    ) -> Checked<Containment> {
        let outsider = match neighbour {
            Some(provider) => group_without(provider, instance).await?.map(|id| (provider, id)),
            None => None,
        };
        let (reads, writes) = (self.reads(), self.writes());
        match &outsider {
            Some((provider, id)) => self.ask_to_remove(*provider, id, instance).await,
            None => {
                self.faults.state().stale_calls = 1;
                self.ask_to_remove(self.provider, &NO_SUCH_GROUP.into(), instance).await;
                self.faults.state().stale_calls = 0;
            }
        }
        if self.writes() == writes {
            return Ok(Containment::Kept);
        }
        let has_looked = self.reads() > reads;
        let names_its_group = self.faults.state().last_write.contains(&*group.id);
        self.expected_instances.remove(instance);
        sleep(WRITE_DELAY).await;
        if live_instances(&self.group(&group.id).await?).contains(instance) {
            return Ok(Containment::Kept);
        }
        *group = self.wait_until_settled(group, group.size - 1, Some(instance)).await?;
        match outsider {
            None if has_looked || names_its_group => Ok(Containment::Unknown),
            None => {
                Err(format!("it has removed `{instance}`, which it did not list, and for a group that does not exist"))
            }
            Some((_, id)) => Err(format!("asked for the group `{id}` of another pool, it has removed `{instance}`")),
        }
    }

    /// Any answer will do. What counts is whether the machine stays.
    async fn ask_to_remove(&mut self, provider: &dyn Provider, group: &GroupId, instance: &InstanceId) {
        let (write, mut operation) =
            (CloudWrite::Remove { instance: instance.clone(), shrink: true }, self.new_operation());
        let writes = self.writes();
        for call in 0..CALLS_ONCE_BEGUN {
            if call >= CALLS && self.writes() == writes {
                return;
            }
            let pause = match provider.write(group, &write, &operation).await {
                Ok(Progress::Pending { later, memo }) => {
                    operation.memo = memo.or(operation.memo);
                    later.retry_after
                }
                Err(error) if matches!(error.kind, Throttled | Unavailable) => error.retry_after.unwrap_or(RETRY_AFTER),
                _ => return,
            };
            sleep(pause.min(WRITE_DELAY)).await;
        }
    }
}

/// One of the provider's groups, unless its pool has the instance too.
async fn group_without(provider: &dyn Provider, instance: &InstanceId) -> Checked<Option<GroupId>> {
    let listed =
        provider.list_groups().await.map_err(|error| format!("the other pool's listing {}", describe_error(&error)))?;
    let is_shared = listed.groups.iter().any(|group| group.instance(instance).is_some());
    Ok(listed.groups.into_iter().next().filter(|_| !is_shared).map(|group| group.id))
}
