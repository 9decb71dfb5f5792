//! A provider for noderoll's practice cloud. Change the requests and the types below them to suit yours.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Ability, Bounds, Group, Instance, NodeRef, Pool, State};
use serde::Deserialize;
use serde_json::json;

/// The host knows this endpoint's URL and credentials, and the plugin does not.
const ENDPOINT: &str = "sim";

export!(Cloud: Provider);

/// The pool's `provider.config`.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cloud {
    /// The names of the pool's groups.
    groups: Vec<String>,
}

impl Plugin for Cloud {
    fn needs(&self, _: &Usage) -> Result<Needs> {
        Ok(Needs::new()
            .read(ENDPOINT, ["GET /groups/*"])
            .write(ENDPOINT, ["PATCH /groups/*", "DELETE /groups/*/instances/*"]))
    }
}

impl Provider for Cloud {
    /// The whole pool or an error, never a part of it.
    fn list_groups(&self, _: &Pool) -> Result<Vec<Group>> {
        self.groups.iter().map(|name| read(name)).collect()
    }

    /// It may be called again after a crash, so it looks before it writes.
    fn resize(&self, _: &Pool, name: &str, expected: u32, size: u32, _: &Operation) -> Result<Progress> {
        let group = read(name)?;
        if group.size != expected {
            return Err(Error::conflict(format!("{name} has size {}, not {expected}", group.size)));
        }
        let staying = group.instances.iter().filter(|it| it.state != State::Leaving).count();
        if (size as usize) < staying {
            return Err(Error::conflict(format!("at size {size}, {name} would remove an instance")));
        }
        http::patch(ENDPOINT, path!("/groups/{}", name)).json(&json!({"size": size})).send()?;
        Ok(Progress::Done)
    }

    /// A repetition gets a 404, which becomes the `NotFound` that the host expects.
    fn remove_instance(&self, _: &Pool, name: &str, id: &str, shrink: bool, _: &Operation) -> Result<Progress> {
        http::delete(ENDPOINT, path!("/groups/{}/instances/{}", name, id)).query("shrink", shrink).send()?;
        Ok(Progress::Done)
    }
}

fn read(name: &str) -> Result<Group> {
    let group: CloudGroup = http::get(ENDPOINT, path!("/groups/{}", name)).send()?.json()?;
    Ok(Group {
        id: name.to_owned(),
        size: group.size,
        bounds: Bounds::new(group.min, group.max),
        can: vec![Ability::Resize],
        instances: group.instances.into_iter().map(|machine| machine.describe(&group.image)).collect(),
        template: group.image,
        ..Group::default()
    })
}

#[derive(Deserialize)]
struct CloudGroup {
    size: u32,
    min: u32,
    max: u32,
    image: String,
    instances: Vec<Machine>,
}

#[derive(Deserialize)]
struct Machine {
    id: String,
    zone: String,
    image: String,
    state: String,
}

impl Machine {
    fn describe(self, image: &str) -> Instance {
        Instance {
            node: NodeRef::ProviderId(format!("sim://{}", self.id)),
            zone: Some(self.zone),
            state: match self.state.as_str() {
                "running" => State::Running,
                "leaving" => State::Leaving,
                _ => State::Starting,
            },
            outdated: (self.image != image).then(|| format!("image {}, not {image}", self.image)),
            id: self.id,
            ..Instance::default()
        }
    }
}
