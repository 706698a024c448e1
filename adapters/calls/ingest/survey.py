"""What the input as a whole shows: which tools have decisions, and which are watched."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from ace.adapters.calls.ingest.calls import Call
from ace.adapters.calls.ingest.matching import NAMELESS
from ace.adapters.calls.ingest.remnants import hashed
from ace.adapters.calls.ingest.spellings import prefix
from ace.adapters.calls.ingest.traces import KNOWN
from ace.schemas.calls.facts import Fact, bare_tool, same_tool
from ace.schemas.canonical import JsonObject

NEVER = "9" * 20
IMPORT = "import"
"""The source of a `watched` that says how far an import into a recording went."""

_SOON = 3600 * 10**9
"""A recorder whose first fact comes this soon after a call is taken to have been running."""
_MOST_PREFIXES = 3
_hashed = lru_cache(maxsize=16)(hashed)
_TOOL_SPANS = frozenset({"ran", "paused", "interrupted"})


def _time(fact: Fact) -> int:
    return int(fact.at)


class Survey(msgspec.Struct):
    """Among tools, None stands for the calls that name none.

    A recording keeps one, so that a few of its calls can be judged as if all had been read.
    """

    decided: set[str | None] = set()
    """The bare names of the tools that have decisions."""
    recorded: set[str | None] = set()
    """Those whose executions a recorder writes down."""
    traced: set[tuple[str | None, str | None]] = set()
    """Each service with a tool of which it has a span."""
    tracing: set[tuple[str | None, str | None]] = set()
    """Each service with a source that leaves spans for tools."""
    lacking: set[str] = set()
    """The members that some call does not name: session, tenant, tool."""
    together: set[tuple[str, ...]] = set()
    """The kinds of input that have some call in common."""
    holding: set[tuple[int, str | None]] = set()
    """Each file of effects with a tool that it names."""
    prefixes: set[str | None] = set()
    """Those of the ids of approved calls, as long as they are few. They are hashed, since a survey
    outlives the calls."""
    reaches: dict[str, Fact] = {}
    """The latest `watched` of each origin, source and file."""
    sessions_agree: bool = False
    """Whether some call has one session in its decisions and in its acts."""
    nameless: bool = False
    """Whether some span names no call."""
    began: str = NEVER
    """The time of the recorders' first fact."""
    cutoff: str = "0"
    """The time before which the recording's facts were forgotten."""

    def dump(self) -> JsonObject:
        members: JsonObject = msgspec.to_builtins(self)
        for name, value in members.items():
            if isinstance(value, list):
                plain = (list(it) if isinstance(it, tuple) else it for it in value)
                members[name] = sorted(plain, key=repr)
        return members

    def merge(self, other: "Survey") -> None:
        for name in self.__struct_fields__:
            ours: Any = getattr(self, name)
            if isinstance(ours, set | bool):
                setattr(self, name, ours | getattr(other, name))
        for watch in other.reaches.values():
            self.reach(watch)
        self.began = min(self.began, other.began, key=int)
        self.cutoff = max(self.cutoff, other.cutoff, key=int)

    def reach(self, watch: Fact) -> None:
        key = f"{watch.origin} {watch.source} {watch.file}"
        if watch.tool and watch.origin == "effects":
            self.holding.add((watch.file, watch.tool))
        known = self.reaches.get(key)
        if known is None or (_time(watch), watch.stated) > (_time(known), known.stated):
            self.reaches[key] = watch

    def take(self, call: Call) -> None:
        tools: set[str | None] = {*call.tools} or {None}
        if call.decisions:
            self.decided.update(map(bare_tool, tools))
        for fact in call.facts:
            if fact.event == "approved" and len(self.prefixes) <= _MOST_PREFIXES:
                self.prefixes.add(_hashed(prefix(call.id)))
            elif fact.event in _TOOL_SPANS:
                self.tracing.add((fact.service, fact.source))
                self.traced.update((fact.service, tool) for tool in tools if tool)
            elif fact.event == "started" and fact.origin == "recording":
                self.recorded |= tools
            if fact.origin == "recording":
                self.began = min(self.began, fact.at, key=int)
        if call.session and not self.sessions_agree:
            sides = call.acts, call.decisions
            self.sessions_agree = all(any(it.session for it in facts) for facts in sides)

    def governs(self, call: Call) -> bool:
        """Whether the call's tool has decisions, or may have for all that the files say."""
        if not call.tools or (None in self.decided and NAMELESS in call.id):
            return bool(self.decided)
        return not self.decided.isdisjoint(map(bare_tool, call.tools))

    def is_foreign(self, call: Call) -> bool:
        """Whether it is a lone revocation whose id is of another kind, such as an approval's."""
        few = call.lone and 0 < len(self.prefixes) <= _MOST_PREFIXES
        return few and _hashed(prefix(call.id)) not in self.prefixes

    def traces(self, call: Call) -> Iterator[Fact]:
        """What the call's signs in a trace can be trusted for."""
        tools, last = call.tools, str(call.last)
        signs = [it for it in call.facts if it.origin == "traces" and it.event not in _TOOL_SPANS]
        for source in sorted({it.source or "" for it in signs if self._traces(it, tools)}):
            yield Fact("watched", last, "traces", source=source)
        if any(it.event == "approved" for it in signs) and (logs := self.of("decisions")):
            yield Fact("watched", max(logs, key=_time).at, "decisions")

    def imported(self) -> dict[str, int]:
        """How far the imports of each log have come."""
        return {it.origin: int(it.at) for it in self.reaches.values() if it.source == IMPORT}

    def effects(self, tools: Collection[str] = ()) -> Fact | None:
        """The latest of the files that name the tool counts. Any file that names no tool could
        hold its effects too, and where none names it, any file at all."""
        watches = self.of("effects")
        files = {file for file, tool in self.holding if _among(tool, tools)}
        if own := [it for it in watches if it.file in files]:
            unnamed = [it for it in watches if not it.tool and it.at != "0"]
            watches = [max(own, key=_time), *unnamed]
        return min(watches, key=_time, default=None)

    def of(self, origin: str, source: str | None = None) -> list[Fact]:
        return [it for it in self.reaches.values() if (it.origin, it.source) == (origin, source)]

    def is_recorded(self, call: Call) -> bool:
        """A call that names no tool may be of any that has decisions."""
        if not self.recorded or all(_time(it) < call.last for it in self.of("recording")):
            return False
        if call.last < int(self.began) - _SOON:
            return False
        if any(it.origin == "recording" and it.event == "started" for it in call.acts):
            return True
        if call.tools:
            return any(_among(tool, call.tools) for tool in self.recorded)
        return self.decided - {None} <= set(map(bare_tool, self.recorded))

    def _traces(self, sign: Fact, tools: set[str]) -> bool:
        return (
            sign.source in KNOWN
            or (sign.service, sign.source) in self.tracing
            or any(service == sign.service and _among(tool, tools) for service, tool in self.traced)
        )


def _among(tool: str | None, tools: Collection[str]) -> bool:
    return tool is not None and any(same_tool(tool, it) for it in tools)


def listed(call: Call, names: Collection[str]) -> str | None:
    """The one of the user's `names` that is the call's tool."""
    return next((name for name in names for tool in call.tools if same_tool(name, tool)), None)
