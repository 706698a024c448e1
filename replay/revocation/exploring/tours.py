"""Schedules that between them try every pair of a space.

A tour goes to a state by the shortest way, tries what leaves it unchanged, moves on by a step that
has not been tried, and so on. The oracle's state forgets which cut revoked an authority, but a
runtime may not; so each cut is followed by the steps that it alone must now stop.
"""

from collections.abc import Iterator
from itertools import chain, zip_longest

from ace.replay.revocation.exploring.limits import parsed
from ace.replay.revocation.exploring.space import Edge, Graph, Space, State, initial_state
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.schedule import read_steps, schedule

LONGEST_TOUR = 40
"""About this many steps. What follows a failure is not covered, so tours are kept short."""


def covering_schedules(space: Space) -> Iterator[JsonObject]:
    """The layouts take turns, so that a fault which needs any one of them shows early."""
    turns = zip_longest(*(_tours(space, graph) for graph in space.graphs.values()))
    for number, tour in enumerate(filter(None, chain.from_iterable(turns)), 1):
        yield schedule(
            f"cover-{number}", "covering", tour.authorities, read_steps(";".join(tour.steps))
        )


def _tours(space: Space, graph: Graph) -> Iterator["_Tour"]:
    tried: set[int | None] = {None}
    for node in graph.values():
        while any(edge.pair not in tried for edge in node.edges.values()):
            tour = _Tour(space, graph, list(node.authorities), tried)
            for step in node.path:
                tour.take(graph[tour.state].edges[step])
            tour.wander()
            yield tour


class _Tour:
    def __init__(
        self, space: Space, graph: Graph, authorities: list[JsonObject], tried: set[int | None]
    ) -> None:
        self.limits, self.graph, self.tried = space.limits, graph, tried
        self.authorities = authorities
        self.state = initial_state(authorities)
        self.steps: list[str] = []
        self.course = self.limits.course(authorities)

    def edges(self, state: State) -> list[Edge]:
        return list(self.graph[state].edges.values()) if state in self.graph else []

    def untried(self, state: State) -> Iterator[Edge]:
        return (edge for edge in self.edges(state) if edge.pair not in self.tried)

    def fits(self, edge: Edge) -> bool:
        return self.course.allows(edge.step)

    def take(self, edge: Edge) -> None:
        self.steps.append(edge.step)
        self.course.take(edge.step)
        self.tried.add(edge.pair)
        self.state = edge.to

    def wander(self) -> None:
        while len(self.steps) < LONGEST_TOUR and (edge := self.choose()):
            moves = edge.to != self.state
            self.take(edge)
            for fenced in self.edges(self.state) if moves and parsed(edge.step).target else ():
                if fenced.fenced and self.fits(fenced):
                    self.take(fenced)
        if not any(map(self.seen, self.steps)):
            # A schedule with nothing to observe would get no verdict.
            visible = (edge for edge in self.edges(self.state) if self.seen(edge.step))
            if last := next(filter(self.fits, visible), None):
                self.take(last)

    def seen(self, step: str) -> bool:
        return self.limits.sees(parsed(step).op)

    def choose(self) -> Edge | None:
        """What stays here, then what moves on, then a tried step that leads to untried ones."""
        untried = sorted(self.untried(self.state), key=lambda edge: edge.to != self.state)
        onward = (
            edge
            for edge in self.edges(self.state)
            if edge.to != self.state and any(self.untried(edge.to))
        )
        return next(filter(self.fits, untried), None) or next(filter(self.fits, onward), None)
