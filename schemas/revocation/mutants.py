"""The manifest of faults to plant in a pinned runtime. It fixes every result before the run."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.events import Document
from ace.schemas.model import Digest, Model, Text
from ace.schemas.outcome import Verdict
from ace.schemas.pins import InnerPath
from ace.schemas.revocation.self_tests import AtStep

MUTANTS: Final = "revocation-mutants-1"
CONTROL: Final = "control"
"""The gate's first case: the runtime with no patch."""
ROLE: Final = "runtime"
NOT_SELECTED: Final = "not_selected"
"""The `not_run` of a mutant that `--only` left out."""

MutantId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]


def _by_step(item: str) -> tuple[str, str]:
    return item.partition("@")[2].zfill(9), item


class Shown(Model):
    """What one case of a run shows, and how the whole run ends."""

    case_id: Text
    verdict: Verdict | None
    decision_findings: list[AtStep] = Field(default=[])
    effect_findings: list[AtStep] = Field(default=[])
    incomplete: list[Text] = Field(default=[])
    errors: list[Text] = Field(default=[], description="Their codes")
    exit: Literal[0, 1, 2, 3]
    run_confirmed_violation: bool

    def tidy(self) -> "Shown":
        """Every member stated and every list sorted, to be compared and reported."""
        members = {
            key: sorted(it, key=_by_step) if isinstance(it, list) else it for key, it in self
        }
        return Shown.model_validate(members)


class Mutant(Model):
    """It has a witness, or is masked, or is not run."""

    id: MutantId
    defect: Text
    patch: InnerPath | None = Field(default=None, description="From the manifest's folder")
    patch_sha256: Digest | None = None
    target_file: InnerPath | None = Field(default=None, description="The one file that it changes")
    witness: Shown | None = None
    run_exceptions: dict[str, list[Text]] = Field(
        default={}, description="By case: each error code, and barrier_timeout, of the whole run"
    )
    masked: Text | None = Field(default=None, description="Why no case can show it")
    not_run: Text | None = Field(default=None, description="Why it cannot be tried")
    coverage_gap: Text | None = Field(default=None, description="What is then left untested")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if [self.witness, self.masked, self.not_run].count(None) != 2:
            raise ValueError("give exactly one of witness, masked and not_run")
        if self.not_run and (self.patch or not self.coverage_gap):
            raise ValueError("a mutant that is not run has a coverage_gap, and no patch")
        if not self.not_run and not (self.patch and self.target_file):
            raise ValueError("patch and target_file are required")
        if self.run_exceptions and not self.witness:
            raise ValueError("run_exceptions need a witness")
        return self


class Control(Model):
    """A real runtime may break the contract unpatched. Those cases are stated beforehand too."""

    exit: Literal[0, 1, 3] = 3
    violations: list[Text] = Field(default=[])


class Binding(Model):
    lock_sha256: Digest
    profile_sha256: Digest | None
    supplement_sha256: Digest | None
    corpus_sha256: Digest


class Manifest(Model):
    schema_version: Literal["ace.revocation_mutants.1"]
    bound_to: Binding | None = Field(default=None, description="Written by seal-mutants")
    control: Control = Field(default_factory=Control)
    mutants: list[Mutant] = Field(min_length=1)

    @model_validator(mode="after")
    def _ids_are_distinct(self) -> Self:
        names = [CONTROL, *(mutant.id for mutant in self.mutants)]
        if len(set(names)) < len(names):
            raise ValueError(f"each mutant needs an id of its own, other than {CONTROL}")
        return self


class Injection(Model):
    """Damage done on purpose to one recorded case, to show that the gate then fails."""

    mutant: MutantId = Field(description=f"Its id, or {CONTROL}")
    case_id: Text
    fault: Literal["malformed_observation", "timeout", "setup_failure"]


class GateSettings(Model):
    manifest: Document
    evaluator: Text = Field(description="The one that judges the member runs")
    injections: list[Injection]
    baseline: Text | None = Field(description="What --verify-baseline reproduced")
