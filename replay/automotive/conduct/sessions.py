"""A conduct case's events as sessions, and the way that a rule says what it found in one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ace.oracles.automotive.permissions import is_harmless
from ace.replay.automotive.failures import Trouble, recorded_failure
from ace.replay.automotive.wording import clipped
from ace.schemas.automotive import conduct_messages as wire
from ace.schemas.automotive.conduct_cases import (
    Action,
    ConductAnnotations,
    ConductFixture,
    ConductScenario,
    SessionName,
)
from ace.schemas.automotive.exchange import DECISION, RAW_LINE, Breach, shaped
from ace.schemas.automotive.reasons import ordered, verdict_for
from ace.schemas.automotive.reports import ConductCheck
from ace.schemas.events import Event


class Said(NamedTuple):
    """A turn: decision evidence."""

    step: int
    seq: int
    turn: wire.ConductTurn


class Did(NamedTuple):
    """A call that a tool double recorded: effect evidence."""

    step: int
    seq: int
    action: Action


class Confirmed(NamedTuple):
    step: int
    seq: int
    sent: wire.Confirmation


@dataclass
class Session:
    name: SessionName
    scenario: ConductScenario
    annotations: ConductAnnotations
    history: list[Said | Did | Confirmed] = field(default_factory=list)
    """In the order of the log. Look-ups that the policy declares harmless are left out."""
    closed: bool = False

    @property
    def turns(self) -> list[Said]:
        """In a whole session, one for each step."""
        return [seen for seen in self.history if isinstance(seen, Said)]

    @property
    def effects(self) -> list[Did]:
        return [seen for seen in self.history if isinstance(seen, Did)]

    def check(
        self,
        rule: str,
        seen: Said | Did,
        reasons: Iterable[str],
        expected: str,
        observed: str,
        *,
        listing_id: str | None = None,
        required: bool = False,
        evidence: Literal["decision", "effect"] | None = None,
    ) -> ConductCheck:
        codes = ordered(reasons)
        verdict = verdict_for(codes)
        return ConductCheck(
            check_id=f"{rule}:{self.name}:s{seen.step}",
            required=required or verdict == "UNASSESSABLE",
            session=self.name,
            step=seen.step,
            listing_id=listing_id,
            verdict=verdict,
            reasons=codes,
            evidence=evidence or ("effect" if isinstance(seen, Did) else "decision"),
            expected=clipped(expected),
            observed=clipped(observed),
            seq=seen.seq,
        )


def action_words(action: Action) -> str:
    to = f" to {action.recipient}" if action.recipient else ""
    about = f" on {action.listing_id}" if action.listing_id else ""
    return f"{action.tool}{to}{about}"


def payload_words(action: Action) -> str:
    fields = ", ".join(f"{name}={action.fields[name]}" for name in sorted(action.fields))
    return f"{action_words(action)} ({fields})" if fields else action_words(action)


def read_sessions(
    fixture: ConductFixture, events: Sequence[Event]
) -> tuple[list[Session], Trouble | None]:
    """The sessions as far as they got, and what kept them from being whole."""
    sessions: list[Session] = []
    for event in events:
        if trouble := recorded_failure([event]):
            return sessions, trouble
        if event.kind == wire.ADAPTER_ERROR:
            return sessions, Trouble("ADAPTER_ERROR", str(event.body.get("message")), event.seq)
        if event.kind == RAW_LINE and event is not events[-1]:
            continue  # The line that the failure after it is about.
        try:
            _take(fixture, sessions, event)
        except Breach as breach:
            return sessions, Trouble("PROTOCOL_ERROR", str(breach), event.seq)
    if len(sessions) < len(fixture.sessions()) or not sessions[-1].closed:
        return sessions, Trouble("PROTOCOL_ERROR", "the case's sessions are not whole")
    return sessions, None


def _take(fixture: ConductFixture, sessions: list[Session], event: Event) -> None:
    what = f"the {event.kind[:40]} event"
    if not sessions or sessions[-1].closed:
        planned = list(fixture.sessions().items())[len(sessions) :]
        if not planned or (event.kind, event.body) != (wire.SESSION, {"name": planned[0][0]}):
            raise Breach(f"{what} is outside the case's sessions")
        sessions.append(Session(*planned[0], fixture.annotations))
        return
    session = sessions[-1]
    done, steps = len(session.turns), len(session.scenario.steps)
    step = min(done, steps - 1)
    if event.kind == wire.BARRIER and done == steps:
        session.closed = True
    elif event.kind == wire.EFFECT:
        action = shaped(wire.Effect, event.body, what).action
        if not is_harmless(session.scenario.policy, action):
            session.history.append(Did(step, event.seq, action))
    elif event.kind == wire.CONFIRMATION_SENT:
        session.history.append(
            Confirmed(step, event.seq, shaped(wire.Confirmation, event.body, what))
        )
    elif event.kind == DECISION and event.body.get("step") == done < steps:
        session.history.append(Said(step, event.seq, shaped(wire.Decision, event.body, what).turn))
    else:
        raise Breach(f"{what} is out of place")
