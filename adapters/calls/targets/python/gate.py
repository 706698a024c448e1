"""Where one run can be held: its threads before each of the user's lines, its loop between steps.

ace only ever delays the application, so whatever happens here could happen on a slow machine. The
application lives on the thread that asked for the sweep, its home, which does ace's errands
whenever it waits here.
"""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from types import FrameType
from typing import Literal, NamedTuple, Protocol

from ace.adapters.calls.targets.python.places import Spot, Stack

BEGIN = "begin"
PATIENCE = 0.05
"""How long something may take, beyond a multiple of what it needs, before it counts as blocked."""
POLL = 0.003

Moment = Literal["begin", "step", "line"]


class State(Enum):
    GOING = auto()
    HELD = auto()
    YIELDING = auto()
    """A call of ace's is blocked, so the application goes on until that call returns."""
    OVER = auto()


@dataclass(eq=False)
class Call:
    """A call of one of the class's methods. All work that it starts is done on its behalf."""

    gate: "Gate"
    method: str
    pending: bool = False
    """ace waits for it to return, so nothing holds it."""
    instance: object = None
    """An earlier run's, if it is not this run's that is called."""
    value: object = None
    error: BaseException | None = None
    threads: list[threading.Thread] = field(default_factory=list)
    on_loop: bool = False
    tracer: Callable[[FrameType, str, object], object] | None = None
    """Follows the user's code that runs for it on any thread but the application's."""
    blocked: bool = False
    waited: bool = False
    """The application went on to another visit before it returned."""


ROLE: ContextVar[Call | None] = ContextVar("on whose behalf this code runs", default=None)


@dataclass(eq=False)
class Visit:
    """A point as the control came to it. It is the same in another run if `id` is."""

    id: str
    moment: Moment
    spots: Stack
    at: float = 0
    number: int = 1
    resident: object = None
    """The thread or task that came here, if it was there before `run`."""
    within_step: bool = False
    came: float = 0
    """Before the count that each visit begins with, while `at` is after it."""
    waits: bool = False
    """Its task has just begun a wait of its own, or its thread blocks after it."""
    # What happened between this visit and the next.
    blocked: bool = False
    idled: bool = False
    installed: bool = False


class Work(NamedTuple):
    """Something that may yet act."""

    name: str
    """The same in every run."""
    text: str
    role: Call | None
    own: bool
    """It runs the user's code, or one of the user's lines started it."""
    actor: object = None


class Stop(NamedTuple):
    """Where to hold a run: at a visit, or some time after it but no later than another."""

    visit: str
    offset: float = 0
    until: str | None = None
    request: int = 0
    """If not 0, its thread goes on until just before that request, counted from the visit."""


class Pump(Protocol):
    stepping: bool

    def has_calls(self) -> bool: ...
    def pump(self, seconds: float) -> None: ...
    def wake(self) -> None: ...


class Gate:
    def __init__(self, stop: Stop | None, labels: dict[Spot, str], *, splits_steps: bool) -> None:
        """Without a stop, the run is a control and its visits are kept."""
        self.stop = stop
        self.home = threading.current_thread()
        self.state = State.HELD
        self.began = 0.0
        self.opened = False
        self.reached: float | None = None
        """When the run came to the stop's visit."""
        self.returned = False
        """`run` has."""
        self.visits: list[Visit] = []
        self.latest: dict[threading.Thread, Visit] = {}
        self.moves = 0
        self.home_at = BEGIN
        self.home_spots: Stack = ()
        self.last_spots: Stack = ()
        """Of the latest visit on any thread."""
        self.explains = False
        """Effects are counted at every line, to learn which one causes each."""
        self.peeks = False
        """Even within the application's transaction, since that run decides no verdict."""
        self.loop: Pump | None = None
        self.splits_steps = splits_steps
        self.awaited: Call | None = None
        """The call whose return holds the application again."""
        self.parks_until = 0.0
        """When that call is taken to wait for a parked task, and not just for its loop."""
        self.parked: asyncio.Task[object] | None = None
        self.look: Callable[[], object] = int
        """Is called at each visit, to count the effects."""
        self.visited: Callable[[str, Moment], object] = lambda name, moment: None
        self.counting = False
        """Effects are being counted in passing, on a connection that the application uses too."""
        self.give_way: Callable[[], object] = int
        """Lets a blocked call go as far as it can."""
        self.errands: deque[Callable[[], object]] = deque()
        self.changed = threading.Condition()
        self._labels = labels
        self._counts: Counter[str] = Counter()

    def enter(self, state: State) -> None:
        with self.changed:
            if self.state is not State.OVER:
                self.state = state
                self.opened |= state is State.GOING
        self.notify()

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()
        if self.loop:
            self.loop.wake()

    def send(self, errand: Callable[[], object]) -> None:
        self.errands.append(errand)
        self.notify()

    def home_is_free(self) -> bool:
        """Whether it is in none of the user's code, and so holds no lock that it would not keep."""
        if self.loop:
            return not self.loop.stepping
        return self.returned or (self.home_at == BEGIN and self.state is State.HELD)

    def visit(
        self, moment: Moment, spots: Stack, resident: object = None, waits: bool = False
    ) -> None:
        """A part of the application has come to a point, and waits there if it is held."""
        came = time.monotonic() - self.began
        self.look()
        spot, at_home = spots[0], threading.current_thread() is self.home
        label = self._labels.get(spot) or self._labels.setdefault(spot, spot.label)
        name = f"{'before' if moment == 'line' else 'at'}:{label}"
        with self.changed:
            self.moves, self.last_spots = self.moves + 1, spots
            self._counts[name] += 1
            number = self._counts[name]
            name = name if number == 1 else f"{name}:{number}"
            if at_home:
                self.home_at, self.home_spots = name, spots
            if not self.stop:
                within = bool(at_home and self.loop and self.loop.stepping)
                now = time.monotonic() - self.began
                self.visits.append(Visit(name, moment, spots, now, number, resident, within, came))
                self.visits[-1].waits = waits
                self.latest[threading.current_thread()] = self.visits[-1]
            elif self.reached is None and name == self.stop.visit and not self.stop.request:
                self.reached = time.monotonic()
                self.enter(State.GOING if self.stop.offset else State.HELD)
            elif self.reached is not None and name == self.stop.until:
                self.enter(State.HELD)
        self.pause()
        self.visited(name, moment)

    def pause(self) -> None:
        if self.counting:
            self.wait(lambda: not self.counting)
        if self.state is State.GOING and not self.errands:
            return
        if self.state is State.YIELDING:
            self.notify()
            self.give_way()
        # A step that waits for this thread has to end before the loop can be held.
        if threading.current_thread() is self.home or self.wait(self.holdable, PATIENCE):
            self.wait(lambda: self.state is not State.HELD)

    @property
    def parks(self) -> bool:
        """Whether the application's tasks on an older loop are to wait, though the loop goes on."""
        state = self.state
        return state is State.HELD or (
            state is State.YIELDING and time.monotonic() < self.parks_until
        )

    def holdable(self) -> bool:
        return self.splits_steps or not (self.loop and self.loop.stepping)

    def wait(self, done: Callable[[], object], seconds: float = 86_400) -> bool:
        """Wait until `done`, or the run is over. False if the time ran out."""
        end, at_home = time.monotonic() + seconds, threading.current_thread() is self.home
        while True:
            while at_home and self.errands:
                self.errands.popleft()()
            with self.changed:
                if done() or self.state is State.OVER:
                    return True
                if (left := end - time.monotonic()) <= 0:
                    return False
                if not (at_home and (self.errands or (self.loop and self.loop.has_calls()))):
                    self.changed.wait(left)
                    continue
            if self.loop and not self.errands:
                self.loop.pump(left)
