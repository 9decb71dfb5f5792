use std::time::Duration;

use jiff::Timestamp;

use super::*;

fn window(zone: &str, window: Value) -> FakeHost<Rules> {
    rules(json!({"timeZone": zone, "windows": [window]}))
}

fn wait_at(host: &FakeHost<Rules>, now: &str) -> Option<Wait> {
    admission_wait(host, json!({"now": now}))
}

/// Asserts that nodes may start from `from` until `to`, and not just before or after.
#[track_caller]
fn assert_open(host: &FakeHost<Rules>, from: &str, to: &str) {
    let second = Duration::from_secs(1);
    let [from, to] = [from, to].map(|time| time.parse::<Timestamp>().unwrap());
    let at = |time: Timestamp| wait_at(host, &time.to_string()).map(|wait| wait.retry_after);
    assert_eq!(at(from - second), Some(second), "just before it opens");
    assert_eq!(at(from), None, "as it opens");
    assert_eq!(at(to - second), None, "just before it closes");
    assert!(at(to).is_some(), "as it closes");
}

#[test]
fn weekdays_are_those_of_the_configured_time_zone() {
    let host = window("Pacific/Auckland", json!({"days": ["sat", "sun", "mon", "tue", "wed", "thu"]}));
    assert_open(&host, "2027-01-02T00:00+13:00", "2027-01-08T00:00+13:00");
}

#[test]
fn a_window_that_crosses_midnight_belongs_to_the_day_on_which_it_opens() {
    let host = window("UTC", json!({"days": ["sun"], "from": "22:00", "to": "4:00"}));
    assert_open(&host, "2027-01-03T22:00Z", "2027-01-04T04:00Z");
    assert!(wait_at(&host, "2027-01-03T02:00Z").is_some());
    assert!(wait_at(&host, "2027-01-04T23:00Z").is_some());
}

#[test]
fn a_window_may_run_to_the_end_of_the_day() {
    for times in [json!({"from": "20:00", "to": "24:00"}), json!({"from": "20:00"})] {
        assert_open(&window("UTC", times), "2027-01-04T20:00Z", "2027-01-05T00:00Z");
    }
}

#[test]
fn any_one_window_is_enough() {
    let windows = json!([{"from": "01:00", "to": "02:00"}, {"from": "13:00", "to": "14:00"}]);
    let host = rules(json!({"timeZone": "UTC", "windows": windows}));
    assert_open(&host, "2027-01-04T01:00Z", "2027-01-04T02:00Z");
    assert_open(&host, "2027-01-04T13:00Z", "2027-01-04T14:00Z");
}

#[test]
fn a_night_is_shorter_in_spring_and_longer_in_autumn() {
    let host = window("Europe/Berlin", json!({"from": "22:00", "to": "06:00"}));
    assert_open(&host, "2027-03-27T22:00+01:00", "2027-03-28T06:00+02:00");
    assert_open(&host, "2027-10-30T22:00+02:00", "2027-10-31T06:00+01:00");
}

#[test]
fn a_window_whose_start_is_skipped_opens_as_the_clocks_jump() {
    let host = window("America/New_York", json!({"from": "02:30", "to": "04:00"}));
    assert_open(&host, "2027-03-14T03:00-04:00", "2027-03-14T04:00-04:00");
}

#[test]
fn a_window_that_is_skipped_whole_next_opens_a_week_later() {
    let host = window("America/New_York", json!({"days": ["sun"], "from": "02:00", "to": "03:00"}));
    let reason = wait_at(&host, "2027-03-07T03:00-05:00").unwrap().reason;
    assert_eq!(reason, "outside the maintenance windows; nodes may start on 2027-03-21 at 02:00 America/New_York");
}

#[test]
fn a_window_in_the_repeated_hour_opens_twice() {
    let host = window("America/New_York", json!({"from": "01:15", "to": "01:45"}));
    assert_open(&host, "2027-11-07T01:15-04:00", "2027-11-07T01:45-04:00");
    assert_open(&host, "2027-11-07T01:15-05:00", "2027-11-07T01:45-05:00");
}

#[test]
fn a_freeze_covers_its_first_and_last_day_in_the_named_zone() {
    let freezes = json!([{"from": "2027-12-20"}, {"from": "2027-12-24", "to": "2027-12-26"}, {"from": "2027-12-28"}]);
    let host = rules(json!({"timeZone": "Asia/Tokyo", "freezes": freezes}));
    assert_open(&host, "2027-12-21T00:00+09:00", "2027-12-24T00:00+09:00");
    assert_open(&host, "2027-12-27T00:00+09:00", "2027-12-28T00:00+09:00");
}

#[test]
fn a_freeze_ends_even_where_the_next_day_has_no_midnight() {
    let freezes = json!([{"from": "2024-09-07"}, {"from": "2024-09-09"}]);
    let host = rules(json!({"timeZone": "America/Santiago", "freezes": freezes}));
    assert_open(&host, "2024-09-08T01:00-03:00", "2024-09-09T00:00-03:00");
}

#[test]
fn a_freeze_overrides_the_windows_and_names_the_first_opening_after_all_freezes() {
    let host = rules(json!({
        "timeZone": "europe/berlin",
        "windows": [{"days": ["mon"], "from": "09:00", "to": "16:00"}],
        "freezes": [
            {"from": "2027-11-01", "to": "2027-12-31", "reason": "peak season"},
            {"from": "2028-01-03", "to": "2028-02-01"},
        ],
    }));
    let wait = wait_at(&host, "2027-11-01T10:00+01:00").unwrap();
    let reason = "frozen through 2027-12-31 (peak season); nodes may start on 2028-02-07 at 09:00 Europe/Berlin";
    assert_eq!(wait, Wait::seconds(98 * 24 * 3600 - 3600, reason));
}

#[test]
fn a_freeze_to_the_end_of_time_names_no_opening() {
    let host = rules(json!({"timeZone": "Europe/Berlin", "freezes": [{"from": "2027-01-01", "to": "9999-12-31"}]}));
    assert_eq!(wait_at(&host, "2027-01-04T09:00Z").unwrap().reason, "frozen through 9999-12-31");
}

#[test]
fn a_time_zone_must_be_named_and_known() {
    assert_refused(json!({"windows": [{}]}), "timeZone", "need a `timeZone`");
    assert_refused(json!({"freezes": [{"from": "2027-12-24"}]}), "timeZone", "need a `timeZone`");
    assert_refused(json!({"timeZone": "+01:00"}), "timeZone", "not an IANA time zone");
}

#[test]
fn malformed_windows_and_freezes_are_refused() {
    for (list, entry, field, advice) in [
        ("windows", json!({"days": []}), "", "never opens"),
        ("windows", json!({"days": ["friday"]}), ".days[0]", "did you mean `fri`"),
        ("windows", json!({"from": "09:00", "to": "09:00"}), "", "are the same"),
        ("windows", json!({"from": "25:00"}), ".from", "not a time of day"),
        ("windows", json!({"to": 9}), ".to", "not a time of day"),
        ("freezes", json!({"from": "2027-02-30"}), ".from", "not a date"),
        ("freezes", json!({"from": "2027-12-24T18:00"}), ".from", "not a date"),
        ("freezes", json!({"from": "2027-12-24", "to": "2027-01-02"}), "", "ends before it begins"),
    ] {
        assert_refused(json!({"timeZone": "UTC", list: [entry]}), &format!("{list}[0]{field}"), advice);
    }
}
