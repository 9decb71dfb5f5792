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
use crate::fields::Fields;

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
const DEFAULT_DISK_GIB: u64 = 20;
/// How the tags and the lifecycle hooks are named that EKS gives each Auto Scaling group.
const OWN_TAGS: [&str; 4] = ["aws:", "eks:", "k8s.io/", "kubernetes.io/"];
const OWN_HOOKS: [&str; 2] = ["Launch-LC-Hook", "Terminate-LC-Hook"];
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
    if pool.settings.rollback && !target.contains_key("launchTemplate") {
        fields.remove("launchTemplate");
    }
    fields.extend(target.clone());
    let template = template_in(eks, &fields)?;
    // EKS refuses instance types beside a template that names one.
    if template.get("instanceType").is_some() && !target.contains_key("instanceTypes") {
        fields.remove("instanceTypes");
    }
    if template.get("imageId").is_some() {
        if let Some(key) = OF_EKS_AMI.iter().find(|key| target.contains_key(**key)) {
            let message =
                format!("the launch template names the AMI, so `{key}` changes nothing: give a new `launchTemplate`");
            return Err(Error::invalid_pool(format!("target.{key}"), message));
        }
        fields.retain(|key, _| !OF_EKS_AMI.contains(&key.as_str()));
    }
    Ok(fields)
}

/// The settings of the launch template that these fields name. They are empty if there is none.
fn template_in(eks: &Eks, fields: &Map<String, Value>) -> Result<Fields> {
    let template = fields.get("launchTemplate").map(LaunchTemplate::deserialize).transpose()?;
    Ok(template.map(|it| it.read(eks)).transpose()?.map(|it| it.data.0).unwrap_or_default())
}

/// Blocks the loss of a setting that has to move into the launch template, and is not there.
fn left_behind(like: &NodeGroup, template: &Fields) -> Vec<Finding> {
    let has = |prefix: &str| template.iter().any(|(path, _)| path.starts_with(prefix));
    let lost = [
        (
            "diskSize",
            like.0["diskSize"].as_u64() > Some(DEFAULT_DISK_GIB) && !has("blockDeviceMapping"),
            "a block device mapping",
        ),
        ("remoteAccess", !like.0["remoteAccess"].is_null() && !has("keyName"), "a key pair"),
    ];
    let block = |(key, _, instead): (&str, bool, &str)| {
        let message = format!("{} has a `{key}`, which EKS refuses beside a launch template", like.name());
        Finding::blocker("not-copied", message).remedy(format!("give the template {instead}"))
    };
    lost.into_iter().filter(|it| it.1).map(block).collect()
}

/// EKS creates a node group only at the cluster's version.
fn version_findings(like: &NodeGroup, version: &str, pool: &Pool) -> Vec<Finding> {
    let own = like.text("version");
    let message = format!(
        "once {} is deleted, noderoll cannot roll back to {own}, as EKS creates no node group that old",
        like.name()
    );
    let no_way_back = (own != version && !pool.settings.rollback).then(|| {
        Finding::warning("irreversible", message).remedy(
            "if the pool's last step is `{nodes: 100%, approval: true}`, you can roll back until you approve it",
        )
    });
    [Finding::needs_server_version(version)].into_iter().chain(no_way_back).collect()
}

pub fn preflight(eks: &Eks, pool: &Pool) -> Result<Vec<Finding>> {
    let (mut findings, members) = (Vec::new(), pools::members(eks)?);
    let has_copy = members.iter().any(|it| matches!(it.difference(pool), Ok(None)));
    for node_group in members {
        if node_group.difference(pool)?.is_none() {
            continue;
        }
        let fields = machines(eks, &node_group, pool)?;
        if let Some(version) = fields.get("version").and_then(Value::as_str).filter(|_| !has_copy) {
            findings.extend(version_findings(&node_group, version, pool));
        }
        if fields.contains_key("launchTemplate") && node_group.0["launchTemplate"].is_null() {
            findings.extend(left_behind(&node_group, &template_in(eks, &fields)?));
        }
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
    let has_tags = group.tags.iter().any(|tag| !OWN_TAGS.iter().any(|own| tag.key.starts_with(own)));
    let hooks = eks.api().lifecycle_hooks(group)?;
    let has_hooks =
        hooks.iter().filter_map(|hook| hook.get("LifecycleHookName")).any(|name| !OWN_HOOKS.contains(&name));
    let others = [
        (is_scaled, "scaling policies or scheduled actions"),
        (has_hints, "tags for the cluster autoscaler"),
        (has_tags, "tags of your own"),
        (has_hooks, "lifecycle hooks of your own"),
    ];
    let others = others.into_iter().filter(|(has, _)| *has);
    let others =
        others.map(|(_, what)| Finding::warning("not-copied", lacks(what)).remedy("add them to the copy's group"));
    Ok(balancers.into_iter().chain(others).collect())
}
