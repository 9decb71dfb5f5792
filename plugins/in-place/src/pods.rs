//! Updating a node by running the user's pod on it, and then one that reboots it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::manifest::{self, LABEL};
use crate::node::UPDATING;
use crate::pod::Pod;
use crate::updater::{Goal, MAX_CHECKS, Step};
use crate::{CLUSTER, Node, Reboot, events, report};

pub(crate) struct Pods<'a> {
    spec: &'a Map<String, Value>,
    namespace: &'a str,
    reboot: Option<&'a Reboot>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    Start,
    /// The update pod has been created, and is never created again.
    Update,
    /// The update pod has failed, perhaps in a reboot. The Node is checked this many more times for a new boot ID.
    Interrupted(u32),
    /// The update pod succeeded while the node had this boot ID, and the node is being rebooted.
    Reboot(String),
}

impl<'a> Pods<'a> {
    pub fn new(spec: &'a Map<String, Value>, namespace: Option<&'a str>, reboot: Option<&'a Reboot>) -> Result<Self> {
        manifest::check(spec)?;
        let namespace = namespace.unwrap_or("kube-system");
        if namespace.is_empty() || !namespace.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            return Err(Error::invalid_config("namespace", format!("`{namespace}` is not the name of a namespace")));
        }
        if reboot.is_some_and(|reboot| reboot.command.is_empty()) {
            return Err(Error::invalid_config("reboot.command", "give the command that reboots the node"));
        }
        Ok(Self { spec, namespace, reboot })
    }

    pub fn path(&self) -> String {
        path!("/api/v1/namespaces/{}/pods", self.namespace)
    }

    pub fn events_path(&self) -> String {
        events::path(self.namespace)
    }

    pub fn step(&self, stage: &Stage, node: &Node, goal: Goal, operation: &str) -> Result<Step<Stage>> {
        let name = |role| format!("noderoll-{role}-{operation}");
        match (stage, self.reboot) {
            (Stage::Start, _) => self.start(&name("update"), node, goal),
            (Stage::Update, _) => self.check_update_pod(&name("update"), node, MAX_CHECKS),
            (&Stage::Interrupted(checks_left), _) => self.check_update_pod(&name("update"), node, checks_left),
            (Stage::Reboot(boot_id), _) if node.has_booted_since(boot_id) => Ok(Step::Finished { rebooted: true }),
            (Stage::Reboot(boot_id), Some(reboot)) => {
                let name = name("reboot");
                let spec = manifest::reboot_spec(manifest::update_spec(self.spec, node, goal), reboot, boot_id);
                self.reboot(&name, node, spec)
            }
            (Stage::Reboot(_), None) => Err(Error::failed("`reboot` left the config in mid-update: run again")),
        }
    }

    /// Reports what the API server has against the node's pods, which would otherwise show only once it is drained.
    pub fn preflight(&self, node: &Node, goal: Goal) -> Result<Option<Finding>> {
        let update = manifest::update_spec(self.spec, node, goal);
        let reboot = self.reboot.map(|reboot| manifest::reboot_spec(update.clone(), reboot, &node.info().boot_id));
        let mut specs = std::iter::once(update).chain(reboot);
        match specs.try_for_each(|spec| CLUSTER.try_pod(&self.path(), &manifest::pod("noderoll-dry-run", node, spec))) {
            // An admission controller answers 403 too, but only RBAC names the user.
            Err(error) if error.kind == ErrorKind::Denied && error.message.contains(" is forbidden: User ") => {
                let finding = Finding::blocker("permissions", format!("the update pod could not be checked: {error}"));
                Ok(Some(finding.remedy("run `apply` with credentials that may create pods in that namespace")))
            }
            Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Failed) => {
                let finding = Finding::blocker("pod-refused", format!("a dry run of the update pod failed: {error}"));
                Ok(Some(finding.remedy("correct `update` in the config, or allow that pod in its namespace")))
            }
            result => result.map(|()| None),
        }
    }

    /// Deletes the node's update and reboot pods, apart from `except`. Returns a reason to wait until they are gone.
    pub fn clean_up(&self, node: &Node, except: Option<&str>) -> Result<Option<String>> {
        let others =
            || self.pods_on(node).map(|pods| pods.into_iter().filter(|pod| Some(&*pod.metadata.name) != except));
        for pod in others()?.filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let path = path!("/api/v1/namespaces/{}/pods/{}", self.namespace, pod.metadata.name);
            CLUSTER.delete(&path, &pod.metadata.uid)?;
        }
        Ok(others()?.next().map(|pod| format!("{pod} is being deleted")))
    }

    fn start(&self, name: &str, node: &Node, goal: Goal) -> Result<Step<Stage>> {
        if let Some(reason) = self.clean_up(node, Some(name))? {
            return Ok(Step::Wait(reason));
        }
        if self.find(name, node)?.is_none() {
            node.annotate(&[(&goal.stamp_key(), None), (UPDATING, Some("true"))])?;
            self.create(name, node, manifest::update_spec(self.spec, node, goal))?;
        }
        Ok(Step::Enter(Stage::Update, format!("pod {}/{name} is starting", self.namespace)))
    }

    fn check_update_pod(&self, name: &str, node: &Node, checks_left: u32) -> Result<Step<Stage>> {
        let Some(pod) = self.find(name, node)? else {
            return Err(Error::failed(format!("pod {}/{name} was deleted before its result was seen", self.namespace)));
        };
        let boot_id = &node.info().boot_id;
        match (pod.phase(), self.reboot) {
            ("Succeeded", None) => Ok(Step::Finished { rebooted: false }),
            ("Succeeded", Some(_)) if boot_id.is_empty() => {
                Err(Error::failed("the node reports no boot ID, so a reboot could not be seen: remove `reboot`"))
            }
            ("Succeeded", Some(_)) => Ok(Step::Enter(Stage::Reboot(boot_id.clone()), "rebooting".into())),
            ("Failed", _) if checks_left > 0 && report::is_reboot_unconfirmed(&pod, node) => {
                let reason = format!("{}; checking whether the node has rebooted", pod.report());
                Ok(Step::CheckAgain(Stage::Interrupted(checks_left - 1), reason))
            }
            ("Failed", _) => Err(Error::failed(report::failure(&pod, node))),
            _ => Ok(Step::Wait(report::progress(&pod) + report::node_note(&pod, node))),
        }
    }

    /// Creates the reboot pod and waits for the reboot. Only a command that could not be run is a failure, because a
    /// shutdown can end the pod in any state.
    fn reboot(&self, name: &str, node: &Node, spec: Value) -> Result<Step<Stage>> {
        match self.find(name, node)? {
            Some(pod) if pod.could_not_run() => Err(Error::failed(format!("cannot reboot: {}", pod.report()))),
            Some(pod) => Ok(Step::Wait(format!("no new boot ID yet; {}", report::progress(&pod)))),
            None => self.create(name, node, spec).map(|()| Step::Wait("rebooting".into())),
        }
    }

    /// Lists the node's update and reboot pods, from all operations.
    fn pods_on(&self, node: &Node) -> Result<Vec<Pod>> {
        CLUSTER.list(&self.path(), &format!("{LABEL}={}", node.metadata.uid))
    }

    fn find(&self, name: &str, node: &Node) -> Result<Option<Pod>> {
        Ok(self.pods_on(node)?.into_iter().find(|pod| pod.metadata.name == name))
    }

    fn create(&self, name: &str, node: &Node, spec: Value) -> Result<()> {
        CLUSTER.create(&self.path(), &manifest::pod(name, node, spec)).or_else(|error| match error.kind {
            // An earlier request whose response was lost did create the pod.
            ErrorKind::Conflict if self.find(name, node)?.is_some() => Ok(()),
            ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Failed => {
                Err(Error::failed(format!("the pod was refused: {error}")))
            }
            _ => Err(error),
        })
    }
}
