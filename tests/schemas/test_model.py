from typing import Annotated, Literal

import pytest
from pydantic import Field

from ace.schemas.errors import AceError
from ace.schemas.model import Count, Model, validated


class Request(Model):
    op: Literal["request"]
    request: str
    wait: Count
    value: bool | str = ""


class Seal(Model):
    op: Literal["seal"]


Steps = list[Annotated[Request | Seal, Field(discriminator="op")]]
GOOD = {"op": "request", "request": "q1", "wait": 0}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (GOOD | {"wait": "5"}, "at /1/wait: not an integer"),
        (GOOD | {"wait": True}, "at /1/wait: not an integer"),
        (GOOD | {"request": 1}, "at /1/request: not a string"),
        (GOOD | {"value": 1}, "at /1/value: not true or false"),
        (GOOD | {"a/b": 1}, "at /1/a~1b: an unknown member"),
        ({"op": "request", "request": "q1"}, "at /1/wait: a required member is missing"),
        ({"op": "other"}, "at /1: not one of the allowed kinds (expected 'request', 'seal')"),
    ],
)
def test_a_defect_is_told_by_its_place_in_the_json(step, words):
    with pytest.raises(AceError) as refusal:
        validated(Steps, [GOOD, step], "steps.json")
    assert refusal.value.problem == f"steps.json, {words}"
