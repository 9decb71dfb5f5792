//! Calls a provider's optional `launcher` interface, and validates its answer.

use itertools::Itertools;
use serde_json::json;
use wasmtime::{Store, component::Instance};

use super::{
    answer,
    bindings::{LauncherPlugin, launcher, provider, types},
    call::Guest,
    host::State,
    listing,
};
use crate::{
    egress::WriteAccess,
    model::{InstanceId, Launched, Operation, PluginError, PluginErrorKind, Progress},
    ports::PluginResult,
};

pub struct Request<'a> {
    pub group: &'a str,
    pub count: u32,
    pub zone: Option<&'a str>,
    pub replaces: &'a [InstanceId],
    pub is_cancelled: bool,
}

pub async fn call(
    guest: &Guest,
    pool: &provider::Pool,
    request: Request<'_>,
    op: &Operation,
) -> PluginResult<Progress> {
    let answer = guest.call(WriteAccess::Write(op.id), |store, instance| dispatch(store, instance, pool, &request, op));
    let progress = match answer.await.map_err(|error| guest.add_plugin_name(error))? {
        launcher::LaunchProgress::Pending(pending) => answer::progress(types::Progress::Pending(pending), op),
        launcher::LaunchProgress::Done(done) => launched(done, request.count).map(Progress::Launched),
    };
    progress.map_err(|how| guest.contract_violation(how))
}

async fn dispatch(
    mut store: Store<State>,
    instance: Instance,
    pool: &provider::Pool,
    request: &Request<'_>,
    op: &Operation,
) -> wasmtime::Result<Result<launcher::LaunchProgress, types::Error>> {
    let Ok(plugin) = LauncherPlugin::new(&mut store, &instance) else {
        let shortfall = PluginError::new(PluginErrorKind::Unsupported, "its provider does not export `launcher`");
        let done =
            launcher::Launched { instances: Vec::new(), shortfall: Some(shortfall.into()), extra: String::new() };
        return Ok(Ok(launcher::LaunchProgress::Done(done)));
    };
    // Each world's bindings have their own copy of an exported type.
    let provider::Pool { name, owner, config, target, revision, settings } = pool.clone();
    let pool = launcher::Pool { name, owner, config, target, revision, settings };
    let (group, zone) = (request.group.to_owned(), request.zone.map(str::to_owned));
    let extra = json!({"replaces": request.replaces}).to_string();
    let wanted = launcher::Request { group, count: request.count, zone, extra };
    match request.is_cancelled {
        false => plugin.noderoll_plugin_launcher().call_launch(store, &pool, &wanted, &op.into()).await,
        true => plugin.noderoll_plugin_launcher().call_cancel(store, &pool, &wanted, &op.into()).await,
    }
}

fn launched(done: launcher::Launched, count: u32) -> Result<Launched, String> {
    if done.instances.len() > count as usize || !done.instances.iter().all_unique() {
        return Err(format!("it was asked to launch {count}, and names more instances or one twice"));
    }
    let instances =
        done.instances.into_iter().map(|id| listing::id(id, "the ID of a launched instance").map(Into::into));
    Ok(Launched { instances: instances.try_collect()?, shortfall: done.shortfall.map(Into::into) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_with_too_many_instances_or_a_bad_id_is_refused() {
        let accepts = |ids: &[&str]| {
            let instances = ids.iter().map(ToString::to_string).collect();
            launched(launcher::Launched { instances, shortfall: None, extra: String::new() }, 2).is_ok()
        };
        let answers: [&[&str]; 5] = [&["a", "b"], &[], &["a", "b", "c"], &["a", "a"], &["a\u{1b}[2J"]];
        assert_eq!(answers.map(accepts), [true, true, false, false, false]);
    }
}
