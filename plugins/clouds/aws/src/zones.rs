//! Choosing the Availability Zone of a launch.

use noderoll_sdk::provider::Launch;

use crate::asg::Asg;

/// Bounds the work of dividing a request. No call launches more than a small part of this.
const MAX_INSTANCES_TO_DIVIDE: u32 = 10_000;

/// Returns the zone to launch in, and how many of the requested instances to launch there.
///
/// That is the requested zone if the group has it. Otherwise it is the zone with the fewest instances, which gets only
/// its even share. `token` breaks ties, so that launches which read the same counts do not all choose one zone.
pub fn choose(group: &Asg, request: &Launch, token: &str) -> (Option<String>, u32) {
    let zones = &group.availability_zones;
    if let Some(zone) = request.zone.as_ref().filter(|zone| zones.contains(zone)) {
        return (Some(zone.clone()), request.count);
    }
    let instances_in = |zone: &String| group.active_members().filter(|it| it.availability_zone == *zone).count();
    let mut counts: Vec<_> = zones.iter().map(|zone| (zone, instances_in(zone))).collect();
    counts.rotate_left(token.bytes().map(usize::from).sum::<usize>().checked_rem(zones.len()).unwrap_or(0));
    let (mut chosen, mut share) = (None, 0);
    for _ in 0..request.count.min(MAX_INSTANCES_TO_DIVIDE) {
        let Some((zone, count)) = counts.iter_mut().min_by_key(|(_, count)| *count) else {
            return (None, request.count);
        };
        *count += 1;
        share += u32::from(*chosen.get_or_insert(*zone) == *zone);
    }
    (chosen.cloned(), share)
}
