//! What the checker remembers about each group and each Node.

use crate::{
    model::Timestamp,
    sim::{CloudGroup, cloud::Settings},
};

pub struct GroupBook {
    /// The size and the settings as its owners, noderoll aside, have left them.
    pub size: i64,
    pub settings: Settings,
    pub smallest: i64,
    pub largest: i64,
    /// When someone last changed its size or took an instance, or changed its settings.
    pub meddled_at: Timestamp,
    pub reconfigured_at: Timestamp,
    /// How much too large, or too small, it may be left because of changes that could not be told apart.
    pub excess: i64,
    pub shortfall: i64,
    pub recent_growth: i64,
    pub has_new_template: bool,
    /// The cloud had replaced all its machines before its pool first started, so no rollout has it to undo.
    pub was_ahead: Option<bool>,
    pub left_out: i64,
}

#[derive(Default)]
pub struct NodeBook {
    pub machine: Option<usize>,
    /// The last moment at which it was fit to count, and the last at which it was not.
    pub fit_at: Option<Timestamp>,
    pub unfit_at: Timestamp,
    /// The last moment at which it lacked nothing but a verdict.
    pub settled_at: Option<Timestamp>,
    pub has_passed: bool,
    pub is_doubted: bool,
    /// Its machine has been updated since it last passed.
    pub is_unproven: bool,
    pub is_prepared: bool,
    /// noderoll has cordoned it, and not taken that back.
    pub is_retiring: bool,
    pub is_operators_cordon: bool,
    pub uncordoned_at: Timestamp,
}

impl GroupBook {
    pub fn new(group: &CloudGroup) -> Self {
        let (size, never) = (i64::from(group.size), Timestamp::UNIX_EPOCH);
        let (excess, shortfall, recent_growth, has_new_template, was_ahead, left_out) = Default::default();
        let (settings, smallest, largest, meddled_at, reconfigured_at) = (group.settings, size, size, never, never);
        Self {
            size,
            settings,
            smallest,
            largest,
            meddled_at,
            reconfigured_at,
            excess,
            shortfall,
            recent_growth,
            has_new_template,
            was_ahead,
            left_out,
        }
    }
}
