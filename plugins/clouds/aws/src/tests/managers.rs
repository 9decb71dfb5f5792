use super::*;

const EKS: (&str, &str) = ("eks:nodegroup-name", "blue");
const KOPS: (&str, &str) = ("kops.k8s.io/instancegroup", "nodes");
const STACK: (&str, &str) = ("aws:cloudformation:stack-name", "eksctl-prod-nodegroup-blue");

fn update(aws: &Aws, pool: &Pool, op: &Operation) -> Result<Progress> {
    aws.update_group(pool, WORKERS, op)
}

fn blockers(rig: &Rig) -> Vec<String> {
    let findings = rig.findings().into_iter().chain(rig.preflight().unwrap());
    findings.filter(|finding| finding.blocking).map(|finding| finding.code).collect()
}

#[test]
fn a_target_is_blocked_and_never_written_where_eks_or_kops_decides_the_template() {
    for (tag, code, remedy) in [(EKS, "eks-owned", "`eks` provider"), (KOPS, "kops-owned", "kops update")] {
        let rig = Rig::with_target(1, "replace");
        rig.workers().tags = vec![tag];
        assert_eq!(blockers(&rig), [code]);
        assert_fails(rig.run(update), ErrorKind::Failed, remedy);
        assert_eq!(rig.writes(), [""; 0]);
    }
}

#[test]
fn a_target_on_a_stacks_group_is_written_with_a_warning() {
    let rig = Rig::with_target(1, "replace");
    rig.workers().tags = vec![STACK];
    assert!(blockers(&rig).is_empty() && summary(&rig.findings()).contains(&("stack-managed", false)));
    rig.run(update).unwrap();
    assert_eq!(rig.workers().source, Source::template("web", "2"));
}

#[test]
fn a_managed_group_is_not_deleted_but_a_copy_of_its_tags_is_no_obstacle() {
    for (tag, code) in [(EKS, "eks-owned"), (KOPS, "kops-owned"), (STACK, "stack-owned")] {
        for rig in [Rig::with_target(1, "swap"), Rig::for_pool(1, json!({"absent": true}))] {
            rig.workers().tags = vec![tag];
            assert_eq!(blockers(&rig), [code]);
            rig.workers().tags.push(OWNED);
            assert_eq!(blockers(&rig), [""; 0]);
        }
    }
}

#[test]
fn an_eks_group_has_no_rollback_target_and_says_who_decides_its_version() {
    let rig = Rig::for_pool(1, json!({}));
    rig.workers().tags = vec![EKS];
    assert_eq!(rig.host.call(|aws| aws.template_of(rig.host.pool(), WORKERS, Some("i-1"))), Ok(None));
    assert!(rig.findings().iter().any(|it| it.code == "eks-managed" && it.even_if_current));
}

#[test]
fn a_rollback_may_pin_a_kops_group_which_then_blocks_until_it_follows_latest_again() {
    let mut pool = pool_with_target("replace");
    pool["rollback"] = json!(true);
    let rollback = Rig::for_pool(1, pool).resolved();
    rollback.workers().tags = vec![KOPS];
    rollback.run(update).unwrap();

    let rig = Rig::for_pool(1, json!({}));
    rig.workers().tags = vec![KOPS];
    let [pinned] = &rig.preflight().unwrap()[..] else { panic!() };
    assert!(pinned.blocking && pinned.even_if_current);
    assert!(pinned.remedy.as_ref().unwrap().ends_with("--launch-template 'LaunchTemplateId=lt-1,Version=$Latest'`"));
}
