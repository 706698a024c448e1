"""Effects that come after their trial was watched, such as a retry that the revocation set off.

No control shows how late those can be, and watching each trial for long would take minutes. So the
next runs go ahead, and its instance is counted again later. Where all instances share one count,
such an effect shows as one that a later run should not have had.
"""

import time
from dataclasses import dataclass, field, replace
from math import inf
from statistics import median
from typing import NamedTuple

from ace.adapters.calls.explore.explorer import LONG_WATCH
from ace.adapters.calls.explore.target import Attempt, Trial
from ace.adapters.calls.targets.python.run import Run

MOST_FOR_CONTROL = 64
"""Instances that are kept for a later run, which may flush what they left in a shared buffer."""
MOST_STRAYS = 2
"""The trials before so many odd effects are made again."""
TOO_SOON, NOISE = 0.7, 0.02
"""An effect is odd if it comes within this part of its usual time, less so many seconds."""


class _Kept(NamedTuple):
    instance: object
    counted: int
    due: float
    made: tuple[Attempt, Trial] | None
    """None for the first instance, which shows whether counts are apart."""


class _Seen(NamedTuple):
    """A run, where all share one count."""

    effects: list[float]
    rose_before: bool
    """The count was higher at its start than at the end of the run before."""
    suspects: list[Attempt]
    """The trials that could still act when it began."""


@dataclass
class Aftermath:
    late: list[tuple[Attempt, Trial]] = field(default_factory=list)
    """The trials whose own count has risen."""
    _proofs: dict[bool, bool] = field(default_factory=dict)
    """Whether later runs, with an effect and without, left the first instance's count alone."""
    _kept: list[_Kept] = field(default_factory=list)
    _asked: list[_Kept] = field(default_factory=list)
    _open: dict[Attempt, float] = field(default_factory=dict)
    """Until when each trial that was stopped could act."""
    _seen: list[_Seen] = field(default_factory=list)
    _last: int | None = None

    @property
    def apart(self) -> bool:
        """Each instance counts only its own effects, and still can once others have been made."""
        return len(self._proofs) == 2 and all(self._proofs.values())

    def left(self) -> float:
        """How long it is until no trial is expected to act any more."""
        return max([0, *(due - time.monotonic() for due in self._open.values())])

    def due(self, within: float, *, is_control: bool) -> list[object]:
        """The instances for the next run to count again, if that lasts so long."""
        end = time.monotonic() + within
        self._asked = [it for it in self._kept if it.due <= end or (is_control and it.due == inf)]
        return [it.instance for it in self._asked]

    def note(self, run: Run, instance: object, attempt: Attempt | None) -> None:
        for kept, count in zip(self._asked, run.recounts if run.span else (), strict=False):
            if not kept.made:
                acted = bool(run.effects)
                self._proofs[acted] = self._proofs.get(acted, True) and count == kept.counted
            elif count is not None and count > kept.counted:
                made, trial = kept.made
                self.late.append(
                    (made, replace(trial, after=(trial.after or 0) + count - kept.counted))
                )
            if kept.made or len(self._proofs) == 2 or not all(self._proofs.values()):
                self._kept = [it for it in self._kept if it is not kept]
        self._asked = []
        if not run.span:
            return
        first, last = run.span
        if run.app.revokes and run.effects and not (self._proofs or self._kept):
            self._kept.append(_Kept(instance, last, 0, None))
        self._open = {it: due for it, due in self._open.items() if due > run.gate.began}
        if not self.apart:
            rose = self._last is not None and first > self._last
            self._seen.append(_Seen(run.effects, rose, list(reversed(self._open))))
            self._last = last
        trial = run.trial
        stopped = trial.before == trial.after and len(run.effects) < run.plan.effects
        # An instance that holds a file or a connection could be in the next run's way.
        can_keep = self.apart and run.app.in_memory and len(self._kept) < MOST_FOR_CONTROL
        if attempt and attempt.watch and stopped and not attempt.alone:
            self._open[attempt] = due = time.monotonic() + max(LONG_WATCH, attempt.watch)
            if self.apart:
                self._kept.append(_Kept(instance, last, due, (attempt, trial)))
        elif attempt and stopped and can_keep and trial.before is not None and not attempt.alone:
            self._kept.append(_Kept(instance, last, inf, (attempt, trial)))

    def suspects(self, expected: int) -> tuple[list[Attempt], bool]:
        """The trials before the oddest effects, and whether some run had more than it should."""
        seen, self._seen = self._seen, []
        usual = median([it.effects[0] for it in seen if it.effects] or [0])
        surplus = [it for it in seen if it.suspects and len(it.effects) > expected]
        between = [it for it in seen if it.suspects and it.rose_before]
        soon = [it for it in seen if it.suspects and it.effects]
        soon = sorted((it for it in soon if it.effects[0] < TOO_SOON * usual - NOISE), key=_first)
        odd = [*surplus, *between, *soon][:MOST_STRAYS]
        return list(dict.fromkeys(attempt for it in odd for attempt in it.suspects)), bool(surplus)

    def forget(self) -> None:
        self._kept = self._asked = []


def _first(seen: _Seen) -> float:
    return seen.effects[0]
