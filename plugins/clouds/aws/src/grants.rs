//! The AWS actions that a pool needs, given its strategy and settings.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{PoolSettings, Strategy};

use crate::api::{Api, Service};

pub fn needs(api: Api<'_>, pool: &PoolSettings) -> Needs {
    let (scaling, balancing) = (api.endpoint(Service::AutoScaling), api.endpoint(Service::TargetGroups));
    let mut needs = Needs::new()
        .read(&scaling, ["DescribeAutoScalingGroups", "DescribeInstanceRefreshes", "DescribeScalingActivities"])
        .read(&scaling, ["DescribeLifecycleHooks", "DescribeScheduledActions", "DescribeWarmPool"])
        .write(&scaling, ["LaunchInstances", "SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup"])
        .write(&scaling, ["SetInstanceProtection", "CreateOrUpdateTags", "DeleteTags"])
        .write(&scaling, ["UpdateAutoScalingGroup", "SuspendProcesses", "ResumeProcesses", "PutWarmPool"])
        .read(&balancing, ["DescribeTargetHealth", "DescribeInstanceHealth"])
        .write(&balancing, ["DeregisterTargets", "DeregisterInstancesFromLoadBalancer"])
        .write(&balancing, ["RegisterTargets", "RegisterInstancesWithLoadBalancer"]);
    if !pool.absent {
        needs = needs.read(
            &api.endpoint(Service::Ec2),
            ["DescribeLaunchTemplateVersions", "DescribeInstances", "GetInstanceTypesFromInstanceRequirements"],
        );
    }
    if creates_groups(pool) {
        needs = needs
            .read(&scaling, ["DescribeNotificationConfigurations", "DescribePolicies"])
            .write(&scaling, ["CreateAutoScalingGroup", "EnableMetricsCollection"]);
    }
    if deletes_groups(pool) {
        needs = needs.write(&scaling, ["DeleteAutoScalingGroup", "DeleteLaunchConfiguration"]);
    }
    needs
}

pub fn creates_groups(pool: &PoolSettings) -> bool {
    pool.strategy == Strategy::Swap && !pool.absent
}

pub fn deletes_groups(pool: &PoolSettings) -> bool {
    pool.strategy == Strategy::Swap || pool.absent
}
