//! The APIs in use that the control plane's next version no longer serves.

use std::task::{Poll, ready};

use itertools::Itertools;

use super::{reads, report::Report};
use crate::{
    model::{Action, Concern, DeprecatedApi, Reply, Subject, Verb},
    planner::{effects::Effects, view::PoolView},
    spec::Version,
};

/// It only warns, because the metric stays set until the API server restarts, even once the client has been mended.
pub fn check(view: PoolView, effects: &mut Effects, report: &mut Report) -> Poll<()> {
    let server: Option<Version> = match effects.attempt(Subject::Cluster, Verb::ReadVersion).reply() {
        Some(Reply::Version(version)) => version.parse().ok(),
        _ => return Poll::Pending,
    };
    let is_next_minor = |wanted: &Version| server.as_ref().is_some_and(|server| wanted.minors_above(server) > 0);
    let Some(wanted) = view.wanted_version().filter(|it| view.is_control_plane() && is_next_minor(it)) else {
        return Poll::Ready(());
    };
    match ready!(reads::fetch(view, effects, Subject::Cluster, Action::ReadDeprecatedApis, "reading /metrics")) {
        Ok(Reply::DeprecatedApis(apis)) => removed_by(&wanted, apis).into_iter().for_each(|it| report.add(it)),
        Ok(_) => {}
        Err(error) => {
            let message = format!("it is not known whether APIs that {wanted} removes are in use ({error})");
            let remedy = "allow `get` on the non-resource URL /metrics";
            report.add(Concern::warning("removed-apis-unknown", message).remedy(remedy));
        }
    }
    Poll::Ready(())
}

fn removed_by(wanted: &Version, apis: &[DeprecatedApi]) -> Option<Concern> {
    let removed = apis.iter().filter(|api| wanted.minors_above(&api.removed_in) >= 0);
    let names = removed.map(|api| api.name.clone()).sorted().dedup().collect_vec();
    let message = format!("{wanted} no longer serves APIs that clients have asked for: {}", names.join(", "));
    let remedy = "move those clients to a later API first; the audit log marks their requests `k8s.io/deprecated`";
    (!names.is_empty()).then(|| Concern::warning("removed-apis", message).remedy(remedy).about(&names))
}
