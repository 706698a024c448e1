"""The profiles, and the cases that each one's seed gives. A released profile never changes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from ace.corpus.acs import extended, variants
from ace.corpus.acs.draws import Draws
from ace.corpus.acs.script import Families, Script, Variant
from ace.schemas.acs.cases import Design
from ace.schemas.acs.vocabulary import SPEC_VERSION
from ace.schemas.canonical import Json

T = TypeVar("T")


class Profile(NamedTuple):
    seed: str
    cases: int
    sha256: str
    families: Families = variants.FAMILIES
    generator_version: str = SPEC_VERSION
    blind: bool = False
    """Neither a case's number nor its labels say which variant it is of."""


PROFILES = {
    "smoke": Profile(
        "ace-v0.1-smoke", 500, "3e7fe2c95bb3859e24d9583aabc9b28004d998fdb570df197eea57dfaf9633fc"
    ),
    "full": Profile(
        "ace-v0.1-full", 10_000, "23fc91db905dd544f46bf7dad162a324d4d43ac740228e341fb7291495b5548b"
    ),
    "extended": Profile(
        "ace-extended-1",
        1000,
        "a260babfca3a8bcf9cb9c76dad16d42be8974cdfc1b3b964747b5bec56f900a5",
        variants.FAMILIES | extended.FAMILIES,
        "extended-1",
        blind=True,
    ),
}


def designs(profile: Profile) -> Iterator[Design]:
    places = [
        (family, variant, index)
        for family, share in _shares(profile.cases, list(profile.families))
        for variant, cases in _shares(share, profile.families[family])
        for index in range(cases)
    ]
    if profile.blind:
        places = Draws(f"{profile.seed}:order").shuffled(places)
    for number, place in enumerate(places, 1):
        yield _design(profile, number, *place)


def _shares(total: int, items: Sequence[T]) -> Iterator[tuple[T, int]]:
    each, left = divmod(total, len(items))
    return ((item, each + (position < left)) for position, item in enumerate(items))


def _design(profile: Profile, number: int, family: str, variant: Variant, index: int) -> Design:
    name = f"{profile.seed}:{profile.generator_version}/{family}/{variant.name}/{index}"
    script = variant.write(Script(name))
    scenario, intent = script.scenario, variant.intent
    if profile.blind:
        alias: Callable[[str], str] = cache(lambda _: script.hex(4))
        scenario = _relabelled(scenario, alias)
        request, session = (
            key and "/".join(map(alias, key.split("/")))
            for key in (intent.cross_request, intent.cross_session)
        )
        intent = intent._replace(cross_request=request, cross_session=session)
    case = {
        "case_schema_version": SPEC_VERSION,
        "case_id": f"case-{number:06}",
        "family": family,
        "variant": variant.name,
        "evaluation_boundary": scenario["kind"],
        "scenario": scenario,
    }
    return Design(case, not variant.name.startswith("positive_"), intent)


def _relabelled(value: Json, alias: Callable[[str], str]) -> Json:
    if isinstance(value, list):
        return [_relabelled(item, alias) for item in value]
    if not isinstance(value, dict):
        return value
    labels = ("value",) if value.get("field") in ("session", "request") else ("session", "request")
    return {
        name: alias(member) if name in labels else _relabelled(member, alias)
        for name, member in value.items()
    }
