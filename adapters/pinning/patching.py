"""Planting one fault: a patch that changes its target file and nothing else."""

import tempfile
import warnings
from pathlib import Path

from ace.adapters.pinning.checkouts import git
from ace.schemas.errors import AceError
from ace.schemas.pins import Patch


class PatchFailed(AceError):
    """This mutant cannot be made. `reason` is in fixed words, so that a run can hold it."""

    def __init__(self, reason: str, aside: str = "") -> None:
        super().__init__(f"{reason} ({aside})" if aside else reason, "correct the patch")
        self.reason = reason
        self.args = (reason, aside)


def apply_patch(root: Path, patch: Patch) -> None:
    """Change a throwaway copy, which is of no further use if this fails."""
    target = root / patch.target
    if not target.is_file() or target.resolve() != root.resolve() / patch.target:
        raise PatchFailed("the patch's target is no file of the SUT", patch.target)
    before = target.read_bytes()
    with tempfile.NamedTemporaryFile(suffix=".patch") as file:
        file.write(patch.text.encode())
        file.flush()
        apply = ("-c", "apply.ignoreWhitespace=no", "apply", "--whitespace=nowarn")
        listed = git(root, *apply, "--numstat", "--summary", "-z", file.name)
        if listed.code != 0:
            raise PatchFailed("the patch does not apply", listed.last_words)
        # What follows the counts is the summary: files made, renamed or removed, and modes.
        *counts, summary = listed.out.split("\0")
        if summary or {line.split("\t", 2)[-1] for line in counts} != {patch.target}:
            raise PatchFailed("the patch touches another file than its target")
        if (done := git(root, *apply, file.name)).code != 0:
            raise PatchFailed("the patch does not apply", done.last_words)
    if target.read_bytes() == before:
        raise PatchFailed("the patch changes nothing")
    if target.suffix == ".py":
        _recompile(target)


def _recompile(target: Path) -> None:
    # Bytecode is matched to its source by size and whole seconds, which a patch can leave alike.
    for stale in target.parent.glob(f"__pycache__/{target.stem}.*"):
        stale.unlink()
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(target.read_bytes(), target.name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise PatchFailed("the patched file does not compile", str(error)) from None
