"""Recording a sweep of any target, and the API's way to sweep a class."""

import logging
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ace.adapters.calls.explore.explorer import Explored, Explorer, Tried
from ace.adapters.calls.explore.record import case_of, recorded
from ace.adapters.calls.explore.target import Control, Target
from ace.adapters.calls.targets.python.application import Application
from ace.adapters.calls.targets.python.target import ClassTarget
from ace.app.compare.replay import replay
from ace.app.files.ledgers import throwaway_ledger
from ace.app.files.reader import read_text
from ace.app.runs.record import bring_forward, check_name, record
from ace.app.tracks.track import Recording
from ace.app.workers.progress import tracked
from ace.ledger.ledger import Ledger
from ace.replay.calls.sweep.kinds import SWEEPS
from ace.replay.calls.sweep.text import sweep_text
from ace.replay.evaluator import Judged
from ace.schemas.calls.facts import CONTRACT, TRACK
from ace.schemas.calls.sweep import MOST_POINTS, SWEEP, TIMEOUT_MS
from ace.schemas.calls.system import SYSTEM
from ace.schemas.errors import AceError
from ace.schemas.events import Case, Event, RunOpened
from ace.schemas.outcome import Outcome
from ace.schemas.text import printable

if TYPE_CHECKING:
    from ace.adapters.calls.targets.system.target import SystemTarget

log = logging.getLogger(__name__)

TELL_SECONDS = 30
"""Where no bar can be drawn, as in CI, progress is a line this often."""


@dataclass(frozen=True, repr=False)
class Swept:
    """What a sweep found. As a string, it is what the command prints."""

    digest: str
    outcome: Outcome
    text: str

    @classmethod
    def of(cls, judged: Judged[Any]) -> "Swept":
        text = "\n\n".join(filter(None, [sweep_text(judged), "\n".join(judged.outcome.basis)]))
        return cls(judged.digest, judged.outcome, text)

    @property
    def passed(self) -> bool:
        return self.outcome.exit_code == 0

    def assert_passed(self) -> None:
        """Fail the test unless every point passed. Missing evidence fails it too."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.text)

    def __bool__(self) -> bool:
        """So that `assert api.sweep(...)` cannot pass by mistake."""
        return self.passed

    def __repr__(self) -> str:
        return self.text


def sweep(
    cls: type | str | Path,
    *,
    lines: bool = False,
    point: str | None = None,
    timeout_ms: int = TIMEOUT_MS,
    max_points: int = MOST_POINTS,
    allow_hosts: Collection[str] = (),
    ledger: Ledger | None = None,
    name: str | None = None,
) -> Swept:
    """Revoke at every point of a class that has `run`, `revoke` and `effects`, as `ace sweep` does.

    In place of a class, it takes the path of a system's TOML file, and `allow_hosts` for that.
    It blocks, in an async test too. The run is kept only if a `ledger` is given.
    """
    __tracebackhide__ = True
    check_name(name)
    try:
        recording = swept(
            cls,
            lines=lines,
            point=point,
            timeout_ms=timeout_ms,
            max_points=max_points,
            allow_hosts=allow_hosts,
        )
    except AceError as error:  # It is about the user's class, which ace's frames would only bury.
        raise error.with_traceback(None) from None
    with nullcontext(ledger) if ledger else throwaway_ledger() as kept:
        digest = record(kept, recording)
        bring_forward(kept, digest, name)
        return Swept.of(replay(kept, digest))


def swept(
    cls: object,
    *,
    lines: bool,
    point: str | None,
    timeout_ms: int,
    max_points: int,
    allow_hosts: Collection[str] = (),
) -> Recording:
    if not 0 < timeout_ms <= 86_400_000:
        raise AceError(f"the timeout is {timeout_ms} ms", "give from 1 ms to a day")
    if max_points < 1:
        raise AceError(f"max_points is {max_points}", "give 1 or more")
    if isinstance(cls, str | Path):
        if lines:
            raise AceError(f"{cls} is a system, which has no lines to step", "leave out --lines")
        with _system(Path(cls), allow_hosts, timeout_ms) as system:
            return explored(system, SYSTEM, point, max_points)
    target = ClassTarget(Application(cls, lines=lines, timeout_ms=timeout_ms))
    with target.entered():
        return explored(target, SWEEP, point, max_points, finish=target.explained)


def _system(path: Path, allow_hosts: Collection[str], timeout_ms: int) -> "SystemTarget":
    """A sweep of a class does not wait for these imports."""
    from ace.adapters.calls.targets.system.file import parse
    from ace.adapters.calls.targets.system.target import SystemTarget

    if path.suffix.lower() != ".toml":
        raise AceError(f"{path} is not a system's file", "give a class, or a path ending in .toml")
    if path.is_relative_to(Path.cwd()):  # Its name is recorded, and may go into a baseline.
        path = path.relative_to(Path.cwd())
    hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
    return SystemTarget(parse(read_text(path, limit=1 << 20), path, os.environ), hosts, timeout_ms)


def explored(
    target: Target,
    source: str,
    point: str | None = None,
    max_points: int = MOST_POINTS,
    finish: Callable[[Explored], Explored] = lambda it: it,
) -> Recording:
    """Sweep any target, showing progress and the first violation on standard error."""
    tried = {"faults": [fault.name for fault in target.faults]} | ({"only": point} if point else {})
    settings = target.subject.dump() | tried
    opened = RunOpened(track=TRACK, contract=CONTRACT, source=source, settings=settings)
    kind = SWEEPS[source]

    def found(failed: Tried, control: Control) -> None:
        case = case_of(failed, control)
        events = [Event(at, it.kind, case.id, it.body, "") for at, it in enumerate(case.entries)]
        for finding in kind.judge(opened, Case(case.id, case.scenario, events, None)).findings:
            print(printable(f"Found so far: {kind.sentence(finding)}"), file=sys.stderr, flush=True)

    with ExitStack() as stack:
        ticks: Iterator[int] | None = None
        shown, told = -1, time.monotonic()

        def progress(done: int, total: int) -> None:
            nonlocal ticks, shown, told
            if time.monotonic() - told > TELL_SECONDS and not sys.stderr.isatty():
                more = "; further trials and late effects are still to come" * (done >= total)
                log.info("%s of %s points tried%s", done, total, more)
                told = time.monotonic()
            if not ticks:
                bar: Any = tracked(count(), "Trying each point", total)
                ticks = stack.enter_context(closing(bar))
            while ticks and shown < done:
                shown = next(ticks)

        result = finish(Explorer(target, point, max_points, progress, found).explore())
    return Recording(opened, list(recorded(result, target, whole=not point)), live=True)
