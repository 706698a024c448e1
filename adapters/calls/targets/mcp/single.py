"""One call, cancelled on its own."""

import time
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import inf

from ace.adapters.calls.explore.target import Attempt, Trial
from ace.adapters.calls.targets.mcp.counter import POLL, CountFailed
from ace.adapters.calls.targets.mcp.lingering import Lingering
from ace.adapters.calls.targets.mcp.sequel import Sequel
from ace.adapters.calls.targets.mcp.tool import Running, Tool
from ace.adapters.calls.targets.mcp.undisturbed import SHORTEST_WINDOW, Undisturbed
from ace.adapters.calls.targets.mcp.volley import (
    IN_A_ROW,
    SOONEST,
    STALL_MS,
    Volleys,
)
from ace.schemas.calls.sweep import Unseen
from ace.schemas.errors import AceError


@dataclass
class Single:
    tool: Tool
    revision: str
    usual: Undisturbed
    watch: float
    """How long an effect that nothing announces is waited for."""
    lingering: Lingering
    may_overtake: bool
    """A cancellation is a request of its own, which may arrive before its call."""
    volleys: Volleys | None = None

    def trial(self, attempt: Attempt, *, briefly: bool = False) -> Trial:
        try:
            for _ in range(1 if briefly else IN_A_ROW):
                trial, doubtful = self.once(attempt, briefly=briefly)
                if not doubtful:
                    break
        except CountFailed:
            raise
        except AceError as error:
            return Trial(error=failed(error))
        return trial

    @property
    def window(self) -> float:
        usual = self.usual
        return max(SHORTEST_WINDOW, min(usual.effects[-1] - self.tool.grace, usual.answered))

    def once(self, attempt: Attempt, *, briefly: bool = False) -> tuple[Trial, bool]:
        """Also says whether it is a failure that the machine's timing could explain."""
        thorough = attempt.alone or attempt.offset is not None
        sequel = Sequel(self.tool, self.usual.effects, self.watch)
        sequel = self.volleys.long_sequel if thorough and self.volleys else sequel
        with ExitStack() as connected:
            running = connected.enter_context(self.tool.called(self.revision))
            session, counter, call = running
            self._reach(running, attempt.point.at + (attempt.offset or 0))
            if call.ending and call.ending.failure:
                raise call.ending.failure
            cancels = attempt.fault.name == "cancel"
            call.cancel() if cancels else call.disconnect()
            cut = call.age
            self.tool.sleep_grace()
            before, judged = counter.read(), call.age
            rose = _first_rise(running, max(cut + attempt.watch, judged + 0.1))
            # What a cancellation itself sets off shows in no control. `late` covers the other two.
            if rose is None and thorough and not briefly:
                rose = _first_rise(running, call.age + self.watch)
            ping = session.ping() if cancels else None
            died = bool(ping and (not wait([ping], session.seconds).done or ping.exception()))
            after, usual, ending = counter.read(), self.usual, call.ending
            ended, left = ending.at if ending and not ending.failure else inf, 0
            when = "next_call"
            if cancels and not died and ended > cut and after == before < len(usual.effects):
                own = sequel.run(session, counter)
                left = counter.read() - own - before
                if attempt.point.id == "midway" and self.tool.counts_apart and not left:
                    self.lingering.keep({counter: attempt}, connected)
                elif not (left or self.tool.server.over_http):
                    session.shut_down()
                    left, when = counter.read() - own - before, "at_exit"
        if left and (self.tool.counts_apart or not self.later_calls_do_more(sequel)):
            trial = Trial(before=before, after=before + left, evidence={when: True})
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

    def later_calls_do_more(self, sequel: Sequel) -> bool:
        """With nothing cancelled. One total would then not tell whose the further effects are."""
        with self.tool.connected(self.revision) as session:
            [(counter, _)] = self.tool.prepared(1)
            replace(sequel, calls=1).run(session, counter)
            first = counter.read()
            own = sequel.run(session, counter)
            if not self.tool.server.over_http:
                session.shut_down()
            return first + own < counter.read()

    def _reach(self, running: Running, moment: float) -> None:
        session, _, call = running
        # An answer to a later request shows that the call has arrived. A blocked server gives none.
        if moment < (patience := min(0.1, self.window / 3)):
            wait([session.ping()], patience)
        if self.usual.as_task and not call.cancellable.wait(session.seconds):
            raise session.silence(f"the call of {self.tool.name}")
        time.sleep(max(0, max(moment, SOONEST * self.may_overtake) - call.age))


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


def decides(trial: Trial) -> bool:
    rose = trial.before is not None and trial.before != trial.after
    return bool(rose or trial.died or trial.error or trial.unseen)


def failed(error: AceError) -> Unseen:
    return Unseen(code="call_failed", values={"text": error.problem})
