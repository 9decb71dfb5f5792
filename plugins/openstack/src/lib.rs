//! The provider for OpenStack: Nova servers that share some metadata or a server group.

mod api;
mod create;
mod listing;
mod target;

use std::collections::BTreeMap;

use noderoll_sdk::cloud::{Cloud, Creation, Machine, NewMachine};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use noderoll_sdk::secret;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::{Api, VERSION_HEADER};
use crate::target::Target;

export!(OpenStack: Provider);

/// The servers of one pool, and how new ones are set up.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OpenStack {
    /// A cloud in clouds.yaml. By default, that of `OS_CLOUD` or of the other `OS_*` variables.
    cloud: Option<String>,
    /// The pool's servers have all of this metadata, and new ones get it.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// The name or ID of a server group. The pool's servers are in it, and new ones join it.
    server_group: Option<String>,
    /// The IDs of the networks that a new server gets a port on.
    networks: Vec<String>,
    /// The names or IDs of a new server's security groups. By default, the project's `default`.
    #[serde(default)]
    security_groups: Vec<String>,
    /// The name of an SSH key pair.
    key_name: Option<String>,
    /// Whether a new server gets a config drive.
    #[serde(default)]
    config_drive: bool,
    /// Boot from a new volume, which is deleted with its server.
    boot_volume: Option<BootVolume>,
    /// What the Nodes' provider IDs have before the server's ID. By default, a Node is found by its system UUID.
    provider_id_prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BootVolume {
    /// In GiB.
    size: u32,
    /// The name or ID of a volume type.
    r#type: Option<String>,
}

impl OpenStack {
    fn api(&self) -> Api<'_> {
        Api { cloud: self.cloud.as_deref() }
    }

    fn validate(&self) -> Result<()> {
        let is_uuid = |id: &String| id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if self.metadata.is_empty() && self.server_group.is_none() {
            Err(Error::invalid_config("metadata", "say which servers are the pool's, with `metadata` or `serverGroup`"))
        } else if self.networks.is_empty() {
            Err(Error::invalid_config("networks", "name at least one network"))
        } else if let Some(index) = self.networks.iter().position(|id| !is_uuid(id)) {
            let message = "this is not a network's ID, which `openstack network list` shows";
            Err(Error::invalid_config(format!("networks[{index}]"), message))
        } else if self
            .cloud
            .as_ref()
            .is_some_and(|name| name.is_empty() || !name.bytes().all(|it| it.is_ascii_graphic()))
        {
            Err(Error::invalid_config("cloud", "for a name with spaces or accents, leave this out and set OS_CLOUD"))
        } else {
            Ok(())
        }
    }
}

impl Cloud for OpenStack {
    type Target = Target;
    const PAGES_SHIFT: bool = false;

    fn needs(&self, usage: &Usage) -> Result<Needs> {
        self.validate()?;
        let (compute, user_data) =
            (self.api().endpoint("compute"), usage.target()?.and_then(|it: Target| it.user_data));
        let needs = Needs::new()
            .read(&compute, ["GET /servers/detail", "GET /flavors/detail"])
            .read(&compute, self.server_group.as_ref().map(|_| "GET /os-server-groups"))
            .write(&compute, ["POST /servers", "DELETE /servers/*"])
            .headers(&compute, [VERSION_HEADER])
            .read(&self.api().endpoint("image"), ["GET /v2/images"])
            .read(&self.api().endpoint("block-storage"), ["GET /volumes/detail"])
            .privileged(["config.cloud", "config.keyName", "target.userData"]);
        let secrets = secret::names_in(user_data.as_deref().unwrap_or_default());
        // Whoever chooses the image can read what its machines are given.
        let needs = needs.privileged(secrets.first().map(|_| "target.image"));
        Ok(secrets.into_iter().fold(needs, |needs, name| needs.secret(&compute, name, "POST /servers")))
    }

    fn list(&self) -> Result<Vec<Machine>> {
        listing::machines(self)
    }

    fn create(&self, new: &NewMachine<Target>) -> Result<Creation> {
        create::server(self, new).map(Creation::Done)
    }

    fn delete(&self, machine: &Machine) -> Result<Progress> {
        api::send(&self.api().compute("DELETE", path!("/servers/{}", machine.id))).map(|_| Progress::Done)
    }

    fn pin(&self, target: Target) -> Result<Target> {
        target.pinned(self.api())
    }

    fn preflight(&self, _: &Target) -> Result<Vec<Finding>> {
        listing::findings(self)
    }
}
