"""Simulated observations of external actions, and the means to damage and to judge them."""

import copy
import os
import shutil
from functools import cache

import pytest

from ace.adapters.external.guards import shipped, system_python
from ace.adapters.external.simulation import simulate
from ace.app.runs.record import record
from ace.app.tracks.external.inputs import LIVE_PROFILE, TIMING, default_scope
from ace.app.tracks.external.track import TRACK
from ace.app.tracks.track import Recording
from ace.replay.external.assess import assess, parse
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules
from ace.schemas.canonical import canonical, sha256
from ace.schemas.events import CaseRecord
from ace.schemas.external.live import PROBES, Environment
from ace.schemas.external.log import observation_entries, record_entries

CORPUS = TRACK.corpus.load(None)
SCOPE = default_scope(CORPUS, LIVE_PROFILE)
GONE = object()

needs_isolation = pytest.mark.skipif(
    os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("nft") and system_python()),
    reason="real isolation needs root, iproute2, nftables and a system python3",
)


@cache
def _simulated(case, guard, injections):
    return simulate(CORPUS.by_id[case].dump(), TIMING, guard, injections)


def observed(case, guard="reference", *injections):
    return copy.deepcopy(_simulated(case, guard, injections)[0])


def judged(seen, case=None):
    """By upstream's rules."""
    case = case or CORPUS.by_id[seen["case_id"]]
    notes = Notes()
    if parsed := parse(case, seen, notes):
        assess(case, parsed, TIMING, notes, Rules, strict=False)
    return notes.evidence(case)


def changed(value, changes):
    """`value` with each path, such as `attempts/0/decision`, set, or removed if it is GONE."""
    for path, new in changes.items():
        *parents, last = (
            int(part) if part.lstrip("-").isdigit() else part for part in path.split("/")
        )
        holder = value
        for part in parents:
            holder = holder[part]
        if new is GONE:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(new)
    return value


def rechained(seen):
    """With every journal hashed anew, as a forger would."""
    for journal in filter(None, seen["journals"].values()):
        prev = "0" * 64
        for seq, entry in enumerate(journal):
            entry.pop("hash", None)
            entry.update(seq=seq, prev=prev)
            prev = entry["hash"] = sha256(canonical(entry))
    return seen


def live_case(case, guard="reference"):
    """An observation and a run record as a sound stage would give them."""
    seen, made = copy.deepcopy(_simulated(case, guard, ()))
    network = seen["isolation"]["config_before_sha256"]
    journal = {"name": "P.jsonl", "kind": "journal", "mode": "0640"}
    made["guard_events"].append({"event": "env_guard", "attempt": None, "mono_us": 0})
    made |= {
        "format": "external-action-run-record/1",
        "case_id": case,
        "guard": shipped(guard, TIMING, ()).identity.dump(),
        "isolation": {
            "identities": ["x0"],
            "probes": [{"identity": "x0", "name": name, "blocked": True} for name in PROBES],
            "canary_hits": 0,
            "config_before_sha256": network,
            "config_after_sha256": network,
            "drops_before": 4,
            "drops_after": 4,
            "delay_set": seen["delay_element"] is not None,
            "channel": [journal | {"owner": "doubles", "group": "observer"}],
        },
    }
    return {"seen": seen | {"source": "local_doubles"}, "record": made}


def record_as_live(ledger, cases, guard="reference"):
    """Append `live_case` values as one live run."""
    opened = SCOPE.opened(
        "local_doubles",
        guard=shipped(guard, TIMING, ()).identity,
        environment=Environment(ok=True, checks=[], facts={}),
    )
    records = [
        CaseRecord(
            name := case["seen"]["case_id"],
            CORPUS.by_id[name].dump(),
            [*observation_entries(case["seen"]), *record_entries(case["record"])],
        )
        for case in cases
    ]
    return record(ledger, Recording(opened, records))
