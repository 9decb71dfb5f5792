//! Maintenance windows and freezes, which decide when a node may start. All times are local to the configured time
//! zone.

use std::iter::successors;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use noderoll_sdk::Wait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::time::{Day, TimeOfDay, WholeDate, Zone};

/// How many days ahead to search for an opening. A weekly window recurs within this time, even if daylight saving skips
/// it once.
const DAYS_SEARCHED: usize = 15;
const WHOLE_SEARCH: Duration = Duration::from_secs(DAYS_SEARCHED as u64 * 24 * 3600);

/// A time of the week in which nodes may start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens. By default, all.
    days: Option<Vec<Day>>,
    /// When it opens, such as `22:00`. By default, at the start of the day.
    #[schemars(with = "Option<String>")]
    from: Option<TimeOfDay>,
    /// When it closes, on the next day if that is before `from`. By default, at the end of the day.
    #[schemars(with = "Option<String>")]
    to: Option<TimeOfDay>,
}

impl Window {
    pub fn validate(&self) -> Result<(), &'static str> {
        if self.days.as_ref().is_some_and(Vec::is_empty) {
            return Err("with no `days` this window never opens: name some, or leave `days` out");
        }
        if self.opens() == self.closes() && self.opens() != Time::midnight() {
            return Err("`from` and `to` are the same: for whole days, leave both out");
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let days = self.days.as_ref().map(|days| Vec::from_iter(days.iter().map(|day| format!("{day:?}"))).join(", "));
        let days = days.map_or("each day".to_owned(), |days| format!("on {days}"));
        match self.opens() == self.closes() {
            true => days,
            false => format!("{days} from {} to {}", self.opens().strftime("%R"), self.closes().strftime("%R")),
        }
    }

    fn opens(&self) -> Time {
        self.from.map_or(Time::midnight(), |time| time.0)
    }

    fn closes(&self) -> Time {
        self.to.map_or(Time::midnight(), |time| time.0)
    }

    fn contains(&self, local: DateTime) -> bool {
        let opens_on = |weekday| self.days.as_ref().is_none_or(|days| days.iter().any(|day| day.is(weekday)));
        let has_opened_today = opens_on(local.weekday()) && local.time() >= self.opens();
        let is_before_closing = local.time() < self.closes();
        if self.opens() < self.closes() {
            has_opened_today && is_before_closing
        } else {
            has_opened_today || (opens_on(local.weekday().previous()) && is_before_closing)
        }
    }
}

/// Whole days on which no node starts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Freeze {
    /// The first day, such as `2027-12-24`.
    #[schemars(with = "String")]
    from: WholeDate,
    /// The last day. By default, the first.
    #[schemars(with = "Option<String>")]
    to: Option<WholeDate>,
    /// Shown to the operator.
    reason: Option<String>,
}

impl Freeze {
    pub fn validate(&self) -> Result<(), &'static str> {
        if self.last_day() < self.from.0 { Err("this freeze ends before it begins") } else { Ok(()) }
    }

    fn dates(&self) -> String {
        self.to.map_or(self.from.0.to_string(), |to| format!("{} to {}", self.from.0, to.0))
    }

    fn last_day(&self) -> Date {
        self.to.unwrap_or(self.from).0
    }

    fn contains(&self, date: Date) -> bool {
        (self.from.0..=self.last_day()).contains(&date)
    }

    fn describe(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("frozen through {}{reason}", self.last_day())
    }
}

pub struct Calendar<'a> {
    pub zone: &'a Zone,
    pub windows: &'a [Window],
    pub freezes: &'a [Freeze],
}

impl Calendar<'_> {
    pub fn wait(&self, now: Timestamp) -> Option<Wait> {
        if self.is_open(now) {
            return None;
        }
        let today = self.local(now).date();
        let cause = self.freeze_on(today).map_or_else(|| "outside the maintenance windows".into(), Freeze::describe);
        let Some(opening) = self.next_opening(now) else { return Some(Wait::new(WHOLE_SEARCH, cause)) };
        let local = self.local(opening);
        let (date, hour, minute) = (local.date(), local.hour(), local.minute());
        let reason = format!("{cause}; nodes may start on {date} at {hour:02}:{minute:02} {}", self.zone.name);
        Some(Wait::new(opening.duration_since(now).unsigned_abs(), reason))
    }

    pub fn summary(&self) -> Option<String> {
        let windows = Vec::from_iter(self.windows.iter().map(Window::describe)).join(", and ");
        let freezes = Vec::from_iter(self.freezes.iter().map(Freeze::dates)).join(", ");
        let parts = [("only", windows), ("never on", freezes)].into_iter().filter(|(_, list)| !list.is_empty());
        let parts = Vec::from_iter(parts.map(|(lead, list)| format!("{lead} {list}")));
        (!parts.is_empty()).then(|| format!("nodes start {} ({})", parts.join(", but "), self.zone.name))
    }

    fn local(&self, time: Timestamp) -> DateTime {
        self.zone.rules.to_datetime(time)
    }

    fn freeze_on(&self, date: Date) -> Option<&Freeze> {
        self.freezes.iter().find(|freeze| freeze.contains(date))
    }

    fn is_open(&self, time: Timestamp) -> bool {
        let local = self.local(time);
        let is_in_window = self.windows.is_empty() || self.windows.iter().any(|window| window.contains(local));
        is_in_window && self.freeze_on(local.date()).is_none()
    }

    fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let today = self.local(now).date();
        let freeze_ends = self.freezes.iter().map(Freeze::last_day).filter(|day| *day > today);
        let changes = freeze_ends.chain([today]).flat_map(|first| self.opening_candidates(first));
        changes.filter(|time| *time > now && self.is_open(*time)).min()
    }

    /// Returns every instant in the days from `first` at which a window could open or a freeze could end.
    fn opening_candidates(&self, first: Date) -> impl Iterator<Item = Timestamp> {
        let zone = &self.zone.rules;
        let days = successors(Some(first), |day| day.tomorrow().ok()).take(DAYS_SEARCHED);
        let starts = days.flat_map(|day| {
            self.windows.iter().map(Window::opens).chain([Time::midnight()]).map(move |time| day.to_datetime(time))
        });
        // Daylight saving repeats some local times, so include both instants. It skips others and may land inside a
        // window, so include the transitions too.
        let instants = starts.map(|start| zone.to_ambiguous_timestamp(start)).flat_map(|it| [it.earlier(), it.later()]);
        let day_before = first.yesterday().and_then(|day_before| zone.to_timestamp(day_before.into()));
        let transitions = day_before
            .into_iter()
            .flat_map(|day_before| zone.following(day_before).take(2))
            .map(|transition| transition.timestamp());
        instants.flatten().chain(transitions)
    }
}
