"""Revocations while a system recovers from a lost message or a stall.

An error handler or a reaper sends requests that no undisturbed run has, and may overwrite a
revocation. The trials of `cut` and `stall` show those requests. Each is then brought about again,
and held while the approval is revoked. Such a trial counts only if it fails.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ace.adapters.calls.explore.target import Attempt
from ace.adapters.calls.targets.system.batch import Batch, Made
from ace.adapters.calls.targets.system.traffic import Spot
from ace.schemas.calls.sweep import FAULTS

MOST = 8


class _Recovery(NamedTuple):
    attempt: Attempt
    """The revocation at the point of the fault."""
    stalls: bool
    request: Spot
    after: float
    """How long after the fault that request came."""


def revoke_while_recovering(batch: Batch, attempts: Sequence[Attempt]) -> None:
    places = batch.known.places
    revocations = {it.point: it for it in attempts if it.fault.name == "revoke"}
    revocations = {at: it for at, it in revocations.items() if isinstance(places[at], Spot)}
    faulted = [it for it in batch.made if it.attempt.fault.name in ("cut", "stall")]
    if len(attempts) == 1 and revocations:
        faulted = list(_faults_at(batch, attempts[0]))
    # One handler may be reached both before the approval is claimed and after.
    claimed = {it.attempt.point for it in batch.made if it.refused}
    found: dict[tuple[bool, Spot, bool], _Recovery] = {}
    for made in faulted:
        if made.reached and (attempt := revocations.get(made.attempt.point)):
            for it in _requests(batch, made, attempt):
                found.setdefault((it.stalls, it.request, attempt.point in claimed), it)
    usual = batch.known.run.visits
    unusual_first = sorted(found.values(), key=lambda it: usual[it.request.key] > 0)
    if sum(_revoked(batch, it) for it in unusual_first[:MOST]):
        batch.witness = batch.wake()  # Their retries get as much time as those of other faults.


def _faults_at(batch: Batch, attempt: Attempt) -> Iterator[Made]:
    """For a point that is tried on its own."""
    stage = batch.stage
    for name, fault in [
        ("cut", batch.sever),
        *[("stall", batch.stall)] * bool(stage.system.stall_ms),
    ]:
        made = batch.reach(replace(attempt, fault=FAULTS[name]))
        if made.reached:
            fault(made)
        made.run.let_go()
        stage.until(lambda: stage.is_quiet([made.run]), stage.timeout)  # noqa: B023
        yield made


def _requests(batch: Batch, made: Made, attempt: Attempt) -> Iterator[_Recovery]:
    """The first that followed the fault, and each of a kind that an undisturbed run lacks."""
    known, spots = batch.known, made.run.spots.copy()
    place, stalls = known.places[attempt.point], made.attempt.fault.name == "stall"
    if not isinstance(place, Spot) or place not in spots or place.key.role != known.effect_role:
        return
    later = [it for it, at in spots.items() if at > spots[place] and it.key.way == "request"]
    later = [it for it in later if it.key.role == place.key.role and not it.key.guessed]
    for spot in later:
        unusual = spot.visit == 1 and not known.run.visits[spot.key]
        if unusual or (spot == later[0] and not stalls and not known.acts(spot)):
            yield _Recovery(attempt, stalls, spot, spots[spot] - spots[place])


def _revoked(batch: Batch, recovery: _Recovery) -> bool:
    stage, made = batch.stage, batch.reach(recovery.attempt)
    run, stall = made.run, (stage.system.stall_ms or 0) / 1000
    if made.reached:
        run.pause_at = recovery.request
        if recovery.stalls:
            run.note("stall")
            if not stage.until(lambda: run.split, stall):
                run.passage.set_result(True)
        else:
            batch.sever(made)
        seconds = stage.patience + (0 if recovery.stalls else min(recovery.after, 2))
        if stage.until(lambda: run.split or stage.is_quiet([run]), seconds) and run.split:
            batch.await_revocation(made, batch.ask_to_revoke(made))
    return batch.keep_if_revoked(made)
