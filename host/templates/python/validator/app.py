"""A validator says whether a new node has proven itself.

Import every module at the top: a built plugin has no files from which to load one later.
"""

import json

from wit_world import exports
from wit_world.imports.types import Verdict, Verdict_Pass, Verdict_Wait, Wait

import noderoll

SCHEMA = noderoll.schema(
    label={"type": "string", "description": "The key of a label that a new node must have."},
)


class About(exports.About):
    def describe(self) -> str:
        return json.dumps(
            {
                "name": "__NAME__",
                "version": "0.1.0",
                "summary": "Waits until a new node has a label",
                "configSchema": SCHEMA,
            }
        )

    def needs(self, usage: str) -> str:
        noderoll.checked_config(usage, SCHEMA)
        return json.dumps({"grants": {}})


class Validator(exports.Validator):
    def check(self, config: str, context: str) -> Verdict:
        """A wait means not yet. `Verdict_Fail` would mean never, and give the node up at once."""
        label = noderoll.parse(config)["label"]
        node = noderoll.parse(context)["node"]["metadata"]
        if label in node.get("labels", {}):
            return Verdict_Pass()
        reason = f"node {node['name']} does not have the label {label} yet"
        return Verdict_Wait(Wait(reason, retry_after_ms=5_000))
