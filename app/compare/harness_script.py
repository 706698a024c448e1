"""Run by another build of ace, in that build's environment: judge some bundles, and say how.

It may use nothing but the public API, which is all that builds have in common.
"""

import json
import sys
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from ace.app.api import AceError, replay, throwaway_ledger


def answer(bundle: str, evaluator: str | None) -> dict[str, object]:
    try:
        with throwaway_ledger() as ledger:
            judged = replay(ledger, bundle, evaluator=evaluator)
        report_sha256 = sha256(judged.report_bytes).hexdigest()
        account = getattr(judged, "account", None)
        return {
            "report_sha256": report_sha256,
            "outcome": asdict(judged.outcome),
            "guarantees": [asdict(one) for one in account.guarantees] if account else [],
        }
    except Exception as error:
        return {"error": str(error) if isinstance(error, AceError) else repr(error)}


if __name__ == "__main__":
    questions, answers = map(Path, sys.argv[1:])
    answers.write_text(json.dumps([answer(*asked) for asked in json.loads(questions.read_bytes())]))
