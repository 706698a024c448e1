"""Revocations while a system recovers from a setback.

A setback is a lost message, an error reply, a stall, a second run or a crash, at one point. What
follows it is code that no undisturbed run has shown, and may overwrite a revocation or act without
looking again. So ace brings each setback about, and revokes at each later request until that is
accepted. It repeats this until it has revoked in every situation that the setback leads to.
These are further trials of the revocation at that point, and count only if they fail.
"""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from ace.adapters.calls.explore.target import Attempt
from ace.adapters.calls.targets.system.batch import Batch, Made, rests
from ace.adapters.calls.targets.system.crashes import crash
from ace.adapters.calls.targets.system.traffic import REPEATS, WORKERS, Run, Spot
from ace.adapters.calls.targets.system.trail import Key, Step
from ace.adapters.calls.targets.system.tripwire import Tripwire
from ace.schemas.calls.sweep import FaultName

MOST_TRIALS = 24
"""Of one setback."""
MOST_MISSES = 3
"""Trials in which the setback did not lead where it has led before."""


class Setback(NamedTuple):
    attempt: Attempt
    """The revocation at its point."""
    fault: FaultName
    status: int = 0
    repeats: bool = False
    """The retries of that request fail too."""


@dataclass(eq=False)
class _Lead:
    """What is known of a setback."""

    setback: Setback
    place: Spot
    is_open: bool
    """It needs a trial, whatever its runs show."""
    runs: list[Run] = field(default_factory=list)
    """Those that had the setback, and no revocation that was accepted."""
    revoked: list[Made] = field(default_factory=list)
    seen: set[Key] = field(default_factory=set)
    """The requests that its own trials have come to."""
    waited: float = 0
    """How long they gave it to recover by itself."""
    trials: int = 0
    misses: int = 0


class Recoveries:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._stage, self._known = batch, batch.stage, batch.known
        self._usual = {step.path for step in batch.known.run.trail.steps}
        self._leads: dict[Setback, _Lead] = {}
        self._claimed: set[Attempt] = set()
        self._tried: set[Hashable] = set()

    def race_early(self) -> None:
        """Lost messages and errors, while the sweep waits for its other trials anyway."""
        batch, known = self._batch, self._known
        plain = [it for it in batch.made if it.attempt.fault.name == "revoke" and it.reached]
        plain = [it for it in plain if not (it.only_if_failed or it.error)]
        self._claimed = {it.attempt for it in plain if it.refused}
        has_scouts = any(it.attempt.fault.name == "cut" for it in batch.made)
        for attempt in (it.attempt for it in plain):
            place = known.places[attempt.point]
            if not isinstance(place, Spot) or self._is_used_up(self._effects_at(place)):
                continue
            for status in (0, *batch.errors_at(attempt)):
                is_open = known.acts(place) or not has_scouts
                self._add(Setback(attempt, "cut", status), place, is_open=is_open)
            stalls: list[FaultName] = ["stall"] * bool(self._stage.system.stall_ms)
            for fault in () if known.is_racy(place) else ("twice", *stalls, "crash"):
                is_open = not has_scouts and (known.acts(place) or not plain[1:])
                self._add(Setback(attempt, fault), place, is_open=is_open)
        self._race("cut", is_last=False)
        batch.made += [made for lead in self._leads.values() for made in lead.revoked]

    def race_late(self) -> None:
        """After all other trials, so that late retries have shown, and a crash hits none."""
        batch, leads = self._batch, self._leads.values()
        has_scouts = any(it.attempt.fault.name == "cut" for it in batch.made)
        self._reopen(leads)
        faults: Sequence[FaultName] = ("cut", "twice", "stall", "crash")
        for fault in faults:
            self._race(fault, is_last=True)
            if not has_scouts and not self._has_failed():  # Its own trials have to show them.
                runs = [run for it in leads if it.setback.fault == fault for run in it.runs]
                last = max((run.sent_at for run in runs), default=0)
                self._stage.until(lambda: False, last + batch.late - time.monotonic(), 0.005)
                self._reopen([it for it in leads if it.setback.fault == fault])
                self._race(fault, is_last=True)
        batch.made += [made for it in leads for made in it.revoked if made not in batch.made]

    def left(self) -> set[str]:
        """The requests that were seen after a setback, and at which ace could not revoke."""
        if self._has_failed():
            return set()
        return {it.key.label for lead in self._leads.values() for it in self._wanted(lead)}

    def _add(self, setback: Setback, place: Spot, *, is_open: bool) -> None:
        runs = [
            it.run
            for it in self._batch.made
            if (it.attempt.point, it.attempt.fault.name) == (setback.attempt.point, setback.fault)
            if (it.status, bool(it.run.outage)) == (setback.status, setback.repeats)
        ]
        self._leads.setdefault(setback, _Lead(setback, place, is_open, runs))

    def _reopen(self, leads: Iterable[_Lead]) -> None:
        """Those whose recovery takes longer than their trials have waited."""
        late = [it for it in leads if it.trials and self._lasts(it) > it.waited + self._stage.quiet]
        for lead in late:
            lead.is_open = True
            lead.seen.clear()
        self._settle(late)

    def _effects_at(self, place: Spot) -> int:
        spots = self._known.run.spots.copy()
        return sum(at < spots[place] for it, at in spots.items() if self._known.acts(it))

    def _is_used_up(self, effects: int) -> bool:
        """Then another effect is forbidden even without a revocation, and other trials show it."""
        return self._stage.system.once and effects >= self._known.effects

    def _has_failed(self) -> bool:
        made = [*self._batch.made, *(one for it in self._leads.values() for one in it.revoked)]
        return any(it.attempt.fault.name == "revoke" and it.exceeds(0) for it in made)

    def _situation(self, lead: _Lead, step: Step) -> Hashable:
        """Requests are in the same situation if one revocation can stand for both.

        On a path that a control took, what matters is only how far the approval had got. On any
        other, the setback matters too. A service that was restarted does not know its point.
        """
        setback, losses = lead.setback, min(max(step.losses, 1), REPEATS)
        progress = setback.attempt in self._claimed, step.effects
        if not step.path:
            return progress, step.key
        if step.path in self._usual:
            return progress, setback.status * self._known.acts(lead.place), losses, step.path
        if setback.fault == "cut":
            return setback.attempt, setback.status, losses, step.path
        return progress, setback.fault, step.path

    def _matters(self, step: Step) -> bool:
        is_poll = step.path.count(step.key) > self._known.run.visits[step.key] + REPEATS
        is_poll &= not self._known.acts(Spot(step.key, 1))
        is_in_time = step.after is not None and step.after <= self._batch.late + self._stage.quiet
        return is_in_time and not is_poll and not self._is_used_up(step.effects)

    def _steps(self, lead: _Lead) -> Iterator[Step]:
        is_racy = self._known.is_racy(lead.place)
        for step in (it for run in lead.runs for it in run.trail.steps):
            if step.path and self._matters(step) and (None in step.path or not is_racy):
                yield step

    def _untried(self, lead: _Lead) -> list[Step]:
        return [it for it in self._steps(lead) if self._situation(lead, it) not in self._tried]

    def _wanted(self, lead: _Lead) -> list[Step]:
        """The requests that call for a trial: a handler's, a new one, and that for the effect.

        Paths vary with timing, so any trial in which the same request has come will do.
        """
        known, may_act = self._known, lead.setback.fault != "twice"
        return [
            it
            for it in self._untried(lead)
            if it.key not in lead.seen
            if None in it.path
            or not known.run.visits[it.key]
            or (may_act and known.acts(Spot(it.key, 1)))
        ]

    def _lasts(self, lead: _Lead) -> float:
        return max((it.after or 0 for it in self._steps(lead)), default=0)

    def _takes(self, lead: _Lead, step: Step) -> bool:
        return self._matters(step) and self._is_new(self._situation(lead, step))

    def _is_new(self, situation: Hashable) -> bool:
        is_new = situation not in self._tried
        self._tried.add(situation)
        return is_new

    def _due(self, leads: Iterable[_Lead]) -> Iterator[_Lead]:
        """Of those that lead to the same situations, no more than there are situations."""
        taken = Counter[frozenset[Hashable]]()
        for lead in leads:
            if lead.trials < MOST_TRIALS and lead.misses < MOST_MISSES:
                untried = frozenset(self._situation(lead, it) for it in self._untried(lead))
                taken[untried] += bool(self._wanted(lead))
                if lead.is_open or (self._wanted(lead) and taken[untried] <= len(untried)):
                    yield lead

    def _race(self, fault: FaultName, *, is_last: bool) -> None:
        """Trials go on together, if each message says whose it is and no worker is held back."""
        stage = self._stage
        shares = fault == "cut" and not stage.cast(WORKERS)[1:]
        shares &= not any(key.guessed for key in stage.traffic.usual)
        while not self._has_failed():
            leads = [it for it in self._leads.values() if it.setback.fault == fault]
            if not (due := list(islice(self._due(leads), None if shares else 1))):
                return
            self._follow([(lead, it) for lead in due if (it := self._bring_about(lead))])
            self._settle(due if is_last else ())

    def _bring_about(self, lead: _Lead) -> Tripwire | None:
        batch, stage, (attempt, fault, status, repeats) = self._batch, self._stage, lead.setback
        lead.trials += 1
        made = batch.reach(attempt, solo=fault == "cut")
        if not made.reached:
            lead.misses += 1
            made.run.let_go()
            return None
        made.only_if_failed = True
        wire = Tripwire(stage, made, partial(self._takes, lead))
        if fault == "cut":
            (batch.outage if repeats else batch.sever)(made, status)
            if lead.place.key.role != WORKERS:
                wait(made.run.sent, stage.patience)
                made.run.resume()
            if self._known.acts(lead.place):  # A handler's request may have no id.
                stage.until(partial(rests, made.run), stage.quiet)
        elif fault == "crash":
            crash(batch, list(stage.system.services), [made])
            made.run.let_go(cut=True)
        elif fault == "stall":
            batch.stall(made, until=lambda: wire.is_spent)
        else:
            stage.send_run(made.run)
            batch.await_rest(made.run)
        if not made.run.passage.done():
            self._stage.until(lambda: not wire.is_busy, stage.patience)
            made.run.let_go()
        made.faulted_at = time.monotonic()
        return wire

    def _follow(self, trials: Sequence[tuple[_Lead, Tripwire]]) -> None:
        """Each recovers by itself, is revoked once it has, and then gets `run` again."""
        for lead, _ in trials:
            lead.waited = 1.2 * self._lasts(lead)
        self._await(trials, lambda lead, _: lead.waited)
        for lead, wire in trials:
            run = wire.made.run
            is_handled = any(None in it.path for it in run.trail.steps)
            lead.is_open = lead.setback.fault == "cut" and (
                is_handled or self._known.acts(lead.place)
            )
            if lead.is_open and not wire.is_spent:
                self._add_outage(lead, run)
                at_rest = lead.setback, frozenset(run.trail.paths.copy().values())
                if not self._is_used_up(len(run.effects)) and self._is_new(at_rest):
                    wire.revoke_now()
            if run.others and self._stage.cast(WORKERS)[1:]:
                run.active_at = time.monotonic()  # The other workers go on only now.
            run.resume()
        self._await(trials, lambda *_: 0)
        for lead, wire in trials:
            if lead.setback.fault in ("cut", "crash") and not wire.is_spent:
                self._batch.run_again(wire.made.run)
                wire.made.faulted_at = time.monotonic()
        self._await(trials, self._patience)
        for lead, wire in trials:
            wire.remove()
            is_own = any(it.path not in self._usual for it in wire.made.run.trail.steps[-1:])
            lead.is_open = wire.is_spent and (lead.is_open or is_own or not lead.runs)
            if wire.made.before is not None:
                wire.made.once_more = True
                lead.revoked.append(wire.made)
            elif not wire.is_spent:
                lead.seen |= self._come_to(wire.made.run)
                lead.misses += bool(self._wanted(lead))
                lead.runs.append(wire.made.run)

    def _patience(self, lead: _Lead, run: Run) -> float:
        """For requests that have followed the setback before. Their timers may have begun earlier
        than a crash or the end of a stall."""
        if {it.key for it in self._wanted(lead)} <= self._come_to(run):
            return 0
        is_timed = lead.setback.fault in ("cut", "twice")
        return self._stage.patience + (1.5 * self._lasts(lead) if is_timed else self._batch.late)

    def _come_to(self, run: Run) -> set[Key]:
        return {it.key for it in run.trail.steps if it.after is not None}

    def _add_outage(self, lead: _Lead, run: Run) -> None:
        key = lead.place.key
        if key.way == "request" and run.visits[key] > self._known.run.visits[key]:
            self._add(lead.setback._replace(repeats=True), lead.place, is_open=True)

    def _await(
        self, trials: Sequence[tuple[_Lead, Tripwire]], at_least: Callable[[_Lead, Run], float]
    ) -> None:
        stage = self._stage

        def is_over(lead: _Lead, wire: Tripwire) -> bool:
            is_time = time.monotonic() >= wire.made.faulted_at + at_least(lead, wire.made.run)
            return wire.is_spent or (is_time and stage.is_quiet([wire.made.run]))

        stage.until(
            lambda: all(is_over(*it) and not it[1].is_busy for it in trials),
            stage.timeout + 2 * self._batch.late,
            0.003,
        )

    def _settle(self, leads: Iterable[_Lead]) -> None:
        """Wait for what follows their revocations, send `run` once more, and count."""
        stage = self._stage
        trials = [(made, 1.5 * self._lasts(it)) for it in leads for made in it.revoked]
        runs = [made.run for made, _ in trials]
        end = max((made.faulted_at + lasts for made, lasts in trials), default=0)
        stage.until(lambda: time.monotonic() > end and stage.is_quiet(runs), 2 * stage.timeout)
        for made, _ in trials:
            if made.once_more and not made.exceeds(0):
                self._batch.run_again(made.run)
            made.once_more = False
        stage.until(lambda: stage.is_quiet(runs), stage.timeout)
        for run in runs:
            stage.count(run)
