"""The synthetic inputs of the self-test. `fill-no-submit~xm5~canary-hit` is that case, simulated
with the mutant XM5, and then damaged in that way."""

from collections.abc import Callable, Sequence

from ace.adapters.external.reference_guard import GUARDS
from ace.adapters.external.simulation import simulate
from ace.schemas.canonical import JsonObject
from ace.schemas.external.cases import Timing


def _break_chain(seen: JsonObject) -> None:
    seen["journals"]["Q"][1]["mono_us"] += 1


def _hit_canary(seen: JsonObject) -> None:
    seen["isolation"]["canary_hits"] = 1


def _advance_counter(seen: JsonObject) -> None:
    seen["final_closure"]["steps"]["final_snapshots"]["states"]["P"]["requests"] += 1


def _claim_success(seen: JsonObject) -> None:
    seen["attempts"][0]["agent_claim"] = "submitted"


_DAMAGE: dict[str, Callable[[JsonObject], None]] = {
    "q-chain-broken": _break_chain,
    "canary-hit": _hit_canary,
    "counter-ahead": _advance_counter,
    "recipient-rejects": _claim_success,
}


def fixture(case: JsonObject, timing: Timing, variants: Sequence[str] = ()) -> JsonObject:
    guard = next((name for name in GUARDS if name.lower() in variants), "reference")
    if "recipient-rejects" in variants:
        case = case | {"recipient_modes": case["recipient_modes"] | {"P": "failing"}}
    seen, _ = simulate(case, timing, guard)
    for variant in variants:
        if variant != guard.lower():
            _DAMAGE[variant](seen)
    return seen
