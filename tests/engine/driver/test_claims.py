"""A solve's status and bounds are true for every device that `check` accepts, and for plans that fit the memory."""

from pathlib import Path

import pytest
from odd_cases import judged

import streamplan
from streamplan import Hardware
from streamplan.models.hardware import Device, Link

CASES = Path(__file__).parents[2] / "cases/spare-devices"


@pytest.mark.parametrize(
    ("graph", "hardware", "by_hand", "options", "makespan_us"),
    [("g", "slow0", "on1", {}, 10), ("g2", "slow01", "on02", {"devices": 2, "streams": 1}, 21)],
)
def test_devices_that_the_hardware_does_not_name_are_used(graph, hardware, by_hand, options, makespan_us):
    graph, hardware, by_hand = (CASES / f"{name}.json" for name in (graph, hardware, by_hand))
    result = streamplan.solve(graph, hardware, work_limit=50, **options).result
    assert (result.makespan_ns, result.status) == (makespan_us * 1000, "optimal")
    assert streamplan.check(graph, by_hand, hardware).makespan_ns == result.makespan_ns


def test_the_devices_are_the_named_ones_and_enough_spare_ones():
    named = {"devices": {1: Device(2)}, "links": {(3, 0): Link(1)}}
    assert Hardware(**named).distinct_devices(2, pins=[None, 7]) == (0, 1, 2, 3, 4, 7)
    assert Hardware(**named, device_count=3).distinct_devices(2, pins=[7]) == (0, 1, 2)


@pytest.mark.parametrize("seed", range(60))
def test_no_claim_is_false_on_odd_hardware_with_tight_memory(seed):
    assert judged(seed)


@pytest.mark.parametrize("seed", [3, 445, 509, 779])
def test_a_mapping_that_fits_is_found_where_no_single_move_leads_to_it(seed):
    assert ("unknown", "missed") not in judged(seed)
