//! Scale-in protection of instances, and the tags of groups.

use super::autoscaling::invalid;
use super::lifecycle::leak;
use super::wire::{ApiError, Form};
use super::{Account, Asg};

/// Changes the protection of all the instances, or of none.
pub fn set_instance_protection(group: &mut Asg, form: &Form) -> Result<(), ApiError> {
    let ids = form.list("InstanceIds.member");
    if !(1..=50).contains(&ids.len()) {
        return Err(ApiError::new("LimitExceeded", "Specify 1 to 50 instances"));
    }
    for id in &ids {
        match group.members.iter().find(|member| member.id == *id).map(|member| member.state) {
            Some("InService" | "EnteringStandby" | "Standby") => {}
            Some(_) => {
                return Err(invalid(format!("The instance {id} is not in InService or EnteringStandby or Standby.")));
            }
            None => {
                return Err(invalid(format!("The instance {id} is not part of Auto Scaling group {}.", group.name)));
            }
        }
    }
    let protected = form.get("ProtectedFromScaleIn").parse().unwrap();
    group.members.iter_mut().filter(|it| ids.contains(&it.id.as_str())).for_each(|it| it.protected = protected);
    Ok(())
}

/// Performs `CreateOrUpdateTags` or `DeleteTags`.
pub fn change_tags(account: &mut Account, form: &Form) -> Result<(), ApiError> {
    let changes = form.structures("Tags");
    let name = &changes[0]["ResourceId"];
    let group = account.groups.iter_mut().find(|group| group.name == *name);
    let group = group.ok_or_else(|| invalid(format!("AutoScalingGroup name not found - {name}")))?;
    let mut tags = group.tags.clone();
    for change in &changes {
        assert_eq!((change["ResourceType"].as_str(), &change["ResourceId"]), ("auto-scaling-group", name));
        tags.retain(|(key, _)| *key != change["Key"]);
        if form.get("Action") == "CreateOrUpdateTags" {
            assert!(change["Key"].len() <= 128 && change["Value"].len() <= 256);
            tags.push((leak(&change["Key"]), leak(&change["Value"])));
            group.propagated.extend((change["PropagateAtLaunch"] == "true").then(|| leak(&change["Key"])));
        }
    }
    if tags.len() > 50 {
        return Err(ApiError::new("LimitExceeded", "A group can have up to 50 tags"));
    }
    group.tags = tags;
    Ok(())
}
