//! Why an evicted pod's replacement is unschedulable: for want of its old node's replacement, or because of that.

use crate::{
    model::{InstanceId, Node, Pod, Purpose},
    planner::{
        room::Room,
        symptom::{Symptom, spread_remedy},
        view::{Counts, Member, ObservedPool, PoolView, zones::ZoneSurplus},
    },
};

/// What is going to take the place of one drained node.
pub struct Substitute<'a> {
    view: PoolView<'a, 'a>,
    drained: Option<&'a Member<'a>>,
    /// The node is going to be replaced or updated, and not only removed.
    exists: bool,
    is_a_spare: bool,
}

impl<'a> Substitute<'a> {
    pub fn of(view: PoolView<'a, 'a>, counts: &Counts, instance: &InstanceId) -> Self {
        let drained = view.observed.member(instance);
        let is_outdated = view.record.retiring.get(instance).is_some_and(|it| it.purpose == Purpose::Outdated);
        Self {
            view,
            drained,
            exists: is_outdated && !view.is_to_be_emptied(),
            is_a_spare: drained.is_some_and(|member| counts.replacing_group(member).spares() >= 0),
        }
    }

    /// Whether the pod can find a node only after the drained one has been removed or updated.
    pub fn is_needed_by(&self, pod: &Pod, symptom: &Symptom) -> bool {
        let (cluster, pool) = (self.view.cluster(), self.view.observed);
        let is_tied_to_the_node = cluster.volumes_of(pod).iter().any(|volume| volume.node_local);
        let fits = |node: &Node| Room::on(cluster, node).holds(&pod.requests());
        // A cordoned node still counts as a topology domain, and an empty one keeps all others from taking more.
        let is_spread = spread_remedy(&symptom.text).is_some();
        if !self.exists {
            let mut open = pool.members().filter(|member| member.is_serving()).filter_map(Member::node);
            return is_tied_to_the_node || (is_spread && open.any(fits));
        }
        let is_its_zone_short = || self.drained.is_some_and(|member| ZoneSurplus::of(self.view).near(member) < 0);
        let is_elsewhere = is_spread || (is_about_topology(symptom) && is_its_zone_short());
        is_tied_to_the_node || !self.is_a_spare || (is_elsewhere && serving_new_nodes(pool).any(fits))
    }
}

/// Whether no other node could take the pod. It is then better off failing where it is, unless a rollback will fix that
/// node.
pub fn cannot_move(view: PoolView, pod: &Pod) -> bool {
    let volumes = view.cluster().volumes_of(pod);
    let could_take_it = |node: &Node| {
        let mut affinities = volumes.iter().flat_map(|volume| &volume.affinity);
        node.name() != *pod.spec.node_name && pod.spec.placement.selects(node) && affinities.all(|it| it.picks(node))
    };
    let is_rolling_back = view.is_rolling_back || view.has_just_started_rollback();
    !(pod.spec.node_name.is_empty()
        || is_rolling_back
        || view.cluster().nodes().any(|entry| could_take_it(&entry.node)))
}

/// Whether the scheduler has turned some node down for where it is: by a pod's or a volume's affinity, or by a spread.
pub fn is_about_topology(symptom: &Symptom) -> bool {
    symptom.text.contains("affinity") || symptom.text.contains("topology spread")
}

/// Whether each new node repels the pod, or offers less than the old ones of something that the pod lacks there.
pub fn suits_no_new_node(view: PoolView, pod: &Pod) -> bool {
    let (cluster, requests) = (view.cluster(), pod.requests());
    let old = view.outdated().find_map(|member| Some(Room::when_empty(cluster, member.node()?)));
    let is_unsuitable = |node: &Node| {
        let (now, empty) = (Room::on(cluster, node), Room::when_empty(cluster, node));
        let is_smaller = |name: &str| old.as_ref().is_some_and(|old| empty.free.get(name) < old.free.get(name));
        pod.spec.placement.untolerated(node).is_some()
            || !empty.holds(&requests)
            || now.free.lacks(&requests).any(is_smaller)
    };
    serving_new_nodes(view.observed).next().is_some() && serving_new_nodes(view.observed).all(is_unsuitable)
}

fn serving_new_nodes<'a>(pool: &'a ObservedPool<'a>) -> impl Iterator<Item = &'a Node> {
    pool.current().filter(|member| member.is_serving()).filter_map(Member::node)
}
