"""One part of the application moves at a time, in the order of arrival.

A thread stops before each line of the user's files, and the event loop before each callback. While
one of them is alone it does not stop. ace only ever delays the application, so whatever happens
here could happen on a slow machine.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NamedTuple

from ace.adapters.calls.sweep.places import OwnFiles, Spot
from ace.schemas.calls.points import Moment


@dataclass(eq=False)
class Call:
    """A call that ace makes to the user's class. Until it has returned, it waits for no turn."""

    method: str
    done: threading.Event = field(default_factory=threading.Event)
    value: object = None
    error: BaseException | None = None
    on_loop: bool = False
    posted: bool = False
    """From a thread of its own, it left work for the event loop."""
    waited: bool = False
    """The application went on before it returned."""

    @property
    def pending(self) -> bool:
        return not self.done.is_set()


APPLICATION = Call("run")
APPLICATION.done.set()

ROLE: ContextVar[Call | None] = ContextVar("on whose behalf this code runs", default=None)


class Visit(NamedTuple):
    """A point. It is the same in another run if `id` is."""

    id: str
    moment: Moment
    spot: Spot
    number: int


class Turn(NamedTuple):
    thread: threading.Thread | None
    """None for a callback of the event loop."""
    go: Callable[[], object]


class Turns:
    def __init__(self, own: OwnFiles, target: str | None) -> None:
        self.own = own
        self.target = target
        self.visits: list[Visit] = []
        self.latest: dict[threading.Thread, Spot] = {}
        self.counting = False
        self.alone = False
        """One part alone can move, so it need not ask."""
        self.idle = False
        """Everything waits for the world outside, so time may pass."""
        self.halted = False
        """A point is reached, and nothing may move until ace has acted."""
        self.reached = False
        self.stepping = False
        """The event loop is inside a callback of the application."""
        self.waiting: deque[Turn] = deque()
        self.parked: set[threading.Thread] = set()
        self.errands: dict[threading.Thread, SimpleQueue[Callable[[], object] | None]]
        self.errands = defaultdict(SimpleQueue)
        """What each thread is to do while it is stopped. None lets it go on."""
        self.changed = threading.Event()
        self._lock = threading.RLock()
        self._counts: Counter[str] = Counter()
        self._labels: dict[Spot, str] = {}
        self._over = False

    def visit(self, moment: Moment, spot: Spot) -> None:
        if not self.counting:
            return
        with self._lock:
            self.latest[threading.current_thread()] = spot
            label = self._labels.get(spot) or self._labels.setdefault(spot, spot.label)
            name = f"{'before' if moment == 'line' else 'at'}:{label}"
            self._counts[name] += 1
            number = self._counts[name]
            name = name if number == 1 else f"{name}:{number}"
            if self.target is None:
                self.visits.append(Visit(name, moment, spot, number))
            elif name == self.target:
                self.counting = False
                self.halt()
                self.reached = True
                self.changed.set()

    def halt(self) -> None:
        with self._lock:
            self.halted = True
            self.accompany()

    def accompany(self) -> None:
        """From now on there is more than one part that can move."""
        self.alone = self.idle = False
        self.changed.set()

    def must_wait(self, turn: Turn) -> bool:
        with self._lock:
            if self.alone or self._over:
                return False
            self.idle = False
            self.waiting.append(turn)
        self.changed.set()
        return True

    def park(self) -> None:
        """Stop this thread until its turn. Meanwhile it does the errands that it is sent."""
        if self.alone:
            return
        thread = threading.current_thread()
        errands = self.errands[thread]
        self.parked.add(thread)
        try:
            if self.must_wait(Turn(thread, lambda: errands.put(None))):
                while errand := errands.get():
                    errand()
        finally:
            self.parked.discard(thread)

    def grant(self, sole: threading.Thread | None, between_steps: Callable[[], bool]) -> bool:
        """Let the next part move, if one waits. `sole` is the only thread that has work, if any."""
        with self._lock:
            if self.halted and between_steps():
                return False
            turn = next((it for it in self.waiting if it.thread or not self.stepping), None)
            if turn:
                self.waiting.remove(turn)
                self.stepping |= turn.thread is None
            self.idle = turn is None
            free = sole and not self.waiting and not self.halted
            self.alone = bool(free and (not turn or turn.thread in (None, sole)))
        if turn:
            turn.go()
        return turn is not None

    def end(self) -> None:
        with self._lock:
            self._over, self.counting = True, False
            self.alone = True
        while self.waiting:
            self.waiting.popleft().go()
