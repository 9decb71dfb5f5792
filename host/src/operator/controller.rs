//! One worker for each resource. A rollout lasts for hours, so reconciling only hands the resource to it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::{
        Controller,
        controller::{self, Action},
        finalizer::{self, finalizer},
        reflector::{ObjectRef, Store},
    },
};
use tokio::{
    runtime::Handle,
    sync::watch,
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};

use super::{Election, Operator, reporter::Reporter, resource::Resource, worker::Worker};

const FINALIZER: &str = "noderoll.dev/undo";
const SOON: Duration = Duration::from_secs(1);
/// A worker that has panicked is replaced by then.
const ROLL_CALL: Duration = Duration::from_secs(60);
/// Less than a pod's usual grace period.
const PARTING_LIMIT: Duration = Duration::from_secs(15);

pub struct Crew {
    operator: Arc<Operator>,
    api: Api<Resource>,
    election: Election,
    /// By the resource's name.
    posts: Mutex<HashMap<String, Post>>,
}

struct Post {
    /// Dropping it stops the worker.
    resource: Option<watch::Sender<Arc<Resource>>>,
    is_undone: watch::Receiver<bool>,
    thread: JoinHandle<()>,
}

#[derive(Debug, thiserror::Error)]
#[error("its worker is still busy")]
struct NotYet;

impl Crew {
    pub fn new(operator: Arc<Operator>, api: Api<Resource>, election: Election) -> Self {
        Self { operator, api, election, posts: Mutex::default() }
    }

    pub async fn control(self: Arc<Self>) {
        let controller = Controller::new(self.api.clone(), Default::default());
        let store = controller.store();
        let reconciling = controller.run(Self::reconcile, Self::try_again, self.clone()).for_each(async |outcome| {
            if let Err(controller::Error::QueueError(error)) = outcome {
                tracing::warn!("watching the Rollout resources failed: {error}");
            }
        });
        tokio::select! {
            () = reconciling => {}
            () = self.sweep(store) => {}
        }
    }

    /// Each worker stops as `apply` does on a signal.
    pub async fn dismiss(&self) {
        let threads: Vec<_> = self.posts().drain().map(|(_, post)| post.thread).collect();
        let _ = timeout(PARTING_LIMIT, futures::future::join_all(threads)).await;
    }

    async fn reconcile(resource: Arc<Resource>, crew: Arc<Self>) -> Result<Action, finalizer::Error<NotYet>> {
        let hand_over = |event| match event {
            finalizer::Event::Apply(resource) => crew.hand_over(resource).map(|_| Action::requeue(ROLL_CALL)),
            finalizer::Event::Cleanup(resource) => crew.hand_over(resource)?.then(Action::await_change).ok_or(NotYet),
        };
        finalizer(&crew.api, FINALIZER, resource, |event| std::future::ready(hand_over(event))).await
    }

    fn try_again(resource: Arc<Resource>, error: &finalizer::Error<NotYet>, _: Arc<Self>) -> Action {
        if matches!(error, finalizer::Error::ApplyFailed(_) | finalizer::Error::CleanupFailed(_)) {
            return Action::requeue(SOON);
        }
        tracing::warn!(rollout = resource.name_any(), "{error}");
        Action::requeue(5 * SOON)
    }

    /// Tells whether a deleted resource has been undone.
    fn hand_over(&self, resource: Arc<Resource>) -> Result<bool, NotYet> {
        let mut posts = self.posts();
        posts.retain(|_, post| !post.thread.is_finished());
        let post = posts.entry(resource.name_any()).or_insert_with(|| self.hire(resource.clone()));
        // An earlier resource of this name has to be out of the way first.
        let sender = post.resource.as_ref().filter(|it| it.borrow().uid() == resource.uid()).ok_or(NotYet)?;
        let standing = |it: &Resource| (it.metadata.generation, it.is_deleted());
        if standing(&sender.borrow()) != standing(&resource) {
            sender.send_replace(resource);
        }
        Ok(*post.is_undone.borrow())
    }

    /// Each has a thread of its own, so that one rollout's planning never holds up another's.
    fn hire(&self, resource: Arc<Resource>) -> Post {
        let reporter = Reporter::new(&self.operator, self.api.clone(), self.election.clone(), &resource);
        let ((sender, receiver), (undone, is_undone)) = (watch::channel(resource), watch::channel(false));
        let (worker, runtime) = (Worker::new(self.operator.clone(), receiver, reporter), Handle::current());
        Post {
            resource: Some(sender),
            is_undone,
            thread: spawn_blocking(move || runtime.block_on(worker.work(undone))),
        }
    }

    /// A controller is not told when a resource has gone.
    async fn sweep(&self, store: Store<Resource>) {
        loop {
            sleep(SOON).await;
            for (name, post) in self.posts().iter_mut() {
                let uid = store.get(&ObjectRef::new(name)).and_then(|it| it.uid());
                post.resource.take_if(|sender| sender.borrow().uid() != uid);
            }
        }
    }

    fn posts(&self) -> MutexGuard<'_, HashMap<String, Post>> {
        self.posts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
