"""Usage: freeze.py RELEASE [--overwrite]

Fills `frozen/RELEASE/`, which has a folder with a `rollout.yaml` for each scenario. Use
`--overwrite` only to freeze a release again before it is published.
"""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from lab.frozen import FROZEN, STATE_FILE, scenario_folders
from lab.frozen_scenarios import SCENARIOS
from lab.frozen_state import capture
from lab.harness import Lab
from lab.infra import SharedInfra, open_infra
from lab.runs import REPOSITORY


def copy_plugins(folder: Path) -> None:
    for plugin in yaml.safe_load((folder / "rollout.yaml").read_text())["spec"]["plugins"]:
        shutil.copy(REPOSITORY / f"host/builtin/{plugin}.wasm", folder.parent)


def freeze(folder: Path, infra: SharedInfra) -> str:
    """Runs the scenario in `folder` until it stops, and returns the state that it has left."""
    with TemporaryDirectory() as logs, closing(Lab(infra, Path(logs))) as lab:
        scenario = SCENARIOS[folder.name](lab, folder)
        scenario.deploy()
        try:
            scenario.interrupt()
        finally:
            print(lab.report()["noderoll"])
        text = json.dumps(capture(scenario), indent=1) + "\n"
        for private in (logs, str(folder.parents[1]), str(REPOSITORY)):
            assert private not in text, f"the state of {folder.name} contains the path {private}"
        return text


def main(release: Path, overwrite: bool) -> None:
    if [it.name for it in scenario_folders(release)] != sorted(SCENARIOS):
        raise SystemExit(f"{release} needs exactly these scenarios: {', '.join(SCENARIOS)}")
    if any(release.glob(f"*/{STATE_FILE}")) and not overwrite:
        raise SystemExit(f"{release.name} is frozen already.\n\n{__doc__}")
    with TemporaryDirectory() as temporary:
        work = Path(temporary).resolve()
        # The scenarios run in a copy, so that a failure leaves the release as it was.
        copy = Path(shutil.copytree(release, work / release.name))
        for folder in scenario_folders(copy):
            copy_plugins(folder)
        with open_infra(work, work / "cache") as infra:
            states = {folder.name: freeze(folder, infra) for folder in scenario_folders(copy)}
        for plugin in copy.glob("*.wasm"):
            shutil.copy(plugin, release)
    for scenario, state in states.items():
        (release / scenario / STATE_FILE).write_text(state)


match sys.argv[1:]:
    case [name] | [name, "--overwrite"]:
        main(FROZEN / name, overwrite="--overwrite" in sys.argv)
    case _:
        raise SystemExit(__doc__)
