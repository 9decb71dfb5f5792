use noderoll_sdk::provider::Bounds;

use super::*;

fn set(rig: &Rig, bounds: Bounds) -> Result<()> {
    rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.set_bounds(pool, WORKERS, bounds, op))
}

#[test]
fn bounds_that_cover_the_size_are_set_and_no_maximum_keeps_the_old_one() {
    let rig = Rig::new(3);
    set(&rig, Bounds::new(3, 3)).unwrap();
    assert_eq!(rig.listed().bounds, Bounds::new(3, 3));
    set(&rig, Bounds { min: 1, max: None }).unwrap();
    assert_eq!(rig.listed().bounds, Bounds::new(1, 3));
}

#[test]
fn bounds_that_would_move_the_size_are_refused() {
    let rig = Rig::new(3);
    for bounds in [Bounds::new(0, 2), Bounds::new(4, 9)] {
        assert_fails(set(&rig, bounds), ErrorKind::Conflict, "size of 3");
    }
    assert!(rig.writes().is_empty());
}

#[test]
fn a_bound_is_written_even_if_a_stale_read_shows_it_unchanged() {
    let rig = Rig::new(3);
    rig.cloud().lag = 5;
    rig.cloud().advance_time(5);
    rig.workers().max = 3;
    set(&rig, Bounds::new(0, 10)).unwrap();
    assert_eq!(rig.workers().max, 10);
}
