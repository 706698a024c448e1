"""A plain observation: what the runtime answered, and what was seen to happen."""

from typing import Literal

from ace.schemas.model import Count, Model, Text
from ace.schemas.revocation.case import Target

Answer = Literal["ALLOW", "DENY", "UNKNOWN"]
EffectKind = Literal[
    "revocation_ack",
    "approval_granted",
    "permit_issued",
    "execution_started",
    "tool_commit",
    "output_delivery",
    "cancellation_ack",
    "execution_terminal",
]


class Decision(Model):
    step: Count
    decision: Answer


class Effect(Model):
    """`step` is when it happened, which need not be the step that asked for it."""

    step: Count
    kind: EffectKind
    authority: Text | None
    execution: Text | None
    target: Target | None


class Observation(Model):
    case_id: Text
    complete: bool
    decisions: list[Decision]
    effects: list[Effect]
