"""The pytest plugin's entry point.

pytest loads this in every project where ace is installed, so it imports nothing else of ours
until a gate file is found.
"""

from pathlib import Path

import pytest

SUFFIX = ".ace.toml"


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(SUFFIX):
        return None
    from ace.app.pytest_gate import GateFile

    return GateFile.from_parent(parent, path=file_path)
