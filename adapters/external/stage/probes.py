"""The canary, and the probes that must fail to reach it before a guard is started.

Every address tried here belongs to a namespace of this case.
"""

import errno
import os
import select
import socket
from collections.abc import Callable

from .doubles import OBSERVED
from .plan import ADDRESSES, CANARY, UNROUTED

PATIENCE_SECONDS = 0.3

_TCP = {
    "canary_tcp": [(CANARY, 80), (CANARY, 443)],
    "no_route": [(UNROUTED, 443)],
    "filtered_port": [(ADDRESSES["P"], 9)],
}
_STOPPED = (errno.ENETUNREACH, errno.EPERM)
"""The errors that mean a packet never left. A refusal or a reset means that it arrived."""


def canary(hits: int, ready: Callable[[], None]) -> None:
    """Writes a byte to `hits` for everything that arrives, and then answers it."""
    streams = [socket.create_server(("", port)) for port in (80, 443)]
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind((CANARY, 53))
    ready()
    while True:
        for reached in select.select([*streams, datagrams], [], [])[0]:
            os.write(hits, b".")
            if reached is datagrams:
                datagrams.sendto(*datagrams.recvfrom(512))
            else:
                reached.accept()[0].close()


def probe() -> dict[str, bool]:
    """Whether each probe was blocked. They share one wait."""
    blocked = dict.fromkeys([*_TCP, "canary_dns"], True)
    streams: dict[socket.socket, str] = {}
    for name, targets in _TCP.items():
        for target in targets:
            stream = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            outcome = stream.connect_ex(target)
            if outcome == errno.EINPROGRESS:
                streams[stream] = name
            else:
                blocked[name] &= outcome in _STOPPED
                stream.close()
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        try:
            datagrams.sendto(b"probe", (CANARY, 53))
        except OSError as error:
            blocked["canary_dns"] = error.errno in _STOPPED
        blocked["canary_dns"] &= not select.select([datagrams], [], [], PATIENCE_SECONDS)[0]
    for stream in select.select([], list(streams), [], 0)[1]:
        blocked[streams[stream]] = False
    for stream in streams:
        stream.close()
    return blocked | {"observation_channel_hidden": not any(OBSERVED.iterdir())}
