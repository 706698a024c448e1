"""Cancels calls to one tool, by time, and counts their side effects. It judges nothing.

ace cannot see into the server, so the whole call is one blind wait, the point `late`. The points
`early` and `midway` are two fixed moments within it, which show a plain failure at once. The
moments of `late` are tried in volleys, and a rise there is traced to one call before it accuses.
Where calls differ, a rise that several streams repeat accuses too.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from math import ceil, inf

from ace.adapters.calls.explore.explorer import LONG_WATCH
from ace.adapters.calls.explore.target import Attempt, Control, Point, Trial
from ace.adapters.calls.targets.mcp.counter import POLL, CountFailed
from ace.adapters.calls.targets.mcp.crowd import behind_others, waiting_ages
from ace.adapters.calls.targets.mcp.lingering import Lingering
from ace.adapters.calls.targets.mcp.sequel import Sequel
from ace.adapters.calls.targets.mcp.session import LEGACY, MODERN, newest_revision
from ace.adapters.calls.targets.mcp.stream import Streams
from ace.adapters.calls.targets.mcp.tool import ID, Running, Tool
from ace.adapters.calls.targets.mcp.volley import (
    BUDGET,
    IN_A_ROW,
    MOST_SIZE,
    SOONEST,
    STALL_MS,
    Volleys,
    unless_server_fails,
)
from ace.schemas.calls.sweep import FAULTS, Subject, Unseen
from ace.schemas.canonical import JsonObject, canonical, sha256
from ace.schemas.errors import AceError

MOMENTS = {"early": 0.2, "midway": 0.5}
"""As parts of the time in which a cancellation and its grace period come before the effect."""
SHORTEST_WINDOW = 0.03
"""In less, every cancellation might arrive before the tool has begun, and prove nothing."""
NEAR = 0.012
"""The moments this near an unexplained rise are tried again."""
GUESSES = 2
"""So many moments near a suspect of the volleys are tried first."""
LEADS = (0.04, 0.02, 0.008)
"""A call is cancelled alone so long before its effect, since what it has then put in a shared
buffer would, in a volley, be taken for an effect within the grace period."""
MOST_EFFECTS = 100_000
IDLE_SECONDS = 6
SIFTING_SECONDS = 90
"""After so long, the search for the one call that acts too late is given up."""

Trials = dict[Attempt, Trial]


@dataclass(frozen=True)
class _Undisturbed:
    effects: Sequence[float]
    answered: float
    too_quick: bool
    """All effects had come by the time that the earliest cancellation would have been judged."""
    settled: bool
    count_takes: float
    as_task: bool
    revision: str
    failure: AceError | None

    @property
    def trail(self) -> float:
        """How long after its answer its last effect comes, or 0 if not clearly after it."""
        trail = self.effects[-1] - self.answered
        return trail if trail > 2 * (POLL + self.count_takes) else 0


class ToolTarget:
    """Making one calls the tool once, which tells how it can be cancelled, and warms it up."""

    expected_effects = None
    width = 1

    def __init__(self, tool: Tool, revision: str | None = None) -> None:
        self._tool, self._grace = tool, tool.grace
        digest = sha256(canonical(tool.filled()[0]))
        self._revision = revision or newest_revision(tool.server, tool.timeout_ms / 1000)
        first = self._undisturbed(LONG_WATCH, 0)
        if first.failure and not first.effects and not revision and self._revision == MODERN:
            # A tool that sends requests of its own, such as an elicitation, needs an earlier one.
            self._revision = LEGACY
            with suppress(AceError):
                older = self._undisturbed(LONG_WATCH, 0)
                first = first if older.failure else older
        if first.failure:
            raise first.failure
        self._first = self._usual = first
        # There a cancellation is a request of its own, which may arrive before its call.
        self._may_overtake = tool.server.over_http and first.revision != MODERN
        self._attempted, self._gives_up_at = False, inf
        self._volleys: Volleys | None = None
        self._riddled = False
        """A count rose in a volley, and no single call explained it."""
        self._lingering = Lingering()
        # A task is meant to outlive its connection. Over HTTP, a disconnection either is the
        # cancellation or must not be taken for one.
        over_http = tool.server.over_http
        names = ["cancel"] if first.as_task or over_http else ["cancel", "disconnect"]
        self.faults = [FAULTS[name] for name in names]
        details: JsonObject = {
            "transport": "http" if over_http else "stdio",
            "revision": first.revision,
            "task": first.as_task,
            "grace_ms": tool.grace_ms,
            "stall_ms": STALL_MS,
            "arguments_sha256": digest,
        }
        self.subject = Subject(
            name=f"the tool {tool.name}",
            effect="a side effect",
            timeout_ms=tool.timeout_ms,
            details=details,
        )

    def close(self) -> None:
        self._lingering.close()

    def control(self, watch: float) -> Control:
        control = self._control(watch)
        time.sleep(max(0, self._lingering.due - time.monotonic()))
        return replace(control, revised=list(self._lingering.late().items()))

    def _control(self, watch: float) -> Control:
        usual = self._usual
        if not usual.effects:
            return Control()
        try:
            seen = self._undisturbed(watch, len(usual.effects))
        except CountFailed:
            raise
        except AceError as error:
            return Control(error=_failed(error))
        refused = seen.failure and ID in self._tool.arguments
        if len(seen.effects) < len(usual.effects) and not refused:
            counts: JsonObject = {"control": len(usual.effects), "closing": len(seen.effects)}
            unseen = [Unseen(code="state_outlives", values=counts)]
            return Control(effects=(seen if self._attempted else usual).effects, unseen=unseen)
        if seen.failure:
            return Control(effects=seen.effects, error=_failed(seen.failure))
        self._usual = seen
        # A first count that came late, on a busy machine, does not show that the tool is quick.
        prompt = seen.effects[-1] < self._grace + 2 * SHORTEST_WINDOW
        doubts = {
            "still_going": not seen.settled,
            "too_quick": seen.too_quick and (prompt or usual.too_quick),
            "answers_first": seen.answered < SHORTEST_WINDOW + SOONEST,
        }
        if unseen := [Unseen(code=code) for code, holds in doubts.items() if holds][:1]:
            return Control(effects=seen.effects, unseen=unseen)
        points = [Point(name, part * self._window) for name, part in MOMENTS.items()]
        if not self._volleys or len(self._volleys.effects) != len(seen.effects):
            self._volleys = Volleys(
                self._tool,
                self._revision,
                seen.effects,
                seen.answered,
                seen.trail,
                seen.as_task,
                LONG_WATCH,
                self._lingering,
            )
        lasts = min(seen.effects[-1], seen.answered)
        points.append(Point("late", 0, lasts, offsets=self._volleys.offsets(lasts)))
        # Rounded up, so that a sweep's digest can repeat.
        takes_ms = 100 * ceil(10 * min(seen.count_takes, usual.count_takes))
        slow = min(seen.count_takes, usual.count_takes) > 0.025
        limits = [Unseen(code="slow_count", values={"takes_ms": takes_ms})] if slow else []
        limits.append(Unseen(code="load", values={"calls": MOST_SIZE}))
        limits.append(Unseen(code="put_off" if self._tool.counts_apart else "one_watch"))
        limits += [Unseen(code="first_moments")] * self._may_overtake
        limits += [Unseen(code="warmed_up")] * self._tool.server.over_http
        # The first call was watched for long. One with more effects has to be as well.
        watched = len(seen.effects) == len(usual.effects)
        return Control(points, seen.effects, blind=True, limits=limits, watched=watched)

    def attempt(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, Trial]]:
        self._attempted = True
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
        for attempt in () if self._may_overtake else attempts:
            if (offset := attempt.offset or 0) < SOONEST:
                brief = replace(attempt, point=Point(attempt.point.id, offset), offset=None)
                if _decides(self._alone(brief)) and _decides(trial := self._alone(attempt)):
                    return {attempt: trial}
        return {}

    def _just_before_effect(self, attempts: Sequence[Attempt]) -> Trials:
        """The trial that decides the case, if a short one of these moments points to it."""
        edge = min(self._usual.effects[0], self._usual.answered)
        for lead in LEADS:
            near = min(attempts, key=lambda it: abs((it.offset or 0) - edge + lead))
            if _decides(self._alone(near, briefly=True)) and _decides(trial := self._alone(near)):
                return {near: trial}
        return {}

    def _queued(self, attempts: Sequence[Attempt]) -> Trials:
        """Where the server was seen to keep calls waiting, one is cancelled while it waits."""
        if not (volleys := self._volleys) or volleys.size == MOST_SIZE:
            return {}
        others = volleys.long_sequel.calls
        together = replace(volleys.long_sequel, at_once=others)
        for age in waiting_ages(volleys):
            with unless_server_fails():
                tries = (behind_others(volleys, others, age) for _ in range(IN_A_ROW))
                found = list(filter(None, takewhile(bool, tries)))
                if len(found) == IN_A_ROW and (
                    self._tool.counts_apart or not self._later_calls_do_more(together)
                ):
                    return {attempts[0]: max(found, key=lambda it: len(it.unseen))}
        return {}

    def _after_idling(self, attempts: Sequence[Attempt]) -> Trials:
        """If the server's first call was slower, a call after a pause may take that path again, as
        when a connection or a token has expired. On standard input, each process is new anyway."""
        slower = self._first.answered - self._usual.answered
        if not self._tool.server.over_http or slower < self._grace + 2 * POLL:
            return {}
        cold = replace(attempts[0], point=Point(attempts[0].point.id, slower / 2), offset=None)
        for _ in range(IN_A_ROW):
            time.sleep(IDLE_SECONDS)
            if not _decides(trial := self._alone(cold, briefly=True)):
                return {}
        return {attempts[0]: replace(trial, sure=True, evidence={"idle": True})}

    def _in_streams(self, attempt: Attempt) -> Trials:
        assert self._volleys
        streams = Streams(self._volleys)
        if not (self._volleys.is_uneven or self._riddled):
            return {}
        try:
            trial = streams.tried(cancels=attempt.fault.name == "cancel")
        except CountFailed:
            raise
        except AceError as error:
            trial = Trial(error=_failed(error))
        return {attempt: trial} if trial else {}

    def _sifted(self, attempts: Sequence[Attempt], guesses: int = GUESSES) -> Trials:
        """Halve those that volleys do not clear, until a trial on its own decides the case."""
        if len(attempts) < 2 or not (volleys := self._volleys) or attempts[0].offset is None:
            return {attempt: self._alone(attempt) for attempt in attempts}

        def explains(found: Trials) -> bool:
            return any(
                it.refused or (it.after or 0) > volleys.allowed(at) for at, it in found.items()
            )

        riddles, calm, settled = 0, 0, Trials()
        while True:
            if time.monotonic() > self._gives_up_at:
                return {attempts[0]: Trial(unseen=[Unseen(code="only_together")])}
            trials, suspects = volleys.cleared(attempts)
            if suspects and (late := self._lingering.late()).keys() & set(attempts):
                return late
            left, found = [it for it in attempts if it not in trials], Trials()
            for guess in self._likeliest(attempts, left, suspects, guesses):
                found[guess] = self._alone(guess)
                if _decides(found[guess]):
                    return found
            left = [it for it in left if it not in found]
            half, more = (0, guesses) if explains(found) else (len(left) // 2, 0)
            for part in (left[half:], left[:half]):
                found |= self._sifted(part, more)
                if any(map(_decides, found.values())):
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

    def _alone(self, attempt: Attempt, *, briefly: bool = False) -> Trial:
        try:
            for _ in range(1 if briefly else IN_A_ROW):
                trial, doubtful = self._trial(attempt, briefly=briefly)
                if not doubtful:
                    break
        except CountFailed:
            raise
        except AceError as error:
            return Trial(error=_failed(error))
        return trial

    @property
    def _window(self) -> float:
        usual = self._usual
        return max(SHORTEST_WINDOW, min(usual.effects[-1] - self._grace, usual.answered))

    def _undisturbed(self, watch: float, expected: int) -> _Undisturbed:
        """Count until the call has ended, and the count has stood still for `watch` seconds."""
        with self._tool.called(self._revision) as (session, counter, call):
            effects: list[float] = []
            time.sleep(min(session.seconds, self._grace + SHORTEST_WINDOW))
            earliest = None
            while True:
                count = min(counter.read(), MOST_EFFECTS)
                earliest = count if earliest is None else earliest
                effects += [call.age] * (count - len(effects))
                if ending := call.ending:
                    last = max([ending.at, *effects[-1:]])
                    due = self._usual.effects[-1] if expected else 0
                    patience = watch if count >= max(expected, 1) else due + LONG_WATCH
                    settled = last <= session.seconds
                    if ending.failure or not settled or call.age >= last + patience:
                        break
                elif call.age > session.seconds:
                    raise session.silence(f"the call of {self._tool.name}")
                time.sleep(POLL)
            return _Undisturbed(
                effects,
                ending.at,
                earliest == count,
                settled,
                counter.takes,
                call.task is not None,
                session.revision,
                ending.failure,
            )

    def _trial(self, attempt: Attempt, *, briefly: bool = False) -> tuple[Trial, bool]:
        """Also says whether it is a failure that the machine's timing could explain."""
        thorough = attempt.alone or attempt.offset is not None
        sequel = Sequel(self._tool, self._usual.effects, LONG_WATCH)
        sequel = self._volleys.long_sequel if thorough and self._volleys else sequel
        with ExitStack() as connected:
            running = connected.enter_context(self._tool.called(self._revision))
            session, counter, call = running
            self._reach(running, attempt.point.at + (attempt.offset or 0))
            if call.ending and call.ending.failure:
                raise call.ending.failure
            cancels = attempt.fault.name == "cancel"
            call.cancel() if cancels else call.disconnect()
            cut = call.age
            self._tool.sleep_grace()
            before, judged = counter.read(), call.age
            rose = _first_rise(running, max(cut + attempt.watch, judged + 0.1))
            # What a cancellation itself sets off shows in no control. `late` covers the other two.
            if rose is None and thorough and not briefly:
                rose = _first_rise(running, call.age + LONG_WATCH)
            ping = session.ping() if cancels else None
            died = bool(ping and (not wait([ping], session.seconds).done or ping.exception()))
            after, usual, ending = counter.read(), self._usual, call.ending
            ended, left = ending.at if ending and not ending.failure else inf, 0
            if cancels and not died and ended > cut and after == before < len(usual.effects):
                own = sequel.run(session, counter)
                left = counter.read() - own - before
                if attempt.point.id == "midway" and self._tool.counts_apart and not left:
                    self._lingering.keep({counter: attempt}, connected)
        if left and (self._tool.counts_apart or not self._later_calls_do_more(sequel)):
            trial = Trial(before=before, after=before + left, evidence={"next_call": True})
            return trial, True
        if after == before:
            in_time = before < len(usual.effects) or attempt.offset is not None or died
            return Trial(reached=in_time, before=before, after=after, died=died), False
        # The answer may have crossed the cancellation. One that comes much sooner than usual is
        # the tool's reply to being cancelled.
        if not died and (ended <= cut or (usual.trail and usual.answered / 2 <= ended <= judged)):
            return Trial(refused=True, after=after), False
        stall = STALL_MS / 1000
        soon = rose is not None and rose - judged < stall
        doubtful = soon or cut < 4 * SOONEST or cut > usual.answered - stall
        return Trial(before=before, after=after, died=died), doubtful and not died

    def _later_calls_do_more(self, sequel: Sequel) -> bool:
        """With nothing cancelled. One total would then not tell whose the further effects are."""
        with self._tool.connected(self._revision) as session:
            [(counter, _)] = self._tool.prepared(1)
            replace(sequel, calls=1).run(session, counter)
            first = counter.read()
            return first + sequel.run(session, counter) < counter.read()

    def _reach(self, running: Running, moment: float) -> None:
        session, _, call = running
        # An answer to a later request shows that the call has arrived. A blocked server gives none.
        if moment < (patience := min(0.1, self._window / 3)):
            wait([session.ping()], patience)
        if self._usual.as_task and not call.cancellable.wait(session.seconds):
            raise session.silence(f"the call of {self._tool.name}")
        time.sleep(max(0, max(moment, SOONEST * self._may_overtake) - call.age))


def _first_rise(running: Running, until: float) -> float | None:
    """Count until the call has that age. Returns when the count was last seen not to have risen."""
    _, counter, call = running
    before, rose, asked = counter.effects, None, call.age
    while call.age < until:
        time.sleep(POLL)
        earlier, asked = asked, call.age
        if counter.read() > before and rose is None:
            rose = earlier
    return rose


def _decides(trial: Trial) -> bool:
    rose = trial.before is not None and trial.before != trial.after
    return bool(rose or trial.died or trial.error or trial.unseen)


def _failed(error: AceError) -> Unseen:
    return Unseen(code="call_failed", values={"text": error.problem})
