"""A sweep of any target: controls, then each fault at each point, then a control again.

It decides only what to try next. What a trial proves is decided later, from the record.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from math import inf

from ace.adapters.calls.explore.target import Attempt, Control, Point, Target, Trial
from ace.adapters.calls.explore.timing import (
    PASSES,
    RESOLUTION,
    Probe,
    filling,
    offsets,
    widest_gap,
)
from ace.schemas.calls.sweep import MOST_POINTS, Fault, FaultName, Unseen
from ace.schemas.errors import AceError

LONG_WATCH = 2.0
"""How much longer a control is watched, where the target cannot know that all work has ended."""
MARGIN = 0.1
SCOUTS = 10
"""So many trials come before that long control, so that a plain violation need not wait for it."""
TRIES = 5
"""For a point that a run does not come to, and for a failure at a point to show again."""
TRIES_BY_TIME = 30
MOST_AT_ONCE = 32
"""Of one wait's offsets, so that a pass can end in time."""


@dataclass(eq=False)
class Tried:
    """One fault at one point, with the trials that tell its story."""

    fault: Fault
    point: Point
    trials: list[tuple[Attempt, Trial]] = field(default_factory=list)
    """The one that failed, if any did. Otherwise one for each outcome."""
    failed: bool = False
    probes: list[Probe] = field(default_factory=list)
    """Of a wait: each offset that was tried."""
    decided: bool = False
    """It cannot pass, whatever other trials would show."""
    explained: tuple[frozenset[FaultName], tuple[Attempt, Trial]] | None = None
    """Of a failure that did not repeat: the trial that stands if one of those faults has failed."""

    @property
    def id(self) -> str:
        return self.fault.case_id(self.point.id)


@dataclass(frozen=True)
class Explored:
    control: Control
    tried: Sequence[Tried] = ()
    """By fault, and then in the order of the run."""
    closing: Control | None = None
    untried: int = 0
    """Points beyond the limit."""
    lapsed: int = 0
    """Cases at optional points, to which no later run came."""
    horizon: float = 0
    """Until when, counted from the start of its run, each trial was watched at least."""
    spacing: float = 0
    """The widest gap between two offsets of any wait that passed."""


Search = Generator[list[Attempt], list[Trial], None]


@dataclass
class Explorer:
    target: Target
    only: str | None = None
    """The id of the one case to try."""
    most_points: int = MOST_POINTS
    progress: Callable[[int, int], object] = lambda done, total: None
    found: Callable[[Tried, Control], object] = lambda tried, control: None
    """Is given the first failure as soon as it is confirmed."""

    def explore(self) -> Explored:
        self._confirmed: set[Fault] = set()
        self._plan(self.target.control(0))
        if self._control.blind and self._cases and not self._control.watched:
            self._work(lambda: self._made >= SCOUTS or bool(self._confirmed))
            longer = self._later_control(LONG_WATCH)
            if len(longer.effects) not in (0, len(self._control.effects)) or longer.outdated:
                # Effects come later than the trials so far were watched, and may have been counted
                # for the wrong run. Now that all is quiet, the sweep starts again.
                self._confirmed.clear()
                self._plan(self.target.control(max(LONG_WATCH, longer.effects[-1] + MARGIN)))
        self._work(lambda: False)
        self._fill_gaps()
        closing = self._later_control(self._horizon) if self._cases else None
        for case in self._cases:
            if case.explained and self._any_failed(case.explained[0]):
                case.trials = [case.explained[1]]
        tried = [case for case in self._cases if case.trials]
        lapsed = len(self._cases) - len(tried)
        spacing = max((widest_gap(case.probes) for case in tried if not case.decided), default=0)
        return Explored(
            self._control, tried, closing, self._untried, lapsed, self._horizon, spacing
        )

    def _later_control(self, watch: float) -> Control:
        control = self.target.control(watch)
        cases = {(case.fault, case.point): case for case in self._cases}
        for attempt, trial in control.revised:
            if (case := cases.get((attempt.fault, attempt.point))) and not case.decided:
                self._decides(case, attempt, trial)
        return control

    def _plan(self, control: Control) -> None:
        self._control, self._made, self._began = control, 0, time.monotonic()
        points = control.points if control.effects and not control.error else ()
        first, last = (control.effects[0], control.effects[-1]) if points else (0, 0)
        self._horizon = 1.5 * last + MARGIN if control.blind and control.outside and points else 0

        def distance(point: Point) -> tuple[bool, float]:
            return point.at >= first, abs(first - point.at)

        nearest = sorted(points, key=distance)[: None if self.only else self.most_points]
        rank = {point: index for index, point in enumerate(nearest)}
        self._untried = len(points) - len(nearest)
        self._cases = [
            Tried(fault, point)
            for fault in self.target.faults
            for point in points
            if point in rank and (point.faults is None or fault.name in point.faults)
            if self.only in (None, fault.case_id(point.id))
        ]
        if self.only and points and not self._cases:
            problem = f"{self.target.subject.name} has no point {self.only}"
            raise AceError(problem, "its code may have changed; sweep every point again")
        self._waiting = deque(map(self._search, sorted(self._cases, key=lambda it: rank[it.point])))
        self._active: dict[Search, list[Attempt]] = {}

    def _fill_gaps(self) -> None:
        """Each pass goes over all waits. A fault that has failed already needs no closer look."""
        waits = {it: filling(it.probes) for it in self._cases if not it.point.offsets}
        for stride, seconds in PASSES.items():
            for case, passes in waits.items():
                if stride in passes and not case.decided and case.fault not in self._confirmed:
                    search = self._try(case, passes[stride], self._began + seconds)
                    self._waiting.append(search)
                    self._work(lambda: False)

    def _work(self, enough: Callable[[], bool]) -> None:
        """Give the target as many attempts at once as it takes, from as many searches."""
        while (self._waiting or self._active) and not enough():
            while self._waiting and sum(map(len, self._active.values())) < self.target.width:
                search = self._waiting.popleft()
                if attempts := next(search, None):
                    self._active[search] = attempts
            if not self._active:
                return
            done = len(self._cases) - len(self._waiting) - len(self._active)
            batch = [attempt for attempts in self._active.values() for attempt in attempts]
            trials = {}
            for attempt, trial in self.target.attempt(batch):
                done += attempt not in trials and attempt.offset is None
                trials[attempt] = trial
                self.progress(done, len(self._cases))
            self._made += len(batch)
            for search, attempts in list(self._active.items()):
                try:
                    self._active[search] = search.send([trials[attempt] for attempt in attempts])
                except StopIteration:
                    del self._active[search]

    def _search(self, case: Tried) -> Search:
        point = case.point
        if not point.lasts:
            return self._at_point(case)
        if point.offsets:
            return self._try(case, [point.offsets])
        return self._try(case, offsets(point.lasts, self._within(point), case.probes))

    def _within(self, point: Point) -> list[float]:
        """The offsets at which the control had an effect."""
        return [at - point.at for at in self._control.effects if 0 <= at - point.at <= point.lasts]

    def _attempt(self, case: Tried, offset: float | None = None) -> Attempt:
        left = self._horizon - case.point.at - (offset or 0)
        if not case.fault.withdraws:  # A second run may have all the way to go.
            left = self._horizon
        return Attempt(case.fault, case.point, offset, max(left, MARGIN) if self._horizon else 0)

    def _at_point(self, case: Tried) -> Search:
        optional = case.point.optional and not self.only
        for _ in range(2 if optional else TRIES):
            [trial] = yield [attempt := self._attempt(case)]
            if trial.reached or trial.error or trial.unseen:
                break
        else:
            if optional:
                return
        case.trials = [(attempt, trial)]
        self._decides(case, attempt, trial)

    def _try(self, case: Tried, groups: Iterable[Sequence[float]], until: float = inf) -> Search:
        point, effects = case.point, self._control.effects
        due = sum(at - point.at <= point.lasts for at in effects) if self._within(point) else 0
        width = len(point.offsets) or min(self.target.width, MOST_AT_ONCE)
        kept = {_outcome(trial): (attempt, trial) for attempt, trial in case.trials}
        for group in groups:
            for start in range(0, len(group), width):
                if time.monotonic() > until:
                    return
                attempts = [self._attempt(case, offset) for offset in group[start:][:width]]
                for attempt, trial in zip(attempts, (yield attempts), strict=True):
                    if case.decided or self._decides(case, attempt, trial):
                        return
                    if trial.reached:
                        early = trial.before is not None and trial.before < due
                        case.probes.append(Probe(attempt.offset or 0, _outcome(trial), early))
                        kept.setdefault(_outcome(trial), (attempt, trial))
                if kept or not point.optional or self.only:
                    case.trials = [kept[outcome] for outcome in sorted(kept)] or [(attempt, trial)]

    def _decides(self, case: Tried, attempt: Attempt, trial: Trial) -> bool:
        if trial.reached and self._fails(case.fault, trial):
            self._confirm(case, attempt, trial)
        elif trial.error or trial.unseen:
            case.trials = [(attempt, trial)]
        else:
            return False
        case.decided = True
        return True

    def _fails(self, fault: Fault, trial: Trial) -> bool:
        most = trial.before if fault.withdraws else len(self._control.effects)
        return not trial.error and (trial.died or (most is not None and (trial.after or 0) > most))

    def _any_failed(self, faults: frozenset[FaultName]) -> bool:
        return any(fault.name in faults for fault in self._confirmed)

    def _confirm(self, case: Tried, attempt: Attempt, trial: Trial) -> None:
        """A failure may be another trial's late effect, or ace's own haste. So until one of its
        fault has shown again alone, it accuses nobody."""
        if trial.shared or not (trial.sure or case.fault in self._confirmed):
            for again in islice(_repeats(attempt), 1 if self._any_failed(trial.shared) else None):
                *_, (_, seen) = self.target.attempt([again])
                if self._fails(case.fault, seen):
                    attempt, trial = again, seen
                    break
            else:
                doubt = Unseen(code="not_repeated")
                case.trials = [(attempt, replace(trial, unseen=[*trial.unseen, doubt]))]
                case.explained = trial.shared, (again, seen)
                return
        case.trials, case.failed = [(attempt, trial)], True
        if not self._confirmed:
            self.found(case, self._control)
        self._confirmed.add(case.fault)


def _outcome(trial: Trial) -> tuple[int, ...]:
    return trial.refused, trial.before or 0, trial.after or 0


def _repeats(attempt: Attempt) -> Iterator[Attempt]:
    if (offset := attempt.offset) is None:
        return (replace(attempt, alone=True) for _ in range(TRIES))
    shifts = islice(cycle((0, -0.5, 0.5, 0, -1, 1, 0, -2, 2)), TRIES_BY_TIME)
    return (replace(attempt, alone=True, offset=max(0, offset + it * RESOLUTION)) for it in shifts)
