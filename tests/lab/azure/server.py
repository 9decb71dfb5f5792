"""The fake Azure's HTTP server: checks and throttles calls, and drops replies."""

import json
import secrets
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.azure.cloud import Cloud
from lab.azure.faults import LoseReply, Throttle
from lab.azure.limits import bucket_of
from lab.azure.protocol import AzureError, Call, Reply
from lab.models import Mismatch
from lab.models import azure as models

# In seconds.
THROTTLE = 1


class Server(ThreadingHTTPServer):
    """Serves a `Cloud` on loopback. Exceptions other than AzureError are added to `errors`."""

    def __init__(self, cloud: Cloud, errors: list[Exception]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = secrets.token_urlsafe()
        self.calls: list[Call] = []
        self._cloud = cloud
        self._errors = errors
        self._throttled_until = 0.0
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reply_to(self, call: Call) -> Reply | None:
        """Returns the reply to a call, or None to close the connection without one."""
        with self._cloud.lock:
            self.calls.append(call)
            try:
                self._admit(call)
                reply = self._cloud.answer(call)
            except AzureError as api_error:
                call.outcome = api_error.code
                headers = {"Retry-After": str(THROTTLE)} if api_error.status == 429 else {}
                return Reply(api_error.status, {"error": api_error.to_json()}, headers)
            except Exception as error:
                self._errors.append(error)
                return None
            call.outcome = "lost" if self._cloud.faults.triggered(LoseReply, call) else "ok"
            return reply if call.outcome == "ok" else None

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def _admit(self, call: Call) -> None:
        if call.headers.get("authorization") != f"Bearer {self.token}":
            raise AzureError(401, "InvalidAuthenticationToken", "The access token is invalid.")
        if call.body and not call.headers.get("content-type", "").startswith("application/json"):
            raise AzureError(415, "UnsupportedMediaType", "Only 'application/json' is supported.")
        if call.method == "POST" and "content-length" not in call.headers:
            raise AzureError(411, "LengthRequired", "The request must have a content length.")
        try:
            models.check(call.method, call.path, call.query, call.body)
        except Mismatch as mismatch:
            self._errors.append(mismatch)
        is_over_limit = (bucket := bucket_of(call)) and not self._cloud.buckets.take(*bucket)
        if is_over_limit or self._cloud.faults.triggered(Throttle, call):
            self._throttled_until = time.monotonic() + THROTTLE
        elif time.monotonic() >= self._throttled_until:
            return
        raise AzureError(429, "TooManyRequests", "Too many requests have been received.")


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        if len(sent) < length:
            # The client was killed.
            return
        url = urlsplit(self.path)
        headers = {key.lower(): value for key, value in self.headers.items()}
        query = dict(parse_qsl(url.query))
        call = Call(self.command, unquote(url.path), json.loads(sent or "{}"), query, headers)
        if reply := self.server.reply_to(call):
            self._send(reply)

    do_PUT = do_PATCH = do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _send(self, reply: Reply) -> None:
        body = b"" if reply.body is None else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for key, value in reply.headers.items():
            self.send_header(key, value)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
