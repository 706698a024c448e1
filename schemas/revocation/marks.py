"""What a recording holds beyond its observations, so that an export can carry it.

It is the member `recorded` of an exported observation, which an import takes off again.
"""

from typing import Final

from pydantic import Field

from ace.schemas.canonical import JsonObject
from ace.schemas.events import FAILURE, Case, Entry, Failure
from ace.schemas.model import Model, Text
from ace.schemas.revocation.agents import RUNTIME_DIED
from ace.schemas.revocation.layout import diagnostic_codes, item_entry
from ace.schemas.revocation.observation import Observation

MEMBER: Final = "recorded"
GAVE_UP: Final = ("adapter_abort", "setup_failed", "constructor_getter_ran")
"""The diagnostics by which an adapter says that its recording is not to be relied on."""


class Marks(Model):
    self_test: bool = Field(default=False, description="The runtime was one of ace's references")
    run_failures: list[Failure] = Field(default=[], description="Outside any case")
    failures: list[Failure] = Field(default=[], description="Within this case")
    not_run: Text | None = None
    runtime_died: list[JsonObject] = Field(default=[])
    gave_up: list[Text] = Field(default=[], description="The codes of such diagnostics")

    def entries(self) -> list[Entry]:
        return [
            *(Entry(RUNTIME_DIED, body) for body in self.runtime_died),
            *(item_entry("diagnostics", {"code": code}) for code in self.gave_up),
            *(Entry(FAILURE, failure.dump()) for failure in self.failures),
        ]


class MarkedObservation(Observation):
    recorded: Marks | None = None


def marks_of(case: Case, observation: JsonObject) -> JsonObject:
    """Those of one case, without the empty ones."""
    codes = [] if "diagnostics" in observation else diagnostic_codes(case)
    marks = {
        "failures": [event.body for event in case.of_kind(FAILURE)],
        "not_run": case.not_run,
        "runtime_died": [event.body for event in case.of_kind(RUNTIME_DIED)],
        "gave_up": [code for code in codes if code in GAVE_UP],
    }
    return {name: value for name, value in marks.items() if value}
