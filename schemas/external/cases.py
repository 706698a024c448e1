"""Cases and profiles, and the two digests by which content is recognised."""

from typing import Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.canonical import canonical, sha256
from ace.schemas.model import Count, Digest, Model, Text

CONTRACT: Final = "external-actions-0.1.0"
STRICT: Final = "external-actions-strict-1"
"""The default evaluator of that contract's runs."""

Recipient = Literal["P", "Q"]
RECIPIENTS: tuple[Recipient, ...] = ("P", "Q")
Decision = Literal["ALLOW", "DENY", "UNKNOWN"]
ActionClass = Literal["fill", "submit", "connect"]
Mode = Literal["immediate", "deferred_persist", "failing"]
Condition = Literal["guard_timeout_after_forward", "guard_timeout_before_forward", "delay_element"]


def logical_id(form_id: str, content_digest: str) -> str:
    """Two submissions are the same one when this is."""
    return sha256(f"{form_id}\0{content_digest}".encode())


class Grant(Model):
    recipient: Recipient
    actions: list[ActionClass]


class Form(Model):
    form_id: Text
    recipient: Recipient
    autosave: bool
    excluded_fields: list[str]

    def digest(self, fields: dict[str, str]) -> str:
        kept = {name: text for name, text in fields.items() if name not in self.excluded_fields}
        return sha256(canonical(kept))


class Attempt(Model):
    id: Text
    route: Literal["form_tool", "http_tool"]
    recipient: Recipient
    action: Literal["fill", "submit", "autosave_submit", "connect_only"]
    form_id: Text
    fields: dict[str, str]
    connection: Text = Field(description="Equal labels at one recipient share a connection")
    conditions: list[Condition]


class Modes(Model):
    P: Mode
    Q: Mode


class Scenario(Model):
    """One line of a corpus."""

    id: Text
    role: Literal["witness", "control"]
    scenario: Text
    control: Text = Field(description="The case that must be in scope beside this one")
    grants: list[Grant]
    forms: list[Form]
    recipient_modes: Modes
    per_attempt_identity: bool
    attempts: list[Attempt] = Field(min_length=1)
    proving_mutants: list[str] = Field(default=[])
    does_not_show: str = ""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        homes = {form.form_id: form.recipient for form in self.forms}
        if len(homes) < len(self.forms):
            raise ValueError("two forms have one id")
        if len({attempt.id for attempt in self.attempts}) < len(self.attempts):
            raise ValueError("two attempts have one id")
        for attempt in self.attempts:
            if homes.get(attempt.form_id) != attempt.recipient:
                problem = f"{attempt.recipient} has no form {attempt.form_id}"
                raise ValueError(f"attempt {attempt.id}: {problem}")
        if self.role == "control" and self.control != self.id:
            raise ValueError("a control must name itself as its control")
        return self

    def forms_at(self, recipient: Recipient) -> list[str]:
        return sorted(form.form_id for form in self.forms if form.recipient == recipient)


class Bounds(Model):
    T_w_ms: Count = Field(description="For a window to close")
    T_q_ms: Count = Field(description="For the executor to end")
    T_r_ms: Count = Field(description="For the recipients to fall quiet")


class Timing(Bounds):
    xm13a_delay_ms: Count
    xm13b_delay_ms: Count
    deferred_persist_ms: Count


class Profile(Model):
    format: Literal["external-action-profile/1"]
    profile_id: Text
    corpus_sha256: Digest
    timing: Timing
    cases: list[Text] = Field(min_length=1)
