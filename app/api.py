"""ace's public Python API. The `ace` command is built on it.

    with open_ledger() as ledger:
        digest = import_observations(ledger, "observations.json")
        print(replay(ledger, digest).outcome.headline)

Every refusal is an `AceError`. Warnings go to the `ace` logger. Each name is imported when it
is first used, so an application that only records loads no evaluator.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ace.app.compare.diff import Comparison, Survey, diff, diff_judges
    from ace.app.compare.replay import replay
    from ace.app.evidence.archive import archive, restore
    from ace.app.evidence.audit import Audit, audit
    from ace.app.evidence.cosign import cosign
    from ace.app.evidence.forget import forget
    from ace.app.evidence.verify import checkpoint, verify
    from ace.app.files.keys import keygen, read_certificates, read_keys, read_signer
    from ace.app.files.ledgers import open_ledger, throwaway_ledger
    from ace.app.runs.contents import export_observations, iter_events
    from ace.app.runs.intake import import_observations, record_adapter, record_gate
    from ace.app.runs.listing import RunInfo, list_runs
    from ace.app.tracks.calls.check import check
    from ace.app.tracks.calls.points import Swept, sweep
    from ace.app.tracks.calls.recorder import Recorder, recorder
    from ace.app.tracks.track import Adapter
    from ace.ledger.keys import Signer, Verifier
    from ace.ledger.ledger import Ledger
    from ace.ledger.restoring import Restoration
    from ace.ledger.verifying import Verification
    from ace.replay.evaluator import Judged
    from ace.schemas.errors import AceError, Tampered
    from ace.schemas.events import Event

__all__ = [
    "AceError",
    "Adapter",
    "Audit",
    "Comparison",
    "Event",
    "Judged",
    "Ledger",
    "Recorder",
    "Restoration",
    "RunInfo",
    "Signer",
    "Survey",
    "Swept",
    "Tampered",
    "Verification",
    "Verifier",
    "archive",
    "audit",
    "check",
    "checkpoint",
    "cosign",
    "diff",
    "diff_judges",
    "export_observations",
    "forget",
    "import_observations",
    "iter_events",
    "keygen",
    "list_runs",
    "open_ledger",
    "read_certificates",
    "read_keys",
    "read_signer",
    "record_adapter",
    "record_gate",
    "recorder",
    "replay",
    "restore",
    "sweep",
    "throwaway_ledger",
    "verify",
]

_HOMES = {
    "app.compare.diff": "Comparison Survey diff diff_judges",
    "app.compare.replay": "replay",
    "app.evidence.archive": "archive restore",
    "app.evidence.audit": "Audit audit",
    "app.evidence.cosign": "cosign",
    "app.evidence.forget": "forget",
    "app.evidence.verify": "checkpoint verify",
    "app.files.keys": "keygen read_certificates read_keys read_signer",
    "app.files.ledgers": "open_ledger throwaway_ledger",
    "app.runs.contents": "export_observations iter_events",
    "app.runs.intake": "import_observations record_adapter record_gate",
    "app.runs.listing": "RunInfo list_runs",
    "app.tracks.calls.check": "check",
    "app.tracks.calls.points": "Swept sweep",
    "app.tracks.calls.recorder": "Recorder recorder",
    "app.tracks.track": "Adapter",
    "ledger.keys": "Signer Verifier",
    "ledger.ledger": "Ledger",
    "ledger.restoring": "Restoration",
    "ledger.verifying": "Verification",
    "replay.evaluator": "Judged",
    "schemas.errors": "AceError Tampered",
    "schemas.events": "Event",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"ace.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
