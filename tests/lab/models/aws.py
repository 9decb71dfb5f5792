"""Checks a request of a Query or a REST API against botocore's service models."""

import re
from functools import cache
from itertools import count
from typing import Any

import botocore.session
from botocore.validate import ParamValidator

from lab.models import Mismatch

SERVICES = ("autoscaling", "ec2", "elb", "elbv2", "sts")


def check(params: dict[str, str]) -> None:
    rest = dict(params)
    action, version = rest.pop("Action", ""), rest.pop("Version", "")
    service = next((it for it in map(_model, SERVICES) if it.api_version == version), None)
    if not service or action not in service.operation_names:
        raise Mismatch(f"no API of version {version} has {action}")
    shape = service.operation_model(action).input_shape
    value = _Decoder(rest, is_ec2=service.protocol == "ec2").take(shape, "") or {}
    if rest:
        raise Mismatch(f"{action} has no parameter {min(rest)}")
    if (report := ParamValidator().validate(value, shape)).has_errors():
        raise Mismatch(f"{action}: {report.generate_report()}")


def parse_rest(
    service: str, method: str, path: str, query: dict[str, str], body: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Returns the action of a REST request, and its parameters as boto3 would take them."""
    for action in _model(service).operation_names:
        operation = _model(service).operation_model(action)
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        if operation.http["method"] == method and (found := re.fullmatch(pattern, path)):
            shape, in_url = operation.input_shape, found.groupdict() | query
            names = {it.serialization.get("name", key): key for key, it in shape.members.items()}
            params = body | {names.get(key, key): value for key, value in in_url.items()}
            if (report := ParamValidator().validate(params, shape)).has_errors():
                raise Mismatch(f"{action}: {report.generate_report()}")
            return action, params
    raise Mismatch(f"{service} has no action {method} {path}")


@cache
def _model(service: str) -> Any:
    return botocore.session.get_session().get_service_model(service)


class _Decoder:
    """Takes values out of flat parameters, under the names that botocore would give them."""

    def __init__(self, params: dict[str, str], is_ec2: bool) -> None:
        self._params, self._is_ec2 = params, is_ec2

    def take(self, shape: Any, key: str) -> Any:
        if key and not any(it == key or it.startswith(f"{key}.") for it in self._params):
            return None
        if shape.type_name == "structure":
            prefix = f"{key}." if key else ""
            members = shape.members.items()
            taken = {name: self.take(it, prefix + self._name(it, name)) for name, it in members}
            return {name: value for name, value in taken.items() if value is not None}
        if shape.type_name == "list":
            return self._take_list(shape, key)
        return _scalar(shape, key, self._params.pop(key)) if key in self._params else None

    def _take_list(self, shape: Any, key: str) -> list[Any]:
        if self._params.get(key) == "":
            del self._params[key]
        prefix = key if self._is_ec2 else f"{key}.{self._name(shape.member, 'member')}"
        items = (self.take(shape.member, f"{prefix}.{number}") for number in count(1))
        return list(iter(items.__next__, None))

    def _name(self, shape: Any, default: str) -> str:
        name = str(shape.serialization.get("name", default))
        if not self._is_ec2:
            return name
        return str(shape.serialization.get("queryName", name[0].upper() + name[1:]))


def _scalar(shape: Any, key: str, text: str) -> object:
    allowed = {"boolean": ["true", "false"], "string": getattr(shape, "enum", [])}
    if (values := allowed.get(shape.type_name)) and text not in values:
        raise Mismatch(f"{key} cannot be {text!r}")
    try:
        match shape.type_name:
            case "integer" | "long":
                value: int | float = int(text)
            case "double" | "float":
                value = float(text)
            case "boolean":
                return text == "true"
            case _:
                value = len(text)
    except ValueError:
        raise Mismatch(f"{key} is not a number: {text!r}") from None
    # botocore's validator checks only the lower limits.
    if value > shape.metadata.get("max", value):
        raise Mismatch(f"{key} is over its limit of {shape.metadata['max']}")
    return text if shape.type_name in ("string", "timestamp", "blob") else value
