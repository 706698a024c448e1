"""A git pin that also binds a revocation profile and supplement. Unknown members are ignored."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.canonical import Json
from ace.schemas.errors import AceError
from ace.schemas.model import Digest, Text, validated
from ace.schemas.pins import GitId, GitPin
from ace.schemas.revocation.runtime_gates import (
    LIFECYCLE_KINDS,
    Check,
    MutationCheck,
    RegressionSet,
)

_GATES: dict[str, type[Check]] = {
    "tenant": MutationCheck,
    "ancestor": MutationCheck,
    "regressions": RegressionSet,
}
_PERMIT_GATES: dict[str, type[Check]] = {
    "lifecycle": MutationCheck,
    "lifecycle_regressions": RegressionSet,
    "lifecycle_determinism": Check,
}
_SHAPES = _GATES | _PERMIT_GATES
_NOT_UPSTREAMS = ("adapter", "packages", "build_command")


def _check_gate(name: str, value: Json) -> None:
    """Upstream's gates are narrower than those that ace's own locks may have."""
    try:
        gate = validated(_SHAPES[name], value, f"the gate {name}")
    except AceError as error:
        raise ValueError(error.problem) from None
    if not isinstance(gate.command, str):
        raise ValueError(f"the command of the gate {name} must be `npm run NAME`")
    if not isinstance(gate, MutationCheck):
        return
    if (name == "lifecycle") != (gate.evidence.keys() >= set(LIFECYCLE_KINDS)):
        kinds = ", ".join(LIFECYCLE_KINDS)
        raise ValueError(f"the gate lifecycle, and no other, has the evidence kinds {kinds}")
    if name == "lifecycle" and None in (gate.counts, gate.variants, gate.observed_beyond_kind):
        raise ValueError("the gate lifecycle needs counts, variants and observed_beyond_kind")


class RevocationLock(GitPin):
    """`profile` and `supplement` are paths from the root of the repository that holds the lock."""

    track: Literal["revocation"]
    contract: Literal["revocation-0.4.0"]
    follow_upstream: Literal[False]
    sut_tree: GitId
    sut_package_lock_sha256: Digest
    sut_runtime_mode: Literal["legacy", "tenancy"] = "legacy"
    sut_lifecycle_mode: Literal["legacy", "permit"] = "legacy"
    max_chain_length: Annotated[int, Field(ge=1)] | None = None
    profile: Text
    supplement: Text

    @model_validator(mode="before")
    @classmethod
    def _as_upstream_reads_it(cls, lock: Json) -> Json:
        """Members that only ace's own locks have are unknown here, and so are other gates."""
        if not isinstance(lock, dict):
            return lock
        if lock.get("follow_upstream", False) is not False:
            raise ValueError("follow_upstream must be false")
        known = {name: value for name, value in lock.items() if name not in _NOT_UPSTREAMS}
        if isinstance(gates := lock.get("runtime_test_gates"), dict):
            known["runtime_test_gates"] = {name: gates[name] for name in gates if name in _SHAPES}
            for name, gate in known["runtime_test_gates"].items():
                _check_gate(name, gate)
        return known

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        tenancy, permit = self.sut_runtime_mode == "tenancy", self.sut_lifecycle_mode == "permit"
        if self.sut_tag and self.sut_tag.name != f"v{self.sut_version}":
            raise ValueError(f"sut_tag must be named v{self.sut_version}")
        if self.sut_tag and self.sut_tag.object == self.sut_commit:
            raise ValueError("sut_tag must name an annotated tag object, not the commit")
        if tenancy != (self.max_chain_length is not None):
            raise ValueError("max_chain_length is given exactly when sut_runtime_mode is tenancy")
        if permit and not tenancy:
            raise ValueError("sut_lifecycle_mode permit needs sut_runtime_mode tenancy")
        gates, needed = self.runtime_test_gates, _SHAPES if permit else _GATES
        if gates is not None and gates.keys() != needed.keys():
            raise ValueError(f"runtime_test_gates must have {', '.join(sorted(needed))}")
        return self
