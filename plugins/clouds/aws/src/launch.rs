//! Adding instances with `LaunchInstances`, which names no size and is idempotent by its client token.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Launch, LaunchProgress, Launched};
use serde::{Deserialize, Serialize};

use crate::api::{Api, ApiError, List};
use crate::asg::Asg;
use crate::size::LAUNCH;
use crate::{findings, launch_errors, zones};

const MAX_INSTANCES_PER_CALL: u32 = 100;
/// How long a client token is used. AWS forgets it after 8 hours, and would then launch again.
const TOKEN_LIFETIME_SECONDS: i64 = 8 * 3600 - 600;

/// The memo of a launch. It is stored before the first request, because AWS accepts a client token again only with the
/// same parameters.
#[derive(Serialize, Deserialize)]
struct Parameters {
    zone: Option<String>,
    count: u32,
    /// When they were chosen, in seconds since 1970 by AWS's clock.
    chosen_at: Option<i64>,
}

/// Returns what keeps `LaunchInstances` from working on the group, if anything.
pub fn obstacle(group: &Asg) -> Option<&'static str> {
    [
        (group.template().is_none(), "a launch configuration"),
        (group.warm_pool_configuration.is_some(), "a warm pool"),
        (group.mixes_spot_and_on_demand(), "both Spot and On-Demand Instances"),
        (findings::not_counted_in_instances(group).is_some(), "a size that is not a number of instances"),
    ]
    .into_iter()
    .find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

pub fn launch(api: Api<'_>, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
    let (group, now) = api.group_and_time(&request.group)?;
    let Some(parameters) = op.memo.read::<Parameters>()? else {
        return choose_parameters(request, group.as_ref(), now, &op.id);
    };
    if now.zip(parameters.chosen_at).is_some_and(|(now, then)| now.saturating_sub(then) >= TOKEN_LIFETIME_SECONDS) {
        return api.instances_with_token(&op.id).map(LaunchProgress::launched);
    }
    send(api, &request.group, &parameters, &op.id)
}

/// Ends a launch that is no longer wanted. Once a request may have been sent, only its repetition tells for certain
/// what was launched.
pub fn cancel(api: Api<'_>, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
    match op.memo.read::<Parameters>()? {
        None => Ok(LaunchProgress::launched(Vec::new())),
        Some(_) => launch(api, request, op),
    }
}

fn choose_parameters(request: &Launch, group: Option<&Asg>, now: Option<i64>, token: &str) -> Result<LaunchProgress> {
    let name = &request.group;
    let refuse = |kind, message: String| Ok(LaunchProgress::refused(Error::new(kind, message)));
    let Some(group) = group.filter(|group| !group.is_being_deleted()) else {
        return refuse(ErrorKind::Conflict, format!("AWS does not list {name}, or is deleting it"));
    };
    if let Some(obstacle) = obstacle(group) {
        return refuse(
            ErrorKind::Unsupported,
            format!("LaunchInstances does not support {name}, which has {obstacle}"),
        );
    }
    if group.is_suspended(LAUNCH) {
        return refuse(ErrorKind::Conflict, format!("the {LAUNCH} process of {name} is suspended: resume it"));
    }
    if request.count == 0 {
        return Ok(LaunchProgress::launched(Vec::new()));
    }
    let (zone, count) = zones::choose(group, request, token);
    let parameters = Parameters { zone, count: count.min(MAX_INSTANCES_PER_CALL), chosen_at: now };
    LaunchProgress::remember(&parameters, Wait::seconds(0, format!("launching in {name}")))
}

fn send(api: Api<'_>, name: &str, parameters: &Parameters, token: &str) -> Result<LaunchProgress> {
    // With any other retry strategy, a failed launch raises the desired capacity too.
    let call = api.on_group("LaunchInstances", name).with("RetryStrategy", "none").with("ClientToken", token);
    let call = call.with("RequestedCapacity", parameters.count).with_each("AvailabilityZones.member", &parameters.zone);
    let in_progress = || Ok(Wait::seconds(2, format!("AWS is still launching in {name}")).into());
    match call.read_or_refusal::<Reply>()? {
        // If EC2 is slow, AWS may answer with nothing but the token.
        Ok(Reply { result }) if result.instances.is_empty() && result.errors.is_empty() => in_progress(),
        Ok(Reply { result }) => Ok(LaunchProgress::Done(result.into_launched(parameters.count))),
        Err((api_error, _)) if api_error.code.starts_with("IdempotentCallInProgress") => in_progress(),
        Err((api_error, error)) => match launch_errors::of_refusal(&api_error, &error) {
            Some(shortfall) => end_after_refusal(api, token, shortfall),
            None => Err(error),
        },
    }
}

/// Ends the launch with whatever EC2 lists under the token. An earlier request may have succeeded although this one was
/// refused, for example under other credentials.
fn end_after_refusal(api: Api<'_>, token: &str, shortfall: Error) -> Result<LaunchProgress> {
    let instances = match api.instances_with_token(token) {
        Err(error) if error.kind == ErrorKind::Denied => Vec::new(),
        result => result?,
    };
    Ok(LaunchProgress::Done(Launched { instances, shortfall: Some(shortfall) }))
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "LaunchInstancesResult")]
    result: LaunchResult,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LaunchResult {
    instances: List<InstanceCollection>,
    errors: List<LaunchError>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct InstanceCollection {
    instance_ids: List<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LaunchError {
    error_code: String,
    error_message: String,
}

impl LaunchResult {
    fn into_launched(self, count: u32) -> Launched {
        let instances: Vec<_> = self.instances.items.into_iter().flat_map(|it| it.instance_ids.items).collect();
        let errors =
            self.errors.items.into_iter().map(|it| ApiError { code: it.error_code, message: it.error_message });
        // A full result may have errors too, for the instance types that EC2 tried first.
        let errors: Vec<_> = errors.filter(|_| instances.len() < count as usize).collect();
        Launched { shortfall: launch_errors::of_result(&errors, !instances.is_empty()), instances }
    }
}
