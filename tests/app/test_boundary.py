import pytest

from ace.app.runs.boundary import Source, check_boundary

PACKAGES = {name: Source("", is_package=True) for name in ("ace.oracles", "ace.schemas")}


def check(indirect, forbidden=()):
    modules = PACKAGES | {
        "ace.oracles.toy": Source("import math\nfrom . import rules"),
        "ace.oracles.rules": Source(indirect),
        "ace.schemas.seen": Source(""),
    }
    return check_boundary(["ace.oracles.toy"], forbidden, modules.get)


def test_the_closure_follows_imports_and_packages():
    boundary = check("from ace.schemas.seen import Observation")
    assert boundary.violations == []
    assert boundary.closure == sorted(
        [*PACKAGES, "ace.oracles.rules", "ace.oracles.toy", "ace.schemas.seen"]
    )


@pytest.mark.parametrize(
    ("source", "violation"),
    [
        ("import os.path", "imports os.path"),
        ("def late():\n    from ace.adapters import process", "imports ace.adapters"),
        ("from ..replay.diff import Diff", "imports ace.replay.diff"),
        ("import requests", "imports requests"),
        ("__import__('time')", "uses __import__"),
        ("read = open", "uses open"),
        ("from ace.schemas import seen", "imports ace.schemas.seen"),
    ],
)
def test_an_indirect_way_out_is_a_violation(source, violation):
    assert check(source, ["ace.schemas.seen"]).violations == [f"ace.oracles.rules {violation}"]


def test_a_module_that_is_missing_is_not_passed():
    assert check_boundary(["ace.oracles.nowhere"]).violations


def test_the_installed_vocabulary_is_pure():
    boundary = check_boundary(["ace.schemas.events"])
    assert boundary.violations == []
    assert "ace.schemas.ijson" in boundary.closure
