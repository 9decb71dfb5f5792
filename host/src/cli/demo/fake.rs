//! `demo --fake`: the embedded cluster, with its machines in an author's own fake of a cloud.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::sleep;

use crate::{
    assembly::Wiring,
    cli::exit::{Code, Exit},
    egress::{Delivery, Egress, Interceptor, Outgoing, Response},
    ports::{PluginResult, Provider},
    sim::{Mirror, Sim, demo},
    spec::File,
};

/// How long the first nodes get to join, and then their pods to start.
const START_UP: Duration = Duration::from_secs(5 * 60);
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

/// Checks that each endpoint that is said to be a fake is on this machine.
pub async fn check(file: &File, egress: &Egress, fakes: &[String]) -> Result<(), Exit> {
    for name in fakes {
        if !egress.is_local(name).await.map_err(|bad| file.error_at(&bad.field, bad.message, None))? {
            let message = format!("`{name}` is not an endpoint of the file whose URL is on this machine");
            return Err(
                Exit::new(Code::BadInput, message).advise("the demo deletes machines, so run the fake on 127.0.0.1")
            );
        }
    }
    Ok(())
}

/// Starts a node for each machine of the fake, and then the demo's workloads. The clock must be paused.
pub async fn populate(sim: &Sim, file: &File, wirings: &mut [&mut Wiring]) -> Result<(), Exit> {
    for (index, pool) in file.rollout.spec.pools.iter().enumerate() {
        let mirror = Mirror::new(sim, pool, wirings[0].bound.pools[index].provider.clone());
        let unlisted = |error| Exit::new(Code::Failed, format!("pool {}: its listing failed: {error}", pool.name));
        mirror.list_groups().await.map_err(unlisted)?;
        for plugins in wirings.iter_mut().map(|wiring| &mut wiring.bound.pools[index]) {
            plugins.provider = Arc::new(mirror.through(plugins.provider.clone()));
        }
    }
    sleep(START_UP).await;
    sim.with(|world| (world.apps, world.needs_reconcile) = (demo::apps(), true));
    sleep(START_UP).await;
    Ok(())
}

/// Stops the virtual clock during a real request, which would otherwise time out at once.
pub struct StopsTheClock;

#[async_trait]
impl Interceptor for StopsTheClock {
    async fn carry(&self, _: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        // A paused clock does not advance while a blocking task runs. This one ends when its sender is dropped.
        let (_sender, receiver) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || receiver.recv_timeout(LONGEST_REQUEST));
        delivery.await
    }
}
