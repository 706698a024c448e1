"""The first step at which two recordings of one case part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ace.schemas.story import Step, Story


@dataclass(frozen=True)
class Parting:
    step: int | None
    """None where they differ before any step, in the case's setting."""
    action: str
    before: Sequence[str]
    """What only the first recording has there."""
    after: Sequence[str]


def first_parting(before: Story, after: Story) -> Parting | None:
    """Only what was done and seen is compared, never what an evaluator expected or made of it."""
    for old, new in zip_longest(before.steps, after.steps):
        step = new or old
        if old is None or new is None or old.action != new.action:
            actions = [[side.action, *_seen(side)] if side else [] for side in (old, new)]
            how = "a different action in each run" if old and new else "only one run has it"
            return Parting(step.index, how, *actions)
        if _seen(old) != _seen(new):
            return Parting(step.index, step.action, *_apart(_seen(old), _seen(new)))
    settings = Counter(before.setting), Counter(after.setting)
    return None if settings[0] == settings[1] else Parting(None, "the setting", *_apart(*settings))


def _seen(step: Step) -> Counter[str]:
    seen = ((mark.role, mark.observed) for mark in step.marks if mark.observed)
    return Counter(text if role in text else f"{role}: {text}" for role, text in seen)


def _apart(before: Counter[str], after: Counter[str]) -> tuple[list[str], list[str]]:
    return list((before - after).elements()), list((after - before).elements())
