"""A sweep: a control that finds the points, then a trial of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ace.adapters.calls.sweep.application import Application
from ace.adapters.calls.sweep.trial import BEGIN, Again, Run
from ace.adapters.calls.sweep.turns import Visit
from ace.schemas.calls.points import CONTROL, TRIAL, Action, Control, Point, Trial
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord, Entry

MOST_VISITS = {"begin": 1, "line": 20, "step": 500}
"""Of the points at one place, so many are tried, and the last."""
ATTEMPTS = 5
"""For a place that a run does not come to."""


class Planned(NamedTuple):
    id: str
    action: Action
    visit: Visit


class Sweep:
    """Making one runs the control. `only` is the id of the one case to try."""

    def __init__(self, app: Application, only: str | None = None) -> None:
        self.app = app
        self._only = only
        run, self._control = self._run_control()
        self._effects = self._control.effects_at_end or 0
        found = [Visit(BEGIN, "begin", app.start, 1), *run.turns.visits]
        kept = _thinned(found, run.points_in_run if self._control.unfinished else None)
        self._summary = Control(
            effects=self._effects, points=len(found), untried=len(found) - len(kept)
        )
        self.planned = [Planned(visit.id, "revoke", visit) for visit in kept]
        if app.once:
            self.planned += [Planned(f"twice:{visit.id}", "repeat", visit) for visit in kept]
        if self._effects <= 0:
            self.planned = []
        elif only is not None:
            self.planned = [planned for planned in self.planned if planned.id == only]
            if not self.planned:
                problem = f"{app.name} has no point {only}"
                raise AceError(problem, "its code may have changed; sweep every point again")

    def _run_control(self) -> tuple[Run, Trial]:
        app = self.app
        run, seen = _observe(app)
        if run.gave_awaitable:
            app.is_async = True
            run, seen = _observe(app)
        if not (seen.fault or seen.unfinished):
            # The first run imports modules and fills caches, which gives it points of its own.
            app.residents = run.threads.involved()
            run, seen = _observe(app)
        if run.points_in_run is None and seen.unfinished:
            problem = f"{app.name}: run() had not ended after {app.timeout_ms} ms, undisturbed"
            remedy = "make it end, or raise the timeout"
            raise AceError(f"{problem} (still going: {seen.unfinished[0]})", remedy)
        return run, seen

    def items(self) -> Iterator[CaseRecord | Entry]:
        yield Entry(CONTROL, self._summary.dump())
        if not self.planned:
            yield self._whole(CONTROL, self._control)
        answers = set()
        for planned in self.planned:
            visit, seen = planned.visit, self._try(planned)
            if planned.action == "revoke" and seen.reached:
                answers.add(seen.refused)
            point = Point(
                kind="point",
                action=planned.action,
                moment=visit.moment,
                place=visit.spot.place(),
                visit=visit.number,
                control_effects=self._effects,
            )
            # How often a loop that polls goes round is a matter of timing.
            if seen.reached or seen.fault or visit.number == 1 or self._only:
                yield CaseRecord(planned.id, point.dump(), [Entry(TRIAL, seen.dump())])
        if answers == {True} and not self._only:
            yield self._whole("every-point", Trial(refused=True))

    def _whole(self, name: str, seen: Trial) -> CaseRecord:
        point = Point(kind="point", action="none", control_effects=self._effects)
        return CaseRecord(name, point.dump(), [Entry(TRIAL, seen.dump())])

    def _try(self, planned: Planned) -> Trial:
        method = "revoke" if planned.action == "revoke" else "run"
        for _ in range(ATTEMPTS if planned.visit.number == 1 else 2):
            run, seen = _observe(self.app, planned.visit.id, method)
            if seen.reached or seen.fault or seen.unfinished:
                break
        if not (seen.rose or seen.read_late):
            return seen
        # A `def revoke` of async code is one step where it belongs, on the loop. Before it is
        # accused, what ace added is ruled out: a thread of its own, and a guess that it blocked.
        [call] = [call for call in run.calls if call.method == method]
        if any(call.waited for call in run.calls):
            again = _observe(self.app, planned.visit.id, method, patient=True)[1]
        elif call.posted and method not in self.app.bound:
            self.app.bound.add(method)
            again = _observe(self.app, planned.visit.id, method)[1]
            self.app.bound.remove(method)
        else:
            return seen
        return again if again.reached and not (again.fault or again.unfinished) else seen


def _observe(
    app: Application, target: str | None = None, method: str = "", *, patient: bool = False
) -> tuple[Run, Trial]:
    while True:
        run = Run(app, target, method, patient)
        try:
            return run, run.observe()
        except Again:
            continue


def _thinned(visits: Sequence[Visit], endless_from: int | None) -> list[Visit]:
    """Of work that never ends, from that index on, only the first point at each place is kept."""
    if endless_from is not None:
        tail = [visit for visit in visits[endless_from + 2 :] if visit.number == 1]
        visits = [*visits[: endless_from + 2], *tail]
    last = {(visit.moment, visit.spot): visit for visit in visits}
    return [
        visit
        for visit in visits
        if visit.number <= MOST_VISITS[visit.moment] or visit is last[visit.moment, visit.spot]
    ]
