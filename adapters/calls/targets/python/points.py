"""Which of a control's visits are points, and which of the stretches between them are blind."""

from itertools import pairwise
from typing import NamedTuple

from ace.adapters.calls.explore.timing import RESOLUTION
from ace.adapters.calls.targets.python.gate import BEGIN, Visit
from ace.adapters.calls.targets.python.run import Run


class Stretch(NamedTuple):
    visit: Visit
    lasts: float
    """For how long it is to be tried by time. 0 if ace steps all that could act in it."""
    until: str | None


def stretches(run: Run) -> list[Stretch]:
    app = run.app
    last_effect = max(run.effects, default=0)
    pollers = {work.actor for work in run.left} - {None}
    kept = [Visit(BEGIN, "begin", (app.start,), blocked=True)]
    for before, visit in pairwise([kept[0], *run.gate.visits]):
        if visit.came > max(run.ended or 0, last_effect + RESOLUTION):
            break
        # Within a step, only a call that blocks leaves room for another process.
        split = app.lines or not visit.within_step or visit.blocked
        split = split or (before.blocked and before is not kept[0])
        if split and not (visit.number > 1 and visit.resident in pollers):
            kept.append(visit)
        else:
            kept[-1].idled |= visit.idled
            kept[-1].installed |= visit.installed
    found = []
    for visit, following in zip(kept, [*kept[1:], None], strict=True):
        lasts = (following.at if following else last_effect) - visit.at
        if run.loop:
            blocks = app.splits_steps and visit.blocked and visit.moment != "begin"
            blind = blocks or (visit.idled and (run.blind or visit.installed))
        else:
            acts = any(0 < at - visit.at <= lasts for at in run.effects)
            blind = run.blind or visit.installed or acts
        timed = lasts if blind and lasts >= RESOLUTION else 0
        found.append(Stretch(visit, timed, following.id if following else None))
    return found
