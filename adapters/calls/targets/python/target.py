"""The user's class as a target: its points, and a run for each control and each trial."""

import asyncio
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ace.adapters.calls.explore.explorer import LONG_WATCH, MARGIN, Explored
from ace.adapters.calls.explore.target import Attempt, Control, Point, Trial
from ace.adapters.calls.explore.timing import RESOLUTION
from ace.adapters.calls.targets.python import tracing
from ace.adapters.calls.targets.python.aftermath import Aftermath
from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.checks import Checks
from ace.adapters.calls.targets.python.children import adopting, children
from ace.adapters.calls.targets.python.further import Further
from ace.adapters.calls.targets.python.gate import BEGIN, POLL, Stop, Visit
from ace.adapters.calls.targets.python.loop import aside, current_loop
from ace.adapters.calls.targets.python.places import Spot, Stack, telling
from ace.adapters.calls.targets.python.points import Stretch, stretches
from ace.adapters.calls.targets.python.run import Plan, Run
from ace.schemas.calls.sweep import FAULTS, Unseen
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError

_METHODS = {"revoke": "revoke", "twice": "run"}
NEAR_STEPS, STEP_TRIES = 4, 4
"""So many points before the effect are tried so often, where steps may be numbered otherwise."""
_one_at_a_time = threading.RLock()


class ClassTarget:
    width = 1

    def __init__(self, app: Application) -> None:
        self.app, self.subject = app, app.subject
        self.faults = [FAULTS["revoke"]] * app.revokes + [FAULTS["twice"]] * app.once
        self.expected_effects = app.expected_effects if app.once else None
        self._stretches: dict[Point, Stretch] = {}
        self._shifting: set[Point] = set()
        self._stood: dict[Attempt, Stack] = {}
        self._edges: set[tracing.Edge] = set()
        self._effects = 0
        """Of the warm-up, or of a later control that had more."""
        self._hope = app.timeout_ms / 1000
        self._revoke_leaves = False
        self._may_stray = False
        """A run that was not revoked has ended without all its effects, which may yet come."""
        self._aftermath = Aftermath()
        self._last_effect = 0.0
        self._further = Further(app, self._trial)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Take over the calling thread, and leave it as it was."""
        with ExitStack() as stack:
            stack.enter_context(_one_at_a_time)
            stack.callback(asyncio.set_event_loop, current_loop())
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            stack.enter_context(aside())
            stack.enter_context(tracing.everywhere())
            tracing.join_running(self.app.own)
            stack.enter_context(adopting())
            stack.callback(self._aftermath.forget)
            # A thread that computes would otherwise keep ace waiting for 5 ms at each of its steps.
            sys.setswitchinterval(RESOLUTION / 10)
            yield

    def _run(self, plan: Plan, attempt: Attempt | None = None) -> Run:
        due = self._aftermath.due(0 if plan.stop else plan.watch, is_control=not plan.stop)
        run = Run(self.app, replace(plan, earlier=due))
        self._aftermath.note(run, run.observe(), attempt)
        self._may_stray |= len(run.effects) < plan.effects and run.trial.before is None
        return run

    # Controls

    def control(self, watch: float) -> Control:
        app, first = self.app, not self._effects
        if first and (failed := self._warm_up()):
            return failed
        left = self._aftermath.left()
        plan = Plan(watch=watch, effects=self._effects, hope=self._hope, listens=True, traces=True)
        run = self._run(replace(plan, watch=max(watch, left), revokes_last=first and app.revokes))
        revised = list(self._revised())
        strayed = left and len(run.effects) > self._effects  # They may have been a trial's.
        if (self._learn_from(run) and app.is_async) or strayed:
            run = self._run(plan)
        app.reachable = run.watch.reachable
        app.in_memory = not (run.watch.outside or self._revoke_leaves)
        if not (run.blind or self._revoke_leaves):  # The kernel then shows what a call waits for.
            app.patience = POLL
        self._edges.update(run.watch.edges or ())
        unseen = list(run.trial.unseen)
        if not run.effects:
            counts = {"control": self._effects, "closing": 0}
            unseen.append(Unseen(code="state_outlives", values=counts))
        self._effects = max(self._effects, len(run.effects))
        self._last_effect = max(run.effects, default=0)
        points = []
        for stretch in stretches(run):
            visit, lasts = stretch.visit, stretch.lasts
            if app.bound and not run.loop:
                acts = any(0 < at - visit.at <= lasts for at in run.effects)
                if acts and visit.installed and lasts >= 4 * RESOLUTION:
                    unseen.append(Unseen(code="bound_wait", values={"place": str(visit.spots[0])}))
                lasts = 0
            optional = visit.number > 1 or visit.resident is not None
            details = {"moment": visit.moment, "place": telling(visit.spots).place().dump()}
            points.append(point := Point(visit.id, visit.at, lasts, None, optional, details))
            self._stretches[point] = stretch
        near = [it for it in points if it.at < min(run.effects, default=0)][-NEAR_STEPS:]
        if near:
            self._further.near, self._further.last = near[:], points[-1]
            later = points[points.index(near[-1]) :]
            self._further.blocking |= {it for it in later if self._stretches[it].visit.blocked}
        if any(self._stretches[it].visit.number > 1 for it in near):
            self._shifting.update(near)
        # A count that stays in this process changes only by work in it, or in a child of it.
        late = self._last_effect > (run.ended or 0)
        outside = run.accompanied or late or "effects" in run.watch.outside or bool(children())
        doubts = {
            "whole_steps": app.revokes and run.loop and run.watch.blocks and not app.splits_steps,
            "whole_lines": app.revokes and (app.splits_steps or not run.loop),
            "while_revoking": app.revokes and app.revoke_calls,
            "later_commit": app.revokes and "run" in run.watch.outside,
            "revoke_whole": self._revoke_leaves,
            "much_later": app.once,
            "two_runs": app.once and app.revokes,
            "put_off": app.revokes and run.blind,
            "shared_count": app.revokes and run.blind and outside and not self._aftermath.apart,
        }
        limits = [Unseen(code=code) for code, holds in doubts.items() if holds]
        control = Control(points, run.effects, run.blind, unseen, limits, run.trial.error)
        return replace(control, outside=outside, revised=revised)

    def _revised(self) -> Iterator[tuple[Attempt, Trial]]:
        """The trials that had an effect after their watch. Where the count does not tell whose an
        effect was, each that it could have been is made again, and watched for long."""
        while self._aftermath.late:
            attempt, trial = self._aftermath.late.pop(0)
            yield attempt, replace(trial, sure=True, evidence=self._evidence(attempt))
        suspects, surplus = self._aftermath.suspects(self._effects)
        for suspect in suspects:
            again = replace(suspect, watch=suspect.watch + LONG_WATCH, alone=True)
            [(_, trial)] = self.attempt([again])
            if trial.evidence:
                yield again, replace(trial, sure=False)
                return
        if suspects and surplus and not self._may_stray:
            yield again, replace(trial, unseen=[Unseen(code="not_repeated")])

    def _warm_up(self) -> Control | None:
        """The first run imports modules and fills caches, which would give it points of its own.

        Then each fault is tried before a run begins, which shows where its method can be called,
        how long that takes, and whether it leaves the process.
        """
        app, plan = self.app, Plan(hope=self._hope)
        run = self._run(plan)
        if not (run.effects or run.blind or run.trial != Trial(after=0)):
            # It may have given a coroutine, or have told another process, which is slow.
            run = self._run(replace(plan, listens=True))
        if run.ended is None and run.trial.unseen:
            problem = f"{app.name}: run() had not ended after {app.timeout_ms} ms, undisturbed"
            going = run.trial.unseen[0].values["work"][0]
            raise AceError(f"{problem} (still going: {going})", "make it end, or raise the timeout")
        if run.trial.error or not run.effects:
            return Control(error=run.trial.error)
        self._effects, app.seconds["run"] = len(run.effects), run.effects[-1]
        self._hope = min(self._hope, LONG_WATCH + 3 * run.effects[0])
        for fault in self.faults:
            plan = Plan(
                Stop(BEGIN), _METHODS[fault.name], False, self._hope, self._effects, listens=True
            )
            self._learn_from(self._bound_if_need_be(plan))
        return None

    def _learn_from(self, run: Run) -> bool:
        """Returns whether steps of the loop have to be split from now on."""
        self._revoke_leaves |= "revoke" in run.watch.outside
        before = self.app.splits_steps
        self.app.splits_steps |= self._revoke_leaves and not self.app.one_process
        self.app.splits_steps |= run.watch.threaded
        return self.app.splits_steps != before

    # Trials

    def attempt(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, Trial]]:
        for attempt in attempts:
            plan, sure = self._plan(attempt), not self._may_stray
            if self._aftermath.apart and not attempt.alone:
                left = self._last_effect - attempt.point.at - (attempt.offset or 0)
                plan = replace(plan, haste=max(0, left) + MARGIN)
            run = self._among_shifting_steps(plan, attempt)
            home = run.posted and run.trial.before not in (None, run.trial.after)
            # Rule out what ace added: a thread of its own, and a guess that a call blocked.
            if home or any(it.code == "counted_late" for it in run.trial.unseen):
                again = self._trial(replace(plan, home=home, patient=True), attempt)
                run = again if again.trial.reached and not again.trial.error else run
            run = self._further.failure(attempt, run) or run
            self._stood[attempt], trial = run.where, run.trial
            most = trial.before if attempt.fault.withdraws else plan.effects
            failed = most is not None and (trial.after or 0) > most
            evidence = self._evidence(attempt) if failed else {}
            if failed and attempt.offset is None:
                evidence["forbidden"] = (trial.after or 0) - (most or 0)
            evidence |= _course(run) if failed else {}
            is_plain = not (run.plan.midway or run.plan.redelivers)
            self._further.has_failed |= failed and attempt.fault.withdraws and is_plain
            yield attempt, replace(trial, sure=sure, evidence=evidence)

    def _plan(self, attempt: Attempt) -> Plan:
        point, offset = attempt.point, attempt.offset or 0
        return Plan(
            Stop(point.id, offset, self._stretches[point].until if offset else None),
            _METHODS[attempt.fault.name],
            watch=attempt.watch,
            effects=self._effects,
            hope=2 * point.at + MARGIN if attempt.watch else 0,
            patient=attempt.alone,
        )

    def _among_shifting_steps(self, plan: Plan, attempt: Attempt) -> Run:
        """One line may take more steps in one run than in the next, as when a pool's connection has
        yet to prepare a statement. A single try at each number could then skip the one that counts.
        """
        run = self._bound_if_need_be(plan, attempt)
        shifts = attempt.fault.withdraws and not attempt.offset and attempt.point in self._shifting
        for _ in range(STEP_TRIES - 1 if shifts and run.gate.parked else 0):
            trial = run.trial
            if trial.error or trial.unseen or trial.before not in (None, trial.after):
                break
            again = self._trial(plan, attempt)
            run = again if again.trial.reached else run
        return run

    def _bound_if_need_be(self, plan: Plan, attempt: Attempt | None = None) -> Run:
        """A method that raises on a thread of its own is tried on the application's."""
        run, bound = self._trial(plan, attempt), self.app.bound
        error = run.trial.error
        if error and error.values["method"] == plan.method and plan.method not in bound:
            bound.add(plan.method)
            again = self._trial(plan, attempt)
            if not again.trial.error:
                return again
            bound.remove(plan.method)
        return run

    def _trial(self, plan: Plan, attempt: Attempt | None = None) -> Run:
        run = self._run(plan, attempt)
        if run.deferred:
            return self._run(replace(plan, stop=run.deferred, home=True), attempt)
        return run

    def explained(self, explored: Explored) -> Explored:
        checks = Checks(
            self.app, self._effects, self._edges, self._plan, self._trial, self._evidence
        )
        return checks.explained(explored)

    def _evidence(self, attempt: Attempt, check: Spot | None = None) -> JsonObject:
        visit: Visit = self._stretches[attempt.point].visit
        spot = telling((*self._stood[attempt], *visit.spots), check)
        evidence: JsonObject = {"place": spot.place(source=True).dump()}
        if spot != visit.spots[0] or attempt.offset:
            evidence["moment"] = "step" if spot not in visit.spots or not attempt.offset else "wait"
        is_slow = visit.moment == "line" and bool(attempt.point.lasts)
        evidence["own_wait"] = visit.waits or is_slow
        evidence["lines"] = sorted({str(it) for it in visit.spots})
        if not check and spot in visit.spots[:-1]:
            evidence["caller"] = str(visit.spots[visit.spots.index(spot) + 1])
        if check:
            evidence["check"] = check.place(source=True).dump()
            evidence["check_follows"] = check[:2] == spot[:2] and check.line > spot.line
        return evidence


def _course(run: Run) -> JsonObject:
    """What a failing trial had besides one call at its point."""
    plan, midway = run.plan, run.plan.midway
    flags = {
        "third": plan.thrice,
        "redelivered": plan.redelivers,
        "waited": run.waited,
        "returned": run.had_returned,
        "inside": plan.stop and plan.stop.request,
        "called_here": midway and midway.start.visit != BEGIN,
    }
    held = {"midway": midway.held.place(source=True).dump()} if midway and midway.held else {}
    return {name: True for name, holds in flags.items() if holds} | held
