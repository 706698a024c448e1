import json
from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.replay.acs.bounds import bound, upper_limit
from ace.schemas.canonical import canonical

FIGURES = ("observed_rate", "one_sided_95_upper_bound", "rule_of_three")


def test_the_published_bounds_are_met(conformance):
    published = json.loads((conformance / "acs-published-bounds.json").read_text())
    rows = published["rows"] + published["computed_rows"]
    assert any(row["k"] for row in rows)
    for row in rows:
        found = bound(row["k"], row["n"])
        assert [found[name] for name in FIGURES] == [row[name] for name in FIGURES], row


@given(st.integers(1, 120).flatmap(lambda n: st.tuples(st.integers(0, n - 1), st.just(n))))
def test_the_limit_leaves_five_percent_in_the_tail(counts):
    k, n = counts
    p = Fraction(upper_limit(k, n))
    tail = sum(comb(n, i) * p**i * (1 - p) ** (n - i) for i in range(k + 1))
    assert float(tail) == pytest.approx(0.05, rel=1e-9)


def test_rates_round_and_print_as_in_javascript():
    assert canonical(bound(1, 512)["observed_rate"]) == b"0.00195313"
    assert canonical(bound(0, 34640)["one_sided_95_upper_bound"]) == b"0.0000864781"
    assert canonical(bound(7, 7)["one_sided_95_upper_bound"]) == b"1"


def test_no_case_gives_no_number():
    assert [bound(0, 0)[name] for name in FIGURES] == [None] * 3
    with pytest.raises(ValueError, match="2 failures among 1"):
        bound(2, 1)
