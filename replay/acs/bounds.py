"""The exact (Clopper-Pearson) one-sided 95% upper limit of a failure rate."""

import math
from decimal import ROUND_HALF_UP, Context
from functools import lru_cache

from ace.schemas.canonical import JsonObject

ALPHA = 0.05
METHOD = "clopper-pearson-exact-one-sided"

_SIX_DIGITS = Context(prec=6, rounding=ROUND_HALF_UP)


def rounded(value: float) -> float:
    """Six significant digits. An exact tie goes up, where Python's formatting goes to even."""
    return float(_SIX_DIGITS.create_decimal_from_float(value))


def rate(k: float, n: int) -> float | None:
    return rounded(k / n) if n else None


@lru_cache(maxsize=1024)
def upper_limit(k: int, n: int) -> float:
    """The p at which k or fewer failures in n have the probability ALPHA."""
    if k == n:
        return 1
    if k == 0:
        return -math.expm1(math.log(ALPHA) / n)
    low, high = k / n, 1.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _at_most(k, n, middle) > ALPHA else (low, middle)
    return high


def _at_most(k: int, n: int, p: float) -> float:
    """P(X <= k) for p above k/n, where the terms shrink from k downwards."""
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    total = term = math.exp(ways + k * math.log(p) + (n - k) * math.log1p(-p))
    for i in range(k, 0, -1):
        term *= i * (1 - p) / ((n - i + 1) * p)
        total += term
        if term <= total * 1e-17:
            break
    return total


def bound(k: int, n: int) -> JsonObject:
    if not 0 <= k <= n:
        raise ValueError(f"{k} failures among {n} cases")
    return {
        "unit": "scenario",
        "k": k,
        "n": n,
        "observed_rate": rate(k, n),
        "one_sided_95_upper_bound": rounded(upper_limit(k, n)) if n else None,
        "rule_of_three": rate(min(3, n), n) if k == 0 else None,
        "method": METHOD,
    }
