"""Injecting faults, one trial after another, with all their waiting done together at the end.

Only one trial is on its way to its point at a time, so no other holds the worker that it needs.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import ceil
from typing import Literal

from ace.adapters.calls.explore.target import Attempt, Point, Trial
from ace.adapters.calls.targets.system.framing import error_reply
from ace.adapters.calls.targets.system.stage import Stage
from ace.adapters.calls.targets.system.steps import REVOKED, Answer
from ace.adapters.calls.targets.system.traffic import WORKERS, Run, Spot
from ace.schemas.calls.sweep import Unseen
from ace.schemas.calls.system import Happening, Passage, Way

LATE_SECONDS = 2.0
"""How long a retry or a recovery is waited for, unless `stall_ms` is longer."""
OUTAGE_SECONDS: Mapping[Way, float] = {"request": 1, "reply": 3}
"""Lost replies are tried once, so they can outlast a slower back-off."""
ERRORS: Mapping[Way, tuple[int, ...]] = {"request": (429, 503), "reply": (504, 500, 502)}
"""A server may turn a request away, and may fail after it has carried one out."""

Place = Spot | Literal["begin", "queued", "time", "effect", "end"]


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

    def effects_at(self, place: Spot) -> int:
        spots = self.run.spots.copy()
        return sum(at < spots[place] for it, at in spots.items() if self.acts(it))

    def is_racy(self, place: Place) -> bool:
        """While another service's reply is held, the worker may or may not have taken the job."""
        if not isinstance(place, Spot):
            return False
        return place.key.way == "reply" and place.key.role != self.effect_role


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
    once_more: bool = False
    """It gets another `run` at the end."""
    overtaken: bool = False
    """The approval was used while the first run was held."""
    status: int = 0
    """The HTTP error that ace answered in place of the message that it held."""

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
    made: list[Made] = field(default_factory=list)
    witness: Run | None = None
    """An undisturbed run after the faults that can do lasting harm. It is watched with the rest."""

    def watch(self, enough: Callable[[], bool], at_least: float) -> None:
        """Wait until nothing of any trial has moved for a while, and count them all."""
        stage, runs = self.stage, [made.run for made in self.made]
        ends = [made.faulted_at + max(made.attempt.watch, at_least) for made in self.made]
        ends += [self.lapse] * bool(self.witness)
        self._try_once_more(enough)
        stage.wake(stage.timeout, stage.timeout)  # Then the queue has been worked off.
        stage.until(enough, max(ends, default=0) - time.monotonic(), 0.005)
        stage.until(lambda: enough() or _retries_have_come(runs), stage.timeout, 0.005)
        stage.until(lambda: stage.is_quiet(runs), stage.timeout + len(runs) * stage.quiet)
        for run in (*runs, *filter(None, [self.witness])):
            stage.count(run)

    @property
    def lapse(self) -> float:
        """By then retries have come, and the locks of the dead have run out."""
        return (self.witness.began or 0) + self.late if self.witness else 0

    @property
    def late(self) -> float:
        return max(LATE_SECONDS, (self.stage.system.stall_ms or 0) / 1000)

    def lateness(self, made: Made) -> int:
        """How many seconds after its fault it last asked for the effect, if a trial on its own
        would not wait for that."""
        run = made.run
        if any(it.kind == "restarted" for it in run.happenings):
            return 0
        times = [at for spot, at in run.spots.copy().items() if self.known.acts(spot)]
        last = (run.began or 0) + max(times, default=0)
        is_of_rerun = 0 < last - run.sent_at < self.known.lasts + self.stage.patience
        after = 0 if is_of_rerun else last - made.faulted_at
        return ceil(after) if after > self.late + self.stage.quiet else 0

    def _try_once_more(self, enough: Callable[[], bool]) -> None:
        """A client may also send `run` when the system has come to rest after the fault."""
        stage, again = self.stage, [made for made in self.made if made.once_more]
        runs = [made.run for made in again]
        stage.until(enough, self.lapse - time.monotonic(), 0.005)
        stage.until(lambda: stage.is_quiet(runs), stage.timeout)
        for made in () if enough() else again:
            if not made.exceeds(self.known.effects):
                self.run_again(made.run)

    def make(self, attempt: Attempt, fault: Callable[[Made], None]) -> Made:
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
        stage, made = self.stage, self.made[-1]
        stage.until(lambda: stage.is_quiet([made.run]), stage.timeout)
        return made.before is not None and stage.count(made.run) > made.before

    def reach(self, attempt: Attempt, hurry: float | None = None, *, solo: bool = False) -> Made:
        """`hurry` is all the time that it gets, where other trials may be in its way. If `solo`,
        the other workers wait from the point on."""
        made = self._reach(attempt, hurry, solo)
        answers = [sent.result() for sent in made.run.sent if sent.done()]
        if made.reached or hurry or not any(it.kind == "none" for it in answers):
            return made
        made.run.let_go()
        self.wake()  # The last fault has made a service exit.
        return self._reach(attempt, None, solo)

    def _reach(self, attempt: Attempt, hurry: float | None, solo: bool) -> Made:
        stage, place = self.stage, self.known.places[attempt.point]
        seconds = hurry or stage.timeout
        aim = place if isinstance(place, Spot) else None
        if self.made and (not aim or aim.key.guessed or attempt.fault.name == "stall"):
            last = self.made[-1].run
            stage.until(lambda: stage.is_quiet([last]), 2 * stage.quiet)
        made = Made(attempt, run := stage.prepare(aim, hurry))
        run.others = Future() if solo else None
        if place == "begin":
            return made
        if place == "queued":
            stage.stop_workers(run)
        stage.send_run(run)

        def over() -> bool:
            if not stage.is_quiet([run]):
                return False
            return not run.sent[0].result().ok or stage.count(run) >= self.known.effects

        match place:
            case "queued":
                wait(run.sent, stage.patience)
            case "time":
                time.sleep(max(0, (run.began or 0) + (attempt.offset or 0) - time.monotonic()))
            case "effect":
                made.reached = stage.until(lambda: stage.count(run), seconds)
            case "end":
                made.reached = stage.until(over, seconds) and bool(run.effects)
            case Spot(key):
                came = stage.until(lambda: run.held or over(), seconds)
                made.reached, is_bystander = run.held, key.role != self.known.effect_role
                if not came and not hurry:
                    run.let_go()
                    self.wake()
                elif run.held and attempt.fault.withdraws and is_bystander and not solo:
                    # Whoever has the job goes on. Racing it would blame the wrong message.
                    stage.until(lambda: rests(run), stage.quiet)
        if len(run.effects) > self.known.effects:
            run.note("unprovoked")
        return made

    def revoke(self, made: Made) -> None:
        self.await_revocation(made, self.ask_to_revoke(made))

    def revoke_for_good(self, made: Made) -> None:
        self.revoke(made)
        is_timed = made.attempt.offset is not None
        made.once_more = made.before is not None and bool(made.run.sent) and not is_timed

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
            end = time.monotonic() + LATE_SECONDS * stage.disturbed
            answer = stage.send_revoke(run).result()
            # The last fault may have made its service exit.
            while answer.kind == "none" and time.monotonic() < end:
                time.sleep(0.05)
                stage.revive()
                answer = stage.send_revoke(run).result()
        revoked = REVOKED.get(str(answer))
        if revoked is None:
            made.error = Unseen(code="revoke_promises_nothing", values={"answer": str(answer)})
            return
        made.refused = not revoked
        made.before = stage.count(run) if revoked else None
        run.note("revoked" if revoked else "too_late", stage.client.service_of("revoke"))

    def twice(self, made: Made) -> None:
        stage, run = self.stage, made.run
        stage.send_run(run)
        place = self.known.places[made.attempt.point]
        made.once_more = place == "end"  # A run that is refused may release the claim.
        if place == "queued":
            wait(run.sent, stage.patience)
        elif run.held:
            self.await_rest(run)
            made.overtaken = bool(run.effects)
            if self.known.acts(place) and not made.overtaken:
                stage.send_run(run)
                self.await_rest(run)

    def await_rest(self, run: Run) -> None:
        stage = self.stage
        stage.until(lambda: time.monotonic() - run.active_at > stage.quiet, stage.timeout)

    def stall(self, made: Made, until: Callable[[], bool] = bool) -> None:
        self.stage.disturbed = True
        made.run.note("stall")
        made.run.trail.disturb()
        self.stage.until(until, (self.stage.system.stall_ms or 0) / 1000, 0.005)
        made.run.trail.disturb()
        made.overtaken = bool(made.run.effects)

    def sever(self, made: Made, status: int = 0) -> None:
        """With a status, the service gets that HTTP error before its connection is closed."""
        self.stage.disturbed, made.status, made.once_more = True, status, True
        if status:
            made.run.happenings.append(Happening(kind="error", label=str(status)))
            made.run.last_words = error_reply(status)
        else:
            made.run.note("cut")
        made.run.active_at = time.monotonic()
        made.run.lose_requests()
        made.run.trail.lose(made.run.holder)
        made.run.trail.disturb()
        made.run.let_go(cut=True)

    def cut(self, made: Made) -> None:
        self.sever(made)
        wait(made.run.sent, self.stage.patience)
        self.run_again(made.run)

    def outage(self, made: Made, status: int = 0) -> None:
        """Its retries fare the same, so that they may run out."""
        place = self.known.places[made.attempt.point]
        assert isinstance(place, Spot)
        made.run.outage = place.key, time.monotonic() + OUTAGE_SECONDS[place.key.way]
        self.sever(made, status)
        rest = self.stage.quiet + 0.1  # A retry without an id would be taken for the next trial's.
        if place.key.guessed or place.key.way == "request":
            self.stage.until(lambda: time.monotonic() - made.run.active_at > rest, 1)

    def errors_at(self, attempt: Attempt) -> tuple[int, ...]:
        """The HTTP errors that may come in place of that message."""
        place = self.known.places[attempt.point]
        is_http = isinstance(place, Spot) and place.key.wire in self.stage.relay.http
        if not (isinstance(place, Spot) and is_http):
            return ()
        is_other_reply = place.key.way == "reply" and not self.known.acts(place, "reply")
        return ERRORS[place.key.way][: 1 if is_other_reply else None]

    def run_again(self, run: Run) -> None:
        """A client tries until it gets through."""
        for _ in range(5):
            self.stage.send_run(run)
            if not wait(run.sent[-1:], self.stage.patience).done:
                return
            if run.sent[-1].result().kind != "none":
                return
            time.sleep(0.05)
            self.stage.revive()

    def wake(self) -> Run:
        stage = self.stage
        for again in (False, True):
            if again:
                stage.restart(stage.system.services)
            for probe in stage.wake(0.25 + self.known.lasts, stage.timeout * (1 + 2 * again)):
                if probe.effects:
                    return probe
        raise Stopped


def _retries_have_come(runs: Sequence[Run]) -> bool:
    return all(time.monotonic() > run.retry_lost_at + LATE_SECONDS for run in runs)


def rests(run: Run) -> bool:
    return time.monotonic() - run.active_at > 0.015 and not run.awaited
