//! Updating a node by asking an agent on it, through the Node's annotations.

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pod::last_lines;
use crate::updater::Step;
use crate::{Node, UpdateStatus, openshift};

/// The annotations through which an agent is asked. A field that is given overrides the preset.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Agent {
    /// The keys and states of a known agent.
    preset: Option<Preset>,
    /// The key that noderoll sets to the target's `name`.
    desired: Option<String>,
    /// The key that the agent sets to the revision that the node has.
    current: Option<String>,
    /// The key of the agent's state.
    state: Option<String>,
    /// The key under which the agent says why it failed.
    reason: Option<String>,
    /// The keys through which the agent asks for a drain.
    drain: Option<Drain>,
    /// The state of an agent that has nothing left to do. By default, `Done`.
    done_state: Option<String>,
    /// The states of an agent that has failed. By default, `Degraded`.
    failed_states: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Preset {
    /// OpenShift's machine-config daemon.
    MachineConfigDaemon,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Drain {
    /// The key that the agent sets.
    request: String,
    /// The key to which noderoll copies that value.
    reply: String,
}

/// An [`Agent`] with its preset and defaults filled in.
pub(crate) struct Protocol<'a> {
    desired: &'a str,
    current: &'a str,
    state: &'a str,
    reason: Option<&'a str>,
    drain: Option<(&'a str, &'a str)>,
    done: &'a str,
    failed: Vec<&'a str>,
    /// The one of those states after which the agent tries again by itself.
    retried: Option<&'a str>,
    pub is_machine_config_daemon: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    Start,
    /// The agent is being asked for the update. `stale` is a failure that it reported before the request, which is
    /// ignored until the agent reports something else.
    Ask {
        stale: Option<String>,
    },
}

impl Agent {
    pub(crate) fn protocol(&self) -> Result<Protocol<'_>> {
        let base = Protocol::of(self.preset);
        let protocol = Protocol {
            desired: self.desired.as_deref().unwrap_or(base.desired),
            current: self.current.as_deref().unwrap_or(base.current),
            state: self.state.as_deref().unwrap_or(base.state),
            reason: self.reason.as_deref().or(base.reason),
            drain: self.drain.as_ref().map(|drain| (drain.request.as_str(), drain.reply.as_str())).or(base.drain),
            done: self.done_state.as_deref().unwrap_or(base.done),
            failed: self.failed_states.as_ref().map_or(base.failed, |states| states.iter().map(|it| &**it).collect()),
            retried: base.retried.filter(|_| self.failed_states.is_none()),
            is_machine_config_daemon: base.is_machine_config_daemon,
        };
        let Protocol { desired, current, state, .. } = protocol;
        if [desired, current, state].contains(&"") || desired == current || desired == state || current == state {
            let message = "give a `preset`, or three different annotation keys as `desired`, `current` and `state`";
            return Err(Error::invalid_config("agent", message));
        }
        Ok(protocol)
    }
}

impl Protocol<'_> {
    fn of(preset: Option<Preset>) -> Self {
        let (done, failed) = ("Done", vec!["Degraded"]);
        match preset {
            None => Self {
                desired: "",
                current: "",
                state: "",
                reason: None,
                drain: None,
                done,
                failed,
                retried: None,
                is_machine_config_daemon: false,
            },
            Some(Preset::MachineConfigDaemon) => Self {
                desired: "machineconfiguration.openshift.io/desiredConfig",
                current: "machineconfiguration.openshift.io/currentConfig",
                state: "machineconfiguration.openshift.io/state",
                reason: Some("machineconfiguration.openshift.io/reason"),
                drain: Some((
                    "machineconfiguration.openshift.io/desiredDrain",
                    "machineconfiguration.openshift.io/lastAppliedDrain",
                )),
                done,
                failed: vec!["Degraded", "Unreconcilable"],
                retried: Some("Degraded"),
                is_machine_config_daemon: true,
            },
        }
    }

    pub fn status(&self, node: &Node, name: &str) -> UpdateStatus {
        let is_silent = node.annotation(self.current).is_none() && node.annotation(self.state).is_none();
        let blocked = is_silent.then(|| format!("no agent has set {} on it: start the agent there", self.current));
        let blocked = blocked.or_else(|| self.objection(node, name));
        UpdateStatus { outdated: self.outdated_reason(node, name), updating: self.is_working(node), blocked }
    }

    pub fn step(&self, stage: &Stage, node: &Node, name: &str) -> Result<Step<Stage>> {
        // Acknowledge the agent's drain and uncordon requests at once. The host keeps the node drained for the whole
        // operation, and uncordons it afterwards.
        if let Some((request, reply)) = self.drain
            && let Some(asked) = node.annotation(request)
        {
            node.annotate(&[(reply, Some(asked))])?;
        }
        match (stage, node.annotation(self.desired)) {
            (Stage::Start, Some(other)) if other != name && self.is_working(node) => {
                Ok(Step::Wait(format!("the agent is still working on {other}")))
            }
            (Stage::Start, _) if let Some(why) = self.objection(node, name) => Err(Error::failed(why)),
            (Stage::Start, _) => Ok(ask(self.failure(node), name)),
            (Stage::Ask { stale }, desired) if desired == Some(name) => {
                self.check_progress(node, name, stale.as_deref())
            }
            (Stage::Ask { .. }, _) => {
                node.annotate(&[(self.desired, Some(name))])?;
                Ok(Step::Wait(format!("the agent has been asked for {name}")))
            }
        }
    }

    fn check_progress(&self, node: &Node, name: &str, stale: Option<&str>) -> Result<Step<Stage>> {
        match self.failure(node) {
            Some(failure) if stale == Some(&failure) => {
                Ok(Step::Wait(format!("the agent has not tried again, and is still {failure}")))
            }
            Some(failure) if node.annotation(self.state) == self.retried => {
                Ok(Step::Wait(format!("the agent will try again, and is {failure}")))
            }
            Some(failure) => Err(Error::failed(format!("the agent is {failure}"))),
            None if self.outdated_reason(node, name).is_none() => Ok(Step::Finished { rebooted: false }),
            None if stale.is_some() => Ok(ask(None, name)),
            None if self.is_working(node) => Ok(Step::Wait(format!("the agent is working on {name}"))),
            None => Ok(Step::Wait(format!("the agent has not started on {name}"))),
        }
    }

    /// Why the node does not count as having the revision `name`, if it does not.
    fn outdated_reason(&self, node: &Node, name: &str) -> Option<String> {
        let [desired, current, state] = [self.desired, self.current, self.state].map(|key| node.annotation(key));
        if current != Some(name) {
            Some(format!("revision {}, not {name}", current.unwrap_or("unknown")))
        } else if let Some(other) = desired.filter(|&desired| desired != name) {
            Some(format!("its agent has been asked for {other}, not {name}"))
        } else if state != Some(self.done) {
            Some(format!("its agent is {}", state.unwrap_or("silent")))
        } else {
            None
        }
    }

    fn objection(&self, node: &Node, name: &str) -> Option<String> {
        openshift::objection(node, name).filter(|_| self.is_machine_config_daemon)
    }

    fn is_working(&self, node: &Node) -> bool {
        node.annotation(self.state).is_some_and(|state| state != self.done && !self.failed.contains(&state))
    }

    /// Returns the agent's state and reason, if the agent has failed.
    fn failure(&self, node: &Node) -> Option<String> {
        let state = node.annotation(self.state).filter(|state| self.failed.contains(state))?;
        let reason = self.reason.and_then(|key| node.annotation(key));
        Some(reason.map_or(state.to_owned(), |reason| format!("{state}: {}", last_lines(reason))))
    }
}

fn ask(stale: Option<String>, name: &str) -> Step<Stage> {
    Step::Enter(Stage::Ask { stale }, format!("asking the agent for {name}"))
}
