"""The ways in which some authorities can stand to each other, up to renaming.

Two authorities are parent and child, or share a session, or a tenant, or nothing. A child lives in
its parent's session. Session names repeat across tenants, since that is what a runtime confuses.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from string import ascii_lowercase

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.schedule import authority, home_of

Layout = Sequence[JsonObject]
Order = tuple[int, ...]


def layouts(most: int) -> Iterator[Layout]:
    """The smallest first."""
    level: list[Layout] = [[]]
    for _ in range(most):
        distinct: dict[object, Layout] = {}
        for layout in ([*smaller, new] for smaller in level for new in _newcomers(smaller)):
            orders = permutations(range(len(layout)))
            distinct.setdefault(min(_relations(layout, order) for order in orders), layout)
        level = list(distinct.values())
        yield from level


def symmetries(layout: Layout) -> list[Order]:
    """The orders of its authorities that only rename them."""
    orders = list(permutations(range(len(layout))))
    return [o for o in orders if _relations(layout, o) == _relations(layout, orders[0])]


def _newcomers(layout: Layout) -> Iterator[JsonObject]:
    name = ascii_lowercase[len(layout)]
    for other in layout:
        sessions = {each["session"] for each in layout if each["tenant"] == other["tenant"]}
        yield authority(name, home_of(other), parent=other["id"])
        yield authority(name, home_of(other))
        yield authority(name, f"{other['tenant']}/s{len(sessions) + 1}")
    yield authority(name, f"t{len({each['tenant'] for each in layout}) + 1}/s1")


def _relations(layout: Layout, order: Order) -> tuple[tuple[bool, ...], ...]:
    ordered = [layout[index] for index in order]
    return tuple(
        (
            one["parent"] == other["id"],
            home_of(one) == home_of(other),
            one["tenant"] == other["tenant"],
        )
        for one in ordered
        for other in ordered
    )
