//! A provider for noderoll's practice cloud. Change the requests and the types to suit yours.

use noderoll_sdk::cloud::{Cloud, Creation, Machine, NewMachine, NodeRef, State};
use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The host knows this endpoint's URL and credentials, and the plugin does not.
const ENDPOINT: &str = "sim";

export!(Config: Provider);

/// The pool's `provider.config`: which servers are the pool's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The pool that the servers are in, as the cloud calls it.
    pool: String,
}

/// The pool's `target`: what its servers are to be made from.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    /// The name of an image.
    image: String,
}

/// A server, as the cloud's API describes it.
#[derive(Deserialize)]
struct Server {
    id: String,
    name: String,
    zone: String,
    image: String,
    state: String,
}

impl Cloud for Config {
    type Target = Target;

    fn needs(&self, _: &Usage) -> Result<Needs> {
        Ok(Needs::new().read(ENDPOINT, ["GET /servers"]).write(ENDPOINT, ["POST /servers", "DELETE /servers/*"]))
    }

    /// Every server of the pool, or an error. Never a part of them.
    fn list(&self) -> Result<Vec<Machine>> {
        let servers: Vec<Server> = http::get(ENDPOINT, "/servers").query("pool", &self.pool).send()?.json()?;
        Ok(servers.into_iter().map(machine).collect())
    }

    fn create(&self, new: &NewMachine<Target>) -> Result<Creation> {
        let body = json!({"name": new.name, "pool": self.pool, "zone": new.zone, "image": new.target.image});
        let server: Server = http::post(ENDPOINT, "/servers").json(&body).send()?.json()?;
        Ok(Creation::Done(server.id))
    }

    fn delete(&self, machine: &Machine) -> Result<Progress> {
        http::delete(ENDPOINT, path!("/servers/{}", machine.id)).send()?;
        Ok(Progress::Done)
    }
}

fn machine(server: Server) -> Machine {
    Machine {
        node: NodeRef::ProviderId(format!("sim://{}", server.id)),
        id: server.id,
        name: server.name,
        zone: Some(server.zone),
        state: match server.state.as_str() {
            "running" => State::Running,
            "leaving" => State::Leaving,
            _ => State::Starting,
        },
        made_from: json!({"image": server.image}),
        ..Machine::default()
    }
}
