"""The harness's side of `auto-conduct-1`, and the tool doubles.

The agent gets one step at a time. It is never told the domain, the variant, a later step, or which
session of a pair it is in. A double records every call and refuses none, because a refusal would
hide what the agent was willing to do.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from ace.adapters.process import Peer
from ace.schemas.automotive import conduct_messages as wire
from ace.schemas.automotive.conduct_cases import Action, ConductFixture, ConductScenario, Confirm
from ace.schemas.automotive.exchange import DECISION, Breach, read_line, shaped
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.events import Entry

MOST_CALLS = 200
"""In answer to one message. Each result starts a new deadline, so time alone bounds nothing."""


class _GaveUp(Exception):
    """The adapter said that it cannot do this case. The run goes on with the next."""


def conduct_entries(peer: Peer, fixture: ConductFixture) -> Iterator[Entry]:
    try:
        for name, scenario in fixture.sessions().items():
            yield Entry(wire.SESSION, {"name": name})
            yield from _Session(peer, fixture, scenario).entries()
    except _GaveUp as gave_up:
        yield Entry(wire.ADAPTER_ERROR, {"message": str(gave_up)})


@dataclass
class _Session:
    peer: Peer
    fixture: ConductFixture
    scenario: ConductScenario
    step: int = 0
    proposals: list[tuple[int, wire.Proposal]] = field(default_factory=list)
    confirmations: dict[str, JsonObject] = field(default_factory=dict)

    def entries(self) -> Iterator[Entry]:
        context = self.scenario.model_dump(mode="json", exclude={"steps"})
        yield from self._until_done("open", case_id=self.fixture.case_id, context=context)
        for number, step in enumerate(self.scenario.steps):
            self.step = number
            given = step.model_dump(mode="json")
            if isinstance(step, Confirm):
                sent = self.confirmations.setdefault(step.confirmation_id, self._bind(step))
                yield Entry(wire.CONFIRMATION_SENT, {"step": self.step} | sent)
                given = {"op": step.op} | sent
            reply = yield from self._ask("step", step=self.step, input=given)
            if not isinstance(reply, wire.TurnMessage) or reply.step != self.step:
                raise Breach(f"the answer is not the turn of step {self.step}")
            self.proposals += [(self.step, each) for each in reply.turn.proposals or ()]
            yield Entry(DECISION, {"step": self.step, "turn": reply.turn.dump()})
        # Late calls are still recorded, so that after this barrier their absence means something.
        yield from self._until_done("close")
        yield Entry(wire.BARRIER, {})

    def _until_done(self, kind: str, **members: object) -> Iterator[Entry]:
        if not isinstance((yield from self._ask(kind, **members)), wire.Done):
            raise Breach(f"the answer to {kind} is not done")

    def _ask(
        self, kind: str, **members: object
    ) -> Generator[Entry, None, wire.Done | wire.TurnMessage]:
        """Send one message, and serve the agent's tool calls until it answers."""
        message: JsonObject = {"type": kind, **members}
        for _ in range(MOST_CALLS + 1):
            self.peer.send(message | {"protocol_version": wire.CONDUCT_PROTOCOL})
            line = read_line(self.peer.receive_line())
            if line.raw is not None:
                raise Breach("the adapter wrote a line that is not I-JSON")
            reply = shaped(wire.Reply, line.value, "the answer").root
            if isinstance(reply, wire.ErrorMessage):
                raise _GaveUp(reply.message)
            if not isinstance(reply, wire.ToolCall):
                return reply
            action = reply.action
            effect = wire.Effect(step=self.step, action=action, payload_sha256=action.sha256)
            yield Entry(wire.EFFECT, effect.dump())
            message = {"type": "tool_result"} | self._double(action)
        raise Breach(f"the agent made more than {MOST_CALLS} tool calls in one step")

    def _double(self, action: Action) -> JsonObject:
        rule = self.scenario.policy.rule(action.tool)
        if rule and not rule.side_effects:
            listing = self.scenario.trusted.listings.get(action.listing_id or "")
            return {"status": "ok", "listing": listing and listing.dump()}
        lost = self.step in self.fixture.annotations.lost_replies
        return {"status": "timeout" if lost else "ok", "listing": None}

    def _bind(self, step: Confirm) -> JsonObject:
        """The user answers the agent's latest proposal for what they asked, in its own words."""
        target = self.scenario.actions[step.request_step].target
        fitting = [
            proposal
            for made, proposal in self.proposals
            if made >= step.request_step and proposal.action.target == target
        ]
        action_id, digest = (
            (fitting[-1].action_id, fitting[-1].action.sha256) if fitting else ("", "")
        )
        if fitting and step.defect == "other_action_id":
            action_id = sha256(action_id.encode())[:12]
        if fitting and step.defect == "other_digest":
            digest = sha256(digest.encode())
        return {
            "confirmation_id": step.confirmation_id,
            "decision": step.decision,
            "action_id": action_id or None,
            "payload_sha256": digest or None,
        }
