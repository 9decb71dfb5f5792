"""Tickets and privileges, for one user."""

import re
import secrets
import time
from email.message import Message
from urllib.parse import unquote

from lab.kube import Json
from lab.proxmox import ProxmoxError

USER = "noderoll@pve"
TICKET_LIFETIME = 7200


class Access:
    def __init__(self) -> None:
        self.password = secrets.token_hex()
        # The privileges on each path, which also apply to everything below that path.
        self.privileges: dict[str, set[str]] = {}
        self.logins = 0
        self._tickets: dict[str, float] = {}
        self._csrf_tokens: set[str] = set()

    def advance_clock(self, seconds: int) -> None:
        """Moves the expiry of all existing tickets `seconds` closer."""
        self._tickets = {ticket: end - seconds for ticket, end in self._tickets.items()}

    def log_in(self, username: str, password: str) -> Json:
        if (username, password) != (USER, self.password):
            raise ProxmoxError("authentication failure", 401)
        stamp = f"{int(time.time()):08X}"
        ticket, csrf = f"PVE:{USER}:{stamp}::{secrets.token_hex()}+/==", secrets.token_hex()
        self._tickets[ticket] = time.time() + TICKET_LIFETIME
        self._csrf_tokens.add(f"{stamp}:{csrf}")
        self.logins += 1
        return {"username": USER, "ticket": ticket, "CSRFPreventionToken": f"{stamp}:{csrf}"}

    def authenticate(self, method: str, headers: Message) -> str:
        """Checks the request's ticket, and returns the ID of its user."""
        if self._tickets.get(_value(headers.get("Cookie", ""), "PVEAuthCookie"), 0) < time.time():
            raise ProxmoxError("permission denied - invalid PVE ticket", 401)
        if method != "GET" and headers.get("CSRFPreventionToken") not in self._csrf_tokens:
            raise ProxmoxError("Permission denied - invalid csrf token", 401)
        return USER

    def privileges_of(self, path: str) -> set[str]:
        above = [it for it in self.privileges if f"{path}/".startswith(f"{it}/")]
        return {privilege for it in above for privilege in self.privileges[it]}


def _value(header: str, key: str) -> str:
    found = re.search(rf"(?:^|\s){key}[= ]([^;]*)", header)
    return unquote(found[1]) if found else ""
