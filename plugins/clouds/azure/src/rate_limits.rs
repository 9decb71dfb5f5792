//! How often a set may be read. Azure gives each resource its own budgets, which the cluster's disk driver, cloud
//! controller and autoscaler share, so noderoll takes at most a third of each.

use std::time::Duration;

use noderoll_sdk::provider::Finding;

/// Listing a Uniform set's VMs is the scarcest request: Azure refills 10 a minute.
const SCALE_SET_INTERVAL: Duration = Duration::from_secs(25);
/// Azure refills 12 reads of a VM a minute, and 15 of an operation.
const VM_INTERVAL: Duration = Duration::from_secs(15);
/// How many VMs a page of a listing is taken to hold. Each page is a request.
const PAGE_SIZE: usize = 100;

pub fn for_scale_set(vms: usize) -> Finding {
    Finding::poll_interval(SCALE_SET_INTERVAL * vms.div_ceil(PAGE_SIZE).max(1) as u32)
}

pub fn for_availability_set() -> Finding {
    Finding::poll_interval(VM_INTERVAL)
}
