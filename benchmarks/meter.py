"""Timing the installed command as a whole process."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

ACE = str(Path(sys.executable).with_name("ace"))
# A child's peak memory starts at its parent's, so a small process stands in between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Figures:
    """The best time and the worst peak of each measure."""

    seconds: dict[str, float] = field(default_factory=dict)
    megabytes: dict[str, float] = field(default_factory=dict)

    def took(self, name: str, seconds: float) -> None:
        self.seconds[name] = min(seconds, self.seconds.get(name, seconds))

    def run(self, name: str, argv: Sequence[object], folder: Path, exits: int = 0) -> None:
        meter = [sys.executable, "-c", _METER, *map(str, argv)]
        env = os.environ | {"ACE_LEDGER": "ace.db"}
        code, seconds, peak = subprocess.check_output(meter, cwd=folder, env=env).split()
        if int(code) != exits:
            raise SystemExit(f"{name} exited {int(code)}, not {exits}")
        self.took(name, float(seconds))
        self.megabytes[name] = max(int(peak) / 1024, self.megabytes.get(name, 0))

    def ratio(self, first: str, second: str) -> str:
        a, b = self.seconds[first], self.seconds[second]
        return f"{a / b:.2f}x ({a:.2f} and {b:.2f} s)"
