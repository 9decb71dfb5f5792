"""The mutants: small changes to the host, each of which must be caught."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutant:
    # A rule of the checker, which some seed must break, or how the name of a script that must
    # fail begins.
    caught_by: str
    fault: str
    # Each is a file under host/src, an expression in it, and what takes that expression's place.
    edits: list[tuple[str, str, str]]

    def is_for_a_script(self) -> bool:
        return self.caught_by.islower()


POOL, NODE, VIEW = "planner/pool/", "planner/pool/node/", "planner/view/"
DRAIN = "planner/drain/"
FORGET_EARLIER_LISTINGS = (
    "model/observation/listing.rs",
    "Self { lag, superseded, open_writes, ..Self::default() }",
    "Self { lag, ..Self::default() }",
)

MUTANTS = [
    Mutant("DrainedFirst", "a pod that is stopping counts as gone", [
        (DRAIN + "action.rs", "PodAction::Stopping", "PodAction::Stays"),
    ]),
    Mutant("DrainedFirst", "an instance with no matching Node never had one", [
        (NODE + "emptying.rs", "!node.keys().any(|key| explained.contains(&key))", "false"),
    ]),
    Mutant("DrainedFirst", "an update goes on whatever has come to its node", [
        (NODE + "mod.rs",
         "emptying::await_empty(pool, effects, node, member, LastLook::Required)?", "None"),
        (NODE + "update.rs",
         "emptying::await_empty(pool, effects, node, member, last_look)?", "None"),
    ]),
    Mutant("SwapSize", "a swap's new group makes up for each old node twice", [
        (VIEW + "counts.rs", "old.queued - own_queued", "2 * (old.queued - own_queued)"),
        (VIEW + "capacity.rs", "*wanted + 1", "*wanted + 2"),
    ]),
    Mutant("MaxUnavailable", "one node more may be unavailable", [
        (VIEW + "counts.rs", "view.spec.window(size + scale_in as u32)",
         "let mut it = view.spec.window(size); it.unavailable += 1; it"),
    ]),
    Mutant("MaxSurge", "a terminating machine frees its slot at once", [
        (VIEW + "counts.rs", "member.is_skipped && retirement.is_none()", "!member.is_alive()"),
    ]),
    Mutant("Pause", "a pause is ignored", [
        (VIEW + "order.rs", "input.pause()", "None"),
    ]),
    Mutant("MaxInFlight", "maxInFlight counts each pool by itself", [
        (VIEW + "limits.rs",
         "view.all_records().map(|(_, pool)| in_flight(pool)).sum()", "in_flight(view.record)"),
    ]),
    Mutant("OneZone", "a pool gives its zone up while a node there is in flight", [
        (VIEW + "limits.rs", "*zone != own", "false"),
    ]),
    Mutant("PoolOrder", "a pool does not wait for those in its `after`", [
        (VIEW + "order.rs", "self.earlier().find(is_open)", "None"),
    ]),
    Mutant("StepApproval", "a step needs no approval", [
        (POOL + "gates.rs", "since != approved", "false"),
    ]),
    Mutant("StepSoak", "a soak lasts half its time", [
        (POOL + "soak.rs", "since + length", "since + length / 2"),
    ]),
    Mutant("StepSoak", "a step takes one node too many", [
        (VIEW + "steps.rs", "wanted.min(size)", "(wanted + 1).min(size)"),
    ]),
    Mutant("LastReplica", "the last ready replica is evicted", [
        (DRAIN + "availability.rs", "other.is_ready() && !is_going(effects, other)", "true"),
        (DRAIN + "availability.rs", "wanted.saturating_sub(staying as u32) >= most", "false"),
    ]),
    Mutant("NoBudget", "a workload with no budget loses all but one pod at once", [
        (DRAIN + "availability.rs", "wanted.saturating_sub(staying as u32) >= most", "false"),
    ]),
    Mutant("PolicyHolds", "a policy's wait is ignored", [
        (DRAIN + "rulings.rs", "Some(later.retry_after)", "None"),
    ]),
    Mutant("ControlPlaneFirst", "workers do not wait for the control plane", [
        (VIEW + "order.rs", "self.control_plane().find(is_open)", "None"),
    ]),
    Mutant("ControlPlaneSerial", "control-plane pools run side by side", [
        (VIEW + "order.rs", "first.name != self.own.name", "false"),
    ]),
    Mutant("NoBlindWrite", "it goes on while the cluster cannot be seen", [
        ("runner/roll.rs", "self.disconnection()", "None"),
    ]),
    Mutant("RolledBack", "a rollback lists its groups against the new target", [
        ("runner/rollback_provider.rs", "forward.with_target(target)", "forward.clone()"),
    ]),
    Mutant("NodeDeletion", "a Node is found again by its name", [
        (NODE + "flight.rs", "cluster.node(&node.uid)",
         "cluster.nodes().find(|it| it.node.name() == node.name)"),
    ]),
    Mutant("FinalSize", "a resize that went unanswered is always taken as made", [
        (POOL + "set_size.rs", "size == to", "true"),
    ]),
    Mutant("FinalSize", "an old group's debt is forgotten instead of passed on", [
        ("model/ledger.rs", "to.surge += debt", "()"),
    ]),
    Mutant("OwnGroups", "an emptied group is not deleted", [
        (POOL + "ending.rs",
         "!changes::pending(view).iter().all(is_part_of_the_clean_up)", "false"),
        (POOL + "deletion.rs", "changes::is_to_be_deleted(view, group)", "false"),
    ]),
    Mutant("OperatorsCordon", "an operator's cordon is taken for its own", [
        ("planner/mark.rs", "mark.is_ours(node)", "mark.is_on(node)"),
    ]),
    Mutant("CleanedUp", "a hold is never released", [
        (POOL + "holds.rs", "hold.undo.is_none()", "true"),
    ]),
    Mutant("NamedWait", "no wait has a deadline", [
        ("planner/effects.rs", "self.has_reached(self.input.now + left)", "false"),
    ]),
    Mutant("TrapIsNoYes", "a policy that traps has said yes", [
        ("planner/admission.rs", "(error.to_string(), PAUSE_AFTER_ERROR)", "continue"),
    ]),
    Mutant("CanaryFirst", "one group's canary vouches for another", [
        (VIEW + "eligibility.rs", "awaits_own_canary(view, counts, group)", "false"),
    ]),
    Mutant("UpdateValidated", "the Ready from before an update counts as proof", [
        (NODE + "update.rs",
         "is_done(await_heartbeat(pool, effects, &node.retirement, member))?", "true"),
    ]),
    Mutant("FailureDeserved", "every deadline is a tenth of what the file says", [
        ("planner/effects.rs", "limit.saturating_sub(self.run_timer(timer, subject))",
         "(limit / 10).saturating_sub(self.run_timer(timer, subject))"),
    ]),
    Mutant("BlameDeserved", "a drain that times out is blamed on the target", [
        (NODE + "emptying.rs", "Err(failure)", "Err(Failure { stops_all: true, ..failure })"),
    ]),
    Mutant("FinalSize", "it acts before the record is stored", [
        ("runner/roll.rs", "it.action.follows_the_record()", "false"),
    ]),
    Mutant("MachineKept", "a drained machine goes before its pods are back", [
        (NODE + "emptying.rs", "node.recoveries.kept_for(pool.view(), &node.id)", "Vec::new()"),
    ]),
    Mutant("WorkloadsBack", "any pod counts as a ready replacement", [
        ("planner/recovery/shortfall.rs", "has_done_its_work(pod)", "pod.is_active()"),
    ]),
    Mutant("MaxSurge", "a listing that goes back in time is believed", [
        ("model/observation/listing.rs", "it.fact.holds_in(&groups)", "false"),
    ]),
    Mutant("FinalSize", "any listing has caught up with a write", [
        (POOL + "listing.rs", "view.listing.asked.time >= time", "true"),
    ]),
    Mutant("OneRunner", "a Lease is taken from a runner that renews it", [
        ("runner/lease.rs", "latest != first", "false"),
    ]),
    Mutant("OneRunner", "a runner that cannot renew its Lease goes on", [
        ("runner/lease.rs", "(duration * 4 / 5).saturating_sub(taken)",
         "Duration::from_secs(3600)"),
    ]),
    Mutant("two_pools_whose_groups_have_one_id_roll_as_if_they_had_two",
           "a group's tasks are shared by all pools", [
        ("model/subject.rs", "Scope::Group(pool.index)", "Scope::Group(0)"),
    ]),
    Mutant("a_listing_from_before_the_last_runners_removal_makes_no_room_under",
           "a listing older than the record is acted on", [
        (POOL + "listing.rs", "!view.listing.has_caught_up_with(view.run_start.at)", "false"),
        FORGET_EARLIER_LISTINGS,
    ]),
    Mutant("a_young_instance_is_not_taken_for_gone_on_a_listing_from_before_its",
           "a young instance seems gone", [
        ("model/observation/listing.rs",
         "superseded.push(OldFact::Unlisted(group.id.clone(), id.clone()))", "()"),
    ]),
    Mutant("an_instance_that_was_starting_when_the_run_began_is_not_taken_for",
           "a starting instance seems gone", [
        ("model/observation/listing.rs", "it.state == InstanceState::Starting", "false"),
    ]),
    Mutant("a_node_does_not_go_down_on_a_cordon_that_only_a_lagging_watch_still",
           "a stale cordon is trusted", [
        (POOL + "selection.rs", "member.has_mark(Mark::Retiring)", "false"),
    ]),
    Mutant("the_boot_id_of_a_failed_update_is_no_proof_of_the_next",
           "a stale boot ID is trusted", [
        (NODE + "update.rs", "!retirement.has_failed_update()", "true"),
    ]),
    Mutant("force_updates_a_node_once_at_whichever_write_it_is_killed",
           "a forced update restarts after a late kill", [
        (POOL + "ending.rs", "pool.record.closing == Some(Ending::UpToDate)", "false"),
    ]),
    Mutant("a_rollback_ends_a_forced_update_and_takes_its_marks_off",
           "forcing outlives a rollback", [
        (VIEW + "observed.rs", "!forced.done && !self.is_rolling_back", "!forced.done"),
    ]),
    Mutant("a_first_step_passes_in_a_pool_that_has_shrunk_to_nothing_before_its",
           "a first step waits for nodes that cannot come", [
        (POOL + "gates.rs",
         "pool.record.canary_passed || has_its_nodes(pool.view())", "pool.record.canary_passed"),
    ]),
    Mutant("a_halted_swap_ends_when_a_stuck_node_leaves_no_room_for_the",
           "a halted swap waits in silence", [
        (POOL + "ending.rs", "Counts::of(view).room() > 0", "true"),
    ]),
    Mutant("the_new_group_does_not_grow_past_the_pools_size_while_a_spare_is",
           "a new group grows past the pool's size", [
        (VIEW + "capacity.rs",
         "counts.new_group == Some(&group.id) && leaving_for_good(view, group) > 0", "false"),
    ]),
    Mutant("the_new_group_keeps_its_spare_while_a_source_replaces_a_lost_machine",
           "a spare is withdrawn while a source launches", [
        (VIEW + "capacity.rs",
         "counts.groups.values().filter(|it| it.is_emptying).map(|it| it.unlaunched).sum::<i64>()",
         "0"),
    ]),
    Mutant("a_node_that_is_still_settling_is_not_the_first_to_go_for_that",
           "a shrink takes a settling node", [
        (POOL + "selection.rs",
         "member.is_preexisting && health::can_run_pods(view, member)", "false"),
    ]),
    Mutant("two_removals_at_once_in_a_group_that_refills_launch_no_extra_machine",
           "two removals launch an extra machine", [
        (VIEW + "capacity.rs", "counted.spares() + refilling.len() as i64", "counted.spares()"),
    ]),
    Mutant("a_new_node_that_shuts_pods_out_or_has_a_dead_kubelet_fails_before_any",
           "a dead kubelet is taken at its word", [
        ("planner/heartbeat.rs", "done_if(self.state == State::Renewed)", "done_if(true)"),
    ]),
    Mutant("a_newcomer_waits_for_the_holders_own_lease_duration_from_ten_seconds",
           "the holder's Lease duration is ignored", [
        ("runner/lease.rs", "lease.value.duration.clamp(DURATION, MAX_DURATION)", "DURATION"),
    ]),
    Mutant("an_updated_node_counts_against_max_in_flight_until_it_is_uncordoned",
           "a node leaves its slot before its uncordon", [
        (VIEW + "limits.rs",
         "pool.retiring.keys().chain(recovering.map(|(id, _)| id)).unique().count()",
         "pool.retiring.values().filter(|it| !it.is_being_released()).count()"),
    ]),
    Mutant("force_replaces_a_node_that_registers_again_between_two_runs",
           "--force knows its nodes only by their dates", [
        (VIEW + "forced.rs", "bytes <= MAX_ID_BYTES", "false"),
    ]),
    Mutant("a_surge_that_the_listing_does_not_show_is_not_taken_for_a_spare",
           "a node goes because the counts suggest a spare", [
        (VIEW + "eligibility.rs", "!spares::can_spare_a_node(view, counts)", "false"),
    ]),
    Mutant("a_new_machine_that_vanishes_is_launched_again",
           "a vanished machine is taken for a scale-in", [
        (POOL + "new_machines.rs", "lost.is_empty()", "true"),
    ]),
    Mutant("no_pod_is_drained_while_another_pools_resize_may_be_backed_out",
           "pods move to a machine that may be taken back", [
        (VIEW + "spares.rs", "resize.may_be_backed_out()", "false"),
    ]),
    Mutant("abort_creates_no_more_machines_for_an_open_resize",
           "an aborted resize goes on to its size", [
        (POOL + "set_size.rs", "self.stop_at.is_some()", "true"),
    ]),
    Mutant("abort_cancels_a_launch_that_is_waiting_for_stock", "a launch is never cancelled", [
        (POOL + "launch.rs", "is_unwanted(pool.view(), group)", "false"),
    ]),
    Mutant("each_outdated_node_costs_one_launch_in_its_own_zone", "a launch names no zone", [
        (VIEW + "launch_zones.rs", "zone.map(str::to_owned)", "None"),
    ]),
    Mutant("a_lack_of_stock_is_shown_and_waited_out", "a lack of stock fails the pool at once", [
        (POOL + "launch_failures.rs", "is_late || !pool.mode().is_advancing()", "true"),
    ]),
    Mutant("a_size_that_overwrites_an_autoscalers_terminates_nothing_and_is_put_back",
           "a size is set on unprotected instances", [
        (POOL + "resize.rs", "capacity::lacks_protection(group)", "false"),
    ]),
    Mutant("the_next_runner_believes_no_listing_from_before_the_last_ones_launch",
           "superseded facts die with their runner", [
        FORGET_EARLIER_LISTINGS,
    ]),
    Mutant("the_next_runner_believes_no_listing_from_before_a_removal_that_its",
           "an open removal supersedes nothing", [
        ("model/observation/listing.rs", "!is_alive_in(groups, id)", "false"),
    ]),
    Mutant("a_rollback_counts_the_pods_that_a_node_that_failed_validation_has",
           "a failed node's evictions are forgotten with it", [
        (POOL + "recoveries/unfit.rs", "!is_late", "false"),
    ]),
    Mutant("a_silent_pod_watch_does_not_cost_a_workload_its_last_replica",
           "the watch vouches for the replica that stays", [
        (DRAIN + "availability.rs", "budget.is_some_and(|budget| budget.desired_healthy > 0)",
         "true"),
    ]),
    Mutant("a_silent_node_watch_passes_no_canary", "the watch vouches for the canary", [
        (POOL + "host_checks.rs", "confirm_watches(effects, node).is_err()", "false"),
    ]),
    Mutant("a_growth_that_is_listed_in_part_makes_no_room_for_another_group",
           "a growth that is listed in part is the owner's", [
        (VIEW + "pool_view.rs", "(it.from..it.to).contains(&group.size)", "false"),
    ]),
    Mutant("a_rollback_does_not_blame_its_target_for_a_machine_of_the_resize_that",
           "an unanswered update of the template is taken as long done", [
        (POOL + "validation.rs", "state.is_some_and(|state| state.update.is_some())", "false"),
    ]),
    Mutant("a_run_does_not_take_a_stale_listing_of_the_last_ones_hold_for_the",
           "a released hold is believed", [
        (POOL + "holds.rs", "note_released(pool, group, hold)", "()"),
    ]),
    Mutant("a_scale_in_that_the_protection_holds_back_is_carried_out_by_a_drain",
           "a scale-in stalls under protection", [
        (POOL + "scale.rs", "hold.is_some_and(|hold| hold.protects)", "false"),
    ]),
    Mutant("a_rollback_does_not_wait_out_a_lag_that_is_not_there_before_it_drains",
           "a growth that has been listed is doubted", [
        ("model/new_machines.rs", "self.has_grown && self.awaited == 0", "false"),
    ]),
    Mutant("a_young_machine_that_vanishes_is_not_blamed_for_never_joining",
           "a node times out on a listing that is out of date", [
        (POOL + "validation.rs", "listing::is_held_back(view)", "false"),
    ]),
    Mutant("absent_leaves_a_stamped_group_that_may_be_another_clusters",
           "any stamped group is this cluster's", [
        (VIEW + "stamps.rs", "!needs_evidence(group)", "true"),
    ]),
    Mutant("a_runner_that_sleeps_while_the_canary_settles_goes_on_as_after_a_kill",
           "time asleep counts against deadlines", [
        ("runner/suspension.rs", "gap > LONGEST_GAP", "false"),
    ]),
    Mutant("a_rollout_goes_at_the_pace_of_a_slow_api_server_and_keeps_its_lease",
           "the Lease is never lengthened", [
        ("runner/lease.rs", "duration.max(needed.min(MAX_DURATION))", "duration"),
    ]),
]  # fmt: skip
