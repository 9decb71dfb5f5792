//! Reporting a node's update status, and the operation that updates it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};
use serde::{Deserialize, Serialize};

use crate::method::CheckedMethod;
use crate::node::UPDATING;
use crate::{Method, Node, Target, agent, openshift, pods};

/// How many times to check for a new version or boot ID. This gives a restarted kubelet a minute to report it.
pub(crate) const MAX_CHECKS: u32 = 20;
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const SECONDS_BETWEEN_CHECKS: u64 = 3;

/// Brings the nodes of a pool to a target.
pub struct Updater<'a> {
    method: CheckedMethod<'a>,
    goal: Goal<'a>,
    due_label: Option<&'a str>,
}

/// A target, together with the pool's revision, version and rollout name.
#[derive(Clone, Copy)]
pub(crate) struct Goal<'a> {
    pub target: &'a Target,
    pub revision: Option<&'a str>,
    pub version: Option<&'a str>,
    pub rollout: &'a str,
    /// Whether the node is the first of the control plane to be updated.
    pub is_first_control_plane: bool,
}

/// The state of a node relative to the target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UpdateStatus {
    /// How the node differs from the target, or `None` if it is up to date.
    pub outdated: Option<String>,
    /// Whether an update has begun and not succeeded.
    pub updating: bool,
    /// Why the node cannot be updated, or `None` if it can.
    pub blocked: Option<String>,
}

/// The memo of an update: which node it is for, and its current stage.
#[derive(Deserialize, Serialize)]
struct UpdateMemo {
    node: String,
    uid: String,
    stage: Stage,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Stage {
    Pods(pods::Stage),
    Agent(agent::Stage),
    Verify { checks_left: u32 },
}

/// The result of one step of an update by pod or by agent.
pub(crate) enum Step<S> {
    /// Nothing more can be done for now, for this reason.
    Wait(String),
    /// This stage must be stored before anything more is done.
    Enter(S, String),
    /// This stage is stored, and the next call comes after the pause between checks.
    CheckAgain(S, String),
    /// The update is done. If `rebooted` is set, the kubelet's `nodeInfo` is known to be newer than the update.
    Finished { rebooted: bool },
}

impl<'a> Updater<'a> {
    /// Creates an updater for the target, with the pool's revision and version.
    pub fn new(method: &'a Method, target: &'a Target, pool: &'a Pool) -> Result<Self> {
        let (revision, version) = (pool.revision.as_deref(), pool.settings.version.as_deref());
        let rollout = pool.owner.split('/').next().unwrap_or_default();
        let goal = Goal { target, revision, version, rollout, is_first_control_plane: false };
        Ok(Self { method: method.checked()?, goal, due_label: None })
    }

    /// Also takes a node for outdated while it has this label, unless that is `false`. An update takes the label off.
    #[must_use]
    pub fn when_labelled(self, due_label: Option<&'a str>) -> Self {
        Self { due_label, ..self }
    }

    /// Whether this rollout has begun or finished an update of the node.
    pub fn has_touched(&self, node: &Node) -> bool {
        node.annotation(UPDATING).or(node.annotation(&self.goal.stamp_key())).is_some()
    }

    /// Returns the node's update status. `initial_revision` is the revision of a node that no update pod has run on, if
    /// the provider knows it.
    ///
    /// A target with only versions is met by any node that reports them. Any other target also needs the node's
    /// revision stamp to match.
    pub fn status(&self, node: &Node, initial_revision: Option<&str>) -> UpdateStatus {
        let status = match &self.method {
            CheckedMethod::Agent(agent) => agent.status(node, self.goal.name()),
            CheckedMethod::Pods(_) if node.annotation(UPDATING).is_some() => {
                return UpdateStatus {
                    outdated: Some("its update has not finished".into()),
                    updating: true,
                    blocked: None,
                };
            }
            CheckedMethod::Pods(_) => UpdateStatus {
                outdated: self.goal.stamp_mismatch(node.annotation(&self.goal.stamp_key()).or(initial_revision)),
                ..UpdateStatus::default()
            },
        };
        let due = self.label_on(node).map(|label| format!("it has the label {label}"));
        UpdateStatus { outdated: self.goal.mismatch(node).or(status.outdated).or(due), ..status }
    }

    /// Checks what can be checked before a node is drained. `node` is any node of the pool.
    pub fn preflight(&self, node: &Node) -> Result<Vec<Finding>> {
        match &self.method {
            CheckedMethod::Pods(pods) => pods.preflight(node, self.goal).map(Vec::from_iter),
            CheckedMethod::Agent(agent) if agent.is_machine_config_daemon => openshift::preflight(self.goal.name()),
            CheckedMethod::Agent(_) => Ok(Vec::new()),
        }
    }

    /// Handles one call of `update_instance`. This function owns the operation's memo, and calls `find` only on the
    /// first call, when there is no memo yet.
    pub fn update(&self, op: &Operation, find: impl FnOnce() -> Result<Node>) -> Result<Progress> {
        let Some(memo) = op.memo.read::<UpdateMemo>()? else { return self.begin(find()?) };
        let node = memo.node()?;
        match (&self.method, &memo.stage) {
            (CheckedMethod::Pods(pods), Stage::Pods(stage)) => {
                let is_first = matches!(stage, pods::Stage::Start) && self.is_first_control_plane(&node)?;
                let goal = Goal { is_first_control_plane: is_first, ..self.goal };
                memo.apply_step(pods.step(stage, &node, goal, &op.id)?, Stage::Pods)
            }
            (CheckedMethod::Agent(agent), Stage::Agent(stage)) => {
                memo.apply_step(agent.step(stage, &node, self.goal.name())?, Stage::Agent)
            }
            (_, &Stage::Verify { checks_left }) => match self.goal.mismatch(&node) {
                Some(mismatch) => memo.check_again(checks_left, &mismatch),
                None => self.finish(&node),
            },
            _ => Err(Error::failed("the config changed between `pod` and `agent` in mid-update: run again")),
        }
    }

    fn label_on(&self, node: &Node) -> Option<&str> {
        self.due_label.filter(|label| node.metadata.label(label).is_some_and(|value| value != "false"))
    }

    /// It goes by the other nodes, so that a first node whose update has failed is still the first when it is tried again.
    fn is_first_control_plane(&self, node: &Node) -> Result<bool> {
        if node.metadata.label(CONTROL_PLANE).is_none() {
            return Ok(false);
        }
        let is_ahead =
            |other: &Node| other.metadata.uid != node.metadata.uid && self.status(other, None).outdated.is_none();
        Ok(!Node::list(CONTROL_PLANE)?.iter().any(is_ahead))
    }

    fn begin(&self, node: Node) -> Result<Progress> {
        let stage = match self.method {
            CheckedMethod::Pods(_) => Stage::Pods(pods::Stage::Start),
            CheckedMethod::Agent(_) => Stage::Agent(agent::Stage::Start),
        };
        Progress::remember(
            &UpdateMemo { node: node.metadata.name, uid: node.metadata.uid, stage },
            "starting the update",
        )
    }

    /// Deletes the update pods, and then stamps the node. The stamp comes last, so that an up-to-date node never has
    /// pods left over.
    fn finish(&self, node: &Node) -> Result<Progress> {
        if let CheckedMethod::Pods(pods) = &self.method {
            if let Some(reason) = pods.clean_up(node, None)? {
                return Ok(poll(reason).into());
            }
            self.label_on(node).into_iter().try_for_each(|label| node.unlabel(label))?;
            node.annotate(&[(&self.goal.stamp_key(), self.goal.revision), (UPDATING, None)])?;
        }
        Ok(Progress::Done)
    }
}

impl Goal<'_> {
    /// Returns the key of the Node annotation that holds the revision of the last completed update. Each rollout has
    /// its own key.
    pub fn stamp_key(&self) -> String {
        format!("revision.noderoll.dev/{}", self.rollout)
    }

    fn name(&self) -> &str {
        self.target.name.as_deref().unwrap_or_default()
    }

    fn mismatch(self, node: &Node) -> Option<String> {
        self.target.mismatch(self.version, node)
    }

    fn stamp_mismatch(self, stamp: Option<&str>) -> Option<String> {
        let revision = self.revision.filter(|&revision| !self.target.is_versions_only() && stamp != Some(revision))?;
        Some(stamp.map_or("never updated by this rollout".into(), |stamp| format!("revision {stamp}, not {revision}")))
    }
}

impl UpdateMemo {
    fn node(&self) -> Result<Node> {
        let node = Node::get(&self.node)?.filter(|node| node.metadata.uid == self.uid);
        node.ok_or_else(|| Error::failed(format!("the Node {} was deleted during its update", self.node)))
    }

    fn with_stage(&self, stage: Stage) -> Self {
        Self { node: self.node.clone(), uid: self.uid.clone(), stage }
    }

    fn apply_step<S>(&self, step: Step<S>, wrap: fn(S) -> Stage) -> Result<Progress> {
        match step {
            Step::Wait(reason) => Ok(poll(reason).into()),
            Step::Enter(stage, reason) => Progress::remember(&self.with_stage(wrap(stage)), reason),
            Step::CheckAgain(stage, reason) => {
                Wait::seconds(SECONDS_BETWEEN_CHECKS, reason).remembering(&self.with_stage(wrap(stage)))
            }
            Step::Finished { rebooted } => {
                let checks_left = if rebooted { 0 } else { MAX_CHECKS };
                Progress::remember(&self.with_stage(Stage::Verify { checks_left }), "verifying the update")
            }
        }
    }

    fn check_again(&self, checks_left: u32, mismatch: &str) -> Result<Progress> {
        let Some(checks_left) = checks_left.checked_sub(1) else {
            return Err(Error::failed(format!(
                "after its update the node reports {mismatch}: check that the update installs and starts that version"
            )));
        };
        Wait::seconds(SECONDS_BETWEEN_CHECKS, format!("the node still reports {mismatch}"))
            .remembering(&self.with_stage(Stage::Verify { checks_left }))
    }
}

fn poll(reason: String) -> Wait {
    Wait::seconds(1, reason)
}
