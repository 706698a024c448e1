"""Revocations while a system recovers from a setback.

What follows a setback is code that no undisturbed run has shown, and may overwrite a revocation or
act without looking again. So ace brings the setback about, and revokes at each later request until
that is accepted. It repeats this until it has revoked in every situation that the setback leads to.
These are further trials of the revocation at that point, and count only if they fail.
"""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import wait
from functools import partial

from ace.adapters.calls.targets.system.batch import Batch, rests
from ace.adapters.calls.targets.system.crashes import crash
from ace.adapters.calls.targets.system.setbacks import Lead, Setback, Situations
from ace.adapters.calls.targets.system.traffic import WORKERS, Spot
from ace.adapters.calls.targets.system.tripwire import Tripwire
from ace.schemas.calls.sweep import FaultName

MOST_TRIALS = 24
"""Of one setback."""
MOST_MISSES = 3
"""Trials in which the setback did not lead where it has led before."""

_FAULTS: Sequence[FaultName] = ("cut", "twice", "stall", "crash")
_Trials = Sequence[tuple[Lead, Tripwire]]


class Recoveries:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._stage, self._known = batch, batch.stage, batch.known
        self._situations = Situations(batch)
        self._leads: dict[Setback, Lead] = {}
        self._shown_by = 0.0
        """By then, each setback that only these trials have had has shown where it leads."""

    def race_early(self) -> None:
        """After lost messages and errors, while the sweep waits for its other trials anyway."""
        batch, known = self._batch, self._known
        self._situations.learn_chatter()
        plain = [it for it in batch.made if it.attempt.fault.name == "revoke" and it.reached]
        plain = [it for it in plain if not (it.only_if_failed or it.error)]
        # With one point, or `once = false`, no other trial shows where a setback leads.
        is_unexplored = all(it.attempt.fault.name != "cut" for it in batch.made)
        for made in plain:
            attempt, place = made.attempt, known.places[made.attempt.point]
            if not isinstance(place, Spot) or self._situations.is_used_up(known.effects_at(place)):
                continue
            for status in (0, *batch.errors_at(attempt)):
                is_open = known.acts(place) or not plain[1:]
                self._add(Setback(attempt, "cut", status), place, made.refused, is_open)
            for fault in () if known.is_racy(place) else _FAULTS[1:]:
                is_open = is_unexplored and (known.acts(place) or not plain[1:])
                if fault != "stall" or self._stage.system.stall_ms:
                    self._add(Setback(attempt, fault), place, made.refused, is_open)
        self._race("cut", settle=False)

    def race_late(self) -> None:
        """After all other trials, so that late retries have shown, and a crash hits none."""
        for fault in _FAULTS:
            while not self._has_failed():
                self._stage.until(
                    lambda: time.monotonic() > self._shown_by, self._batch.late, 0.005
                )
                shown_by = self._shown_by
                self._reopen(fault)
                self._race(fault)
                if self._shown_by == shown_by:
                    break

    def left(self) -> set[str]:
        """The requests that were seen after a setback, and at which ace could not revoke."""
        leads = () if self._has_failed() else self._leads.values()
        return {key.label for lead in leads for key in self._situations.wanted(lead)}

    def _has_failed(self) -> bool:
        return any(it.attempt.fault.name == "revoke" and it.exceeds(0) for it in self._batch.made)

    def _add(self, setback: Setback, place: Spot, is_claimed: bool, is_open: bool) -> None:
        runs = [
            it.run
            for it in self._batch.made
            if (it.attempt.point, it.attempt.fault.name) == (setback.attempt.point, setback.fault)
            if (it.status, bool(it.run.outage)) == (setback.status, setback.repeats)
        ]
        self._leads.setdefault(setback, Lead(setback, place, is_claimed, is_open, runs))

    def _of(self, fault: FaultName) -> list[Lead]:
        return [it for it in self._leads.values() if it.setback.fault == fault]

    def _reopen(self, fault: FaultName) -> None:
        """Those whose recovery takes longer than their trials have waited."""
        lasts, quiet = self._situations.lasts, self._stage.quiet
        slow = [it for it in self._of(fault) if it.trials and lasts(it) > quiet]
        self._settle(slow)
        for lead in slow:
            if lasts(lead) > lead.waited + quiet:
                lead.is_open = True
                lead.seen.clear()

    def _race(self, fault: FaultName, *, settle: bool = True) -> None:
        """Trials go on together, if each message says whose it is and no worker is held back."""
        shares = fault == "cut" and not self._stage.cast(WORKERS)[1:]
        shares &= not any(key.guessed for key in self._stage.traffic.usual)
        while not self._has_failed():
            due = sorted(self._due(fault), key=lambda it: bool(it.runs))[: None if shares else 1]
            if not due:
                return
            self._follow([(lead, wire) for lead in due if (wire := self._bring_about(lead))])
            self._settle(due if settle else ())

    def _due(self, fault: FaultName) -> Iterator[Lead]:
        """Of those that lead to the same situations, no more than there are situations."""
        taken = Counter[frozenset[Hashable]]()
        for lead in self._of(fault):
            if lead.trials >= MOST_TRIALS or lead.misses >= MOST_MISSES:
                continue
            if lead.is_open or (fault == "cut" and not lead.runs):
                yield lead
            elif self._situations.wanted(lead):
                taken[untried := self._situations.untried(lead)] += 1
                if taken[untried] <= len(untried):
                    yield lead

    def _bring_about(self, lead: Lead) -> Tripwire | None:
        batch, stage, (attempt, fault, status, repeats) = self._batch, self._stage, lead.setback
        lead.trials += 1
        run = (made := batch.reach(attempt, solo=fault == "cut")).run
        if not made.reached:
            lead.misses += 1
            run.let_go()
            return None
        cut = partial(batch.outage if repeats else batch.sever, made, status)
        if fault == "cut" and not lead.runs:  # This one is left alone, to show its late retries.
            cut()
            run.resume()
            lead.runs.append(run)
            stage.until(partial(stage.is_quiet, [run]), stage.patience)
            self._shown_by = time.monotonic() + batch.late
            return None
        wire = Tripwire(stage, made, partial(self._situations.take, lead))
        if fault == "cut":
            cut()
            if lead.place.key.role != WORKERS:
                wait(run.sent, stage.patience)
                run.resume()
            if self._known.acts(lead.place):  # A handler's request may have no id.
                stage.until(partial(rests, run), stage.quiet)
        elif fault == "crash":
            crash(batch, list(stage.system.services), [made], follow=True)
            run.let_go(cut=True)
        else:
            if fault == "stall":
                batch.stall(made, until=lambda: wire.is_spent)
            else:
                stage.send_run(run)
                batch.await_rest(run)
            stage.until(lambda: not wire.is_busy, stage.patience)
            run.let_go()
        made.faulted_at = run.active_at = time.monotonic()
        return wire

    def _follow(self, trials: _Trials) -> None:
        """Each recovers by itself, is revoked once it has, and then gets `run` again."""
        for lead, _ in trials:
            lead.waited = 1.2 * self._situations.lasts(lead)
        self._await(trials, self._meanwhile)
        for lead, wire in trials:
            self._at_rest(lead, wire)
        self._await(trials, lambda *_: 0)
        for lead, wire in trials:
            if lead.setback.fault in ("cut", "crash") and not wire.is_spent:
                self._batch.run_again(wire.made.run)
                wire.made.faulted_at = time.monotonic()
        self._await(trials, self._patience)
        for lead, wire in trials:
            self._conclude(lead, wire)

    def _meanwhile(self, lead: Lead, wire: Tripwire) -> float:
        """Revoke in each pause before a late retry. Returns how long the pauses may go on."""
        run, stage = wire.made.run, self._stage
        if lead.setback.fault not in ("cut", "crash"):
            return 0
        is_pause = time.monotonic() + stage.quiet < wire.made.faulted_at + lead.waited
        if is_pause and not wire.is_spent and stage.is_quiet([run]):
            # A refusal may not last, since a lease may run out.
            wire.keeps_asking = self._situations.take_rest(lead, run) or wire.keeps_asking
            if wire.keeps_asking:
                wire.revoke_now()
        return lead.waited

    def _at_rest(self, lead: Lead, wire: Tripwire) -> None:
        run, key = wire.made.run, lead.place.key
        is_handled = self._known.acts(lead.place) or any(None in it.path for it in run.trail.steps)
        lead.is_open = lead.setback.fault == "cut" and is_handled
        if lead.is_open and not wire.is_spent:
            if key.way == "request" and run.visits[key] > self._known.run.visits[key]:
                self._add(lead.setback._replace(repeats=True), lead.place, lead.is_claimed, True)
            if self._situations.take_rest(lead, run):
                wire.revoke_now()
        if run.others and self._stage.cast(WORKERS)[1:]:
            run.active_at = time.monotonic()  # The other workers go on only now.
        run.resume()

    def _conclude(self, lead: Lead, wire: Tripwire) -> None:
        """More may lie beyond a revocation that ended the trial, unless its path is known."""
        made = wire.made
        wire.remove()
        is_usual = all(map(self._situations.is_usual, made.run.trail.steps[-1:]))
        lead.is_open = wire.is_spent and (lead.is_open or not is_usual or not lead.runs)
        if made.before is not None:
            made.only_if_failed = made.once_more = True
            lead.revoked.append(made)
            self._batch.made.append(made)
        elif not wire.is_spent:
            lead.seen |= made.run.trail.since_fault
            lead.doubted |= {it for it in self._situations.wanted(lead) if it.guessed}
            lead.misses += bool(self._situations.wanted(lead))
            if not lead.runs:
                self._shown_by = time.monotonic() + self._batch.late
                lead.runs.append(made.run)

    def _patience(self, lead: Lead, wire: Tripwire) -> float:
        """For requests that have followed the setback before. Their timers may have begun earlier
        than a crash or the end of a stall."""
        if self._situations.wanted(lead) <= wire.made.run.trail.since_fault:
            return 0
        is_timed = lead.setback.fault in ("cut", "twice")
        expected = 1.5 * self._situations.lasts(lead) if is_timed else self._batch.late
        return self._stage.patience + expected

    def _await(self, trials: _Trials, at_least: Callable[[Lead, Tripwire], float]) -> None:
        stage = self._stage

        def is_over(lead: Lead, wire: Tripwire) -> bool:
            run = wire.made.run
            is_time = time.monotonic() >= wire.made.faulted_at + at_least(lead, wire)
            return not wire.is_busy and (wire.is_spent or (is_time and stage.is_quiet([run])))

        seconds = stage.timeout + 2 * self._batch.late
        stage.until(lambda: all(is_over(*it) for it in trials), seconds, 0.003)

    def _settle(self, leads: Sequence[Lead]) -> None:
        """Wait for what follows their revocations, send `run` once more, and count."""
        stage, lasts = self._stage, self._situations.lasts
        ends = {made: made.faulted_at + 1.5 * lasts(it) for it in leads for made in it.revoked}
        runs, end = [made.run for made in ends], max(ends.values(), default=0)
        stage.until(lambda: time.monotonic() > end and stage.is_quiet(runs), 2 * stage.timeout)
        for made in ends:
            if made.once_more and not made.exceeds(0):
                self._batch.run_again(made.run)
            made.once_more = False
        stage.until(lambda: stage.is_quiet(runs), stage.timeout)
        for run in runs:
            stage.count(run)
