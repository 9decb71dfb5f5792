//! The requests that a pool needs, given its role and strategy.

use noderoll_managed::is_control_plane;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::PoolSettings;

use super::Eks;
use crate::api::Service;
use crate::grants::{creates_groups, deletes_groups};

pub fn needs(eks: &Eks, pool: &PoolSettings) -> Needs {
    let (api, own, scaling) = (eks.api(), eks.endpoint(), eks.api().endpoint(Service::AutoScaling));
    let rule = |method: &str, rest: &str| format!("{method} {}", eks.path(rest));
    if is_control_plane(pool) {
        let reads = [rule("GET", ""), rule("GET", "/updates/*"), rule("POST", "/insights")];
        return Needs::new().read(&own, reads).write(&own, [rule("POST", "/updates")]);
    }
    let needs = Needs::new()
        .read(&own, [rule("GET", "/node-groups"), rule("GET", "/node-groups/*")])
        .write(&own, [rule("POST", "/node-groups/*/update-config")])
        .write(&own, deletes_groups(pool).then(|| rule("DELETE", "/node-groups/*")))
        .read(&scaling, ["DescribeAutoScalingGroups", "DescribeLifecycleHooks", "DescribeScalingActivities"])
        .write(&scaling, ["LaunchInstances", "SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup"])
        .write(&scaling, ["SuspendProcesses", "ResumeProcesses"])
        .read(&api.endpoint(Service::Ec2), ["DescribeInstances"]);
    if !creates_groups(pool) {
        return needs;
    }
    needs
        .write(&own, [rule("POST", "/node-groups")])
        .read(&scaling, ["DescribePolicies", "DescribeScheduledActions"])
        .read(&api.endpoint(Service::Ec2), ["DescribeLaunchTemplateVersions"])
        .read(&api.endpoint_named("ssm"), ["GetParameter"])
}
