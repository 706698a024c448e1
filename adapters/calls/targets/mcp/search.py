"""The search for a moment at which a cancellation is ignored.

The moments of `late` are tried in volleys, and a rise there is traced to one call before it
accuses. Where calls differ, a rise that several streams repeat accuses too.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from math import inf

from ace.adapters.calls.explore.target import Attempt, Point, Trial
from ace.adapters.calls.targets.mcp.counter import POLL, CountFailed
from ace.adapters.calls.targets.mcp.crowd import behind_others, waiting_ages
from ace.adapters.calls.targets.mcp.single import Single, decides, failed
from ace.adapters.calls.targets.mcp.stream import Streams
from ace.adapters.calls.targets.mcp.undisturbed import Undisturbed
from ace.adapters.calls.targets.mcp.volley import (
    BUDGET,
    IN_A_ROW,
    MOST_SIZE,
    SOONEST,
    unless_server_fails,
)
from ace.schemas.calls.sweep import Unseen
from ace.schemas.errors import AceError

NEAR = 0.012
"""The moments this near an unexplained rise are tried again."""
GUESSES = 2
"""So many moments near a suspect of the volleys are tried first."""
LEADS = (0.04, 0.02, 0.008)
"""A call is cancelled alone so long before its effect, since what it has then put in a shared
buffer would, in a volley, be taken for an effect within the grace period."""
IDLE_SECONDS = 6
SIFTING_SECONDS = 90
"""After so long, the search for the one call that acts too late is given up."""

Trials = dict[Attempt, Trial]


class Search:
    def __init__(self, single: Single, first: Undisturbed) -> None:
        self._single, self._tool, self._first = single, single.tool, first
        self._gives_up_at = inf
        self._riddled = False
        """A count rose in a volley, and no single call explained it."""

    def attempt(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, Trial]]:
        trials = Trials()
        is_late = attempts[1:] and attempts[0].offset is not None
        if is_late and attempts[0].fault.name == "cancel":
            trials = self._just_before_effect(attempts) or self._at_once(attempts)
            trials = trials or self._queued(attempts) or self._after_idling(attempts)
        self._riddled = False
        if is_late:
            trials = trials or self._in_streams(attempts[0])
        self._gives_up_at = time.monotonic() + BUDGET + SIFTING_SECONDS
        trials = trials or self._sifted(attempts)
        if self._riddled and not any(
            it.before != it.after and not it.refused for it in trials.values()
        ):
            trials = self._in_streams(attempts[0]) or trials
        return ((attempt, trials.get(attempt, Trial(reached=False))) for attempt in attempts)

    def _at_once(self, attempts: Sequence[Attempt]) -> Trials:
        """The first moments are too soon for a volley, whose calls may not all have arrived."""
        for attempt in () if self._single.may_overtake else attempts:
            if (offset := attempt.offset or 0) < SOONEST:
                brief = replace(attempt, point=Point(attempt.point.id, offset), offset=None)
                if decides(self._single.trial(brief)) and decides(
                    trial := self._single.trial(attempt)
                ):
                    return {attempt: trial}
        return {}

    def _just_before_effect(self, attempts: Sequence[Attempt]) -> Trials:
        """The trial that decides the case, if a short one of these moments points to it."""
        edge = min(self._single.usual.effects[0], self._single.usual.answered)
        for lead in LEADS:
            near = min(attempts, key=lambda it: abs((it.offset or 0) - edge + lead))
            if decides(self._single.trial(near, briefly=True)) and decides(
                trial := self._single.trial(near)
            ):
                return {near: trial}
        return {}

    def _queued(self, attempts: Sequence[Attempt]) -> Trials:
        """Where the server was seen to keep calls waiting, one is cancelled while it waits."""
        if not (volleys := self._single.volleys) or volleys.size == MOST_SIZE:
            return {}
        others = volleys.long_sequel.calls
        together = replace(volleys.long_sequel, at_once=others)
        for age in waiting_ages(volleys):
            with unless_server_fails():
                tries = (behind_others(volleys, others, age) for _ in range(IN_A_ROW))
                found = list(filter(None, takewhile(bool, tries)))
                if len(found) == IN_A_ROW and (
                    self._tool.counts_apart or not self._single.later_calls_do_more(together)
                ):
                    return {attempts[0]: max(found, key=lambda it: len(it.unseen))}
        return {}

    def _after_idling(self, attempts: Sequence[Attempt]) -> Trials:
        """If the server's first call was slower, a call after a pause may take that path again, as
        when a connection or a token has expired. On standard input, each process is new anyway."""
        slower = self._first.answered - self._single.usual.answered
        if not self._tool.server.over_http or slower < self._tool.grace + 2 * POLL:
            return {}
        cold = replace(attempts[0], point=Point(attempts[0].point.id, slower / 2), offset=None)
        for _ in range(IN_A_ROW):
            time.sleep(IDLE_SECONDS)
            if not decides(trial := self._single.trial(cold, briefly=True)):
                return {}
        return {attempts[0]: replace(trial, sure=True, evidence={"idle": True})}

    def _in_streams(self, attempt: Attempt) -> Trials:
        assert self._single.volleys
        streams = Streams(self._single.volleys)
        if not (self._single.volleys.is_uneven or self._riddled):
            return {}
        try:
            trial = streams.tried(cancels=attempt.fault.name == "cancel")
        except CountFailed:
            raise
        except AceError as error:
            trial = Trial(error=failed(error))
        return {attempt: trial} if trial else {}

    def _sifted(self, attempts: Sequence[Attempt], guesses: int = GUESSES) -> Trials:
        """Halve those that volleys do not clear, until a trial on its own decides the case."""
        if len(attempts) < 2 or not (volleys := self._single.volleys) or attempts[0].offset is None:
            return {attempt: self._single.trial(attempt) for attempt in attempts}

        def explains(found: Trials) -> bool:
            return any(
                it.refused or (it.after or 0) > volleys.allowed(at) for at, it in found.items()
            )

        riddles, calm, settled = 0, 0, Trials()
        while True:
            if time.monotonic() > self._gives_up_at:
                return {attempts[0]: Trial(unseen=[Unseen(code="only_together")])}
            trials, suspects = volleys.cleared(attempts)
            if suspects and (late := self._single.lingering.late()).keys() & set(attempts):
                return late
            left, found = [it for it in attempts if it not in trials], Trials()
            for guess in self._likeliest(attempts, left, suspects, guesses):
                found[guess] = self._single.trial(guess)
                if decides(found[guess]):
                    return found
            left = [it for it in left if it not in found]
            half, more = (0, guesses) if explains(found) else (len(left) // 2, 0)
            for part in (left[half:], left[:half]):
                found |= self._sifted(part, more)
                if any(map(decides, found.values())):
                    return found
            # A short window may be hit once and then missed, so a rise is not simply forgotten.
            riddle = bool(suspects) and not explains(found)
            self._riddled |= riddle
            riddles, calm = riddles + riddle, calm + (not riddle)
            if riddles == IN_A_ROW:
                return {next(iter(found)): Trial(unseen=[Unseen(code="only_together")])}
            settled |= trials | found
            if not riddles or calm == 2:
                return settled
            if riddle:
                doubted = [it.offset or 0 for it in found]
                attempts = [
                    it
                    for it in attempts
                    if any(abs((it.offset or 0) - at) < NEAR for at in doubted)
                ]

    def _likeliest(
        self, attempts: Sequence[Attempt], left: list[Attempt], suspects: list[float], most: int
    ) -> list[Attempt]:
        if not suspects:
            return []
        if 2 * len(suspects) >= len(left) and not self._tool.counts_apart:
            return left[len(left) // 2 :][:1]
        age = suspects[len(suspects) // 2]
        return sorted(attempts, key=lambda it: abs((it.offset or 0) - age))[:most]
