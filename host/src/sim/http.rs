//! The simulated cloud's HTTP API, which the `sim` plugin and the provider template call.

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use itertools::Itertools;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Connection, Settings, World,
    link::{Call, CallError},
    machine::OUT_OF_STOCK,
};
use crate::{
    egress::Transport,
    model::{PluginError, PluginErrorKind},
};

#[derive(Deserialize)]
struct Patch {
    size: Option<u32>,
    min: Option<u32>,
    max: Option<u32>,
    rebalancing: Option<bool>,
    image: Option<String>,
}

#[async_trait]
impl Transport for Connection {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, PluginError> {
        let call = if request.method().is_safe() { Call::Read } else { Call::Effect };
        let (status, body) = match self.call(call, move |world| serve(world, &request)).await {
            Ok(Ok(body)) => (StatusCode::OK, body),
            Ok(Err(error)) if error.kind == PluginErrorKind::NotFound => {
                (StatusCode::NOT_FOUND, json!({"message": error.message}))
            }
            Ok(Err(error)) => (StatusCode::BAD_REQUEST, json!({"message": error.message})),
            Err(CallError::Throttled) => (StatusCode::TOO_MANY_REQUESTS, json!({"message": "slow down"})),
            Err(CallError::NoReply) => {
                return Err(PluginError::new(PluginErrorKind::Unavailable, "the cloud did not answer"));
            }
        };
        let mut response = Response::new(body.to_string().into());
        *response.status_mut() = status;
        Ok(response)
    }
}

fn serve(world: &mut World, request: &Request<Bytes>) -> Result<Value, PluginError> {
    let path = request.uri().path().split('/').skip(1).collect_vec();
    match (request.method().as_str(), path.as_slice()) {
        ("GET", ["groups", name]) => return Ok(show(world, world.group_named(name)?)),
        ("PATCH", ["groups", name]) => change(world, world.group_named(name)?, &body_of(request)?)?,
        ("GET", ["servers"]) => {
            let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            return world.list_servers(&query.find(|(name, _)| name == "pool").unwrap_or_default().1);
        }
        ("POST", ["servers"]) => return world.create_server(body_of(request)?),
        ("DELETE", ["servers", id]) => world.delete_server(id)?,
        ("DELETE", ["groups", name, "instances", id]) => {
            world.remove(world.group_named(name)?, id, request.uri().query() == Some("shrink=true"))?;
        }
        _ => return Err(PluginError::new(PluginErrorKind::NotFound, "there is no such path")),
    }
    Ok(json!({}))
}

fn body_of<T: DeserializeOwned>(request: &Request<Bytes>) -> Result<T, PluginError> {
    serde_json::from_slice(request.body()).map_err(|error| PluginError::new(PluginErrorKind::Other, error.to_string()))
}

fn show(world: &World, index: usize) -> Value {
    let group = &world.groups[index];
    let instances = world.members(index).map(|(_, machine)| {
        let state = format!("{:?}", machine.life).to_lowercase();
        json!({"id": machine.id, "zone": machine.zone, "image": machine.image.name, "state": state})
    });
    json!({
        "name": group.name,
        "size": group.size,
        "min": group.settings.min,
        "max": group.settings.max,
        "rebalancing": group.settings.rebalancing,
        "image": group.image.name,
        "lastFailure": group.last_failure.map(|at| json!({"message": OUT_OF_STOCK, "atMs": at.as_millisecond()})),
        "instances": instances.collect_vec(),
    })
}

fn change(world: &mut World, group: usize, patch: &Patch) -> Result<(), PluginError> {
    let Settings { min, max, rebalancing } = world.groups[group].settings;
    let settings = Settings {
        min: patch.min.unwrap_or(min),
        max: patch.max.unwrap_or(max),
        rebalancing: patch.rebalancing.unwrap_or(rebalancing),
    };
    world.configure(group, settings)?;
    if let Some(name) = &patch.image {
        world.groups[group].image = world.image_named(name);
    }
    patch.size.map_or(Ok(()), |size| world.resize(group, size))
}
