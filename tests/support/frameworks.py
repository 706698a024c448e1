"""The pinned frameworks and SDKs, each installed once into the session's cache."""

import json
from pathlib import Path

from ace.adapters.pinning.environments import environment
from ace.schemas.pins import Package

ROOT = Path(__file__).parents[2]


def pinned(name):
    lock = json.loads((ROOT / "profiles/revocation/locks" / f"{name}.lock.json").read_text())
    return environment(name, [Package(**package) for package in lock["packages"]])
