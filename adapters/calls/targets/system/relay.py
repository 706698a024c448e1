"""The relay: a loopback listener for each service and wire, on an event loop in its own thread."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ace.adapters.calls.targets.system.addresses import Address
from ace.adapters.calls.targets.system.framing import (
    MOST_BYTES,
    OFFERS,
    Conversation,
    Message,
    Stream,
)
from ace.adapters.calls.targets.system.traffic import Link

T = TypeVar("T")

SLOW_SECONDS = 0.1
"""A message whose end has not come by then is passed on as far as it goes."""

Gate = Callable[[Link, Message, bytes], Awaitable[bool]]
"""Is awaited before each message goes on. False closes the connection instead."""


class Relay:
    def __init__(self, gate: Gate) -> None:
        self.heard: set[tuple[str, str]] = set()
        """Each service and wire that has carried a byte."""
        self.encrypted: set[str] = set()
        self.http: set[str] = set()
        self.needs_tls: set[str] = set()
        """Wires on which an offer of TLS is passed on, and not declined."""
        self._gate = gate
        self._plain: set[str] = set()
        self._servers: list[asyncio.Server] = []
        self._links: dict[asyncio.Task[Any], Link] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def listen(self, service: str, role: str, wire: str, address: Address) -> int:
        serve = partial(self._serve, partial(Link, service, role, wire), address)
        server = self._await(asyncio.start_server(serve, "127.0.0.1", 0, limit=MOST_BYTES))
        self._servers.append(server)
        return int(server.sockets[0].getsockname()[1])

    def drop(self, services: Collection[str]) -> None:
        """Close their connections, and lose what is held on them."""
        self._await(self._drop(services))

    def close(self) -> None:
        for server in self._servers:
            self._loop.call_soon_threadsafe(server.close)
        self._await(self._drop(None))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _drop(self, services: Collection[str] | None) -> None:
        tasks = [task for task, it in self._links.items() if not services or it.service in services]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(
        self,
        new_link: Callable[[], Link],
        address: Address,
        client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
    ) -> None:
        task, link, talk, writers = asyncio.current_task(), new_link(), Conversation(), [to_client]
        assert task
        self._links[task] = link

        async def requests() -> None:
            data = await self._opening(link, client, to_client)
            await self._pump(link, talk, talk.requests, client, to_server, data)
            to_server.write_eof()

        try:
            server, to_server = await asyncio.open_connection(address.host, address.port)
            writers.append(to_server)
            async with asyncio.TaskGroup() as group:
                asking = group.create_task(requests())
                await self._pump(link, talk, talk.replies, server, to_client, None)
                asking.cancel()
        except* (OSError, asyncio.CancelledError):
            pass
        finally:
            del self._links[task]
            to_client.write(link.last_words)
            for writer in writers:
                writer.close()

    async def _opening(
        self, link: Link, client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> bytes:
        """Decline TLS for a PostgreSQL client that only prefers it. One that hangs up needs it."""
        if data := await client.read(MOST_BYTES):
            self.heard.add((link.service, link.wire))
        while data == OFFERS[1] or (data == OFFERS[0] and link.wire not in self.needs_tls):
            to_client.write(b"N")
            declined, data = data, b""
            with suppress(OSError):
                data = await client.read(MOST_BYTES)
            if not data and declined == OFFERS[0] and link.wire not in self._plain:
                self.needs_tls.add(link.wire)
        return data

    async def _pump(
        self,
        link: Link,
        talk: Conversation,
        stream: Stream,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        data: bytes | None,
    ) -> None:
        while True:
            for piece in stream.feed(data) if data else stream.flush():
                if piece.message and not await self._gate(link, piece.message, piece.data):
                    raise ConnectionAbortedError
                sink.write(piece.data)
            if talk.protocol:
                (self.encrypted if talk.protocol == "tls" else self._plain).add(link.wire)
            if talk.protocol == "http":
                self.http.add(link.wire)
            await sink.drain()
            if data == b"":
                return
            data = None
            with suppress(TimeoutError):
                async with asyncio.timeout(SLOW_SECONDS if stream.waiting else None):
                    data = await source.read(MOST_BYTES)
