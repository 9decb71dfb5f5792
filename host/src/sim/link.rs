//! One runner's connection to the world, and all that can go wrong with it.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{sync::Notify, time::sleep};

use super::{ApiFaults, Sim, World, WorldEvent};
use crate::model::Timestamp;

/// How long a write whose reply is lost may still be on its way.
pub const MAX_WRITE_DELAY: u64 = 3_000;

#[derive(Clone)]
pub struct Connection {
    pub sim: Sim,
    /// Unique in the process.
    id: u64,
    state: Arc<Mutex<State>>,
    /// Notified when the runner is to be killed.
    pub killed: Arc<Notify>,
}

#[derive(Default)]
pub struct State {
    /// The runner is killed after so many more halves of a write: its sending, then its reply.
    pub kill_countdown: Option<u32>,
    /// The end of a network partition. No call gets through until then.
    pub cut_until: Timestamp,
    /// Since when the runner has known that a watch is broken.
    pub disconnected_since: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    /// A write that may be sent while a watch is broken: of the Lease or the record, or to update the only API server.
    Bookkeeping,
    Effect,
}

/// Why no answer came from the service itself.
#[derive(Clone, Copy)]
pub enum CallError {
    Throttled,
    NoReply,
}

enum Delivery {
    Plain,
    Refused(CallError),
    /// It arrives after this long, and its reply does not.
    Unanswered(Duration),
}

impl Connection {
    pub fn new(sim: &Sim) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { sim: sim.clone(), id, state: Arc::default(), killed: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one call, with latency and injected faults. A write that has been sent lands even if its sender is killed.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let (sim, sent_at) = (self.sim.clone(), self.sim.clock.now());
        let (is_cut, disconnected_since) = {
            let state = self.state();
            (sent_at < state.cut_until, state.disconnected_since)
        };
        let (latency, delivery) = sim.with(|world| {
            if call == Call::Effect {
                world.notify(WorldEvent::WriteSent { connection: self.id, disconnected_since });
            }
            (
                // Calls that end together cost the forecast one decision, and not one each.
                if world.is_copy { Duration::from_millis(20) } else { world.span(2..=40) },
                if is_cut { Delivery::Refused(CallError::NoReply) } else { choose_delivery(world, call) },
            )
        });
        self.count_down_to_kill(call).await;
        let serve = move |world: &mut World| {
            world.sent_at = sent_at;
            serve(world)
        };
        let outcome = match delivery {
            Delivery::Refused(error) => Err(error),
            Delivery::Unanswered(delay) => {
                sim.with(|world| world.after(latency + delay, |world| drop(serve(world))));
                Err(CallError::NoReply)
            }
            Delivery::Plain => {
                let (reply, answer) = tokio::sync::oneshot::channel();
                sim.with(|world| world.after(latency, |world| drop(reply.send(serve(world)))));
                answer.await.map_err(|_| CallError::NoReply)
            }
        };
        self.count_down_to_kill(call).await;
        sleep(latency).await;
        outcome
    }

    async fn count_down_to_kill(&self, call: Call) {
        let is_due =
            self.state().kill_countdown.as_mut().filter(|_| call != Call::Read).is_some_and(|kill_countdown| {
                *kill_countdown = kill_countdown.saturating_sub(1);
                *kill_countdown == 0
            });
        if is_due {
            self.killed.notify_one();
            std::future::pending::<()>().await;
        }
    }
}

fn choose_delivery(world: &mut World, call: Call) -> Delivery {
    let ApiFaults { lost_replies, lost_requests, throttling, .. } = world.api_faults;
    let (what, delivery) = if world.chance(throttling) {
        ("call throttled", Delivery::Refused(CallError::Throttled))
    } else if world.chance(lost_requests) {
        ("request lost", Delivery::Refused(CallError::NoReply))
    } else if call != Call::Read && world.chance(lost_replies) {
        let delay = if world.chance(30) { world.span(0..=MAX_WRITE_DELAY) } else { Duration::ZERO };
        ("reply lost", Delivery::Unanswered(delay))
    } else {
        return Delivery::Plain;
    };
    world.count(what);
    if call == Call::Effect && !matches!(delivery, Delivery::Refused(CallError::Throttled)) {
        world.notify(WorldEvent::WriteUnanswered);
    }
    delivery
}
