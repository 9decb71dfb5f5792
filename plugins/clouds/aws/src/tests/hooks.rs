use super::*;

fn with_hook(transition: &str, seconds: &str) -> Rig {
    let (rig, transition) = (Rig::new(2), format!("autoscaling:EC2_INSTANCE_{transition}"));
    rig.workers().hooks = vec![settings_of(&[("LifecycleTransition", &transition), ("HeartbeatTimeout", seconds)])];
    rig
}

fn held_back(rig: &Rig) -> Vec<(String, u64)> {
    rig.findings().into_iter().filter_map(|it| Some((it.instance?, it.duration?.as_secs()))).collect()
}

#[test]
fn an_instance_in_a_hook_is_reported_with_the_hooks_timeout_or_else_the_default() {
    for (transition, state) in [("LAUNCHING", "Pending:Wait"), ("TERMINATING", "Terminating:Wait")] {
        let rig = with_hook(transition, "7200");
        assert_eq!((held_back(&rig), rig.count("DescribeLifecycleHooks")), (vec![], 0));
        rig.workers().members[1].state = state;
        assert_eq!(held_back(&rig), [("i-2".to_owned(), 7200)]);
        rig.cloud().denied = vec!["DescribeLifecycleHooks"];
        assert_eq!(held_back(&rig), [("i-2".to_owned(), 3600)]);
    }
}

#[test]
fn only_a_long_hook_is_a_warning() {
    assert_eq!(with_hook("TERMINATING", "300").preflight().unwrap(), []);
    assert_eq!(summary(&with_hook("TERMINATING", "3600").preflight().unwrap()), [("slow-lifecycle-hook", false)]);
}
