"""A git pin that also binds a revocation profile and supplement. Unknown members are ignored."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.model import Digest, Text
from ace.schemas.pins import GitId, GitPin

_GATES = {"tenant", "ancestor", "regressions"}
_PERMIT_GATES = {"lifecycle", "lifecycle_regressions", "lifecycle_determinism"}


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
        gates, needed = self.runtime_test_gates, _GATES | _PERMIT_GATES if permit else _GATES
        if gates is not None and gates.keys() & (_GATES | _PERMIT_GATES) != needed:
            raise ValueError(f"runtime_test_gates must have {', '.join(sorted(needed))}")
        return self
