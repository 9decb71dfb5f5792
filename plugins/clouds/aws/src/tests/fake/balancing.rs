//! The actions of the two load balancing APIs. Every balancer is attached to every group.

use std::collections::BTreeMap;

use super::Account;
use super::wire::{ApiError, Form, element, optional, text};

#[derive(Clone)]
pub struct Balancer {
    /// A target group's ARN, or a classic balancer's name.
    pub name: &'static str,
    pub targets: BTreeMap<String, Health>,
    /// Whether the balancer was deleted. Groups still list a deleted balancer.
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Healthy,
    Unhealthy,
    Unknown,
    /// Its first health checks have yet to pass.
    Initial,
    /// No load balancer sends the target group traffic in its zone.
    NotInUse,
    DrainingUntil(u64),
}

impl Balancer {
    pub const DELAY: u64 = 30;

    pub fn new(name: &'static str, targets: &[&str]) -> Self {
        Self { name, targets: targets.iter().map(|id| (id.to_string(), Health::Healthy)).collect(), is_deleted: false }
    }

    pub fn is_classic(&self) -> bool {
        !self.name.starts_with("arn:")
    }

    pub fn health(&self, id: &str, now: u64) -> Option<Health> {
        self.targets.get(id).copied().filter(|health| !matches!(health, Health::DrainingUntil(end) if *end <= now))
    }

    fn registered(&self, now: u64) -> impl Iterator<Item = (&String, Health)> {
        self.targets.keys().filter_map(move |id| Some((id, self.health(id, now)?)))
    }

    fn set(&mut self, id: &str, health: Health) -> Result<String, ApiError> {
        self.targets.insert(id.into(), health);
        Ok(String::new())
    }
}

fn find<'a>(account: &'a mut Account, name: &str, code: &'static str) -> Result<&'a mut Balancer, ApiError> {
    let found = account.balancers.iter_mut().find(|balancer| balancer.name == name && !balancer.is_deleted);
    found.ok_or_else(|| ApiError::new(code, format!("'{name}' does not exist")))
}

pub fn on_target_group(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let (now, id) = (account.clock, form.get("Targets.member.1.Id"));
    let balancer = find(account, form.get("TargetGroupArn"), "TargetGroupNotFound")?;
    let describe = |(id, health): (&String, Health)| {
        let (state, reason) = match health {
            Health::Healthy => ("healthy", None),
            Health::Unhealthy => ("unhealthy", Some("Target.FailedHealthChecks")),
            Health::Unknown => ("unavailable", Some("Elb.InternalError")),
            Health::Initial => ("initial", Some("Elb.InitialHealthChecking")),
            Health::NotInUse => ("unused", Some("Target.NotInUse")),
            Health::DrainingUntil(_) => ("draining", Some("Target.DeregistrationInProgress")),
        };
        let health = element("TargetHealth", [text("State", state), optional("Reason", reason)]);
        element("member", [text("HealthCheckPort", 80), element("Target", [text("Id", id), text("Port", 80)]), health])
    };
    match form.get("Action") {
        "RegisterTargets" => balancer.set(id, Health::Healthy),
        "DeregisterTargets" => balancer.set(id, Health::DrainingUntil(now + Balancer::DELAY)),
        "DescribeTargetHealth" => Ok(element("TargetHealthDescriptions", balancer.registered(now).map(describe))),
        action => Err(ApiError::new("InvalidAction", action)),
    }
}

pub fn on_classic(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let (now, id) = (account.clock, form.get("Instances.member.1.InstanceId"));
    let balancer = find(account, form.get("LoadBalancerName"), "LoadBalancerNotFound")?;
    let describe = |(id, health): (&String, Health)| {
        let (state, description) = match health {
            Health::Healthy => ("InService", "N/A"),
            Health::Unhealthy => ("OutOfService", "Instance is in pending state."),
            Health::Unknown => ("Unknown", "A transient error occurred. Please try again later."),
            Health::Initial => ("OutOfService", "Instance registration is still in progress."),
            Health::NotInUse => (
                "OutOfService",
                "Instance is in the EC2 Availability Zone for which LoadBalancer is not configured to route traffic to.",
            ),
            Health::DrainingUntil(_) => ("InService", "Instance deregistration currently in progress."),
        };
        element("member", [text("Description", description), text("InstanceId", id), text("State", state)])
    };
    match form.get("Action") {
        "RegisterInstancesWithLoadBalancer" => balancer.set(id, Health::Healthy),
        "DeregisterInstancesFromLoadBalancer" => balancer.set(id, Health::DrainingUntil(now + Balancer::DELAY)),
        "DescribeInstanceHealth" => Ok(element("InstanceStates", balancer.registered(now).map(describe))),
        action => Err(ApiError::new("InvalidAction", action)),
    }
}
