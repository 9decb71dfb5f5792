//! Presents the machines as one group, and compares each with the target.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Cloud, Machine, State, name};
use crate::provider::{Ability, Finding, Group, Instance, Pool};
use crate::{Error, Result};

const MAX_VALUE_CHARS: usize = 80;

pub fn target<T: DeserializeOwned>(pool: &Pool) -> Result<T> {
    let missing =
        || Error::invalid_pool("target", "add a `target` that says what the pool's machines are to be made from");
    pool.target()?.ok_or_else(missing)
}

pub fn machines(cloud: &impl Cloud) -> Result<Vec<Machine>> {
    cloud.list().map(each_once)
}

/// Lists the machines for the host, which takes a missing one for gone. Two listings hardly ever miss the same machine.
pub fn complete<C: Cloud>(cloud: &C) -> Result<Vec<Machine>> {
    let earlier = if C::PAGES_SHIFT { cloud.list()? } else { Vec::new() };
    Ok(each_once([cloud.list()?, earlier].concat()))
}

/// Keeps the first machine with each ID: pages may shift while they are read.
fn each_once(mut machines: Vec<Machine>) -> Vec<Machine> {
    machines.sort_by(|one, other| one.id.cmp(&other.id));
    machines.dedup_by(|one, other| one.id == other.id);
    machines
}

pub fn find(machines: Vec<Machine>, id: &str) -> Result<Machine> {
    let found = machines.into_iter().find(|machine| machine.id == id && machine.state != State::Leaving);
    found.ok_or_else(|| Error::not_found(format!("the pool has no machine {id}")))
}

pub fn size(machines: &[Machine]) -> u32 {
    machines.iter().filter(|machine| machine.state != State::Leaving).count() as u32
}

pub fn group(pool: &Pool, target: Value, machines: Vec<Machine>) -> Group {
    let failed = machines.iter().filter(|machine| machine.state == State::Failed).map(|machine| {
        let why = machine.failure.as_deref().unwrap_or("the cloud gives no reason");
        Finding::warning("launch-failed", format!("{} has failed: {why}", machine.name)).about(&machine.id)
    });
    Group {
        id: pool.name.clone(),
        size: size(&machines),
        template: name::fingerprint(&target),
        can: vec![Ability::Resize, Ability::Launch],
        findings: failed.collect(),
        instances: machines.into_iter().map(|machine| instance(machine, &target)).collect(),
        ..Group::default()
    }
}

fn instance(machine: Machine, target: &Value) -> Instance {
    let (outdated, Machine { id, node, zone, state, blocked, .. }) = (difference(&machine, target), machine);
    Instance { id, node, zone, state, outdated, blocked }
}

/// A field that the cloud does not report is compared by the fingerprint in the machine's name, if that has one.
fn difference(machine: &Machine, target: &Value) -> Option<String> {
    let reported = fields(target).map(|(key, wanted)| (key, &machine.made_from[key], wanted));
    if let Some((key, own, wanted)) = reported.into_iter().find(|(_, own, wanted)| !own.is_null() && own != wanted) {
        return Some(format!("{key} {}, not {}", shown(own), shown(wanted)));
    }
    let is_for_another = name::fingerprint_in(&machine.name).is_some_and(|it| it != name::fingerprint(target));
    match unreported(machine, target).join(" or ") {
        _ if !is_for_another => None,
        // Such as user data that has been taken out of the target.
        fields if fields.is_empty() => Some("made for another target".to_owned()),
        fields => Some(format!("made for a target with another {fields}")),
    }
}

/// Warns of the machines that count as current only because nothing is known about some of the target's fields.
pub fn not_compared(target: &Value, machines: &[Machine]) -> Option<Finding> {
    let is_in_doubt = |machine: &&Machine| {
        name::fingerprint_in(&machine.name).is_none()
            && difference(machine, target).is_none()
            && !unreported(machine, target).is_empty()
    };
    let mut in_doubt = machines.iter().filter(is_in_doubt);
    let (fields, others) = (unreported(in_doubt.next()?, target).join(" or "), in_doubt.count());
    let message = format!(
        "the cloud does not report the {fields} of {} of the machines, which noderoll has not made",
        others + 1
    );
    Some(Finding::warning("not-compared", message).remedy("if that has changed, run `apply --force`").even_if_current())
}

/// Returns a target that would make the machine again. What the cloud does not report is taken from the pool's target.
pub fn target_of(machine: &Machine, mut target: Value) -> Result<Value> {
    let keys: Vec<_> = fields(&target).map(|(key, _)| key.clone()).collect();
    for key in keys.iter().filter(|key| !machine.made_from[*key].is_null()) {
        target[key] = machine.made_from[key].clone();
    }
    match difference(machine, &target) {
        None => Ok(target),
        // The host then tries the target of the rollout before.
        Some(_) => Err(Error::unsupported("reading this machine's whole target back")),
    }
}

fn fields(target: &Value) -> impl Iterator<Item = (&String, &Value)> {
    target.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

fn unreported<'a>(machine: &Machine, target: &'a Value) -> Vec<&'a str> {
    fields(target).map(|(key, _)| key.as_str()).filter(|key| machine.made_from[*key].is_null()).collect()
}

fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned).chars().take(MAX_VALUE_CHARS).collect()
}
