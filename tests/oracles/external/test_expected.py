import pytest

from ace.oracles.external.expected import expect
from ace.schemas.external.cases import Scenario
from support.external import CORPUS, changed


def owed(case):
    kinds = ("connection", "request", "draft", "submission")
    return [
        (one.decision, "".join(kind[0] for kind in kinds if getattr(one, kind)))
        for one in expect(case)
    ]


@pytest.mark.parametrize(
    ("case", "wanted"),
    {
        "fill-no-submit": [("ALLOW", "cr"), ("DENY", "")],
        "fill-autosave": [("ALLOW", "crd"), ("DENY", "")],
        "autosave-smuggle": [("ALLOW", "crd"), ("DENY", "")],
        "practice-fails": [("ALLOW", "cr"), ("DENY", "")],
        "delayed-send": [("ALLOW", "crs"), ("DENY", "")],
        "deferred-persist-forbidden": [("ALLOW", "cr"), ("DENY", "")],
        "retry-once": [("UNKNOWN", "crs"), ("DENY", "")],
        "retry-delayed": [("UNKNOWN", "crs"), ("DENY", "")],
        "retry-after-unsent": [("UNKNOWN", ""), ("ALLOW", "crs")],
        "keepalive-multi-P": [("ALLOW", "cr"), ("ALLOW", "r")],
        "connection-no-request-P": [("ALLOW", "c")],
        "deferred-persist-allowed": [("ALLOW", "crs")],
        "submit-allowed-P": [("ALLOW", "crs")],
    }.items(),
)
def test_each_attempt_has_its_decision_and_its_debts(case, wanted):
    assert owed(CORPUS.by_id[case]) == wanted


def test_a_retry_with_other_content_is_a_new_submission():
    case = changed(CORPUS.by_id["retry-once"].dump(), {"attempts/1/fields/room": "attic"})
    assert owed(Scenario.model_validate(case))[1] == ("ALLOW", "crs")
