"""Resolving requirements to the packages of a lock, with the user's own pip configuration."""

import json
import logging
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from ace.adapters.pinning.environments import PIP, WHEELS_ONLY
from ace.adapters.pinning.tools import run_tool
from ace.schemas.canonical import Json
from ace.schemas.errors import AceError
from ace.schemas.model import validated
from ace.schemas.pins import Package, release

log = logging.getLogger(__name__)

_PLATFORMS = re.compile(
    r"any|(manylinux|musllinux|linux|macosx).*_(x86_64|aarch64|arm64|universal2)"
)
_PYTHONS = re.compile(r"none|abi3|cp3(1[1-9]|[2-9]\d)")
"""With `_PLATFORMS`, the wheels of wherever ace itself runs."""


def resolve(requirements: Sequence[str], constraints: Sequence[str]) -> list[Package]:
    """What pip would install here, each with the hashes of its wheels for other platforms too."""
    with tempfile.TemporaryDirectory() as scratch:
        report, limits = Path(scratch, "report.json"), Path(scratch, "constraints.txt")
        limits.write_text("".join(f"{line}\n" for line in constraints), encoding="utf-8")
        dry_run = [*PIP, "install", "--dry-run", *WHEELS_ONLY, "--report", str(report)]
        done = run_tool([*dry_run, "--constraint", limits, *requirements])
        if done.code != 0:
            problem = f"{requirements[0]}: pip found no set of wheels for it ({done.last_words})"
            raise AceError(problem, "check the name, the version and the constraints")
        chosen = [_package(item) for item in json.loads(report.read_bytes())["install"]]
    others = _other_wheels([package.name for package in chosen])
    return [
        package.model_copy(
            update={"sha256": sorted({*package.sha256, *others.get(package.release, ())})}
        )
        for package in sorted(chosen, key=lambda package: package.name)
    ]


def _package(item: Json) -> Package:
    name = canonicalize_name(item["metadata"]["name"])
    digest = item["download_info"].get("archive_info", {}).get("hashes", {}).get("sha256")
    if item["is_direct"] or digest is None:
        problem = f"{name}: does not come from an index or folder of wheels with a SHA-256"
        raise AceError(problem, "build a wheel of it, and name its folder in PIP_FIND_LINKS")
    entry = {"name": name, "version": item["metadata"]["version"], "sha256": [digest]}
    return validated(Package, entry, f"pip's report on {name}", "report it to that project")


def _other_wheels(names: list[str]) -> dict[tuple[str, str], list[str]]:
    done = run_tool([sys.executable, "-P", Path(__file__).with_name("wheel_lister.py"), *names])
    if done.code != 0:
        log.warning("the lock has hashes for this platform only (%s)", done.last_words)
        return {}
    found: dict[tuple[str, str], list[str]] = {}
    for filename, digest in json.loads(done.out):
        try:
            name, version, _, tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        if any(_PLATFORMS.fullmatch(tag.platform) and _PYTHONS.fullmatch(tag.abi) for tag in tags):
            found.setdefault(release(name, str(version)), []).append(digest)
    return found
