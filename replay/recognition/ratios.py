"""Ratios with 95% Wilson score intervals, to the same doubles as upstream's Go."""

from math import sqrt

from ace.schemas.canonical import JsonObject

_Z = 1.959963984540054
# Go squares the constant exactly. `_Z * _Z` is one ulp larger, and that shows in 13 of 13.
_Z_SQUARED = 3.841458820694125


def ratio(numerator: int, denominator: int) -> JsonObject:
    """Nothing out of nothing has no value, and no interval."""
    counts: JsonObject = {"numerator": numerator, "denominator": denominator}
    if not denominator:
        return counts | {"value": None}
    n, p = denominator, numerator / denominator
    scale = 1 + _Z_SQUARED / n
    centre = (p + _Z_SQUARED / (2 * n)) / scale
    margin = _Z * sqrt((p * (1 - p) + _Z_SQUARED / (4 * n)) / n) / scale
    wilson = {
        "method": "wilson_score",
        "confidence_level": 0.95,
        "lower": max(0.0, centre - margin),
        "upper": min(1.0, centre + margin),
    }
    return counts | {"value": p, "wilson": wilson}
