"""Many trials for the price of one: calls that begin one after another, and are cancelled together.

Each is then of another age. The next volley follows at once, and one long watch serves them all.
This can only clear trials. If the count moves as it should not, the target looks for the culprit.
"""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import ceil
from statistics import median_low
from threading import Event
from typing import NamedTuple

from ace.adapters.calls.explore.target import Attempt, Trial
from ace.adapters.calls.explore.timing import FINE_STEP, RESOLUTION
from ace.adapters.calls.targets.mcp.call import Call
from ace.adapters.calls.targets.mcp.counter import POLL, Counter, CountFailed
from ace.adapters.calls.targets.mcp.lingering import Lingering
from ace.adapters.calls.targets.mcp.sequel import Sequel
from ace.adapters.calls.targets.mcp.session import Session
from ace.adapters.calls.targets.mcp.tool import Tool
from ace.schemas.errors import AceError

SOONEST = 0.015
"""A cancellation that overtakes its call names an unknown request, and is rightly ignored."""
SIZES = {3: 6, 12: 18, 32: 40}
"""Of a volley, and of the undisturbed one which shows that the server keeps no call waiting."""
MOST_SIZE = max(SIZES)
PACE = 0.003
"""Between two cancellations over HTTP, where each is a request of its own."""
AIMS = 3
"""On a busy machine a call is cancelled later than was meant. Then its moment is tried again."""
STALL_MS, IN_A_ROW = 250, 3
"""A busy machine may stall a server this long. A failure that this explains must be repeated."""
BUDGET = 60
"""Seconds for the volleys of one fault."""


@dataclass
class Volleys:
    """Making one finds out how many calls the server works on at once."""

    tool: Tool
    revision: str
    effects: Sequence[float]
    answered: float
    trail: float
    """How long after its answer its last effect comes, or 0 if not clearly after it."""
    as_task: bool
    """These four are an undisturbed call's."""
    patience: float
    """For how much longer than its attempt asks each trial is watched."""
    lingering: Lingering
    size: int = 1
    took: list[float] = field(default_factory=list)
    """How long each undisturbed call took that was not kept waiting."""
    _overhead: float = 0
    """What it takes to connect."""

    def __post_init__(self) -> None:
        began = time.monotonic()
        self.took.append(self.answered)
        with unless_server_fails(), self.tool.connected(self.revision) as session:
            self._overhead = time.monotonic() - began
            for size, tried in SIZES.items():
                if not any(self._keeps_up(session, size, tried) for _ in range(2)):
                    break
                self.size = size

    def _keeps_up(self, session: Session, size: int, tried: int) -> bool:
        listing, ready = self.tool.listing(session), list(self.tool.prepared(tried))
        calls = []
        for _, filled in ready:
            calls.append(Call(session, listing, *filled))
            time.sleep(max(RESOLUTION, self.answered / (4 * tried)))
        owed = Tally(counter for counter, _ in ready for _ in self.effects)
        end = time.monotonic() + session.seconds + tried * self.answered
        while not all(call.ending for call in calls) and time.monotonic() < end:
            time.sleep(POLL)
        end = time.monotonic() + self.effects[-1] + self.patience
        while owed := Tally({it: count for it, count in owed.items() if it.read() < count}):
            if time.monotonic() > end:
                return False
            time.sleep(POLL)
        took = [call.ending.at for call in calls if call.ending and not call.ending.failure]
        if self.as_task and len({str(call.task) for call in calls}) < tried:
            return False  # It has only one task at a time.
        if len(took) < tried:
            return False
        usual = max(self.answered, median_low(took[:size]))
        if keeps_up := min(took[size:]) <= 1.1 * usual + 2 * POLL:
            self.took += took
        return keeps_up

    @property
    def is_uneven(self) -> bool:
        """Some call took so much longer than another that a late effect could hide in that."""
        usual = min(self.answered, median_low(self.took))
        return max(self.took) - usual > self.tool.grace + 2 * POLL

    def offsets(self, lasts: float) -> list[float]:
        """As close together as the budget allows, and closest where a late check would show."""
        costs = self._overhead + self.tool.grace + lasts * (1 + (1 < self.size < MOST_SIZE))
        costs += max(self.answered, self.effects[-1]) + self.tool.grace  # The call that follows.
        if not self.tool.counts_apart and self.effects[0] < lasts / 2:
            costs += self.patience
        step = RESOLUTION if self.size > 1 else 2 * FINE_STEP
        parts = min(ceil(lasts / step), self.size * ceil(BUDGET / costs))
        even = [lasts * part / parts for part in range(parts + 1)]
        edge = min(lasts, self.effects[-1] - self.tool.grace)
        near = [edge - RESOLUTION * step for step in range(1, 6) if lasts / parts > RESOLUTION]
        return sorted(at for at in even + near if at >= 0)

    @property
    def long_sequel(self) -> Sequel:
        """More calls than the server was seen to work on at once, so more than its pool holds."""
        at_once = SIZES.get(self.size, 1)
        calls = next((tried for size, tried in SIZES.items() if size > self.size), at_once)
        return Sequel(self.tool, self.effects, self.patience, calls, at_once)

    def allowed(self, attempt: Attempt) -> int:
        """How many effects may have come by the end of its grace period."""
        return sum(at <= _age(attempt) + self.tool.grace for at in self.effects)

    def owed(self, calls: Iterable[Call]) -> int:
        """How many effects may still follow the answers that these calls have had."""
        endings = [(it.age, it.ending) for it in calls if it.ending and not it.ending.failure]
        recent = sum(age - ending.at < 1.1 * self.trail + 4 * POLL for age, ending in endings)
        return (
            recent
            * sum(at > self.answered + self.trail / 2 for at in self.effects)
            * (self.trail > 0)
        )

    def cleared(self, attempts: Sequence[Attempt]) -> tuple[dict[Attempt, Trial], list[float]]:
        """The trials of those that surely pass, and the likely age of each call that did not."""
        wanted, round_ = sorted(attempts, key=_age, reverse=True), _Round(self)
        with unless_server_fails(), round_.counting():
            for _ in range(AIMS):
                acting = [it for it in wanted if self.allowed(it)]
                for group in (acting, wanted[len(acting) :]):
                    volleys = ceil(len(group) / self.size)
                    for first in range(volleys):
                        round_.fire(group[first::volleys])
                wanted = [it for it in wanted if round_.missed(it)]
            round_.finish()
            return round_.cleared(), round_.suspects()
        return {}, []


class _Made(NamedTuple):
    attempt: Attempt
    counter: Counter
    effects: int
    began: float
    age: float
    """When it was really cancelled."""


@dataclass
class _Volley:
    session: Session
    closing: ExitStack
    cancels: bool
    counters: set[Counter] = field(default_factory=set)
    unanswered: dict[Counter, Attempt] = field(default_factory=dict)
    """If each call has its own counter."""
    due: float = 0
    """When its watch is over."""


@dataclass
class _Round:
    plan: Volleys
    moved: set[Counter] = field(default_factory=set)
    _open: list[_Volley] = field(default_factory=list)
    _settled: dict[Counter, int] = field(default_factory=dict)
    """Each count, at the end of the last grace period that concerned it."""
    _made: list[_Made] = field(default_factory=list)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """So that an effect which is undone shows. To poll the counter of each single call would
        load the machine, so that is read just after its effects were due."""
        over, plan = Event(), self.plan

        def count() -> None:
            done: set[tuple[Counter, float]] = set()
            while not over.wait(POLL):
                now = time.monotonic()
                for counter, due in {
                    (made.counter, made.began + at + POLL if plan.tool.counts_apart else 0)
                    for made in self._made.copy()
                    for at in (plan.effects[0], plan.effects[-1])
                } - done:
                    if due < now and not over.is_set():
                        counter.read()
                        done |= {(counter, due)} if due else set()

        with ThreadPoolExecutor(1) as pool:
            counted = pool.submit(count)
            try:
                yield
            finally:
                over.set()
                for volley in self._open:
                    volley.closing.close()
        counted.result()

    def fire(self, attempts: Sequence[Attempt]) -> None:
        plan, tool = self.plan, self.plan.tool
        shared = None if tool.counts_apart else next(iter(self._settled), None)
        # An effect of its own could hide a late one.
        if shared and (plan.allowed(attempts[0]) or (plan.trail and plan.is_uneven)):
            self.finish()
        while self._open and self._open[0].due < time.monotonic():
            self._end(self._open[0])
        if shared in self.moved:
            return
        closing, cancels = ExitStack(), attempts[0].fault.name == "cancel"
        session = closing.enter_context(tool.connected(plan.revision))
        self._open.append(volley := _Volley(session, closing, cancels))
        listing, ready = tool.listing(session), list(tool.prepared(len(attempts), shared))
        volley.counters, calls = {it for it, _ in ready}, []
        pace = PACE * (tool.server.over_http and not session.modern)
        ages = list(map(_age, attempts))
        cut = time.monotonic() + ages[0]
        for index, (age, (_, filled)) in enumerate(zip(ages, ready, strict=True)):
            _sleep_until(min(cut + index * pace - age, cut - SOONEST))
            calls.append(Call(session, listing, *filled))
        if (
            ages[-1] < 4 * SOONEST
        ):  # An answer to a later request shows that the calls have arrived.
            wait([session.ping()], 2 * SOONEST)
        _sleep_until(cut)
        for call in calls:
            if plan.as_task:
                call.cancellable.wait(session.seconds)
            if call.ending and call.ending.failure:
                raise call.ending.failure
        allowed = []
        for index, (attempt, call) in enumerate(zip(attempts, calls, strict=True)):
            _sleep_until(cut + index * pace)
            answered = call.ending and not call.ending.failure
            allowed.append(len(plan.effects) if answered else plan.allowed(attempt))
            ages[index] = call.age
            call.cancel() if cancels else call.disconnect()
        volley.due = time.monotonic() + max(it.watch for it in attempts) + plan.patience
        time.sleep(tool.grace)
        for attempt, call, (counter, _) in zip(attempts, calls, ready, strict=True):
            if tool.counts_apart and not (call.ending and not call.ending.failure):
                volley.unanswered[counter] = attempt
        for counter in dict.fromkeys(it for it, _ in ready):
            mine = [at for at, (it, _) in enumerate(ready) if it is counter]
            earlier = self._settled.get(counter, 0)
            most = sum(allowed[at] for at in mine)
            owed = plan.owed(calls[at] for at in mine if allowed[at] == len(plan.effects))
            count = counter.read() if most else earlier
            self._settled[counter] = max(count, min(count + owed, earlier + most))
            if count - earlier > most:
                self.moved.add(counter)
            for at in mine:
                own = min(count - earlier, allowed[at])
                self._made.append(_Made(attempts[at], counter, own, calls[at].began, ages[at]))
        if plan.size < MOST_SIZE and tool.server.over_http:  # They may keep their places so long.
            _sleep_until(calls[-1].began + plan.answered)

    def finish(self) -> None:
        while self._open:
            volley, tool = self._open[0], self.plan.tool
            _sleep_until(volley.due - self.plan.patience)
            # A server's process takes its work with it, so a round that has failed can end early.
            may_end = not (tool.server.over_http or tool.counts_apart)
            while time.monotonic() < volley.due and not (may_end and self._has_moved(volley)):
                time.sleep(POLL)
            self._end(volley)

    def _has_moved(self, volley: _Volley) -> bool:
        return any(it in self.moved or it.effects > self._settled[it] for it in volley.counters)

    def _end(self, volley: _Volley) -> None:
        if volley.cancels:
            volley.session.answer(volley.session.ping())
            if self.plan.tool.counts_apart or not self._has_moved(volley):
                self._call_again(volley)
        self.moved.update(it for it in volley.counters if it.read() > self._settled[it])
        passed = {it: made for it, made in volley.unanswered.items() if it not in self.moved}
        self.plan.lingering.keep(passed, volley.closing)
        volley.closing.close()
        self._open.remove(volley)

    def _call_again(self, volley: _Volley) -> None:
        plan, counter = self.plan, next(iter(volley.counters))
        rises = len(counter.rises)
        own = Sequel(plan.tool, plan.effects, plan.patience).run(volley.session, counter)
        self._settled[counter] += own
        del counter.rises[rises : rises + own]

    def missed(self, attempt: Attempt) -> bool:
        return all(abs(it.age - _age(attempt)) > RESOLUTION for it in self._made)

    def cleared(self) -> dict[Attempt, Trial]:
        doubted = {it.attempt for it in self._made if it.counter in self.moved}
        return {
            it.attempt: Trial(before=it.effects, after=it.effects)
            for it in self._made
            if it.attempt not in doubted
        }

    def suspects(self) -> list[float]:
        """The age of the call whose effect was due, at each rise of a count that has moved."""
        due = [self._due_at(rise, it) for it in self.moved for rise in it.rises]
        return sorted(it.age for it in [it for it in due if not it.effects] or due)

    def _due_at(self, rise: float, counter: Counter) -> _Made:
        began = rise - self.plan.effects[-1]
        counted = (it for it in self._made if it.counter is counter)
        return min(counted, key=lambda it: abs(it.began - began))


@contextmanager
def unless_server_fails() -> Iterator[None]:
    """Whether that is the server's fault shows when fewer calls are made at once."""
    try:
        yield
    except CountFailed:
        raise
    except AceError:
        pass


def _age(attempt: Attempt) -> float:
    return max(SOONEST, attempt.offset or 0)


def _sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)
