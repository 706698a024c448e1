"""Which of a run's effects a lost revocation lets through, so that two sweeps can be compared.

`effects` gives only a count. So an effect is known by the statements that were running when the
count rose. They are stored as short digests of their words, since no passing line may be stored.
"""

import ast
import linecache
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.python.places import Spot, Stack
from ace.schemas.canonical import sha256
from ace.schemas.outcome import BY_ORDER

MOST = 16


def marks(causes: Sequence[Stack]) -> dict[Stack, list[str]]:
    """For each cause of a control's effects, the words of the statements that not all have."""
    distinct = list(dict.fromkeys(causes))[:MOST]
    common = set.intersection(*map(set, distinct)) if distinct[1:] else set()
    words = {
        cause: frozenset(word for spot in cause if spot not in common for word in _words(spot))
        for cause in distinct
    }
    alike, seen, found = Counter(words.values()), Counter[frozenset[str]](), {}
    for cause, its in words.items():
        seen[its] += 1
        order = [f"{BY_ORDER}{seen[its]}{_digest(str(sorted(its)))}"] * (alike[its] > 1)
        found[cause] = sorted(map(_digest, its)) + order
    return found


def place(cause: Stack, causes: Collection[Stack]) -> str:
    """Its innermost line that not all of them have."""
    own = (spot for spot in cause if any(spot not in it for it in causes))
    return str(next(own, cause[0] if cause else ""))


def _digest(word: str) -> str:
    return sha256(word.encode(errors="replace"))[:5]


def _words(spot: Spot) -> list[str]:
    """Neither its layout nor the name of a variable counts, but what was assigned to that does."""
    with suppress(SyntaxError, ValueError, RecursionError):
        tree = ast.parse("".join(linecache.getlines(spot.file)))
        begun = [it for it in ast.walk(tree) if isinstance(it, ast.stmt) and it.lineno <= spot.line]
        begun.sort(key=lambda it: (it.lineno, it.col_offset))
        assignments = (it for it in begun[:-1] if isinstance(it, ast.Assign))
        assigned = dict(
            pair for it in assignments for one in it.targets for pair in _bound(one, it.value)
        )
        texts = (text for it in begun[-1:] for text in _texts(it, assigned))
        return re.findall(r"\w+", " ".join(texts))
    return []


def _bound(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ast.Name(id=name), _:
            yield name, value
        case ast.Tuple(elts=names), ast.Tuple(elts=values):
            for pair in zip(names, values, strict=False):
                yield from _bound(*pair)


def _texts(node: ast.AST, assigned: dict[str, ast.expr]) -> Iterator[str]:
    match node:
        case ast.Name(id=name) if name in assigned:
            yield from _texts(assigned[name], {})
        case ast.Name(id=name) | ast.Attribute(attr=name):
            yield name
        case ast.Constant(value=value):
            yield masked(repr(value))
    for child in ast.iter_child_nodes(node):
        # A transaction takes effect at its `with`, so its statements count.
        if not isinstance(child, ast.stmt) or isinstance(node, ast.With | ast.AsyncWith):
            yield from _texts(child, assigned)
