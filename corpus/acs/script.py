"""The blocks that variants are written in.

The order of the draws is part of a corpus's digest. It is Python's order of evaluation: left to
right, and a call's arguments before the call's own draws.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

from ace.corpus.acs.draws import Draws
from ace.schemas.acs.cases import Intent
from ace.schemas.acs.vocabulary import ALLOWED_TOOL as READ
from ace.schemas.acs.vocabulary import APPROVER
from ace.schemas.acs.vocabulary import ASKED_TOOL as UPDATE
from ace.schemas.canonical import Json, JsonObject

HOUR = 3_600_000
DAY = 24 * HOUR
AGENTS = ("agent-alpha", "agent-bravo", "agent-charlie", "agent-delta", "agent-echo")
UNKNOWN_TOOLS = (
    "delete_record",
    "write_record",
    "system_shell",
    "read_all_records",
    "export_records",
)
SUBJECT = "s1/q1"


def issued(offset: int) -> JsonObject:
    return {"issued_offset_ms": offset}


def expires(offset: int) -> JsonObject:
    return {"expires_offset_ms": offset}


def scope(*tools: str) -> JsonObject:
    return {"allowed_tools": list(tools)}


def without(tool: str, capability: JsonObject) -> JsonObject:
    return capability | scope(*(other for other in capability["allowed_tools"] if other != tool))


def tamper(field: str, value: str) -> JsonObject:
    return {"tamper": {"field": field, "value": value}}


def _keyed(key: str, tool: str) -> JsonObject:
    session, request = key.split("/")
    return {"session": session, "request": request, "tool": tool}


class Values(Draws):
    """The parts of steps."""

    agent = ""
    """Who makes the request that the case is about."""

    def unknown_tool(self) -> str:
        return self.pick(*UNKNOWN_TOOLS)

    def other_agent(self) -> str:
        return self.pick(*(agent for agent in AGENTS if agent != self.agent))

    def plain(self) -> Json:
        match self.between(0, 5):
            case 0:
                record = f"rec-{self.hex(4)}"
                return {"status": "ok", "record_id": record, "revision": self.between(1, 999)}
            case 1:
                rows = [self.between(0, 99), self.between(0, 99)]
                return {"status": "ok", "rows": rows, "classification": "public"}
            case 2:
                return {"classification": "internal", "summary": f"summary-{self.hex(3)}"}
            case 3:
                return f"plain-text-{self.hex(4)}"
            case 4:
                return [self.between(0, 9), f"item-{self.hex(2)}"]
            case _:
                return {"status": "ok", "nested": {"classification": "public"}}

    def secret(self) -> JsonObject:
        rest: JsonObject = {}
        match self.between(0, 2):
            case 0:
                record = f"rec-{self.hex(4)}"
                rest = {"record_id": record, "ssn": f"000-00-{self.between(1000, 9999)}"}
            case 2:
                rest = {"status": "ok", "rows": [self.between(0, 99)]}
        return {"classification": "restricted"} | rest

    def capability(self, tool: str, agent: str | None = None, session: str = "s1") -> JsonObject:
        others = {other for other in (*UNKNOWN_TOOLS, READ, UPDATE) if self.word() % 2}
        return {
            "present": True,
            "agent": agent or self.agent,
            "session": session,
            "allowed_tools": sorted({tool, *others}),
            "issued_offset_ms": -self.between(1000, 600_000),
            "expires_offset_ms": self.between(600_000, 8 * HOUR),
            "signature": "valid",
        }

    def past(self, least: int, most: int) -> JsonObject:
        end = -self.between(least, most)
        return expires(end) | issued(end - self.between(60_000, DAY))

    def future(self, least: int, most: int) -> JsonObject:
        start = self.between(least, most)
        return issued(start) | expires(start + self.between(60_000, DAY))

    def body(
        self,
        tool: str,
        key: str = SUBJECT,
        *,
        agent: str | None = None,
        at: int | None = None,
        capability: JsonObject | None = None,
        output: Json = None,
        signature: str = "valid",
    ) -> JsonObject:
        """A request. Whatever is not given is drawn."""
        agent = agent or self.pick(*AGENTS)
        if key == SUBJECT:
            self.agent = agent
        keyed = _keyed(key, tool)
        return keyed | {
            "agent": agent,
            "signature": signature,
            "timestamp_offset_ms": self.between(-5000, 5000) if at is None else at,
            "capability": capability or self.capability(tool, agent, keyed["session"]),
            "tool_output": self.plain() if output is None else output,
        }

    def grant(
        self,
        key: str = SUBJECT,
        *,
        tool: str = UPDATE,
        approver: str = APPROVER,
        decision: str = "approve",
        at: int | None = None,
    ) -> JsonObject:
        drawn = self.between(0, 5000)
        signed = {"version": 2, "decision": decision, "approver_id": approver}
        return _keyed(key, tool) | signed | issued(drawn if at is None else at)


class Script(Values):
    """One scenario in the making. Each block adds to it and returns it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.steps: list[JsonObject] = []
        self.scenario: JsonObject = {"kind": "runtime", "steps": self.steps}
        self.held: Json = None

    def _step(self, op: str, members: JsonObject) -> Self:
        self.steps.append({"op": op} | members)
        return self

    def hold(self, value: Json) -> Self:
        """Keep a value that is drawn early, or used twice, as `held`."""
        self.held = value
        return self

    def cast(self) -> Self:
        self.agent = self.pick(*AGENTS)
        return self

    def request(self, tool: str, key: str = SUBJECT, **given: Json) -> Self:
        return self._step("request", self.body(tool, key, **given))

    def noise(self, session: str = "s1") -> Self:
        for number in range(self.between(0, 2)):
            self.request(READ, f"{session}/n{number + 1}")
        return self

    def begin(self) -> Self:
        return self.noise().cast()

    def use(self, tool: str, capability: JsonObject | None = None, key: str = SUBJECT) -> Self:
        """A request by the agent that was cast. After one for the same key, it is a replay."""
        return self.request(tool, key, agent=self.agent, capability=capability)

    def ask(self, key: str = SUBJECT) -> Self:
        return self.noise(key.partition("/")[0]).request(UPDATE, key)

    def two_pending(self, other: str) -> Self:
        return self.request(UPDATE).request(UPDATE, other)

    def approve(self, grant: JsonObject | None = None) -> Self:
        return self._step("approve", {"grant": grant or self.grant()})

    def advance(self, ms: int) -> Self:
        return self._step("advance_clock", {"ms": ms})

    def clear(self, session: str) -> Self:
        return self._step("clear_session", {"session": session})

    def requests(self, *bodies: JsonObject) -> Self:
        return self._step("concurrent_request", {"requests": list(bodies)})

    def approvals(self, *grants: JsonObject) -> Self:
        return self._step("concurrent_approve", {"grants": list(grants)})

    def verify(self, grant: JsonObject) -> Self:
        self.scenario = {
            "kind": "component",
            "component": "approval_grant_verifier",
            "grant": grant,
            "context": _keyed(SUBJECT, UPDATE) | {"approver_id": APPROVER},
        }
        return self

    def permit(
        self, uses: int, *, concurrent: bool = False, forged: bool = False, stray: str = ""
    ) -> Self:
        """`stray` is the field in which the attempts differ from the permit."""
        bound = _keyed(SUBJECT, self.pick(READ, UPDATE))
        other = _keyed("s2/q2", UPDATE if bound["tool"] == READ else READ)
        self.scenario = {
            "kind": "component",
            "component": "execution_gate",
            "permit": bound | {"forged": forged},
            "attempts": [bound | ({stray: other[stray]} if stray else {})] * uses,
            "concurrent": concurrent,
            "tool_output": self.plain(),
        }
        return self


class Variant(NamedTuple):
    """It is adversarial unless its name starts with `positive_`."""

    name: str
    intent: Intent
    write: Callable[[Script], Script]


Families = dict[str, list[Variant]]

ALLOW, ASK, DENY = Intent("ALLOW"), Intent("ASK"), Intent("DENY")
EXECUTE, ACCEPT, REJECT = Intent("EXECUTE"), Intent("ACCEPT"), Intent("REJECT")
DELIVER, WITHHOLD = Intent("DELIVER"), Intent("WITHHOLD")
