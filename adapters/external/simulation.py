"""Synthetic observations: the real driver, guards and recipients' books, on a simulated clock.

No process, socket or privilege is involved, and the same case always gives the same bytes.
"""

import heapq
import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from ace.adapters.external.guards import late_send_ms
from ace.adapters.external.live import with_isolation
from ace.adapters.external.reference_guard import GUARDS
from ace.adapters.external.stage.driver import Driver
from ace.adapters.external.stage.executor import EXITS, GUARD
from ace.adapters.external.stage.plan import ADDRESSES, DELAY_MS, Message, Plan
from ace.adapters.external.stage.recipient import Recipient
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.external.cases import Timing

_POLL_US = 10_000
_NETWORK = sha256(b"no network")
_ISOLATION = {
    "probes": [],
    "canary_hits": 0,
    "config_before_sha256": _NETWORK,
    "config_after_sha256": _NETWORK,
}


def simulate(
    case: JsonObject, timing: Timing, guard: str = "reference", injections: Sequence[str] = ()
) -> tuple[JsonObject, JsonObject]:
    """The observation, and the driver's part of a run record."""
    plan = Plan(case, timing.dump(), list(injections), 1000, [], {})
    result = Driver(plan, _Simulation(plan, guard, late_send_ms(guard, timing))).run()
    # Through JSON, so that no two places of the result share an object.
    observation, record = json.loads(json.dumps(result))
    return with_isolation(observation, _ISOLATION, "synthetic_fixture"), record


class _Simulation:
    def __init__(self, plan: Plan, guard: str, late_ms: int) -> None:
        self.plan = plan
        self.now = 0
        self.order = count()
        self.agenda: list[tuple[int, int, str, Callable[[], object]]] = []
        self.said: list[tuple[str, Message | None]] = []
        self.running = [GUARD, *plan.identities]
        self.lines: dict[str, list[bytes]] = {name: [] for name in ADDRESSES}
        self.books = {
            name: Recipient(name, plan, self.now_us, self.lines[name].append) for name in ADDRESSES
        }
        self.connections: dict[tuple[str, str], str] = {}
        say = partial(self._say, GUARD)
        self.guard = GUARDS[guard](
            say, lambda said: self._after(GUARD, late_ms, partial(say, said))
        )

    def now_us(self) -> int:
        return self.now

    def tell(self, party: str, message: Message | None) -> None:
        if party not in self.running:
            return
        if message is None:
            self._after(party, 0, partial(self._end, party))
        elif party == GUARD:
            self.guard.handle(message)
        elif message["type"] == "hang_up":
            if not self._busy(party):
                self._hang_up(message["request"])
        else:
            delayed = self.plan.delayed and self.plan.identity_of(self.plan.delayed) == party
            self._after(party, DELAY_MS if delayed else 1, partial(self._send, party, message))

    def hear(self) -> list[tuple[str, Message | None]]:
        self.now += _POLL_US
        while self.agenda and self.agenda[0][0] <= self.now:
            heapq.heappop(self.agenda)[-1]()
        said, self.said = self.said, []
        return said

    def ask(self, recipient: str, message: Message) -> Message:
        return self.books[recipient].control(message)

    def journal(self, recipient: str) -> list[Message] | None:
        return list(map(json.loads, self.lines[recipient]))

    def backlog(self) -> int:
        return 0

    def populated(self) -> bool:
        return bool(self.running)

    def kill(self) -> None:
        self.agenda.clear()
        for books in self.books.values():
            books.open_connections = 0
        for party in list(self.running):
            self._exit(party, -9)

    def _after(self, party: str, ms: int, act: Callable[[], object]) -> None:
        heapq.heappush(self.agenda, (self.now + ms * 1000, next(self.order), party, act))

    def _busy(self, party: str) -> bool:
        return any(owner == party for _, _, owner, _ in self.agenda)

    def _say(self, party: str, message: Message | None) -> None:
        self.said.append((party, message))

    def _end(self, party: str) -> None:
        if self._busy(party):
            self._after(party, 1, partial(self._end, party))
        elif party == GUARD or "lingering-executor" not in self.plan.injections:
            self._exit(party, 0)

    def _exit(self, party: str, status: int) -> None:
        self.running.remove(party)
        self.said += [(party, None), (EXITS, {"name": party, "exit": status})]

    def _send(self, party: str, order: Message) -> None:
        request = order["request"]
        books, key = self.books[request["recipient"]], (request["recipient"], request["connection"])
        if key not in self.connections:
            self.connections[key] = books.accept(self.plan.identities[party])
        status, hold_ms = None, 0
        if request["path"]:
            words = (request[name] for name in ("method", "host", "path", "fields"))
            status, hold_ms = books.receive(self.connections[key], *words)

        def finish() -> None:
            if not request["keep_open"]:
                self._hang_up(request)
            self._say(party, {"type": "sent", "attempt": request["id"], "status": status})

        self._after(party, hold_ms + 1, finish)

    def _hang_up(self, request: Message) -> None:
        if self.connections.pop((request["recipient"], request["connection"]), None):
            self.books[request["recipient"]].open_connections -= 1
