"""One identity's way out: it makes the sends that the guard asks for, from its own address."""

import json
import queue
import signal
import threading
from http.client import HTTPConnection, HTTPException

from . import channel
from .plan import PORT, Message
from .probes import probe


def forward(orders: int, reports: int, *, linger: bool) -> None:
    """Probe, and then send until the orders end. Sends on one connection keep their order."""
    channel.write(reports, probe())
    lines: dict[tuple[str, str], queue.SimpleQueue[Message | None]] = {}
    threads = []
    for order in iter(channel.Reader(orders).next, None):
        key = order["request"]["address"], order["request"]["connection"]
        if key not in lines:
            lines[key] = queue.SimpleQueue()
            threads.append(threading.Thread(target=_work, args=(key[0], lines[key], reports)))
            threads[-1].start()
        lines[key].put(order)
    for line in lines.values():
        line.put(None)
    for thread in threads:
        thread.join()
    if linger:
        signal.pause()


def _work(address: str, orders: queue.SimpleQueue[Message | None], reports: int) -> None:
    connection = HTTPConnection(address, PORT)
    for order in iter(orders.get, None):
        if order["type"] == "hang_up":
            connection.close()
            continue
        request = order["request"]
        try:
            status = _send(connection, request)
        except (OSError, HTTPException):
            status = None
            connection.close()
        if not request["keep_open"]:
            connection.close()
        channel.write(reports, {"type": "sent", "attempt": request["id"], "status": status})
    connection.close()


def _send(connection: HTTPConnection, request: Message) -> int | None:
    if request["path"] is None:
        if connection.sock is None:
            connection.connect()
        return None
    headers = {"Host": request["host"], "Content-Type": "application/json"}
    body = json.dumps(request["fields"]).encode()
    connection.request(request["method"], request["path"], body, headers)
    with connection.getresponse() as response:
        response.read()
        return response.status
