"""The report of `revocation-agents-1`, as a format to publish and check."""

from typing import Literal

from pydantic import Field

from ace.schemas.events import Sut
from ace.schemas.model import Count, Digest, Model, Text
from ace.schemas.revocation.agents import ToolKind
from ace.schemas.revocation.capabilities import Scope
from ace.schemas.revocation.expected import AuthorityAtCut, Cut
from ace.schemas.revocation.report import CaseEvidence, ContractCounts, ContractReport


class AgentAtCut(AuthorityAtCut):
    grant: Literal["pending", "approved", "issued", "consumed", "standing"]  # type: ignore[assignment]


class AgentCut(Cut):
    authorities: list[AgentAtCut]  # type: ignore[assignment]


class Lack(Model):
    step: Count
    reason: Text


class AgentEvidence(CaseEvidence):
    state_at_cut: list[AgentCut]  # type: ignore[assignment]
    out_of_scope: list[Lack] = Field(default_factory=list)
    decisions_not_assessed: list[Count] = Field(default_factory=list, description="Steps")
    effects_not_assessed: list[Count] = Field(default_factory=list, description="Steps")


class AgentCounts(ContractCounts):
    """`total` counts the cases in scope."""

    corpus_total: Count
    out_of_scope: Count
    decisions_not_assessed: Count
    effects_not_assessed: Count


class NamedProfile(Model):
    id: Text
    sha256: Digest | None
    tool: ToolKind
    composed: list[Scope]
    setup: Text | None = None
    arguments: bool = Field(default=False, description="Whether each call's arguments were judged")


class AgentsReport(ContractReport):
    mode: Literal["capability_profile"]
    sut: Sut | None
    lock_sha256: Digest | None
    profile: NamedProfile
    counts: AgentCounts
    contract_acceptance_passed: bool = Field(description="All passed, and nothing was left out")
    evidence: list[AgentEvidence]  # type: ignore[assignment]
