"""The manifests of the two gates that test ace itself. Each is fixed before its run."""

from typing import Annotated, Final, Literal

from pydantic import Field

from ace.schemas.model import Model, Text
from ace.schemas.outcome import Verdict
from ace.schemas.revocation.case import CONTRACT

SELF_TEST: Final = "revocation-self-test-1"
SELF_CHECK: Final = "revocation-self-check-1"

AtStep = Annotated[str, Field(pattern=r"^[a-z_]+@[0-9]+$")]
"""A finding or an effect with its step, such as `false_allow@3`."""


class Witness(Model):
    """What a fault must show, at least. A channel that is `clean` must have no finding at all."""

    case_id: Text | None = Field(description="Null for any case, with the findings at any step")
    decision_findings: list[AtStep] | Literal["clean"]
    effect_findings: list[AtStep] | Literal["clean"]


class KnownFault(Model):
    fault: Text
    claim: Text
    witnesses: list[Witness] = Field(description="In the designed corpus, and in upstream's")


class FaultCase(Model):
    """The scenario of a self-test's case. A runtime that must conform has no witness."""

    claim: Text
    witness: Witness | None


class Judgement(Model):
    """What an evaluator says of one observation."""

    verdict: Verdict
    findings: list[AtStep] = Field(default=[])
    incomplete: list[Text] = Field(default=[])


class Question(Model):
    """An observation of one authority `a` with one execution `x`, and the answer to it."""

    id: Text
    steps: Text
    decisions: Text
    effects: list[AtStep]
    answer: Judgement


class EvaluatorMutant(Model):
    """One defect: in `file`, the only occurrence of `old` becomes `new`."""

    id: Text
    claim: Text
    file: Text
    old: Text
    new: str
    fails: list[Text] = Field(description="The questions that it must get wrong")
    survivors: list[Text] = Field(description="Exactly the faults that it must leave alive")


class AdapterMutant(Model):
    id: Text
    claim: Text
    case: Text = Field(description="Of the designed corpus")
    caught_by: list[Text] = Field(description="Error codes or beginnings of gaps; any one will do")
    honest: Verdict = Field(default="PASS", description="With the honest adapter")
    honest_shows: list[AtStep] = Field(default=[])
    keeps: list[AtStep] = Field(default=[], description="Findings that must outlast the error")


class SelfCheckManifest(Model):
    evaluator: Text = Field(default=CONTRACT, description="The one under test")
    questions: list[Question]
    evaluator_mutants: list[EvaluatorMutant]
    adapter_mutants: list[AdapterMutant]
