"""Proxmox's API: routing, parameter validation and permission checks."""

import inspect
import re
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.kube import Json
from lab.proxmox import BRIDGE, NODE, STORAGE, ProxmoxError, bad_parameter
from lab.proxmox.access import Access
from lab.proxmox.guests import Guests
from lab.proxmox.tasks import Task, Tasks
from lab.stub import Reply, Request

ROOT = "/api2/json"
_VM = rf"/nodes/{NODE}/qemu/(?P<vmid>\d+)"


class Api:
    def __init__(self, access: Access, guests: Guests, tasks: Tasks) -> None:
        # Each callback runs once, just before the next request whose method and path end with its
        # key.
        self.before: dict[str, Callable[[], object]] = {}
        self.error_messages: list[str] = []
        self._access, self._guests, self._tasks = access, guests, tasks
        self._caller = ""
        self._routes: dict[str, Callable[..., object]] = {
            "POST /access/ticket": access.log_in,
            "GET /access/permissions": self._permissions,
            "GET /cluster/nextid": self._next_id,
            "GET /pools": self._pool,
            f"GET {_VM}/config": self._config,
            f"GET {_VM}/status/current": self._status,
            f"POST {_VM}/clone": self._clone,
            f"POST {_VM}/status/(?P<action>start|stop)": self._power,
            f"DELETE {_VM}": self._destroy,
            f"GET /nodes/{NODE}/tasks": self._list_tasks,
            f"GET /nodes/{NODE}/tasks/(?P<upid>[^/]+)/status": self._task_status,
        }

    def answer(self, request: Request) -> Reply:
        with self._tasks.lock:
            try:
                return 200, {"data": self._handle(request)}
            except ProxmoxError as api_error:
                self.error_messages.append(str(api_error))
                errors = {"errors": api_error.errors} if api_error.errors else {}
                body = {"data": None, "message": f"{api_error}\n", **errors}
                return api_error.status, "" if api_error.status == 401 else body

    def _handle(self, request: Request) -> object:
        url = urlsplit(request.path)
        line = f"{request.method} {unquote(url.path).removeprefix(ROOT)}"
        if "Transfer-Encoding" in request.headers:
            raise ProxmoxError("chunked transfer encoding not supported", 501)
        if request.body and request.method not in ("POST", "PUT"):
            raise ProxmoxError(f"Unexpected content for method '{request.method}'", 501)
        for ending in [ending for ending in self.before if line.endswith(ending)]:
            self.before.pop(ending)()
        if line != "POST /access/ticket":
            self._caller = self._access.authenticate(request.method, request.headers)
        for pattern, handler in self._routes.items():
            if match := re.fullmatch(pattern, line):
                sent = dict(parse_qsl(request.body.decode()) + parse_qsl(url.query))
                return _call(handler, sent | match.groupdict())
        raise ProxmoxError(f"Method '{line}' not implemented", 501)

    def _has_privilege(self, privilege: str, path: str) -> bool:
        return privilege in self._access.privileges_of(path)

    def _require(self, privilege: str, path: str) -> None:
        if not self._has_privilege(privilege, path):
            raise ProxmoxError(f"Permission check failed ({path}, {privilege})", 403)

    def _require_on_vm(self, privilege: str, vmid: str) -> None:
        """Requires a privilege on a VM. A pool's privileges cover only its current members."""
        vm = self._guests.vms.get(int(vmid))
        if not (vm and vm.pool and self._has_privilege(privilege, f"/pool/{vm.pool}")):
            self._require(privilege, f"/vms/{vmid}")

    def _permissions(self, path: str) -> Json:
        return {path: dict.fromkeys(self._access.privileges_of(path), 1)}

    def _next_id(self, vmid: str = "") -> str:
        if vmid and int(vmid) in self._guests.vms:
            raise bad_parameter("vmid", f"VM {vmid} already exists")
        return vmid or str(self._guests.next_vmid())

    def _pool(self, poolid: str, type: str = "qemu") -> list[Json]:
        self._require("Pool.Audit", f"/pool/{poolid}")
        if poolid not in self._guests.pools:
            raise ProxmoxError(f"pool '{poolid}' does not exist")
        # Members have no name or status, as in Proxmox before it next collects statistics.
        members = [
            {"id": f"qemu/{vmid}", "type": "qemu", "vmid": vmid, "node": NODE, "status": "unknown"}
            for vmid, vm in sorted(self._guests.vms.items())
            if vm.pool == poolid and type == "qemu"
        ]
        return [{"poolid": poolid, "members": members}]

    def _config(self, vmid: str, current: str = "0") -> Json:
        self._require_on_vm("VM.Audit", vmid)
        return dict(self._guests.get(int(vmid)).config)

    def _status(self, vmid: str) -> Json:
        self._require_on_vm("VM.Audit", vmid)
        is_running = self._guests.get(int(vmid)).is_running
        return {"vmid": int(vmid), "status": "running" if is_running else "stopped"}

    def _clone(self, vmid: str, newid: str, name: str, pool: str, description: str) -> str:
        self._require_on_vm("VM.Clone", vmid)
        self._require("VM.Allocate", f"/pool/{pool}")
        self._require("Datastore.AllocateSpace", f"/storage/{STORAGE}")
        self._require("SDN.Use", f"/sdn/zones/localnetwork/{BRIDGE}")
        work = self._guests.clone(int(vmid), int(newid), pool, name=name, description=description)
        return self._tasks.fork("qmclone", int(vmid), self._caller, work)

    def _power(self, vmid: str, action: str) -> str:
        self._require_on_vm("VM.PowerMgmt", vmid)
        work = self._guests.start if action == "start" else self._guests.stop
        return self._tasks.fork(f"qm{action}", int(vmid), self._caller, work(int(vmid)))

    def _destroy(self, vmid: str, purge: str = "0") -> str:
        self._require_on_vm("VM.Allocate", vmid)
        work = self._guests.destroy(int(vmid))
        return self._tasks.fork("qmdestroy", int(vmid), self._caller, work)

    def _list_tasks(self, source: str = "archive", vmid: str = "") -> list[Json]:
        return [
            task.describe() | {"status": task.exitstatus or "RUNNING"}
            for task in self._tasks.by_upid.values()
            if source in ("all", "archive" if task.exitstatus else "active")
            and vmid in ("", str(task.vmid))
            and (self._owns(task) or self._has_privilege("Sys.Audit", f"/nodes/{NODE}"))
        ]

    def _task_status(self, upid: str) -> Json:
        if not (task := self._tasks.by_upid.get(upid)):
            raise bad_parameter("upid", "no such task")
        if not self._owns(task):
            self._require("Sys.Audit", f"/nodes/{NODE}")
        if task.exitstatus:
            return task.describe() | {"status": "stopped", "exitstatus": task.exitstatus}
        return task.describe() | {"status": "running"}

    def _owns(self, task: Task) -> bool:
        return self._caller == task.owner


def _call(handler: Callable[..., object], parameters: dict[str, str]) -> object:
    known = inspect.signature(handler).parameters
    for name in parameters.keys() - known.keys():
        raise bad_parameter(name, "property is not defined in schema")
    for name in known.keys() - parameters.keys():
        if known[name].default is inspect.Parameter.empty:
            raise bad_parameter(name, "property is missing and it is not optional")
    return handler(**parameters)
