"""Finding the check that a lost revocation came too late for, and what it let through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from ace.adapters.calls.explore.explorer import Explored, Tried
from ace.adapters.calls.explore.target import Attempt, Trial
from ace.adapters.calls.explore.timing import RESOLUTION
from ace.adapters.calls.targets.python import tracing
from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.causes import marks, place
from ace.adapters.calls.targets.python.gate import Stop
from ace.adapters.calls.targets.python.places import Spot
from ace.adapters.calls.targets.python.run import Plan, Run
from ace.schemas.canonical import JsonObject

MOST_LINES, MOST_EXPLAINED = 30, 50
_OF_TRIAL = ("forbidden", "waited", "inside", "returned")


def is_stopped(trial: Trial, effects: int) -> bool:
    return trial.before is not None and trial.before == trial.after != effects


@dataclass
class Checks:
    app: Application
    effects: int
    edges: set[tracing.Edge]
    """The ways that the controls took."""
    plan: Callable[[Attempt], Plan]
    trial: Callable[[Plan], Run]
    evidence: Callable[[Attempt, Spot | None], JsonObject]

    def explained(self, explored: Explored) -> Explored:
        """It is where a run leaves the control's path, if it is revoked just early enough."""
        safe: Attempt | None = None
        check: Spot | None = None
        guarded = 0
        for case in (case for case in explored.tried if case.fault.withdraws):
            if case.failed and not case.trials[0][1].evidence.keys() & {"midway", "redelivered"}:
                attempt, trial = case.trials[0]
                if attempt.offset and (earlier := self._last_safe(case)):
                    safe = earlier
                if safe:
                    check, safe = self._check(safe), None
                if (trial.before or 0) > guarded:  # That effect may have a check of its own.
                    check = self._check_within_steps(attempt) or check
                guarded = trial.before or 0
                kept = {name: it for name, it in trial.evidence.items() if name in _OF_TRIAL}
                evidence = self.evidence(attempt, check) | kept
                case.trials = [(attempt, replace(trial, evidence=evidence))]
            elif stopped := [it for it in case.trials if is_stopped(it[1], self.effects)]:
                safe, guarded = stopped[-1][0], stopped[-1][1].before or 0
        self._add_effects([it for it in explored.tried if it.failed and it.fault.withdraws])
        return explored

    def _add_effects(self, failed: list[Tried]) -> None:
        """Only where all effects come from the work that ace steps."""
        control = (
            self.trial(Plan(effects=self.effects, explains=True, traces=True)) if failed else None
        )
        if not control or control.accompanied or len(control.causes) != self.effects:
            return
        if len(set(control.causes)) < self.effects:  # They may be in one transaction.
            closer = self.trial(replace(control.plan, peeks=True))
            control = closer if len(set(closer.causes)) == self.effects else control
        known, peeks = marks(control.causes), control.plan.peeks
        for case in failed[:MOST_EXPLAINED]:
            attempt, trial = case.trials[0]
            leaks = list(known)
            if len(known) > 1:
                plan = replace(self.plan(attempt), watch=0, explains=True, traces=True, peeks=peeks)
                run = self.trial(plan)
                late = run.causes[run.trial.before :] if run.trial.before is not None else []
                leaks = [cause for cause in known if cause in late]
            lines: JsonObject = {
                "effect_lines": list(known.values()),
                "forbidden_lines": [known[cause] for cause in leaks],
                "forbidden_at": [place(cause, known) for cause in leaks],
            }
            case.trials = [(attempt, replace(trial, evidence=trial.evidence | lines))]

    def _last_safe(self, case: Tried) -> Attempt | None:
        attempt, found = case.trials[0][0], None
        low, high = 0.0, attempt.offset or 0
        while high - low > RESOLUTION:
            middle = replace(attempt, offset=(low + high) / 2)
            if is_stopped(self.trial(self.plan(middle)).trial, self.effects):
                low, found = middle.offset or 0, middle
            else:
                high = middle.offset or 0
        return found

    def _check(self, safe: Attempt) -> Spot | None:
        for part in (1, 1, 0.75, 0.5) if safe.offset else (1,):
            sooner = replace(safe, offset=safe.offset and safe.offset * part)
            run = self.trial(replace(self.plan(sooner), traces=True))
            if is_stopped(run.trial, self.effects):
                return self._turn(run)
        return None

    def _check_within_steps(self, attempt: Attempt) -> Spot | None:
        """No point lies between an effect and a check in the same step, so lines are tried."""
        app, plan = self.app, Plan(effects=self.effects, traces=True)
        if app.splits_steps or not app.is_async or attempt.watch:
            return None
        app.splits_steps = True
        try:
            visits = (it.id for it in self.trial(plan).gate.visits)
            earlier = list(takewhile(attempt.point.id.__ne__, visits))[-MOST_LINES:]
            runs = (self.trial(replace(plan, stop=Stop(it))) for it in reversed(earlier))
            return next((self._turn(it) for it in runs if is_stopped(it.trial, self.effects)), None)
        finally:
            app.splits_steps = False

    def _turn(self, run: Run) -> Spot | None:
        known = {spot for spot, _ in self.edges} - self.app.serving
        taken = list(run.watch.edges or ())[run.edges_before :]
        turn = next((it[0] for it in taken if it not in self.edges and it[0] in known), None)
        return None if not turn or turn.is_head or turn in run.watch.cancelled else turn
