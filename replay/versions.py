"""Whether two sweeps are of versions of the same code, and which of their points are the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, product

from ace.replay.change import result_of
from ace.schemas.outcome import ORDINAL, CaseOutcome, Outcome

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
    unpaired = newly_forbidden(before, after)
    for (earlier, later), strict in product(renumbered_ids(old, new), (True, False)):
        for one, other in chain(zip(earlier, earlier, strict=True), product(earlier, later)):
            if one not in old or result_of(old[one]) != result_of(new.get(other)):
                continue
            moved = before.statements.get(one) != after.statements.get(other)
            if not (strict and moved) and other not in unpaired:
                del old[one], new[other]
    return old, new


def newly_forbidden(before: Outcome, after: Outcome) -> set[str]:
    """The later points that let an effect through which no earlier point did.

    An effect whose line is new may be an old one that was edited. It counts only if all the effects
    that got through earlier are still there.
    """
    leaked = [set(it) for effects in before.forbidden_lines.values() for it in effects]
    known, present = ({*chain(*side.effect_lines)} for side in (before, after))
    none_edited = all(it & present for it in leaked)

    def is_new(lines: Sequence[str]) -> bool:
        was_forbidden = any(it.intersection(lines) for it in leaked)
        return not was_forbidden and (none_edited or not known.isdisjoint(lines))

    comparable = leaked and before.extent == "whole"
    effects = after.forbidden_lines.items() if comparable else ()
    return {case_id for case_id, forbidden in effects if any(map(is_new, filter(None, forbidden)))}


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
