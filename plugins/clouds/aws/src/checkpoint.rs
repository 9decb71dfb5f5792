//! Reading a group as it was after a given moment, although AWS's reads lag behind its writes.
//!
//! A value that has not been used before is written to a tag of the group. A description with that value is newer than
//! the write, and so it also shows every change that was made before.

use noderoll_sdk::prelude::*;

use crate::api::Api;
use crate::asg::Asg;

pub const TAG: &str = "noderoll.dev/checkpoint";
/// How far reads may lag behind writes. Where there is no checkpoint, this much time has to pass.
pub const MAX_READ_LAG_SECONDS: u64 = 120;

/// Returns a description of the group that has the checkpoint `value`, or `None` if AWS does not show it yet. Unless
/// `latest` has the value, it is written, even if it has been before, since someone may have removed the tag.
pub fn read(api: Api<'_>, name: &str, value: &str, latest: Option<Asg>) -> Result<Option<Asg>> {
    let has_value = |group: &Asg| group.tag(TAG) == Some(value);
    if latest.as_ref().is_some_and(has_value) {
        return Ok(latest);
    }
    api.set_tags(name, [(TAG.to_owned(), value.to_owned())])?;
    Ok(api.group(name)?.filter(has_value))
}

pub fn wait(name: &str) -> Wait {
    Wait::seconds(2, format!("AWS does not show the latest changes to {name} yet"))
}
