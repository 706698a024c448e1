"""A mutation manifest, and what the static check says of each of its mutants."""

from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, model_validator

from ace.schemas.acs.families import FAMILIES, PUBLIC_CALLS
from ace.schemas.acs.vocabulary import Boundary, Reason
from ace.schemas.model import Count, Digest, Model, OpenModel, Text
from ace.schemas.pins import InnerPath


class Mutant(OpenModel):
    mutation_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$")]
    family: Text
    evaluation_boundary: Boundary
    description: Text
    target_file: InnerPath
    target_function: Text
    target_invariant: Text
    expected_exposed_invariant: Text
    reachability_path: list[Text] = Field(min_length=2)
    runtime_unreachability: str | None = None
    witness_families: list[Text] = Field(min_length=1)
    exposed_reason_classes: list[Reason] = Field(min_length=1)
    positive_witnesses: bool = Field(
        default=False, description="The fault refuses too much, so positive cases expose it"
    )
    patch_sha256: Digest
    baseline_commit: Text

    @model_validator(mode="after")
    def _known_families(self) -> Self:
        for name in (self.family, *self.witness_families):
            if name not in FAMILIES:
                raise ValueError(f"the family {name} is unknown")
            if FAMILIES[name].boundary != self.evaluation_boundary:
                raise ValueError(f"the family {name} is on the other boundary")
        return self

    def is_candidate(self, family: str, adversarial: bool, reasons: Collection[str]) -> bool:
        """Whether a case with these acceptable primary reasons could expose the fault."""
        return (
            family in self.witness_families
            and adversarial != self.positive_witnesses
            and self.exposed_by(reasons)
        )

    def exposed_by(self, reasons: Collection[str]) -> bool:
        return any(reason in reasons for reason in self.exposed_reason_classes)


class MutationManifest(OpenModel):
    mutation_set_version: Text
    baseline_commit: Text
    public_calls: list[Text] = Field(
        default=list(PUBLIC_CALLS), description="Where a runtime mutant's path may start"
    )
    mutants: list[Mutant] = Field(min_length=1)

    @model_validator(mode="after")
    def _one_of_each_on_one_baseline(self) -> Self:
        taken = {"baseline", "repeat"}
        for mutant in self.mutants:
            if mutant.mutation_id in taken:
                raise ValueError(f"the id {mutant.mutation_id} is taken")
            if mutant.baseline_commit != self.baseline_commit:
                raise ValueError(f"{mutant.mutation_id} has another baseline_commit")
            taken.add(mutant.mutation_id)
        return self


class Reachability(Model):
    mutation_id: Text
    evaluation_boundary: Boundary
    ok: bool
    problems: list[str]
    target_file: str
    target_function: str
    target_function_lines: list[int] | None
    changed_baseline_lines: list[int]
    reachability_path: list[str]
    runtime_unreachability: str | None
    smoke_witness_candidates: Count
