//! A node that noderoll is taking out of service, and the states that it goes through.
//!
//! `docs/architecture.md` has the diagram. `Retirement::apply` is the only code that changes a state.

use serde::{Deserialize, Serialize};

use super::{GroupId, ObjectRef, Operation, Timestamp};

/// The record's entry for one node in flight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Retirement {
    pub group: GroupId,
    pub node: Option<ObjectRef>,
    /// The Node's boot ID when it was chosen.
    pub boot_id: String,
    pub purpose: Purpose,
    pub since: Timestamp,
    pub traffic: Option<Traffic>,
    state: NodeState,
    has_failed_update: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    /// It has been chosen, and the cordon has not shown in the watch yet.
    Cordoning,
    /// Its pods, volumes and traffic are leaving. It can still be given back.
    Draining,
    /// The cloud may remove its instance at any moment, so it can no longer be given back.
    Removing(Removal),
    /// The cloud has accepted the removal. What is left is to see the instance gone and to delete the Node.
    Terminating,
    /// The provider is updating its machine in place.
    Updating(Update),
    /// It has been updated, and has yet to pass validation. Format 1 of the record allows the update to be missing.
    Validating(Option<Update>),
    /// It is going back into service: after this update, or with none because its retirement was cancelled.
    Uncordoning(Option<Update>),
    /// Its machine may be half updated. noderoll takes its marks off, and leaves the cordon to a person.
    Quarantined,
}

/// What can happen to a node in flight.
#[derive(Clone, Debug)]
pub enum Transition {
    Cordoned,
    /// It is no longer to be retired, or its drain has been given up.
    Cancelled,
    RemovalRequested(Removal),
    /// The cloud has not removed it, and will not.
    RemovalRefused,
    RemovalConfirmed,
    UpdateRequested(Update),
    UpdateFinished,
    /// The update, or the validation after it, has failed.
    UpdateFailed,
    /// The update is for a target that the pool no longer has.
    TargetChanged,
    /// A later run drains and updates it again.
    UpdateRetried,
    /// A later run finds it updated and Ready, and validates it again.
    ValidationRetried,
    Validated,
    /// Its instance has begun to leave the pool while it may be half updated.
    InstanceLeaving,
    /// That instance is no longer listed.
    InstanceLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Outdated,
    /// A spare that is no longer needed, or a node that the file's `size` does not want.
    Surplus,
    /// A new node that has failed validation.
    Unfit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub operation: Operation,
    /// Whether the group's desired size is lowered with it.
    pub shrink: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub operation: Operation,
    /// The Node's boot ID before the update.
    pub boot_id: String,
    /// It has failed, or was for a target that has since changed. The next run begins another.
    #[serde(rename = "isVoid")]
    pub is_obsolete: bool,
}

/// The latest change to the instance's place in the cloud's load balancers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub serving: bool,
    /// `None` once the change is done.
    pub operation: Option<Operation>,
    /// The last memo of the deregistration, which says what to register the instance with again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
}

impl Retirement {
    pub fn new(group: GroupId, node: Option<ObjectRef>, boot_id: String, purpose: Purpose, since: Timestamp) -> Self {
        let (traffic, state, has_failed_update) = (None, NodeState::Cordoning, false);
        Self { group, node, boot_id, purpose, since, traffic, state, has_failed_update }
    }

    /// Moves the node to its next state. A transition that does not apply to the present state changes nothing.
    pub fn apply(&mut self, transition: Transition) {
        use NodeState::*;
        use Transition as T;
        let obsolete = |update, is_obsolete| Update { is_obsolete, ..update };
        self.has_failed_update = match (&self.state, &transition) {
            (Updating(_) | Validating(_), T::UpdateFailed | T::UpdateRetried | T::InstanceLeaving) => true,
            (Validating(_), T::ValidationRetried) => true,
            (Validating(_), T::Validated) => false,
            _ => self.has_failed_update,
        };
        self.state = match (self.state.clone(), transition) {
            (Cordoning, T::Cordoned) => Draining,
            (Cordoning | Draining, T::Cancelled) if self.has_failed_update => Quarantined,
            (Cordoning | Draining, T::Cancelled) => Uncordoning(None),

            (Draining, T::RemovalRequested(removal)) => Removing(removal),
            (Removing(_), T::RemovalRefused) => Draining,
            (Removing(_), T::RemovalConfirmed) => Terminating,

            (Draining, T::UpdateRequested(update)) => Updating(update),
            (Updating(update), T::UpdateFinished) => Validating(Some(update)),
            (Validating(update), T::Validated) => Uncordoning(update),
            (Updating(update), T::UpdateFailed | T::TargetChanged) => Updating(obsolete(update, true)),
            (Validating(Some(update)), T::UpdateFailed | T::TargetChanged) => Validating(Some(obsolete(update, true))),
            (Validating(None), T::UpdateFailed) => Draining,
            (Updating(_) | Validating(_), T::UpdateRetried) => Draining,
            (Validating(Some(update)), T::ValidationRetried) => Validating(Some(obsolete(update, false))),
            (_, T::InstanceLost) if self.has_failed_update => Quarantined,

            (state, _) => state,
        };
    }

    pub fn state(&self) -> &NodeState {
        &self.state
    }

    /// Whether an update has failed on it, and none has passed validation since.
    pub fn has_failed_update(&self) -> bool {
        self.has_failed_update
    }

    pub fn removal(&self) -> Option<&Removal> {
        if let NodeState::Removing(removal) = &self.state { Some(removal) } else { None }
    }

    pub fn update(&self) -> Option<&Update> {
        match &self.state {
            NodeState::Updating(update) => Some(update),
            NodeState::Validating(update) | NodeState::Uncordoning(update) => update.as_ref(),
            _ => None,
        }
    }

    /// The open removal or update, for storing the provider's newest memo.
    pub fn operation_mut(&mut self) -> Option<&mut Operation> {
        match &mut self.state {
            NodeState::Removing(Removal { operation, .. }) | NodeState::Updating(Update { operation, .. }) => {
                Some(operation)
            }
            _ => None,
        }
    }

    /// Whether nothing has been asked of the cloud yet that could take its machine down.
    pub fn can_be_cancelled(&self) -> bool {
        matches!(self.state, NodeState::Cordoning | NodeState::Draining)
    }

    /// Whether noderoll is taking its marks off the Node.
    pub fn is_being_released(&self) -> bool {
        matches!(self.state, NodeState::Uncordoning(_) | NodeState::Quarantined)
    }

    /// Whether the provider has finished updating its machine.
    pub fn is_updated(&self) -> bool {
        matches!(self.state, NodeState::Validating(_) | NodeState::Uncordoning(Some(_)))
    }

    pub fn node_name(&self) -> Option<&str> {
        self.node.as_ref().map(|node| node.name.as_str())
    }
}

/// A retirement in format 1 of the record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    group: GroupId,
    node: Option<ObjectRef>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    boot_id: String,
    purpose: Purpose,
    since: Timestamp,
    stage: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traffic: Option<Traffic>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    removal: Option<Removal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    update: Option<Update>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_suspect: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Stage {
    Cordoning,
    Draining,
    Leaving,
    Updating,
    #[serde(rename = "proving")]
    Validating,
    Restoring,
}

impl From<Stored> for Retirement {
    fn from(stored: Stored) -> Self {
        let Stored { group, node, boot_id, purpose, since, stage, traffic, removal, update, is_suspect } = stored;
        let state = match (stage, removal, update) {
            // Whatever else an edited record says, a removal that may have been sent must be followed.
            (_, Some(removal), _) => NodeState::Removing(removal),
            (Stage::Cordoning, ..) => NodeState::Cordoning,
            (Stage::Leaving, ..) => NodeState::Terminating,
            (Stage::Updating, _, Some(update)) => NodeState::Updating(update),
            (Stage::Validating, _, update) => NodeState::Validating(update),
            (Stage::Draining | Stage::Updating, ..) => NodeState::Draining,
            (Stage::Restoring, ..) if is_suspect => NodeState::Quarantined,
            (Stage::Restoring, _, update) => NodeState::Uncordoning(update),
        };
        Self { group, node, boot_id, purpose, since, traffic, state, has_failed_update: is_suspect }
    }
}

impl From<Retirement> for Stored {
    fn from(retirement: Retirement) -> Self {
        let (removal, update) = (retirement.removal().cloned(), retirement.update().cloned());
        let Retirement { group, node, boot_id, purpose, since, traffic, state, has_failed_update } = retirement;
        let stage = match state {
            NodeState::Cordoning => Stage::Cordoning,
            NodeState::Draining | NodeState::Removing(_) => Stage::Draining,
            NodeState::Terminating => Stage::Leaving,
            NodeState::Updating(_) => Stage::Updating,
            NodeState::Validating(_) => Stage::Validating,
            NodeState::Uncordoning(_) | NodeState::Quarantined => Stage::Restoring,
        };
        Self { group, node, boot_id, purpose, since, stage, traffic, removal, update, is_suspect: has_failed_update }
    }
}

#[cfg(test)]
mod tests {
    use super::{NodeState::*, Transition::*, *};

    fn operation() -> Operation {
        Operation::new(uuid::Uuid::nil())
    }

    fn removal() -> Removal {
        Removal { operation: operation(), shrink: true }
    }

    fn update() -> Update {
        Update { operation: operation(), boot_id: "boot".into(), is_obsolete: false }
    }

    fn after(transitions: impl IntoIterator<Item = Transition>) -> Retirement {
        let mut node = Retirement::new("group".into(), None, String::new(), Purpose::Outdated, Timestamp::UNIX_EPOCH);
        transitions.into_iter().for_each(|transition| node.apply(transition));
        node
    }

    /// Every retirement that some sequence of transitions leads to.
    fn reachable() -> Vec<Retirement> {
        let transitions = [
            Cordoned,
            Cancelled,
            RemovalRequested(removal()),
            RemovalRefused,
            RemovalConfirmed,
            UpdateRequested(update()),
            UpdateFinished,
            UpdateFailed,
            TargetChanged,
            UpdateRetried,
            ValidationRetried,
            Validated,
            InstanceLeaving,
            InstanceLost,
        ];
        let (mut found, mut next) = (vec![after([])], 0);
        while let Some(node) = found.get(next).cloned() {
            for transition in &transitions {
                let mut node = node.clone();
                node.apply(transition.clone());
                if !found.contains(&node) {
                    found.push(node);
                }
            }
            next += 1;
        }
        found
    }

    #[test]
    fn a_node_is_removed_or_updated_only_after_its_cordon() {
        assert_eq!(*after([RemovalRequested(removal()), UpdateRequested(update())]).state(), Cordoning);
        assert_eq!(*after([Cordoned, RemovalRequested(removal()), RemovalConfirmed]).state(), Terminating);
        let updated = after([Cordoned, UpdateRequested(update()), UpdateFinished, Validated]);
        assert_eq!(*updated.state(), Uncordoning(Some(update())));
    }

    #[test]
    fn a_node_is_not_given_back_while_the_cloud_may_take_its_machine_down() {
        assert_eq!(*after([Cordoned, RemovalRequested(removal()), Cancelled]).state(), Removing(removal()));
        assert_eq!(*after([Cordoned, UpdateRequested(update()), Cancelled]).state(), Updating(update()));
        assert_eq!(
            *after([Cordoned, RemovalRequested(removal()), RemovalRefused, Cancelled]).state(),
            Uncordoning(None)
        );
    }

    #[test]
    fn a_node_whose_update_has_failed_is_uncordoned_only_after_validation() {
        let failed = [Cordoned, UpdateRequested(update()), UpdateFinished, UpdateFailed];
        let then = |more: [Transition; 2]| after(failed.clone().into_iter().chain(more)).state().clone();

        assert_eq!(then([UpdateRetried, Cancelled]), Quarantined);
        assert_eq!(then([InstanceLeaving, InstanceLost]), Quarantined);
        assert_eq!(then([ValidationRetried, Validated]), Uncordoning(Some(update())));
        assert!(!reachable().iter().any(|it| it.has_failed_update() && matches!(it.state(), Uncordoning(_))));
    }

    #[test]
    fn every_state_survives_the_record() {
        for node in reachable() {
            let stored = serde_json::to_string(&node).unwrap();
            assert_eq!(serde_json::from_str::<Retirement>(&stored).unwrap(), node, "{stored}");
        }
    }
}
