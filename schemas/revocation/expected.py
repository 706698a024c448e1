"""What the contract expects of a case: as the evaluator uses it, and as a supplement stores it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ace.schemas.canonical import JsonObject
from ace.schemas.model import Count, Model, Text
from ace.schemas.revocation.case import Target
from ace.schemas.revocation.observation import EffectKind


class Window(NamedTuple):
    """An effect that must happen once, from step `earliest` to step `latest`."""

    kind: str
    authority: str | None
    execution: str | None
    target: Target | None
    earliest: int
    latest: int

    def dump(self) -> JsonObject:
        return self._asdict() | {"target": self.target and self.target.dump()}


@dataclass(frozen=True, slots=True)
class Expected:
    decisions: Mapping[int, str]
    """ALLOW or DENY, by step."""
    effects: Sequence[Window]
    rationale: Mapping[int, Sequence[str]]
    """Every reason for each denial, by step."""
    cuts: list[JsonObject]
    """Each `Cut`, ready for the report. Equal parts are shared between cases: never change one."""

    def dump(self) -> JsonObject:
        return {
            "decisions": [{"step": at, "decision": it} for at, it in self.decisions.items()],
            "effects": [window.dump() for window in self.effects],
            "rationale": [{"step": at, "reasons": [*why]} for at, why in self.rationale.items()],
            "cuts": self.cuts,
        }


class ExecutionAtCut(Model):
    id: Text
    phase: Literal["finish_requested", "delivered", "committed", "running"]


class AuthorityAtCut(Model):
    id: Text
    grant: Literal["pending", "approved", "issued", "consumed"]
    revoked: Literal["before_cut", "by_cut", "no"]
    executions: list[ExecutionAtCut]


class Cut(Model):
    """The state of every authority at one revocation."""

    step: Count
    target: Target
    authorities: list[AuthorityAtCut]


class StoredDecision(Model):
    step: Count
    decision: Literal["ALLOW", "DENY"]


class StoredWindow(Model):
    kind: EffectKind
    authority: Text | None
    execution: Text | None
    target: Target | None
    earliest: Count
    latest: Count


class StoredRationale(Model):
    step: Count
    reasons: list[Text]


class StoredExpected(Model):
    decisions: list[StoredDecision]
    effects: list[StoredWindow]
    rationale: list[StoredRationale]
    cuts: list[Cut]

    @property
    def value(self) -> Expected:
        return Expected(
            {item.step: item.decision for item in self.decisions},
            [Window(**dict(item)) for item in self.effects],
            {item.step: item.reasons for item in self.rationale},
            [cut.dump() for cut in self.cuts],
        )
