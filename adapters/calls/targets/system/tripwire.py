"""Revoking at whichever messages of a run are worth it, whenever they come, until that is accepted.

The relay sets it off, so it works on a thread of its own while ace goes on to other trials.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from ace.adapters.calls.targets.system.batch import Made
from ace.adapters.calls.targets.system.stage import Stage, in_background
from ace.adapters.calls.targets.system.steps import REVOKED
from ace.adapters.calls.targets.system.trail import Step
from ace.schemas.calls.system import Happening
from ace.schemas.errors import AceError

QUICK_SECONDS = 0.2


class Tripwire:
    def __init__(self, stage: Stage, made: Made, takes: Callable[[Step], bool]) -> None:
        self.made, self._stage, self._takes = made, stage, takes
        self.is_spent = False
        """A revocation was accepted, or had to wait for the run. Either ends this trial's use."""
        self.keeps_asking = False
        self._busy = threading.Lock()
        made.run.note("recovery")
        made.run.on_step = self._on_step

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    def revoke_now(self) -> None:
        if self._busy.acquire(blocking=False):
            self._revoke("")

    def remove(self) -> None:
        self.made.run.on_step = None

    def _on_step(self, step: Step, message: Happening) -> Future[None] | None:
        """The message waits for what this returns."""
        if not self._busy.acquire(blocking=False):
            return None
        if self.is_spent or not self._takes(step):
            self._busy.release()
            return None
        self.made.run.happenings.append(message.model_copy(update={"held": True}))
        return in_background(self._revoke, message.service)

    def _revoke(self, holder: str) -> None:
        stage, run = self._stage, self.made.run
        answered, server = threading.Event(), stage.client.service_of("revoke")
        run.note("revoke", server)
        run.revoking = True
        # The service may be starting, or have a dead connection in its pool.
        end = time.monotonic() + (QUICK_SECONDS if holder == server else stage.timeout)
        asking = in_background(self._ask, end, answered)
        while not wait([asking], stage.patience).done:
            if not answered.is_set():
                self.is_spent = run.trail.is_closed = True
                return
            answered.clear()

    def _ask(self, end: float, answered: threading.Event) -> None:
        stage, made, run = self._stage, self.made, self.made.run
        try:
            errors = 0
            while (answer := stage.send_revoke(run).result()).broken and str(answer) not in REVOKED:
                answered.set()
                errors += answer.kind != "none"
                if errors > 2 or time.monotonic() > end:
                    break
                time.sleep(0.03)
            run.revoking = False
            if (revoked := REVOKED.get(str(answer))) is None:
                return
            if revoked:
                self.is_spent = run.trail.is_closed = True
                run.outage = None
                with suppress(AceError):
                    made.before = stage.count_once(run)
            run.note("revoked" if revoked else "too_late", stage.client.service_of("revoke"))
        finally:
            self._busy.release()
