"""A hook does something at named points of a rollout.

Import every module at the top: a built plugin has no files from which to load one later.
"""

import json

from wit_world import exports
from wit_world.imports.types import Operation, Progress, Progress_Done

import noderoll

ENDPOINT = "chat"
SCHEMA = noderoll.schema()


class About(exports.About):
    def describe(self) -> str:
        return json.dumps(
            {
                "name": "__NAME__",
                "version": "0.1.0",
                "summary": "Tells a chat room when a pool starts and ends",
                "configSchema": SCHEMA,
            }
        )

    def needs(self, usage: str) -> str:
        noderoll.checked_config(usage, SCHEMA)
        grants = {ENDPOINT: {"write": ["POST /"]}}
        return json.dumps({"grants": grants, "events": ["started", "finished", "failed"]})


class Hook(exports.Hook):
    def on_event(self, config: str, event: str, op: Operation) -> Progress:
        message = {"text": noderoll.parse(event)["message"]}
        # The call may be repeated. The operation's ID lets the server tell.
        noderoll.send(ENDPOINT, "POST", "/", message, headers={"Idempotency-Key": op.id})
        return Progress_Done()
