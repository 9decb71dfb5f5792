use noderoll_sdk::provider::{Ability, Bounds, Instance, NodeRef, State};

use super::*;

fn fleet(count: usize) -> Account {
    let mut account = Account::default();
    for n in 0..count {
        account.add_group(&format!("g{n:03}"), 1, Source::Configuration("lc")).tags = vec![("pool", "web")];
    }
    account
}

fn by_tags(account: Account) -> Rig {
    Rig::with_host(FakeHost::new(Role::Provider, json!({"region": "eu-west-1", "tags": {"pool": "web"}})), account)
}

fn by_names(names: &[impl AsRef<str>], account: Account) -> Rig {
    let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    Rig::with_host(FakeHost::new(Role::Provider, json!({"region": "eu-west-1", "groups": names})), account)
}

#[test]
fn a_group_is_described_with_its_size_bounds_and_nodes() {
    let rig = Rig::new(1);
    rig.workers().suspend_automation();
    let instance = Instance {
        id: "i-1".into(),
        node: NodeRef::ProviderId("aws:///eu-west-1a/i-1".into()),
        zone: Some("eu-west-1a".into()),
        state: State::Running,
        ..Instance::default()
    };
    let group = Group {
        id: WORKERS.into(),
        size: 1,
        bounds: Bounds::new(0, 10),
        template: "web version 1".into(),
        can: vec![Ability::Resize, Ability::Holds, Ability::Bounds, Ability::Launch],
        findings: vec![Finding::needs_protection(
            "the instances of workers will be protected from scale-in before its size is set",
        )],
        instances: vec![instance],
        ..Group::default()
    };
    assert_eq!(rig.list().unwrap(), [group]);
}

#[test]
fn lifecycle_states_decide_what_may_be_retired() {
    let cases = [
        ("Pending:Wait", Some((State::Starting, false))),
        ("Terminating:Wait", Some((State::Leaving, false))),
        ("Detaching", Some((State::Leaving, false))),
        ("Standby", Some((State::Stopped, true))),
        ("Quarantined", Some((State::Failed, false))),
        ("ReplacingRootVolume", Some((State::Updating, true))),
        ("SomethingNew", Some((State::Updating, true))),
        ("Warmed:Running", None),
    ];
    for (lifecycle, expected) in cases {
        let rig = Rig::new(1);
        rig.workers().suspend("Launch");
        rig.workers().members[0].state = lifecycle;
        assert_eq!(rig.listed().instances.first().map(|it| (it.state, it.blocked.is_some())), expected, "{lifecycle}");
    }
}

#[test]
fn tags_must_all_match_and_excluded_groups_are_left_out() {
    let mut account = fleet(5);
    account.groups[0].tags.push(("k8s.io/cluster & co", "owned"));
    account.groups[1].tags.push(("k8s.io/cluster & co", "shared"));
    account.groups[2].tags.push(("k8s.io/cluster & co", "owned"));
    account.groups[3].tags = vec![("pool", "db"), ("k8s.io/cluster & co", "owned")];
    let config =
        json!({"region": "eu-west-1", "tags": {"pool": "web", "k8s.io/cluster & co": "*"}, "exclude": ["g002"]});
    assert_eq!(Rig::with_host(FakeHost::new(Role::Provider, config), account).ids(), ["g000", "g001"]);
}

#[test]
fn tags_that_match_nothing_are_an_error_and_not_an_empty_pool() {
    assert_fails(by_tags(fleet(0)).list(), ErrorKind::NotFound, "no Auto Scaling group in eu-west-1");
}

#[test]
fn one_missing_name_fails_the_listing_and_the_error_points_at_its_field() {
    let error = by_names(&["g000", "typo"], fleet(1)).list().unwrap_err();
    assert_eq!((error.kind, error.field.as_deref()), (ErrorKind::NotFound, Some("groups[1]")));
}

#[test]
fn a_name_with_special_characters_survives_the_form_and_the_xml() {
    let (mut account, name) = (Account::default(), "a&b=c+d <é>");
    account.add_group(name, 1, Source::Configuration("lc"));
    assert_eq!(by_names(&[name], account).ids(), [name]);
}

#[test]
fn more_names_than_one_request_takes_are_all_listed_once() {
    let names: Vec<_> = (0..120).chain([0]).map(|n| format!("g{n:03}")).collect();
    assert_eq!(by_names(&names, fleet(130)).ids(), names[..120]);
}

#[test]
fn short_and_empty_pages_are_followed_to_the_end() {
    let rig = by_tags(fleet(120));
    rig.cloud().page_size = 7;
    rig.cloud().empty_first_page = true;
    assert_eq!(rig.ids().len(), 120);
}

#[test]
fn a_later_page_that_fails_fails_the_whole_listing() {
    let rig = by_tags(fleet(120));
    rig.cloud().inject_fault("DescribeAutoScalingGroups", 1, InjectedFault::THROTTLED);
    assert_fails(rig.list(), ErrorKind::Throttled, "Rate exceeded");
}

#[test]
fn many_groups_with_templates_of_their_own_cost_few_requests() {
    let mut account = Account::default();
    account.parameters.insert("/image".into(), "ami-1".into());
    for n in 0..120 {
        let name = format!("g{n:03}");
        account.add_version(&name, "resolve:ssm:/image");
        account.add_version(&name, "resolve:ssm:/image");
        let source = Source::template(&name, ["$Latest", "$Default", "2"][n % 3]);
        account.add_group(&name, 2, source).tags = vec![("pool", "web")];
    }
    let rig = by_tags(account);
    let groups = rig.list().unwrap();
    let templates: Vec<_> = groups[117..].iter().map(|group| group.template.as_str()).collect();
    assert_eq!(templates, ["g117 version 2 (ami-1)", "g118 version 1 (ami-1)", "g119 version 2 (ami-1)"]);
    assert!(groups.iter().flat_map(|group| &group.instances).all(|instance| instance.outdated.is_none()));
    assert!(rig.count("DescribeAutoScalingGroups") + rig.count("DescribeLaunchTemplateVersions") <= 6);
}

#[test]
fn a_group_being_deleted_is_a_blocker_even_with_its_template_gone() {
    let rig = Rig::new(1);
    rig.workers().more_xml = "<Status>Delete in progress</Status>";
    rig.account().templates.clear();
    let group = rig.listed();
    assert_eq!((group.findings[0].code.as_str(), group.findings[0].blocking), ("being-deleted", true));
    assert_eq!(group.can, []);
}
