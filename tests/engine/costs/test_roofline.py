from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamplan.catalog.presets import preset, preset_names
from streamplan.costs.describe import describe_durations
from streamplan.costs.roofline import estimate, price
from streamplan.models.costs import Roofline, Work
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Mode, Op

RATES = Roofline(20, 2, 200, compute_efficiency=0.5, memory_efficiency=0.5, matrix_fixed_ns=50, vector_fixed_ns=20)
CHIP = Hardware("chip", {"aic": 10, "aiv": 20}, roofline=RATES, link=Link(10, 7))


@pytest.mark.parametrize(
    ("work", "cost"),
    [
        (Work("matrix", 10**9, 1000), Mode(100_050, {"aic": 10})),
        (Work("matrix", 1000, 10**6), Mode(10_050, {"aic": 10})),
        (Work("matrix", 3 * 10**6), Mode(1050, {"aic": 3})),
        (Work("vector", 10**7), Mode(10_020, {"aiv": 20})),
        (Work("vector", 1, 100), Mode(40, {"aiv": 1})),
        (Work("communication", 0, 1000), Mode(107)),
        (Work("none", 5, 5), Mode(0)),
    ],
)
def test_a_kernel_takes_the_slower_of_its_two_limits_on_as_many_cores_as_it_fills(work, cost):
    assert estimate(work, CHIP) == cost


def test_a_kernel_held_to_one_core_gets_that_share_of_the_device():
    cpu = replace(CHIP, roofline=replace(RATES, max_cores_per_op=1))
    assert estimate(Work("matrix", 10**9), cpu) == Mode(1_000_050, {"aic": 1})


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(preset_names())), st.sampled_from(["matrix", "vector"]), *[st.integers(0, 10**12)] * 2)
def test_on_every_preset_a_kernel_fits_and_never_beats_the_peak_rates(name, kind, flops, moved):
    hardware = preset(name)
    rates, cost = hardware.roofline, estimate(Work(kind, flops, moved), hardware)
    assert cost.demand.keys() - {"hbm"} == {getattr(rates, f"{kind}_pool")}
    assert all(1 <= units <= hardware.resources[pool] for pool, units in cost.demand.items())
    assert cost.duration_ns >= max(flops / getattr(rates, f"{kind}_tflops") / 1000, moved / rates.memory_gb_s)


def test_only_estimated_ops_with_work_are_priced_and_each_kind_is_counted():
    work = Work("vector", 1, 100)
    ops = Op("a", 1, timing="estimated", work=work), Op("b", 2, timing="measured", work=work), Op("c", 3, work=work)
    graph = price(Graph(ops, measured_on="a profiler"), CHIP)
    assert [op.duration_ns for op in graph.ops] == [40, 2, 3]
    assert describe_durations(graph) == (
        "1 measured with a profiler, 1 estimated by a roofline model for chip, 1 given in the graph file"
    )
    assert describe_durations(Graph(ops[2:])) == "given in the graph file"


@pytest.mark.parametrize("flops", [10**25, 10**400])
def test_absurd_work_is_bad_input(flops):
    with pytest.raises(InputError, match='op "a"'):
        price(Graph((Op("a", 0, timing="estimated", work=Work("matrix", flops)),)), CHIP)
