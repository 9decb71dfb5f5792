//! The node to drain, and the settings to do it by.

use std::time::Duration;

use crate::{
    model::{InstanceContext, LabelSelector, NodeEntry, Subject},
    spec,
};

pub struct NodeDrain<'a> {
    /// What its timers run for.
    pub(super) subject: Subject<'a>,
    pub(super) entry: &'a NodeEntry,
    pub(super) instance: Option<InstanceContext>,
    pub(super) settings: &'a spec::Drain,
    pub(super) options: &'a DrainOptions,
    /// The node is new and is being taken back, so it may be the reason why a pod is not ready.
    pub deletes_unready: bool,
}

/// What `kubectl drain` can be asked for, and a rollout cannot.
#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    /// Other pods are left alone.
    pub pod_selector: Option<LabelSelector>,
    /// Delete pods rather than evict them, which passes their budgets by.
    pub disable_eviction: bool,
    /// A pod whose deletion is older than this is not waited for.
    pub forget_deleted_after: Option<Duration>,
    /// No removal of the machine follows, to stop what is stuck or to clear away what has finished.
    pub machine_stays: bool,
}

impl<'a> NodeDrain<'a> {
    pub fn new(
        subject: Subject<'a>,
        entry: &'a NodeEntry,
        instance: Option<InstanceContext>,
        settings: &'a spec::Drain,
    ) -> Self {
        static DEFAULT: DrainOptions = DrainOptions {
            pod_selector: None,
            disable_eviction: false,
            forget_deleted_after: None,
            machine_stays: false,
        };
        Self { subject, entry, instance, settings, options: &DEFAULT, deletes_unready: false }
    }

    pub fn with_options(self, options: &'a DrainOptions) -> Self {
        Self { options, ..self }
    }
}
