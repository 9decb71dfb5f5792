"""Checks a Compute Engine or GKE request against Google's discovery documents."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from googleapiclient.discovery_cache import get_static_doc

from lab.kube import Json
from lab.models import Mismatch

TYPES: dict[str, type | tuple[type, ...]] = {
    "array": list, "boolean": bool, "integer": int, "number": (int, float), "object": dict,
    "string": str, "any": object,
}  # fmt: skip


def check(method: str, path: str, query: Mapping[str, str], body: Json | None) -> None:
    # GKE's paths do not name the service.
    is_gke = path.startswith("/v1/")
    _, service, version, rest = ("/container/v1" + path if is_gke else path).split("/", 3)
    document, routes = _document(service, version)
    found = [it for pattern, it in routes if it["httpMethod"] == method and pattern.fullmatch(rest)]
    if not found:
        raise Mismatch(f"there is no method {method} {path}")
    # A fixed segment comes before a parameter.
    described = min(found, key=lambda it: it["path"].count("{"))
    name, own = described["id"], described.get("parameters", {})
    known = document["parameters"] | {k: v for k, v in own.items() if v["location"] == "query"}
    if unknown := query.keys() - known.keys():
        raise Mismatch(f"{name} has no parameter {min(unknown)}")
    if missing := [key for key, it in known.items() if it.get("required") and key not in query]:
        raise Mismatch(f"{name} needs the parameter {missing[0]}")
    if body and "request" not in described:
        raise Mismatch(f"{name} takes no body")
    _check_value(document["schemas"], described.get("request", {}), body or None, name)


@cache
def _document(service: str, version: str) -> tuple[Json, list[tuple[re.Pattern[str], Json]]]:
    document = json.loads(get_static_doc(service, version))
    return document, [(re.compile(_pattern(it)), it) for it in _methods(document)]


def _methods(resource: Json) -> list[Json]:
    inner = [it for child in resource.get("resources", {}).values() for it in _methods(child)]
    return [*resource.get("methods", {}).values(), *inner]


def _pattern(method: Json) -> str:
    return re.sub(r"\{.*?\}", "[^/:]+", method.get("flatPath") or method["path"])


def _check_value(schemas: Json, schema: Json, value: Any, at: str) -> None:
    if value is None:
        return
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    has_its_type = isinstance(value, TYPES[schema["type"]])
    if not has_its_type or value not in schema.get("enum", [value]):
        raise Mismatch(f"{at} cannot be {value!r}")
    if schema["type"] == "array":
        for item in value:
            _check_value(schemas, schema["items"], item, f"{at}[]")
    elif schema["type"] == "object":
        for key, item in value.items():
            field = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            if not field or (field.get("readOnly") and at.startswith("container.")):
                raise Mismatch(f"{at} has no field {key} that a request may set")
            _check_value(schemas, field, item, f"{at}.{key}")
