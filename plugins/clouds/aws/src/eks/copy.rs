//! The request that creates a node group's copy at the target, and what such a copy would lack.

use noderoll_managed::{NewPool, NodePool, pools};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::node_group::NodeGroup;
use super::target::{LaunchTemplate, Target};
use super::{Eks, bounds};
use crate::asg::Asg;

/// The fields of a description that a request takes unchanged.
const SETTINGS: [&str; 10] = [
    "capacityType",
    "diskSize",
    "labels",
    "nodeRepairConfig",
    "nodeRole",
    "remoteAccess",
    "subnets",
    "taints",
    "updateConfig",
    "warmPoolConfig",
];
/// EKS refuses these beside a launch template that names an AMI.
const OF_EKS_AMI: [&str; 3] = ["version", "releaseVersion", "amiType"];
/// EKS refuses these beside any launch template.
const IN_A_TEMPLATE: [&str; 2] = ["diskSize", "remoteAccess"];
const SCALE_FROM_ZERO_TAGS: &str = "k8s.io/cluster-autoscaler/node-template/";

pub fn request(eks: &Eks, new: NewPool<'_, NodeGroup>, pool: &Pool, token: &str) -> Result<Value> {
    let NewPool { name, like, mut tags, undo } = new;
    let mut body = machines(eks, like, pool)?;
    let is_refused = |key: &&str| body.contains_key("launchTemplate") && IN_A_TEMPLATE.contains(key);
    let settings: Vec<_> = SETTINGS.into_iter().filter(|key| !like.0[key].is_null() && !is_refused(key)).collect();
    body.extend(settings.into_iter().map(|key| (key.to_owned(), like.0[key].clone())));
    tags.retain(|key, _| !key.starts_with("aws:"));
    let mut body = Value::Object(body);
    body["scalingConfig"] = json!({"minSize": 0, "desiredSize": 0, "maxSize": bounds::max_before_hold(like, undo)?});
    (body["nodegroupName"], body["tags"], body["clientRequestToken"]) = (name.into(), json!(tags), token.into());
    Ok(body)
}

/// The fields that say what the copy's machines are made from.
fn machines(eks: &Eks, like: &NodeGroup, pool: &Pool) -> Result<Map<String, Value>> {
    let given = |value: Value| value.as_object().cloned().unwrap_or_default().into_iter().filter(|it| !it.1.is_null());
    let target: Map<_, _> = given(json!(pool.target::<Target>()?)).collect();
    let mut fields: Map<_, _> = given(like.made_from()).collect();
    // A release belongs to one version and one AMI type. Without it, EKS takes the latest.
    if ["version", "amiType"].iter().any(|key| target.get(*key).is_some_and(|it| Some(it) != fields.get(*key))) {
        fields.remove("releaseVersion");
    }
    fields.extend(target.clone());
    let template = fields.get("launchTemplate").map(LaunchTemplate::deserialize).transpose()?;
    if template.map(|it| it.read(eks)).transpose()?.is_some_and(|it| !it.data.image_id.is_empty()) {
        if let Some(key) = OF_EKS_AMI.iter().find(|key| target.contains_key(**key)) {
            let message =
                format!("the launch template names the AMI, so `{key}` changes nothing: give a new `launchTemplate`");
            return Err(Error::invalid_pool(format!("target.{key}"), message));
        }
        fields.retain(|key, _| !OF_EKS_AMI.contains(&key.as_str()));
    }
    Ok(fields)
}

pub fn preflight(eks: &Eks, pool: &Pool) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for node_group in pools::members(eks)? {
        if node_group.difference(pool)?.is_none() {
            continue;
        }
        machines(eks, &node_group, pool)?;
        if let Some(group) = node_group.scaling_group().map(|name| eks.api().group(name)).transpose()?.flatten() {
            findings.extend(not_copied(eks, node_group.name(), &group)?);
        }
    }
    Ok(findings)
}

/// Reports what has been added to the Auto Scaling group behind EKS's back. The copy's group is made by EKS, without it.
fn not_copied(eks: &Eks, name: &str, group: &Asg) -> Result<Vec<Finding>> {
    let lacks = |what| format!("the Auto Scaling group of {name} has {what}, which that of its copy would lack");
    let balancers = (group.has_balancers() || !group.traffic_sources.is_empty()).then(|| {
        let remedy = "register the nodes from the cluster instead, as a TargetGroupBinding does, and detach the group";
        Finding::blocker("not-copied", lacks("load balancers")).remedy(remedy)
    });
    let is_scaled = eks.api().has_scaling_policies(group)? || eks.api().has_scheduled_actions(group)?;
    let has_hints = group.tags.iter().any(|tag| tag.key.starts_with(SCALE_FROM_ZERO_TAGS));
    let others = [(is_scaled, "scaling policies or scheduled actions"), (has_hints, "tags for the cluster autoscaler")];
    let others = others.into_iter().filter(|(has, _)| *has);
    let others =
        others.map(|(_, what)| Finding::warning("not-copied", lacks(what)).remedy("add them to the copy's group"));
    Ok(balancers.into_iter().chain(others).collect())
}
