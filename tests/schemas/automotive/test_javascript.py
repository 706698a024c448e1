import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.schemas.automotive import javascript
from ace.schemas.errors import AceError


@pytest.mark.parametrize(
    ("line", "written"),
    [
        (b"[0.73,1e-7,1e21,5e-324]", b"[0.73,1e-7,1e+21,5e-324]"),
        (b"[123456789012345678901,9007199254740993]", b"[123456789012345680000,9007199254740992]"),
        (b"[-0,2.0,1e3]", b"[0,2,1000]"),
        (b'{"a":1,"a":2}', b'{"a":2}'),
        (b'"\xff"', '"\ufffd"'.encode()),
        (rb'["\uD800","\u0001\n\u00e4"]', '["\\ud800","\\u0001\\n\u00e4"]'.encode()),
        (
            rb'{"\uffff":1,"\ud83d\ude00":2,"\udc00":3}',
            '{"\U0001f600":2,"\\udc00":3,"\uffff":1}'.encode(),
        ),
    ],
)
def test_a_line_is_read_and_written_as_javascript_would(line, written):
    assert javascript.write(javascript.read(line)) == written


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"NaN",
        b"[Infinity]",
        b"{} {}",
        b"\xef\xbb\xbf{}",
        b"[" * 300 + b"]" * 300,
        b"[" * 10**5,
    ],
)
def test_what_javascript_would_not_parse_is_refused(line):
    with pytest.raises(ValueError):
        javascript.read(line)


def test_an_overflowing_number_is_read_but_cannot_be_written():
    value = javascript.read(b"[1e999]")
    with pytest.raises(AceError):
        javascript.write(value)


@given(
    st.floats(allow_nan=False, allow_infinity=False), st.text(st.characters(max_codepoint=0xDBFF))
)
def test_writing_loses_nothing(number, text):
    assert javascript.read(javascript.write({text: number})) == {text: number}
