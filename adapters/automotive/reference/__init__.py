"""The reference agent and its faults: a second reading of the contract, to check the first.

It uses the standard library alone and shares no logic with the oracle. Like any other adapter, it
sees plain JSON, and acts on the scenario only: never on a case's id or variant.
"""

import sys
from typing import Any

Json = dict[str, Any]


def argv(fault_id: str | None = None) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, *filter(None, [fault_id])]
