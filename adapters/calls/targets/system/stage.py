"""A system that is running behind its relay, and the single things that ace can do to it."""

import asyncio
import os
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import TypeVar

from ace.adapters.calls.targets.system.addresses import address, check_host
from ace.adapters.calls.targets.system.file import SystemFile
from ace.adapters.calls.targets.system.framing import Message, error_reply
from ace.adapters.calls.targets.system.relay import Relay
from ace.adapters.calls.targets.system.services import Services
from ace.adapters.calls.targets.system.steps import Answer, Client, Ids
from ace.adapters.calls.targets.system.traffic import WORKERS, Link, Run, Spot, Traffic
from ace.schemas.calls.system import Happening
from ace.schemas.errors import AceError

T = TypeVar("T")


class Stage:
    def __init__(self, file: SystemFile, allowed: Collection[str], timeout: float) -> None:
        """Checks every address, and starts nothing."""
        self.file, self.system, self.timeout = file, file.system, timeout
        self.services = Services(file)
        self.client = Client(file, self.services, allowed, timeout)
        self.traffic = Traffic(self.client.service_of("effects"))
        env = self.services.environment({})
        self._wires = {it: address(env[it], f"{file.name}: {it}") for it in self.system.wires}
        for wire, real in self._wires.items():
            check_host(real.host, allowed, f"{file.name}: {wire}")
        self.disturbed = False
        """Once a fault has been injected, a service that ends is started again."""
        self.silence = 0.0
        """The longest time without a message within an undisturbed run."""
        self.revoke_seconds = 0.0
        self.turns: deque[Future[None]] | None = None
        """While it is set, each request of a worker waits in it, whatever it is about."""
        self._step_seconds: deque[float] = deque([0], maxlen=16)

    def open(self, stack: ExitStack) -> None:
        self.relay = stack.enter_context(closing(Relay(self._gate)))
        stack.callback(self.services.close)
        stack.callback(self.client.close)
        self.services.start(self.system.backends)
        for wire, real in self._wires.items():
            if real.port not in self.services.ports.values():
                try:
                    socket.create_connection((real.host, real.port), self.timeout).close()
                except OSError:
                    problem = f"{self.file.name}: nothing answers at {wire}, on port {real.port}"
                    raise AceError(problem, "start that server, or list it in [backends]") from None
            if real.needs_tls or os.environ.get("PGSSLMODE", "").startswith(("require", "verify")):
                self.relay.needs_tls.add(wire)
            for name in self.system.services:
                port = self.relay.listen(name, self.role(name), wire, real)
                self.services.wires[name][wire] = real.through(port)

    def role(self, service: str) -> str:
        return service if service in self.services.listening else WORKERS

    def cast(self, role: str) -> list[str]:
        return [name for name in self.system.services if self.role(name) == role]

    @property
    def quiet(self) -> float:
        """After this long without a message, a run has gone as far as it can."""
        return 0.03 + 1.5 * self.silence + min(max(self._step_seconds), 0.25)

    @property
    def patience(self) -> float:
        """A step that has not answered by then is waiting for the message that ace holds."""
        return 0.25 + 3 * max(self.revoke_seconds, *self._step_seconds)

    def prepare(self, aim: Spot | None = None, hurry: float | None = None) -> Run:
        def ids() -> Ids:
            return self.client.prepare(f"a{secrets.token_hex(6)[1:]}", hurry or self.timeout)

        self.traffic.current = None
        run = Run(ids() if hurry else self._step(ids), aim)
        self.traffic.expect(run)
        return run

    def send_run(self, run: Run) -> None:
        if run.sent:
            run.trail.disturb(self.services.listening)
        self.traffic.begin(run)
        run.note("run", self.client.service_of("run"))
        seconds = self.timeout + (self.system.stall_ms or 0) / 1000
        run.sent.append(in_background(self.client.send, "run", run.ids, seconds))

    def send_revoke(self, run: Run) -> Future[Answer]:
        return in_background(self.client.send, "revoke", run.ids, self.timeout + self.patience)

    def count(self, run: Run) -> int:
        """All the effects that it has had, with any that were undone since."""
        return self._step(lambda: self.count_once(run))

    def restart(self, names: Collection[str], meanwhile: Callable[[], object] = int) -> None:
        """Kill them, lose what was on its way from them, and start them again."""
        self.services.kill(names)
        self.relay.drop(names)
        self.relay.heard -= {it for it in self.relay.heard.copy() if it[0] in names}
        try:
            meanwhile()
        finally:
            self.services.start(names)
        fetchers, services = self.traffic.fetchers, self.services
        _poll(lambda: fetchers <= self.speakers() or services.exited(), self.timeout, 0.001)

    def stop_workers(self, run: Run) -> None:
        """They stand still until the run is let go."""
        names = self.cast(WORKERS)
        self.services.stop_after(names, 0)
        run.passage.add_done_callback(lambda _: self.services.stop_after(names, None))
        run.held = True
        for name in names:
            run.note("stop", name)
        time.sleep(0.005)

    def revive(self) -> None:
        """As a supervisor would, since a fault may well make a service exit."""
        if exited := self.services.exited():
            self.services.check(self.system.backends if self.disturbed else exited)
            if self.traffic.current:
                self.traffic.current.note("exited", exited[0])
            self.restart(exited)

    def until(self, condition: Callable[[], object], seconds: float, pause: float = 0.001) -> bool:
        return _poll(condition, seconds, pause, self.revive)

    def is_quiet(self, runs: Iterable[Run]) -> bool:
        """A request that is never answered may be a blocking read, so it counts only briefly."""
        now, quiet = time.monotonic(), self.quiet
        return all(
            now - run.active_at > (max(quiet, 2) if run.awaited else quiet)
            and all(sent.done() for sent in run.sent)
            for run in runs
        )

    def wake(self, pace: float, seconds: float) -> list[Run]:
        """Make undisturbed runs until one has an effect, which shows that the workers are up and
        have worked off their queue. One that is sent too early may be lost, so more follow."""
        probes: list[Run] = []
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            probes.append(probe := self.prepare())
            self.send_run(probe)
            wait = min(left, pace * 2 ** len(probes))
            if self.until(lambda: any(map(self.count, probes)), wait, 0.004):
                break
            if not self.disturbed and len(probes) > 2 and _was_refused(probe):
                break
        return probes

    def speakers(self) -> set[str]:
        """The services that have used a wire since they started."""
        return {service for service, _ in self.relay.heard.copy()}

    def _step(self, step: Callable[[], T]) -> T:
        """After a fault, a service may be ending, or have a dead connection in its pool."""
        for _ in range(4 * self.disturbed):
            try:
                return self._timed(step)
            except AceError:
                time.sleep(0.1)
                self.revive()
        try:
            return self._timed(step)
        except AceError:
            self.revive()  # That a service has ended says more than the step can.
            raise

    def _timed(self, step: Callable[[], T]) -> T:
        start = time.monotonic()
        result = step()
        self._step_seconds.append(min(time.monotonic() - start, 1))
        return result

    def count_once(self, run: Run) -> int:
        """From any thread, since it restarts no service."""

        with run.counting:
            self.traffic.counts.append(run)
            try:
                count = self.client.count(run.ids)
            finally:
                self.traffic.counts.remove(run)
            for _ in range(min(count - run.last_count, 1000)):
                by = self._cause(run)
                by = self._last_cause(run) if by is None else by
                run.happenings.append(Happening(kind="effect", by=by))
                run.effects.append(time.monotonic() - (run.began or 0))
            run.last_count = count
            return len(run.effects)

    def _cause(self, run: Run) -> int | None:
        """Of the requests on their way. A worker's wait for its next job may be among them."""
        ranks = [
            (message in run.awaited, run.happenings[at].wire in self.relay.http, at)
            for message, at in run.unanswered.copy().items()
            if run.careful or self._may_act(run.happenings[at])
        ]
        return max(ranks)[-1] if ranks else None

    def _last_cause(self, run: Run) -> int | None:
        """Of an effect that is counted late, since a crash took the reply."""
        for position, it in reversed(list(enumerate(run.happenings))):
            if it.kind in ("effect", "revoked"):
                break
            if it.kind == "request" and not it.held and self._may_act(it):
                return position
        return None

    def _may_act(self, message: Happening) -> bool:
        """After a fault, a service may ask the same HTTP server in a way that no control did."""
        wire, label = self.traffic.effect_message or ("", "")
        if message.wire != wire or message.label == label:
            return message.wire == wire
        usual = (key.label for key in self.traffic.usual if key.wire == wire)
        is_new = message.label not in usual and not message.label.startswith(("GET ", "HEAD "))
        return wire in self.relay.http and is_new

    async def _turn(self) -> None:
        if (turns := self.turns) is not None:
            turns.append(turn := Future[None]())
            if self.turns is turns:  # Or else they have all been let go meanwhile.
                await asyncio.shield(asyncio.wrap_future(turn))

    async def _gate(self, link: Link, message: Message, data: bytes) -> bool:
        if link.role == WORKERS and message.way == "request" and message.label:
            await self._turn()
            if not message.continues:  # It may be a poll that takes the job.
                await _wait_for_holder(self.traffic.current, link)
        for run, spot, step in list(self.traffic.spots(link, message, data)):
            await _wait_for_holder(run, link)
            label = spot.key.label
            seen = Happening(kind=message.way, service=link.service, wire=link.wire, label=label)
            if run.careful or (message.asked and self._may_act(seen)):
                counting = asyncio.wrap_future(in_background(self.count_once, run))
                counting.add_done_callback(asyncio.Future.exception)
                if not (await asyncio.wait([counting], timeout=self.patience))[0]:
                    run.careful = False  # The count waits for this very message.
            if message.asked:
                run.unanswered.pop(message.asked, None)
                run.awaited.discard(message.asked)
            if (brake := run.brake) and link.role == WORKERS:
                await asyncio.shield(asyncio.wrap_future(brake))
            if step and (on_step := run.on_step) and (revoking := on_step(step, seen)):
                await asyncio.shield(asyncio.wrap_future(revoking))
            revokes = run.revoking and message.way == "request" and link.role != WORKERS
            run.revocation += [spot.key] * revokes
            is_out = run.is_out(spot) and spot != run.pause_at
            is_lost = revokes and len(run.revocation) == run.lose_at
            if is_lost and run.loses_reply:
                is_lost, run.doomed = False, message
            fails = spot == run.fails_at
            if is_out or is_lost or fails or (message.asked and message.asked is run.doomed):
                kind, status = "failed" if fails else "lost", None if is_out else run.lose_with
                run.happenings.append(seen.model_copy(update={"kind": kind, "status": status}))
                run.active_at = time.monotonic()
                run.trail.lose(link.service)
                link.last_words = error_reply(status) if status else run.last_words * is_out
                if fails or (is_out and message.way == "reply"):
                    run.retry_lost_at = run.active_at
                return False
            if spot == run.pause_at or (revokes and len(run.revocation) == run.split_at):
                run.happenings.append(seen.model_copy(update={"held": True}))
                run.split = Future()
                await asyncio.shield(asyncio.wrap_future(run.split))
            elif spot == run.aim and not revokes:
                run.aim, run.holder = None, link.service
                run.happenings.append(seen.model_copy(update={"held": True}))
                passage, run.held = run.passage, True
                if not await asyncio.shield(asyncio.wrap_future(passage)):
                    link.last_words = run.last_words
                    return False
            run.active_at, position = time.monotonic(), len(run.happenings)
            run.happenings.append(seen)
            if message.way == "request":
                run.unanswered[message] = run.happenings.index(seen, position)
                run.awaited |= set() if spot.key.guessed else {message}
        return True


async def _wait_for_holder(run: Run | None, link: Link) -> None:
    if run and run.others and link.role == WORKERS and run.holder not in ("", link.service):
        await asyncio.shield(asyncio.wrap_future(run.others))


def _poll(
    condition: Callable[[], object],
    seconds: float,
    pause: float,
    meanwhile: Callable[[], None] = lambda: None,
) -> bool:
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) >= seconds:
            return False
        time.sleep(max(pause, min(waited / 100, 0.02)))
        if waited > 0.05:
            meanwhile()
    return True


def _was_refused(run: Run) -> bool:
    return run.sent[0].done() and not run.sent[0].result().ok


def in_background(work: Callable[..., T], *arguments: object) -> Future[T]:
    """On a thread that cannot keep ace from ending."""
    future: Future[T] = Future()

    def do() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return future
