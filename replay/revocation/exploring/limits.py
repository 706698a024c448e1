"""Which schedules a search may propose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from ace.oracles.revocation_agents import limits, out_of_scope
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.agents import AGENT_OPS, AgentCase
from ace.schemas.revocation.capabilities import CapabilityProfile, OpName
from ace.schemas.revocation.schedule import schedule


@dataclass(frozen=True)
class Limits:
    """Without a profile: every schedule of `revocation-0.4.0`."""

    profile: CapabilityProfile | None = None

    @property
    def ops(self) -> list[str]:
        profile, named = self.profile, [op for op in get_args(OpName) if op != "seal"]
        return [op for op in named if (profile.assessment(op) if profile else op not in AGENT_OPS)]

    @property
    def initial(self) -> Sequence[str]:
        return self.profile.initial if self.profile else ("pending", "issued")

    def allow(self, authorities: Sequence[JsonObject], steps: Sequence[JsonObject]) -> bool:
        """Whether a schedule may begin like this."""
        if self.profile is None:
            return True
        case = AgentCase.model_validate(schedule("trial", "trial", authorities, steps))
        return not limits(case, self.profile)

    def assess(self, case: JsonObject) -> bool:
        """Whether a whole case would get a verdict."""
        return not (self.profile and out_of_scope(AgentCase.model_validate(case), self.profile))

    def confine(self, case: JsonObject) -> JsonObject:
        """`case` without the steps that would put it out of scope."""
        if self.profile is None:
            return case
        kept: list[JsonObject] = []
        for step in case["steps"][:-1]:
            if self.allow(case["authorities"], [*kept, step]):
                kept.append(step)
        return schedule(case["id"], case["family"], case["authorities"], kept)
