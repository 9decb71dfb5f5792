//! Growing and shrinking a group without ever letting Compute Engine choose which VM to delete.

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use serde_json::json;

use crate::location::Address;
use crate::member::Member;
use crate::mig::Mig;
use crate::write::{PriorAttempt, Write, has_memo};

pub fn resize(address: &Address, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
    let is_growing = size > expected;
    let unknown_failure = if is_growing { ErrorKind::NoCapacity } else { ErrorKind::Conflict };
    let write = Write::new(op, address, format!("resize {address} to {size}"));
    let progress = write.report_unknown_failure_as(unknown_failure).run(|prior| {
        let group = Mig::read(address)?.with_members()?;
        if group.target_size != expected {
            return check_changed_size(&group, expected, size, prior).map(|()| None);
        }
        Ok(match size.checked_sub(expected) {
            Some(0) => None,
            Some(_) => Some(address.request("POST", "resize").query("size", size)),
            None => Some(cancel_launches(&group, size)?),
        })
    });
    // Only a failure to grow can be the target's fault. Otherwise `Conflict` tells the host that nothing was changed.
    progress.map_err(|error| match error.kind {
        ErrorKind::Failed if !is_growing && has_memo(&op.memo) => Error::conflict(error.message),
        _ => error,
    })
}

pub fn remove(address: &Address, vm: &str, op: &Operation) -> Result<Progress> {
    let name = vm.split_once(':').map_or(vm, |(name, _)| name);
    Write::new(op, address, format!("delete {name}")).retry_on_any_failure().run(|prior| {
        let members = Member::all_in(address)?;
        let same_name = || members.iter().filter(|member| member.name == name && !member.is_leaving());
        match same_name().find(|member| member.vm().as_deref() == Some(vm)) {
            Some(member) => delete_request(address, &[member]).map(Some),
            None if prior == PriorAttempt::MayHaveWritten && same_name().next().is_none() => Ok(None),
            None => Err(Error::not_found(format!("{vm} has left {address}, or is leaving"))),
        }
    })
}

/// Decides whether an unexpected size is the result of this operation's earlier write, and returns `Conflict` if not.
///
/// If that cannot be known, this picks the answer that leaves the group too large, so that someone else's VM is never
/// removed as surge capacity.
fn check_changed_size(group: &Mig, expected: u32, size: u32, prior: PriorAttempt) -> Result<()> {
    let Mig { address, target_size: found, .. } = group;
    let may_have_written = prior == PriorAttempt::MayHaveWritten;
    if may_have_written && *found != size {
        let excess = size.abs_diff(expected);
        log::warn(format!("someone else has made the size of {address} {found}; it may end {excess} too large"));
    }
    if may_have_written && (*found == size || size < expected) {
        return Ok(());
    }
    Err(Error::conflict(format!("{address} has size {found}, not {expected}")))
}

/// Lowers the size by deleting members that have no VM yet. A plain resize could delete any member.
fn cancel_launches(group: &Mig, size: u32) -> Result<Request> {
    let (address, excess) = (&group.address, group.target_size.saturating_sub(size) as usize);
    let unlaunched: Vec<_> = group.unlaunched().collect();
    match unlaunched.get(..excess) {
        Some(members) => delete_request(address, members),
        None => Err(Error::conflict(format!("at size {size}, {address} would delete a VM of its own choosing"))),
    }
}

/// Whether a request to delete these members is sure to reach them. A regional group takes only URLs, and a member has
/// none until it has a zone.
pub fn can_address(group: &Address, members: &[&Member]) -> bool {
    !group.location.is_region || members.iter().all(|member| member.instance.is_some())
}

pub fn delete_request(group: &Address, members: &[&Member]) -> Result<Request> {
    let instances: Vec<String> = match members.iter().map(|member| member.instance.clone()).collect() {
        Some(links) => links,
        // A request may not mix names and URLs.
        None if can_address(group, members) => members.iter().map(|member| member.name.clone()).collect(),
        // Compute Engine skips the URLs that are no member's.
        None => {
            let mig = Mig::read(group)?;
            let in_zone = |zone| members.iter().map(move |member| format!("zones/{zone}/instances/{}", member.name));
            mig.zones().into_iter().flat_map(in_zone).collect()
        }
    };
    let body = json!({"instances": instances, "skipInstancesOnValidationError": true});
    Ok(group.request("POST", "deleteInstances").json(&body))
}
