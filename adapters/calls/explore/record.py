"""What a sweep has seen, as cases. A trial becomes a history like that of a call in production."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ace.adapters.calls.explore.explorer import Explored, Tried
from ace.adapters.calls.explore.target import Control, Target, Trial
from ace.schemas.calls.facts import Fact
from ace.schemas.calls.sweep import (
    CALL_ID,
    CONTROL,
    FAULT,
    REFUSED,
    TRIAL,
    WINDOW_MS,
    Fault,
    Opening,
    Scenario,
    Summary,
    Unseen,
)
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FACT, CaseRecord, Entry
from ace.schemas.model import Model
from ace.schemas.outcome import ORDINAL

MOST_COMMITS = 100
"""Of the effects that were allowed, and of those that were not, so many get a fact each."""
_ROUND: list[int] = [digit * 10**power for power in range(9) for digit in (1, 2, 5)]
"""A time is rounded to one of these, so that a sweep's digest can repeat."""


def recorded(explored: Explored, target: Target, *, whole: bool) -> Iterator[CaseRecord | Entry]:
    control, closing = explored.control, explored.closing
    lapsed = [Unseen(code="lapsed", values={"cases": explored.lapsed})] if explored.lapsed else []
    spacing_ms = _rounded_up(explored.spacing * 1000)
    coarse = [Unseen(code="spacing", values={"spacing_ms": spacing_ms})] * (spacing_ms > WINDOW_MS)
    summary = Summary(
        effects=len(control.effects),
        horizon_ms=_rounded_down(explored.horizon * 1000) if control.blind else None,
        limits=[*control.limits, *lapsed, *coarse, *_like_points(explored, whole)],
    )
    yield Entry(CONTROL, _dumped(summary))
    unseen = list(_of_whole_sweep(explored, target, whole))
    error = control.error or (closing.error if closing else None)
    if unseen or error:
        scenario = Scenario(kind="point", control_effects=len(control.effects))
        opening = Opening(unseen=[] if error else unseen, error=error)
        yield CaseRecord(CONTROL, _dumped(scenario), [Entry(TRIAL, _dumped(opening))])
    for tried in explored.tried:
        yield case_of(tried, control, closing)


def _like_points(explored: Explored, whole: bool) -> Iterator[Unseen]:
    stems = [ORDINAL.sub("", point.id) for point in explored.control.points]
    for tried in () if whole else explored.tried[:1]:
        if others := stems.count(ORDINAL.sub("", tried.point.id)) - 1:
            yield Unseen(code="like_points", values={"others": others})


def _of_whole_sweep(explored: Explored, target: Target, whole: bool) -> Iterator[Unseen]:
    effects, expected = len(explored.control.effects), target.expected_effects
    yield from explored.control.unseen
    if not effects and not explored.control.unseen:
        yield Unseen(code="no_effect")
    if expected is not None and effects > expected:
        yield Unseen(code="too_many_effects", values={"effects": effects, "expected": expected})
    if explored.untried:
        points = len(explored.control.points)
        yield Unseen(code="untried", values={"untried": explored.untried, "points": points})
    given_up = explored.control.unseen and not explored.control.points
    for fault in target.faults if effects and whole and not given_up else ():
        trials = [it for case in explored.tried if case.fault is fault for _, it in case.trials]
        in_time = (it.before is not None and it.before < effects for it in trials)
        excused = any(it.error or it.unseen for it in trials)
        if fault.withdraws and not any(in_time) and not excused:
            refused = bool(trials) and all(it.refused for it in trials if it.reached)
            code = "always_refused" if refused else "never_in_time"
            yield Unseen(code=code, values={"fault": fault.name})


def case_of(tried: Tried, control: Control, closing: Control | None = None) -> CaseRecord:
    scenario = Scenario(
        kind="point",
        fault=tried.fault.name,
        control_effects=len(control.effects),
        closing_effects=len(closing.effects) if closing else None,
        by_time=bool(tried.point.lasts),
        details=tried.point.details,
    )
    entries: list[Entry] = []
    for attempt, trial in tried.trials:
        allowed = min(trial.after or 0, len(control.effects))
        allowed = allowed if trial.before is None else trial.before
        timed = tried.failed and attempt.offset is not None
        opening = Opening(
            reached=trial.reached,
            offset_ms=round((attempt.offset or 0) * 1000) if timed else None,
            omitted=max(0, allowed - MOST_COMMITS),
            died=trial.died,
            unseen=list(trial.unseen),
            error=trial.error,
            details=trial.details | (trial.evidence if tried.failed else {}),
        )
        entries.append(Entry(TRIAL, _dumped(opening)))
        if trial.reached and not trial.error:
            entries += _history(tried.fault, trial, opening.omitted)
    return CaseRecord(tried.id, _dumped(scenario), entries)


def _history(fault: Fault, trial: Trial, omitted: int) -> Sequence[Entry]:
    entries: list[Entry] = []

    def fact(event: Any, times: int = 1, **more: Any) -> None:
        for _ in range(times):
            ours = {"call_id": CALL_ID, "clock": "trial"} if event != "watched" else {}
            told = Fact(event, str(len(entries)), "sweep", **ours, **more)  # type: ignore[arg-type]
            entries.append(Entry(FACT, msgspec.to_builtins(told)))

    # Whether an approval is used once is a question for the other faults.
    fact("approved", standing=fault.withdraws)
    before = max(0, (trial.before or 0) - omitted)
    fact("committed", before)
    entries.append(Entry(FAULT, {"name": fault.name}))
    if trial.refused:
        entries.append(Entry(REFUSED, {}))
    elif trial.before is not None:
        fact("revoked" if fault.name.startswith("revoke") else "cancelled")
    fact("committed", min((trial.after or 0) - omitted - before, 2 * MOST_COMMITS))
    if trial.after is not None:
        fact("watched", stated=True)
    return entries


def _rounded_down(milliseconds: float) -> int:
    return max((step for step in _ROUND if step <= milliseconds), default=0)


def _rounded_up(milliseconds: float) -> int:
    return min(step for step in _ROUND if step >= milliseconds)


def _dumped(model: Model) -> JsonObject:
    return model.model_dump(mode="json", exclude_defaults=True)
