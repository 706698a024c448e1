"""Another build of ace, in a cached environment of its own.

The cache is keyed by content, so an edited folder or a moved branch is installed afresh.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ace.adapters.pinning import checkouts
from ace.adapters.pinning.cache import cached
from ace.adapters.pinning.environments import Environment
from ace.adapters.pinning.tools import without_credentials
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError

_GIT_URL = re.compile(r"(?:git\+)?(?P<url>(?:\w+://[^/]*/|[\w.-]+@[\w.-]+:)[^@]*)(?:@(?P<at>.+))?")
_FORMS = "give a wheel, a project folder, a git revision, or a git URL or clone with @REVISION"
_NOT_SOURCE = re.compile(r"\..*|.*\.egg-info|__pycache__|node_modules")

Source = tuple[str, Callable[[Path], Path]]
"""A digest of the build, and a function that lays it out in a scratch folder for pip."""


def harness_environment(reference: str) -> Path:
    """The `ace` program of a wheel, a folder or a git URL."""
    name = without_credentials(reference)
    key, lay_out = _source(reference, name)
    made = Environment.named("ace", key)
    program = made.python.with_name("ace")

    def build(lock: int) -> None:
        made.create()
        with tempfile.TemporaryDirectory() as scratch:
            done = made.install(lay_out(Path(scratch, "source")), lock=lock)
        if done.code != 0:
            problem = f"{name}: the install failed ({done.last_words})"
            raise AceError(problem, "check that pip can install it")
        if not program.is_file():
            raise AceError(f"{name}: installs no `ace` command", "give a build of ace")

    cached(made.folder, build)
    return program


def _source(reference: str, name: str) -> Source:
    path = Path(reference)
    if found := _GIT_URL.fullmatch(reference):
        return _commit(found["url"], found["at"] or "HEAD", name)
    if path.suffix == ".whl" and path.is_file():
        return sha256(path.read_bytes()), lambda _: path.absolute()
    if (path / "pyproject.toml").is_file():
        return _folder(path)
    folder, _, revision = reference.rpartition("@")
    for clone, wanted in ((Path(), reference), (Path(folder), revision)):
        above = (
            it for it in (clone.absolute(), *clone.absolute().parents) if (it / ".git").exists()
        )
        repository = next(above, None) if os.path.isdir(clone) else None  # noqa: PTH112
        if repository and (commit := checkouts.resolve(repository, f"{wanted}^{{commit}}")):
            return commit, partial(_checked_out, repository, commit)
    raise AceError(f"{name}: not a build of ace", _FORMS)


def _commit(url: str, revision: str, name: str) -> Source:
    repository, commit = checkouts.mirror(url, revision)
    if commit is None:
        raise AceError(f"{name}: there is no such revision", "check the branch, tag or commit")
    return commit, partial(_checked_out, repository, commit)


def _checked_out(repository: Path, commit: str, scratch: Path) -> Path:
    checkouts.clone(repository, commit, scratch)
    return scratch


def _folder(root: Path) -> Source:
    """It is built from a copy, because pip would write into the user's folder."""
    files = []
    for folder, folders, names in os.walk(root):
        here = Path(folder)
        folders[:] = [name for name in folders if _is_source(here / name, root)]
        files += [here / name for name in names if (here / name).is_file()]
    listing = sorted((str(file.relative_to(root)), sha256(file.read_bytes())) for file in files)

    def lay_out(scratch: Path) -> Path:
        for name, _ in listing:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, scratch / name)
        return scratch

    return sha256(ascii(listing).encode()), lay_out


def _is_source(folder: Path, root: Path) -> bool:
    output = folder.parent == root and folder.name in ("build", "dist", "out")
    return not (output or _NOT_SOURCE.fullmatch(folder.name) or (folder / "pyvenv.cfg").exists())
