"""Crashes, shared between trials, since restarts are what takes time.

As many trials as a service can hold wait at their points for one crash of that service. A last
crash takes every service, and only then is `run` sent again for all.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from ace.adapters.calls.explore.target import Attempt
from ace.adapters.calls.targets.system.batch import LATE_SECONDS, Batch, Made, rests
from ace.adapters.calls.targets.system.traffic import WORKERS, Spot
from ace.schemas.calls.sweep import Unseen
from ace.schemas.errors import AceError

MOST_PARKED = 12
"""Fewer than the connections of a usual pool."""
GRACE_SECONDS, MOST_GRACEFUL = 0.5, 3


@dataclass
class Crashes:
    batch: Batch
    room: dict[str, int]
    """How many trials each role has been able to hold at once."""
    _blocked: Counter[tuple[str, int]] = field(default_factory=Counter)
    _hands_back: bool = False
    """A service has answered SIGTERM with a request about its job."""

    def inject(self, attempts: Sequence[Attempt]) -> Iterator[Made]:
        if not attempts:
            return
        stage, everyone = self.batch.stage, list(self.batch.stage.system.services)
        groups: dict[str | None, deque[Attempt]] = {WORKERS: deque(), None: deque()}
        for attempt in sorted(attempts, key=lambda it: (it.point.id == "effect", it.point.at)):
            place = self.batch.known.places[attempt.point]
            role = place.key.role if isinstance(place, Spot) else None
            groups.setdefault(role, deque()).append(attempt)
        crashed = [made for attempt in attempts for made in self._turned_away(attempt)]
        for role, waiting in groups.items():
            while waiting:
                parked: list[Made] = []
                yield from self._park(role, waiting, parked, crashed)
                is_last = not any(groups.values())
                at_once = any(
                    self.batch.known.places[it.attempt.point] == "effect" for it in parked
                )
                if is_last and not at_once:
                    self._let_age([it for it in crashed if it.attempt.fault.withdraws])
                if (parked and role is not None) or at_once or (is_last and crashed):
                    crash(
                        self.batch,
                        everyone if is_last or role is None else stage.cast(role),
                        crashed,
                    )
        forgotten = (
            crashed
            and stage.client.count(self.batch.known.run.ids) < self.batch.known.run.last_count
        )
        for made in crashed:
            if forgotten:
                made.error = Unseen(code="count_lost_in_crash")
            self.batch.run_again(made.run)
            made.faulted_at = time.monotonic()
            made.once_more = not made.attempt.fault.withdraws
            self.batch.made.append(made)

    def _turned_away(self, attempt: Attempt) -> Iterator[Made]:
        """A job whose request was refused is in a state of its own when it is revoked."""
        batch = self.batch
        applies = attempt.fault.withdraws and batch.known.acts(batch.known.places[attempt.point])
        for status in batch.errors_at(attempt)[:1] if applies else ():
            if (made := batch.reach(attempt)).reached:
                batch.sever(made, status)
                batch.stage.until(partial(rests, made.run), batch.stage.quiet)
                batch.revoke(made)
            made.run.let_go()
            made.only_if_failed = True
            if made.before == 0:
                yield made

    def _let_age(self, revoked: Sequence[Made]) -> None:
        """A service that starts may take up only what has lain for longer than a lease."""
        stage = self.batch.stage
        seconds = (stage.system.stall_ms or 0) / 1000
        for made in revoked[-1:]:
            seconds = max(seconds, LATE_SECONDS * made.attempt.alone)
            stage.until(
                lambda: False, (made.run.began or time.monotonic()) + seconds - time.monotonic()
            )

    def gracefully(self, made: Made) -> None:
        """As a deployment does it. A handler of SIGTERM may hand back the job that is under way."""
        stage, place = self.batch.stage, self.batch.known.places[made.attempt.point]
        assert isinstance(place, Spot)
        names = stage.cast(place.key.role)
        stage.traffic.jolt(stage.quiet, but=[made.run])
        made.run.note("terminate")
        seen = len(made.run.happenings)
        stage.services.terminate(names, GRACE_SECONDS)
        self._hands_back |= any(it.kind == "request" for it in made.run.happenings[seen:])
        crash(self.batch, names, [made])
        made.run.let_go(cut=True)
        made.once_more = True

    def revoke_gracefully(self, *, always: bool) -> None:
        """Such a handler may also write over a revocation, at the last points that accept one."""
        batch, known = self.batch, self.batch.known
        accepted = [
            it.attempt
            for it in batch.made
            if it.attempt.fault.name == "revoke_crash" and it.before == 0
            if isinstance(place := known.places[it.attempt.point], Spot)
            if place.key.role == known.effect_role
        ]
        accepted.sort(key=lambda it: it.point.at)
        for attempt in accepted[-MOST_GRACEFUL:] if always or self._hands_back else ():
            if (made := batch.reach(attempt)).reached:
                batch.revoke(made)
            if made.before is not None and made.run.passage.done():
                made.before = None  # Its message had to go first.
            if made.before is not None:
                self.gracefully(made)
            batch.keep_if_revoked(made)

    def _park(
        self, role: str | None, waiting: deque[Attempt], parked: list[Made], crashed: list[Made]
    ) -> Iterator[Made]:
        """Bring trials to their points, until the next is stuck behind those that are held."""
        while waiting and (role is None or len(parked) < self.room.get(role, MOST_PARKED)):
            if role is None or not parked:
                made = self.batch.reach(waiting[0])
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
                self.batch.revoke(made)
            if self.batch.known.places[made.attempt.point] == "queued":
                made.run.let_go()  # The next trial may need the workers.
            if not made.reached or made.refused or made.error:
                self.batch.leave(made)
            elif made.run.passage.done():
                crashed.append(self._played_out(made))
            else:
                parked.append(made)
                crashed.append(made)
            yield made

    def _played_out(self, made: Made) -> Made:
        """Its message had to go before the revocation. What came of that race is the business of
        the plain revocation at this point, so this trial is about the restart alone."""
        self.batch.stage.until(
            lambda: self.batch.stage.is_quiet([made.run]), self.batch.stage.timeout
        )
        made.before = self.batch.stage.count(made.run)
        return made

    def _squeeze_in(self, attempt: Attempt) -> Made | None:
        stage, place = self.batch.stage, self.batch.known.places[attempt.point]
        is_worker = isinstance(place, Spot) and place.key.role == WORKERS
        try:
            hurry = (2 * stage.quiet if is_worker else stage.patience) + 2 * attempt.point.at
            made = self.batch.reach(attempt, hurry)
        except AceError:
            return None
        if made.reached or made.run.effects:
            return made
        made.run.let_go()
        return None


def crash(
    batch: Batch, names: Sequence[str], trials: Sequence[Made], *, follow: bool = False
) -> None:
    """To `follow` the only trial, no other is made until the workers are back at their polls."""
    stage, traffic = batch.stage, batch.stage.traffic
    stage.disturbed, traffic.current = True, None
    aimed_at = [it.run for it in trials if all(one.kind != "crash" for one in it.run.happenings)]
    traffic.jolt(stage.quiet, but=aimed_at)
    for made in trials:
        if made.run in aimed_at and made.before is not None:  # An earlier effect needed no crash.
            made.before = len(made.run.effects)
    for made in batch.made:
        if made.before is not None and made not in trials and not made.exceeds(0):
            made.run.note_restart()
    for run in (made.run for made in trials):
        dead = {it.service for it in run.happenings if it.kind == "crash"}
        for name in (name for name in names if name not in dead):
            run.note("crash", name)
        run.lose_requests()

    def once_dead() -> None:
        for made in trials:
            made.run.trail.disturb(names)
            if follow:
                traffic.restart_for(made.run)

    stage.restart(names, once_dead)
    if follow and traffic.pollers and traffic.pollers >= set(stage.cast(WORKERS)):
        stage.until(lambda: traffic.pollers <= stage.speakers(), stage.timeout)
        if stage.until(lambda: not traffic.starting, batch.late):
            return
    if not traffic.fetchers or len(names) == len(stage.system.services):
        batch.wake()
