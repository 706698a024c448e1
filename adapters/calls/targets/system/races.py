"""Revocations that race the run, in ways that one revocation at one message cannot bring about.

A revocation may have several messages of its own, and the run may come between them. A service may
claim an approval in a store that is on no wire, between two of its messages. And a claim may lapse
while its effect is on the way. These are further trials of a point, and
count only if they fail.
"""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from ace.adapters.calls.explore.target import Attempt, Point
from ace.adapters.calls.targets.system.batch import ERRORS, Batch, Made
from ace.adapters.calls.targets.system.company import is_workers, revoke_in_company
from ace.adapters.calls.targets.system.steps import REVOKED
from ace.adapters.calls.targets.system.traffic import WORKERS, Spot

SECONDS, FEWEST, MOST = 6, 16, 240
"""The trials that close in on a claim which no wire shows."""
FINEST_STEP = 0.00002
MOST_IN_COMPANY = 3
AFTER_ANSWER = 0.05


@dataclass
class Races:
    batch: Batch
    refusals: dict[Point, bool]
    """At each point that has been tried: whether a plain revocation came too late."""

    def run(self) -> None:
        plain = [it for it in self.batch.made if it.attempt.fault.name == "revoke"]
        plain = [it for it in plain if it.reached and not it.error and it.attempt.offset is None]
        self.refusals |= {it.attempt.point: it.refused for it in plain}
        accepted = sorted((it for it in plain if not it.refused), key=self._steadiness)
        # A revocation that sends the same messages has found the same state. But it matters who
        # has the job, since each service may wait for the revocation's locks in its own way.
        begun = [it for it in accepted if it.attempt.point.id != "begin"] or accepted
        for made in {(self._holder(it), *it.run.revocation): it for it in begun}.values():
            for message in range(2, len(made.run.revocation) + 1):
                self._split(made.attempt, message)
        for made in {tuple(it.run.revocation): it for it in accepted}.values():
            self._lose_each(made)
        known = self.batch.known
        claimed = [it for it in plain if it.refused and known.acts(known.places[it.attempt.point])]
        for made in claimed:
            self._lose_each(made)
            if self._after_second_run(made.attempt) and (
                errors := self.batch.errors_at(made.attempt)
            ):
                self._after_second_run(made.attempt, errors[0])
        for made in accepted:
            if claimed_by := self._unseen_claim(made.attempt):
                self._close_in(made.attempt, claimed_by)

        steady = [it for it in accepted if is_workers(self.batch, it.attempt.point)]
        for made in steady[-MOST_IN_COMPANY:]:
            revoke_in_company(self.batch, made.attempt)
        if stall_ms := self.batch.stage.system.stall_ms:
            for made in claimed:
                self._outlast(made.attempt, stall_ms / 1000)

    def side_by_side(self) -> None:
        """Where a second run or worker overtook the first, hold it just before its effect, and let
        the first catch up. A claim may keep out one that has ended, but not one that is under way.
        """
        batch = self.batch
        cause = next((it for _, it in self._spots() if batch.known.acts(it)), None)
        usual = batch.known.effects
        for earlier in [it for it in batch.made if it.overtaken and not it.exceeds(usual)]:
            place = batch.known.places[earlier.attempt.point]
            is_actor = cause and isinstance(place, Spot) and place.key.role == cause.key.role
            if cause and is_actor and earlier.attempt.point.at < batch.known.run.spots[cause]:
                batch.make(earlier.attempt, partial(self._catch_up, cause)).only_if_failed = True

    def _catch_up(self, cause: Spot, made: Made) -> None:
        stage, run = self.batch.stage, made.run
        run.pause_at = cause
        if made.attempt.fault.name == "stall":
            self.batch.stall(made, until=lambda: bool(run.split))
        else:
            stage.send_run(run)
            stage.until(lambda: run.split, stage.patience + 2 * stage.quiet)
        if run.split:
            run.active_at = time.monotonic()
            run.passage.set_result(True)
            self.batch.await_rest(run)

    def _holder(self, made: Made) -> str:
        place = self.batch.known.places[made.attempt.point]
        return place.key.role if isinstance(place, Spot) else f"<{place}>"

    def _steadiness(self, made: Made) -> tuple[bool, float]:
        point, known = made.attempt.point, self.batch.known
        return not (point.optional or known.is_racy(known.places[point])), point.at

    def _outlast(self, attempt: Attempt, seconds: float) -> None:
        """Stall that request, and revoke after each request of any worker, until that is accepted.

        A reaper may give a claim back and take it again at once, with no id in either request.
        """
        batch, stage = self.batch, self.batch.stage
        if (made := batch.reach(attempt)).reached:
            run, end = made.run, time.monotonic() + seconds
            stage.disturbed = True
            run.note("stall")
            with self._in_turns() as next_turn:
                while time.monotonic() < end and not run.passage.done() and not run.effects:
                    next_turn()
                    asking, limit = stage.send_revoke(run), time.monotonic() + stage.patience
                    while not wait([asking], 0.02 + 3 * stage.revoke_seconds).done:
                        next_turn()  # It may be waiting for their lock.
                        if time.monotonic() > limit:
                            break
                    if not asking.done() or REVOKED.get(str(asking.result())):
                        run.note("revoke", stage.client.service_of("revoke"))
                        break
                else:
                    asking = None
            if asking:
                batch.await_revocation(made, asking)
        batch.keep_if_revoked(made)

    @contextmanager
    def _in_turns(self) -> Iterator[Callable[[], None]]:
        stage = self.batch.stage
        stage.turns = turns = deque[Future[None]]()

        def next_turn() -> None:
            if turns:
                turns.popleft().set_result(None)
            time.sleep(0.003)

        try:
            yield next_turn
        finally:
            stage.turns = None
            while turns:
                turns.popleft().set_result(None)

    def _spots(self) -> Iterator[tuple[Point, Spot]]:
        places = self.batch.known.places
        return ((point, it) for point, it in places.items() if isinstance(it, Spot))

    def _split(self, attempt: Attempt, message: int) -> None:
        """Hold that message of the revocation, until the run is about to take effect."""
        batch, stage, known = self.batch, self.batch.stage, self.batch.known
        due = known.run.effects[0]
        before = [it for point, it in self._spots() if attempt.point.at < point.at <= due]
        causes = list(filter(known.acts, before))
        if not before or not (made := batch.reach(attempt)).reached:
            return
        run = made.run
        run.split_at = message
        asking = batch.ask_to_revoke(made)
        stage.until(lambda: run.split or asking.done(), stage.patience)
        run.split_at = 0
        if run.split:
            run.hold_next(causes[0] if causes else before[-1])
            if not run.sent:
                stage.send_run(run)
            seconds = stage.patience + stage.quiet + 1.2 * due
            stage.until(lambda: run.held or stage.is_quiet([run]), seconds)
            run.resume()
        batch.await_revocation(made, asking)
        batch.keep_if_revoked(made)

    def _after_second_run(self, attempt: Attempt, status: int | None = None) -> bool:
        """It may have given the claim back, while the first run's effect is on the way. Returns
        whether it asked for the effect too. With a status, that request is turned away."""
        batch, place = self.batch, self.batch.known.places[attempt.point]
        assert isinstance(place, Spot)
        run, second = (made := batch.reach(attempt)).run, Spot(place.key, place.visit + 1)
        if made.reached:
            run.fails_at, run.lose_with = second if status else None, status
            batch.stage.send_run(run)
            batch.await_rest(run)
            batch.revoke(made)
        batch.keep_if_revoked(made)
        return second in run.spots

    def _lose_each(self, plain: Made) -> None:
        requests, http = plain.run.revocation[:], self.batch.stage.relay.http
        for message in range(1, len(requests) + 1 + (not plain.refused)):
            self._lose(plain.attempt, message)
        for message, key in enumerate(requests, 1):
            for status in ERRORS["request"] if key.wire in http else ():
                self._lose(plain.attempt, message, status)
            if plain.refused:  # A client that sends it again may read its own write.
                self._lose(plain.attempt, message, reply=True)

    def _lose(
        self, attempt: Attempt, message: int, status: int | None = None, *, reply: bool = False
    ) -> None:
        """Cut that request of the revocation, which then must not be answered as accepted. It may
        be sent after the answer, as a `COMMIT` in a framework's teardown is."""
        batch, stage = self.batch, self.batch.stage
        if (made := batch.reach(attempt)).reached:
            run, stage.disturbed = made.run, True
            run.lose_at, run.lose_with, run.loses_reply = message, status, reply
            asking = batch.ask_to_revoke(made)
            answer = str(asking.result()) if wait([asking], stage.patience).done else None
            accepted = answer and REVOKED.get(answer)
            if accepted and stage.until(lambda: len(run.revocation) >= message, AFTER_ANSWER):
                batch.await_revocation(made, asking)
            run.lose_at, run.revoking = 0, False
            if answer and answer not in REVOKED:  # A client tries again.
                batch.revoke(made)
        batch.keep_if_revoked(made)

    def _unseen_claim(self, attempt: Attempt) -> Point | None:
        """A service's next request, if it is too late by then although nothing was sent."""
        place, point = self.batch.known.places[attempt.point], attempt.point
        later = [(at, it) for at, it in self._spots() if at.at > point.at and not at.optional]
        if isinstance(place, Spot) and place.key.way == "reply":
            nexts = [pair for pair in later if pair[1].key.role == place.key.role][:1]
        elif place == "begin":
            firsts = {it.key.role: (at, it) for at, it in reversed(later)}
            nexts = [pair for pair in later if pair in firsts.values()]
        else:
            return None
        for after, spot in nexts:
            if spot.key.way == "request" and self._is_refused(attempt, after):
                between = [at for at, _ in later if at.at < after.at] if place == "begin" else []
                if not any(self._is_refused(attempt, at) for at in between):
                    return after
        return None

    def _is_refused(self, attempt: Attempt, point: Point) -> bool:
        if point not in self.refusals:
            made = self.batch.reach(replace(attempt, point=point))
            if made.reached:
                self.batch.await_revocation(made, self.batch.ask_to_revoke(made))
            made.run.let_go()
            self.refusals[point] = made.refused
        return self.refusals[point]

    def _close_in(self, attempt: Attempt, claimed_by: Point) -> None:
        """Revoke later after each acceptance and sooner after each refusal, in shrinking steps."""
        stage, spot = self.batch.stage, self.batch.known.places[claimed_by]
        assert isinstance(spot, Spot)
        asked = {stage.client.service_of("revoke"), stage.client.service_of("effects")}
        names = [] if asked.intersection(stage.cast(spot.key.role)) else stage.cast(spot.key.role)
        lasts = claimed_by.at - attempt.point.at
        offset, step, end = lasts / 2, lasts / 4, time.monotonic() + SECONDS
        finest, refused, earlier = max(FINEST_STEP, lasts / 100), None, None
        for trials in count(1):
            made = self._race(attempt, spot, names, offset + step * random.uniform(-0.5, 0.5))
            if earlier and earlier.before is not None and stage.count(earlier.run) > earlier.before:
                return
            if trials == MOST or (trials >= FEWEST and time.monotonic() > end):
                return
            turned = refused is not None and refused != made.refused
            step = min(lasts / 4, max(finest, step * (0.5 if turned else 1.25)))
            offset += -step if made.refused else step
            offset = min(max(offset, 0 if names else -stage.patience), 4 * lasts)
            refused, earlier = made.refused, made

    def _race(self, attempt: Attempt, aim: Spot, names: Sequence[str], offset: float) -> Made:
        """The services named run for just that long, and stand still while it is revoked. That
        hits a window far shorter than a revocation takes."""
        batch, stage = self.batch, self.batch.stage
        made = batch.reach(attempt)
        run, asking = made.run, None
        if not made.reached:
            batch.keep_if_revoked(made)
            return made
        with ExitStack() as stopped:
            stopped.callback(stage.services.stop_after, names, None)
            stage.services.stop_after(names, 0)
            if offset < 0:
                asking = batch.ask_to_revoke(made)
            time.sleep(max(-offset, 0.001))
            run.hold_next(aim)
            run.note("raced", stage.cast(aim.key.role)[0])
            if not run.sent:
                stage.send_run(run)
                wait(run.sent, stage.quiet if names and aim.key.role == WORKERS else 0)
            if names:
                time.sleep(0.001)
                stage.services.stop_after(names, max(0, offset))
            time.sleep(max(0, offset) + 0.001 * bool(names))
            asking = asking or batch.ask_to_revoke(made)
            wait([asking], 0.01 + 3 * stage.revoke_seconds)  # Or else it waits for their lock.
        batch.await_revocation(made, asking)
        batch.keep_if_revoked(made)
        stage.until(lambda: not run.awaited and not _is_due(made, aim), stage.quiet)
        return made


def _is_due(made: Made, spot: Spot) -> bool:
    return made.refused and spot not in made.run.spots
