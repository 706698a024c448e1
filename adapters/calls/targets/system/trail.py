"""The way that each service takes through one run, so that a way which no control took is known."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from ace.schemas.calls.system import Way


class Key(NamedTuple):
    role: str
    wire: str
    way: Way
    label: str
    guessed: bool


Path = tuple[Key | None, ...]
"""What a service has sent since it took up the run. None stands for a message that was lost."""


class Step(NamedTuple):
    """A request, with what led up to it."""

    key: Key
    path: Path
    """Empty for a stray: a request without an id, on a wire where the run's own have one."""
    losses: int
    effects: int
    after: float | None
    """Seconds since the fault, or since `run` was last sent. None before the fault."""


class Trail:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.paths: dict[str, Path] = {}
        self.is_closed = False
        self._losses = 0
        self._since: float | None = None

    @property
    def since_fault(self) -> set[Key]:
        return {it.key for it in self.steps if it.after is not None}

    def follow(self, service: str, key: Key, effects: int, *, is_stray: bool) -> Step:
        path = () if is_stray else (*self.paths.get(service, ()), key)
        if path:
            self.paths[service] = path
        after = None if self._since is None else time.monotonic() - self._since
        step = Step(key, path, self._losses, effects, after)
        if not self.is_closed:
            self.steps.append(step)
        return step

    def fetch(self, service: str, key: Key) -> None:
        """The service asked for work, and got this run."""
        self.paths[service] = (key,)

    def lose(self, service: str) -> None:
        self.paths[service] = (*self.paths.get(service, ()), None)
        self._losses += 1

    def disturb(self, restarted: Iterable[str] = ()) -> None:
        """A fault, or a further `run`. Those services take up the run anew."""
        self._since = time.monotonic()
        for service in restarted:
            self.paths.pop(service, None)
