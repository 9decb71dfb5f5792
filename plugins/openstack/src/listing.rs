//! Finds the pool's servers, and what each was made from.

use std::collections::BTreeMap;

use noderoll_sdk::cloud::{Machine, NodeRef, State};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::OpenStack;
use crate::api;

/// The metadata key in which a new server that boots from a volume notes its image. Nova shows none for such a server.
pub const IMAGE_KEY: &str = "noderoll-image";

#[derive(Deserialize)]
struct Server {
    id: String,
    name: String,
    status: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task_state: Option<String>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
    metadata: BTreeMap<String, String>,
    /// An empty string for a server that boots from a volume.
    image: Value,
    flavor: Value,
    #[serde(default)]
    fault: Value,
    #[serde(default)]
    locked: bool,
    #[serde(default, rename = "os-extended-volumes:volumes_attached")]
    volumes: Vec<Value>,
}

#[derive(Deserialize)]
pub struct ServerGroup {
    pub id: String,
    name: String,
    members: Vec<String>,
}

pub fn machines(config: &OpenStack) -> Result<Vec<Machine>> {
    let servers = servers(config)?;
    let volumes = match servers.iter().any(|server| server.image().is_none()) {
        true => api::list(&http::get(&config.api().endpoint("block-storage"), "/volumes/detail"), "volumes")?,
        false => Vec::new(),
    };
    Ok(servers.into_iter().map(|server| server.into_machine(config, &volumes)).collect())
}

pub fn findings(config: &OpenStack) -> Result<Vec<Finding>> {
    let keeps_its_volumes = |it: &&Server| it.volumes.iter().all(|volume| volume["delete_on_termination"] == false);
    let servers = servers(config)?;
    let from_volume: Vec<_> = servers.iter().filter(|it| !it.image.is_object() && !it.volumes.is_empty()).collect();
    let not_copied = from_volume.first().filter(|_| config.boot_volume.is_none()).map(|server| {
        Finding::warning("boot-volume", format!("{} boots from a volume, and new servers will not", server.name))
            .remedy("give the provider's config a `bootVolume`")
    });
    let stays = from_volume.into_iter().find(keeps_its_volumes).map(|server| {
        Finding::warning("volume-stays", format!("the boot volume of {} is not deleted with the server", server.name))
            .remedy("delete the old servers' volumes afterwards")
    });
    Ok(not_copied.into_iter().chain(stays).collect())
}

pub fn server_group(config: &OpenStack) -> Result<Option<ServerGroup>> {
    let Some(wanted) = &config.server_group else { return Ok(None) };
    let mut groups: Vec<ServerGroup> = api::list(&config.api().compute("GET", "/os-server-groups"), "server_groups")?;
    groups.retain(|group| group.id == *wanted || group.name == *wanted);
    match groups.len() {
        1 => Ok(groups.pop()),
        0 => Err(Error::invalid_config("serverGroup", format!("the project has no server group {wanted}"))),
        count => {
            Err(Error::invalid_config("serverGroup", format!("{count} server groups are called {wanted}: give an ID")))
        }
    }
}

/// Nova cannot filter by metadata or by server group for an ordinary user, so this reads all of the project's servers.
fn servers(config: &OpenStack) -> Result<Vec<Server>> {
    let listed: Vec<Value> = api::list(&config.api().compute("GET", "/servers/detail"), "servers")?;
    // Nova knows only the ID of such a server, so it may be the pool's.
    if listed.iter().any(|server| server["status"] == "UNKNOWN" && server["metadata"].is_null()) {
        return Err(Error::new(ErrorKind::Unavailable, "Nova cannot describe the servers in a cell that is down"));
    }
    let mut servers: Vec<Server> = serde_json::from_value(listed.into())?;
    let group = server_group(config)?;
    servers.retain(|server| {
        !server.status.ends_with("DELETED")
            && config.metadata.iter().all(|(key, value)| server.metadata.get(key) == Some(value))
            && group.as_ref().is_none_or(|group| group.members.contains(&server.id))
    });
    Ok(servers)
}

impl Server {
    fn image(&self) -> Option<&str> {
        self.image["id"].as_str().or(self.metadata.get(IMAGE_KEY).map(String::as_str))
    }

    /// The image that the server's first bootable volume was made from.
    fn image_of_boot_volume<'a>(&self, volumes: &'a [Value]) -> Option<&'a str> {
        let device = |volume: &'a Value| {
            let attachment = volume["attachments"].as_array()?.iter().find(|it| it["server_id"] == *self.id)?;
            Some((attachment["device"].as_str(), volume))
        };
        let (_, first) =
            volumes.iter().filter(|it| it["bootable"] == "true").filter_map(device).min_by_key(|it| it.0)?;
        first["volume_image_metadata"]["image_id"].as_str()
    }

    fn state(&self) -> State {
        match self.status.as_str() {
            _ if self.task_state.as_deref().is_some_and(|task| task.ends_with("deleting")) => State::Leaving,
            "ACTIVE" | "MIGRATING" | "PASSWORD" | "VERIFY_RESIZE" => State::Running,
            "BUILD" => State::Starting,
            "ERROR" => State::Failed,
            "REBOOT" | "HARD_REBOOT" | "REBUILD" | "RESIZE" | "REVERT_RESIZE" => State::Updating,
            _ => State::Stopped,
        }
    }

    fn into_machine(self, config: &OpenStack, volumes: &[Value]) -> Machine {
        // A server whose image is not known must not pass for current.
        let image = self.image().or_else(|| self.image_of_boot_volume(volumes)).unwrap_or("unknown");
        Machine {
            made_from: json!({"image": image, "flavor": self.flavor["original_name"]}),
            node: match &config.provider_id_prefix {
                Some(prefix) => NodeRef::ProviderId(format!("{prefix}{}", self.id)),
                None => NodeRef::SystemUuid(self.id.clone()),
            },
            state: self.state(),
            failure: self.fault["message"].as_str().map(str::to_owned),
            blocked: self.locked.then(|| format!("the server {} is locked", self.name)),
            zone: self.zone.filter(|zone| !zone.is_empty()),
            name: self.name,
            id: self.id,
        }
    }
}
