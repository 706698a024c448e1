"""What a probe log shows: facts, each at its first probe, and where it contradicts itself.

Each probe is a full snapshot, so a fact that has appeared must stay. A contradictory fact yields no
effect from then on, but an effect that it yielded earlier stands.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ace.replay.revocation.effects import COMMIT, DELIVERY, START, TERMINAL, Gap
from ace.schemas.canonical import canonical
from ace.schemas.revocation.case import AuthorityTarget, SessionTarget, Target, TenantTarget
from ace.schemas.revocation.runtime import (
    DRIFT_POINTS,
    Call,
    CapabilityRef,
    Identity,
    Identity2,
    Identity3,
    Lineage,
    ManagedValue,
    Probe,
    SessionRef,
    State,
    State3,
    TenantRef,
)

CONSUMPTION = "permit_consumed"
"""The kind of the one fact that is no effect."""

_RANKS = {
    "approval_state": {"pending": 0, "approved": 1, "rejected": 1, "expired": 1},
    "permit_state": {"none": 0, "issued": 1, "consumed": 2, "expired": 2},
}


class Fact(NamedTuple):
    key: str
    kind: str
    authority: str | None = None
    execution: str | None = None
    target: Target | None = None
    lineage: Lineage | None = None
    """For a lifecycle transition: the lineage as the probe that first showed it has it."""


class Sighting(NamedTuple):
    """A fact at its first probe."""

    fact: Fact
    probe: int
    step: int
    point: str

    @property
    def drifted(self) -> bool:
        return self.point in DRIFT_POINTS


class Contradiction(NamedTuple):
    gap: Gap
    problem: str


class Break(NamedTuple):
    """A place where the log goes backwards."""

    probe: int
    problem: str
    what: str = ""
    """The kind of the fact that is gone, or `managed_version`."""


class ProbeLog:
    def __init__(
        self, identity: Identity, probes: Mapping[int, Probe], calls: Sequence[Call]
    ) -> None:
        self.identity = identity
        self.probes = probes
        """By their place in `probes`."""
        self.calls = calls
        self.call_at = {call.step: call for call in reversed(calls)}
        """The first call of each step."""
        self.sightings: dict[str, Sighting] = {}
        self.contradictions: dict[str, Contradiction] = {}
        self.breaks: list[Break] = []
        self.last: State | None = None
        self._shown: dict[str, Fact] = {}
        self._step = 0
        for position, probe in probes.items():
            self._read(position, probe)

    def closing_probe(self, step: int) -> int | None:
        """The last probe inside the barrier of `step` or of an earlier one."""
        inside = (
            position
            for position, probe in self.probes.items()
            if probe.step <= step and probe.point not in DRIFT_POINTS
        )
        return max(inside, default=None)

    def target(self, reference: CapabilityRef | SessionRef | TenantRef) -> Target:
        """A runtime's revocation target, in the case's names."""
        if reference.scope == "capability":
            raw = reference.capability_id
            name = self.identity.capabilities.get(raw, f"unmapped:{raw}")
            return AuthorityTarget(scope="authority", id=name)
        if reference.scope == "session":
            pair = self.identity.sessions.get(reference.session_id)
            tenant, name = (
                (pair.tenant, pair.session) if pair else ("unmapped", reference.session_id)
            )
            return SessionTarget(scope="session", tenant=tenant, session=name)
        tenants = self.identity.tenants if isinstance(self.identity, Identity2) else {}
        name = tenants.get(reference.tenant_id, f"unmapped:{reference.tenant_id}")
        return TenantTarget(scope="tenant", tenant=name)

    def owners(self, state: State) -> dict[str, str | None]:
        """Each label's authority. The runtime's own binding outranks what the harness asked for."""
        asked = {entry.label: entry.request_authority for entry in reversed(state.entries)}
        return asked | {
            record.label: self.identity.capabilities.get(record.capability_id)
            for record in reversed(state.executions)
        }

    def _read(self, position: int, probe: Probe) -> None:
        state, before = probe.state, self.last
        if probe.index != position:
            self.breaks.append(Break(position, f"has the index {probe.index}"))
        if probe.step < self._step:
            self.breaks.append(Break(position, "is at an earlier step than the one before"))
        if before and state.managed_version < before.managed_version:
            self.breaks.append(Break(position, "lowers managed_version", "managed_version"))
        owners = self.owners(state)
        shown = {
            fact.key: fact
            for fact in (
                *self._signals(state, owners),
                *self._commits(position, state, owners),
                *self._terminals(position, state, owners),
            )
        }
        self.breaks += [
            Break(position, f"no longer shows {key}", fact.kind)
            for key, fact in self._shown.items()
            if key not in shown and key not in self.contradictions
        ]
        passing: list[Fact] = []
        if isinstance(state, State3) and isinstance(before, State3):
            self.breaks += [Break(position, problem) for problem in _regressions(before, state)]
            passing += self._transitions(position, before, state)
        for fact in (*shown.values(), *passing):
            if fact.key not in self.contradictions:
                sighting = Sighting(fact, position, probe.step, probe.point)
                self.sightings.setdefault(fact.key, sighting)
        self.last, self._shown, self._step = state, shown, probe.step

    def _contradict(self, key: str, gap: Gap, problem: str) -> None:
        self.contradictions.setdefault(key, Contradiction(gap, problem))

    def _signals(self, state: State, owners: Mapping[str, str | None]) -> Iterator[Fact]:
        """The facts that cannot be contradictory."""
        acknowledged = [record for record in state.executions if record.cancellation_acknowledged]
        for receipt in {receipt.step: receipt for receipt in reversed(state.receipts)}.values():
            yield Fact(f"ack@{receipt.step}", "revocation_ack", target=self.target(receipt.target))
        for prefix, kind, items in (
            ("start", START, state.entries),
            ("deliver", DELIVERY, state.deliveries),
            ("cack", "cancellation_ack", acknowledged),
        ):
            for item in items:
                yield Fact(f"{prefix}:{item.label}", kind, owners.get(item.label), item.label)

    def _commits(
        self, position: int, state: State, owners: Mapping[str, str | None]
    ) -> Iterator[Fact]:
        def contradict(item: ManagedValue, problem: str) -> None:
            gap = Gap(COMMIT, None, item.label if item.label in owners else None, position)
            self._contradict(f"commit:{item.key}", gap, problem)

        new: dict[str, ManagedValue] = {}
        for item in state.managed:
            key = f"commit:{item.key}"
            if item.value_json != canonical({"label": item.label, "n": item.n}).decode():
                contradict(item, "the stored value is not the one that was written")
                continue
            if key not in self.sightings and key not in self.contradictions:
                new[key] = item
            yield Fact(key, COMMIT, owners.get(item.label), item.label)
        if len(new) > state.managed_version - (self.last.managed_version if self.last else 0):
            for item in new.values():
                contradict(item, "managed_version did not grow with the commits")

    def _terminals(
        self, position: int, state: State, owners: Mapping[str, str | None]
    ) -> Iterator[Fact]:
        logged = Counter(terminal.execution_id for terminal in state.terminals)
        for record in state.executions:
            key, entries = f"term:{record.label}", logged[record.execution_id]
            names_itself = record.terminal and record.terminal.execution_id == record.execution_id
            if record.state == "terminal" and names_itself and entries == 1:
                yield Fact(key, TERMINAL, owners[record.label], record.label)
            elif record.state == "terminal" or record.terminal or entries:
                problem = "its state, its terminal record and the terminal log disagree"
                self._contradict(key, Gap(TERMINAL, None, record.label, position), problem)
        known = {record.execution_id for record in state.executions}
        for name in logged:
            if name not in known:
                problem = "the terminal log names an execution that has no record"
                self._contradict(f"term:?{name}", Gap(TERMINAL, None, None, position), problem)

    def _transitions(self, position: int, before: State3, state: State3) -> Iterator[Fact]:
        baseline = next(iter(self.probes.values())).state
        assert isinstance(baseline, State3) and isinstance(self.identity, Identity3)
        floor = max(baseline.authority_seq, before.authority_seq)
        earlier = {lineage.lineage_id: lineage for lineage in before.lineages}
        for lineage in state.lineages:
            name = lineage.lineage_id
            authority = self.identity.lineages.get(name)
            for prefix, kind, seq in _changes(earlier.get(name, lineage), lineage):
                if seq is not None and floor < seq <= state.authority_seq:
                    yield Fact(f"{prefix}:{name}", kind, authority, lineage=lineage)
                    continue
                gap = Gap(kind, authority, None, position)
                if kind == CONSUMPTION:
                    gap = Gap(START, authority, label_of(state, lineage.execution_id), position)
                problem = "its sequence value does not lie between this probe's and the last one's"
                self._contradict(f"{prefix}:{name}", gap, problem)


def label_of(state: State, execution_id: str | None) -> str | None:
    labels = {entry.execution_id: entry.label for entry in state.entries}
    labels |= {record.execution_id: record.label for record in state.executions}
    return labels.get(execution_id or "")


def _changes(before: Lineage, after: Lineage) -> Iterator[tuple[str, str, int | None]]:
    if before.approval_state == "pending" and after.approval_state == "approved":
        yield "approve", "approval_granted", after.approved_seq
    if before.permit_state == "none" and after.permit_state in ("issued", "consumed"):
        yield "permit", "permit_issued", after.issued_seq
    if before.permit_state != "consumed" and after.permit_state == "consumed":
        yield "consume", CONSUMPTION, after.consumed_seq


def _regressions(before: State3, after: State3) -> Iterator[str]:
    if after.authority_seq < before.authority_seq:
        yield "lowers authority_seq"
    later = {lineage.lineage_id: lineage for lineage in after.lineages}
    for lineage in before.lineages:
        name = lineage.lineage_id
        if name not in later:
            yield f"no longer shows the lineage {name}"
            continue
        for member, ranks in _RANKS.items():
            old, new = getattr(lineage, member), getattr(later[name], member)
            if new != old and ranks[new] <= ranks[old]:
                yield f"takes the {member} of {name} from {old} to {new}"
