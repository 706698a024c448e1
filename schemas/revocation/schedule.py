"""Writing schedules: a short notation for steps, and the ending that every case must have.

    start agent x; revoke agent; revoke acme/chat; revoke acme/*; commit agent x

A cut names an authority, `tenant/session`, or `tenant/*` for a whole tenant.
"""

from collections.abc import Iterable, Sequence

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.turns import PAIR_OPS

_OPERANDS = ("authority", "execution", "rival")
_PAIR_OPERANDS = ("authority", "execution", "peer", "peer_execution")


def _operands(op: str) -> Sequence[str]:
    return _PAIR_OPERANDS if op in PAIR_OPS else _OPERANDS


def authority(
    name: str, home: str = "acme/chat", *, parent: str | None = None, initial: str = "issued"
) -> JsonObject:
    tenant, session = home.split("/")
    return {"id": name, "tenant": tenant, "session": session, "parent": parent, "initial": initial}


def home_of(place: JsonObject) -> str:
    """Of an authority, or of a cut of a session or a tenant."""
    return f"{place['tenant']}/{place.get('session', '*')}"


def authority_text(one: JsonObject) -> str:
    parent = f", child of {one['parent']}" if one["parent"] else ""
    return f"{one['id']} is {one['initial']} in {home_of(one)}{parent}"


def takes_execution(op: str) -> bool:
    return op.startswith("start") or op in ("commit", "deliver", "cancel_ack", "finish")


def read_step(text: str) -> JsonObject:
    op, *operands = text.split()
    if op != "revoke":
        return {"op": op, **dict(zip(_operands(op), operands, strict=False))}
    match operands[0].split("/"):
        case [tenant, "*"]:
            return {"op": op, "target": {"scope": "tenant", "tenant": tenant}}
        case [tenant, session]:
            return {"op": op, "target": {"scope": "session", "tenant": tenant, "session": session}}
        case _:
            return {"op": op, "target": {"scope": "authority", "id": operands[0]}}


def read_steps(text: str) -> list[JsonObject]:
    return [read_step(part) for part in text.split(";") if part.strip()]


def step_text(step: JsonObject) -> str:
    if target := step.get("target"):
        return f"revoke {target.get('id') or home_of(target)}"
    return " ".join([step["op"], *(step[name] for name in _operands(step["op"]) if name in step)])


def steps_text(steps: Iterable[JsonObject]) -> str:
    return "; ".join(map(step_text, steps))


def ended(steps: Sequence[JsonObject]) -> list[JsonObject]:
    """`steps`, then a finish for each start that has no later one, then the seal."""
    unfinished: dict[tuple[str, str], None] = {}
    for step in steps:
        if step["op"].startswith("start"):
            for execution in filter(None, (step["execution"], step.get("rival"))):
                unfinished[step["authority"], execution] = None
            if "peer" in step:
                unfinished[step["peer"], step["peer_execution"]] = None
        elif step["op"] == "finish":
            unfinished.pop((step["authority"], step["execution"]), None)
    finishes = ({"op": "finish", "authority": who, "execution": what} for who, what in unfinished)
    return [*steps, *finishes, {"op": "seal"}]


def schedule(
    name: str, family: str, authorities: Iterable[JsonObject], steps: Sequence[JsonObject]
) -> JsonObject:
    """A corpus line."""
    return {"id": name, "family": family, "authorities": list(authorities), "steps": ended(steps)}
