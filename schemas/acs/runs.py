"""The contracts that ACS runs are recorded under, and the `settings` of each."""

from typing import Literal

from pydantic import Field

from ace.schemas.acs.protocol import Hello
from ace.schemas.model import Count, Digest, Model, Text

COMPATIBLE, EXTENDED, STRICT = "acs-0.1.3", "acs-extended-1", "acs-strict-1"
STRICT_2 = "acs-strict-2"
GATES = {COMPATIBLE: "acs-gate-0.1.3", EXTENDED: "acs-gate-extended-1"}
"""The contract of a gate, by that of its member runs."""

BASELINE, REPEAT = "baseline", "repeat"
"""The cases of a gate that are no mutants."""
REACHABILITY = "reachability"
"""The kind of the event that holds a mutant's static check."""

# Why a case was not run.
NOT_SELECTED = "not_selected"
WRONG_SUT = "wrong_sut"
BASELINE_INVALID = "baseline_invalid"
UNREACHABLE = "the static reachability check failed"

Selection = Literal["all", "runtime", "component"]


class CorpusFacts(Model):
    profile: Text
    sha256: Digest
    bytes: Count
    seed: str | None = None
    generator_version: str | None = None
    second_sha256: Digest | None = None
    """Of a second generation. A corpus from a file has none."""
    golden_sha256: Digest | None = None


class Settings(Model):
    corpus: CorpusFacts
    boundary: Selection = "all"
    oracle_violations: list[str] = Field(default=[])
    """What the static check of the oracle's imports found."""
    pinned_commit: str | None = None
    sut_tests: str | Literal[False] | None = None
    """How the SUT's own tests passed, if they were run. False if they did not pass."""
    mutant: str | None = None

    def objection_to(self, hello: Hello) -> str | None:
        """Why the SUT that an adapter names is not the one that this run is about."""
        if self.pinned_commit is None:
            return None
        if hello.sut.commit != self.pinned_commit:
            return f"the adapter's SUT is at {hello.sut.commit}, not at {self.pinned_commit}"
        if self.mutant and hello.sut.worktree_clean:
            return "the adapter's SUT is unmodified, so it is not the mutant"
        if not self.mutant and not hello.sut.worktree_clean:
            return "the adapter's SUT has modified files, so it is not the pinned commit"
        return None


class GateSettings(Model):
    baseline: Digest
    mutation_set_version: str | None = None
    manifest_sha256: Digest | None = None
