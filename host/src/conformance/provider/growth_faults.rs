//! The checks in which adding machines goes wrong. What the provider then reports must be what the cloud has.

use tokio::time::sleep;

use super::{
    faults::AfterWrite,
    harness::{Checked, Harness, describe_error, live_instances},
};
use crate::model::{CloudWrite, Group, InstanceId, PluginError, PluginErrorKind, WRITE_DELAY};

/// How many calls see a listing from before the new machine.
const STALE_CALLS: u32 = 2;
/// How often an operation is taken up again after an error, as the runner would.
const REPETITIONS: usize = 3;

impl Harness<'_> {
    /// Adds one instance, with a restart just after the first write, and returns it. With `lags`, the listing does not
    /// have the new machine at first.
    pub async fn check_restart(&mut self, group: &mut Group, lags: bool) -> Checked<InstanceId> {
        let (write, mut operation, faults) = (self.growth(group, 1), self.new_operation(), self.faults);
        self.keep_listing().await?;
        faults.state().after_next_write = Some(AfterWrite::Die);
        let has_died = tokio::select! {
            biased;
            () = faults.died.notified() => true,
            outcome = self.run_operation(&group.id, &write, &mut operation) => {
                outcome?.map_err(|error| format!("it {}", describe_error(&error)))?;
                false
            }
        };
        faults.state().after_next_write = None;
        // The runner does not repeat a resize that has left no memo. It goes by the listing.
        if has_died && (operation.memo.is_some() || matches!(write, CloudWrite::Launch { .. })) {
            self.note_unanswered(&operation);
            faults.state().stale_calls = if lags { STALE_CALLS } else { 0 };
            let outcome = self.run_operation(&group.id, &write, &mut operation).await;
            faults.state().stale_calls = 0;
            if let Some(error) = outcome?.err().filter(|error| !has_backed_out(&write, error)) {
                return Err(format!("after the restart it {}", describe_error(&error)));
            }
        }
        self.await_growth(group, 1).await?.pop().ok_or_else(|| "it has added nothing".to_owned())
    }

    /// Asks for two instances while the cloud refuses one write, and returns those that came all the same.
    pub async fn check_refused_write(&mut self, group: &mut Group) -> Checked<Vec<InstanceId>> {
        let (write, mut operation, writes) = (self.growth(group, 2), self.new_operation(), self.writes());
        // The second write, if there is one, is the harder case: something has been made by then.
        self.faults.state().refused_write = Some(writes + self.writes_to_grow.clamp(1, 2));
        let mut outcome = self.run_operation(&group.id, &write, &mut operation).await?;
        for _ in 0..REPETITIONS {
            let can_go_on = operation.memo.is_some() || matches!(write, CloudWrite::Launch { .. });
            if can_go_on && outcome.as_ref().is_err_and(|error| !has_backed_out(&write, error)) {
                outcome = self.run_operation(&group.id, &write, &mut operation).await?;
            }
        }
        self.faults.state().refused_write = None;
        let (count, answer) = match (outcome, self.launches.last()) {
            (Err(error), _) if matches!(write, CloudWrite::Launch { .. }) => {
                return Err(format!("`launch` never ended, and {}", describe_error(&error)));
            }
            (Err(error), _) => (0, format!("{}, which says that nothing was added", describe_error(&error))),
            (Ok(()), Some(it)) => (it.instances.len() as u32, format!("named {} new instances", it.instances.len())),
            (Ok(()), None) => (2, "answered `done`".to_owned()),
        };
        if count < 2 && self.writes() > writes {
            sleep(WRITE_DELAY).await;
        }
        self.await_growth(group, count).await.map_err(|why| format!("it {answer}, and {why}"))
    }

    /// Removes an instance that the test has added, with no fault.
    pub async fn clean_up(&mut self, group: &mut Group, instance: &InstanceId) -> Checked {
        let (write, mut operation) =
            (CloudWrite::Remove { instance: instance.clone(), shrink: true }, self.new_operation());
        self.expected_instances.remove(instance);
        let outcome = self.run_operation(&group.id, &write, &mut operation).await?;
        outcome.map_err(|error| format!("`remove-instance` {}", describe_error(&error)))?;
        *group = self.wait_until_settled(group, group.size - 1, Some(instance)).await?;
        Ok(())
    }

    /// The write by which the runner would add so many instances.
    fn growth(&mut self, group: &Group, count: u32) -> CloudWrite {
        self.launches.clear();
        match self.can_launch {
            true => CloudWrite::Launch { count, zone: None, replaces: Vec::new(), is_cancelled: false },
            false => CloudWrite::Resize { expected: group.size, size: group.size + count },
        }
    }

    /// Lists the pool, and keeps the replies so that they can be given again later.
    async fn keep_listing(&mut self) -> Checked {
        self.faults.state().old_replies.clear();
        self.faults.state().keeps_replies = true;
        let listed = self.list().await;
        self.faults.state().keeps_replies = false;
        listed.map(drop)
    }

    /// Waits until the group has so many more instances, among them all that a launch has named, and returns them.
    async fn await_growth(&mut self, group: &mut Group, count: u32) -> Checked<Vec<InstanceId>> {
        let before = live_instances(group);
        *group = self.wait_until_settled(group, group.size + count, None).await?;
        let new: Vec<_> = live_instances(group).difference(&before).cloned().collect();
        match std::mem::take(&mut self.launches).pop().map(|launched| launched.instances) {
            Some(named) if named.len() != new.len() || named.iter().any(|id| !new.contains(id)) => {
                Err(format!("`launch` named {named:?}, and the listing has gained {new:?}"))
            }
            _ => Ok(new),
        }
    }
}

/// Whether the error ends a resize that has left a memo.
fn has_backed_out(write: &CloudWrite, error: &PluginError) -> bool {
    use PluginErrorKind::{Conflict, Failed, NoCapacity};
    matches!(write, CloudWrite::Resize { .. }) && matches!(error.kind, Conflict | NoCapacity | Failed)
}
