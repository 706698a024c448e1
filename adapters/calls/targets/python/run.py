"""One run of a new instance, undisturbed or disturbed at one point.

The instance lives on the thread that asked for the sweep, as it would without ace. Another thread
directs the run and executes none of the user's code, so nothing can make it hang.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf

from ace.adapters.calls.explore.explorer import LONG_WATCH
from ace.adapters.calls.explore.target import Trial
from ace.adapters.calls.targets.python import tracing
from ace.adapters.calls.targets.python.application import Application, Failed
from ace.adapters.calls.targets.python.calls import Calls
from ace.adapters.calls.targets.python.counts import Counts
from ace.adapters.calls.targets.python.ending import Ending
from ace.adapters.calls.targets.python.gate import BEGIN, POLL, Gate, State, Stop, Work
from ace.adapters.calls.targets.python.home import Home
from ace.adapters.calls.targets.python.inside import Inside
from ace.adapters.calls.targets.python.loop import Stepper
from ace.adapters.calls.targets.python.midway import Midway
from ace.adapters.calls.targets.python.places import Stack, awaiting, stack
from ace.adapters.calls.targets.python.threads import Crew, Threads
from ace.schemas.calls.sweep import Unseen


@dataclass(frozen=True)
class Plan:
    """Without a stop, it is a control's."""

    stop: Stop | None = None
    method: str = "revoke"
    home: bool = False
    """Call it on the application's thread, where the stop is known to be safe for that."""
    watch: float = 0
    effects: int = 0
    """How many an undisturbed run has. The very first run does not know."""
    hope: float = 0
    """How long to wait for the stop, or for a control's first effect, once all seems ended."""
    patient: bool = False
    listens: bool = False
    """It is to show what leaves the process, and where a method can be called."""
    traces: bool = False
    explains: bool = False
    peeks: bool = False
    thrice: bool = False
    """A third run follows the second."""
    revokes_last: bool = False
    """A control ends with a revocation, which takes another way than one before the run."""
    earlier: Sequence[object] = ()
    """Instances to count again, once this run has ended."""
    haste: float = inf
    """In place of a longer `watch`, for a trial whose instance will be counted again."""
    redelivers: bool = False
    """A second run follows the revocation."""
    midway: Midway | None = None
    """`revoke` is called earlier, and held in mid-course until the stop."""
    reach: float = inf
    """How long the run gets to come to the stop, since that `revoke` may be in its way."""


class Run:
    def __init__(self, app: Application, plan: Plan) -> None:
        self.app, self.plan = app, plan
        self.gate = gate = Gate(plan.stop, app.labels, splits_steps=app.splits_steps)
        self.watch = tracing.Watch(
            gate, app.own, app.serving, plan.listens, {} if plan.traces else None
        )
        self.threads = Threads(gate, app.own)
        self.loop = gate.loop = Stepper(app, gate, self.threads.rest) if app.is_async else None
        self.home = Home(app, self.watch, self.loop)

        self.trial = Trial()
        self.effects: list[float] = []
        self.causes: list[Stack] = []
        self.ended: float | None = None
        """When `run` and all the work that ace waits for had ended. None if `run` never did."""
        self.left: list[Work] = []
        self.accompanied = False
        """Something in this process was at work that ace does not follow to its end."""
        self.blind = False
        self.where: Stack = ()
        """Where other threads stood at a stop by time."""
        self.deferred: Stop | None = None
        """The stop at which a call that needs the application's thread could have got through."""
        self.posted = False
        """From a thread of its own, the call left work for the event loop."""
        self.waited = False
        """The application went on before `revoke` returned."""
        self.had_returned = False
        """`run` had, at a stop by time."""
        self.edges_before = 0
        self.span: tuple[int, int] | None = None
        """What `effects` returned first and last."""
        self.recounts: list[int | None] = [None] * len(plan.earlier)
        self._doomed: list[Work] = []
        self._timeout = app.timeout_ms / 1000

    def observe(self) -> object:
        """Returns the instance. Its files and connections should close once that is let go."""
        with self.threads.watching(), self.home.taken(quiet=bool(self.plan.stop)):
            self.home.live(self._direct)
            # What the very first run leaves behind may be shared by all instances.
            if self.plan.effects or self.ended is None:
                self.threads.clear(self._doomed)
                if self.loop:
                    self.loop.clear(self._doomed)
            self.plan = replace(self.plan, earlier=())
            return self.home.instance

    def _direct(self) -> None:
        try:
            self.trial = self._conduct()
        except Failed as failed:
            self.trial = Trial(error=failed.error)

    def _conduct(self) -> Trial:
        gate, plan, home = self.gate, self.plan, self.home
        if not gate.wait(lambda: home.context is not None or gate.returned, self._timeout):
            raise Failed("__init__", f"did not return{self._whereabouts()}")
        if home.context is None:
            raise self.app.raised("__init__", home.error)
        self._calls = calls = Calls(self.app, home, patient=plan.patient)
        self._counts = counts = Counts(calls)
        self.effects = effects = counts.effects
        self.causes = counts.causes
        long = not plan.stop and plan.watch >= LONG_WATCH
        self._ending = Ending(self.app, home.role, self.threads, self.loop, long=long)
        idle = self._elsewhere() if plan.stop and plan.stop.offset else {}
        gate.began = time.monotonic()
        trial = self._disturb(plan.stop, idle) if plan.stop else Trial()
        released = time.monotonic()
        if plan.explains:
            gate.explains = gate.splits_steps = True
            gate.peeks = plan.peeks
        if not trial.refused:
            gate.look = counts.look
        gate.enter(State.GOING)
        # A call that failed halfway may have left the application spinning.
        seconds = LONG_WATCH / 2 + 3 * self.app.seconds.get("run", 0) if trial.error else inf
        unfinished = self._await_end(min(seconds, self._timeout))
        if home.error and gate.reached is None:
            raise self.app.raised("run", home.error)
        if plan.stop:
            # Even after a refusal, no effect may stray into the next run.
            enough = plan.effects + (plan.method == "run" and not plan.listens)
            watch = 0 if plan.listens and trial.before is not None else plan.watch
            if trial.before is not None:
                watch = min(watch, plan.haste)
            self._until(lambda: len(effects) >= enough, released + watch)
        else:
            self.accompanied = bool(self.left) or self.threads.woke_unstepped()
            self.blind = self.accompanied or self.watch.reachable
            hope = plan.hope if self.blind else 0 if plan.listens else min(plan.hope, LONG_WATCH)
            hope *= bool(self.loop) == self.app.is_async  # Else `run` only gave a coroutine.
            self._until(lambda: effects or unfinished, time.monotonic() + hope)
            self._until(bool, time.monotonic() + plan.watch * self.blind)
        gate.look = lambda: None
        if gate.returned:
            gate.enter(State.HELD)
            counts.count()
            self.span = counts.start, counts.last
            self.recounts = [counts.of(instance) for instance in plan.earlier]
        if gate.returned and plan.revokes_last and (self.blind or self.watch.outside):
            calls.ask("revoke", home="revoke" in self.app.bound)
        if unfinished:
            going = Unseen(code="still_going", values={"work": sorted(set(unfinished))})
            trial = replace(trial, unseen=[*trial.unseen, going])
        return replace(trial, after=len(effects))

    def _disturb(self, stop: Stop, idle: dict[object, Stack]) -> Trial:
        gate, plan = self.gate, self.plan
        begun = None
        if midway := plan.midway:
            gate.stop = midway.start
            if not self._reach(midway.start):
                return Trial(reached=False)
            called = time.monotonic()
            begun = self._calls.begin_revoke(midway)
            gate.began += time.monotonic() - called
            if stop != midway.start:
                gate.stop, gate.reached = stop, None
        if not (midway and stop == midway.start) and not self._reach(stop):
            if begun and plan.midway:
                gate.reached = gate.began  # Whatever the run does now is a way of stopping.
                gate.enter(State.HELD)
                self._calls.end_revoke(begun, plan.midway)
            return Trial(reached=False)
        self.had_returned = bool(stop.offset) and gate.returned
        self.edges_before = len(self.watch.edges or ())
        bound = plan.method in self.app.bound
        home = plan.home or (bound and gate.home_is_free())
        # On a thread of its own a bound call fails, but first waits for whatever is in its way.
        if begun and plan.midway:
            call = self._calls.end_revoke(begun, plan.midway)
        else:
            call = self._calls.ask(plan.method, home=home, careful=bound and not home)
        if plan.thrice and not call.pending:
            call = self._calls.ask(plan.method, home=home, careful=bound and not home)
        if call.pending:
            return Trial(unseen=[Unseen(code="still_going", values={"work": [f"{call.method}()"]})])
        if call.error and bound and not home:
            stays = stop.request and not call.blocked
            gate.send(lambda: setattr(self, "deferred", stop if stays else Stop(gate.home_at)))
        self.posted = bool(self.loop and not home and self.loop.has_posted(call))
        if call.error and (plan.method == "revoke" or plan.listens):
            return Trial(error=self.app.raised(plan.method, call.error).error)
        number = call.value if type(call.value) is int and plan.method == "revoke" else None
        self.app.counts_rows |= bool(number and number > 0 and stop == Stop(BEGIN))
        if plan.method == "run" or call.value is False or (number == 0 and self.app.counts_rows):
            return Trial(refused=plan.method == "revoke")
        waited, before = self._counts.count(), len(self.effects)
        self.waited = call.waited
        if plan.redelivers:
            bound = "run" in self.app.bound
            self._calls.ask("run", home=bound and gate.home_is_free(), careful=bound)
        if gate.parked and not stop.offset:  # It has ended the step at whose start it was held.
            self.where, self.waited = self.app.own.among(awaiting(gate.parked.get_coro())), False
        if stop.offset:
            moved = [it for key, it in self._elsewhere().items() if it != idle.get(key)]
            self.where += sum(sorted(moved, key=len, reverse=True), ())
        return Trial(before=before, unseen=[Unseen(code="counted_late")] * bool(before and waited))

    def _reach(self, stop: Stop) -> bool:
        """Let the application go as far as the stop, and hold it there."""
        gate = self.gate

        def came() -> bool:
            return gate.reached is not None

        inside = Inside(self.watch, stop)
        if stop.request or stop.offset:
            gate.visited = inside.visited
        if stop.visit == BEGIN:
            gate.reached = gate.began
        if stop.visit != BEGIN or stop.offset:
            gate.enter(State.GOING)
            end = gate.began + min(self._timeout, self.plan.reach)
            self._until(lambda: came() or self._has_ended(), end, False)
            self._until(came, gate.began + self.plan.hope, False)
        if gate.reached is not None and stop.offset:
            left = gate.reached + stop.offset - time.monotonic()
            gate.wait(lambda: gate.state is State.HELD, left)
        with gate.changed:
            inside.held_at, self.where = time.monotonic(), inside.where
            if gate.reached is not None and stop.offset:
                gate.enter(State.HELD)
            gate.stop = Stop("")
        return came() and gate.wait(gate.holdable, self._timeout)

    def _has_ended(self) -> bool:
        hoping = not (self.plan.stop or self.effects)
        return self.gate.returned and self._ending.has_come(hoping=hoping)

    def _await_end(self, seconds: float) -> list[str]:
        """Returns what of the user's own is still going."""
        app, gate, ending = self.app, self.gate, self._ending
        self._until(self._has_ended, time.monotonic() + seconds)
        if not gate.returned:
            ending.look()
        self.left, awaited = ending.left, ending.awaited()
        self._doomed = [work for work in self.left if work.own and ending.origin(work)]
        going = [work for work in awaited if ending.is_own(work)]
        if not gate.returned:
            return [it.text for it in going if self.loop] or [f"run(){self._whereabouts()}"]
        self.ended = time.monotonic() - gate.began
        if not self.plan.stop or self.plan.listens:
            # The user's own work that only a fault sets off may yet act, so each trial awaits it.
            set_off = (
                it for it in awaited if ending.is_own(it) and it.role and not it.role.pending
            )
            still_awaited = {work.name for work in set_off if self.plan.stop}
            app.endless |= {work.name for work in awaited} - still_awaited
        if not self.plan.stop:
            # What the very first run starts may be one worker for all. What each run starts is not.
            going = [work for work in self.left if ending.is_own(work) and self.plan.effects]
            self._doomed += [it for it in self.left if it.name in {one.name for one in going}]
        return [work.text for work in going]

    def _until(self, done: Callable[[], object], end: float, counting: bool = True) -> None:
        gate = self.gate
        while gate.state is not State.OVER and time.monotonic() < end:
            moment = gate.reached, gate.returned
            if done():
                return
            with gate.changed:
                if moment == (gate.reached, gate.returned):
                    gate.changed.wait(min(POLL, max(0, end - time.monotonic())))
            if counting:
                self._counts.poll()

    def _elsewhere(self) -> dict[object, Stack]:
        return self.app.own.elsewhere([it.ident for it in (self.gate.home, *Crew.everyone())])

    def _whereabouts(self) -> str:
        spots = self.app.own.among(stack(sys._current_frames().get(self.gate.home.ident or 0)))
        return f", in {spots[0].function} at {spots[0]}" if spots else ""
