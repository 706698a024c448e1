"""Reading an observation. A defective decision or effect is set aside; any other defect ends it."""

from collections.abc import Iterator
from typing import TypeVar

from pydantic import ValidationError

from ace.replay.revocation.effects import Seen
from ace.replay.revocation.probes import ProbeLog
from ace.replay.revocation.trial import Trial
from ace.schemas.canonical import Json
from ace.schemas.model import Defect, Model, defects
from ace.schemas.revocation.layout import FORMAT_NAMES
from ace.schemas.revocation.observation import Decision, Effect, Observation
from ace.schemas.revocation.runtime import (
    FORMATS,
    RuntimeDecision,
    RuntimeEffect,
    RuntimeObservation,
)

M = TypeVar("M", bound=Model)

_ITEM_LISTS = ("decisions", "effects")


def format_of(trial: Trial) -> int | None:
    """The runtime format that the observation is read as, or None for a plain one."""
    if "format" not in trial.raw:
        return trial.terms.observation_format and 1
    for number, name in FORMAT_NAMES.items():
        if trial.raw["format"] == name:
            return number
    return trial.terms.observation_format


def read_observation(trial: Trial) -> None:
    number = format_of(trial)
    shape = FORMATS[number] if number else Observation
    observation: Observation | RuntimeObservation
    try:
        observation, sound = shape.model_validate(trial.raw), True
    except ValidationError:
        lists: Json = {name: [] for name in _ITEM_LISTS if isinstance(trial.raw.get(name), list)}
        try:
            observation, sound = shape.model_validate(trial.raw | lists), False
        except ValidationError as error:
            path, message = _first_defect(error, trial.raw)
            return _stop(trial, "malformed_observation", path, message)
    if observation.case_id != trial.case.id:
        return _stop(trial, "case_identity_mismatch", "/case_id", "it is another case's")
    if (wanted := trial.terms.observation_format) not in (None, number):
        message = f"it has format {number}, and the profile asks for format {wanted}"
        return _stop(trial, "observation_format_mismatch", "/format", message)
    trial.complete = observation.complete
    trial.sequenced = number is not None
    if sound:
        trial.decisions = dict(enumerate(observation.decisions))
        trial.effects = [_seen(*item) for item in enumerate(observation.effects)]
    else:
        read_items(trial)
    if isinstance(observation, RuntimeObservation):
        probes = dict(enumerate(observation.probes))
        trial.log = ProbeLog(observation.identity, probes, observation.calls)
    return None


def read_items(trial: Trial) -> None:
    """Take the decisions and effects one by one, for an observation that is not sound."""
    decision, effect = (RuntimeDecision, RuntimeEffect) if trial.sequenced else (Decision, Effect)
    trial.decisions = dict(readable(trial, "decisions", decision))
    trial.effects = [_seen(*item) for item in readable(trial, "effects", effect)]
    reported = trial.raw.get("effects")
    trial.effect_lost = not isinstance(reported, list) or len(reported) > len(trial.effects)


def readable(trial: Trial, member: str, shape: type[M]) -> Iterator[tuple[int, M]]:
    """The well-formed items of a list, by their place. Each of the others is an error."""
    items = trial.raw.get(member)
    for position, item in enumerate(items if isinstance(items, list) else ()):
        try:
            yield position, shape.model_validate(item)
        except ValidationError as error:
            path, message = defects(error, item)[0]
            place = "" if path == "/" else f" at {path[:80]}"
            trial.error("malformed_item", f"/{member}/{position}", message + place)


def _seen(position: int, effect: Effect) -> Seen:
    seq = effect.seq if isinstance(effect, RuntimeEffect) else 0
    return Seen(
        effect.step, seq, effect.kind, effect.authority, effect.execution, effect.target, position
    )


def _first_defect(error: ValidationError, value: Json) -> Defect:
    """A missing or unknown member is a defect of the object that it belongs to."""
    path, message = defects(error, value)[0]
    if error.errors()[0]["type"] in ("missing", "extra_forbidden"):
        parent, _, member = path.rpartition("/")
        return Defect(parent or "/", f"{message}: {member[:80]}")
    return Defect(path, message)


def _stop(trial: Trial, code: str, path: str, message: str) -> None:
    trial.error(code, path, message)
    trial.stopped = True
