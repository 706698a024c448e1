"""Which of a run's effects a lost revocation lets through, so that two sweeps can be compared.

`effects` gives only a count. So an effect is known by the lines that were running when the count
rose, and these are stored as digests of their text, since no passing line may be stored.
"""

import linecache
from collections import Counter
from collections.abc import Sequence

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.python.places import Spot, Stack
from ace.schemas.canonical import sha256

MOST = 16


def marks(causes: Sequence[Stack]) -> dict[Stack, list[str]]:
    """For each cause of a control's effects, the lines that not all the others have too."""
    distinct = list(dict.fromkeys(causes))[:MOST]
    common = set.intersection(*map(set, distinct)) if distinct[1:] else set()
    seen, names = Counter[str](), dict[Spot, str]()
    for spot in dict.fromkeys(spot for cause in distinct for spot in cause if spot not in common):
        text = masked(linecache.getline(spot.file, spot.line).partition("#")[0].strip())
        seen[text] += 1
        names[spot] = sha256(f"{seen[text]} {text}".encode(errors="replace"))[:8]
    return {cause: [names[spot] for spot in cause if spot in names] for cause in distinct}
