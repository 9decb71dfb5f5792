//! `LaunchInstances`, as the EC2 Auto Scaling User Guide describes it under "Launch instances synchronously".

use super::autoscaling::invalid;
use super::lifecycle::DISTRIBUTION;
use super::wire::{ApiError, Form, Settings, element, text};
use super::{Account, Asg, Source};

const TOKEN_SECONDS: u64 = 8 * 3600;

/// A request that AWS has accepted, and the response that it keeps for the request's client token.
#[derive(Clone)]
pub struct Accepted {
    fields: Settings,
    at: u64,
    response: String,
}

pub fn launch_instances(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let token = form.get("ClientToken");
    assert!((1..=64).contains(&token.len()) && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c)));
    if account.tokens.get(token).is_none_or(|accepted| account.clock >= accepted.at + TOKEN_SECONDS) {
        let accepted = Accepted { fields: form.fields.clone(), at: account.clock, response: launch(account, form)? };
        account.tokens.insert(token.into(), accepted);
    }
    let Accepted { fields, at, response } = &account.tokens[token];
    if *fields != form.fields {
        Err(ApiError::new("IdempotentParameterMismatch", "The client token was used with other parameters"))
    } else if account.clock >= at + account.fleet_seconds {
        Ok(response.clone())
    } else if account.clock == *at {
        Ok(text("ClientToken", token))
    } else {
        Err(ApiError { status: 500, ..ApiError::new("IdempotentCallInProgress", "The request is in progress") })
    }
}

fn launch(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let (name, count) = (form.get("AutoScalingGroupName"), form.number("RequestedCapacity").unwrap());
    let index = account.groups.iter().position(|group| group.name == name);
    let index = index.ok_or_else(|| invalid(format!("AutoScalingGroup name not found - {name}")))?;
    let zone = validate(&account.groups[index], form, count)?;
    let available = if account.clock < account.no_capacity_until { 0 } else { account.stock.unwrap_or(count) };
    let ids: Vec<_> = (0..count.min(available)).map(|_| account.launch_in(index, "Pending", &zone)).collect();
    let group = &mut account.groups[index];
    group.members.iter_mut().filter(|it| ids.contains(&it.id)).for_each(|it| it.token = form.get("ClientToken").into());
    let retries = form.get("RetryStrategy") == "retry-with-group-configuration";
    group.desired += if retries { count } else { ids.len() as u32 };

    let mut errors = account.fleet_errors.clone();
    if errors.is_empty() && available < count {
        errors.push(("InsufficientInstanceCapacity", "There is not enough capacity to fulfill your request"));
    }
    let member = |fields: [String; 2]| element("member", [text("AvailabilityZone", &zone), fields.concat()]);
    let listed = element("InstanceIds", ids.iter().map(|id| text("member", id)));
    let instances = (!ids.is_empty()).then(|| member([text("MarketType", "OnDemand"), listed]));
    let errors = errors.iter().map(|(code, message)| member([text("ErrorCode", code), text("ErrorMessage", message)]));
    Ok([text("AutoScalingGroupName", name), element("Instances", instances), element("Errors", errors)].concat())
}

/// Checks the request against the group, and returns the zone to launch in.
fn validate(group: &Asg, form: &Form, count: u32) -> Result<String, ApiError> {
    let setting = |name| group.settings.get(&format!("{DISTRIBUTION}.{name}")).map(String::as_str);
    let on_demand = (setting("OnDemandBaseCapacity"), setting("OnDemandPercentageAboveBaseCapacity"));
    let has_one_market = matches!(on_demand, (_, None | Some("100")) | (None | Some("0"), Some("0")));
    if group.more_xml.contains("WarmPool") {
        return Err(ApiError::new("UnsupportedOperation", "Groups with a warm pool are not supported"));
    }
    if matches!(group.source, Source::Configuration(_)) || !has_one_market || !(1..=100).contains(&count) {
        return Err(invalid("The request is not supported for this group"));
    }
    if group.desired + count > group.max {
        return Err(invalid("The resulting desired capacity exceeds the Maximum Size of the group"));
    }
    match (&form.list("AvailabilityZones.member")[..], &group.zones()[..]) {
        ([], [only]) => Ok(only.clone()),
        ([zone], zones) if zones.iter().any(|it| it == zone) => Ok((*zone).into()),
        _ => Err(invalid("Specify one Availability Zone of the group")),
    }
}
