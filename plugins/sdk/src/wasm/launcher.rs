//! The exports with which a provider launches by count.

use serde_json::{Map, Value};

use super::bindings::provider::exports::noderoll::plugin::launcher as wit;
use super::bindings::types::{Operation, Pending};
use super::provider::call;
use super::{Component, Package, WitResult};
use crate::Provider;
use crate::provider::{Launch, LaunchProgress, Launched};

impl<P: Package<Plugin: Provider>> wit::Guest for Component<P> {
    fn launch(pool: wit::Pool, request: wit::Request, op: Operation) -> WitResult<wit::LaunchProgress> {
        call::<P, _>(pool, |plugin, pool| plugin.launch(pool, &request.into(), &op.into())).map(Into::into)
    }

    fn cancel(pool: wit::Pool, request: wit::Request, op: Operation) -> WitResult<wit::LaunchProgress> {
        call::<P, _>(pool, |plugin, pool| plugin.cancel_launch(pool, &request.into(), &op.into())).map(Into::into)
    }
}

impl From<wit::Request> for Launch {
    fn from(wit::Request { group, count, zone, extra }: wit::Request) -> Self {
        let mut extra: Map<String, Value> = serde_json::from_str(&extra).unwrap_or_default();
        let replaces = extra.remove("replaces").and_then(|ids| serde_json::from_value(ids).ok());
        Self { group, count, zone, replaces: replaces.unwrap_or_default() }
    }
}

impl From<LaunchProgress> for wit::LaunchProgress {
    fn from(progress: LaunchProgress) -> Self {
        match progress {
            LaunchProgress::Done(Launched { instances, shortfall }) => {
                Self::Done(wit::Launched { instances, shortfall: shortfall.map(Into::into), extra: String::new() })
            }
            LaunchProgress::Pending { wait, memo } => Self::Pending(Pending { wait: wait.into(), memo: memo.0 }),
        }
    }
}
