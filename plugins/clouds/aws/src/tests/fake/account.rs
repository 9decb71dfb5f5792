//! The resources of a fake AWS account, and Auto Scaling's own launches and terminations.

use std::collections::{BTreeMap, BTreeSet};

use super::Balancer;
use super::launching::Accepted;
use super::wire::{Settings, within};

#[derive(Clone, Default)]
pub struct Account {
    pub groups: Vec<Asg>,
    pub templates: Vec<Template>,
    /// Systems Manager's parameters.
    pub parameters: BTreeMap<String, String>,
    pub balancers: Vec<Balancer>,
    /// The names of the launch configurations.
    pub configurations: BTreeSet<&'static str>,
    /// Seconds since 2027-01-04T09:00:00Z.
    pub clock: u64,
    /// Launches fail for lack of capacity until the clock reaches this value.
    pub no_capacity_until: u64,
    /// How long a launch is under way before its instance is listed.
    pub launch_seconds: u64,
    /// The instances that Auto Scaling itself chose to terminate.
    pub scaled_in: Vec<String>,
    /// The most instances that one call of `LaunchInstances` gets.
    pub stock: Option<u32>,
    /// The code and message of each error that `LaunchInstances` lists, in place of a lack of capacity.
    pub fleet_errors: Vec<(&'static str, &'static str)>,
    /// How long `LaunchInstances` takes to have its result.
    pub fleet_seconds: u64,
    /// The instance types that meet any requirements.
    pub matching_types: Vec<&'static str>,
    pub tokens: BTreeMap<String, Accepted>,
    launched: u32,
}

#[derive(Clone)]
pub struct Template {
    pub id: String,
    pub name: String,
    /// The image of each version, starting at version 1.
    pub images: Vec<String>,
    pub default: usize,
}

impl Template {
    pub fn number(&self, version: &str) -> usize {
        match version {
            "$Latest" => self.images.len(),
            "$Default" | "" => self.default,
            number => number.parse().unwrap(),
        }
    }
}

/// A template's name, and a version.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec(pub String, pub &'static str);

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Configuration(&'static str),
    Template(Spec),
    /// A mixed instances policy. The fake always launches from the first override.
    Mixed(Spec, Vec<Override>),
}

impl Source {
    pub fn template(name: &str, version: &'static str) -> Self {
        Self::Template(Spec(name.into(), version))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Override {
    /// Absent with attribute-based instance type selection.
    pub instance_type: Option<&'static str>,
    pub weight: Option<u32>,
    pub template: Option<Spec>,
    pub image: Option<&'static str>,
}

impl Override {
    pub fn of(instance_type: &'static str) -> Self {
        Self { instance_type: Some(instance_type), ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Asg {
    pub name: String,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub source: Source,
    pub members: Vec<Member>,
    pub warm_members: Vec<Member>,
    /// The seconds until the warm instances start to terminate.
    pub warm_pool_shrinks_in: Option<u64>,
    pub suspended: BTreeSet<String>,
    pub tags: Vec<(&'static str, &'static str)>,
    pub health_check: &'static str,
    pub protects_new: bool,
    /// The scaling activities, oldest first.
    pub activities: Vec<Activity>,
    /// The status of each instance refresh, oldest first.
    pub refreshes: Vec<&'static str>,
    /// Further settings, by the names that they have in a request.
    pub settings: Settings,
    pub hooks: Vec<Settings>,
    /// The keys of the tags that propagate to instances at launch.
    pub propagated: Vec<&'static str>,
    /// The kinds of resources attached to the group, by the name of their list, such as `ScalingPolicies`.
    pub attachments: Vec<&'static str>,
    /// When the group's deletion finishes, if it is being deleted.
    pub deleted_at: Option<u64>,
    /// Extra XML elements for the group's description.
    pub more_xml: &'static str,
}

#[derive(Clone, Default)]
pub struct Member {
    pub id: String,
    pub state: &'static str,
    pub instance_type: &'static str,
    pub configuration: Option<&'static str>,
    /// The launch template's ID, name and version.
    pub template: Option<(String, String, usize)>,
    pub image: String,
    pub image_is_overridden: bool,
    pub protected: bool,
    pub unknown_to_ec2: bool,
    pub zone: String,
    /// The client token of the request that launched it.
    pub token: String,
}

impl Member {
    fn is_safe(&self) -> bool {
        self.protected && !self.state.starts_with("Pending")
    }

    fn counts(&self) -> bool {
        self.state == "InService" || self.state.starts_with("Pending") || self.state.starts_with("Replacing")
    }
}

#[derive(Clone)]
pub struct Activity {
    pub description: String,
    pub status: &'static str,
    pub message: Option<&'static str>,
    pub started: u64,
}

impl Activity {
    pub const NO_CAPACITY: &str = "We currently do not have sufficient m5.large capacity in the zone 'eu-west-1a'.";

    pub fn new(started: u64, status: &'static str, description: &str) -> Self {
        Self { description: description.into(), status, message: None, started }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.status, "Successful" | "Failed" | "Cancelled")
    }

    fn awaits_instance(&self) -> bool {
        self.status == "WaitingForInstanceId"
    }
}

impl Account {
    pub fn add_version(&mut self, name: &str, image: &str) {
        if self.templates.iter().all(|template| template.name != name) {
            let id = format!("lt-{}", self.templates.len() + 1);
            self.templates.push(Template { id, name: name.into(), images: Vec::new(), default: 1 });
        }
        self.templates.iter_mut().find(|template| template.name == name).unwrap().images.push(image.into());
    }

    pub fn add_group(&mut self, name: &str, size: u32, source: Source) -> &mut Asg {
        if let Source::Configuration(configuration) = source {
            self.configurations.insert(configuration);
        }
        self.groups.push(Asg {
            name: name.into(),
            min: 0,
            max: 10,
            desired: 0,
            source,
            members: Vec::new(),
            warm_members: Vec::new(),
            warm_pool_shrinks_in: None,
            suspended: BTreeSet::new(),
            tags: Vec::new(),
            health_check: "EC2",
            protects_new: false,
            activities: Vec::new(),
            refreshes: Vec::new(),
            settings: Settings::from([("AvailabilityZones.member.1".into(), "eu-west-1a".into())]),
            hooks: Vec::new(),
            propagated: Vec::new(),
            attachments: Vec::new(),
            deleted_at: None,
            more_xml: "",
        });
        let index = self.groups.len() - 1;
        (0..size).for_each(|_| self.grow(index));
        &mut self.groups[index]
    }

    /// Adds an instance that is in service at once.
    pub fn grow(&mut self, index: usize) {
        self.groups[index].desired += 1;
        self.launch(index, "InService");
    }

    pub fn template(&self, name: &str) -> Option<&Template> {
        self.templates.iter().find(|template| template.name == name)
    }

    pub fn resolve<'a>(&'a self, image: &'a str) -> &'a str {
        image.strip_prefix("resolve:ssm:").and_then(|name| self.parameters.get(name)).map_or(image, String::as_str)
    }

    pub fn tick(&mut self) {
        self.clock += 1;
        self.groups.retain(|group| group.deleted_at.is_none_or(|end| self.clock < end));
        for index in 0..self.groups.len() {
            self.start_launch(index);
            self.finish_launches(index);
            self.scale_in(index);
            self.groups[index].shrink_warm_pool();
        }
    }

    fn start_launch(&mut self, index: usize) {
        let group = &mut self.groups[index];
        let coming = group.activities.iter().filter(|activity| activity.awaits_instance()).count();
        if group.suspended.contains("Launch") || group.counted() + coming >= group.desired as usize {
            return;
        }
        group.activities.push(if self.clock < self.no_capacity_until {
            let description = format!("Launching a new EC2 instance.  Status Reason: {}", Activity::NO_CAPACITY);
            Activity { message: Some(Activity::NO_CAPACITY), ..Activity::new(self.clock, "Failed", &description) }
        } else {
            Activity::new(self.clock, "WaitingForInstanceId", "Launching a new EC2 instance")
        });
    }

    /// Completes the launches that are due, even if `Launch` was suspended after they began.
    fn finish_launches(&mut self, index: usize) {
        let is_due = |it: &Activity| it.awaits_instance() && it.started + self.launch_seconds <= self.clock;
        if let Some(due) = self.groups[index].activities.iter().position(is_due) {
            let id = self.launch(index, "Pending");
            let activity = &mut self.groups[index].activities[due];
            (activity.status, activity.description) = ("PreInService", format!("Launching a new EC2 instance: {id}"));
        }
    }

    /// Terminates the oldest unprotected instance if the group is over its size, like the default termination policy.
    /// The oldest instance is the one that runs pods. Protection starts when an instance is in service.
    fn scale_in(&mut self, index: usize) {
        let group = &mut self.groups[index];
        if group.counted() > group.desired as usize
            && let Some(victim) = group.members.iter_mut().find(|member| member.counts() && !member.is_safe())
        {
            victim.state = "Terminating";
            self.scaled_in.push(victim.id.clone());
        }
    }

    fn launch(&mut self, index: usize, state: &'static str) -> String {
        let group = &self.groups[index];
        let count = |zone: &String| group.members.iter().filter(|it| it.counts() && it.zone == *zone).count();
        let emptiest = group.zones().into_iter().min_by_key(count).unwrap_or("eu-west-1a".into());
        self.launch_in(index, state, &emptiest)
    }

    pub fn launch_in(&mut self, index: usize, state: &'static str, zone: &str) -> String {
        self.launched += 1;
        let (id, group) = (format!("i-{}", self.launched), &self.groups[index]);
        let mut member = match &group.source {
            Source::Configuration(name) => Member { configuration: Some(name), ..Member::default() },
            Source::Template(spec) => self.build(spec, &Override::default()),
            Source::Mixed(spec, overrides) => self.build(spec, &overrides.first().cloned().unwrap_or_default()),
        };
        (member.id, member.state, member.protected) = (id.clone(), state, group.protects_new);
        member.zone = zone.into();
        self.groups[index].members.push(member);
        id
    }

    fn build(&self, base: &Spec, entry: &Override) -> Member {
        let Spec(name, version) = entry.template.as_ref().unwrap_or(base);
        let template = self.template(name).unwrap();
        let number = template.number(version);
        Member {
            instance_type: entry.instance_type.unwrap_or("m5.large"),
            template: Some((template.id.clone(), name.clone(), number)),
            image: entry.image.unwrap_or(self.resolve(&template.images[number - 1])).into(),
            image_is_overridden: entry.image.is_some(),
            ..Member::default()
        }
    }
}

impl Asg {
    pub fn suspend(&mut self, process: &str) {
        self.suspended.insert(process.into());
    }

    /// Suspends the processes that a hold would.
    pub fn suspend_automation(&mut self) {
        ["AZRebalance", "AlarmNotification", "InstanceRefresh"].iter().for_each(|process| self.suspend(process));
    }

    pub fn zones(&self) -> Vec<String> {
        within(&self.settings, "AvailabilityZones").into_values().collect()
    }

    fn shrink_warm_pool(&mut self) {
        self.warm_pool_shrinks_in = self.warm_pool_shrinks_in.map(|seconds| seconds.saturating_sub(1));
        if self.warm_pool_shrinks_in == Some(0) {
            self.warm_members.iter_mut().for_each(|member| member.state = "Warmed:Terminating");
        }
    }

    fn counted(&self) -> usize {
        self.members.iter().filter(|member| member.counts()).count()
    }
}
