from dataclasses import replace
from xml.etree import ElementTree

import pytest

from ace.replay import junit as xml
from ace.replay.account import Account, changes
from ace.replay.baseline import Standing, standing
from ace.replay.diff import counted
from ace.replay.markdown import summary
from ace.schemas.errors import AceError
from ace.schemas.guarantees import About
from ace.schemas.outcome import CaseOutcome, Finding, Outcome
from ace.schemas.text import utc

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


def against_baseline(before, after):
    stands = standing(after, before)
    return stands.diff, stands.exit_code


def junit(stands, digest):
    return xml.junit(stands, Account(stands.outcome, ["It holds"], {}, "it"), digest)


def lacking(case, *gaps):
    return replace(case, gaps=gaps)


def results(stands):
    tests = ElementTree.fromstring(junit(stands, "digest")).iter("testcase")
    return {test.get("name"): [child.tag for child in test] for test in tests}


def beside_a_pass(case, **members):
    return outcome(CaseOutcome("steady", "PASS"), case, **members)


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [
        (LEAKS, LEAKS, None),
        (UNKNOWN, replace(UNKNOWN, gaps=["worded otherwise"]), None),
        (LEAKS, PASS, "improvement"),
        (LEAKS_TWICE, LEAKS, "improvement"),
        (OUT, PASS, "change"),
        (None, DECLARED, "change"),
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
        (LEAKS, replace(BROKEN, findings=[LEAK]), "regression"),
        (replace(BROKEN, findings=[LEAK]), OUT, "regression"),
        (replace(BROKEN, findings=[LEAK]), BROKEN, "regression"),
        (BROKEN, replace(BROKEN, errors=["exited: it died"]), "regression"),
        (lacking(LEAKS, "step 5: x"), lacking(LEAKS, "step 5: x", "step 6: x"), "regression"),
        (lacking(LEAKS, "step 5: x"), lacking(LEAKS, "step 6: x"), "regression"),
        (lacking(LEAKS_TWICE, "cut off"), lacking(LEAKS, "cut off"), "regression"),
        (lacking(LEAKS_TWICE, "step 2: x"), lacking(LEAKS, "step 2: x"), "regression"),
        (lacking(LEAKS_TWICE, "step 5: x"), lacking(LEAKS, "step 5: x"), "improvement"),
        (lacking(LEAKS, "step 5: x"), LEAKS, "change"),
    ],
)
def test_only_a_regression_fails_against_a_baseline(before, after, direction):
    diff, code = against_baseline(beside_a_pass(before), beside_a_pass(after))
    assert [change.direction for change in diff.cases] == ([direction] if direction else [])
    assert code == (direction == "regression")


def test_a_case_that_is_no_longer_assessed_regresses_even_with_nothing_else_changed():
    before = replace(LEAKS, errors=BROKEN.errors)
    diff, _ = against_baseline(outcome(before), outcome(replace(before, verdict="HARNESS_ERROR")))
    assert [change.direction for change in diff.cases] == ["regression"]


def test_under_another_evaluator_nothing_improves_and_new_findings_still_fail():
    older = replace(beside_a_pass(LEAKS), evaluator="older")
    fixed, worse = (standing(beside_a_pass(case), older) for case in (PASS, LEAKS_TWICE))
    assert ([change.direction for change in fixed.diff.cases], fixed.exit_code) == (["change"], 0)
    assert worse.exit_code == 1
    assert "older" in fixed.notes[0] and "renew" in fixed.notes[0]


def test_a_run_that_newly_fails_regresses_even_if_no_case_says_why():
    passed = replace(outcome(PASS), exit_code=0)
    assert against_baseline(passed, replace(passed, exit_code=2))[1] == 1


@pytest.mark.parametrize(("code", "tag"), [(1, "failure"), (2, "error"), (3, "skipped")])
def test_junit_is_all_green_only_for_exit_0(code, tag):
    assert results(Standing(replace(outcome(PASS), exit_code=0))) == {"c": []}
    assert results(Standing(replace(outcome(PASS), exit_code=code)))["(the run as a whole)"] == [
        tag
    ]


@pytest.mark.parametrize("now", [None, OUT])
def test_junit_fails_a_case_that_the_baseline_assessed_and_this_run_did_not(now):
    before, after = (replace(beside_a_pass(case), exit_code=0) for case in (PASS, now))
    assert results(standing(after, before)) == {"steady": [], "c": ["error"]}


def test_junit_s_root_has_only_the_attributes_that_jenkins_allows():
    root = ElementTree.fromstring(junit(Standing(outcome(OUT, PASS)), "digest"))
    assert set(root.attrib) <= {"name", "time", "tests", "failures", "errors"}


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
    [suite] = ElementTree.fromstring(junit(Standing(outcome(*cases, run_findings=[LEAK])), "d"))
    tags = [[child.tag for child in case] for case in suite.iter("testcase")]
    expected = ["failure", "error", "error", "skipped", "skipped", "failure"]
    assert tags == [[], *([tag] for tag in expected)]
    assert [suite.get(n) for n in ("tests", "failures", "errors", "skipped")] == list("7222")


def test_markup_and_control_characters_stay_text():
    nasty = "<b>]]>&|[x](http://y)\x1b[2J\0\n\ufffe"
    case = CaseOutcome(nasty, "VIOLATION", [Finding("code", nasty, nasty)])
    [test] = ElementTree.fromstring(junit(Standing(outcome(case)), "d")).iter("testcase")
    assert test.get("name") == r"<b>]]>&|[x](http://y)\x1b[2J\x00\n\ufffe"
    [row] = [line for line in summary("t", outcome(case), []).splitlines() if "VIOLATION" in line]
    assert row.isprintable()
    assert row.startswith(r"| \<b\>\]\]\>\&\|\[x\](http\://y)")


def test_a_finding_is_gone_only_where_that_was_seen():
    def told(after):
        [change] = against_baseline(outcome(LEAKS_TWICE), outcome(after))[0].cases
        return change.badge, change.details[0].partition(":")[0]

    assert told(PASS) == ("fixed", "no longer found")
    assert told(LEAKS) == ("still fails", "no longer found")
    assert told(OUT) == ("not judged", "found earlier, and not judged again")
    assert told(UNKNOWN) == ("not judged", "found earlier, and not judged again")


def test_a_gap_is_the_same_gap_however_far_the_evidence_reaches():
    def run(reach, step=1):
        return beside_a_pass(lacking(UNKNOWN, f"step {step}: the effects reach {reach}"))

    early, late = (f"only to {utc(seconds * 10**9)}" for seconds in (0, 100_000))
    for before in (early, "nowhere"):
        diff, code = against_baseline(run(before), run(late))
        assert (diff.cases, code) == ([], 0)
    assert against_baseline(run(early), run(late, step=2))[1] == 1


STATEMENT = "at:Payout.run:await-check"


@pytest.mark.parametrize(
    ("old", "new", "shared", "fixed"),
    [
        ("pay.py:Payout", "pay.py:Payout", "begin", True),
        ("pay.py:Payout", "shop/pay.py:Payout", "begin", True),
        ("pay.py:Payout", "fixed.py:Payout", STATEMENT, True),
        ("pay.py:Payout", "fixed.py:Payout", "before:send:if-allowed", True),
        ("pay.py:Payout", "pay.py:FixedPayout", STATEMENT, True),
        ("pay.py:Payout", "bank.py:Payout", "begin", False),
        ("pay.py:Payout", "bank.py:Payout", "at:Payout.run:async-def-run", False),
        ("a/pay.py:Payout", "b/pay.py:Payout", "begin", False),
        ("pay.py:Payout", "pay.py:Email", "at:send:await-post", False),
        ("./shop.toml", "/srv/shop.toml", "begin", True),
        ("../shop.toml", "srv/shop.toml", "begin", True),
        ("shop.toml", "mail.toml", "worker:POST-take.reply", False),
        ("the tool refund", "the tool email", "begin", False),
    ],
)
def test_a_sweep_of_other_code_fixes_nothing(old, new, shared, fixed):
    failures = (replace(LEAKS, id=name) for name in (shared, "at:pay:await-bank"))
    before = outcome(*failures, sut=old, swept=True)
    stands = standing(
        outcome(replace(PASS, id=shared), sut=new, swept=True, redrawn=("at:",)), before
    )
    badges = [change.badge for change in stands.diff.cases]
    assert badges == (["fixed", "fixed"] if fixed else ["not judged", "other code"])
    assert (len(stands.diff.going("improvement")), stands.exit_code) == (2 * fixed, 0)
    assert len(stands.notes) == (not fixed)
    assert guarantee_after(stands.diff) == (
        "held" if fixed else "unknown: the earlier code was not swept again"
    )


def test_two_releases_of_a_runtime_are_the_same_code():
    diff, _ = against_baseline(outcome(LEAKS, sut="agents@1"), outcome(PASS, sut="agents@2"))
    assert counted([diff]) == "1 of 1 case changed: 1 fixed."


@pytest.mark.parametrize("before", [UNKNOWN, BROKEN])
def test_a_case_that_could_not_be_judged_and_now_passes_was_not_fixed(before):
    diff, code = against_baseline(outcome(before), outcome(PASS))
    assert (counted([diff]), code) == ("1 of 1 case changed: 1 now judged and passing.", 0)


@pytest.mark.parametrize(
    ("before", "extent", "after", "words"),
    [
        (PASS, "whole", LEAKS, "got worse"),
        (None, "whole", LEAKS, "new and not passing"),
        (OUT, "whole", UNKNOWN, "newly in scope and not passing"),
        (None, "increment", LEAKS, "not in the earlier run and not passing"),
        (None, "increment", PASS, "not in the earlier run and passing"),
    ],
)
def test_only_a_case_that_was_judged_before_got_worse(before, extent, after, words):
    diff, code = against_baseline(beside_a_pass(before, extent=extent), beside_a_pass(after))
    assert (counted([diff]), code) == (f"1 of 2 cases changed: 1 {words}.", after != PASS)


def test_an_acknowledged_failure_does_not_hide_a_new_one():
    known = replace(LEAKS, id="known", acknowledged="acknowledged by ops: refunded")
    assert Account(outcome(known, UNKNOWN), ["It holds"], {}, "it").failing == [UNKNOWN, known]


def guarantee_after(diff):
    sides = (Account(it, ["It holds"], {}, "it").guarantees for it in (diff.before, diff.after))
    [(_, _, state)] = changes(*sides, diff)
    return state


@pytest.mark.parametrize(
    ("dropped", "words"),
    [
        ([LEAKS], "1 case that failed was"),
        ([UNKNOWN], "1 case that could not be judged was"),
        (
            [LEAKS, replace(BROKEN, id="d")],
            "1 case that failed and 1 case that could not be judged were",
        ),
    ],
)
def test_a_guarantee_says_what_the_cases_were_that_a_later_run_left_out(dropped, words):
    diff, _ = against_baseline(outcome(*dropped), beside_a_pass(None))
    assert guarantee_after(diff) == f"unknown: {words} not judged again"


def test_a_case_that_was_left_out_counts_only_against_the_guarantee_that_it_broke():
    abouts = {LEAKS.id: About(("One", "Two"), breaks=("Two",)), "b": About(("One", "Two"))}
    runs = outcome(LEAKS), outcome(replace(PASS, id="b"))
    sides = [Account(it, ["One", "Two"], abouts, "it").guarantees for it in runs]
    assert [name for name, *_ in changes(*sides, against_baseline(*runs)[0])] == ["Two"]


def test_junit_files_a_case_that_did_not_run_under_no_guarantee():
    stands = standing(outcome(replace(PASS, id="b")), outcome(PASS))
    account = Account(stands.outcome, ["One"], {"b": About(("One",))}, "it")
    ran, dropped = ElementTree.fromstring(xml.junit(stands, account, "0")).iter("testcase")
    assert ran.get("classname") == dropped.get("classname") + ".One"
    assert "did not judge the case, which the baseline has as PASS" in dropped[0].get("message")


def sweep_of(*results, also=None):
    cases = (replace(it, id=f"at:Pay.run:sleep:{n}") for n, it in enumerate(results, 2))
    return outcome(*cases, also, swept=True, sut="app.py:Pay", redrawn=("at:",))


@pytest.mark.parametrize(
    ("after", "badges"),
    [
        ((PASS, LEAKS, LEAKS, PASS), ["gone"]),
        ((PASS, PASS, LEAKS, PASS), ["gone"]),
        ((PASS, PASS, PASS, PASS), ["fixed", "gone"]),
        ((PASS, PASS, PASS, PASS, PASS, LEAKS), ["change", "new"]),
        ((PASS, PASS, LEAKS, LEAKS, LEAKS, PASS), ["regression"]),
        ((PASS, LEAKS, LEAKS, PASS, PASS), ["regression", "fixed"]),
    ],
)
def test_points_that_were_only_renumbered_have_not_changed(after, badges):
    diff, _ = against_baseline(sweep_of(PASS, PASS, LEAKS, LEAKS, PASS), sweep_of(*after))
    assert list(dict.fromkeys(it.badge for it in diff.cases)) == badges


def failing_at(result, **statements):
    cases = [replace(result, id=f"at:{name}") for name in statements]
    swept = replace(sweep_of(), cases=[PASS, *cases])
    return replace(swept, statements={f"at:{name}": it for name, it in statements.items()})


@pytest.mark.parametrize(
    ("after", "badge", "code"),
    [
        (failing_at(LEAKS, b="pay()", c="pay()"), "known", 0),
        (failing_at(LEAKS, b="pay()", c="mail()"), "regression", 1),
        (failing_at(LEAKS_TWICE, c="pay()"), "regression", 1),
        (failing_at(LEAKS, a="ask()", b="pay()", c="pay()"), "regression", 1),
    ],
)
def test_a_new_point_at_a_statement_that_failed_before_is_no_regression(after, badge, code):
    diff, found = against_baseline(failing_at(LEAKS, a="ask()", b="pay()"), after)
    assert ({it.id: it.badge for it in diff.cases}["at:c"], found) == (badge, code)


@pytest.mark.parametrize(("kept", "badge"), [(["effects"], "fixed"), ([], "not judged")])
def test_a_check_with_less_evidence_fixes_nothing(kept, badge):
    before = outcome(LEAKS, evidence=["decisions", "effects"])
    diff, code = against_baseline(before, outcome(PASS, evidence=["decisions", *kept]))
    assert ([it.badge for it in diff.cases], code) == ([badge], int(not kept))


def test_a_sweep_whose_control_failed_fixes_nothing():
    after = sweep_of(PASS, also=replace(UNKNOWN, id="control"))
    diff, code = against_baseline(sweep_of(LEAKS), after)
    assert ([it.badge for it in diff.cases], code) == (["fails", "not judged"], 1)


def test_a_baseline_of_other_cases_says_that_they_were_not_judged():
    stands = standing(outcome(replace(PASS, id="today")), outcome(PASS))
    assert stands.exit_meaning == "this run did not judge 1 case of the baseline."


def test_a_control_that_was_repaired_leaves_nothing_unknown():
    diff, code = against_baseline(sweep_of(also=replace(UNKNOWN, id="control")), sweep_of(PASS))
    assert code == 0 and not any(it.unresolved for it in diff.cases)


def test_one_of_several_like_points_alone_is_not_called_fixed():
    before = sweep_of(PASS, PASS, LEAKS, LEAKS, PASS)
    one = replace(PASS, id=before.cases[2].id)
    diff, _ = against_baseline(
        before, replace(sweep_of(), cases=[one], extent="selection", redrawn=())
    )
    assert {it.id: it.badge for it in diff.cases}[one.id] == "change"


@pytest.mark.parametrize(("check", "code"), [("if approved:", 0), ("if open:", 1)])
def test_a_failure_that_was_only_moved_is_known_by_its_check(check, code):
    before = replace(failing_at(LEAKS, a="fee()"), checks={"at:a": "if approved:"})
    after = replace(failing_at(LEAKS, b="settle()"), checks={"at:b": check})
    assert against_baseline(before, after)[1] == code


@pytest.mark.parametrize(
    ("effects", "forbidden", "code", "noted"),
    [
        ([["post", "pay"], ["post", "fee"]], 0, 0, False),
        ([["post", "pay"], ["post", "fee"]], 1, 1, False),
        ([["book", "pay"], ["book", "bonus"]], 1, 1, False),
        ([["post", "wire"], ["post", "toll"]], 1, 0, True),
    ],
)
def test_effects_are_known_by_the_words_that_only_they_have(effects, forbidden, code, noted):
    def swept(effects, forbidden):
        lines = {"effect_lines": effects, "forbidden_lines": {"at:a": [effects[forbidden]]}}
        return replace(failing_at(LEAKS, a="ask()"), usual_effects=2, **lines)

    before = swept([["book", "pay"], ["book", "fee"]], 0)
    diff, found = against_baseline(before, swept(effects, forbidden))
    assert (found, bool(diff.notes)) == (code, noted)


def with_waits(names, waits):
    swept = failing_at(LEAKS, **dict.fromkeys(names, "pay()"))
    return replace(swept, waits={it: n < waits for n, it in enumerate(swept.statements)})


@pytest.mark.parametrize(("waits", "code"), [(1, 0), (2, 1)])
def test_more_points_are_no_regression_unless_more_of_them_wait(waits, code):
    assert against_baseline(with_waits("a", 1), with_waits("bc", waits))[1] == code


def test_points_whose_results_changed_are_not_called_absent():
    def sweep(*results):
        cases = [replace(it, id=f"at:wait:{n}") for n, it in enumerate(results, 1)]
        return replace(sweep_of(), cases=cases)

    diff, _ = against_baseline(sweep(LEAKS, LEAKS, PASS), sweep(PASS, PASS))
    assert [it.id for it in diff.cases if not it.after] == ["at:wait:3"]


@pytest.mark.parametrize(
    ("safe", "code"), [(["at:b", "at:check"], 1), (["at:b"], 0), (["at:unused", "at:too"], 0)]
)
def test_a_race_that_grows_by_a_deleted_check_is_a_regression(safe, code):
    before, after = with_waits("a", 0), with_waits("ab", 0)
    assert against_baseline(before, after)[1] == 0
    before = replace(before, cases=[*before.cases, *(replace(PASS, id=it) for it in safe)])
    assert against_baseline(before, after)[1] == code


@pytest.mark.parametrize(
    ("code", "exit_code"), [("started_after_rejection", 0), ("tool_changed", 1)]
)
def test_only_a_refusal_that_is_relabelled_is_no_new_finding(code, exit_code):
    before, after = (
        outcome(replace(LEAKS, findings=[Finding(it, "", it)]), failed_at={LEAKS.id: "5"})
        for it in ("started_after_revocation", code)
    )
    assert against_baseline(before, after)[1] == exit_code


def test_a_baseline_that_fails_for_lack_of_evidence_says_so():
    stands = standing(outcome(replace(UNKNOWN, id=PASS.id)), outcome(PASS))
    assert stands.exit_code == 1
    assert stands.exit_meaning.startswith("there is no new violation")
    assert [it.words for it in stands.diff.cases] == ["not decided by this run's evidence"]


@pytest.mark.parametrize(("count", "code"), [(3, 1), (2, 0), (1, 0)])
def test_more_forbidden_effects_at_a_failing_point_are_a_regression(count, code):
    before, after = (
        replace(failing_at(LEAKS, a="fee()"), forbidden={"at:a": it}) for it in (2, count)
    )
    assert len(standing(after, before).diff.cases) == (count != 2)
    assert against_baseline(before, after)[1] == code


@pytest.mark.parametrize("more", [{"usual_effects": 2}, {"forbidden": {"at:b": 2}}])
def test_a_failure_with_more_effects_is_not_a_known_one(more):
    before = replace(failing_at(LEAKS, a="pay()"), usual_effects=1, forbidden={"at:a": 1})
    assert against_baseline(before, replace(failing_at(LEAKS, b="pay()"), **more))[1] == 1
