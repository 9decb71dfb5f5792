use super::fake::{Override, Spec};
use super::*;

/// Why each instance is outdated, or `-`.
fn outdated_reasons(rig: &Rig) -> Vec<String> {
    rig.listed().instances.into_iter().map(|instance| instance.outdated.unwrap_or("-".into())).collect()
}

fn mixed(version: &'static str, overrides: impl Into<Vec<Override>>) -> Source {
    Source::Mixed(Spec("web".into(), version), overrides.into())
}

/// One instance running ami-1, from a template whose SSM parameter now points to ami-2.
fn with_ssm_image(version: &'static str) -> Rig {
    let mut account = Account::default();
    account.parameters.insert("/image".into(), "ami-1".into());
    account.add_version("web", "resolve:ssm:/image");
    account.add_group(WORKERS, 1, Source::template("web", version));
    account.parameters.insert("/image".into(), "ami-2".into());
    Rig::of(account)
}

#[test]
fn a_numeric_version_is_compared_directly() {
    let rig = Rig::new(1);
    rig.account().add_version("web", "ami-2");
    assert_eq!(outdated_reasons(&rig), ["-"]);
    rig.workers().source = Source::template("web", "2");
    rig.account().grow(0);
    assert_eq!(outdated_reasons(&rig), ["version 1, not 2", "-"]);
}

#[test]
fn going_back_to_an_earlier_version_outdates_instances_of_the_later_one() {
    let rig = Rig::launching(0, Source::template("web", "$Latest"));
    rig.account().add_version("web", "ami-2");
    rig.account().grow(0);
    rig.workers().source = Source::template("web", "1");
    assert_eq!(outdated_reasons(&rig), ["version 2, not 1"]);
}

#[test]
fn latest_default_and_no_version_are_resolved() {
    for (version, number) in [("$Latest", 3), ("$Default", 2), ("", 2)] {
        let rig = Rig::launching(1, Source::template("web", version));
        rig.account().add_version("web", "ami-2");
        rig.account().add_version("web", "ami-3");
        rig.account().templates[0].default = 2;
        rig.account().grow(0);
        assert_eq!(outdated_reasons(&rig), [&format!("version 1, not {number}"), "-"]);
        assert_eq!(rig.listed().template, format!("web version {number}"));
    }
}

#[test]
fn another_template_outdates_an_instance_of_the_same_version() {
    let rig = Rig::new(1);
    rig.account().add_version("next", "ami-1");
    rig.workers().source = Source::template("next", "1");
    assert_eq!(outdated_reasons(&rig), ["web version 1, not next version 1"]);
}

#[test]
fn a_template_recreated_under_its_old_name_is_distinguished_by_id() {
    let rig = Rig::new(1);
    rig.account().templates[0].id = "lt-9".into();
    assert_eq!(outdated_reasons(&rig), ["template lt-1, not lt-9"]);
}

#[test]
fn a_template_that_is_gone_fails_the_listing_with_a_remedy() {
    let rig = Rig::new(1);
    rig.workers().source = Source::template("web", "7");
    assert_fails(rig.list(), ErrorKind::NotFound, "web version 7, which is gone: give the group another");
}

#[test]
fn launch_configurations_are_compared_by_name() {
    let rig = Rig::launching(2, Source::Configuration("old"));
    rig.workers().members[1].configuration = None;
    rig.workers().source = Source::Configuration("new");
    rig.account().grow(0);
    let gone = "a template or launch configuration that is gone, not launch configuration new";
    assert_eq!(outdated_reasons(&rig), ["launch configuration old, not launch configuration new", gone, "-"]);
}

#[test]
fn moving_from_a_launch_configuration_to_a_template_outdates() {
    let rig = Rig::launching(1, Source::Configuration("old"));
    rig.workers().source = Source::template("web", "1");
    assert_eq!(outdated_reasons(&rig), ["launch configuration old, not web version 1"]);
}

#[test]
fn each_instance_of_a_mixed_policy_is_compared_with_the_template_for_its_type() {
    let arm = Override { template: Some(Spec("arm".into(), "$Latest")), ..Override::of("m7g.large") };
    let rig = Rig::launching(1, mixed("$Latest", [Override::of("m5.large")]));
    rig.account().add_version("arm", "ami-a");
    rig.workers().source = mixed("$Latest", [arm, Override::of("m5.large")]);
    rig.account().grow(0);
    assert_eq!(outdated_reasons(&rig), ["-", "-"]);
    rig.account().add_version("arm", "ami-b");
    assert_eq!(outdated_reasons(&rig), ["-", "version 1, not 2"]);
    assert_eq!(rig.listed().template, "arm version 2, web version 1");
}

#[test]
fn a_type_dropped_from_the_overrides_or_from_the_requirements_is_outdated() {
    let rig = Rig::launching(1, mixed("1", [Override::of("m4.large")]));
    rig.workers().source = mixed("1", [Override::of("m5.large")]);
    assert_eq!(outdated_reasons(&rig), ["instance type m4.large, which the group no longer uses"]);
    rig.workers().source = mixed("1", [Override::default()]);
    rig.account().matching_types = vec!["m4.large", "m5.large"];
    assert_eq!(outdated_reasons(&rig), ["-"]);
    rig.account().matching_types = vec!["m5.large"];
    assert_eq!(outdated_reasons(&rig), ["instance type m4.large, which the group no longer uses"]);
}

#[test]
fn the_image_of_an_override_counts() {
    let with_image = |image| mixed("1", [Override { image: Some(image), ..Override::of("m5.large") }]);
    let rig = Rig::launching(1, with_image("ami-x"));
    rig.workers().source = with_image("ami-y");
    rig.account().grow(0);
    assert_eq!(outdated_reasons(&rig), ["image ami-x, not ami-y", "-"]);
}

#[test]
fn a_changed_ssm_image_outdates_instances_and_shows_in_the_template() {
    for version in ["1", "$Latest"] {
        let rig = with_ssm_image(version);
        rig.account().grow(0);
        assert_eq!(outdated_reasons(&rig), ["image ami-1, not ami-2", "-"]);
        assert_eq!(rig.listed().template, "web version 1 (ami-2)");
    }
}

#[test]
fn an_instance_of_an_old_version_does_not_hide_anothers_old_image() {
    let rig = with_ssm_image("1");
    rig.account().add_version("web", "resolve:ssm:/image");
    rig.workers().source = Source::template("web", "2");
    rig.account().grow(0);
    rig.account().parameters.insert("/image".into(), "ami-3".into());
    assert_eq!(outdated_reasons(&rig), ["version 1, not 2", "image ami-2, not ami-3"]);
}

#[test]
fn a_parameter_that_does_not_resolve_fails_the_listing() {
    let rig = with_ssm_image("1");
    rig.account().parameters.clear();
    assert_fails(rig.list(), ErrorKind::Other, "ssm:GetParameters");
}

#[test]
fn an_unknown_image_passes_only_while_the_instance_is_starting() {
    let rig = with_ssm_image("1");
    rig.workers().members[0].unknown_to_ec2 = true;
    assert_fails(rig.list(), ErrorKind::Unavailable, "EC2 does not list i-1");
    rig.workers().members[0].state = "Pending";
    assert_eq!(outdated_reasons(&rig), ["-"]);
}
