"""A limit selects a mode: by its exact demand, or as the op's `limit_rule` says."""

from dataclasses import replace

import pytest
from hand_plans import graph, plan

from streamplan.models.checker import check_plan
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.errors import InputError
from streamplan.models.hardware import Device, Hardware
from streamplan.models.op import Mode, Op

CHIP = Hardware(resources={"aic": 8, "aiv": 16, "hbm": 100})
MODES = Mode(30, {"aic": 2, "hbm": 10}), Mode(40, {"aic": 4, "hbm": 20}), Mode(5, {"aiv": 16})
CAPPED = Op("a", 10, {"aic": 6, "hbm": 60}, MODES, limit_rule="cap")
IGNORING = Op("a", 10, {"aic": 6}, limit_rule="ignore")


def verdict(op, limit, hardware=CHIP):
    return check_plan(graph([op]), hardware, plan("a", core_limits={"a": limit}))


@pytest.mark.parametrize(
    ("op", "limit", "duration_ns", "exact"),
    [
        (CAPPED, {"aic": 8, "aiv": 16}, 10, None),
        (CAPPED, {"aiv": 1}, 10, None),
        (CAPPED, {}, 10, None),
        (CAPPED, {"aic": 5, "aiv": 16}, 40, MODES[1]),  # The widest, though two others are quicker.
        (CAPPED, {"aic": 3}, 30, MODES[0]),
        (CAPPED, {"aic": 4, "hbm": 1}, 40, MODES[1]),
        (CAPPED, {"aiv": 16}, 5, MODES[2]),
        (IGNORING, {"aic": 1, "aiv": 2}, 10, None),
    ],
)
def test_a_limit_selects_a_mode_and_can_be_written_as_its_demand(op, limit, duration_ns, exact):
    assert verdict(op, limit).makespan_ns == duration_ns
    rewritten = with_exact_limits(graph([op]), CHIP, plan("a", core_limits={"a": limit}))
    assert dict(rewritten.core_limits) == ({"a": exact.demand} if exact else {})


@pytest.mark.parametrize(
    ("op", "limit", "reason"),
    [
        (replace(CAPPED, limit_rule=None), {"aic": 4}, "no mode with the demand {'aic': 4}; add such a mode"),
        (CAPPED, {"aic": 1}, "no mode within the core limit {'aic': 1}"),
        (CAPPED, {"aic": 9}, 'is 9 of pool "aic", but its device has 8'),
        (IGNORING, {"cube": 4}, 'is 4 of pool "cube", but its device has 0'),
    ],
)
def test_a_limit_that_cannot_be_obeyed_is_refused_and_never_rewritten(op, limit, reason):
    assert reason in verdict(op, limit).reason
    given = plan("a", core_limits={"a": limit})
    assert with_exact_limits(graph([op]), CHIP, given) is given


def test_a_cap_is_held_to_the_ops_own_device():
    small = replace(CHIP, devices={0: Device(resources={"aic": 4})})
    assert verdict(CAPPED, {"aic": 4}, small).makespan_ns == 40
    assert "its device has 4" in verdict(CAPPED, {"aic": 5}, small).reason


def test_an_op_that_ignores_its_limit_still_holds_its_cores():
    both = graph([IGNORING, replace(IGNORING, name="b")])
    assert check_plan(both, CHIP, plan("a b", core_limits={"a": {"aic": 4}, "b": {"aic": 4}})).queued_ns == 10


@pytest.mark.parametrize(
    "fields",
    [{"limit_rule": "soft"}, {"limit_rule": "ignore", "modes": MODES}, {"limit_rule": "cap", "exclusive": True}],
)
def test_a_rule_that_contradicts_the_op_is_bad_input(fields):
    with pytest.raises(InputError, match=r'op "a": .*limit'):
        Op("a", 10, **fields)


def test_the_rule_is_part_of_the_graphs_hash():
    assert len({graph([replace(IGNORING, limit_rule=rule)]).digest for rule in (None, "cap", "ignore")}) == 3
