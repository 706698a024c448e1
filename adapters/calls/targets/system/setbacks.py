"""Which messages after a setback still need a revocation.

A setback is a lost message, an error reply, a stall, a second run or a crash, at one point. Many
lead to the same situations, and one revocation in each situation is enough.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ace.adapters.calls.explore.target import Attempt
from ace.adapters.calls.targets.system.batch import Batch, Made
from ace.adapters.calls.targets.system.traffic import REPEATS, Run, Spot
from ace.adapters.calls.targets.system.trail import Key, Path, Step
from ace.schemas.calls.sweep import FaultName


class Setback(NamedTuple):
    attempt: Attempt
    """The revocation at its point."""
    fault: FaultName
    status: int = 0
    repeats: bool = False
    """The retries of that request fail too."""


@dataclass(eq=False)
class Lead:
    """What is known of a setback."""

    setback: Setback
    place: Spot
    is_claimed: bool
    """Without the setback, a revocation at its point is refused."""
    is_open: bool
    """It needs a trial, whatever its runs show."""
    runs: list[Run]
    """Those that have shown where it leads, without any revocation that was accepted."""
    revoked: list[Made] = field(default_factory=list)
    seen: set[Key] = field(default_factory=set)
    """The requests that its own trials have come to."""
    doubted: set[Key] = field(default_factory=set)
    """Messages without an id that did not come again, and so were probably not the run's."""
    waited: float = 0
    """How long they gave it to recover by itself."""
    trials: int = 0
    misses: int = 0


class Situations:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._known = batch, batch.known
        self._usual = {step.path for step in batch.known.run.trail.steps}
        self._tried: set[Hashable] = set()
        self._chatter: set[Key] = set()

    def learn_chatter(self) -> None:
        """A message without an id that has come before any fault is a slow poll or heartbeat."""
        for made in self._batch.made:
            if made.before is None:
                early = (it.key for it in made.run.trail.steps if it.after is None)
                self._chatter |= {
                    it for it in early if it.guessed and not self._known.run.visits[it]
                }

    def take(self, lead: Lead, step: Step) -> bool:
        """Whether to revoke at that message. Its situation then counts as tried."""
        return self._matters(lead, step) and self._take(self._situation(lead, step))

    def take_rest(self, lead: Lead, run: Run) -> bool:
        """The same, for a run that has come to rest."""
        paths = frozenset(map(self._plain, run.trail.paths.copy().values()))
        return not self.is_used_up(len(run.effects)) and self._take((lead.setback, paths))

    def is_used_up(self, effects: int) -> bool:
        """Then another effect is forbidden even without a revocation, and other trials show it."""
        return self._batch.stage.system.once and effects >= self._known.effects

    def is_usual(self, step: Step) -> bool:
        return self._plain(step.path) in self._usual

    def untried(self, lead: Lead) -> frozenset[Hashable]:
        return frozenset(self._situation(lead, it) for it in self._steps(lead)) - self._tried

    def wanted(self, lead: Lead) -> set[Key]:
        """The requests that call for a trial: a handler's, a new one, and that for the effect.

        Paths vary with timing, so any trial in which the same request has come will do.
        """
        known, may_act = self._known, lead.setback.fault != "twice"
        return {
            it.key
            for it in self._steps(lead)
            if it.key not in lead.seen and self._situation(lead, it) not in self._tried
            if None in it.path
            or not known.run.visits[it.key]
            or (may_act and known.acts(Spot(it.key, 1)))
        }

    def lasts(self, lead: Lead) -> float:
        """How long after the setback, or after a further `run`, its last request has come."""
        return max((it.after or 0 for it in self._steps(lead)), default=0)

    def _plain(self, path: Path) -> Path:
        return tuple(it for it in path if it not in self._chatter)

    def _take(self, situation: Hashable) -> bool:
        is_new = situation not in self._tried
        self._tried.add(situation)
        return is_new

    def _situation(self, lead: Lead, step: Step) -> Hashable:
        """On a path that a control took, what matters is how far the approval had got. On any
        other, the setback matters too. Only a lost message tells a service where that was."""
        setback, losses = lead.setback, min(max(step.losses, 1), REPEATS)
        progress, path = (lead.is_claimed, step.effects), self._plain(step.path)
        if not path:
            return progress, step.key
        if self.is_usual(step):
            return progress, setback.status * self._known.acts(lead.place), losses, path
        if setback.fault == "cut":
            return setback.attempt, setback.status, losses, path
        return progress, setback.fault, path

    def _matters(self, lead: Lead, step: Step) -> bool:
        """The next request stands for a reply, unless a poll that names no trial may come first."""
        if step.key in self._chatter:
            return False
        if step.key.way == "reply":
            is_last = any(step.key.label in run.trail.last_words for run in lead.runs)
            is_new = not self._known.run.visits[step.key] if len(step.path) == 1 else is_last
            if not is_new or self.is_usual(step) or self._known.acts(Spot(step.key, 1), "reply"):
                return False
        is_poll = step.path.count(step.key) > self._known.run.visits[step.key] + REPEATS
        is_poll &= not self._known.acts(Spot(step.key, 1))
        latest = self._batch.late + self._batch.stage.quiet
        is_in_time = step.after is not None and step.after <= latest
        return is_in_time and not is_poll and not self.is_used_up(step.effects)

    def _steps(self, lead: Lead) -> Iterator[Step]:
        """Those of its runs that a new trial can count on."""
        is_racy = self._known.is_racy(lead.place)
        for step in (it for run in lead.runs for it in run.trail.steps):
            is_chance = step.key in lead.doubted or (is_racy and None not in step.path)
            if step.path and not is_chance and self._matters(lead, step):
                yield step
