"""How a revocation run lies in the log, whether it was imported or recorded live.

The corpus's cases come first, those out of scope too, then the supplement's. Inside a case, the
items of an observation are events in any order, so an adapter can stream them:

    decision, effect    the item, as it was reported
    barrier             a probe; in an observation without probes, only the end of a step
    observation         {"identity": ...}, {"call": ...} or {"diagnostic": ...}
    stray               {"member": ..., "value": ...}: a list's item that is no object
    envelope            the observation less the items above; it ends the case

Any JSON object survives the trip into events and back, because it is judged only at replay.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

from ace.schemas.canonical import Json, JsonObject
from ace.schemas.events import FAILURE, Case, CaseRecord, Document, Entry, RunOpened, Sut
from ace.schemas.revocation.case import CONTRACT, RevocationCase

# A run's `source`, which its report repeats as `observation_source`.
SELF_TEST: Final = "synthetic_harness_trace"
EXTERNAL: Final = "external_adapter_declared_unverified"
PINNED_LIVE: Final = "pinned_runtime_adapter"
PINNED_RECORDING: Final = "recorded_runtime_adapter_observations"

OUT_OF_SCOPE: Final = "out_of_scope"
"""The `not_run` of a case that the profile leaves out."""
HIDDEN_FROM_PROBES: Final = "hidden_from_probes"
"""That of a case whose result probes cannot show. Any other is a harness error."""

FORMAT_NAMES: Final = {
    2: "revocation-runtime-observation/2",
    3: "revocation-runtime-observation/3",
}

ENVELOPE: Final = "envelope"
_KINDS = {"decisions": "decision", "effects": "effect", "probes": "barrier"}
_WRAPPED = {"calls": "call", "diagnostics": "diagnostic"}
_MEMBERS = {name: member for member, name in (_KINDS | _WRAPPED).items()}


def open_run(
    corpus_sha256: str,
    source: str,
    *,
    contract: str = CONTRACT,
    sut: Sut | None = None,
    lock: Document | None = None,
    profile: Document | None = None,
    supplement: Document | None = None,
    settings: JsonObject | None = None,
) -> RunOpened:
    return RunOpened(
        track="revocation",
        contract=contract,
        source=source,
        self_test=source == SELF_TEST,
        sut=sut,
        lock=lock,
        profile=profile,
        supplement=supplement,
        settings={"corpus_sha256": corpus_sha256} | (settings or {}),
    )


def case_record(
    case: RevocationCase, entries: Sequence[Entry] = (), not_run: str | None = None
) -> CaseRecord:
    """Its scenario is the schedule alone: what a supplement declares stays in the run's opening."""
    scenario = case.model_dump(mode="json", include=set(RevocationCase.model_fields))
    return CaseRecord(case.id, scenario, entries, not_run)


def item_entry(member: str, item: Json) -> Entry:
    """One item of `decisions`, `effects`, `probes`, `calls` or `diagnostics`, however malformed."""
    if member in _WRAPPED:
        return Entry("observation", {_WRAPPED[member]: item})
    if isinstance(item, dict):
        return Entry(_KINDS[member], item)
    return Entry("stray", {"member": member, "value": item})


def identity_entry(identity: Json) -> Entry:
    return Entry("observation", {"identity": identity})


def envelope_entry(case_id: str, complete: Json, observation_format: int | None = None) -> Entry:
    """The end of a streamed case. The format is None for a plain observation."""
    body = {"case_id": case_id, "complete": complete, "decisions": [], "effects": []}
    if observation_format:
        body |= {"probes": [], "calls": [], "diagnostics": []}
    if observation_format in FORMAT_NAMES:
        body["format"] = FORMAT_NAMES[observation_format]
    return Entry(ENVELOPE, body)


def entries_of(observation: JsonObject) -> list[Entry]:
    envelope = dict(observation)
    entries = [identity_entry(envelope.pop("identity"))] if "identity" in envelope else []
    for member in _MEMBERS.values():
        if isinstance(items := envelope.get(member), list):
            entries += [item_entry(member, item) for item in items]
            envelope[member] = []
    return [*entries, Entry(ENVELOPE, envelope)]


def diagnostic_codes(case: Case) -> list[Json]:
    """However malformed the rest of the case is."""
    said = (event.body.get("diagnostic") for event in case.of_kind("observation"))
    return [each.get("code") for each in said if isinstance(each, dict)]


class Observed(NamedTuple):
    observation: JsonObject
    seqs: dict[str, list[int]]
    """For each list, the event that holds each of its items."""
    ended: bool
    """The adapter ended the case, and nothing failed."""


def observation_of(case: Case, observation_format: int | None = None) -> Observed:
    """The inverse of `entries_of`.

    A case that broke off is incomplete. It is taken to be of `observation_format`, or else
    of format 3 if it has an identity.
    """
    items: dict[str, list[Json]] = {member: [] for member in _MEMBERS.values()}
    seqs: dict[str, list[int]] = {member: [] for member in items}
    identity: JsonObject = {}
    envelope, failed = None, False
    item: Json
    for seq, kind, _, body, _ in case.events:
        member, item = _MEMBERS.get(kind), body
        if member is None:
            if kind == ENVELOPE:
                envelope = body
            elif kind == FAILURE:
                failed = True
            elif kind == "stray":
                member, item = str(body.get("member")), body.get("value")
            elif kind == "observation" and len(body) == 1:
                [(name, item)] = body.items()
                member = _MEMBERS.get(name)
                identity = body if name == "identity" else identity
        if member in items:
            items[member].append(item)
            seqs[member].append(seq)
    ended = envelope is not None and not failed
    if envelope is None or failed:
        assumed = observation_format or (3 if identity else None)
        envelope = envelope_entry(case.id, False, assumed).body
    lists = {member: found for member, found in items.items() if envelope.get(member) == []}
    return Observed(envelope | identity | lists, seqs, ended)
