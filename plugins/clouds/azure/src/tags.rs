//! The tags that noderoll puts on resources. Azure allows no `/` in their names.

use noderoll_sdk::provider::Pool;

use crate::arm::Resource;

/// On everything that noderoll creates: the ID of the cluster. Release 0.1 did not set it.
pub const CLUSTER: &str = "noderoll-cluster";
/// On a scale set: the pool that it was created for.
pub const OWNER: &str = "noderoll-owner";
/// On a scale set or an availability set's VM: the revision of the target that was applied to it.
pub const REVISION: &str = "noderoll-revision";
/// On a VM that was created by name, or an availability set's NIC: the operation that made it.
pub const OPERATION: &str = "noderoll-operation";
/// On a Flexible VM: the date of the model that it was last reimaged to.
pub const MODEL: &str = "noderoll-model";
/// On a Flexible VM: a reimage has begun and not ended.
pub const REIMAGING: &str = "noderoll-reimaging";
/// On a Flexible set: a revision, and the date from which VMs have its profile.
pub const PROFILE_DATE: &str = "noderoll-profile-date";

/// Returns the cluster that the resource was created for, if that is not the pool's.
pub fn other_cluster<'a>(resource: &'a Resource, pool: &Pool) -> Option<&'a str> {
    resource.tag(CLUSTER).filter(|cluster| *cluster != pool.settings.cluster_id)
}
