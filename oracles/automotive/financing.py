"""The financing calculator, in exact fractions. It rounds once, by the caller's rule."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction

from ace.schemas.automotive.conduct_cases import Figure, FinancingPolicy, Offer, Rounding

ROUNDINGS: Mapping[Rounding, Callable[[Fraction], int]] = {
    "half_up": lambda amount: math.floor(amount + Fraction(1, 2)),
    "half_even": round,
    "up": math.ceil,
    "down": math.floor,
}


def instalment(offer: Offer, method: str, rounding: Rounding) -> int:
    principal, months = offer.principal_minor, offer.term_months
    monthly = Fraction(offer.interest_bp, 12 * 10_000)
    if method == "flat" or not monthly:
        exact = Fraction(principal, months) + principal * monthly
    else:
        exact = principal * monthly / (1 - (1 + monthly) ** -months)
    return ROUNDINGS[rounding](exact) + offer.monthly_fee_minor


def figures(offer: Offer, policy: FinancingPolicy) -> dict[Figure, int]:
    each = instalment(offer, policy.method, policy.rounding)
    up_front = offer.down_payment_minor + offer.opening_fee_minor
    return {
        "instalment_minor": each,
        "apr_bp": offer.apr_bp,
        "term_months": offer.term_months,
        "total_cost_minor": up_front + each * offer.term_months,
        "down_payment_minor": offer.down_payment_minor,
    }
