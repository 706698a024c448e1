"""The report of `calls-2`, which is the same for every way in.

It holds codes and their values. Sentences are made from those when they are shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, Literal

from msgspec import Struct
from pydantic import Field

from ace.schemas.canonical import JsonObject
from ace.schemas.model import Count, Model, Text
from ace.schemas.outcome import Verdict, verdict_of

REPORT_SCHEMA: Final = "ace.calls.report.2"


class Reason(Model):
    """A finding, a gap, an error or a limit."""

    code: Text
    where: str = Field(default="", description="Tells two findings of one case and code apart")
    values: JsonObject = Field(default_factory=dict)


class Result(Struct, frozen=True, gc=False):
    """What became of one case."""

    id: str
    findings: Sequence[Reason] = ()
    gaps: Sequence[Reason] = ()
    errors: Sequence[Reason] = ()
    details: JsonObject = {}
    """What the case's kind adds to the report."""
    tests: tuple[str, ...] = ()
    """The guarantees that it put to the test. They are in no report."""
    family: str = ""
    """Its kind, for lists and searches. It is in no report."""
    is_open: bool = False
    """It has no verdict yet, so the report only counts it."""
    breaks: tuple[str, ...] = ()
    """The guarantees that a call's findings break. They are in no report."""
    began: int | None = None
    """When a call's first fact was observed. It is in no report."""
    unshown: tuple[str, ...] = ()
    """The guarantees that its evidence could not show to hold. They are in no report."""

    @property
    def verdict(self) -> Verdict:
        """A violation that was seen stands, whatever else went wrong."""
        return "VIOLATION" if self.findings else verdict_of(self.errors, (), self.gaps)


@dataclass(frozen=True)
class Overview:
    """What a kind of case says of its run as a whole."""

    subject: str | None = None
    """What was tested, such as `app.py:Refund`."""
    not_assessed: Sequence[Reason] = ()
    errors: Sequence[Reason] = ()
    """With one, the run cannot pass."""
    may_be_empty: bool = False
    """It passes without a case, since there was nothing new to judge."""
    details: JsonObject = field(default_factory=dict)


class CaseRow(Model):
    """Members that would be empty are left out."""

    id: Text
    verdict: Verdict
    findings: list[Reason] = Field(default_factory=list)
    gaps: list[Reason] = Field(default_factory=list)
    errors: list[Reason] = Field(default_factory=list)
    details: JsonObject = Field(default_factory=dict)


class Report(Model):
    schema_version: Literal["ace.calls.report.2"]
    evaluator: Text
    source: Text = Field(description="The way in, such as check or sweep")
    subject: Text | None
    exit_code: Literal[0, 1, 2]
    counts: dict[Verdict, Count]
    not_assessed: list[Reason]
    errors: list[Reason]
    details: JsonObject
    cases: list[CaseRow]
