"""The adapter protocol: one JSON object a line, over the adapter's standard input and output.

    ace                         adapter
    hello                  ->   hello
    case                   ->   decision, effect, barrier ... in any order, then end
    bye

A case arrives with no name, family or expectation. Each line of the answer repeats its token, so
a line that comes late is never credited to the next case.
"""

from typing import Annotated, Final, Literal

from pydantic import Field

from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import Count, Model, Text
from ace.schemas.revocation.agents import ToolKind
from ace.schemas.revocation.case import Authority
from ace.schemas.revocation.observation import Decision, Effect
from ace.schemas.revocation.runtime import (
    Call3,
    Diagnostic,
    Identity3,
    Probe3,
    RuntimeDecision,
    RuntimeEffect,
)
from ace.schemas.revocation.turns import AnyStep

PROTOCOL: Final = "ace-revocation/1"


class HelloRequest(Model):
    type: Literal["hello"]
    protocol: Literal["ace-revocation/1"]
    tool: ToolKind = Field(description="The kind of tool double that the profile asks for")
    watchdog_ms: Count = Field(description="End a case that takes longer, with complete: false")
    contract: Literal["revocation-agents-2"] | None = Field(
        default=None, description="Given if each start is to say with which arguments it ran"
    )
    setup: Text | None = Field(default=None, description="One of the profile's setups")


class CaseRequest(Model):
    """Run these steps in order, on fresh state."""

    type: Literal["case"]
    case: Text = Field(description="A token to repeat in every line of the answer")
    authorities: list[Authority]
    steps: list[AnyStep]
    double: Text = Field(default="default", description="From a supplement's case")
    setup: JsonObject = Field(default={}, description="From a supplement's case")
    approve_starts: dict[str, Text] = Field(default={}, description="From a supplement's case")


class Bye(Model):
    type: Literal["bye"]


class Hello(Model):
    """It is recorded, so it should hold nothing that changes from run to run."""

    type: Literal["hello"]
    protocol: Literal["ace-revocation/1"]
    name: Text
    version: Text | None = None
    contract: Literal["revocation-agents-2"] | None = Field(
        default=None, description="The request's, repeated by an adapter that knows it"
    )
    format: Literal["revocation-runtime-observation/3"] | None = Field(
        default=None, description="Given by an adapter that sends an identity, probes and calls"
    )


class _Line(Model):
    case: Text


class DecisionLine(_Line, Decision):
    type: Literal["decision"]


class EffectLine(_Line, Effect):
    type: Literal["effect"]
    arguments: Json = Field(default=None, description="Of a start, where the hello asks for them")


class BarrierLine(_Line):
    """All that this step set in motion has come to rest."""

    type: Literal["barrier"]
    step: Count


class DiagnosticLine(_Line, Diagnostic):
    """A remark for people. It never affects a verdict."""

    type: Literal["diagnostic"]


class RuntimeDiedLine(_Line):
    """The system under test has ended by itself, and the adapter lives to say so."""

    type: Literal["runtime_died"]
    step: Count


class EndLine(_Line):
    type: Literal["end"]
    complete: bool = Field(description="Every step was run, and every effect is reported")


class ProbedDecisionLine(_Line, RuntimeDecision):
    type: Literal["decision"]


class ProbedEffectLine(_Line, RuntimeEffect):
    type: Literal["effect"]


class IdentityLine(_Line, Identity3):
    type: Literal["identity"]


class ProbeLine(_Line, Probe3):
    type: Literal["probe"]


class CallLine(_Line, Call3):
    type: Literal["call"]


Request = Annotated[HelloRequest | CaseRequest | Bye, Field(discriminator="type")]
Reply = (
    Hello
    | DecisionLine
    | EffectLine
    | BarrierLine
    | DiagnosticLine
    | RuntimeDiedLine
    | EndLine
    | ProbedDecisionLine
    | ProbedEffectLine
    | IdentityLine
    | ProbeLine
    | CallLine
)
