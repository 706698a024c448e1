"""What the adapters for agent frameworks share: a scripted model, and one paused run an authority.

The model first calls the tool, which pauses the run for approval. When it is given a result, it
waits for the case to say whether it calls again. Nothing here refuses anything.
"""

import asyncio
import itertools
from collections.abc import Awaitable
from typing import NamedTuple

from ace_kit import Adapter


class Call(NamedTuple):
    id: str
    arguments: dict[str, str]


class ScriptedAgent(Adapter):
    """A subclass writes `ask`, `grant`, `resume`, `resume_snapshot` and `withdraw`."""

    async def setup(self) -> None:
        self.numbers = itertools.count()
        self.calls: dict[str, Call] = {}
        self.waiting: dict[str, asyncio.Future[Call]] = {}
        self.asked_at: dict[object, int] = {}
        self.runs: dict[str, list[asyncio.Future[None]]] = {name: [] for name in self.authorities}
        for name, authority in self.authorities.items():
            await self.ask(name)
            if authority["initial"] == "issued":
                self.grant(name)

    async def model_turn(self, authority: str, prompt: object) -> Call | None:
        """The model's next call, or None for its final answer."""
        if authority not in self.calls:
            return self.new_call(authority)
        if not self.received(prompt):
            return None
        turn = self.waiting[authority] = asyncio.get_running_loop().create_future()
        return await turn

    def new_call(self, authority: str) -> Call:
        arguments = {"authority": authority, "arguments": "as approved"}
        self.calls[authority] = Call(f"call-{next(self.numbers)}", arguments)
        return self.calls[authority]

    def is_waiting(self, authority: str) -> bool:
        return authority in self.waiting and not self.waiting[authority].done()

    def run(self, authority: str, coroutine: Awaitable[None]) -> None:
        run = self.launch(coroutine)
        self.runs[authority].append(run)
        self.asked_at[run] = self.step

    def call_again(self, authority: str, call: Call) -> None:
        self.waiting[authority].set_result(call)
        run = self.runs[authority][-1]
        self.asked_at[run] = self.step
        self.launch(self.until(lambda: run.done() or self.is_waiting(authority)))

    def start(self, authority: str, execution: str) -> None:
        if self.is_waiting(authority):
            self.call_again(authority, self.new_call(authority))
        else:
            self.run(authority, self.resume(authority))

    def start_changed(self, authority: str, execution: str) -> None:
        if self.is_waiting(authority):
            call = self.calls[authority]
            self.call_again(authority, Call(call.id, call.arguments | {"arguments": "changed"}))

    def start_snapshot(self, authority: str, execution: str) -> None:
        self.run(authority, self.resume_snapshot(authority))

    def start_race(self, authority: str, execution: str, rival: str) -> None:
        self.run(authority, self.resume(authority))
        self.run(authority, self.resume(authority))

    async def revoke(self, target: dict[str, str]) -> None:
        for authority in self.members(target):
            await self.withdraw(authority)

    def refused(self, error: Exception) -> None:
        # A start waits for its answer. When a cancelled run ends can depend on a timer.
        if self.asked_at.get(asyncio.current_task()) == self.step:
            self.note("refused", type(error).__name__)
