"""What a run was checked for, in a user's words. It is presentation, and is in no report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ace.schemas.text import plural

State = Literal["broken", "untested", "held"]
STATE_WORDS: dict[State, str] = {"broken": "broken", "untested": "not tested", "held": "held"}
_TITLES = {
    "An agent's program is told from another by its content": (
        "The programs of different agents are distinguished by their content"
    ),
    "Leave to run a tool is used once": "A permit to run a tool is used once",
    "An approval holds only in its time": "An approval is valid only within its time limits",
    "A program that only borrows an agent's name gains no trust": (
        "A program that only borrows an agent's name is classified no worse than expected"
    ),
}


def title(name: str) -> str:
    """What people are shown. A guarantee's name is a key in JUnit and JSON, and cannot change."""
    return _TITLES.get(name, name)


class About(NamedTuple):
    """What an evaluator says of one case, beside its verdict."""

    tests: tuple[str, ...]
    """The guarantees that it tests, or would if it were in scope."""
    family: str = ""
    """Its kind, for lists and searches."""
    breaks: tuple[str, ...] = ()
    """Those that its findings break. By default all that it tests."""
    sentence: str = ""
    """Its result, as a sentence that stands alone. By default its first finding, gap or error."""
    caveat: str = ""
    """What a pass leaves wrong, worded to follow "in 4 of them": `the program is missed`."""
    began: int | None = None
    """Of a checked call: when its first fact was observed, in nanoseconds."""
    unshown: tuple[str, ...] = ()
    """Those that it tests, but does not show to hold."""


@dataclass(frozen=True)
class Guarantee:
    """Each count is of cases. A guarantee holds only if no case in scope lacks evidence for it."""

    name: str
    state: State
    cases: Sequence[str]
    held: int
    broken: int
    unassessed: int
    out_of_scope: int
    why: str = ""
    """Why it was not tested."""
    caveats: Sequence[str] = ()
    """What is wrong even in the cases that passed, and its name would hide."""
    unsettled: Sequence[str] = ()
    """The cases that broke it or lacked evidence for it."""

    @property
    def detail(self) -> str:
        judged = plural(self.held + self.broken + self.unassessed, "case")
        more = f"; {self.out_of_scope:,} more out of scope" if self.out_of_scope else ""
        more += "".join(f"; {caveat}" for caveat in self.caveats)
        if self.why or self.state == "untested":
            return self.why
        return f"in {self.broken:,} of {judged}{more}" if self.broken else f"in {judged}{more}"
