"""The schedules that are one change smaller than a failing one.

They include the schedule without any one step, and without any one authority, so a failure that
none of them repeats is minimal. The larger changes are there only to get there in fewer rounds.
"""

from collections.abc import Iterator, Sequence

from ace.schemas.canonical import JsonObject, canonical, sha256
from ace.schemas.revocation.schedule import home_of, schedule

Draft = tuple[Sequence[JsonObject], Sequence[JsonObject]]
"""Authorities, and steps that may still lack their finishes and seal."""

_WIDTHS = {"authority": 0, "session": 1, "tenant": 2}


def fingerprint(case: JsonObject) -> str:
    """The same for two cases that differ only in name and family."""
    return sha256(canonical([case["authorities"], case["steps"]]))[:16]


def size(case: JsonObject) -> tuple[int, int, int]:
    """Parents, pending grants and wide cuts count too, so that those which stay are needed."""
    authorities = case["authorities"]
    quirks = sum(bool(each["parent"]) + (each["initial"] != "issued") for each in authorities)
    width = sum(_WIDTHS[step["target"]["scope"]] for step in case["steps"] if "target" in step)
    return len(case["steps"]), len(authorities), quirks + width


def smaller(case: JsonObject, failing_step: int | None) -> list[JsonObject]:
    authorities, steps = case["authorities"], case["steps"][:-1]
    drafts = [(authorities, fewer) for fewer in _fewer_steps(steps, failing_step)]
    for each in authorities:
        drafts += _simpler_authority(authorities, steps, each)
    made = (schedule("", "shrinking", *draft) for draft in drafts)
    distinct = {fingerprint(each): each for each in made if size(each) < size(case)}
    return [each | {"id": f"shrink-{name}"} for name, each in distinct.items()]


def _fewer_steps(
    steps: Sequence[JsonObject], failing_step: int | None
) -> Iterator[Sequence[JsonObject]]:
    if failing_step is not None:
        yield steps[: failing_step + 1]
    length = len(steps)
    while length:
        for start in range(0, len(steps), length):
            yield [*steps[:start], *steps[start + length :]]
        length //= 2
    for execution in dict.fromkeys(step.get("execution") for step in steps):
        yield [step for step in steps if step.get("execution") != execution]


def _simpler_authority(
    authorities: Sequence[JsonObject], steps: Sequence[JsonObject], one: JsonObject
) -> Iterator[Draft]:
    def changed(**members: object) -> list[JsonObject]:
        return [each | members if each is one else each for each in authorities]

    yield changed(parent=None), steps
    granting = [s for s in steps if s.get("authority") == one["id"] and "execution" not in s]
    yield changed(initial="issued"), [step for step in steps if step not in granting]
    narrower = (
        {"scope": "authority", "id": one["id"]},
        {"scope": "session", "tenant": one["tenant"], "session": one["session"]},
    )
    for index, step in enumerate(steps):
        for target in narrower if "target" in step and _names(step, one) else ():
            yield authorities, [*steps[:index], step | {"target": target}, *steps[index + 1 :]]
    others = [
        each | {"parent": one["parent"]} if each["parent"] == one["id"] else each
        for each in authorities
        if each is not one
    ]
    if others:
        unpaired = (step for step in steps if step.get("peer") != one["id"])
        yield others, [step for step in unpaired if any(_names(step, each) for each in others)]


def _names(step: JsonObject, authority: JsonObject) -> bool:
    target = step.get("target")
    if target is None or "id" in target:
        return bool((target["id"] if target else step["authority"]) == authority["id"])
    return home_of(target) in (home_of(authority), f"{authority['tenant']}/*")
