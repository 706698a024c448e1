import json
import re

import pytest

from ace.app.tracks.acs.corpora import generate
from ace.corpus.acs.draws import Draws
from ace.corpus.acs.generator import PROFILES
from ace.schemas.acs.families import COMPATIBLE_FAMILIES, FAMILIES
from ace.schemas.acs.vocabulary import PERMISSIVE, RESTRICTIVE
from ace.schemas.canonical import canonical
from support.acs import cases_of, one_of_each


@pytest.mark.parametrize(
    ("profile", "size", "digest"),
    [
        ("smoke", 843_725, "3e7fe2c95bb3859e24d9583aabc9b28004d998fdb570df197eea57dfaf9633fc"),
        ("full", 16_775_464, "23fc91db905dd544f46bf7dad162a324d4d43ac740228e341fb7291495b5548b"),
        ("extended", 1_784_164, "a260babfca3a8bcf9cb9c76dad16d42be8974cdfc1b3b964747b5bec56f900a5"),
    ],
)
def test_a_profile_has_its_published_digest(profile, size, digest):
    facts = generate(profile).facts
    assert (facts.bytes, facts.sha256, facts.golden_sha256) == (size, digest, digest)


def test_each_variant_is_upstreams_line_for_line(conformance):
    sample = (conformance / "upstream/corpus/smoke.sample.jsonl").read_bytes().splitlines()
    assert [canonical(case) for case in one_of_each("smoke")] == sample


def test_the_full_profile_has_upstreams_denominators_and_nothing_tampered_or_missing():
    def counts(boundary):
        wanted = [c["expected"] for c in cases_of("full") if c["evaluation_boundary"] == boundary]
        return (
            len(wanted),
            sum(one["adversarial"] for one in wanted),
            sum(any(a["outcome"] in RESTRICTIVE for a in one["assertions"]) for one in wanted),
            sum(one["outcome"] in PERMISSIVE for one in wanted),
        )

    assert counts("runtime") == (8500, 5845, 6170, 2413)
    assert counts("component") == (1500, 1229, 1229, 271)
    assert not re.search(b'"tampered"|"present":false', canonical(cases_of("full")))


def test_the_stream_is_sha256_words():
    draws = Draws("ace-v0.1-smoke:0.1.0/capability_agent_binding/agent_mismatch_other_agent/0")
    assert [draws.word() for _ in range(3)] == [1316704944, 571773086, 1785678284]


def test_every_family_has_its_variants():
    assert PROFILES["smoke"].families.keys() == COMPATIBLE_FAMILIES.keys()
    assert PROFILES["extended"].families.keys() == FAMILIES.keys()
    assert (len(one_of_each("smoke")), len(one_of_each("extended"))) == (119, 156)


def test_neither_number_nor_label_gives_an_extended_case_away():
    cases = cases_of("extended")
    assert len({case["family"] for case in cases[:40]}) > 15
    scenarios = json.dumps([case["scenario"] for case in cases])
    labels = re.findall(r'"(?:session|request)": "([^"]*)"', scenarios)
    assert labels and all(re.fullmatch("[0-9a-f]{8}", label) for label in labels)
