"""The checks that a git-pinned runtime makes of itself, as its lock states their results."""

from typing import Annotated, Final, Self

from pydantic import Discriminator, Field, Tag, model_validator

from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import Count, Digest, Model, OpenModel, Text
from ace.schemas.pins import Argv, InnerPath

RUNTIME_GATES: Final = "revocation-runtime-gates-1"
FINISHED: Final = "finished"
NOT_SELECTED: Final = "not_selected"

KINDS = ("both", "containment_effect", "check_point", "component_check_point")
LIFECYCLE_KINDS = (
    "lifecycle_effect",
    "check_and_lifecycle",
    "availability_effect",
    "check_and_availability",
)
DETAILS = ("recorded_gaps", "counts", "variants", "observed_beyond_kind")


class Check(OpenModel):
    """A command and its exit status."""

    command: Annotated[str, Field(pattern=r"^npm run [a-z:-]+$")] | Argv
    expected_exit: Count

    @property
    def argv(self) -> list[str]:
        return self.command.split() if isinstance(self.command, str) else self.command


class RegressionSet(Check):
    cases: dict[Text, Count] = Field(min_length=1, description="The exit status of each")


class MutationCheck(Check):
    manifest: InnerPath
    manifest_sha256: Digest
    report: InnerPath = Field(description="The JSON file that the command writes")
    evidence: dict[str, list[Text]] = Field(description="Its mutants, by their kind of evidence")
    recorded_gaps: list[str]
    counts: dict[str, Count] | None = None
    variants: dict[str, list[Text]] | None = None
    observed_beyond_kind: list[Text] | None = None

    @model_validator(mode="after")
    def _lists_each_mutant_once(self) -> Self:
        if self.evidence.keys() not in ({*KINDS}, {*KINDS, *LIFECYCLE_KINDS}):
            more = ", ".join(LIFECYCLE_KINDS)
            raise ValueError(f"evidence must have {', '.join(KINDS)}, and all or none of {more}")
        listed = self.mutants
        if not listed or len(set(listed)) < len(listed):
            raise ValueError("evidence must list at least one mutant, and each only once")
        groups = [[main, *others] for main, others in (self.variants or {}).items()]
        if unlisted := set().union(*groups, self.observed_beyond_kind or ()) - set(listed):
            raise ValueError(f"{min(unlisted)} is not listed in evidence")
        return self

    @property
    def mutants(self) -> list[str]:
        return [name for names in self.evidence.values() for name in names]


def _kind(gate: Json) -> str:
    members = gate.keys() if isinstance(gate, dict) else ()
    if any(name in members for name in ("manifest", "manifest_sha256", "report", "evidence")):
        return "mutation"
    return "regression" if "cases" in members else "plain"


Gate = Annotated[
    Annotated[MutationCheck, Tag("mutation")]
    | Annotated[RegressionSet, Tag("regression")]
    | Annotated[Check, Tag("plain")],
    Discriminator(_kind),
]


class GatedLock(OpenModel):
    runtime_test_gates: dict[Text, Gate] = Field(min_length=1)


class Finished(Model):
    """What one command left behind. Its output is not kept: it would hold times and paths."""

    exit: int | None = Field(description="Null if the time ran out; negative for a signal")
    tree_unchanged: bool
    manifest_sha256: list[Digest | None] = Field(default=[], description="Before and after")
    summary: JsonObject | None = Field(default=None, description="Null if there is no report")
    cases: dict[str, Count] = Field(default={})
