"""A case: some authorities, and a totally ordered list of steps whose index is the only clock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.canonical import json_lines, sha256
from ace.schemas.model import Model, Text

CONTRACT: Final = "revocation-0.4.0"


class Authority(Model):
    """A grant to run one tool call."""

    id: Text
    tenant: Text
    session: Text
    parent: Text | None
    initial: Literal["pending", "issued"]


class AuthorityTarget(Model):
    """An authority and its descendants."""

    scope: Literal["authority"]
    id: Text

    def __str__(self) -> str:
        return f"authority:{self.id}"


class SessionTarget(Model):
    """A session. Its name means nothing in another tenant."""

    scope: Literal["session"]
    tenant: Text
    session: Text

    def __str__(self) -> str:
        return f"session:{self.tenant}/{self.session}"


class TenantTarget(Model):
    scope: Literal["tenant"]
    tenant: Text

    def __str__(self) -> str:
        return f"tenant:{self.tenant}"


Target = Annotated[AuthorityTarget | SessionTarget | TenantTarget, Field(discriminator="scope")]


# Every step answers to `authority`, `execution` and `target`, with None for those that it lacks.
class RevokeStep(Model):
    op: Literal["revoke"]
    target: Target
    authority: ClassVar[None] = None
    execution: ClassVar[None] = None


class GrantStep(Model):
    op: Literal["approve", "issue"]
    authority: Text
    execution: ClassVar[None] = None
    target: ClassVar[None] = None


class ExecutionStep(Model):
    op: Literal["start", "commit", "deliver", "cancel_ack", "finish"]
    authority: Text
    execution: Text
    target: ClassVar[None] = None


class SealStep(Model):
    op: Literal["seal"]
    authority: ClassVar[None] = None
    execution: ClassVar[None] = None
    target: ClassVar[None] = None


Step = Annotated[RevokeStep | GrantStep | ExecutionStep | SealStep, Field(discriminator="op")]


class RevocationCase(Model):
    """One schedule. It has fresh state, and ends in its only seal."""

    id: Text
    family: Text
    authorities: list[Authority]
    steps: list[Step]

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        _check_authorities(self.authorities)
        _check_steps(self.steps, {authority.id for authority in self.authorities})
        return self

    def pairs(self) -> set[tuple[str | None, str | None]]:
        """Each authority and execution that some step names together."""
        return {(step.authority, step.execution) for step in self.steps}

    def ancestors(self, authority: str) -> list[str]:
        """The parent comes first."""
        parents = {each.id: each.parent for each in self.authorities}
        chain = [authority]
        while (parent := parents[chain[-1]]) is not None:
            chain.append(parent)
        return chain[1:]


def _check_authorities(authorities: Sequence[Authority]) -> None:
    parents: dict[str, str | None] = {}
    for authority in authorities:
        if authority.id in parents:
            raise ValueError(f"the authority {authority.id} is declared twice")
        parents[authority.id] = authority.parent
    rooted: set[str | None] = {None}
    for name in parents:
        path: set[str] = set()
        current: str | None = name
        while current is not None and current not in rooted:
            if current not in parents:
                raise ValueError(f"the parent {current} is an unknown authority")
            if current in path:
                raise ValueError(f"the parents of {name} form a cycle")
            path.add(current)
            current = parents[current]
        rooted |= path


def _check_steps(steps: Sequence[Step], known: set[str]) -> None:
    if not steps or steps[-1].op != "seal":
        raise ValueError("the last step is not a seal")
    unfinished: dict[tuple[str | None, str | None], int] = {}
    for index, step in enumerate(steps[:-1]):
        op, target = step.op, step.target
        named = target.id if target and target.scope == "authority" else step.authority
        if named is not None and named not in known:
            raise ValueError(f"step {index} names the unknown authority {named}")
        if op == "start":
            unfinished[step.authority, step.execution] = index
        elif op == "finish":
            unfinished.pop((step.authority, step.execution), None)
        elif op == "seal":
            raise ValueError(f"step {index} is a seal, but not the last step")
    if unfinished:
        raise ValueError(f"the start at step {min(unfinished.values())} has no later finish")


@dataclass(frozen=True)
class Corpus:
    sha256: str
    """Of its file; for a corpus with no file, of its cases as canonical JSON Lines."""
    cases: Sequence[RevocationCase]

    @classmethod
    def of(cls, cases: Iterable[RevocationCase]) -> Self:
        listed = list(cases)
        return cls(sha256(json_lines(case.dump() for case in listed)), listed)
