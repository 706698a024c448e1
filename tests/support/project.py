"""The project's own files, from a checkout or from an unpacked sdist, which has no git."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def copy_project(folder):
    """A copy in which building and running leave nothing behind in ours."""
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    ignore = shutil.ignore_patterns(".git", *ignored)
    return Path(shutil.copytree(ROOT, folder, ignore=ignore, dirs_exist_ok=True))
