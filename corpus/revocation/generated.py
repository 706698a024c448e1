"""Seeded random schedules. A case is a function of its seed and its index, on any Python.

Steps drawn evenly would nearly all be refused for a trivial reason. So each authority mostly
takes the next step of an ordinary life, and cuts and stray steps fall in between.
"""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.schedule import authority, home_of, read_step, schedule, takes_execution
from ace.schemas.revocation.turns import PAIR_OPS

T = TypeVar("T")

MOST_AUTHORITIES = 5
MOST_STEPS = 24
"""Before the closing finishes and the seal."""

_HOMES = ("t1/s1", "t1/s1", "t1/s2", "t2/s1", "t2/s2")
_OPS = ("approve", "issue", "start", "commit", "deliver", "cancel_ack", "finish")
_GRANTINGS = (("approve", "issue"), ("grant",), ("grant_standing",))
_WORK = ("start", "commit", "deliver", "finish")


class _Dice:
    """Built on `random()` alone, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: str) -> None:
        self.roll = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.roll() * len(options))]


def random_case(
    seed: int,
    index: int,
    ops: Sequence[str] = _OPS,
    initial: Sequence[str] = ("pending", "issued"),
) -> JsonObject:
    """Its steps are cuts and `ops`; its authorities begin in a state from `initial`."""
    dice = _Dice(f"revocation/{seed}/{index}")
    authorities = _authorities(dice, initial)
    own_ops = [op for op in ops if op != "revoke"]
    steps = [read_step(text) for text in _steps(dice, authorities, own_ops)]
    return schedule(f"random-{seed}-{index}", "random", authorities, steps)


def _authorities(dice: _Dice, initial: Sequence[str]) -> list[JsonObject]:
    made: list[JsonObject] = []
    for name in "abcde"[: dice.pick(range(MOST_AUTHORITIES)) + 1]:
        parent = dice.pick(made) if made and dice.roll() < 0.4 else None
        home = home_of(parent) if parent else dice.pick(_HOMES)
        parent_id = parent["id"] if parent else None
        made.append(authority(name, home, parent=parent_id, initial=dice.pick(initial)))
    return made


def _life(dice: _Dice, initial: str, ops: Sequence[str]) -> list[str]:
    grantings = [way for way in _GRANTINGS if way[0] in ops and initial == "pending"]
    return [op for op in (*dice.pick(grantings or [()]), *_WORK) if op in ops]


def _steps(dice: _Dice, authorities: Sequence[JsonObject], ops: Sequence[str]) -> Iterator[str]:
    ahead = {each["id"]: _life(dice, each["initial"], ops) for each in authorities}
    executions = [f"{name}1" for name in ahead]
    for _ in range(dice.pick(range(2, min(MOST_STEPS, 4 + 6 * len(authorities)) + 1))):
        who, roll = dice.pick(authorities), dice.roll()
        name = who["id"]
        if roll < 0.1:
            yield "revoke " + dice.pick((name, name, home_of(who), f"{who['tenant']}/*"))
            continue
        op = ahead[name].pop(0) if roll < 0.75 and ahead[name] else dice.pick(ops)
        if op in PAIR_OPS:
            if peers := [other for other in ahead if other != name]:
                peer = dice.pick(peers)
                yield f"{op} {name} {name}1 {peer} {peer}1"
            continue
        execution = f"{name}1" if dice.roll() < 0.85 else dice.pick((*executions, f"{name}2"))
        rival = f"{name}3" if op == "start_race" else ""
        yield f"{op} {name} {execution} {rival}" if takes_execution(op) else f"{op} {name}"
