"""What any track's report says, in the terms that all tracks share.

The terminal, `--json`, JUnit, baselines, diff, audit and the page read only these values.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from ace.schemas.canonical import JsonObject

BY_ORDER = "#"
"""Begins a word of `effect_lines` that tells equal statements apart only by their order."""
ORDINAL = re.compile(r"[:.]\d+$")
"""Ends the id of a sweep's point that reads like an earlier one."""

Verdict = Literal["PASS", "VIOLATION", "UNASSESSABLE", "HARNESS_ERROR"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def verdict_of(errors: object, findings: object, gaps: object) -> Verdict:
    """An error outranks a finding, and missing evidence never passes."""
    if errors:
        return "HARNESS_ERROR"
    return "VIOLATION" if findings else "UNASSESSABLE" if gaps else "PASS"


def exit_code(
    *, violation: object = False, invalid: object = False, short: object = False, order: str = "123"
) -> int:
    """1 for a violation, 2 for a run that vouches for nothing, 3 for one that falls short, else 0.

    A violation outranks the rest. Only upstream's evaluators and the gates give another `order`.
    """
    applies = {"1": violation, "2": invalid, "3": short}
    return next((int(code) for code in order if applies[code]), 0)


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that the SUT did wrong. Two are the same when `code` and `where` are."""

    code: str
    """The contract's reason code."""
    where: str
    """Its place in the case, such as `step 3`; empty for the case as a whole."""
    text: str = field(compare=False)
    """The same in plain words."""

    def __str__(self) -> str:
        return f"{self.where + ': ' if self.where else ''}{self.text} ({self.code})"


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    id: str
    verdict: Verdict | None
    """None for a case out of scope. A case that should have run and did not is HARNESS_ERROR."""
    findings: Sequence[Finding] = ()
    gaps: Sequence[str] = ()
    """Evidence that is missing, or why the case is out of scope, in plain words."""
    errors: Sequence[str] = ()
    """What went wrong in the harness, each as `code: plain words`."""
    as_declared: bool | None = None
    """For a case that declares its own result, which need not be PASS: whether it had it."""
    acknowledged: str | None = None
    """Who knows of its failure, and why that no longer fails the run."""

    @property
    def assessed(self) -> bool:
        return self.verdict in ("PASS", "VIOLATION")

    @property
    def accepted(self) -> bool:
        return self.verdict == "PASS" if self.as_declared is None else self.as_declared

    @property
    def label(self) -> str:
        """The verdict, for people."""
        if self.as_declared and self.verdict != "PASS":
            return f"{self.verdict}, as declared"
        return (
            f"{self.verdict}, acknowledged" if self.acknowledged else self.verdict or "out of scope"
        )

    @property
    def reasons(self) -> list[str]:
        """Everything that kept the case from passing, in plain words."""
        undeclared = ["not the result that it declares"] if self.as_declared is False else []
        known = [self.acknowledged] if self.acknowledged else []
        return [*map(str, self.findings), *self.errors, *self.gaps, *undeclared, *known]


@dataclass(frozen=True, slots=True)
class Tally:
    """A count with its denominator."""

    label: str
    count: int
    of: int


@dataclass(frozen=True)
class Outcome:
    track: str
    evaluator: str
    exit_code: int
    headline: str
    """The verdict, in a sentence."""
    exit_meaning: str
    """What this exit code means, in a sentence."""
    cases: Sequence[CaseOutcome]
    supplement: Sequence[CaseOutcome] | None = None
    sut: str | None = None
    """`name@version`, where the report knows it."""
    tallies: Sequence[Tally] = ()
    basis: Sequence[str] = ()
    """What the verdicts were drawn from, and what was left over, for the first screen."""
    acknowledgements: Sequence[str] = ()
    """Each failure that someone has said they know of, with who and why."""
    not_assessed: Sequence[str] = ()
    """What this run says nothing about."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Digests or versions of what the verdicts rest on: corpus, lock, profile, thresholds."""
    run_findings: Sequence[Finding] = ()
    """Reasons for failing that belong to no one case, such as a missed threshold."""
    run_errors: Sequence[str] = ()
    """Harness errors that belong to no one case."""
    swept: bool = False
    """Its cases are points in the code of the `sut`, and so say nothing about other code."""
    redrawn: tuple[str, ...] = ()
    """How the ids begin of cases that follow from the code under test, and were all assessed.

    One that an earlier run had and this lacks no longer exists: it did not go untested.
    """
    statements: Mapping[str, str] = field(default_factory=dict)
    """By the id of a sweep's failing point: the file and the text of its statement."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """The same of the check that the revocation came too late for, where that is known."""
    waits: Mapping[str, bool] = field(default_factory=dict)
    """Whether a wait for a timer, for input or for a thread begins at each, if that is known."""
    forbidden: Mapping[str, int] = field(default_factory=dict)
    """By the id of a failing point that is not tried by time: how many effects were forbidden.
    By the id of a call that used its approval twice: how many effects it had."""
    effect_lines: Sequence[Sequence[str]] = ()
    """For each effect of a sweep's control: digests of the words in the lines that cause it."""
    forbidden_lines: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)
    """By the id of a failing point: those of them that follow the revocation."""
    forbidden_at: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The file and the line of each of those."""
    has_like_points: bool = False
    """It is a sweep of one point, and others differ from that only by their number."""
    usual_effects: int | None = None
    """Those of a sweep's undisturbed run."""
    late_effects: Mapping[str, str] = field(default_factory=dict)
    """By the id of a call: the time of its last forbidden effect, in nanoseconds."""
    failed_at: Mapping[str, str] = field(default_factory=dict)
    """The same of its last finding of any kind."""
    effects_until: str | None = None
    """How far a check's record of effects reaches, in nanoseconds."""
    calls_with_effects: int = 0
    calls_with_decisions: int = 0
    decision_rows: int = 0
    evidence: Sequence[str] = ()
    """The kinds of record that a check has read, such as `effects`."""
    provoked_by: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a finding's code: a case can have it only if it tests one of these guarantees."""
    extent: Literal["whole", "selection", "increment"] = "whole"
    """A `selection` has only the cases that the user picked, so it shows no guarantee to hold. An
    `increment` leaves out the cases that an earlier run has settled."""
    extra: JsonObject = field(default_factory=dict)
    """Further members for `--json`, where the track's contract names some."""

    @property
    def failed(self) -> bool:
        """Exit 3 is the best result in some tracks. Where it is a failure, a case says so."""
        return self.exit_code in (1, 2)

    @property
    def all_cases(self) -> list[CaseOutcome]:
        return [*self.cases, *(self.supplement or ())]
