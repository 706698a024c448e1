"""Thresholds: upstream's format, or our extended one, which can also bound an interval."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.canonical import canonical, sha256
from ace.schemas.model import Count
from ace.schemas.recognition.forms import GoModel, Identifier

THRESHOLDS_BYTES = 65_536
EXTENDED_THRESHOLDS_SCHEMA: Final = "ace.recognition_thresholds.1"

Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
RatioName = Literal[
    "aggregate_precision",
    "aggregate_recall",
    "supported_recall",
    "hard_negative_accuracy",
    "content_fingerprint_accuracy",
]

_ZERO_IF_MISSING = (
    "minimum_supported_recall",
    "maximum_hard_negative_false_positives",
    "minimum_content_fingerprint_accuracy",
    "maximum_content_mismatch_promotions",
)


class Thresholds(GoModel):
    extensions = ("minimum_aggregate_precision", "minimum_lower_bounds")
    extended_schema = EXTENDED_THRESHOLDS_SCHEMA

    schema_version: Literal[
        "ardur.agent_recognition_thresholds.v0.2", "ace.recognition_thresholds.1"
    ]
    threshold_version: Identifier
    minimum_supported_recall: Share = 0
    maximum_hard_negative_false_positives: Count = 0
    minimum_content_fingerprint_accuracy: Share = 0
    maximum_content_mismatch_promotions: Count = 0
    minimum_aggregate_precision: Share | None = Field(default=None, description="Extended only")
    minimum_lower_bounds: dict[RatioName, Share] | None = Field(
        default=None, description="Extended only: on the lower end of a ratio's Wilson interval"
    )
    confidence_level: float
    confidence_interval_method: Literal["wilson_score"]

    @model_validator(mode="after")
    def _fits_its_schema(self) -> Self:
        if self.confidence_level != 0.95:
            raise ValueError("confidence_level must be 0.95")
        return self

    @property
    def extended(self) -> bool:
        return self.schema_version == EXTENDED_THRESHOLDS_SCHEMA

    @property
    def unstated(self) -> list[str]:
        """The limits that the file leaves out, which upstream's rules read as 0."""
        return [name for name in _ZERO_IF_MISSING if name not in self.model_fields_set]

    @property
    def sha256(self) -> str:
        """Of the RFC 8785 form, so layout and key order do not count."""
        return sha256(canonical(self.dump()))
