//! Whether a new node's kubelet is the one that was asked for, and one that the API server supports.

use std::time::Duration;

use super::Pass;
use crate::{
    model::{Action, Failure, NodeEntry, Reply, Step, Verb, Wait},
    planner::memory::Timer,
    spec::Role,
};

/// How long after an update a Node may go on showing its old kubelet.
const REPORTS_WITHIN: Duration = Duration::from_secs(60);

impl Pass<'_, '_> {
    pub(super) fn has_right_kubelet(&self, entry: &NodeEntry) -> bool {
        self.other_kubelet(entry).is_none() && self.is_too_new(entry) == Some(false)
    }

    fn other_kubelet(&self, entry: &NodeEntry) -> Option<(String, String)> {
        let (wanted, found) = (self.target.spec.version.as_ref()?, &entry.node.status.node_info.kubelet_version);
        (!wanted.admits(found)).then(|| (wanted.to_string(), found.clone()))
    }

    /// Whether its kubelet is newer than the API server. A new control-plane node brings its own server.
    fn is_too_new(&self, entry: &NodeEntry) -> Option<bool> {
        if self.target.spec.role == Role::ControlPlane {
            return Some(false);
        }
        let server = self.server_version.get_or_init(|| match self.desk.attempt("", Verb::ReadVersion).reply() {
            Some(Reply::Version(server)) => Some(server.parse()),
            _ => None,
        });
        let versions = entry.kubelet.as_ref().zip(server.as_ref()?.as_ref().ok());
        Some(versions.is_some_and(|(kubelet, server)| kubelet.minors_above(server) > 0))
    }

    pub(super) fn check_kubelet(&mut self, instance: &str, entry: &NodeEntry) -> Result<Option<Wait>, Failure> {
        if let Some((wanted, found)) = self.other_kubelet(entry) {
            let is_updated = self.record.retiring.contains_key(instance);
            if is_updated && !self.desk.is_overdue(Timer::Kubelet, instance, REPORTS_WITHIN) {
                return Ok(Some(Wait::Kubelet { wanted, found }));
            }
            let cause = format!("its kubelet is {found}, and the pool's version is {wanted}");
            return Err(
                Failure::new(Step::Validate, cause).remedy("make the target and `version` agree, then run again")
            );
        }
        let read = self.desk.attempt("", Verb::ReadVersion);
        match (self.is_too_new(entry), read.reply()) {
            (Some(false), _) => return Ok(None),
            // The server may have been upgraded since an earlier reading.
            (_, Some(Reply::Version(server))) if read.last.as_ref().map(|last| last.started) > entry.ready_since => {
                let kubelet = &entry.node.status.node_info.kubelet_version;
                let cause = format!("its kubelet, {kubelet}, is newer than the API server, {server}");
                return Err(Failure::new(Step::Validate, cause).remedy("upgrade the control plane first"));
            }
            _ => self.desk.ask("", Action::ReadVersion),
        }
        Ok(Some(read.trouble().map_or(Wait::NodeReady, |trouble| Wait::ApiServer { error: trouble.to_string() })))
    }
}
