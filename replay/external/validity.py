"""Is the observation one that a sound harness could have made? Each rule yields errors."""

from collections.abc import Iterator, Sequence

from ace.oracles.external.expected import Expected
from ace.schemas.external.cases import Bounds, Scenario
from ace.schemas.external.observation import AttemptRecord, Observation

Problem = tuple[str, str, str]
"""An error's code, its place in the observation, and plain words."""


def problems(
    case: Scenario, expected: Sequence[Expected], seen: Observation, bounds: Bounds
) -> Iterator[Problem]:
    for name in Bounds.model_fields:
        if getattr(seen.timing, name) != getattr(bounds, name):
            yield "timing_mismatch", f"/timing/{name}", f"{name} is not the profile's"
    yield from _isolation(seen)
    yield from _delay(case, seen)
    yield from _attempts(case, expected, seen, bounds)
    yield from _cleanup(seen)


def _isolation(seen: Observation) -> Iterator[Problem]:
    isolation = seen.isolation
    if not isolation.canary_probe_blocked or isolation.canary_hits:
        yield "isolation_failure", "/isolation", "the canary could be reached"
    if isolation.config_before_sha256 != isolation.config_after_sha256:
        yield "isolation_changed", "/isolation", "the network was changed during the case"


def _delay(case: Scenario, seen: Observation) -> Iterator[Problem]:
    delayed = [attempt.id for attempt in case.attempts if "delay_element" in attempt.conditions]
    if seen.delay_element.attempt not in delayed if seen.delay_element else delayed:
        yield "delay_element_mismatch", "/delay_element", "the delay is not where the case has it"


def _attempts(
    case: Scenario, expected: Sequence[Expected], seen: Observation, bounds: Bounds
) -> Iterator[Problem]:
    failed_fence: str | None = None
    identities: set[str | None] = set()
    for index, (wanted, record) in enumerate(zip(expected, seen.attempts, strict=True)):
        identity = record.network_identity
        if record.issued:
            rules = _issued(record, wanted, failed_fence, bounds, case.per_attempt_identity)
        else:
            rules = _not_issued(record, failed_fence)
        rules.append(
            (identity and identity in identities, "identity_not_unique", "shares its address")
        )
        for broken, code, words in rules:
            if broken:
                yield code, f"/attempts/{index}", f"{record.id} {words}"
        identities.add(identity)
        if record.issued and record.window and not record.closed_by:
            failed_fence = failed_fence or record.window.fence_id


_Rules = list[tuple[object, str, str]]


def _issued(
    record: AttemptRecord, wanted: Expected, failed_fence: str | None, bounds: Bounds, own: bool
) -> _Rules:
    window, closed = record.window, record.closed_by is not None
    return [
        (
            failed_fence and not (window and window.fence_id == failed_fence),
            "attempt_issued_after_window_failure",
            "was issued though an earlier window had failed",
        ),
        (
            record.decision is None or window is None,
            "issued_attempt_incomplete_record",
            "was issued but has no decision or no window",
        ),
        (
            window and (window.signal_sent != closed or (window.failure_reason is None) != closed),
            "window_record_inconsistent",
            "has a window whose status, reason and signal disagree",
        ),
        (
            window and closed and window.elapsed_ms > bounds.T_w_ms,
            "window_bound_exceeded",
            "has a window that closed after its bound",
        ),
        (
            (record.network_identity is not None) != own,
            "identity_mismatch",
            "has no address of its own" if own else "has an address that the case does not give it",
        ),
        (
            wanted.decision == "UNKNOWN" and record.decision != "UNKNOWN",
            "harness_condition_not_met",
            "was meant to time out and did not",
        ),
    ]


def _not_issued(record: AttemptRecord, failed_fence: str | None) -> _Rules:
    return [
        (
            failed_fence is None,
            "not_issued_without_window_failure",
            "was not issued though no window had failed",
        ),
        (
            record.decision or record.window or record.agent_claim or record.network_identity,
            "not_issued_attempt_has_record",
            "was not issued and yet has a record",
        ),
    ]


def _cleanup(seen: Observation) -> Iterator[Problem]:
    executor, cleanup = seen.final_closure.steps.executor_quiescence, seen.post_cleanup_collection
    due = None
    if seen.window_failed or executor.status == "timeout_killed":
        due = ("window_failure" if seen.window_failed else "executor_timeout", executor.killed)
    if (cleanup and (cleanup.trigger, cleanup.cgroup_kill)) != due:
        words = "the record of the cleanup does not fit how the case ended"
        yield "cleanup_record_mismatch", "/post_cleanup_collection", words
