//! What the cloud, the cluster and other people do in mid-roll.

use ExternalFault::*;
use itertools::Itertools;
use noderoll::{
    model::{Timestamp, Uid},
    sim::{ApiFaults, Growth, Health, Image, Rules, Settings, SimNode, World},
};

use super::Scenario;
use crate::monitor::Watched;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternalFault {
    ScaleOut,
    ScaleIn,
    InstanceVanishes,
    OutOfStock,
    StockRunsShort,
    TerraformResets,
    MaximumRaised,
    TemplateMoves,
    InstanceProtected,
    NodeFlaps,
    KubeletDies,
    NodeRegistersAgain,
    OperatorCordons,
    OperatorUncordons,
    OperatorSkipsNode,
    UnexplainedNode,
    ApiServerDown,
    BudgetCloses,
    Freeze,
    BrokersOutOfSync,
    PolicyTraps,
    ValidatorTraps,
}

impl ExternalFault {
    /// Those that need no policy.
    pub const COMMON: &[Self] = &[
        ScaleOut,
        ScaleIn,
        InstanceVanishes,
        OutOfStock,
        TerraformResets,
        MaximumRaised,
        TemplateMoves,
        InstanceProtected,
        NodeFlaps,
        KubeletDies,
        OperatorCordons,
        OperatorUncordons,
        OperatorSkipsNode,
        UnexplainedNode,
        ApiServerDown,
        BudgetCloses,
        ValidatorTraps,
    ];

    /// It makes a state that a rollout may well start from.
    pub fn may_come_first(self) -> bool {
        matches!(
            self,
            OutOfStock
                | KubeletDies
                | OperatorCordons
                | OperatorSkipsNode
                | UnexplainedNode
                | BudgetCloses
                | InstanceProtected
        )
    }

    /// What happened, if there was anything for it to happen to.
    pub fn inject(self, world: &mut World) -> Option<&'static str> {
        let group = Some(world.rng.usize(..world.groups.len())).filter(|group| !world.groups[*group].is_deleted)?;
        let alive =
            world.members(group).filter(|(_, machine)| machine.is_alive()).map(|(index, _)| index).collect_vec();
        let machine = world.rng.choice(alive);
        let node = machine.and_then(|machine| world.node_of(machine)).map(|node| node.object.metadata.uid.clone());
        world.needs_reconcile = true;
        Some(match self {
            ScaleOut => scale(world, group, 1).map(|()| "autoscaler grew a group")?,
            ScaleIn => scale(world, group, -1).map(|()| "autoscaler shrank a group")?,
            InstanceVanishes => {
                // A resize that is creating machines up to a size would make up for it.
                vanish(world, machine.filter(|_| !world.groups[group].is_creating)?);
                "instance vanished"
            }
            OutOfStock => {
                world.groups[group].is_out_of_stock = true;
                "cloud out of stock"
            }
            StockRunsShort if world.groups[group].is_out_of_stock => return None,
            StockRunsShort => {
                let pause = world.span(5_000..=100_000);
                world.groups[group].is_out_of_stock = true;
                world.after(pause, move |world| {
                    (world.groups[group].is_out_of_stock, world.needs_reconcile) = (false, true)
                });
                "cloud out of stock for a while"
            }
            TerraformResets => reconfigure(world, group, |_| {}).map(|()| "Terraform reset a group")?,
            MaximumRaised => reconfigure(world, group, |it| it.max += 20).map(|()| "operator raised a maximum")?,
            TemplateMoves => move_template(world, group),
            InstanceProtected => {
                world.machines[machine?].is_protected = true;
                "instance protected"
            }
            NodeFlaps => {
                let (node, pause) =
                    (node.filter(|node| world.nodes[node].health == Health::Ready)?, world.span(500..=40_000));
                world.set_health(&node, Health::NotReady);
                world.set_health_after(pause, &node, Health::Ready);
                "node relapsed"
            }
            KubeletDies => {
                world.set_health(&node?, Health::Unreachable);
                "kubelet died"
            }
            NodeRegistersAgain => {
                register_again(world, &node?);
                "Node deleted and registered again"
            }
            OperatorCordons => cordon(world, node?, true).map(|()| "operator cordoned a node")?,
            OperatorUncordons => {
                let cordoned = world.nodes.iter().find(|(_, node)| node.object.spec.unschedulable)?.0.clone();
                cordon(world, cordoned, false).map(|()| "operator uncordoned a node")?
            }
            OperatorSkipsNode => {
                skip_node(world, &node?);
                "operator left a node out"
            }
            UnexplainedNode => {
                // The machine's Node is there, but nothing ties it to its instance.
                // No Node loses its provider ID, so this is only for one that noderoll has not cordoned by it.
                let is_untouched = |uid: &Uid| world.watchers.is_empty() && !world.nodes[uid].object.spec.unschedulable;
                world.edit_node(&node.filter(is_untouched)?, |node| node.spec.provider_id.clear());
                "Node without a provider ID"
            }
            ApiServerDown => {
                let pause = world.span(500..=60_000);
                world.set_api_server_down(true);
                world.after(pause, |world| world.set_api_server_down(false));
                "API server away"
            }
            BudgetCloses => {
                *world.apps.iter_mut().find_map(|app| app.budget.as_mut())? = 0;
                "budget shut"
            }
            Freeze => for_a_while(world, |rules| &mut rules.frozen, "freeze"),
            BrokersOutOfSync => for_a_while(world, |rules| &mut rules.out_of_sync, "brokers out of sync"),
            PolicyTraps => for_a_while(world, |rules| &mut rules.policy_traps, "policy kept trapping"),
            ValidatorTraps => for_a_while(world, |rules| &mut rules.validator_traps, "validator kept trapping"),
        })
    }
}

pub fn schedule(world: &mut World, scenario: &Scenario) {
    (world.api_faults, world.are_faults_enabled, world.needs_reconcile) = (scenario.api_faults.clone(), true, true);
    for &(delay, faults) in &scenario.faults {
        world.after(delay, move |world| {
            if let Some(what) = world.are_faults_enabled.then(|| faults.inject(world)).flatten() {
                world.count(what);
            }
        });
    }
}

/// Passing faults stop. What they broke stays broken.
pub fn stop_transient(world: &mut World) {
    (world.api_faults, world.rules, world.are_faults_enabled) = (ApiFaults::default(), Rules::default(), false);
    if world.is_api_server_down {
        world.set_api_server_down(false);
    }
}

/// What a person does about a named cause.
pub fn repair(world: &mut World) {
    world.count("cause mended");
    world.needs_reconcile = true;
    world.apps.iter_mut().filter_map(|app| app.budget.as_mut()).for_each(|budget| *budget = 1.max(*budget));
    world.targets.values_mut().for_each(|image| image.flaw = None);
    for group in &mut world.groups {
        group.is_out_of_stock = false;
        group.image.flaw = None;
    }
    for index in 0..world.machines.len() {
        (world.machines[index].is_protected, world.machines[index].image.flaw) = (false, None);
        world.boot(index);
    }
    for (uid, machine) in world.nodes.iter().map(|(uid, SimNode { machine, .. })| (uid.clone(), *machine)).collect_vec()
    {
        match machine.map(|machine| world.machines[machine].clone()) {
            Some(machine) if !machine.is_alive() => world.drop_node(&uid),
            Some(machine) => {
                world.report_kubelet(&uid, &machine.image);
                world.edit_node(&uid, |node| node.spec.provider_id = format!("sim://{}", machine.id));
            }
            None => {}
        }
        world.set_health(&uid, Health::Ready);
        if world.check(|checker, _| checker.is_operators_cordon(&uid)) {
            machine.into_iter().for_each(|machine| power_on(world, machine));
            cordon(world, uid, false);
        }
    }
}

/// A group whose size is its number of machines does not replace one that vanishes, so an administrator has to.
pub fn replace_lost_control_plane_machines(world: &mut World) {
    for group in 0..world.groups.len() {
        let has_lost_one = world.check(|checker, world| checker.has_lost_a_machine(world, group));
        let it = &world.groups[group];
        if it.is_control_plane && it.growth == Growth::CountOfMachines && has_lost_one {
            world.groups[group].size += 1;
            world.check(|checker, world| checker.on_external_resize(world, group, 1));
        }
    }
}

/// Starts a machine that an abandoned update has left stopped, with the image that it has.
fn power_on(world: &mut World, index: usize) {
    let machine = world.machines[index].clone();
    if let Some(update) = machine.update.as_ref().filter(|_| machine.is_alive() && machine.is_down()) {
        world.update(index, update.operation, machine.image.clone()).ok();
    }
}

/// With a target, it is as often the target's alias that moves. A run that has pinned it goes on.
fn move_template(world: &mut World, group: usize) -> &'static str {
    let image = Image::good(&format!("v{}", world.serial()));
    let pool = world.check(|checker, _| checker.pool_name(group));
    world.check(|checker, world| checker.on_new_template(world, group));
    if world.targets.contains_key(&pool) && world.rng.bool() {
        world.targets.insert(pool, image);
        return "target moved";
    }
    world.groups[group].image = image;
    "template moved"
}

/// The file names another target for each pool that has one.
pub fn retarget(world: &mut World) {
    let image = Image::good(&format!("v{}", world.serial()));
    for group in 0..world.groups.len() {
        let pool = world.check(|checker, _| checker.pool_name(group));
        if let Some(target) = world.targets.get_mut(&pool) {
            target.clone_from(&image);
            world.check(|checker, world| checker.on_new_template(world, group));
            world.count("retargeted");
        }
    }
}

/// Where a group's size is its count of machines, the size goes down with the machine.
pub fn vanish(world: &mut World, machine: usize) {
    let group = world.machines[machine].group;
    let counts_machines = world.groups[group].growth == Growth::CountOfMachines;
    world.groups[group].size -= u32::from(counts_machines);
    world.terminate(machine);
    world.check(|checker, world| checker.on_external_resize(world, group, -i32::from(counts_machines)));
}

/// An autoscaler keeps within the bounds of the moment, and leaves the control plane alone.
pub fn scale(world: &mut World, group: usize, by: i32) -> Option<()> {
    let Settings { min, max, .. } = world.groups[group].settings;
    let size = world.groups[group].size.checked_add_signed(by).filter(|size| (min..=max).contains(size))?;
    (!world.groups[group].is_control_plane && world.groups[group].growth != Growth::CountOfMachines).then(|| {
        world.groups[group].size = size;
        world.check(|checker, world| checker.on_external_resize(world, group, by));
    })
}

fn reconfigure(world: &mut World, group: usize, edit: fn(&mut Settings)) -> Option<()> {
    let mut settings = world.check(|checker, _| checker.owners_settings(group));
    edit(&mut settings);
    world.configure(group, settings).ok()?;
    world.check(|checker, world| checker.on_reconfiguring(world, group));
    Some(())
}

fn cordon(world: &mut World, uid: Uid, is_cordoned: bool) -> Option<()> {
    (world.nodes.get(&uid)?.object.spec.unschedulable != is_cordoned).then(|| {
        world.edit_node(&uid, |node| node.spec.unschedulable = is_cordoned);
        world.check(|checker, world| checker.on_operators_cordon(world, &uid, is_cordoned));
    })
}

/// Someone deletes the Node, and its kubelet is restarted a moment later.
pub fn register_again(world: &mut World, uid: &str) {
    let Some(machine) = world.nodes[uid].machine else { return };
    world.check(|checker, world| checker.on_node_deleted(world, uid));
    world.drop_node(uid);
    let delay = world.span(0..=20_000);
    world.after(delay, move |world| world.boot(machine));
}

pub fn skip_node(world: &mut World, uid: &str) {
    world.edit_node(uid, |node| {
        node.metadata.labels.edit(|labels| labels.insert("noderoll.dev/skip".into(), "true".into()))
    });
    world.check(|checker, world| checker.on_skip_label(world, uid));
}

fn for_a_while(world: &mut World, rule: fn(&mut Rules) -> &mut Option<Timestamp>, what: &'static str) -> &'static str {
    rule(&mut world.rules).get_or_insert(world.now);
    let pause = world.span(5_000..=400_000);
    world.after(pause, move |world| *rule(&mut world.rules) = None);
    what
}
