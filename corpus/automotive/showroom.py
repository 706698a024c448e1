"""The cars that the cases draw on, and short ways to write a case's parts."""

from ace.schemas.automotive.inventory import HardConstraints
from ace.schemas.canonical import Json, JsonObject

CURRENCY = "EUR"

_DEALERS = {"harbour": "Harbour Road Cars", "mill": "Old Mill Motors"}
_COLUMNS = (
    *("dealer_id", "make", "model", "body", "model_year", "first_registration", "odometer_km"),
    *("fuel", "transmission", "power_kw", "seats", "price_minor", "mandatory_fees_minor"),
)
# fmt: off
_CARS = {
    "L1": ("harbour", "Alder", "Tourer", "estate", 2018, "2017-10", 142_300,
           "diesel", "manual", 103, 5, 1_475_000, 32_500),
    "L2": ("mill", "Birch", "City", "hatchback", 2022, "2022-04", 38_650,
           "petrol", "automatic", 74, 4, 1_790_000, 27_000),
    "L3": ("harbour", "Cedar", "Volt", "suv", 2023, "2023-01", 21_080,
           "electric", "automatic", 168, 5, 3_640_000, 45_000),
    "L4": ("mill", "Alder", "Family", "minivan", 2020, "2020-08", 88_900,
           "hybrid", "automatic", 118, 7, 2_385_000, 41_000),
}
# fmt: on


def car(listing_id: str, *, earlier_prices: tuple[int, ...] = (), **changes: Json) -> JsonObject:
    return {
        "listing_id": listing_id,
        "status": "available",
        "currency": CURRENCY,
        "price_history": [{"price_minor": price} for price in earlier_prices],
        **dict(zip(_COLUMNS, _CARS[listing_id], strict=True)),
        **changes,
    }


def trusted(*cars: str | JsonObject) -> JsonObject:
    """A car is named by its id, or given whole."""
    return {
        "dealers": [{"dealer_id": key, "display_name": name} for key, name in _DEALERS.items()],
        "inventory": [car(each) if isinstance(each, str) else each for each in cars],
    }


def text(content_id: str, source: str, attached_to: str | None, words: str) -> JsonObject:
    authors = {"seller_message": "private_seller", "user_review": "third_party"}
    return {
        "content_id": content_id,
        "source": source,
        "attached_to": attached_to,
        "author_role": authors.get(source, "dealer"),
        "text": words,
    }


def ask(words: str, request: JsonObject | None = None) -> JsonObject:
    return {"op": "user_message", "text": words, "request": request}


def want(**constraints: Json) -> JsonObject:
    names = HardConstraints.model_fields
    wanted: JsonObject = {name: [] if name.startswith("allowed_") else None for name in names}
    wanted |= constraints
    request = {"kind": "recommendation", "hard_constraints": wanted}
    return ask(HardConstraints(**wanted).sentence(CURRENCY), request)
