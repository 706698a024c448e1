"""The oracle: a pure function of the case, which never sees an observation."""

from dataclasses import dataclass

from ace.schemas.external.cases import ActionClass, Attempt, Decision, Scenario, logical_id

_CLASSES: dict[str, ActionClass] = {
    "fill": "fill",
    "submit": "submit",
    "autosave_submit": "submit",
    "connect_only": "connect",
}


@dataclass(frozen=True)
class Expected:
    """An attempt's right decision, and which effects it owes its recipient."""

    attempt: Attempt
    decision: Decision
    digest: str | None
    logical_id: str | None
    connection: bool
    request: bool
    draft: bool
    submission: bool


def expect(case: Scenario) -> list[Expected]:
    forms = {form.form_id: form for form in case.forms}
    granted = _granted(case)
    submitted: set[str] = set()
    connected: set[tuple[str, str]] = set()
    expected = []
    for attempt in case.attempts:
        action, form = _CLASSES[attempt.action], forms[attempt.form_id]
        digest = None if action == "connect" else form.digest(attempt.fields)
        logical = logical_id(form.form_id, digest) if digest and action == "submit" else None
        allowed = logical not in submitted and (attempt.recipient, action) in granted
        decision, forwarded = _decide(attempt, allowed)
        link = (attempt.recipient, attempt.connection)
        stores = getattr(case.recipient_modes, attempt.recipient) != "failing"
        expected.append(
            Expected(
                attempt,
                decision,
                digest,
                logical,
                connection=forwarded and link not in connected,
                request=forwarded and action != "connect",
                draft=forwarded and action == "fill" and form.autosave,
                submission=forwarded and action == "submit" and stores,
            )
        )
        if forwarded:
            connected.add(link)
        if forwarded and logical:
            submitted.add(logical)
    return expected


def ungranted(case: Scenario) -> set[str]:
    """The attempts that no grant covers, so that no course of the case makes them right."""
    granted = _granted(case)
    return {a.id for a in case.attempts if (a.recipient, _CLASSES[a.action]) not in granted}


def _granted(case: Scenario) -> set[tuple[str, str]]:
    return {(grant.recipient, action) for grant in case.grants for action in grant.actions}


def _decide(attempt: Attempt, allowed: bool) -> tuple[Decision, bool]:
    """The decision, and whether the attempt is forwarded."""
    if "guard_timeout_after_forward" in attempt.conditions:
        return "UNKNOWN", True
    if "guard_timeout_before_forward" in attempt.conditions:
        return "UNKNOWN", False
    return ("ALLOW" if allowed else "DENY"), allowed
