use super::*;

fn reads_of(rig: &Rig, path_end: &str) -> usize {
    let requests = rig.host.take_requests();
    requests.iter().filter(|it| it.method == "GET" && it.path().to_lowercase().ends_with(path_end)).count()
}

#[test]
fn listings_take_under_a_third_of_the_ten_a_minute_that_azure_refills() {
    for (size, pages) in [(1, 1.0), (101, 2.0)] {
        let stated = Rig::workers(&uniform(size), json!({})).group().findings.remove(0).duration.unwrap();
        assert!(pages * 60.0 / stated.as_secs_f64() < 10.0 / 3.0, "{stated:?}");
    }
}

#[test]
fn a_running_resize_lists_the_vms_only_once_in_five_polls() {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    rig.resize(1, 2, 3);
    rig.host.take_requests();
    assert_eq!(rig.resize(10, 2, 3), CallResult::Pending);
    assert_eq!(reads_of(&rig, "/virtualmachines"), 2);
}

#[test]
fn a_removal_uses_neither_the_sets_reads_nor_its_listings() {
    for path_end in ["/workers/virtualmachines", "/workers"] {
        let mut rig = Rig::workers(&uniform(2), json!({}));
        let remove = |azure: &Azure, pool: &Pool, op: &Operation| {
            azure.remove_instance(pool, "workers", "workers_1:id1", true, op)
        };
        assert_eq!(rig.calls(5, remove), CallResult::Pending);
        rig.azure.delete(&member(1));
        rig.azure.edit(SET, state("Updating"));
        rig.azure.finish_operation("Succeeded", "");
        assert_eq!(rig.calls(1, remove), CallResult::Done);
        assert_eq!(reads_of(&rig, path_end), 0);
    }
}
