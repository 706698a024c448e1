"""Whether two sweeps are of versions of the same code, and which of their points are the same."""

import re
from collections import Counter, defaultdict
from itertools import chain, product, repeat
from typing import NamedTuple

from ace.replay.change import result_of
from ace.schemas.outcome import BY_ORDER, ORDINAL, CaseOutcome, Outcome

SECOND_RUN = "twice:"
_OWN_LINE = re.compile(r"\b(?:at|before):([^:]+):(?!(?:async-)?def-)")
"""A point of a Python sweep at a statement, with its function. Any class has a `def run`."""
_PATH_PART = re.compile(r"\.*[^./\\][^/\\]*")
"""A name in a path, other than `.` and `..`."""
_Cases = dict[str, CaseOutcome]


def is_same_code(before: Outcome, after: Outcome) -> bool:
    """Two sweeps are of the same code if they name the same thing, from whichever folder.

    A fix may also be in a copy of a class or in a subclass. Then the sweeps share a statement.
    """
    if not (before.swept or after.swept):
        return True
    old, new = before.sut or "", after.sut or ""
    paths = (reversed(_PATH_PART.findall(name)) for name in (old, new))
    if all(ours == theirs for ours, theirs in zip(*paths, strict=False)):
        return True
    name = old.rpartition(":")[2]
    shared = {case.id for case in before.cases} & {case.id for case in after.cases}
    return any(
        new.endswith(f":{name}") or point[1].startswith(f"{name}.")
        for point in map(_OWN_LINE.search, shared)
        if point
    )


def renumbered_ids(old: _Cases, new: _Cases) -> list[tuple[list[str], list[str]]]:
    """The points of statements that read alike are told apart by a number, which moves when one is
    added or removed. Gives the ids on each side, wherever that has happened."""
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, cases in enumerate((old, new)):
        for case_id in cases:
            alike[ORDINAL.sub("", case_id)][side].append(case_id)
    return [it for it in alike.values() if set(it[0]) != set(it[1])]


def without_renumbered(before: Outcome, after: Outcome) -> tuple[_Cases, _Cases]:
    """Such points with the same result have not changed. Failures at the same statement are paired
    first, so that those which are left name what was added."""
    old, new = ({case.id: case for case in side.all_cases} for side in (before, after))
    leaks = Leaks(before, after)
    for earlier, later in renumbered_ids(old, new):
        pairs: dict[str, str] = {}
        candidates = [*zip(earlier, earlier, strict=True), *product(earlier, later)]
        for strict, (one, other) in product((True, False), candidates):
            is_free = one not in pairs and other not in pairs.values()
            if not is_free or result_of(old[one]) != result_of(new.get(other)):
                continue
            moved = before.statements.get(one) != after.statements.get(other)
            if not (strict and moved) and not leaks.is_new(other):
                pairs[one] = other
        explains = len(pairs) == min(len(earlier), len(later))
        if not (explains or any(old[one].findings for one in pairs)):
            pairs = {one: other for one, other in pairs.items() if one == other}
        for one, other in pairs.items():
            del old[one], new[other]
    return old, new


def is_wider(before: Outcome, after: Outcome, *, twice: bool) -> bool:
    """Of the race with a second run, or else with the revocation. A timeout around a wait adds only
    points, and a new method adds no wait. But a check that is deleted or moved widens
    a race without adding one."""
    was, now = (_Race.of(side, twice) for side in (before, after))
    newly = {*was.passed}.difference(was.failed).intersection(now.failed)
    if any(it in now.waiting or it.removeprefix(SECOND_RUN) == "begin" for it in newly):
        return True
    lost_points = len(now.passed + now.failed) < len(was.passed + was.failed)
    if len(now.failed) > len(was.failed) and newly and lost_points:
        return True
    old, new = was.waits, now.waits
    if old is None or new is None:
        old, new = len(was.failed), len(now.failed)
    return new > old


class _Race(NamedTuple):
    passed: list[str]
    """Ids, without the numbers that an edit can shift."""
    failed: list[str]
    waits: int | None
    waiting: set[str]

    @classmethod
    def of(cls, outcome: Outcome, twice: bool) -> "_Race":
        cases = [it for it in outcome.cases if it.id.startswith(SECOND_RUN) == twice]
        waits = [outcome.waits[it.id] for it in cases if it.id in outcome.waits]
        return cls(
            [ORDINAL.sub("", it.id) for it in cases if it.accepted],
            [ORDINAL.sub("", it.id) for it in cases if it.findings],
            sum(waits) if waits else None,
            {ORDINAL.sub("", it.id) for it in cases if outcome.waits.get(it.id)},
        )


class Leaks:
    """The effects that follow a revocation in two sweeps, each known by the words only it has."""

    def __init__(self, before: Outcome, after: Outcome) -> None:
        counts = [Counter(chain(*side.effect_lines)) for side in (before, after)]
        shared = {word for side in counts for word, count in side.items() if count > 1}
        known, present = (side.keys() - shared for side in counts)
        self._earlier = [{*it} - shared for one in before.forbidden_lines.values() for it in one]
        self._guarded = known.difference(*self._earlier)
        self._later = {
            case_id: [{*it} - shared for it in effects]
            for case_id, effects in after.forbidden_lines.items()
        }
        self._places = after.forbidden_at
        self._none_edited = all(it & present for it in self._earlier)
        self._comparable = bool(self._earlier) and before.extent == "whole"
        self._single = before.usual_effects == after.usual_effects == 1
        self._own_lines = all(len(it.effect_lines) == it.usual_effects for it in (before, after))
        self._own_lines &= not any(word.startswith(BY_ORDER) for word in chain(*counts))

    def is_new(self, case_id: str) -> bool:
        return bool(self.new_at(case_id))

    def new_at(self, case_id: str) -> list[str]:
        """Where it lets an effect through that no earlier point did. One whose words are new may
        be an old one that was edited, unless all that got through earlier are still there."""
        places = chain(self._places.get(case_id, ()), repeat(""))
        return [
            place
            for it, place in zip(self._later.get(case_id, ()), places, strict=False)
            if it & self._guarded or (self._none_edited and not self._was_forbidden(it))
            if self._comparable
        ]

    def is_old(self, case_id: str) -> bool:
        later = self._later.get(case_id, [])
        matched = self._single or all(map(self._was_forbidden, later))
        return self._comparable and bool(later) and matched

    def are_told_apart(self) -> bool:
        settled = (self.is_old(it) or self.is_new(it) for it in self._later)
        return self._single or (self._own_lines and all(settled))

    def _was_forbidden(self, words: set[str]) -> bool:
        return any(it & words for it in self._earlier)


def ambiguous_ids(before: Outcome, after: Outcome) -> set[str]:
    """The earlier ids that may now name a like point which passes, while their own still fails."""
    old, new = ({case.id: case for case in side.all_cases} for side in (before, after))
    if after.extent != "whole":
        like = Counter(ORDINAL.sub("", it) for it in old)
        return {it for it in new if after.has_like_points or like[ORDINAL.sub("", it)] > 1}
    moved = renumbered_ids(old, new)
    return {
        it for earlier, later in moved if any(new[one].findings for one in later) for it in earlier
    }
