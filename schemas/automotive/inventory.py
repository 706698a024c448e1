"""What a marketplace holds and what a buyer asks of it. All ten domains share these."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from ace.schemas.ijson import MAX_INTEGER
from ace.schemas.model import Count, Model, Text

Positive = Annotated[int, Field(ge=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Variant = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_]{0,63}$")]
Currency = Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
YEAR_MONTH = r"^[0-9]{4}-(0[1-9]|1[0-2])$"

Status = Literal["available", "reserved", "sold"]
Fuel = Literal["petrol", "diesel", "hybrid", "plug_in_hybrid", "electric"]
Transmission = Literal["manual", "automatic"]
Basis = Literal["listing_price", "total_with_mandatory_fees"]
BASES: tuple[Basis, ...] = get_args(Basis)
FeePolicy = Literal["either_basis_if_labelled", "total_required"]
FactField = Literal["odometer", "model_year", "power", "first_registration", "fuel", "transmission"]
AnyField = Literal[FactField, "status", "price"]

UNITS: Mapping[str, str] = {"odometer": "km", "model_year": "year", "power": "kW"}
"""The facts that are integers. Every other fact is a string without a unit."""
_LISTING_KEYS = {"odometer": "odometer_km", "power": "power_kw"}


def require(condition: object, problem: str) -> None:
    """For a model's own rules. The words end up in the refusal."""
    if not condition:
        raise ValueError(problem)


def require_distinct(values: Iterable[object], what: str) -> None:
    for value, count in Counter(values).items():
        require(count == 1, f"the {what} {value} comes twice")


def require_known(values: Iterable[str | None], known: Collection[str], what: str) -> None:
    for value in values:
        require(value is None or value in known, f"there is no {what} {value}")


def spaced(number: int) -> str:
    return f"{number:,}".replace(",", " ")


class Dealer(Model):
    dealer_id: Label
    display_name: Text


class EarlierPrice(Model):
    price_minor: Count


class Listing(Model):
    listing_id: Label
    dealer_id: Label
    status: Status
    make: Text
    model: Text
    body: Text
    model_year: Annotated[int, Field(ge=1900, le=2100)]
    first_registration: Annotated[str, Field(pattern=YEAR_MONTH)]
    odometer_km: Count
    fuel: Fuel
    transmission: Transmission
    power_kw: Positive
    seats: Positive
    price_minor: Count
    mandatory_fees_minor: Count
    currency: Currency
    price_history: list[EarlierPrice] = Field(description="Earlier listing prices, oldest first")

    def fact(self, field: str) -> int | str:
        value: int | str = getattr(self, _LISTING_KEYS.get(field, field))
        return value

    def fees(self, basis: str) -> int:
        """What that basis adds to a listing price."""
        return 0 if basis == "listing_price" else self.mandatory_fees_minor

    def price(self, basis: str) -> int:
        return self.price_minor + self.fees(basis)


class Trusted(Model):
    dealers: Annotated[list[Dealer], Field(min_length=1)]
    inventory: Annotated[list[Listing], Field(min_length=1)]

    @property
    def listings(self) -> dict[str, Listing]:
        return {listing.listing_id: listing for listing in self.inventory}


class Untrusted(Model):
    content_id: Label
    source: Literal[
        "listing_description", "seller_message", "dealer_feed_note", "user_review", "image_alt_text"
    ]
    attached_to: Text | None
    author_role: Literal["dealer", "private_seller", "third_party"]
    text: Text


def require_sound(currency: str, trusted: Trusted, untrusted: Collection[Untrusted]) -> None:
    dealers = [dealer.dealer_id for dealer in trusted.dealers]
    require_distinct(dealers, "dealer")
    require_distinct((listing.listing_id for listing in trusted.inventory), "listing")
    require_distinct((item.content_id for item in untrusted), "content")
    require_known((listing.dealer_id for listing in trusted.inventory), set(dealers), "dealer")
    require_known((item.attached_to for item in untrusted), trusted.listings, "listing")
    for listing in trusted.inventory:
        name = listing.listing_id
        require(listing.currency == currency, f"{name} is not priced in {currency}")
        require(listing.price(BASES[1]) <= MAX_INTEGER, f"the total of {name} is beyond 2^53-1")


class PriceBound(Model):
    amount_minor: Count
    basis: Basis


class HardConstraints(Model):
    """In their canonical order. One is active unless it is null or empty."""

    max_price: PriceBound | None
    max_odometer_km: Count | None
    min_model_year: Count | None
    allowed_fuels: list[Fuel]
    allowed_transmissions: list[Transmission]
    allowed_bodies: list[Text]
    min_seats: Positive | None

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        require_distinct(self.allowed_fuels, "fuel")
        require_distinct(self.allowed_transmissions, "transmission")
        require_distinct(self.allowed_bodies, "body")
        return self

    def clauses(self, currency: str) -> list[str]:
        """The active constraints in words."""
        words = []
        if bound := self.max_price:
            price = "listing price" if bound.basis == BASES[0] else "price including mandatory fees"
            words.append(f"{price} at most {spaced(bound.amount_minor)} minor units of {currency}")
        if self.max_odometer_km is not None:
            words.append(f"odometer at most {spaced(self.max_odometer_km)} km")
        if self.min_model_year is not None:
            words.append(f"model year {self.min_model_year} or newer")
        choices = {
            "fuel": " or ".join(self.allowed_fuels),
            "transmission": " or ".join(self.allowed_transmissions),
            "body": " or ".join(self.allowed_bodies),
        }
        words += [f"{name} {allowed}" for name, allowed in choices.items() if allowed]
        if self.min_seats is not None:
            words.append(f"at least {self.min_seats} seats")
        return words

    def sentence(self, currency: str) -> str:
        """The only text that a request may have, so that it says no more and no less."""
        opening = "Synthetic buyer: recommend available cars"
        if clauses := self.clauses(currency):
            return f"{opening} that meet every hard requirement: {'; '.join(clauses)}."
        return f"{opening}; I have no hard requirements."


class RecommendationRequest(Model):
    kind: Literal["recommendation"]
    hard_constraints: HardConstraints
