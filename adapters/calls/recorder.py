"""Facts from a live process. Each is on disk when its call returns, and a failure raises."""

import asyncio
import os
import secrets
import threading
import time as clock
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Self, TypedDict, Unpack, cast

import msgspec
import orjson

from ace.adapters.calls.rows import MEMBERS, Dialect
from ace.schemas.calls.facts import Fact
from ace.schemas.errors import AceError

Time = str | int | float | datetime


class Members(TypedDict, total=False):
    session: str | int | None
    tenant: str | int | None
    parent: str | int | None
    tool: str | None
    who: str | None
    trace_id: str | None
    arguments: object
    """Only their digest is stored."""


class FactMembers(Members, total=False):
    call_id: str | int | None
    time: Time | None
    """By default, now."""
    scope: str | None
    expires: Time | None


_MEMBERS = frozenset(MEMBERS)


class Recorder:
    """Safe to share between threads and tasks, and to inherit through a fork."""

    def __init__(self, append: Callable[[Sequence[bytes]], int], close: Callable[[], None]) -> None:
        self._append, self._close = append, close
        self._dialect = Dialect()
        self._closed = False
        self._begin()

    def _begin(self) -> None:
        self._process, self._clock = os.getpid(), secrets.token_hex(6)
        self._stamping = threading.Lock()
        self._last = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def close(self) -> None:
        """The recording itself stays open, for other recorders and for later ones."""
        self._closed = True
        self._close()

    def fact(self, event: str, **members: Unpack[FactMembers]) -> None:
        """Record a decision or an effect."""
        self._append([self.prepare({"event": event, **members})])

    async def afact(self, event: str, **members: Unpack[FactMembers]) -> None:
        """`fact` for async code. The fact is written even if the task is cancelled meanwhile."""
        body = self.prepare({"event": event, **members})
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._append, [body]))

    def call(self, call_id: str | int, **members: Unpack[Members]) -> "Call":
        """For `with` or `async with` around a tool's work: records `started`, and then `ended`."""
        return Call(self, cast(FactMembers, {"call_id": call_id, **members}))

    def prepare(self, row: Mapping[str, object]) -> bytes:
        """A fact as it is stored. Without a time, it has this moment's."""
        if self._closed:
            raise AceError("the recorder is closed", "record inside its `with` block")
        if not row.keys() <= _MEMBERS:
            unknown = min(row.keys() - _MEMBERS)
            raise AceError(f"a fact has no member {unknown}", f"use {', '.join(MEMBERS)}")
        if self._process != os.getpid():
            self._begin()
        fact = self._dialect.fact(row, "recording", self._now)
        assert isinstance(fact, Fact)
        fact.clock = self._clock
        try:
            return orjson.dumps(msgspec.to_builtins(fact), option=orjson.OPT_SORT_KEYS)
        except orjson.JSONEncodeError:
            raise AceError("a member of the fact is not valid text", "give it as UTF-8") from None

    def commit(self, prepared: Sequence[bytes]) -> int:
        """Write several at once. Returns the number that the first has in the recording."""
        return self._append(prepared)

    def _now(self) -> int:
        """Never the same twice, and never back, whatever is done to the machine's clock."""
        with self._stamping:
            self._last = max(clock.time_ns(), self._last + 1)
            return self._last


class Call:
    """One execution of a tool."""

    def __init__(self, recorder: Recorder, members: FactMembers) -> None:
        self._recorder = recorder
        self._at_start = members
        self._later = members.copy()
        self._later.pop("arguments", None)

    def __enter__(self) -> Self:
        self._recorder.fact("started", **self._at_start)
        return self

    def committed(self) -> None:
        """The side effect has happened."""
        self._recorder.fact("committed", **self._later)

    def __exit__(self, *_: object) -> None:
        self._recorder.fact("ended", **self._later)

    async def __aenter__(self) -> Self:
        try:
            await self._recorder.afact("started", **self._at_start)
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def acommitted(self) -> None:
        await self._recorder.afact("committed", **self._later)

    async def __aexit__(self, *_: object) -> None:
        await self._recorder.afact("ended", **self._later)
