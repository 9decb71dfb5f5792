#!/usr/bin/env python3
"""Logs in to Proxmox VE, and prints an Authorization header that is good for an hour.

A ticket will not do: with one, each write needs a CSRFPreventionToken too, and an endpoint has
one header. So the ticket is spent on an API token that expires.
"""

import json
import os
import secrets
import ssl
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

LIFETIME = 3600
PREFIX = "noderoll-"


def log_in(url: str, user: str, password: str, ca_file: str) -> str:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(ca_file)
    headers: dict[str, str] = {}

    def call(method: str, path: str, **form: object) -> Any:
        request = Request(url + path, urlencode(form).encode() or None, headers, method=method)
        with urlopen(request, context=tls, timeout=10) as response:
            return json.load(response)["data"]

    session = call("POST", "/access/ticket", username=user, password=password)
    headers["Cookie"] = f"PVEAuthCookie={quote(session['ticket'])}"
    headers["CSRFPreventionToken"] = session["CSRFPreventionToken"]

    tokens, now = f"/access/users/{quote(user)}/token", int(time.time())
    # Proxmox keeps expired tokens for ever. Another login may be deleting them too.
    for token in call("GET", tokens):
        if token["tokenid"].startswith(PREFIX) and 0 < int(token.get("expire", 0)) < now:
            with suppress(HTTPError):
                call("DELETE", f"{tokens}/{token['tokenid']}")
    name = PREFIX + secrets.token_hex(4)
    token = call("POST", f"{tokens}/{name}", expire=now + LIFETIME, privsep=0)
    return f"PVEAPIToken={token['full-tokenid']}={token['value']}"


if __name__ == "__main__":
    if len(sys.argv) != 3 or not {"PROXMOX_URL", "PROXMOX_PASSWORD"} <= os.environ.keys():
        sys.exit("usage: PROXMOX_URL=... PROXMOX_PASSWORD=... login.py USER CA_FILE")
    url, password = os.environ["PROXMOX_URL"].rstrip("/"), os.environ["PROXMOX_PASSWORD"]
    try:
        print(log_in(url, sys.argv[1], password, sys.argv[2]))
    except OSError as error:
        sys.exit(f"cannot log in to Proxmox as {sys.argv[1]}: {error}")
