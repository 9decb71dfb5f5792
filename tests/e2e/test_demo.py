"""The demo's scenarios, with no cluster, cloud or credential."""

import json

import pytest

from lab.runs import REPOSITORY


@pytest.mark.parametrize(
    ("scenario", "code", "sign", "result"),
    [
        ("bad-image", 1, '"event":"rolling-back"', "rolled-back"),
        ("blocking-budget", 0, '"for":"budget"', "up-to-date"),
        ("crash", 0, '"event":"continued"', "up-to-date"),
    ],
)
def test_a_scenario_shows_what_it_is_named_for(desk, scenario, code, sign, result):
    run = desk.run(f"demo --scenario {scenario} --speed 10000 -o json").expect(code)

    events = map(json.loads, run.stdout.splitlines())
    assert sign in run.stdout
    assert {it["result"] for it in events if it["event"] == "ended"} == {result}


def last_two_events(run):
    return map(json.loads, run.stdout.splitlines()[-2:])


def test_the_summary_names_the_budget_that_held_it_up(desk):
    run = desk.run("demo --scenario blocking-budget --speed 10000 -o json").expect(0)

    summary, _ = last_two_events(run)

    assert "apps/web" in {
        it["name"] for it in summary["summary"]["holdups"] if it["for"] == "budget"
    }


def test_a_new_node_that_is_replaced_again_says_why(desk):
    assert desk.run("demo --speed 10000").expect(0).says("draining, to even out the zones")


@pytest.mark.parametrize("example", ["cluster-api.yaml", "slack.yaml"])
def test_a_file_for_the_real_world_is_refused_with_a_remedy(desk, example):
    run = desk.run(f"demo -f {REPOSITORY / 'examples' / example} -o json").expect(2)

    *_, exited = last_two_events(run)

    [error] = exited["errors"]
    assert "the demo reaches no real endpoint" in error["message"]
    assert "plugin" in error["remedy"]


def test_the_report_is_not_mixed_into_json(desk):
    assert desk.run("demo -o json --report -").expect(2).says("name a file")
