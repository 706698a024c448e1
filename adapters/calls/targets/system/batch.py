"""Injecting faults, one trial after another, with all their waiting done together at the end.

Only one trial is on its way to its point at a time, so no other holds the worker that it needs.
Restarts are what takes time. So as many trials as a service can hold wait at their points for one
crash of that service, a last crash takes every service, and only then is `run` sent again for all.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

from ace.adapters.calls.explore.target import Attempt, Point, Trial
from ace.adapters.calls.targets.system.stage import Stage
from ace.adapters.calls.targets.system.steps import REVOKED, Answer
from ace.adapters.calls.targets.system.traffic import WORKERS, Run, Spot
from ace.schemas.calls.sweep import Unseen
from ace.schemas.calls.system import Passage, Way
from ace.schemas.errors import AceError

LATE_SECONDS = 2.0
"""How long a retry or a recovery is waited for, unless `stall_ms` is longer."""
MOST_PARKED = 12
"""Fewer than the connections of a usual pool."""

Place = Spot | Literal["begin", "time", "effect", "end"]


class Stopped(Exception):
    """An undisturbed run has no effect any more, even after a restart."""


@dataclass(frozen=True)
class Known:
    """What the controls showed."""

    places: Mapping[Point, Place]
    run: Run
    effects: int
    lasts: float
    effect_role: str | None
    """None if no message was seen to cause the effect."""

    def acts(self, place: Place, way: Way = "request") -> bool:
        """Whether it is the request that causes the effect, or the reply to that."""
        cause = self.run.effect_message
        if not (cause and isinstance(place, Spot)):
            return False
        return (place.key.wire, place.key.way, place.key.label) == (cause.wire, way, cause.label)


@dataclass(eq=False)
class Made:
    """A trial that is still being watched."""

    attempt: Attempt
    run: Run
    reached: bool = True
    refused: bool = False
    before: int | None = None
    error: Unseen | None = None
    faulted_at: float = 0
    only_if_failed: bool = False
    """It is a further trial of its attempt, and stands for that only if it fails."""

    def exceeds(self, usual: int) -> bool:
        most = self.before if self.attempt.fault.withdraws else usual
        return most is not None and len(self.run.effects) > most

    def trial(self) -> Trial:
        details = Passage(happenings=self.run.happenings[:])
        return Trial(
            reached=self.reached,
            refused=self.refused,
            before=self.before,
            after=len(self.run.effects),
            error=self.error,
            details=details.model_dump(mode="json", exclude_defaults=True),
        )


@dataclass
class Batch:
    stage: Stage
    known: Known
    room: dict[str, int]
    """How many trials each role has been able to hold at once."""
    made: list[Made] = field(default_factory=list)
    witness: Run | None = None
    """An undisturbed run after the faults that can do lasting harm. It is watched with the rest."""
    _blocked: Counter[tuple[str, int]] = field(default_factory=Counter)

    def inject(self, attempts: Sequence[Attempt]) -> Iterator[Made]:
        def of(*names: str) -> list[Attempt]:
            return [attempt for attempt in attempts if attempt.fault.name in names]

        # A retry that is stored, with a long back-off, has all the sweep's time to come.
        for attempt in of("cut") if of("crash") else ():
            if self.known.acts(self.known.places[attempt.point], "reply"):
                self._make(attempt, self.cut).only_if_failed = True
        yield from self._crashes(of("crash", "revoke_crash"))
        yield from (self._make(it, self.cut) for it in of("cut"))
        yield from (self._make(it, self.stall) for it in of("stall"))
        if self.made:
            self.witness = self.wake()
        yield from (self._make(it, self._revoke) for it in of("revoke"))
        yield from (self._make(it, self._twice) for it in of("twice"))

    def watch(self, enough: Callable[[], bool], at_least: float) -> None:
        """Wait until nothing of any trial has moved for a while, and count them all."""
        stage, runs = self.stage, [made.run for made in self.made]
        late = max(LATE_SECONDS, (stage.system.stall_ms or 0) / 1000)
        ends = [made.faulted_at + max(made.attempt.watch, at_least) for made in self.made]
        if self.witness:
            ends.append(lapse := (self.witness.began or 0) + late)
            crashed = [it for it in self.made if it.attempt.fault.name == "crash" and it.reached]
            if crashed and (stage.system.stall_ms or crashed[0].attempt.alone):
                # A client may also try again when the locks of the dead have run out.
                stage.until(enough, lapse - time.monotonic(), 0.005)
                for made in () if enough() else crashed:
                    self._run_again(made.run)
        stage.wake(stage.timeout, stage.timeout)  # Then the queue has been worked off.
        stage.until(enough, max(ends, default=0) - time.monotonic(), 0.005)
        stage.until(lambda: stage.is_quiet(runs), stage.timeout + len(runs) * stage.quiet)
        for run in (*runs, *filter(None, [self.witness])):
            stage.count(run)

    def _make(self, attempt: Attempt, fault: Callable[[Made], None]) -> Made:
        made = self.reach(attempt)
        if made.reached:
            fault(made)
        self.leave(made)
        return made

    def leave(self, made: Made) -> None:
        stage, run = self.stage, made.run
        run.let_go()
        if not run.sent:
            stage.send_run(run)
        made.faulted_at = time.monotonic()
        self.made.append(made)
        if self.known.effect_role is None:  # No message tells when to count, or when it is over.
            left = 1.2 * self.known.lasts - (made.attempt.offset or made.attempt.point.at)
            stage.until(lambda: stage.count(run) < 0, left + 0.02, 0.003)

    def keep_if_revoked(self, made: Made) -> bool:
        """Ends a further trial of a point. One that was not revoked needs no watching."""
        made.only_if_failed = True
        made.run.let_go()
        if made.before is not None:
            self.leave(made)
        return made.before is not None

    def has_failed(self) -> bool:
        """Whether that shows already, of a batch of one revocation."""
        stage, [made] = self.stage, self.made
        stage.until(lambda: stage.is_quiet([made.run]), stage.timeout)
        return made.before is not None and stage.count(made.run) > made.before

    def reach(self, attempt: Attempt, hurry: float | None = None) -> Made:
        """`hurry` is all the time that it gets, where other trials may be in its way."""
        stage, place = self.stage, self.known.places[attempt.point]
        seconds = hurry or stage.timeout
        aim = place if isinstance(place, Spot) else None
        if self.made and (not aim or aim.key.guessed or attempt.fault.name == "stall"):
            last = self.made[-1].run
            stage.until(lambda: stage.is_quiet([last]), 2 * stage.quiet)
        made = Made(attempt, run := stage.prepare(aim, hurry))
        if place == "begin":
            return made
        stage.send_run(run)

        def over() -> bool:
            if not stage.is_quiet([run]):
                return False
            return not run.sent[0].result().ok or stage.count(run) >= self.known.effects

        match place:
            case "time":
                time.sleep(max(0, (run.began or 0) + (attempt.offset or 0) - time.monotonic()))
            case "effect":
                made.reached = stage.until(lambda: stage.count(run), seconds)
            case "end":
                made.reached = stage.until(over, seconds) and bool(run.effects)
            case Spot(key):
                came = stage.until(lambda: run.held or over(), seconds)
                made.reached = run.held
                if not came and not hurry:
                    run.let_go()
                    self.wake()
                elif run.held and attempt.fault.withdraws and key.role != self.known.effect_role:
                    # Whoever has the job goes on. Racing it would blame the wrong message.
                    stage.until(lambda: _rests(run), stage.quiet)
        return made

    def _revoke(self, made: Made) -> None:
        self.await_revocation(made, self.ask_to_revoke(made))

    def ask_to_revoke(self, made: Made) -> Future[Answer]:
        stage, run = self.stage, made.run
        run.note("revoke", stage.client.service_of("revoke"))
        run.revoking, stage.traffic.current = True, run
        return stage.send_revoke(run)

    def await_revocation(self, made: Made, asking: Future[Answer]) -> None:
        stage, run = self.stage, made.run
        with ExitStack() as braking:
            if not wait([asking], stage.patience).done:
                run.revoking = False
                held = next((it.service for it in reversed(run.happenings) if it.held), None)
                if held and stage.role(held) != WORKERS:
                    # Only that service goes on, or its worker would race the revocation.
                    run.brake = Future()
                    braking.callback(run.brake.set_result, None)
                run.let_go()
                wait([asking], stage.patience if run.brake else 0)
        answer, run.revoking = asking.result(), False
        if str(answer) not in REVOKED and answer.broken and (run.held or stage.disturbed):
            run.let_go()
            stage.until(lambda: stage.is_quiet([run]), stage.patience)
            answer = stage.send_revoke(run).result()
        revoked = REVOKED.get(str(answer))
        if revoked is None:
            made.error = Unseen(code="revoke_promises_nothing", values={"answer": str(answer)})
            return
        made.refused = not revoked
        made.before = stage.count(run) if revoked else None
        run.note("revoked" if revoked else "too_late", stage.client.service_of("revoke"))

    def _twice(self, made: Made) -> None:
        stage, run = self.stage, made.run
        stage.send_run(run)
        if run.held:
            stage.until(lambda: time.monotonic() - run.active_at > stage.quiet, stage.timeout)

    def stall(self, made: Made) -> None:
        self.stage.disturbed = True
        made.run.note("stall")
        self.stage.until(lambda: False, (self.stage.system.stall_ms or 0) / 1000, 0.005)

    def sever(self, made: Made) -> None:
        self.stage.disturbed = True
        made.run.note("cut")
        made.run.lose_requests()
        made.run.let_go(cut=True)

    def cut(self, made: Made) -> None:
        self.sever(made)
        wait(made.run.sent, self.stage.patience)
        self._run_again(made.run)

    def _run_again(self, run: Run) -> None:
        """A client tries until it gets through."""
        for _ in range(5):
            self.stage.send_run(run)
            if not wait(run.sent[-1:], self.stage.patience).done:
                return
            if run.sent[-1].result().kind != "none":
                return
            time.sleep(0.05)
            self.stage.revive()

    def _crashes(self, attempts: Sequence[Attempt]) -> Iterator[Made]:
        if not attempts:
            return
        stage, everyone = self.stage, list(self.stage.system.services)
        groups: dict[str | None, deque[Attempt]] = {WORKERS: deque(), None: deque()}
        for attempt in sorted(attempts, key=lambda it: (it.point.id == "effect", it.point.at)):
            place = self.known.places[attempt.point]
            role = place.key.role if isinstance(place, Spot) else None
            groups.setdefault(role, deque()).append(attempt)
        crashed: list[Made] = []
        for role, waiting in groups.items():
            while waiting:
                parked: list[Made] = []
                yield from self._park(role, waiting, parked, crashed)
                is_last = not any(groups.values())
                at_once = any(self.known.places[it.attempt.point] == "effect" for it in parked)
                if (parked and role is not None) or at_once or (is_last and crashed):
                    self._crash(everyone if is_last or role is None else stage.cast(role), crashed)
        forgotten = crashed and stage.client.count(self.known.run.ids) < self.known.run.last_count
        for made in crashed:
            if forgotten:
                made.error = Unseen(code="count_lost_in_crash")
            self._run_again(made.run)
            made.faulted_at = time.monotonic()
            self.made.append(made)

    def _park(
        self, role: str | None, waiting: deque[Attempt], parked: list[Made], crashed: list[Made]
    ) -> Iterator[Made]:
        """Bring trials to their points, until the next is stuck behind those that are held."""
        while waiting and (role is None or len(parked) < self.room.get(role, MOST_PARKED)):
            if role is None or not parked:
                made = self.reach(waiting[0])
            elif squeezed := self._squeeze_in(waiting[0]):
                made = squeezed
            else:
                # An API may be blocked by just this message. Then the next crash gets more.
                self._blocked[role, len(parked)] += 1
                if role == WORKERS or self._blocked[role, len(parked)] > 2:
                    self.room[role] = len(parked)
                return
            waiting.popleft()
            if made.reached and made.attempt.fault.withdraws:
                self._revoke(made)
            if not made.reached or made.refused or made.error:
                self.leave(made)
            elif made.run.passage.done():
                crashed.append(self._played_out(made))
            else:
                parked.append(made)
                crashed.append(made)
            yield made

    def _played_out(self, made: Made) -> Made:
        """Its message had to go before the revocation. What came of that race is the business of
        the plain revocation at this point, so this trial is about the restart alone."""
        self.stage.until(lambda: self.stage.is_quiet([made.run]), self.stage.timeout)
        made.before = self.stage.count(made.run)
        return made

    def _squeeze_in(self, attempt: Attempt) -> Made | None:
        stage, place = self.stage, self.known.places[attempt.point]
        is_worker = isinstance(place, Spot) and place.key.role == WORKERS
        try:
            hurry = (2 * stage.quiet if is_worker else stage.patience) + 2 * attempt.point.at
            made = self.reach(attempt, hurry)
        except AceError:
            return None
        if made.reached or made.run.effects:
            return made
        made.run.let_go()
        return None

    def _crash(self, names: Sequence[str], trials: Sequence[Made]) -> None:
        stage = self.stage
        stage.disturbed, stage.traffic.current = True, None
        for run in (made.run for made in trials):
            dead = {it.service for it in run.happenings if it.kind == "crash"}
            for name in (name for name in names if name not in dead):
                run.note("crash", name)
            run.lose_requests()
        stage.restart(names)
        if not stage.traffic.fetchers or len(names) == len(stage.system.services):
            self.wake()

    def wake(self) -> Run:
        stage = self.stage
        for again in (False, True):
            if again:
                stage.restart(stage.system.services)
            for probe in stage.wake(0.25 + self.known.lasts, stage.timeout * (1 + 2 * again)):
                if probe.effects:
                    return probe
        raise Stopped


def _rests(run: Run) -> bool:
    return time.monotonic() - run.active_at > 0.015 and not run.awaited
