//! A control plane that a cloud service runs, and the version that a pool is being taken to.
//!
//! Such a control plane is one group with no instances. Its upgrade is that group's update.

use super::observed::ObservedPool;
use crate::{model::Finding, spec::Version};

impl ObservedPool<'_> {
    pub fn is_hosted(&self) -> bool {
        self.is_control_plane() && self.finding(Finding::HOSTED).is_some()
    }

    /// Whether it has outdated nodes, or is a hosted control plane that is not at its target.
    pub fn awaits_upgrade(&self) -> bool {
        self.has_outdated() || (self.is_hosted() && self.finding(Finding::NEEDS_UPDATE).is_some())
    }

    /// The pool's `version`, or else the one that its provider reads from the target.
    pub fn wanted_version(&self) -> Option<Version> {
        self.spec.version.clone().or_else(|| self.stated_version(Finding::TARGET_VERSION))
    }

    /// The version that a hosted control plane is at.
    pub fn hosted_version(&self) -> Option<Version> {
        self.stated_version(Finding::HOSTED)
    }

    fn stated_version(&self, code: &str) -> Option<Version> {
        self.finding(code)?.value.as_ref()?.parse().ok()
    }

    fn finding(&self, code: &str) -> Option<&Finding> {
        self.groups.iter().find_map(|group| group.finding(code))
    }
}
