//! Validates and converts a provider's listing. One invalid entry rejects the whole listing.

use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{bindings::provider as wit, text::printable};
use crate::model::{Ability, Bounds, Finding, Group, Instance, InstanceState, NodeRef, Timestamp};
use crate::spec::is_unprintable;

const MAX_ID: usize = 512;
const MAX_GROUPS: usize = 1000;
const MAX_FINDINGS: usize = 1000;
/// An instance may be unhealthy in each of its load balancers.
const MAX_FINDINGS_PER_INSTANCE: usize = 64;
/// The longest time that a finding may state. No lifecycle hook on AWS can last longer.
const MAX_DURATION: Duration = Duration::from_secs(48 * 3600);
const MAX_INSTANCES: u64 = crate::spec::MAX_NODES as u64;

pub fn groups(listed: Vec<wit::Group>) -> Result<Vec<Group>, String> {
    let size: u64 = listed.iter().map(|group| u64::from(group.size).max(group.instances.len() as u64)).sum();
    if listed.len() > MAX_GROUPS || size > MAX_INSTANCES {
        let groups = listed.len();
        return Err(format!(
            "it lists {size} instances in {groups} groups; the limits are {MAX_INSTANCES} and {MAX_GROUPS}"
        ));
    }
    let groups = listed.into_iter().map(group).collect::<Result<Vec<_>, _>>()?;
    check_distinct(&groups)?;
    Ok(groups)
}

/// Converts the findings about a group of so many instances, or with 0 those about the pool.
pub fn findings(listed: Vec<wit::Finding>, instances: usize) -> Result<Vec<Finding>, String> {
    let limit = MAX_FINDINGS.max(instances * MAX_FINDINGS_PER_INSTANCE);
    if listed.len() > limit {
        return Err(format!("it has {} findings, and the limit is {limit}", listed.len()));
    }
    Ok(listed.into_iter().map(finding).collect())
}

fn check_distinct(groups: &[Group]) -> Result<(), String> {
    if let Some(id) = groups.iter().map(|group| &group.id).duplicates().next() {
        return Err(format!("it lists the group `{id}` twice"));
    }
    let instances = groups.iter().flat_map(|group| &group.instances);
    if let Some(id) = instances.clone().map(|instance| &instance.id).duplicates().next() {
        return Err(format!("it lists the instance `{id}` twice"));
    }
    // A cloud that reuses names may list a replacement with the same node as a terminating instance.
    let running = instances.filter(|one| one.state == InstanceState::Running && one.node != NodeRef::Unknown);
    match running.duplicates_by(|instance| &instance.node).next() {
        Some(instance) => Err(format!("it gives `{}` the same node as another running instance", instance.id)),
        None => Ok(()),
    }
}

fn group(group: wit::Group) -> Result<Group, String> {
    let id = id(group.id, "the ID of a group")?;
    let wit::Bounds { min, max } = group.bounds;
    if u64::from(min) > MAX_INSTANCES || max.is_some_and(|max| max < min) {
        return Err(format!("group `{id}` has a minimum size of {min}, above its maximum or the limit"));
    }
    Ok(Group {
        id: id.into(),
        size: group.size,
        bounds: Bounds { min, max },
        autoscaling: group.autoscaling.map(|wit::Bounds { min, max }| Bounds { min, max }),
        template: template(&group.template),
        stamp: group.stamp.as_deref().map(printable),
        can: group.can.iter().unique().filter_map(|name| ability(name)).collect(),
        findings: findings(group.findings, group.instances.len())?,
        instances: group.instances.into_iter().map(instance).collect::<Result<_, _>>()?,
    })
}

/// Makes a template's name printable. If that changes it, a hash is appended, because names are also compared and
/// different ones must stay different.
fn template(name: &str) -> String {
    let shown = printable(name);
    if shown == name { shown } else { format!("{shown} ({})", hex::encode(&Sha256::digest(name)[..8])) }
}

/// Parses the name of an ability. Unknown names are ignored.
fn ability(name: &str) -> Option<Ability> {
    match name {
        "resize" => Some(Ability::Resize),
        "launch" => Some(Ability::Launch),
        "refill" => Some(Ability::Refill),
        "holds" => Some(Ability::Holds),
        "traffic" => Some(Ability::Traffic),
        "bounds" => Some(Ability::Bounds),
        "groups" => Some(Ability::Groups),
        "in-place" => Some(Ability::InPlace),
        _ => None,
    }
}

fn instance(instance: wit::Instance) -> Result<Instance, String> {
    Ok(Instance {
        id: id(instance.id, "the ID of an instance")?.into(),
        node: node(instance.node)?,
        zone: instance.zone.as_deref().map(printable),
        state: state(instance.state),
        outdated: instance.outdated.as_deref().map(printable),
        blocked: instance.blocked.as_deref().map(printable),
    })
}

fn node(node: wit::NodeRef) -> Result<NodeRef, String> {
    let (kind, key): (fn(String) -> NodeRef, _) = match node {
        wit::NodeRef::Unknown => return Ok(NodeRef::Unknown),
        wit::NodeRef::ProviderId(key) => (NodeRef::ProviderId, key),
        wit::NodeRef::SystemUuid(key) => (NodeRef::SystemUuid, key),
        wit::NodeRef::Uid(key) => (NodeRef::Uid, key),
    };
    Ok(NodeRef::new(kind, &id(key, "the key to a node")?))
}

fn state(state: wit::State) -> InstanceState {
    match state {
        wit::State::Starting => InstanceState::Starting,
        wit::State::Running => InstanceState::Running,
        wit::State::Updating => InstanceState::Updating,
        wit::State::Stopped => InstanceState::Stopped,
        wit::State::Leaving => InstanceState::Leaving,
        wit::State::Failed => InstanceState::Failed,
    }
}

fn finding(finding: wit::Finding) -> Finding {
    let extra: Value = serde_json::from_str(&finding.extra).unwrap_or_default();
    Finding {
        code: printable(&finding.code),
        blocking: finding.blocking,
        message: printable(&finding.message),
        remedy: finding.remedy.as_deref().map(printable),
        at: finding.at_ms.and_then(|at| Timestamp::from_millisecond(at.try_into().ok()?).ok()),
        stray: finding.stray.map(Into::into),
        instance: extra["instance"].as_str().map(Into::into),
        balancer: extra["balancer"].as_str().map(printable),
        duration: extra["durationMs"].as_u64().map(|ms| Duration::from_millis(ms).min(MAX_DURATION)),
        value: extra["value"].as_str().map(printable),
        even_if_current: extra["evenIfCurrent"] == true,
    }
}

/// Validates an ID. A bad one is rejected and not sanitised, because the plugin must get it back unchanged.
pub fn id(id: String, what: &str) -> Result<String, String> {
    if id.trim().is_empty() {
        Err(format!("{what} is empty"))
    } else if id.len() > MAX_ID {
        Err(format!("{what} has {} bytes, and the limit is {MAX_ID}", id.len()))
    } else if id.contains(is_unprintable) {
        Err(format!("{what} holds a control character: {id:?}"))
    } else {
        Ok(id)
    }
}
