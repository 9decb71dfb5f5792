//! An Auto Scaling group as AWS describes it. An absent optional string is read as empty.

use std::fmt;

use noderoll_sdk::provider::State;
use serde::{Deserialize, Serialize};

use crate::api::List;
use crate::fields::Fields;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Asg {
    #[serde(rename = "AutoScalingGroupName")]
    pub name: String,
    pub min_size: u32,
    pub max_size: u32,
    pub desired_capacity: u32,
    #[serde(default)]
    pub desired_capacity_type: String,
    #[serde(default)]
    pub instances: List<Member>,
    #[serde(default)]
    pub launch_configuration_name: String,
    pub launch_template: Option<TemplateRef>,
    #[serde(default)]
    mixed_instances_policy: MixedPolicy,
    #[serde(default)]
    suspended_processes: List<Process>,
    #[serde(default)]
    pub availability_zones: List<String>,
    #[serde(default, rename = "VPCZoneIdentifier")]
    pub subnets: String,
    #[serde(default, rename = "TargetGroupARNs")]
    pub target_groups: List<String>,
    #[serde(default, rename = "LoadBalancerNames")]
    pub classic_balancers: List<String>,
    #[serde(default)]
    pub traffic_sources: List<TrafficSource>,
    #[serde(default)]
    pub health_check_type: String,
    #[serde(default)]
    pub new_instances_protected_from_scale_in: bool,
    #[serde(default)]
    pub capacity_rebalance: bool,
    #[serde(default)]
    pub max_instance_lifetime: u32,
    pub warm_pool_configuration: Option<WarmPool>,
    #[serde(default)]
    pub enabled_metrics: List<Metric>,
    #[serde(default)]
    pub deletion_protection: String,
    #[serde(default)]
    pub operator: Operator,
    /// The group's status, which is set only while the group is being deleted.
    #[serde(default)]
    status: String,
    #[serde(default)]
    pub tags: List<Tag>,
}

impl Asg {
    pub fn suspended(&self) -> impl Iterator<Item = &str> {
        self.suspended_processes.iter().map(|suspended| suspended.process_name.as_str())
    }

    pub fn is_suspended(&self, process: &str) -> bool {
        self.suspended().any(|suspended| suspended == process)
    }

    pub fn is_being_deleted(&self) -> bool {
        !self.status.is_empty()
    }

    pub fn has_balancers(&self) -> bool {
        !self.target_groups.is_empty() || !self.classic_balancers.is_empty()
    }

    /// Whether the group replaces an instance that its load balancers do not report as healthy.
    pub fn uses_elb_health_checks(&self) -> bool {
        self.has_balancers() && self.health_check_type.contains("ELB") && !self.is_suspended("HealthCheck")
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }

    /// Returns the instance with this ID, unless it is gone or leaving.
    pub fn active_member(&self, id: &str) -> Option<&Member> {
        self.instances.iter().find(|member| member.id == id && member.state() != State::Leaving)
    }

    /// Returns the instances that count towards the desired size.
    pub fn active_members(&self) -> impl Iterator<Item = &Member> {
        self.instances.iter().filter(|member| !matches!(member.state(), State::Leaving | State::Stopped))
    }

    pub fn active_count(&self) -> u32 {
        self.active_members().map(|_| 1).sum()
    }

    /// Returns how many more instances the fullest zone has than the emptiest.
    pub fn zone_skew(&self) -> u32 {
        let count = |zone: &String| self.active_members().filter(|it| it.availability_zone == *zone).map(|_| 1).sum();
        let counts = || self.availability_zones.iter().map::<u32, _>(count);
        counts().max().unwrap_or_default() - counts().min().unwrap_or_default()
    }

    /// Returns an AWS CLI command for the group, to suggest in a remedy.
    pub fn cli(&self, command: &str, options: &str) -> String {
        let name = self.name.replace('\'', r"'\''");
        format!("`{}`", format!("aws autoscaling {command} --auto-scaling-group-name '{name}' {options}").trim_end())
    }

    pub fn has_mixed_policy(&self) -> bool {
        self.mixed_instances_policy.launch_template.launch_template_specification.is_some()
    }

    pub fn mixes_spot_and_on_demand(&self) -> bool {
        let distribution = &self.mixed_instances_policy.instances_distribution;
        match distribution.on_demand_percentage_above_base_capacity {
            None | Some(100) => false,
            Some(0) => distribution.on_demand_base_capacity > 0,
            Some(_) => true,
        }
    }

    /// Returns the group's launch template, from its mixed instances policy if it has one.
    pub fn template(&self) -> Option<&TemplateRef> {
        let mixed = self.mixed_instances_policy.launch_template.launch_template_specification.as_ref();
        mixed.or(self.launch_template.as_ref())
    }

    pub fn overrides(&self) -> &[Override] {
        &self.mixed_instances_policy.launch_template.overrides
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Member {
    #[serde(rename = "InstanceId")]
    pub id: String,
    pub availability_zone: String,
    pub lifecycle_state: String,
    #[serde(default)]
    pub instance_type: String,
    #[serde(default)]
    pub launch_configuration_name: String,
    pub launch_template: Option<TemplateRef>,
    /// The instance's AMI. AWS reports it only if it differs from the launch template's.
    #[serde(default)]
    pub image_id: String,
    #[serde(default)]
    pub protected_from_scale_in: bool,
}

impl Member {
    pub fn state(&self) -> State {
        match self.lifecycle_state.split(':').next() {
            Some("Pending") => State::Starting,
            Some("InService") => State::Running,
            Some("Terminating" | "Terminated" | "Detaching" | "Detached") => State::Leaving,
            Some("EnteringStandby" | "Standby" | "Warmed") => State::Stopped,
            Some("Quarantined") => State::Failed,
            // Covers root volume replacement, and any state that AWS adds later.
            _ => State::Updating,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateRef {
    #[serde(rename = "LaunchTemplateId")]
    pub id: String,
    #[serde(rename = "LaunchTemplateName")]
    pub name: String,
    #[serde(rename = "Version")]
    pub version: String,
}

impl TemplateRef {
    pub fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    pub fn version_or_default(&self) -> &str {
        if self.version.is_empty() { "$Default" } else { &self.version }
    }
}

impl fmt::Display for TemplateRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} version {}", self.label(), self.version_or_default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct MixedPolicy {
    launch_template: MixedTemplate,
    instances_distribution: Distribution,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Distribution {
    on_demand_base_capacity: u32,
    on_demand_percentage_above_base_capacity: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct MixedTemplate {
    launch_template_specification: Option<TemplateRef>,
    overrides: List<Override>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Override {
    /// Empty if the group uses attribute-based instance type selection.
    pub instance_type: String,
    pub instance_requirements: Fields,
    pub weighted_capacity: String,
    pub launch_template_specification: Option<TemplateRef>,
    pub image_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    process_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Tag {
    pub key: String,
    pub value: String,
    pub propagate_at_launch: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Operator {
    pub principal: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct WarmPool {
    pub max_group_prepared_capacity: Option<i64>,
    pub min_size: u32,
    pub pool_state: String,
    pub instance_reuse_policy: ReusePolicy,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReusePolicy {
    pub reuse_on_scale_in: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Metric {
    pub metric: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TrafficSource {
    pub identifier: String,
    pub r#type: String,
}
