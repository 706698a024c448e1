"""Nothing but our own error escapes the parsers of events and of adapters' lines.

`make fuzz` runs these, and every other property test, at length.
"""

import io
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from ace.ledger.runs import StoredRun, blocks_of
from ace.schemas import ijson
from ace.schemas.canonical import canonical
from ace.schemas.errors import AceError
from ace.schemas.events import FRAMING
from support.runs import OPENED, cases, rehashed, written

BLOCKS, DIGEST = written(cases(2, events=2))
LOG = b"".join(block.data for block in BLOCKS)
LINE = rb'{"type":"effect","n":[1,-2.5e3,null,true],"s":"\u00e9\ud83d\ude00\"","o":{"a":{}}}'
TOKENS = [
    *rb'{ } [ ] " , : \ \ud800 1e999 -0 NaN null 9007199254740993 "a":1,'.split(),
    b"\n",
    b"\xff",
]

splices = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(TOKENS) | st.binary(max_size=3)),
    min_size=1,
    max_size=3,
)
anything = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a", "b", [], {}])
bodies = st.dictionaries(
    st.sampled_from(["scenario", "not_run", "run", "role", "format"]), anything
)


def spliced(data, edits):
    for place, cut, insert in edits:
        at = int(place * len(data))
        data = data[:at] + insert + data[at + cut :]
    return data


def read(data, digest):
    run = StoredRun("log", digest, lambda: blocks_of(io.BytesIO(data), "log"), cited=None)
    return list(run.cases())


@given(splices)
def test_a_damaged_log_is_refused(edits):
    with suppress(AceError):
        read(data := spliced(LOG, edits), DIGEST)
        assert data == LOG


@given(st.lists(st.tuples(anything, st.sampled_from([*sorted(FRAMING), "citation", 1]), bodies)))
def test_a_well_hashed_log_of_any_shape_is_refused_or_read(events):
    with suppress(AceError):
        for case in read(rehashed([(None, "run_opened", OPENED.model_dump()), *events]), None):
            assert type(case.id) is str
            assert type(case.scenario) is dict
            assert all(type(digest) is str for digest in case.citations.values())


@given(splices)
def test_an_adapters_line_is_refused_or_survives_the_log(edits):
    try:
        value = ijson.parse(line := spliced(LINE, edits), "line")
    except AceError:
        return
    assert json.loads(canonical(value)) == json.loads(line) == value
