"""Further trials of a point that has passed, which stand for it only if they fail.

One call at one point cannot race a `revoke` that has several steps, nor show what a refused run or
a revocation does to the claim that keeps later runs out. Nor does it come between two requests
that one line makes.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ace.adapters.calls.explore.explorer import MARGIN
from ace.adapters.calls.explore.target import Attempt, Point, Trial
from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.checks import is_stopped
from ace.adapters.calls.targets.python.gate import BEGIN, Stop
from ace.adapters.calls.targets.python.midway import Midway
from ace.adapters.calls.targets.python.run import Plan, Run

MOST_PLACES, MOST_REQUESTS = 12, 4096


@dataclass
class Further:
    app: Application
    trial: Callable[[Plan], Run]
    near: list[Point] = field(default_factory=list)
    """The last points before the effect was counted, which may have been late."""
    last: Point | None = None
    blocking: set[Point] = field(default_factory=set)
    """The points after the first effect whose lines make a blocking call."""
    has_failed: bool = False
    """A plain revocation has, so there is no need to look further."""
    _chosen: dict[bool, Attempt] = field(default_factory=dict)
    """The attempt nearest the effect that stopped the run, and under True that came too late."""
    _places: dict[Stop, list[int]] = field(default_factory=dict)
    _misses: int = 0
    _split: set[Point] = field(default_factory=set)

    @property
    def before_effect(self) -> Point | None:
        return self.near[-1] if self.near else None

    def failure(self, attempt: Attempt, plain: Run) -> Run | None:
        withdraws, usual = attempt.fault.withdraws, plain.plan.effects
        plans = self._revocations(attempt, plain) if withdraws else self._third(attempt, plain)
        if withdraws and (run := self._between_requests(attempt, plain)):
            return run
        for run in map(self.trial, plans):
            if _fails(run.trial, run.trial.before if withdraws else usual):
                return run
            if run.trial.before == usual and self._misses < MOST_PLACES:
                # The effect came first, so an earlier point has to show it.
                self._chosen.pop(plain.trial.refused, None)
                self._misses += 1
                if self.near[1:] and run.plan.stop == Stop(self.near[-1].id):
                    self.near.pop()
                    return self.failure(attempt, plain)
        return None

    def _between_requests(self, attempt: Attempt, plain: Run) -> Run | None:
        """At the last point that stops an effect, find the last request that still does."""
        point, plan = attempt.point, replace(plain.plan, patient=True)
        if self.app.in_memory or point.id == BEGIN or not is_stopped(plain.trial, plan.effects):
            return None
        is_new = not self._split or point in self.blocking - self._split
        if plan.home and plan.stop and plan.stop.visit != point.id:
            return None
        if not (is_new or (attempt.alone and point in self._split)):
            return None
        self._split.add(point)
        low, high = 0, MOST_REQUESTS
        while high - low > 1:
            request = min(2 * low + 1, (low + high) // 2)
            run = self.trial(replace(plan, stop=Stop(point.id, request=request), home=False))
            if _fails(run.trial, run.trial.before) and not run.posted:
                return run
            low, high = (request, high) if run.trial == plain.trial else (low, request)
        return None

    def _third(self, attempt: Attempt, plain: Run) -> Iterator[Plan]:
        passed = plain.trial == Trial(after=plain.plan.effects) and not attempt.offset
        if passed and attempt.point in (self.before_effect, self.last):
            yield replace(plain.plan, thrice=True)

    def _revocations(self, attempt: Attempt, plain: Run) -> Iterator[Plan]:
        point, plan, refused = attempt.point, replace(plain.plan, patient=True), plain.trial.refused
        telling = refused or is_stopped(plain.trial, plan.effects)
        if self.has_failed or not (telling and self.before_effect and plan.stop):
            return
        if not 0 < point.at <= self.before_effect.at:
            return
        chosen = self._chosen.setdefault(refused, attempt)
        if chosen is not attempt and not (attempt.alone and chosen.point is point):
            return
        if self.app.once and not refused:
            yield replace(plan, redelivers=True)
        if not plan.home:
            yield from self._held(plan, Stop(BEGIN), point.at + (attempt.offset or 0))
        if not (plan.home or refused) and point is not self.before_effect:
            later = replace(plan, stop=Stop(self.before_effect.id))
            yield from self._held(later, plan.stop, self.before_effect.at)

    def _held(self, plan: Plan, start: Stop, seconds: float) -> Iterator[Plan]:
        """`revoke` is called at the start, and ends at the plan's stop, so many seconds in."""
        if start not in self._places:
            survey = Midway(self.app.own, start)
            if self._may_be_held():
                self.trial(replace(plan, stop=start, midway=survey, watch=0))
            self._places[start] = survey.places[:MOST_PLACES]
        for place in self._places[start]:
            midway = Midway(self.app.own, start, place)
            yield replace(plan, midway=midway, reach=2 * (seconds + MARGIN))

    def _may_be_held(self) -> bool:
        """Not if it needs the application's thread, is one step of its loop, or calls nothing."""
        app, revoke = self.app, self.app.cls.revoke  # type: ignore[attr-defined]
        is_async = inspect.iscoroutinefunction(revoke)
        if "revoke" in app.bound or (app.is_async and not (app.splits_steps or is_async)):
            return False
        return app.revoke_calls


def _fails(trial: Trial, most: int | None) -> bool:
    return not (trial.error or trial.unseen) and most is not None and (trial.after or 0) > most
