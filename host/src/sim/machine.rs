//! The simulated cloud's data: scaling groups, images and machines.

use std::time::Duration;

use uuid::Uuid;

use super::GroupOrigin;
use crate::model::{Finding, PluginError, PluginErrorKind, Timestamp};

pub const OUT_OF_STOCK: &str = "the zone has no machines of this type left";

#[derive(Clone, Debug)]
pub struct CloudGroup {
    /// Its name, which is unique in the simulation.
    pub name: String,
    /// What its provider calls it. Groups in different regions or accounts may share an ID.
    pub id: String,
    pub size: u32,
    pub settings: Settings,
    pub image: Image,
    pub zones: Vec<&'static str>,
    pub is_control_plane: bool,
    /// Whether a machine is replaced only once it is gone, and not as soon as it is terminating.
    pub refills: bool,
    pub growth: Growth,
    /// Whether a resize is checked against the true size, and not against a listing that may lag.
    pub has_conditional_resize: bool,
    /// Whether its instances are protected from scale-in. `None` if they cannot be.
    pub protection: Option<bool>,
    /// Whether its provider says that it serves this cluster, if it has a stamp.
    pub names_its_cluster: bool,
    pub has_balancer: bool,
    /// What its provider reports besides the usual findings.
    pub findings: Vec<Finding>,
    pub boot: Duration,
    pub shutdown: Duration,
    pub is_out_of_stock: bool,
    /// Whether its launches fail for their configuration.
    pub is_misconfigured: bool,
    pub last_failure: Option<Timestamp>,
    /// The pool and the revision that it was created for.
    pub stamp: Option<(String, String)>,
    pub is_deleted: bool,
    /// Whether the API server is down while one of its machines is.
    pub hosts_the_server: bool,
    /// Whether a resize is creating its machines one by one.
    pub is_creating: bool,
    pub origin: Option<GroupOrigin>,
    pub(super) is_launching: bool,
    /// How many of its machines are in each lifecycle state, indexed by `Life`.
    pub(super) census: [u32; 4],
}

/// How a group's provider adds machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// It sets a size, and the group launches what is missing.
    Resize,
    /// It can also launch by count, and answers at once.
    Launch,
    /// Likewise, but it takes a second call, and goes on trying while there is no stock.
    SlowLaunch,
    /// The size is its count of machines. A resize creates them one by one, and takes them back if one fails.
    CountOfMachines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub min: u32,
    pub max: u32,
    pub rebalancing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Its Node never registers. An in-place update to it fails.
    NeverJoins,
    NeverReady,
    /// Its Node is Ready for two seconds, and then never again.
    Relapses,
    /// Its Node is Ready for this long, and then never again.
    Decays(Duration),
    /// Its kubelet dies once its Node has been Ready for this long, and the Node goes on saying so for a while.
    KubeletDies(Duration),
    /// The containers of all but DaemonSets crash, once they have been ready for this long.
    PodsCrash(Duration),
    /// Only pods on the host's network, as DaemonSets' are, get a sandbox.
    NoSandbox,
    /// Its Node has a `NoSchedule` taint.
    Tainted,
    /// Its Node has less than one CPU.
    TooSmall,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub id: String,
    pub group: usize,
    pub zone: &'static str,
    pub image: Image,
    pub life: Life,
    /// Whether its provider says that it may not be retired.
    pub is_protected: bool,
    /// Whether its group's load balancer, if there is one, sends it traffic.
    pub is_served: bool,
    /// Whether the resize that has created it may still take it back.
    pub is_tentative: bool,
    /// Its latest in-place update.
    pub update: Option<Update>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Starting,
    Running,
    Leaving,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub operation: Uuid,
    pub phase: Phase,
    pub down_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Stopped,
    Started,
    Failed,
}

impl CloudGroup {
    pub fn new(name: &str, size: u32, image: &str) -> Self {
        Self {
            name: name.to_owned(),
            id: name.to_owned(),
            size,
            settings: Settings { min: size, max: size, rebalancing: true },
            image: Image::good(image),
            zones: vec!["zone-a", "zone-b", "zone-c"],
            is_control_plane: false,
            refills: false,
            growth: Growth::Resize,
            has_conditional_resize: true,
            protection: None,
            names_its_cluster: false,
            has_balancer: false,
            findings: Vec::new(),
            boot: Duration::from_secs(30),
            shutdown: Duration::from_secs(5),
            is_out_of_stock: false,
            is_misconfigured: false,
            last_failure: None,
            stamp: None,
            is_deleted: false,
            hosts_the_server: false,
            is_creating: false,
            origin: None,
            is_launching: false,
            census: [0; 4],
        }
    }

    /// Why it cannot launch, if it cannot.
    pub(super) fn launch_error(&self) -> Option<PluginError> {
        match (self.is_misconfigured, self.is_out_of_stock) {
            (true, _) => Some(PluginError::new(PluginErrorKind::Failed, "its image does not exist")),
            (_, true) => Some(PluginError::new(PluginErrorKind::NoCapacity, OUT_OF_STOCK)),
            _ => None,
        }
    }

    pub fn empty_copy(&self, name: String, image: Image) -> Self {
        let (size, is_out_of_stock, last_failure, is_launching, census) = Default::default();
        let settings = Settings { min: 0, ..self.settings };
        Self {
            id: name.clone(),
            name,
            size,
            settings,
            protection: self.protection.map(|_| false),
            image,
            is_out_of_stock,
            last_failure,
            is_launching,
            census,
            ..self.clone()
        }
    }
}

impl Image {
    pub fn good(name: &str) -> Self {
        Self { name: name.to_owned(), flaw: None }
    }
}

impl Flaw {
    /// For how long a Node with it is Ready, if it is only for a while.
    pub fn lifetime(self) -> Option<Duration> {
        match self {
            Self::Relapses => Some(Duration::from_secs(2)),
            Self::Decays(lifetime) => Some(lifetime),
            _ => None,
        }
    }
}

impl Machine {
    pub fn is_alive(&self) -> bool {
        self.life < Life::Leaving
    }

    pub fn is_down(&self) -> bool {
        self.update.as_ref().is_some_and(|update| update.down_since.is_some())
    }
}
