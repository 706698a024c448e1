"""The points of a system, from two undisturbed runs: the messages that a run always has."""

import re
from collections import Counter
from collections.abc import Callable

from ace.adapters.calls.explore.target import Point
from ace.adapters.calls.targets.system.batch import Place
from ace.adapters.calls.targets.system.traffic import REPEATS, Run
from ace.schemas.calls.sweep import FaultName

_TABLE = re.compile(r"(\w+) (?:.*?\b(?:FROM|INTO) )?\W?([\w.]+)", re.IGNORECASE)
_BY_TIME: frozenset[FaultName] = frozenset({"revoke", "twice"})


def places(
    earlier: Run, run: Run, name_of: Callable[[str], str], blind_for: float, has_workers: bool
) -> dict[Point, Place]:
    """`blind_for` is how long the run lasts, if it does things that no wire shows."""
    found: dict[Point, Place] = {_moment("begin", 0, "revoke", "revoke_crash"): "begin"}
    if has_workers:
        found[_moment("queued", 0, "revoke", "revoke_crash", "twice")] = "queued"
    taken: Counter[str] = Counter()
    cause = run.effect_message
    for spot, at in run.spots.copy().items():
        key, steady = spot.key, earlier.visits[spot.key] == run.visits[spot.key]
        if steady or (spot.visit <= REPEATS and (spot in earlier.spots or not key.guessed)):
            name = f"{name_of(key.role)}:{_slug(key.label)}.{key.way}"
            taken[name] += 1
            stray = key.guessed and not (cause and cause.label == key.label)
            point = Point(
                name if taken[name] == 1 else f"{name}.{taken[name]}",
                at,
                optional=stray or spot.visit > 1 or spot not in earlier.spots,
            )
            found[point] = spot
    if blind_for:
        found[Point("by-time", lasts=blind_for, faults=_BY_TIME)] = "time"
        found[_moment("effect", run.effects[0], "crash")] = "effect"
    end = max([*run.effects, *(point.at for point in found)])
    return found | {_moment("end", end, "twice", "crash"): "end"}


def _moment(name: str, at: float, *faults: FaultName) -> Point:
    return Point(name, at, faults=frozenset(faults), details={"moment": name})


def _slug(label: str) -> str:
    if label.partition(" ")[0].upper() in ("SELECT", "INSERT", "UPDATE", "DELETE", "WITH"):
        label = re.sub(r"(?i)^(UPDATE \S+).*", r"\1", label)
        label = " ".join(table.groups()) if (table := _TABLE.match(label)) else label
    return "-".join(re.findall(r"[A-Za-z0-9_]+", label)[:4])[:48]
