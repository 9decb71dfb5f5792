"""The contract's JSON, errors, config checks and HTTP, on top of componentize-py's bindings."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from componentize_py_types import Err
from wit_world.imports import http
from wit_world.imports.types import Error, ErrorKind

type Json = dict[str, Any]
type _Blame = Callable[[str, str], Err[Error]]

# As a ruling's `extra`: do not wait for the evicted pod's replacement to be ready.
NO_WAIT_FOR_REPLACEMENT = json.dumps({"waitForReplacement": False})

_JSON_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
_ERROR_KINDS = {
    401: ErrorKind.DENIED,
    403: ErrorKind.DENIED,
    404: ErrorKind.NOT_FOUND,
    408: ErrorKind.UNAVAILABLE,
    409: ErrorKind.CONFLICT,
    410: ErrorKind.NOT_FOUND,
    412: ErrorKind.CONFLICT,
    429: ErrorKind.THROTTLED,
}


def parse(document: str) -> Json:
    """In the contract, an empty string stands for `{}`."""
    parsed: Json = json.loads(document or "{}")
    return parsed


def activity(context: Json) -> str:
    """`rollout`, `soak`, `rollback` or `drain`. Treat any other value as `rollout`."""
    return str(context.get("activity") or "rollout")


def needs(grants: Json | None = None, *, soak: bool = False, admits_pool: bool = False) -> str:
    """The answer to `needs`.

    With `soak`, `admit` is also called in a soak. With `admits_pool`, it is about the whole pool.
    In either case it gets no node.
    """
    flags = {"soak": soak, "admitsPool": admits_pool}
    return json.dumps({"grants": grants or {}} | {key: True for key in flags if flags[key]})


def secret(name: str) -> str:
    """What to write in a request's body in place of the secret. The host fills it in."""
    return f"__SECRET_{name}__"


def error(kind: ErrorKind, message: str) -> Err[Error]:
    """Raise this to answer with an error. Any other exception is a crash."""
    return Err(Error(kind, message, retry_after_ms=None, extra=""))


def invalid_config(field: str, message: str) -> Err[Error]:
    """noderoll points at `field`, such as `groups[0]`, in the rollout file."""
    return Err(Error(ErrorKind.INVALID_CONFIG, message, None, json.dumps({"field": field})))


def invalid_pool(field: str, message: str) -> Err[Error]:
    """noderoll points at the pool's `field`, such as `target.image`, in the rollout file."""
    return Err(Error(ErrorKind.INVALID_CONFIG, message, None, json.dumps({"poolField": field})))


def schema(**keys: Json) -> Json:
    """The JSON Schema of a config that has all these keys and no other."""
    return {
        "type": "object",
        "properties": keys,
        "required": [*keys],
        "additionalProperties": False,
    }


def checked_config(usage: str, schema: Json) -> Json:
    """The config that `needs` was given, if its keys and their types are those of the schema."""
    config: Json = parse(usage).get("config") or {}
    _check_fields(config, schema, invalid_config)
    return config


def check_target(usage: str, schema: Json) -> None:
    """Likewise checks a provider's target, if `needs` was given one."""
    if (target := parse(usage).get("target")) is not None:
        _check_fields(target, schema, lambda field, why: invalid_pool(f"target.{field}", why))


def _check_fields(fields: Json, schema: Json, invalid: _Blame) -> None:
    for key, value in fields.items():
        if key not in schema["properties"]:
            raise invalid(key, f"unknown field `{key}`")
        _check_type(key, value, schema["properties"][key], invalid)
    for key in schema["required"]:
        if key not in fields:
            raise invalid(key, f"missing field `{key}`")


def _check_type(field: str, value: Any, schema: Json, invalid: _Blame) -> None:
    if type(value) is not _JSON_TYPES[schema["type"]]:
        raise invalid(field, f"expected a value of type {schema['type']}")
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_type(f"{field}[{index}]", item, schema["items"], invalid)


def query(**parameters: object) -> str:
    return "?" + urlencode(parameters, quote_via=quote)


def path(*segments: str) -> str:
    return "/" + "/".join(quote(segment, safe="") for segment in segments)


def send(
    endpoint: str,
    method: str,
    path_and_query: str,
    body: Json | None = None,
    *,
    headers: dict[str, str] | None = None,
    kinds: dict[int, ErrorKind] | None = None,
) -> bytes:
    """Gives the body of a 2xx reply, and raises for any other. `kinds` overrides a status."""
    sent_headers, content = [*(headers or {}).items()], b""
    if body is not None:
        sent_headers.append(("Content-Type", "application/json"))
        content = json.dumps(body).encode()
    reply = http.send(http.Request(endpoint, method, path_and_query, sent_headers, content, ""))
    if not 200 <= reply.status < 300:
        raise _refusal(reply, _ERROR_KINDS | (kinds or {}))
    return reply.body


def _refusal(reply: http.Response, kinds: dict[int, ErrorKind]) -> Err[Error]:
    usual = ErrorKind.UNAVAILABLE if reply.status >= 500 else ErrorKind.OTHER
    message = f"HTTP {reply.status} {reply.body[:300].decode(errors='replace')}".strip()
    seconds = next((value for name, value in reply.headers if name.lower() == "retry-after"), "")
    retry_after_ms = min(int(seconds), 3600) * 1000 if seconds.isdecimal() else None
    return Err(Error(kinds.get(reply.status, usual), message, retry_after_ms, ""))
