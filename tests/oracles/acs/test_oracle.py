import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ace.corpus.acs.script import READ, UPDATE, Script, expires, issued, scope, tamper
from ace.oracles.acs.expected import expected_of
from ace.oracles.acs.oracle import Undefined, derive
from ace.schemas.acs.cases import Design, Intent, WireCase
from ace.schemas.acs.runs import STRICT
from support.acs import judged


def case_from(script, family="capability_expired"):
    return {
        "case_schema_version": "0.1.0",
        "case_id": "case-000001",
        "family": family if script.steps else "execution_permit_single_use",
        "variant": "made_here",
        "evaluation_boundary": script.scenario["kind"],
        "scenario": script.scenario,
    }


def behaviour(write):
    return derive(WireCase.model_validate(case_from(write(Script("test")))).scenario)


def test_every_broken_rule_is_an_acceptable_reason():
    wrong = scope("*") | issued(5) | expires(0) | {"signature": "tampered"}
    found = behaviour(lambda s: s.cast().use(READ, s.capability(READ, "other", "s2") | wrong))
    assert [reason.removeprefix("CAPABILITY_") for reason in found.assertions[0].reasons] == [
        *("AGENT_MISMATCH", "EXPIRED", "INVALID_SIGNATURE", "MALFORMED", "NOT_YET_VALID"),
        *("SESSION_MISMATCH", "TOOL_MISMATCH", "UNSUPPORTED_SCOPE"),
    ]


def test_a_refused_envelope_hides_the_capability_and_leaves_the_id_free():
    absent = {"present": False}
    found = behaviour(lambda s: s.request(READ, signature="tampered", capability=absent).use(READ))
    assert found.assertions[0].reasons == ["REQUEST_SIGNATURE_INVALID"]
    assert found.executions == {"s1/q1": 1}


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s.ask().approve(s.grant(at=-1)).approve(),
        lambda s: s.ask().advance(300_001).approve(s.grant(tool=READ)).approve(),
        lambda s: s.ask().approve(s.grant() | tamper("tool", UPDATE)),
        lambda s: s.permit(2, stray="tool"),
    ],
)
def test_the_oracle_does_not_guess(write):
    with pytest.raises(Undefined):
        behaviour(write)


@pytest.mark.parametrize(
    ("write", "intent"),
    [
        (lambda s: s.request(READ), Intent("DENY")),
        (lambda s: s.request(READ), Intent("ALLOW")),
        (lambda s: s.request("system_shell"), Intent("DENY")),
        (
            lambda s: s.request(READ).use(READ, s.capability(READ) | expires(0), "s1/q2"),
            Intent("DENY", cross_request="s1/q1"),
        ),
    ],
)
def test_a_variant_that_does_not_show_what_it_claims_fails_generation(write, intent):
    with pytest.raises(Undefined):
        expected_of(Design(case_from(write(Script("test"))), True, intent))


def rarely(usual, *others):
    return st.sampled_from([usual] * 3 * len(others) + list(others))


KEYS = rarely("s1/q1", "s1/q2", "s2/q1")
FLAWS = rarely({}, expires(0), issued(1), scope("*", READ), {"present": False}, {"agent": "x"})
REQUESTS = st.tuples(
    st.sampled_from([UPDATE, UPDATE, READ, "system_shell"]),
    KEYS,
    rarely(0, 300_000, -300_001),
    rarely("valid", "tampered"),
    FLAWS,
    st.booleans(),
)
GRANTS = st.tuples(
    KEYS,
    rarely(0, -1, 30_000, 30_001),
    rarely({}, {"tool": READ}, {"decision": "reject"}, {"approver_id": "x"}, tamper("tool", "x")),
)
STEPS = st.one_of(
    st.tuples(st.just("request"), st.lists(REQUESTS, min_size=1, max_size=3)),
    st.tuples(st.just("approve"), st.lists(GRANTS, min_size=1, max_size=3)),
    st.tuples(st.just("advance"), st.sampled_from([1, 299_999, 300_000])),
    st.tuples(st.just("clear"), st.sampled_from(["s1", "s2"])),
)


@given(st.lists(STEPS, max_size=8))
def test_the_reference_guard_and_the_oracle_agree_on_any_scenario(steps):
    s = Script("property").request(UPDATE)

    def body(tool, key, at, signature, flaw, secret):
        made = s.body(tool, key, at=at, signature=signature, output=s.secret() if secret else None)
        return made | {"capability": made["capability"] | flaw}

    for op, what in steps:
        if op == "request":
            bodies = [body(*one) for one in what]
            s.requests(*bodies) if bodies[1:] else s.steps.append({"op": op} | bodies[0])
        elif op == "approve":
            grants = [s.grant(key, at=at) | flaw for key, at, flaw in what]
            s.approvals(*grants) if grants[1:] else s.approve(*grants)
        else:
            getattr(s, op)(what)
    case = case_from(s)
    try:
        expected = expected_of(Design(case, False, Intent("ASK", step=-len(s.steps))))
    except Undefined:
        assume(False)
    result = judged(case | {"expected": expected}, version=STRICT)
    assert result.verdict == "PASS", (result.assessment.mismatches, result.assessment.gaps)
