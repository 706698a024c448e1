from dataclasses import replace
from xml.etree import ElementTree

import pytest

from ace.app.baselines import against_baseline
from ace.replay.junit import junit
from ace.replay.markdown import summary
from ace.schemas.errors import AceError
from ace.schemas.outcome import CaseOutcome, Finding, Outcome

LEAK, OTHER = Finding("leak", "step 1", "it leaked"), Finding("leak", "step 2", "it leaked")
PASS = CaseOutcome("c", "PASS")
LEAKS = CaseOutcome("c", "VIOLATION", [LEAK])
LEAKS_TWICE = CaseOutcome("c", "VIOLATION", [LEAK, OTHER])
UNKNOWN = CaseOutcome("c", "UNASSESSABLE", gaps=["no decision"])
DECLARED = replace(UNKNOWN, as_declared=True)
BROKEN = CaseOutcome("c", "HARNESS_ERROR", errors=["timeout: too slow"])
OUT = CaseOutcome("c", None)


def outcome(*cases, **members):
    return Outcome(
        "revocation", "v", 1, "Headline.", "meaning.", list(filter(None, cases)), **members
    )


def beside_a_pass(case, **members):
    return outcome(CaseOutcome("steady", "PASS"), case, **members)


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [
        (LEAKS, LEAKS, None),
        (UNKNOWN, replace(UNKNOWN, gaps=["worded otherwise"]), None),
        (LEAKS, PASS, "improvement"),
        (LEAKS_TWICE, LEAKS, "improvement"),
        (OUT, PASS, "improvement"),
        (None, DECLARED, "improvement"),
        (UNKNOWN, BROKEN, "regression"),
        (PASS, LEAKS, "regression"),
        (LEAKS, LEAKS_TWICE, "regression"),
        (LEAKS, replace(LEAKS, findings=[OTHER]), "regression"),
        (LEAKS, replace(LEAKS, findings=[LEAK, LEAK]), "regression"),
        (LEAKS, UNKNOWN, "regression"),
        (LEAKS, BROKEN, "regression"),
        (LEAKS, OUT, "regression"),
        (PASS, None, "regression"),
        (None, LEAKS, "regression"),
        (None, UNKNOWN, "regression"),
        (DECLARED, replace(PASS, as_declared=False), "regression"),
        (OUT, None, "change"),
    ],
)
def test_only_a_regression_fails_against_a_baseline(before, after, direction):
    diff, code = against_baseline(beside_a_pass(before), beside_a_pass(after))
    assert [change.direction for change in diff.cases] == ([direction] if direction else [])
    assert code == (direction == "regression")


def test_a_baseline_cannot_excuse_a_run_that_assessed_nothing():
    assert against_baseline(outcome(BROKEN), outcome(BROKEN))[1] == 2


def test_a_new_failure_of_the_whole_run_is_a_regression():
    failing = outcome(PASS, run_findings=[LEAK])
    assert against_baseline(outcome(PASS), failing)[1] == 1
    assert against_baseline(failing, failing)[1] == 0


def test_a_baseline_of_another_track_is_refused():
    with pytest.raises(AceError, match="same track"):
        against_baseline(replace(outcome(PASS), track="acs"), outcome(PASS))


def test_junit_tells_failures_errors_and_skips_apart():
    cases = [PASS, LEAKS, UNKNOWN, BROKEN, OUT, DECLARED]
    [suite] = ElementTree.fromstring(junit(outcome(*cases, run_findings=[LEAK]), "digest"))
    results = [[child.tag for child in case] for case in suite.iter("testcase")]
    expected = ["failure", "error", "error", "skipped", "skipped", "failure"]
    assert results == [[], *([tag] for tag in expected)]
    assert [suite.get(n) for n in ("tests", "failures", "errors", "skipped")] == list("7222")


def test_markup_and_control_characters_stay_text():
    nasty = "<b>]]>&|[x](http://y)\x1b[2J\0\n\ufffe"
    case = CaseOutcome(nasty, "VIOLATION", [Finding("code", nasty, nasty)])
    [test] = ElementTree.fromstring(junit(outcome(case), "digest")).iter("testcase")
    assert test.get("name") == r"<b>]]>&|[x](http://y)\x1b[2J\x00\n\ufffe"
    [row] = [line for line in summary("t", outcome(case), []).splitlines() if "VIOLATION" in line]
    assert row.isprintable()
    assert row.startswith(r"| \<b\>\]\]\>\&\|\[x\](http\://y)")
