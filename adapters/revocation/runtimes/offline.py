"""Keeps a pinned runtime off the network. It cannot see native code."""

import sys

from ace_kit import Adapter, serve

_NETWORK = frozenset({"socket.connect", "socket.getaddrinfo", "socket.sendto"})


def _refuse(event: str, _: object) -> None:
    if event in _NETWORK:
        raise RuntimeError(f"{event}: this adapter runs with no network")


def serve_offline(adapter: type[Adapter]) -> None:
    sys.addaudithook(_refuse)
    serve(adapter)
