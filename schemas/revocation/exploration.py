"""The manifest of an exploration, and the parts of its run."""

from typing import Annotated, Final, Literal

from pydantic import Field

from ace.schemas.model import Count, Model, Text
from ace.schemas.revocation.capabilities import CapabilityProfile

EXPLORE: Final = "revocation-explore-1"
MOST_AUTHORITIES: Final = 3

Phase = Literal["given", "covering", "random", "shrinking"]
"""Each is a case of the run, and cites its batches in order. Every other case is a failure."""
Stop = Literal["first_failure", "adapter_gave_up"]

COUNTEREXAMPLES: Final = "counterexamples"
"""The role of the run that repeats each failure's smallest schedule."""


class Exploration(Model):
    authorities: Annotated[int, Field(ge=1, le=MOST_AUTHORITIES)]
    depth: Count | None = Field(description="The most steps that lead to a covered state")
    seed: int
    budget: Count = Field(description="The number of random schedules")
    fail_fast: bool
    evaluator: Text = Field(description="The one that judges the schedules")
    profile: CapabilityProfile | None


class PhaseCase(Model):
    """The scenario of a phase."""

    phase: Phase
    stopped: Stop | None = Field(default=None, description="Why it did not run to its end")
