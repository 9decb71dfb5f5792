//! Random seeds, and one scripted scenario for each way in which upgrades are known to go wrong.

mod actors;
mod control_plane;
mod drain;
mod findings;
mod health;
mod history;
mod holds;
mod identity;
mod in_place;
mod labels;
mod large_pools;
mod launches;
mod listings;
mod new_machines;
mod pace;
mod previous_target;
mod recovery;
mod recovery_in_later_runs;
mod rollback;
mod runner;
mod runner_troubles;
mod seeds;
mod size;
mod stale_reads;
mod stamps;
mod steering;
mod steps;
mod swap;
mod transcripts;
mod versions;
mod zones;

use std::time::Duration;

use itertools::Itertools;
use noderoll::{
    model::{Concern, Event, EventKind, Notice, Plan, Severity},
    planner::Goal,
    sim::{CloudGroup, Connection, Flaw, Growth, Health, Image, Sim, World},
    spec::{Amount, Pool, Strategy},
};

use super::{Harness, Outcome, RunnerFault, Scenario};
use crate::monitor::Watched;

/// The checker watches the whole script.
fn play(scenario: Scenario, script: impl AsyncFnOnce(&mut Harness)) {
    Harness::play(scenario, None, async |harness| {
        let _transcript = PrintOnPanic(harness.sim.clone());
        script(harness).await;
        let mut violations = harness.check(|checker, _| std::mem::take(&mut checker.verdicts.violations));
        // A script may break the world in ways that the checker has no name for. It then asserts the failure itself.
        violations.retain(|it| !harness.expected_failures().iter().any(|words| it.is_about_failure(words)));
        assert!(
            violations.is_empty(),
            "{}",
            violations.iter().join(
                "
"
            )
        );
    });
}

/// Prints the end of the transcript if the script fails.
struct PrintOnPanic(Sim);

impl Drop for PrintOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() && self.0.peek(|world| world.monitor.is_some()) {
            let transcript = self.0.peek(|world| world.watchers(|it, _| it.trace.transcript()));
            println!("{}", transcript.lines().tail(40).join("\n"));
        }
    }
}

/// Kills a run at each write in turn, and checks what a rerun ends with. Answers with the first write never reached.
fn kill_at_each_write(scenario: &Scenario, check: impl Fn(&Harness, u32)) -> u32 {
    let is_killed_at = |write: u32| {
        let mut was_killed = false;
        play(scenario.clone(), async |harness| {
            was_killed = harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await == Outcome::Killed;
            // A process takes longer to start than the killed runner's last Lease renewal takes to arrive.
            tokio::time::sleep(Duration::from_millis(50)).await;
            harness.rolls().await;
            check(harness, write);
        });
        was_killed
    };
    (1..).find(|write| !is_killed_at(*write)).unwrap()
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn uid(world: &World, node: &str) -> String {
    world.node_named(node).unwrap().object.metadata.uid.clone()
}

/// The new node's machine registers as the old Node.
fn take_over(world: &mut World, old: &str, new: &str) {
    let (old, new) = (uid(world, old), uid(world, new));
    let (machine, provider_id) = (world.nodes[&new].machine, world.nodes[&new].object.spec.provider_id.clone());
    world.drop_node(&new);
    world.nodes.get_mut(&old).unwrap().machine = machine;
    world.check(|checker, _| checker.on_node_taken_over(&old, machine));
    world.edit_node(&old, |node| (node.spec.provider_id, node.status.node_info.boot_id) = (provider_id, "new".into()));
    world.set_health(&old, Health::Ready);
}

impl Scenario {
    fn pool(&mut self) -> &mut Pool {
        &mut self.rollout.spec.pools[0]
    }

    fn without_surge(mut self) -> Self {
        self.pool().max_surge = Some(Amount::Nodes(0));
        self
    }

    /// Towards a target, which stands for the scenario's image.
    fn by(mut self, strategy: Strategy) -> Self {
        (self.pool().strategy, self.pool().target) = (strategy, Some(serde_json::json!({})));
        self
    }

    /// So that no node is replaced for its zone.
    fn in_one_zone(mut self) -> Self {
        self.groups[0].zones.truncate(1);
        self
    }

    fn growing_by(mut self, growth: Growth) -> Self {
        self.groups[0].growth = growth;
        if growth == Growth::CountOfMachines {
            self.groups[0].settings.min = 0;
        }
        self
    }

    fn up_to_date(self) -> Self {
        Self { image: None, ..self }
    }

    fn with_flaw(self, flaw: Flaw) -> Self {
        Self { image: Some(Image { name: "v2".into(), flaw: Some(flaw) }), ..self }
    }

    fn add_control_plane(&mut self, size: u32) -> &mut Pool {
        let mut masters = CloudGroup::new("masters", size, "v1");
        masters.is_control_plane = true;
        self.add_pool("masters", vec![masters])
    }
}

impl Harness {
    async fn roll(&self) -> Outcome {
        self.run(Goal::Roll, RunnerFault::None).await
    }

    async fn rolls(&self) {
        assert_eq!(self.roll().await, Outcome::Done);
        self.sim
            .with(|world| world.check(|checker, world| checker.at_the_end(world, &Outcome::Done, Goal::Roll, false)));
    }

    async fn fails_with(&self, words: &str) {
        self.run_fails_with(Goal::Roll, words).await;
    }

    async fn run_fails_with(&self, goal: Goal, words: &str) {
        let outcome = self.run(goal, RunnerFault::None).await;
        assert!(matches!(&outcome, Outcome::Failed(cause) if cause.contains(words)), "{outcome:?}");
        self.expect_failure(words);
    }

    fn expect_failure(&self, words: &str) {
        self.asserted_failures.lock().unwrap().push(words.to_owned());
    }

    fn expected_failures(&self) -> Vec<String> {
        self.asserted_failures.lock().unwrap().clone()
    }

    fn expect_rollback_to(&self, group: usize, image: &str) {
        self.check(|checker, _| checker.expect_rollback_to(group, image));
    }

    async fn plan(&self) -> Plan {
        self.runner(Goal::Roll, &Connection::new(&self.sim)).await.plan(true).await.unwrap()
    }

    async fn concern(&self, code: &str) -> Concern {
        let concerns = self.plan().await.concerns;
        concerns
            .iter()
            .find(|concern| concern.code == code)
            .unwrap_or_else(|| panic!("no {code} in {concerns:?}"))
            .clone()
    }

    async fn is_blocked_by(&self, code: &str, words: &str) {
        let concern = self.concern(code).await;
        assert!(concern.severity == Severity::Blocker && concern.message.contains(words), "{concern:?}");
    }

    fn edit_pool(&mut self, edit: impl FnOnce(&mut Pool)) {
        edit(self.scenario.pool());
        self.check(|checker, world| checker.read_file(&self.scenario, world));
    }

    fn retarget(&self, image: &str) {
        self.sim.with(|world| {
            world.targets.insert("workers".into(), Image::good(image));
            world.check(|checker, world| checker.on_new_template(world, 0));
        });
    }

    async fn rolls_back(&self) {
        assert_eq!(self.run(Goal::RollBack, RunnerFault::None).await, Outcome::RolledBack);
        self.is_clean();
    }

    fn is_clean(&self) {
        self.sim
            .with(|world| world.check(|checker, world| checker.at_the_end(world, &Outcome::Done, Goal::Undo, false)));
    }

    /// The name, size, minimum and maximum of each group that exists.
    fn groups(&self) -> Vec<String> {
        self.sim.with(|world| {
            let all = world.groups.iter().filter(|group| !group.is_deleted);
            all.map(|it| format!("{} {} ({}-{})", it.name, it.size, it.settings.min, it.settings.max)).collect()
        })
    }

    fn cordoned(&self) -> Vec<String> {
        self.sim.with(|world| {
            let nodes = world.nodes.values().map(|node| &node.object);
            nodes.filter(|node| node.spec.unschedulable).map(|node| node.name().to_owned()).collect()
        })
    }

    fn count(&self, what: &str) -> u32 {
        self.sim.with(|world| world.counts.get(what).copied().unwrap_or_default())
    }

    fn at(&self, second: u64, change: impl FnOnce(&mut World) + Send + 'static) {
        self.sim.with(|world| world.after(seconds(second), change));
    }

    /// It has been so for a while by the time that this returns.
    async fn break_node(&self, node: &str, health: Health) {
        self.sim.with(|world| world.set_health(&uid(world, node), health));
        tokio::time::sleep(seconds(60)).await;
    }

    fn events_where(&self, wanted: impl Fn(&EventKind) -> bool) -> Vec<Event> {
        self.events.lock().unwrap().iter().filter(|event| wanted(&event.what)).cloned().collect()
    }

    fn notices(&self, wanted: Notice) -> usize {
        self.events_where(|what| matches!(what, EventKind::Notice { code, .. } if *code == wanted)).len()
    }

    /// Whether noderoll has said that it waits for something with these words.
    fn has_waited_for(&self, words: &str) -> bool {
        !self
            .events_where(|what| matches!(what, EventKind::Waiting { wait } if wait.to_string().contains(words)))
            .is_empty()
    }

    fn size(&self) -> u32 {
        self.sim.with(|world| world.groups[0].size)
    }

    async fn until(&self, condition: impl Fn(&World) -> bool) {
        let since = tokio::time::Instant::now();
        while !self.sim.with(|world| condition(world)) {
            assert!(since.elapsed() < seconds(3600), "the world has not come to that state in a virtual hour");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// From now on every listing is as old as a listing may be.
    fn lag_steadily(&self) {
        self.sim.with(|world| {
            (world.api_faults.lagging_reads, world.api_faults.min_lag, world.needs_reconcile) =
                (100, world.max_lag, true);
        });
    }

    /// Rolls, and kills the run as soon as the world is in this state.
    async fn kill_once(&self, is_due: impl Fn(&World) -> bool) {
        tokio::select! {
            outcome = Box::pin(self.roll()) => panic!("it has ended as {outcome:?}"),
            () = self.until(is_due) => {}
        }
        self.sim.with(|world| world.check(|checker, world| checker.on_runner_lost(world)));
    }

    async fn until_events(&self, count: usize, wanted: impl Fn(&EventKind) -> bool) {
        while self.events_where(&wanted).len() < count {
            tokio::time::sleep(seconds(1)).await;
        }
    }

    async fn until_soak(&self, step: usize) {
        self.until_events(step, |what| matches!(what, EventKind::Soaking { .. })).await;
    }

    fn drained(&self) -> Vec<String> {
        self.events_where(|what| matches!(what, EventKind::Draining { .. }))
            .into_iter()
            .filter_map(|event| event.node)
            .collect()
    }

    /// How many machines with that image are alive, and how many there have been.
    fn machines(&self, image: &str) -> (usize, usize) {
        self.sim.with(|world| {
            let all = || world.machines.iter().filter(|machine| machine.image.name == image);
            (all().filter(|machine| machine.is_alive()).count(), all().count())
        })
    }
}
