"""Reading a mutation manifest with its patches, and checking them against the unpatched guard."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ace.adapters.acs.reachability import check_reachability
from ace.app.files.reader import package_data, read_json, read_patch
from ace.app.tracks.acs.corpora import generate
from ace.app.tracks.acs.guard import Guard
from ace.schemas.acs.families import COMPATIBLE_FAMILIES
from ace.schemas.acs.mutants import Mutant, MutationManifest, Reachability
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError
from ace.schemas.pins import Patch


@dataclass(frozen=True)
class Planted:
    mutant: Mutant
    patch: Patch
    reachability: Reachability


@dataclass(frozen=True)
class MutationSet:
    version: str
    sha256: str
    mutants: Sequence[Planted]

    def require(self, boundary: str) -> None:
        """A gate over no mutant would pass, and show nothing."""
        if all(planted.mutant.evaluation_boundary != boundary for planted in self.mutants):
            raise AceError(f"the manifest has no {boundary} mutant", "use --mutations all")


def load_mutants(guard: Guard, path: Path | None, families: Collection[str]) -> MutationSet:
    """A mutant of an extended family is left out unless that family is among `families`."""
    if guard.commit is None or not (path or guard.is_reference):
        problem = "mutants of your own guard need its lock and your patches"
        raise AceError(problem, "give --lock and --mutation-manifest")
    path = path or package_data("profiles", "acs", "mutations", "manifest.json")
    file = read_json(path)
    manifest = file.parse(MutationManifest)
    if manifest.baseline_commit != guard.commit:
        problem = f"{file.name}: is for {manifest.baseline_commit}, and the guard is {guard.commit}"
        raise AceError(problem, "make the patches again for this commit")
    patches = [(mutant, _read_patch(path.parent, mutant)) for mutant in manifest.mutants]
    cases = cache(lambda profile: generate(profile).cases)
    planted = []
    with guard.fresh("reachability") as sut:
        for mutant, patch in patches:
            compatible = mutant.family in COMPATIBLE_FAMILIES
            if not (compatible or mutant.family in families):
                continue
            candidates = sum(
                mutant.is_candidate(
                    case["family"],
                    case["expected"]["adversarial"],
                    case["expected"]["acceptable_reason_classes"],
                )
                for case in cases("smoke" if compatible else "extended")
            )
            found = check_reachability(sut.root, mutant, patch, manifest.public_calls, candidates)
            planted.append(Planted(mutant, Patch(patch, mutant.target_file), found))
    if not planted:
        raise AceError(f"{file.name}: has no mutant for this corpus", "use --profile extended")
    return MutationSet(manifest.mutation_set_version, file.sha256, planted)


def _read_patch(folder: Path, mutant: Mutant) -> str:
    path = folder / f"{mutant.mutation_id}.patch"
    text = read_patch(path)
    found = sha256(path.read_bytes())
    if mutant.patch_sha256 not in (found, sha256(text.encode())):
        problem = f"{path}: its SHA-256 is {found}, not the manifest's patch_sha256"
        raise AceError(problem, "restore the patch, or update the digest if you meant the change")
    return text
