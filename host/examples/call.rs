//! Times calls into a built-in plugin, each in its fresh store, and prints the nanoseconds of each for `make bench`.

use std::{sync::Arc, time::Instant};

use noderoll::{
    egress::Egress,
    model::{Context, Node, Timestamp},
    plugin::Sandbox,
    runner::{Clock, Fence},
    spec::File,
};

const CALLS: usize = 20_000;
const FILE: &str = "
apiVersion: noderoll.dev/v1
kind: Rollout
metadata: {name: bench}
spec:
  policies:
    - plugin: rules
      config:
        pods: [{match: {namespaces: [db]}, action: refuse, reason: it is the primary}]
";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let rollout = File::parse("the benchmark's file", FILE, ".")?.rollout;
    let egress = Arc::new(Egress::new(&rollout.spec.endpoints, Fence::closed(Clock::System)));
    let policies = Sandbox::new(None).bind_policies(&rollout, egress).await?;
    let context = Context {
        now: Timestamp::now(),
        rollout: rollout.metadata.name,
        pool: None,
        instance: None,
        node: Some(Node::default().into()),
        pods: Vec::new(),
        daemon_sets: Vec::new(),
        in_flight: Vec::new(),
    };

    let mut times = Vec::new();
    for _ in 0..CALLS {
        let began = Instant::now();
        policies[0].admit(&context).await?;
        times.push(began.elapsed().as_nanos());
    }
    println!("{times:?}");
    Ok(())
}
