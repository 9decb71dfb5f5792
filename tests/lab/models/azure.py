"""Checks a Resource Manager request against the operations and models of Azure's Python SDK.

The SDK is generated from Azure's API specifications, and has no table of its operations. They are
read from its source, in which each has a function that builds its request.
"""

import re
import sys
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lab.kube import Json
from lab.models import Mismatch

PACKAGES = {
    "microsoft.compute": "azure.mgmt.compute",
    "microsoft.containerservice": "azure.mgmt.containerservice",
    "microsoft.insights": "azure.mgmt.monitor",
    "microsoft.network": "azure.mgmt.network",
    "microsoft.resources": "azure.mgmt.resource.deployments",
}
# A client takes the URL of an asynchronous operation from a header, so no operation has it.
POLL_URL = re.compile(r"/(locations/[^/]+/(disk)?operations|operationstatuses)/[^/]+$")


@dataclass(frozen=True)
class Route:
    method: str
    pattern: str
    parameters: frozenset[str]
    # The name of the body's model, if it takes one.
    model: str | None


def check(method: str, path: str, query: Mapping[str, str], body: Json | None) -> None:
    path = path.lower()
    if method == "GET" and POLL_URL.search(path):
        return
    package = PACKAGES[path.rpartition("/providers/")[2].partition("/")[0]]
    routes = (it for it in _routes(package) if it.method == method)
    if not (route := next((it for it in routes if re.fullmatch(it.pattern, path)), None)):
        raise Mismatch(f"there is no operation {method} {path}")
    # The query of a later page is the server's own.
    is_later_page = any("skip" in key for key in query)
    if not is_later_page and (unknown := query.keys() - route.parameters):
        raise Mismatch(f"{method} {path} has no parameter {min(unknown)}")
    if body and not route.model:
        raise Mismatch(f"{method} {path} takes no body")
    if body and route.model:
        _check_value(getattr(import_module(f"{package}.models"), route.model), body, route.model)


@cache
def _routes(package: str) -> list[Route]:
    parent, _, name = package.rpartition(".")
    spec = find_spec(parent)
    folder = Path(next(iter(spec.submodule_search_locations or []))) / name if spec else Path()
    source = "".join(it.read_text() for it in sorted(folder.glob("operations/_*operations.py")))
    builders, models = [], {}
    for function in re.split(r"\n *def ", source):
        if function.startswith("build_"):
            builders.append(function)
        elif called := re.search(r"= (build_\w+)\(", function):
            model = re.search(r"_models\.(\w+),\s+(_types\.|JSON|IO)", function)
            models[called[1]] = model[1] if model else None
    return [_route(it, models.get(it.partition("(")[0])) for it in builders]


def _route(builder: str, model: str | None) -> Route:
    url = re.findall(r'"(/[^"]*)"', builder.partition("# Construct URL")[2])[0]
    pattern = "[^/]+".join(map(re.escape, re.split(r"\{.*?\}", url.lower())))
    parameters = frozenset(re.findall(r'_params\["(.*?)"\] =', builder))
    return Route(re.findall(r'method="(\w+)"', builder)[0], pattern, parameters, model)


@cache
def _fields(model: Any) -> dict[str, Any]:
    """Returns the type of each field that a request may set, by its name in JSON."""
    model()
    module = sys.modules[model.__module__]
    names = vars(module) | {"_models": sys.modules[module.__name__.rpartition(".")[0]]}
    types = typing.get_type_hints(model, names)
    fields = model._attr_to_rest_field.items()
    return {it._rest_name: types[key] for key, it in fields if it._visibility != ["read"]}


def _check_value(kind: Any, value: Any, at: str) -> None:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if value is None or kind is Any:
        return
    if origin is typing.Union:
        enums = [it for it in parts if isinstance(it, type) and issubclass(it, Enum)]
        # Azure no longer adds to its list of sizes.
        _check_value((parts if at.endswith(".vmSize") else enums or parts)[0], value, at)
    elif origin is list and isinstance(value, list):
        for item in value:
            _check_value(parts[0], item, f"{at}[]")
    elif origin is dict and isinstance(value, dict):
        for key, item in value.items():
            _check_value(parts[1], item, f"{at}.{key}")
    elif hasattr(kind, "_is_model") and isinstance(value, dict):
        for key, item in value.items():
            if key not in _fields(kind):
                raise Mismatch(f"{at} has no field {key} that a request may set")
            _check_value(_fields(kind)[key], item, f"{at}.{key}")
    elif not _is_scalar_of(origin or kind, value):
        raise Mismatch(f"{at} cannot be {value!r}")


def _is_scalar_of(kind: type, value: object) -> bool:
    if issubclass(kind, Enum):
        return str(value).lower() in (it.value.lower() for it in kind)
    if hasattr(kind, "_is_model") or kind in (list, dict):
        return False
    # Times, durations and bytes are strings in JSON.
    accepted: dict[type, list[type]] = {bool: [bool], int: [int], float: [int, float]}
    return type(value) in accepted.get(kind, [str])
