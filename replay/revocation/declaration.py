"""The lock, profile and supplement that a run was made under, as the run itself holds them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ace.schemas.errors import AceError
from ace.schemas.events import RunOpened
from ace.schemas.model import validated
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.lock import RevocationLock
from ace.schemas.revocation.profile import (
    DeclaredResult,
    Profile,
    ProfileCase,
    Supplement,
    SupplementCase,
)

RECORD_AGAIN = "record the run again"

_FREE_TEXT = re.compile(r"(inconsistent state evidence \(probe \d+\): .+?): .*", re.DOTALL)


@dataclass(frozen=True)
class Declaration:
    lock: RevocationLock
    profile: Profile
    supplement: Supplement
    lock_sha256: str
    profile_sha256: str
    supplement_sha256: str

    @classmethod
    def of(cls, run: RunOpened) -> Self | None:
        """None for a run that is held to the whole contract."""
        if run.profile is None:
            return None
        if run.lock is None or run.supplement is None:
            raise AceError("the run has a profile without a lock and a supplement", RECORD_AGAIN)
        return cls(
            validated(RevocationLock, run.lock.content, "the run's lock", RECORD_AGAIN),
            validated(Profile, run.profile.content, "the run's profile", RECORD_AGAIN),
            validated(Supplement, run.supplement.content, "the run's supplement", RECORD_AGAIN),
            run.lock.sha256,
            run.profile.sha256,
            run.supplement.sha256,
        )

    @cached_property
    def entries(self) -> dict[str, ProfileCase]:
        return {entry.id: entry for entry in self.profile.cases}

    @cached_property
    def extras(self) -> dict[str, SupplementCase]:
        return {case.id: case for case in self.supplement.cases}

    def leaves_out(self, case_id: str) -> bool:
        return case_id in self.entries and not self.entries[case_id].in_profile


def without_free_text(incomplete: Iterable[str]) -> list[str]:
    """What two harnesses agree on, of each `incomplete` string; sorted."""
    return sorted(match[1] if (match := _FREE_TEXT.fullmatch(it)) else it for it in incomplete)


def mismatches(declared: DeclaredResult, evidence: Evidence) -> Iterator[str]:
    """How a supplement case departs from the result that it declares."""
    sides: dict[str, tuple[object, ...]] = {
        "verdict": (declared.verdict, evidence.verdict),
        **{
            member: tuple(
                sorted(f"{it.reason}@{it.step}" for it in getattr(side, member))
                for side in (declared, evidence)
            )
            for member in ("decision_findings", "effect_findings")
        },
        "incomplete": (
            without_free_text(declared.incomplete),
            without_free_text(evidence.incomplete),
        ),
        "errors": (sorted(declared.errors), sorted(error.code for error in evidence.errors)),
    }
    for member, (wanted, found) in sides.items():
        if wanted != found:
            yield f"{member}: declared {_listed(wanted)}; found {_listed(found)}"


def _listed(value: object) -> str:
    return (", ".join(value) or "none") if isinstance(value, list) else str(value)
