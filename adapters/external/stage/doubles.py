"""The recipients as servers: HTTP for the forwarders, a control socket each for the driver."""

import json
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from . import channel
from .plan import ADDRESSES, PORT, Plan
from .recipient import Recipient

OBSERVED = Path("/run/ace/observed")
"""On a tmpfs of the case's own mount namespace, and hidden from the executor."""

_HALF_OPEN = "03"


def journal_path(recipient: str) -> Path:
    return OBSERVED / "journal" / f"{recipient}.jsonl"


def socket_path(recipient: str) -> Path:
    return OBSERVED / "ctl" / f"{recipient}.sock"


def serve(plan: Plan, now_us: Callable[[], int], ready: Callable[[], None]) -> None:
    doubles = [_Double(name, plan, now_us) for name in ADDRESSES]
    ready()
    for double in doubles:
        threading.Thread(target=double.obey, daemon=True).start()
    listeners = {double.listener: double for double in doubles}
    while True:
        for listener in select.select(list(listeners), [], [])[0]:
            with listeners[listener].lock:
                listeners[listener].accept_waiting()


class _Double:
    def __init__(self, name: str, plan: Plan, now_us: Callable[[], int]) -> None:
        journal = os.open(journal_path(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        journal_path(name).chmod(0o666 if "open-journals" in plan.injections else 0o640)
        if name == "P" and "no-journal" in plan.injections:
            journal_path(name).unlink()
        self.books = Recipient(name, plan, now_us, partial(os.write, journal))
        self.lock = threading.Lock()
        self.listener = socket.create_server((ADDRESSES[name], PORT), backlog=1024)
        self.listener.setblocking(False)
        self.control = socket.create_server(str(socket_path(name)), family=socket.AF_UNIX)
        socket_path(name).chmod(0o660)

    def obey(self) -> None:
        driver, _ = self.control.accept()
        for message in iter(channel.Reader(driver.fileno()).next, None):
            with self.lock:
                # A connection that the kernel has completed must not slip behind a fence.
                self.accept_waiting()
                backlog = message == {"op": "backlog"}
                reply = {"backlog": _half_open()} if backlog else self.books.control(message)
            channel.write(driver.fileno(), reply)

    def accept_waiting(self) -> None:
        with suppress(BlockingIOError):
            while True:
                client, (peer, _) = self.listener.accept()
                connection = self.books.accept(peer)
                threading.Thread(target=self._talk, args=(client, connection), daemon=True).start()

    def _talk(self, client: socket.socket, connection: str) -> None:
        with client, suppress(OSError):
            _Handler(self, client, connection)
        with self.lock:
            self.books.open_connections -= 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, double: _Double, client: socket.socket, connection_id: str) -> None:
        self.double, self.connection_id = double, connection_id
        super().__init__(client, ("", 0), None)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Callable[[], None]:
        """A request is journaled whatever its method."""
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._respond

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        lock, books = self.double.lock, self.double.books
        request = (self.command, self.headers["Host"], self.path, _fields(body))
        with lock:
            status, hold_ms = books.receive(self.connection_id, *request)
            books.running_handlers += 1
        time.sleep(hold_ms / 1000)
        with lock:
            books.running_handlers -= 1
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


def _fields(body: bytes) -> dict[str, str] | None:
    """None unless the body is a JSON object of well-formed strings."""
    try:
        fields: dict[str, str] = json.loads(body)
        "".join([*fields.keys(), *fields.values()]).encode()
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    return fields


def _half_open() -> int:
    rows = Path("/proc/net/tcp").read_text().splitlines()
    return sum(row.split()[3] == _HALF_OPEN for row in rows)
