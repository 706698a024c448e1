"""Which trial each message belongs to, and what ace keeps of it.

A message belongs to the trials whose ids it holds, or else to the owner of its request or its
transaction. One that names nobody is guessed to be part of what its service was last seen to work
on, unless the service sends it when idle too, as a poll or a heartbeat is. A short id, such as a
row's number, can correct that guess.
"""

import base64
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ace.adapters.calls.targets.system.framing import Message
from ace.adapters.calls.targets.system.steps import Answer, Ids
from ace.adapters.calls.targets.system.trail import Key, Step, Trail
from ace.schemas.calls.system import Happening, Kind, Way

SHORTEST_ID = 8
"""A shorter one, such as a row's number, occurs everywhere by chance."""
REPEATS = 3
"""A message that recurs more often than this beyond the control's count is taken for polling."""
MOST_LOST = 10
MOST_HAPPENINGS = 2_000
WORKERS = ""
"""The role of every service that nothing addresses, since any of them may take a job."""


class Spot(NamedTuple):
    """A message as it recurs in every run."""

    key: Key
    visit: int


@dataclass(eq=False)
class Run:
    """One prepared approval, and all that is seen of it."""

    ids: Ids
    aim: Spot | None = None
    careful: bool = False
    """Effects are counted at every message, to learn which one causes them."""
    began: float | None = None
    sent_at: float = 0
    """When `run` was last sent."""
    active_at: float = 0
    """When something of it last happened, other than polling."""
    happenings: list[Happening] = field(default_factory=list)
    spots: dict[Spot, float] = field(default_factory=dict)
    """When each came, in seconds since the run began."""
    visits: Counter[Key] = field(default_factory=Counter)
    unanswered: dict[Message, int] = field(default_factory=dict)
    """Requests on their way, each with its position among the happenings."""
    awaited: set[Message] = field(default_factory=set)
    """Those of them that are surely its own, and not a worker's wait for its next job."""
    held: bool = False
    passage: Future[bool] = field(default_factory=Future)
    """Whether the message that is held goes on, or its connection is closed."""
    last_words: bytes = b""
    """What the service is sent before that connection is closed."""
    brake: Future[None] | None = None
    """While it is set and not done, the workers' messages wait."""
    others: Future[None] | None = None
    """While it is set and not done, the messages of all workers but the holder wait."""
    holder: str = ""
    """The service whose message is or was held."""
    trail: Trail = field(default_factory=Trail)
    on_step: Callable[[Step, Happening], Future[None] | None] | None = None
    """Each message waits for what this returns."""
    revoking: bool = False
    """Its revocation is under way, and nothing else of it is."""
    revocation: list[Key] = field(default_factory=list)
    """The requests that the services sent for that."""
    lose_at: int = 0
    """The revocation's request of that number is lost."""
    lose_with: int | None = None
    """The HTTP error with which that is answered."""
    loses_reply: bool = False
    """That request arrives, and its reply is lost instead."""
    doomed: Message | None = None
    fails_at: Spot | None = None
    """That request is lost too, or answered with `lose_with`."""
    jolted: bool = False
    """A crash that was meant for another trial may have hit it in mid-course."""
    outage: tuple[Key, float] | None = None
    """Each such message is lost, until that time."""
    retry_lost_at: float = 0
    """When a retry last failed whose first try may have had its effect."""
    split_at: int = 0
    pause_at: Spot | None = None
    split: Future[None] | None = None
    """A second message waits for this: the revocation's request of that number, or that spot."""
    sent: list[Future[Answer]] = field(default_factory=list)
    effects: list[float] = field(default_factory=list)
    """When each was counted. One that is later undone stays."""
    last_count: int = 0
    counting: threading.Lock = field(default_factory=threading.Lock)

    def note(self, kind: Kind, service: str = "") -> None:
        self.active_at = time.monotonic()
        self.happenings.append(Happening(kind=kind, service=service))

    def note_restart(self) -> None:
        """It was revoked, and a service that starts may take it up again."""
        if all(it.kind != "restarted" for it in self.happenings):
            self.happenings.append(Happening(kind="restarted"))

    def without_ids(self, label: str) -> str:
        """Labels already lack whatever has a digit, but an id may be all letters."""
        for value in self.ids.values():
            if isinstance(value, str) and value in label:
                label = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "*", label)
        return label

    def is_out(self, spot: Spot) -> bool:
        key, until = self.outage or (None, 0)
        return spot.key == key and spot.visit <= MOST_LOST and time.monotonic() < until

    def lose_requests(self) -> None:
        self.unanswered.clear()
        self.awaited.clear()

    def resume(self) -> None:
        self.pause_at = None
        for waiting in (self.split, self.others):
            if waiting and not waiting.done():
                waiting.set_result(None)

    def let_go(self, *, cut: bool = False) -> None:
        self.aim = None
        if not cut:
            self.resume()
        if not self.passage.done():
            self.passage.set_result(not cut)

    def hold_next(self, aim: Spot) -> None:
        """Let the message that is held go on, and hold that one."""
        passage, self.passage, self.held = self.passage, Future(), False
        self.aim, self.active_at, self.revoking = aim, time.monotonic(), False
        if not passage.done():
            passage.set_result(True)

    @property
    def effect_message(self) -> Happening | None:
        return next((self.happenings[it.by] for it in self.happenings if it.by is not None), None)


class Owner(NamedTuple):
    runs: tuple[Run, ...]
    guessed: bool = False


_NOBODY, _ACE = Owner(()), Owner((), guessed=True)


@dataclass(eq=False)
class Link:
    """One connection."""

    service: str
    role: str
    wire: str
    owner: Owner | None = None
    """That of its transaction."""
    last_words: bytes = b""
    revokes: bool = False
    """Its last request, or its transaction, is part of a revocation."""


class _ShortIds:
    """They are believed only in a kind of request that has been seen to carry its trial's."""

    def __init__(self) -> None:
        self._runs: dict[bytes, Run] = {}
        self._constant: dict[str, set[bytes]] = {}
        self._carried: Counter[str] = Counter()

    def expect(self, run: Run) -> None:
        values = (str(it).encode(errors="replace") for it in run.ids.values())
        self._runs.update({it: run for it in values if len(it) < SHORTEST_ID})

    def correct(self, guess: tuple[Run, ...], shape: str, data: bytes) -> tuple[Run, ...]:
        if not self._runs:
            return guess
        words = set(re.findall(rb"[\w-]+", data[:4096]))
        self._constant[shape] = constant = words & self._constant.get(shape, words)
        named = {run for word in words - constant if (run := self._runs.get(word))}
        if named.intersection(guess):
            self._carried[shape] += 1
        elif named and self._carried[shape] >= REPEATS:  # A length may look like an older id.
            return (max(named, key=lambda run: run.began or 0),)
        return guess


class Traffic:
    def __init__(self, counted_by: str) -> None:
        self.current: Run | None = None
        self.idle = False
        """No trial is under way, so whatever is sent now is sent all the time."""
        self.usual: Mapping[Key, int] = {}
        """How often each message comes in an undisturbed run."""
        self.effect_message: tuple[str, str] | None = None
        """Its wire and label. Effects are counted at its reply, before anything can undo them."""
        self.counts: list[Run] = []
        """The runs whose effects are being counted. That step may use the wires too."""
        self.fetchers: set[str] = set()
        """The workers that ask for their jobs, so that none is lost while they are down."""
        self.pollers: set[str] = set()
        """The workers that send something when they are idle."""
        self.starting: set[str] = set()
        """Those of them that have not done so since they were restarted for the current trial."""
        self._counted_by = counted_by
        self._counting: set[str] = set()
        self._background: set[tuple[str, str, Way, str]] = set()
        self._has_restarted = False
        self._ids: dict[bytes, Run | None] = {}
        self._short_ids = _ShortIds()
        self._working_on: dict[str, tuple[Run, ...]] = {}
        self._owners: WeakKeyDictionary[Message, Owner | None] = WeakKeyDictionary()

    def expect(self, run: Run) -> None:
        """A value that two trials share is no id. The relay reads the table, so it is replaced."""
        ids = {it: None if it in self._ids else run for it in _spellings(run.ids)}
        self._ids = dict(list(self._ids.items())[-4000:]) | ids
        self._short_ids.expect(run)

    def jolt(self, quiet: float, but: Collection[Run] = ()) -> None:
        """A service is about to be killed."""
        for run in set(self._ids.values()).difference(but):
            if run and (run.awaited or time.monotonic() - run.active_at < quiet):
                run.jolted = True

    def begin(self, run: Run) -> None:
        run.sent_at = time.monotonic()
        run.began = run.began or run.sent_at
        self.current, self._working_on, self._has_restarted = run, {}, False

    def restart_for(self, run: Run) -> None:
        """What the services now do as they start may be for this run."""
        self.current, self._working_on, self._has_restarted = run, {}, True
        self.starting = set(self.pollers)

    def is_stray(self, key: Key) -> bool:
        """A new request without an id is believed on a wire where the role's requests never have
        one, as when rows are known by their numbers."""
        named = (it[:3] for it in self.usual if not it.guessed)
        return key.guessed and key not in self.usual and (key.role, key.wire, "request") in named

    def spots(
        self, link: Link, message: Message, data: bytes
    ) -> Iterator[tuple[Run, Spot, Step | None]]:
        """The runs that a message belongs to, and which of their messages it is."""
        owner = self._owner(link, message, data)
        if message.way == "request" or message.asked:
            link.owner = self._owners[message] = owner
        link.revokes &= message.continues or message.way == "reply"
        if not owner or not message.label:
            return
        for run in owner.runs:
            if (run.began or run.revoking) and len(run.happenings) < MOST_HAPPENINGS:
                label = run.without_ids(message.label)
                key = Key(link.role, link.wire, message.way, label, owner.guessed)
                run.visits[key] += 1
                spot = Spot(key, run.visits[key])
                run.spots.setdefault(spot, time.monotonic() - (run.began or 0))
                spare = 0 if key.guessed and self.usual and not run.revoking else REPEATS
                wanted = spot in (run.aim, run.pause_at, run.fails_at) or run.is_out(spot)
                step = self._follow(run, link, message, spot)
                wanted |= bool(step and run.on_step)
                wanted |= run.trail.is_closed and (key.wire, label) == self.effect_message
                if spot.visit <= self.usual.get(key, 0) + spare or wanted:
                    run.active_at = time.monotonic()
                    yield run, spot, step

    def _follow(self, run: Run, link: Link, message: Message, spot: Spot) -> Step | None:
        key, trail, effects = spot.key, run.trail, len(run.effects)
        link.revokes |= run.revoking and link.role != WORKERS and key.way == "request"
        is_stray = self.is_stray(key)
        most = self.usual.get(key, 0) + (REPEATS if is_stray else MOST_LOST)
        if link.revokes or spot.visit > most:
            return None
        if key.way == "request":
            return trail.request(link.service, key, effects, is_stray=is_stray)
        if is_stray:
            return None
        asker = self._owners.get(message.asked) if message.asked else None
        follow = trail.reply if asker and run in asker.runs else trail.fetch
        return follow(link.service, key, effects)

    def _owner(self, link: Link, message: Message, data: bytes) -> Owner | None:
        inherited = link.owner if message.continues else None
        if message.asked:
            inherited = self._owners.get(message.asked)
        if inherited is _ACE or (not inherited and self._is_count(link, message)):
            return _ACE
        if message.asked and inherited and inherited.runs and not inherited.guessed:
            return inherited
        if named := tuple({run: 0 for it, run in self._ids.items() if run and it in data}):
            if message.asked:  # It was asked for work, and got ours.
                self._background.add((link.role, link.wire, "request", message.shape))
                self.fetchers |= {link.service} if link.role == WORKERS else set()
            self._working_on[link.service] = named
            return Owner(named)
        if inherited and (inherited.runs or message.empty):
            return inherited
        if not message.label:
            return None
        habit = (link.role, link.wire, message.way, message.shape)
        if self.idle:
            self._background.add(habit)
            self.pollers |= {link.service} if link.role == WORKERS else set()
        if habit in self._background:
            self.starting.discard(link.service)
            return _NOBODY
        key = Key(link.role, link.wire, message.way, message.label, guessed=True)
        if self._has_restarted and link.service not in self._working_on and self.is_stray(key):
            return _NOBODY  # Such as a migration.
        guess = self._working_on.get(link.service, (self.current,)) if self.current else ()
        if message.way == "request":
            guess = self._short_ids.correct(guess, message.shape, data)
        return Owner(guess, guessed=True) if guess else _NOBODY

    def _is_count(self, link: Link, message: Message) -> bool:
        if link.service != self._counted_by or not self.counts or message.way == "reply":
            return False
        if self.idle:
            self._counting.add(message.shape)
        return bool(message.label) and message.shape in self._counting


def _spellings(ids: Ids) -> Iterator[bytes]:
    """Plain; inside base64, at each alignment; and for a UUID, bare and as its 16 bytes."""
    for value in {str(it) for it in ids.values() if len(str(it)) >= SHORTEST_ID}:
        yield (plain := value.encode(errors="replace"))
        for skip in range(3):
            yield base64.b64encode(plain[skip:][: (len(plain) - skip) // 3 * 3])
        if re.fullmatch(r"[0-9a-f]{32}", bare := value.replace("-", "").lower()):
            yield from (bare.encode(), bytes.fromhex(bare))
