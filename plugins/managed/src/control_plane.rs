//! A hosted control plane, as one group with no instances whose update is the upgrade.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool};
use serde::Deserialize;

use crate::Version;

const POLL_SECONDS: u64 = 2;

pub struct Status {
    pub version: String,
    /// The host names and IP addresses of its API server.
    pub addresses: Vec<String>,
    /// Whether the service is changing the control plane. It may report the new version before it is done.
    pub is_busy: bool,
    /// Why its last change has failed, if the service keeps that with the cluster.
    pub failure: Option<String>,
}

/// A service's API for one cluster's control plane.
pub trait ControlPlane {
    fn cluster_name(&self) -> &str;

    fn status(&self) -> Result<Status>;

    /// Asks for the upgrade of the control plane alone, and returns what `failure` is to get. The error is `Throttled` if
    /// the service is busy with another operation.
    fn start_upgrade(&self, version: &Version, op: &Operation) -> Result<String>;

    /// Says why the upgrade has failed, if it has.
    fn failure(&self, upgrade: &str) -> Result<Option<String>>;
}

#[derive(Deserialize)]
struct Target {
    version: Option<Version>,
}

pub fn wanted_version(pool: &Pool) -> Result<Option<Version>> {
    Ok(pool.target::<Target>()?.and_then(|target| target.version))
}

pub fn list(service: &impl ControlPlane, pool: &Pool) -> Result<Vec<Group>> {
    let Status { version, addresses, is_busy, failure } = service.status()?;
    let mut findings = vec![Finding::hosted_control_plane(&version)];
    findings.extend(addresses.iter().filter(|it| !it.is_empty()).map(|it| Finding::api_server(it)));
    if let Some(wanted) = wanted_version(pool)? {
        let is_past_it = wanted.is_reached_by(&version) && !wanted.admits(&version);
        findings.push(Finding::target_version(if is_past_it { &version } else { wanted.as_str() }));
        let change = match failure {
            _ if !wanted.is_reached_by(&version) => {
                Some(format!("its control plane goes from {version} to {}", wanted.as_str()))
            }
            Some(why) => Some(format!("its last change has failed, and is tried again: {why}")),
            None => is_busy.then(|| "a change of its control plane is under way".to_owned()),
        };
        findings.extend(change.map(Finding::needs_update));
    }
    Ok(vec![Group { id: service.cluster_name().to_owned(), template: version, findings, ..Group::default() }])
}

pub fn upgrade(service: &impl ControlPlane, pool: &Pool, op: &Operation) -> Result<Progress> {
    let Some(wanted) = wanted_version(pool)? else { return Ok(Progress::Done) };
    let (status, name, started) = (service.status()?, service.cluster_name(), op.memo.read::<String>()?);
    let wait = Wait::seconds(POLL_SECONDS, format!("the control plane of {name} to reach {}", wanted.as_str()));
    if status.is_busy {
        return Ok(wait.into());
    }
    if wanted.is_reached_by(&status.version) && status.failure.is_none() {
        return Ok(Progress::Done);
    }
    match started {
        Some(upgrade) => match service.failure(&upgrade)? {
            Some(why) => Err(Error::failed(format!("the upgrade of {name} to {} has failed: {why}", wanted.as_str()))),
            None => Ok(wait.into()),
        },
        None => match service.start_upgrade(&wanted, op) {
            Ok(upgrade) => wait.remembering(&upgrade),
            Err(error) => crate::pools::await_service(Err(error), wait),
        },
    }
}
