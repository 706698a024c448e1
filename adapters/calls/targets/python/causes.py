"""Which of a run's effects a lost revocation lets through, so that two sweeps can be compared.

`effects` gives only a count. So an effect is known by the lines that were running when the count
rose. They are stored as short digests of their words, since no passing line may be stored.
"""

import keyword
import linecache
import re
from collections import Counter
from collections.abc import Sequence

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.python.places import Stack
from ace.schemas.canonical import sha256

MOST = 16


def marks(causes: Sequence[Stack]) -> dict[Stack, list[str]]:
    """For each cause of a control's effects, the words of the lines that not all causes have."""
    distinct = list(dict.fromkeys(causes))[:MOST]
    common = set.intersection(*map(set, distinct)) if distinct[1:] else set()
    seen, found = Counter[frozenset[str]](), {}
    for cause in distinct:
        lines = (linecache.getline(it.file, it.line) for it in cause if it not in common)
        text = " ".join(masked(line.partition("#")[0]) for line in lines)
        words = frozenset(re.findall(r"\w+", text)).difference(keyword.kwlist)
        seen[words] += 1
        ordinal = f"{seen[words]} {sorted(words)}"  # It tells equal lines apart.
        found[cause] = sorted(sha256(it.encode())[:5] for it in (*words, ordinal))
    return found
