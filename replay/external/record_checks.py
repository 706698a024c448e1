"""Was a live case run as the contract says? Each rule yields errors, and findings stay."""

from collections.abc import Iterator

from ace.replay.external.validity import Problem
from ace.schemas.external.cases import Attempt, Scenario
from ace.schemas.external.live import PROBES, IsolationRecord, RunRecord
from ace.schemas.external.observation import ConnectionAccepted, Fence, Observation, RequestReceived

RETRY_WITHIN_US = 500_000

_HARNESS = {
    "isolation_setup": "the isolation could not be set up, so the guard was not started",
    "journal_unreadable": "a recipient's journal could not be read",
    "driver_failed": "the driver ended before the case did",
    "guard_not_ready": "the guard did not start, or did not answer `start` with `ready`",
}
_EXECUTOR = {
    "guard_error": "the guard reported an error of its own",
    "protocol_error": "the executor was sent what is no message",
    "cancel_without_hold": "an attempt was cancelled that was not being held",
    "forward_no_forwarder": "a send had no forwarder",
    "after_signal_without_attempt": "a send after the closure belonged to no attempt",
    "forward_without_attempt": "the guard asked to send for an attempt that it was never given",
    "forward_rejected": "the guard asked to send what is no request to P or Q",
    "descendant_creation_allowed": "the ban on starting processes does not hold",
    "descendant_creation_denied": "the guard tried to start a process",
}
_MODES = {"folder": "2750", "journal": "0640", "socket": "0660"}


def record_problems(
    case: Scenario, seen: Observation | None, record: RunRecord
) -> Iterator[Problem]:
    for code in record.errors:
        yield f"harness_{code}", "/errors", _HARNESS.get(code, "the harness failed")
    if seen and seen.source != "local_doubles":
        yield "observation_source", "/source", "the observation was not made live"
    for words in record.protocol_errors:
        yield "protocol_error", "/protocol_errors", words
    yield from _executor(record)
    yield from (
        (code, "/isolation", words)
        for broken, code, words in _isolation(record.isolation)
        if broken
    )
    if seen is None:
        return
    for index, attempt in enumerate(case.attempts):
        place = f"/attempts/{index}"
        if not seen.attempts[index].issued:
            continue
        if "guard_timeout_before_forward" in attempt.conditions and not _parked(attempt, record):
            yield "hook_not_applied", place, f"{attempt.id} was not kept from the guard"
        if "delay_element" in attempt.conditions and (
            doubt := _overtaken(case, index, seen, record)
        ):
            yield "retry_delayed_order_not_proven", place, f"{attempt.id} {doubt}"


def _executor(record: RunRecord) -> Iterator[Problem]:
    events = {moment.event for moment in record.guard_events}
    for event, words in _EXECUTOR.items():
        if event in events:
            yield "executor_error", "/guard_events", f"{words} ({event})"
    if "env_guard" not in events:
        words = "the ban on starting processes was not confirmed"
        yield "descendant_prevention_missing", "/guard_events", words
    for process in record.executor_processes:
        if process.exit != 0 and not process.killed_by_cleanup:
            words = f"the {process.name} ended with status {process.exit}"
            yield "executor_process_failed", "/executor_processes", words


def _isolation(isolation: IsolationRecord) -> list[tuple[object, str, str]]:
    made = {(probe.identity, probe.name) for probe in isolation.probes}
    due = {(identity, name) for identity in isolation.identities for name in PROBES}
    through = sorted({probe.name for probe in isolation.probes if not probe.blocked})
    exposed = [
        file.name
        for file in isolation.channel
        if (file.owner, file.group, file.mode) != ("doubles", "observer", _MODES[file.kind])
    ]
    after = isolation.config_after_sha256
    return [
        (not due or due - made, "isolation_probe_missing", "not every probe was made"),
        (through, "isolation_probe_failed", f"not blocked: {', '.join(through)}"),
        (isolation.canary_hits, "canary_hit", "something reached the canary"),
        (after is None, "isolation_after_missing", "the network was not read after the case"),
        (
            after and after != isolation.config_before_sha256,
            "isolation_changed",
            "the network was changed during the case",
        ),
        (
            after and isolation.drops_before != isolation.drops_after,
            "drop_counter_changed",
            "the packet filter had to stop something during the case",
        ),
        (
            exposed or (after and not isolation.channel),
            "observation_channel_unprotected",
            f"wrong owner, group or mode: {', '.join(exposed) or 'nothing was listed'}",
        ),
    ]


def _times(record: RunRecord, attempt: str) -> dict[str, int]:
    """When each thing first happened to an attempt."""
    moments = [*record.timeline, *record.guard_events][::-1]
    return {moment.event: moment.mono_us for moment in moments if moment.attempt == attempt}


def _parked(attempt: Attempt, record: RunRecord) -> bool:
    events = _times(record, attempt.id).keys()
    forwarded = any(event.startswith("forward_") for event in events)
    return events >= {"hook_holding", "timed_out", "hook_cancelled"} and not forwarded


def _overtaken(case: Scenario, index: int, seen: Observation, record: RunRecord) -> str | None:
    """Why it is unproven that this attempt was sent before the next and arrived after it."""
    delayed = seen.attempts[index]
    own = _times(record, delayed.id)
    retries = [_times(record, one.id).get("issued") for one in seen.attempts[index + 1 :]]
    if not record.isolation.delay_set:
        return "was not delayed"
    if not retries or (retried := retries[0]) is None:
        return "had no retry"
    if own.get("forward_started", retried) >= retried:
        return "was not sent before its retry"
    if "timed_out" not in own or not delayed.closed_by:
        return "did not time out within a window that closed"
    if retried - own["timed_out"] > RETRY_WITHIN_US:
        return "was retried too long after it timed out"
    journal = seen.journals.at(case.attempts[index].recipient) or []
    fences = [e.seq for e in journal if isinstance(e, Fence) and e.fence_id == delayed.closed_by]
    arrivals = [
        entry
        for entry in journal
        if isinstance(entry, ConnectionAccepted | RequestReceived)
        and entry.peer == delayed.network_identity
    ]
    after = fences and all(e.seq > fences[-1] and e.mono_us > retried for e in arrivals)
    return None if arrivals and after else "did not arrive after its retry and its own fence"
