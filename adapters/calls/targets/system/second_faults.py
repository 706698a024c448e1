"""A second fault, at what a worker sends after its request for the effect has failed.

These are further trials of a `cut`, and count only if they fail.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from ace.adapters.calls.targets.system.batch import ERRORS, LATE_SECONDS, Batch, Made
from ace.adapters.calls.targets.system.traffic import Spot

MOST = 12


@dataclass
class SecondFaults:
    batch: Batch
    _exhausted: set[int] = field(default_factory=set)
    _failed: defaultdict[int, set[Spot]] = field(default_factory=lambda: defaultdict(set))
    """By the HTTP status that took the answer's place, or 0."""

    def inject(self) -> bool:
        """At the requests that have come so far. Returns whether there were any."""
        before = len(self.batch.made)
        for made in self._cuts():
            self._exhaust_retries(made)
            self._fail_look_ups(made)
        return len(self.batch.made) > before

    def inject_late(self) -> None:
        batch, cuts = self.batch, self._cuts()
        due = max((it.faulted_at + LATE_SECONDS for it in cuts), default=0)

        def has_failed() -> bool:
            return any(len(it.run.effects) > batch.known.effects for it in cuts)

        if not batch.stage.until(has_failed, due - time.monotonic(), 0.005) and self.inject():
            batch.witness = batch.wake()  # Their retries get as long as those of other faults.

    def _cuts(self) -> list[Made]:
        known = self.batch.known
        return [
            it
            for it in self.batch.made
            if it.attempt.fault.name == "cut" and it.reached
            if not (it.run.outage or it.run.fails_at)
            if it.status or not it.only_if_failed
            if any(known.acts(known.places[it.attempt.point], way) for way in ERRORS)
        ]

    def _exhaust_retries(self, made: Made) -> None:
        """Where the request was sent again, it fails again, until the worker gives up."""
        batch, known = self.batch, self.batch.known
        place = known.places[made.attempt.point]
        assert isinstance(place, Spot)
        is_retried = made.run.visits[place.key] > known.run.visits[place.key]
        if known.acts(place) and is_retried and made.status not in self._exhausted:
            self._exhausted.add(made.status)
            outage = partial(batch.outage, status=made.status)
            batch.make(made.attempt, outage).only_if_failed = True

    def _fail_look_ups(self, made: Made) -> None:
        """After a lost answer, a look-up or a retry that fails may be taken for "not paid yet"."""
        batch, known = self.batch, self.batch.known
        if not known.acts(known.places[made.attempt.point], "reply"):
            return
        failed = self._failed[made.status]
        for spot in made.run.spots.copy():
            usual = known.run.visits[spot.key]
            is_new = spot.visit == usual + 1 and (not usual or known.acts(spot))
            is_own = spot.key.role == known.effect_role and spot.key.way == "request"
            is_own &= known.acts(spot) or not batch.stage.traffic.is_stray(spot.key)
            if is_new and is_own and spot not in failed and len(failed) < MOST:
                failed.add(spot)
                is_http = spot.key.wire in batch.stage.relay.http
                for status in (None, *ERRORS["request"]) if is_http else (None,):
                    fault = partial(self._cut_and_fail, made.status, spot, status)
                    batch.make(made.attempt, fault).only_if_failed = True

    def _cut_and_fail(self, first: int, request: Spot, status: int | None, made: Made) -> None:
        made.run.fails_at, made.run.lose_with = request, status
        if first:
            self.batch.sever(made, first)
        else:
            self.batch.cut(made)
