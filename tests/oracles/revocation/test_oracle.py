import pytest

from ace.app.tracks.revocation.inputs import CHECKOUT_CORPUS, read_corpus
from ace.oracles.revocation.oracle import Oracle, covered, expect
from ace.schemas.canonical import json_lines, sha256
from ace.schemas.revocation.case import RevocationCase
from ace.schemas.revocation.schedule import authority, read_steps, schedule

TREE = [
    authority("a"),
    authority("child", parent="a"),
    authority("leaf", parent="child"),
    authority("sibling", parent="a"),
    authority("night", "acme/nightly", initial="pending"),
    authority("stranger", "zenith/chat"),
]


def case_of(steps):
    return RevocationCase.model_validate(schedule("case", "test", TREE, read_steps(steps)))


def test_upstreams_corpus_gives_the_known_expectations(conformance):
    corpus = read_corpus(conformance / "upstream" / CHECKOUT_CORPUS)
    digest = sha256(json_lines(expect(case).dump() for case in corpus.cases))
    assert digest == "a7eadfdde9934ce0fbeb0f340801c5018145011f753f7e41a89ac1245e2cec5f"


@pytest.mark.parametrize(
    ("target", "reached"),
    [
        ("child", {"child", "leaf"}),
        ("a", {"a", "child", "leaf", "sibling"}),
        ("zenith/chat", {"stranger"}),
        ("acme/*", {"a", "child", "leaf", "sibling", "night"}),
        ("nobody/*", set()),
    ],
)
def test_a_cut_reaches_down_and_never_across(target, reached):
    case = case_of(f"revoke {target}")
    assert covered(case.authorities, case.steps[0].target) == reached


@pytest.mark.parametrize(
    ("steps", "reasons"),
    [
        ("approve a", ["not_pending"]),
        ("issue night", ["not_approved"]),
        ("approve night; start night x", ["permit_not_issued"]),
        ("start a x; revoke a; start a x", ["revoked", "permit_consumed", "execution_id_in_use"]),
        ("start a x; commit child x", ["unbound_execution"]),
        (
            "start a x; commit a x; finish a x; commit a x",
            ["finish_requested", "already_committed"],
        ),
        ("start a x; deliver a x", ["not_committed"]),
        ("start a x; commit a x; deliver a x; deliver a x", ["already_delivered"]),
        ("start a x; revoke a; finish a x; cancel_ack a x", ["finish_requested"]),
        ("revoke a; finish a x", ["unbound_execution"]),
        ("start a x; cancel_ack a x; cancel_ack a x", None),
        ("start a x; finish a x; finish a x", None),
    ],
)
def test_a_denial_lists_every_reason_in_order(steps, reasons):
    assert expect(case_of(steps)).rationale.get(steps.count(";")) == reasons


def test_a_terminal_is_due_from_the_first_cut_or_finish_until_the_seal():
    expected = expect(case_of("start a x; start child y; finish a x; revoke a; revoke a"))
    ends = [it[2:] for it in expected.effects if it.kind == "execution_terminal"]
    assert ends == [("x", None, 2, 6), ("y", None, 3, 6)]


def test_a_fork_leaves_its_origin_as_it_was():
    case = case_of("start a x; commit a x; revoke a")
    origin = Oracle(case.authorities, 4)
    origin.take(case.steps[0])
    twin = origin.fork()
    for step in case.steps[1:3]:
        twin.take(step)
    assert origin.reasons(case.steps[1]) == []
    assert twin.reasons(case.steps[1]) == ["revoked", "already_committed"]
