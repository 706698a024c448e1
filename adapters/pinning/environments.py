"""Python environments that hold a lock's wheels and nothing else, not even pip.

The one pip beside ace installs into them, with the user's own configuration. Nothing is compiled
ahead: Python compiles the few modules that an adapter imports.
"""

import logging
import re
import shutil
import sys
import sysconfig
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ace.adapters.pinning.cache import cache_folder, cached
from ace.adapters.pinning.tools import Finished, run_tool
from ace.schemas.canonical import canonical, sha256
from ace.schemas.errors import AceError
from ace.schemas.pins import Package, release

log = logging.getLogger(__name__)

PIP = (sys.executable, "-P", "-m", "pip", "--no-input", "--disable-pip-version-check")
WHEELS_ONLY = ("--only-binary=:all:", "--ignore-installed", "--no-user", "--target=")
"""The last three keep the user's other packages and install locations out of it."""

_WRONG_HASH = re.compile(r"DO NOT MATCH THE HASHES.*\n\s+(\S+)")
_UNLISTED = re.compile(r"pinned with ==\. These do not:\n\s+(\S+)|Hashes are required.*\n\s+(\S+)")


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def named(cls, name: str, key: str) -> "Environment":
        """Its place in the cache. Each interpreter has environments of its own."""
        interpreter = [sys.base_prefix, sys.version, sysconfig.get_platform()]
        label = re.sub(r"[^\w.@-]+", "-", name, flags=re.ASCII)[:60]
        return cls(cache_folder("envs", f"{label}-{sha256(canonical([key, interpreter]))[:16]}"))

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def site_packages(self) -> Path:
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.folder)}))

    def create(self) -> None:
        try:
            venv.create(self.folder, symlinks=True)
        except ValueError as error:
            raise AceError(str(error), "set ACE_CACHE to another folder") from None

    def install(self, *arguments: str | Path, lock: int) -> Finished:
        pip = [*PIP, "--python", str(self.python), "install", "--no-compile", *WHEELS_ONLY]
        return run_tool([*pip, *arguments], holding=[lock])

    def copy_to(self, folder: Path) -> "Environment":
        # Bytecode comes along, but not what another process is half way through writing.
        shutil.copytree(
            self.folder, folder, symlinks=True, ignore=shutil.ignore_patterns("*.pyc.*")
        )
        # Left alone, the copy's scripts would start the original's interpreter.
        for script in (folder / "bin").iterdir():
            if script.is_file() and not script.is_symlink():
                text = script.read_bytes()
                if text.startswith(b"#!"):
                    script.write_bytes(text.replace(bytes(self.folder), bytes(folder)))
        return Environment(folder)


def environment(name: str, packages: Sequence[Package]) -> Environment:
    """The cached environment of exactly `packages`, built if need be, and checked."""
    requirements = "".join(sorted(map(_requirement, packages)))
    made = Environment.named(name, requirements)

    def build(lock: int) -> None:
        if sys.stderr.isatty():
            log.info("installing %s, once, into %s", name, made.folder)
        made.create()
        listed = made.folder / "requirements.txt"
        listed.write_text(requirements)
        # Dependencies are still followed, so that a lock that lacks one is refused.
        if (
            packages
            and (done := made.install("--require-hashes", "-r", listed, lock=lock)).code != 0
        ):
            raise _refusal(name, done)

    cached(made.folder, build)
    found = {
        release(*folder.stem.rsplit("-", 1)) for folder in made.site_packages.glob("*-*.dist-info")
    }
    if odd := found ^ {package.release for package in packages}:
        problem = f"{made.folder}: {' '.join(min(odd))} is not installed as the lock of {name} says"
        raise AceError(problem, "delete that folder, and check pip's prefix and root settings")
    return made


def _requirement(package: Package) -> str:
    hashes = "".join(f" --hash=sha256:{digest}" for digest in sorted(package.sha256))
    return f"{package.name}=={package.version}{hashes}\n"


def _refusal(name: str, done: Finished) -> AceError:
    again = "if the lock was made for another platform or Python, write it again with `ace pin`"
    if wrong := _WRONG_HASH.search(done.err):
        problem = f"{name}: the wheel of {wrong[1]} has a hash that is not in the lock"
        return AceError(problem, f"nothing was installed; {again}")
    if unlisted := _UNLISTED.search(done.err):
        return AceError(f"{name}: needs {unlisted[1] or unlisted[2]}, which the lock lacks", again)
    problem = f"{name}: the install failed ({done.last_words})"
    return AceError(problem, "check that pip can reach a wheel of each package in the lock")
