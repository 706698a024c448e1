"""Further faults while a system recovers from a lost message, an error reply or a stall.

An error handler or a reaper sends requests that no undisturbed run has, and may overwrite a
revocation or act without looking again. The trials of `cut` and `stall` show those requests. Each
is then brought about again, and held while the approval is revoked. After a lost answer to the
effect, each also fails in its turn. Such a trial counts only if it fails.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from ace.adapters.calls.explore.target import Attempt
from ace.adapters.calls.targets.system.batch import ERRORS, LATE_SECONDS, Batch, Made
from ace.adapters.calls.targets.system.traffic import REPEATS, WORKERS, Spot
from ace.schemas.calls.sweep import FAULTS
from ace.schemas.errors import AceError

MOST = 12
"""In each of the three looks at what the faults have set off."""

_Kind = tuple[bool, int, Spot | None, object, bool]


class _Recovery(NamedTuple):
    attempt: Attempt
    """The revocation at the point of the fault."""
    stalls: bool
    status: int
    repeats: bool
    request: Spot | None
    """None for the state in which the worker leaves the job."""
    after: float
    """How long after the fault that request came."""
    fails_open: bool = False
    """It is the request for the effect, and the one that failed was never repeated."""
    reruns: bool = False
    """It comes when `run` is sent again."""


class Recoveries:
    def __init__(self, batch: Batch, attempts: Sequence[Attempt]) -> None:
        self._batch, self._is_single = batch, len(attempts) == 1
        self._revocations = {
            it.point: it
            for it in attempts
            if it.fault.name == "revoke" and isinstance(batch.known.places[it.point], Spot)
        }
        self._exhausted = set[int]()
        self._tried = set[_Kind]()
        self._failed = set[Spot]()

    def revoke_so_far(self) -> None:
        """At the requests that have been seen. Their waits then overlap with the sweep's."""
        self._exhaust_retries(self._faulted())
        self._fail_again()
        self._revoke(self._faulted())

    def revoke_all(self) -> None:
        batch, known, faulted = self._batch, self._batch.known, self._faulted()
        for point, attempt in () if faulted else self._revocations.items():
            if self._is_single or known.acts(known.places[point]):
                faulted += _faults_at(batch, attempt)
        faulted += self._exhaust_retries(faulted)
        last_fault = max((it.faulted_at for it in faulted), default=0)
        for due in (0, last_fault + LATE_SECONDS):
            batch.stage.until(lambda: False, due - time.monotonic(), 0.005)
            if self._fail_again() + self._revoke(faulted):
                batch.witness = batch.wake()  # Their retries get as long as those of other faults.

    def fail_late(self) -> None:
        """For a lost answer that is tried on its own, whose retries may not have come yet."""
        batch, known, faulted = self._batch, self._batch.known, self._faulted()

        def has_failed() -> bool:
            return any(batch.stage.count(it.run) > known.effects for it in faulted)

        applies = any(known.acts(known.places[it.attempt.point], "reply") for it in faulted)
        if applies and not batch.stage.until(has_failed, LATE_SECONDS, 0.05) and self._fail_again():
            batch.witness = batch.wake()

    def _faulted(self) -> list[Made]:
        return [it for it in self._batch.made if it.attempt.fault.name in ("cut", "stall")]

    def _exhaust_retries(self, faulted: Sequence[Made]) -> list[Made]:
        """Where the effect's request was sent again, it fails again, until the worker gives up."""
        batch, known, outages = self._batch, self._batch.known, []
        for made in faulted:
            place = known.places[made.attempt.point]
            is_new = made.attempt.fault.name == "cut" and made.status not in self._exhausted
            if not (is_new and isinstance(place, Spot) and known.acts(place)):
                continue
            if made.run.visits[place.key] > known.run.visits[place.key]:
                self._exhausted.add(made.status)
                outage = batch.make(made.attempt, partial(batch.outage, status=made.status))
                outage.only_if_failed = True
                outages.append(outage)
        return outages

    def _fail_again(self) -> int:
        """A look-up that fails may be taken for "not paid yet". Returns how many were tried."""
        batch, known, before = self._batch, self._batch.known, len(self._failed)
        for made in self._faulted():
            place, run = known.places[made.attempt.point], made.run
            is_plain = made.attempt.fault.name == "cut" and not made.only_if_failed
            if not (is_plain and known.acts(place, "reply") and place in run.spots):
                continue
            for spot in run.spots.copy():
                usual = known.run.visits[spot.key]
                is_new = spot.visit == usual + 1 and (not usual or known.acts(spot))
                is_own = spot.key.role == known.effect_role and spot.key.way == "request"
                is_own &= known.acts(spot) or _is_own(batch, spot)
                if is_new and is_own and spot not in self._failed and len(self._failed) < MOST:
                    self._failed.add(spot)
                    is_http = spot.key.wire in batch.stage.relay.http
                    for status in ERRORS["request"] if is_http else (None,):
                        fault = partial(_cut_and_fail, batch, spot, status)
                        batch.make(made.attempt, fault).only_if_failed = True
        return len(self._failed) - before

    def _revoke(self, faulted: Sequence[Made]) -> int:
        """Returns how many revocations were accepted."""
        batch, known, found = self._batch, self._batch.known, dict[_Kind, _Recovery]()
        # One statement may be reached before the approval is claimed, after that, and once paid.
        due = _due(batch)
        claimed = {it.attempt.point for it in batch.made if it.refused}
        for made in faulted:
            attempt = self._revocations.get(made.attempt.point)
            for it in _requests(batch, made, attempt) if attempt and made.reached else ():
                status = it.status * (not it.request or known.acts(it.request))
                stage = it.attempt.point in claimed if it.request else it.repeats
                where = it.attempt.point if it.fails_open else stage
                found.setdefault(
                    (it.stalls, status, it.request, where, made.attempt.point.at > due), it
                )
        new = [key for key in found if key not in self._tried]
        new = sorted(new, key=lambda key: _is_usual(batch, found[key]))[:MOST]
        self._tried.update(new)
        # Another worker's request may read like the handler's, or take the job away from it.
        several = len(batch.stage.cast(WORKERS)) > 1
        solo = [key for key in new if several and not found[key].stalls and found[key].request]
        trials = [*((key, False) for key in new), *((key, True) for key in solo)]
        return sum(_revoked(batch, found[key], alone) for key, alone in trials)


def _cut_and_fail(batch: Batch, request: Spot, status: int | None, made: Made) -> None:
    made.run.fails_at, made.run.lose_with = request, status
    batch.cut(made)


def _due(batch: Batch) -> float:
    """When the control sent the request for its first effect."""
    known = batch.known
    return min((at for it, at in known.run.spots.copy().items() if known.acts(it)), default=inf)


def _is_own(batch: Batch, spot: Spot) -> bool:
    """A request without an id is believed on a wire where the role's requests never have one, as
    when rows are known by their numbers."""
    role, wire, *_ = spot.key
    usual = batch.known.run.visits.copy()
    has_ids = any(it[:3] == (role, wire, "request") and not it.guessed for it in usual)
    return not (spot.key.guessed and has_ids)


def _is_usual(batch: Batch, recovery: _Recovery) -> tuple[bool, bool]:
    if not recovery.request:
        return False, True
    known, key = batch.known, recovery.request.key
    failed = known.places[recovery.attempt.point]
    # It takes the place of the request that failed, whether or not a control has its text.
    replaces = isinstance(failed, Spot) and failed.key[:3] == key[:3] and failed.key != key
    is_early = known.run.spots.get(Spot(key, 1), inf) <= _due(batch)
    return not known.acts(recovery.request), is_early and not replaces


def _faults_at(batch: Batch, attempt: Attempt) -> Iterator[Made]:
    """For a point that is tried on its own, or an approval that may be used again."""
    stage = batch.stage
    faults: list[tuple[str, Callable[[Made], None]]]
    faults = [("cut", partial(batch.sever, status=it)) for it in (0, *batch.errors_at(attempt))]
    for name, fault in faults + [("stall", batch.stall)] * bool(stage.system.stall_ms):
        made = batch.reach(replace(attempt, fault=FAULTS[name]))
        if made.reached:
            fault(made)
        if (
            name == "cut"
            and not made.status
            and batch.known.acts(batch.known.places[attempt.point])
        ):
            batch.await_rest(made.run)
            stage.send_run(made.run)
        made.run.let_go()
        made.faulted_at = time.monotonic()
        stage.until(lambda: stage.is_quiet([made.run]), stage.timeout)  # noqa: B023
        yield made


def _requests(batch: Batch, made: Made, attempt: Attempt) -> Iterator[_Recovery]:
    """The first that followed the fault, the first on its wire, and each of a kind that an
    undisturbed run lacks. Also the request for the effect, if it follows such a one, is the first
    or the last retry, or goes ahead without the request that failed. Of another service than the
    one that acts, only those that an undisturbed run lacks."""
    known, spots = batch.known, made.run.spots.copy()
    place, stalls = known.places[attempt.point], made.attempt.fault.name == "stall"
    if not isinstance(place, Spot) or place not in spots:
        return
    if known.acts(place) and not stalls and made.run.sent[1:]:
        for spot in spots:
            is_new = spot.visit == 1 and not known.run.visits[spot.key] and _is_own(batch, spot)
            if is_new and spot.key.way == "request" and spot.key.role != place.key.role:
                yield _Recovery(attempt, False, made.status, False, spot, known.lasts, reruns=True)
    is_actor = place.key.role == known.effect_role
    due = _due(batch)
    usual = {it.key for it, at in known.run.spots.copy().items() if at <= due}
    has_acted = not is_actor or known.run.spots.get(place, 0) > due
    later = [it for it, at in spots.items() if at > spots[place] and it.key.way == "request"]
    later = [it for it in later if it.key.role == place.key.role]
    later = [it for it in later if _is_own(batch, it)]
    on_its_wire = [it for it in later if it.key.wire == place.key.wire]
    may_retry = place.key.way == "request" and not stalls
    handled, repeats = known.acts(place), made.run.outage is not None
    last_retry = [it for it in later if known.acts(it) and known.acts(place)][-1:]
    skipped = may_retry and not handled
    for spot in later:
        skipped &= spot.key != place.key
        fails_open = skipped and known.acts(spot)
        unusual = spot.visit == 1 and not known.run.visits[spot.key]
        # Without its values, it may read like a statement that otherwise follows the effect.
        unusual |= may_retry and not has_acted and spot.key not in usual and spot.visit <= REPEATS
        if known.acts(spot):
            has_acted = True
            telling = fails_open or (may_retry and (handled or spot in last_retry))
            handled = skipped = False
        else:
            telling = unusual or (spot in (later[0], *on_its_wire[:1]) and is_actor and not stalls)
            handled |= unusual
        if telling:
            after = spots[spot] - spots[place]
            yield _Recovery(attempt, stalls, made.status, repeats, spot, after, fails_open)
    if later and known.acts(place) and not stalls and not made.run.effects:
        yield _Recovery(
            attempt, stalls, made.status, repeats, None, spots[later[-1]] - spots[place]
        )


def _revoked(batch: Batch, recovery: _Recovery, solo: bool) -> bool:
    hurry = batch.stage.patience + 3 * batch.known.lasts + batch.stage.quiet if solo else None
    try:
        made = batch.reach(recovery.attempt, hurry, solo=solo)
    except AceError:
        if not solo:
            raise
        return False
    stage = batch.stage
    run, stall = made.run, (stage.system.stall_ms or 0) / 1000
    if made.reached:
        run.pause_at = recovery.request
        if recovery.stalls:
            run.note("stall")
            if not stage.until(lambda: run.split, stall):
                run.passage.set_result(True)
        else:
            (batch.outage if recovery.repeats else batch.sever)(made, recovery.status)
            if recovery.reruns:
                batch.await_rest(run)
                stage.send_run(run)
            stage.until(lambda: run.split, min(1.5 * recovery.after, LATE_SECONDS))
        came = stage.until(lambda: run.split or stage.is_quiet([run]), stage.patience)
        if came and (run.split or not recovery.request):
            batch.revoke(made)
    made.once_more = True
    return batch.keep_if_revoked(made)
