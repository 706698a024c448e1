"""Faults while jobs have queued up for a worker.

While one run keeps the worker busy, three queue up, and may be taken as one batch. The fault is
injected in the middle one. Such a trial counts only if it fails.
"""

from concurrent.futures import wait
from contextlib import ExitStack, suppress
from itertools import dropwhile, takewhile

from ace.adapters.calls.explore.target import Attempt, Point
from ace.adapters.calls.targets.system.batch import Batch, Made
from ace.adapters.calls.targets.system.traffic import WORKERS, Spot
from ace.schemas.errors import AceError

MOST_BACKLOGS = 4
"""Further restarts, for the requests before the effect that only a starting worker sends."""


def is_workers(batch: Batch, point: Point) -> bool:
    place = batch.known.places[point]
    return isinstance(place, Spot) and place.key.role == WORKERS and not point.optional


def revoke_in_company(batch: Batch, attempt: Attempt) -> None:
    for made in _queued(batch, attempt)[1:2]:
        if made.reached:
            batch.revoke(made)
        batch.keep_if_revoked(made)


def revoke_in_backlog(batch: Batch, attempt: Attempt) -> None:
    """A worker that starts may take what has queued up in another way than it takes a new job."""
    aim = batch.known.places[attempt.point]
    assert isinstance(aim, Spot)
    first = _backlog(batch, attempt, aim)
    spots = takewhile(aim.__ne__, first.run.spots.copy()) if first.refused else ()
    requests = [it for it in spots if (it.key.role, it.key.way) == (WORKERS, "request")]
    for spot in list(dropwhile(batch.known.run.spots.__contains__, requests))[-MOST_BACKLOGS:]:
        _backlog(batch, attempt, spot)


def _backlog(batch: Batch, attempt: Attempt, aim: Spot) -> Made:
    stage = batch.stage
    made = Made(attempt, run := stage.prepare(aim))

    def send() -> None:
        stage.send_run(run)
        wait(run.sent, stage.patience)
        run.note("backlog")
        stage.traffic.restart_for(run)

    stage.disturbed = True
    stage.restart(stage.cast(WORKERS), send)
    seconds = 1 + stage.quiet + 3 * batch.known.lasts
    if stage.until(lambda: run.held or run.effects, seconds) and run.held:
        batch.revoke(made)
    batch.keep_if_revoked(made)
    batch.wake()
    return made


def cut_in_company(batch: Batch, attempt: Attempt, status: int) -> None:
    """The handler of one job's error may repeat the others."""
    trials = _queued(batch, attempt)
    if trials and trials[1].reached:
        batch.sever(trials[1], status)
        for other in trials[::2]:
            other.run.note("neighbour")
    for made in trials:
        made.only_if_failed = True
        batch.leave(made)
    runs = [made.run for made in trials]
    batch.stage.until(lambda: batch.stage.is_quiet(runs), batch.stage.patience)


def _queued(batch: Batch, attempt: Attempt) -> list[Made]:
    stage, aim = batch.stage, batch.known.places[attempt.point]
    assert isinstance(aim, Spot)
    # What is held may keep the next run from being prepared.
    with suppress(AceError):
        with ExitStack() as held:
            held.callback(batch.reach(attempt).run.let_go)
            runs = [stage.prepare(it, stage.patience) for it in (None, aim, None)]
            for run in runs:
                stage.send_run(run)
                wait(run.sent, stage.patience)
        seconds = stage.patience + stage.quiet + 3 * batch.known.lasts
        reached = stage.until(lambda: runs[1].held, seconds)
        return [Made(attempt, run, reached) for run in runs]
    return []
