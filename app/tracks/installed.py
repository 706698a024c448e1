"""Which tracks are installed, told without loading any."""

from functools import cache
from importlib import metadata


@cache
def entry_points() -> list[metadata.EntryPoint]:
    """Ours come first."""
    return sorted(metadata.entry_points(group="ace.tracks"), key=lambda point: not is_ours(point))


def is_ours(point: metadata.EntryPoint) -> bool:
    return point.module.startswith("ace.app.tracks.")


def track_names() -> list[str]:
    return list(dict.fromkeys(point.name for point in entry_points()))
