"""What the explorer asks of a target. A target knows no verdict, and the explorer no protocol.

Times are seconds since the run began, less any time for which ace held it. Effects are counted from
the start of that run. A target raises `AceError` for bad input, which ends the sweep unrecorded.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ace.schemas.calls.sweep import Fault, FaultName, Subject, Unseen
from ace.schemas.canonical import JsonObject


@dataclass(frozen=True, eq=False)
class Point:
    """Where a fault can be injected: a line, a message that is held, or a blind wait."""

    id: str
    """The same in every run, and after an edit elsewhere. It becomes the id of a case."""
    at: float = 0
    """When the control came to it. The points nearest the effect are tried first."""
    lasts: float = 0
    """If not 0, the target cannot step this long from here on, and it is tried at offsets."""
    faults: frozenset[FaultName] | None = None
    """Those that make sense here, if not all of the target's."""
    optional: bool = False
    """Whether a run comes to it is a matter of timing, as with a later pass of a polling loop."""
    details: JsonObject = field(default_factory=dict)
    """Stored with the case, whatever its verdict."""
    offsets: Sequence[float] = ()
    """If the target can try many at once: those for this wait, in place of closing in."""


@dataclass(frozen=True)
class Control:
    """An undisturbed run."""

    points: Sequence[Point] = ()
    """In the order of the run."""
    effects: Sequence[float] = ()
    """When each effect was first counted."""
    blind: bool = False
    """The target cannot know when nothing can act any more, so the explorer has it watch longer."""
    unseen: Sequence[Unseen] = ()
    """Each keeps the sweep from passing."""
    limits: Sequence[Unseen] = ()
    """Each is stated in the result, and changes no verdict."""
    error: Unseen | None = None
    """The run failed, so nothing is tried."""
    outdated: bool = False
    """Watching longer showed points that the first control lacks, so the sweep starts again."""
    outside: bool = True
    """Some effect came from work whose end the target cannot see, so trials need a horizon."""
    watched: bool = False
    """The target has watched an undisturbed run for long already."""
    revised: "Sequence[tuple[Attempt, Trial]]" = ()
    """The earlier trials that have had an effect since they were given."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """One trial to make."""

    fault: Fault
    point: Point
    offset: float | None = None
    """How far into a blind wait. If the wait ends sooner, the fault is injected at its end."""
    watch: float = 0
    """How long to go on counting after the fault, even if all work seems to have ended."""
    alone: bool = False
    """It is to confirm a failure: nothing else runs, and the target takes no shortcut."""


@dataclass(frozen=True)
class Trial:
    """What an attempt showed."""

    reached: bool = True
    refused: bool = False
    """The withdrawal was answered with "too late"."""
    before: int | None = None
    """The count once a withdrawal had been accepted, and any grace period had passed."""
    after: int | None = None
    """The count at the end, plus whatever was counted on the way and then undone."""
    died: bool = False
    """What was tested no longer answered."""
    sure: bool = False
    """No other run's effect can have been counted for it, so a failure needs no repetition."""
    shared: frozenset[FaultName] = frozenset()
    """Faults of other trials that may have hit it. So its failure is always repeated alone, and
    if it then passes, a failure of one of those explains it."""
    unseen: Sequence[Unseen] = ()
    """Why the trial cannot pass, such as work that was still going at the timeout."""
    error: Unseen | None = None
    """The harness failed, so the trial accuses nobody."""
    details: JsonObject = field(default_factory=dict)
    """Stored with the trial, whatever its verdict."""
    evidence: JsonObject = field(default_factory=dict)
    """Added to the details only if the trial failed: source lines, or what may vary with timing."""


class Target(Protocol):
    @property
    def subject(self) -> Subject: ...

    @property
    def faults(self) -> Sequence[Fault]:
        """The rows of `FAULTS` that it supports. Only these are claimed."""

    @property
    def expected_effects(self) -> int | None:
        """How many effects one approval is good for, or None if it may be used again."""

    @property
    def width(self) -> int:
        """How many attempts it would like at once."""

    def control(self, watch: float) -> Control:
        """Run undisturbed, and go on counting for `watch` seconds after all seems to have ended.

        It is called several times, and warms up by itself. While it has counted no effect, it waits
        for one, for two seconds at least.
        """

    def attempt(self, attempts: Sequence[Attempt]) -> Iterable[tuple[Attempt, Trial]]:
        """Make the trials, in any order or all at once, and give each as it ends.

        An attempt may be given again, after a last count. The later trial then stands.
        """
