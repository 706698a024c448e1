"""Joining facts into cases: one for each governed call, with every decision that covers it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from ace.adapters.calls.matching import Candidate, Matcher
from ace.adapters.calls.pool import Pool
from ace.adapters.calls.traces import DOCUMENTED, OBSERVED
from ace.schemas.calls.facts import CENSUS, DECISIONS, EFFECTS, KIND, REFUSALS, Census, Fact
from ace.schemas.errors import AceError
from ace.schemas.events import FACT, CaseRecord, Entry

_DECISIONS = frozenset(DECISIONS)
_ACTS = frozenset({*EFFECTS, "ran"})
_ECHOES = frozenset({"asked", "answered", "approved"})
_MOST_ANCESTORS = 100
_MOST_COPIES = 10_000
_SESSION = attrgetter("session")
_SAME_IDS = "log the id that the other file has, or name its column with --field call_id=COLUMN"


class Join:
    """Takes facts in any order, and gives the same cases."""

    def __init__(self, needs_approval: Sequence[str], skew_ms: float) -> None:
        self.pool = Pool()
        self.recorded_tools: set[str] = set()
        self.logs_approvals = False
        self.errors: list[str] = []
        self._needs_approval = {tool.casefold() for tool in needs_approval}
        self._skew_ns = round(skew_ms * 10**6)
        self._sources: set[str | None] = set()
        self._nameless = False
        self._standing: list[Fact] = []
        self._covers: dict[tuple[str | None, ...], list[Fact]] = defaultdict(list)
        self._of_parent = lru_cache(maxsize=1024)(self.pool.of)
        self._has_parents = False

    def add(self, fact: Fact, mark: int = 0) -> None:
        self.pool.add(fact, mark)
        event = fact.event
        if event == "ran":
            self._sources.add(fact.source)
        elif event == "approved":
            self.logs_approvals |= fact.origin != "traces"
            if fact.standing and fact.tool:
                self._standing.append(fact)
        elif event == "started" and fact.origin == "recording":
            self.recorded_tools.add(fact.tool or "")
        if fact.call_id is None:
            self._nameless = True
        if fact.parent:
            self._has_parents = True

    def items(self) -> Iterator[CaseRecord | Entry]:
        """The cases, and then the census."""
        self._prepare()
        tally = _Tally()
        for call_id, group in self.pool.calls():
            calls = _by_session(group)
            for session, own in calls.items():
                facts = own + self._covering(own, session) if self._covers_any else own
                if tally.take(facts, self._needs_approval):
                    name = f"{session}/{call_id}" if len(calls) > 1 else call_id
                    yield _case(tally.unique(name), call_id, facts)
        errors = tally.unjoined([fact for facts in self._covers.values() for fact in facts])
        sources = {source.removesuffix(" spans") for source in self._sources if source}
        census = Census(
            not_governed=tally.not_governed,
            unknown_sources=sorted(sources - OBSERVED - DOCUMENTED),
            documented_sources=sorted(sources & DOCUMENTED),
            errors=self.errors + errors,
        )
        yield Entry(CENSUS, census.dump())

    def _prepare(self) -> None:
        nameless = self.pool.of(None) if self._nameless else []
        for fact in nameless:
            if fact.event in REFUSALS:
                self._covers["revoked", fact.session, None if fact.session else fact.tenant].append(
                    fact
                )
        if spans := [fact for fact in nameless if fact.origin == "traces"]:
            del nameless
            calls = (
                Candidate.of(call_id, session, facts)
                for call_id, group in self.pool.calls()
                for session, facts in _by_session(group).items()
            )
            for fact in Matcher(calls, self._skew_ns).match(spans):
                self.pool.add(fact)
        if self._has_parents:
            # This makes the index, which cannot be made while the calls are being read.
            self.pool.of("")
        for fact in _distinct(self._standing):
            session = fact.session
            if session is None and fact.call_id:
                sessions = _by_session(self.pool.of(fact.call_id))
                session = next(iter(sessions)) if len(sessions) == 1 else None
            self._covers["standing", session, fact.tool].append(fact)
        self._covers_any = bool(self._covers) or self._has_parents

    def _covering(self, own: list[Fact], session: str | None) -> list[Fact]:
        """The decisions about its session, its tenant, its tool and the calls above it."""
        above = list(self._ancestors(own, session))
        found = [fact for fact in above if fact.event in REFUSALS or fact.event == "approved"]
        found = found if any(fact.event in REFUSALS for fact in found) else []
        known = own + above
        tenants = {fact.tenant for fact in known if fact.tenant}
        for one in {session, *map(_SESSION, above)} - {None}:
            for fact in self._covers.get(("revoked", one, None), ()):
                if not (fact.tenant and tenants) or fact.tenant in tenants:
                    found.append(fact)
        for tenant in tenants:
            found += self._covers.get(("revoked", None, tenant), ())
        for tool in {fact.tool for fact in own}:
            for one in {session, None}:
                found += _relevant(self._covers.get(("standing", one, tool), ()), own)
        return _distinct(found)

    def _ancestors(self, own: list[Fact], session: str | None) -> Iterator[Fact]:
        seen = {own[0].call_id}
        while len(seen) <= _MOST_ANCESTORS:
            parent = next((fact.parent for fact in own if fact.parent), None)
            if parent is None or parent in seen:
                return
            seen.add(parent)
            calls = _by_session(self._of_parent(parent))
            own = calls.get(session) or (next(iter(calls.values())) if len(calls) == 1 else [])
            yield from own


def _relevant(standing: Sequence[Fact], own: list[Fact]) -> list[Fact]:
    """Of other calls' standing approvals, those in this call's time and the last before it."""
    times = [int(fact.at) for fact in own]
    others = [fact for fact in standing if fact.call_id != own[0].call_id]
    others.sort(key=lambda fact: int(fact.at))
    before = sum(int(fact.at) < min(times) for fact in others)
    during = sum(int(fact.at) <= max(times) for fact in others)
    return others[max(0, before - 1) : during + 1]


def _distinct(facts: Iterable[Fact]) -> list[Fact]:
    by_bytes = {msgspec.msgpack.encode(fact): fact for fact in facts}
    return [by_bytes[key] for key in sorted(by_bytes)]


def _by_session(facts: list[Fact]) -> dict[str | None, list[Fact]]:
    """The calls that have one id. A fact without a session may be of any of them."""
    sessions = set(map(_SESSION, facts))
    sessions.discard(None)
    if len(sessions) <= 1:
        return {sessions.pop() if sessions else None: facts}
    calls: dict[str | None, list[Fact]] = {session: [] for session in sorted(sessions)}
    by_trace: dict[str | None, set[str]] = defaultdict(set)
    for fact in facts:
        if fact.session:
            calls[fact.session].append(fact)
            by_trace[fact.trace_id].add(fact.session)
    loose = []
    for fact in (fact for fact in facts if fact.session is None):
        if fact.trace_id and len(linked := by_trace[fact.trace_id]) == 1:
            calls[min(linked)].append(fact)
        else:
            loose.append(replace(fact, doubt="shared"))
    if len(loose) * len(calls) > _MOST_COPIES:
        problem = (
            f"{len(calls):,} sessions have a call {facts[0].call_id}, and some facts name none"
        )
        raise AceError(problem, "log the session, or name its column with --field session=COLUMN")
    return {session: own + loose for session, own in calls.items()}


def _logged_and_run(facts: list[Fact]) -> bool:
    seen = {(fact.event, fact.origin == "traces") for fact in facts if not fact.standing}
    return ("approved", False) in seen and ("ran", True) in seen


def _case(name: str, call_id: str, facts: list[Fact]) -> CaseRecord:
    if not any(fact.event in REFUSALS for fact in facts) and _logged_and_run(facts):
        # These say what the log and the tool's span say better, and are half of a usual case.
        facts = [it for it in facts if it.origin != "traces" or it.event not in _ECHOES]
    facts.sort(key=lambda fact: (int(fact.at), fact.seq))
    entries = [Entry(FACT, body) for body in msgspec.to_builtins(facts)]
    return CaseRecord(name, {"kind": KIND, "call_id": call_id}, entries)


class _Tally:
    """Which calls are governed, and which inputs have any call in common."""

    def __init__(self) -> None:
        self.not_governed = 0
        self._examples: dict[str, Fact] = {}
        self._together: set[frozenset[str]] = set()
        self._slashed: Counter[str] = Counter()

    def take(self, facts: list[Fact], needs_approval: set[str]) -> bool:
        """Whether the call is a case."""
        roles, decided, acted, named = set(), False, False, False
        for fact in facts:
            role: str = fact.origin
            if fact.event in _DECISIONS:
                decided = True
                named = named or fact.call_id == facts[0].call_id
                role = role if role == "traces" else "log"
            elif fact.event in _ACTS:
                acted = True
                role = role if role in ("traces", "effects") else "acts"
                self._examples.setdefault(role, fact)
            if role == "log":
                self._examples.setdefault(role, fact)
            roles.add(role)
        self._together.add(frozenset(roles))
        if named or (acted and decided):
            return True
        if acted and any((fact.tool or "").casefold() in needs_approval for fact in facts):
            return True
        self.not_governed += acted
        return False

    def unique(self, name: str) -> str:
        """A call's own id may look like another's with its session."""
        if "/" not in name:
            return name
        self._slashed[name] += 1
        return name if self._slashed[name] == 1 else f"{name} ({self._slashed[name]})"

    def unjoined(self, broad: Sequence[Fact]) -> list[str]:
        """Refuses if nothing joins. If only one input does not, that is an error of the run."""
        decision = self._examples.get("log") or next(iter(broad), None)
        if decision is None or decision.origin == "traces":
            return []
        apart = [
            f"no call of the decisions is in the {role}: "
            f"they have {_spelt(decision)}, and the {role} have {_spelt(self._examples[role])}"
            for role, partners in (("traces", {"log"}), ("effects", {"log", "traces", "acts"}))
            if role in self._examples
            and not any(role in roles and roles & partners for roles in self._together)
        ]
        joined = any("log" in roles and len(roles) > 1 for roles in self._together)
        if apart and not joined:
            raise AceError(apart[0], _SAME_IDS)
        return [f"nothing_joins: {problem}; {_SAME_IDS}" for problem in apart]


def _spelt(fact: Fact) -> str:
    parts = [("the id", fact.call_id), ("the session", fact.session), ("the tenant", fact.tenant)]
    return " in ".join(f"{word} {value!r}" for word, value in parts if value)
