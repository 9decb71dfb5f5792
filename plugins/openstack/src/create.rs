//! The request for a new server.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use noderoll_sdk::cloud::NewMachine;
use noderoll_sdk::prelude::*;
use serde_json::{Value, json};

use crate::api;
use crate::listing::{IMAGE_KEY, server_group};
use crate::target::{self, Target};
use crate::{BootVolume, OpenStack};

/// Asks for the server, and returns its ID.
pub fn server(config: &OpenStack, new: &NewMachine<Target>) -> Result<String> {
    let flavor = target::flavor(config.api(), &new.target.flavor)?;
    let mut body = json!({"server": description(config, new, &flavor.id)});
    if let Some(group) = server_group(config)? {
        body["os:scheduler_hints"] = json!({"group": group.id});
    }
    let request = config.api().compute("POST", "/servers").json(&body);
    let reply: Value = api::send(&request)?.json().unwrap_or_default();
    let id = reply["server"]["id"].as_str().map(str::to_owned);
    id.ok_or_else(|| Error::new(ErrorKind::Unavailable, "Nova has accepted the server, and has not said its ID"))
}

fn description(config: &OpenStack, new: &NewMachine<Target>, flavor: &str) -> Value {
    let each = |key: &str, values: &[String]| values.iter().map(|value| json!({key: value})).collect::<Vec<_>>();
    let mut server = json!({
        "name": new.name,
        "flavorRef": flavor,
        "availability_zone": new.zone,
        "metadata": config.metadata,
        "networks": each("uuid", &config.networks),
        "security_groups": Some(each("name", &config.security_groups)).filter(|groups| !groups.is_empty()),
        "key_name": config.key_name,
        "config_drive": config.config_drive.then_some(true),
        "user_data": new.target.user_data.as_ref().map(|text| BASE64_STANDARD.encode(text)),
    });
    match &config.boot_volume {
        None => server["imageRef"] = json!(new.target.image),
        Some(volume) => {
            server["metadata"][IMAGE_KEY] = json!(new.target.image);
            server["block_device_mapping_v2"] = json!([boot_device(volume, &new.target.image)]);
        }
    }
    without_nulls(server)
}

fn boot_device(volume: &BootVolume, image: &str) -> Value {
    without_nulls(json!({
        "boot_index": 0,
        "source_type": "image",
        "uuid": image,
        "destination_type": "volume",
        "volume_size": volume.size,
        "volume_type": volume.r#type,
        "delete_on_termination": true,
    }))
}

/// Nova refuses a field that is null.
fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
