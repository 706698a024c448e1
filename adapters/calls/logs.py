"""A log of decisions or effects, as people export it: JSON, JSON Lines or CSV."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

import msgspec

from ace.adapters.calls.lines import Lines, json_values, lines_of, name_of
from ace.adapters.calls.rows import Dialect, Number, folded
from ace.schemas.calls.facts import Fact, Origin
from ace.schemas.canonical import Json
from ace.schemas.errors import AceError

_DECODER = msgspec.json.Decoder(float_hook=Number)
_PLAIN = Dialect()
_JSON = re.compile(rb"\s*(?:\{|\[\s*(?:[{\]]|$))")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_MOST_CELL_CHARACTERS = 16 << 20

_Row = tuple[str, dict[str, object], object]
"""Its place, its members, and all that it held."""


def read_log(path: Path, origin: Origin, dialect: Dialect) -> Iterator[tuple[Fact, int]]:
    """Each fact. With a commit comes a mark that tells its row from a repeat of it."""
    name = name_of(path)
    with lines_of(path) as lines:
        first = next(((number, line) for number, line in lines if line.strip()), None)
        if first is None:
            return
        read = _json_rows if _JSON.match(first[1]) else _csv_rows
        for place, row, whole in read(chain([first], lines), name, dialect, origin):
            try:
                fact = dialect.fact(row, origin)
            except AceError as error:
                raise AceError(f"{name}, {place}: {error.problem}", error.remedy) from None
            if fact:
                yield fact, hash(repr(whole)) if fact.event == "committed" else 0


def parse_line(line: bytes) -> dict[str, object]:
    """One line of JSON, by member."""
    try:
        return _members(_DECODER.decode(line.decode("utf-8-sig")), _PLAIN)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        raise AceError("not valid JSON", "write one object a line, in UTF-8") from None


def _members(value: Json, dialect: Dialect) -> dict[str, object]:
    """A JSON object by member. `--field who=actor.name` reaches into an inner one."""
    if not isinstance(value, dict):
        raise AceError("a fact must be a JSON object", "write one object for each")
    row = dialect.by_member(tuple(value), list(value.values()))
    for member, column in dialect.fields.items():
        if "." in column and column not in value:
            inner: Json = value
            for key in column.split("."):
                inner = inner.get(key) if isinstance(inner, Mapping) else None
            if inner is not None:
                row[member] = inner
                dialect.unused.discard(member)
    return row


def _json_rows(lines: Lines, name: str, dialect: Dialect, origin: Origin) -> Iterator[_Row]:
    for line, value in json_values(lines, name, _DECODER.decode):
        for index, item in enumerate(items := _items(value, dialect), 1):
            place = f"line {line}" if len(items) == 1 else f"item {index} from line {line}"
            try:
                row = _members(item, dialect)
            except AceError as error:
                raise AceError(f"{name}, {place}: {error.problem}", error.remedy) from None
            yield place, row, item


def _items(value: Json, dialect: Dialect) -> list[Json]:
    """A fact, an array of them, or an object that wraps one such array."""
    if isinstance(value, dict) and not any(map(dialect.member, value)):
        if "resourceSpans" in value or "resourceLogs" in value:
            return [value]
        arrays = [inner for inner in value.values() if isinstance(inner, list)]
        if len(arrays) == 1:
            return arrays[0]
    return value if isinstance(value, list) else [value]


def _csv_rows(lines: Lines, name: str, dialect: Dialect, origin: Origin) -> Iterator[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
    start, first = next(lines)
    texts = chain(_split(first), (part for _, line in lines for part in _split(line)))
    top = list(islice(texts, _MOST_TITLE_LINES))
    at, separator, header = _header(top, name, dialect, origin)
    names = [folded(cell) for cell in header if dialect.member(cell)]
    if twice := next((it for it in names if names.count(it) > 1), None):
        raise AceError(f"{name}: two columns are named {twice}", "rename one")
    columns, body = tuple(header), chain(top[at + 1 :], texts)
    rows = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in rows:
            place = f"line {start + at + rows.line_num}"
            if cells == header or not any(map(str.strip, cells)):
                continue
            if len(cells) > len(header) and any(map(str.strip, cells[len(header) :])):
                problem = f"{name}, {place}: has more cells than the header"
                raise AceError(problem, f"put quotes around a cell that holds {separator!r}")
            yield place, dialect.by_member(columns, cells), cells
    except csv.Error:
        problem = f"{name}, line {start + at + rows.line_num}: not valid CSV"
        raise AceError(problem, "look for a quote that is not closed") from None


def _split(line: bytes) -> list[str]:
    """Lines may also end in a carriage return alone."""
    return [part.decode() for part in line.splitlines(keepends=True)]


def _header(
    top: list[str], name: str, dialect: Dialect, origin: Origin
) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most known columns, and then the most columns."""
    tried = [
        (at, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for at, line in enumerate(top)
        for separator in _SEPARATORS
    ]
    best = max(tried, key=lambda it: (len(set(map(dialect.member, it[2])) - {None}), len(it[2])))
    found = set(map(dialect.member, best[2]))
    for member in ("time",) if origin == "effects" else ("event", "time"):
        if member not in found and any(_JSON.match(line.encode()) for line in top):
            raise AceError(f"{name}: other text stands above its JSON", "remove that")
        if member not in found:
            columns = ", ".join(best[2])[:200]
            problem = f"{name}: no column is named {dialect.column(member)} (found: {columns})"
            raise AceError(problem, f"name the right one with --field {member}=COLUMN")
    return best
