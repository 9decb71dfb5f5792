use noderoll_in_place::{Node, Updater};
use noderoll_sdk::provider::{NodeRef, State};
use noderoll_sdk::testing::reply;

use super::fake::error_reply;
use super::*;

fn named() -> Rig {
    Rig::new(by_pod(), json!({"name": "one"}))
}

#[test]
fn the_selected_nodes_of_every_page_are_one_group() -> Result<()> {
    let rig = named();
    for number in 0..1200 {
        rig.cluster.borrow_mut().add_node(&format!("n{number}"), ["metal", "other"][number % 2]);
    }

    let group = rig.list()?;

    assert_eq!((group.id.as_str(), group.size, group.instances.len()), ("pool=metal", 601, 601));
    assert!(rig.host.take_requests().len() > 1);
    let first = &group.instances[0];
    assert_eq!((first.id.as_str(), &first.node), ("uid-a", &NodeRef::Uid("uid-a".into())));
    assert_eq!((first.zone.as_deref(), first.state), (Some("rack-1"), State::Running));
    Ok(())
}

#[test]
fn an_expired_or_malformed_listing_is_an_error() {
    let rig = named();
    (0..300).for_each(|number| rig.cluster.borrow_mut().add_node(&format!("n{number}"), "metal"));

    rig.cluster.borrow_mut().interceptor =
        Some(|request| request.path_and_query.contains("continue").then(|| error_reply(410, "the token is too old")));
    let expired = rig.list().unwrap_err();
    assert_eq!(expired.kind, ErrorKind::Unavailable);
    assert_eq!(expired.message, "GET /api/v1/nodes on cluster: the token is too old");

    rig.cluster.borrow_mut().interceptor = Some(|_| Some(reply(200, "{}")));
    assert!(rig.list().is_err());
}

#[test]
fn a_selector_that_matches_nothing_is_a_warning() {
    let rig = named();
    rig.change_node(json!({"metadata": {"labels": {"pool": "other"}}}));

    let [finding] = &rig.list().unwrap().findings[..] else { panic!() };
    assert!(!finding.blocking && finding.message.starts_with("no node matches pool=metal"));
}

#[test]
fn a_node_that_is_being_deleted_is_leaving() -> Result<()> {
    let rig = named();
    rig.change_node(json!({"metadata": {"deletionTimestamp": "2027-01-04T09:00:00Z"}}));

    assert_eq!((rig.instance().state, rig.list()?.size), (State::Leaving, 0));
    Ok(())
}

#[test]
fn versions_are_compared_with_node_info_and_other_target_fields_with_the_stamp() {
    let (own, other) = (Some(REVISION), Some("ffffffffff"));
    for (pool, stamp, outdated) in [
        (json!({"target": {"kernel": "6.8.0-40"}}), None, None),
        (json!({"version": "v1.33", "target": {"kernel": "6.8", "kubelet": "1.33.5"}}), other, None),
        (json!({"version": "v1.33"}), None, None),
        (json!({"version": "v1.34"}), None, Some("kubelet v1.33.5+k3s1, not v1.34")),
        (
            json!({"version": "v1.33", "target": {"kubelet": "v1.33.5+k3s2"}}),
            None,
            Some("kubelet v1.33.5+k3s1, not v1.33.5+k3s2"),
        ),
        (json!({"target": {"kernel": "6.8.0-4"}}), own, Some("kernel 6.8.0-40-generic, not 6.8.0-4")),
        (json!({"target": {"kernel": "6.8", "name": "one"}}), None, Some("never updated by this rollout")),
        (json!({"target": {"image": "updater:2"}}), None, Some("never updated by this rollout")),
        (json!({"target": {"env": {"A": "b"}}}), other, Some("revision ffffffffff, not 0123456789")),
        (json!({"target": {"name": "one"}}), own, None),
    ] {
        let rig = Rig::of_pool(by_pod(), pool.clone());
        rig.annotate(json!({"revision.noderoll.dev/test": stamp, "revision.noderoll.dev/another": REVISION}));
        assert_eq!(rig.instance().outdated.as_deref(), outdated, "{pool} with {stamp:?}");
    }
}

#[test]
fn a_nodes_initial_revision_counts_until_it_has_a_stamp() -> Result<()> {
    let rig = named();
    let outdated = || {
        rig.host.call(|nodes| {
            let target = crate::target(rig.host.pool())?;
            let updater = Updater::new(&nodes.update, &target, rig.host.pool())?;
            Ok(updater.status(&Node::get("a")?.unwrap(), Some(REVISION)).outdated)
        })
    };
    assert_eq!(outdated()?, None);

    rig.annotate(json!({"revision.noderoll.dev/test": "ffffffffff"}));

    assert!(outdated()?.is_some());
    Ok(())
}
