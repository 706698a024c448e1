"""A corpus may mix both kinds of case. Each says by its version which it is."""

from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.conduct_cases import ConductFixture
from ace.schemas.canonical import Json
from ace.schemas.model import validated

AnyFixture = Fixture | ConductFixture

INVALID = "correct the case (FIXTURE_INVALID)"


def parse_case(value: Json, where: str) -> AnyFixture:
    version = value.get("case_schema_version") if isinstance(value, dict) else None
    if str(version).startswith("auto-conduct"):
        return validated(ConductFixture, value, where, INVALID)
    return validated(Fixture, value, where, INVALID)
