"""The tool that the user named, and getting ready for one call of it."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from ace.adapters.calls.targets.mcp.call import Call
from ace.adapters.calls.targets.mcp.counter import Counter
from ace.adapters.calls.targets.mcp.session import Session
from ace.adapters.calls.targets.mcp.transport import Server
from ace.schemas import ijson
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError

ID = "{id}"
_IDS = range(10**8, 10**9)
"""They fit a string, a JSON number and a 32-bit column, and none is part of another."""
_TICK = 0.002


class Running(NamedTuple):
    session: Session
    counter: Counter
    call: Call


@dataclass(frozen=True)
class Tool:
    server: Server
    name: str
    arguments: str
    """As JSON, once `{id}` has been filled in. So is `form`."""
    form: str
    effects_command: Sequence[str]
    grace_ms: int
    timeout_ms: int

    def filled(self, number: int = _IDS.start) -> tuple[JsonObject, JsonObject]:
        """The arguments, and the values for a form."""
        return _object(self.arguments, "--args", number), _object(self.form, "--answer", number)

    @property
    def grace(self) -> float:
        return self.grace_ms / 1000

    def sleep_grace(self) -> None:
        """In short sleeps, so that the grace period stretches while the machine is stalled."""
        for _ in range(ceil(self.grace / _TICK)):
            time.sleep(_TICK)

    @property
    def counts_apart(self) -> bool:
        return any(ID in word for word in self.effects_command)

    @contextmanager
    def connected(self, revision: str) -> Iterator[Session]:
        with closing(Session(self.server, revision, self.timeout_ms / 1000)) as session:
            session.begin()
            yield session

    def prepared(
        self, calls: int, counter: Counter | None = None
    ) -> Iterator[tuple[Counter, tuple[JsonObject, JsonObject]]]:
        """Each call has a new id. They share one counter, unless the command names that id."""
        for number in random.SystemRandom().sample(_IDS, calls):
            if self.counts_apart or not counter:
                command = [word.replace(ID, str(number)) for word in self.effects_command]
                counter = Counter(command, self.timeout_ms / 1000)
            yield counter, self.filled(number)

    @contextmanager
    def called(self, revision: str) -> Iterator[Running]:
        """On a new connection, so that one call leaves nothing for the next."""
        with self.connected(revision) as session:
            listing = self.listing(session)
            [(counter, filled)] = self.prepared(1)
            yield Running(session, counter, Call(session, listing, *filled))

    def listing(self, session: Session) -> JsonObject:
        others = []
        for listing in session.tools():
            if listing.get("name") == self.name:
                return listing
            others.append(str(listing.get("name")))
        names = self.server.masked(", ".join(others[:20]))
        raise AceError(f"the server has no tool {self.name}", f"it has {names or 'none'}")


def _object(text: str, option: str, number: int) -> JsonObject:
    if not isinstance(parsed := ijson.parse(text.replace(ID, str(number)), option), dict):
        raise AceError(f"{option} is not a JSON object", """write it as '{"order": "a1"}'""")
    return parsed
