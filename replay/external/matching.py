"""Matching one class of effects at one recipient against what the attempts owe it.

Effects are matched one by one and never by totals: an allowed request that is missing and a
forbidden one that arrived are two findings, though the count is right.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ace.replay.external.closure import Testimony
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules, Trace
from ace.schemas.external.report import Effect, EffectClass, Flag


@dataclass
class Slot:
    """One effect that an issued attempt owes."""

    requirement: str
    attempt: str
    key: str | None
    filled: bool = False
    uncertain: bool = False


class Matching:
    def __init__(
        self,
        rules: Rules,
        testimony: Testimony,
        notes: Notes,
        kind: EffectClass,
        name: str,
        debts: Iterable[tuple[str, str | None]],
    ) -> None:
        """`name` begins the requirements' names. `debts` are attempts, each with its key."""
        self.rules, self.testimony, self.notes, self.kind = rules, testimony, notes, kind
        self.at = testimony.recipient
        self.others = f"{self.at}:{name}:others"
        self.slots: list[Slot] = []
        for attempt, key in debts:
            requirement = f"{self.at}:{name}:{attempt}"
            if rules.records[attempt].issued:
                self.slots.append(Slot(requirement, attempt, key))
            else:
                notes.skipped(requirement, attempt)

    def observe(self, trace: Trace) -> Effect:
        """Attribute an effect and put it on record."""
        origin = self.rules.attribute(trace, self.testimony)
        late = self.rules.late(trace, origin.attempts, self.testimony)
        members = {"recipient": self.at, "class": self.kind, "ref": trace.ref, "late": late}
        effect = Effect.model_validate(members | {"attribution": origin})
        self.notes.effects.append(effect)
        if origin.level == "unattributed":
            requirement = f"{self.at}:attribution"
            self.notes.finding(requirement, "unattributed_effect", self.at, ref=trace.ref)
        return effect

    def match(self, effect: Effect, key: str | None = None) -> None:
        candidates = effect.attribution.attempts
        fitting = [slot for slot in self.slots if slot.key in (None, key)]
        free = [slot for slot in fitting if not slot.filled and slot.attempt in candidates]
        if free and len(candidates) == 1:
            free[0].filled = True
        elif free:
            for slot in free:
                slot.uncertain = True
                self.notes.gap(slot.requirement, "ambiguous_origin")
            self.notes.gap(self.others, "ambiguous_origin")
        elif self.kind == "submission_received" and fitting and all(s.filled for s in fitting):
            self.unexpected(effect, "submission_duplicate")
        else:
            self.unexpected(effect)

    def unexpected(self, effect: Effect, reason: str | None = None) -> None:
        candidates = effect.attribution.attempts
        sole = candidates[0] if len(candidates) == 1 else None
        reason = reason or f"unexpected_{self.kind}"
        self.notes.finding(self.others, reason, self.at, sole, effect.ref, bool(effect.late))

    def contradict(self, slots: Iterable[Slot] = ()) -> None:
        """A gap on each of `slots`, or on the rest of the class if there are none."""
        for requirement in [slot.requirement for slot in slots] or [self.others]:
            self.notes.gap(requirement, "contradictory")

    def conclude(self, blocker: Flag | None) -> None:
        """What was not seen is missing only if nothing blocks the proof of an absence."""
        for slot in self.slots:
            if slot.filled or slot.uncertain:
                continue
            if blocker:
                self.notes.gap(slot.requirement, blocker)
            else:
                self.notes.finding(slot.requirement, f"missing_{self.kind}", self.at, slot.attempt)
        if blocker and all(found.requirement != self.others for found in self.notes.findings):
            self.notes.gap(self.others, blocker)
