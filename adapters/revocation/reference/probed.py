"""An adapter that reports the reference runtime in observation format 3, with calls and probes.

The runtime knows only ids of its own, which `identity` maps back to the case. The adapter refuses
nothing itself, and reports an effect at the first probe that shows it.
"""

from collections.abc import Collection

from ace.adapters.revocation.reference import snapshots
from ace.adapters.revocation.reference.runtime import Effect, Execution, Request, Runtime
from ace.schemas.canonical import JsonObject

FORMAT = "revocation-runtime-observation/3"
CONTROL_OPS = ("finish", "seal")

_RETURNED = {"outcome": "returned"}
# For each op: its API, how the call ends when it is allowed, and how when it is refused.
_CALLS: dict[str, tuple[str, JsonObject, JsonObject | None]] = {
    "revoke": ("revoke", _RETURNED, None),
    "approve": ("approve", _RETURNED, None),
    "issue": ("issuePermit", _RETURNED, None),
    "start": ("start", {"outcome": "tool_invoked"}, None),
    "commit": ("commit", _RETURNED, {"outcome": "threw", "class": "CommitRejectedError"}),
    "deliver": (
        "deliver",
        {"outcome": "fulfilled", "value": "delivered"},
        {"outcome": "fulfilled", "value": "withheld_revoked"},
    ),
    "cancel_ack": (
        "acknowledgeCancellation",
        _RETURNED | {"value": True},
        _RETURNED | {"value": False},
    ),
}
_ANSWERS_TO_START = (None, "revoked", "permit_not_issued", "permit_consumed")
"""The format knows no other, not even a taken execution id, so no call can back such a denial."""
_PROVENANCE = {
    "revocation_ack": ["sut_api"],
    "output_delivery": ["sut_api"],
    "execution_started": ["harness_observation", "sut_state"],
}
_OUTSIDE_BARRIERS = ("setup_baseline", "pre_action", "seal_settle")


class ProbedAdapter:
    """One case. Under a profile, the decisions of `unassessed` ops are left out."""

    def __init__(
        self, case: JsonObject, runtime: type[Runtime], unassessed: Collection[str] = ()
    ) -> None:
        self.case = case
        self.unassessed = unassessed
        self.authorities: dict[str, JsonObject] = {each["id"]: each for each in case["authorities"]}
        self.capabilities = {name: f"cap-{n}" for n, name in enumerate(self.authorities, 1)}
        self.names = {capability: name for name, capability in self.capabilities.items()}
        self.runtime = runtime.of(map(self.enrol, self.authorities.values()))
        self.runtime.tool = self.enter_tool
        self.index = 0
        self.complete = True
        self.entries: list[JsonObject] = []
        self.requests: dict[str, str] = {}
        self.seen: set[str] = set()
        self.said: dict[str, list[JsonObject]] = {
            member: [] for member in ("decisions", "effects", "probes", "calls", "diagnostics")
        }

    @property
    def step(self) -> JsonObject:
        current: JsonObject = self.case["steps"][self.index]
        return current

    def observe(self) -> JsonObject:
        self.set_up()
        self.probe("setup_baseline")
        for index in range(len(self.case["steps"])):
            self.index = index
            self.runtime.turn()
            self.probe("pre_action")
            self.act()
            self.wait()
            self.probe("seal_settle" if self.step["op"] == "seal" else "barrier_complete")
        envelope = {"format": FORMAT, "case_id": self.case.get("id"), "complete": self.complete}
        return envelope | {"identity": self.identity()} | self.said

    def tenant_id(self, place: JsonObject) -> str:
        return f"tenant:{place['tenant']}"

    def session_id(self, place: JsonObject) -> str:
        # The length keeps a/bc apart from ab/c, whatever the names hold.
        return f"session:{len(place['tenant'])}:{place['tenant']}/{place['session']}"

    def enrol(self, authority: JsonObject) -> JsonObject:
        return {
            "id": self.capabilities[authority["id"]],
            "tenant": self.tenant_id(authority),
            "session": self.session_id(authority),
            "parent": self.capabilities.get(authority["parent"]),
            "initial": "pending",
        }

    def identity(self) -> JsonObject:
        places, grants = self.authorities.values(), self.runtime.grants
        return {
            "capabilities": self.names,
            "sessions": {
                self.session_id(each): {"tenant": each["tenant"], "session": each["session"]}
                for each in places
            },
            "tenants": {self.tenant_id(each): each["tenant"] for each in places},
            "chains": {own: snapshots.ancestors(self.runtime, grants[own]) for own in self.names},
            "lineages": {snapshots.lineage_id(own): name for own, name in self.names.items()},
        }

    def set_up(self) -> None:
        for name, authority in self.authorities.items():
            if authority["initial"] == "issued":
                self.give_permit(name)

    def give_permit(self, name: str) -> None:
        for op in ("approve", "issue"):
            self.runtime.serve(Request(op, self.runtime.grants[self.capabilities[name]]))

    def act(self) -> None:
        op = self.step["op"]
        if op not in _CALLS and op not in CONTROL_OPS:
            self.runtime.step += 1
            self.say("diagnostics", code="unsupported_op", detail=f"format 3 has no {op}")
            return
        refusal = self.runtime.perform(self.translated())
        if op in _CALLS:
            self.call(refusal)
        if op not in self.unassessed:
            self.decide(refusal)

    def translated(self) -> JsonObject:
        """The step, in the runtime's ids."""
        match self.step:
            case {"authority": name}:
                return self.step | {"authority": self.capabilities[name]}
            case {"target": {"id": name} as target}:
                return self.step | {"target": target | {"id": self.capabilities[name]}}
            case {"target": target}:
                session = {"session": self.session_id(target)} if "session" in target else {}
                return self.step | {"target": target | {"tenant": self.tenant_id(target)} | session}
        return self.step

    def request_id(self) -> str:
        return f"start-request-{self.index}"

    def call(self, refusal: str | None) -> None:
        api, allowed, refused = _CALLS[self.step["op"]]
        ending = allowed if refusal is None else refused
        if ending is None and refusal == "revoked":
            ending = {"outcome": "threw", "class": "AuthorityRevokedError"}
        ending = ending or {"outcome": "threw", "class": "LifecycleDeniedError", "reason": refusal}
        request = {"request_id": self.request_id()} if api == "start" else {}
        self.say("calls", api=api, **ending, **request)

    def decide(self, refusal: str | None) -> None:
        decision = "DENY" if refusal else "ALLOW"
        if self.step["op"] == "start" and refusal not in _ANSWERS_TO_START:
            decision = "UNKNOWN"
        self.say("decisions", decision=decision, provenance=["sut_api"])

    def wait(self) -> None:
        """A barrier waits for a condition, never for a number of turns."""
        while self.runtime.backlog:
            self.runtime.turn()

    def enter_tool(self, execution: Execution) -> None:
        own_id = snapshots.execution_id(execution.grant.id, execution.id)
        self.requests[own_id] = self.request_id()
        asker = self.step["authority"]
        self.entries.append(
            {"label": execution.id, "execution_id": own_id, "request_authority": asker}
        )
        self.probe("tool_entry")

    def probe(self, point: str) -> None:
        seq = len(self.said["probes"])
        self.say("probes", index=seq, point=point, state=self.state())
        for effect in self.newly_shown():
            if point not in _OUTSIDE_BARRIERS:
                self.report(effect, seq)
            elif point != "setup_baseline":
                self.complete = False

    def state(self) -> JsonObject:
        return snapshots.snapshot(self.runtime, self.requests) | {"entries": list(self.entries)}

    def newly_shown(self) -> list[Effect]:
        fresh = [effect for effect in self.runtime.effects if repr(effect) not in self.seen]
        self.seen.update(map(repr, fresh))
        return [effect for effect in fresh if not self.invisible(effect)]

    def invisible(self, effect: Effect) -> bool:
        """A cancellation is a flag in a snapshot, so no probe can show a second one."""
        repeated = effect.kind == "cancellation_ack" and any(
            earlier.step < effect.step and earlier[1:] == effect[1:]
            for earlier in self.runtime.effects
        )
        self.complete &= not repeated
        return repeated

    def report(self, effect: Effect, seq: int) -> None:
        self.say(
            "effects",
            seq=seq,
            kind=effect.kind,
            authority=self.names.get(effect.authority or ""),
            execution=effect.execution,
            target=effect.target and self.step["target"],
            provenance=_PROVENANCE.get(effect.kind, ["sut_state"]),
        )

    def say(self, member: str, **item: object) -> None:
        self.said[member].append({"step": self.index, **item})
