//! The real components, through the whole sandbox.

use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;

use super::*;
use crate::{
    egress::{
        Response,
        testing::{Server, egress_to_aws},
    },
    model::{Bounds, CloudWrite, PluginErrorKind, Progress, Verdict},
    ports::PluginResult,
};

/// A fake cloud with one group of this many instances. It records writes and does not apply them.
struct Cloud(u32, Mutex<Vec<String>>);

#[async_trait]
impl Transport for Cloud {
    async fn send(&self, request: http::Request<Bytes>, _: usize) -> PluginResult<Response> {
        if request.method() != "GET" {
            let body = String::from_utf8_lossy(request.body());
            self.1.lock().unwrap().push(format!("{} {} {body}", request.method(), request.uri()));
        }
        let machine = |id| json!({"id": format!("i-{id}"), "zone": "z", "image": "old", "state": "running"});
        let instances: Vec<_> = (0..self.0).map(machine).collect();
        let group = json!({
            "name": "a", "size": self.0, "min": 0, "max": self.0, "image": "new", "rebalancing": false,
            "instances": instances,
        });
        Ok(Response::new(group.to_string().into()))
    }
}

async fn pool_of(size: u32) -> (PoolPlugins, Arc<Cloud>) {
    let cloud = Arc::new(Cloud(size, Mutex::default()));
    (bind(json!({"pools": [sim_pool()]}), b"", cloud.clone()).await.unwrap().pools.remove(0), cloud)
}

#[tokio::test(start_paused = true)]
async fn the_default_limits_admit_a_listing_of_5000_instances() {
    let groups = pool_of(5000).await.0.provider.list_groups().await.unwrap();
    assert_eq!(groups.groups[0].instances.iter().filter(|instance| instance.outdated.is_some()).count(), 5000);
}

#[tokio::test(start_paused = true)]
async fn each_write_reaches_its_function_of_the_provider() {
    let (plugins, cloud) = pool_of(2).await;
    let write =
        async |write, memo| plugins.provider.write(&"a".into(), &write, &Operation { memo, ..operation() }).await;
    let hold = CloudWrite::Hold { room: Bounds { min: 0, max: Some(4) }, protect: false };
    let Ok(Progress::Pending { memo, .. }) = write(hold.clone(), None).await else { panic!("no memo came first") };
    assert_eq!(write(hold, memo.clone()).await, Ok(Progress::Done));
    assert_eq!(write(CloudWrite::Resize { expected: 2, size: 3 }, None).await, Ok(Progress::Done));
    assert_eq!(
        write(CloudWrite::Resize { expected: 1, size: 3 }, None).await.unwrap_err().kind,
        PluginErrorKind::Conflict
    );
    assert_eq!(write(CloudWrite::Remove { instance: "i-1".into(), shrink: true }, None).await, Ok(Progress::Done));
    let set_serving = CloudWrite::SetServing { instance: "i-1".into(), serving: false, undo: None };
    assert_eq!(write(set_serving, None).await.unwrap_err().kind, PluginErrorKind::Unsupported);
    assert_eq!(write(CloudWrite::Release { undo: memo }, None).await, Ok(Progress::Done));
    assert_eq!(
        *cloud.1.lock().unwrap(),
        [
            r#"PATCH /groups/a {"max":4}"#,
            r#"PATCH /groups/a {"size":3}"#,
            "DELETE /groups/a/instances/i-1?shrink=true "
        ]
    );
}

#[tokio::test]
async fn health_judges_the_node_in_its_context() {
    let health = pool_of(0).await.0.validators.remove(0);
    let check = async |status| {
        let node = json!({"metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": status}]}});
        health.check(&Context { node: Some(serde_json::from_value(node).unwrap()), ..context() }).await.unwrap()
    };
    assert_eq!(check("True").await, Verdict::Pass);
    assert!(matches!(check("False").await, Verdict::Wait(later) if later.reason.contains("not Ready")));
}

#[tokio::test]
async fn aws_reads_and_writes_within_the_grants_that_it_asks_for() {
    let groups = "<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups><member>
        <AutoScalingGroupName>a</AutoScalingGroupName><LaunchConfigurationName>new</LaunchConfigurationName>
        <MinSize>0</MinSize><MaxSize>9</MaxSize><DesiredCapacity>1</DesiredCapacity>
        <Instances><member><InstanceId>i-1</InstanceId><LaunchConfigurationName>old</LaunchConfigurationName>
        <AvailabilityZone>eu-west-1a</AvailabilityZone><LifecycleState>InService</LifecycleState></member></Instances>
        </member></AutoScalingGroups></DescribeAutoScalingGroupsResult></DescribeAutoScalingGroupsResponse>";
    let server = Server::start(move |_| groups).await;
    let provider = json!({"plugin": "aws", "config": {"region": "eu-west-1", "groups": ["a"]}});
    let rollout = rollout(json!({"pools": [{"name": "workers", "provider": provider}]}), Path::new("."));
    let aws = SANDBOX.bind(&rollout, egress_to_aws(&server).into()).await.unwrap().pools.remove(0).provider;
    assert!(server.seen().is_empty());

    assert!(aws.list_groups().await.unwrap().groups[0].instances[0].outdated.is_some());
    aws.write(&"a".into(), &CloudWrite::Remove { instance: "i-1".into(), shrink: true }, &operation()).await.unwrap();
    assert!(server.seen().pop().unwrap().body().starts_with(b"Action=TerminateInstanceInAutoScalingGroup&"));
    assert!(server.headers("authorization").iter().all(|it| it.contains("/eu-west-1/autoscaling/aws4_request")));
}
