"""The oracle's states within a bound, and the steps between them.

A *pair* is a state with one step that may be tried in it, whether it is allowed there or not. Two
pairs that differ only in names are one. A state holds, for each authority, whether it is revoked,
the state of its grant, and how far each of its executions has come.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ace.oracles.revocation.turns import TurnOracle
from ace.replay.revocation.exploring.layouts import Layout, layouts, symmetries
from ace.replay.revocation.exploring.limits import Limits, parsed
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.case import Authority
from ace.schemas.revocation.exploration import Exploration
from ace.schemas.revocation.schedule import home_of, step_text, takes_execution
from ace.schemas.revocation.turns import PAIR_OPS

MOST_EXECUTIONS = 2
"""Or one for each authority, if that is more. Only a standing approval could go beyond."""

Progress = tuple[bool, bool, bool, bool]


class Standing(NamedTuple):
    """One authority's part of a state."""

    revoked: bool
    grant: str
    executions: tuple[Progress, ...]


State = tuple[Standing, ...]


class Edge(NamedTuple):
    step: str
    to: State
    pair: int | None
    """Its number in the whole space. None where the profile rules the step out."""
    fenced: bool
    """It is denied for a revocation, and for nothing else."""


@dataclass
class Node:
    authorities: Sequence[JsonObject]
    path: Sequence[str]
    """A shortest way here, from the initial states that `authorities` have."""
    edges: dict[str, Edge] = field(default_factory=dict)


Graph = dict[State, Node]


class Space:
    """`depth` bounds the number of steps that lead to a state."""

    def __init__(self, authorities: int, depth: int | None, limits: Limits) -> None:
        self.limits = limits
        self.states = self.pairs = 0
        self.graphs: dict[tuple[object, ...], Graph] = {}
        for layout in layouts(authorities):
            search = _Search(layout, limits, self.pairs)
            self.graphs[_identity(layout)] = search.run(depth)
            self.states += len(search.classes)
            self.pairs += len(search.pairs)

    def pairs_along(self, case: JsonObject, steps: int) -> Iterator[int]:
        """The pairs that the first `steps` of a covering schedule try."""
        graph = self.graphs.get(_identity(case["authorities"]), {})
        state = initial_state(case["authorities"])
        for step in case["steps"][:steps]:
            edge = graph[state].edges.get(step_text(step)) if state in graph else None
            if edge is None:
                return
            if edge.pair is not None:
                yield edge.pair
            state = edge.to


def space_of(manifest: Exploration) -> Space:
    return _space_of(manifest.model_dump_json())


@lru_cache(maxsize=1)
def _space_of(settings: str) -> Space:
    """Kept, because a search and then its report both need it."""
    manifest = Exploration.model_validate_json(settings)
    return Space(manifest.authorities, manifest.depth, Limits(manifest.profile))


def initial_state(authorities: Sequence[JsonObject]) -> State:
    return tuple(Standing(False, each["initial"], ()) for each in authorities)


def _identity(layout: Layout) -> tuple[object, ...]:
    return tuple((each["id"], home_of(each), each["parent"]) for each in layout)


class _Search:
    """Breadth first through one layout. An authority `a` names its executions a1, a2 and so on."""

    def __init__(self, layout: Layout, limits: Limits, first_pair: int) -> None:
        self.layout, self.limits, self.first_pair = layout, limits, first_pair
        self.names: list[str] = [each["id"] for each in layout]
        self.ops = limits.ops
        self.symmetries = symmetries(layout)
        self.classes: dict[object, int] = {}
        self.pairs: dict[object, int] = {}

    def run(self, depth: int | None) -> Graph:
        graph: Graph = {}
        for initials in product(self.limits.initial, repeat=len(self.layout)):
            begun = [each | {"initial": it} for each, it in zip(self.layout, initials, strict=True)]
            if self.limits.can_set_up(begun):
                graph[initial_state(begun)] = Node(begun, ())
        queue = list(graph)
        for state in queue:
            node = graph[state]
            self.expand(state, node)
            for edge in node.edges.values() if len(node.path) != depth else ():
                started = sum(len(standing.executions) for standing in edge.to)
                within = started <= max(MOST_EXECUTIONS, len(self.layout))
                if edge.to not in graph and edge.pair is not None and within:
                    graph[edge.to] = Node(node.authorities, [*node.path, edge.step])
                    queue.append(edge.to)
        return graph

    def expand(self, state: State, node: Node) -> None:
        here = TurnOracle(list(map(Authority.model_validate, node.authorities)), len(node.path))
        for text in node.path:
            here.take(parsed(text))
        course = self.limits.course(node.authorities, node.path)
        renamings = {
            order: [(*state[at][:2], sorted(state[at].executions)) for at in order]
            for order in self.symmetries
        }
        least = min(renamings.values())
        orders = [order for order, renamed in renamings.items() if renamed == least]
        kind = self.classes.setdefault(repr(least), len(self.classes))
        for text, parties, detail in self.steps(state):
            step, pair = parsed(text), None
            reasons = here.reasons(step)
            if course.allows(text):
                arrange = sorted if step.target else list
                places = min(arrange(map(order.index, parties)) for order in orders)
                key = kind, step.op, detail, *places
                pair = self.pairs.setdefault(key, self.first_pair + len(self.pairs))
            to = state if reasons else self.state_after(here.fork(), text)
            node.edges[text] = Edge(text, to, pair, reasons == ["revoked"])

    def state_after(self, oracle: TurnOracle, step: str) -> State:
        oracle.take(parsed(step))
        return tuple(
            Standing(
                name in oracle.revoked,
                oracle.grants[name],
                tuple(
                    (each.committed, each.delivered, each.closed, each.delegated)
                    for each in oracle.executions.values()
                    if each.owner == name
                ),
            )
            for name in self.names
        )

    def steps(self, state: State) -> Iterator[tuple[str, Sequence[int], object]]:
        """Each step, with what is left of it without names: whom it concerns, and what else."""
        started = [
            (f"{self.names[owner]}{number}", owner, progress)
            for owner, standing in enumerate(state)
            for number, progress in enumerate(standing.executions, 1)
        ]
        for actor, name in enumerate(self.names):
            unused, rival = (f"{name}{len(state[actor].executions) + n}" for n in (1, 2))
            for op in self.ops:
                if op == "start_race":
                    yield f"{op} {name} {unused} {rival}", [actor], None
                elif op in PAIR_OPS:
                    for other, peer in enumerate(self.names):
                        second = f"{peer} {peer}{len(state[other].executions) + 1}"
                        if other != actor:
                            yield f"{op} {name} {unused} {second}", [actor, other], None
                elif takes_execution(op):
                    yield f"{op} {name} {unused}", [actor], None
                    for execution, owner, progress in started:
                        yield f"{op} {name} {execution}", [actor, owner], progress
                elif op != "revoke":
                    yield f"{op} {name}", [actor], None
        if "revoke" in self.ops:
            named: dict[tuple[str, str], list[int]] = {}
            for index, each in enumerate(self.layout):
                named.setdefault(("authority", each["id"]), []).append(index)
                named.setdefault(("session", home_of(each)), []).append(index)
                named.setdefault(("tenant", f"{each['tenant']}/*"), []).append(index)
            for (scope, target), members in named.items():
                yield f"revoke {target}", members, scope
