"""The demo's scenarios, with no cluster, cloud or credential."""

import json

import pytest


@pytest.mark.parametrize(
    ("scenario", "code", "sign", "result"),
    [
        ("bad-image", 1, '"event":"rolling-back"', "rolled-back"),
        ("blocking-budget", 0, '"for":"budget"', "up-to-date"),
        ("crash", 0, '"event":"resumed"', "up-to-date"),
    ],
)
def test_a_scenario_shows_what_it_is_named_for(desk, scenario, code, sign, result):
    run = desk.run(f"demo --scenario {scenario} --speed 10000 -o json").expect(code)

    events = map(json.loads, run.stdout.splitlines())
    assert sign in run.stdout
    assert {it["result"] for it in events if it["event"] == "ended"} == {result}
