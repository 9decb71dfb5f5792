use super::*;

fn remove(id: &'static str, shrink: bool) -> impl Write {
    move |aws: &Aws, pool: &Pool, op: &Operation| aws.remove_instance(pool, WORKERS, id, shrink, op)
}

#[test]
fn only_the_named_instance_is_terminated_and_the_size_drops_only_if_asked() {
    for (shrink, size) in [(true, 2), (false, 3)] {
        let rig = Rig::new(3);
        rig.run(remove("i-2", shrink)).unwrap();
        let states: Vec<_> = rig.workers().members.iter().map(|member| member.state).collect();
        assert_eq!(states, ["InService", "Terminating", "InService"]);
        assert_eq!(rig.workers().desired, size);
    }
}

#[test]
fn a_retry_after_a_lost_reply_does_not_shrink_twice() {
    let rig = Rig::new(3);
    rig.cloud().inject_fault("Terminate", 0, InjectedFault::ReplyLost);
    assert_fails(rig.run(remove("i-2", true)), ErrorKind::NotFound, "i-2 has left workers, or is leaving");
    assert_eq!(rig.workers().desired, 2);
}

#[test]
fn an_instance_of_another_group_is_not_touched() {
    let rig = Rig::new(1);
    rig.account().add_group("database", 1, Source::Configuration("lc"));
    assert_fails(rig.run(remove("i-2", true)), ErrorKind::NotFound, "i-2");
    assert_eq!(rig.account().groups[1].members[0].state, "InService");
}

#[test]
fn after_a_stale_read_the_aws_error_decides_the_error_kind() {
    let rig = Rig::new(2);
    rig.cloud().lag = 10;
    rig.cloud().advance_time(1);
    rig.workers().members.remove(0);
    rig.workers().desired = 1;
    rig.workers().min = 1;
    assert_fails(rig.run(remove("i-1", true)), ErrorKind::NotFound, "No managed instance found");
    assert_fails(rig.run(remove("i-2", true)), ErrorKind::Conflict, "desiredSize equals minSize");
}

#[test]
fn a_forbidden_or_unsafe_removal_is_refused_without_a_write() {
    let refuses = |change: fn(&mut Asg), words| {
        let rig = Rig::new(2);
        change(&mut rig.workers());
        assert_fails(rig.run(remove("i-1", true)), ErrorKind::Conflict, words);
        assert!(rig.writes().is_empty());
    };
    refuses(|group| group.min = 2, "minimum size of 2");
    refuses(|group| group.members[0].state = "Standby", "Standby");
    refuses(|group| group.members[0].protected = true, "protected");
    refuses(|group| group.more_xml = "<DesiredCapacityType>vcpu</DesiredCapacityType>", "measured in vcpu");
}

#[test]
fn protection_that_every_instance_has_does_not_stop_a_removal() {
    let rig = Rig::new(0);
    rig.workers().protects_new = true;
    rig.account().grow(0);
    rig.run(remove("i-1", true)).unwrap();
    assert_eq!(rig.workers().members[0].state, "Terminating");
}
