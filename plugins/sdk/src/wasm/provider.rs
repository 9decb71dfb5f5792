//! The exports of providers.

use serde_json::json;

use super::bindings::provider::exports::noderoll::plugin::provider as wit;
use super::bindings::types::{Operation, Progress};
use super::convert::{convert_all, millis, same_cases};
use super::{Component, Package, WitResult, load, parse};
use crate::provider::{Ability, Bounds, Finding, Group, Instance, NodeRef, Pool, Resolution, State};
use crate::{Memo, Provider, Result};

pub(super) fn call<P: Package, T>(
    pool: wit::Pool,
    function: impl FnOnce(&P::Plugin, &Pool) -> Result<T>,
) -> WitResult<T> {
    let plugin = load::<P>(&pool.config)?;
    let target = pool.target.as_deref().map(parse).transpose()?;
    let settings = parse(&pool.settings)?;
    let pool = Pool { name: pool.name, owner: pool.owner, revision: pool.revision, settings, target };
    Ok(function(&plugin, &pool)?)
}

fn operate<P: Package>(
    pool: wit::Pool,
    op: Operation,
    function: impl FnOnce(&P::Plugin, &Pool, &crate::Operation) -> Result<crate::Progress>,
) -> WitResult<Progress> {
    call::<P, _>(pool, |plugin, pool| function(plugin, pool, &op.into())).map(Into::into)
}

impl<P: Package<Plugin: Provider>> wit::Guest for Component<P> {
    fn list_groups(pool: wit::Pool) -> WitResult<Vec<wit::Group>> {
        call::<P, _>(pool, Provider::list_groups).map(convert_all)
    }

    fn preflight(pool: wit::Pool) -> WitResult<Vec<wit::Finding>> {
        call::<P, _>(pool, Provider::preflight).map(convert_all)
    }

    fn resolve(pool: wit::Pool) -> WitResult<wit::Resolution> {
        let Resolution { target, identity } = call::<P, _>(pool, Provider::resolve)?;
        Ok(wit::Resolution { target: target.to_string(), identity: identity.to_string() })
    }

    fn resize(pool: wit::Pool, group: String, expected: u32, size: u32, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.resize(pool, &group, expected, size, op))
    }

    fn remove_instance(
        pool: wit::Pool,
        group: String,
        instance: String,
        shrink: bool,
        op: Operation,
    ) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.remove_instance(pool, &group, &instance, shrink, op))
    }

    fn update_instance(pool: wit::Pool, group: String, instance: String, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.update_instance(pool, &group, &instance, op))
    }

    fn set_serving(
        pool: wit::Pool,
        group: String,
        instance: String,
        serving: bool,
        op: Operation,
    ) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.set_serving(pool, &group, &instance, serving, op))
    }

    fn template_of(pool: wit::Pool, group: String, instance: Option<String>) -> WitResult<Option<String>> {
        let target = call::<P, _>(pool, |plugin, pool| plugin.template_of(pool, &group, instance.as_deref()))?;
        Ok(target.map(|target| target.to_string()))
    }

    fn update_group(pool: wit::Pool, group: String, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.update_group(pool, &group, op))
    }

    fn set_bounds(pool: wit::Pool, group: String, bounds: wit::Bounds, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.set_bounds(pool, &group, bounds.into(), op))
    }

    fn create_group(pool: wit::Pool, like: Option<String>, undo: Option<String>, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.create_group(pool, like.as_deref(), &Memo(undo), op))
    }

    fn delete_group(pool: wit::Pool, group: String, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.delete_group(pool, &group, op))
    }

    fn hold(pool: wit::Pool, group: String, room: wit::Bounds, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.hold(pool, &group, room.into(), op))
    }

    fn release(pool: wit::Pool, group: String, undo: Option<String>, op: Operation) -> WitResult<Progress> {
        operate::<P>(pool, op, |plugin, pool, op| plugin.release(pool, &group, &Memo(undo), op))
    }
}

impl From<wit::Bounds> for Bounds {
    fn from(wit::Bounds { min, max }: wit::Bounds) -> Self {
        Self { min, max }
    }
}

impl From<Bounds> for wit::Bounds {
    fn from(Bounds { min, max }: Bounds) -> Self {
        Self { min, max }
    }
}

impl From<Group> for wit::Group {
    fn from(group: Group) -> Self {
        Self {
            id: group.id,
            size: group.size,
            bounds: group.bounds.into(),
            autoscaling: group.autoscaling.map(Into::into),
            template: group.template,
            stamp: group.stamp,
            can: group.can.into_iter().map(|ability| name_of(ability).to_owned()).collect(),
            instances: convert_all(group.instances),
            findings: convert_all(group.findings),
            extra: String::new(),
        }
    }
}

fn name_of(ability: Ability) -> &'static str {
    match ability {
        Ability::Resize => "resize",
        Ability::Refill => "refill",
        Ability::Holds => "holds",
        Ability::Bounds => "bounds",
        Ability::Traffic => "traffic",
        Ability::Groups => "groups",
        Ability::InPlace => "in-place",
        Ability::Launch => "launch",
    }
}

same_cases!(State => wit::State: Starting Running Updating Stopped Leaving Failed);

impl From<Instance> for wit::Instance {
    fn from(Instance { id, node, zone, state, outdated, blocked }: Instance) -> Self {
        let node = match node {
            NodeRef::Unknown => wit::NodeRef::Unknown,
            NodeRef::ProviderId(id) => wit::NodeRef::ProviderId(id),
            NodeRef::SystemUuid(uuid) => wit::NodeRef::SystemUuid(uuid),
            NodeRef::Uid(uid) => wit::NodeRef::Uid(uid),
        };
        Self { id, node, zone, state: state.into(), outdated, blocked, extra: String::new() }
    }
}

impl From<Finding> for wit::Finding {
    fn from(finding: Finding) -> Self {
        let Finding { code, blocking, message, remedy, at, stray, .. } = finding;
        let at_ms = at.and_then(|at| at.as_millisecond().try_into().ok());
        let extra = json!({
            "instance": finding.instance,
            "balancer": finding.balancer,
            "durationMs": finding.duration.map(millis),
            "value": finding.value,
            "evenIfCurrent": finding.even_if_current,
        });
        Self { code, blocking, message, remedy, at_ms, stray, extra: extra.to_string() }
    }
}
