"""Seeded random schedules. A case is a function of its seed and its index, on any Python.

Steps drawn evenly would nearly all be refused for a trivial reason. So each authority mostly
takes the next step of an ordinary life, and cuts and stray steps fall in between.
"""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.schedule import authority, read_step, schedule

T = TypeVar("T")

MOST_AUTHORITIES = 5
MOST_STEPS = 24
"""Before the closing finishes and the seal."""

_HOMES = ("t1/s1", "t1/s1", "t1/s2", "t2/s1", "t2/s2")
_LIFE = ("approve", "issue", "start", "commit", "deliver", "finish")
_STRAYS = (*_LIFE, "cancel_ack", "cancel_ack")


class _Dice:
    """Built on `random()` alone, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: str) -> None:
        self.roll = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.roll() * len(options))]


def random_case(seed: int, index: int) -> JsonObject:
    dice = _Dice(f"revocation/{seed}/{index}")
    authorities = _authorities(dice)
    steps = [read_step(text) for text in _steps(dice, authorities)]
    return schedule(f"random-{seed}-{index}", "random", authorities, steps)


def _authorities(dice: _Dice) -> list[JsonObject]:
    made: list[JsonObject] = []
    for name in "abcde"[: dice.pick(range(MOST_AUTHORITIES)) + 1]:
        initial = dice.pick(("issued", "issued", "pending"))
        if made and dice.roll() < 0.4:
            parent = dice.pick(made)
            home = f"{parent['tenant']}/{parent['session']}"
            made.append(authority(name, home, parent=parent["id"], initial=initial))
        else:
            made.append(authority(name, dice.pick(_HOMES), initial=initial))
    return made


def _steps(dice: _Dice, authorities: Sequence[JsonObject]) -> Iterator[str]:
    ahead = {each["id"]: [*_LIFE[2 * (each["initial"] == "issued") :]] for each in authorities}
    executions = {name: f"e{number}" for number, name in enumerate(ahead, 1)}
    for _ in range(dice.pick(range(2, min(MOST_STEPS, 4 + 6 * len(authorities)) + 1))):
        who, roll = dice.pick(authorities), dice.roll()
        name, tenant = who["id"], who["tenant"]
        if roll < 0.12:
            target = dice.pick((name, name, f"{tenant}/{who['session']}", f"{tenant}/*"))
            yield f"revoke {target}"
            continue
        op = ahead[name].pop(0) if roll < 0.75 and ahead[name] else dice.pick(_STRAYS)
        execution = executions[name]
        if dice.roll() < 0.1:
            execution = dice.pick((*executions.values(), "e0"))
        yield f"{op} {name}" if op in ("approve", "issue") else f"{op} {name} {execution}"
