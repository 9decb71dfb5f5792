//! The config for how a node is updated.

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::agent::{Agent, Protocol};
use crate::pods::Pods;
use crate::target::has_version_prefix;
use crate::{Target, manifest, openshift};

/// How a node is updated: by a `pod` or by an `agent`. Changing this makes no node outdated.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Method {
    /// The `spec` of a pod to run on each drained node. It must not reboot the node itself.
    pod: Option<Map<String, Value>>,
    /// Where that pod runs. By default, kube-system.
    namespace: Option<String>,
    /// Reboots the node once that pod has succeeded.
    reboot: Option<Reboot>,
    /// Asks an agent that runs on each node, through the Node's annotations.
    agent: Option<Agent>,
}

/// A second pod, with the update pod's first container alone.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reboot {
    /// The command that reboots the node, such as `[chroot, /host, systemctl, reboot]`.
    pub(crate) command: Vec<String>,
    /// An image in place of that container's. Either must have `sh`.
    pub(crate) image: Option<String>,
}

/// A [`Method`] that has been validated.
pub(crate) enum CheckedMethod<'a> {
    Pods(Pods<'a>),
    Agent(Protocol<'a>),
}

impl Method {
    /// Checks the method, and adds the requests that reading and updating nodes make to `needs`.
    ///
    /// `field` is the method's path in the config, such as `update`.
    pub fn needs(&self, field: &str, needs: Needs) -> Result<Needs> {
        let method = self.checked().map_err(|error| {
            let place = error.field.as_ref().map_or(field.to_owned(), |inner| format!("{field}.{inner}"));
            error.at(place)
        })?;
        let needs = needs.read("cluster", ["GET /api/v1/nodes", "GET /api/v1/nodes/*"]);
        let needs = needs.write("cluster", ["PATCH /api/v1/nodes/*"]);
        let pods = match method {
            CheckedMethod::Pods(pods) => pods,
            CheckedMethod::Agent(agent) if agent.is_machine_config_daemon => {
                return Ok(needs.read("cluster", openshift::reads()));
            }
            CheckedMethod::Agent(_) => return Ok(needs),
        };
        let path = pods.path();
        Ok(needs
            .read("cluster", [format!("GET {path}"), format!("GET {}", pods.events_path())])
            .write("cluster", [format!("POST {path}"), format!("DELETE {path}/*")]))
    }

    /// Checks that the method can update a node to `target` and to the pool's `version`.
    ///
    /// `field` is the target's path in the pool, such as `target`.
    pub fn check(&self, field: &str, target: &Target, version: Option<&str>) -> Result<()> {
        let refuse = |key: &str, message: &str| Err(Error::invalid_pool(format!("{field}.{key}"), message));
        let Target { name, image, env, kernel, kubelet } = target;
        for (key, text) in [("name", name), ("image", image), ("kernel", kernel), ("kubelet", kubelet)] {
            if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
                return refuse(key, "it is empty: give it a value, or leave it out");
            }
        }
        if kubelet.is_some() && version.is_none() {
            return refuse("kubelet", "give the pool a `version` too, so that its skew can be checked");
        }
        if let (Some(kubelet), Some(version)) = (kubelet, version)
            && !has_version_prefix(kubelet, version)
            && !has_version_prefix(version, kubelet)
        {
            return refuse("kubelet", &format!("no kubelet can be both {kubelet} and the pool's version, {version}"));
        }
        match (&self.agent, &self.pod) {
            (Some(_), _) if name.is_none() => refuse("name", "give the `name` of the revision to ask the agent for"),
            (Some(_), _) if image.is_some() => refuse("image", "only an update pod takes an `image`: remove it"),
            (Some(_), _) if !env.is_empty() => refuse("env", "only an update pod takes `env`: remove it"),
            (_, Some(spec)) if image.is_none() && !manifest::has_image(spec) => {
                refuse("image", "the update pod's first container has no image: give one there or in the target")
            }
            _ => Ok(()),
        }
    }

    /// Whether an agent performs the update. The target must then have a `name`, and no `env`.
    pub fn is_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub(crate) fn checked(&self) -> Result<CheckedMethod<'_>> {
        let only_for_pods =
            |field| Err(Error::invalid_config(field, "it goes with `pod`, not with `agent`: remove it"));
        match (&self.pod, &self.agent) {
            (Some(spec), None) => {
                Pods::new(spec, self.namespace.as_deref(), self.reboot.as_ref()).map(CheckedMethod::Pods)
            }
            (None, Some(_)) if self.reboot.is_some() => only_for_pods("reboot"),
            (None, Some(_)) if self.namespace.is_some() => only_for_pods("namespace"),
            (None, Some(agent)) => agent.protocol().map(CheckedMethod::Agent),
            _ => Err(Error::new(ErrorKind::InvalidConfig, "give either `pod` or `agent`")),
        }
    }
}
