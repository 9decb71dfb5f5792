//! Whether an unfinished pool is resumed with the plugins that it was begun with.

use itertools::{EitherOrBoth, Itertools};

use super::Surveyor;
use crate::model::{Concern, short_digest};

impl Surveyor<'_, '_> {
    pub(super) fn compare_plugins(&mut self) {
        if !self.pass.is_begun {
            return;
        }
        let (before, now) = (self.pass.record.digests.clone(), self.pass.digests());
        for pair in before.iter().merge_join_by(&now, |old, new| old.0.cmp(new.0)) {
            let change = match pair {
                EitherOrBoth::Both((_, old), (_, new)) if old == new => continue,
                EitherOrBoth::Both((name, old), (_, new)) => {
                    format!("plugin `{name}` was {} and is now {}", short_digest(old), short_digest(new))
                }
                EitherOrBoth::Left((name, _)) => format!("plugin `{name}` is no longer used"),
                EitherOrBoth::Right((name, _)) => format!("plugin `{name}` is new"),
            };
            let concern = Concern::warning("plugin-changed", format!("since its last run, {change}"));
            self.report(concern.remedy("if that is not meant, put the plugin back before you go on"));
        }
    }
}
