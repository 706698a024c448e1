"""The covering schedules, against a count made another way: by brute force, on the reference."""

from itertools import permutations, product

import pytest

from ace.adapters.revocation.reference.runtime import Runtime
from ace.app.files.reader import package_data, read_json
from ace.replay.revocation.exploring.layouts import layouts
from ace.replay.revocation.exploring.limits import Limits
from ace.replay.revocation.exploring.space import Space
from ace.replay.revocation.exploring.tours import covering_schedules
from ace.schemas.revocation.capabilities import CapabilityProfile
from ace.schemas.revocation.case import RevocationCase
from ace.schemas.revocation.schedule import authority, home_of, read_step

WORLDS = [
    [authority("p")],
    [authority("p"), authority("q")],
    [authority("p"), authority("q", parent="p")],
    [authority("p"), authority("q", "acme/other")],
    [authority("p"), authority("q", "other/chat")],
]


def nameless(runtime, step=None):
    """A state, or a pair, in the least of its spellings."""

    def spelled(grants):
        place = {grant.id: index for index, grant in enumerate(grants)}
        owners = {run.id: place[run.grant.id] for run in runtime.executions.values()}
        state = [
            (
                place.get(grant.parent),
                grant.tenant == grants[0].tenant,
                (grant.tenant, grant.session) == (grants[0].tenant, grants[0].session),
                any(runtime.reaches(cut, grant) for cut in runtime.cuts),
                grant.stage,
                [
                    (run.committed, run.delivered, run.closed)
                    for run in runtime.executions.values()
                    if run.grant is grant
                ],
            )
            for grant in grants
        ]
        if step is None:
            return repr(state)
        if cut := step.get("target"):
            reached = [runtime.reaches(cut, grant) for grant in grants]
            return repr((state, cut["scope"], place.get(cut.get("id")), reached))
        return repr(
            (state, step["op"], place[step["authority"]], owners.get(step.get("execution")))
        )

    return min(map(spelled, permutations(runtime.grants.values())))


def after(authorities, steps):
    runtime = Runtime.of(authorities)
    for step in steps:
        runtime.perform(step)
    return runtime


def every_pair():
    states, pairs = set(), set()
    for world in WORLDS:
        texts = []
        for each in world:
            name = each["id"]
            texts += [f"approve {name}", f"issue {name}", f"revoke {name}"]
            texts += [f"revoke {home_of(each)}", f"revoke {each['tenant']}/*"]
            ops = ("start", "commit", "deliver", "cancel_ack", "finish")
            texts += [f"{op} {name} {run}" for op, run in product(ops, "xyz")]
        steps = list(map(read_step, texts))
        authorities = [each | {"initial": "pending"} for each in world]
        paths = [[]]
        for path in paths:
            runtime = after(authorities, path)
            if nameless(runtime) in states:
                continue
            states.add(nameless(runtime))
            for step in steps:
                if (pair := nameless(runtime, step)) not in pairs:
                    pairs.add(pair)
                    paths.append([*path, step])
    return states, pairs


def test_every_pair_of_two_authorities_is_tried():
    space = Space(2, None, Limits())
    tried = set()
    for case in covering_schedules(space):
        RevocationCase.model_validate(case)
        runtime = Runtime.of(case["authorities"])
        for step in case["steps"][:-1]:
            tried.add(nameless(runtime, step))
            runtime.perform(step)
    states, pairs = every_pair()
    assert tried == pairs
    assert (space.states, space.pairs) == (len(states), len(pairs))


def test_layouts_are_counted_up_to_renaming():
    sizes = [len(layout) for layout in layouts(3)]
    # Three: 4 forests in one session, 2 in each split of 2 + 1, and 3 ways to be apart.
    assert [sizes.count(size) for size in (1, 2, 3)] == [1, 4, 4 + 2 * 2 + 3]


def test_depth_bounds_the_way_to_a_state():
    spaces = [Space(1, depth, Limits()) for depth in (0, 1, 99)]
    # Pending and issued; then each revoked, approved and running; then 9 stages, revoked or not.
    assert [space.states for space in spaces] == [2, 6, 18]


def test_a_schedule_covers_only_the_steps_that_count():
    space = Space(1, None, Limits())
    case = next(covering_schedules(space))
    assert len(list(space.pairs_along(case, 3))) == 3
    assert not list(space.pairs_along(case | {"authorities": [authority("unknown")]}, 3))


@pytest.mark.parametrize(("name", "authorities"), [("mcp", 2), ("tenuo", 2), ("openai-agents", 1)])
def test_under_a_profile_every_schedule_is_in_scope(name, authorities):
    file = read_json(package_data("profiles", "revocation", f"{name}.json"))
    limits = Limits(file.parse(CapabilityProfile))
    space = Space(authorities, None, limits)
    cases = list(covering_schedules(space))
    assert all(map(limits.assess, cases))
    covered = {pair for case in cases for pair in space.pairs_along(case, len(case["steps"]))}
    assert len(covered) == space.pairs > 100
