//! Asking Azure what a template would write, before it is deployed. A deployment overwrites whatever it names.

use noderoll_sdk::prelude::*;
use serde_json::Value;

use crate::arm::{self, Address, Arm, Creation, NICS, Resource, VMS};
use crate::leftovers::Part;

/// Returns why the deployment must not be sent, if it would write any VM but `vm`, or a NIC that is in use.
pub fn objection(arm: Arm<'_>, deployment: &Address, body: &Value, vm: &str) -> Result<Option<Error>> {
    let report = match arm::send_creation(&deployment.child("validate").request("POST").json(body))? {
        Creation::Accepted(response) => Resource(response.json().unwrap_or_default()),
        Creation::Refused(error) if error.kind != ErrorKind::Denied => {
            let kind = if error.kind == ErrorKind::NoCapacity { error.kind } else { ErrorKind::Failed };
            return Ok(Some(Error::new(kind, error.message)));
        }
        Creation::Refused(_) | Creation::Exists => Resource(Value::Null),
    };
    let written = report.items("/properties/validatedResources");
    if written.is_empty() {
        let action = "Microsoft.Resources/deployments/validate/action";
        log::warn(format!("Azure did not say what the template for {vm} overwrites, which takes {action}"));
    }
    for id in written.iter().filter_map(|resource| resource["id"].as_str()) {
        let is_other_vm = arm.name_in(VMS, id).is_some_and(|name| !name.eq_ignore_ascii_case(vm));
        let nic = arm.name_in(NICS, id).map(|name| arm.one(NICS, name).read()).transpose()?.flatten();
        let user = nic.as_ref().map(|nic| Part::Nic.attached_to(nic)).filter(|user| !user.is_empty());
        if is_other_vm || user.is_some_and(|user| !arm.is_id_of(VMS, vm, user)) {
            let name = id.rsplit('/').next().unwrap_or(id);
            let message = format!("the template would write {name}: make its parameters give only {vm} and its NICs");
            return Ok(Some(Error::failed(message)));
        }
    }
    Ok(None)
}
