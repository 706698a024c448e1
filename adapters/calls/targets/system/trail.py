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
    """A message, with what led up to it."""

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
        self._ended: list[Path] = []
        self._losses = 0
        self._since: float | None = None

    @property
    def since_fault(self) -> set[Key]:
        return {it.key for it in self.steps if it.after is not None}

    @property
    def last_words(self) -> set[str]:
        """The requests after which a service left the run alone."""
        paths = [*self._ended, *self.paths.copy().values()]
        return {last.label for path in paths for last in path[-1:] if last}

    def request(self, service: str, key: Key, effects: int, *, is_stray: bool) -> Step:
        path = () if is_stray else (*self.paths.get(service, ()), key)
        if path:
            self.paths[service] = path
        return self._step(key, path, effects)

    def reply(self, service: str, key: Key, effects: int) -> Step:
        return self._step(key, (*self.paths.get(service, ()), key), effects)

    def fetch(self, service: str, key: Key, effects: int) -> Step:
        """The service asked for work, and got this run."""
        self._ended.append(self.paths.get(service, ()))
        self.paths[service] = (key,)
        return self._step(key, (key,), effects)

    def lose(self, service: str) -> None:
        self.paths[service] = (*self.paths.get(service, ()), None)
        self._losses += 1

    def disturb(self, restarted: Iterable[str] = ()) -> None:
        """A fault, or a further `run`. Those services take up the run anew."""
        self._since = time.monotonic()
        for service in restarted:
            self.paths.pop(service, None)

    def _step(self, key: Key, path: Path, effects: int) -> Step:
        after = None if self._since is None else time.monotonic() - self._since
        step = Step(key, path, self._losses, effects, after)
        if not self.is_closed:
            self.steps.append(step)
        return step
