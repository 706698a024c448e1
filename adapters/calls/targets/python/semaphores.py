"""A semaphore that is free in a run on its own may be used up by other runs, so a run waits."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ace.adapters.calls.targets.python.gate import ROLE, Gate
from ace.adapters.calls.targets.python.places import OwnFiles


@contextmanager
def contended(gate: Gate, own: OwnFiles) -> Iterator[None]:
    """The wait is one step. There is none where the user's code asks whether it would wait."""
    kind, asked = asyncio.Semaphore, set[asyncio.Semaphore]()
    acquire, locked = kind.acquire, kind.locked

    def asking(semaphore: asyncio.Semaphore) -> bool:
        if own[sys._getframe(1).f_code.co_filename]:
            asked.add(semaphore)
        return locked(semaphore)

    async def waiting(semaphore: asyncio.Semaphore) -> bool:
        role = ROLE.get()
        is_run = role and role.gate is gate and role.method == "run" and not role.pending
        if is_run and semaphore not in asked and own.caller():
            await asyncio.sleep(0)
        return await acquire(semaphore)

    kind.acquire, kind.locked = waiting, asking  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        kind.acquire, kind.locked = acquire, locked  # type: ignore[method-assign]
