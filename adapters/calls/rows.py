"""One row of a log as a fact, whatever its columns and words are called."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from ace.adapters.calls import arguments
from ace.adapters.calls.times import parse_time, zone_named
from ace.schemas.calls.facts import EVENTS, Fact, Origin
from ace.schemas.errors import AceError

NAMES = ("call_id", "session", "tenant", "parent", "tool", "who", "trace_id")
MEMBERS = ("event", "time", *NAMES, "arguments", "scope", "expires")
MOST_CHARACTERS = 512

_NAMES = frozenset(NAMES)
_NOTHING = frozenset({"", "null", "none", "n/a", "na", "nan", "-", "\\n", "#n/a"})
_SCOPES = {"always": True, "once": False, "call": False}


class Number(float):
    """A JSON number with its spelling, since a float cannot hold a time's last digits."""

    def __init__(self, text: str) -> None:
        self.text = text


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`Call ID`, `callId` and `call_id` are one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def text_of(member: str, value: object) -> str | None:
    """None for a cell that is empty, or says so."""
    if type(value) is not str:
        if value is None:
            return None
        if isinstance(value, dict | list | tuple):
            raise AceError(f"{member} is neither text nor a number", f"give one {member}")
        value = value.text if isinstance(value, Number) else str(value)
    text = value.strip()
    if len(text) > MOST_CHARACTERS:
        problem = f"{member} is longer than {MOST_CHARACTERS} characters"
        raise AceError(problem, "give a name or an id, and no content")
    return None if len(text) < 5 and text.lower() in _NOTHING else text


class Dialect:
    """How the user's logs name things. `fields` and `values` go from ace's word to theirs."""

    def __init__(
        self,
        fields: Iterable[tuple[str, str]] = (),
        values: Iterable[tuple[str, str]] = (),
        timezone: str | None = None,
    ) -> None:
        self.fields: dict[str, str] = {}
        for member, column in fields:
            if self.fields.setdefault(_known(member, MEMBERS, "--field"), column) != column:
                raise AceError(f"--field gives {member} two columns", "keep one")
        self.values: dict[str, str] = {}
        """By the log's word."""
        for event, word in values:
            meaning = _known(event, (*EVENTS, "ignored"), "--value")
            if self.values.setdefault(folded(word), meaning) != meaning:
                raise AceError(f"--value gives {word} two meanings", "keep one")
        self.timezone = timezone
        self._zone: tzinfo | None = zone_named(timezone) if timezone else None
        self._words = {"canceled": "cancelled", **{it: it for it in EVENTS}, **self.values}
        # A file that lacks the named column may have the usual one, as beside another's export.
        self._usual = {folded(it): it for it in MEMBERS if self.fields.get(it) != ""}
        self._named = {folded(column): it for it, column in self.fields.items() if column}
        self.unused = set(self._named.values())
        """The members whose named column no file has had."""
        self._places_of = lru_cache(maxsize=256)(self._places)
        self.tick_ms: dict[str, int] = {}
        """By origin, the finest that its times have been."""

    def member(self, column: str) -> str | None:
        return self._named.get(folded(column)) or self._usual.get(folded(column))

    def _places(self, columns: tuple[str, ...]) -> dict[str, int]:
        places: dict[str, int] = {}
        for index, name in enumerate(map(folded, columns)):
            if member := self._named.get(name):
                places[member] = index
                self.unused.discard(member)
            elif member := self._usual.get(name):
                places.setdefault(member, index)
        return places

    def by_member(self, columns: tuple[str, ...], cells: Sequence[object]) -> dict[str, object]:
        return {it: cells[at] for it, at in self._places_of(columns).items() if at < len(cells)}

    def column(self, member: str) -> str:
        return self.fields.get(member, member)

    def fact(
        self, row: Mapping[str, object], origin: Origin, now: Callable[[], int] | None = None
    ) -> Fact | None:
        """`row` is by member, and without `now` needs a time. None if it is one to ignore."""
        word = row.get("event", "committed" if origin == "effects" else None)
        event: Any = type(word) is str and self._words.get(word)
        event = event or self._event(text_of("event", word), origin)
        if event == "ignored":
            return None
        if time := text_of("time", row.get("time")):
            at, tick = parse_time(time, self._zone)
            if self.tick_ms.get(origin, tick) >= tick:
                self.tick_ms[origin] = tick
        elif now:
            at = now()
        else:
            raise self.lacking("time", origin)
        fact = Fact(event, str(at), origin, time)
        self._describe(fact, row)
        return fact

    def _event(self, word: str | None, origin: Origin) -> str:
        if word is None:
            raise self.lacking("event", origin)
        if event := self._words.get(folded(word)):
            return event
        remedy = f"say what it means, as in --value rejected={word:.40} or ignored={word:.40}"
        if origin == "recording":
            remedy = f"use one of {', '.join(EVENTS)}"
        raise AceError(f"{word[:40]!r} is no event that ace knows", remedy)

    def _describe(self, fact: Fact, row: Mapping[str, object]) -> None:
        """Fill in all but the event and the time."""
        for member, value in row.items():
            if value is None:
                continue
            if member in _NAMES:
                setattr(fact, member, text_of(member, value))
            elif member == "arguments":
                if not (isinstance(value, str) and value.strip().lower() in _NOTHING):
                    fact.arguments = arguments.digest(value)
            elif fact.event != "approved":
                continue
            elif member == "scope" and (scope := text_of(member, value)):
                if scope.lower() not in _SCOPES:
                    remedy = "write always or once, or leave the column out with --field scope="
                    raise AceError(f"the scope {scope[:40]!r} is unknown", remedy)
                fact.standing = _SCOPES[scope.lower()]
            elif member == "expires" and (expires := text_of(member, value)):
                fact.expires = str(parse_time(expires, self._zone).ns)
        if fact.call_id is None:
            broad = fact.event in ("revoked", "cancelled") and (fact.session or fact.tenant)
            if not (broad or (fact.standing and fact.tool)):
                raise self.lacking("call_id", fact.origin)

    def lacking(self, member: str, origin: Origin) -> AceError:
        other = f", or name its column with --field {member}=COLUMN" * (origin != "recording")
        return AceError(f"there is no {self.column(member)}", f"add it{other}")


def _known(word: str, known: tuple[str, ...], option: str) -> str:
    for candidate in known:
        if folded(candidate) == folded(word):
            return candidate
    remedy = f"before the =, write one of {', '.join(known)}"
    raise AceError(f"{option} does not know {word}", remedy)
