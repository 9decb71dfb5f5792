"""Finds and reads the rollouts that releases left unfinished, which are kept in `tests/frozen/`.

Later releases must be able to resume them.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from lab.kube import Json

FROZEN = Path(__file__).parents[1] / "frozen"
STATE_FILE = "state.json"


@dataclass(frozen=True)
class Frozen:
    """One scenario of one release."""

    # The folder with the release's plugins.
    release: Path
    scenario: str
    # The folder with the scenario's rollout file and state.
    folder: Path

    def __str__(self) -> str:
        return f"{self.release.name}-{self.scenario}"

    def state(self) -> Json:
        state: Json = json.loads((self.folder / STATE_FILE).read_text())
        return _from_first_layout(state) if self.folder == self.release else state


def all_frozen() -> list[Frozen]:
    """Returns every scenario of every release. Fails if a release has none."""
    found = []
    for release in sorted(FROZEN.iterdir()):
        if (release / STATE_FILE).exists():
            # Release 0.1 has one scenario, and no folder for it.
            found.append(Frozen(release, "replace", release))
        else:
            folders = scenario_folders(release)
            assert folders, f"{release} has no scenario"
            found += [Frozen(release, folder.name, folder) for folder in folders]
    return found


def scenario_folders(release: Path) -> list[Path]:
    return sorted(file.parent for file in release.glob("*/rollout.yaml"))


def _from_first_layout(state: Json) -> Json:
    """Converts the state of release 0.1, whose file cannot change, to the present layout."""
    template, *machines = state["names"]
    identifiers = {"launch template": template}
    for number, (instance, uid) in enumerate(zip(machines[::3], machines[2::3], strict=True)):
        identifiers |= {f"instance {number}": instance, f"node {number}": uid}
    group = {
        "min": state["group"]["min"],
        "max": state["group"]["max"],
        "templateVersion": "2",
        "suspended": state["suspended"],
        "protectsNewInstances": False,
        "tags": [],
    }
    machine = {"group": "workers", "exists": True, "protected": False}
    return {
        "identifiers": identifiers,
        "groups": {"workers": group},
        "instances": [machine] * state["group"]["size"],
        "nodes": state["nodes"],
        "configMaps": state["configMaps"],
        "secrets": state["secrets"],
        "leases": [],
        "updatePods": [],
    }
