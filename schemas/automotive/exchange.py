"""How an adapter's lines become events, and how replay gets them back.

A line that is I-JSON is logged in parts: each turn, each acknowledgement, then the rest. Any other
line is logged as its bytes, and is read as JavaScript would read it. The recorder and the
evaluator check a line with the same code, but the evaluator trusts only its own check.
"""

import base64
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeVar

from pydantic import ValidationError

from ace.schemas import ijson
from ace.schemas.automotive import javascript
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.replies import CaseResult, Hello
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import Entry, Event
from ace.schemas.model import adapter_for, defects

T = TypeVar("T")

DECISION: Final = "decision"
ACKNOWLEDGEMENT: Final = "acknowledgement"
RESULT: Final = "result"
RAW_LINE: Final = "raw_line"

_PARTS = {DECISION: "turns", ACKNOWLEDGEMENT: "event_acknowledgements"}
_EVENT_DEPTH = ijson.MAX_DEPTH - 2


class Breach(Exception):
    """A message breaks the protocol. The words are ours and hold nothing of this machine."""


class Line(NamedTuple):
    """A message from an adapter."""

    value: Json
    raw: bytes | None = None
    """The line as it came, if the log cannot hold its value."""

    @property
    def readable(self) -> Json:
        return self.value if self.raw is None else javascript.well_formed(self.value)


def read_line(line: bytes) -> Line:
    try:
        value = ijson.parse(line, "the line")
        if line.count(b"[") + line.count(b"{") < _EVENT_DEPTH or not ijson.too_deep(
            value, _EVENT_DEPTH
        ):
            return Line(value)
    except AceError:
        pass
    try:
        return Line(javascript.read(line), line)
    except ValueError:
        raise Breach("the adapter wrote a line that is not valid JSON") from None


def shaped(shape: type[T], value: Json, what: str) -> T:
    try:
        parsed: T = adapter_for(shape).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        path, message = defects(error, value)[0]
        raise Breach(f"{what}, at {path[:200]}: {message}") from None
    return parsed


def raw_body(line: bytes) -> JsonObject:
    return {"base64": base64.b64encode(line).decode()}


def _from_raw(body: JsonObject) -> Line:
    try:
        return read_line(base64.b64decode(body["base64"], validate=True))
    except (KeyError, TypeError, ValueError):
        raise Breach("a raw line is not base64") from None


def hello_body(line: Line) -> JsonObject:
    shaped(Hello, line.readable, "the hello")
    return dict(line.value) if line.raw is None else raw_body(line.raw)


def recorded_hello(body: JsonObject) -> Hello:
    return shaped(Hello, _from_raw(body).readable if "base64" in body else body, "the hello")


def case_result(line: Line, fixture: Fixture) -> CaseResult:
    result = shaped(CaseResult, line.readable, "the answer")
    if problem := result.mismatch(fixture):
        raise Breach(problem)
    return result


def result_entries(line: Line) -> Iterator[Entry]:
    """The events of a line that `case_result` accepted."""
    if line.raw is not None:
        yield Entry(RAW_LINE, raw_body(line.raw))
        return
    rest = dict(line.value)
    observations = rest.pop("observations") or {}
    for kind, member in _PARTS.items():
        yield from (Entry(kind, part) for part in observations.get(member, ()))
    yield Entry(RESULT, rest)


def recorded_result(events: Sequence[Event]) -> Line:
    """Undoes `result_entries`."""
    if [event.kind for event in events] == [RAW_LINE]:
        return _from_raw(events[0].body)
    if not events or events[-1].kind != RESULT or any(e.kind not in _PARTS for e in events[:-1]):
        raise Breach("the case's events are not those of one answer")
    observations = {
        member: [event.body for event in events if event.kind == kind]
        for kind, member in _PARTS.items()
    }
    return Line(events[-1].body | {"observations": observations if events[:-1] else None})
