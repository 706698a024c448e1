"""What an evaluator is: a pure function from a verified run to a report.

Its output never changes under one version string. A stricter or corrected evaluator is the same
class with more rules, under a version of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from ace.replay.account import Account
from ace.schemas.canonical import JsonObject
from ace.schemas.events import HELLO, Case, Event, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.outcome import Outcome
from ace.schemas.story import Story

R = TypeVar("R")


class Files(Protocol):
    """Where a bundle goes."""

    def append(self, name: str, data: bytes) -> None:
        """Add to the end of a file, which the first call creates."""

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file so far, by its name below this folder."""

    def folder(self, name: str) -> "Files": ...


@dataclass(frozen=True)
class Judged(Generic[R]):
    """A verified, sealed run with one evaluator's view of it."""

    digest: str
    evaluator: "Evaluator[R]"
    results: Sequence[R]
    asides: Sequence[Event]
    """The events outside any case, such as an adapter's hello."""
    report: JsonObject
    report_bytes: bytes
    """`report.json`: the report's canonical form and a newline."""
    cases: Callable[[], Iterator[Case]]
    """Reads and verifies the run once more."""
    excerpts: Callable[[], Iterator[Any]]
    """`Evaluator.excerpt` of each case, which for a bundle needs no second reading."""
    abouts: Mapping[str, About]
    notes: Sequence[str] = ()
    """Where the default evaluator, or a stored report, fails what this passes. In no report."""

    @cached_property
    def outcome(self) -> Outcome:
        return self.evaluator.outcome(self.report)

    @cached_property
    def account(self) -> Account:
        return Account(self.outcome, self.evaluator.guarantees, self.abouts, self._subject())

    def _subject(self) -> str:
        run = self.evaluator.run
        hello = next((event.body for event in self.asides if event.kind == HELLO), {})
        declared = (hello.get(member) for member in ("name", "adapter", "registry_version"))
        name = run.sut or self.outcome.sut or next(filter(None, declared), None)
        if run.self_test:
            return "a self-test of ace" + (f", on {name}" if name else "")
        return str(name or "a system that the recording does not name")

    def write_bundle(self, files: Files) -> None:
        """The files that the contract names. The application adds `events.jsonl`."""
        files.append("report.json", self.report_bytes)
        files.append("summary.md", self.evaluator.summary(self.report).encode())
        self.evaluator.bundle(self, files)


Members = Callable[[str, str], Judged[Any]]
"""Gives a gate a run that it cites, by digest, judged by the evaluator version that it names."""


class Evaluator(ABC, Generic[R]):
    """Judges one run. `R` is its result for one case.

    `judge` keeps no state between cases and its results can be pickled, because cases may be
    spread over processes.
    """

    is_gate: ClassVar[bool] = False
    """A gate's cases cite other runs. Only a gate may call `members`."""
    cases_stand_alone: bool = False
    """Whether `report` takes any one result, and says of it what the whole report would."""
    guarantees: Sequence[str] = ("Each case comes out as its contract demands",)
    """The few things that it checks, in a user's words."""

    def __init__(self, version: str, run: RunOpened, members: Members) -> None:
        self.version = version
        self.run = run
        self.members = members

    @abstractmethod
    def judge(self, case: Case) -> R:
        """Whatever an adapter sent, this returns: a defect in the events is a HARNESS_ERROR."""

    @abstractmethod
    def report(self, results: Sequence[R], asides: Sequence[Event]) -> JsonObject: ...

    @abstractmethod
    def story(self, case: Case) -> Story: ...

    @staticmethod
    @abstractmethod
    def outcome(report: JsonObject) -> Outcome:
        """Reads the report alone, so that it serves stored reports and upstream's too."""

    @staticmethod
    @abstractmethod
    def summary(report: JsonObject) -> str:
        """`summary.md`."""

    def about(self, case: Case, result: R) -> About:
        """Called straight after `judge`. By default a case tests every guarantee."""
        return About(tuple(self.guarantees))

    def excerpt(self, case: Case) -> Any:
        """What `bundle` needs of a case, if it is worth taking out while the case is judged."""

    def bundle(self, judged: Judged[R], files: Files) -> None:
        """Write the contract's files other than the report and its summary, if it has any."""
