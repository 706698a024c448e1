"""Which schedules a search may propose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from ace.oracles.revocation.agents import Walk, limits
from ace.oracles.revocation.turns import out_of_scope, walk_of
from ace.schemas.canonical import JsonObject
from ace.schemas.model import adapter_for
from ace.schemas.revocation.agents import AGENT_OPS
from ace.schemas.revocation.capabilities import CapabilityProfile, OpName
from ace.schemas.revocation.schedule import read_step, schedule, step_text
from ace.schemas.revocation.turns import TURN_OPS, AnyStep, TurnCase


@cache
def parsed(text: str) -> Any:
    """A generated step, for the oracle."""
    return adapter_for(AnyStep).validate_python(read_step(text))


@dataclass(frozen=True)
class Course:
    """A schedule in the making. It knows which steps would put it out of scope."""

    walk: Walk | None

    def allows(self, text: str) -> bool:
        return not (self.walk and any(self.walk.lacks(parsed(text))))

    def take(self, text: str) -> None:
        if self.walk:
            self.walk.take(parsed(text))


@dataclass(frozen=True)
class Limits:
    """Without a profile: every schedule of `revocation-0.4.0`."""

    profile: CapabilityProfile | None = None

    @property
    def ops(self) -> list[str]:
        profile, named = self.profile, [op for op in get_args(OpName) if op != "seal"]
        later = AGENT_OPS | TURN_OPS
        return [op for op in named if (profile.assessment(op) if profile else op not in later)]

    @property
    def initial(self) -> Sequence[str]:
        return self.profile.initial if self.profile else ("pending", "issued")

    def sees(self, op: str) -> bool:
        return not self.profile or self.profile.assessment(op) != "driven"

    def can_set_up(self, authorities: Sequence[JsonObject]) -> bool:
        return not (self.profile and limits(_without_steps(authorities), self.profile))

    def course(self, authorities: Sequence[JsonObject], steps: Iterable[str] = ()) -> Course:
        profile = self.profile
        course = Course(walk_of(_without_steps(authorities), profile) if profile else None)
        for text in steps:
            course.take(text)
        return course

    def assess(self, case: JsonObject) -> bool:
        """Whether a whole case would get a verdict."""
        return not (self.profile and out_of_scope(TurnCase.model_validate(case), self.profile))

    def confine(self, case: JsonObject) -> JsonObject:
        """A generated case, without the parents and steps that would put it out of scope."""
        authorities = case["authorities"]
        if not self.can_set_up(authorities):
            authorities = [each | {"parent": None} for each in authorities]
        course, kept = self.course(authorities), []
        for step in case["steps"][:-1]:
            if course.allows(text := step_text(step)):
                course.take(text)
                kept.append(step)
        return schedule(case["id"], case["family"], authorities, kept)


def _without_steps(authorities: Sequence[JsonObject]) -> TurnCase:
    return TurnCase.model_validate(schedule("setup", "setup", authorities, ()))
